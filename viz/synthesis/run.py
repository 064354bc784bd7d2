"""A run: stages of descent that can be watched, paused and restarted with other settings."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..checks import check_amounts, check_count
from ..device import retain_freed_memory
from ..images.sizes import check_image, resize
from ..network.cut import Rewrite
from ..network.network import Network
from ..network.tuned import descent_tunings
from ..notebook import displayed, png
from . import fast
from .canvas import Canvas, Pixels
from .descent import Descent
from .optimizers import Adam, Optimizer
from .plan import Plan
from .terms import Term
from .transforms import Transform

Recipe = Callable[..., Plan]  # (size, **stage options, **settings) -> the plan at that size
Schedule = Callable[[Mapping[str, Any]], Sequence["Stage"]]  # settings -> stages

FRAME_SECONDS = 0.05
MAX_FAILURES = 20  # steps in a row without a finite loss and gradient; enough for the loss scale to come down to 1


@dataclass(frozen=True)
class Stage:
    size: tuple[int, int]  # height, width
    steps: int
    options: Mapping[str, Any] = field(default_factory=dict)  # for the recipe, besides the run's settings
    layers: Sequence[str] = ()  # how deep it runs, for an estimate of its time


@dataclass(frozen=True)
class Frame:
    image: Tensor  # always at the result's size
    step: int
    losses: dict[str, float]  # each unweighted term, and their weighted "total", for this picture at its stage's size

    def _repr_png_(self) -> bytes:
        return png(self.image)


def optimize(
    net: Network,
    start: Tensor,
    terms: Sequence[Term],
    steps: int = 200,
    canvas: Canvas = Pixels(),  # noqa: B008 (frozen)
    optimizer: Optimizer = Adam(),  # noqa: B008
    views: Sequence[Transform] = (),
    seed: int = 0,
) -> "Run":
    """Change `start`, a picture or a batch, so that the weighted sum of `terms` falls, on average over its `views`."""
    weights = {f"{term.name}_weight": term.weight for term in terms}
    if not terms or len(weights) < len(terms) or "total_weight" in weights:
        raise ValueError('Give at least one term, each with a name of its own other than "total".')
    for image in start if isinstance(start, Tensor) and start.ndim == 4 and len(start) else [start]:
        check_image(image)
    plan, size = Plan(terms, canvas, optimizer, views), (start.shape[-2], start.shape[-1])
    return Run(net, start, lambda size, **_: plan, weights, [Stage(size, check_count(steps, "steps"))], seed)


class Frames(ABC):
    """Iterate to get frames, about twenty a second; stop iterating to pause. Use it from one thread at a time."""

    image: Tensor

    @property
    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def advance(self) -> Frame: ...

    def _repr_png_(self) -> bytes:
        return png(self.image)

    def __iter__(self) -> Iterator[Frame]:
        while not self.done:
            yield self.advance()

    @displayed
    def result(self) -> Tensor:
        """Run to the end and return the picture."""
        for _ in self:
            pass
        return self.image


class Run(Frames):
    """An optimization whose result is a function of `settings`, whichever sequence of `tune` calls led to them.

    `start` is an image or a batch. `settings` holds the "<name>_weight" of each term, and the other arguments of
    `recipe`. `stages` is a list, or a function of the settings that returns one.
    """

    def __init__(
        self,
        net: Network,
        start: Tensor,
        recipe: Recipe,
        settings: Mapping[str, Any],
        stages: Sequence[Stage] | Schedule,
        seed: int,
    ) -> None:
        self.net, self.start, self.settings = net, start.detach().to("cpu", torch.float32), _checked(settings)
        self._recipe, self._seed = recipe, check_count(seed, "seed", 0)
        self._schedule: Schedule = stages if callable(stages) else lambda _: stages
        self.stages = self._schedule(self.settings)
        self._tuning: dict[tuple[str, ...], tuple[Rewrite, ...]] = {}  # for each set of layers
        self._burst = 1  # steps in the next frame
        self.restart()

    def restart(self) -> None:
        """Back to step 0 and the first picture, with the present settings."""
        self._reset(first_step=0)

    def _reset(self, first_step: int) -> None:
        self.image = self.start
        self.losses: dict[str, float] = {}  # as in the latest frame
        self._first_step = first_step
        self.step: int = first_step
        self.steps: int = self.get_stage_ends()[-1]
        self.problem: str | None = None  # why the run stopped early
        self.reproducible = True  # Whether a new run with the same settings passes through `image`.
        self._stepper: fast.Stepper | None = None
        self._begun: Stage | None = None  # the stepper's

    @property
    def done(self) -> bool:
        return self.step >= self.steps or self.problem is not None

    @property
    def at_stage_boundary(self) -> bool:
        """Whether the next step needs no optimizer state, so that `release` does not change the result."""
        return self.step in (self._first_step, *self.get_stage_ends())

    @torch.inference_mode(False)
    def tune(self, **changes: Any) -> None:
        """Change settings and optimize again from `start`. `step` keeps counting, and `steps` grows to match.

        Continuing from the current image would not reach the same result: the objectives have many local minima, and
        the coarse stages determine colors and large shapes. Settings that equal the current ones have no effect.
        """
        if unknown := changes.keys() - self.settings.keys():
            raise ValueError(f"There is no setting {', '.join(unknown)}. This run has: {', '.join(self.settings)}.")
        settings = _checked({**self.settings, **changes})
        if settings == self.settings:
            return
        stages = self._schedule(settings)
        self._plan(next(stage for stage in stages if stage.steps), settings)  # Validates before any state changes.
        self.settings = settings
        self.stages = stages
        self._reset(first_step=self.step)

    def fork(self) -> "Run":
        """Return an independent run at the same step, without optimizer state. It shares the cached targets."""
        forked = copy.copy(self)
        forked.release()
        return forked

    def extend(self) -> None:
        """Make sure that half the planned steps are still to come."""
        self.steps = max(self.steps, self.step + max(2, sum(stage.steps for stage in self.stages) // 2))
        self.problem = None
        self.reproducible = False

    def restore(self, image: Tensor) -> None:
        """End the run with `image`, such as an earlier frame, as its result. `extend` continues from it."""
        if image.shape != self.start.shape:
            raise ValueError(f"This run works on shape {tuple(self.start.shape)}, not {tuple(image.shape)}.")
        self.restart()
        self.image = image.detach().to("cpu", torch.float32)
        self.step = self.steps
        self.reproducible = False

    def release(self) -> None:
        """Free the device's memory. The run can go on from its picture, with the optimiser starting afresh."""
        self._stepper = None

    @torch.inference_mode(False)
    def advance(self) -> Frame:
        """Take as many steps as fit into one frame, and at least one."""
        stage, last_step = self.stage()
        if self._stepper is None or stage is not self._begun:
            self.release()
            self._stepper = self._begin(stage)
        descent, burst = self._stepper.descent, max(1, min(self._burst, last_step - self.step))
        began = time.perf_counter()
        for _ in range(burst):
            self._stepper()
            self.step += 1  # Counted one by one, since a hook may interrupt the next step.
        failures, *values = torch.cat([descent.failures[None], descent.losses]).tolist()  # waits for the device
        self._burst = min(4 * burst, round(burst * FRAME_SECONDS / (time.perf_counter() - began)))

        self.image = self._at_full_size(descent)
        if failures >= MAX_FAILURES or (failures and self.step >= self.steps):
            self.problem = (
                f"The loss or its gradient has not been a finite number since step {self.step - int(failures) + 1}. "
                "This is the last good picture. Try milder settings."
            )
            self.release()
        losses = {term.name: value for term, value in zip(descent.terms, values, strict=True)}
        total = sum(weight * value for weight, value in zip(self._weights(descent.terms), values, strict=True))
        self.losses = {**losses, "total": total}
        return Frame(self.image, self.step, self.losses)

    def stage(self) -> tuple[Stage, int]:
        """The present stage and its last step."""
        for stage, end in zip(self.stages[:-1], self.get_stage_ends(), strict=False):
            if self.step < end:
                return stage, end
        return self.stages[-1], self.steps

    def get_stage_ends(self) -> list[int]:
        """Return the value of `step` at the end of each stage."""
        return [self._first_step + end for end in accumulate(stage.steps for stage in self.stages)]

    def _plan(self, stage: Stage, settings: Mapping[str, Any]) -> Plan:
        return self._recipe(stage.size, **stage.options, **settings)

    def _begin(self, stage: Stage) -> fast.Stepper:
        plan, size = self._plan(stage, self.settings), stage.size
        self._begun, self._stage_start, self._burst = stage, self.image, 1
        self.reproducible &= self.at_stage_boundary
        seed = self._seed + 7919 * (self.step - self._first_step)
        descent = Descent(self.net, resize(self.image, size).reshape(-1, 3, *size), plan, seed)
        descent.reweight(self._weights(plan.terms))
        if plan.tiled:
            self.net.make_room()
        elif self.net.device.type == "cpu":
            retain_freed_memory()
        if (layers := tuple(descent.layers)) not in self._tuning:
            tunings = descent_tunings(self.net.device)
            self._tuning[layers] = fast.first_that_agrees(descent, tunings[-1:] if plan.float32 else tunings)
        descent.cuts = descent.rewritten(self._tuning[layers])
        return fast.Stepper(descent, fast.cuda_graph if self.net.device.type == "cuda" and not plan.tiled else None)

    def _at_full_size(self, descent: Descent) -> Tensor:
        """A coarse stage contributes only its change, so the detail that it could not see survives."""
        size = self.start.shape[-2:]
        if descent.image.shape[2:] == size:
            return descent.image.to("cpu", copy=not descent.plan.tiled).view_as(self.start)
        change = F.interpolate(descent.image - descent.start, size, mode="bicubic").cpu()
        return (self._stage_start + change.view_as(self.start)).clamp(0, 1)

    def _weights(self, terms: Sequence[Term]) -> list[float]:
        return [float(self.settings.get(f"{term.name}_weight", term.weight)) for term in terms]


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    check_amounts({name: value for name, value in settings.items() if name.endswith("_weight")})
    return dict(settings)
