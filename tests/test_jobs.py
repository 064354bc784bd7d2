import os
import threading
import time
from types import SimpleNamespace

import pytest
import torch

import viz
from ui import jobs, run_job, shelf, tasks, workspace
from ui.shelf import Shelf


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def viewer():
    pass


def start(net, steps=40):
    dark = viz.Term("dark", ["input"], lambda x: x[0].square().mean())
    light = viz.Term("light", ["input"], lambda x: (1 - x[0]).square().mean())
    return run_job.RunJob(viz.optimize(net, torch.full((3, 8, 8), 0.2), [dark, light], steps, optimizer=viz.LBFGS()))


def settles(job, grey, state="finished"):
    wait_for(lambda: job.report.status["state"] == state and abs(job.run.image.mean() - grey) < 0.005)
    return viz.load_image(job.report.picture).mean() == pytest.approx(grey, abs=0.01)


def test_only_a_watched_job_runs_and_an_endless_one_lets_others_in(vgg):
    unwatched, endless, short = start(vgg), start(vgg, 10**9), start(vgg)
    endless.watch(viewer)
    short.watch(viewer)
    assert settles(short, 0.5)
    endless.unwatch(viewer)
    assert endless.run.step > 0 and unwatched.run.step == 0


def test_a_slider_wakes_a_finished_job_and_its_picture_can_be_had_back(vgg):
    job = start(vgg)
    job.watch(viewer)
    assert settles(job, 0.5)
    finished = job.run.image
    job.send({"do": "tune", "settings": {"light_weight": 3}})
    assert settles(job, 0.75)
    job.send({"do": "restore", "id": job.snapshots[0].id})
    assert settles(job, 0.5) and job.reproducible
    assert torch.equal(job.run.image, finished)
    assert job.report.status["settings"] == {"dark_weight": 1, "light_weight": 1}
    assert job.snapshots[1].settings["light_weight"] == 3


def test_a_users_snapshots_are_never_pushed_out(vgg, monkeypatch):
    monkeypatch.setattr(run_job, "MAX_SNAPSHOTS", 2)
    job = start(vgg)
    job.watch(viewer)
    for weight in (1, 3, 4):
        job.send({"do": "tune", "settings": {"light_weight": weight}})
        assert settles(job, weight / (1 + weight))
        job.send({"do": "snapshot"})
    wait_for(lambda: job.report.status["message"])
    assert [snapshot.settings["light_weight"] for snapshot in job.snapshots] == [1, 3]


def test_an_abandoned_job_frees_its_memory_and_can_go_on(vgg, monkeypatch):
    monkeypatch.setattr(jobs, "RELEASE_AFTER", 0.02)
    job = start(vgg)
    job.watch(viewer)
    assert settles(job, 0.5)
    job.unwatch(viewer)
    wait_for(lambda: jobs._worker.wake.set() or job.run._stepper is None)
    job.watch(viewer)
    job.send({"do": "tune", "settings": {"dark_weight": 3}})
    assert settles(job, 0.25)


def test_a_failure_is_reported_and_stops_no_other_job(vgg):
    def greedy(_):
        raise torch.OutOfMemoryError

    broken, sound = (
        run_job.RunJob(viz.optimize(vgg, torch.rand(3, 8, 8), [viz.Term("x", ["input"], greedy)])),
        start(vgg),
    )
    broken.watch(viewer)
    sound.watch(viewer)
    assert settles(sound, 0.5)
    assert "smaller size" in broken.report.status["message"]
    sound.send({"do": "tune", "settings": {"dark_weight": "lots"}})
    wait_for(lambda: "dark_weight" in (sound.report.status["message"] or ""))
    assert sound.run.settings["dark_weight"] == 1


def test_a_task_stops_resumes_and_ends_its_thread_when_dropped():
    reached, ended = [], threading.Event()

    def endless(progress):
        try:
            while True:
                reached.append(None)
                progress(0.5, None)
        finally:
            ended.set()

    task = tasks.Task(endless)
    task.watch(viewer)
    wait_for(lambda: len(reached) > 3)
    task.send({"do": "pause"})
    wait_for(lambda: task.report.status["state"] == "paused")  # noqa: F821
    stopped_at = len(reached)
    time.sleep(0.05)
    assert len(reached) == stopped_at
    task.send({"do": "resume"})
    wait_for(lambda: len(reached) > stopped_at)
    del task
    assert ended.wait(10)


def test_a_browser_keeps_its_newest_jobs_and_those_with_snapshots(vgg, monkeypatch):
    monkeypatch.setattr(run_job.RunJob, "LIMIT", 2)
    browser = workspace.Workspace(Shelf("test"))
    kept = browser.job("kept", lambda: start(vgg))
    kept.send({"do": "snapshot"})
    wait_for(lambda: kept.snapshots)
    browser.job("a task", lambda: tasks.Task(lambda _: 1))
    for name in "abc":
        browser.job(name, lambda: start(vgg))
    assert list(browser.jobs) == ["kept", "a task", "c"]


def test_a_new_job_goes_before_long_runs_which_share_the_rest(monkeypatch):
    now, order = [0.0], []
    monkeypatch.setattr(jobs, "time", SimpleNamespace(monotonic=lambda: now[0]))
    worker = jobs._Worker()

    class Steps:
        waiting, clock = True, 0.0

        def __init__(self, name, seconds):
            self.name, self.seconds = name, seconds
            worker._jobs.add(self)

        def turn(self):
            order.append(self.name)
            now[0] += self.seconds

    held = [Steps("slow", 4), Steps("quick", 1)]
    for _ in range(50):
        worker._turn()
    assert abs(order.count("quick") - 4 * order.count("slow")) <= 5
    held.append(Steps("map", 0.1))
    for _ in range(20):
        worker._turn()
    assert order[-20:] == ["map"] * 20


def test_the_shelf_forgets_a_browser_after_a_day():
    old, recent = Shelf("old"), Shelf("recent")
    for one in (old, recent):
        one.put("uploads", "a", {"name": "猫"}, b"\n\0")
    os.utime(shelf._home() / "old", (0, 0))
    shelf.sweep()
    assert (old.all("uploads"), recent.all("uploads")) == ([], [({"key": "a", "name": "猫"}, b"\n\0")])
    assert shelf._home().stat().st_mode & 0o077 == 0
