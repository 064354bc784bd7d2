"""Gram matrices as heat maps."""

from collections.abc import Sequence

import streamlit as st
import torch
from torch import Tensor

import viz

from . import components, look, tasks, view
from .networks import Model

Keyed = tuple[object, Tensor]  # a picture, after something that tells it from others
SHOWN = 64  # channels


@view.section
def grams(model: Model, layers: Sequence[str], sample: Keyed, made: Keyed | None) -> None:
    """The sample's matrix and the result's, on one scale."""
    st.subheader("The Gram matrices", anchor=False)
    layer = view.choose(st.segmented_control, "Of layer", "gram_layer", layers, layers[len(layers) // 2], required=True)

    def matrix(keyed: Keyed, label: str) -> Tensor | None:
        key, image = keyed
        return tasks.result(
            ("gram", model.name, layer, key, image.shape),
            lambda _: viz.gram(model.net.activations(image[None], [layer])[layer])[0],
            label,
        )

    wanted = matrix(sample, "The sample's matrix")
    if wanted is None:
        return
    found = matrix(made, "The result's matrix") if made else None
    strongest = wanted.diagonal().argsort(descending=True)[:SHOWN]
    scale = viz.Scale.of(wanted[strongest][:, strongest], 0.99)
    places = st.columns(3, gap="medium")
    for place, name, values in zip(places, ("sample", "result"), (wanted, found), strict=False):
        with place:
            st.markdown(f"**The {name}**")
            if values is None:
                st.caption("It appears when the run pauses or ends.")
            else:
                components.matrix(f"gram-{name}", values[strongest][:, strongest], scale, "mean product")
    with places[2]:
        st.markdown("**How to read them**")
        st.markdown(
            f"Rows and columns are the sample's {len(strongest)} strongest channels of {len(wanted)}. "
            "A bright cell is a pair that fires in the same places."
        )
        if found is not None:
            error = (found - wanted).square().sum() / wanted.square().sum().clamp(min=1e-12)
            st.markdown(f"The relative squared error at this layer is **{error:.2%}**.")
            look.download("Both (.npy)", "grams.npy", lambda: look.npy(torch.stack([wanted, found])))
