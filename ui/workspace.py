"""What belongs to one browser: its uploads and its jobs. Unlike a Streamlit session, it survives a refresh."""

import hashlib
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar, cast

import streamlit as st
from cachetools import TTLCache
from platformdirs import user_data_path

import viz

from .jobs import Job
from .own import FUNCTIONS, OwnModel
from .shelf import LIFETIME, Shelf

J = TypeVar("J", bound=Job)

COOKIE = "convlens"
MAX_UPLOADS = 5  # remembered by each picker
MAX_UPLOAD_BYTES = 100 * 10**6  # that a picker remembers besides the newest
MAX_BROWSERS = 256


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes = field(repr=False)
    stored_range: tuple[float, float] | None
    borrowed_from: str = ""  # its path, if it is a collection's picture
    dataset_window: tuple[float, float] | None = None  # The intensity window of that collection.


@dataclass
class Collection:
    typed: str = ""  # a folder's path
    uploaded: TemporaryDirectory[str] | None = None
    imagenette: bool = False  # its download was asked for


def _functions() -> dict[str, OwnModel]:
    return {f"code-{n}": OwnModel(Path(name).name, function=name) for n, name in enumerate(FUNCTIONS)}


@dataclass
class Workspace:
    shelf: Shelf
    uploads: dict[str, dict[str, Upload]] = field(default_factory=dict)  # by picker, then by key, oldest first
    jobs: dict[object, Job] = field(default_factory=dict)  # by what they were started with, oldest first
    collection: Collection = field(default_factory=Collection)
    models: dict[str, OwnModel] = field(default_factory=_functions)  # by their name in a link, oldest first
    masks: dict[str, bytes] = field(default_factory=dict)  # by the picture's key
    asked_for: set[str] = field(default_factory=set)  # timm's models that this browser named
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        for notes, data in self.shelf.all("uploads"):
            if viz.digest_of(data) == (key := notes["key"].partition(" ")[2]):  # else it is damaged
                upload = Upload(notes["name"], data, viz.stored_range(data))
                self.uploads.setdefault(notes["key"].partition(" ")[0], {})[key] = upload
        self.masks = {
            notes["key"]: data for notes, data in self.shelf.all("masks") if viz.digest_of(data) == notes["digest"]
        }

    def keep_upload(self, picker: str, key: str, upload: Upload) -> None:
        """A collection's picture replaces the last such, so that clicks push out no upload."""
        uploads, borrowed = self.uploads.setdefault(picker, {}), bool(upload.borrowed_from)
        if not (borrowed and key in uploads):
            uploads.pop(key, None)
            uploads[key] = upload
        if not borrowed:
            self.shelf.put("uploads", f"{picker} {key}", {"name": upload.name}, upload.data)
        older = [other for other in reversed(uploads) if bool(uploads[other].borrowed_from) == borrowed][1:]
        for n, (old, total) in enumerate(
            zip(older, list(accumulate(len(uploads[old].data) for old in older)), strict=True)
        ):
            if borrowed or n >= MAX_UPLOADS - 1 or total > MAX_UPLOAD_BYTES:
                del uploads[old]
                self.shelf.drop("uploads", f"{picker} {old}")

    def keep_mask(self, picture: str, data: bytes | None) -> None:
        self.masks.pop(picture, None)
        if data:
            self.masks[picture] = data
            self.shelf.put("masks", picture, {"digest": viz.digest_of(data)}, data)
        for old in [*list(self.masks)[:-MAX_UPLOADS], *([] if data else [picture])]:
            self.masks.pop(old, None)
            self.shelf.drop("masks", old)

    def job(self, identity: object, start: Callable[[], J]) -> J:
        """The job for `identity`, started if there is none. That may push out the oldest of its kind."""
        with self._lock:
            job = self.jobs[identity] = self.jobs.pop(identity) if identity in self.jobs else start()
            others = [key for key, other in self.jobs.items() if type(other) is type(job) and other is not job]
            others.sort(key=lambda key: self.jobs[key].treasured)
            for key in others[: max(0, len(others) + 1 - job.LIMIT)]:
                del self.jobs[key]
        return cast(J, job)

    def forget(self, identity: object) -> None:
        with self._lock:
            self.jobs.pop(identity, None)


_workspaces: TTLCache[str, Workspace] = TTLCache(MAX_BROWSERS, LIFETIME)
_lock = threading.Lock()


def _owner() -> str:
    cookie = st.context.cookies.get(COOKIE)
    return cookie if isinstance(cookie, str) else st.session_state.setdefault("owner", secrets.token_urlsafe())


def _folder_name(owner: str) -> str:
    return hashlib.sha256(owner.encode()).hexdigest()[:16]


def saved(kind: str) -> Path:
    """This browser's place in the user's data folder, for what must outlive the server."""
    return user_data_path("convlens") / _folder_name(_owner()) / kind


def current() -> Workspace:
    owner = _owner()
    with _lock:
        workspace = _workspaces[owner] = _workspaces.get(owner) or Workspace(Shelf(_folder_name(owner)))
    workspace.shelf.touch()
    return workspace


def find_job(owner: str, job_id: str) -> Job | None:
    with _lock:
        workspace = _workspaces.get(owner)
    return next((job for job in list(workspace.jobs.values()) if job.id == job_id), None) if workspace else None


def expire() -> None:
    with _lock:
        _workspaces.expire()
