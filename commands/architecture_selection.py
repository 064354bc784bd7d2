"""Selecting among a checkpoint's candidate architectures by their accuracy on a labeled directory."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .libraries import models, viz
from .messages import print_message


def select_architecture(
    checkpoint_path: Path,
    directory: Path,
    network_options: Mapping[str, Any],
    test_default: bool,
    progress: viz.Progress,
) -> str | None:
    """Return the candidate that the labeled images in `directory` clearly favor, or None to leave it to `models.load`.

    A checkpoint that needs no question is compared with its alternatives only if `test_default` is set.
    """
    fits, default = models.list_candidates(checkpoint_path, network_options.get("size"))
    if len(fits) == 1 or (default and not test_default):
        return default
    scores = viz.score_candidates(
        models.build_candidates(fits),
        directory,
        network_options,
        report=lambda scored_count: progress(scored_count / len(fits), None),
    )
    selected = viz.select_candidate(scores, default)
    if scores and (selected is None or selected != default):
        accuracies = ", ".join(f"{score.name} {score.accuracy:.1%}" for score in scores)
        print_message(f"accuracy on {len(scores[0].losses)} labeled images: {accuracies}")
        if selected is None:
            raise ValueError("Several architectures fit the weights and the images. Select one with --architecture.")
        print_message(f"using --architecture {selected}; give that option to other commands")
    return selected
