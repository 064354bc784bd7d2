"""The picture, rebuilt from what a layer keeps of it."""

import streamlit as st

import viz
from ui import explain, live, look, sidebar, targets, view
from ui.run_job import AnyRun

scene = sidebar.scene()
model, net, x = scene.model, scene.model.net, scene.x

look.heading(
    "Inversion",
    "Each picture is rebuilt from grey, knowing nothing but one layer's activations. "
    "Early layers keep every pixel, deep ones only the kind of thing.",
)

SLIDERS = [live.Slider("tv_weight", "Smoothness", 1, 0.01, 300, "The weight of total variation.", "inversion_tv")]

with st.container(horizontal=True, vertical_alignment="bottom"):
    if strip := view.segments("Invert", "invert", ["shallow to deep", "one layer"], "shallow to deep") != "one layer":
        labels = [layer.label for layer in net.layers.values() if layer.has_channels]
        usual = [*viz.stage_layers(net.layers)[:5], "fc7" if "fc7" in labels else labels[-1]]
        chosen = view.get("inverted", usual, lambda chosen: set(chosen) <= set(labels) and len(chosen) <= 8)
        view.widget(st.multiselect, "Layers", "inverted", chosen, options=labels, max_selections=8)
        layers = [label for label in labels if label in chosen]
    else:
        layers = [targets.a_layer(scene, viz.content_layer(net.layers)).label]

stage = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    buttons = st.container(horizontal=True, width="content")
    seed = live.seed()


def captions(whole: AnyRun) -> list[str]:
    runs = whole.runs if isinstance(whole, viz.Strip) else [whole]
    return [
        f"{layer}\nfeature error {run.losses['content']:.1%} · PSNR {viz.psnr(run.image, x):.1f} dB"
        if run.losses
        else f"{layer}\n…"
        for layer, run in zip(layers, runs, strict=True)
    ]


what, settings = layers if strip else layers[0], live.chosen(SLIDERS)
steps = live.steps("inversion_steps", 300 if net.device.type == "cuda" else 80 if strip else 150)
job = live.job_for(
    ("inversion", scene.key, repr(what), steps, seed),
    lambda: viz.invert(net, x, what, steps=steps, seed=seed, **settings),
    captions,
)
with stage:
    curves = {"total": "Total", "content": "Feature error", "tv": "Roughness"}
    if strip:
        live.canvas(job, SLIDERS, settings, curves, on_pick=lambda n: view.put(invert="one layer", layer=layers[n]))
    else:
        live.canvas(job, SLIDERS, settings, curves, before=x)
with buttons:
    live.downloads(job, "inverted")
with st.sidebar:
    st.markdown("**What the network was shown**")
    explain.figure(x, "The original")

look.notes(
    "With $F$ the layer's activations and $x_0$ your picture, L-BFGS lowers the **feature error** "
    "$\\lVert F(x) - F(x_0) \\rVert^2 / \\lVert F(x_0) \\rVert^2$ plus the weighted roughness "
    "([Mahendran and Vedaldi 2015](https://arxiv.org/abs/1412.0035)). **PSNR** compares the pixels themselves: "
    "20 dB more is a tenth of the error. A small feature error with a low PSNR means that the layer cannot tell two "
    "very different pictures apart. A layer in the last stage or the head is content with faint noise, so there the "
    "first 70% of the steps shake the picture, as Maximisation does.",
    f"{scene.code}\n" + live.call("invert", "net", "x", repr(what), steps=steps, seed=seed, **settings),
)
