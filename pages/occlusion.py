"""Cover each part of the picture in turn, and see what the answer loses."""

import math

import streamlit as st
import torch

import viz
from ui import components, explain, look, probe, server, sidebar, targets, tasks, view

scene = sidebar.scene()
net, x, method = scene.model.net, scene.x, explain.METHODS["occlusion"]

look.heading(
    "Occlusion",
    "A patch covers each part of the picture in turn, and the map shows how much the answer drops. "
    "Where it is above zero the network needs that part; where it is below, the part speaks against the answer.",
)
choice = targets.pick(scene)

with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
    usual, shorter = explain.window_for(net), min(x.shape[1:])
    window = view.slider("Window, in pixels", "window", 2, shorter, usual["window"], resets=["stride"], width=200)
    stride = view.slider("Stride", "stride", 1, window, window // 2, width=200)
    fill = view.segments("Fill", "fill", ["mean", "black", "white", "blur"], "mean")
    colours = explain.palette()

options = {"window": window, "stride": stride, "fill": fill}
unit = "drop in probability" if isinstance(choice.target, int) else "drop in value"
left, right = st.columns(2, gap="large")
with left:
    st.subheader(f"What matters for {choice.title}", anchor=False)
    task = tasks.start(
        ("occlusion", scene.key, choice.target, *options.values()),
        lambda progress: method.run(net, x, choice.target, progress, **options),
    )
    if (drops := task.result) is None:
        empty, path = torch.zeros(x.shape[1:]), server.live_path(task.id)
        scale = viz.Scale(-1, 1, colours)
        components.heat_map(
            "map-occlusion", explain.backdrop(scene), empty, scale, unit, opacity=method.opacity, live_path=path
        )
        count = math.prod(math.ceil((side - window) / stride) + 1 for side in x.shape[1:])
        tasks.progress(task, f"{count:,} windows")
    else:
        explain.show_map(scene, method, drops, method.scale(drops, colours), "occlusion", unit)
with right:
    if net.labels:
        st.subheader("Drag the patch yourself", anchor=False)
        probe.show(scene, window, fill)

look.notes(
    "Each pixel gets the mean of $f(x) - f(x \\text{ with a window filled})$ over the windows that cover it "
    "([Zeiler and Fergus 2014](https://arxiv.org/abs/1311.2901)). For a class, $f$ is its probability, so covering a "
    "rival object raises it. The mean fill is the colour that the network's normalisation turns into zero.\n\n"
    "The result is that of running the whole network on every window, but only what a patch can reach is recomputed.",
    f"{scene.code}\nresult = {method.code(choice.code, options)}",
)
