"""The Activations page, which paints without a rerun."""

import re

import pytest
from playwright.sync_api import expect

import viz

from ..networks import MEAN, STD, hooked
from .actions import button, settle

pytestmark = pytest.mark.slow

BLOCK_RERUNS = """const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (data) {
  if (!(window.areRerunsBlocked && this.url.includes("_stcore"))) send.call(this, data);
};"""
RECORD_STREAMS = """const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (options) => (window.cameraStream = await getUserMedia(options));"""


def get_heading(page, name):
    return page.get_by_role("heading", name=name, exact=True)


def test_pointer_and_keys_explore_without_a_rerun(page, address, pretrained):
    module, net = pretrained("resnet18")
    stock = hooked(module, (net.prepare(viz.sample("coffee"))[None] - MEAN) / STD)
    page.add_init_script(BLOCK_RERUNS)
    page.goto(f"{address}/activations?layer=layer2")
    settle(page)
    page.evaluate("window.areRerunsBlocked = true")

    button(page, "layer3.0").click()
    values = stock["layer3.0"][0]
    ranking = values.mean((1, 2)).argsort(descending=True).tolist()
    expect(get_heading(page, f"Channel {ranking[0]}")).to_be_visible()
    page.locator(".tile").nth(5).hover()
    expect(get_heading(page, f"Channel {ranking[5]}")).to_be_visible()
    size = page.locator(".figure").bounding_box()["width"]
    page.locator(".figure").hover(position={"x": size * 9.5 / 14, "y": size * 3.5 / 14})
    expect(page.get_by_text(f"row 3, column 9 has the value {values[ranking[0], 3, 9]:.3g}.")).to_be_visible()

    for key, rank in (("ArrowRight", 1), ("ArrowRight", 2), ("ArrowLeft", 1)):
        page.keyboard.press(key)
        expect(get_heading(page, f"Channel {ranking[rank]}")).to_be_visible()
    page.keyboard.press("ArrowDown")
    expect(page.get_by_label("Layer", exact=True)).to_have_value("layer3.1.conv1")

    button(page, "fc").click()
    expect(get_heading(page, f"Unit {stock[''].argmax()}: espresso")).to_be_visible()
    expect(page.locator(".top-classes li").first).to_contain_text(f"{stock[''].softmax(1).max():.1%}")
    assert page.url.endswith("layer=layer2")

    page.evaluate("window.areRerunsBlocked = false")
    page.keyboard.press("ArrowRight")
    expect(page).to_have_url(re.compile(f"layer=fc&channel={stock[''].argmax() + 1}"))
    page.get_by_text("Do this in Python").click()
    expect(page.get_by_test_id("stCode")).to_contain_text("['fc']")


def test_the_live_camera_updates_classes_and_channels_until_it_is_stopped(page, address):
    page.add_init_script(RECORD_STREAMS)
    page.goto(f"{address}/activations?layer=layer1&channel=9")
    photo = page.locator(".figure img")
    expect(get_heading(page, "Channel 9")).to_be_visible()
    still_url = photo.get_attribute("src")
    button(page, "Live camera").click()
    expect(page.locator(".top-classes li")).to_have_count(5)
    for target, attribute in [
        (photo, "src"),
        (page.locator(".scroll"), "style"),
        (page.locator(".top-classes li").first, "style"),
    ]:
        expect(target).not_to_have_attribute(attribute, target.get_attribute(attribute))
    button(page, "layer4.0").click()
    expect(page.get_by_role("heading", name="512 channels of 7 × 7")).to_be_visible()
    assert photo.get_attribute("src") != still_url

    button(page, "Live camera").click()
    expect(photo).to_have_attribute("src", still_url)
    expect(page.locator(".top-classes")).to_be_hidden()
    assert not page.evaluate("window.cameraStream.active")

    button(page, "Live camera").click()
    expect(page.locator(".top-classes")).to_be_visible()
    page.get_by_role("link", name="Home").click()
    page.wait_for_function("!window.cameraStream.active")
