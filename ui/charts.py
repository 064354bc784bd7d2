"""Charts of plain numbers."""

import html

import plotly.graph_objects as go
import streamlit as st
from torch import Tensor

import viz

ACCENT = "#7563ee"  # legible on both themes


def top_classes(logits: Tensor, net: viz.Network, count: int = 5) -> None:
    """Show the most probable classes, or for a network without classes what its output is."""
    if not net.labels:
        _show_other_output(logits, net, count)
        return
    labels, classes = net.labels, logits.topk(min(count, len(logits))).indices
    probabilities = net.probabilities(logits)[classes]
    rows = (
        f"<li><span>{html.escape(labels[index])}</span><b>{probability:.1%}</b>"
        f'<i style="--share:{probability:.1%}"></i></li>'
        for probability, index in zip(probabilities.tolist(), classes.tolist(), strict=True)
    )
    st.html(f'<ol class="classes">{"".join(rows)}</ol>')


def _show_other_output(values: Tensor, net: viz.Network, count: int) -> None:
    shape = " × ".join(f"{length:,}" for length in values.shape) or "1"
    description = {
        "embedding": f"It is a backbone with no classifier. Its output is an embedding of {shape} values.",
        "segmentation": f"Its output is a map of {shape} values, not one score for each class.",
        "regression": f"It is a regression model with {shape} outputs.",
    }[net.head]
    if net.head == "regression":
        description += f" They begin with {', '.join(f'{value:.4g}' for value in values.flatten()[:count].tolist())}."
    st.info(f"{description} Pages that explain a class do not apply; those for layers, channels and features do.")


def class_changes(before: Tensor, after: Tensor, net: viz.Network, count: int = 5) -> None:
    """The likeliest classes of two sets of logits, each with a bar for either."""
    labels, shares = net.labels, (net.probabilities(before), net.probabilities(after))
    rows = (
        f"<li><span>{html.escape(labels[k])}</span><b>{shares[0][k]:.1%} → {shares[1][k]:.1%}</b>"
        + "".join(f'<i style="--share:{share[k]:.1%}"></i>' for share in shares)
        + "</li>"
        for k in shares[0].maximum(shares[1]).argsort(descending=True)[:count].tolist()
    )
    st.html(f'<ol class="classes changes">{"".join(rows)}</ol>')


def histogram(counts: Tensor, edges: Tensor, axis: str, key: str, mark: float | None = None) -> None:
    centres = (edges[1:] + edges[:-1]) / 2
    bars = go.Bar(
        x=centres.numpy(), y=counts.numpy(), marker_color=ACCENT, hovertemplate="%{x:.3g}: %{y}<extra></extra>"
    )
    figure = go.Figure(bars, layout(axis, "count", 220) | {"bargap": 0.05})
    figure.update_yaxes(type="log", dtick=1)
    if mark is not None:
        figure.add_vline(mark, line={"color": "#f98c0a", "width": 3})
    st.plotly_chart(figure, key=key, config={"displayModeBar": False})


def layout(x: str, y: str, height: int) -> dict[str, object]:
    margin = {"l": 0, "r": 0, "t": 10, "b": 0}
    return {"xaxis": {"title": x}, "yaxis": {"title": y}, "height": height, "margin": margin, "showlegend": False}
