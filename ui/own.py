"""The user's own models: checkpoints that belong to a browser, and functions that the operator named."""

import argparse
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch import nn

import models
import viz

from . import look
from .networks import Source

FUNCTIONS: dict[str, tuple[nn.Module, dict[str, Any]]] = {}  # by "file.py:function"


def load_functions(arguments: Sequence[str]) -> None:
    """Before the server starts, while no page can be importing a package that the user's file shadows."""
    parser = argparse.ArgumentParser("app.py", allow_abbrev=False, add_help=False)
    parser.add_argument("--model", action="append", default=[])
    for reference in parser.parse_known_args(arguments)[0].model:
        if reference not in FUNCTIONS:
            FUNCTIONS[reference] = models.load_function(reference)


@dataclass
class OwnModel:
    title: str
    path: Path | None = None  # of a checkpoint
    upload: TemporaryDirectory[str] | None = None  # which holds it, and goes with this
    function: str = ""
    architecture: str = ""  # the checkpoint's; empty until that is settled
    is_user_selected: bool = False  # Whether the user picked `architecture`, so that scores must not change it.
    fits: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)  # for `viz.Network`

    @property
    def ready(self) -> bool:
        return bool(self.architecture or self.function)

    @property
    def version(self) -> object:
        """A checkpoint that training has written again is another model."""
        try:
            status = self.path and self.path.stat()
        except OSError:
            status = None
        return self.function, self.path, status and (status.st_size, status.st_mtime_ns)

    @property
    def network_options(self) -> dict[str, Any]:
        """The arguments for `viz.Network`. A setting of None removes the function's own value."""
        options = (FUNCTIONS[self.function][1] if self.function else {}) | self.settings
        if options.get("head") in ("regression", "embedding"):
            options["labels"] = None
        return {name: value for name, value in options.items() if value is not None}

    def source(self, trained: bool = True) -> Source:
        path, architecture = self.path, self.architecture
        given = FUNCTIONS[self.function][0] if self.function else None
        options = self.network_options

        def make(_: object) -> viz.Network:
            module = models.load(str(path), architecture=architecture) if given is None else given
            return create_network(module if trained else models.untrained(module), options)

        if self.function:
            loading = f"models.load_function({self.title!r})[0]"
        else:
            loading = f"models.load({self.title if self.upload else str(path)!r}, architecture={architecture!r})"
        code = look.call("Network", loading if trained else f"models.untrained({loading})", **options)
        name = hashlib.sha256(ascii((self.version, code)).encode()).hexdigest()
        return Source(name, self.title + ", untrained" * (not trained), code, make)


def create_network(module: nn.Module, options: dict[str, Any]) -> viz.Network:
    net = viz.Network(module, **options)
    if len(net.labels) == 1:  # Pages compare two classes, so one logit becomes a binary head.
        return create_network(module, {**options, "head": "binary", "labels": ["negative", "positive"]})
    return net
