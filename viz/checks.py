"""Checks of plain arguments."""

import math
import operator
from collections.abc import Mapping
from numbers import Real
from typing import Any


def check_count(count: int, name: str, least: int = 1) -> int:
    if not isinstance(count, int) or count < least:
        raise ValueError(f"`{name}` is {count!r}. Give a whole number, at least {least}.")
    return count


def check_amounts(amounts: Mapping[str, Any]) -> Mapping[str, Any]:
    for name, value in amounts.items():
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise ValueError(f"`{name}` is {value!r}. Give a finite number, zero or more.")
    return amounts


def index_in(index: int, count: int, noun: str) -> int:
    if not hasattr(index, "__index__") or not 0 <= operator.index(index) < count:
        raise ValueError(f"{index!r} is no {noun}. Give a whole number from 0 to {count - 1}.")
    return operator.index(index)
