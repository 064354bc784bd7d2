"""Every family of network with every technique, on small pictures and untrained weights."""

import pytest
import timm
import torch
import torchvision
from captum.attr import LayerGradCam
from torch import nn
from torch.testing import assert_close

import models
import viz
from viz.gallery.gallery import read
from viz.images.files import from_pil

from .networks import error

FAMILIES = [
    "lenet5", "alexnet", "vgg19", "googlenet", "inception_v3", "resnet34", "resnetv2_50", "resnext50_32x4d",
    "densenet121", "squeezenet1_1", "mobilenetv2_100", "convnext_tiny", "vit_small_patch16_224", "fixed ViT", "Swin",
]  # fmt: skip
WITHOUT_RELUS = {"convnext_tiny", "vit_small_patch16_224", "fixed ViT", "Swin"}


def small_vit():
    model = torchvision.models.VisionTransformer(64, 16, 3, 2, 32, 64, num_classes=7).eval()
    nn.init.normal_(model.heads.head.weight)
    return model


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    torch.manual_seed(0)
    name = request.param
    if name == "fixed ViT":
        module = small_vit()
    elif name == "Swin":
        module = timm.models.SwinTransformer(64, embed_dim=16, depths=(2, 2), num_heads=(2, 2), window_size=4).eval()
    else:
        module = models.load(name, trained=False)
    net = viz.Network(module, size={"lenet5": 32, "inception_v3": 107, "alexnet": 96}.get(name, 64), device="cpu")
    return name, module, net, net.prepare(viz.sample("coffee"))


def falls(run, term="total"):
    losses = [frame.losses[term] for frame in iter(run)]
    return run.problem is None and run.image.isfinite().all() and min(losses[1:]) < losses[0]


def unit(net, x):
    layer = viz.content_layer(net.layers)
    return viz.Unit(layer, int(net.activations(x[None], [layer])[layer][0].mean((1, 2)).argmax()))


def predicts(name, module, net, x):
    mean, std = (torch.tensor(part).view(-1, 1, 1) for part in (net.preprocessing.mean, net.preprocessing.std))
    seen = net.preprocessing.seen(x)[: net.channels]
    return error(net.logits(x[None]), module((seen[None] - mean) / std)) < 1e-4


def has_maps(name, module, net, x):
    layers = [*viz.style_layers(net.layers), *viz.stage_layers(net.layers), viz.dream_layer(net.layers)]
    maps = net.activations(x[None], layers)
    return all(maps[k].shape[1:] == net.layers[k].shape and maps[k].std((2, 3)).max() > 0 for k in layers)


def grad_cam(name, module, net, x):
    return any(viz.grad_cam(net, x, k).std() > 0 for k in net.logits(x[None])[0].topk(3).indices.tolist())


def gradients(name, module, net, x):
    whole = viz.integrated_gradients(net, x, unit(net, x), steps=8)
    return viz.smoothgrad(net, x, 1, samples=2).any() and whole.attribution.any() and whole.difference != 0


def guided(name, module, net, x):
    if name in WITHOUT_RELUS:
        with pytest.raises(ValueError, match="has none"):
            viz.guided_backprop(net, x, 1)
        return True
    return error(viz.guided_backprop(net, x, 1), viz.saliency(net, x, 1)) > 0.01


def occlusion(name, module, net, x):
    half, covered = net.size // 2, x.clone()
    covered[:, :half, :half] = 0
    before, after = net.logits(torch.stack([x, covered]))
    k = int((before - after).abs().argmax())
    return float(viz.occlusion(net, x, k, half, half, "black", "logit")[0, 0]) == pytest.approx(
        float((before - after)[k]), 0.02
    )


def attention(name, module, net, x):
    if "vit" in name.lower():
        return viz.attention(net, x).rollout().shape == (4, 4) and viz.attention_rollout(net, x).std() > 0
    with pytest.raises(ValueError, match="windows" if name == "Swin" else "no attention"):
        viz.attention(net, x)
    return True


def ablation(name, module, net, x):
    chosen = unit(net, x)
    twin = viz.switched_off(net, chosen.layer, chosen.channel)
    maps = twin.activations(x[None], [chosen.layer])[chosen.layer][0]
    return not maps[chosen.channel].any() and maps.any() and not torch.equal(twin.logits(x[None]), net.logits(x[None]))


def structure(name, module, net, x):
    usual, blocked = (next(iter(viz.gradient_sizes(one, x, 1).values())) for one in (net, viz.without_shortcuts(net)))
    plain = name in ("lenet5", "alexnet", "vgg19", "googlenet", "inception_v3", "densenet121", "squeezenet1_1")
    return usual > 0 and (blocked == usual if plain else blocked < usual)


def maximisation(name, module, net, x):
    chosen = viz.Unit(viz.stage_layers(net.layers)[0], 0)  # an untrained network's deep gradients are noise
    run = viz.maximize(net, chosen, steps=8)
    before, after = viz.score(
        net.activations(torch.stack([run.start, run.result()]), [chosen.layer])[chosen.layer], chosen
    )
    return after > before


def wide(net, x):
    return x if net.fixed_size else viz.resize(x, (net.size, net.size * 5 // 4))


def dream(name, module, net, x):
    result = viz.dream(net, wide(net, x), guide=viz.sample("flower")[:, :80, :99], steps=2).result()
    return 0 < (result - wide(net, x)).square().mean().sqrt() < 0.16


def inversion(name, module, net, x):
    return falls(viz.invert(net, x, viz.stage_layers(net.layers)[0], steps=4))


def texture(name, module, net, x):
    return falls(viz.texture(net, viz.sample("gravel")[:, :99, :80], tuple(wide(net, x).shape[1:]), steps=4))


def style(name, module, net, x):
    return falls(viz.stylize(net, wide(net, x), viz.sample("woodcut"), size=wide(net, x).shape[2], steps=8))


def fooling(name, module, net, x):
    return falls(viz.fool(net, x, 1, steps=4))


TECHNIQUES = [
    predicts, has_maps, grad_cam, gradients, guided, occlusion, attention, ablation, structure, maximisation, dream,
    inversion, texture, style, fooling,
]  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("technique", TECHNIQUES)
def test_family_and_technique(family, technique, monkeypatch):
    monkeypatch.setattr("viz.synthesis.run.FRAME_SECONDS", 0)  # a frame for each step
    assert technique(*family)


@pytest.mark.slow
def test_family_indexes_a_collection(family, tmp_path):
    net = family[2]
    for name in ("coffee", "cat"):
        (tmp_path / f"{name}.png").write_bytes(viz.encode(viz.sample(name)))
    gallery = viz.index_folder(net, tmp_path)
    assert error(gallery.features[1], gallery.describe(from_pil(read(net, gallery.paths[1])))) < 1e-3
    layer = viz.stage_layers(net.layers)[0]
    assert viz.top_patches(gallery, layer, 0, 1)[0].value == gallery.peaks(layer, 0)[0].max()


@pytest.mark.slow
@pytest.mark.parametrize("name", models.CATALOGUE)
def test_the_catalogues_totals_are_the_graphs_and_torchvisions(name):
    net, entry = viz.Network(models.blank(name), device="cpu"), models.CATALOGUE[name]
    assert sum(layer.parameters for layer in net.layers.values()) == net.parameters == entry.parameters
    assert sum(layer.multiply_adds for layer in net.layers.values()) / 1e9 == pytest.approx(entry.multiply_adds, 2e-3)
    if name in torchvision.models.list_models():
        meta = torchvision.models.get_model_weights(name)["IMAGENET1K_V1"].meta
        assert entry.multiply_adds == pytest.approx(meta["_ops"], 1e-3)
        assert entry.parameters == meta["num_params"] or name == "inception_v3"  # there it counts the auxiliary head
    fields = {"vgg16": ("pooling", [6, 16, 44, 100, 212]), "alexnet": ("convolution", [11, 51, 99, 131, 163])}
    kind, published = fields.get(name, ("", []))
    assert [layer.receptive_field for layer in net.layers.values() if layer.kind == kind][:5] == published
    if name == "googlenet":
        assert [(head.name, head.reads) for head in net.training_only] == [
            ("aux1", "inception4a.cat"),
            ("aux2", "inception4d.cat"),
        ]
        assert net.layers["conv1.conv"].receptive_field == 7
        first = viz.bottlenecks(net)[0]  # 192 channels into 1 × 1, 3 × 3, 3 × 3 and a pool's 1 × 1
        assert first.without == 28 * 28 * 192 * (64 + 9 * 128 + 9 * 32 + 32)


@pytest.mark.parametrize("options", [{}, {"reg_tokens": 3}, {"class_token": False, "global_pool": "avg"}])
def test_tokens_become_the_grid_of_a_wide_picture(options):
    module = timm.models.VisionTransformer(32, 8, embed_dim=16, depth=2, num_heads=2, dynamic_img_size=True, **options)
    net, x, seen = viz.Network(module, 32, 0, 1, device="cpu"), torch.rand(1, 3, 24, 40), []
    module.eval().blocks[0].register_forward_hook(lambda *call: seen.append(call[2]))
    module(x)
    expected = seen[0][:, module.num_prefix_tokens :].mT.unflatten(2, (3, 5))
    assert_close(net.activations(x, ["blocks.0"])["blocks.0"], expected)


def test_grad_cam_on_tokens_and_rollout_match_hooks():
    module = timm.models.VisionTransformer(32, 8, embed_dim=16, depth=3, num_heads=2, num_classes=4).eval()
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.3)
    net, x, weights = viz.Network(module, 32, 0, 1, device="cpu"), torch.rand(3, 32, 32), []
    for block in module.blocks:
        block.attn.fused_attn = False
        block.attn.attn_drop.register_forward_hook(lambda *call: weights.append(call[2].detach()))
    tokens = []
    module.blocks[2].norm1.register_forward_hook(lambda *call: tokens.append(call[2]))
    (gradient,) = torch.autograd.grad(module(x[None])[0, 2], tokens)
    cam = (gradient[0, 1:].mean(0) * tokens[0][0, 1:]).sum(1).relu().view(1, 1, 4, 4).detach()
    assert cam.any()
    assert_close(viz.grad_cam(net, x, 2), LayerGradCam.interpolate(cam, (32, 32), "bilinear")[0, 0])

    a, b, c = ((w[0].mean(0) + torch.eye(17)) / 2 for w in weights)
    for one in (net, viz.Network(module, 32, 0, 1, device="cpu")):  # fused, and written out
        assert_close(viz.attention(one, x).rollout(), (c @ b @ a)[0, 1:].view(4, 4))
        assert_close(viz.attention(one, x).heads(1, patch=6), weights[1][0, :, 7, 1:].view(2, 4, 4))


def test_a_fixed_size_is_refused_in_a_sentence():
    net = viz.Network(small_vit(), size=64, device="cpu")
    with pytest.raises(ValueError, match="takes 64 × 64 px and not 96 × 64"):
        viz.stylize(net, viz.sample("coffee"), viz.sample("woodcut"), size=96)


class Head(nn.Module):
    def __init__(self, outputs, end):
        super().__init__()
        self.conv, self.fc, self.end = nn.Conv2d(3, 4, 3), nn.Linear(4, outputs), end

    def forward(self, x):
        return self.end(self.fc(self.conv(x).relu().mean((2, 3))))


@pytest.mark.parametrize(
    ("outputs", "end", "options", "expected"),
    [
        (3, lambda z: z.softmax(1), {}, lambda z: z.softmax(1)),
        (3, lambda z: z.log_softmax(1), {}, lambda z: z.softmax(1)),
        (3, lambda z: {"features": z + 1, "logits": z}, {}, lambda z: z.softmax(1)),
        (3, lambda z: (z, z * 2), {"head": "sigmoid"}, torch.sigmoid),
        (3, torch.sigmoid, {}, torch.sigmoid),
        (1, lambda z: z, {}, torch.sigmoid),
        (1, lambda z: z.sigmoid().squeeze(1), {}, torch.sigmoid),
        (1, torch.squeeze, {"labels": ["no", "yes"]}, lambda z: torch.cat([1 - z.sigmoid(), z.sigmoid()], 1)),
    ],
)
def test_heads_give_the_probabilities_that_they_were_trained_for(outputs, end, options, expected):
    module, x = Head(outputs, end), torch.rand(2, 3, 16, 16)
    net = viz.Network(module, 16, 0, 1, device="cpu", **options)
    module.end = expected
    assert_close(net.probabilities(net.logits(x)), module(x))
    drop = module(x[:1]) - module(torch.zeros(1, 3, 16, 16))
    assert_close(viz.occlusion(net, x[0], 0, 16, 16, "black")[0, 0], drop[0, 0])


def test_squeezing_is_torchvisions_resize():
    net, image = viz.Network(Head(2, lambda z: z), 16, crop="squeeze", device="cpu"), viz.sample("coffee")
    assert torch.equal(net.prepare(image), from_pil(torchvision.transforms.Resize((16, 16))(viz.to_pil(image))))
