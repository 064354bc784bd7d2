"""From the options to jobs: which inputs, which outputs, and whether those can be written."""

import argparse
import errno
import os
import stat
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .libraries import list_files
from .messages import Report

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF", ".npy": ""}


@dataclass(frozen=True)
class Job:
    source: str  # a path or a sample's name; empty if the command takes no input
    output: Path | None  # None if the command only prints


def create_single_job(options: argparse.Namespace, command: Any) -> Job:
    source = getattr(options, "input", "")
    if not command.suffix:
        return Job(source, None)
    stem = Path(source).expanduser().resolve().stem if command.takes else Path(options.model).stem
    default_name = Path(f"{stem}-{options.command}{command.suffix}")
    output: Path = default_name if options.out is None else options.out.expanduser()
    if options.out is not None and os.path.isdir(output):  # noqa: PTH112 (`Path.is_dir` raises on a long name)
        output /= default_name
    suffixes = list(FORMATS) if command.suffix == ".png" else [command.suffix]
    if output.suffix.lower() not in suffixes:
        raise ValueError(f"--out must end in {' or '.join(suffixes)}, or be a directory that exists.")
    validate_writable_directory(output.parent)
    if _is_name_too_long(output):
        raise ValueError(f"{output} cannot be written: the name is too long. Give a shorter --out.")
    return Job(source, output)


def create_batch_jobs(options: argparse.Namespace, command: Any, report: Report) -> list[Job]:
    """Return one job for each file under the input directory. The outputs mirror its structure."""
    directory = Path(options.input).expanduser().resolve()
    files, listing_errors = list_files(directory)
    for name, reason in listing_errors.items():
        report.add_skipped(directory / name, reason)
    paths = [Path(file.name) for file in files]
    if not command.suffix:
        return [Job(str(directory / path), None) for path in paths]

    output_directory = options.out.expanduser() if options.out else Path(f"{directory.name}-{options.command}")
    validate_writable_directory(output_directory)
    resolved_output = output_directory.resolve()
    if resolved_output == directory or output_directory.suffix.lower() in FORMATS:
        raise ValueError("For a directory of images, --out must be another directory.")
    excluded = set()
    if resolved_output.is_relative_to(directory):
        excluded = {path for path in paths if (directory / path).is_relative_to(resolved_output)}
    paths = [path for path in paths if path not in excluded]

    stem_counts = Counter(str(path.with_suffix("")).casefold() for path in paths)
    keep_suffixes = any(count > 1 for count in stem_counts.values())  # a.jpg and a.png must not become one file.
    output_names = {path: f"{path if keep_suffixes else path.with_suffix('')}{command.suffix}" for path in paths}
    for parent in {(output_directory / name).parent for name in output_names.values()}:
        validate_writable_directory(parent)
    jobs = []
    for path, name in output_names.items():
        if _is_name_too_long(output_directory / name):
            report.add_skipped(directory / path, "The output's name would be too long.")
        else:
            jobs.append(Job(str(directory / path), output_directory / name))

    outputs = {resolved_output / name for name in output_names.values()}
    for path in sorted(excluded):
        if directory / path not in outputs:
            report.add_skipped(directory / path, "It is inside the output directory.")
    return jobs


def validate_writable_directory(directory: Path) -> None:
    """Raise a ValueError unless a file can be created in `directory`, which may not exist yet. Nothing is left."""
    ancestor = _find_existing_ancestor(directory)
    try:
        if not stat.S_ISDIR(ancestor.stat().st_mode):
            raise ValueError(f"{ancestor} is not a directory, so no output can be written in it. Give another --out.")
        if _is_name_too_long(directory):
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        tempfile.TemporaryFile(dir=ancestor).close()
    except OSError as error:
        raise ValueError(f"{directory} cannot be written: {error.strerror}. Give another --out.") from error


def _find_existing_ancestor(path: Path) -> Path:
    return next(ancestor for ancestor in (path, *path.absolute().parents) if os.path.lexists(ancestor))


def _is_name_too_long(path: Path) -> bool:
    """Ask the file system about the whole path, and about each component that does not exist yet."""
    ancestor = _find_existing_ancestor(path)
    missing_names = path.absolute().relative_to(ancestor.absolute()).parts
    for candidate in (path, *(ancestor / name for name in missing_names)):
        try:
            candidate.lstat()
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                return True
    return False
