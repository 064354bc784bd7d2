"""Replaced heads, stems and poolings. The reference is always the module that the checkpoint was saved from."""

import random
from collections import OrderedDict

import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close
from torchvision import models as tv

import models
from models import head_layouts

from .networks import randomised

slow = pytest.mark.slow


@pytest.fixture
def save_checkpoint(tmp_path):
    def save(module, strip_metadata=False):
        path = tmp_path / "model.pt"
        (save_file if strip_metadata else torch.save)(module.state_dict(), path)
        return path

    return save


def replace_modules(module, **replacements):
    for path, replacement in replacements.items():
        module.set_submodule(path, replacement)
    return randomised(module)


def create_tiny_resnet(**replacements):
    """`test_resnet` has 96 features and 0.4 million parameters."""
    return replace_modules(timm.create_model("test_resnet"), **replacements)


@torch.no_grad()
def find_matching_names(path, expected_module, size=64, **options):
    images = torch.randn(2, 3, size, size)
    expected = expected_module.eval()(images)
    candidates = models.build_candidates(models.fits(models.read_checkpoint(path), **options))
    return [name for name, backbone, head in candidates if torch.allclose(head(backbone(images)), expected, 1e-4, 1e-5)]


@torch.no_grad()
def assert_same_output(actual_module, expected_module, size=64):
    images = torch.randn(2, 3, size, size)
    assert_close(actual_module(images), expected_module.eval()(images), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_a_head_in_any_order_is_offered_and_loads_by_name(seed, save_checkpoint):
    generator = random.Random(seed)
    activation = head_layouts.ACTIVATIONS[generator.choice(head_layouts.COMMON_ACTIVATIONS)]
    layers = []
    width = 96
    for output_width in [24, 12, 3][generator.randrange(2) :]:
        if layers or generator.random() < 0.3:
            norm = generator.choice([nn.BatchNorm1d, nn.LayerNorm])(width)
            choices = [nn.Dropout(), activation(), norm] if layers else [nn.Dropout(), norm]
            layers += generator.sample(choices, generator.randint(1, len(choices)))
        layers.append(nn.Linear(width, output_width, bias=generator.random() < 0.8))
        width = output_width
    module = create_tiny_resnet(fc=nn.Sequential(*layers))
    path = save_checkpoint(module, strip_metadata=seed % 2)

    (name,) = find_matching_names(path, module, architecture="test_resnet")
    assert_same_output(models.load(path, architecture=name), module)


@pytest.mark.parametrize(
    ("layers", "suffix"),
    [
        ([nn.Linear(96, 8), nn.Dropout(), nn.Linear(8, 3)], "no_activation"),
        ([nn.Linear(96, 8), nn.BatchNorm1d(8), nn.SiLU(), nn.Dropout(), nn.Linear(8, 3)], "silu"),
        ([nn.Linear(96, 8), nn.Dropout(), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 3)], "none-relu"),
        ([nn.Linear(96, 8), nn.ReLU(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 3)], "relu-tanh"),
        ([nn.BatchNorm1d(96, affine=False), nn.GELU(), nn.Linear(96, 3)], "gelu"),
        ([nn.Sequential(nn.Linear(96, 8), nn.GELU()), nn.Sequential(nn.Dropout(), nn.Linear(8, 3))], "gelu"),
        ([OrderedDict(z=nn.Linear(96, 8), norm=nn.LayerNorm(8), act=nn.ReLU(), a=nn.Linear(8, 3))], "none-relu"),
    ],
)
def test_head_names(layers, suffix, save_checkpoint):
    module = create_tiny_resnet(fc=nn.Sequential(*layers))
    path = save_checkpoint(module)
    with pytest.raises(models.AmbiguousCheckpoint) as error:
        models.load(path, architecture="test_resnet")
    names = str(error.value).rpartition("`: ")[2].rstrip(".").split(", ")
    assert f"test_resnet+{suffix}" in names and len(names) <= 40
    assert_same_output(models.load(path, architecture=f"test_resnet+{suffix}"), module)


def test_uncommon_heads_load_by_name_and_unknown_names_are_rejected(save_checkpoint):
    module = create_tiny_resnet(fc=nn.Sequential(nn.Tanh(), nn.Linear(96, 3)))
    path = save_checkpoint(module)
    checkpoint = models.read_checkpoint(path)
    assert [fit.name for fit in models.fits(checkpoint, "test_resnet")] == ["test_resnet"]
    assert find_matching_names(path, module, architecture="test_resnet", include_alternatives=True) == [
        "test_resnet+tanh"
    ]
    module.fc[0] = nn.Mish()
    assert_same_output(models.load(path, architecture="test_resnet+mish"), module)
    with pytest.raises(ValueError, match=r"test_resnet\+rleu'` does not fit"):
        models.load(path, architecture="test_resnet+rleu")


@slow
@pytest.mark.parametrize(
    ("create_model", "layers"),
    [
        (tv.mobilenet_v2, [nn.Dropout(), nn.Linear(1280, 8), nn.ReLU(), nn.Linear(8, 3)]),
        (tv.mobilenet_v3_small, [nn.Linear(576, 8), nn.Hardswish(), nn.Dropout(), nn.Linear(8, 3)]),
        (tv.convnext_tiny, [nn.Flatten(), nn.Linear(768, 3)]),
    ],
)
def test_a_replaced_sequential_classifier(create_model, layers, save_checkpoint):
    module = replace_modules(create_model(), classifier=nn.Sequential(*layers))
    assert len(find_matching_names(save_checkpoint(module), module)) == 1


@slow
@pytest.mark.parametrize("has_maxpool", [True, False])
def test_the_cifar_resnet(has_maxpool, save_checkpoint):
    module = replace_modules(tv.resnet18(num_classes=10), conv1=nn.Conv2d(3, 64, 3, 1, 1, bias=False))
    if not has_maxpool:
        module.maxpool = nn.Identity()
    path = save_checkpoint(module)
    name = f"torchvision/resnet18+stride1+{'maxpool' if has_maxpool else 'no_maxpool'}"
    with pytest.raises(models.AmbiguousCheckpoint) as error:
        models.load(path)
    assert name in str(error.value)
    loaded = models.load(path, architecture=name)
    assert_same_output(loaded, module, 32)
    assert (loaded.pretrained_cfg["input_size"], loaded.pretrained_cfg["crop_pct"]) == ((3, 32, 32), 1)

    renamed = {
        key.replace("downsample", "shortcut").replace("fc.", "linear."): value
        for key, value in module.state_dict().items()
    }
    torch.save({"net": renamed, "acc": 95.0}, path)
    assert_same_output(models.load(path, architecture=name), module, 32)


@slow
def test_a_removed_maxpool_is_offered_on_evidence(save_checkpoint):
    module = replace_modules(tv.resnet18(num_classes=3), maxpool=nn.Identity())
    path = save_checkpoint(module)
    assert_same_output(models.load(path, architecture="torchvision/resnet18+no_maxpool"), module)

    state = module.state_dict()
    torch.save({"model": state, "config": {"image_size": 64}}, path)
    assert find_matching_names(path, module, include_alternatives=True) == ["torchvision/resnet18+no_maxpool"]

    del state._metadata["maxpool"]
    torch.save(state, path)
    assert find_matching_names(path, module) == ["torchvision/resnet18+no_maxpool"]


class MaxAveragePool(nn.Module):
    def forward(self, features):
        return torch.cat([features.amax((2, 3)), features.mean((2, 3))], 1)


@pytest.mark.parametrize(
    ("create_model", "suffix"),
    [
        (lambda: randomised(timm.create_model("test_resnet", global_pool="catavgmax")), "avg_max_pool"),
        (lambda: create_tiny_resnet(global_pool=MaxAveragePool(), fc=nn.Linear(192, 3)), "max_avg_pool"),
        (lambda: create_tiny_resnet(global_pool=nn.Flatten(), fc=nn.Linear(96 * 9, 3)), "flatten3x3"),
    ],
)
def test_the_head_width_shows_a_changed_pooling(create_model, suffix, save_checkpoint):
    module = create_model()
    path = save_checkpoint(module)
    assert f"test_resnet+{suffix}" in [fit.name for fit in models.fits(models.read_checkpoint(path), "test_resnet")]
    loaded = models.load(path, architecture=f"test_resnet+{suffix}")
    assert_same_output(loaded, module, loaded.pretrained_cfg["input_size"][-1])


@slow
@pytest.mark.parametrize(
    "create_model",
    [
        lambda: replace_modules(tv.resnet18(), conv1=nn.Conv2d(3, 64, 7, 2, 3)),
        lambda: timm.create_model("vit_tiny_patch16_224", img_size=64, patch_size=8, num_classes=3),
        lambda: timm.create_model("vit_tiny_patch16_224", img_size=64, global_pool="avg", num_classes=3),
        lambda: timm.create_model("deit_tiny_distilled_patch16_224", img_size=64, num_classes=0),
        lambda: timm.create_model("vit_tiny_r_s16_p8_224", img_size=64, num_classes=3),
    ],
)
def test_changes_that_the_weights_determine_need_no_question(create_model, save_checkpoint):
    module = create_model()
    assert_same_output(models.load(save_checkpoint(module)), module)


@pytest.mark.parametrize(
    ("create_model", "architecture"),
    [
        (lambda: timm.create_model("test_resnet", num_classes=0), "test_resnet"),
        (lambda: timm.create_model("test_convnext", num_classes=0), "test_convnext"),
        pytest.param(lambda: replace_modules(tv.resnet18(), fc=nn.Identity()), None, marks=slow),
        pytest.param(lambda: replace_modules(tv.mobilenet_v3_small(), classifier=nn.Identity()), None, marks=slow),
    ],
)
def test_a_checkpoint_without_a_head_is_a_backbone(create_model, architecture, save_checkpoint):
    module = create_model()
    loaded = models.load(save_checkpoint(module), architecture=architecture)
    assert_same_output(loaded, module)
    assert (loaded.pretrained_cfg["head"], loaded.pretrained_cfg["label_names"]) == ("embedding", [])


@slow
def test_a_self_supervised_architecture_is_found_with_a_new_classifier(save_checkpoint):
    module = timm.create_model("vit_small_patch14_dinov2", num_classes=3, img_size=56)
    loaded = models.load(save_checkpoint(module))
    assert_same_output(loaded, module, 56)
    assert "head" not in loaded.pretrained_cfg


def test_a_classifier_beside_the_backbone_is_attached_and_other_layers_are_listed(save_checkpoint):
    backbone = randomised(timm.create_model("test_resnet", num_classes=0))
    module = nn.Sequential(OrderedDict(backbone=backbone, head=nn.Linear(96, 3)))
    assert_same_output(models.load(save_checkpoint(module), architecture="test_resnet"), module)

    module.register_buffer("temperature", torch.tensor(2.0))
    with pytest.raises(ValueError, match=r"Extra: temperature \(outside backbone\)"):
        models.load(save_checkpoint(module), architecture="test_resnet")
    module = nn.Sequential(OrderedDict(backbone=backbone, projector=nn.Linear(96, 8)))
    with pytest.raises(ValueError, match=r"Extra: projector\.weight"):
        models.load(save_checkpoint(module), architecture="test_resnet")


def test_loss_and_metric_buffers_are_ignored(save_checkpoint):
    model = create_tiny_resnet()
    wrapper = nn.ModuleDict({"net": model, "ce": nn.CrossEntropyLoss(torch.ones(1000))})
    wrapper["loss_fn"] = nn.BCEWithLogitsLoss(pos_weight=torch.ones(1000))
    wrapper["val_accuracy"] = nn.Module()
    wrapper["val_accuracy"].register_buffer("confmat", torch.zeros(3, 3, dtype=torch.long))
    assert_same_output(models.load(save_checkpoint(wrapper), architecture="test_resnet"), model)

    model.criterion = nn.CrossEntropyLoss(torch.ones(1000))
    assert_same_output(models.load(save_checkpoint(model), architecture="test_resnet"), model)


REPARAMETRIZATIONS = [
    nn.utils.weight_norm,
    lambda layer: nn.utils.weight_norm(layer, dim=None),
    nn.utils.spectral_norm,
    lambda layer: parametrizations.weight_norm(layer, dim=1),
    parametrizations.spectral_norm,
    lambda layer: prune.l1_unstructured(layer, "weight", 0.4),
]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("reparametrize", REPARAMETRIZATIONS)
def test_reparametrized_weights_load_and_reinitialize(reparametrize, save_checkpoint):
    torch.manual_seed(1)  # `models.untrained` uses seed 0.
    module = timm.create_model("test_resnet", num_classes=3)
    for layer in (module.conv1[0], module.layer2[0].conv1, module.fc):
        reparametrize(layer)
    module(torch.randn(2, 3, 32, 32))  # Runs spectral norm's power iteration.
    for parameter in module.parameters():
        parameter.data.mul_(torch.rand_like(parameter) + 0.5)
    assert_same_output(models.load(save_checkpoint(module), architecture="test_resnet"), module)

    module(torch.randn(2, 3, 32, 32))  # Leaves non-leaf `weight` attributes.
    trained_weight = module.fc.weight.detach().clone()
    untrained = models.untrained(module)
    assert untrained(torch.randn(2, 3, 32, 32)).isfinite().all()
    assert F.cosine_similarity(untrained.fc.weight.flatten(), trained_weight.flatten(), 0).abs() < 0.3
    assert torch.equal(module.fc.weight, trained_weight)


def test_another_parametrization_is_rejected_by_its_cause(save_checkpoint):
    module = create_tiny_resnet()
    parametrizations.orthogonal(module.fc)
    with pytest.raises(ValueError, match=r"fc\.weight is stored through a parametrization"):
        models.load(save_checkpoint(module))


def create_resnet_children():
    return [*list(tv.resnet18().children())[:-1], nn.Flatten()]


@slow
@pytest.mark.parametrize(
    ("create", "architecture"),
    [
        (lambda: nn.Sequential(*create_resnet_children(), nn.Linear(512, 5)), None),
        (
            lambda: nn.Sequential(
                OrderedDict(features=nn.Sequential(*create_resnet_children()), classifier=nn.Linear(512, 5))
            ),
            None,
        ),
        (
            lambda: nn.Sequential(OrderedDict(model=tv.resnet18(), relu=nn.ReLU(), fc=nn.Linear(1000, 5))),
            "torchvision/resnet18+relu",
        ),
        (
            lambda: nn.Sequential(OrderedDict(model=tv.resnet18(), fc=nn.Linear(1000, 5))),
            "torchvision/resnet18+no_activation",
        ),
    ],
)
def test_transfer_learning_wrappers(save_checkpoint, create, architecture):
    module = randomised(create())
    images = torch.randn(1, 3, 64, 64)
    assert_close(models.load(save_checkpoint(module), architecture=architecture)(images), module(images))
