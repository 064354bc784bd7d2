"""The picker for what is to be explained."""

from dataclasses import dataclass

import streamlit as st

import viz

from . import explore, look, view
from .sidebar import Scene


@dataclass(frozen=True)
class Choice:
    target: viz.Target
    title: str  # Markdown

    @property
    def code(self) -> str:
        return look.code(self.target)


def pick(scene: Scene) -> Choice:
    labels = scene.model.net.labels
    row = st.container(horizontal=True, vertical_alignment="bottom")
    with row:
        kinds = ["class", "A rather than B", "channel", "neuron"] if labels else ["channel", "neuron"]
        kind = view.segments("Explain", "explain", kinds, kinds[0])
    if kind in ("channel", "neuron"):
        with row:
            return _unit(scene, kind == "neuron")
    with row:
        a = a_class(scene, "Class", "target")
        b = a_class(scene, "Rather than", "other", unlike=a) if kind != "class" else None
    top_five(scene, "target", a)
    if b is None:
        return Choice(a, look.plain(labels[a]))
    return Choice(viz.Contrast(a, b), f"{look.plain(labels[a])} rather than {look.plain(labels[b])}")


def a_class(scene: Scene, label: str, name: str, unlike: int | None = None, default: int | None = None) -> int:
    """A searchable box, which starts on the likeliest class."""
    scene.model.net.require_classes()
    labels = scene.model.net.labels
    if default is None or default == unlike:
        default = next(k for k in explore.activations(scene)["output"].topk(2).indices.tolist() if k != unlike)
    choices = [k for k in range(len(labels)) if k != unlike]
    return view.choose(
        st.selectbox, label, name, choices, default, format_func=lambda k: f"{labels[k]} ({k})", width=250
    )


def top_five(scene: Scene, name: str, chosen: int) -> None:
    shares = scene.model.net.probabilities(explore.activations(scene)["output"])
    top, labels = shares.argsort(descending=True)[:5].tolist(), scene.model.net.labels
    view.widget(
        st.pills, "The top five", name, chosen if chosen in top else None, key=f"top-{name}", options=top,
        format_func=lambda k: f"{look.plain(labels[k])} · {shares[k]:.0%}", label_visibility="collapsed",
    )  # fmt: skip


def a_layer(scene: Scene, default: str, maps: bool = False, name: str = "layer") -> viz.Layer:
    layers = scene.model.net.layers
    labels = [layer.label for layer in layers.values() if layer.is_map or (layer.has_channels and not maps)]
    layer = layers[view.get(name, default, lambda chosen: chosen in layers and layers[chosen].label in labels)]
    resets = ["channel", "position", "dream_channels", "sheet"] if name == "layer" else []
    view.widget(st.selectbox, "Layer", name, layer.label, resets, options=labels, width=220)
    return layer


def a_channel(scene: Scene, layer: viz.Layer) -> int:
    values = explore.activations(scene)[layer.name]
    channel = view.get("channel", int(viz.summarise_channels(values).mean.argmax()), range(len(values)))
    view.widget(
        st.number_input, "Channel", "channel", channel, ["position"], min_value=0, max_value=len(values) - 1, width=130
    )
    return channel


def _unit(scene: Scene, neuron: bool) -> Choice:
    """It starts where the Activations page was left, and else on the strongest channel and spot."""
    layer = a_layer(scene, viz.content_layer(scene.model.net.layers))
    channel, values = a_channel(scene, layer), explore.activations(scene)[layer.name]
    title = f"channel {channel} of {look.plain(layer.label)}"
    if not neuron or not layer.is_map:
        return Choice(viz.Unit(layer.label, channel), title)

    rows, columns = values.shape[1:]
    row, column = divmod(view.get("position", int(values[channel].argmax()), range(rows * columns)), columns)

    down = view.showing("row", row, lambda new: view.put(position=new * columns + column))
    across = view.showing("column", column, lambda new: view.put(position=row * columns + new))
    st.number_input("Row", 0, rows - 1, width=125, **down)
    st.number_input("Column", 0, columns - 1, width=125, **across)
    return Choice(viz.Unit(layer.label, channel, (row, column)), f"{title}, at row {row}, column {column}")
