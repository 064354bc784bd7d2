import csv
import io
import re

import pytest
from playwright.sync_api import expect

import viz
from benchmarks.serving import serve

from ..test_class_mapping import write_image
from .actions import download, go, settle

pytestmark = pytest.mark.slow

ODD = "<b>=$x$"


@pytest.fixture
def folder(tmp_path):
    """Two right answers, a motorcycle labelled as a cat, two of no class, and a file that is no picture."""
    files = {"Egyptian cat/a.JPG": "cat", "n07920052/b.jpg": "coffee", "Egyptian cat/c.jpg": "motorcycle"}
    for name, sample in {**files, f"{ODD}/d.jpg": "flower", "=1/e.jpg": "rocket"}.items():
        (path := tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(viz.encode(viz.sample(sample), "JPEG" if sample != "cat" else "PNG"))
    (tmp_path / "mine" / "notes.txt").write_text("words")
    return tmp_path / "mine"


def table(page, label):
    return list(csv.DictReader(io.StringIO(download(page, label).read_text("utf-8-sig"))))


def on_screen(page, trace):
    """Where the points of one of the plot's traces lie."""
    return page.locator(".js-plotly-plot").evaluate(
        """(plot, name) => {
            const [{x, y}, {xaxis, yaxis}] = [plot._fullData.find((t) => t.name === name), plot._fullLayout];
            const {left, top} = plot.getBoundingClientRect();
            const along = (axis, value) => axis._offset + axis.l2p(value);
            return [...x].map((_, n) => [left + along(xaxis, x[n]), top + along(yaxis, y[n])]);
        }""",
        trace,
    )


def test_the_built_in_map_takes_a_lasso_and_a_click(page, address):
    page.goto(f"{address}/features")
    before = table(page, "Map (CSV)")
    assert len(before) >= 500
    xs, ys = zip(*on_screen(page, "espresso"), strict=True)
    left, top, right, bottom = min(xs) - 6, min(ys) - 6, max(xs) + 6, max(ys) + 6
    page.mouse.move(left, top)
    page.mouse.down()
    for corner in ((right, top), (right, bottom), (left, bottom), (left, top + 3)):
        page.mouse.move(*corner, steps=6)
        page.wait_for_timeout(120)  # Plotly throttles a drag
    page.mouse.up()
    assert sum(row["label"] == "espresso" for row in table(page, "Region (CSV)")) == 40

    page.locator(".js-plotly-plot").scroll_into_view_if_needed()
    page.mouse.move(*on_screen(page, "daisy")[0], steps=3)
    expect(page.locator(".hovertext")).to_contain_text("daisy")
    page.mouse.click(*on_screen(page, "daisy")[0])
    expect(page.get_by_test_id("stMain").get_by_text(re.compile(r"flower-\d+"))).to_be_visible()
    assert table(page, "Map (CSV)") == before

    page.get_by_text("Pictures", exact=True).click()
    page.get_by_role("button", name="Picture 0", exact=True).click()
    expect(page.get_by_title("astronaut-00.jpg")).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_title(re.compile("^flower-"))).to_have_count(0)


def test_a_folder_shows_its_mistakes_and_one_click_explains(page, address, folder):
    page.goto(f"{address}/mistakes?collection=folder")
    page.get_by_role("textbox", name="Folder").fill(str(folder))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="66.7% right, 1 mistake")).to_be_visible()
    expect(page.get_by_text("1 skipped")).to_be_visible()
    expect(page.get_by_text("2 unmatched")).to_be_visible()
    assert "mine" not in page.url
    page.get_by_title(re.compile("1 of 2 × Egyptian cat taken for (?!Egyptian)")).click()
    expect(page.get_by_role("heading", name=re.compile("Egyptian cat, taken for .*: 1"))).to_be_visible()
    page.get_by_title("Egyptian cat/c.jpg").click()
    expect(page.get_by_role("heading", name=re.compile("Grad-CAM for .* rather than Egyptian cat"))).to_be_visible()
    expect(page.get_by_title("c.jpg")).to_have_attribute("aria-pressed", "true")

    go(page, "Feature space")
    expect(page.locator(".legendtext").filter(has_text=ODD)).to_have_count(1)
    assert "'=1" in [row["label"] for row in table(page, "Map (CSV)")]


def test_a_multi_label_model_shows_missed_and_extra_classes(page, tmp_path):
    (tmp_path / "tags.py").write_text(
        "import torch\n"
        "from torch import nn\n"
        "def make():\n"
        "    net = nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU(), nn.Flatten(), nn.Linear(1024, 3), nn.Sigmoid())\n"
        "    net[3].weight.data.zero_()\n"
        "    net[3].bias.data = torch.tensor([1.0, 2.0, -3.0])\n"
        "    return net, {'size': 16, 'labels': ['cat', 'dog', 'fox']}\n"
    )
    for index in range(6):
        write_image(tmp_path / "pets" / f"{index}.png", index)
    rows = ["id,tags", "0,cat|dog", "1,cat|dog|fox", "2,cat", "3,dog|cat", "4,emu", "9,cat"]
    (tmp_path / "pets" / "labels.csv").write_text("\n".join(rows))
    with serve("--", "--model", f"{tmp_path}/tags.py:make") as address:
        page.goto(f"{address}/mistakes?collection=folder")
        page.get_by_role("textbox", name="Folder").fill(str(tmp_path / "pets"))
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="50.0% exactly right, 2 mistakes")).to_be_visible()
        expect(page.locator("figcaption")).to_have_text(["missed: fox", "extra: dog"])
        expect(page.get_by_text("3 unmatched")).to_be_visible()
        assert [(row["missed"], row["extra"]) for row in table(page, "Mistakes (CSV)")] == [("fox", ""), ("", "dog")]
        page.get_by_text("Unmatched rows, images and labels: 3").click()
        page.get_by_title("1.png").click()
        expect(page.get_by_role("heading", name=re.compile("Grad-CAM for fox"))).to_be_visible()


def test_an_uploaded_folder_has_neighbours_for_its_owner_only(visitor, address, folder):
    owner, stranger = visitor(), visitor()
    owner.goto(f"{address}/neighbours?collection=upload&image=coffee")
    settle(owner)
    owner.locator("input[webkitdirectory]").set_input_files(folder)
    expect(owner.get_by_text("5 pictures, 4 labels.")).to_be_visible()
    expect(owner.locator("figure")).to_have_count(15)
    for row in range(3):
        expect(owner.locator("figcaption").nth(5 * row)).to_contain_text(re.compile(r"espresso\s0\.00"))
    stranger.goto(owner.url)
    expect(stranger.get_by_text("560 pictures")).to_be_visible()


def test_activations_leads_to_a_channels_page(page, address, pretrained):
    net = pretrained("resnet18")[1]
    page.goto(f"{address}/activations?image=coffee&layer=layer1&channel=9")
    page.get_by_role("button", name="What it looks for").click()
    expect(page.get_by_alt_text("The maximised channel")).to_be_visible()
    expect(page).to_have_url(re.compile("channel.*channel=9"))
    expect(page.locator("figure")).to_have_count(18)
    best = max(table(page, "Peaks (CSV)"), key=lambda row: float(row["peak"]))
    expect(page.locator("figure button").first).to_have_attribute("title", best["file"])
    without = viz.switched_off(net, "layer1", 9).logits(net.prepare(viz.sample("coffee"))[None]).softmax(1).max()
    expect(page.locator(".changes li").first).to_contain_text(f"→ {without:.1%}")
