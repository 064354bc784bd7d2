"""Two networks on the same picture."""

from functools import partial

import streamlit as st
import torch

import viz
from ui import (
    charts,
    comparison,
    explain,
    explore,
    look,
    model_picker,
    networks,
    sidebar,
    targets,
    tasks,
    view,
)

first = sidebar.scene()

look.heading(
    "Two models",
    "Both networks see your picture, each through its own crop, and their maps share one colour scale. "
    "Compare a model before and after fine-tuning, two architectures, or a trained network with an untrained one.",
)

with st.container(horizontal=True, vertical_alignment="bottom"):
    with st.container(horizontal=True, vertical_alignment="bottom", width=380):
        # Until one is chosen, it is the first without its training, which needs no download.
        twin = view.get("model", model_picker.first_choice("resnet18"), model_picker.choices())
        unchosen = view.get("second", "") == "" and not view.get("model_untrained", False)
        source = model_picker.pick("second", "Second model", twin, ["second_target"], untrained=unchosen)
    names = ["grad_cam", "gradient", "smoothgrad", "occlusion"]
    name = view.choose(
        st.segmented_control, "Map", "method", names, "grad_cam",
        format_func=lambda name: explain.METHODS[name].title, required=True,
    )  # fmt: skip
scenes = [first, sidebar.Scene(networks.load(source, "second"), first.picture, first.crop)]
method, places = explain.METHODS[name], st.columns(2, gap="large")

classes: list[int] = []
for scene, place, link in zip(scenes, places, ["target", "second_target"], strict=True):
    net = scene.model.net
    with place:
        st.subheader(look.plain(scene.model.title), anchor=False)
        charts.top_classes(explore.activations(scene)["output"], net, 2)
        same = viz.classes_of([first.model.net.labels[k] for k in classes], net.labels)
        classes.append(targets.a_class(scene, "Class", link, default=next((k for k in same if k >= 0), None)))

queue = tasks.Queue(st.container(), ("pair", name))
options = [comparison.options(method, scene.model.net) for scene in scenes]
maps = [
    queue.result(f"Model {n + 1}", partial(method.run, scene.model.net, scene.x, k, **options[n]), (scene.key, k))
    for n, (scene, k) in enumerate(zip(scenes, classes, strict=True))
]
found = [values for values in maps if values is not None]
if len(found) == 2:
    scale = method.scale(torch.cat([method.heat(values).flatten() for values in found]))
    for n, (scene, place, values) in enumerate(zip(scenes, places, found, strict=True), 1):
        with place:
            explain.show_map(scene, method, values, scale, f"{name}-{n}")

look.notes(
    "The second network explains the first one's class if it has one of that name, and else its own answer. The scale "
    "holds real values, so a network whose score depends less on the picture has the darker map.",
    f"{first.code}\nfirst = {method.code(str(classes[0]), options[0])}\n\n"
    f"{scenes[1].code.partition(chr(10) * 2)[2]}\nresult = {method.code(str(classes[1]), options[1])}",
)
