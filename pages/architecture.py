"""How a network is laid out, what its layers cost, and what its shortcuts and bottlenecks are for."""

from functools import partial

import streamlit as st

import viz
from ui import components, costs, explore, look, networks, sidebar, tasks, view

scene = sidebar.scene()
model, net = scene.model, scene.model.net

look.heading(
    "Architecture",
    "Each slab is a block, as tall as its map and as thick as its channels; a click opens its branches. "
    "The other views show why networks have shortcuts and bottlenecks, and how the classic ones compare.",
)


def layers() -> tuple[str, str]:
    layer = net.layers[view.get("layer", viz.content_layer(net.layers), net.layers)]
    components.diagram(net, layer, lambda name: view.put(layer=net.layers[name].label, channel=None, position=None))
    columns = viz.layer_table(net)
    totals = f"{net.parameters:,} parameters, {sum(columns['Multiply-adds']) / 1e9:.3g} G multiply-adds"
    st.subheader(f"{totals}, {sum(columns['Memory (kB)']) / 1000:.3g} MB of activations", anchor=False)
    st.markdown(
        f"**{look.plain(layer.label)}** gives {' × '.join(map(str, layer.shape))} values from "
        f"{layer.parameters:,} parameters and {layer.multiply_adds:,} multiply-adds. "
        f"It sees {layer.receptive_field} px."
    )
    for place, title in zip([*st.columns(2), *st.columns(2)], costs.MEASURES, strict=True):
        with place:
            costs.by_layer(net, columns[title], title, layer)
    numbers = {title: st.column_config.NumberColumn(format="localized") for title in costs.MEASURES}
    st.dataframe(columns, column_config=numbers)
    look.download("Layers (CSV)", "layers.csv", partial(viz.as_csv, columns))
    return (
        "Only convolutions and matrix products count as **multiply-adds**, as in torchvision's figures. **Memory** is "
        "a layer's output in float32, for one picture. A layer that mixes all positions, as attention does, sees the "
        "whole picture. The bars have the diagram's colours.",
        "result = {name: (layer.shape, layer.parameters, layer.multiply_adds) for name, layer in net.layers.items()}",
    )


def gradients() -> tuple[str, str]:
    net.require_classes()
    best, has_shortcuts = int(explore.activations(scene)["output"].argmax()), bool(viz.shortcuts(net))
    removed = view.toggle("Remove the shortcuts", "plain", has_shortcuts, disabled=not has_shortcuts) and has_shortcuts
    nets = {"As it is": net} | ({"Without shortcuts": viz.without_shortcuts(net)} if removed else {})
    curves = tasks.result(
        ("gradients", scene.key, removed),
        lambda _: {title: viz.gradient_sizes(one, scene.x, best) for title, one in nets.items()},
        "Following the gradient",
    )
    if curves:
        first = [next(iter(sizes.values())) for sizes in curves.values()]
        if removed and first[0]:
            st.subheader(
                f"Without shortcuts, the first layer gets {first[1] / first[0]:.2g} times the gradient", anchor=False
            )
        elif not has_shortcuts:
            st.caption("This network adds no shortcuts. Choose a ResNet to see what they do.")
        costs.gradients(curves)
        columns = {"Layer": list(curves["As it is"])} | {
            t: [c.get(n, 0) for n in curves["As it is"]] for t, c in curves.items()
        }
        look.download("Gradients (CSV)", "gradients.csv", partial(viz.as_csv, columns))
    return (
        "Each point is the length of the top class's gradient at a layer's output. A residual block computes "
        "$x + F(x)$, so its gradient is $g\\,(I + F')$: the $I$ carries it past the block whatever the weights are "
        "([He et al. 2016](https://arxiv.org/abs/1603.05027)). The switch takes the $I$ out of the backward pass and "
        "leaves the activations alone, so the two curves differ only in their paths. Try it on ResNet-50.",
        f"result = viz.gradient_sizes({'viz.without_shortcuts(net)' if removed else 'net'}, x, {best})",
    )


def bottlenecks() -> tuple[str, str]:
    shown = model if viz.bottlenecks(net) else networks.load(networks.named("googlenet", trained=False), "example")
    blocks = viz.bottlenecks(shown.net)
    ratio = sum(block.without for block in blocks) / sum(block.multiply_adds for block in blocks)
    name = look.plain(model.title) if shown is model else "GoogLeNet"
    st.subheader(f"Without their 1 × 1 bottlenecks, {name}'s blocks would cost {ratio:.2g} times as much", anchor=False)
    if shown is not model:
        st.caption(f"{look.plain(model.title)} has no bottlenecks that save work, so these are Inception modules.")
    costs.bottlenecks(blocks)
    columns = {title: [getattr(block, title) for block in blocks] for title in ("block", "multiply_adds", "without")}
    look.download("Costs (CSV)", "bottlenecks.csv", partial(viz.as_csv, columns))
    return (
        "A $k \\times k$ convolution costs $k^2\\, C_\\text{in} C_\\text{out}$ at each position, so a cheap 1 × 1 "
        "one that first narrows $C_\\text{in}$ saves most of that "
        "([Szegedy et al. 2015](https://arxiv.org/abs/1409.4842)). "
        "**Without** drops each such layer, and lets the larger filters read all the channels.",
        f"result = viz.bottlenecks({'net' if shown is model else shown.source.code})",
    )


def catalogue() -> tuple[str, str]:
    columns = costs.catalogue(
        tasks.result("forward times", partial(costs.forward_times, net.device), "Timing each here")
    )
    costs.bubbles(columns)
    st.dataframe(columns)
    look.download("Catalogue (CSV)", "catalogue.csv", partial(viz.as_csv, columns))
    return (
        "A bubble's area is the number of parameters, and its colour the time of one picture through the stock "
        "float32 module on this device. Accuracies are those that torchvision and timm publish for these weights; "
        "the newer ones owe a few points to longer training, and ViT-S/16 to a larger set of pictures.",
        "result = models.CATALOGUE",
    )


VIEWS = {"layers": layers, "gradient by depth": gradients, "bottlenecks": bottlenecks, "catalogue": catalogue}
how, line = VIEWS[view.segments("Show", "about", list(VIEWS), "layers", label_visibility="collapsed")]()
look.notes(how, f"{scene.code}\n{line}")
