"""The pictures nearest to the current one: by their pixels, and by what layers make of them."""

import streamlit as st

import viz
from ui import collection, explain, look, sidebar, tasks, view, walls

scene = sidebar.scene()
net, x = scene.model.net, scene.x

look.heading(
    "Neighbours",
    "Each row holds the collection's nearest pictures to yours, the nearest first. "
    "Pixels find the same colours in the same places; deeper layers find the same kind of thing.",
)

COUNT = 7
labels = [layer.label for layer in net.layers.values() if layer.has_channels]
usual = [viz.content_layer(net.layers), viz.feature_layer(net.layers)]
chosen = view.get("rows", usual, lambda chosen: set(chosen) <= set(labels) and len(chosen) <= 6)
view.widget(st.multiselect, "Layers", "rows", chosen, options=labels, max_selections=6)
layers = [label for label in labels if label in chosen]


def row(gallery: viz.Gallery, layer: str) -> None:
    found = tasks.result(
        ("neighbours", gallery.key, scene.key, layer),
        lambda _: gallery.neighbours(x, layer, COUNT),
        f"Searching {layer}",
    )
    if found is None:
        return
    indices, distances = found[0].tolist(), found[1]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Pixels" if layer == "input" else look.plain(layer), anchor=False)
        walls.download_table("Row", gallery, indices, key=layer, distance=distances)
    yours, theirs = st.columns([1, COUNT])
    with yours:
        explain.figure(x, "Your picture")
    with theirs:
        captions = [
            f"{walls.label(gallery, n)}\n{distance:.3f}" for n, distance in zip(indices, distances, strict=True)
        ]
        walls.wall(f"row-{layers.index(layer) if layer in layers else 'pixels'}", gallery, indices, captions, COUNT)


if gallery := collection.gallery(scene, layers):
    for layer in ["input", *layers]:
        row(gallery, layer)
    look.notes(
        "Under each picture stand its label and its distance. For **pixels** that is the root mean square difference "
        "between copies of 32 × 32 px. For a **layer**, each channel is averaged over its map, and the distance is "
        "$1 - \\cos\\theta$ between the two vectors. A picture from the collection finds itself first.",
        f"{scene.code}\n{collection.code(layers)}\n"
        f"result = [gallery.paths[n] for n in gallery.neighbours(x, {layers[-1]!r}, {COUNT})[0]]",
    )
