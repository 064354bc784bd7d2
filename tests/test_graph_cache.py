"""The graph cache's logic on a CPU. tests/test_cuda.py runs it with real CUDA graphs."""

import pytest
import torch
from torch.testing import assert_close

import viz
from viz import graph_cache
from viz.replay import Recordable

from .networks import small_resnet

METHODS = [viz.saliency, viz.guided_backprop, viz.grad_cam, lambda *arguments: viz.occlusion(*arguments, 8, 4)]


@pytest.fixture
def net(monkeypatch):
    """A network whose replays call the first call's closure on its static tensors, as a graph does."""
    monkeypatch.setattr(graph_cache, "record", lambda work, warmup, device: work)
    monkeypatch.setattr(graph_cache, "Recordable", lambda device: Recordable(torch.device("cuda")))
    network = viz.Network(small_resnet(), size=32, device="cpu")
    network.graph_cache.is_enabled = True
    return network


@pytest.mark.parametrize("method", METHODS)
def test_replays_follow_new_images_and_targets(net, resnet, method):
    for target in (1, 1, 1, 3, 1, 3, 3):
        image = torch.rand(3, 32, 40)
        assert_close(method(net, image, target), method(resnet, image, target))
    assert {entry._replay is not None for entry in net.graph_cache._entries.values()} == {True}


def test_a_wrong_graph_falls_back_to_eager_calls(net, resnet, monkeypatch, caplog):
    monkeypatch.setattr(graph_cache, "record", lambda work, warmup, device: lambda: None)
    for image in torch.rand(3, 3, 32, 32):
        assert_close(viz.saliency(net, image, 0), viz.saliency(resnet, image, 0))
    assert "runs eagerly" in caplog.text
