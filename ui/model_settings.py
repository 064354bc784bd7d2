"""The controls for the output and the preprocessing of the user's own model."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import streamlit as st
from torch import Tensor

import models
import viz
from viz.network.heads import CLASSIFIER_HEADS
from viz.network.normalization import MIN_BYTE_SCALE_STD
from viz.network.preprocess import INTERPOLATIONS, MAX_INPUT_SIZE, MIN_CROP_FRACTION

from . import collection, view
from .checkpoints import capture_errors
from .own import OwnModel

MIN_INPUT_SIZE = 8
CROP_MODES = {"center": "Keep, and crop", "squash": "Stretch", "border": "Keep, and pad"}
HEADS = {
    "softmax": "One class for each image",
    "sigmoid": "Any number of classes",
    "binary": "One of two classes",
    "regression": "Regression",
    "embedding": "An embedding",
}


def show_output_settings(own: OwnModel, net: viz.Network, output: Tensor, dataset: collection.Place) -> None:
    """Show the head and the class names. `output` is the network's, for one image."""
    key = f"names-{st.session_state.get('name-files', 0)}"

    def set_labels(names: list[str]) -> None:
        if len(names) != len(net.labels):
            raise ValueError(f"That names {len(names):,} classes, and the network has {len(net.labels):,}.")
        own.settings["labels"] = names

    def read_upload() -> None:
        if (file := st.session_state[key]) is not None:
            st.session_state["name-files"] = st.session_state.get("name-files", 0) + 1
            set_labels(models.read_names(file.getvalue(), net.configured_labels))

    def read_directories() -> None:
        assert dataset.folder is not None
        set_labels(viz.folder_classes(dataset.folder, dataset.within, len(net.labels)))

    if net.labels:
        st.file_uploader(
            "Class names, as text or JSON", key=key, on_change=capture_errors(read_upload), max_upload_size=8
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if output.squeeze().ndim <= 1 and net.head in HEADS:
            has_one_output = net.head == "binary" or output.numel() == 1
            excluded = ("softmax", "sigmoid") if has_one_output else ("binary",)
            _show_control(
                st.selectbox, "head", "Trained for", net.head, lambda head: own.settings.update(head=head),
                options=[head for head in HEADS if head not in excluded], format_func=HEADS.get,
            )  # fmt: skip
        if net.head in CLASSIFIER_HEADS:
            st.button(
                "Use the collection's folders",
                on_click=capture_errors(read_directories),
                disabled=not dataset.folder,
                help="In ImageFolder's order. Select your directory as the collection in the sidebar.",
            )


def show_input_settings(own: OwnModel, net: viz.Network | None) -> None:
    """Without `net`, which failed to load, show only the size: it is the usual cause."""
    with st.container(horizontal=True):
        size = net.input_size if net else own.network_options.get("size", 224)
        _show_control(
            st.text_input, "size", "Size, in pixels", _format_size(size), partial(_set_size, own),
            help="One side, or width × height, such as 128 x 256.",
        )  # fmt: skip
        if net:
            _show_control(
                st.text_input, "resize", "Resize first to", _format_size(net.preprocessing.resize_size),
                partial(_set_resize, own, net),
                help="The size before the center crop, such as 256. Or the fraction that the crop keeps, such as 0.95.",
            )  # fmt: skip
    if net:
        with st.container(horizontal=True):
            _show_control(
                st.selectbox, "crop_mode", "Aspect ratio", net.preprocessing.crop_mode, partial(_set_crop_mode, own),
                options=list(CROP_MODES), format_func=CROP_MODES.get,
                help="Resize(256) keeps it and crops. Resize((224, 224)) stretches.",
            )  # fmt: skip
            _show_control(
                st.selectbox, "interpolation", "Interpolation", net.preprocessing.interpolation,
                lambda name: own.settings.update(interpolation=name), options=list(INTERPOLATIONS),
            )  # fmt: skip
        with st.container(horizontal=True):
            statistics = {name: own.settings.get(name) or getattr(net.preprocessing, name) for name in ("mean", "std")}
            for name, label in (("mean", "Mean"), ("std", "Standard deviation")):
                _show_control(
                    st.text_input, name, label, ", ".join(f"{value:.6g}" for value in statistics[name]),
                    partial(_set_statistic, own, statistics, name, net.channels),
                    help="For pixels from 0 to 1, or from 0 to 255. The other field follows the scale.",
                )  # fmt: skip
    if own.settings:
        st.button("Reset the settings", on_click=own.settings.clear, icon=":material/undo:", type="tertiary")


def _show_control(
    widget: Callable[..., Any], name: str, label: str, value: Any, on_change: Callable[[Any], object], **options: Any
) -> None:
    widget(label, **view.showing(f"own-{name}", value, capture_errors(on_change)), **options)


def _set_size(own: OwnModel, text: str) -> None:
    size = _parse_size(text, MAX_INPUT_SIZE)
    own.settings["size"] = size
    resize = own.settings.get("resize")
    if resize and any(resized < side for resized, side in zip(resize, size, strict=True)):
        del own.settings["resize"]


def _set_resize(own: OwnModel, net: viz.Network, text: str) -> None:
    crop_mode = net.preprocessing.crop_mode
    if match := re.fullmatch(r"\s*(\d*\.?\d+)\s*(?:/\s*([1-9]\d*)|(%))?\s*", text):
        fraction = float(match[1]) / float(match[2] or (100 if match[3] else 1))
        if MIN_CROP_FRACTION <= fraction <= 1:
            own.settings.update(crop=fraction, resize=None, crop_mode=crop_mode)
            return
    resize = _parse_size(text, round(net.size / MIN_CROP_FRACTION))
    own.settings.update(crop=None, resize=resize, crop_mode=crop_mode)


def _set_crop_mode(own: OwnModel, crop_mode: str) -> None:
    own.settings["crop_mode"] = crop_mode
    if crop_mode != "center" and not own.network_options.keys() & {"crop", "resize"}:
        own.settings["crop"] = 1.0  # Stretching and padding usually keep the whole image.


def _set_statistic(
    own: OwnModel, statistics: dict[str, Sequence[float]], name: str, channel_count: int, text: str
) -> None:
    """Set the mean or the std to `text`, and convert the other one in `statistics` if `text` changes the scale."""
    parts = text.strip(" []()").replace(",", " ").split()
    values = [float(part) for part in parts if re.fullmatch(r"\d*\.?\d+|\d+\.", part)]
    is_valid = len(values) == len(parts) and len(values) in (1, channel_count) and max(values) <= 255
    if not is_valid or (name == "std" and not min(values)):
        raise ValueError(f"Type one number or {channel_count}, from 0 to 255. A standard deviation is above 0.")

    was_byte_scale = max(statistics["mean"]) > 1 or min(statistics["std"]) >= MIN_BYTE_SCALE_STD
    if name == "mean":
        is_byte_scale = max(values) > 1 if any(values) else was_byte_scale
    else:
        is_byte_scale = min(values) >= (1 if was_byte_scale else MIN_BYTE_SCALE_STD)
    other_name = "std" if name == "mean" else "mean"
    factor = 255 ** (is_byte_scale - was_byte_scale)
    own.settings.update({name: values, other_name: [value * factor for value in statistics[other_name]]})


def _parse_size(text: str, max_side: int) -> tuple[int, int]:
    """Return (height, width) for "224" or "width x height"."""
    if match := re.fullmatch(r"\s*(\d{1,5})\s*(?:[x×*]\s*(\d{1,5})\s*)?", text, re.IGNORECASE):
        size = int(match[2] or match[1]), int(match[1])
        if min(size) >= MIN_INPUT_SIZE and max(size) <= max_side:
            return size
    raise ValueError(f"Type one side or width x height, from {MIN_INPUT_SIZE} to {max_side} px.")


def _format_size(size: int | Sequence[int]) -> str:
    sides = [size] if isinstance(size, int) else size
    return str(sides[0]) if sides[0] == sides[-1] else f"{sides[1]} × {sides[0]}"
