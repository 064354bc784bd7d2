"""More of a texture, from its Gram matrices; and from its pixels alone, to compare."""

from typing import Any

import streamlit as st

import viz
from ui import explain, live, look, renders, sidebar, tasks, textures, view

scene = sidebar.scene()
model, sample, net = scene.model, scene.picture, scene.model.net

look.heading(
    "Texture",
    "Noise is changed until the network's channels fire together as often as they do on the sample, wherever that is. "
    "The result is more of the same texture, with nothing copied.",
)
sidebar.suggest_vgg(model)

longer = max(sample.image.shape[1:])
usual_side, steps = (512, 400) if net.device.type == "cuda" else (256, 160)
natural = float(f"{min(1, 1.25 * usual_side / longer):.2g}")
SLIDERS = [
    live.Slider(
        "scale", "Scale", natural, natural / 3, max(1, 2 * natural), "How large the sample is taken.", "texture_scale"
    ),
    live.Slider("tv_weight", "Smoothness", 0.01, 0.001, 10, "Evens out grain.", "texture_tv"),
]

with st.container(horizontal=True, vertical_alignment="bottom"):
    strip = view.segments("Show", "show", ["the texture", "layer by layer"], "the texture") != "the texture"
    sides = st.container(horizontal=True, vertical_alignment="bottom", width="content")
    choices = [128, 192, 256, 384, 512] if strip else [128, 192, 256, 384, 512, 768, 1024]
    side = usual_side * 3 // 4 if strip else usual_side
    names = [layer.label for layer in viz.map_layers(net.layers)]
    with st.popover("Layers", icon=":material/layers:"):
        chosen = view.get("style_layers", viz.style_layers(net.layers), lambda chosen: set(chosen) <= set(names))
        view.widget(st.multiselect, "Gram matrices of", "style_layers", chosen, options=names, max_selections=8)
    layers = [name for name in names if name in chosen]
    tile = view.toggle("Tile without seams", "tile")
if held := sidebar.held_to_size(scene, layers):
    sample = held
    height, width = net.input_size
    SLIDERS = SLIDERS[1:]
else:
    with sides:
        width = live.sizes("width", choices, side if strip else side * 3 // 2, "Width")
        height = live.sizes("height", choices, side, "Height")

stage = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    buttons = st.container(horizontal=True, width="content")
    seed = live.seed()

settings = live.chosen(SLIDERS)
fixed: dict[str, Any] = {
    "size": (height, width),
    "tile": tile,
    "steps": live.steps("texture_steps", steps // 2 if strip else steps),
    "seed": seed,
}


def run(layers: list[str], **changes: Any) -> viz.Run:
    return viz.texture(net, sample.image, layers=layers, **fixed | settings | changes)


job = live.job_for(
    ("texture", model.name, sample.key, strip, *layers, *fixed.values()),
    lambda: viz.Strip([run(layers[: n + 1]) for n in range(len(layers))]) if strip else run(layers),
    lambda _: [f"+ {name}" if n else name for n, name in enumerate(layers)] if strip else [],
)
with stage:
    live.canvas(job, SLIDERS, settings, {"style": "Gram error", "tv": "Roughness"}, rerun_at_rest=True)
with buttons:
    live.downloads(job, "texture")

scaled = held.image if held else viz.resize(sample.image, viz.fitted(sample.image, max(16, settings["scale"] * longer)))
made = job.run.image[-1] if strip else job.run.image
at_rest = job.state != "running"
places = st.columns(3 if tile else 2, gap="medium")
with places[0]:
    st.subheader("The sample", anchor=False)
    explain.figure(scaled, "The sample")
with places[1]:
    st.subheader("With no network", anchor=False)
    copied = tasks.result(
        ("neighbours", sample.key, scaled.shape, height, width, seed),
        lambda progress: viz.neighbour_texture(scaled, (height, width), seed=seed, progress=progress),
        "Copying pixels",
    )
    if copied is not None:
        explain.figure(copied, "Nearest-neighbour synthesis")
        st.caption("Each pixel is copied from the place in the sample with the most similar surroundings.")
        look.download("PNG", "nearest-neighbour.png", lambda: viz.encode(copied))  # type: ignore[arg-type]
if tile:
    with places[2]:
        st.subheader("Four tiles", anchor=False)
        if at_rest:
            explain.figure(made.repeat(1, 2, 2), "Four tiles")
        else:
            st.caption("They appear when the run pauses or ends.")

textures.grams(model, layers, (sample.key, scaled), ((job.id, job.run.step), made) if at_rest else None)
if not strip and not held:
    renders.section(
        "texture", job, lambda side, preview, tuned: run(layers, **tuned, size=viz.fitted(preview, side)),
        "A new piece of this texture, with more of its features and not larger ones.",
    )  # fmt: skip

look.notes(
    "With $F$ a layer's activations, the Gram matrix $G = F F^\\top / HW$ says which channels fire together, and not "
    "where. L-BFGS lowers the **Gram error**, the mean over layers of $\\lVert G(x) - G(s) \\rVert^2 / \\lVert G(s) "
    "\\rVert^2$ ([Gatys, Ecker and Bethge 2015](https://arxiv.org/abs/1505.07376)). The first fifth of the steps run "
    "at half the size. For tiling, all layers' padding wraps around instead, so that there is no border.\n\n"
    "The classical method (Efros and Leung 1999; Wei and Levoy 2000) keeps the sample's sharpness, but repeats whole "
    "pieces and loses its way between them.",
    f"{model.code}\n" + live.call("texture", "net", sample.code, layers=layers, **fixed, **settings),
)
