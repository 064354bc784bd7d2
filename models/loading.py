"""From a name or a path to a module."""

import copy
import difflib
import os
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import architectures, catalogue, fitting, lenet, published, reparametrization, vgg_features, weights
from .checkpoint import read_checkpoint
from .checkpoint_files import MAX_BYTES


def load(
    name: str | os.PathLike[str],
    progress: weights.Progress | None = None,
    trained: bool = True,
    architecture: str | None = None,
    classifier: bool = True,
) -> nn.Module:
    """A network in evaluation mode, with its preprocessing and class names in `pretrained_cfg`.

    `name` is from the catalogue or timm, or a checkpoint's path, for which `architecture` settles any doubt. Weights
    are downloaded once, and `progress(bytes so far, bytes in all)` follows that; `DownloadError` means that they are
    neither cached nor reachable. Without `trained`, they are the seeded ones that training would start from.

    With `classifier=False`, a VGG from the catalogue ends at `pool5`, and only its convolutions are downloaded.
    """
    if not classifier:
        if not catalogue.has_optional_classifier(str(name)) or not trained:
            raise ValueError(f"`classifier=False` needs a trained vgg16 or vgg19, not {name!r} with {trained=}.")
        return _load_vgg_features(str(catalogue.source(str(name))), progress)
    if not (isinstance(name, str) and catalogue.is_known(name)):
        if not Path(name).expanduser().exists():
            raise ValueError(f"There is no model or file named {str(name)!r}. {_suggestion(str(name))}")
        model = fitting.get_only_fit(fitting.fits(read_checkpoint(name), architecture)).build()
        return model if trained else untrained(model)
    if (source := catalogue.source(name)) is None:
        with architectures.seeded():
            model = lenet.load() if trained else lenet.LeNet5()
    else:
        model = _pretrained(source, name in catalogue.CATALOGUE, progress) if trained else _fresh(source)
    return model if trained else _calibrated(model)


def untrained(model: nn.Module) -> nn.Module:
    """A copy of any module, as training would start it."""
    # weight_norm, spectral_norm and pruning keep a non-leaf `weight` attribute, which `deepcopy` rejects.
    attributes = [value for module in model.modules() for value in vars(module).values()]
    detached = {id(value): value.detach().clone() for value in attributes if isinstance(value, Tensor)}
    model = copy.deepcopy(model, detached)
    with architectures.seeded(), torch.no_grad():
        for module in model.modules():
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()  # type: ignore[operator]
            else:
                for parameter in module.parameters(recurse=False):  # such as a class token
                    parameter.normal_(0, 0.02)
        for module in model.modules():
            reparametrization.reset_source_parameters(module)
    return _calibrated(model.eval())


def blank(name: str) -> nn.Module:
    """A catalogue's network with zeros for weights: quick to make, and as slow to run as the real one."""
    source = catalogue.source(name)
    model = lenet.load() if source is None else _outline(source).to_empty(device="cpu")
    for tensor in model.state_dict().values():
        tensor.zero_()
    return model


def _suggestion(name: str) -> str:
    import timm

    close = difflib.get_close_matches(name, [*catalogue.CATALOGUE, *timm.list_models()], 4)
    return (
        f"Did you mean {' or '.join(dict.fromkeys(close))}?"
        if close
        else f"Choose one of: {', '.join(catalogue.CATALOGUE)}."
    )


def _pretrained(source: str, listed: bool, progress: weights.Progress | None) -> nn.Module:
    model: Any = _outline(source)
    _validate_weight_size(model, source)
    state = weights.fetch(source, progress)
    if listed or _is_vgg(source):
        # The meta device skips random initialization. These networks have no buffer that their file lacks.
        model.load_state_dict(_torchvision_vgg(state) if _is_vgg(source) else state, assign=True)
        return model.float()
    with architectures.seeded():  # timm's checkpoint filter converts older key layouts, such as Swin's and BEiT's.
        model = architectures.build(source, pretrained=True, pretrained_cfg_overlay={"state_dict": state})
    del model.pretrained_cfg["state_dict"]
    return _described(model, source).float()


def _load_vgg_features(source: str, progress: weights.Progress | None) -> nn.Module:
    complete: Any = _outline(source)
    model: Any = nn.Sequential(OrderedDict(features=complete.features))
    model.load_state_dict(vgg_features.fetch_features(source, progress), assign=True)
    model.pretrained_cfg = complete.pretrained_cfg
    return model.float().eval()


def _outline(source: str) -> nn.Module:
    return _described(architectures.outline(_layout(source)), source)


def _fresh(source: str) -> nn.Module:
    _validate_weight_size(_outline(source), source)
    with architectures.seeded():
        return _described(architectures.build(_layout(source)), source)


def _validate_weight_size(model: nn.Module, source: str) -> None:
    if (size := sum(parameter.nbytes for parameter in model.parameters())) > MAX_BYTES:
        raise ValueError(f"{source} has {size / 1e9:.1f} GB of weights, and the limit is 2 GB. Choose a smaller one.")


def _is_vgg(source: str) -> bool:
    return source.startswith("vgg")


def _layout(source: str) -> str:
    return weights.TORCHVISION + source.partition(".")[0] if _is_vgg(source) else source


def _described(model: Any, source: str) -> nn.Module:
    architecture, _, tag = source.partition(".")
    config = published.get_config(architecture, tag)
    config["label_names"] = published.get_label_names(config)
    if published.is_embedding(config):
        config["head"] = "embedding"
        if config["num_classes"] == 1000:
            model.reset_classifier(0)
    if _is_vgg(source):
        model.pretrained_cfg = config
    else:
        model.pretrained_cfg.update(config)
    return model


def _torchvision_vgg(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """timm stores fc6 and fc7 as convolutions; as linear layers they are faster, and named as in tutorials."""
    heads = {"pre_logits.fc1": "classifier.0", "pre_logits.fc2": "classifier.3", "head.fc": "classifier.6"}
    converted = {}
    for key, value in state.items():
        module, _, field = key.rpartition(".")
        flatten = module in heads and field == "weight"
        converted[f"{heads.get(module, module)}.{field}"] = value.flatten(1) if flatten else value
    return converted


@torch.no_grad()
def _calibrated(model: Any) -> nn.Module:
    """Batch norms take their statistics from clouds, as in a first step of training; else signals die or explode."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d) and module.affine]
    for norm in norms:
        norm.weight.fill_(1)  # timm starts a residual branch switched off, which would leave its maps empty
        norm.momentum, norm.training = None, True
    if norms and (shape := getattr(model, "pretrained_cfg", {}).get("input_size")):
        channels, *size = shape
        random = torch.Generator().manual_seed(0)
        layers = [
            F.interpolate(torch.randn(2, channels, n, n, generator=random), size, mode="bilinear") for n in (4, 16, 64)
        ]
        model(torch.stack(layers).sum(0))
    for norm in norms:
        norm.momentum = 0.1
    return model.eval()
