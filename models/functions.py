"""A network from the user's own code. This runs that code, so only a command line may name it."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from torch import nn

OURS = ("models", "viz", "ui", "pages", "app", "cli", "commands")


def load_function(reference: str) -> tuple[nn.Module, dict[str, Any]]:
    """The module that `file.py:function` returns, and any arguments for `viz.Network` that it returns beside it.

    The file can import its neighbours, as if it were run as a script.
    """
    file, _, name = reference.rpartition(":")
    path = Path(file).expanduser().resolve()
    spec = importlib.util.spec_from_file_location(f"_convlens_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise ValueError(f"{reference} names no Python file. Write it as file.py:function.")
    with _neighbours_first(path.parent):
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        if not callable(function := getattr(module, name, None)):
            raise ValueError(f"{path.name} has no function named {name!r}.")
        made = function()
    match made:
        case nn.Module():
            return made, {}
        case (nn.Module() as network, dict(options)):
            return network, options
    raise ValueError(f"{name} must return an nn.Module, or one and a dict of arguments, not a {type(made).__name__}.")


@contextlib.contextmanager
def _neighbours_first(folder: Path) -> Iterator[None]:
    """Our packages step aside for the user's of the same name. No other thread may import them meanwhile."""
    theirs = {
        name: spec for name in OURS if name in sys.modules and (spec := PathFinder.find_spec(name, [str(folder)]))
    }

    def take_out() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in theirs}

    ours = take_out()
    sys.path.insert(0, str(folder))
    try:
        for name, spec in theirs.items():
            if spec.origin is None:  # a folder without __init__.py would lose to ours, wherever it is on the path
                sys.modules[name] = importlib.util.module_from_spec(spec)
                sys.modules[name].__path__ = [str(folder / name)]
        yield
    finally:
        sys.path.remove(str(folder))
        sys.path.append(str(folder))  # for what `forward` imports later
        take_out()
        sys.modules.update(ours)
