"""A `viz.Run` as a job: its snapshots, and the commands of the live canvas."""

import contextlib
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

import viz

from .frames_job import FramesJob, column, small_jpeg
from .jobs import Command, Report
from .keyframes import Keyframes, PreviewAxis
from .pixels import data_url
from .shelf import Shelf

MAX_SNAPSHOTS = 12
REFINEMENT_TIMEOUT_SECONDS = 150  # Streamlit abandons a deferred download after 180 s.

AnyRun = viz.Run | viz.Strip
Captions = Callable[[AnyRun], list[str]]  # one for each picture


@dataclass(frozen=True)
class Snapshot:
    id: str
    image: Tensor
    settings: dict[str, Any]
    thumbnail: str
    automatic: bool
    reproducible: bool  # Whether it is the finished result of `settings`.


class RunJob(FramesJob[AnyRun]):
    LIMIT = 6

    def __init__(
        self,
        run: AnyRun,
        captions: Captions | None = None,
        shelf: Shelf | None = None,
        name: str = "",
        preview_axis: PreviewAxis | None = None,
    ) -> None:
        """The user's own snapshots go on `shelf` under `name`, and come back from there."""
        self._shelf, self._name = shelf, name
        self.snapshots: tuple[Snapshot, ...] = ()
        for notes, data in shelf.all(name) if shelf else ():
            with contextlib.suppress(ValueError):  # a damaged one
                image = (
                    viz.load_image(data).unflatten(1, (-1, run.start.shape[-2])).movedim(1, 0).reshape(run.start.shape)
                )
                reproducible = notes.get("reproducible", False)
                self.snapshots += (_snapshot(notes["key"], image, notes["settings"], False, reproducible),)
        self._revision = 0  # counts changes of settings that did not come from a slider
        self._listed: list[dict[str, Any]] = []
        self.preview_axis = preview_axis
        self._restored_snapshot: Snapshot | None = None
        self._keyframes = Keyframes(run, preview_axis) if preview_axis and isinstance(run, viz.Run) else None
        self._keyframes_requested = False  # A drag has begun, so missing keyframes are no longer idle work.
        self._preview_until_step = 0  # Until this step, the browser shows blended keyframes instead of the run.
        self._change_id: object = None  # The browser's identifier of the last change that was applied.
        super().__init__(run, captions)

    @property
    def treasured(self) -> bool:
        return any(not snapshot.automatic for snapshot in self.snapshots)

    @property
    def reproducible(self) -> bool:
        if self._restored_snapshot and self.run.done:
            return self._restored_snapshot.reproducible
        return self.run.done and self.run.reproducible

    def wait_for_image(self) -> Tensor:
        """While the browser shows a preview, wait for the result that it stands for."""
        if self.report.status["preview"]:
            at_rest = threading.Event()

            def check_state() -> None:
                if self.report.status["state"] != "running":
                    at_rest.set()

            self.watch(check_state)
            check_state()
            at_rest.wait(REFINEMENT_TIMEOUT_SECONDS)
            self.unwatch(check_state)
            if not at_rest.is_set():
                raise ValueError("The image is still being refined. Try again when it has finished.")
        return self.run.image

    @property
    def _is_previewing(self) -> bool:
        return self.state == "running" and self.run.step < self._preview_until_step

    @property
    def _needs_keyframes_now(self) -> bool:
        return self._keyframes_requested and self._keyframes is not None and self._keyframes.has_missing_stops

    @property
    def _due(self) -> bool:
        return super()._due or (self._needs_keyframes_now and bool(self._viewers))

    @property
    def _has_idle_work(self) -> bool:
        return self._keyframes is not None and not self._keyframes.done

    def _advance_idle(self) -> None:
        assert self._keyframes is not None
        self._keyframes.advance()

    def _advance(self) -> None:
        if self._needs_keyframes_now:
            self._keyframes_requested = False  # Stays False if the step fails, so that the failure is not repeated.
            self._advance_idle()
            self._keyframes_requested = True
            return
        super()._advance()
        run = self.run
        if self._keyframes and isinstance(run, viz.Run) and run.reproducible and run.at_stage_boundary:
            self._keyframes.store(run)

    def _release(self) -> None:
        self.run.release()
        if self._keyframes:
            self._keyframes.release()

    def _obey(self, command: Command) -> None:
        super()._obey(command)
        self._keyframes_requested = command.get("do") == "preview"
        self._change_id = command.get("changeId", self._change_id)
        run = self.run
        match command:
            case {"do": "tune" | "set" as source, "settings": dict(settings)}:
                changes = {name: value for name, value in settings.items() if run.settings.get(name) != value}
                if changes:
                    self._keep_finished_picture()
                    self._apply_settings(changes)
                    self._resume_from_keyframes()
                    self._revision += source == "set"
            case {"do": "resume"} if run.done:
                run.extend()
                self._restored_snapshot = None
            case {"do": "restart"}:
                self._keep_finished_picture()
                self._apply_settings({})
            case {"do": "snapshot"}:
                self._keep(automatic=False)
            case {"do": "restore", "id": chosen}:
                for snapshot in [snapshot for snapshot in self.snapshots if snapshot.id == chosen]:
                    self._keep_finished_picture()
                    self._apply_settings(snapshot.settings)
                    run.restore(snapshot.image)
                    self._restored_snapshot = snapshot
                    self._revision += 1
            case {"do": "forget", "id": chosen}:
                self._set([snapshot for snapshot in self.snapshots if snapshot.id != chosen])

    def _apply_settings(self, changes: dict[str, Any]) -> None:
        """Go back to step 0 with `changes`, and discard the keyframes that they invalidate."""
        self.run.tune(**changes)
        self.run.restart()
        self.paused = False
        self._restored_snapshot = None
        self._preview_until_step = 0
        self._rewind()
        if self._keyframes and isinstance(self.run, viz.Run) and not self._keyframes.matches(self.run.settings):
            self._keyframes = Keyframes(self.run, self._keyframes.axis)

    def _resume_from_keyframes(self) -> None:
        if self._keyframes:
            self._preview_until_step = self._keyframes.get_preview_step(self.run.settings)
            if checkpoint := self._keyframes.find_checkpoint(self.run.settings):
                self.run = checkpoint
                self.curve.append({"step": checkpoint.step, **checkpoint.losses})

    def _keep_finished_picture(self) -> None:
        """A picture that has come to rest may be a good one, so it is kept before anything changes it."""
        if (
            self.state != "running"
            and self.run.step
            and not any(torch.equal(s.image, self.run.image) for s in self.snapshots)
        ):
            self._keep(automatic=True)

    def _keep(self, automatic: bool) -> None:
        image = self.run.image
        kept = [snapshot for snapshot in self.snapshots if not torch.equal(snapshot.image, image)]
        if len(kept) >= MAX_SNAPSHOTS:
            oldest = next((snapshot for snapshot in kept if snapshot.automatic), None)
            if oldest is None:
                self.message = f"There is room for {MAX_SNAPSHOTS} snapshots. Remove one to keep another."
                return
            kept = [snapshot for snapshot in kept if snapshot is not oldest]
        self._set(
            [*kept, _snapshot(secrets.token_hex(4), image, dict(self.run.settings), automatic, self.reproducible)]
        )

    def _set(self, snapshots: list[Snapshot]) -> None:
        before, after = ({s.id: s for s in group if not s.automatic} for group in (self.snapshots, snapshots))
        self.snapshots = tuple(snapshots)
        if self._shelf:
            for new in (after[key] for key in after.keys() - before.keys()):
                notes = {"settings": new.settings, "reproducible": new.reproducible}
                self._shelf.put(self._name, new.id, notes, viz.encode(column(new.image)))
            for key in before.keys() - after.keys():
                self._shelf.drop(self._name, key)

    def _status(self) -> dict[str, Any]:
        return super()._status() | {
            "revision": self._revision,
            "preview": self._is_previewing,
            "changeId": self._change_id,
        }

    def _report(self) -> Report:
        listed = [{"id": s.id, "thumbnail": s.thumbnail, "settings": s.settings} for s in self.snapshots]
        if listed != self._listed:
            self._listed = listed
        keyframes = self._keyframes.descriptions if self._keyframes else ()
        return replace(super()._report(), snapshots=self._listed, keyframes=keyframes)


def _snapshot(id: str, image: Tensor, settings: dict[str, Any], automatic: bool, reproducible: bool) -> Snapshot:
    return Snapshot(id, image, settings, data_url(small_jpeg(image, 192)), automatic, reproducible)
