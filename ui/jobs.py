"""Jobs: long work that takes turns on one thread, and reports to whoever is watching."""

import contextlib
import logging
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar
from weakref import WeakSet

import torch

log = logging.getLogger(__name__)

RELEASE_AFTER = 120  # seconds without a viewer, after which a job gives its device memory back
CREDIT = 3  # seconds of work that a new or woken job may do before it has to share

Command = dict[str, Any]


@dataclass(frozen=True)
class Report:
    """All that viewers read of a job. The worker replaces it whole, so that nobody sees half a change.

    All but `status` are sent again only when they are other objects; `curve` may also be appended to.
    """

    status: dict[str, Any]
    picture: bytes = b""
    curve: Sequence[dict[str, float]] = ()
    snapshots: Sequence[dict[str, Any]] = ()
    keyframes: Sequence[dict[str, Any]] = ()


class _Preempted(Exception):
    """Idle work was interrupted, because a user asked for something."""


class Job(ABC):
    """`send`, `respond`, `watch` and `unwatch` may be called from any thread; only the worker calls the rest."""

    LIMIT: ClassVar[int]  # how many of its kind a browser keeps
    UNATTENDED = False  # whether it goes on while nobody watches

    def __init__(self) -> None:
        self.id = secrets.token_urlsafe(12)
        self.paused, self.message = False, ""
        self._commands: deque[Command] = deque()
        self._viewers: set[Callable[[], None]] = set()
        self._last_viewed = time.monotonic()
        self.clock = 0.0  # the seconds of work that it has had, on the worker's scale
        self.report = self._report()
        _worker.add(self)

    @property
    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def _advance(self) -> None:
        """A short piece of the work."""

    @abstractmethod
    def _release(self) -> None:
        """Free what can be made again."""

    @abstractmethod
    def _report(self) -> Report: ...

    @property
    def _has_idle_work(self) -> bool:
        """Whether `_advance_idle` could compute something that the user may ask for later."""
        return False

    def _advance_idle(self) -> None:  # noqa: B027 (optional)
        """A short piece of that work. An exception may interrupt it at any differentiable torch operation."""

    def _obey(self, command: Command) -> None:
        if command.get("do") in ("pause", "resume"):
            self.paused = command["do"] == "pause"

    @property
    def treasured(self) -> bool:
        """Whether it holds something that the user chose to keep, and so is the last to be pushed out."""
        return False

    @property
    def state(self) -> str:
        return "finished" if self.done else "paused" if self.paused else "running"

    @property
    def _due(self) -> bool:
        return self.state == "running" and bool(self._viewers or self.UNATTENDED)

    def send(self, command: Command) -> None:
        self._commands.append(command)
        _worker.wake.set()

    def respond(self, query: Mapping[str, str]) -> bytes:
        """Return the body for an HTTP request to the job's data route. It runs on a server thread."""
        raise ValueError("This job has no data route.")

    def watch(self, notify: Callable[[], None]) -> None:
        self._viewers.add(notify)
        _worker.wake.set()

    def unwatch(self, notify: Callable[[], None]) -> None:
        self._last_viewed = time.monotonic()
        self._viewers.discard(notify)

    @property
    def waiting(self) -> bool:
        return bool(self._commands) or self._due

    @property
    def waiting_for_idle_time(self) -> bool:
        return bool(self._viewers) and not self.paused and self._has_idle_work

    def run_idle_slice(self, should_yield: Callable[[], bool]) -> None:
        """Do some idle work, and abandon the current step within one layer's time once `should_yield()` is true."""

        def check_preemption(tensor: torch.Tensor) -> torch.Tensor:
            if should_yield():
                raise _Preempted
            return tensor.detach()

        # Autograd calls these hooks at each layer, forward and backward. A GPU's steps are short enough to finish.
        hooks = torch.autograd.graph.saved_tensors_hooks(check_preemption, check_preemption)
        preemption = contextlib.nullcontext() if torch.cuda.is_available() else hooks
        with self._report_errors(), contextlib.suppress(_Preempted), preemption:
            self._advance_idle()

    def rest(self) -> None:
        if not self._viewers and time.monotonic() - self._last_viewed > RELEASE_AFTER:
            self._release()

    def turn(self) -> bool:
        """Obey the waiting commands and, if someone is watching, do some work. Returns whether there was any."""
        if not self.waiting:
            self.rest()
            return False
        with self._report_errors():
            if self._commands:
                self.message = ""
                for command in _merged([self._commands.popleft() for _ in range(len(self._commands))]):
                    self._obey(command)
                self._publish()
            if self._due:
                self._advance()
        return True

    @contextlib.contextmanager
    def _report_errors(self) -> Iterator[None]:
        """Turn an exception into a message that pauses the job, and publish a report in either case."""
        try:
            yield
        except ValueError as refusal:
            self.paused, self.message = True, str(refusal)
        except Exception as error:  # one job must not take the worker, and everyone else's jobs, with it
            log.exception("A job failed")
            self._release()
            memory = isinstance(error, torch.OutOfMemoryError | MemoryError)
            self.paused = True
            self.message = "Out of memory. Choose a smaller size." if memory else f"The work failed: {error}"
        self._publish()

    def _publish(self) -> None:
        self.report = self._report()
        for notify in tuple(self._viewers):
            notify()


def _merged(commands: list[Command]) -> list[Command]:
    """Of a drag, only where the sliders are now matters."""
    merged: list[Command] = []
    for command in commands:
        if merged and merged[-1].get("do") == command.get("do") == "tune":
            command = {**command, "settings": {**merged.pop()["settings"], **command["settings"]}}
        merged.append(command)
    return merged


class _Worker:
    """The job that has had the least time goes next, so a quick map never waits behind a row of long runs."""

    def __init__(self) -> None:
        self.wake, self.last_busy = threading.Event(), time.monotonic()
        self._jobs: WeakSet[Job] = WeakSet()  # a job ends when its workspace lets go of it
        self.foreground_requests: set[object] = set()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._clock, self._rested, self._tidied = 0.0, 0.0, 0.0

    def add(self, job: Job | None = None) -> None:
        with self._lock:
            self._jobs.update([job] if job else [])
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="jobs", daemon=True)
                self._thread.start()
        self.wake.set()

    def _work(self) -> None:
        while True:
            self.wake.clear()
            if not self._turn():
                self._tidy()
                self.wake.wait(RELEASE_AFTER / 8)

    def _turn(self) -> bool:
        with self._lock:
            jobs = list(self._jobs)
        began, waiting = time.monotonic(), [job for job in jobs if job.waiting]
        if began > self._rested + RELEASE_AFTER / 8:
            self._rested = began
            for job in set(jobs) - set(waiting):
                job.rest()
        if not waiting:
            return self._run_idle_slice(jobs)
        for job in waiting:
            job.clock = max(job.clock, self._clock - CREDIT)
        job = min(waiting, key=lambda job: job.clock)
        self._clock = max(self._clock, job.clock)
        job.turn()
        self.last_busy = time.monotonic()
        job.clock += self.last_busy - began
        return True

    def _run_idle_slice(self, jobs: list[Job]) -> bool:
        """Returns whether any job had idle work, and was allowed to do it."""
        candidates = [job for job in jobs if job.waiting_for_idle_time]
        if not candidates or self.foreground_requests:
            return False
        # Each job's keyframes are finite, so serving one job at a time starves none.
        candidates[0].run_idle_slice(self.wake.is_set)
        self.last_busy = time.monotonic()
        return True

    def _tidy(self) -> None:
        now = time.monotonic()
        if now > self.last_busy + 1.2 * RELEASE_AFTER and (self._tidied < self.last_busy or now > self._tidied + 3600):
            self._tidied = now
            for chore in when_idle:
                chore()


_worker = _Worker()
when_idle: list[Callable[[], None]] = []  # for when nobody has asked for anything for a while


@contextlib.contextmanager
def suspend_idle_work() -> Iterator[None]:
    """Give the processor to a page rerun or an HTTP request, which compute outside the worker's thread."""
    request = object()
    _worker.foreground_requests.add(request)
    _worker.last_busy = time.monotonic()
    _worker.add()
    try:
        yield
    finally:
        _worker.foreground_requests.discard(request)
        _worker.wake.set()
