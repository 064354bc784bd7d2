import csv
import io
import re

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

import viz

from ..networks import error
from .actions import button, download, go, settle, upload

pytestmark = pytest.mark.slow

ESPRESSO = 967
MAP = "canvas => canvas.toDataURL()"


@pytest.fixture
def coffee(pretrained):
    net = pretrained("resnet18")[1]
    return net, net.prepare(viz.sample("coffee"))


def values(page, label="Values (.npy)"):
    return torch.from_numpy(np.load(download(page, label)))


def test_occlusion_fills_in_stops_and_follows_a_dragged_patch(page, address, coffee):
    net, x = coffee
    page.goto(f"{address}/occlusion?image=coffee&window=80&stride=6")
    expect(page.get_by_text(re.compile(r"[1-9]\d?% · about"))).to_be_visible()
    button(page, "Stop").click()
    expect(page.get_by_text("stopped")).to_be_visible()
    partial = page.locator("canvas").evaluate(MAP)

    figure = page.locator(".figure").last
    figure.scroll_into_view_if_needed()
    area = figure.bounding_box()
    page.mouse.move(area["x"] + 0.5 * area["width"], area["y"] + 0.5 * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] - 9, area["y"] - 9, steps=5)
    covered = x.clone()
    covered[:, :80, :80] = viz.filled(net, x, "mean")[:, :80, :80]
    expect(page.locator(".classes")).to_contain_text(f"espresso{net.logits(covered[None]).softmax(1)[0, ESPRESSO]:.1%}")
    page.mouse.up()

    button(page, "Resume").click()
    expect(page.get_by_role("button", name="Values (.npy)")).to_be_visible()
    assert page.locator("canvas").evaluate(MAP) != partial
    assert values(page).argmax() // 224 < 112, "the coffee is in the upper half"


def test_saliency_methods_targets_and_cut_out(page, address, coffee):
    net, x = coffee
    page.goto(f"{address}/saliency?image=coffee")
    assert error(values(page), viz.grad_cam(net, x, ESPRESSO)) < 2e-2
    cut = Image.open(download(page, "Cut-out (PNG)"))
    assert cut.mode == "RGBA" and cut.getpixel((330, 200))[3] == 255 and cut.getpixel((5, 665))[3] == 0

    page.get_by_text(re.compile("^cup · ")).click()
    expect(page.get_by_role("heading", name="Grad-CAM for cup")).to_be_visible()
    page.get_by_role("combobox", name="Class").fill("wooden sp")
    page.get_by_role("option", name="wooden spoon").click()
    page.get_by_text("Integrated gradients", exact=True).first.click()
    expect(page.get_by_role("heading", name="Integrated gradients for wooden spoon")).to_be_visible()
    expect(page.get_by_text("The completeness error is")).to_be_visible()


def test_guided_backprop_takes_the_neuron_from_activations(page, address, coffee):
    net, x = coffee
    channel = int(net.activations(x[None], ["layer2"])["layer2"][0, :, 14, 12].argmax())
    page.goto(f"{address}/activations?image=coffee&layer=layer2&channel={channel}&position={14 * 28 + 12}")
    settle(page)
    go(page, "Guided backprop")
    page.get_by_text("Neuron", exact=True).click()
    expect(page.get_by_role("heading", name="The receptive field, 99 × 99 px")).to_be_visible()
    expect(page.get_by_alt_text("Deconvnet")).to_have_js_property("naturalWidth", 99)
    assert error(values(page, ".npy"), viz.guided_backprop(net, x, viz.Unit("layer2", channel, (14, 12)))) < 2e-2


def test_compare_shows_guided_backprop_failing(page, address):
    page.goto(f"{address}/compare?image=coffee&methods=grad_cam,guided")
    table = download(page, "Areas (CSV)").read_text()
    expect(page.locator(".comparison").filter(has_text="Guided backprop")).to_contain_text("fails")
    expect(page.locator(".comparison").filter(has_text="Grad-CAM")).to_contain_text("passes")
    expect(page.locator("img.curve")).to_have_count(8)
    areas = {row["method"]: row for row in csv.DictReader(io.StringIO(table)) if row["class"] == str(ESPRESSO)}
    assert float(areas["grad_cam"]["insertion_area"]) > float(areas["random"]["insertion_area"])


def test_the_fooling_png_fools_when_uploaded_again(page, address):
    page.goto(f"{address}/fooling?image=coffee&into=207")
    file = download(page, "Fooling picture")
    expect(page.get_by_text("Fooled.")).to_be_visible()
    page.goto(address)
    upload(page, "fooling.png", file.read_bytes())
    expect(page.locator(".classes li").first).to_contain_text("golden retriever")
