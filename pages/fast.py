"""A network that learns one style, and then paints any picture in one pass."""

from functools import partial

import streamlit as st
import torch

import viz
from ui import (
    access,
    collection,
    explain,
    exports,
    live,
    look,
    painters,
    pictures,
    pixels,
    sidebar,
    tasks,
    view,
    workspace,
)

scene = sidebar.scene()
model, net, picture = scene.model, scene.model.net, scene.picture

look.heading(
    "Fast style",
    "A small network is trained once, for minutes, to do what style transfer does for each picture. "
    "It then paints a photo, the camera or a whole folder at once, though more crudely.",
)
row = st.container(horizontal=True, vertical_alignment="bottom", gap="medium")
with row:
    training = view.segments("Do", "do", ["paint", "train your own"], "paint") != "paint"


def paint() -> str:
    held = sidebar.held_to_size(scene, [viz.content_layer(net.layers), *viz.style_layers(net.layers)])
    photo = held or picture
    with row:
        chosen = painters.pick(net)
        strength = view.slider("Strength", "paint_strength", 0.0, 1.5, 0.7, step=0.05, width=180)
        size = net.size if held else live.sizes("paint_size", [256, 384, 512, 768, 1024, 2048], 384)
        compare = view.toggle("Beside optimising", "beside", True)
    painter, identity = chosen.painter, (chosen.version, model.name, photo.key, size)
    places = st.columns(2, gap="large") if compare else [st.container()]
    with places[0]:
        st.subheader("In one pass", anchor=False)
        fast = tasks.result(
            ("painted", identity), lambda _: painters.painted(net, painter, photo.image, size), "Painting"
        )
        if fast:
            image = viz.resize(photo.image, viz.fitted(photo.image, size)).lerp(fast.image, strength).clamp(0, 1)
            explain.figure(image, "Painted in one pass", wide=True)
            st.markdown(f"**{look.duration(fast.seconds)}**, and a total loss of **{fast.loss:.3g}** at strength 1.")
            with st.container(horizontal=True):
                look.download("Download PNG", "painted.png", partial(viz.export, image), primary=True)
                with st.popover("Export", icon=":material/print:"):
                    exports.still("painted", lambda: image, image.shape[1:])
                look.download("The style", f"{chosen.name}.safetensors", painter.to_bytes)
    if compare and fast:
        with places[1]:
            st.subheader("Optimised", anchor=False)
            slow = tasks.result(
                ("optimised", identity), partial(painters.optimised, net, painter, photo.image, size), "Optimising"
            )
            if slow:
                explain.figure(slow.image, "Optimised", wide=True)
                st.markdown(
                    f"**{look.duration(slow.seconds)}**, {slow.seconds / fast.seconds:,.0f} times as long, "
                    f"and a total loss of **{slow.loss:.3g}**."
                )

    place = collection.fetched(scene)
    with sidebar.extras():
        painters.opener()
    if place and place.folder:
        wish = ("archive", chosen.version, place, size, strength, st.session_state["scan"])
        if st.button("Paint the whole collection", icon=":material/photo_library:"):
            st.session_state["archive"] = wish
        work = partial(painters.archive, painter, place.folder, place.within, size, strength)
        if st.session_state.get("archive") == wish and (made := tasks.result(wish, work, "Painting the collection")):
            look.download(f"{look.count(made.painted, 'picture')} (ZIP)", "painted.zip", made.read)
            if made.skipped:
                st.caption(f"Left out, as no pictures or too small: {look.count(made.skipped, 'file')}.")
    return f"result = {chosen.code}.paint({photo.code}, size={size}, strength={strength})"


def train() -> str:
    sidebar.suggest_vgg(model)
    mine = workspace.current()
    job = mine.jobs.get("training")
    job = job if isinstance(job, painters.TrainingJob) else None
    with row:
        further = view.segments("From", "train_from", ["a new style", "a trained one"], "a new style") != "a new style"
        preset = view.segments(
            "Preset", "train_preset", ["small", "full"], "full" if net.device.type == "cuda" else "small"
        )
        if further:
            chosen = painters.pick(net)
            name, style, source, resume = chosen.name, chosen.painter.style, f"{chosen.code}.style", chosen.painter
            options = {"style_weight": resume.about["style_weight"], "style_size": max(style.shape)}
        else:
            new = sidebar.styles(most=1)[0]
            name, style, source, resume = new.title.rpartition(".")[0] or new.title, new.image, new.code, None
            options = {
                "style_weight": view.slider("Style weight", "train_weight", 1, 25, 12, width=150),
                "style_size": view.slider("Stroke size", "train_scale", 128, 768, 384, step=32, width=150),
            }
    place = collection.fetched(scene)

    def start() -> None:
        assert place is not None and place.folder is not None
        samples = [
            pixels.cover(one.image, 256, 320)
            for one in (picture, *map(pictures.sample, ("temple", "astronaut", "coffee")))
        ]
        run = viz.train_style(
            net, style, place.folder, preset, samples=samples, resume=resume, within=place.within, **options
        )
        mine.forget("training")
        mine.job("training", lambda: painters.TrainingJob(run, painters.file_for(name)))

    busy = job is not None and job.state == "running"
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Start training", type="primary", icon=":material/play_arrow:", disabled=busy or place is None):
            start()
            st.rerun()
        st.caption("On the collection in the sidebar. The small preset takes five to eight minutes on two CPU cores.")
    if job is None:
        explain.figure(
            torch.cat([pixels.square(one, 384) for one in (picture.image, style)], 2), "Photo and style", wide=True
        )
    else:
        live.canvas(job, [], {}, {"total": "Total", "style": "Style", "content": "Content"}, rerun_at_rest=True)
        with st.container(horizontal=True, vertical_alignment="center"):
            if job.path:
                st.button("Paint with it", on_click=view.put, kwargs={"do": None, "painter": job.path.stem})
            look.download("The style", "style.safetensors", job.run.painter.to_bytes)
            where = f" in {look.plain(str(workspace.saved('styles')))}" * access.is_private()
            st.caption(f"Training goes on if you leave. It is saved{where} as it goes.")
    arguments = ["net", source, st.session_state["collection-code"], *([f"resume={chosen.code}"] if further else [])]
    return live.call("train_style", *arguments, preset=preset, **options) + '\nrun.painter.save("style.safetensors")'


lines = train() if training else paint()
look.notes(
    "The network shrinks the picture twice, passes it through residual blocks and enlarges it again "
    "([Johnson, Alahi and Fei-Fei 2016](https://arxiv.org/abs/1603.08155)), with instance normalisation and "
    "resize-convolutions. It is trained on crops of the collection to lower the classic look's **total loss**, so "
    "the two losses above measure the same thing. Its strokes are as many pixels wide at any size.",
    f"{model.code}\n{lines}",
)
