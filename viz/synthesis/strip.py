"""Several runs side by side, which are watched and steered as one."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from .run import Frame, Frames, Run


class Strip(Frames):
    """Its picture is (N, 3, h, w), its steps are all the runs' together, and its losses their mean.

    Unlike a batch, each run stops at its own deepest layer and has its own optimiser.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        if len({(run.start.shape, *run.settings) for run in runs}) != 1:
            raise ValueError("Give at least one run, and all of one size and technique.")
        self.runs = list(runs)
        self.start = torch.stack([run.start for run in runs])
        self.restart()

    def restart(self) -> None:
        for run in self.runs:
            run.restart()
        self._gather()

    def advance(self) -> Frame:
        min(self.runs, key=lambda run: (run.done, run.step)).advance()
        self._gather()
        losses = [run.losses for run in self.runs if run.losses]
        return Frame(self.image, self.step, {name: fmean(one[name] for one in losses) for name in losses[0]})

    def tune(self, **changes: Any) -> None:
        for run in self.runs:
            run.tune(**changes)
        self._gather()

    def extend(self) -> None:
        for run in self.runs:
            run.extend()
        self._gather()

    def restore(self, image: Tensor) -> None:
        for run, tile in zip(self.runs, image, strict=True):
            run.restore(tile)
        self._gather()

    def release(self) -> None:
        for run in self.runs:
            run.release()

    @property
    def done(self) -> bool:
        return all(run.done for run in self.runs)

    @property
    def reproducible(self) -> bool:
        return all(run.reproducible for run in self.runs)

    def _gather(self) -> None:
        self.image, self.settings = torch.stack([run.image for run in self.runs]), self.runs[0].settings
        self.step, self.steps = sum(run.step for run in self.runs), sum(run.steps for run in self.runs)
        self.problem = next((run.problem for run in self.runs if run.problem), None)
