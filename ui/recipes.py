"""The recipe of the page on screen, and going back to the one in a dropped picture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st

import models
import viz

from . import look, view, workspace

PAGES = {path.stem for path in (Path(__file__).parent.parent / "pages").glob("*.py")}
PICKERS = ("image", "sample", "guide", "style", "style_2", "style_3")


@dataclass
class Draft:
    """It is read when a download is clicked, by which time the page has run to its end."""

    page: str
    net: viz.Network
    inputs: dict[str, str] = field(default_factory=dict)  # besides the pickers'
    steered: Callable[[], bool] = bool
    settings: dict[str, object] = field(default_factory=view.in_use)

    def __call__(self) -> viz.Recipe:
        settings = dict(self.settings)
        model, seed = str(settings.pop("model")), settings.pop("seed", 0)
        inputs = {name: str(settings.pop(name)) for name in PICKERS if name in settings} | self.inputs
        model = model if models.is_known(model) else f"own {self.net.digest[:24]}"
        return viz.Recipe(self.page or "home", model, settings, int(str(seed)), inputs, self.steered())


def begin(page: str, net: viz.Network) -> None:
    st.session_state["recipe"] = Draft(page, net)


def draft() -> Draft:
    current: Draft = st.session_state["recipe"]
    return current


def restore(recipe: viz.Recipe) -> None:
    """From a callback. The file may be anyone's: pages check these values as they check a link's."""
    own = recipe.model.startswith("own")
    values = recipe.settings | recipe.inputs | {"seed": recipe.seed} | ({} if own else {"model": recipe.model})
    if recipe.technique == "style":
        values.setdefault("limit_distance", False)  # Release 0.1.0 had no limit, and wrote no such key.
    view.start_over(values, keeping=["model", "collection"])
    mine = workspace.current()
    at_hand = {key for uploads in mine.uploads.values() for key in uploads} | set(
        map(viz.digest_of, mine.masks.values())
    )
    missing = [name for name, key in recipe.inputs.items() if str(key).startswith("upload-") and key not in at_hand]
    notes = ["The settings of that picture are restored."]
    notes += [f"Its {' and '.join(missing)} came from a file that is not here: upload that too."] * bool(missing)
    notes += ["It was made with someone's own model: choose that in the sidebar."] * own
    notes += ["It was not the end of a plain run, so this run ends near it, not on it."] * recipe.steered
    st.session_state["restored"] = recipe.technique, " ".join(notes)


def follow(page: str) -> None:
    """Go to the page of a recipe that was just restored, and say what it lacks."""
    technique, note = st.session_state.get("restored", ("", ""))
    if technique in PAGES and technique != (page or "home"):
        st.switch_page(f"pages/{technique}.py")
    if st.session_state.pop("restored", None):
        st.info(look.plain(note), icon=":material/history:")
