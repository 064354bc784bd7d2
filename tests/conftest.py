import contextlib
import functools
import http.server
import os
import re
import threading
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants as hub

import models
import viz
from benchmarks.serving import chromium
from viz.network.tuned import tuning

from .networks import small_resnet, small_vgg

ROOT = Path(__file__).parent.parent
COMMIT = "a" * 40


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Indexes of temporary folders stay out of the user's cache. Downloaded weights stay in theirs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", hub.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session", autouse=True)
def finite_wait():
    """A mirror's setting may stand for "no limit". Past 24 days, it overflows the hub client's wait to connect."""
    seconds = min(hub.HF_HUB_ETAG_TIMEOUT, 3600)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hub, "HF_HUB_ETAG_TIMEOUT", seconds)
        patch.setenv("HF_HUB_ETAG_TIMEOUT", str(seconds))
        yield


@pytest.fixture
def float32(monkeypatch):
    """For tests of a run's exact values, on a processor that would choose bfloat16."""
    monkeypatch.setattr("viz.synthesis.run.descent_tunings", lambda device: [tuning(device, half=False)])


@pytest.fixture(scope="session")
def vgg():
    return viz.Network(small_vgg(), size=32, device="cpu")


@pytest.fixture(scope="session")
def resnet():
    return viz.Network(small_resnet(), size=32, device="cpu")


@pytest.fixture(scope="session")
def pretrained():
    """name -> (module, network) with real weights."""

    @functools.cache
    def load(name):
        try:
            module = models.load(name)
        except models.DownloadError as error:
            unavailable(str(error))
        return module.requires_grad_(False), viz.Network(module, device="cpu")

    return load


@pytest.fixture(scope="session")
def data():
    """Third-party pictures that are not part of the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no ../shared/data")
    return folder


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    program = chromium()
    if program is None:
        unavailable("no Chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream", "--force-color-profile=srgb"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def file_server():
    """Serves `files` (path -> bytes) on loopback, with the headers that the Hugging Face hub sends."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append(self.path)
            body = server.files.get(self.path.replace(COMMIT, "main"))
            byte_range = server.supports_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
            self.send_response(404 if body is None else 206 if byte_range else 200)
            if body is not None:
                self.send_header("ETag", '"0123abcd"')
                self.send_header("X-Repo-Commit", COMMIT)
                body = body[int(byte_range[1]) : int(byte_range[2]) + 1] if byte_range else body
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            return memoryview(body or b"")

        def do_GET(self):
            body = self.do_HEAD()
            server.sent_bytes += len(body)
            with contextlib.suppress(ConnectionError):  # The client may stop reading.
                self.wfile.write(body[: len(body) // 2])
                server.flowing.wait(60)  # a test may hold a download half way
                self.wfile.write(body[len(body) // 2 :])

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        server.supports_ranges = True
        server.sent_bytes = 0
        server.flowing = threading.Event()
        server.flowing.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
