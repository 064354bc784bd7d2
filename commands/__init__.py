"""What the command line's sub-commands do. `cli.py` holds their options."""

import gc

gc.disable()  # collecting among the libraries' objects, on import and at exit, would be a third of a short command
import timm  # noqa: E402, F401

from .batch import run  # noqa: E402

gc.freeze()
gc.enable()

__all__ = ["run"]
