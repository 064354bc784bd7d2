"""Class-name files as people save them."""

import json

import pytest

import models

NAMES = ["cat", "=Hund 2", "猫"]


@pytest.mark.parametrize(
    "text",
    [
        "cat\n=Hund 2\n猫",
        "\ufeff\r\ncat \r\n\r\n=Hund  2\r\n猫\r\n\r\n",
        "class_name\ncat\n=Hund 2\n猫",
        "cat,\n=Hund 2,\n猫,\n",
        "cat, =Hund 2, 猫\n",
        "'cat',\n'=Hund 2',\n'猫',",
        "0 cat\n1 =Hund 2\n2 猫",
        "3: 猫\n1: cat\n2: =Hund 2",
        "猫: 2\ncat: 0\n=Hund 2: 1",
        'id;name;\n"0";"cat";\n"1";"=Hund 2";\n"2";"猫";\n;;',
        "0,cat\n1,=Hund 2\n2,猫\n",
        "猫,2\ncat,0\n=Hund 2,1\n",
        "name,id\n猫,3\ncat,1\n=Hund 2,2\n",
        "My classes\n\nTier\tNummer\n猫\t2.0\ncat\t0.0\n=Hund 2\t1.0\n",
        ",0\n0,cat\n1,=Hund 2\n2,猫\n",
        ",name,id\n0,猫,2\n1,cat,0\n2,=Hund 2,1\n",
        '"","x"\n"1","cat"\n"2","=Hund 2"\n"3","猫"\n',
        "label,class_name,image_count\n2,猫,40\n0,cat,7\n1,=Hund 2,9\n",
        "name,image_count\ncat,7\n=Hund 2,9\n猫,40\n",
        "n01440764 cat\nn01443537 =Hund 2\nn01484850 猫\n",
        "\ufeff" + json.dumps(NAMES, indent=1),
        json.dumps({"2": "猫", "0": "cat", "1": "=Hund 2"}),
        json.dumps({"猫": 2, "cat": 0, "=Hund 2": 1}),
        json.dumps({"id2label": {str(n): ["n01", name] for n, name in enumerate(NAMES)}, "other": 1}),
        json.dumps({"categories": [{"id": 3, "name": "猫"}, {"id": 1, "name": "cat"}, {"id": 2, "name": "=Hund 2"}]}),
        repr(NAMES),
        repr(tuple(NAMES)),
        f"# Pets\nCLASSES: list[str] = {NAMES!r}\n",
        "{2: '猫',\n 0: 'cat',\n 1: \"=Hund 2\",}",
        "[('猫', 2), ('cat', 0), ('=Hund 2', 1)]",
    ],
)
def test_formats(text):
    assert models.read_names(text.encode()) == NAMES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Müller", "é", "€ 5", "ÄÖÜ", "“œuf”"])
def test_encodings(name, encoding):
    assert models.read_names(f"{name}\r\ncat".encode(encoding)) == [name, "cat"]


@pytest.mark.parametrize(
    "names",
    [
        ["20 km/h", "30 km/h"],
        ["1 euro", "2 euro"],
        ["grade 1", "grade 0"],
        ["0", "1", "10", "2"],
        ["[background]", "cat"],
        ["tench, Tinca tinca", "goldfish, Carassius auratus"],
        ["cat", "label", "dog"],
    ],
)
def test_plain_lines_stay_as_they_are(names):
    assert models.read_names("\n".join(names).encode()) == names


@pytest.mark.parametrize("prefixes", [("n01440764 ", "n01443537 "), ("n01440764\t", "n01443537\t"), ("0,", "1,")])
def test_names_with_commas_after_an_id(prefixes):
    names = ["tench, Tinca tinca", "goldfish, Carassius auratus"]
    assert models.read_names("\n".join(map(str.__add__, prefixes, names)).encode()) == names


def test_names_that_are_digits():
    names = sorted(map(str, range(12)))
    class_to_index = {name: index for index, name in enumerate(names)}
    rows = "".join(f"{name},{index}\n" for name, index in class_to_index.items())
    for text in (json.dumps(class_to_index), repr(dict(enumerate(names))), rows, f"name,id\n{rows}"):
        assert models.read_names(text.encode()) == names


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b" \n", "no classes"),
        (b'{"a": 0, "b": 2}', "missing"),
        (b"name,id\na,0\nb,0", "repeated"),
        (b"name,id\na,1\nb,0\nc,?", "missing"),
        (b"id,name\n0,a\n1,", "Entry 2"),
        ("cat\ndog".encode("utf-16-le"), "UTF-8"),
        (b'["a",', "JSON"),
        (b"names = [str(1)]", "plain literal"),
        (b"[" * 100_000, "JSON"),
    ],
    ids=range(9),
)
def test_invalid_files(data, message):
    with pytest.raises(ValueError, match=message):
        models.read_names(data)


@pytest.mark.parametrize(
    "text",
    ["['cat' 'big dog'\n 'fox']", "names:\n  0: cat\n  1: big dog\n  2: fox", "classes:\n- cat\n- big dog\n- fox"],
)
def test_numpy_and_yaml_lists(text):
    assert models.read_names(text.encode()) == ["cat", "big dog", "fox"]


@pytest.mark.parametrize("start", [0, 1])
def test_numbered_names_translate_a_checkpoints_directory_names(start):
    translations = {str(number): f"flower {chr(65 + number)}" for number in range(start, start + 12)}
    directory_names = sorted(translations)
    table = "\n".join(f"{number},{name}" for number, name in translations.items())
    for text in (json.dumps(translations), table):
        assert models.read_names(text.encode(), directory_names) == [translations[name] for name in directory_names]
        assert models.read_names(text.encode()) == list(translations.values())
