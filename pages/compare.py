"""Methods side by side for two classes, each with tests of whether it can be trusted."""

from functools import partial

import streamlit as st
import torch

import viz
from ui import comparison, explain, look, sidebar, targets, tasks, view

scene = sidebar.scene()
net, x = scene.model.net, scene.x

look.heading(
    "Compare",
    "A map deserves trust if deleting what it marks sinks the class (a small area), and inserting it brings the class "
    "back (a large one), sooner than a random map's dashed curve. It should also change when the weights are random.",
)

with st.container(horizontal=True, vertical_alignment="bottom"):
    first = targets.a_class(scene, "Class", "target")
    classes = first, targets.a_class(scene, "Second class", "other", unlike=first)
    usual = ["grad_cam", "occlusion", "gradient", "guided" if viz.has_relus(net) else "smoothgrad"]
    names = view.get("methods", usual, lambda chosen: set(chosen) <= explain.METHODS.keys())
    view.widget(
        st.multiselect, "Methods", "methods", names, options=list(explain.METHODS),
        format_func=lambda name: explain.METHODS[name].title,
    )  # fmt: skip
targets.top_five(scene, "target", first)

# All the maps first, then the slower checks. One task runs at a time, and the grid fills in as they end.
queue = tasks.Queue(st.container(), ("compare", scene.key, classes))
methods = {name: explain.METHODS[name] for name in names}
maps = {
    name: found
    for name, method in methods.items()
    if (found := queue.result(method.title, partial(comparison.maps, method, net, x, classes)))
}
random = queue.result("A random map", partial(comparison.curves, net, x, classes, [None, None]))
checks = {
    name: checked
    for name, found in maps.items()
    if (
        checked := queue.result(
            f"Checking {methods[name].title}", partial(comparison.checks, methods[name], net, x, classes, found)
        )
    )
}

photo = viz.resize(explain.backdrop(scene), viz.fitted(x, 336))
st.html(comparison.header_html([net.labels[k] for k in classes]))
for name, found in maps.items():
    st.html(comparison.row_html(methods[name], photo, found, checks.get(name), random))


def grid() -> bytes:
    pictures = [comparison.overlays(methods[name], photo, found)[0] for name, found in maps.items()]
    return viz.encode(viz.sheet(torch.stack([picture for row in pictures for picture in row]), 2, gap=4))


if random and checks and not queue.waiting:
    with st.container(horizontal=True):
        look.download("Maps (PNG)", "comparison.png", grid)
        look.download("Areas (CSV)", "comparison.csv", partial(comparison.table, checks, classes, random))

method = methods[names[0]]
options, suffix = comparison.options(method, net), ".attribution" * (names[0] == "integrated")
look.notes(
    "**Deletion** replaces the picture by its mean colour, most important cells first; **insertion** sharpens a "
    "blurred copy in the same order ([Petsiuk et al. 2018](https://arxiv.org/abs/1806.07421)). Each curve is the "
    "class's probability, drawn up to its own peak. Cells are a 14th of the picture's side for every method.\n\n"
    "**Top half random** repeats the first class's map with the later half of the layers set to noise "
    "([Adebayo et al. 2018](https://arxiv.org/abs/1810.03292)), on a colour scale of its own. ρ is the rank "
    f"correlation with the real map; above {comparison.UNCHANGED} the method draws the picture more than the decision. "
    "Guided backprop is known to fail this.",
    f"{scene.code}\nresult = {method.code(str(first), options)}{suffix}\n"
    f"curves, chance = viz.faithfulness(net, x, {first}, result), viz.faithfulness(net, x, {first}, None)\n"
    f"rho = viz.similarity(result, {method.code(str(first), options, 'viz.randomised(net)')}{suffix})",
)
