"""The Architecture page's tables and charts."""

import html
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go
import streamlit as st
import torch

import models
import viz

from . import charts

ORANGE = "#f08a1d"
COLOURS = {
    "convolution": charts.ACCENT,
    "activation": ORANGE,
    "pooling": "#1fa5a0",
    "linear": "#d6497f",
    "attention": "#2f8fd8",
}
MEASURES = ("Parameters", "Multiply-adds", "Memory (kB)", "Receptive field (px)")


def by_layer(net: viz.Network, values: Sequence[float], title: str, chosen: viz.Layer) -> None:
    layers = list(net.layers.values())
    bars = go.Bar(
        y=values, hovertext=[html.escape(layer.label) for layer in layers],
        hovertemplate="%{hovertext}: %{y:,}<extra></extra>",
        marker={"color": [COLOURS.get(layer.kind, "#8f8ca6") for layer in layers], "line": {"width": 0}},
    )  # fmt: skip
    figure = go.Figure(bars, charts.layout("", title, 190) | {"bargap": 0.1})
    figure.add_vline(layers.index(chosen), line={"color": "#8f8ca6", "width": 1, "dash": "dot"})
    st.plotly_chart(figure.update_xaxes(showticklabels=False), key=title, config={"displayModeBar": False})


def gradients(curves: Mapping[str, Mapping[str, float]]) -> None:
    names = list(next(iter(curves.values())))
    figure = go.Figure(
        layout=charts.layout("layers with weights, from the picture to the answer", "gradient's length", 440)
    )
    for (title, sizes), colour in zip(curves.items(), (charts.ACCENT, ORANGE), strict=False):
        shown = [name for name in names if sizes.get(name)]
        figure.add_scatter(
            x=[names.index(name) + 1 for name in shown], y=[sizes[name] for name in shown], name=title,
            mode="lines+markers", marker_color=colour, hovertext=list(map(html.escape, shown)),
            hovertemplate="%{hovertext}: %{y:.3g}<extra></extra>",
        )  # fmt: skip
    figure.update_layout(showlegend=True, legend={"orientation": "h", "y": 1.08})
    st.plotly_chart(figure.update_yaxes(type="log", exponentformat="power"), config={"displayModeBar": False})


def bottlenecks(blocks: Sequence[Any]) -> None:
    names = [html.escape(block.block) for block in blocks]
    figure = go.Figure(layout=charts.layout("", "multiply-adds", 420))
    figure.add_bar(x=names, y=[block.multiply_adds for block in blocks], name="With them", marker_color=charts.ACCENT)
    figure.add_bar(x=names, y=[block.without for block in blocks], name="Without", marker_color=ORANGE)
    figure.update_layout(showlegend=True, legend={"orientation": "h", "y": 1.08})
    st.plotly_chart(figure.update_xaxes(type="category"), config={"displayModeBar": False})


_milliseconds: dict[str, float] = {}  # measured once for all users


@torch.no_grad()
def forward_times(device: torch.device, progress: viz.Progress) -> dict[str, float]:
    """Of the stock float32 module on one picture: the median of three passes, after one to warm up."""
    for done, name in enumerate(models.CATALOGUE):
        if name not in _milliseconds:
            progress(done / len(models.CATALOGUE), None)
            module: Any = models.blank(name).to(device)
            x, times = torch.zeros(1, *module.pretrained_cfg["input_size"], device=device), []
            for _ in range(4):
                began = time.perf_counter()
                module(x).cpu()
                times.append(1000 * (time.perf_counter() - began))
            _milliseconds[name] = statistics.median(times[1:])
    return dict(_milliseconds)


def catalogue(times: Mapping[str, float] | None) -> dict[str, list[Any]]:
    entries = {name: entry for name, entry in models.CATALOGUE.items() if entry.accuracy}
    columns: dict[str, list[Any]] = {
        "Model": [entry.title for entry in entries.values()],
        "Top-1 (%)": [entry.accuracy for entry in entries.values()],
        "Multiply-adds (G)": [entry.multiply_adds for entry in entries.values()],
        "Parameters (M)": [round(entry.parameters / 1e6, 1) for entry in entries.values()],
    }
    return columns | ({"Here (ms)": [round(times[name], 1) for name in entries]} if times else {})


def bubbles(columns: Mapping[str, Sequence[Any]]) -> None:
    titles, accuracy, operations, parameters, *times = columns.values()
    marker = {"size": parameters, "sizemode": "area", "sizeref": 0.05, "color": charts.ACCENT, "opacity": 0.65}
    if times:
        marker |= {
            "color": times[0],
            "colorscale": ["#2f8fd8", "#a070d0", ORANGE],
            "colorbar": {"title": "ms here", "thickness": 12},
        }
    crowded = {
        "ResNet-101": "bottom center", "Inception v3": "bottom center", "ResNeXt-50": "middle left",
        "ResNet-50": "middle left", "Wide ResNet-50": "top center", "ResNet-152": "middle right",
        "ResNet-34": "middle right", "DenseNet-121": "middle left", "ViT-S/16": "middle right",
        "Pre-activation ResNet-50": "middle left", "VGG-16": "bottom left", "GoogLeNet": "middle left",
    }  # fmt: skip
    dots = go.Scatter(
        x=operations, y=accuracy, text=titles, mode="markers+text", marker=marker,
        textposition=[crowded.get(title, "top center") for title in titles],
        hovertemplate="%{text}: %{y}%, %{x} G, %{marker.size} M parameters<extra></extra>",
    )  # fmt: skip
    figure = go.Figure(dots, charts.layout("multiply-adds, in billions", "top-1 on ImageNet, in percent", 560))
    st.plotly_chart(figure.update_xaxes(type="log", tickvals=[0.3, 1, 3, 10, 20]), config={"displayModeBar": False})
