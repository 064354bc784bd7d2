"""Everything about one channel."""

from functools import partial

import streamlit as st
import torch

import viz
from ui import charts, collection, explain, explore, ideals, look, pixels, sidebar, targets, tasks, walls

scene = sidebar.scene()
model, net = scene.model, scene.model.net

look.heading(
    "Channel",
    "What one channel looks for: the patches of the collection that excite it most, the strokes in them that do it, "
    "and its ideal picture. Below, how often it fires and what the network does without it.",
)

with st.container(horizontal=True, vertical_alignment="bottom"):
    layer = targets.a_layer(scene, viz.content_layer(net.layers))
    channel = targets.a_channel(scene, layer)

gallery = collection.gallery(scene, [layer.label])
queue = tasks.Queue(st.container(), ("channel", model.name, layer.name, channel))
top, bottom = st.columns(3, gap="medium"), st.columns(2, gap="large")


def show_patches(gallery: viz.Gallery, patches: list[viz.Patch]) -> None:
    indices, side = [patch.index for patch in patches], patches[0].image.shape[2]
    with top[0]:
        st.subheader("Top patches", anchor=False)
        captions = [f"{patch.value:.3g} · {walls.label(gallery, patch.index)}" for patch in patches]
        walls.wall("patches", gallery, indices, captions, 3, [patch.image for patch in patches])
        st.caption(f"Each is {side} px across. In theory a unit sees {layer.receptive_field} px.")
        images = torch.stack([patch.image for patch in patches])
        look.download("Patches (PNG)", "patches.png", lambda: pixels.sheet_png(images))
    with top[1]:
        st.subheader("The strokes in them", anchor=False)
        signals = [patch.guided for patch in patches if patch.guided is not None]
        if not signals:
            st.caption("Guided backprop does not apply: this network has no ReLUs.")
            return
        limits = [viz.Scale.of(signal, 0.997).high for signal in signals]
        strokes = list(map(viz.about_grey, signals, limits))
        walls.wall("strokes", gallery, indices, [f"±{limit:.2g}" for limit in limits], 3, strokes)
        st.caption("Guided backprop; mid grey is no signal.")
        look.download("Strokes (PNG)", "strokes.png", lambda: pixels.sheet_png(torch.stack(strokes)))


def show_histogram(gallery: viz.Gallery) -> None:
    peaks, yours = gallery.peaks(layer.label, channel)[0], float(explore.activations(scene)[layer.name][channel].max())
    st.subheader("Across the collection", anchor=False)
    charts.histogram(*torch.histogram(peaks, 40), "the channel's peak in a picture", "peaks", yours)
    st.caption(
        f"It is above zero in {(peaks > 0).float().mean():.0%} of the pictures. "
        f"Yours, the orange line, reaches {yours:.3g}: more than {(peaks < yours).float().mean():.0%} of them."
    )
    walls.download_table("Peaks", gallery, range(len(gallery)), peak=peaks)


def switch_off(_: viz.Progress) -> torch.Tensor:
    return viz.switched_off(net, layer.label, channel).logits(scene.x[None])[0]


without = None
if net.labels:
    without = tasks.result(("without", scene.key, layer.name, channel), switch_off, "Switching it off")
if without is not None:
    with bottom[1]:
        st.subheader("Your picture without it", anchor=False)
        charts.class_changes(explore.activations(scene)["output"], without, net)

if gallery:
    with bottom[0]:
        show_histogram(gallery)
    indexed = gallery
    patches = queue.result(
        "Finding the top patches",
        lambda progress: viz.top_patches(indexed, layer.label, channel, 9, progress),
        gallery.key,
    )
    if patches:
        show_patches(gallery, patches)
    ideal = queue.result("Making its ideal picture", lambda progress: ideals.picture(net, layer, channel, progress))
    if ideal is not None:
        with top[2]:
            st.subheader("Its ideal picture", anchor=False)
            explain.figure(ideal, "The maximised channel")
            look.download("Ideal (PNG)", "ideal.png", partial(viz.encode, ideal))
    look.notes(
        "Each **patch** lies around the channel's highest value in one picture. It is cropped to the **effective "
        "receptive field**, the square that holds nine tenths of the unit's squared gradient (after Luo et al. 2016); "
        "in deep layers the theoretical field is the whole photo. **Without it** means that the channel is set to zero "
        "everywhere. One channel seldom changes the answer, since many others see nearly the same.",
        f"{scene.code}\n{collection.code([layer.label])}\n"
        f"result = viz.top_patches(gallery, {layer.label!r}, {channel})"
        + (f"\nwithout = viz.switched_off(net, {layer.label!r}, {channel}).logits(x[None])" if net.labels else ""),
    )
