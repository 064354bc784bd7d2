"""A whole collection as a map, in which the network puts alike pictures together."""

import streamlit as st
import torch

import viz
from ui import collection, explain, look, scatter, sidebar, targets, tasks, view, walls

scene = sidebar.scene()
net = scene.model.net

look.heading(
    "Feature space",
    "Each point is a picture, and pictures that the layer finds alike lie together; the star is yours. "
    "Click a point to make it your picture, or draw around a region to see what is there.",
)

METHODS: dict[str, str] = {"tsne": "t-SNE", "pca": "PCA"}
SHOWN = 30  # of a region's pictures
with st.container(horizontal=True, vertical_alignment="bottom"):
    layer = targets.a_layer(scene, viz.feature_layer(net.layers), name="features").label
    method = view.choose(
        st.segmented_control, "Method", "embedding", list(METHODS), "tsne", format_func=METHODS.get, required=True
    )
    as_mosaic = view.segments("Show", "map", ["points", "pictures"], "points") == "pictures"
    colours = ["label", "prediction", "error"] if net.labels else ["label"]
    by = view.segments("Colour by", "colour_by", colours, "label", disabled=as_mosaic)


def show(gallery: viz.Gallery) -> None:
    identity = (gallery.key, layer, method)
    points = tasks.result(
        ("embedding", identity),
        lambda progress: viz.embed(gallery.features_at(layer), method, progress=progress),
        "Laying out the map",
    )
    if points is None:
        return
    star = tasks.result(
        ("placed", identity, scene.key),
        lambda _: viz.place(gallery.features_at(layer), points, gallery.describe(scene.x, layer), method),
        "Placing your picture",
    )
    if star is None:
        return
    if as_mosaic:
        mosaic(gallery, points, star, identity)
    else:
        plot(gallery, points, star, identity)
    with st.container(horizontal=True):
        walls.download_table("Map", gallery, range(len(gallery)), x=points[:, 0], y=points[:, 1])
        look.download("Features (.npy)", "features.npy", lambda: look.npy(gallery.features_at(layer)))


def mosaic(gallery: viz.Gallery, points: torch.Tensor, star: torch.Tensor, identity: object) -> None:
    if made := tasks.result(("mosaic", identity), lambda _: walls.mosaic(gallery, points), "Laying the mosaic"):
        layout, file = made
        laid = layout[layout >= 0]
        walls.show_mosaic(gallery, layout, file, int(laid[(points[laid] - star).norm(dim=1).argmin()]))
        some = f"An even sample of {len(laid):,} pictures. " if len(laid) < len(gallery) else ""
        st.caption(f"{some}The yellow frame is the nearest to your picture on the map.")
        look.download("Mosaic (PNG)", "mosaic.png", lambda: viz.encode(viz.load_image(file)))


def plot(gallery: viz.Gallery, points: torch.Tensor, star: torch.Tensor, identity: object) -> None:
    def selected(indices: list[int]) -> None:
        st.session_state["lassoed"] = identity, sorted(indices)

    chart, side = st.columns([5, 2], gap="medium")
    with chart:
        scatter.show(points, scatter.groups(gallery, by), star, lambda index: walls.adopt(gallery, index), selected)
    with side:
        st.subheader("Your picture", anchor=False)
        explain.figure(scene.enlarged, "Your picture")
        st.caption(look.plain(scene.picture.title))
    of, lassoed = st.session_state.get("lassoed", (None, []))
    if of == identity and lassoed:
        st.subheader(f"{look.count(len(lassoed), 'picture')} in the region", anchor=False)
        some = lassoed[:: -(-len(lassoed) // SHOWN)]
        walls.wall("lassoed-wall", gallery, some, [walls.label(gallery, index) for index in some], 10)
        walls.download_table("Region", gallery, lassoed, x=points[lassoed, 0], y=points[lassoed, 1])


if gallery := collection.gallery(scene, [layer]):
    show(gallery)
    look.notes(
        "A picture's **features** are the layer's channels, each averaged over its map. **PCA** projects them on the "
        "two directions in which they vary most. **t-SNE** (van der Maaten and Hinton 2008) keeps each picture near "
        "its 30 or so nearest neighbours, and nothing else: the sizes of clusters and the gaps between them mean "
        "little. Your picture is placed among its own neighbours, and the rest stay where they are.",
        f"{scene.model.code}\n{collection.code([layer])}\n"
        f"result = viz.embed(gallery.features_at({layer!r}), method={method!r})",
    )
