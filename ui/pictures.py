"""The picture picker: samples, uploads, the camera and paintings."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st
from PIL import Image
from torch import Tensor

import viz

from . import components, look, recipes, view, workspace
from .pixels import data_url, square
from .workspace import Upload

MAX_SIDE = 2048  # only a render for print needs more
MEANT_AS_INPUT = ("home", "own", "fooling")  # pages whose downloads are there to be uploaded again


@dataclass(frozen=True)
class Picture:
    key: str  # equal keys mean equal pixels
    title: str
    code: str  # the Python expression that loads it
    image: Tensor = field(compare=False)
    file: tuple[bytes, tuple[float, float] | None] | None = field(default=None, compare=False, repr=False)  # and window

    @property
    def is_reduced(self) -> bool:
        """Whether `image` may have fewer pixels than its file."""
        return self.file is not None and max(self.image.shape[1:]) >= MAX_SIDE

    @property
    def original_size(self) -> tuple[int, int]:
        """The file's own (height, width)."""
        if self.file is None or not self.is_reduced:
            return self.image.shape[1], self.image.shape[2]
        return viz.read_image_size(self.file[0])

    @property
    def original_code(self) -> str:
        """The Python expression that loads it at the file's own size."""
        before, _, after = self.code.rpartition(f", max_side={MAX_SIDE}")
        return before + after

    def load_original(self) -> Tensor | Image.Image:
        """Return the image at the file's own size. Resizing it twice would change the network's input."""
        if self.file is None or not self.is_reduced:
            return self.image
        data, window = self.file
        return viz.decode(data, window=window or "auto")

    def for_print(self, side: int) -> Tensor:
        """With as much of the file's detail as a result of that longer side can use."""
        return (
            viz.load_image(self.file[0], side, self.file[1] or "auto") if self.file and side > MAX_SIDE else self.image
        )


def pick(name: str, label: str, kinds: Sequence[str], default: str, net: viz.Network) -> Picture:
    """Thumbnails of the samples of `kinds` and of this browser's uploads. The choice is the view's `name`."""
    uploads = workspace.current().uploads.setdefault(name, {})
    samples = [key for kind in kinds for key, sample in viz.SAMPLES.items() if sample.kind == kind and _at_hand(key)]
    chosen = view.get(name, default, [*samples, *uploads])

    st.markdown(f"**{label}**")
    thumbnails = [
        *({"key": key, "title": viz.SAMPLES[key].title, "url": _thumbnail(key, None)} for key in samples),
        *({"key": key, "title": upload.name, "url": _thumbnail(key, upload)} for key, upload in list(uploads.items())),
    ]
    components.mount(
        "thumbs", f"thumbs-{name}", {"items": thumbnails, "chosen": chosen}, lambda key: _choose(name, key)
    )

    key = f"upload-{name}-{st.session_state.get('uploads', 0)}"
    st.file_uploader(
        f"Upload: {label}",
        key=key,
        on_change=_take,
        args=(name, key, net),
        label_visibility="collapsed",
        max_upload_size=1024,
    )
    with st.container(horizontal=True):
        if st.button("Camera", key=f"camera-{name}", icon=":material/photo_camera:", type="tertiary"):
            _camera(name, net)
        if "painting" in kinds and st.button(
            "Paintings", key=f"paintings-{name}", icon=":material/museum:", type="tertiary"
        ):
            _paintings(name)
    if refusal := st.session_state.get(f"refusal-{name}"):
        st.error(look.plain(refusal))
    if (recipe := _recipe(chosen, uploads[chosen]) if chosen in uploads else None) and name in ("image", "sample"):
        st.button(
            "Restore its settings", on_click=recipes.restore, args=(recipe,), icon=":material/history:", type="tertiary"
        )

    picture = _picture(chosen, uploads.get(chosen), _window(name, uploads.get(chosen)))
    try:
        net.preprocessing.check_size(*picture.original_size)
    except ValueError as too_small:  # it was uploaded for another network
        st.error(look.plain(f"{too_small} A sample is shown instead."))
        return _picture(default, None, None)
    return picture


def sample(key: str) -> Picture:
    return _picture(key, None, None)


def _choose(name: str, key: str) -> None:
    st.session_state.pop(f"refusal-{name}", None)
    view.put(**{name: key, f"{name}_window": None})
    if name == "image":
        view.put(position=None, target=None, other=None)


def _take(name: str, widget: str, net: viz.Network) -> None:
    """Keep an uploaded file if it is usable. If not, say why and change nothing."""
    file = st.session_state[widget]
    if file is None:
        return
    st.session_state["uploads"] = st.session_state.get("uploads", 0) + 1  # a new key empties the widget
    _keep(name, file.name, data := file.getvalue(), net)
    try:
        recipe = viz.read_recipe(data)
    except ValueError as too_new:
        st.session_state[f"refusal-{name}"] = str(too_new)
        return
    if recipe and name in ("image", "sample") and recipe.technique not in MEANT_AS_INPUT:
        recipes.restore(recipe)  # the picture itself stays among the thumbnails


def borrow(path: Path, net: viz.Network, window: tuple[float, float] | None = None) -> None:
    """Select an image of a dataset, whose 16-bit images share the intensity `window`."""
    try:
        _keep("image", look.printable(path.name), path.read_bytes(), net, str(path), window)
    except OSError as error:
        st.session_state["refusal-image"] = f"{look.printable(path.name)} cannot be read any more: {error.strerror}."


def _keep(
    name: str,
    title: str,
    data: bytes,
    net: viz.Network,
    borrowed_from: str = "",
    window: tuple[float, float] | None = None,
) -> None:
    key = viz.digest_of(data)
    try:
        net.preprocessing.check_size(*viz.read_image_size(data))
        _decoded(key, data, None)  # Raises for a truncated file.
        upload = Upload(title, data, viz.stored_range(data), borrowed_from, window)
    except ValueError as refusal:
        st.session_state[f"refusal-{name}"] = f"{title}: {refusal}"
        return
    workspace.current().keep_upload(name, key, upload)
    _choose(name, key)


@st.dialog("Take a picture")
def _camera(name: str, net: viz.Network) -> None:
    if st.camera_input(
        "Camera", key="camera", on_change=_take, args=(name, "camera", net), label_visibility="collapsed"
    ):
        st.rerun()


@st.dialog("Public-domain paintings")
def _paintings(name: str) -> None:
    st.caption("A click downloads the painting from GitHub, once, and checks it against a pinned checksum.")
    for key, painting in viz.PAINTINGS.items():
        size = "" if _at_hand(key) else f" · {painting.download_bytes / 1000:.0f} kB"
        if st.button(painting.title + size, key=f"painting-{key}", width="stretch"):
            try:
                with st.spinner("Downloading…"):
                    _sample(key)
            except OSError as error:
                st.error(look.plain(str(error)))
            else:
                _choose(name, key)
                st.rerun()


def _at_hand(key: str) -> bool:
    return key not in viz.PAINTINGS or viz.PAINTINGS[key].path.exists()


def _window(name: str, upload: Upload | None) -> tuple[float, float] | None:
    """For a 16-bit or float picture, the stored values that become black and white; None for automatic."""
    if upload is None or upload.stored_range is None:
        return None
    if upload.stored_range[0] == upload.stored_range[1] or view.toggle("Automatic contrast", f"{name}_auto", True):
        return upload.dataset_window
    low, high = upload.stored_range
    try:
        black, white = map(float, view.get(f"{name}_window", [str(low), str(high)]))
    except ValueError:
        black, white = low, high
    black, white = (black, white) if low <= black < white <= high else (low, high)
    options = {"min_value": low, "max_value": high, "step": (high - low) / 256, "format": "%.4g"}
    view.widget(st.slider, "Contrast window", f"{name}_window", (black, white), **options)  # type: ignore[arg-type]
    return black, white


def _picture(key: str, upload: Upload | None, window: tuple[float, float] | None) -> Picture:
    if upload is None:
        return Picture(key, viz.SAMPLES[key].title, f'viz.sample("{key}")', _sample(key))
    source = upload.borrowed_from or upload.name
    code = f"viz.load_image({source!r}, max_side={MAX_SIDE}{f', window={window}' if window else ''})"
    return Picture(f"{key} {window}", upload.name, code, _decoded(key, upload.data, window), (upload.data, window))


@st.cache_resource(show_spinner=False)
def _sample(key: str) -> Tensor:
    return viz.sample(key)


@st.cache_resource(max_entries=12, ttl=3600, show_spinner=False)
def _decoded(key: str, _data: bytes, window: tuple[float, float] | None) -> Tensor:
    return viz.load_image(_data, MAX_SIDE, window or "auto")


@st.cache_resource(max_entries=512, show_spinner=False)
def _thumbnail(key: str, _upload: Upload | None) -> str:
    return data_url(viz.encode(square(_picture(key, _upload, None).image, 96), "JPEG"))


@st.cache_resource(max_entries=64, show_spinner=False)
def _recipe(key: str, _upload: Upload) -> viz.Recipe | None:
    with contextlib.suppress(ValueError):
        return viz.read_recipe(_upload.data)
    return None
