"""Trained styles: the job that trains one, the saved ones, and painting with them."""

import re
import time
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import streamlit as st
from torch import Tensor

import viz

from . import look, view, workspace
from .frames_job import FramesJob
from .jobs import Command

BUILT_IN = "Night swirls (built in)"
SAVE_SECONDS = 20  # the most that a killed process loses


class TrainingJob(FramesJob[viz.Training]):
    """It claims a file of its own, and keeps that up to date."""

    LIMIT, UNATTENDED = 1, True

    def __init__(self, training: viz.Training, wish: Path) -> None:
        self._wish, self._saved_at = wish, time.monotonic()
        self.path: Path | None = None
        super().__init__(training)

    def _release(self) -> None:
        """Its memory is small, and cannot be made again."""

    def _advance(self) -> None:
        super()._advance()
        if self.done or time.monotonic() > self._saved_at + SAVE_SECONDS:
            self._save()

    def _obey(self, command: Command) -> None:
        super()._obey(command)
        if command.get("do") == "resume" and self.done:
            self.run.extend()
        elif command.get("do") == "pause":
            self._save()

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        try:
            self.path = self.run.painter.save(self.path or self._wish, replace=self.path is not None)
            self.message = ""
        except OSError as error:
            self.message = f"The style could not be saved ({error.strerror}). Download it before you train another."


def file_for(name: str) -> Path:
    stem = " ".join(re.sub(r"[^\w -]", " ", name).split())[:60] or "style"
    return workspace.saved("styles") / f"{stem}.safetensors"


@dataclass(frozen=True)
class Chosen:
    name: str
    version: object
    code: str
    painter: viz.Painter = field(compare=False)


def pick(net: viz.Network) -> Chosen:
    files = {path.stem: path for path in sorted(workspace.saved("styles").glob("*.safetensors")) if path.stat().st_size}
    name = view.choose(st.selectbox, "Trained style", "painter", [BUILT_IN, *files], BUILT_IN, width=240)
    if (wanted := view.get("painter", BUILT_IN)) not in (BUILT_IN, *files):
        st.caption(f"The style {look.plain(wanted[:80])} is not here. Open its file in the sidebar.")
    path = files.get(name)
    version = path, path.stat().st_mtime_ns if path else None
    code = f"viz.load_painter({path.name!r})" if path else "viz.load_painter()"
    try:
        return Chosen(name, version, code, _loaded(*version, str(net.device)))
    except ValueError as damaged:
        st.error(look.plain(f"{damaged} The built-in one is shown."))
        return Chosen(BUILT_IN, (None, None), "viz.load_painter()", _loaded(None, None, str(net.device)))


def opener() -> None:
    def uploaded() -> None:
        if file := st.session_state["painter-file"]:
            with TemporaryDirectory() as folder:
                try:
                    (path := Path(folder, "That file")).write_bytes(file.getvalue())
                    view.put(painter=viz.load_painter(path).save(file_for(Path(file.name).stem)).stem)
                except (ValueError, OSError) as refusal:
                    st.toast(look.plain(str(refusal)), icon=":material/error:")

    st.file_uploader("Open a trained style", key="painter-file", on_change=uploaded, max_upload_size=64)


@st.cache_resource(max_entries=8, ttl=3600, show_spinner=False)
def _loaded(path: Path | None, changed: int | None, device: str) -> viz.Painter:
    return viz.load_painter(path, device) if path else viz.load_painter(device=device)


@dataclass(frozen=True)
class Timed:
    image: Tensor
    seconds: float
    loss: float


def painted(net: viz.Network, painter: viz.Painter, photo: Tensor, size: int) -> Timed:
    began = time.perf_counter()
    image = painter.paint(photo, size)
    return Timed(image, time.perf_counter() - began, viz.style_loss(net, painter, image, photo))


def optimised(net: viz.Network, painter: viz.Painter, photo: Tensor, size: int, progress: viz.Progress) -> Timed:
    weights = {name: painter.about[name] for name in ("style_weight", "tv_weight")}
    steps, seconds = 500 if net.device.type == "cuda" else 100, 0.0
    run = viz.stylize(
        net,
        photo,
        painter.style,
        size,
        style_scale=max(painter.style.shape) / size,
        steps=steps,
        limit_distance=False,
        **weights,
    )
    while not run.done:
        began = time.perf_counter()
        run.advance()
        seconds += time.perf_counter() - began  # without the turns of other jobs
        progress(run.step / steps, None)
    return Timed(run.image, seconds, viz.style_loss(net, painter, run.image, photo))


@dataclass(frozen=True)
class Archive:
    place: TemporaryDirectory[str]
    painted: int
    skipped: int

    def read(self) -> bytes:
        return Path(self.place.name, "painted.zip").read_bytes()


def archive(
    painter: viz.Painter, folder: Path, within: Path | None, size: int, strength: float, progress: viz.Progress
) -> Archive:
    place, paths, painted = TemporaryDirectory(prefix="convlens-"), viz.pictures_in(folder, within), 0
    window = viz.read_shared_window(paths)
    with zipfile.ZipFile(Path(place.name, "painted.zip"), "w") as file:
        for n, path in enumerate(paths):
            progress(n / len(paths), None)
            try:
                image = painter.paint(viz.load_image(path, size, window), strength=strength)
            except ValueError:
                continue
            file.writestr(f"{look.shown(path, folder.resolve())}.jpg", viz.export(image, "JPEG"))
            painted += 1
    return Archive(place, painted, len(paths) - painted)
