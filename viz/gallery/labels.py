"""A dataset's labels: from its tables if it has any, and otherwise from its directory names."""

import re
import sys
import unicodedata
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Literal

from .class_names import ClassLookup, classes_of
from .directory_labels import read_directory_labels
from .image_lookup import ImageLookup
from .label_table import LabelSet, NoLabelColumnError, TableLabels, find_split, read_table_labels
from .listing import has_image_suffix, list_files
from .table_layout import UnrelatedTableError

__all__ = ["Labeling", "classes_of", "folder_classes", "is_table", "read_directories", "read_tables"]

TABLE_SUFFIXES = (".csv", ".tsv")
PRIMARY_TABLES = ("labels.csv", "labels.tsv")
TEXT_TABLE = "labels.txt"  # Excel's "Unicode text"; but a file of this name is more often a list of class names.
NO_LABEL_COLUMN = 'No column is headed "label", so the class directories give the labels.'
UNSUPPORTED_TABLE = re.compile(r"labels\.(xlsx?|xlsm|ods|numbers|parquet|csv\.gz)")


@dataclass(frozen=True)
class Labeling:
    source: Literal["table", "directories"]
    label_sets: dict[str, LabelSet]  # By file name.
    class_order: list[str] = field(default_factory=list)  # As ImageFolder or one-hot columns number the labels.
    is_order_ambiguous: bool = False
    unmatched_rows: dict[str, str] = field(default_factory=dict)


def is_table(file_name: str) -> bool:
    return file_name.lower().endswith(TABLE_SUFFIXES) or file_name.lower() == TEXT_TABLE


def folder_classes(folder: Path, within: Path | None = None, class_count: int = 0) -> list[str]:
    """Return the class directories under `folder` in the order in which torchvision's ImageFolder numbers them.

    `class_count`, the network's, decides between two levels of directories that could both be the classes.
    """
    file_names = [file.name for file in list_files(Path(folder), within)[0] if has_image_suffix(file.name)]
    return read_directories(file_names, [], class_count).class_order


def read_directories(image_names: Sequence[str], class_names: Sequence[str], class_count: int) -> Labeling:
    """Return the labels that the directories of `image_names` give."""
    labels, is_level_ambiguous = read_directory_labels(image_names, ClassLookup(class_names), class_count)
    # ImageFolder sorts the names as they are spelled on disk.
    normalized = {label: unicodedata.normalize("NFC", label) for label in sorted(set(filter(None, labels)))}
    label_sets = {name: (normalized[label],) for name, label in zip(image_names, labels, strict=True) if label}
    return Labeling("directories", dict(label_sets), list(dict.fromkeys(normalized.values())), is_level_ambiguous)


def read_tables(
    directory: Path,
    file_names: Sequence[str],
    class_names: Sequence[str],
    table_path: Path | None = None,
    class_count: int = 0,
) -> tuple[Labeling | None, dict[str, str]]:
    """Return the labels from the tables among `file_names`, if any, and the reason for each table that is not used.

    `table_path`, or else labels.csv, is the only table read. Otherwise all tables that label images are merged.
    Raises ValueError for a table that cannot be read, or that is about images but is ambiguous.
    """
    table_names = list(filter(is_table, file_names))
    other_names = sorted(name for name in file_names if not is_table(name))
    classes = ClassLookup(class_names)
    primary = next((name for name in table_names if name.lower() in PRIMARY_TABLES), None)
    if table_path is None and primary:
        table_path = directory / primary
    if table_path is not None:
        table = read_table_labels(table_path, ImageLookup(other_names), classes, is_explicit=True)
        unused = [name for name in table_names if (directory / name).resolve() != table_path.resolve()]
        return _merge_tables({table_path.name: table}), dict.fromkeys(unused, f"The labels are in {table_path.name}.")

    @cache
    def build_lookup(parent: str) -> ImageLookup:
        """A table describes the images in its own directory if there are any, and otherwise all images."""
        names = other_names[bisect_left(other_names, parent) : bisect_left(other_names, parent + chr(sys.maxunicode))]
        return ImageLookup(names) if not parent or any(map(has_image_suffix, names)) else build_lookup("")

    image_names = list(filter(has_image_suffix, other_names))
    tables = {}
    skipped = {}

    @cache
    def read_class_directories() -> dict[str, LabelSet]:
        """Return the directories' labels if their names, or without names their number, match the network's."""
        labeling = read_directories(image_names, class_names, class_count)
        names = labeling.class_order
        are_classes = (
            2 * sum(map(classes.is_class_name, names)) > len(names) if class_names else len(names) == class_count
        )
        return labeling.label_sets if are_classes else {}

    for name in table_names:
        try:
            if re.search("submission|prediction|preds", PurePosixPath(name).stem.lower()):
                raise UnrelatedTableError("By its name it holds predictions or placeholders, not labels.")
            table = read_table_labels(directory / name, build_lookup(name[: name.rfind("/") + 1]), classes)
            labels = set(table.label_sets.values())
            if table.has_numeric_ids and len(labels) == len(table.label_sets) < len(image_names) / 2:
                raise UnrelatedTableError(f"{name} is a list of numbered classes, not a label table.")
            if table.has_other_heading and any(
                read_class_directories().get(file_name, label_set) != label_set
                for file_name, label_set in table.label_sets.items()
            ):
                raise UnrelatedTableError(NO_LABEL_COLUMN)
            tables[name] = replace(table, unmatched_rows=_qualify_rows(name, table.unmatched_rows))
        except UnrelatedTableError as error:
            skipped[name] = str(error)
        except NoLabelColumnError:
            if not read_class_directories():
                raise
            skipped[name] = NO_LABEL_COLUMN
    for name, table in list(tables.items()):
        is_constant = len(set(table.label_sets.values())) == 1 < len(table.label_sets)
        if is_constant and len(tables) > 1 and find_split(PurePosixPath(name).stem) == "test":
            del tables[name]
            skipped[name] = "All its labels are equal, so they are placeholders."
    if not tables:
        for name in filter(UNSUPPORTED_TABLE.fullmatch, map(str.lower, other_names)):
            raise ValueError(f"{name} is in a format that cannot be read. Save it as labels.csv.")
        return None, skipped
    labeling = _merge_tables(tables)
    covers_minority = 2 * len(labeling.label_sets) < len(image_names)
    if covers_minority and len(read_directories(image_names, class_names, 0).class_order) > 1:
        reason = "It labels under half of the images in the class directories. Rename it to labels.csv to use it."
        return None, skipped | dict.fromkeys(tables, reason)
    return labeling, skipped


def _qualify_rows(table_name: str, unmatched_rows: dict[str, str]) -> dict[str, str]:
    """Prefix each row with its table's directory, since train/ and test/ may hold tables of one name."""
    parent = table_name[: table_name.rfind("/") + 1]
    return {parent + location: reason for location, reason in unmatched_rows.items()}


def _merge_tables(tables: dict[str, TableLabels]) -> Labeling:
    label_sets: dict[str, LabelSet] = {}
    sources: dict[str, str] = {}
    unmatched_rows: dict[str, str] = {}
    for table_name, table in tables.items():
        unmatched_rows |= table.unmatched_rows
        for file_name, labels in table.label_sets.items():
            previous = label_sets.get(file_name)
            if previous and labels and set(previous) != set(labels):
                raise ValueError(
                    f"{sources[file_name]} and {table_name} give {file_name} different labels. "
                    "Rename the table to use to labels.csv."
                )
            if not previous:
                label_sets[file_name] = labels
                sources[file_name] = table_name
    class_order, *other_orders = (table.one_hot_columns for table in tables.values())
    is_order_ambiguous = any(order != class_order for order in other_orders)
    return Labeling("table", label_sets, class_order, is_order_ambiguous, unmatched_rows)
