import pytest
import torch
from scipy.ndimage import affine_transform, gaussian_filter
from torch import nn
from torch.testing import assert_close

import viz
from viz.network import tuned
from viz.synthesis import excite

from .networks import error, randomised


def responses(net, images, units):
    values = net.activations(images, {unit.layer for unit in units})
    return torch.stack([viz.score(values[unit.layer], unit) for unit in units], 1)


@pytest.mark.parametrize("preset", [viz.Modern(), viz.Classic()])
@pytest.mark.usefixtures("float32")
def test_each_picture_of_a_batch_is_the_one_made_alone(resnet, preset):
    targets = [viz.Unit("4", 3), 2, viz.Unit("5", 1)]
    batch = viz.maximize(resnet, targets, preset=preset, steps=8).result()
    alone = viz.maximize(resnet, targets[0], preset=preset, steps=8).result()
    assert batch.shape == (3, 3, 32, 32) and error(batch[0] - 0.5, alone - 0.5) < 0.05
    assert error(batch[2] - 0.5, alone - 0.5) > 0.5


def test_channels_scored_in_one_go_equal_each_scored_alone():
    net, images = viz.Network(Asleep(), size=16, mean=0.5, std=0.25), torch.rand(3, 3, 16, 16)
    units = [viz.Unit("cat", channel) for channel in (4, 2, 3)]
    layers, respond = excite.response(net, units)
    values = {name: value.to(net.device) for name, value in net.activations(images, layers).items()}
    for n, (unit, found) in enumerate(zip(units, respond(values), strict=True)):
        before = values["b"][n, unit.channel - 2]
        assert_close(found, before.relu().mean() + 0.1 * (before.clamp(max=0).mean() + before.max().clamp(max=0)))
    assert excite.kind(net.layers, units[0]) == excite.kind(net.layers, units[1])
    assert excite.kind(net.layers, units[0]) != excite.kind(net.layers, viz.Unit("cat", 1)), "it has another source"


def test_a_linear_unit_is_maximised_by_its_own_weights():
    module = randomised(nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 2)))
    bare = viz.Classic(l2=0, blur=0, small_values=0, small_gradients=0, jitter=0)
    picture = viz.maximize(viz.Network(module, size=8, mean=0, std=1), 1, preset=bare, steps=4)
    weights = module[1].weight[1].view(3, 8, 8)
    assert error(picture.result() - picture.start, 3 * 0.03 * weights / weights.abs().mean()) < 0.01


class Asleep(nn.Module):
    """Grey leaves every ReLU inactive."""

    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Conv2d(3, 2, 3), nn.Conv2d(3, 3, 3)
        for conv in (self.a, self.b):
            nn.init.normal_(conv.weight)
            nn.init.constant_(conv.bias, -8)

    def forward(self, x):
        both = torch.cat([self.a(x).relu(), self.b(x).relu()], 1)
        return nn.functional.max_pool2d(both, 7).flatten(1)


def test_a_unit_behind_an_inactive_relu_wakes_up():
    net = viz.Network(Asleep(), size=16, mean=0.5, std=0.25)
    assert excite.before_activation(net.layers, viz.Unit("flatten", 13)) == viz.Unit("b", 1)
    units = [viz.Unit("relu", 1), viz.Unit("cat", 4, (6, 6)), viz.Unit("max_pool2d", 2), viz.Unit("flatten", 13)]
    run = viz.maximize(net, units, steps=80)
    assert not responses(net, run.start, units).any()
    assert responses(net, run.result(), units).diagonal().min() > 0.5


def test_diversity_makes_variants_less_alike(resnet):
    def likeness(weight):
        pictures = viz.maximize(resnet, viz.Unit("4", 2), variants=3, diversity_weight=weight, steps=60).result()
        rows = resnet.activations(pictures, ["4"])["4"].flatten(2)
        grams = (rows @ rows.mT).flatten(1)
        return float(torch.cosine_similarity(grams, grams.roll(1, 0)).mean())

    assert likeness(100) < likeness(0) - 0.1


def test_the_classic_regularisers_follow_their_formulas():
    off = {"l2": 0, "blur": 0, "small_values": 0, "small_gradients": 0}
    images, gradient = torch.rand(2, 3, 20, 30), torch.randn(2, 3, 20, 30)

    def tidied(step=4, **one):
        return viz.Classic(**off | one)(images, gradient, torch.tensor([step])) - 0.5

    x = images - 0.5
    assert_close(tidied(l2=0.25), 0.75 * x)
    assert_close(tidied(5, blur=1), x)
    blurred = torch.from_numpy(gaussian_filter(x.numpy(), (0, 0, 1, 1)))
    assert_close(tidied(blur=1)[..., 5:-5, 5:-5], blurred[..., 5:-5, 5:-5], atol=1e-4, rtol=0)
    for name, measure in {"small_values": x.norm(dim=1), "small_gradients": (x * gradient).sum(1).abs()}.items():
        kept = measure > measure.flatten(1).quantile(0.3, 1).view(2, 1, 1)
        assert_close(tidied(**{name: 0.3}), x * kept[:, None])


@pytest.mark.parametrize("seed", range(4))
def test_transforms_equal_scipy(seed):
    random = torch.Generator().manual_seed(seed)
    image, dice = torch.rand(21, 34, generator=random), 2 * torch.rand(8, generator=random) - 1
    angle, span = dice[1] * torch.pi / 9, 2 ** -dice[0]
    matrix = span * torch.tensor([[angle.cos(), angle.sin()], [-angle.sin(), angle.cos()]])
    middle = torch.tensor([10, 16.5])
    expected = affine_transform(image, matrix, middle - matrix @ middle + 3 * dice[2:4], order=1, mode="reflect")
    assert error(viz.Affine(3, (0.5, 2), 20)(image[None, None], dice)[0, 0], torch.from_numpy(expected)) < 1e-4
    expected = affine_transform(image, torch.eye(2), (6 * dice[2:4]).round(), order=0, mode="mirror")
    assert_close(viz.Jitter(6)(image[None, None], dice)[0, 0], torch.from_numpy(expected))
    rolled = image.roll((-6 * dice[2:4]).round().int().tolist(), (0, 1))
    assert torch.equal(viz.Jitter(6, wrap=True)(image[None, None], dice)[0, 0], rolled)


@pytest.mark.slow
def test_a_fixed_size_network_with_one_channel_takes_any_size():
    import models

    net = viz.Network(models.load("lenet5"))
    pictures = viz.maximize(net, [0, 7], size=64, steps=40).result()
    assert net.logits(viz.resize(pictures, (32, 32))).argmax(1).tolist() == [0, 7]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"targets": []}, "at least one"), ({"targets": 9}, "0 to 4"), ({"targets": "cat"}, "whole number"),
     ({"targets": viz.Unit("4", 99)}, "channel"), ({"size": 9000}, "at most"), ({"variants": 0}, "variants"),
     ({"preset": viz.Modern(rate=-1)}, "rate"), ({"preset": viz.Classic(l2=2)}, "shares"), ({"seed": None}, "seed")],
)  # fmt: skip
def test_bad_arguments_are_named(resnet, options, message):
    with pytest.raises(ValueError, match=message):
        viz.maximize(resnet, **{"targets": 1} | options)


@pytest.mark.slow
def test_a_maximised_channel_responds_more_than_to_any_sample(pretrained):
    net = pretrained("resnet18")[1]
    units = [viz.Unit("layer1", 9), viz.Unit("layer2", 40), viz.Unit("layer3", 5), viz.Unit("layer4", 300)]
    photos = [net.prepare(viz.sample(key)) for key, sample in viz.SAMPLES.items() if sample.kind != "painting"]
    made = responses(net, viz.maximize(net, units, steps=64).result(), units).diagonal()
    assert (made > responses(net, torch.stack(photos), units).amax(0)).all()


@pytest.mark.slow
def test_a_faint_unit_keeps_16_bits(pretrained, monkeypatch, caplog):
    """At the start, this one's score is 3% off in bfloat16."""
    halved = (tuned.fold_batch_norm, tuned.channels_last, tuned.Halved(torch.bfloat16))
    monkeypatch.setattr("viz.synthesis.run.descent_tunings", lambda device: [halved])
    viz.maximize(pretrained("resnet18")[1], viz.Unit("layer3", 1), steps=1).result()
    assert "disagrees" not in caplog.text


@pytest.mark.slow
def test_class_pictures_are_recognised_by_another_network(pretrained):
    classes = list(range(7, 1000, 100))
    pictures = viz.maximize(pretrained("resnet18")[1], classes, steps=64).result()
    top_five = pretrained("vgg16")[1].logits(pictures).topk(5).indices
    assert (top_five == torch.tensor(classes)[:, None]).sum() >= 5
