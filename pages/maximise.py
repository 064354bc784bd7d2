"""The picture that a class, a channel or a neuron responds to most."""

from dataclasses import replace

import streamlit as st

import viz
from ui import ideals, live, look, sidebar, targets, view

scene = sidebar.scene()
model, net = scene.model, scene.model.net
on_gpu = net.device.type == "cuda"

look.heading(
    "Maximisation",
    "Starting from grey, the pixels are changed until the network responds as strongly as it can. "
    "What appears is its idea of a class, or the pattern that a channel looks for.",
)

wanted: list[viz.Target]
with st.container(horizontal=True, vertical_alignment="bottom"):
    kinds = ["class", "channel", "neuron", "whole layer"] if net.labels else ["channel", "neuron", "whole layer"]
    kind = view.segments("Picture of", "of", kinds, kinds[0])
    if kind == "class":
        showy = net.labels.index("flamingo") if "flamingo" in net.labels else None
        k = targets.a_class(scene, "Class", "target", default=showy)
        wanted, names, side = [k], [net.labels[k]], net.size
    else:
        layer = targets.a_layer(scene, viz.dream_layer(net.layers))
        if kind == "whole layer":
            each, count = 64 if on_gpu else 12, layer.shape[0]
            first = view.choose(
                st.selectbox, "Channels", "sheet", range(0, count, each), 0,
                format_func=lambda first: f"{first} to {min(first + each, count) - 1}", width=140,
            )  # fmt: skip
            channels = list(range(first, min(first + each, count)))
        else:
            channels = [targets.a_channel(scene, layer)]
        side = ideals.side_for(net, layer, neuron=kind == "neuron", many=kind == "whole layer")
        names = [f"Channel {channel}" for channel in channels]
    size = live.sizes("ideal_size", [64, 128, 224, 320] if kind == "whole layer" else [64, 128, 224, 448], side, "Size")
    if kind != "class":
        position = ideals.middle(net, layer, size) if kind == "neuron" else None
        wanted = [viz.Unit(layer.label, channel, position) for channel in channels]
    variants = 1
    if kind != "whole layer":
        variants = view.choose(st.selectbox, "Pictures", "variants", [1, 2, 4, 6], 1, width=90)
    classic = view.segments("Method", "preset", ["modern", "classic"], "modern") == "classic"

preset: viz.Modern | viz.Classic
if classic:
    with st.container(horizontal=True):
        on = {slider.name: view.toggle(slider.label, f"use_{slider.name}", True) for slider in ideals.CLASSIC}
    sliders = [slider for slider in ideals.CLASSIC if on[slider.name]]
    preset = viz.Classic(**{name: 0 for name in on if not on[name]})
else:
    sliders, preset = ideals.MODERN, viz.Modern()
fields = live.chosen(sliders)
weights = [ideals.DIVERSITY] * (variants > 1)

stage = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    buttons = st.container(horizontal=True, width="content")
    seed = live.seed()

steps = live.steps("ideal_steps", 256 if on_gpu or len(wanted) == 1 else 160)
fixed = {"size": size, "variants": variants, "steps": steps, "seed": seed}
options = {**fixed, "preset": replace(preset, **fields), **live.chosen(weights)}
what = wanted if kind == "whole layer" else wanted[0]
job = live.job_for(
    ("maximise", model.name, *wanted, preset, *fixed.values()),
    lambda: viz.maximize(net, what, **options),
    lambda run: names if variants == 1 else [],
)
with stage:
    curves = {"-activation": "Activation"}
    curves |= ({} if classic else {"tv": "Roughness"}) | ({"diversity": "Likeness"} if variants > 1 else {})
    enlarge = (lambda tile: view.put(of="channel", channel=channels[tile])) if kind == "whole layer" else None
    live.canvas(job, [*sliders, *weights], fields | live.chosen(weights), curves, on_pick=enlarge)
with buttons:
    live.downloads(job, "maximised")

look.notes(
    "The pixels climb the logit, a channel's mean, or the neuron in the middle of its map. The curve is logarithmic "
    "above the layer's typical size. A tenth of what a ReLU cuts off counts too, or the picture would stay grey.\n\n"
    "**Modern** ([Olah et al. 2017](https://distill.pub/2017/feature-visualization/)) moves the picture's Fourier "
    "spectrum, in the colours of photographs, and shifts, zooms and turns it at every step. From the last stage on, "
    "gradients pass batch-normalised ReLUs through soft gates, which gives shapes instead of fog. **Classic** "
    "([Yosinski et al. 2015](https://arxiv.org/abs/1506.06579)) moves pixels and tidies them after each step. "
    "Several pictures are pushed apart by the cosine between their Gram matrices, their likeness.",
    f"{model.code}\n" + live.call("maximize", "net", look.code(what), **options),
)
