import base64
import json

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import viz
from ui import activation_job, networks, pictures, sidebar

from .networks import MEAN, STD, hooked, small_vgg
from .test_jobs import viewer, wait_for


def parse_response(response):
    header, _, body = response.partition(b"\n")
    return json.loads(header), torch.from_numpy(np.frombuffer(body, "<f4").copy())


def compute_stock_activations(net, image):
    return hooked(small_vgg(), (net.prepare(image)[None] - MEAN) / STD)


@pytest.fixture
def job(vgg):
    model = networks.Model(networks.Source("small vgg", "", "", lambda _: vgg), vgg)
    return activation_job.ActivationJob(sidebar.Scene(model, pictures.sample("cat"), crop=True))


def test_a_large_layer_arrives_in_blocks_of_whole_channels(job, vgg, monkeypatch):
    monkeypatch.setattr(activation_job, "MAX_BLOCK_VALUES", 3 * 32 * 32 + 5)
    header, inline_values = parse_response(job.respond({"layer": "relu1_2"}))
    assert header["blockSize"] == 3
    blocks = [parse_response(job.respond({"layer": "relu1_2", "block": str(index)}))[1] for index in range(3)]
    assert torch.equal(inline_values, blocks[header["blockIndex"]])
    assert_close(torch.cat(blocks), compute_stock_activations(vgg, viz.sample("cat"))["3"].flatten())
    assert header["rowIntervals"][:4] == [[0, 3], [0, 4], [0, 5], [1, 6]]


def test_the_camera_drops_old_frames_and_retains_none(job, vgg):
    frames = [viz.encode(viz.shrunk(viz.sample(name), 100)) for name in ("coffee", "rocket", "temple")]
    for frame in frames:
        image = base64.b64encode(frame).decode()
        job.send({"do": "frame", "image": image, "layer": "relu2_1", "ownScale": False, "channel": 4})
    responses = set()

    def record_response():
        responses.add(job.report.picture)

    job.watch(record_response)
    wait_for(lambda: responses - {b""} and job.done)
    (response,) = responses - {b""}
    header, values = parse_response(response)
    expected = compute_stock_activations(vgg, viz.load_image(frames[-1]))
    assert_close(values, expected["6"][0, 4].flatten())
    probabilities = expected[""][0].softmax(0).sort(descending=True)
    assert [entry["label"] for entry in header["classes"]] == [f"class {index}" for index in probabilities.indices]
    assert [entry["probability"] for entry in header["classes"]] == pytest.approx(probabilities.values, abs=1e-5)

    job.unwatch(record_response)
    wait_for(lambda: job.report.picture == b"")


def test_a_corrupt_camera_frame_is_reported(job):
    job.watch(viewer)
    job.send({"do": "frame", "image": "AAAA", "layer": "relu2_1", "ownScale": False, "channel": 0})
    wait_for(lambda: "not an image" in job.report.status["message"])
    job.unwatch(viewer)
