import hashlib
import io
import re
from pathlib import Path

import pytest
import timm
import torch
import torchvision
from huggingface_hub import constants
from safetensors.torch import save
from torch import nn
from torch.testing import assert_close

import cli
import models
import viz
from models import lenet, weights

ADDRESS = "/timm/resnet18.tv_in1k/resolve/main/model.safetensors"
VGG_ADDRESS = ADDRESS.replace("resnet18", "vgg16")


@pytest.fixture
def hub(file_server, monkeypatch, tmp_path):
    """An empty cache, and a hub on loopback."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "ENDPOINT", file_server.url)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    template = file_server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    return file_server


def test_download_fails_then_succeeds_with_progress_then_needs_no_network(hub):
    with pytest.raises(models.DownloadError, match="try again"):
        models.load("resnet18")
    assert not models.is_cached("resnet18")

    state, seen = timm.create_model("resnet18").state_dict(), []
    hub.files[ADDRESS] = save(state)
    assert_close(models.load("resnet18", lambda *sizes: seen.append(sizes)).state_dict(), state)
    assert len(seen) > 1 and seen == sorted(seen) and seen[-1] == (len(hub.files[ADDRESS]),) * 2

    hub.requests.clear()
    assert models.is_cached("resnet18") and not models.load("resnet18").training
    assert hub.requests == []


def test_damaged_weights_are_downloaded_again(hub):
    hub.files[ADDRESS] = save({"w": torch.ones(99)})
    weights.fetch("resnet18.tv_in1k")
    Path(weights.cached("resnet18.tv_in1k")).write_bytes(b"half a file")
    assert_close(weights.fetch("resnet18.tv_in1k"), {"w": torch.ones(99)})


@pytest.fixture
def vgg_state(hub, monkeypatch, tmp_path):
    """The hub serves VGG-16's convolutions, followed by 30 MB that stand for the classifier."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with torch.device("meta"):
        shapes = torchvision.models.vgg16().features.state_dict(prefix="features.")
    state = {key: 0.03 * torch.randn(value.shape) for key, value in shapes.items()}
    hub.files[VGG_ADDRESS] = save(state | {"head.fc.weight": torch.zeros(7_500_000)})
    return state


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_vgg_features_download_without_the_classifier(hub, vgg_state, tmp_path, supports_ranges):
    hub.supports_ranges = supports_ranges
    reports = []
    assert_close(models.load("vgg16", lambda *sizes: reports.append(sizes), classifier=False).state_dict(), vgg_state)
    assert 58e6 < reports[-1][0] == reports[-1][1] < 60e6
    assert not supports_ranges or hub.sent_bytes < 60e6

    hub.requests.clear()
    assert_close(models.load("vgg16", classifier=False).state_dict(), vgg_state)
    assert hub.requests == [] and not models.is_cached("vgg16")

    (path,) = tmp_path.glob("convlens/weights-v1/*")
    path.write_bytes(path.read_bytes()[:-1])
    assert_close(models.load("vgg16", classifier=False).state_dict(), vgg_state)


def test_vgg_features_reuse_a_cached_complete_file(hub, vgg_state):
    weights.fetch("vgg16.tv_in1k")
    hub.requests.clear()
    assert_close(models.load("vgg16", classifier=False).state_dict(), vgg_state)
    assert hub.requests == []


def test_a_truncated_feature_download_is_not_cached(hub, vgg_state, tmp_path):
    hub.files[VGG_ADDRESS] = hub.files[VGG_ADDRESS][: 10**7]
    with pytest.raises(models.DownloadError):
        models.load("vgg16", classifier=False)
    assert not list(tmp_path.glob("convlens/weights-v1/*"))


def test_feature_commands_download_only_convolutions(hub, vgg_state, tmp_path):
    commands = [
        "stylize cat --style swirls --size 32 --steps 1",
        "texture gravel --width 32 --height 32 --scale 0.1 --steps 1",
        "invert cat --layer relu1_2 --steps 1",
        "maximize --model vgg16 --layer conv2_1 --channel 0 --size 32 --steps 1",
    ]
    for index, command in enumerate(commands):
        assert cli.main([*command.split(), "--out", str(tmp_path / f"{index}.png")]) == 0
    assert 58e6 < hub.sent_bytes < 60e6


@pytest.mark.slow
def test_vgg_features_have_the_complete_models_layers(pretrained):
    complete = pretrained("vgg16")[1]
    features = viz.Network(models.load("vgg16", classifier=False), device="cpu")
    assert list(features.layers.values()) == list(complete.layers.values())[:31]
    for layer in complete.layers.values():
        assert (
            models.is_feature_layer(layer.name)
            == models.is_feature_layer(layer.label)
            == (layer.name in features.layers)
        )
    for get_default in (viz.content_layer, viz.style_layers, viz.dream_layer, viz.stage_layers):
        assert get_default(features.layers) == get_default(complete.layers)
    batch = features.prepare(viz.sample("cat"))[None]
    assert torch.equal(batch[0], complete.prepare(viz.sample("cat")))
    assert_close(features.activations(batch, ["pool5"]), complete.activations(batch, ["pool5"]))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="resnet18"):
        models.load("resnet81")


def test_lenet_learns_the_digits_once(monkeypatch, tmp_path):
    monkeypatch.setattr(lenet, "user_cache_path", lambda name: tmp_path)
    (tmp_path / "lenet5-v1.safetensors").write_bytes(b"damaged")
    state = torch.get_rng_state()
    trained = models.load("lenet5")
    assert torch.equal(state, torch.get_rng_state())
    net, (images, labels) = viz.Network(trained), lenet.digits()
    unseen = slice(lenet.TRAINING_DIGITS, None)
    assert (net.logits(images[unseen]).argmax(1) == labels[unseen]).float().mean() > 0.93
    assert net.labels[net.logits(net.prepare(viz.sample("digit"))[None]).argmax()] == "digit 3"

    monkeypatch.delattr(lenet, "_train")
    assert_close(models.load("lenet5").state_dict(), trained.state_dict())


def test_torchvisions_weights_are_checked_and_cached(file_server, monkeypatch, tmp_path):
    reference, file, seen = torchvision.models.squeezenet1_1(), io.BytesIO(), []
    torch.save(reference.state_dict(), file)
    path = f"/squeezenet1_1-{hashlib.sha256(file.getvalue()).hexdigest()[:8]}.pth"
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(weights, "torchvision_url", lambda source: file_server.url + path)
    file_server.files[path] = file.getvalue() + b"!"
    with pytest.raises(models.DownloadError):
        models.load("squeezenet1_1")
    assert not list(tmp_path.glob("hub/*/*"))

    file_server.files[path] = file.getvalue()
    assert_close(models.load("squeezenet1_1", lambda *sizes: seen.append(sizes)).state_dict(), reference.state_dict())
    assert seen[-1] == (len(file.getvalue()),) * 2 and models.is_cached("squeezenet1_1")


@pytest.mark.slow
def test_googlenet_transforms_its_input_as_torchvision_does(monkeypatch):
    reference = torchvision.models.googlenet(init_weights=False, transform_input=True).eval()
    monkeypatch.setattr(weights, "fetch", lambda *_: reference.state_dict())
    x = torch.randn(1, 3, 64, 64)
    assert_close(models.load("googlenet").inception3a.branch1.conv.weight, reference.inception3a.branch1.conv.weight)
    assert torch.equal(models.load("googlenet")(x), reference(x))


def test_any_timm_model_by_name(hub):
    reference, x = timm.create_model("test_resnet").eval(), torch.randn(1, 3, 64, 64)
    hub.files["/timm/test_resnet.r160_in1k/resolve/main/model.safetensors"] = save(reference.state_dict())
    assert_close(models.load("test_resnet")(x), reference(x))
    assert viz.Network(models.load("test_resnet.r160_in1k")).labels[207] == "golden retriever"
    assert not any(map(models.is_known, ["hf-hub:timm/resnet18", "local-dir:.", "resnet18.nothing", "../resnet18"]))


def test_untrained_weights_are_seeded_and_need_no_download(hub):
    state = torch.get_rng_state()
    first, second = (models.load("test_resnet", trained=False) for _ in range(2))
    assert_close(first.state_dict(), second.state_dict())
    assert hub.requests == [] and torch.equal(state, torch.get_rng_state()) and not first.training


@pytest.mark.slow
def test_the_pretrained_vit_is_timms(pretrained):
    net = pretrained("vit_small_patch16_224")[1]
    x, reference = net.prepare(viz.sample("coffee")), timm.create_model("vit_small_patch16_224", pretrained=True).eval()
    assert_close(net.logits(x[None]), reference(2 * x[None] - 1), atol=1e-4, rtol=1e-4)
    assert viz.grad_cam(net, x, net.labels.index("espresso")).max() > 0


@pytest.mark.slow
def test_an_old_swin_layout_passes_through_timms_checkpoint_filter(monkeypatch):
    name = "swin_tiny_patch4_window7_224"
    reference = timm.create_model(name).eval()
    old_state = {"layers.0.blocks.1.attn_mask": torch.zeros(64, 49, 49)}
    for key, value in reference.state_dict().items():
        key = re.sub(r"layers\.(\d)\.downsample", lambda match: f"layers.{int(match[1]) - 1}.downsample", key)
        old_state[key.replace("head.fc.", "head.")] = value
    monkeypatch.setattr(weights, "fetch", lambda *_: old_state)
    loaded = models.load(name)
    images = torch.randn(1, 3, 224, 224)
    assert_close(loaded(images), reference(images))
    assert "state_dict" not in loaded.pretrained_cfg


@pytest.mark.slow
@pytest.mark.parametrize("name", ["convnextv2_atto.fcmae", "fastvit_mci0.apple_mclip", "resmlp_12_224.fb_dino"])
def test_weights_without_a_classifier_have_no_class_names(name):
    config = models.load(name, trained=False).pretrained_cfg
    assert (config["head"], config["label_names"]) == ("embedding", [])


def test_a_torchvision_model_has_its_weights_transform():
    config = models.blank("squeezenet1_1").pretrained_cfg
    transform = torchvision.models.SqueezeNet1_1_Weights.IMAGENET1K_V1.transforms()
    assert ([config["resize_size"]], config["interpolation"]) == (transform.resize_size, transform.interpolation.value)


def test_batch_norms_are_calibrated_at_a_non_square_input_size():
    module = nn.Sequential(nn.Conv2d(3, 2, 8, 8), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(2 * 8 * 4, 3))
    module.pretrained_cfg = {"input_size": (3, 64, 32)}
    assert models.untrained(module)[1].running_mean.any()
