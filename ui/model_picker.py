"""The model picker: the user's own, the catalogue, and any other of timm's by name."""

from collections.abc import Sequence

import streamlit as st

import models

from . import look, networks, view, workspace
from .networks import Source

DEPENDENT = ["layer", "channel", "position", "target", "other", "into", "dream_channels", "sheet", "cell"]


def pick(name: str, label: str, default: str, resets: Sequence[str] = DEPENDENT, untrained: bool = False) -> Source:
    """The choice is the view's `name`."""
    mine = workspace.current()
    own = {key: model for key, model in list(mine.models.items()) if model.ready}
    known, wanted = choices(), view.get(name, default)
    chosen = wanted if wanted in known else default

    def changed(typed: str) -> None:
        typed = typed.strip().removeprefix("timm/")
        if typed not in known and models.is_known(typed):
            mine.asked_for.add(typed)
        view.put(**{name: typed}, **dict.fromkeys(resets))

    st.selectbox(
        label, known, format_func=lambda key: own[key].title if key in own else models.title(key),
        accept_new_options=True, help="Or type the name of any timm model.",
        **view.showing(f"widget-{name}", chosen, changed),
    )  # fmt: skip
    view.in_use()[name] = chosen
    if wanted != chosen and models.is_known(wanted):  # a link alone starts no download of any size
        st.button(f"Fetch {look.plain(wanted)}", on_click=mine.asked_for.add, args=(wanted,), key=f"fetch-{name}")
    elif wanted != chosen and not wanted.startswith(("own-", "code-")):
        st.caption(f"timm has no model named {look.plain(wanted[:80])}.")
    trained = not view.toggle("Untrained", f"{name}_untrained", untrained, help="Random weights, as before training.")
    return own[chosen].source(trained) if chosen in own else networks.named(chosen, trained)


def choices() -> list[str]:
    mine = workspace.current()
    return [
        *(key for key, model in list(mine.models.items()) if model.ready),
        *models.CATALOGUE,
        *sorted(mine.asked_for),
    ]


def first_choice(usual: str) -> str:
    """A model that was named on the command line is what its user came for."""
    return next((key for key, model in workspace.current().models.items() if model.function), usual)
