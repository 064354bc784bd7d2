"""Labels from directory names: which level of the tree holds the classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .class_names import ClassLookup
from .spelling import fold_text

SPLIT_NAME = re.compile(
    r"(seg|images?|imgs?|data)?"
    r"(train(ing)?(val)?|val(id(ation)?)?|test(ing)?|dev|eval(uation)?|holdout|fold|split)"
    r"(set|data|images?|imgs?|split)?\d*"
)
CONTAINER_NAMES = {"images", "image", "imgs", "img", "data", "masks", "labels", "annotations"}
AUXILIARY_NAMES = {"plots", "figures", "docs", "logs", "runs", "results", "outputs", "output", "checkpoints"}

DirectoryPath = tuple[str, ...]


class DirectoryLabels(NamedTuple):
    labels: list[str | None]  # One for each file, spelled as on disk.
    is_level_ambiguous: bool  # Two levels each have as many directories as the network has classes.


def read_directory_labels(
    file_names: Sequence[str], lookup: ClassLookup | None = None, class_count: int = 0
) -> DirectoryLabels:
    """Label each file with its outermost directory below any wrapper and split directories.

    A level whose names `lookup` knows takes precedence. `class_count` distinguishes split/class from class/subset.
    """
    paths = [tuple(name.split("/")[:-1]) for name in file_names]
    file_counts = Counter(paths)
    labels, is_level_ambiguous = _label_by_structure(file_counts, class_count)
    if lookup is not None:
        known_names = set(filter(lookup.is_class_name, {name for path in file_counts for name in path}))

        def count_known(candidate: dict[DirectoryPath, str | None]) -> int:
            return sum(file_counts[path] for path, label in candidate.items() if label in known_names)

        for depth in range(max(map(len, file_counts), default=0)):
            level = {path: path[depth] if depth < len(path) else None for path in file_counts}
            labeled_count = sum(file_counts[path] for path, label in level.items() if label)
            if count_known(level) > count_known(labels) and 2 * count_known(level) >= labeled_count:
                labels = level
    return DirectoryLabels([labels[path] for path in paths], is_level_ambiguous)


def _label_by_structure(
    file_counts: Counter[DirectoryPath], class_count: int
) -> tuple[dict[DirectoryPath, str | None], bool]:
    remainders = {path: path for path in file_counts}
    is_level_ambiguous = False
    while True:
        # Outer directory name -> inner directory name, or None for its own files -> file count.
        tree = defaultdict[str, Counter[str | None]](Counter)
        for path, remainder in remainders.items():
            if remainder:
                tree[remainder[0]][remainder[1] if len(remainder) > 1 else None] += file_counts[path]
        parents = _find_wrapper(tree) or _find_named_splits(tree, class_count)
        if not parents:
            parents = _find_parallel_splits(tree, class_count)
            is_level_ambiguous |= bool(parents) and len(tree) == class_count
        if not parents:
            return {path: rest[0] if rest else None for path, rest in remainders.items()}, is_level_ambiguous
        remainders = {path: rest[1:] if rest and rest[0] in parents else () for path, rest in remainders.items()}


def _find_wrapper(tree: dict[str, Counter[str | None]]) -> set[str]:
    """Return the only directory besides auxiliary ones, if it is a container and not a class."""
    names = {name for name in tree if fold_text(name) not in AUXILIARY_NAMES} or set(tree)
    if len(names) != 1:
        return set()
    (name,) = names
    children = tree[name]
    has_mostly_subdirectories = len(children) > 2 and 2 * children[None] < children.total()
    is_wrapper = None not in children or has_mostly_subdirectories or fold_text(name) in CONTAINER_NAMES
    return names if is_wrapper else set()


def _find_named_splits(tree: dict[str, Counter[str | None]], class_count: int) -> set[str]:
    """Return directories named like "train" or "val2017", and siblings that repeat their subdirectories."""
    splits = {name for name in tree if SPLIT_NAME.fullmatch(fold_text(name))}
    classes = {child for name in splits for child in tree[name] if child}
    siblings = {name for name in tree if classes & tree[name].keys()}
    if len(splits) == 1 and len(tree) > 1:  # "train" is also a class of vehicle.
        has_other_subtrees = any(any(tree[name]) for name in tree.keys() - siblings)
        is_class_level = len(tree) == class_count != len(classes)
        if len(siblings) < 2 and (len(classes) < 2 or has_other_subtrees or is_class_level):
            return set()
    return splits | siblings


def _find_parallel_splits(tree: dict[str, Counter[str | None]], class_count: int) -> set[str]:
    """Return directories of any name that repeat the same class directories."""
    parent_counts = Counter(child for children in tree.values() for child in children if child)
    shared = {
        child
        for child, parent_count in parent_counts.items()
        if parent_count > 1 and not SPLIT_NAME.fullmatch(fold_text(child)) and fold_text(child) not in CONTAINER_NAMES
    }
    splits = {name for name, children in tree.items() if shared & children.keys()}
    classes = {child for name in splits for child in tree[name] if child}
    shared_file_count = sum(count for name in splits for child, count in tree[name].items() if child in shared)
    if len(shared) < 2 or 2 * shared_file_count <= sum(children.total() for children in tree.values()):
        return set()
    return set() if len(tree) == class_count != len(classes) else splits
