"""How long work reports."""

from collections.abc import Callable

from torch import Tensor

Progress = Callable[[float, Tensor | None], None]  # the share done, and the map so far if there is one
