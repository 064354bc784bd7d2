import csv
import io
import re

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

import viz
from benchmarks.browsing import read_canvas
from benchmarks.serving import serve

from ..networks import MEAN, STD, hooked
from .actions import button, download, go, settle, upload, wait_for_rerun

pytestmark = pytest.mark.slow

PHOTO = viz.encode(viz.sample("coffee"), "JPEG")


def test_upload_explore_and_steer(page, address, pretrained):
    page.goto(f"{address}/?size=128")
    upload(page, "my cup.jpg", PHOTO)
    expect(page).to_have_url(re.compile("image="))  # the sample that it replaces is an espresso too
    expect(page.locator(".classes li").first).to_contain_text("espresso")

    go(page, "Activations")
    button(page, "layer3.0").click()
    expect(page.get_by_role("heading", name="256 channels of 14 × 14")).to_be_visible()
    page.locator(".tile").last.scroll_into_view_if_needed()  # the rest of them come with a scroll
    page.locator('.tile[data-index="17"]').click()
    expect(page.get_by_role("heading", name="Channel 17")).to_be_visible()
    figure = page.locator(".figure")
    side = figure.bounding_box()["width"]
    figure.click(position={"x": side * 9.5 / 14, "y": side * 3.5 / 14})
    module, net = pretrained("resnet18")
    stock = hooked(module, (net.prepare(viz.load_image(PHOTO))[None] - MEAN) / STD)["layer3.0"][0]
    expect(page.get_by_text(f"row 3, column 9 has the value {stock[17, 3, 9]:.3g}")).to_be_visible()
    assert np.allclose(np.load(download(page, "Activations (.npy)")), stock, atol=1e-3)
    assert Image.open(download(page, "Channel (PNG)")).size == (672, 672)
    assert Image.open(download(page, "Grid (PNG)")).width > 900

    go(page, "Filters")
    expect(page.get_by_role("heading", name="Filter 17")).to_be_visible()
    assert np.array_equal(np.load(download(page, "Weights (.npy)")), module.layer3[0].conv2.weight)

    go(page, "Style transfer")
    expect(page.locator(".status")).to_contain_text("Finished")
    converged, loss = read_canvas(page), page.locator(".loss-style").inner_text()
    slider = page.get_by_label("Style weight")
    track = slider.bounding_box()
    page.mouse.move(track["x"] + 0.8 * track["width"], track["y"] + track["height"] / 2)
    page.mouse.down()
    page.mouse.move(track["x"] + 0.1 * track["width"], track["y"] + track["height"] / 2, steps=10)
    expect(page.locator(".badge")).to_be_visible()  # the button is still down
    assert (read_canvas(page) - converged).abs().mean() > 0.01
    page.mouse.up()
    expect(page.locator(".status")).to_contain_text(re.compile(r"Step \d+ of"))
    expect(page.locator(".loss-style")).not_to_have_text(re.compile(f"^(|{loss})$"))
    assert float(page.locator(".loss-style").inner_text()) > 1.5 * float(loss)
    button(page, "Pause").click()
    expect(page.locator(".status")).to_contain_text("Paused")
    expect(page).to_have_url(re.compile(r"style_weight=0\.\d"))

    stopped, file = read_canvas(page), download(page, "Download PNG")
    assert Image.open(file).format == "PNG" and torch.equal(viz.load_image(file), stopped)
    rows = list(csv.DictReader(io.StringIO(download(page, "Losses (CSV)").read_text())))
    assert f"step {rows[-1]['step']}" in page.locator(".status").inner_text()

    page.reload()
    expect(page.locator(".status")).to_contain_text("Paused")
    assert torch.equal(read_canvas(page), stopped)
    button(page, "Snapshot").first.click()
    expect(page.locator(".snapshots img")).to_have_count(2)
    page.locator(".snapshots img").first.click()
    expect(page.locator(".sliders .value").first).to_have_text("12")
    expect(page.locator(".status")).to_contain_text("Finished")
    assert torch.equal(read_canvas(page), converged)
    button(page, "Compare").click()
    expect(page.get_by_alt_text("Before")).to_be_visible()
    button(page, "Restart").click()
    expect(page.locator(".status")).to_contain_text(re.compile(r"Step \d+ of 60"))


def test_layers_and_scale_change_a_running_job(page, visitor, address):
    page.goto(f"{address}/style?model=lenet5&size=128&style_scale=0.5")
    expect(page.locator(".status")).to_contain_text("Finished after 60")
    expect(page.locator(".sliders .value").last).to_have_text("0.5")
    page.get_by_role("button", name="Size and layers").click()
    page.get_by_role("combobox", name="Content layer").click()
    page.get_by_role("option", name="relu1").click()
    wait_for_rerun(page, snapshot_count=1)
    page.keyboard.press("Escape")
    page.get_by_label("Style scale").press("End")
    wait_for_rerun(page, snapshot_count=2)
    expect(page).to_have_url(re.compile("style_scale=2"))
    tuned = read_canvas(page)
    fresh = visitor()
    fresh.goto(page.url)
    expect(fresh.locator(".status")).to_contain_text("Finished")
    assert torch.equal(read_canvas(fresh), tuned)


def test_a_deep_link_works_on_a_cold_server_under_a_base_path(page, pretrained):
    pretrained("resnet18")
    with serve("--server.baseUrlPath=lens") as address:
        page.goto(f"{address}/lens/activations?image=rocket&layer=layer4&channel=300")
        expect(page.get_by_role("heading", name="Channel 300")).to_be_visible()
        expect(page.get_by_title("Rocket")).to_have_attribute("aria-pressed", "true")
        expect(page.locator('.tile[data-index="300"]')).to_be_in_viewport()
        page.goto(f"{address}/lens/style?model=lenet5&size=128")
        expect(page.locator(".status")).to_contain_text("Finished")


def test_back_returns_to_the_channel_before(page, address):
    page.goto(f"{address}/activations?channel=3")
    page.locator('.tile[data-index="4"]').click()
    expect(page).to_have_url(re.compile("channel=4"))
    page.go_back()
    expect(page.get_by_role("heading", name="Channel 3")).to_be_visible()


def test_refused_files_leave_the_picture_in_place_and_names_stay_text(page, address):
    name = "**a** <img src=x> :red[b] $c$ :smile: www.d.org `e`.jpg"
    page.goto(address)
    upload(page, name, PHOTO)
    caption = page.get_by_text("the network sees the framed part")
    expect(caption).to_contain_text("**a**")
    assert caption.inner_text().replace("\u2060", "").startswith(name) and caption.locator("*").count() == 0
    tiny = viz.encode(torch.rand(3, 5, 5))
    for data, message in [
        (b"", "empty"),
        (PHOTO[:5000], "truncated"),
        (b"words", "not an image"),
        (tiny, "too small"),
    ]:
        upload(page, "bad.jpg", data)
        expect(page.get_by_test_id("stAlert")).to_contain_text(message)
        expect(page.locator(".classes li").first).to_contain_text("espresso")


def test_a_sixteen_bit_picture_gets_a_contrast_window(page, address):
    file = io.BytesIO()
    Image.fromarray(np.linspace(100, 4000, 64 * 64).reshape(64, 64).astype(np.uint16)).save(file, "TIFF")
    page.goto(address)
    upload(page, "cells.tif", file.getvalue())
    page.get_by_text("Automatic contrast").click()
    before = viz.load_image(download(page, "Network's input"))
    page.get_by_role("slider").last.press("PageDown")
    expect(page).to_have_url(re.compile("image_window"))
    assert viz.load_image(download(page, "Network's input")).mean() > before.mean() > 0.4


def test_the_camera_takes_a_picture(page, address):
    page.goto(address)
    settle(page)
    page.get_by_role("button", name="Camera").click()
    page.wait_for_function("document.querySelector('video')?.readyState === 4")
    page.get_by_role("button", name="Take Photo").click()
    expect(page.get_by_text(re.compile("camera-input.*the network sees"))).to_be_visible()


def test_a_shared_link_restores_settings_but_no_upload_or_job(visitor, address):
    owner, stranger, sockets = visitor(), visitor(), []
    owner.on("websocket", lambda socket: sockets.append(socket.url))
    owner.goto(f"{address}/style?model=lenet5&size=128&tv_weight=40")
    upload(owner, "private.jpg", PHOTO)
    expect(owner).to_have_url(re.compile("image=upload"))
    expect(owner.locator(".status")).to_contain_text("Finished")

    stranger.goto(owner.url)
    expect(stranger.locator(".sliders .value").nth(2)).to_have_text("40")
    expect(stranger.get_by_title("Handwritten digit")).to_have_attribute("aria-pressed", "true")
    expect(stranger.get_by_title("private.jpg")).to_have_count(0)
    listen = """url => new Promise((done) => Object.assign(new WebSocket(url), {
        onmessage: () => done("report"), onclose: ({code}) => done(code)}))"""
    assert (owner.evaluate(listen, sockets[-1]), stranger.evaluate(listen, sockets[-1])) == ("report", 4404)
