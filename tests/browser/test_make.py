import re

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

import viz

from ..test_recipes import seam
from .actions import button, download, wait_for_rerun

pytestmark = pytest.mark.slow


def finished(page):
    expect(page.locator(".status").first).to_contain_text("Finished")
    return torch.from_numpy(np.load(download(page, "Pixels (.npy)")))


def test_a_sheet_of_channels_pauses_and_a_click_maximises_one(page, address, pretrained):
    net = pretrained("resnet18")[1]
    page.goto(f"{address}/maximise?of=whole+layer&layer=layer2&ideal_size=64")
    expect(page.locator(".status")).to_contain_text("Step")
    button(page, "Pause").click()
    expect(page.locator(".status")).to_contain_text("Paused")
    expect(page.locator(".sheet canvas")).to_have_count(12)
    page.locator(".sheet button").nth(7).click()
    expect(page.locator(".figure + figcaption")).to_have_text("Channel 7")
    pictures = torch.stack([finished(page), viz.resize(viz.sample("coffee"), (64, 64))])
    made, photo = net.activations(pictures, ["layer2"])["layer2"][:, 7].mean((1, 2))
    assert made > 3 * photo


def test_a_dream_keeps_the_aspect_ratio_and_obeys_its_strength(page, address):
    photo = viz.resize(viz.sample("temple"), (171, 256))
    page.goto(f"{address}/dream?dream_size=256")
    strong = finished(page)
    page.get_by_label("Strength").press("Home")
    expect(page).to_have_url(re.compile("strength=0.1"))
    wait_for_rerun(page)
    assert (finished(page) - photo).std() < 0.016 < 0.1 < (strong - photo).std()


def test_a_strip_of_inversions_shows_each_ones_psnr(page, address, pretrained):
    x = pretrained("resnet18")[1].prepare(viz.sample("coffee"))
    page.goto(f"{address}/inversion?model=resnet18&inverted=act1,layer3.1.act2")
    shallow, deep = (viz.psnr(picture, x) for picture in finished(page))
    expect(page.locator("figcaption")).to_contain_text([f"PSNR {shallow:.1f} dB", f"PSNR {deep:.1f} dB"])
    assert shallow > deep + 5


def test_a_texture_tiles_beside_its_gram_matrices_and_the_classical_one(page, address):
    page.goto(f"{address}/texture?model=resnet18&sample=gravel&width=128&height=128&tile=True")
    assert seam(finished(page)) < 1.25
    expect(page.get_by_alt_text("Four tiles")).to_have_js_property("naturalWidth", 256)
    expect(page.get_by_alt_text("Nearest-neighbour synthesis")).to_have_js_property("naturalWidth", 128)
    expect(page.get_by_text(re.compile(r"error at this layer is [0-4]\.\d\d%"))).to_be_visible()
