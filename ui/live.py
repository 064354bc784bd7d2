"""The live canvas: a running job with its sliders, loss curves and snapshots. Frames and drags cause no rerun."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import streamlit as st
from torch import Tensor

import viz

from . import components, exports, look, recipes, server, view, workspace
from .frames_job import FramesJob
from .keyframes import PreviewAxis
from .pixels import data_url
from .run_job import AnyRun, Captions, RunJob

MAX_LINKED = 2048  # pixels


@dataclass(frozen=True)
class Slider:
    """A setting of a run. `low`, any `inner_stops` and `high` are evenly spaced on its piecewise logarithmic track."""

    name: str
    label: str
    default: float
    low: float
    high: float
    help: str
    link: str = ""  # its name in the view, where another page has a setting of the same `name`
    inner_stops: tuple[float, ...] = ()

    @property
    def stops(self) -> tuple[float, ...]:
        return self.low, *self.inner_stops, self.high

    def chosen(self) -> float:
        return view.get(self.link or self.name, float(self.default), lambda value: self.low <= value <= self.high)


def chosen(sliders: Sequence[Slider]) -> dict[str, Any]:
    return {slider.name: slider.chosen() for slider in sliders}


def seed() -> int:
    value = view.get("seed", 0, range(10**6))
    options: dict[str, Any] = {"min_value": 0, "max_value": 10**6 - 1, "help": "Another seed gives another picture."}
    view.widget(st.number_input, "Seed", "seed", value, width=120, **options)
    return value


def steps(name: str, default: int) -> int:
    """It has no control. A recipe brings it, since the usual number depends on the device."""
    return view.get(name, default, range(1, 5001))


def sizes(name: str, choices: Sequence[int], default: int, label: str = "Longer side") -> int:
    linked = view.get(name, default, range(16, MAX_LINKED + 1))
    return view.choose(
        st.selectbox, label, name, sorted({*choices, default, linked}), default, format_func="{} px".format, width=120
    )


def job_for(
    identity: object,
    start: Callable[[], AnyRun],
    captions: Captions | None = None,
    preview_axis: PreviewAxis | None = None,
) -> RunJob:
    """This browser's job for `identity`, which covers all that cannot be tuned. Coming back finds it as it was."""
    mine = workspace.current()
    return mine.job(identity, lambda: RunJob(start(), captions, mine.shelf, repr(identity), preview_axis))


def migrate_snapshots(released_identity: object, identity: object) -> None:
    """Move the snapshots that release 0.1.0 stored under `released_identity` to the job for `identity`."""
    mine = workspace.current()
    if released_identity == identity or identity in mine.jobs:
        return
    for notes, data in mine.shelf.all(repr(released_identity)):
        if "reproducible" not in notes:  # Later releases write this key.
            mine.shelf.put(repr(identity), notes["key"], notes, data)
            if (notes, data) in mine.shelf.all(repr(identity)):  # A full disk makes `put` a no-op.
                mine.shelf.drop(repr(released_identity), notes["key"])


def canvas(
    job: FramesJob[Any],
    sliders: Sequence[Slider],
    settings: Mapping[str, Any],
    terms: Mapping[str, str],
    before: Tensor | None = None,
    on_pick: Callable[[int], None] | None = None,
    rerun_at_rest: bool = False,
) -> None:
    """Show `job`. `settings` are the view's, and `terms` gives each curve its caption; "-name" plots minus a term.

    `before` is what a single picture can be compared with, and `on_pick` gets the clicked picture of a batch.
    """
    # The job owns its settings. It hears only of what changed in the view by other means than its own sliders.
    job_id, known = st.session_state.get("live-settings", (None, {}))
    changes = {name: value for name, value in settings.items() if job_id != job.id or known.get(name) != value}
    if changes:
        job.send({"do": "set", "settings": changes})
    st.session_state["live-settings"] = job.id, dict(settings)
    recipes.draft().steered = lambda: not (job.reproducible and settings.items() <= job.run.settings.items())
    links = {slider.name: slider.link for slider in sliders if slider.link}

    def told(news: dict[str, Any]) -> None:
        in_view = st.session_state["live-settings"][1]
        values = {name: value for name, value in news.get("settings", {}).items() if in_view.get(name, value) != value}
        in_view.update(values)
        view.put(**{links.get(name, name): value for name, value in values.items()})
        if on_pick and "tile" in news:
            on_pick(news["tile"])

    start = job.run.start
    data = {
        "path": server.live_path(job.id),
        "before": None if before is None else data_url(viz.encode(before, "JPEG")),
        "size": list(start.shape[-2:]),
        "tiles": len(start) if start.ndim == 4 else 0,
        "across": _columns(start),
        "clickable": on_pick is not None,
        "steerable": isinstance(job, RunJob),
        "tellAtRest": rerun_at_rest,
        "sliders": [asdict(slider) | {"stops": slider.stops} for slider in sliders],
        "previewAxis": asdict(job.preview_axis) if isinstance(job, RunJob) and job.preview_axis else None,
        "terms": dict(terms),
    }
    components.mount("live", "live", data, told, includes=["preview"])


def _columns(images: Tensor) -> int:
    """Of a batch's sheet: a little wider than high, and with full rows where that can be."""
    count = len(images) if images.ndim == 4 else 1
    least = math.ceil(count**0.5)
    return min(range(least, least + 2), key=lambda across: -count % across)


def call(function: str, *arguments: str, **options: Any) -> str:
    """The Python lines that make a run and finish it."""
    return f"run = {look.call(function, *arguments, **options)}\nresult = run.result()"


def downloads(job: FramesJob[Any], name: str) -> None:
    def losses() -> bytes:
        job.wait_for_image()
        points = list(job.report.curve)
        return viz.as_csv({name: [point[name] for point in points] for name in (points[0] if points else ["step"])})

    def picture() -> Tensor:
        return viz.one_picture(job.wait_for_image(), _columns(job.run.start))

    look.download("Download PNG", f"{name}.png", lambda: viz.export(picture()), primary=True)
    with st.popover("Export", icon=":material/print:"):
        exports.still(name, picture, job.run.start.shape[-2:] if job.run.start.ndim == 3 else None)
        exports.film(name, job.film)
    look.download("Pixels (.npy)", f"{name}.npy", lambda: look.npy(job.wait_for_image()))
    look.download("Losses (CSV)", f"{name}-losses.csv", losses)
