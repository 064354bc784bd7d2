"""The region of a picture that is to stay as it is: painted, or uploaded."""

import base64
from dataclasses import dataclass, field

import streamlit as st
from torch import Tensor

import viz

from . import components, look, recipes, workspace
from .pictures import Picture
from .pixels import data_url

SIDE = 768  # of the painted one


@dataclass(frozen=True)
class Mask:
    digest: str
    values: Tensor = field(compare=False, repr=False)


def pick(picture: Picture) -> Mask | None:
    data = workspace.current().masks.get(picture.key)
    if st.button("Change the mask" if data else "Protect a region", icon=":material/brush:"):
        _dialog(picture)
    if not data:
        return None
    digest = recipes.draft().inputs["mask"] = viz.digest_of(data)
    return _decoded(digest, data)


@st.dialog("Paint over what should stay a photo", width="medium")
def _dialog(picture: Picture) -> None:
    masks = workspace.current().masks
    size = viz.fitted(picture.image, SIDE)

    def keep(data: bytes) -> None:
        try:
            values = viz.check_mask(viz.load_mask(data))
            if abs(values.shape[0] / values.shape[1] * size[1] / size[0] - 1) > 0.03:
                raise ValueError(
                    f"The mask is {values.shape[1]} × {values.shape[0]} px. Give it the picture's proportions."
                )
        except ValueError as refusal:
            st.session_state["mask-outcome"] = str(refusal)
            return
        workspace.current().keep_mask(picture.key, viz.encode(values.expand(3, -1, -1)) if values.any() else None)
        st.session_state["mask-outcome"] = ""

    def uploaded() -> None:
        if file := st.session_state["mask-file"]:
            keep(file.getvalue())

    outcome = st.session_state.pop("mask-outcome", None)
    if outcome == "":
        st.rerun()
    present = masks.get(picture.key)
    data = {"photo": data_url(viz.encode(viz.resize(picture.image, size), "JPEG")), "size": size}
    components.mount(
        "mask", "mask", data | {"mask": present and data_url(present)}, lambda text: keep(base64.b64decode(text))
    )
    hint = "White is protected. In a picture with transparency, such as a cut-out, what is opaque."
    st.file_uploader("Or upload a mask", key="mask-file", on_change=uploaded, help=hint, max_upload_size=200)
    if present:
        look.download("This mask", "mask.png", lambda: present)
    if outcome:
        st.error(look.plain(outcome))


@st.cache_resource(max_entries=8, ttl=3600, show_spinner=False)
def _decoded(digest: str, _data: bytes) -> Mask:
    return Mask(digest, viz.load_mask(_data))
