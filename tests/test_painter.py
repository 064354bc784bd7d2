import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

import viz

STYLE, UNSEEN = viz.sample("woodcut"), viz.resize(viz.sample("flower"), (75, 101))


@pytest.fixture
def photos(tmp_path):
    for name in ("cat", "coffee", "rocket"):
        (tmp_path / f"{name}.jpg").write_bytes(viz.encode(viz.sample(name), "JPEG"))
    (tmp_path / "notes.txt").write_text("no picture")
    return tmp_path


@pytest.mark.slow
def test_training_lowers_the_loss_of_an_unseen_photo_and_resumes_from_its_file(vgg, photos):
    state = torch.get_rng_state()
    run = viz.train_style(vgg, STYLE, photos, style_size=128, samples=[UNSEEN], steps=60)
    assert_close(run.result()[0], run.painter.paint(UNSEEN))
    assert torch.equal(state, torch.get_rng_state())
    painter = viz.load_painter(run.painter.save(photos / "mine.safetensors"))
    painted = painter.paint(UNSEEN)
    assert torch.equal(painted, run.painter.paint(UNSEEN))
    assert viz.style_loss(vgg, painter, painted, UNSEEN) < viz.style_loss(vgg, painter, UNSEEN, UNSEEN) / 2

    more = viz.train_style(vgg, painter.style, photos, style_size=128, samples=[UNSEEN], resume=painter, steps=1)
    assert viz.psnr(more.result()[0], painted) > 25 and (painter.about["steps"], more.painter.about["steps"]) == (
        60,
        61,
    )


@pytest.mark.usefixtures("float32")
def test_its_loss_is_that_of_style_transfer(vgg):
    painter = viz.load_painter()
    weights = {name: painter.about[name] for name in ("style_weight", "tv_weight")}
    run = viz.stylize(vgg, UNSEEN, painter.style, 101, style_scale=max(painter.style.shape) / 101, steps=3, **weights)
    assert viz.style_loss(vgg, painter, run.result(), UNSEEN) == pytest.approx(run.losses["total"], rel=1e-3)


def test_strength_fades_to_the_photo():
    painter = viz.load_painter()
    assert torch.equal(painter.paint(UNSEEN, strength=0), UNSEEN)
    assert_close(painter.paint(UNSEEN, strength=0.5), (painter.paint(UNSEEN) + UNSEEN) / 2)


def test_saving_never_overwrites_another_and_leaves_nothing_half_written(tmp_path, monkeypatch):
    painter, path = viz.load_painter(), tmp_path / "a.safetensors"
    path.write_bytes(b"another")
    with ThreadPoolExecutor(4) as pool:
        saved = set(pool.map(painter.save, [path] * 4))
    assert len(saved) == 4 and path.read_bytes() == b"another" and set(tmp_path.iterdir()) == {path, *saved}

    def full(self, data):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(path), "write_bytes", full)
    for replace in (False, True):
        with pytest.raises(OSError, match="No space"):
            painter.save(path, replace)
    assert path.read_bytes() == b"another" and set(tmp_path.iterdir()) == {path, *saved}


def test_other_files_and_empty_folders_are_refused(vgg, tmp_path):
    with pytest.raises(ValueError, match="no image"):
        viz.train_style(vgg, STYLE, tmp_path)
    for notes, reason in [(None, "cannot be read"), ({"convlens-painter": json.dumps({"format": 2})}, "newer")]:
        save_file({"w": torch.ones(1)}, tmp_path / "a", notes)
        with pytest.raises(ValueError, match=reason):
            viz.load_painter(tmp_path / "a")
