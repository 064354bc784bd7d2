"""Blends, masks, tiles, print sizes and exports."""

import io

import pytest
import torch
from PIL import Image, ImageCms
from torch import nn
from torch.testing import assert_close

import viz
from viz.synthesis import fused, terms, tiles
from viz.synthesis.descent import Descent

from .networks import MEAN, STD, error, hooked, randomised, small_vgg

PHOTO = viz.resize(viz.sample("coffee"), (64, 96))
STYLES = [viz.resize(viz.sample(name), (96, 96)) for name in ("woodcut", "autumn_dabs")]
LEFT = (torch.arange(96) < 40).float().expand(64, -1)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setitem(tiles.WHOLE_SIDE, "cpu", 100)
    monkeypatch.setitem(tiles.TILE_SIDE, "cpu", 96)
    monkeypatch.setattr(tiles, "MARGINS", 1)


def first_step(make):
    run = make()
    descent = Descent(run.net, run.start[None], plan := run._plan(run.stages[-1], run.settings))
    descent.reweight(run._weights(plan.terms))
    point = 0.05 * torch.randn(descent.parameters.shape, generator=torch.Generator().manual_seed(1))
    return descent, descent.evaluate(descent.cuts, point)


@pytest.fixture(scope="module")
def unpadded():
    layers = [nn.Conv2d(3, 6, 5, 2), nn.ReLU(), nn.MaxPool2d(3, 2, ceil_mode=True), nn.Conv2d(6, 8, (3, 5)), nn.ReLU()]
    return viz.Network(randomised(nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())), 48, device="cpu")


@pytest.mark.parametrize("network", ["vgg", "resnet", "unpadded"])
@pytest.mark.parametrize(
    "make",
    [
        lambda net, x: viz.stylize(net, x, STYLES, size=max(x.shape)),
        lambda net, x: viz.stylize(net, x, STYLES, size=max(x.shape), look="painterly", mask=LEFT, keep_colours=True),
        lambda net, x: viz.dream(net, x, guide=STYLES[1]),
        lambda net, x: viz.texture(net, STYLES[1], size=tuple(x.shape[1:])),
    ],
)
def test_the_tiled_loss_and_gradient_are_the_whole_pictures(network, make, request):
    net, x = request.getfixturevalue(network), viz.resize(PHOTO, tuple(torch.randint(200, 290, (2,)).tolist()))
    whole, (_, losses, _, gradient) = first_step(lambda: make(net, x))
    request.getfixturevalue("small_tiles")
    tiled, (_, tiled_losses, _, tiled_gradient) = first_step(lambda: make(net, x))
    assert tiled.plan.tiled and not whole.plan.tiled and len(tiled.cuts[0].boxes(x.shape[1:])) >= 4
    assert_close(tiled_losses, losses, rtol=2e-3, atol=1e-6)
    assert error(tiled_gradient, gradient) < 2e-3


def test_running_out_of_memory_shrinks_the_tile_and_changes_nothing(resnet, monkeypatch):
    x, means = viz.resize(PHOTO, (300, 300))[None].requires_grad_(), [tiles.Mean("2", terms.gram)]
    expected = torch.autograd.grad(terms.gram(resnet.cut(["2"], x.shape)(x)["2"]).sum(), x)[0]
    real, seen = tiles.Tiles._run, []

    def cramped(self, pixels):
        seen.append(pixels.shape[2])
        if pixels.shape[2] > (120 if torch.is_grad_enabled() else 200):
            raise torch.OutOfMemoryError
        return real(self, pixels)

    monkeypatch.setattr(tiles.Tiles, "_run", cramped)
    assert error(torch.autograd.grad(tiles.Tiles(resnet, ["2"]).means(x, means)[0].sum(), x)[0], expected) < 1e-5
    assert seen[0] > 120 and seen[-1] <= 120


def test_a_render_keeps_the_composition_saves_its_stages_and_survives_a_stop(vgg, small_tiles, tmp_path):
    preview = viz.stylize(vgg, PHOTO, STYLES[0], size=96, steps=30).result()
    run, shares = viz.stylize(vgg, PHOTO, STYLES[0], size=300, start=preview, steps=12), []

    def stop_once(share, _):
        shares.append(share)
        if len(shares) == 25:
            raise KeyboardInterrupt

    assert viz.estimate(run).seconds > 0
    with pytest.raises(KeyboardInterrupt):
        viz.render(run, tmp_path, stop_once)
    large = viz.render(run, tmp_path, stop_once)
    assert shares == sorted(shares) and shares[-1] == 1 and run.losses["style"] < 0.5
    assert viz.psnr(viz.resize(large, (64, 96)), preview) > max(25, viz.psnr(PHOTO, preview) + 6)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["170x113.png", "300x200.png"]
    assert_close(viz.load_image(tmp_path / "300x200.png"), large, atol=0.002, rtol=0)
    for make in (viz.dream, lambda net, x, size: viz.stylize(net, x, x, size), viz.texture):
        with pytest.raises(ValueError, match="at most 12000"):
            make(vgg, PHOTO, size=12_001)


def test_large_dreams_and_seamless_textures(vgg, small_tiles):
    preview = viz.dream(vgg, PHOTO, steps=8).result()
    large = viz.dream(vgg, PHOTO, size=240, start=preview, channels=[1, 2], steps=6).result()
    before, after = ((one - PHOTO).flatten() for one in (preview, viz.resize(large, (64, 96))))
    assert before @ after / (before @ before) == pytest.approx(1, abs=0.1)  # the first dream is still in it
    tile = viz.texture(vgg, STYLES[1], (160, 160), ["relu1_1", "relu2_1"], tile=True, steps=40).result()
    assert (tile[..., 0] - tile[..., -1]).abs().mean() < 1.3 * tile.diff(dim=2).abs().mean()


@pytest.mark.usefixtures("float32")
def test_a_blend_is_the_weighted_mean_of_gram_matrices_and_is_live(vgg):
    def gram(image):
        features = hooked(small_vgg(), ((image - MEAN) / STD)[None])["1"][0].flatten(1)
        return features @ features.T / features.shape[1]

    run = viz.stylize(vgg, PHOTO, STYLES, size=96, style_layers=["relu1_1"], shares=[1, 0], steps=4)
    run.advance()
    run.tune(share_2=3)
    frame, wanted = run.advance(), (gram(STYLES[0]) + 3 * gram(STYLES[1])) / 4
    assert frame.losses["style"] == pytest.approx(error(gram(frame.image), wanted) ** 2, rel=1e-3)
    with pytest.raises(ValueError, match="share above 0"):
        run.tune(share_1=0, share_2=0)


def test_the_painterly_term_compares_means_and_covariances_where_the_mask_lets_it():
    ours, theirs, counted = torch.rand(1, 4, 6, 8), torch.rand(1, 4, 5, 5), torch.zeros(1, 1, 6, 8)
    counted[..., :2] = 4
    a, b = ours[0, :, :, :2].flatten(1), theirs[0].flatten(1)
    expected = (error(a.mean(1), b.mean(1)) ** 2 + error(a.cov(correction=0), b.cov(correction=0)) ** 2) / 2
    term = terms.moment_style(["x"], [terms.moments(theirs)], 0.6, [counted])
    assert float(term.value({"x": ours})) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("start", ["photo", "noise"])
def test_a_mask_keeps_its_pixels_and_colours_can_be_kept(vgg, start):
    photo = viz.resize(PHOTO, (128, 192)) / 2 + 0.25
    options = {"size": 192, "look": "painterly", "start": start, "steps": 24}
    masked = viz.stylize(vgg, photo, STYLES, mask=LEFT, **options).result()
    assert torch.equal(masked[..., :76], photo[..., :76]) and error(masked[..., 90:], photo[..., 90:]) > 0.05
    kept = viz.stylize(vgg, photo, STYLES, keep_colours=True, **options).result()
    assert (kept.diff(dim=0) - photo.diff(dim=0)).abs().mean() < 0.003 < (kept - photo).abs().mean() / 3


def test_a_mask_is_white_or_opaque():
    assert torch.equal(viz.load_mask(viz.encode(LEFT.expand(3, -1, -1))), LEFT)
    assert torch.equal(viz.load_mask(viz.encode(torch.cat([PHOTO, LEFT[None]]))), LEFT)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF"])
def test_exports_have_a_profile_and_dpi_and_nothing_of_the_input(format):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x010E], exif.get_ifd(0x8825)[2] = "/home/secret", (48.0, 31.0, 5.0)
    viz.to_pil(PHOTO).save(file, "JPEG", exif=exif)
    data = viz.export(image := viz.load_image(file), format, dpi=240)
    saved = Image.open(io.BytesIO(data))
    assert saved.format == format and [round(value) for value in saved.info["dpi"]] == [240, 240]
    assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(saved.info["icc_profile"]))
    assert b"secret" not in data and not saved.getexif().get_ifd(0x8825)
    assert viz.psnr(viz.load_image(data), image) > (35 if format == "JPEG" else 90)


@pytest.mark.parametrize("format", ["GIF", "WEBP"])
def test_an_animation_has_its_frames_in_order(format):
    film = Image.open(io.BytesIO(viz.animation([PHOTO * 0, PHOTO / 2, PHOTO], format)))
    film.seek(2)
    assert film.n_frames == 3 and viz.psnr(viz.load_image(viz.encode(PHOTO)), viz.images.files.from_pil(film)) > 28


def test_written_out_gradients_are_autograds():
    x, wish = torch.randn(2, 3, 5, 7, requires_grad=True), torch.randn(2, 4, 3)
    rows, (held, straying) = x.flatten(2), fused.Held.apply(x, 0.1)
    for ours, plain in [
        (fused.Moments.apply(x, True) * wish, torch.cat([rows.mean(2)[:, None], rows @ rows.mT / 35], 1) * wish),
        (fused.Roughness.apply(x), x.diff(dim=2).square().mean() + x.diff(dim=3).square().mean()),
        (held**2 + straying, x.clamp(0, 1) ** 2 + (x - x.clamp(0.1, 0.9)).square().mean()),
    ]:
        assert_close(ours, plain)
        assert_close(*(torch.autograd.grad(value.sum(), x) for value in (ours, plain)))
