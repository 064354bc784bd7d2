"""The labels in one table: a label column, several of them, or one 0/1 column for each class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .class_names import ClassLookup
from .image_lookup import ImageLookup
from .spelling import fold_text, parse_integer
from .table_layout import LABEL_HEADINGS, Row, Table, UnrelatedTableError, parse_table

MISSING_VALUES = {"", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan", "NULL"}
SPLIT_HEADINGS = {"split", "set", "subset", "fold", "kfold", "usage", "isvalid", "partition"}
SPLIT_WORD = re.compile(r"(?<![a-zA-Z])(?i:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?![a-z])")
NUMBERED_LABEL_HEADING = re.compile(r"(label|class|tag|category)\d+")
DECIMAL_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*(e-\d+)?")

LabelSet = tuple[str, ...]


@dataclass(frozen=True)
class TableLabels:
    label_sets: dict[str, LabelSet]  # By file name. Empty for a row without a label.
    unmatched_rows: dict[str, str]
    has_numeric_ids: bool
    one_hot_columns: list[str]
    has_other_heading: bool  # The label column's heading, such as "quality", does not say that it holds labels.


class NoLabelColumnError(ValueError):
    """A table is about the images, but none of its columns is evidently the label."""


def read_table_labels(path: Path, images: ImageLookup, classes: ClassLookup, is_explicit: bool = False) -> TableLabels:
    """Read the labels that the table at `path` gives to `images`. Repeated rows add labels to an image."""
    table = parse_table(path, images, is_explicit)
    # Rows such as totals and units say nothing about a column's type.
    image_rows = [row for row in table.rows if images.find_indices(row.get_cell(table.file_column))]
    label_columns, one_hot_names = _select_label_columns(table, image_rows, classes)
    # Where absence is written as 0, a blank cell means "unknown".
    has_explicit_zeros = bool(one_hot_names) and any(
        parse_integer(row.get_cell(column)) in (0, -1) for row in image_rows for column in label_columns
    )
    label_sets: dict[str, LabelSet] = {}
    unmatched_rows = {}
    table_split = find_split(path.stem)
    for row in table.rows:
        cell = row.get_cell(table.file_column)
        location = f"{table.name}, row {row.number}: {cell}"
        matches = [images.file_names[index] for index in images.find_indices(cell)]
        if table_split and not re.search(r"[/\\]", cell):
            matches = _select_split(matches, table_split)
        if len(matches) > 1:
            raise ValueError(f"{location} may be {matches[0]} or {matches[1]}. Give its whole path.")
        if not matches:
            unmatched_rows[location] = "The row names no image."
            continue
        values = _read_cells(table, row, label_columns)
        if has_explicit_zeros and not MISSING_VALUES.isdisjoint(values):
            unmatched_rows[location] = "The row has neither 0 nor 1 for one of the classes."
            continue
        if one_hot_names:
            labels = [name for name, value in zip(one_hot_names, values, strict=True) if parse_integer(value) == 1]
        else:
            labels = [value for value in values if value not in MISSING_VALUES or value in classes.class_names]
        label_sets[matches[0]] = tuple(dict.fromkeys([*label_sets.get(matches[0], ()), *labels]))
    has_numeric_ids = all(parse_integer(row.get_cell(table.file_column)) is not None for row in table.rows)
    headings = [fold_text(table.get_heading(column)) for column in label_columns]
    has_other_heading = bool(table.header) and not any(
        heading in LABEL_HEADINGS or NUMBERED_LABEL_HEADING.fullmatch(heading) for heading in headings
    )
    has_other_heading &= not any(map(classes.is_class_name, one_hot_names))
    return TableLabels(label_sets, unmatched_rows, has_numeric_ids, one_hot_names, has_other_heading)


def find_split(name: str) -> str | None:
    """Return "train", "val" or "test" if `name`, such as "trainLabels" or "valid/", mentions exactly one of them."""
    splits = {"".join(groups).lower() for groups in SPLIT_WORD.findall(name)}
    return splits.pop() if len(splits) == 1 else None


def _select_split(file_names: list[str], table_split: str) -> list[str]:
    """Ids restart in each split, so train.csv means train/1.png and never test/1.png. val.csv may divide train/."""
    splits = {name: find_split(name.rpartition("/")[0]) for name in file_names}
    own_names = [name for name in file_names if splits[name] == table_split]
    return own_names or [name for name in file_names if splits[name] != "test"]


def _read_cells(table: Table, row: Row, columns: Sequence[int]) -> list[str]:
    values = [row.get_cell(column) for column in columns]
    overflow = list(filter(None, row.cells[len(table.header) :])) if table.header else []
    if overflow and list(columns) == [len(table.header) - 1]:  # An unquoted list in the last column.
        return [f"{table.delimiter.strip()} ".join([*values, *overflow])]
    if overflow:
        raise ValueError(
            f"{table.name}, row {row.number} has {len(row.cells)} cells, but the header has {len(table.header)}. "
            f"Quote the cells that contain {table.delimiter!r}."
        )
    return values


def _select_label_columns(table: Table, rows: Sequence[Row], classes: ClassLookup) -> tuple[list[int], list[str]]:
    """Return the columns that hold labels and, if they are 0/1 columns, the label that each stands for."""
    column_count = len(table.header) or max(len(row.cells) for row in rows)
    values = {
        column: {row.get_cell(column) for row in rows} - MISSING_VALUES
        for column in range(column_count)
        if column != table.file_column and not (column < table.file_column and table.is_index_column(column))
    }
    headings = {column: fold_text(table.get_heading(column)) for column in values}
    filled = [column for column in values if values[column] and headings[column] not in SPLIT_HEADINGS]
    headed = [column for heading in LABEL_HEADINGS for column in filled if headings[column] == heading]
    if not filled or (not headed and set(headings.values()) & set(LABEL_HEADINGS)):
        raise UnrelatedTableError(f"{table.name} lists images, but has no labels.")

    def holds_class_names(column: int) -> bool:
        names = [value for value in values[column] if parse_integer(value) is None]
        return 2 * sum(map(classes.is_class_name, names)) > len(values[column])

    if headed:
        return [next(filter(holds_class_names, headed), headed[0])], []
    are_measurements = all(any(map(DECIMAL_FRACTION.fullmatch, values[column])) for column in filled)
    if are_measurements and not any(classes.is_class_name(table.get_heading(column)) for column in filled):
        raise UnrelatedTableError(f"{table.name} holds measurements, not labels.")
    if len(filled) == 1 and not (len(values) > 1 and all(map(_is_binary, values.values())) and table.header):
        return filled, []
    binary = [
        column
        for column in values
        if _is_binary(values[column])
        and headings[column] not in SPLIT_HEADINGS
        and (values[column] or headings[column])
    ]
    numbered = [column for column in filled if NUMBERED_LABEL_HEADING.fullmatch(headings[column])]
    if len(numbered) > 1 and not set(numbered) & set(binary):
        return numbered, []
    named = list(filter(holds_class_names, filled))
    if len(named) == 1 and not headings[named[0]].startswith("pred"):
        return named, []
    if set(binary) & set(filled):
        for column in sorted(set(filled) - set(binary)):
            _check_is_metadata(table, rows, column, classes)
    if len(set(binary) & set(filled)) > 1 or len(filled) == 1:
        return _name_one_hot_columns(table, binary, classes)
    raise NoLabelColumnError(
        f'{table.name} has {len(filled)} columns besides the file names. Head one of them "label".'
    )


def _check_is_metadata(table: Table, rows: Sequence[Row], column: int, classes: ClassLookup) -> None:
    """Refuse to ignore a column that resembles the 0/1 columns beside it."""
    filled_rows = [row for row in rows if row.get_cell(column) not in MISSING_VALUES]
    invalid_rows = [row for row in filled_rows if parse_integer(row.get_cell(column)) not in (0, 1)]
    if 2 * len(invalid_rows) <= len(filled_rows) or classes.is_class_name(table.get_heading(column)):
        row = invalid_rows[0]
        raise ValueError(
            f"{table.name}, row {row.number}: column {table.get_heading(column) or column + 1!r} holds "
            f'{row.get_cell(column)!r}. Give 0 or 1 in the column of each class, or head one column "label".'
        )


def _is_binary(values: set[str]) -> bool:
    numbers = set(map(parse_integer, values))
    return numbers <= {0, 1} or numbers <= {-1, 1}


def _name_one_hot_columns(table: Table, columns: list[int], classes: ClassLookup) -> tuple[list[int], list[str]]:
    names = [table.get_heading(column) or str(index) for index, column in enumerate(columns)]
    prefixes = {name.partition("_")[0] for name in names}
    if len(prefixes) == 1 and all("_" in name for name in names) and not any(map(classes.is_class_name, names)):
        names = [name.partition("_")[2] for name in names]  # pandas.get_dummies writes "label_cat".
    known = {column: name for column, name in zip(columns, names, strict=True) if classes.is_class_name(name)}
    if known and len(known) == len(classes.class_names):  # The other 0/1 columns are metadata.
        return list(known), list(known.values())
    return columns, names
