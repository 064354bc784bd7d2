"""A browser's uploads, masks and snapshots on disk, so that they outlive a crash. They go a day after its last visit.

A file is one line of JSON, then the bytes.
"""

import contextlib
import hashlib
import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

import viz

FORMAT = 1  # in the folder's name
LIFETIME = 24 * 3600  # seconds


def _home() -> Path:
    return user_cache_path("convlens") / f"visits-v{FORMAT}"


@dataclass(frozen=True)
class Shelf:
    """On a full disk it keeps nothing, and the app goes on with what is in memory."""

    owner: str

    def put(self, kind: str, key: str, notes: dict[str, Any], data: bytes) -> None:
        with contextlib.suppress(OSError):
            _home().mkdir(0o700, parents=True, exist_ok=True)
            viz.write_whole(self._path(kind, key), json.dumps({"key": key, **notes}).encode() + b"\n" + data)

    def drop(self, kind: str, key: str) -> None:
        with contextlib.suppress(OSError):
            self._path(kind, key).unlink()

    def all(self, kind: str) -> list[tuple[dict[str, Any], bytes]]:
        """The oldest first."""
        found = []
        for path in self._path(kind, "").parent.glob("[!.]*"):
            with contextlib.suppress(OSError, ValueError):
                notes, _, data = path.read_bytes().partition(b"\n")
                found.append((path.stat().st_mtime_ns, json.loads(notes), data))
        return [entry[1:] for entry in sorted(found, key=lambda entry: entry[0])]

    def touch(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(_home() / self.owner)

    def _path(self, kind: str, key: str) -> Path:
        return _home().joinpath(
            self.owner, *(hashlib.sha256(ascii(part).encode()).hexdigest()[:24] for part in (kind, key))
        )


def sweep() -> None:
    for folder in _home().glob("*"):
        with contextlib.suppress(OSError):
            if folder.stat().st_mtime < time.time() - LIFETIME:
                shutil.rmtree(folder)
