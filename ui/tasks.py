"""Work with one result, such as a map. It runs as a job, with progress and Stop, and its result is kept."""

import queue
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future
from typing import Generic, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from torch import Tensor

import viz

from . import components, look, server, workspace
from .jobs import Job, Report

T = TypeVar("T")
Work = Callable[[viz.Progress], T]  # must not call Streamlit
Step = tuple[float, Tensor | None]

PATIENCE = 0.5  # seconds that a page waits for a result before it shows progress, unless it is known to take longer


class Task(Job, Generic[T]):
    LIMIT = 64

    def __init__(self, work: Work[T]) -> None:
        self.result: T | None = None
        self._work = work
        self._release()
        super().__init__()

    @property
    def done(self) -> bool:
        return self.result is not None

    @property
    def seconds_left(self) -> float | None:
        return self._seconds * (1 / self._share - 1) if self._share else None

    def _release(self) -> None:
        """Unfinished work starts again from the beginning."""
        self._steps = _steps(self._work)
        self._share, self._seconds, self._partial = 0.0, 0.0, b""

    def _advance(self) -> None:
        began = time.perf_counter()
        try:
            self._share, partial = next(self._steps)
        except StopIteration as end:
            self.result, self._partial = end.value, b""
            return
        except Exception:
            self._release()
            raise
        self._seconds += time.perf_counter() - began
        if partial is not None:
            self._partial = partial.numpy().astype("<f4").tobytes()

    def _report(self) -> Report:
        status = {"state": self.state, "share": self._share, "secondsLeft": self.seconds_left, "message": self.message}
        return Report(status, self._partial)


def start(identity: object, work: Work[T]) -> Task[T]:
    """This browser's task for `identity`, finished if it is quick. A refusal by `work` is raised here."""
    jobs = workspace.current()
    task = jobs.job(identity, lambda: Task(work))
    changed, deadline = threading.Event(), time.monotonic() + PATIENCE
    task.watch(changed.set)
    try:
        while task.state == "running" and (task.seconds_left or 0) < (time_left := deadline - time.monotonic()):
            changed.wait(time_left)
            changed.clear()
    finally:
        task.unwatch(changed.set)
    if task.message:
        jobs.forget(identity)  # the next rerun tries again
        raise ValueError(task.message)
    return task


def progress(task: Task[T], label: str) -> None:
    """A bar with Stop. The task runs while it is on screen, and the page reruns when it ends."""
    components.mount("task", f"task-{label}", {"path": server.live_path(task.id), "label": label})


def result(identity: object, work: Work[T], label: str) -> T | None:
    """The result; or None for now, with a progress bar in its place."""
    task = start(identity, work)
    if (value := task.result) is None:
        progress(task, label)
    else:
        st.empty()  # in the bar's place; what follows would otherwise be drawn anew, and for a moment twice
    return value


class Queue:
    """A page's tasks, one after another: only the first unfinished one runs, with its bar in `place`."""

    def __init__(self, place: DeltaGenerator, identity: object) -> None:
        self._place, self._identity, self.waiting = place, identity, False

    def result(self, label: str, work: Work[T], of: object = None) -> T | None:
        """None if it is not ready, or if it does not apply, which is then said in `place`."""
        identity = (self._identity, label, of)
        if self.waiting:
            task = workspace.current().jobs.get(identity)
            return task.result if isinstance(task, Task) else None
        with self._place:
            try:
                value = result(identity, work, label)
            except ValueError as refusal:
                st.info(look.plain(str(refusal)))
                return None
        self.waiting = value is None
        return value


def part(whole: viz.Progress, index: int, count: int) -> viz.Progress:
    """The progress of one of `count` equal parts, which is reported as begun."""
    whole(index / count, None)
    return lambda share, _: whole((index + share) / count, None)


def _steps(work: Work[T]) -> Generator[Step, None, T]:
    """`work` as a generator that stops at each report of progress, so that it can take turns.

    Libraries report through a callback, so `work` has a thread, which runs only while the caller waits for it.
    """
    reports: queue.SimpleQueue[Step | None] = queue.SimpleQueue()
    answers: queue.SimpleQueue[bool] = queue.SimpleQueue()
    outcome: Future[T] = Future()

    def report(share: float, partial: Tensor | None) -> None:
        reports.put((share, partial))
        if not answers.get():
            raise CancelledError

    def run() -> None:
        try:
            outcome.set_result(work(report))
        except Exception as error:
            outcome.set_exception(error)
        reports.put(None)

    threading.Thread(target=run, name="task", daemon=True).start()
    try:
        while step := reports.get():
            yield step
            answers.put(True)
    finally:
        answers.put(False)  # reached when the generator is dropped, too
    return outcome.result()
