"""Settings determine the image, and the style weight leads evenly from the photo to the painting."""

import random

import pytest
import torch

import viz

PHOTO = viz.resize(viz.sample("cat"), (96, 144))
STYLES = [viz.shrunk(viz.sample(name), 96) for name in ("woodcut", "swirls")]


def maximize_with(preset_type):
    def create_run(net, diversity_weight=1, **fields):
        target = viz.Unit("relu2_1", 3)
        return viz.maximize(
            net, target, preset=preset_type(**fields), variants=2, diversity_weight=diversity_weight, steps=6
        )

    return create_run


def stylize_with(look):
    def create_run(net, share_2=1, **settings):
        return viz.stylize(net, PHOTO, STYLES, 144, look=look, shares=[1, share_2], steps=10, **settings)

    return create_run


STYLE_SETTINGS = ["style_weight", "content_weight", "tv_weight", "style_scale", "share_2"]
TECHNIQUES = {
    "classic style": (stylize_with("classic"), STYLE_SETTINGS),
    "painterly style": (stylize_with("painterly"), STYLE_SETTINGS),
    "dream": (lambda net, **settings: viz.dream(net, PHOTO, steps=6, **settings), ["strength", "jitter", "tv_weight"]),
    "texture": (lambda net, **settings: viz.texture(net, PHOTO, 48, steps=6, **settings), ["scale", "tv_weight"]),
    "inversion": (
        lambda net, **settings: viz.invert(net, PHOTO, ["relu1_2", "relu5_1"], 48, steps=6, **settings),
        ["tv_weight"],
    ),
    "modern": (maximize_with(viz.Modern), ["rate", "wobble", "tv_weight", "diversity_weight"]),
    "classic": (maximize_with(viz.Classic), ["l2", "blur", "small_values", "small_gradients", "jitter"]),
}


@pytest.mark.parametrize(
    ("technique", "setting"), [(name, setting) for name, (_, settings) in TECHNIQUES.items() for setting in settings]
)
def test_a_tuned_run_ends_at_the_fresh_runs_image(vgg, technique, setting):
    create_run = TECHNIQUES[technique][0]
    generator = random.Random(f"{technique} {setting}")
    run = create_run(vgg)
    default = run.settings[setting]
    run.advance()
    results = []
    for value in (default * generator.uniform(2, 4), default * generator.uniform(0.2, 0.5)):
        step_before = run.step
        run.tune(**{setting: value})
        assert run.step == step_before
        results.append(run.result())
        assert torch.equal(results[-1], create_run(vgg, **{setting: value}).result()) and run.reproducible
    assert not torch.equal(*results)


def test_tuning_to_the_current_settings_has_no_effect(vgg):
    run = viz.dream(vgg, PHOTO, steps=4)
    result = run.result()
    run.tune(strength=1)
    assert run.done and run.image is result


def test_a_run_that_loses_its_optimizer_state_is_not_reproducible(vgg, monkeypatch):
    monkeypatch.setattr("viz.synthesis.run.FRAME_SECONDS", 0)
    run = viz.dream(vgg, PHOTO, octaves=2, steps=4)
    for expected in (True, False):
        run.release()
        run.advance()
        assert run.reproducible == expected


def compute_distance(image, photo):
    return float((image - photo).square().mean().sqrt())


@pytest.mark.slow
@pytest.mark.parametrize("look", ["painterly", "classic"])
def test_the_weights_lead_evenly_from_the_photo_to_the_painting(pretrained, look):
    def stylize(**settings):
        run = viz.stylize(pretrained("vgg16")[1], PHOTO, STYLES[1], 144, tv_weight=3, steps=24, look=look, **settings)
        return compute_distance(run.result(), PHOTO)

    full_distance = stylize(style_weight=12)
    assert full_distance > 0.2 and stylize(style_weight=0.2) < 0.15 * full_distance
    for fraction in (0.25, 0.5, 0.75):
        distance = stylize(style_weight=viz.compute_style_ratio(look, fraction))
        assert distance / full_distance == pytest.approx(fraction, abs=0.12)
    half_ratio = viz.compute_style_ratio(look, 0.5)
    assert stylize(style_weight=12, content_weight=12 / half_ratio) / full_distance == pytest.approx(0.5, abs=0.12)
    assert stylize(style_weight=half_ratio, limit_distance=False) / full_distance > 0.7
