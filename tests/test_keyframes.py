import base64
import threading

import pytest
import torch

import viz
from ui import jobs, keyframes, run_job

from .test_jobs import viewer, wait_for

PHOTO = viz.resize(viz.sample("cat"), (48, 72))
AXIS = keyframes.PreviewAxis("strength", (0.1, 0.5, 1, 3))


def create_dream(net, **settings):
    return viz.dream(net, PHOTO, "relu2_1", octaves=2, steps=8, **settings)


def get_keyframe_images(job):
    return {
        entry["value"]: viz.load_image(base64.b64decode(entry["url"].split(",")[1])) for entry in job.report.keyframes
    }


@pytest.fixture
def job(vgg):
    job = run_job.RunJob(create_dream(vgg), preview_axis=AXIS)
    yield job
    job.unwatch(viewer)


def wait_until_idle(job):
    wait_for(lambda: not job.waiting and not job.waiting_for_idle_time and job.report.status["state"] == "finished")


def test_keyframes_are_fresh_runs_even_if_their_steps_are_interrupted(vgg):
    job = run_job.RunJob(create_dream(vgg), preview_axis=AXIS)  # Nobody watches it, so the worker leaves it alone.
    check_count = 0

    def should_yield():
        nonlocal check_count
        check_count += 1
        return check_count % 251 == 0

    while job._has_idle_work:
        job.run_idle_slice(should_yield)
    assert check_count > 5 * 251 and not job.message
    for strength in AXIS.stops:
        expected = create_dream(vgg, strength=strength)
        assert torch.equal(job._keyframes.find_checkpoint(expected.settings).image, expected.result())
        assert viz.psnr(get_keyframe_images(job)[strength], expected.image) > 25


def test_idle_work_waits_for_the_run_and_for_page_reruns(job):
    with jobs.suspend_idle_work():
        job.watch(viewer)
        wait_for(lambda: job.report.status["state"] == "finished")
        reported = threading.Event()
        job.watch(reported.set)
        reported.wait(0.3)  # Idle work would publish a report.
        job.unwatch(reported.set)
        assert list(get_keyframe_images(job)) == [1]

        job.send({"do": "preview"})  # A drag makes the coarse keyframes requested work.
        wait_for(lambda: len(job.report.keyframes) == len(AXIS.stops) and not job.waiting)
        assert job.waiting_for_idle_time
    wait_until_idle(job)


def test_a_computed_value_needs_no_steps_and_other_settings_discard_keyframes(job, vgg):
    job.watch(viewer)
    wait_until_idle(job)
    with jobs.suspend_idle_work():
        job.send({"do": "tune", "settings": {"strength": 3}, "changeId": 1})
        wait_for(lambda: job.report.status["changeId"] == 1)
        assert job.done and job.reproducible and torch.equal(job.run.image, create_dream(vgg, strength=3).result())

        job.send({"do": "tune", "settings": {"jitter": 2}, "changeId": 2})
        wait_for(lambda: job.report.status["changeId"] == 2 and job.report.status["state"] == "finished")
        assert list(get_keyframe_images(job)) == [3]


def test_a_download_during_a_preview_waits_for_the_result(job, vgg):
    job.watch(viewer)
    wait_until_idle(job)
    job.unwatch(viewer)
    job.send({"do": "tune", "settings": {"strength": 2}})
    wait_for(lambda: job.report.status["preview"])
    assert not job.reproducible
    assert torch.equal(job.wait_for_image(), create_dream(vgg, strength=2).result()) and job.reproducible


def test_a_coarse_run_does_not_replace_the_blend_of_finer_keyframes(vgg):
    cache = keyframes.Keyframes(create_dream(vgg), AXIS)
    while not cache.done:
        cache.advance()
    run = create_dream(vgg, strength=2)
    stored_at_steps = []
    for frame in run:
        if run.at_stage_boundary:
            cache.store(run)
            stored_at_steps.append((frame.step, 2 in [entry["value"] for entry in cache.descriptions]))
    assert stored_at_steps == [(4, False), (8, True)]
