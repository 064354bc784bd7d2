"""The files in a folder, and what tells a changed one from an unchanged one."""

import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

MAX_FILES = 200_000
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".tif", ".tiff", ".bmp", ".gif",
)  # fmt: skip
CLUTTER = {"__macosx", "thumbs.db", "desktop.ini"}  # hidden on the systems that write them


@dataclass(frozen=True, slots=True)
class File:
    name: str  # its path inside the folder, with forward slashes
    id: int  # of that name, its size and its times; 64 bits


def list_files(folder: Path, within: Path | None = None) -> tuple[list[File], dict[str, str]]:
    """Every file that is not hidden, sorted; and why others were left out. Links may not lead outside `within`."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder. Check the path.")
    files: list[File] = []
    skipped: dict[str, str] = {}
    waiting = [("", frozenset([folder]))]  # each with the real folders above it, to notice a link that goes in a circle
    count = 0
    while waiting:
        inside, above = waiting.pop()
        try:
            entries = [entry for entry in os.scandir(folder / inside) if not is_hidden(entry.name)]
        except OSError as error:
            skipped[inside or "."] = f"It cannot be opened: {error.strerror}."
            continue
        if (count := count + len(entries)) > MAX_FILES:
            raise ValueError(f"{folder} holds more than {MAX_FILES:,} files. Choose one of its sub-folders.")
        for entry in entries:
            name = inside + entry.name
            try:
                if within and entry.is_symlink() and not Path(os.path.realpath(entry)).is_relative_to(within):
                    skipped[name] = "It is a link to a place that may not be read."
                elif stat.S_ISREG((status := entry.stat()).st_mode):
                    files.append(File(name, _id(name, status)))
                elif entry.is_dir() and (real := Path(entry).resolve()) not in above:
                    waiting.append((f"{name}/", above | {real}))
            except OSError as error:
                skipped[name] = f"It cannot be opened: {error.strerror}."
    return sorted(files, key=lambda file: file.name.split("/")), skipped


def pictures_in(folder: str | os.PathLike[str], within: Path | None = None) -> list[Path]:
    """The files under `folder` that may be pictures, sorted. Only reading one tells."""
    folder = Path(folder).expanduser().resolve()
    return [folder / file.name for file in list_files(folder, within)[0]]


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def _id(name: str, status: os.stat_result) -> int:
    """The change time catches a replacement that kept the size and the modification time."""
    identity = ascii((name, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode()
    return int.from_bytes(hashlib.blake2b(identity, digest_size=8).digest(), signed=True)
