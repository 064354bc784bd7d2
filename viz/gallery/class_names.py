"""Lookup of a class by its name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from .spelling import fold_text, parse_integer


class ClassLookup:
    """Finds a class by its name, the number in its name ("digit 3"), an ImageNet synonym or a WordNet id."""

    def __init__(self, class_names: Sequence[str]) -> None:
        self.class_names = class_names
        self._is_imagenet = len(class_names) == 1000 and class_names[0].startswith("tench")
        self._by_name = defaultdict[str, set[int]](set)
        self._by_folded_name = defaultdict[str, set[int]](set)
        self._by_number = defaultdict[int, set[int]](set)
        for index, name in enumerate(class_names):
            self._by_name[name].add(index)
            self._by_folded_name[fold_text(name)].add(index)
            number = parse_integer(name.removeprefix("digit ").removeprefix("class "))
            if number is not None:
                self._by_number[number].add(index)

    def find_index(self, label: str) -> int:
        """Return the index of the class that `label` names, or -1 if it names none or several."""
        matches = self._by_name.get(label)
        if not matches and (number := parse_integer(label)) is not None:
            matches = self._by_number.get(number)
            if not label.isalpha():  # Folding would read "-1" as "1".
                return _get_only_index(matches)
        matches = matches or self._by_folded_name.get(fold_text(label))
        if not matches:
            wordnet_id = re.match(r"(?i)n\d{8}(?!\d)", label)
            if self._is_imagenet or (wordnet_id and self.class_names):
                matches = self._by_synonym.get(fold_text(wordnet_id[0] if wordnet_id else label))
        return _get_only_index(matches)

    def is_class_name(self, label: str) -> bool:
        return self.find_index(label) >= 0

    @cached_property
    def _by_synonym(self) -> dict[str, set[int]]:
        from timm.data import ImageNetInfo  # The import takes seconds.

        synonyms = defaultdict[str, set[int]](set)
        info = ImageNetInfo()
        for index, wordnet_id in enumerate(info.label_names()):
            description = info.index_to_description(index)
            names = [fold_text(name) for name in (wordnet_id, description, *description.split(","))]
            if self._is_imagenet:
                for name in names:
                    synonyms[name].add(index)
            else:  # A subset such as Imagenette.
                synonyms[wordnet_id].update(*(self._by_folded_name.get(name, ()) for name in names))
        return synonyms


def classes_of(labels: Iterable[str | None], class_names: Sequence[str]) -> list[int]:
    """Return the class that each label names by name, ImageNet synonym or WordNet id; -1 for none or several."""
    labels = list(labels)
    lookup = ClassLookup(class_names)
    indices = {label: lookup.find_index(label) if label else -1 for label in set(labels)}
    return [indices[label] for label in labels]


def _get_only_index(matches: set[int] | None) -> int:
    return min(matches) if matches and len(matches) == 1 else -1
