"""The clickable figures. Each is a script and a style sheet in `web/`, with no build step."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import streamlit as st
from torch import Tensor

import viz

from .look import WEB
from .pixels import data_url, packed

Box = tuple[float, float, float, float]  # top, left, bottom, right, in the picture's pixels


def mount(
    name: str,
    key: str,
    data: dict[str, Any],
    on_pick: Callable[[Any], None] | None = None,
    includes: Sequence[str] = (),
) -> None:
    """`on_pick` gets what the script passes to `pick`, before the page reruns.

    `includes` names further scripts and style sheets in `web/`, which are placed before the component's own.
    """

    def picked() -> None:
        value = st.session_state.get(key, {}).get("pick")  # a rerun may have removed it while its pick was on the way
        if on_pick and value is not None:
            on_pick(value)

    parts = ("shared", *includes, name)
    component = st.components.v2.component(f"convlens_{name}", css=_source(parts, "css"), js=_source(parts, "js"))
    component(key=key, data=data, on_pick_change=picked)


@cache
def _source(parts: tuple[str, ...], extension: str) -> str:
    paths = [WEB / f"{part}.{extension}" for part in parts]
    return "\n".join(path.read_text("utf-8") for path in paths if path.exists())


@dataclass(frozen=True)
class Tiles:
    """Many small pictures sent as one, which is what keeps thousands of channels quick."""

    url: str
    count: int
    columns: int
    shape: tuple[int, int]
    legend: dict[str, Any]

    @staticmethod
    def of(pictures: Tensor, legend: dict[str, Any], encode: Callable[[Tensor], bytes] = viz.encode) -> "Tiles":
        columns = math.ceil(len(pictures) ** 0.5)
        url = data_url(encode(viz.sheet(pictures, columns)))
        return Tiles(url, len(pictures), columns, (pictures.shape[2], pictures.shape[3]), legend)

    @staticmethod
    def of_maps(maps: Tensor, scale: viz.Scale, caption: str) -> "Tiles":
        return Tiles.of(maps[:, None], scale.legend(caption), lambda sheet: scale.encode(sheet[0]))


def grid(
    key: str,
    tiles: Tiles,
    noun: str,
    order: Sequence[int],
    values: Tensor,
    measure: str,
    chosen: int | None = None,
    on_pick: Callable[[int], None] | None = None,
    height: int = 520,
) -> None:
    """Tiles in `order`, each with its number and, under the pointer, its value of `measure`."""
    if st.session_state.get(key, {}).get("pick") is not None:
        chosen = None  # it has marked that tile itself, and unchanged data is not sent again
    data = {**vars(tiles), "noun": noun, "order": list(order), "values": packed(values), "measure": measure}
    mount(
        "grid",
        key,
        {**data, "chosen": chosen, "clickable": on_pick is not None, "height": height},
        on_pick,
        ["tile_grid"],
    )


def heat_map(
    key: str,
    photo: Tensor,
    values: Tensor,
    scale: viz.Scale,
    caption: str,
    box: Box | None = None,
    chosen: tuple[int, int] | None = None,
    outline: Box | None = None,
    on_pick: Callable[[list[int]], None] | None = None,
    opacity: float = 0.65,
    live_path: str | None = None,
) -> None:
    """`values` (h, w) over the part `box` of `photo`. A click gives [row, column]. Opacity needs no rerun.

    With `live_path`, a signed map follows that job's values as they come.
    """
    data = {
        "photo": data_url(viz.encode(photo, "JPEG")),
        "size": list(photo.shape[1:]),
        "values": packed(values),
        "shape": list(values.shape),
        "legend": scale.legend(caption),
        "box": box or (0, 0, *photo.shape[1:]),
        "opacity": opacity,
        "path": live_path,
    }
    mount("map", key, {**data, "chosen": chosen, "outline": outline, "clickable": bool(on_pick)}, on_pick, ["heat_map"])


def matrix(key: str, values: Tensor, scale: viz.Scale, caption: str) -> None:
    """A table of numbers as sharp cells, with a legend."""
    tiles = Tiles.of_maps(values[None], scale, caption)
    mount("matrix", key, {"url": tiles.url, "legend": tiles.legend})


def diagram(net: viz.Network, chosen: viz.Layer, on_pick: Callable[[str], None]) -> None:
    """The network as a row of blocks, and below it the layers inside the chosen one."""
    mount("diagram", "diagram", describe_layers(net) | {"chosen": chosen.name}, on_pick, ["layer_diagram"])


def describe_layers(net: viz.Network) -> dict[str, Any]:
    """Return the graph of `net` in the form that layer_diagram.js draws."""
    fields = ("name", "label", "op", "kind", "block", "inputs", "shape", "is_map")
    layers = [{field: getattr(layer, field) for field in fields} for layer in net.layers.values()]
    return {"layers": layers, "auxiliary": [vars(head) for head in net.training_only]}
