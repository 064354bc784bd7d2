"""The choices that every page starts from: the model and the pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from torch import Tensor

import models
import viz

from . import look, model_picker, networks, pictures, view
from .networks import Model
from .pictures import Picture

COLLECTION_PAGES = ("features", "neighbours", "channel", "mistakes")
FEATURE_PAGES = ("style", "texture", "fast", "dream", "filters")  # These read only convolutional layers.
ANY_LAYER_PAGES = ("inversion", "maximise")


@dataclass(frozen=True)
class Habits:
    """What suits a page, until the user chooses."""

    model: str = "resnet18"
    picture: str = "coffee"  # one object before a background, which a map can single out
    crop: bool | None = None  # None leaves it to the user


HABITS = {
    **dict.fromkeys((*COLLECTION_PAGES, "own"), Habits(crop=True)),
    "style": Habits("vgg16", "cat", crop=False),
    "fast": Habits("vgg16", "cat", crop=False),
    "texture": Habits("vgg16", "autumn_dabs", crop=False),
    "dream": Habits(picture="temple", crop=False),
    "inversion": Habits("vgg16"),
    "attention": Habits("vit_small_patch16_224"),
}


@dataclass(frozen=True)
class Scene:
    """A model looking at a picture."""

    model: Model
    picture: Picture
    crop: bool

    @property
    def key(self) -> tuple[str, str, bool]:
        return self.model.name, self.picture.key, self.crop

    @cached_property
    def x(self) -> Tensor:
        """The pixels that the network sees."""
        return _prepared(self.key, self)

    @property
    def enlarged(self) -> Tensor:
        """The same view as `x`, with more of the picture's own pixels, to lay maps on."""
        return _enlarged(self.key, self)

    @property
    def visible_fractions(self) -> tuple[float, float]:
        """The fractions of the image's height and width that the network sees."""
        return self.model.net.preprocessing.get_visible_fractions(self.picture.original_size) if self.crop else (1, 1)

    @property
    def is_cropped(self) -> bool:
        return self.visible_fractions != (1, 1)

    @property
    def code(self) -> str:
        crop = "" if self.crop else ", crop=False"
        return f"{self.model.code}\nx = net.prepare({self.picture.original_code}{crop})"


def show(page: str) -> None:
    habits = HABITS.get(page, Habits())
    with st.sidebar:
        source = model_picker.pick("model", "**Model**", model_picker.first_choice(habits.model))
    if models.has_optional_classifier(source.name) and not _needs_classifier(page, source.name):
        source = networks.create_feature_source(source.name)
        if page in ANY_LAYER_PAGES:
            st.sidebar.button(
                "Download the classifier", on_click=st.session_state.update, kwargs={"classifier_requested": True},
                help="Adds the layers after pool5, for about 550 MB.", icon=":material/download:", type="tertiary",
            )  # fmt: skip
    model = networks.load(source)
    if model.title.endswith(", untrained"):
        st.badge(f"{look.plain(model.title)}: its weights are random", icon=":material/casino:", color="orange")
    with st.sidebar:
        if page == "texture":
            picture = pictures.pick("sample", "Sample", ["texture", "style", "painting"], habits.picture, model.net)
        else:
            default = "digit" if model.name.startswith("lenet5") else habits.picture
            picture = pictures.pick("image", "Picture", ["photo", "texture"], default, model.net)
        st.session_state["extras"] = st.container()
        crop = habits.crop
        if crop is None:
            hint = "Otherwise the network sees its usual centre crop."
            crop = not view.toggle("Keep the whole picture", "whole", resets=["position"], help=hint)
        st.caption(f":material/memory: Computing on {viz.describe_device(model.net.device)}")
    st.session_state["scene"] = Scene(model, picture, crop)


def _needs_classifier(page: str, model_name: str) -> bool:
    """Return whether `page` reads the layers after a VGG's convolutions, or can offer them without a download."""
    if page in FEATURE_PAGES:
        return False
    if page not in ANY_LAYER_PAGES or models.is_cached(model_name) or st.session_state.get("classifier_requested"):
        return True
    if page == "maximise" and view.peek("of", "class") == "class":
        return True
    layers = [view.peek("layer"), *view.peek("inverted").split(",")]
    return not all(map(models.is_feature_layer, filter(None, layers)))


def scene() -> Scene:
    chosen: Scene = st.session_state["scene"]
    return chosen


def extras() -> DeltaGenerator:
    """The place below the picture, for what only some pages choose."""
    place: DeltaGenerator = st.session_state["extras"]
    return place


def second_picture(name: str, label: str, kinds: Sequence[str], default: str) -> Picture:
    with extras():
        return pictures.pick(name, label, kinds, default, scene().model.net)


def styles(most: int = 3) -> list[Picture]:
    kinds, usual = ["style", "painting", "texture"], ["swirls", "woodcut", "stained_glass"]
    count = view.get("styles", 1, range(1, most + 1))
    names = ["style", *(f"style_{n}" for n in range(2, count + 1))]
    chosen = [
        second_picture(name, name.replace("_", " ").capitalize(), kinds, usual[n]) for n, name in enumerate(names)
    ]
    with extras().container(horizontal=True):
        for label, icon, wanted in (("Blend in a style", "add", count + 1), ("Remove", "remove", count - 1)):
            if 1 <= wanted <= most:
                st.button(
                    label, on_click=view.put, kwargs={"styles": wanted}, icon=f":material/{icon}:", type="tertiary"
                )
    return chosen


def held_to_size(scene: Scene, layers: Sequence[str]) -> Picture | None:
    """The centre crop, with a sentence on why, if the network takes only its own size that deep."""
    net, picture = scene.model.net, scene.picture
    if not net.fixed_for(layers):
        return None
    height, width = net.input_size
    st.caption(f"{look.plain(scene.model.title)} takes only {width} × {height} px, so the result has that size.")
    cropped = replace(scene, crop=True).x
    return Picture(f"{picture.key} cropped", picture.title, f"net.prepare({picture.original_code})", cropped)


def suggest_vgg(model: Model) -> None:
    if not model.name.startswith(("vgg", "lenet5")):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"VGG-16 paints far better than {look.plain(model.title)}.", width="content")
            st.button("Use VGG-16", on_click=view.put, kwargs={"model": "vgg16"}, type="tertiary")


@st.cache_resource(max_entries=32, ttl=3600, show_spinner=False)
def _prepared(key: object, _scene: Scene) -> Tensor:
    return _scene.model.net.prepare(_scene.picture.load_original(), _scene.crop)


@st.cache_resource(max_entries=16, ttl=3600, show_spinner=False)
def _enlarged(key: object, _scene: Scene) -> Tensor:
    zoom = max(1, min(672 // min(_scene.x.shape[1:]), 1344 // max(_scene.x.shape[1:])))
    image = _scene.picture.image
    if _scene.crop:
        image = _scene.model.net.preprocessing.scale(zoom).transform_tensor(image)
    return viz.resize(image, (zoom * _scene.x.shape[1], zoom * _scene.x.shape[2]))
