"""What each channel of a layer makes of the picture. The browser paints it; see ui/web/explorer.js."""

import secrets
from typing import Any

import streamlit as st
from torch import Tensor

import viz
from ui import components, explore, look, pixels, server, sidebar, view, workspace
from ui.activation_job import ActivationJob

RANKINGS = ["mean", "peak", "number"]
SCRIPTS = ["layer_diagram", "tile_grid", "heat_map", "unit_chart", "layer_source"]

scene = sidebar.scene()
net = scene.model.net

look.heading(
    "Activations",
    "Each tile is one channel's response to your picture: bright where it finds its pattern. "
    "Point at a channel, then at a spot on the photo. The keys ← → walk the channels, and ↑ ↓ the layers.",
)


def store_selection(report: dict[str, Any]) -> None:
    st.session_state["explorer-report"] = report
    if report["layer"] not in net.layers:  # The report crossed a change of model.
        return
    view.put(
        layer=net.layers[report["layer"]].label,
        channel=report["channel"],
        position=report["position"],
        rank=None if report["rank"] == RANKINGS[0] else report["rank"],
        own_scale=report["own_scale"] or None,
    )


@view.section
def show_explorer() -> None:
    report = st.session_state.get("explorer-report", {})
    layer = net.layers[view.get("layer", viz.content_layer(net.layers), net.layers)]
    if report.pop("open", False):
        view.put(layer=layer.label)
        st.switch_page("pages/channel.py")

    values = explore.activations(scene)[layer.name]
    rank = view.get("rank", RANKINGS[0], RANKINGS)
    own_scale = view.get("own_scale", False)
    selection = {
        "layer": layer.name,
        "channel": get_selected_index("channel", len(values)),
        "position": get_selected_index("position", values[0].numel()),
        "rank": rank,
        "own_scale": own_scale,
    }
    tab_id = st.session_state.setdefault("tab-id", secrets.token_hex(8))  # Each tab has its own camera stream.
    job = workspace.current().job(("activations", tab_id, scene.key), lambda: ActivationJob(scene))
    data = {"path": server.live_path(job.id), "selection": selection, "reportId": report.get("reportId")}
    components.mount("explorer", "explorer", data, store_selection, includes=SCRIPTS)

    with st.container(horizontal=True):
        if layer.is_map:
            show_image_downloads(layer, values, selection)
        look.download("Activations (.npy)", f"{layer.label}.npy", lambda: look.npy(values), key="download-values")
    look.notes(
        "One pass through the network records every layer. **Mean** ranks channels by the mean of their positive "
        "part, **peak** by their largest value. The grid's one colour scale ends at the layer's 99.9th percentile.\n\n"
        "The **receptive field** is every pixel that can reach a unit: a layer with kernel $k$ widens it by "
        "$(k - 1)\\,j$, where $j$ is the product of the strides before it. Pixels near its middle count far more "
        "than those at its edge.\n\n"
        "**Live camera** frames are not stored. Downloads and the Python lines use the picture in the sidebar.",
        f"{scene.code}\nresult = net.activations(x[None], [{layer.label!r}])[{layer.label!r}][0]",
    )


def get_selected_index(name: str, count: int) -> int | None:
    """Return the view's index `name`, or None if the browser should select the largest value."""
    index = view.get(name, -1, range(count))
    return index if index >= 0 else None


def show_image_downloads(layer: viz.Layer, values: Tensor, selection: dict[str, Any]) -> None:
    def rank_channels() -> list[int]:
        strengths = getattr(viz.summarise_channels(values), selection["rank"], None)
        return explore.ranked(strengths, len(values))

    def encode_overlay() -> bytes:
        heat = values[rank_channels()[0] if selection["channel"] is None else selection["channel"]]
        box = viz.map_box(layer, (heat.shape[0], heat.shape[1]), (scene.x.shape[1], scene.x.shape[2]))
        return pixels.overlay_png(scene.x, viz.Scale.of(heat).paint(heat), box)

    def encode_grid() -> bytes:
        return pixels.sheet_png(explore.channel_pictures(values, selection["own_scale"])[0][rank_channels()])

    look.download("Channel (PNG)", f"{layer.label}-channel.png", encode_overlay, key="download-channel")
    look.download("Grid (PNG)", f"{layer.label}.png", encode_grid, key="download-grid")


show_explorer()
