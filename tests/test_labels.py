"""Labels as people keep them, and the collections that come with labels."""

import csv
import hashlib
import io
import random
import tarfile
import unicodedata

import pytest
from torchvision.datasets import Imagenette
from torchvision.models import ResNet18_Weights

import viz
from viz.gallery.labels import classes_of, read_directories, read_tables

from .test_gallery import write

NAMES = ["a/1.jpg", "a/2.JPG", unicodedata.normalize("NFD", "b/é 3.png"), "b/4.png"]
LABELS = ["猫", "dog, large", "=1", None]


def read_files(directory, tables, file_names, class_names=()):
    """Write `tables` (name -> text or bytes), and return their labeling and the skipped tables."""
    for name, content in tables.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_tables(directory, [*tables, *file_names], class_names)


def read_labels(directory, content, file_names, class_names=()):
    labeling, _ = read_files(directory, {"labels.csv": content}, file_names, class_names)
    return ["+".join(labeling.label_sets.get(name, ())) or None for name in file_names]


@pytest.mark.parametrize(
    "text",
    [
        'file,label\na/1.jpg,猫\na/2.JPG,"dog, large"\nb/é 3.png,=1\n',
        "file,label\ra/1.jpg,猫\ra/2.JPG,dog, large\rb/é 3.png,=1\r4.png,NA",
        "\ufeffMy photos;\r\n\r\nClass;Image\r\n 猫 ;a\\1.jpg\r\n;\r\ndog, large;2.jpg\r\n=1;É 3.PNG\r\n;4.png",
        "1\t猫\n2\tdog, large\né 3\t=1\nmissing\tx\n",
        ',path,note,Label\n1,/old/a/1.jpg,x,猫\n2,./a/2.JPG,, "dog, large"\n4,C:\\b\\é 3.png,y,=1\n9,1.jpg,,猫\n',
        '"file" "animal"\n"1" "2.JPG" "dog, large"\n"2" "1.jpg" "猫"\n"3" "é 3.png" "=1"\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read_labels(tmp_path, text, NAMES) == LABELS


@pytest.mark.parametrize(
    "text",
    [
        ",id,label\n0,2,c\n1,0,a\n2,1,b",
        "Unnamed: 0,photo_no,animal\n0,2,c\n1,0,a\n2,1,b",
        ",Unnamed: 0,id,animal\n0,0,2,c\n1,1,0,a\n2,2,1,b",
        '"","id","animal"\n"1",2,"c"\n"2",0,"a"\n"3",1,"b"',
        '"id"\t"animal"\n"1"\t2\t"c"\n"2"\t0\t"a"\n"3"\t1\t"b"',
        "0,2,c\n1,0,a\n2,1,b",
        ",label\n2,c\n0,a\n1,b",
        "id,label\n2.0,c\n0.0,a\n1.0,b",
        "id,filename,label\n0,002.png,c\n1,000.png,a\n2,001.png,b",
        "id,image_id,label\n0,2,c\n1,0,a\n2,1,b",
        "file,animal,split\n002,c,train\n000,a,val\n001,b,val",
    ],
)
def test_index_columns_and_numeric_ids(tmp_path, text):
    file_names = ["000.png", "001.png", "002.png", "001.xml"]
    assert read_labels(tmp_path, text, file_names) == ["a", "b", "c", None]


@pytest.mark.parametrize(
    "text",
    [
        "file,cat,dog,bird\na.png,1,0,0\nb.png,1,1,0\nc.png,0,0,0",
        ",file,label_cat,label_dog\n0,a.png,True,False\n1,b.png,True,True\n2,c.png,False,False",
        "file;age;cat;dog\na.png;31;1,0;0,0\nb.png;4;1,0;1,0\nc.png;9;;",
        "file,cat,dog\na.png,1,-1\nb.png,1,1\nc.png,-1,-1",
        "file,label\na.png,cat\nb.png,cat\nb.png,dog\nb.png,cat",
        "file,label1,label2\na.png,cat,\nb.png,cat,dog",
    ],
)
def test_one_hot_and_repeated_rows(tmp_path, text):
    assert read_labels(tmp_path, text, ["a.png", "b.png", "c.png"]) == ["cat", "cat+dog", None]


def test_a_gap_in_a_one_hot_row_is_not_a_zero(tmp_path):
    text = "file,cat,dog\na.png,1,0\nb.png,NaN,1\nc.png,1,1\nTotal,2,2"
    labeling, _ = read_files(tmp_path, {"labels.csv": text}, ["a.png", "b.png", "c.png"])
    assert labeling.label_sets == {"a.png": ("cat",), "c.png": ("cat", "dog")}
    assert list(labeling.unmatched_rows) == ["labels.csv, row 3: b.png", "labels.csv, row 5: Total"]


def test_class_names_select_the_label_column(tmp_path):
    for text in ("file,label,class_name\na.png,0,dog", "file,owner,animal\na.png,Ann,dog"):
        assert read_labels(tmp_path, text, ["a.png"], ["cat", "dog"]) == ["dog"]


@pytest.mark.parametrize("seed", range(200))
def test_random_tables_round_trip(tmp_path, seed):
    rng = random.Random(seed)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    vocabulary = rng.choice([["cat", "Müller", "dog, large", 'a "b"', "x;y", "€ 5"], ["0", "1", "2", "10"]])
    image_ids = rng.sample(range(rng.choice([30, 1000])), 30)
    width = rng.choice([1, 5])
    file_names = [f"images/{image_id:0{width}}.jpg" for image_id in image_ids]
    labels = vocabulary + rng.choices(vocabulary, k=30 - len(vocabulary))
    spell_id = rng.choice([str, "{}.0".format, f"{{:0{width}}}.JPG".format, f"C:\\images\\{{:0{width}}}.jpg".format])
    columns = [[rng.choice(["id", "Image", "file_name"]), *map(spell_id, image_ids)]]
    if rng.random() < 0.3:
        columns += [[name, *(int(label == name) for label in labels)] for name in vocabulary]
    else:
        columns.append([rng.choice(["label", "Class", "target"]), *labels])
    if rng.random() < 0.5:
        columns.append(["width", *rng.choices(range(2, 40), k=30)])
    rng.shuffle(columns)
    if rng.random() < 0.5:
        start = rng.randrange(2)
        columns.insert(0, [rng.choice(["", "Unnamed: 0"]), *range(start, start + 30)])
    rows = [["Exported labels"], []] if rng.random() < 0.3 else []
    rows += zip(*columns, strict=True)
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=rng.choice(",;\t"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC]),
    ).writerows(rows)
    labeling, _ = read_files(tmp_path, {"truth.csv": text.getvalue().encode(encoding)}, sorted(file_names))
    assert labeling.label_sets == {name: (label,) for name, label in zip(file_names, labels, strict=True)}
    assert labeling.unmatched_rows == {}


@pytest.mark.parametrize("table_name", ["labels.csv", "truth.tsv"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"1.jpg,a,b", 'Head one of them "label"'),
        (b"4.png,a", "may be b/4.png or c/4.png"),
        (b"file,label\nx,y", "none of the images"),
        (b"9.jpg,a", "none of the images"),
        (b",id,label\n1,77,a\n2,78,a", "none of the images"),
        (b'1.jpg,a\n2.jpg,"b\nb/4.png,c', "row 2: a quote is not closed"),
        (b"file,label,note\n1.jpg,a,x\n2.jpg,b,c,x", "row 3 has 4 cells"),
        (b"file,a,b,c\n1.jpg,1,0,-1\n2.jpg,0,1,0\nb/4.png,0,0,1", "row 2: column 'c' holds '-1'"),
        (b"u,v,label\n1,2,a\n2,1,b", "both name images"),
        (b"PK\3\4\0\0", "cannot be decoded"),
        ("1.jpg,a".encode("utf-16-le"), "cannot be decoded"),
    ],
)
def test_an_unreadable_or_ambiguous_table_is_an_error(tmp_path, table_name, data, message):
    with pytest.raises(ValueError, match=message):
        read_files(tmp_path, {table_name: data}, [*NAMES, "c/4.png"])


def test_a_workbook_of_labels_is_an_error(tmp_path):
    with pytest.raises(ValueError, match=r"Save it as labels\.csv"):
        read_tables(tmp_path, ["labels.xlsx", *NAMES], [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.csv", "epoch,loss\n" + "".join(f"{epoch},{epoch % 2}\n" for epoch in range(8))),
        ("scores.csv", "file,loss\n" + "".join(f"{index}.png,0.25\n" for index in range(8))),
        ("classes.csv", "id,name\n0,cat\n1,dog"),
        ("labels.txt", "cat\ndog"),
        ("test.csv", "id\n" + "\n".join(map(str, range(8)))),
        ("sample_submission.csv", "id,label\n" + "".join(f"{index},cat\n" for index in range(8))),
        ("mistakes.csv", "file,label,prediction,confidence\n" + "".join(f"{n}.png,a,b,1\n" for n in range(8))),
        ("map.csv", "file,label,x,y\nelsewhere.png,a,1,2"),
        ("empty.csv", ""),
        ("runs/metrics.csv", "epoch,errors,loss\n" + "".join(f"{epoch},{7 - epoch},0.5\n" for epoch in range(8))),
        ("boxes/1.csv", "2,3,40,50\n3,2,60,70"),
        ("unlabeled.csv", "id,label,date\n" + "".join(f"{index},,today\n" for index in range(8))),
    ],
    ids=range(12),
)
def test_unrelated_tables_are_skipped_by_name(tmp_path, name, text):
    labeling, skipped = read_files(tmp_path, {name: text}, [f"{index}.png" for index in range(8)])
    assert labeling is None and list(skipped) == [name]


def test_tables_of_several_splits_are_merged(tmp_path):
    file_names = ["train/1.png", "valid/1.png"]
    for tables in (("train.csv", "valid.csv"), ("train/_classes.csv", "valid/_classes.csv")):
        labeling, _ = read_files(tmp_path, dict(zip(tables, ["1,a\n5,a", "1,b"], strict=True)), file_names)
        assert labeling.label_sets == {"train/1.png": ("a",), "valid/1.png": ("b",)}
        assert list(labeling.unmatched_rows) == [f"{tables[0]}, row 2: 5"]
    with pytest.raises(ValueError, match=r"new\.csv and old\.csv give train/1\.png different labels"):
        read_files(tmp_path, {"new.csv": "train/1.png,a", "old.csv": "train/1.png,b"}, file_names)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ("cat/1 dog/old/2 3", "cat dog -"),
        ("set/train/cat/1 set/Val/dog/2", "cat dog"),
        ("train/1 test/2", "- -"),
        ("train/1 test/2 plots/3", "- - -"),
        ("cat/1 cat/2", "cat cat"),
        ("train/1 bus/2", "train bus"),
        ("train/cat/1 val/cat/2 misc/3", "cat cat -"),
        ("seg_train/cat/1 Test-Set/dog/2", "cat dog"),
        ("lernen/cat/1 lernen/dog/2 prüfen/cat/3 prüfen/dog/4 misc/5", "cat dog cat dog -"),
        ("train/cat/1 extra/cat/2", "cat cat"),
        ("data/train/cat/1 data/val/dog/2 plots/3", "cat dog -"),
        ("train/train/1 train/bus/2 val/train/3 val/bus/4", "train bus train bus"),
        ("cat/train/1 cat/test/2 dog/train/3 dog/test/4", "cat cat dog dog"),
        ("cat/images/1 cat/masks/2 dog/images/3 dog/masks/4", "cat cat dog dog"),
    ],
)
def test_directory_levels(names, labels):
    label_sets = read_directories(names.split(), [], 0).label_sets
    assert [label_sets.get(name, "-")[0] for name in names.split()] == labels.split()


def test_the_network_selects_between_directory_levels():
    names = [f"{animal}/{time}/1.png" for animal in ("cat", "dog", "fox") for time in ("day", "night")]
    for classes in (["cat", "dog", "fox"], ["day", "night"]):
        assert read_directories(names, classes, 0).class_order == classes
        assert read_directories(names, [], len(classes)).class_order == classes
    assert read_directories(names[:4], [], 2).is_order_ambiguous


def test_a_table_precedes_directory_names(resnet, tmp_path):
    directory = tmp_path / "photos"
    for name in ("a/1.png", "a/2.png", "b/3.png"):
        write(directory / name)
    (directory / "region.csv").write_text("1.png,c")
    gallery = viz.index_folder(resnet, directory)
    assert gallery.labels == ["a", "a", "b"] and "under half" in gallery.skipped[directory / "region.csv"]
    (directory / "Labels.CSV").write_text("1.png,b\xa0c\n7.png,d", "utf-8")
    gallery = viz.index_folder(resnet, directory)
    assert gallery.labels == ["b c", None, None] and list(gallery.skipped) == [directory / "region.csv"]
    assert list(gallery.unmatched) == ["Labels.CSV, row 2: 7.png", "a/2.png", "b/3.png", "label 'b c'"]


def test_labels_find_their_classes():
    expected = {"tench": 0, "english_springer": 217, "Chainsaw": 491, "n03028079": 497, "n03888257-chute": 701}
    expected |= {"Tinca tinca": 0, "Cardigan": 264, "cardigan": 474, "CARDIGAN": -1, "my cat": -1, "7": -1, None: -1}
    assert classes_of(expected, ResNet18_Weights.IMAGENET1K_V1.meta["categories"]) == list(expected.values())
    assert classes_of(["1", "Digit 0"], ["digit 0", "digit 1"]) == [1, 0]
    assert classes_of(["01", "1.0", "-1"], ["1", "2"]) == [0, 0, -1]
    assert classes_of(["n03028079", "n01440764", "n01443537"], ["tench, Tinca tinca", "church"]) == [1, 0, -1]


def test_imagenette_appears_whole_or_not_at_all(file_server, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    write(tmp_path / "source" / "val" / "n01440764" / "a.JPEG")
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.add(tmp_path / "source", "set")
    address = f"{file_server.url}/set.tgz", hashlib.md5(archive.getvalue()).hexdigest()
    monkeypatch.setitem(Imagenette._ARCHIVES, "320px", address)
    file_server.files["/set.tgz"] = archive.getvalue()[:-9]
    with pytest.raises(ValueError, match="could not be fetched"):
        viz.sample_folder("imagenette")
    file_server.files["/set.tgz"] = archive.getvalue()
    folder = viz.sample_folder("imagenette")
    assert [path.name for path in folder.parent.rglob("*")] == ["imagenette", "n01440764", "a.JPEG"]
