"""The network's classes that a dataset's labels stand for."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..network.network import Network
from .class_names import ClassLookup
from .label_table import LabelSet
from .labels import Labeling
from .spelling import parse_integer

LIST_SEPARATORS = ("|", ";", ",", " ")
MIN_Z_SCORE = 2  # Of the sign test by which predictions select one numbering over another.
BY_NAME = "by name"
BY_INDEX = "as class indices from 0"
BY_ONE_BASED_INDEX = "as class numbers from 1"
BY_DIRECTORY_ORDER = "in ImageFolder's order, which sorts directory names as text"
BY_COLUMN_ORDER = "in the order of the table's columns"
BY_ALPHABET = "in alphabetical order"

ClassSet = tuple[int, ...]
Numbering = dict[str, int]  # Label -> class index.


@dataclass(frozen=True)
class Targets:
    class_sets: list[ClassSet | None]  # For each image; None if it has no label, or one that names no class.
    unmatched_labels: dict[str, str]
    rule: str  # How labels became classes, as a phrase.
    error: str = ""  # Why no label could be mapped, if the numbering is ambiguous.


def has_own_names(net: Network) -> bool:
    """Whether the class names come from the model or its user. The app names a single logit's two classes itself."""
    return net.has_class_names and net.labels != ["negative", "positive"]


def get_class_names(net: Network) -> list[str]:
    """Return the names that are evidence about a dataset's layout. Generated names are none."""
    return net.labels if has_own_names(net) else []


def count_label_values(net: Network) -> int:
    """Return how many distinct labels a complete dataset has. One sigmoid output has two: absent and present."""
    return 2 if len(net.labels) == 1 else len(net.labels)


def map_labels(
    net: Network, labeling: Labeling, file_names: Sequence[str], predictions: Sequence[int] | None = None
) -> Targets:
    """Map the labels of `file_names` to classes of `net`.

    Where labels can be numbered in several ways, `predictions` (each file's top class) select one if they clearly
    agree with it. Otherwise the conventional numbering applies, and if there is none, no label is mapped.
    """
    if not net.labels:
        return Targets([None] * len(file_names), {}, BY_NAME)
    has_one_output = len(net.labels) == 1
    lookup = ClassLookup(["", *net.labels] if has_one_output and has_own_names(net) else net.labels)
    if has_one_output and not has_own_names(net):
        lookup = ClassLookup(["class 0", "class 1"])
    parsed = _split_lists(net, labeling, lookup)
    label_sets = [parsed[labeling.label_sets[name]] if name in labeling.label_sets else None for name in file_names]
    labels = sorted({label for label_set in parsed.values() for label in label_set})
    numberings, default_rule = _list_numberings(net, labeling, labels, lookup)
    rule = _select_by_predictions(numberings, label_sets, predictions) or default_rule
    error = ""
    if rule is None:
        error = (
            f"The dataset's {len(labels):,} labels do not determine which of the network's {len(net.labels):,} classes "
            f"they mean, and the predictions do not confirm reading them {' or '.join(numberings)}. "
            "Give the network class names that equal the labels."
        )
    numbering = numberings[rule] if rule else {}

    # A row without a label means "no class applies" only in a multi-label table.
    is_multi_label = bool(labeling.class_order) or any(len(label_set) > 1 for label_set in parsed.values())
    allows_empty = net.head == "sigmoid" and is_multi_label and bool(numbering)
    class_sets: list[ClassSet | None] = []
    for label_set in label_sets:
        if label_set is None or not (label_set or allows_empty) or any(label not in numbering for label in label_set):
            class_sets.append(None)
        elif has_one_output:
            class_sets.append((0,) if any(numbering[label] for label in label_set) else ())
        else:
            class_sets.append(tuple(sorted({numbering[label] for label in label_set})))
    image_counts = Counter(label for label_set in label_sets for label in label_set or () if label not in numbering)
    reason = "Its class index is ambiguous." if error else "It is not the name of exactly one class."
    unmatched = {
        f"label {label!r}": f"{reason} Images with this label: {count:,}."
        for label, count in sorted(image_counts.items())
    }
    return Targets(class_sets, unmatched, rule or BY_NAME, error)


def _split_lists(net: Network, labeling: Labeling, lookup: ClassLookup) -> dict[LabelSet, LabelSet]:
    """Split cells such as "cat|dog", "3 7" or "['cat', 'dog']" at the separator that makes the most name classes."""
    label_sets = set(labeling.label_sets.values())
    cells = {cell for label_set in label_sets for cell in label_set}
    best = {cell: [cell] for cell in cells}
    if labeling.source == "table" and not labeling.class_order:
        class_count = count_label_values(net)

        def is_class(label: str) -> bool:
            return parse_integer(label) is not None or lookup.is_class_name(label)

        def score(split_cells: Mapping[str, list[str]]) -> tuple[int, bool]:
            labels = {label for parts in split_cells.values() for label in parts}
            known = set(filter(is_class, labels))
            known_count = sum(known.issuperset(parts) for parts in split_cells.values())
            return known_count, not has_own_names(net) and len(labels) == class_count

        # "3,0" is a decimal number, unless other cells show that the comma separates a list.
        lists = {cell for cell in cells if not is_class(cell) or re.fullmatch(r"\d+,0", cell)}
        candidates = [best | {cell: _split_cell(cell, separator) for cell in lists} for separator in LIST_SEPARATORS]
        best = max([best, *candidates], key=score)
        vectors = {cell: list(map(parse_integer, parts)) for cell, parts in best.items()}
        if all(len(vector) == class_count and set(vector) <= {0, 1} for vector in vectors.values()):
            names = lookup.class_names  # Multi-hot vectors such as "[0, 1, 1]".
            best = {cell: [names[index] for index, bit in enumerate(bits) if bit] for cell, bits in vectors.items()}
    return {label_set: tuple(label for cell in label_set for label in best[cell]) for label_set in label_sets}


def _split_cell(cell: str, separator: str) -> list[str]:
    if brackets := re.fullmatch(r"\[(.*)\]|\((.*)\)|\{(.*)\}", cell):
        cell = "".join(filter(None, brackets.groups()))
    parts = (part.strip(" '\"") for part in cell.split(separator))
    return [part.removesuffix(".") if part[:-1].isdecimal() else part for part in parts if part]


def _list_numberings(
    net: Network, labeling: Labeling, labels: list[str], lookup: ClassLookup
) -> tuple[dict[str, Numbering], str | None]:
    """Return the plausible numberings by rule, and the rule that applies without evidence, if there is one."""
    class_count = count_label_values(net)
    is_table = labeling.source == "table"
    numbers = {label: number for label in labels if (number := parse_integer(label)) is not None}
    is_numeric = 2 * len(numbers) > len(labels)
    numberings = _list_index_numberings(numbers, class_count) if is_numeric else {}
    index_rule = next(iter(numberings), None)
    named_labels = labels if has_own_names(net) else [label for label in labels if label not in numbers]
    by_name = {label: index for label in named_labels if (index := lookup.find_index(label)) >= 0}

    if has_own_names(net) and (by_name or not numberings):
        # Class names "1" to "5" match most of the indices 0 to 4, each one class off.
        is_ambiguous = any(len(by_name) < len(numbering) == class_count for numbering in numberings.values())
        return {BY_NAME: by_name} | numberings, None if is_ambiguous else BY_NAME

    if len(labeling.class_order) == class_count and (not has_own_names(net) or not is_table):
        rule = BY_COLUMN_ORDER if is_table else BY_DIRECTORY_ORDER
        by_order = {label: index for index, label in enumerate(labeling.class_order)}
        numberings = {rule: by_order} | numberings | ({BY_NAME: by_name} if by_name else {})
        if is_table and is_numeric and index_rule:
            return numberings, index_rule
        # The order of a network's own class names need not come from these directories.
        is_ambiguous = has_own_names(net) and any(numbering != by_order for numbering in numberings.values())
        return numberings, None if is_ambiguous or labeling.is_order_ambiguous else rule

    if index_rule is None:
        if not by_name and is_table and len(labels) == class_count:
            return {BY_ALPHABET: {label: index for index, label in enumerate(labels)}}, None
        return {BY_NAME: by_name}, BY_NAME
    if is_table:
        return numberings, index_rule

    # Some of the numbered class directories. ImageFolder's order over all of them may differ from numeric order.
    width = min(map(len, numbers))
    is_padded = any(label.startswith("0") and len(label) > 1 for label in numbers)
    is_ambiguous = has_own_names(net)
    for rule, start in ((BY_INDEX, 0), (BY_ONE_BASED_INDEX, 1)):
        if rule in numberings:
            order = sorted(range(class_count), key=lambda index: str(index + start).zfill(width if is_padded else 1))
            positions = {index: position for position, index in enumerate(order)}
            by_order = {label: positions[index] for label, index in numberings[rule].items()}
            if by_order != numberings[rule]:
                numberings[f"in ImageFolder's order of directories {start} to {class_count - 1 + start}"] = by_order
                is_ambiguous |= rule == index_rule
    return numberings, None if is_ambiguous else index_rule


def _list_index_numberings(numbers: Mapping[str, int], class_count: int) -> dict[str, Numbering]:
    """Return the 0-based and 1-based readings that fit `numbers`, the conventional one first."""
    values = set(numbers.values())
    if max(values) > class_count and len(values) <= class_count:
        return {}  # Category ids, not indices.
    numberings = {}
    for rule, start in ((BY_INDEX, 0), (BY_ONE_BASED_INDEX, 1)):
        numberings[rule] = {
            label: number - start for label, number in numbers.items() if 0 <= number - start < class_count
        }
    if 0 in values:
        del numberings[BY_ONE_BASED_INDEX]
    elif class_count in values:
        del numberings[BY_INDEX]
    return numberings


def _select_by_predictions(
    numberings: Mapping[str, Numbering], label_sets: Sequence[LabelSet | None], predictions: Sequence[int] | None
) -> str | None:
    """Return the rule under which most predictions are correct, if significantly more are than under any other."""
    if predictions is None:
        return None
    pairs = [(labels, predicted) for labels, predicted in zip(label_sets, predictions, strict=True) if labels]
    hits = {
        rule: {index for index, (labels, predicted) in enumerate(pairs) if predicted in map(numbering.get, labels)}
        for rule, numbering in numberings.items()
    }
    best = max(hits, key=lambda rule: len(hits[rule]))
    # A network that always predicts one class agrees with some numbering by chance.
    if 2 * len(hits[best]) <= len(pairs) or len({pairs[index][1] for index in hits[best]}) < 2:
        return None
    rivals = [hits[rule] for rule in hits if numberings[rule] != numberings[best]]
    for rival in rivals or [set(range(len(pairs))) - hits[best]]:
        wins = len(hits[best] - rival)
        losses = len(rival - hits[best])
        if wins - losses < MIN_Z_SCORE * math.sqrt(max(wins + losses, 1)):
            return None
    return best
