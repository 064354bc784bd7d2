"""Loads each network once for all users, off the page's thread, and keeps as many as fit a budget."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st

import models
import viz

from . import look

OFFLINE_MODEL = "lenet5"
BUDGET = int(os.environ.get("CONVLENS_MODEL_MB", "2000")) * 10**6  # of weights
IN_CHECKOUT = (Path(__file__).parent.parent / "pyproject.toml").exists()
IMPORT = "import models, viz" if IN_CHECKOUT else "from convlens import models, viz"
ALWAYS_KEPT = 2  # one page shows two

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Source:
    name: str  # equal names mean equal networks
    title: str
    code: str  # the Python expression that makes it
    make: Callable[[Progress], viz.Network] = field(compare=False)
    classifier: bool = True  # False for the convolutional part of a VGG, whose layers equal the complete model's.

    @property
    def cache_key(self) -> str:
        return self.name if self.classifier else f"{self.name} features"


@dataclass(frozen=True)
class Model:
    source: Source
    net: viz.Network = field(compare=False)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def title(self) -> str:
        """Plain text, which may be the user's."""
        return self.source.title

    @property
    def code(self) -> str:
        return f"{IMPORT}\n\nnet = {self.source.code}"


def named(name: str, trained: bool = True) -> Source:
    """From the catalogue or timm."""
    return Source(
        name if trained else f"{name} untrained",
        models.title(name) + ", untrained" * (not trained),
        f'viz.Network(models.load("{name}"{", trained=False" * (not trained)}))',
        lambda progress: viz.Network(models.load(name, progress, trained)),
    )


def create_feature_source(name: str) -> Source:
    """Return the convolutional part of the catalogue's VGG `name`."""
    return Source(
        name,
        models.title(name),
        f'viz.Network(models.load("{name}", classifier=False))',
        lambda progress: viz.Network(models.load(name, progress, classifier=False)),
        classifier=False,
    )


class _Loading:
    def __init__(self, source: Source) -> None:
        self.received = (0, 0)
        self.future: Future[viz.Network] = Future()
        threading.Thread(target=self._load, args=(source,), name="load", daemon=True).start()

    def _load(self, source: Source) -> None:
        try:
            self.future.set_result(source.make(lambda *sizes: setattr(self, "received", sizes)))
        except Exception as error:
            self.future.set_exception(error.with_traceback(None))  # its frames would keep the weights

    @property
    def bytes(self) -> int:
        return self.future.result().weight_bytes if self.future.done() and not self.future.exception() else 0


_loading: dict[str, _Loading] = {}  # the least recently used first
_lock = threading.Lock()


def load(source: Source, key: str = "model") -> Model:
    """The model; or, if it cannot be had, a message with a retry and the one that needs no download."""
    with _lock:
        loading = _loading.pop(source.cache_key, None) or _Loading(source)
        _loading[source.cache_key] = loading
    place, title = st.empty(), look.plain(source.title)
    while not loading.future.done():
        received, total = loading.received
        if received < total:
            place.progress(received / total, f"Downloading {title}: {received / 1e6:.0f} of {total / 1e6:.0f} MB")
        else:
            place.progress(float(total > 0), f"Preparing {title}…")
        wait([loading.future], timeout=0.2)
    place.empty()
    _trim()
    try:
        return Model(source, loading.future.result())
    except (models.DownloadError, ValueError) as error:
        if source.name == OFFLINE_MODEL:
            raise
        with place.container(horizontal=True, vertical_alignment="center"):
            instead = f"**This page shows LeNet-5, a small network for digits, instead of {title}.**"
            st.warning(f"{instead} {look.plain(str(error))}", icon=":material/warning:")
            st.button(
                "Try again", on_click=_forget, args=(source.cache_key,), icon=":material/refresh:", key=f"retry-{key}"
            )
        return load(named(OFFLINE_MODEL))
    except Exception:
        _forget(source.cache_key)
        raise


def make_room() -> None:
    with _lock:
        loaded = [loading.future.result() for loading in _loading.values() if loading.bytes]
    for net in loaded:
        net.make_room()


def _trim() -> None:
    with _lock:
        total = sum(loading.bytes for loading in _loading.values())
        for name in [name for name, loading in _loading.items() if loading.bytes][:-ALWAYS_KEPT]:
            if total > BUDGET:
                total -= _loading.pop(name).bytes


def _forget(name: str) -> None:
    with _lock:
        _loading.pop(name, None)
