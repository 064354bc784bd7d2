"""What the command line gives the network, and how it reports the files that it cannot use."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch import nn
from torchvision import transforms

import cli
import models
import viz
from commands import techniques
from commands.context import Context

from .networks import randomised
from .test_cli_outputs import CAT_PNG, DIGIT_PNG, run_cli, write_files
from .test_images import RAMP
from .test_images import saved as encode_image

MODEL_SOURCE = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.convolution = nn.Conv2d(3, 8, 3)
        self.head = nn.Linear(8, 4)

    def forward(self, images):
        features = self.convolution(images).relu().mean((2, 3))
        return {"features": features, "logits": self.head(features)}

def build():
    return Model()
"""
BACKBONE = "--model model.py:build --input-size 32 --model-output features --head embedding"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files({"in/digit 3/a.png": DIGIT_PNG, "in/digit 3/z.png": CAT_PNG, "model.py": MODEL_SOURCE.encode()})


def create_context(line):
    context = Context(cli.parser().parse_args(line.split()))
    context.begin(context.options.input, None)
    return context


def read_rows(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize(
    "line",
    [
        "predict in",
        "saliency in",
        "embed in --method pca",
        "neighbours in --to cat",
        "patches in",
        "mistakes in",
        "train-style in --style brick --steps 1",
    ],
)
def test_unusable_files_are_named_and_counted(line, capsys):
    strip = encode_image(Image.new("L", (5000, 6)), "JPEG")
    write_files({"in/digit 3/truncated.png": DIGIT_PNG[:200], "in/digit 3/strip.jpg": strip})
    Path("in/digit 3/link.png").symlink_to("missing.png")
    assert run_cli(line) == cli.SKIPPED
    messages = capsys.readouterr().err
    for expected in ("truncated.png", "strip.jpg", "5000 × 6 px", "link.png", "3 skipped"):
        assert expected in messages


def test_batch_tells_an_image_error_from_an_option_error(capsys):
    write_files({"in/0.png": encode_image(Image.new("L", (900, 40)), "PNG")})
    assert run_cli("predict in --whole --model model.py:build --input-size 32") == cli.SKIPPED
    output = capsys.readouterr()
    assert "0.png" in output.err
    assert "z.png" in output.out
    assert run_cli("saliency in --target zebra") == cli.FAILED
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_unmatched_labels_are_reported(capsys):
    write_files({"in/zebra/b.png": CAT_PNG})
    assert run_cli("embed in --method pca") == 0
    assert run_cli("mistakes in") == cli.SKIPPED
    assert "zebra" in capsys.readouterr().err
    write_files({"in/labels.csv": b"file,label\na.png,x\nb.png,x\nz.png,y\nmissing.png,y\n"})
    assert run_cli("embed in --method pca --force") == cli.SKIPPED
    assert "missing.png" in capsys.readouterr().err


def test_network_input_is_resized_from_full_resolution(capsys):
    noise = np.random.default_rng(0).integers(0, 256, (300, 4200, 3), dtype=np.uint8)
    Image.fromarray(noise).save("large.jpg")
    options = "--input-size 48x32 --resize 60 --interpolation bicubic"
    context = create_context(f"predict large.jpg --model model.py:build {options}")
    resize = transforms.Resize(60, transforms.InterpolationMode.BICUBIC)
    reference = transforms.Compose([resize, transforms.CenterCrop((48, 32)), transforms.ToTensor()])
    assert torch.equal(context.x, reference(Image.open("large.jpg")))
    assert capsys.readouterr().err == f"convlens: {context.net.preprocessing.describe()}\n"


def test_deep_images_share_one_window():
    write_files({f"deep/{peak}.png": encode_image((RAMP * peak).astype(np.uint16), "PNG") for peak in (400, 4000)})
    assert run_cli("paint deep --size 64 --strength 0") == 0
    assert float(viz.load_image("deep-paint/400.png").max()) == pytest.approx(0.1, abs=0.01)
    assert viz.load_image("deep-paint/4000.png").max() == 1

    assert run_cli("neighbours deep --to deep/400.png --layer input") == 0
    nearest = read_rows("deep-neighbours.csv")[0]
    assert (nearest["file"], float(nearest["distance"])) == ("400.png", 0)

    images = viz.train_style(viz.Network(models.load("lenet5")), viz.sample("brick"), "deep", steps=1).images
    peaks = [float(images.sample_crop().max()) for _ in range(12)]
    assert min(peaks) < 0.11
    assert max(peaks) > 0.6


def test_backbone_works_where_no_classes_are_needed(capsys):
    for line in ("embed in --method pca", "neighbours in --to cat", "patches in", "activations cat"):
        assert run_cli(f"{line} {BACKBONE}") == 0
    assert list(read_rows("in-embed.csv")[0]) == ["file", "label", "x", "y"]
    for line in ("predict in", "saliency cat", "fool cat --into 1", "mistakes in", "maximize --target 1"):
        assert run_cli(f"{line} {BACKBONE}") == cli.FAILED
        assert "no classes" in capsys.readouterr().err


def test_compare_leaves_a_flat_map_unscored(monkeypatch):
    monkeypatch.setattr(techniques.viz, "grad_cam", lambda net, x, target: torch.zeros(x.shape[1:]))
    assert run_cli("compare digit") == 0
    areas = {row["method"]: row["deletion_area"] for row in read_rows("digit-compare.csv")}
    assert areas["grad_cam"] == ""
    assert 0 < float(areas["gradient"]) < 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict cat --input-size 50000", "2048"),
        ("stylize cat --style brick --style-scale 20", "style_scale"),
        ("predict cat --multi-label --head softmax", "conflicts"),
    ],
)
def test_invalid_setting_is_refused(line, cause, capsys):
    assert run_cli(line) == cli.FAILED
    assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_labeled_images_select_the_activation_in_a_checkpoints_head(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    module = randomised(torchvision.models.resnet18())
    module.fc = nn.Sequential(nn.Linear(512, 16), nn.Tanh(), nn.Linear(16, 4))
    images = viz.resize(torch.rand(80, 3, 2, 2), (32, 32)).mul(255).round() / 255
    with torch.no_grad():
        module.train()  # Batch statistics spread the images over the classes.
        for _ in range(40):
            module(images)
        module.eval()
        module.fc[0].weight *= 20  # Saturates the Tanh, so that other activations predict differently.
        module.fc[0].bias -= nn.Sequential(*list(module.children())[:-1], nn.Flatten(), module.fc[0])(images).mean(0)
        predictions = module(images).argmax(1).tolist()
    torch.save(module.state_dict(), "model.pt")
    for index, (image, prediction) in enumerate(zip(images, predictions, strict=True)):
        viz.write_whole(Path("images", str(prediction), f"{index}.png"), viz.encode(image))
    options = ["--model", "model.pt", "--input-size", "32", "--crop", "1", "--mean", "0", "--std", "1"]
    assert cli.main(["predict", "cat", *options]) == cli.FAILED
    assert cli.main(["mistakes", "images", *options]) == 0
    output = capsys.readouterr()
    assert "using --architecture torchvision/resnet18+tanh" in output.err and "100.00%" in output.out
