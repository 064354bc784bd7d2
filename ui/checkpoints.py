"""Opening a checkpoint on the Your model page, and selecting its architecture."""

import secrets
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import streamlit as st

import models
import viz
from viz.gallery.candidate_scores import CandidateScore

from . import access, collection, look, model_picker, tasks, view, workspace
from .own import OwnModel

MAX_CHECKPOINTS = 3  # Per browser.


def show_opener() -> None:
    key = f"checkpoint-{st.session_state.get('checkpoints', 0)}"

    def open_upload() -> None:
        if (file := st.session_state[key]) is not None:
            st.session_state["checkpoints"] = st.session_state.get("checkpoints", 0) + 1  # A new key clears the widget.
            directory = TemporaryDirectory(prefix="convlens-")
            (path := Path(directory.name, "checkpoint")).write_bytes(file.getbuffer())
            _add_model(OwnModel(look.printable(file.name), path, directory))

    def open_path() -> None:
        if text := st.session_state["checkpoint-path"].strip():
            path = access.resolve(text)
            _add_model(OwnModel(look.printable(path.name), path))

    st.file_uploader("Upload a checkpoint", key=key, on_change=capture_errors(open_upload))
    st.text_input(
        "Or its path", key="checkpoint-path", on_change=capture_errors(open_path), placeholder="~/runs/best.pt"
    )
    if message := st.session_state.pop("own-error", None):
        st.error(look.plain(message))


def select_model(dataset: collection.Place) -> OwnModel | None:
    """Return the selected model if it is the user's own, or None while a new checkpoint's architecture is open."""
    own_models = workspace.current().models
    for key, own in [(key, own) for key, own in own_models.items() if not own.ready]:
        try:
            names = tasks.result(("fits", own.version), lambda _, path=own.path: _list_fits(path), "Reading it")  # type: ignore[misc]
        except ValueError as error:
            del own_models[key]
            st.error(look.plain(f"{own.title}: {error}"))
            break
        if names:
            own.fits, default_architecture = names
            if default_architecture:
                _set_architecture(key, default_architecture)
                st.rerun()
            st.warning(
                "These weights fit several networks that compute differently. Which did you train? "
                "Select your labeled images as the collection to rank them by accuracy."
            )
            _show_architectures(key, dataset)
        return None
    key = view.get("model", model_picker.first_choice(""))
    if key in own_models and own_models[key].path:
        _show_architectures(key, dataset)
    return own_models.get(key)


def capture_errors(action: Callable[..., object]) -> Callable[..., None]:
    """Wrap a widget's callback, so that `show_opener` displays its error."""

    def callback(*arguments: object) -> None:
        try:
            action(*arguments)
        except (ValueError, OSError) as error:
            st.session_state["own-error"] = getattr(error, "strerror", None) or str(error)

    return callback


def _show_architectures(key: str, dataset: collection.Place) -> None:
    own = workspace.current().models[key]
    selector = st.container()
    scores = _get_scores(own, dataset)
    selected = viz.select_candidate(scores, own.architecture or None)
    if selected and selected != own.architecture and not own.is_user_selected:
        _set_architecture(key, selected)
        st.rerun()

    names = list(dict.fromkeys([*(score.name for score in scores), *own.fits, *filter(None, [own.architecture])]))
    if len(names) == 1:
        return

    def select(name: str) -> None:
        own.is_user_selected = True
        _set_architecture(key, name)

    # Scores stay out of the option labels, by which a select box identifies its value.
    selector.selectbox(
        "Architecture",
        names,
        help="The likeliest is first. torchvision sets transform_input for a network built with `weights=`.",
        **view.showing(f"architecture-{key}", own.architecture or None, select),
    )
    if not scores:
        return
    if selected is None and own.ready:
        st.warning("Several other candidates do clearly better on your images than the selected one.")
    st.dataframe(
        {
            "Candidate": [score.name for score in scores],
            "Accuracy": [f"{score.accuracy:.1%}" for score in scores],
            "Cross-entropy": [f"{score.cross_entropy:.3f}" for score in scores],
        },
        hide_index=True,
        height=250 if len(scores) > 6 else "content",
    )
    if viz.select_candidate(scores):
        verdict = "The first is clearly the best."
    else:
        verdict = "The first ones are too close to tell apart."
    st.caption(f"On {look.count(len(scores[0].losses), 'labeled image')} from the collection. {verdict}")


def _get_scores(own: OwnModel, dataset: collection.Place) -> list[CandidateScore]:
    """Return the candidates' scores on the user's collection. The list is empty without one, and while computing."""
    path = own.path
    directory = dataset.folder
    if path is None or directory is None:
        return []
    options = own.network_options

    def compute_scores(progress: viz.Progress) -> list[CandidateScore]:
        fits, _ = models.list_candidates(path, options.get("size"))
        if len(fits) == 1:
            return []
        return viz.score_candidates(
            models.build_candidates(fits),
            directory,
            options,
            within=dataset.within,
            report=lambda scored_count: progress(scored_count / len(fits), None),
        )

    identity = ("candidate scores", own.version, directory, ascii(options))
    try:
        return tasks.result(identity, compute_scores, "Ranking the candidates") or []
    except ValueError as error:
        st.info(look.plain(f"The candidates could not be ranked. {error}"))
        return []


def _list_fits(path: Path) -> tuple[list[str], str | None]:
    """Return the names of all candidates, and the one that needs no question, if any."""
    fits, default = models.list_candidates(path)
    return [fit.name for fit in fits], default


def _add_model(own: OwnModel) -> None:
    own_models = workspace.current().models
    for key in [key for key, other in own_models.items() if not other.ready]:
        del own_models[key]
    own_models[f"own-{secrets.token_hex(4)}"] = own


def _set_architecture(key: str, architecture: str) -> None:
    own_models = workspace.current().models
    own_models[key].architecture = architecture
    for old_key in [key for key, other in own_models.items() if other.path][:-MAX_CHECKPOINTS]:
        del own_models[old_key]
    view.put(model=key, model_untrained=None, **dict.fromkeys(model_picker.DEPENDENT))
