import argparse
import sys

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close
from torchvision import models as tv

import models
import viz
from models import checkpoint_files, survey

from .networks import randomised

slow = pytest.mark.slow


def replaced(module, path, new):
    module.set_submodule(path, new)
    return module


def prefixed(prefix):
    return lambda state: {prefix + key: value for key, value in state.items()}


def same(loaded, module, channels=3, size=64):
    x = torch.randn(1, channels, size, size)
    assert_close(loaded(x), module.eval()(x))


@pytest.fixture(scope="module")
def resnet():
    return randomised(tv.resnet18(num_classes=5))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: state,
        prefixed("module."),
        pytest.param(prefixed("_orig_mod."), marks=slow),
        pytest.param(lambda state: {"epoch": 3, "state_dict": prefixed("model._orig_mod.net.")(state)}, marks=slow),
        lambda state: {
            "a": {"model_state_dict": state},
            "optimizer": {"state": {0: {"m": torch.ones(3, 3)}}, "param_groups": []},
            "args": argparse.Namespace(lr=0.1),
            "best": np.float64(0.9),
        },
    ],
)
def test_a_state_dict_opens_however_it_was_wrapped(resnet, wrap, tmp_path):
    torch.save(wrap(resnet.state_dict()), tmp_path / "model.ckpt")
    same(models.load(tmp_path / "model.ckpt"), resnet)


@slow
def test_safetensors_in_half_precision_and_names_inside(resnet, tmp_path):
    save_file({key: value.half() for key, value in resnet.state_dict().items()}, tmp_path / "no extension")
    assert_close(models.load(str(tmp_path / "no extension")).fc.weight, resnet.fc.weight.half().float())
    torch.save(
        {"model": resnet.state_dict(), "class_to_idx": dict(zip("edcba", range(5), strict=True))}, tmp_path / "a"
    )
    assert viz.Network(models.load(tmp_path / "a"), size=32).labels == list("edcba")


@slow
@pytest.mark.parametrize(
    ("make", "channels", "classes"),
    [
        (lambda: replaced(tv.resnet50(), "fc", nn.Sequential(nn.Dropout(), nn.Linear(2048, 3))), 3, 3),
        (lambda: replaced(tv.resnet18(num_classes=1), "conv1", nn.Conv2d(1, 64, 7, 2, 3, bias=False)), 1, 2),
        (lambda: replaced(tv.mobilenet_v2(), "classifier", nn.Linear(1280, 4)), 3, 4),
        (lambda: replaced(tv.efficientnet_b0(), "classifier.1", nn.Linear(1280, 4)), 3, 4),
        (lambda: tv.alexnet(num_classes=6), 3, 6),
        (lambda: tv.squeezenet1_1(num_classes=6), 3, 6),
        (lambda: timm.create_model("convnext_atto", num_classes=2, in_chans=1), 1, 2),
        (lambda: timm.create_model("vit_tiny_patch16_224", num_classes=9, img_size=64), 3, 9),
    ],
)
def test_architecture_classes_and_channels_are_inferred(make, channels, classes, tmp_path):
    torch.save((module := randomised(make())).state_dict(), tmp_path / "model.pt")
    same(loaded := models.load(tmp_path / "model.pt"), module, channels)
    net = viz.Network(loaded, size=64)
    assert (net.channels, len(net.labels)) == (channels, classes)
    published_mean = getattr(module, "pretrained_cfg", {"mean": (0.485, 0.456, 0.406)})["mean"]
    assert np.mean(net.preprocessing.mean) == pytest.approx(np.mean(published_mean))


@slow
@pytest.mark.parametrize(
    ("make", "wrap", "answer"),
    [
        (lambda: tv.googlenet(init_weights=False, transform_input=True), dict, "torchvision/googlenet+transform_input"),
        (lambda: tv.googlenet(init_weights=False), dict, "torchvision/googlenet+plain_input"),
        (lambda: timm.create_model("resnetblur50"), dict, "resnetblur50"),
        (
            lambda: replaced(
                tv.resnet18(), "fc", nn.Sequential(nn.Linear(512, 9), nn.GELU(), nn.Dropout(), nn.Linear(9, 2))
            ),
            dict,
            "torchvision/resnet18+gelu",
        ),
        (tv.resnet18, lambda s: {"model": {k: 2 * v for k, v in s.items()}, "ema": s}, "torchvision/resnet18+ema"),
    ],
)
def test_networks_that_compute_differently_are_a_question(make, wrap, answer, tmp_path):
    torch.save(wrap((module := make()).state_dict()), tmp_path / "model.pt")
    with pytest.raises(models.AmbiguousCheckpoint) as question:
        models.load(tmp_path / "model.pt")
    assert answer in str(question.value)
    same(models.load(tmp_path / "model.pt", architecture=answer), module)


def test_missing_extra_and_misshapen_weights_are_listed(resnet, tmp_path):
    state = resnet.state_dict() | {"attention.weight": torch.ones(3), "layer1.0.bn1.bias": torch.ones(9)}
    del state["layer4.1.bn2.weight"]
    torch.save(state, tmp_path / "model.pt")
    listed = r"resnet18.*Missing: layer4.1.bn2.weight\. Extra: attention.weight\..*bn1.bias \(9,\)"
    with pytest.raises(ValueError, match=listed):
        models.load(tmp_path / "model.pt")


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_files_that_carry_code_or_no_weights_are_refused(tmp_path, monkeypatch):
    path, small = tmp_path / "model.pt", nn.Sequential(nn.Linear(2, 2))
    for write, reason in [
        (lambda: torch.save({"state_dict": small.state_dict(), "x": Touch(tmp_path / "ran")}, path), "could run code"),
        (lambda: torch.save(small, path), r"weights_only=False\).state_dict\(\)"),
        (lambda: torch.save({"epoch": 1}, path), "no state dict"),
        (lambda: torch.save(small.state_dict(), path), "file.py:function"),
        (lambda: path.write_bytes(path.read_bytes()[:200]), "cut short"),
        (lambda: path.write_bytes(b""), "cut short"),
        (lambda: path.write_bytes(viz.encode(viz.sample("digit"))), "not a safetensors"),
        (lambda: monkeypatch.setattr(checkpoint_files, "MAX_BYTES", 9), "2 GB"),
    ]:
        write()
        with pytest.raises(ValueError, match=reason):
            models.load(path)
    assert not (tmp_path / "ran").exists()


@slow
def test_the_survey_agrees_with_the_libraries():
    rows = {row.source: row for row in survey._rows()}
    for source in ("torchvision/resnet50", "torchvision/googlenet", "convnext_tiny", "vit_small_patch16_224"):
        assert survey.row_for(source) == rows[source]


@pytest.mark.parametrize("package", [True, False])
def test_a_users_file_may_import_its_own_models(package, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "models").mkdir()
    if package:
        (tmp_path / "models" / "__init__.py").write_text("")
    (tmp_path / "models" / "names.py").write_text(
        "import torch, torch.nn.functional as F\n"
        "class Net(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.conv, self.fc = torch.nn.Conv2d(3, 2, 3), torch.nn.Linear(72, 4)\n"
        "    def forward(self, x):\n"
        "        assert isinstance(x, torch.Tensor) and x.shape[2] == 8\n"
        "        return self.fc(F.relu(self.conv(x)).view(len(x), -1))\n"
    )
    (tmp_path / "mine.py").write_text("from models.names import Net\ndef make(): return Net(), {'size': 8}\n")
    module, options = models.load_function(f"{tmp_path}/mine.py:make")
    assert list(viz.Network(module, **options).layers) == ["conv", "relu", "view", "fc"]
    assert sys.modules["models"] is models and sys.modules["models.names"].read_names is models.read_names
    with pytest.raises(ValueError, match="no function named 'other'"):
        models.load_function(f"{tmp_path}/mine.py:other")
    with pytest.raises(ValueError, match="no model or file"):
        models.load(f"{tmp_path}/mine.py:make")
