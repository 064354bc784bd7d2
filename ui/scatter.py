"""A collection as points in a plane, which can be clicked and lassoed."""

import html
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from torch import Tensor

import viz

from . import components, walls

# Told apart by most colour-blind readers. Each serves twice, with two shapes.
COLOURS = ["#4477aa", "#ee7733", "#009988", "#ee3377", "#33bbee", "#ccbb44", "#aa4499", "#cc3311", "#66aa44", "#aa7755"]
GREY, REST = "#99999988", "others"
FIXED = {"right": "#4477aa", "wrong": "#ee7733", "not a class": GREY, "no label": GREY, REST: GREY}


def groups(gallery: viz.Gallery, by: str) -> list[str]:
    """Each picture's name in the legend."""
    if by == "label":
        return walls.labels(gallery)
    if by == "prediction":
        return [gallery.format_classes(classes) or "no class" for classes in gallery.predicted_sets]
    outcomes = zip(gallery.scored.tolist(), gallery.correct.tolist(), strict=True)
    return ["not a class" if not scored else "right" if correct else "wrong" for scored, correct in outcomes]


def show(
    points: Tensor,
    names: Sequence[str],
    current: Tensor,
    on_click: Callable[[int], None],
    on_select: Callable[[list[int]], None],
) -> None:
    common = sorted(name for name, _ in Counter(names).most_common(2 * len(COLOURS)))
    numbers = {name: n for n, name in enumerate(common)}
    group = np.array([numbers.get(name, len(common)) for name in names])
    size = 11 if len(points) < 200 else 8 if len(points) < 3000 else 4
    figure = go.Figure()
    for n, name in enumerate([*common, REST]):
        members = np.flatnonzero(group == n)
        marker = {"size": size, "color": FIXED.get(name, COLOURS[n % len(COLOURS)])}
        marker["symbol"] = "diamond" if len(COLOURS) <= n < len(common) else "circle"
        if len(members):
            x, y = points[members].T.numpy()
            text = html.escape(name, quote=False).replace("$", "&#36;")  # Plotly reads tags, and $ as mathematics
            options = {"name": text, "hoverinfo": "name", "hoverlabel": {"namelength": -1}}
            figure.add_scattergl(x=x, y=y, customdata=members.tolist(), mode="markers", marker=marker, **options)
    star = {"size": 22, "symbol": "star", "color": "#ffd21f", "line": {"width": 2, "color": "#1d1b2e"}}
    figure.add_scattergl(
        x=current[:1].tolist(), y=current[1:].tolist(), name="your picture", mode="markers", marker=star,
        hoverinfo="skip", unselected={"marker": {"opacity": 1}},
    )  # fmt: skip
    margin = {"l": 0, "r": 0, "t": 30, "b": 0}
    figure.update_layout(height=640, margin=margin, dragmode="lasso", legend={"orientation": "h"})
    figure.update_xaxes(visible=False).update_yaxes(visible=False)

    def selected() -> None:
        chosen = st.session_state["map"].selection.points
        on_select([int(np.ravel(point["customdata"])[0]) for point in chosen if "customdata" in point])

    st.plotly_chart(
        figure, key="map", on_select=selected, selection_mode=["lasso", "box"], config={"displaylogo": False}
    )
    components.mount("clicks", "clicks", {"key": "map"}, on_click)
