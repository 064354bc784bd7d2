"""Building an architecture of timm's or torchvision's by name, with the preprocessing that goes with it."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from . import published
from .weights import TORCHVISION

WITH_AUXILIARY_HEADS = ("torchvision/googlenet", "torchvision/inception_v3")
_seeding = threading.RLock()


def build(source: str, **options: Any) -> nn.Module:
    """With fresh weights, on torch's default device."""
    import timm  # takes seconds, and LeNet does without it
    import torchvision

    if source.startswith(TORCHVISION):
        if source in WITH_AUXILIARY_HEADS:
            options = {"init_weights": False, "transform_input": True} | options
        model = torchvision.models.get_model(source.removeprefix(TORCHVISION), **options)
        model.pretrained_cfg = published.get_config(source)
        return model.eval()
    if timm.models.is_model_in_modules(source, ["vision_transformer"]):
        with contextlib.suppress(TypeError):  # a few of them take only their own size
            return timm.create_model(source, dynamic_img_size=True, dynamic_img_pad=True, **options).eval()
    return timm.create_model(source, **options).eval()


def outline(source: str, **options: Any) -> nn.Module:
    """The modules and their shapes, in no memory."""
    try:
        with torch.device("meta"):
            return build(source, **options)
    except NotImplementedError:  # it works its widths out with tensors
        with seeded():
            return build(source, **options)


def get_classifier_options(source: str) -> dict[str, Any]:
    """Return the constructor options that give `source` exactly one classifier."""
    if source in WITH_AUXILIARY_HEADS:
        return {"aux_logits": False}
    return {"num_classes": 1000} if published.get_config(source).get("num_classes") == 0 else {}


@contextlib.contextmanager
def seeded() -> Iterator[None]:
    """Constructors draw from the global generator. It is put back afterwards."""
    with _seeding, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        yield


def ends(model: nn.Module) -> tuple[str, str]:
    """The paths of the first convolution and of the classifier."""
    config = getattr(model, "pretrained_cfg", {})
    weighted = [path for path, module in model.named_modules() if isinstance(module, nn.Conv2d | nn.Linear)]
    first, last = config.get("first_conv") or weighted[0], config.get("classifier") or weighted[-1]
    first, last = (path if isinstance(path, str) else path[0] for path in (first, last))
    return first if first in weighted else weighted[0], last if last in weighted else weighted[-1]
