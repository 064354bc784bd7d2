"""Downloads for print and for sharing."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st
from torch import Tensor

import viz

from . import look, view

EXTENSIONS = {"PNG": "png", "JPEG": "jpg", "TIFF": "tif"}


def still(
    name: str, picture: Callable[[], Tensor], size: Sequence[int] | None, recipe: viz.Recipe | None = None
) -> None:
    """Without `recipe`, a PNG gets the page's."""

    def file(format: str) -> bytes:
        data = viz.export(picture(), format, dpi)
        return viz.with_recipe(data, recipe) if recipe and format == "PNG" else data

    dpi = view.get("dpi", 300, range(10, 2401))
    view.widget(
        st.number_input, "Dots per inch", "dpi", dpi, key=f"dpi-{name}", min_value=10, max_value=2400, width=160
    )
    if size:
        st.caption(
            f"{size[1]:,} × {size[0]:,} px, or {2.54 * size[1] / dpi:.1f} × {2.54 * size[0] / dpi:.1f} cm, in sRGB."
        )
    with st.container(horizontal=True):
        for format, extension in EXTENSIONS.items():
            look.download(f"As {format}", f"{name}.{extension}", partial(file, format), key=f"still-{name}-{format}")


def film(name: str, frames: Callable[[], list[Tensor]]) -> None:
    with st.container(horizontal=True):
        look.download("The run as GIF", f"{name}.gif", lambda: viz.animation(frames(), "GIF"))
        look.download("The run as WebP", f"{name}.webp", lambda: viz.animation(frames(), "WEBP"))
