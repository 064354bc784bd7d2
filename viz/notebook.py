"""In IPython, results show as pictures. They stay plain tensors, and other tensors show as they always do."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

P = ParamSpec("P")

LONGEST = 1024
_results = WeakIdKeyDictionary()


def displayed(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    @functools.wraps(function)
    def marking(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        result = function(*args, **kwargs)
        if shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
            _results[result] = True
            shell.display_formatter.formatters["image/png"].for_type(
                Tensor, lambda t: png(t) if t in _results else None
            )
        return result

    return marking


def png(values: Tensor) -> bytes:
    from .images import display, files, sizes  # they use `displayed`

    return files.encode(sizes.shrunk(display.as_picture(values), LONGEST))
