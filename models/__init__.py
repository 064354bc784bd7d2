"""Where networks come from: the catalogue, timm, the user's checkpoints and the user's code."""

from .catalogue import CATALOGUE, Entry, has_optional_classifier, is_cached, is_known, title
from .checkpoint import Checkpoint, read_checkpoint
from .fit import Fit, build_candidates
from .fitting import AmbiguousCheckpoint, fits, list_candidates
from .functions import load_function
from .loading import blank, load, untrained
from .names import read_names
from .vgg_features import is_feature_layer
from .weights import DownloadError

__all__ = [
    "CATALOGUE", "AmbiguousCheckpoint", "Checkpoint", "DownloadError", "Entry", "Fit", "blank", "build_candidates",
    "fits", "has_optional_classifier", "is_cached", "is_feature_layer", "is_known", "list_candidates", "load",
    "load_function", "read_checkpoint", "read_names", "title", "untrained",
]  # fmt: skip
