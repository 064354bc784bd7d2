"""The studio and fast style, on LeNet so that they are quick."""

import io
import re
import zipfile

import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

import cli
import viz

from .actions import button, download, settle, upload, wait_for_rerun

pytestmark = pytest.mark.slow

LINK = "style?model=lenet5&image=coffee&size=128&style_steps=20"


def finished(page):
    expect(page.get_by_text("Finished after")).to_be_visible()
    return viz.load_image(download(page, "Download PNG"))


def test_a_blend_a_painted_mask_a_contact_sheet_and_exports(page, address):
    page.goto(f"{address}/{LINK}")
    page.get_by_role("button", name="Blend in a style").click()
    expect(page.get_by_label("Share of style 2")).to_be_visible()
    even = finished(page)
    page.get_by_label("Share of style 2").press("End")
    expect(page).to_have_url(re.compile("share_2=20"))
    wait_for_rerun(page)
    assert viz.psnr(finished(page), even) < 40
    assert not viz.read_recipe(download(page, "Download PNG").read_bytes()).steered

    page.get_by_role("button", name="Protect a region").click()
    page.get_by_label("Brush").press("End")
    page.get_by_role("img", name="The mask").click()
    button(page, "Use this mask").click()
    expect(page.get_by_role("button", name="Change the mask")).to_be_visible()
    expect(page.get_by_text("Finished after 20")).to_be_visible()
    change = (finished(page) - viz.resize(viz.sample("coffee"), (85, 128))).abs().amax(0)
    assert change[38:47, 60:68].max() < 1 / 255 and change[:, :20].mean() > 0.03

    page.get_by_role("button", name="Export").click()
    assert Image.open(download(page, "As TIFF")).info["dpi"] == (300, 300)
    assert Image.open(download(page, "The run as GIF")).n_frames > 2
    page.keyboard.press("Escape")

    page.get_by_text("Contact sheet").click()
    page.locator("figure").filter(has_text="weight 30 · scale 0.5").get_by_role("button").click()
    expect(page.locator("label").filter(has_text="Style weight")).to_contain_text("30")
    expect(page).to_have_url(re.compile("style_scale=0.5"))


def test_a_large_render_is_estimated_and_goes_on_without_the_page(visitor, address):
    page, stranger = visitor(), visitor()
    page.goto(f"{address}/{LINK}&print_size=12500")
    preview = finished(page)
    page.get_by_role("button", name="Render large").click()
    expect(page.get_by_text("at most 12000")).to_be_visible()
    page.get_by_label("Longer side, in pixels", exact=True).last.fill("1400")
    page.keyboard.press("Enter")
    expect(page.get_by_text(re.compile("It takes about .* GB of memory"))).to_be_visible()
    button(page, "Start the render").click()
    expect(page.get_by_text("Rendering large")).to_be_visible()
    page.reload()
    expect(page.get_by_text("1,400 × 933 px")).to_be_visible()
    large = viz.load_image(download(page, "As JPEG"))
    assert large.shape == (3, 933, 1400) and viz.psnr(viz.resize(large, (85, 128)), preview) > 24
    stranger.goto(page.url)
    settle(stranger)
    expect(stranger.get_by_text("Saved renders")).to_have_count(0)


def test_a_dropped_picture_restores_its_settings_and_gives_itself_again(visitor, address):
    maker, other = visitor(), visitor()
    maker.goto(f"{address}/{LINK}&style=woodcut&style_weight=3&seed=7&look=classic")
    picture = finished(maker)
    other.goto(f"{address}/filters")
    upload(other, "found.png", download(maker, "Download PNG").read_bytes())
    expect(other.get_by_text("The settings of that picture are restored.")).to_be_visible()
    assert viz.psnr(finished(other), picture) > 60


def test_a_picture_from_the_command_line_gives_itself_again_whatever_was_set_before(page, address, tmp_path):
    options = "stylize rocket --style woodcut --model lenet5 --size 96 --steps 12 --seed 3 --out"
    made = tmp_path / "made.png"
    assert cli.main([*options.split(), str(made)]) == 0
    page.goto(f"{address}/{LINK}&content_weight=9")
    finished(page)
    upload(page, "made.png", made.read_bytes())
    expect(page.get_by_text("Finished after 12")).to_be_visible()
    assert viz.psnr(finished(page), viz.load_image(made)) > 60


def test_an_uploaded_mask_protects_its_white_part(page, address):
    page.goto(f"{address}/{LINK}")
    page.get_by_role("button", name="Protect a region").click()
    mask = (torch.arange(600) < 300).float().expand(3, 400, 600)
    file = {"name": "mask.png", "mimeType": "image/png", "buffer": viz.encode(mask)}
    page.get_by_role("dialog").locator("input[type=file]").set_input_files(file)
    expect(page.get_by_role("button", name="Change the mask")).to_be_visible()
    settle(page)
    change = (finished(page) - viz.resize(viz.sample("coffee"), (85, 128))).abs()
    assert change[..., :60].max() < 1 / 255 and change[..., 70:].mean() > 0.03


@pytest.mark.parametrize("link", ["dream?dream_size=128&image=coffee", "texture?width=192&height=128&texture_steps=9"])
def test_a_dream_and_a_texture_are_rendered_large(page, address, link):
    page.goto(f"{address}/{link}&model=lenet5&print_size=300")
    finished(page)
    page.get_by_role("button", name="Render large").click()
    button(page, "Start the render").click()
    expect(page.get_by_text(re.compile("300 × (199|200) px"))).to_be_visible()
    assert viz.load_image(download(page, "As JPEG")).shape[2] == 300


def test_saved_renders_keep_their_place_while_the_next_is_estimated(page, address):
    """Streamlit draws an element that moves a second time, and shows both until the script ends."""
    page.goto(f"{address}/dream?dream_size=128&image=coffee&model=lenet5&print_size=300")
    finished(page)
    page.get_by_role("button", name="Render large").click()
    button(page, "Start the render").click()
    saved = page.get_by_test_id("stColumn").filter(has=page.get_by_alt_text("The large render"))
    expect(page.get_by_text(re.compile("300 × (199|200) px"))).to_be_visible()
    settle(page)
    drawn = saved.element_handle()
    page.get_by_role("button", name="Render large").click()
    expect(button(page, "Start the render")).to_be_visible()
    settle(page)
    assert saved.evaluate("(now, before) => now === before", drawn)


def test_a_style_that_is_not_here_is_named_and_can_be_uploaded(page, address, tmp_path):
    painter = viz.load_painter()
    painter.colours.bias.data += 0.2
    page.goto(f"{address}/fast?model=lenet5&image=cat&painter=pale&beside=False")
    expect(page.get_by_text("The style pale is not here")).to_be_visible()
    upload(page, "pale.safetensors", painter.to_bytes(), picker=1)
    expect(page.get_by_role("combobox", name="Trained style")).to_have_value("pale")
    assert viz.psnr(viz.load_image(download(page, "Download PNG")), painter.paint(viz.sample("cat"), 384, 0.7)) > 50


def test_a_style_is_trained_paused_resumed_and_applied_to_a_folder(page, address, tmp_path):
    for name in ("cat", "rocket"):
        (tmp_path / f"{name}.jpg").write_bytes(viz.encode(viz.sample(name), "JPEG"))
    page.goto(f"{address}/fast?model=lenet5&do=train+your+own&collection=folder&style=woodcut")
    page.get_by_role("textbox", name="Folder").fill(str(tmp_path))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Look for changes")).to_be_visible()
    settle(page)
    page.get_by_role("button", name="Start training").click()
    expect(page.get_by_text(re.compile(r"Step \d\d+ of 2800"))).to_be_visible()
    button(page, "Pause").click()
    expect(page.get_by_text("Paused at step")).to_be_visible()
    steps = viz.load_painter(download(page, "The style")).about["steps"]
    page.reload()
    button(page, "Resume").click()
    expect(page.get_by_text(re.compile(r"Step \d+ of 2800"))).to_be_visible()
    page.wait_for_timeout(700)
    button(page, "Pause").click()
    expect(page.get_by_text("Paused at step")).to_be_visible()
    settle(page)
    button(page, "Paint with it").click()
    expect(page.get_by_text(re.compile("times as long"))).to_be_visible()
    painter = viz.load_painter(download(page, "The style"))
    assert painter.about["steps"] > steps
    assert viz.psnr(viz.load_image(download(page, "Download PNG")), painter.paint(viz.sample("digit"), 384, 0.7)) > 50
    page.get_by_role("button", name="Paint the whole collection").click()
    archive = zipfile.ZipFile(io.BytesIO(download(page, "2 pictures (ZIP)").read_bytes()))
    assert archive.namelist() == ["cat.jpg.jpg", "rocket.jpg.jpg"]
