"""Users' modules: which output is read, what it means, and which modules are refused."""

import threading
from collections import OrderedDict, namedtuple
from dataclasses import dataclass

import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close

import viz

from .networks import error, randomised

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
Pair = namedtuple("Pair", "embedding scores")


@dataclass
class Result:
    hidden: torch.Tensor
    prediction: torch.Tensor


class Model(nn.Module):
    """A small classifier whose `forward` returns `finish(self, maps, features)`."""

    def __init__(self, finish=lambda model, maps, features: model.head(features)):
        super().__init__()
        self.side_convolution = nn.Conv2d(8, 6, 3, 2)
        self.head = nn.Linear(8, 5)
        self.other_head = nn.Linear(8, 3)
        self.projection = nn.Linear(8, 8)
        self.convolution = nn.Conv2d(3, 8, 3, 2)
        self.activation = nn.ReLU()
        self.finish = finish
        randomised(self)

    def forward(self, images):
        maps = self.activation(self.convolution(images))
        return self.finish(self, maps, maps.mean((2, 3)))


def wrap(module, **arguments):
    return viz.Network(module, **{"size": 16, "mean": 0, "std": 1, "device": "cpu"} | arguments)


def assert_same_logits_and_gradient(net, reference):
    for batch_size in (1, 3):
        images = torch.rand(batch_size, 3, 16, 16, requires_grad=True)
        expected = reference(images)
        assert_close(net.logits(images.detach()), expected)
    (gradient,) = torch.autograd.grad(expected[0, 1], images)
    assert error(viz.saliency(net, images[0].detach(), 1), gradient[0]) < 1e-4


def compute_without_gradient(model, maps, features):
    with torch.no_grad():
        features = maps.mean((2, 3))
    return model.head(features)


def compute_with_autocast(model, maps, features):
    with torch.autocast("cpu"):
        return model.head(features).float()


EQUIVALENT_OUTPUTS = {
    "features first": lambda model, maps, features: (features, model.head(features)),
    "nested maps": lambda model, maps, features: ([maps, features], None, model.head(features)),
    "named tuple": lambda model, maps, features: Pair(model.projection(features), model.head(features)),
    "dataclass": lambda model, maps, features: Result(maps, model.head(features)),
    "auxiliary": lambda model, maps, features: {"aux": model.other_head(features), "main": model.head(features)},
    "logits key": lambda model, maps, features: {"age": model.other_head(features), "logits": model.head(features)},
    "with boxes": lambda model, maps, features: {"bbox": model.other_head(features), "class": model.head(features)},
    "with softmax": lambda model, maps, features: ((z := model.head(features)).softmax(1), z, z.argmax(1)),
    "normalized": lambda model, maps, features: (F.normalize(model.projection(features)), model.head(features)),
    "log_softmax": lambda model, maps, features: F.log_softmax(model.head(features), 1),
    "log of softmax": lambda model, maps, features: model.head(features).softmax(1).log(),
    "softmax, reshape": lambda model, maps, features: model.head(features)[..., None, None].softmax(1).flatten(1),
    "1 × 1 map": lambda model, maps, features: model.head(features)[..., None, None],
    "inner squeeze": lambda model, maps, features: model.head(F.adaptive_avg_pool2d(maps, 1).squeeze()).log_softmax(1),
    "last squeeze": lambda model, maps, features: model.head(features).squeeze(0),
    "detach": lambda model, maps, features: model.head(features.detach()),
    "data": lambda model, maps, features: model.head(features.data),
    "autocast": compute_with_autocast,
    "no_grad": compute_without_gradient,
}


@pytest.mark.parametrize("name", EQUIVALENT_OUTPUTS)
def test_logits_are_found(name):
    net = wrap(Model(EQUIVALENT_OUTPUTS[name]))
    assert (net.head, len(net.labels), net.has_class_names) == ("softmax", 5, False)
    assert_same_logits_and_gradient(net, Model())
    assert viz.feature_layer(net.layers) in ("mean", "mean_2", "squeeze")


def test_logits_are_computed_from_a_returned_projection():
    module = Model(lambda model, maps, features: (hidden := model.projection(features), model.head(hidden.tanh())))
    assert_same_logits_and_gradient(wrap(module), lambda images: module(images)[1])


def test_two_heads_need_a_choice_or_labels():
    module = Model(lambda model, maps, features: (model.other_head(features), model.head(features)))
    with pytest.raises(ValueError, match=r"0 of shape \(1, 3\), 1 of shape \(1, 5\).*output="):
        wrap(module)
    with pytest.raises(ValueError, match="`output` is 'age'"):
        wrap(module, output="age")
    for arguments in ({"output": 1}, {"output": "1"}, {"output": -1}, {"labels": list("abcde")}):
        assert_same_logits_and_gradient(wrap(module, **arguments), Model())


def test_logits_that_a_decoder_reads_are_not_taken_for_features():
    module = Model(lambda model, maps, x: (logits := model.head(x), F.linear(logits, torch.ones(48, 5)).sigmoid()))
    with pytest.raises(ValueError, match="output="):
        wrap(module)


def test_averaged_probabilities_get_no_second_softmax():
    module = Model(lambda model, maps, x: (model.head(x).softmax(1) + model.head(model.projection(x)).softmax(1)) / 2)
    net = wrap(module)
    images = torch.rand(2, 3, 16, 16)
    assert_close(net.probabilities(net.logits(images)), module(images))


def test_default_layers_are_ancestors_of_the_output():
    def finish(model, maps, features):
        return {
            "logits": model.head(features),
            "aux": model.other_head(F.pad(model.side_convolution(maps).relu().mean((2, 3)), (0, 2))),
        }

    net = wrap(Model(finish))
    plain = wrap(Model())
    x = torch.rand(3, 16, 16)
    assert "side_convolution" in net.layers
    for get_default in (viz.stage_layers, viz.style_layers, viz.content_layer, viz.dream_layer, viz.feature_layer):
        assert get_default(net.layers) == get_default(plain.layers)
    for target in range(5):
        assert_close(viz.grad_cam(net, x, target), viz.grad_cam(plain, x, target))


def create_headless_resnet():
    module = timm.create_model("test_resnet")
    module.fc = nn.Identity()
    return module


BACKBONES = {
    "pooled": lambda: Model(lambda model, maps, features: features),
    "normalized projection": lambda: Model(lambda model, maps, features: F.normalize(model.projection(features))),
    "named projection": lambda: Model(lambda model, maps, features: {"image_embeds": model.projection(features)}),
    "identity head": create_headless_resnet,
    "class token": lambda: timm.create_model("test_vit", num_classes=0, img_size=32),
    "attention pooling": lambda: timm.create_model("test_vit", num_classes=0, img_size=32, global_pool="map"),
    "CLIP": lambda: timm.create_model("vit_base_patch32_clip_224.openai", img_size=32, depth=1, embed_dim=24),
}


@pytest.mark.parametrize("name", BACKBONES)
def test_a_backbone_has_no_classes_and_its_features_are_its_output(name):
    module = BACKBONES[name]().eval()
    net = wrap(module, size=32)
    images = torch.rand(2, 3, 32, 32)
    layer = viz.feature_layer(net.layers)
    assert (net.head, net.labels) == ("embedding", [])
    expected = module(images)["image_embeds"] if name == "named projection" else module(images)
    assert_close(net.activations(images, [layer])[layer], expected, atol=1e-4, rtol=1e-4)


def test_labels_or_head_declare_a_classifier():
    module = Model(lambda model, maps, features: model.head(features).relu())
    assert wrap(module, labels=list("abcde")).head == wrap(module, head="softmax").head == "softmax"


@pytest.mark.parametrize(
    ("finish", "head", "cause"),
    [
        (lambda model, maps, features: features, None, "backbone"),
        (lambda model, maps, features: maps, None, "backbone"),
        (lambda model, maps, features: model.head(features), "regression", "regression"),
        (lambda model, maps, features: {"out": F.interpolate(model.side_convolution(maps), 16)}, None, "segmentation"),
    ],
)
def test_class_techniques_refuse_other_outputs(finish, head, cause):
    net = wrap(Model(finish), head=head)
    x = torch.rand(3, 16, 16)
    for technique in (
        viz.saliency,
        viz.grad_cam,
        viz.smoothgrad,
        viz.integrated_gradients,
        viz.guided_backprop,
        viz.occlusion,
        viz.fool,
        viz.gradient_sizes,
    ):
        with pytest.raises(viz.NoClassesError, match=cause):
            technique(net, x, 1)
    with pytest.raises(viz.NoClassesError, match=cause):
        viz.maximize(net, 1)
    with pytest.raises(viz.NoClassesError, match=cause):
        net.probabilities(net.logits(x[None]))
    assert viz.saliency(net, x, viz.Unit("convolution", 1)).any()


@pytest.mark.slow
def test_torchvision_segmenters_and_detectors_are_recognized():
    segmenter = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    assert wrap(segmenter, size=64).head == "segmentation"
    detector = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=3)
    with pytest.raises(ValueError, match="detector"):
        wrap(detector, size=64)


class Transformer(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        torch.manual_seed(0)
        self.batch_first = batch_first
        self.embedding = nn.Conv2d(3, 8, 4, 4)
        self.class_token = nn.Parameter(torch.randn(1, 1, 8))
        self.blocks = nn.Sequential(
            *(nn.TransformerEncoderLayer(8, 2, 16, batch_first=batch_first, norm_first=True) for _ in range(3))
        )
        self.head = nn.Linear(8, 5)

    def forward(self, images):
        patches = self.embedding(images).flatten(2)
        if self.batch_first:
            return self.head(self.blocks(torch.cat([self.class_token.expand(len(images), 1, 8), patches.mT], 1))[:, 0])
        tokens = torch.cat([self.class_token.expand(1, len(images), 8), patches.permute(2, 0, 1)])
        return self.head(self.blocks(tokens)[0])


def test_sequence_first_tokens_equal_batch_first_ones():
    actual, expected = (wrap(Transformer(batch_first)) for batch_first in (False, True))
    images = torch.rand(3, 3, 16, 16)
    assert viz.stage_layers(actual.layers) == viz.stage_layers(expected.layers)
    assert_close(actual.activations(images, ["blocks.1"]), expected.activations(images, ["blocks.1"]))
    assert_close(*(viz.switched_off(net, "blocks.0", 2).logits(images) for net in (actual, expected)))
    assert_close(viz.attention_rollout(actual, images[0]), viz.attention_rollout(expected, images[0]))
    maps = [torch.stack([viz.grad_cam(net, images[0], target) for target in range(5)]) for net in (actual, expected)]
    assert maps[1].any() and error(*maps) < 1e-4


class StatisticsLogger:
    def __init__(self):
        self.lock = threading.Lock()
        self.means = []

    def record(self, module, inputs, output):
        self.means.append(output.mean().item())


def store_activation(module):
    module.activation.register_forward_hook(lambda layer, inputs, output: setattr(layer, "stored", output))


def capture_gradient(layer, inputs, output):
    output.register_hook(lambda gradient: None)
    output.retain_grad()


MODIFICATIONS = {
    "weight_norm": lambda module: nn.utils.weight_norm(module.convolution),
    "spectral_norm": lambda module: nn.utils.spectral_norm(module.convolution),
    "parametrized": lambda module: parametrizations.spectral_norm(parametrizations.weight_norm(module.convolution)),
    "pruned": lambda module: prune.l1_unstructured(module.convolution, "weight", 0.4),
    "stored activation": store_activation,
    "logging hook": lambda module: module.activation.register_forward_hook(StatisticsLogger().record),
    "modifying hook": lambda module: module.activation.register_forward_hook(lambda layer, inputs, output: output * 2),
    "gradient hook": lambda module: module.activation.register_forward_hook(capture_gradient),
    "backward hook": lambda module: module.activation.register_full_backward_hook(lambda *arguments: None),
}


@pytest.mark.parametrize("name", MODIFICATIONS)
def test_everyday_modifications_work(name):
    module = Model()
    MODIFICATIONS[name](module)
    module.eval()(torch.rand(1, 3, 16, 16))
    assert_same_logits_and_gradient(wrap(module), module)


@pytest.mark.slow
def test_compiled_and_parallel_modules_work():
    assert_same_logits_and_gradient(wrap(torch.compile(Model())), Model())
    module = Model()
    module.pretrained_cfg = {"input_size": (3, 16, 16), "mean": (0, 0, 0), "std": (1, 1, 1)}
    assert_same_logits_and_gradient(viz.Network(nn.DataParallel(module), device="cpu"), Model())


class Perceptron(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(64, 5)

    def forward(self, images):
        return self.head(images.view(-1, 64))


def test_surplus_channels_or_pixels_do_not_become_rows():
    module = Perceptron()
    net = wrap(module, size=8)
    images = torch.rand(2, 1, 8, 8)
    assert_close(net.logits(images.expand(-1, 3, -1, -1)), module(images))
    with pytest.raises(ValueError, match="4 rows for 1 images"):
        net.logits(torch.rand(1, 3, 16, 16))
    with pytest.raises(ValueError, match="size="):
        wrap(module, size=16)


class Conditional(nn.Module):
    def forward(self, images, age, scale=1):
        return images * age


def create_stack(**layers):
    return nn.Sequential(
        OrderedDict(**layers, pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), head=nn.Linear(8, 5))
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("create", "cause"),
    [
        (lambda: torch.jit.trace(Model(), torch.rand(1, 3, 16, 16)), "TorchScript"),
        (lambda: create_stack(stem=torch.jit.script(nn.Conv2d(3, 8, 3))), "`stem` is TorchScript"),
        (lambda: torch.ao.quantization.quantize_dynamic(create_stack(stem=nn.Conv2d(3, 8, 3))), "`head` is quantized"),
        (lambda: torch.export.export(Model(), (torch.rand(1, 3, 16, 16),)).module(), "torch.export"),
        (Conditional, r"2 inputs \(images, age\)"),
        (lambda: nn.Sequential(Conditional()), "argument: 'age'"),
        (lambda: create_stack(stem=nn.Conv2d(4, 8, 3)), "takes 4 channels"),
        (lambda: "model.onnx", "ONNX"),
        (lambda: Model(lambda model, maps, features: model.head(features).argmax(1)), "class indices"),
        (lambda: Model(lambda model, maps, x: model.head(x + torch.tensor(x.numpy()))), "NumPy"),
    ],
)
def test_a_refusal_names_the_cause(create, cause):
    with pytest.raises(ValueError, match=cause):
        wrap(create())
