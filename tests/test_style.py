import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import viz

from .networks import MEAN, STD, error, hooked, small_vgg

PHOTO, STYLE = viz.resize(viz.sample("cat"), (40, 60)), viz.resize(viz.sample("woodcut"), (45, 60))


def objective(module, x, content, style, content_layer, style_layers):
    """The three terms, straight from their definitions, on hooks of the stock module."""
    fx, fc, fs = (hooked(module, (image[None] - MEAN) / STD) for image in (x, content, style))

    def gram(f):
        return torch.einsum("nchw,ndhw->cd", f, f) / f[0, 0].numel()

    def relative(a, b):
        return float(F.mse_loss(a, b) / b.square().mean())

    return {
        "content": relative(fx[content_layer], fc[content_layer]),
        "style": sum(relative(gram(fx[name]), gram(fs[name])) for name in style_layers) / len(style_layers),
        "tv": float(F.mse_loss(x[:, 1:], x[:, :-1]) + F.mse_loss(x[:, :, 1:], x[:, :, :-1])),
    }


@pytest.mark.usefixtures("float32")
def test_a_frames_losses_are_the_objective_of_its_picture(vgg):
    *_, last = viz.stylize(vgg, PHOTO, [STYLE], size=60, steps=15, style_weight=7, tv_weight=2)
    expected = objective(small_vgg(), last.image, PHOTO, STYLE, "18", ["1", "6", "11", "16", "21"])
    expected["total"] = expected["content"] + 7 * expected["style"] + 2 * expected["tv"]
    assert last.losses == pytest.approx(expected, rel=1e-3)
    assert last.step == 15 and last.image.shape == (3, 40, 60)
    assert 0 <= last.image.min() < last.image.max() <= 1


@pytest.mark.slow
def test_vgg16_paints_a_photo(pretrained):
    module, net = pretrained("vgg16")
    photo, style = viz.resize(viz.sample("temple"), (96, 128)), viz.resize(viz.sample("swirls"), (96, 128))
    frames = list(viz.stylize(net, photo, [style], size=128, steps=40))
    layers = ["1", "6", "11", "18", "25"]
    before, after = (objective(module.features, x, photo, style, "20", layers) for x in (photo, frames[-1].image))
    assert {name: frames[-1].losses[name] for name in after} == pytest.approx(after, rel=1e-3)
    assert after["style"] < before["style"] / 5


def test_gram_gradient_equals_autograd():
    features = torch.randn(2, 5, 3, 4, requires_grad=True)
    upstream = torch.randn(2, 5, 5)
    expected = torch.einsum("nchw,ndhw->ncd", features, features) / 12
    assert_close(viz.gram(features), expected)
    assert_close(*(torch.autograd.grad(g, features, upstream) for g in (viz.gram(features), expected)))


def test_gram_of_half_precision_does_not_overflow():
    assert_close(viz.gram(torch.full((1, 2, 64, 64), 300.0).half()), torch.full((1, 2, 2), 90000.0))


def test_more_style_weight_trades_content_for_style_after_convergence(vgg):
    run = viz.stylize(vgg, PHOTO, [STYLE], size=60, steps=60, style_weight=0.5, limit_distance=False)
    *_, light = run
    run.tune(style_weight=50)
    *_, strong = run
    assert error(light.image, PHOTO) > 0.05
    assert strong.losses["style"] < light.losses["style"] / 2
    assert strong.losses["content"] > light.losses["content"]


@pytest.mark.parametrize(
    "change", [{"style_scale": 2}, {"style_layers": ["relu2_2"]}, {"content_layer": "relu2_1"}, {"tv_weight": 300}]
)
@pytest.mark.usefixtures("float32")
def test_every_setting_can_be_tuned(vgg, change):
    run = viz.stylize(vgg, PHOTO, [STYLE], size=60, steps=20)
    run.result()
    run.tune(**change)
    *_, last = run
    settings = run.settings
    style = viz.resize(STYLE, viz.fitted(STYLE, 60 * settings["style_scale"]))
    names = [vgg.layers[name].name for name in settings["style_layers"]]
    expected = objective(small_vgg(), last.image, PHOTO, style, vgg.layers[settings["content_layer"]].name, names)
    assert last.losses["total"] == pytest.approx(sum(settings[f"{k}_weight"] * v for k, v in expected.items()), 1e-3)


def test_a_seed_repeats_and_pausing_changes_nothing(vgg):
    def start(seed):
        return viz.stylize(vgg, PHOTO, [STYLE], size=150, steps=15, seed=seed)

    paused = start(1)
    frames = [next(iter(paused)) for _ in range(3)]
    assert frames[0].image.shape == (3, 100, 150), "a coarse stage's frames have the full size"
    assert torch.equal(paused.result(), start(1).result())
    assert not torch.equal(paused.result(), start(2).result())
    paused.restart()
    assert torch.equal(paused.result(), start(1).result())


def test_two_styles_count_equally(vgg):
    other = STYLE.flip(0)
    losses = [
        next(iter(viz.stylize(vgg, PHOTO, styles, size=60))).losses for styles in ([STYLE, other], [other, STYLE])
    ]
    assert losses[0] == pytest.approx(losses[1])
    assert losses[0] != pytest.approx(next(iter(viz.stylize(vgg, PHOTO, STYLE, size=60))).losses)


def test_flat_pictures_and_thin_styles_work(vgg):
    first, *_, last = viz.stylize(vgg, torch.ones(3, 40, 60), [STYLE[:, :3]], size=60, steps=20)
    assert last.losses["total"] < first.losses["total"] / 2


def test_it_runs_inside_inference_mode(vgg):
    expected = viz.stylize(vgg, PHOTO, [STYLE], size=60, steps=5).result()
    with torch.inference_mode():
        assert torch.equal(viz.stylize(vgg, PHOTO * 1, [STYLE * 1], size=60, steps=5).result(), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 12}, "need 16 px"),
        ({"size": 10**5}, "at most"),
        ({"steps": 0}, "steps"),
        ({"style_weight": -1}, "style_weight"),
        ({"tv_weight": float("nan")}, "tv_weight"),
        ({"style_scale": 0}, "style_scale"),
        ({"style_scale": 100, "size": 64}, "style_scale.*at most 32,"),
        ({"style_layers": []}, "at least one"),
        ({"content_layer": "fc7"}, "not a map"),
    ],
)
def test_bad_settings_are_refused_before_the_run(vgg, options, message):
    with pytest.raises(ValueError, match=message):
        viz.stylize(vgg, PHOTO, [STYLE], **options)


def test_a_refused_tune_leaves_the_run_as_it_was(vgg):
    run = viz.stylize(vgg, PHOTO, [STYLE], size=60, steps=8)
    next(iter(run))
    for change in ({"style_layers": ["nope"], "tv_weight": 9}, {"stlye_weight": 2}):
        with pytest.raises(ValueError):
            run.tune(**change)
    assert torch.equal(run.result(), viz.stylize(vgg, PHOTO, [STYLE], size=60, steps=8).result())
