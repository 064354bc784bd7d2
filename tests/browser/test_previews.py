"""Slider previews, on VGG-16 with an uploaded photo and painting."""

import re

import pytest
import torch
from playwright.sync_api import expect

import viz
from benchmarks.browsing import read_canvas

from .actions import button, download, upload

pytestmark = pytest.mark.slow

SIZE = 128


def drag_to(page, label, fraction):
    track = page.get_by_label(label).bounding_box()
    page.mouse.move(track["x"] + fraction * track["width"], track["y"] + track["height"] / 2, steps=5)


def press_slider(page, label, fraction):
    drag_to(page, label, fraction)
    page.mouse.down()


def compute_coarse_psnr(image, reference):
    return viz.psnr(viz.shrunk(image, 32), viz.shrunk(reference, 32))


def wait_until_canvas_shows(page, expected, min_psnr):
    for _ in range(600):
        if compute_coarse_psnr(read_canvas(page), expected) > min_psnr:
            return
        page.wait_for_timeout(200)
    pytest.fail(f"The canvas stays {compute_coarse_psnr(read_canvas(page), expected):.1f} dB from the expected image.")


def test_dragging_a_weight_leads_from_the_photo_to_the_painting(page, address, pretrained, request):
    try:
        data = request.getfixturevalue("data")
        files = [(data / name).read_bytes() for name in ("photos/tubingen.jpg", "paintings/starry_night.jpg")]
    except pytest.skip.Exception:
        files = [viz.encode(viz.sample(name), "JPEG") for name in ("coffee", "swirls")]
    photo, painting = (viz.load_image(file, 2048) for file in files)

    def stylize(style_weight):
        options = {"look": "painterly", "tv_weight": 3, "steps": 30, "style_weight": style_weight}
        return viz.stylize(pretrained("vgg16")[1], photo, painting, SIZE, **options).result()

    full_painting = stylize(100)
    assert compute_coarse_psnr(full_painting, photo) < 20
    page.goto(f"{address}/style?size={SIZE}&style_steps=30")
    for picker, (name, file) in enumerate(zip(("image", "style"), files, strict=True)):
        upload(page, f"{name}.jpg", file, picker)
        expect(page).to_have_url(re.compile(f"{name}=upload"))
    wait_until_canvas_shows(page, stylize(12), 35)
    expect(page.locator(".status")).to_contain_text("Finished")
    expect(page.locator(".badge")).to_be_hidden()

    press_slider(page, "Style weight", 0.8)
    drag_to(page, "Style weight", 0)
    expect(page.locator(".badge")).to_be_visible()
    expect(page.locator(".bar").get_by_text("Snapshot")).to_be_disabled()
    assert compute_coarse_psnr(read_canvas(page), photo) > 30
    drag_to(page, "Style weight", 1)
    wait_until_canvas_shows(page, full_painting, 25)
    drag_to(page, "Style weight", 0.5)
    expected = stylize(float(page.locator(".sliders .value").first.inner_text()))
    wait_until_canvas_shows(page, expected, 25)
    assert "style_weight" not in page.url

    page.mouse.up()
    file = download(page, "Download PNG").read_bytes()
    assert compute_coarse_psnr(viz.load_image(file), expected) > 35 and not viz.read_recipe(file).steered
    expect(page.locator(".status")).to_contain_text("Finished")
    expect(page.locator(".badge")).to_be_hidden()
    assert torch.equal(read_canvas(page), viz.load_image(file))

    press_slider(page, "Content weight", 0.2)
    drag_to(page, "Content weight", 1)
    assert compute_coarse_psnr(read_canvas(page), photo) > 30
    drag_to(page, "Content weight", 0)
    assert compute_coarse_psnr(read_canvas(page), photo) < 20


def test_dragging_a_dreams_strength_shows_previews(page, address, pretrained):
    photo = viz.sample("temple")
    page.goto(f"{address}/dream?dream_size=128")
    expect(page.locator(".status")).to_contain_text("Finished")
    press_slider(page, "Strength", 0.7)
    drag_to(page, "Strength", 0)
    expect(page.locator(".badge")).to_be_visible()
    assert compute_coarse_psnr(read_canvas(page), photo) > 33
    drag_to(page, "Strength", 1)
    wait_until_canvas_shows(page, viz.dream(pretrained("resnet18")[1], photo, size=128, strength=3).result(), 25)
    page.mouse.up()
    expect(page.locator(".badge")).to_be_hidden()
    button(page, "Restart").click()
    expect(page).to_have_url(re.compile("strength=3"))
