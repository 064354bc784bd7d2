"""Render large: a preview taken to print size, by a job that goes on unwatched and saves its stages."""

import functools
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st
from torch import Tensor

import viz

from . import access, exports, look, recipes, tasks, view, workspace
from .pixels import data_url
from .run_job import RunJob

Enlarge = Callable[[int, Tensor, dict[str, Any]], viz.Run]  # (longer side, the preview, its settings)
DETAIL = 480  # the side of the part that is shown pixel for pixel


class Render(tasks.Task[Tensor]):
    LIMIT, UNATTENDED = 3, True

    def __init__(self, start: Callable[[], viz.Run], folder: Path, recipe: viz.Recipe) -> None:
        self.folder, self.recipe = folder, recipe
        run = functools.cache(start)  # after a long stop, it goes on from its last step
        super().__init__(lambda progress: viz.render(run(), folder, progress, recipe))


def section(name: str, preview: RunJob, enlarge: Enlarge, explanation: str) -> None:
    mine, identity, home = workspace.current(), ("render", name), workspace.saved(f"renders/{name}")
    job = mine.jobs.get(identity)
    job = job if isinstance(job, Render) else None
    st.subheader("Print size", anchor=False)
    with st.container():  # one element whatever it holds, so that the results below keep their place
        if job and not job.done:
            tasks.progress(job, "Rendering large")
            with st.container(horizontal=True, vertical_alignment="center"):
                st.button("Give it up", on_click=mine.forget, args=(identity,))
                st.caption("It goes on if you leave this page or close the browser. Each finished stage is saved.")
        else:
            _offer(name, preview, enlarge, explanation, home)
    _results(name, job, home)


def _offer(name: str, preview: RunJob, enlarge: Enlarge, explanation: str, home: Path) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        side = view.get("print_size", 3000, lambda side: side > 0)
        view.widget(st.number_input, "Longer side, in pixels", "print_size", side, min_value=1, step=500, width=180)
        if st.button("Render large…", icon=":material/open_in_full:"):
            st.session_state["estimating"] = preview.id
        st.caption(explanation)
    if st.session_state.get("estimating") != preview.id:
        return

    recipe = recipes.draft()

    def start(image: Tensor) -> Callable[[], viz.Run]:
        return functools.partial(enlarge, side, image, dict(preview.run.settings))

    def begin() -> None:
        del st.session_state["estimating"]
        image = preview.wait_for_image()
        preview.send({"do": "pause"})
        mine, folder = workspace.current(), home / f"{time.strftime('%Y-%m-%d %H.%M.%S')} {secrets.token_hex(2)}"
        mine.forget(("render", name))
        mine.job(("render", name), lambda: Render(start(image), folder, recipe()))

    try:
        cost = tasks.result(
            ("estimate", preview.id, side), lambda _: viz.estimate(start(preview.run.image)()), "Estimating"
        )
    except ValueError as refusal:
        st.error(look.plain(str(refusal)))
        return
    if cost:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.button("Start the render", on_click=begin, type="primary")
            st.markdown(
                f"It takes about **{look.duration(cost.seconds)}** and **{cost.bytes / 1e9:.1f} GB** of memory."
            )


def _results(name: str, job: Render | None, home: Path) -> None:
    files = sorted(home.glob("*/*x*.png"), key=lambda path: (path.parent.name, _side(path)), reverse=True)
    latest = {path.parent: path for path in reversed(files)}
    finished = job.result if job else None
    folders = sorted({*latest, *([job.folder] if job and finished is not None else [])}, reverse=True)
    if not folders:
        return
    shown, options = st.columns([3, 2], gap="large")
    with options:
        folder = st.selectbox("Saved renders", folders, format_func=lambda path: path.name[:16].replace(".", ":"))
    try:
        image, recipe = (
            (finished, job.recipe) if job and finished is not None and folder == job.folder else _opened(latest[folder])
        )
    except ValueError as damaged:
        shown.warning(look.plain(f"{latest[folder].name}: {damaged}"))
        return
    with shown:
        whole, detail = _views(folder, tuple(image.shape), image)
        st.html(f'<img class="plate wide" alt="The large render" src="{whole}">')
    with options:
        exports.still(f"{name}-large", lambda: image, image.shape[1:], recipe)
        st.html(f'<div class="actual"><img alt="Its middle, pixel for pixel" src="{detail}"></div>')
        if folder not in latest or _side(latest[folder]) < max(image.shape):
            st.warning("It could not be saved on the server's disk. Download it now.")
        elif access.is_private():
            st.caption(f"Its middle at 100%. Its stages are in {look.plain(str(folder))}.")


def _side(path: Path) -> int:
    return max(int(part) if part.isdecimal() else 0 for part in path.stem.split("x"))


@st.cache_resource(max_entries=2, ttl=300, show_spinner=False)
def _opened(path: Path) -> tuple[Tensor, viz.Recipe | None]:
    return viz.load_image(path), viz.read_recipe(path.read_bytes())


@st.cache_resource(max_entries=8, ttl=3600, show_spinner=False)
def _views(folder: Path, shape: tuple[int, ...], _image: Tensor) -> list[str]:
    top, left = (max(0, (side - DETAIL) // 2) for side in shape[1:])
    parts = viz.shrunk(_image, 1400), _image[:, top : top + DETAIL, left : left + DETAIL]
    return [data_url(viz.encode(part, "JPEG")) for part in parts]
