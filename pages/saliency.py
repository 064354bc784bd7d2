"""Maps from gradients, and the object cut out along them."""

from functools import partial
from typing import Any

import streamlit as st

import viz
from ui import explain, live, look, sidebar, targets, tasks, view

scene = sidebar.scene()
net, x = scene.model.net, scene.x

look.heading(
    "Saliency",
    "The map is strong where the picture matters most to the answer, as told by the network's gradients. "
    "Grad-CAM points at regions, the other methods at single pixels.",
)
choice = targets.pick(scene)

options: dict[str, Any] = {}
with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
    name = view.choose(
        st.segmented_control, "Method", "method", ["grad_cam", "gradient", "smoothgrad", "integrated"], "grad_cam",
        format_func=lambda name: explain.METHODS[name].title, required=True,
    )  # fmt: skip
    if name == "grad_cam":
        layers = [layer.label for layer in viz.cam_layers(net, choice.target)]
        options["layer"] = view.choose(st.selectbox, "At layer", "cam_layer", layers, layers[-1], width=220)
    elif name == "smoothgrad":
        options["samples"] = view.slider("Samples", "samples", 4, 200, 32, width=140)
        options["noise"] = view.slider("Noise", "noise", 0.01, 0.5, 0.15, width=140)
        options["seed"] = live.seed()
    elif name == "integrated":
        options["steps"] = view.slider("Steps", "steps", 10, 300, 50, width=140)
        options["baseline"] = view.choose(
            st.selectbox, "From", "fill", ["mean", "black", "white", "blur"], "mean", width=110
        )
    colours = explain.palette()

method, identity = explain.METHODS[name], (name, scene.key, choice.target, *options.values())
left, right = st.columns(2, gap="large")
with left:
    st.subheader(f"{method.title} for {choice.title}", anchor=False)
    result = tasks.result(
        identity, lambda progress: method.run(net, x, choice.target, progress, **options), method.title
    )
    if result is None:
        explain.figure(scene.enlarged, "The picture")
    else:
        values = explain.attribution(result)
        explain.show_map(scene, method, values, method.scale(method.heat(values), colours), name)
    if isinstance(result, viz.IntegratedGradients):
        share = f" ({abs(result.error / result.difference):.1%})" if result.difference else ""
        st.caption(
            f"The contributions should add up to the score's rise from the baseline, {result.difference:.3g}. "
            f"The completeness error is {result.error:.2g}{share}; more steps shrink it."
        )

with right:
    st.subheader("The object, cut out", anchor=False)
    if result is not None:
        photo = scene.enlarged
        try:
            cut = tasks.result(("cut-out", *identity), lambda _: viz.cut_out(photo, values), "Cutting out")
        except ValueError as no_object:
            st.info(look.plain(str(no_object)))
        else:
            if cut is not None:
                explain.figure(cut, "The cut-out", sharp=True)
                st.caption("GrabCut grows the object from the map's strongest pixels, by colour.")
                look.download("Cut-out (PNG)", "cut-out.png", partial(viz.encode, cut))

look.notes(
    "With $f$ the logit or the unit's value: the **gradient** is $\\partial f / \\partial x$ "
    "([Simonyan et al. 2014](https://arxiv.org/abs/1312.6034)). **SmoothGrad** is its mean over noisy copies of $x$. "
    "**Integrated gradients** is $(x - b) \\int_0^1 \\nabla f(b + t\\,(x - b))\\,dt$ from a baseline $b$. "
    "**Grad-CAM** is $\\mathrm{ReLU}(\\sum_k \\overline{\\partial f / \\partial A_k}\\, A_k)$ over a layer's channels "
    "$A_k$, enlarged to the picture.\n\n"
    "The colours of the pixel methods end at the 99.5th percentile. The Compare page tests how far to trust each.",
    f"{scene.code}\nresult = {method.code(choice.code, options)}" + ".attribution" * (name == "integrated"),
)
