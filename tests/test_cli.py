import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell

import cli
import models
import viz

from .conftest import ROOT

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path, name in {"digit 3/=a.png": "digit", "digit 3/=a.jpg": "cat", "digit 1/b c.png": "rocket"}.items():
        viz.write_whole(tmp_path / "in" / path, viz.encode(viz.resize(viz.sample(name), (64, 80))))
    return tmp_path / "in"


@pytest.fixture(scope="module")
def lenet():
    return viz.Network(models.load("lenet5"))


def run(line, *more):
    return cli.main([*line.split(), *more, "--model", "lenet5"])


def table(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_text("utf-8-sig"))))


CAT = viz.sample("cat")
SAME = {
    "filters": lambda net, x: viz.filters(net, "conv1"),
    "activations cat --layer fc4": lambda net, x: net.activations(x[None], ["fc4"])["fc4"][0],
    "saliency cat --target 4": lambda net, x: viz.grad_cam(net, x, 4),
    "saliency cat --method smoothgrad --seed 5 --layer relu2 --channel 1": lambda net, x: viz.smoothgrad(
        net, x, viz.Unit("relu2", 1), seed=5
    ),
    "guided cat --method deconvnet --target digit_7": lambda net, x: viz.deconvnet(net, x, 7),
    "occlusion cat --window 8 --stride 8 --target 0": lambda net, x: viz.occlusion(net, x, 0, 8, 8),
    "fool cat --into 2 --steps 9 --budget 64": lambda net, x: viz.fool(net, x, 2, 64 / 255, steps=9).result(),
    "maximize --target 3 --steps 3 --seed 2": lambda net, x: viz.maximize(net, 3, steps=3, seed=2).result(),
    "dream cat --size 64 --steps 4": lambda net, x: viz.dream(net, CAT, size=64, steps=4).result(),
    "invert cat --layer relu1 --steps 3": lambda net, x: viz.invert(net, x, "relu1", steps=3).result(),
    "texture cat --width 40 --height 32 --steps 3": lambda net, x: viz.texture(net, CAT, (32, 40), steps=3).result(),
    "stylize cat --style brick --size 64 --steps 3 --look classic": lambda net, x: viz.stylize(
        net, CAT, viz.sample("brick"), 64, 1, 12, 3, steps=3
    ).result(),
    "paint cat --size 64": lambda net, x: viz.load_painter().paint(CAT, 64),
}


@pytest.mark.parametrize("line", SAME)
def test_a_command_gives_what_the_library_does(line, lenet):
    assert run(line, "-o", "a.npy") == run(line, "-o", "a.png") == 0
    assert torch.equal(torch.from_numpy(np.load("a.npy")), SAME[line](lenet, lenet.prepare(CAT)))
    recipe = viz.read_recipe(Path("a.png").read_bytes())
    assert recipe.model == "lenet5" and (ROOT / "pages" / f"{recipe.technique}.py").exists()


@slow
def test_commands_on_a_folder(lenet, folder, capsys):
    for line in (
        "embed in --method pca",
        "neighbours in --to cat --top 2",
        "mistakes in",
        "patches in",
        "layers",
        "compare cat",
    ):
        assert run(line) == 0
    gallery = viz.index_folder(lenet, folder)
    points = [[float(row[axis]) for axis in "xy"] for row in table("in-embed.csv")]
    assert torch.allclose(torch.tensor(points), viz.embed(gallery.features, "pca"), rtol=1e-4)
    assert table("in-neighbours.csv")[0]["file"] == "digit 3/=a.jpg"
    assert (
        len(table("in-mistakes.csv")) == len(gallery.mistakes())
        and f"{gallery.accuracy:.2%}" in capsys.readouterr().out
    )
    assert sum(int(row["Parameters"]) for row in table("lenet5-layers.csv")) == 61_706
    assert run("train-style in --style brick --steps 2") == 0
    assert run("paint cat --size 64 --painter in-train-style.safetensors") == 0
    assert run("stylize cat --style brick --style grass --size 48 --steps 2 --print-size 90 -o large.tif") == 0
    assert viz.load_image("large.tif").shape == (3, 60, 90)
    assert cli.main(["attention", "cat", "--model", "test_vit", "--untrained"]) == 0


def test_a_folder_is_mirrored_and_nothing_is_overwritten_unasked(folder, capsys):
    (folder / "notes.txt").write_text("words")
    assert run("saliency in") == cli.SKIPPED and "skipped" in capsys.readouterr().err
    made = sorted(Path("in-saliency").rglob("*.png"))
    assert [path.name for path in made] == ["b c.png.png", "=a.jpg.png", "=a.png.png"]
    assert str(folder).encode() not in made[0].read_bytes()
    assert viz.read_recipe(made[0].read_bytes()).inputs == {
        "image": viz.digest_of((folder / "digit 1/b c.png").read_bytes())
    }
    made[1].write_text("mine")
    assert run("saliency in") == run("saliency in --force") == cli.FAILED and made[1].read_text() == "mine"
    capsys.readouterr()
    assert run("predict --top 1", "in/digit 3/=a.png") == 0 and capsys.readouterr().out.endswith("\t3\tdigit 3\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("saliency nothing.jpg", "nothing.jpg cannot be read"),
        ("saliency cat --target zebra", "zebra"),
        ("saliency cat --layer conv1", "--channel"),
        ("saliency cat --device cuda:77", "no device"),
        ("saliency cat -o a.bmp", ".png or"),
        ("saliency cat --mean a", "--mean"),
        ("attention cat", "no attention"),
        ("embed nowhere", "nowhere is not a"),
    ],
)
def test_an_error_is_one_line(line, cause, capsys):
    assert run(line) == cli.FAILED
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message


def test_help_imports_no_torch():
    code = "import cli, sys; cli.parser().format_help(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


def test_a_notebook_shows_results_as_pictures_and_other_tensors_as_ever(lenet):
    shell = InteractiveShell.instance()
    try:
        shell.display_formatter.active_types = ["text/plain", "image/png"]
        x = lenet.prepare(CAT)
        shown = [x, viz.grad_cam(lenet, x, 1), viz.saliency(lenet, x, 1), viz.dream(lenet, x, steps=1)]
        files = [shell.display_formatter.format(value)[0]["image/png"] for value in shown]
        assert viz.psnr(viz.load_image(files[0]), x) > 50 and all(file.startswith(b"\x89PNG") for file in files)
        assert type(x) is torch.Tensor and "image/png" not in shell.display_formatter.format(x + 0)[0]
    finally:
        InteractiveShell.clear_instance()


def test_a_recipe_rides_in_a_png_and_a_foreign_one_is_ignored(monkeypatch):
    recipe, plain = viz.Recipe("dream", "resnet18", {"layer": "猫"}, 4, {"image": "cat"}, True), viz.export(CAT)
    file = viz.with_recipe(plain, recipe)
    assert viz.read_recipe(file) == recipe and torch.equal(viz.load_image(file), CAT)
    odd = viz.with_recipe(plain, viz.Recipe("dream", "x", [1]))
    assert [viz.read_recipe(other) for other in (plain, b"", viz.encode(CAT, "JPEG"), odd)] == [None] * 4
    monkeypatch.setattr("viz.recipe.FORMAT", 0)
    with pytest.raises(ValueError, match="newer"):
        viz.read_recipe(file)
