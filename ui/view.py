"""What the user is looking at. It follows them from page to page, and the address bar holds the part on screen."""

import functools
import secrets
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from . import look

P = ParamSpec("P")
N = TypeVar("N", int, float)
T = TypeVar("T", str, int, float, bool, list[str])


@dataclass
class _View:
    values: dict[str, str] = field(default_factory=dict)  # as they appear in a link; a default is absent
    used: dict[str, Any] = field(default_factory=dict)  # by the page on screen, with the values that it got
    written: bool = False
    link: dict[str, str] = field(default_factory=dict)  # as last written
    changed: bool = False  # since then
    keys: dict[str, str] = field(default_factory=dict)  # of the widgets on screen
    only: Container[str] | None = None  # until the next page has run, which takes its defaults for all else


def _view() -> _View:
    view: _View = st.session_state.setdefault("view", _View())
    return view


def read_link() -> None:
    """Adopt the address of a link, a refresh or Back. Other reruns may bring one from before our latest change."""
    view, link, context = _view(), st.query_params.to_dict(), get_script_run_ctx()
    arrived = not view.written or (context is not None and context.is_history_navigation)
    if arrived and link and link != view.link and not view.changed:
        view.values = {name: value for name, value in view.values.items() if name not in view.link} | link
    view.used = {}


def write_link() -> None:
    view = _view()
    view.only, view.written = None, True
    view.link, view.changed = {name: value for name, value in view.values.items() if name in view.used}, False
    if view.link != st.query_params.to_dict():
        st.query_params.from_dict(view.link)


def section(show: Callable[P, None]) -> Callable[P, None]:
    """A part of a page that reruns by itself when its own controls are used, which paints much sooner."""

    @st.fragment
    @functools.wraps(show)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            show(*args, **kwargs)
        except ValueError as refusal:  # `viz` and `models` name the cause and the remedy
            st.error(look.plain(str(refusal)))
        write_link()

    return run


def get(name: str, default: T, valid: Container[Any] | Callable[[T], bool] | None = None) -> T:
    """The chosen value, of `default`'s type; `default` if there is none that is valid here."""
    view = _view()
    if view.only is not None and name not in view.only:
        view.values.pop(name, None)
    value = view.used[name] = _parsed(view.values[name], default, valid) if name in view.values else default
    return value


def peek(name: str, default: str = "") -> str:
    """Return the value as it appears in a link, without making it a setting of this page."""
    return _view().values.get(name, default)


def in_use() -> dict[str, Any]:
    """Every setting of the page, defaults too. It fills up as the page runs."""
    return _view().used


def _parsed(text: str, default: T, valid: Container[Any] | Callable[[T], bool] | None) -> T:
    try:
        parse: Any = {list: lambda text: text.split(","), bool: "True".__eq__}.get(type(default), type(default))
        value: T = parse(text)
    except ValueError:
        return default
    return value if valid is None or (valid(value) if callable(valid) else value in valid) else default


def put(**values: Any) -> None:
    """Choose values; None goes back to the default."""
    view = _view()
    view.changed = True
    for name, value in values.items():
        if value is None:
            view.values.pop(name, None)
        else:
            view.values[name] = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def start_over(values: Mapping[str, Any], keeping: Sequence[str]) -> None:
    """Like `put`, but the next page forgets its other choices. Other pages keep theirs."""
    put(**values)
    _view().only = {*values, *keeping}


def widget(
    kind: Callable[..., Any],
    label: str,
    name: str,
    value: Any,
    resets: Sequence[str] = (),
    key: str = "",
    **options: Any,
) -> None:
    """A Streamlit widget that shows `value` and puts changes under `name`, forgetting the choices in `resets`."""
    kind(
        label,
        **showing(key or f"widget-{name}", value, lambda new: put(**{name: new}, **dict.fromkeys(resets))),
        **options,
    )


def showing(name: str, value: Any, changed: Callable[[Any], None]) -> dict[str, Any]:
    """The arguments for a widget that shows `value`, and hands the user's changes to `changed`.

    A value that the user did not set there gets a new widget. Until the browser has heard of it, every rerun brings the
    old one's value, which would pass for a change and undo this one.
    """
    keys = _view().keys
    key = keys.setdefault(name, name)
    if st.session_state.get(key, value) != value:
        key = keys[name] = f"{name}-{secrets.token_hex(4)}"
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: changed(st.session_state[key]) if keys[name] == key else None}


def choose(kind: Callable[..., Any], label: str, name: str, choices: Sequence[T], default: T, **options: Any) -> T:
    """A select box, segmented control or the like."""
    value = get(name, default, choices)
    widget(kind, label, name, value, options=choices, **options)
    return value


def segments(label: str, name: str, choices: Sequence[str], default: str, **options: Any) -> str:
    return choose(st.segmented_control, label, name, choices, default, format_func=_sentence, required=True, **options)


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def slider(label: str, name: str, low: N, high: N, default: N, **options: Any) -> N:
    value: N = get(name, default, lambda value: low <= value <= high)
    widget(st.slider, label, name, value, min_value=low, max_value=high, **options)
    return value


def toggle(label: str, name: str, default: bool = False, **options: Any) -> bool:
    value = get(name, default)
    widget(st.toggle, label, name, value, **options)
    return value
