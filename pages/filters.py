"""The weights of a convolution, as pictures."""

import streamlit as st

import viz
from ui import charts, components, explore, look, pixels, sidebar, view

model = sidebar.scene().model
net = model.net

look.heading(
    "Filters",
    "Each tile is a pattern that a layer slides over its input, and responds to where it finds it. "
    "First-layer filters look like the edges and colours that they detect; deeper ones combine earlier channels.",
)

convolutions = explore.convolutions(net)
if not convolutions:
    raise look.NotApplicable(
        "This network has no convolution, so it has no filters. Its Activations can still be shown."
    )
layer = explore.convolution_before(net, view.get("layer", convolutions[0].name, net.layers))
filters = explore.filters(model, layer.name)
count, inputs, height, width = filters.weights.shape

with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
    labels = [convolution.label for convolution in convolutions]
    view.widget(st.selectbox, "Layer", "layer", layer.label, ["channel", "position"], options=labels, width=260)
    orders = [
        "number",
        "strength",
        *["colour"] * filters.in_colour,
        *["frequency", "orientation"] * (height * width > 1),
    ]
    order = view.segments("Sort by", "order", orders, "strength")
    own_scale = view.toggle("Own scale for each", "own_scale", help="Shows weak filters, but hides how weak they are.")

measure = "strength" if order == "number" else order
tiles, values = explore.filter_tiles(model, layer.name, own_scale, measure)
ranking = explore.ranked(None if order == "number" else values, count)
channel = view.get("channel", ranking[0], range(count))

everything, one = st.columns([3, 2], gap="large")
with everything:
    st.subheader(f"{count} filters of {height} × {width} × {inputs}", anchor=False)
    components.grid("filters", tiles, "Filter", ranking, values, measure, channel, lambda n: view.put(channel=n))
    if not filters.in_colour and inputs > 1:
        face = "weights, one for each input channel" if height * width == 1 else "strongest kernel"
        st.caption(f"Each tile shows a filter's {face}. Click one to see all of it.")
with one:
    st.subheader(f"Filter {channel}, by input channel", anchor=False)
    kernels = filters.weights[channel]
    strengths = viz.measure_filters(kernels[:, None], "strength")
    kernel_tiles = components.Tiles.of(*explore.kernel_pictures(kernels, own_scale))
    kernel_order = explore.ranked(None if order == "number" or filters.in_colour else strengths, inputs)
    components.grid("kernels", kernel_tiles, "Input channel", kernel_order, strengths, "strength", height=250)
    if filters.in_colour:
        st.caption("Its weights on red, green and blue.")
    st.subheader("All weights of the layer", anchor=False)
    charts.histogram(*filters.histogram, "weight", "weights")

with st.container(horizontal=True):
    look.download(
        "Filters (PNG)",
        f"{layer.label}-filters.png",
        lambda: pixels.sheet_png(explore.kernel_pictures(filters.faces, own_scale)[0][ranking]),
    )
    look.download("Weights (.npy)", f"{layer.label}-weights.npy", lambda: look.npy(filters.weights))

look.notes(
    "Filter $k$ has one kernel $w_{kc}$ for each input channel $c$, and gives $b_k + \\sum_c w_{kc} \\star x_c$. "
    "**Strength** is the L2 norm of the weights, before any batch norm. **Colour** is the share of that "
    "norm left once the grey part is taken away. **Frequency** and **orientation** are means over the filter's power "
    "spectrum, in cycles per pixel and in degrees from vertical stripes.",
    f"{model.code}\nresult = viz.filters(net, {layer.label!r})  # {tuple(filters.weights.shape)}",
)
