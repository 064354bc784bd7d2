"""DeepDream: whatever a layer sees in the picture, more of it."""

from typing import Any

import streamlit as st

import viz
from ui import keyframes, live, look, renders, sidebar, targets, view

scene = sidebar.scene()
model, picture, net = scene.model, scene.picture, scene.model.net

look.heading(
    "DeepDream",
    "Whatever a layer faintly sees in your picture is strengthened, until you can see it too. "
    "Early layers draw strokes and patterns, later ones eyes, animals and buildings.",
)

SLIDERS = [
    live.Slider("strength", "Strength", 1, 0.1, 3, "How far the result may stray from your picture."),
    live.Slider("jitter", "Jitter", 16, 0.4, 64, "A random shift at each step, in pixels, which hides the grid."),
    live.Slider("tv_weight", "Smoothness", 3, 0.1, 300, "Evens out grain between neighbouring pixels.", "dream_tv"),
]

focus: dict[str, Any] = {}
guide = None
with st.container(horizontal=True, vertical_alignment="bottom"):
    layer = targets.a_layer(scene, viz.dream_layer(net.layers), maps=True)
    kind = view.segments("Amplify", "amplify", ["all channels", "a few", "a guide"], "all channels")
    if kind == "a few":
        numbers = [str(channel) for channel in range(layer.shape[0])]
        one = [str(view.get("channel", 0, range(len(numbers))))]
        few = view.get("dream_channels", one, lambda chosen: set(chosen) <= set(numbers))
        view.widget(st.multiselect, "Channels", "dream_channels", few, options=numbers, max_selections=8, width=260)
        focus["channels"] = [int(channel) for channel in few]
    elif kind == "a guide":
        guide = sidebar.second_picture("guide", "Guide", ["photo", "texture", "style"], "flower")
    counts, hint = [1] if net.fixed_for([layer.name]) else range(1, 9), "More octaves give larger shapes."
    octaves = view.choose(st.selectbox, "Octaves", "octaves", counts, min(4, len(counts)), width=90, help=hint)
held = sidebar.held_to_size(scene, [layer.name])
picture = held or picture

stage = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    buttons = st.container(horizontal=True, width="content")
    usual = 1024 if net.device.type == "cuda" else 640
    size = net.size if held else live.sizes("dream_size", [256, 448, 640, 1024, 1536], usual)
    seed = live.seed()

settings, steps = live.chosen(SLIDERS), live.steps("dream_steps", 60 if held else 15 * octaves)
fixed = {"size": size, "octaves": octaves, **focus, "steps": steps, "seed": seed}
job = live.job_for(
    ("dream", model.name, picture.key, layer.name, guide and guide.key, repr(fixed)),
    lambda: viz.dream(net, picture.image, layer.name, guide=guide.image if guide else None, **fixed, **settings),
    preview_axis=keyframes.PreviewAxis("strength", (0.1, 0.5, 1, 1.7, 3)),
)
with stage:
    live.canvas(job, SLIDERS, settings, {"-dream": "Activation", "tv": "Roughness"}, before=job.run.start)
with buttons:
    live.downloads(job, "dream")
if not held:
    renders.section(
        "dream", job,
        lambda side, preview, tuned: viz.dream(
            net, picture.for_print(side), layer.name, side, guide=guide.image if guide else None, seed=seed,
            start=preview, **focus, **tuned,
        ),
        "The dream above stays, and smaller ones grow inside it.",
    )  # fmt: skip

arguments = ["net", picture.code, repr(layer.label), *([f"guide={guide.code}"] if guide else [])]
look.notes(
    "The pixels climb the length of the layer's activation vector, averaged over positions, or the chosen channels' "
    "mean (Mordvintsev, Olah and Tyka 2015). With a **guide**, each position climbs its dot product with the guide's "
    "position that it most resembles.\n\n"
    "The work begins on a small copy, and each **octave** is 1.4 times larger, so the curve jumps where one ends. "
    "Octaves too small for the layer are left out.",
    f"{model.code}\n" + live.call("dream", *arguments, **fixed, **settings),
)
