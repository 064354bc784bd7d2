"""Style transfer, steered while it runs."""

from itertools import product
from typing import Any

import streamlit as st

import viz
from ui import keyframes, live, look, masks, renders, sidebar, view

scene = sidebar.scene()
model, content, net = scene.model, scene.picture, scene.model.net
styles = sidebar.styles()

look.heading(
    "Style transfer",
    "Your picture is repainted until it has its own shapes and the style's colours and strokes. "
    "Drag a weight to preview its result.",
)
sidebar.suggest_vgg(model)
held = sidebar.held_to_size(scene, [viz.content_layer(net.layers), *viz.style_layers(net.layers)])
content = held or content

# Four equal steps lead from the photo to the full painting, and a fifth to a more abstract one.
DEFAULT_STYLE_WEIGHT = 12
LOOKS = ["painterly", "classic"]
ratios = [viz.compute_style_ratio(view.get("look", LOOKS[0], LOOKS), quarter / 4) for quarter in range(1, 5)]
STYLE_SLIDER = live.Slider(
    "style_weight", "Style weight", DEFAULT_STYLE_WEIGHT, 0.2, 100, "From your photo to the full painting.",
    inner_stops=tuple(float(f"{ratio:.2g}") for ratio in ratios),
)  # fmt: skip
SLIDERS = [
    STYLE_SLIDER,
    live.Slider(
        "content_weight", "Content weight", 1, 0.1, 60, "From the full painting back to your photo.",
        inner_stops=tuple(DEFAULT_STYLE_WEIGHT / ratio for ratio in reversed(STYLE_SLIDER.inner_stops)),
    ),
    live.Slider("tv_weight", "Smoothness", 3, 0.1, 300, "Evens out grain between neighbouring pixels."),
    *[live.Slider("style_scale", "Style scale", 1, 0.25, 2, "The size of the strokes.")] * (not held),
]  # fmt: skip
PREVIEW_AXIS = keyframes.PreviewAxis("style_weight", STYLE_SLIDER.stops, divisor="content_weight")
BLEND = [
    live.Slider(f"share_{n}", f"Share of style {n}", 1, 0.05, 20, s.title)
    for n, s in enumerate(styles, 1)
    if styles[1:]
]
CELLS = list(product([1.0] if held else [0.5, 1.0, 1.6], [2.0, 8.0, 30.0]))  # scale, weight
default_size, default_steps = {"cuda": (768, 250), "mps": (512, 100)}.get(net.device.type, (384, 60))
steps = live.steps("style_steps", default_steps)

with st.container(horizontal=True, vertical_alignment="bottom"):
    manner = view.segments("Look", "look", LOOKS, LOOKS[0])
    start = view.segments("Start from", "start", ["photo", "noise"], "photo")
    sheet = view.toggle("Contact sheet", "contact_sheet", help="Small trials of weight and scale. A click adopts one.")
    keep_colours = view.toggle("Keep its colours", "keep_colours")
    mask = masks.pick(content)

stage = st.container()
with st.container(horizontal=True, vertical_alignment="center"):
    buttons = st.container(horizontal=True, width="content")
    with st.popover("Size and layers", icon=":material/tune:"):
        sizes, default_size = ([net.size], net.size) if held else ([128, 256, 384, 512, 768, 1024], default_size)
        sizes = sizes if held else sorted({*sizes, view.get("size", default_size, range(16, live.MAX_LINKED + 1))})
        size = view.choose(st.segmented_control, "Longer side, in pixels", "size", sizes, default_size, required=True)
        names = [layer.label for layer in viz.map_layers(net.layers)]
        content_layer = view.choose(
            st.selectbox, "Content layer", "content_layer", names, viz.content_layer(net.layers),
            help="A deeper layer keeps what things are, and lets go of how they look.",
        )  # fmt: skip
        style_layers = view.get("style_layers", viz.style_layers(net.layers), lambda chosen: set(chosen) <= set(names))
        view.widget(
            st.multiselect, "Style layers", "style_layers", style_layers, options=names,
            help="Shallow layers carry colour and grain, deep ones larger motifs. None means the usual ones.",
        )  # fmt: skip
        seed = live.seed()
        hint = "A low style weight also bounds the distance from the photo. Without it, the change is abrupt."
        limit_distance = view.toggle("Limit the distance from the photo", "limit_distance", True, help=hint)

settings = live.chosen([*SLIDERS, *BLEND]) | {"content_layer": content_layer, "style_layers": style_layers}
settings["limit_distance"] = limit_distance
fixed = {"size": size, "steps": steps, "seed": seed, "look": manner, "start": start, "keep_colours": keep_colours}
identity = ("style", model.name, content.key, *(style.key for style in styles), mask, *fixed.values())
# Release 0.1.0 stored snapshots under twice the default step count.
released_fixed = fixed | {"steps": 2 * steps if steps == default_steps else steps}
released_identity = (*identity[: -len(fixed)], *released_fixed.values())


def arguments(**changes: Any) -> dict[str, Any]:
    options = fixed | settings | changes
    shares = [options.pop(slider.name) for slider in BLEND]
    return options | ({"shares": shares} if shares else {})


def run(**changes: Any) -> viz.Run:
    options = arguments(**changes)
    pictures = content.for_print(options["size"]), [style.image for style in styles]
    return viz.stylize(net, *pictures, mask=mask.values if mask else None, **options)


def adopt(cell: int) -> None:
    view.put(style_scale=CELLS[cell][0], style_weight=CELLS[cell][1], contact_sheet=None)


if sheet:
    trial = {"size": size if held else min(size, max(192, size // 2)), "steps": max(1, steps // 3)}
    others = {name: value for name, value in settings.items() if name not in ("style_scale", "style_weight")}
    released_others = {name: value for name, value in others.items() if name != "limit_distance"}
    live.migrate_snapshots((*released_identity, repr(released_others)), (*identity, repr(others)))
    job = live.job_for(
        (*identity, repr(others)),
        lambda: viz.Strip([run(style_scale=scale, style_weight=weight, **trial) for scale, weight in CELLS]),
        lambda _: [f"weight {weight:g} · scale {scale:g}" for scale, weight in CELLS],
    )
    with stage:
        live.canvas(job, [], {}, {"style": "Style", "content": "Content"}, on_pick=adopt)
else:
    live.migrate_snapshots(released_identity, identity)
    job = live.job_for(identity, run, preview_axis=PREVIEW_AXIS)
    with stage:
        curves = {"total": "Total", "style": "Style", "content": "Content", "tv": "Roughness"}
        before = viz.resize(content.image, viz.fitted(content.image, size))
        live.canvas(job, [*SLIDERS, *BLEND], settings, curves, before=before)
with buttons:
    live.downloads(job, "stylised")
if not sheet and not held:
    renders.section(
        "stylised", job, lambda side, preview, tuned: run(**tuned, size=side, start=preview, steps=None),
        "The picture above keeps its composition and gains finer strokes.",
    )  # fmt: skip

pictures = [
    content.code,
    f"[{', '.join(style.code for style in styles)}]",
    *['mask=viz.load_mask("mask.png")'] * bool(mask),
]
look.notes(
    "The pixels $x$ are moved by L-BFGS to lower a weighted sum of three terms "
    "([Gatys, Ecker and Bethge 2016](https://arxiv.org/abs/1508.06576)). With $F$ a layer's activations, "
    "$G = F F^\\top / HW$ says which of its channels fire together, and not where.\n\n"
    "$$\\text{content} = \\frac{\\lVert F(x) - F(c) \\rVert^2}{\\lVert F(c) \\rVert^2} \\qquad "
    "\\text{style} = \\operatorname*{mean}_{\\text{layers}} "
    "\\frac{\\lVert G(x) - G(s) \\rVert^2}{\\lVert G(s) \\rVert^2} "
    "\\qquad \\text{roughness} = \\overline{(\\Delta_h x)^2} + \\overline{(\\Delta_v x)^2}$$\n\n"
    "That is the **classic** look. The **painterly** one matches each layer's mean and covariance instead, counts "
    "shallow layers more, and grows the picture from 128 px in stages, so its curves jump where each begins. "
    "A low ratio of style weight to content weight also bounds the distance from the photo. A preview blends the "
    "results at the two nearest precomputed ratios; the finished picture is what the Python lines give.",
    f"{model.code}\n" + live.call("stylize", "net", *pictures, **arguments()),
)
