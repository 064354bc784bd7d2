"""Writing outputs without loss: what may be replaced, and what an interrupted batch has already finished."""

import contextlib
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from . import ownership
from .context import Context
from .libraries import viz
from .messages import print_message
from .paths import Job

# `--resume` is absent: training continues in that file, so replacing it loses nothing.
INPUT_FILE_OPTIONS = ("style", "mask", "to", "labels", "model", "painter")
# Options with no effect on an output's content.
NEUTRAL_OPTIONS = ("input", "out", "force")

FileId = tuple[int, int]  # (device, inode), which links and other spellings of a path share


class Outputs:
    def __init__(self, context: Context, is_batch: bool) -> None:
        self._context = context
        self._options = context.options
        self._is_batch = is_batch
        self._replaceable: set[Path] = set()

    def select_pending_jobs(self, jobs: Sequence[Job]) -> list[Job]:
        """Return the jobs that are not finished. Raise a ValueError if one of their outputs may not be replaced."""
        existing = {job: job.output for job in jobs if job.output and os.path.lexists(job.output)}
        if not existing:
            return list(jobs)
        inputs = [*self._option_files, *(Path(job.source).expanduser() for job in jobs)]
        input_ids = {_get_file_id(path) for path in inputs} - {None}
        tags = {job: self._validate_ownership(job, output, input_ids) for job, output in existing.items()}

        finished = set()
        for job, output in existing.items():
            states = self._find_recorded_states(job, tags[job]) if self._is_batch else []
            if "finished" in states:
                finished.add(job)
            elif states or self._options.force:
                self._replaceable.add(output)
            else:
                difference = ", and is not known to have the same input and settings" if self._is_batch else ""
                raise ValueError(f"{output} exists{difference}. Give --force to replace it, or another --out.")
        if finished:
            print_message(f"keeping {len(finished):,} of {len(jobs):,} outputs, which are finished")
        return [job for job in jobs if job not in finished]

    def write(self, job: Job, data: bytes, has_failed: bool) -> Path:
        """Return the path written: beside `job.output` if another program has created that in the meantime."""
        assert job.output is not None
        tags = [self._create_origin_tag(job, job.output)]
        if self._is_batch:
            tags.append(ownership.create_tag(self._create_job_tag(job), "failed" if has_failed else "finished"))
        ownership.record_output(data, tags)  # First, so that an interrupt leaves no output without its record.
        if os.path.lexists(job.output) and job.output not in self._replaceable:
            return viz.write_new(job.output, data)
        viz.write_whole(job.output, data)
        return job.output

    def _validate_ownership(self, job: Job, output: Path, input_ids: set[FileId | None]) -> set[str]:
        """Return the tags of `output`, after checking that it is an output of ConvLens and no input."""
        if not output.is_file():
            raise ValueError(f"{output} exists and is not a regular file. Give another --out.")
        tags = ownership.read_output_tags(output)
        if _get_file_id(output) in input_ids or self._is_input_by_location(job, output, tags):
            raise ValueError(f"{output} is an input of this command, and is never replaced. Give another --out.")
        if not tags and not ownership.has_embedded_mark(output):
            raise ValueError(
                f"{output} exists and is not an unmodified ConvLens output, so --force does not replace it. "
                "Move it, or give another --out."
            )
        return tags

    def _is_input_by_location(self, job: Job, output: Path, tags: set[str]) -> bool:
        """A file under the input directory is an input, unless it is an earlier result for the same source."""
        source = getattr(self._options, "input", "")
        location = output.parent.resolve() / output.name
        if not source or not location.is_relative_to(Path(source).expanduser().resolve()):
            return False
        if self._create_origin_tag(job, output) in tags or output.suffix.lower() == ".safetensors":
            return False
        recipe = ownership.read_recipe_file(output)
        if recipe is None or not self._is_batch:
            return True
        with contextlib.suppress(OSError, ValueError):
            viz.read_image_size(job.source)
            return viz.digest_of(Path(job.source).read_bytes()) not in recipe.inputs.values()
        return True

    def _find_recorded_states(self, job: Job, tags: set[str]) -> list[str]:
        try:
            job_tag = self._create_job_tag(job) if tags else ""
        except OSError:  # The source is unreadable, and is reported when its job runs.
            return []
        return [state for state in ("finished", "failed") if ownership.create_tag(job_tag, state) in tags]

    def _create_origin_tag(self, job: Job, output: Path) -> str:
        return ownership.create_tag(self._options.command, Path(job.source).expanduser().resolve(), output.resolve())

    def _create_job_tag(self, job: Job) -> str:
        return ownership.create_tag(self._settings_tag, ownership.compute_file_digest(Path(job.source)))

    @cached_property
    def _settings_tag(self) -> str:
        """Identifies everything but the source that decides an output, ConvLens's own code included."""
        options = {name: value for name, value in vars(self._options).items() if name not in NEUTRAL_OPTIONS}
        code_files = [*Path(viz.__file__).parent.rglob("*.py"), *Path(__file__).parent.glob("*.py")]
        file_digests = [ownership.compute_file_digest(path) for path in (*self._option_files, *sorted(code_files))]
        return ownership.create_tag(sorted(options.items()), file_digests, self._context.model_id, self._context.window)

    @cached_property
    def _option_files(self) -> list[Path]:
        names: list[str] = []
        for option in INPUT_FILE_OPTIONS:
            value = getattr(self._options, option, None) or []
            names += [value] if isinstance(value, str) else value
        return [path for name in names if (path := Path(name).expanduser()).is_file()]


def _get_file_id(path: Path) -> FileId | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
