"""Where a checkpoint's preprocessing comes from, and which files are refused."""

import argparse
import json
import pathlib
import zipfile
from collections import defaultdict

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close
from torchvision import models as tv
from torchvision.transforms.functional import to_pil_image

import models
import viz

MEAN = (0.2, 0.3, 0.4)
STD = (0.5, 0.6, 0.7)


@pytest.fixture(scope="module")
def state():
    return timm.create_model("test_resnet", num_classes=3).state_dict()


@pytest.fixture
def load_config(tmp_path):
    def load(content, architecture="test_resnet"):
        torch.save(content, tmp_path / "model.pt")
        return models.load(tmp_path / "model.pt", architecture=architecture).pretrained_cfg

    return load


@pytest.mark.parametrize(
    "metadata",
    [
        {"args": argparse.Namespace(mean=list(MEAN), std=list(STD), img_size=None, input_size=[3, 96, 64])},
        {"hyper_parameters": {"image_mean": MEAN, "image_std": STD, "image_size": (96, 64)}},
        {"config": {"DATA": {"MEAN": torch.tensor(MEAN), "STD": np.array(STD), "IMG_SIZE": [96, 64]}}},
        {"config": {"train": {"crop_size": 48}, "val": {"crop_size": [96, 64]}}, "mean": MEAN, "std": STD},
        {"pretrained_cfg": {"input_size": (3, 96, 64), "mean": (0,), "std": (1,)}, "cfg": {"mean": MEAN, "std": STD}},
    ],
)
def test_metadata_gives_the_preprocessing(state, load_config, metadata):
    config = load_config({"state_dict": state, **metadata})
    assert config["mean"] + config["std"] == pytest.approx(MEAN + STD)
    assert config["input_size"] == (3, 96, 64)
    assert config["preprocessing_source"].startswith("the checkpoint's metadata")


@pytest.mark.parametrize(
    "metadata",
    [
        {},
        {"input_size": 96, "output_size": 3},
        {"hyper_parameters": {"std": 0.02, "target": {"mean": 40.0, "std": 9.0}, "resize": True}},
        {"history": {"mean": 0.9, "std": 0.1}, "args": argparse.Namespace(mean=None, interpolation="", crop_pct=None)},
    ],
)
def test_unrelated_metadata_leaves_the_published_preprocessing(state, load_config, metadata):
    config = load_config({"state_dict": state, **metadata})
    expected = timm.data.resolve_data_config(pretrained_cfg=timm.models.get_pretrained_cfg("test_resnet").to_dict())
    assert {key: config[key] for key in expected} == expected
    assert config["preprocessing_source"] == "timm's configuration for test_resnet.r160_in1k"


def test_timm_arguments_give_the_architecture_and_timms_data_config(tmp_path):
    module = timm.create_model("test_resnet", num_classes=3, global_pool="max").eval()
    arguments = argparse.Namespace(
        model="test_resnet", gp="max", img_size=96, mean=[0.1], std=None, crop_pct=0.8, interpolation="nearest"
    )
    torch.save({"state_dict": module.state_dict(), "args": arguments}, tmp_path / "last.pth.tar")
    loaded = models.load(tmp_path / "last.pth.tar")
    expected = timm.data.resolve_data_config(vars(arguments), model=module)
    assert {key: loaded.pretrained_cfg[key] for key in expected} == expected
    images = torch.randn(1, 3, 96, 96)
    assert_close(loaded(images), module(images))


def test_safetensors_metadata_and_a_timm_config_beside_the_file(state, tmp_path):
    path = tmp_path / "model.safetensors"
    save_file(state, path, {"mean": str(MEAN), "config": json.dumps({"img_size": 48}), "std": "[1, 1, 1]", "arch": "x"})
    assert models.load(path, architecture="test_resnet").pretrained_cfg["input_size"] == (3, 48, 48)
    save_file(state, path, {"mean": str(MEAN), "std": json.dumps(STD), "architecture": "test_resnet"})
    assert models.load(path).pretrained_cfg["std"] == STD

    module = timm.create_model("test_resnet", num_classes=3, pretrained_cfg_overlay={"mean": MEAN, "crop_pct": 0.7})
    timm.models._hub.save_for_hf(module, tmp_path, {"label_names": list("abc")}, safe_serialization=True)
    config = models.load(path).pretrained_cfg
    assert (config["mean"], config["crop_pct"], config["label_names"]) == (MEAN, 0.7, list("abc"))
    assert config["preprocessing_source"] == "the config.json beside the checkpoint"

    save_file(timm.create_model("test_convnext").state_dict(), tmp_path / "other.safetensors")
    assert models.load(tmp_path / "other.safetensors").pretrained_cfg["mean"] != MEAN


def test_a_normalizing_wrappers_buffers(state, load_config):
    buffers = {"0.mean": torch.tensor(MEAN).view(1, 3, 1, 1), "0.std": torch.tensor(STD).view(1, 3, 1, 1)}
    config = load_config(buffers | {f"1.{key}": value for key, value in state.items()})
    assert config["mean"] + config["std"] == pytest.approx(MEAN + STD)
    assert "normalization buffers" in config["preprocessing_source"]


@pytest.mark.slow
def test_metadata_that_names_the_architecture_settles_the_question(load_config):
    state = dict(timm.create_model("resnetblur50").state_dict())
    config = load_config({"state_dict": state, "hyper_parameters": {"model_name": "resnetblur50"}}, None)
    assert "resnetblur50" in config["preprocessing_source"]
    config = load_config({"state_dict": state, "arch": "resnet50"}, None)
    assert config["preprocessing_source"] == "torchvision's transform for resnet50.IMAGENET1K_V1"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("create_model", "architecture", "weights"),
    [
        (tv.efficientnet_b2, None, tv.EfficientNet_B2_Weights.IMAGENET1K_V1),
        (tv.mobilenet_v2, "torchvision/mobilenet_v2.IMAGENET1K_V2", tv.MobileNet_V2_Weights.IMAGENET1K_V2),
    ],
)
def test_a_torchvision_checkpoint_gets_its_weights_transform(create_model, architecture, weights, tmp_path):
    torch.save(create_model().state_dict(), tmp_path / "model.pt")
    net = viz.Network(models.load(tmp_path / "model.pt", architecture=architecture))
    image = to_pil_image(viz.sample("cat"))
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (net.preprocessing.mean, net.preprocessing.std))
    assert_close((net.prepare(image) - mean) / std, weights.transforms()(image))


@pytest.mark.slow
def test_vit_gives_the_same_logits_by_name_and_as_a_checkpoint(pretrained, tmp_path):
    module, expected_net = pretrained("vit_small_patch16_224")
    torch.save(module.state_dict(), path := tmp_path / "vit.pt")
    net = viz.Network(models.load(path), device="cpu")
    image = viz.sample("coffee")
    assert_close(net.logits(net.prepare(image)[None]), expected_net.logits(expected_net.prepare(image)[None]))
    assert "vit_small_patch16_224.augreg_in21k_ft_in1k (assumed" in net.preprocessing.source

    names = [fit.name for fit in models.fits(models.read_checkpoint(path), include_alternatives=True)]
    assert names == ["vit_small_patch16_224", "vit_small_patch16_224.dino"]
    assert models.load(path, architecture=names[1]).pretrained_cfg["mean"] == (0.485, 0.456, 0.406)
    with pytest.raises(ValueError, match="no weights with the tag 'dion'"):
        models.load(path, architecture="vit_small_patch16_224.dion")


@pytest.mark.parametrize("class_path", ["pathlib\nWindowsPath", "pathlib._local\nPosixPath", "pathlib\nPurePosixPath"])
def test_another_systems_path_is_harmless(state, class_path, tmp_path):
    torch.save({"model": state, "args": {"data": pathlib.PureWindowsPath("C:/data")}}, tmp_path / "original.pt")
    saved_class_path = f"{pathlib.PureWindowsPath.__module__}\nPureWindowsPath".encode()
    with zipfile.ZipFile(tmp_path / "original.pt") as source, zipfile.ZipFile(tmp_path / "model.pt", "w") as target:
        for name in source.namelist():
            data = source.read(name)
            assert saved_class_path in data or not name.endswith("data.pkl")
            target.writestr(name, data.replace(saved_class_path, class_path.encode()))
    assert torch.equal(models.load(tmp_path / "model.pt", architecture="test_resnet").fc.weight, state["fc.weight"])


@pytest.mark.filterwarnings("ignore")
def test_other_model_formats_are_rejected_by_their_cause(state, tmp_path):
    path = tmp_path / "checkpoint"
    module = nn.Sequential(nn.Conv2d(3, 2, 1), nn.Linear(2, 2))
    quantized = torch.ao.quantization.quantize_dynamic(module)
    for write, cause in [
        (lambda: path.write_bytes(b"\x08\x08\x12\x07pytorch\x1a\x052.1.0:" + bytes(64)), "ONNX"),
        (lambda: torch.jit.script(module).save(str(path)), "TorchScript"),
        (lambda: torch.save(quantized.state_dict(), path), "is quantized"),
        (lambda: save_file(state | {"fc.weight": state["fc.weight"].to(torch.int8)}, path), "is quantized"),
    ]:
        write()
        with pytest.raises(ValueError, match=cause):
            models.load(path)


@pytest.mark.parametrize(
    "metadata",
    [
        {"input_size": 96},  # The classifier's input features.
        {"mean": 0.91, "std": 0.02},
        {"hyper_parameters": {"mean": 37.2, "std": 14.1}},
        {"hyper_parameters": {"mu": 0.3, "sigma": 0.1}},
        {"history": defaultdict(list, loss=[0.5]), "counts": defaultdict(int, cat=3)},
    ],
)
def test_other_numbers_are_not_preprocessing(state, load_config, metadata):
    assert load_config({"state_dict": state, **metadata}) == load_config(state)


def test_other_spellings_of_the_preprocessing(state, load_config):
    config = load_config(
        {"model": state, "cfg": {"img_height": 64, "img_width": 32, "train_mean": 0.1, "train_std": 0.3}}
    )
    assert (config["input_size"], config["mean"], config["std"]) == ((3, 64, 32), (0.1,) * 3, (0.3,) * 3)
    assert load_config({"model": state, "cfg": {"size": 48}})["input_size"] == (3, 48, 48)
