"""Which classes a dataset's labels mean, and the accuracy that follows."""

import csv
import io

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import accuracy_score
from torch import nn
from torchvision.datasets import ImageFolder

import viz
from viz.gallery.labeled_sample import sample_labeled_images

SIZE = 16
PETS = ["cat", "dog", "guinea pig"]


def build_network(class_count, **options):
    """Return a network whose logit `k` is positive exactly if row `k` of the image is white."""
    module = nn.Sequential(nn.Conv2d(3, 1, 1, bias=False), nn.Flatten(), nn.Linear(SIZE**2, class_count))
    with torch.no_grad():
        module[0].weight.fill_(1 / 3)
        module[2].weight.copy_(torch.eye(class_count, SIZE).repeat_interleave(SIZE, 1) / 2)
        module[2].bias.fill_(-4)
    return viz.Network(module, size=SIZE, crop=1.0, mean=0, std=1, **options)


def write_image(path, *classes, brightness=255):
    pixels = np.zeros((SIZE, SIZE), np.uint8)
    pixels[list(classes)] = brightness
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def index_directories(net, root, predictions):
    """Index one image in each directory; `predictions` maps its name to the class that `net` will predict."""
    for name, class_index in predictions.items():
        write_image(root / name / "a.png", class_index)
    return viz.index_folder(net, root, [])


def index_table(net, root, cells, predicted_sets, header="file,label"):
    for index, classes in enumerate(predicted_sets):
        write_image(root / f"image{index:02}.png", *classes)
    rows = [f"image{index:02}.png,{cell}" for index, cell in enumerate(cells)]
    (root / "labels.csv").write_text("\n".join([header, *rows]))
    return viz.index_folder(net, root, [])


@pytest.mark.parametrize("template", ["{}", "{:03}", "class {}", "breed_{}", "{}-Zoo"])
@pytest.mark.parametrize("start", [0, 1])
def test_directories_follow_image_folder_without_evidence(tmp_path, template, start):
    names = [template.format(start + index) for index in range(12)]
    gallery = index_directories(build_network(12), tmp_path, dict.fromkeys(names, 0))
    assert gallery.classes.tolist() == ImageFolder(tmp_path).targets and gallery.unmatched == {}


@pytest.mark.parametrize("key", [str, int])
@pytest.mark.parametrize("numbers", [range(12), [0, 2, 3, 5, 10, 11]])
@pytest.mark.parametrize("labels", [None, list("abcdefghijkl")])
def test_predictions_select_the_numbering(tmp_path, key, numbers, labels):
    order = sorted(map(str, range(12)), key=key)
    predictions = {str(number): order.index(str(number)) for number in numbers}
    assert index_directories(build_network(12, labels=labels), tmp_path, predictions).accuracy == 1


def test_an_ambiguous_subset_of_directories_is_refused(tmp_path):
    gallery = index_directories(build_network(12), tmp_path, {"2": 2, "10": 2})
    assert list(gallery.unmatched) == ["label '10'", "label '2'"]
    for compute in (lambda: gallery.accuracy, gallery.mistakes):
        with pytest.raises(ValueError, match="ImageFolder's order of directories 0 to 11"):
            compute()


@pytest.mark.parametrize(
    ("names", "class_count", "labels", "expected"),
    [
        (["3", "8"], 10, None, [3, 8]),
        (["02", "10"], 12, None, [2, 10]),
        (["03", "12"], 12, None, [2, 11]),
        (["Zebra", "ant"], 2, None, [0, 1]),
        (["cat", "dog"], 2, ["negative", "positive"], [0, 1]),
        (["cat", "dog"], 3, None, [-1, -1]),
        (["0", "1"], 3, PETS, [-1, -1]),
        (["0", "1", "2"], 3, PETS, [0, 1, 2]),
        (["01", "20", "3"], 3, ["20", "3", "1"], [2, 0, 1]),
        (["0", "1", "2"], 3, ["1", "2", "3"], [-1, -1, -1]),
    ],
)
def test_directories_without_evidence(tmp_path, names, class_count, labels, expected):
    gallery = index_directories(build_network(class_count, labels=labels), tmp_path, dict.fromkeys(names, 0))
    assert gallery.classes.tolist() == expected and len(gallery.unmatched) == expected.count(-1)


@pytest.mark.parametrize("labels", [None, list("abcdefghijkl")])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (range(12), list(range(12))),
        (range(1, 13), list(range(12))),
        (["3.0", "10.0", "007", "", "-1"], [3, 10, 7, -1, -1]),
        ([1, 2, 90], [-1, -1, -1]),
    ],
)
def test_numbers_in_a_table_are_class_indices(tmp_path, labels, cells, expected):
    gallery = index_table(build_network(12, labels=labels), tmp_path, cells, [[0]] * len(expected))
    assert gallery.classes.tolist() == expected


def test_predictions_reveal_one_based_numbers(tmp_path):
    assert index_table(build_network(12), tmp_path, range(1, 6), [[index] for index in range(5)]).accuracy == 1


def test_names_in_a_table_need_evidence_for_a_network_without_names(tmp_path):
    assert index_table(build_network(3), tmp_path, PETS * 2, [[0], [1], [2]] * 2).accuracy == 1
    with pytest.raises(ValueError, match="alphabetical order"):
        index_table(build_network(3), tmp_path, PETS * 2, [[1], [2], [0]] * 2).mistakes()


MULTI_LABEL_FORMATS = {
    "one-hot": lambda row, names: ",".join(map(str, row)),
    "pipes": lambda row, names: "|".join(names),
    "commas": lambda row, names: '"' + ", ".join(names) + '"',
    "python list": lambda row, names: f'"{names!r}"',
    "indices": lambda row, names: " ".join(str(PETS.index(name)) for name in names),
    "vector": lambda row, names: f'"{row}"',
}


@pytest.mark.parametrize("labels", [PETS, None])
@pytest.mark.parametrize("table_format", MULTI_LABEL_FORMATS)
def test_multi_label_accuracy_equals_scikit_learns(tmp_path, table_format, labels):
    rng = np.random.default_rng(0)
    expected = rng.integers(0, 2, (40, 3))
    predicted = expected ^ (rng.random((40, 3)) < 0.1)
    names = [[name for name, bit in zip(PETS, row, strict=True) if bit] for row in expected]
    cells = list(map(MULTI_LABEL_FORMATS[table_format], expected.tolist(), names))
    header = ",".join(["file", *PETS]) if table_format == "one-hot" else "file,labels"
    net = build_network(3, labels=labels, head="sigmoid")
    gallery = index_table(net, tmp_path, cells, [np.flatnonzero(row) for row in predicted], header)
    assert gallery.accuracy == pytest.approx(accuracy_score(expected, predicted)) and gallery.unmatched == {}
    assert sorted(gallery.mistakes().tolist()) == np.flatnonzero((expected != predicted).any(1)).tolist()


def test_the_multi_label_table_names_missed_and_extra_classes(tmp_path):
    net = build_network(3, labels=PETS, head="sigmoid")
    index_table(net, tmp_path, ["cat|dog", "cat", "cat|emu"], [[0], [0], [0]])
    write_image(tmp_path / "image00.png", 0, 2, brightness=160)
    write_image(tmp_path / "image01.png", 0, 1, brightness=160)
    gallery = viz.index_folder(net, tmp_path, [])
    assert gallery.scored.tolist() == [True, True, False] and list(gallery.unmatched) == ["label 'emu'"]
    rows = csv.DictReader(io.StringIO(viz.as_csv(viz.gallery_table(gallery, gallery.mistakes().tolist())).decode()))
    assert [(row["prediction"], row["missed"], row["extra"]) for row in rows] == [
        ("cat; guinea pig", "dog", "guinea pig"),
        ("cat; dog", "", "dog"),
    ]


def test_a_comma_before_zero_is_a_decimal_mark_or_a_separator(tmp_path):
    net = build_network(4, head="sigmoid")
    assert index_table(net, tmp_path, ['"3,0"', '"0,0"'], [[], []]).class_sets == [(3,), (0,)]
    assert index_table(net, tmp_path, ['"3,0"', '"1,2"'], [[], []]).class_sets == [(0, 3), (1, 2)]


def test_several_labels_and_a_softmax_give_no_accuracy(tmp_path):
    gallery = index_table(build_network(3, labels=PETS), tmp_path, ["cat", "cat;dog"], [[0], [0]])
    with pytest.raises(ValueError, match=r"image01\.png has several labels.*sigmoid"):
        gallery.accuracy  # noqa: B018


@pytest.mark.parametrize("labels", [None, ["dog"], ["cat", "dog"]])
def test_a_single_logit_has_a_negative_and_a_positive_label(tmp_path, labels):
    gallery = index_table(build_network(1, labels=labels), tmp_path, [0, 0, 1, 1], [[], [0], [0], [0]])
    assert gallery.accuracy == 0.75 and gallery.mistakes().tolist() == [1]


def test_a_sample_is_spread_over_the_classes(tmp_path):
    for class_index, name in enumerate(sorted(map(str, range(12)))):
        (tmp_path / name).mkdir()
        (tmp_path / name / "0 damaged.png").touch()
        for index in range(1 + 9 * (class_index == 0)):
            write_image(tmp_path / name / f"{index}.png", class_index)
    net = build_network(12)
    loaders, classes = sample_labeled_images(net, tmp_path, 14)
    images = [load() for load in loaders]
    assert classes == [*range(12), 0, 0] == [int(np.asarray(image).mean((1, 2)).argmax()) for image in images]
    assert sample_labeled_images(net, tmp_path, 3)[1] == [0, 4, 8]
    assert sample_labeled_images(build_network(3, labels=PETS), tmp_path, 5) == ([], [])
    with pytest.raises(ValueError, match="outside"):
        sample_labeled_images(net, tmp_path, 5, within=tmp_path / "0")


@pytest.mark.parametrize(
    ("table_name", "header", "format_cells"),
    [
        ("meta.csv", "is_blurry", lambda index: index % 2),
        ("boxes.csv", "left,top,right,bottom", lambda index: f"2,3,{index + 9},30"),
        ("predictions.csv", "label", lambda index: "cat"),
        ("results.csv", "top1", lambda index: "cat"),
    ],
)
def test_a_table_of_other_data_does_not_replace_class_directories(tmp_path, table_name, header, format_cells):
    for index in range(6):
        write_image(tmp_path / PETS[index % 3] / f"image{index}.png", 0)
    rows = [f"image{index}.png,{format_cells(index)}" for index in range(6)]
    (tmp_path / table_name).write_text("\n".join([f"image,{header}", *rows]))
    gallery = viz.index_folder(build_network(3, labels=PETS), tmp_path, [])
    assert gallery.labels == [path.parent.name for path in gallery.paths]
    assert list(gallery.skipped) == [tmp_path / table_name]


@pytest.mark.parametrize("table_name", ["train.csv", "trainLabels.csv", "Training_set.csv", "labels_train.csv"])
def test_a_training_table_does_not_label_test_images(tmp_path, table_name):
    for name in ("train/1", "train/2", "train/4", "test/1", "test/2", "test/3"):
        write_image(tmp_path / f"{name}.png", 0)
    (tmp_path / table_name).write_text("id,label\n1,cat\n2,dog\n3,cat\n4,dog")
    gallery = viz.index_folder(build_network(3, labels=PETS), tmp_path, [])
    assert gallery.labels == [None, None, None, "cat", "dog", "dog"]


def test_a_constant_label_in_a_test_table_is_a_placeholder(tmp_path):
    for name in "abcd":
        write_image(tmp_path / f"{name}.png", 0)
    (tmp_path / "train.csv").write_text("id,label\na,1\nb,2")
    (tmp_path / "test.csv").write_text("id,label\nc,0\nd,0")
    assert viz.index_folder(build_network(3), tmp_path, []).labels == ["1", "2", None, None]
