"""Lookup of the image that a table cell refers to."""

import re
from collections import defaultdict
from collections.abc import Sequence

from .listing import has_image_suffix
from .spelling import normalize_text, parse_integer


class ImageLookup:
    """Finds files by the end of their path in any case, with or without the extension, or by a numeric id."""

    def __init__(self, file_names: Sequence[str]) -> None:
        self.file_names = file_names
        self.image_count = sum(map(has_image_suffix, file_names))
        self._by_exact_path: dict[str, int] = {}
        self._by_path = defaultdict[str, list[int]](list)
        self._by_path_suffix = defaultdict[str, list[int]](list)
        self._by_number = defaultdict[int, list[int]](list)
        self._results: dict[str, list[int]] = {}
        for index, name in enumerate(file_names):
            self._by_exact_path[normalize_text(name)] = index
            path = normalize_text(name).casefold()
            path_without_extension = re.sub(r"\.[^./]*$", "", path)
            self._by_path[path].append(index)
            for spelling in {path, path_without_extension}:
                for suffix in _list_path_suffixes(spelling):
                    self._by_path_suffix[suffix].append(index)
            stem = path_without_extension.rpartition("/")[2]
            if stem.isdecimal():
                self._by_number[int(stem)].append(index)

    def find_indices(self, cell: str) -> list[int]:
        """Return the index in `file_names` of each file that `cell` may mean."""
        if cell not in self._results:
            matches = self._search(cell.replace("\\", "/").removeprefix("./"))
            # An id means 17.jpg, not the annotation 17.xml beside it.
            self._results[cell] = [index for index in matches if has_image_suffix(self.file_names[index])] or matches
        return self._results[cell]

    def _search(self, cell: str) -> list[int]:
        if cell in self._by_exact_path:
            return [self._by_exact_path[cell]]
        cell = cell.casefold()
        if cell in self._by_path_suffix:
            return self._by_path_suffix[cell]
        if (number := parse_integer(cell)) is not None and not cell.isalpha():
            return self._by_number.get(number, [])
        return next((self._by_path[suffix] for suffix in _list_path_suffixes(cell) if suffix in self._by_path), [])


def _list_path_suffixes(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
