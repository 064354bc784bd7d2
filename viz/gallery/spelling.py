"""Canonical forms of the labels, headings and numbers that users type."""

import re
import unicodedata
from functools import lru_cache

CACHED_CELL_COUNT = 4096  # Most cells of a wide table repeat.
BOOLEANS = {"false": 0, "true": 1}


@lru_cache(CACHED_CELL_COUNT)
def normalize_text(text: str) -> str:
    """Return `text` in NFC, with each run of whitespace as one space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold_text(text: str) -> str:
    """Return a comparison key that ignores case, whitespace and word separators."""
    return re.sub(r"[\s_,'-]", "", normalize_text(text).casefold())


@lru_cache(CACHED_CELL_COUNT)
def parse_integer(text: str) -> int | None:
    """Parse "3", "003", "3.0", "3,0", "3.00e+00" or "True". Return None for any other text."""
    if re.fullmatch(r"-?\d{1,30}([.,]0+)?", text):
        return int(re.split("[.,]", text)[0])
    if re.fullmatch(r"\d(\.\d+)?[eE]\+0\d", text) and float(text).is_integer():  # numpy.savetxt's default format
        return int(float(text))
    return BOOLEANS.get(text.lower())
