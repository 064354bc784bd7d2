"""Where a transformer's tokens look."""

import streamlit as st
import torch

import viz
from ui import components, explain, explore, look, pixels, sidebar, tasks, view

scene = sidebar.scene()
net, x = scene.model.net, scene.x

look.heading(
    "Attention",
    "A transformer cuts the picture into patches, and in each block every patch reads from the others. "
    "The map shows which patches end up in the answer; click one to see what it reads itself.",
)


def show(found: viz.Attention) -> None:
    rows, columns = found.rollout().shape
    blocks, chosen = len(found.weights), view.get("patch", -1, range(rows * columns))
    patch = None if chosen < 0 else chosen
    who = "the answer" if patch is None else f"the patch at row {patch // columns}, column {patch % columns}"
    rollout, photo = found.rollout(patch), explain.backdrop(scene)
    # A patch mostly keeps itself, which would leave all else dark.
    top = float(rollout.flatten().topk(min(2, rollout.numel())).values[-1 if patch is not None else 0])
    scale = viz.Scale(float(rollout.min()), top)

    left, right = st.columns(2, gap="large")
    with left:
        st.subheader(f"Rollout for {who}", anchor=False)
        components.heat_map(
            "rollout", photo, rollout, scale, "share", chosen=None if patch is None else divmod(patch, columns),
            on_pick=lambda spot: view.put(patch=spot[0] * columns + spot[1]),
        )  # fmt: skip
        with st.container(horizontal=True):
            look.download("Map (PNG)", "rollout.png", lambda: pixels.overlay_png(photo, scale.paint(rollout)))
            look.download("Weights (.npy)", "attention.npy", lambda: look.npy(found.weights))
            st.button("Back to the answer", on_click=view.put, kwargs={"patch": None}, disabled=patch is None)
    with right:
        st.subheader("Each head of one block", anchor=False)
        block = view.slider("Block", "block", 0, blocks - 1, blocks // 2) if blocks > 1 else 0
        heads = found.heads(block, patch)
        colours, legend = explore.channel_pictures(heads, own_scale=False)
        small = viz.resize(photo, viz.fitted(photo, 224))
        tiles = small.lerp(torch.nn.functional.interpolate(colours, small.shape[1:]), 0.75)
        tiled = components.Tiles.of(tiles, legend | {"caption": "attention"})
        components.grid("heads", tiled, "Head", range(len(heads)), heads.sum((1, 2)), "share on patches", height=460)

    look.notes(
        "A head's weights are $A = \\mathrm{softmax}(Q K^\\top / \\sqrt d)$. **Rollout** "
        "([Abnar and Zuidema 2020](https://arxiv.org/abs/2005.00928)) averages them over the heads, counts the "
        "shortcut as half, and multiplies the blocks: $\\prod_l (\\bar A_l + I) / 2$. It is the same for every class. "
        "Bright patches in the background are common: transformers keep notes in patches that hold little else.",
        f"{scene.code}\nresult = viz.attention(net, x).rollout({patch})",
    )


try:
    found = tasks.result(("attention", scene.key), lambda _: viz.attention(net, x), "Following the attention")
except ValueError as reason:
    st.info(look.plain(str(reason)))
    st.button("Use ViT-S/16", on_click=view.put, kwargs={"model": "vit_small_patch16_224"})
else:
    if found:
        show(found)
