"""The strokes in the picture that excite a class or a neuron."""

import streamlit as st
from torch import Tensor

import viz
from ui import explain, look, sidebar, targets, tasks

scene = sidebar.scene()
net, x = scene.model.net, scene.x

look.heading(
    "Guided backprop",
    "Only evidence in favour is traced back to the pixels, which draws the strokes that excite a class or a neuron. "
    "Mid grey is no signal; for a neuron, each picture is cropped to its receptive field.",
)
if not viz.has_relus(net):
    raise look.NotApplicable(
        "Guided backprop changes how ReLUs pass gradients back, and this network has none. The Saliency page works."
    )
choice = targets.pick(scene)
target = choice.target

box = (0, 0, x.shape[1], x.shape[2])
if isinstance(target, viz.Unit) and target.position:
    box = viz.receptive_box(net.layers[target.layer], target.position, (x.shape[1], x.shape[2]))
top, left, bottom, right = box
if top == bottom or left == right:
    raise ValueError("This neuron sees only padding. Choose one further from the border.")

NAMES = ["guided", "deconvnet", "guided_grad_cam"]


def trace(progress: viz.Progress) -> list[Tensor]:
    methods = [explain.METHODS[name] for name in NAMES]
    return [method.run(net, x, target, tasks.part(progress, n, len(methods))) for n, method in enumerate(methods)]


def panel(name: str, values: Tensor) -> None:
    cropped = values[:, top:bottom, left:right]
    limit = viz.Scale.of(cropped, 0.997).high
    picture = viz.about_grey(cropped, limit)
    st.subheader(explain.METHODS[name].title, anchor=False)
    explain.figure(picture, explain.METHODS[name].title, sharp=True)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"Black is −{limit:.3g}, white +{limit:.3g}." if limit else "No signal: every value is zero.")
        look.download("PNG", f"{name}.png", lambda: viz.encode(picture))
        look.download(".npy", f"{name}.npy", lambda: look.npy(values))


results = tasks.result(("guided", scene.key, target), trace, "Tracing back")
places = [*st.columns(2, gap="large"), *st.columns(2, gap="large")]
with places[0]:
    whole = box == (0, 0, *x.shape[1:])
    st.subheader("The picture" if whole else f"The receptive field, {right - left} × {bottom - top} px", anchor=False)
    explain.figure(scene.enlarged if whole else x[:, top:bottom, left:right], "The picture", sharp=not whole)
    st.caption(f"Traced back from {choice.title}.")
for place, name, values in zip(places[1:], NAMES, results or [], strict=False):
    with place:
        panel(name, values)

look.notes(
    "A ReLU with input $a$ normally passes a gradient $g$ back as $g \\cdot [a > 0]$. **Deconvnet** passes "
    "$g \\cdot [g > 0]$ instead, and **guided backprop** $g \\cdot [a > 0] \\cdot [g > 0]$ "
    "([Springenberg et al. 2015](https://arxiv.org/abs/1412.6806)). With no ReLU before a unit, both are its gradient. "
    "**Guided Grad-CAM** multiplies guided backprop by Grad-CAM.\n\n"
    "Guided backprop looks much the same for every class, and even for a network whose upper layers are random: it "
    "shows what the early layers see, more than why the network decided. The Compare page shows this.",
    f"{scene.code}\nresult = {explain.METHODS['guided'].code(choice.code, {})}",
)
