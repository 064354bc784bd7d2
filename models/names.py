"""Class names, from the files that people keep them in."""

import ast
import contextlib
import csv
import io
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import charset_normalizer

MAX_BYTES = 2**23
MAX_LINE_LENGTH = 100_000
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
CONTAINER_KEYS = (
    "id2label", "class_to_idx", "label2id", "idx_to_class", "classes", "class_names", "labels", "names", "categories",
)  # fmt: skip
# Headings in order of precedence, in lower case without separators.
NAME_HEADINGS = (
    "displayname", "classname", "labelname", "categoryname", "name", "names", "label", "labels", "class", "classes",
    "category",
)  # fmt: skip
ID_HEADINGS = ("classid", "classindex", "classidx", "labelid", "categoryid", "id", "idx", "index", "number")

LITERAL_START = re.compile(r"""(#.*\n\s*)*(\w+\s*(:[^=\n]+)?=\s*[\[({]|\{|[\[(]\s*(["'\[({#\]]|\d+\s*[,\]]))""")
ID_THEN_NAME = re.compile(r"(?P<id>\d+)(?:\s*[:,;\t]\s*|\s*=\s+|[.)]?\s+)(?P<name>.+)")
NAME_THEN_ID = re.compile(r"(?P<name>.*[^\s:,;=])[\s:,;=]{1,8}(?P<id>\d+)")
SYNSET_LINE = re.compile(r"n\d{8}[\s:,;]+(?P<name>.+)")
QUOTED_NAME = re.compile(r"""(["'])(.*)\1,?""")


class _NumberedNames(list[Any]):
    """Names that the file numbers explicitly, in the order of those numbers."""


def read_names(data: bytes, current_names: Sequence[str] = ()) -> list[str]:
    """Return the class names in a file, in the order of their indices.

    The file holds one name a line, optionally with its index or WordNet id; a table with a name column; or a JSON or
    Python list or dictionary. `current_names` are a checkpoint's own, often directory names such as "1", "10", "2":
    a file whose keys or numbers equal them translates them.
    """
    if len(data) > MAX_BYTES:
        raise ValueError("The file is larger than 8 MB, so it is no list of class names.")
    # The library's statistics misjudge short files. With a one-byte sample, only BOM and validity decide.
    match = charset_normalizer.from_bytes(data, steps=1, chunk_size=1, threshold=10, cp_isolation=ENCODINGS).best()
    if match is None or "\0" in str(match):
        raise ValueError("The class names cannot be decoded as text. Save them as UTF-8.")
    entries = _parse_text(str(match))
    if isinstance(entries, Mapping) and current_names and set(map(str, entries)) == set(current_names):
        translations = {str(key): value for key, value in entries.items()}
        if all(isinstance(value, str) for value in translations.values()):
            return names_in([translations[name] for name in current_names])
    names = names_in(entries)
    if isinstance(entries, _NumberedNames) and len(names) == len(current_names) and _are_indices(current_names):
        translations = dict(zip(sorted(current_names, key=float), names, strict=True))
        return [translations[name] for name in current_names]
    return names


def _parse_text(text: str) -> Any:
    if LITERAL_START.match(text.strip()):
        return _parse_literal(text.strip())
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if any(len(line) > MAX_LINE_LENGTH for line in lines):
        raise ValueError(f"A line is longer than {MAX_LINE_LENGTH:,} characters. Give one class name on each line.")
    for delimiter in "\t;,":
        if delimiter in text and (names := _parse_table(text, delimiter)):
            return names
    return _parse_lines(lines)


def names_in(value: Any) -> list[str]:
    """Return the class names in a list, a mapping between names and indices, or a mapping that contains one."""
    if isinstance(value, Mapping) and value:
        for key in CONTAINER_KEYS:
            if isinstance(value.get(key), Mapping | list | tuple):
                return names_in(value[key])
        value = _order_mapping(value)
    if not isinstance(value, list | tuple) or not value:
        raise ValueError("The file names no classes. Give one name on each line, or a JSON list.")
    if all(isinstance(item, Mapping) and "name" in item for item in value):  # COCO's categories.
        value = _order_by_id(
            [item.get("id", index) for index, item in enumerate(value)], [item["name"] for item in value]
        )
    elif all(isinstance(item, list | tuple) and len(item) == 2 for item in value):
        first, second = zip(*value, strict=True)
        if all(isinstance(item, int) for item in first):
            value = _order_by_id(first, second)
        elif all(isinstance(item, int) for item in second):
            value = _order_by_id(second, first)
    names = [item[-1] if isinstance(item, list | tuple) and item else item for item in value]  # ["n01440764", "tench"]
    if not all(isinstance(name, str | int) for name in names):
        raise ValueError("A class's name must be text. Give one name on each line, or a JSON list of names.")
    return [" ".join(unicodedata.normalize("NFC", str(name)).split()) for name in names]


def _parse_literal(text: str) -> Any:
    with contextlib.suppress(json.JSONDecodeError, RecursionError):
        return json.loads(text)
    try:
        # NumPy prints an array without commas, and Python would concatenate the strings.
        statement = ast.parse(re.sub(r"(?<=[^\s,\[:]')\s+(?='[^\s,\]])", ", ", text)).body[0]
        return ast.literal_eval(getattr(statement, "value", statement))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        reason = (
            f"{error.msg} in line {error.lineno}" if isinstance(error, SyntaxError) else "it is not a plain literal"
        )
        raise ValueError(f"The class names are not a valid JSON or Python list: {reason}.") from error


def _order_mapping(mapping: Mapping[Any, Any]) -> list[Any]:
    keys = list(mapping)
    values = list(mapping.values())
    if all(re.fullmatch(r"n\d{8}", str(key)) for key in keys) and not _are_indices(values):
        return values
    has_index_values = _are_indices(values) and (not _are_indices(keys) or _is_name_to_index(keys, values))
    return _order_by_id(values, keys) if has_index_values else _order_by_id(keys, values)


def _is_name_to_index(keys: Sequence[Any], values: Sequence[Any]) -> bool:
    """With digits on both sides, the types tell: `class_to_idx` maps strings to integers."""
    return isinstance(keys[0], str) and isinstance(values[0], int)


def _parse_table(text: str, delimiter: str) -> list[str] | None:
    """Return the names in a table with a header or an index column, or None if `text` is no such table."""
    try:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    except csv.Error:
        return None
    if len(rows) == 1:
        return (
            None if SYNSET_LINE.match(text) or ID_THEN_NAME.match(text) else _parse_lines(list(filter(None, rows[0])))
        )

    # Titles and the header precede the data. pandas heads a series ",0".
    header_indices = (index for index, row in enumerate(rows[:-1]) if _is_header(row))
    header_index = next(header_indices, None)
    if header_index is None:
        start = next((index for index, row in enumerate(rows) if _is_data_row(row)), len(rows))
        start = start if 2 * start <= len(rows) and len(rows) - start > 1 else 0
    else:
        start = header_index + 1
    header = [_fold_heading(cell) for cell in rows[start - 1]] if start else []
    rows = rows[start:]
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=0)
    columns = {index: [row[index] if index < len(row) else "" for row in rows] for index in range(width)}
    columns = {index: cells for index, cells in columns.items() if any(cells)}
    headings = dict(enumerate(header))

    def find_columns(expected: Sequence[str]) -> list[int]:
        return [index for heading in expected for index in columns if headings.get(index) == heading]

    numeric = [index for index, cells in columns.items() if None not in map(_parse_id, cells)]
    # A headed column of WordNet ids gives no order. One with a stray non-number is an error in `_order_by_id`.
    id_columns = [index for index in find_columns(ID_HEADINGS) if set(map(_parse_id, columns[index])) != {None}]
    if not id_columns:
        # Prefer a headed column to the unnamed row numbers, and a sorted one to names that are digits.
        id_columns = sorted(
            (index for index in numeric if _are_indices(columns[index])),
            key=lambda index: (not headings.get(index), columns[index] != sorted(columns[index], key=float)),
        )
    name_columns = [index for index in find_columns(NAME_HEADINGS) if index not in id_columns[:1]]
    name_columns.sort(key=lambda index: index in numeric)
    if not name_columns:
        if len(columns) == 1 and not start:
            return _parse_lines(list(filter(None, *columns.values())))
        id_columns = id_columns or numeric
        name_columns = [index for index in columns if index not in id_columns[:1]]
        if len(name_columns) > 1:
            name_columns = [index for index in name_columns if index not in numeric]
        if not id_columns or len(name_columns) != 1 or not all(columns[name_columns[0]]):
            return None
    names = columns[name_columns[0]]
    if not all(names):
        raise ValueError(f"Entry {names.index('') + 1} of the class table has no name.")
    return _order_by_id(columns[id_columns[0]], names) if id_columns else names


def _is_header(row: Sequence[str]) -> bool:
    headings = [_fold_heading(cell) for cell in row]
    has_known_heading = any(heading in NAME_HEADINGS + ID_HEADINGS for heading in headings)
    return len(row) > 1 and has_known_heading and not _is_data_row(row)


def _is_data_row(row: Sequence[str]) -> bool:
    return sum(map(bool, row)) > 1 and any(_parse_id(cell) is not None for cell in row)


def _parse_lines(lines: list[str]) -> list[str]:
    if len(lines) > 1 and _fold_heading(lines[0].removesuffix(":")) in NAME_HEADINGS:
        lines = lines[1:]
    if all(line.startswith("- ") for line in lines):  # A YAML list.
        lines = [line.removeprefix("- ") for line in lines]
    if all(map(SYNSET_LINE.fullmatch, lines)):
        return [_unquote(SYNSET_LINE.sub(r"\g<name>", line)) for line in lines]
    for pattern in (ID_THEN_NAME, NAME_THEN_ID):
        matches = [match for line in lines if (match := pattern.fullmatch(line))]
        ids = [match["id"] for match in matches]
        names = [_unquote(match["name"]) for match in matches]
        # "1 euro" and "2 euro" are names, as are "grade 1" and "grade 2".
        if len(matches) == len(lines) > 1 and 2 * len(set(names)) > len(lines) and _are_indices(ids):
            return _order_by_id(ids, names)
    return list(map(_unquote, lines))


def _unquote(name: str) -> str:
    match = QUOTED_NAME.fullmatch(name)
    return match[2].replace('""', '"') if match else name


def _fold_heading(heading: str) -> str:
    return re.sub(r"""[\s_"'-]""", "", heading.lower())


def _parse_id(value: Any) -> int | None:
    match = re.fullmatch(r"(\d{1,9})(\.0+)?", str(value))
    return int(match[1]) if match else None


def _are_indices(ids: Sequence[Any]) -> bool:
    """Whether `ids` count from 0 or 1 in some order."""
    return any(set(map(_parse_id, ids)) == set(range(start, start + len(ids))) for start in (0, 1))


def _order_by_id(ids: Sequence[Any], names: Sequence[Any]) -> list[Any]:
    if not _are_indices(ids):
        raise ValueError("The classes' numbers must count from 0 or 1, with none missing or repeated.")
    return _NumberedNames(name for _, name in sorted(zip(ids, names, strict=True), key=lambda pair: float(pair[0])))
