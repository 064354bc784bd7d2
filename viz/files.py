"""Writing a file so that it appears whole or not at all."""

import itertools
from pathlib import Path
from uuid import uuid4


def write_whole(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}.part")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_new(path: Path, data: bytes) -> Path:
    """Under the first of "name", "name 2", ... that is free."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for n in itertools.count(1):
        free = path.with_stem(f"{path.stem} {n}") if n > 1 else path
        try:
            free.touch(exist_ok=False)  # claims the name, even against another process
        except FileExistsError:
            continue
        try:
            write_whole(free, data)
        except OSError:
            free.unlink()
            raise
        return free
    raise AssertionError
