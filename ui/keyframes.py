"""Keyframes: runs at a few values of one slider, which the browser blends while that slider is dragged."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import viz

from .frames_job import small_jpeg
from .pixels import data_url

# A keyframe is refined until this much work, in pixels × steps, which bounds the idle work on large images.
MAX_PIXEL_STEPS = {"cpu": 8e6, "mps": 3e7, "cuda": 2e8}
MAX_VISITED_KEYFRAMES = 4  # Results that the user computed at values between the stops.
MAX_IMAGE_SIZE = 1024


@dataclass(frozen=True)
class PreviewAxis:
    """The quantity that previews follow: the setting `setting`, divided by the setting `divisor` if there is one.

    Keyframes are computed at `stops`, which ascend. The result at the first stop is close to the input image.
    """

    setting: str
    stops: tuple[float, ...]
    divisor: str | None = None

    def get_value(self, settings: Mapping[str, Any]) -> float:
        divisor = settings[self.divisor] if self.divisor else 1
        return settings[self.setting] / divisor if divisor else self.stops[-1]

    def get_settings(self, value: float) -> dict[str, float]:
        return {self.setting: value, self.divisor: 1} if self.divisor else {self.setting: value}

    def get_other_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if name not in (self.setting, self.divisor)}


@dataclass(frozen=True)
class _Keyframe:
    run: viz.Run  # Without optimizer state, and never advanced.
    image_url: str


class Keyframes:
    """The keyframes for one run's other settings. Only the scheduler's thread may use it."""

    def __init__(self, run: viz.Run, axis: PreviewAxis) -> None:
        self.axis = axis
        self._template = run.fork()
        self._keyframes: dict[float, _Keyframe] = {}  # By axis value, least recently stored first.
        self._active_run: viz.Run | None = None
        self.descriptions: list[dict[str, Any]] = []  # For the browser. It is replaced, never modified.

    def matches(self, settings: Mapping[str, Any]) -> bool:
        return self.axis.get_other_settings(settings) == self.axis.get_other_settings(self._template.settings)

    @property
    def has_missing_stops(self) -> bool:
        return any(stop not in self._keyframes for stop in self.axis.stops)

    @property
    def done(self) -> bool:
        return not self._get_unfinished_stops()

    def advance(self) -> None:
        """Take one frame's steps for the least refined keyframe, and store it when it completes a stage."""
        if self._active_run is None:
            self._active_run = self._create_run(min(self._get_unfinished_stops(), key=self._get_priority))
        run = self._active_run
        run.advance()
        if run.at_stage_boundary or _is_exhausted(run):
            self._active_run = None
            self.store(run)

    def store(self, run: viz.Run) -> None:
        """Keep the current state of `run`, unless its keyframe is already as refined."""
        value = self.axis.get_value(run.settings)
        if run.step <= self._get_step(value):
            return
        self._keyframes.pop(value, None)
        self._keyframes[value] = _Keyframe(run.fork(), data_url(small_jpeg(run.image, MAX_IMAGE_SIZE)))
        self._prune_visited_keyframes()
        self.descriptions = [{"value": key, "url": keyframe.image_url} for key, keyframe in self._keyframes.items()]
        if self._active_run and self._active_run.settings == run.settings:
            self.release()

    def find_checkpoint(self, settings: Mapping[str, Any]) -> viz.Run | None:
        """Return a partly or fully computed run with exactly `settings`, if there is one."""
        keyframe = self._keyframes.get(self.axis.get_value(settings))
        if keyframe and keyframe.run.settings == settings and keyframe.run.at_stage_boundary:
            return keyframe.run.fork()
        return None

    def get_preview_step(self, settings: Mapping[str, Any]) -> int:
        """Return the step from which a run with `settings` is as refined as the blend of its two nearest keyframes."""
        return self._get_blend_step(self.axis.get_value(settings), self._keyframes)

    def release(self) -> None:
        """Discard the stage in progress."""
        self._active_run = None

    def _prune_visited_keyframes(self) -> None:
        """Keep the newest few between the stops, unless they are coarser than the blend that they would replace."""
        visited = [value for value in self._keyframes if value not in self.axis.stops]
        for value in visited:
            is_coarser = self._get_step(value) < self._get_blend_step(value, self.axis.stops)
            if is_coarser or value not in visited[-MAX_VISITED_KEYFRAMES:]:
                del self._keyframes[value]

    def _get_blend_step(self, value: float, candidates: Collection[float]) -> int:
        """Return the smaller step count of the nearest `candidates` below and above `value`."""
        lower = max((other for other in candidates if other <= value), default=None)
        upper = min((other for other in candidates if other >= value), default=None)
        return min((self._get_step(other) for other in (lower, upper) if other is not None), default=0)

    def _get_step(self, value: float) -> int:
        return self._keyframes[value].run.step if value in self._keyframes else 0

    def _get_priority(self, stop: float) -> tuple[int, float]:
        """Coarse before fine, and from the middle of the track outward, where a missing keyframe matters most."""
        return self._get_step(stop), abs(self.axis.stops.index(stop) - len(self.axis.stops) / 2 + 0.25)

    def _get_unfinished_stops(self) -> list[float]:
        return [
            stop
            for stop in self.axis.stops
            if stop not in self._keyframes or not _is_exhausted(self._keyframes[stop].run)
        ]

    def _create_run(self, stop: float) -> viz.Run:
        if stop in self._keyframes:
            return self._keyframes[stop].run.fork()
        run = self._template.fork()
        run.tune(**self.axis.get_settings(stop))
        run.restart()
        return run


def _is_exhausted(run: viz.Run) -> bool:
    pixel_steps = sum(
        math.prod(stage.size) * min(max(run.step - (end - stage.steps), 0), stage.steps)
        for stage, end in zip(run.stages, run.get_stage_ends(), strict=True)
    )
    return run.done or pixel_steps >= MAX_PIXEL_STEPS.get(run.net.device.type, MAX_PIXEL_STEPS["cpu"])
