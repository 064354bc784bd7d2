"""Running a command's jobs, and continuing past an image that cannot be used."""

import argparse
import io
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from . import techniques
from .context import Context, SourceError
from .libraries import viz
from .messages import Report, escape_unprintable
from .outputs import Outputs
from .paths import FORMATS, Job, create_batch_jobs, create_single_job

REFERENCE_SAMPLE = "cat"


def run(options: argparse.Namespace, command: Any) -> Report:
    context = Context(options)
    is_batch = command.takes == "picture" and Path(options.input).expanduser().is_dir()
    outputs = Outputs(context, is_batch)
    if is_batch:
        _run_batch(context, command, outputs)
    else:
        (job,) = outputs.select_pending_jobs([create_single_job(options, command)])
        _write_result(context, command, outputs, job, _compute_result(context, job))
    if is_batch or command.takes == "folder":
        context.report.print_summary()
    return context.report


def _run_batch(context: Context, command: Any, outputs: Outputs) -> None:
    jobs = create_batch_jobs(context.options, command, context.report)
    context.batch_sources = [job.source for job in jobs]
    pending_jobs = outputs.select_pending_jobs(jobs)
    completed_count = len(jobs) - len(pending_jobs)
    if pending_jobs and context.uses_network:
        context.net  # noqa: B018 (an error in loading it belongs to no image)
    are_options_valid = completed_count > 0
    for job in tqdm(pending_jobs, unit="file", disable=None):
        try:
            result = _compute_result(context, job)
        except SourceError as error:
            context.report.add_skipped(job.source, error.reason)
            continue
        except ValueError as error:
            if not are_options_valid:  # If the options are the cause, a built-in sample raises too and ends the batch.
                _compute_result(context, Job(REFERENCE_SAMPLE, None))
                are_options_valid = True
            context.report.add_skipped(job.source, str(error))
            continue
        _write_result(context, command, outputs, job, result, line_prefix=f"{escape_unprintable(job.source)}\t")
        are_options_valid = True
        completed_count += 1
    if not completed_count:
        raise ValueError(f"{context.options.input} holds no image that can be used.")


def _compute_result(context: Context, job: Job) -> techniques.Result | bytes | list[str]:
    context.begin(job.source, job.output)
    return getattr(techniques, context.options.command.replace("-", "_"))(context)


def _write_result(
    context: Context,
    command: Any,
    outputs: Outputs,
    job: Job,
    result: techniques.Result | bytes | list[str],
    line_prefix: str = "",
) -> None:
    if isinstance(result, list):
        tqdm.write("\n".join(line_prefix + line for line in result))
        return
    assert job.output is not None
    failure = None
    if isinstance(result, bytes):
        data = result
    else:
        image_format = FORMATS[job.output.suffix.lower()]
        data = _encode_result(result, image_format, context, command)
        failure = result.find_failure(data, image_format) if result.find_failure else None
    path = outputs.write(job, data, has_failed=failure is not None)
    tqdm.write(escape_unprintable(path))
    if failure:
        context.report.add_failed(path, failure)


def _encode_result(result: techniques.Result, image_format: str, context: Context, command: Any) -> bytes:
    if not image_format:
        np.save(file := io.BytesIO(), result.values.numpy())
        return file.getvalue()
    image = viz.as_picture(result.values, result.over) if result.picture is None else result.picture
    data = viz.export(image, image_format)
    if image_format != "PNG":
        return data
    return viz.with_recipe(data, context.recipe(result.page, command.options, result.settings))
