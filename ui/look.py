"""The frame that every page has: logo, heading, folded notes, downloads."""

import io
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np
import streamlit as st
from torch import Tensor

import viz

WEB = Path(__file__).parent / "web"
ICON = str(WEB / "icon.svg")


class NotApplicable(Exception):
    """A technique has no meaning for the chosen network, which is nobody's mistake."""


def apply() -> None:
    st.logo(str(WEB / "logo.svg"), icon_image=ICON, size="large")
    st.html(WEB / "app.css")


def heading(title: str, explanation: str) -> None:
    st.title(title, anchor=False)
    st.markdown(explanation)


def plain(text: str) -> str:
    """`text` as Markdown that shows exactly those characters."""
    text = printable(text)
    # Streamlit finds links, emoji and arrows after escapes are resolved, so an invisible joiner breaks those up.
    text = re.sub(r"(:(?=\S)|@|(?i:www)(?=\.)|[-<>~](?=[-=>]))", "\\1\u2060", text)
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)


def printable(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return text.encode(errors="replace").decode()


def shown(path: Path, folder: Path) -> str:
    return printable(path.relative_to(folder).as_posix())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{1000 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.2g} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def code(value: object) -> str:
    """The Python expression for a plain value, one of `viz`'s dataclasses, or a list of them."""
    if isinstance(value, list):
        return f"[{', '.join(map(code, value))}]"
    return f"viz.{value!r}" if is_dataclass(value) else repr(value)


def call(function: str, *arguments: str, **options: object) -> str:
    """The Python expression that calls one of `viz`'s functions, with a line for each argument."""
    lines = "".join(f"    {line},\n" for line in (*arguments, *(f"{k}={code(v)}" for k, v in options.items())))
    return f"viz.{function}(\n{lines})"


def notes(how: str, code: str) -> None:
    with st.expander("How it works", icon=":material/function:"):
        st.markdown(how)
    with st.expander("Do this in Python", icon=":material/code:"):
        st.code(code, "python")


def download(
    label: str, file_name: str, make: Callable[[], bytes | str], primary: bool = False, key: str | None = None
) -> None:
    """The file is made when the button is clicked, and the page does not rerun. A PNG gets the page's recipe."""
    kind, recipe = "primary" if primary else "secondary", st.session_state.get("recipe")

    def signed() -> bytes | str:
        data = make()
        unsigned = isinstance(data, bytes) and file_name.endswith(".png") and not viz.read_recipe(data)
        return viz.with_recipe(data, recipe()) if recipe and unsigned else data  # type: ignore[arg-type]

    st.download_button(label, signed, file_name, key=key, on_click="ignore", icon=":material/download:", type=kind)  # type: ignore[arg-type]


def npy(values: Tensor) -> bytes:
    file = io.BytesIO()
    np.save(file, values.numpy())
    return file.getvalue()
