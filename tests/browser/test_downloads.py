"""A machine with empty caches. Its hub is on loopback, and a proxy setting keeps it from any other host."""

import shutil
import socket
from pathlib import Path

import pytest
from playwright.sync_api import expect

import viz
from benchmarks.serving import serve
from models import weights

from ..test_models import ADDRESS
from .actions import settle

pytestmark = pytest.mark.slow


@pytest.fixture
def fresh(file_server, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        caches = {"HF_HUB_CACHE": str(tmp_path / "hub"), "XDG_CACHE_HOME": str(tmp_path)}
        with serve(**caches, HF_ENDPOINT=file_server.url, https_proxy=proxy, no_proxy="127.0.0.1") as address:
            yield address


def test_lenet_stands_in_until_the_download_works(page, fresh, file_server, pretrained):
    pretrained("resnet18")
    page.goto(fresh)
    expect(page.locator(".classes li").first).to_contain_text("digit 3")
    expect(page.get_by_test_id("stAlert")).to_contain_text("could not be downloaded")

    file_server.files[ADDRESS] = Path(weights.cached("resnet18.tv_in1k")).read_bytes()
    file_server.flowing.clear()
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_text("Downloading ResNet-18: 21 of 47 MB")).to_be_visible()
    file_server.flowing.set()
    expect(page.locator(".classes li").first).to_contain_text("espresso")
    assert {path for path in file_server.requests if "timm" in path} == {ADDRESS}


def test_a_painting_comes_on_a_click_or_says_why_not(page, fresh, data, tmp_path):
    page.goto(f"{fresh}/style?model=lenet5&size=128")
    settle(page)
    page.get_by_role("button", name="Paintings").click()
    page.get_by_role("button", name="The Scream").click()
    expect(page.get_by_test_id("stAlert")).to_contain_text("could not be downloaded")

    folder = tmp_path / "convlens" / "paintings"
    shutil.copy(data / "paintings" / "the_scream.jpg", folder / viz.PAINTINGS["the_scream"].path.name)
    page.get_by_role("button", name="The Scream").click()
    expect(page.get_by_title("The Scream")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".status")).to_contain_text("Finished")
