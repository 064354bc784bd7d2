"""Work that gives frames, as a job: the picture so far, its loss curves, and a film of it."""

import math
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from torch import Tensor

import viz

from .jobs import Job, Report

MAX_POINTS = 2000  # of a loss curve; beyond, every other one is dropped
FILM_FRAMES, FILM_SIDE = 64, 512

R = TypeVar("R", bound=viz.Run | viz.Strip | viz.Training)


class FramesJob(Job, Generic[R]):
    def __init__(self, run: R, captions: Callable[[R], list[str]] | None = None) -> None:
        self.run, self._captions = run, captions
        self._step_seconds = 0.0
        self._encoded: tuple[Tensor | None, str, bytes] = (None, "", b"")
        self._rewind()
        super().__init__()

    @property
    def done(self) -> bool:
        return self.run.done

    @property
    def reproducible(self) -> bool:
        """Whether a new run with the current settings ends at the current image."""
        return True

    def wait_for_image(self) -> Tensor:
        """Return the image that a download should contain. Any thread may call it."""
        return self.run.image

    def film(self) -> list[Tensor]:
        return [viz.load_image(frame) for frame in (*self._film, small_jpeg(self.run.image))]

    def _rewind(self) -> None:
        self.curve: list[dict[str, float]] = []
        self._film, self._frames, self._every = [small_jpeg(self.run.image)], 0, 1

    def _advance(self) -> None:
        began, before = time.perf_counter(), self.run.step
        frame = self.run.advance()
        seconds = (time.perf_counter() - began) / (frame.step - before)
        self._step_seconds += (seconds - self._step_seconds) * (0.3 if self._step_seconds else 1)
        if len(self.curve) >= MAX_POINTS:
            self.curve = self.curve[::2]
        if math.isfinite(frame.losses["total"]):
            self.curve.append({"step": frame.step, **frame.losses})
        self._frames += 1
        if self._frames % self._every == 0:
            self._film.append(small_jpeg(frame.image))
        if len(self._film) > FILM_FRAMES:
            self._film, self._every = self._film[::2], 2 * self._every

    def _status(self) -> dict[str, Any]:
        run = self.run
        return {
            "state": self.state,
            "step": run.step,
            "steps": run.steps,
            "secondsLeft": (run.steps - run.step) * self._step_seconds,
            "settings": run.settings,
            "revision": 0,
            "captions": self._captions(run) if self._captions else [],
            "message": self.message or run.problem,
        }

    def _report(self) -> Report:
        run, state = self.run, self.state
        if self._encoded[0] is not run.image or self._encoded[1] != state:
            self._encoded = (run.image, state, viz.encode(column(run.image), "JPEG" if state == "running" else "PNG"))
        return Report(self._status(), self._encoded[2], self.curve)


def column(images: Tensor) -> Tensor:
    """A batch's pictures, one below the other."""
    return images.movedim(-3, 0).flatten(1, -2)


def small_jpeg(images: Tensor, longest: int = FILM_SIDE) -> bytes:
    return viz.encode(viz.shrunk(viz.one_picture(images), longest), "JPEG")
