"""Turn the answer into another, with a change too small to see."""

import streamlit as st
from torch import Tensor

import viz
from ui import charts, explain, explore, live, look, sidebar, targets, tasks, view

scene = sidebar.scene()
net, x = scene.model.net, scene.x
logits = explore.activations(scene)["output"]

look.heading(
    "Fooling",
    "The pixels are nudged, each by a few levels out of 255, until the network gives the answer that you choose. "
    "The middle picture is that change, magnified so that you can see it.",
)

with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
    far_fetched = net.labels.index("airliner") if "airliner" in net.labels else None
    target = targets.a_class(scene, "Turn it into", "into", unlike=int(logits.argmax()), default=far_fetched)
    # A network for digits has few, high-contrast pixels, and needs a far larger change.
    levels = view.slider("Budget, in levels of 255", "budget", 1, 64, 4 if net.size > 64 else 48, width=240)
    steps = view.slider("Steps", "fool_steps", 10, 300, 40, width=200)
    seed = live.seed()


def fool(progress: viz.Progress) -> tuple[Tensor, Tensor, Tensor]:
    """The picture, and the logits of its PNG file: as it is, and after the usual resize and crop."""
    run = viz.fool(net, x, target, levels / 255, steps, seed)
    for frame in run:
        progress(frame.step / steps, None)
    saved = viz.load_image(viz.encode(run.image))
    return saved, net.logits(saved[None])[0], net.logits(net.prepare(saved)[None])[0]


result = tasks.result(("fool", scene.key, target, levels, steps, seed), fool, "Fooling")
before, change, after = st.columns(3, gap="medium")
with before:
    st.subheader("Your picture", anchor=False)
    explain.figure(x, "Your picture", sharp=True)
    charts.top_classes(logits, net, 3)

if result is not None:
    fooled, as_it_is, reopened = result
    difference = fooled - x
    with change:
        st.subheader(f"The change, {255 / (2 * levels):.0f} times larger", anchor=False)
        explain.figure(viz.about_grey(difference, levels / 255), "The change", sharp=True)
        st.caption(f"Mid grey is no change. The largest is {255 * difference.abs().max():.1f} levels of 255.")
        with st.container(horizontal=True):
            look.download("Fooling picture (PNG)", "fooling.png", lambda: viz.encode(fooled), primary=True)
            look.download("Change (.npy)", "change.npy", lambda: look.npy(difference))
    with after:
        st.subheader("With the change", anchor=False)
        explain.figure(fooled, "The fooling picture", sharp=True)
        charts.top_classes(as_it_is, net, 3)
    name = look.plain(net.labels[target])
    if as_it_is.argmax() == target == reopened.argmax():
        share = net.probabilities(reopened)[target]
        st.success(f"Fooled. Uploaded again, resized and cropped, the PNG is still **{name}** at {share:.1%}.")
    elif as_it_is.argmax() == target:
        st.warning(
            "The PNG fools the network as it is, but not once resized and cropped. Raise the budget or the steps."
        )
    else:
        st.warning(f"The network does not take it for **{name}** yet. Raise the budget or the steps.")

look.notes(
    "Adam lowers $-\\log p_{\\text{class}}(x + \\delta)$ while every $|\\delta_i|$ stays within the budget "
    "([Szegedy et al. 2014](https://arxiv.org/abs/1312.6199)). Each step is rounded to the 256 levels of a PNG, and "
    "counts both as it is and after the network's resize and crop, so the saved file works too. JPEG compression or "
    "another network usually undoes the trick.",
    f"{scene.code}\nresult = viz.fool(net, x, {target}, budget={levels} / 255, steps={steps}, seed={seed}).result()",
)
