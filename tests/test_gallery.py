"""Indexing a folder, and what the index answers."""

import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.neighbors import NearestNeighbors
from torch import nn
from torch.testing import assert_close
from torchvision import transforms

import viz
from viz.gallery import index, intensity, listing, store

from .networks import MEAN, STD, error, hooked, small_resnet


def write(path, seed=0, size=(40, 52)):
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = torch.rand(3, 6, 6, generator=torch.Generator().manual_seed(seed))
    path.write_bytes(viz.encode(viz.resize(coarse, size)))


@pytest.fixture
def folder(tmp_path):
    for n in range(24):
        write(tmp_path / "photos" / f"class {n % 3}" / f"{n:02}.png", n)
    return tmp_path / "photos"


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that indexing decodes."""
    names, read = [], index.read
    monkeypatch.setattr(index, "read", lambda net, path, window: names.append(path.name) or read(net, path, window))
    monkeypatch.setattr(index, "MAX_BATCH", 5)
    return names


def seen(gallery):
    """As torchvision prepares them."""
    prepare = transforms.Compose([transforms.Resize(36), transforms.CenterCrop(32), transforms.ToTensor()])
    return torch.stack([prepare(Image.open(path)) for path in gallery.paths])


def test_the_index_equals_the_stock_network(resnet, folder, reads):
    gallery = viz.index_folder(resnet, folder, ["4"])
    images = seen(gallery)
    stock = hooked(small_resnet(), (images - MEAN) / STD)
    assert gallery.labels == [path.parent.name for path in gallery.paths] and len(gallery) == 24
    assert (
        error(gallery.features, stock["7"]) < 1e-5 and error(gallery.features_at("4"), stock["4"].mean((2, 3))) < 1e-5
    )
    assert_close((gallery.confidence, gallery.predictions), tuple(stock[""].softmax(1).max(1)))
    right = stock[""].argmax(1) == torch.tensor([int(label[-1]) for label in gallery.labels])
    assert gallery.accuracy == pytest.approx(float(right.float().mean()))
    assert gallery.mistakes().tolist() == sorted(
        (~right).nonzero()[:, 0].tolist(), key=lambda n: -gallery.confidence[n]
    )
    assert error(viz.load_image(gallery.thumbnail(17)), images[17]) < 0.1
    with pytest.raises(ValueError, match="not indexed"):
        gallery.features_at("0")


@pytest.mark.parametrize(("layer", "channel"), [("0", 3), ("4", 6), ("5", 11), ("8", 2)])
def test_top_patches_equal_a_brute_force_search(resnet, folder, layer, channel):
    gallery = viz.index_folder(resnet, folder, [layer])
    images = seen(gallery)
    maps = hooked(small_resnet(), (images - MEAN) / STD)[layer][:, channel]
    values, places = maps.reshape(24, -1).max(1)
    patches = viz.top_patches(gallery, layer, channel, 5)
    assert [patch.index for patch in patches] == values.topk(5).indices.tolist()
    for patch in patches:
        top, left, bottom, right = patch.box
        assert patch.value == pytest.approx(float(values[patch.index]), rel=1e-4)
        assert patch.position == (divmod(int(places[patch.index]), maps.shape[2]) if maps.ndim == 3 else None)
        assert torch.equal(patch.image, images[patch.index, :, top:bottom, left:right])
        assert patch.guided.shape == patch.image.shape and bottom - top <= resnet.layers[layer].receptive_field


def test_the_effective_field_is_where_the_weights_are(folder):
    conv = nn.Conv2d(3, 1, 21, padding=10)
    with torch.no_grad():
        conv.weight.fill_(1e-3)[..., 7:14, 7:14] = 1
    net = viz.Network(nn.Sequential(conv, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1, 2)), size=32)
    patch = viz.top_patches(viz.index_folder(net, folder), "0", 0)[0]
    row, column = patch.position
    assert patch.box == (row - 3, column - 3, row + 4, column + 4) and patch.guided is None


def test_neighbours_equal_scikit_learns(resnet, folder):
    gallery, x = viz.index_folder(resnet, folder), resnet.prepare(viz.sample("cat"))
    images = seen(gallery)
    features = hooked(small_resnet(), (torch.cat([images, x[None]]) - MEAN) / STD)["7"]
    distances, nearest = NearestNeighbors(metric="cosine").fit(features[:-1]).kneighbors(features[-1:])
    assert_close(gallery.neighbours(x, count=5), (torch.tensor(nearest[0]), torch.tensor(distances[0])))
    distances, nearest = NearestNeighbors().fit(images.flatten(1)).kneighbors(x.flatten()[None])
    found = gallery.neighbours(x, "input", 5)
    assert found[0].tolist() == nearest[0].tolist() and error(found[1], torch.tensor(distances[0] / 3072**0.5)) < 1e-2


def test_switching_a_channel_off_equals_a_hook(resnet):
    module, images = small_resnet(), torch.rand(2, 3, 32, 32)
    module[3].register_forward_hook(lambda _, __, output: output.index_fill(1, torch.tensor([5]), 0))
    assert_close(viz.switched_off(resnet, "3", 5).logits(images), module((images - MEAN) / STD))
    assert viz.switched_off(resnet, "8", 1).logits(images)[:, 1].tolist() == [0, 0]


def test_only_new_and_changed_files_are_read_and_the_folder_is_left_alone(resnet, folder, reads):
    (folder / "notes.txt").write_text("words")
    before = {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}
    first = viz.index_folder(resnet, folder)
    assert before == {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}
    reads.clear()
    again = viz.index_folder(viz.Network(small_resnet(), size=32, device="cpu"), folder)
    assert reads == [] and (again.key, again.skipped) == (first.key, first.skipped)
    assert torch.equal(again.features, first.features)

    changed, status = first.paths[2], first.paths[2].stat()
    write(changed, 77)
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    write(folder / "class 1" / "new.png", 78)
    first.paths[9].unlink()
    later = viz.index_folder(resnet, folder)
    assert sorted(reads) == [changed.name, "new.png"] and len(later) == 24
    assert error(later.features, resnet.activations(seen(later), ["7"])["7"]) < 1e-5


def test_other_weights_or_preprocessing_get_their_own_index(resnet, folder):
    tuned = small_resnet()
    tuned[8].bias.data[4] += 100
    others = [viz.Network(tuned, size=32), viz.Network(small_resnet(), size=32, std=1), viz.randomised(resnet)]
    for net in (resnet, *others, viz.switched_off(resnet, "4", 0), viz.switched_off(resnet, "4", 1)):
        gallery = viz.index_folder(net, folder)
        assert error(gallery.confidence, net.logits(seen(gallery)).softmax(1).amax(1)) < 1e-4


def test_a_stopped_pass_resumes_and_a_damaged_file_is_made_again(resnet, folder, reads, tmp_path):
    def stop(share, _):
        if share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        viz.index_folder(resnet, folder, progress=stop, cache=tmp_path / "index")
    reads.clear()
    whole = viz.index_folder(resnet, folder, cache=tmp_path / "index").features
    assert len(reads) == 9 and error(whole, viz.index_folder(resnet, folder).features) < 1e-6
    for file in list(tmp_path.glob(f"index/galleries-v{store.FORMAT}/**/*.safetensors"))[::2]:
        file.write_bytes(file.read_bytes()[:200])
    assert error(viz.index_folder(resnet, folder, cache=tmp_path / "index").features, whole) < 1e-6


def test_any_damaged_byte_in_a_shard_is_detected(resnet, folder, tmp_path):
    expected = viz.index_folder(resnet, folder, [], cache=tmp_path / "index")
    expected = (expected.features.clone(), expected.confidence.clone(), expected.thumbnail(5))
    for fraction in (0.02, 0.5, 0.99):
        for shard in tmp_path.glob("index/**/*.safetensors"):
            data = bytearray(shard.read_bytes())
            data[int(fraction * len(data))] ^= 0x40
            shard.unlink()
            shard.write_bytes(data)
        damaged = set(tmp_path.glob("index/**/*.safetensors"))
        gallery = viz.index_folder(resnet, folder, [], cache=tmp_path / "index")
        assert_close((gallery.features, gallery.confidence), expected[:2])
        assert gallery.thumbnail(5) == expected[2] and not any(shard.exists() for shard in damaged)


def test_only_this_directorys_superseded_index_is_deleted(resnet, folder, tmp_path):
    old_indexes = [tmp_path / "index" / "galleries-v1" / name for name in (index._digest(folder), "other")]
    for old_index in old_indexes:
        write(old_index / "shard")
    viz.index_folder(resnet, folder, cache=tmp_path / "index")
    assert [old_index.exists() for old_index in old_indexes] == [False, True]


def test_deep_images_share_one_intensity_window(resnet, tmp_path, reads, monkeypatch):
    directory = tmp_path / "scans"
    write(directory / "8-bit.png")
    pattern = np.kron(np.random.default_rng(0).integers(0, 5, (6, 6)), np.ones((6, 6))) / 4

    def check_features(peaks):
        for peak in peaks:
            if not (directory / f"{peak}.png").exists():
                Image.fromarray((pattern * peak).astype(np.uint16)).save(directory / f"{peak}.png")
        gallery = viz.index_folder(resnet, directory, ["4"])
        pixels = torch.tensor(np.stack([pattern * peak / max(peaks) for peak in peaks]))
        expected = pixels[:, None, 2:34, 2:34].expand(-1, 3, -1, -1).mul(255).round().float() / 255
        assert gallery.window == (0, max(peaks))
        assert error(gallery.features[: len(peaks)], resnet.activations(expected, ["7"])["7"]) < 1e-5
        patch = next(patch for patch in viz.top_patches(gallery, "4", 0) if patch.index == 0)
        top, left, bottom, right = patch.box
        assert_close(patch.image, expected[0, :, top:bottom, left:right])

    check_features([1040, 4080])
    reads.clear()
    check_features([1040, 4080, 7000])
    assert sorted(reads) == ["1040.png", "4080.png", "7000.png"]
    monkeypatch.setattr(intensity, "read_intensity_range", lambda path: pytest.fail(f"{path} was opened again"))
    check_features([1040, 4080, 7000])


def test_a_non_square_input_size(folder):
    net = viz.Network(small_resnet(), size=(24, 48), crop="squeeze")
    gallery = viz.index_folder(net, folder, ["4", "8"])
    transform = transforms.Compose([transforms.Resize((24, 48)), transforms.ToTensor()])
    images = torch.stack([transform(Image.open(path)) for path in gallery.paths])
    assert error(gallery.features, hooked(small_resnet(), (images - MEAN) / STD)["7"]) < 1e-5
    patches = viz.top_patches(gallery, "4", 1)
    assert len({patch.image.shape for patch in patches}) == 1
    for patch in patches:
        top, left, bottom, right = patch.box
        assert 0 <= top < bottom <= 24 and 0 <= left < right <= 48
        assert torch.equal(patch.image, images[patch.index, :, top:bottom, left:right])
    assert viz.top_patches(gallery, "8", 1)[0].box == (0, 0, 24, 48)


def test_a_backbone_is_indexed_without_predictions(folder):
    backbone = small_resnet()[:8]
    gallery = viz.index_folder(viz.Network(backbone, size=32, head="embedding"), folder)
    images = seen(gallery)
    assert error(gallery.features, backbone((images - MEAN) / STD)) < 1e-5
    assert gallery.neighbours(images[3])[0][0] == gallery.neighbours(images[3], "input")[0][0] == 3
    assert len(viz.top_patches(gallery, gallery.layers[0], 0)) == 9 and gallery.unmatched == {}
    assert viz.gallery_table(gallery, [0]) == {"file": ["class 0/00.png"], "label": ["class 0"]}
    for attribute in ("predictions", "confidence", "accuracy"):
        with pytest.raises(ValueError, match="no classes"):
            getattr(gallery, attribute)


def test_running_out_of_memory_skips_one_file_for_one_pass(resnet, folder, monkeypatch):
    read = index.read

    def read_or_fail(net, path, window):
        if path.name == "03.png":
            raise MemoryError
        return read(net, path, window)

    with monkeypatch.context() as patch:
        patch.setattr(index, "read", read_or_fail)
        assert [path.name for path in viz.index_folder(resnet, folder).skipped] == ["03.png"]
    assert len(viz.index_folder(resnet, folder)) == 24


def test_it_works_without_a_writable_cache(resnet, folder):
    kept = viz.index_folder(resnet, folder, cache=folder / "class 0" / "00.png")
    assert torch.equal(kept.features, viz.index_folder(resnet, folder).features)


def test_odd_files(resnet, tmp_path):
    folder, names = tmp_path / "写真", ["A.JPG", "no extension", "Ünï/кот.Png", os.fsdecode(b"latin-\xe9.png")]
    for name in (*names, ".hidden.png", ".git/a.png", "__MACOSX/a.png"):
        write(folder / name)
    write(folder / "tiny.png", size=(3, 3))
    (folder / "cut.png").write_bytes((folder / "A.JPG").read_bytes()[:300])
    (folder / "empty.jpg").touch()
    (folder / "gone.png").symlink_to(folder / "nowhere")
    (folder / "circle").symlink_to(folder)
    os.mkfifo(folder / "pipe")
    with (folder / "film.mp4").open("wb") as film:
        film.truncate(2**33)
    gallery = viz.index_folder(resnet, folder)
    assert {path.relative_to(folder).as_posix() for path in gallery.paths} == set(names)
    reasons = {"tiny.png": "too small", "cut.png": "truncated", "empty.jpg": "empty", "gone.png": "No such file"}
    reasons["film.mp4"] = "above the limit"
    assert {path.name for path in gallery.skipped} == set(reasons)
    assert all(reasons[path.name] in reason for path, reason in gallery.skipped.items())


def test_links_do_not_lead_out_of_the_root(resnet, folder, tmp_path):
    root = tmp_path / "root"
    shutil.copytree(folder / "class 0", root)
    (root / "outside").symlink_to(folder)
    (root / "one.png").symlink_to(folder / "class 1" / "01.png")
    assert len(viz.index_folder(resnet, root)) == 33
    gallery = viz.index_folder(resnet, root, within=root)
    assert len(gallery) == 8 and {path.name for path in gallery.skipped} == {"outside", "one.png"}
    for path in (root / "outside", root / ".." / "photos"):
        with pytest.raises(ValueError, match="outside"):
            viz.index_folder(resnet, path, within=root)


def test_refusals(resnet, folder, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr(listing, "MAX_FILES", 20)
    for path, message in {"none": "not a folder", "empty": "no picture", "photos": "more than 20"}.items():
        with pytest.raises(ValueError, match=message):
            viz.index_folder(resnet, tmp_path / path)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_handful_of_pictures_is_a_collection(resnet, tmp_path, count):
    for n in range(count):
        write(tmp_path / "few" / f"{n}.png", n)
    gallery = viz.index_folder(resnet, tmp_path / "few")
    points = viz.embed(gallery.features)
    assert gallery.labels == [None] * count and len(points.unique(dim=0)) == count
    assert_close(viz.place(gallery.features, points, gallery.features[-1]), points[-1], atol=0.02, rtol=0.01)
    assert len(viz.top_patches(gallery, gallery.layers[0], 0)) == count
    assert gallery.neighbours(seen(gallery)[-1])[0][0] == count - 1
    with pytest.raises(ValueError, match="No label"):
        gallery.accuracy  # noqa: B018


def test_a_camera_photo_gives_what_decoding_it_whole_does(resnet, tmp_path):
    (tmp_path / "large").mkdir()
    for name in ("a.jpg", "b.png"):
        viz.to_pil(viz.resize(viz.sample("coffee"), (900, 1300))).save(tmp_path / "large" / name)
    gallery = viz.index_folder(resnet, tmp_path / "large")
    assert error(gallery.features, resnet.activations(seen(gallery), ["7"])["7"]) < 1e-5


@pytest.mark.slow
def test_imagenette_gives_the_published_figures(pretrained, data):
    net = pretrained("resnet18")[1]
    gallery = viz.index_folder(net, data / "labelled")

    def agreement(rows, metric="euclidean"):
        nearest = NearestNeighbors(n_neighbors=1, metric=metric).fit(rows).kneighbors()[1][:, 0]
        return float((gallery.classes[nearest] == gallery.classes).float().mean())

    pixels = gallery._pictures.gather(lambda shard: shard["pixels"]).float()
    assert gallery.accuracy == pytest.approx(0.706, abs=0.001)
    assert agreement(gallery.features, "cosine") == pytest.approx(0.961, abs=0.002)
    assert agreement(viz.embed(gallery.features)) > 0.955
    assert agreement(pixels) == pytest.approx(0.24, abs=0.01)
