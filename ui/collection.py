"""The collection picker, and the chosen collection's index."""

import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

import viz

from . import access, look, sidebar, tasks, view, workspace
from .sidebar import Scene

KINDS = {
    "built-in": "Built in",
    "folder": "A folder on disk",
    "upload": "An uploaded folder",
    "imagenette": "Imagenette",
}
ABOUT = {
    "crops": "They are crops of the samples, each labelled as its whole picture.",
    "digits": "LeNet learnt on 1,500 of them.",
}


class Place(NamedTuple):
    kind: str
    folder: Path | None  # the user's own
    within: Path | None
    cache: Path | None


def pick() -> Place:
    """The picker goes in the sidebar."""
    mine = workspace.current().collection
    folder: Path | None = None
    within, cache = None, None
    with sidebar.extras():
        kind = view.choose(st.selectbox, "**Collection**", "collection", list(KINDS), "built-in", format_func=KINDS.get)
        try:
            if kind == "folder":
                within, folder = access.root(), _typed_folder(mine)
            elif kind == "upload" and (uploaded := _uploaded_folder(mine)):
                folder, cache = uploaded / "pictures", uploaded / "index"
        except ValueError as refusal:
            st.error(look.plain(str(refusal)))
        if kind == "imagenette" and not mine.imagenette:  # a link alone starts no download
            st.caption("3,925 photos of ten ImageNet classes, chosen by fast.ai, for research and teaching.")
            st.button("Fetch it (342 MB, once)", on_click=setattr, args=(mine, "imagenette", True))
    return Place(kind, folder, within, cache)


def fetched(scene: Scene) -> Place | None:
    """The picker, and a folder in any case. None for now means that a progress bar stands in the page."""
    place = pick()
    builtin = "digits" if scene.model.net.channels == 1 else "crops"
    name = "imagenette" if place.kind == "imagenette" and workspace.current().collection.imagenette else builtin
    scan = st.session_state.setdefault("scan", secrets.token_hex())  # so a reload looks for changed files
    own = '"your-folder"' if place.cache else repr(str(place.folder))
    st.session_state["collection-code"] = own if place.folder else f"viz.sample_folder({name!r})"
    if place.folder:
        return place
    fetching = ("collection", name, scan if name == builtin else None)  # a download must survive a reload
    folder = tasks.result(fetching, partial(viz.sample_folder, name), f"Fetching {name}")
    return Place(name, folder, None, None) if folder else None


def gallery(scene: Scene, layers: Sequence[str] = ()) -> viz.Gallery | None:
    """The chosen collection's index, or None for now."""
    if (place := fetched(scene)) is None:
        return None
    net, scan, (kind, folder, within, cache) = scene.model.net, st.session_state["scan"], place
    assert folder is not None
    usual = [*viz.stage_layers(net.layers), viz.content_layer(net.layers), viz.feature_layer(net.layers)]
    wanted = sorted({net.layers[layer].name for layer in (*usual, *layers)})
    indexed = tasks.result(
        ("gallery", scene.model.name, folder, scan, *wanted),
        lambda progress: viz.index_folder(net, folder, wanted, progress=progress, cache=cache, within=within),
        "Reading the collection",
    )
    if indexed is not None:
        with sidebar.extras():
            _summary(indexed, ABOUT.get(kind, ""))
    return indexed


def code(layers: Sequence[str] = ()) -> str:
    """The Python line that indexes it."""
    return f"gallery = viz.index_folder(net, {st.session_state['collection-code']}, layers={list(layers)!r})"


def _typed_folder(mine: workspace.Collection) -> Path | None:
    """The path stays out of the link, which would show it to others and let another site start a pass."""

    def typed(text: str) -> None:
        mine.typed = text
        _scan_again()

    st.text_input("Folder", placeholder="~/Pictures/holiday", **view.showing("folder", mine.typed, typed))
    if not mine.typed.strip():
        st.caption("Sub-folders or a labels.csv give the labels. Until you name one, the built-in collection is shown.")
        return None
    st.button("Look for changes", on_click=_scan_again, icon=":material/refresh:", type="tertiary")
    return access.resolve(mine.typed)


def _scan_again() -> None:
    st.session_state.pop("scan", None)


def _uploaded_folder(mine: workspace.Collection) -> Path | None:
    """Its files and its index lie in a private temporary folder, which goes with the browser's workspace."""
    key = f"upload-folder-{st.session_state.get('folders', 0)}"

    def take() -> None:
        if not st.session_state[key]:
            return
        st.session_state["folders"] = st.session_state.get("folders", 0) + 1  # a new key empties the widget
        place = TemporaryDirectory(prefix="convlens-")
        try:
            _unpack(st.session_state[key], Path(place.name, "pictures"))
        except (OSError, ValueError) as error:
            st.session_state["folder-refusal"] = f"The upload could not be stored ({type(error).__name__})."
        else:
            mine.uploaded = place

    st.file_uploader("Upload a folder", key=key, on_change=take, accept_multiple_files="directory")
    if refusal := st.session_state.pop("folder-refusal", None):
        st.error(refusal)
    if mine.uploaded is None:
        st.caption("Until you upload one, the built-in collection is shown.")
    return Path(mine.uploaded.name) if mine.uploaded else None


def _unpack(files: Sequence[UploadedFile], folder: Path) -> None:
    for file in files:
        parts = PurePosixPath(file.name).parts
        path = folder.joinpath(*(parts[1:] or parts)).resolve()  # the first part is the folder's own name
        if not path.is_relative_to(folder.resolve()):
            raise ValueError(file.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(file.getvalue())


def _summary(indexed: viz.Gallery, about: str) -> None:
    labels = len(set(indexed.labels) - {None})
    st.caption(f"{look.count(len(indexed), 'picture')}, {look.count(labels, 'label')}. {about}")
    skipped = {look.shown(path, indexed.folder): reason for path, reason in indexed.skipped.items()}
    for kind, heading, reasons in (("skipped", "File", skipped), ("unmatched", "Item", indexed.unmatched)):
        if reasons:
            with st.popover(f"{len(reasons):,} {kind}", icon=":material/warning:"):
                show_reasons(heading, reasons, width=640)


def show_reasons(heading: str, reasons: Mapping[str, str], width: int | Literal["stretch"] = "stretch") -> None:
    columns = {heading: list(map(look.printable, reasons)), "Reason": list(map(look.printable, reasons.values()))}
    st.dataframe(columns, width=width)
