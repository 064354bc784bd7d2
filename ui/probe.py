"""A patch that the user drags over the picture, while the top classes follow."""

from collections.abc import Callable
from typing import Any

import torch

import viz

from . import components, server, workspace
from .jobs import Command, Job, Report
from .pixels import data_url
from .sidebar import Scene


class Probe(Job):
    LIMIT = 3

    def __init__(self, start: Callable[[], viz.Occluder], net: viz.Network, limits: list[int]) -> None:
        self._start, self._net, self._limits = start, net, limits
        self._occluder: viz.Occluder | None = None
        self._wanted = {"top": limits[0] // 2, "left": limits[1] // 2}
        self._status: dict[str, Any] = {}
        super().__init__()

    @property
    def done(self) -> bool:
        return self._status.get("patch") == self._wanted

    def _release(self) -> None:
        self._occluder = None

    def _obey(self, command: Command) -> None:
        match command:
            case {"do": "tune", "settings": {"top": int(top), "left": int(left)}}:
                self._wanted = {"top": min(max(top, 0), self._limits[0]), "left": min(max(left, 0), self._limits[1])}
                self.paused = False

    def _advance(self) -> None:
        self._occluder = self._occluder or self._start()
        logits = self._occluder(torch.tensor([self._wanted["top"]]), torch.tensor([self._wanted["left"]]))
        now, before = (self._net.probabilities(values[0]).cpu() for values in (logits, self._occluder.unoccluded))
        top = now.argsort(descending=True)[:5].tolist()
        self._status = {
            "patch": self._wanted,
            "classes": [[self._net.labels[k], float(now[k]), float(before[k])] for k in top],
        }

    def _report(self) -> Report:
        return Report({**self._status, "message": self.message})


def show(scene: Scene, window: int, fill: Any) -> None:
    net, x = scene.model.net, scene.x
    limits = [side - window for side in x.shape[1:]]
    job = workspace.current().job(
        ("probe", scene.key, window, fill),
        lambda: Probe(lambda: viz.Occluder(net, x, window, fill), net, limits),
    )
    photo, cover = (data_url(viz.encode(image, "JPEG")) for image in (scene.enlarged, viz.filled(net, x, fill)))
    data = {"path": server.live_path(job.id), "photo": photo, "cover": cover, "size": x.shape[1:], "window": window}
    components.mount("probe", "probe", data)
