"""DeepDream, inversion and textures; and what every recipe promises."""

import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio
from torch.testing import assert_close

import viz
from viz.network.padding import Padded

from .networks import error

PHOTO = viz.resize(viz.sample("coffee"), (48, 72))
RECIPES = {
    "modern": lambda net, **options: viz.maximize(net, [1, viz.Unit("relu2_1", 3)], **options),
    "classic": lambda net, **options: viz.maximize(net, 1, preset=viz.Classic(), variants=2, **options),
    "dream": lambda net, **options: viz.dream(net, PHOTO, "relu3_1", **options),
    "guided": lambda net, **options: viz.dream(net, PHOTO, "relu3_1", guide=PHOTO.flip(0), **options),
    "invert": lambda net, **options: viz.invert(net, PHOTO, "fc7", **options),
    "strip": lambda net, **options: viz.invert(net, PHOTO, ["relu1_2", "relu5_1"], **options),
    "texture": lambda net, **options: viz.texture(net, PHOTO, 48, tile=True, **options),
}
EACH = pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)


@EACH
def test_a_seed_repeats_and_a_paused_run_equals_an_unbroken_one(vgg, recipe):
    state = torch.get_rng_state()
    unbroken, paused = recipe(vgg, steps=12, seed=3).result(), recipe(vgg, steps=12, seed=3)
    while not paused.done:
        next(iter(paused))
    assert torch.equal(paused.image, unbroken) and torch.equal(torch.get_rng_state(), state)
    assert not torch.equal(recipe(vgg, steps=12, seed=4).result(), unbroken)
    paused.restart()
    assert torch.equal(paused.result(), unbroken)


@EACH
def test_recipes_work_in_inference_mode_and_stay_in_range(vgg, recipe):
    with torch.inference_mode():
        run = recipe(vgg, steps=8)
        picture = run.result()
    assert run.problem is None and 0 <= picture.min() < picture.max() <= 1
    assert error(picture, run.start) > 1e-3


def features(net, image, layer):
    return net.activations(image[None], [layer])[layer][0]


def test_a_dream_amplifies_what_it_is_asked_to(vgg):
    def gain(**options):
        after = features(vgg, viz.dream(vgg, PHOTO, "relu3_1", **options).result(), "relu3_1")
        return (after - features(vgg, PHOTO, "relu3_1")).mean((1, 2))

    assert gain().mean() > 0
    first, second = gain(channels=[2]), gain(channels=[5, 9])
    assert first[2] > max(0, second[2]) and second[[5, 9]].sum() > max(0, first[[5, 9]].sum())


@pytest.mark.slow
def test_a_guided_dream_resembles_its_guide(pretrained):
    net, photo = pretrained("resnet18")[1], viz.resize(PHOTO, (96, 144))
    guides = [viz.resize(viz.sample(name), (128, 128)) for name in ("flower", "brick")]

    def match(image, guide):
        ours, theirs = (features(net, x, "layer2").flatten(1) for x in (image, guide))
        return ((ours / ours.norm(dim=0)).T @ (theirs / theirs.norm(dim=0))).amax(1).mean()

    dreams = [viz.dream(net, photo, "layer2", guide=guide, steps=30).result() for guide in guides]
    assert match(dreams[0], guides[0]) > match(dreams[1], guides[0])
    assert match(dreams[1], guides[1]) > match(dreams[0], guides[1])


def test_strength_bounds_a_dream_in_both_directions(vgg):
    run, distances = viz.dream(vgg, PHOTO, "relu3_1", octaves=20, steps=30), []
    for strength in (1, 0.2, 2):
        run.tune(strength=strength)
        distances.append(float((run.result() - PHOTO).square().mean().sqrt()))
        assert run.image.shape == PHOTO.shape and distances[-1] <= 0.15 * strength + 1e-4
    assert distances[1] < distances[0] < distances[2]


def test_an_inversion_reports_the_stock_networks_error(vgg):
    run = viz.invert(vgg, PHOTO, "relu1_2", tv_weight=0, steps=80)
    picture = run.result()
    measured = error(features(vgg, picture, "relu1_2"), features(vgg, PHOTO, "relu1_2")) ** 2
    assert run.losses["content"] == pytest.approx(measured, rel=0.01) and measured < 0.01
    assert viz.psnr(picture, PHOTO) == pytest.approx(peak_signal_noise_ratio(PHOTO.numpy(), picture.numpy()))


def test_a_strip_is_its_runs(vgg):
    strip = viz.invert(vgg, PHOTO, ["relu1_2", "relu3_1"], steps=6)
    assert torch.equal(strip.result()[1], viz.invert(vgg, PHOTO, "relu3_1", steps=6).result())
    flipped = strip.image.flip(0)
    strip.restore(flipped)
    assert torch.equal(strip.runs[0].image, flipped[0]) and strip.done and not strip.reproducible
    strip.tune(tv_weight=9)
    assert [run.settings["tv_weight"] for run in strip.runs] == [9, 9] and (strip.step, strip.steps) == (12, 24)
    assert torch.equal(strip.image[0], strip.runs[0].image) and not strip.done


@pytest.mark.parametrize("network", ["vgg", "resnet"])
def test_a_wrapped_network_has_no_border(network, request):
    net = request.getfixturevalue(network)
    layer, x = net.layers[viz.style_layers(net.layers)[-1]], torch.rand(3, 48, 64)
    net = net.rewritten(Padded("circular"))
    rolled = features(net, x.roll((layer.stride, -2 * layer.stride), (1, 2)), layer.name)
    assert_close(rolled, features(net, x, layer.name).roll((1, -2), (1, 2)), atol=1e-4, rtol=1e-4)


def seam(image):
    """The step across the joins of tiles, against that between any neighbours."""
    joins = torch.cat([image[:, 0] - image[:, -1], image[:, :, 0] - image[:, :, -1]], 1)
    return float(joins.abs().mean() / (image.diff(dim=1).abs().mean() + image.diff(dim=2).abs().mean()) * 2)


def test_neighbours_continue_a_periodic_pattern():
    cell = torch.rand(3, 4, 3)
    made = viz.neighbour_texture(cell.repeat(1, 6, 8), (40, 24), radius=3)[:, 12:, :12]
    assert torch.isin(made, cell).all()
    assert (made[:, 4:] == made[:, :-4]).float().mean() > 0.9


def test_each_pixel_is_its_surroundings_nearest_neighbour():
    sample, r = torch.rand(3, 12, 14), 2
    made = viz.neighbour_texture(sample, (10, 16), radius=r)
    dy, dx = torch.meshgrid(torch.arange(-r, 1), torch.arange(-r, r + 1), indexing="ij")
    weights = torch.exp(-(dy**2 + dx**2) / (2 * r**2)) * ((dy < 0) | (dx < 0))
    windows = sample.unfold(1, r + 1, 1).unfold(2, 2 * r + 1, 1).flatten(1, 2)
    for y, x in torch.cartesian_prod(torch.arange(r, 10), torch.arange(r, 16 - r)):
        distances = ((windows - made[:, None, y - r : y + 1, x - r : x + r + 1]) * weights).square().sum((0, 2, 3))
        assert torch.equal(made[:, y, x], windows[:, distances.argmin(), r, r])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda net: viz.dream(net, PHOTO, "fc7"), "not a map"),
        (lambda net: viz.dream(net, PHOTO, channels=[99]), "channel"),
        (lambda net: viz.dream(net, PHOTO, channels=[1], guide=PHOTO), "not both"),
        (lambda net: viz.dream(net, PHOTO, strength=-1), "strength"),
        (lambda net: viz.dream(net, PHOTO, steps=0), "steps"),
        (lambda net: viz.dream(net, torch.rand(3, 20, 13000)), "at most 12000"),
        (lambda net: viz.invert(net, PHOTO, "pool5", size=16), "need 32 px"),
        (lambda net: viz.invert(net, PHOTO, []), "at least one"),
        (lambda net: viz.texture(net, PHOTO, (64, 15000)), "at most 12000"),
        (lambda net: viz.texture(net, PHOTO, scale=0), "scale"),
        (lambda net: viz.neighbour_texture(PHOTO[:, :9]), "14 px"),
    ],
)
def test_bad_arguments_are_named(vgg, make, message):
    with pytest.raises(ValueError, match=message):
        make(vgg)


@pytest.mark.slow
def test_a_texture_matches_the_gram_matrices_and_a_tile_has_no_seam(pretrained):
    net, sample = pretrained("vgg16")[1], viz.sample("gravel")[:, :128, :160]
    plain, tile = (viz.texture(net, sample, (96, 128), tile=tile, steps=80).result() for tile in (False, True))

    def gram(image, layer):
        rows = features(net, image, layer).flatten(1)
        return rows @ rows.T / rows.shape[1]

    errors = [error(gram(plain, f"relu{n}_1"), gram(sample, f"relu{n}_1")) ** 2 for n in range(1, 6)]
    assert sum(errors) / 5 < 0.05
    assert 0.75 < seam(tile) < 1.25 and seam(tile[:, :60, :80]) > 1.5, "a piece of it does not tile"
    assert_close(plain.mean((1, 2)), sample.mean((1, 2)), atol=0.06, rtol=0)


@pytest.mark.slow
def test_inversion_error_grows_with_depth(pretrained):
    net = pretrained("resnet18")[1]
    x = viz.resize(viz.sample("coffee"), (128, 160))
    pictures = viz.invert(net, x, ["layer1", "layer2", "layer3", "fc"], steps=80).result()
    quality = [viz.psnr(picture, x) for picture in pictures]
    assert quality == sorted(quality, reverse=True) and quality[0] > 20
