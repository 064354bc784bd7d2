"""What a network's output means, and how class scores become probabilities."""

import math
from typing import Literal, get_args

import torch
from torch import Tensor, fx, nn

from . import ops
from .record import OUTPUT, Recording, find_ancestors

# "softmax": one class of many. "sigmoid": each class independently. "binary": one logit for the second of two classes.
Head = Literal["softmax", "sigmoid", "binary", "embedding", "regression", "segmentation"]
CLASSIFIER_HEADS = ("softmax", "sigmoid", "binary")
NO_CLASS_REASONS = {
    "embedding": "This network is a backbone: its output is an embedding, since no classifier computes it.",
    "regression": "This network is a regression model: its outputs are values.",
    "segmentation": "This network's output is a map with scores for each position, as in segmentation.",
}

RESHAPING_OPS = {
    "squeeze", "unsqueeze", "flatten", "view", "reshape", "contiguous", "clone", "float", "to", "getitem", "dropout",
}  # fmt: skip
CLOSING_OPS = {"softmax": "softmax", "log_softmax": "softmax", "sigmoid": "sigmoid", "log_sigmoid": "sigmoid"}
PROJECTION_OPS = {"linear", "matmul", "mm", "addmm", "bmm", "einsum", "conv1d", "conv2d", "conv_transpose2d"}
# Class scores stay class scores under these.
SCORE_PRESERVING_OPS = {
    *RESHAPING_OPS, *CLOSING_OPS, "log", "exp", "part", "permute", "transpose", "sum", "max", "amax", "logsumexp",
    "add", "sub", "mul", "div", "neg", "stack", "cat", "clamp", "interpolate",
}  # fmt: skip
# timm stores the projection of a CLIP image encoder as a classifier. None of its label sets has one of these sizes.
CLIP_EMBEDDING_SIZES = (384, 512, 640, 768, 1024, 1152, 1280)


def get_vector_length(node: fx.Node) -> int | None:
    """Return the number of values for one image if they lie along one dimension, and otherwise None."""
    shape = node.meta["shape"]
    return math.prod(shape) if sum(length > 1 for length in shape) <= 1 else None


def find_logits(output: fx.Node) -> tuple[fx.Node, str | None]:
    """Return the node before any closing reshape, softmax or sigmoid, and which of the last two it was."""
    logits = output
    activation = None
    node = output
    while len(node.all_input_nodes) == 1:
        source = node.all_input_nodes[0]
        op = node.meta["op"]
        if source.meta["shape"] is None or math.prod(source.meta["shape"]) != math.prod(output.meta["shape"]):
            break
        if op in CLOSING_OPS:
            logits = source
            activation = CLOSING_OPS[op]
        elif op in RESHAPING_OPS:
            if logits is node and len(node.meta["shape"]) < 2:  # It removed the batch dimension.
                logits = source
        elif op not in ("log", "exp"):
            break
        node = source
    return logits, activation


def is_class_scores(output: fx.Node) -> bool:
    """Return whether `output` is a vector that a linear or convolutional classifier computes."""
    return get_vector_length(output) is not None and _is_projection(output)


def select_head(requested: str | None, module: nn.Module, output: fx.Node, label_count: int) -> Head:
    """Return the `requested` head if it fits `output`, or else the one that the graph and `module` indicate."""
    length = get_vector_length(output)
    if requested is None:
        return _infer_head(module, output, label_count)
    if requested not in get_args(Head):
        raise ValueError(f"`head` is {requested!r}. Give one of: {', '.join(get_args(Head))}.")
    if requested in CLASSIFIER_HEADS and length is None:
        raise ValueError(f"`head` is {requested!r}, but the output's shape {output.meta['shape']} is not (N, classes).")
    if (requested == "binary" and length != 1) or (requested == "softmax" and length == 1):
        raise ValueError(
            f'`head` is {requested!r}. Give "sigmoid", or "binary" for one logit and "softmax" for several.'
        )
    return requested  # type: ignore[return-value]


def attach_head(recording: Recording, head: Head, class_count: int, is_distribution: bool) -> None:
    """Make the output of a classifier logits of shape (N, classes).

    `is_distribution` says that the module returns probabilities without ending in a softmax, as an ensemble does.
    """
    if OUTPUT not in recording.nodes or head not in CLASSIFIER_HEADS:
        return
    logits = find_logits(recording.nodes[OUTPUT])[0]
    steps: list[tuple[fx.node.Target, tuple[int, ...]]] = []
    if is_distribution:
        steps.append((_compute_log_probabilities, ()))
    if head == "binary":
        steps.append((_expand_binary_logit, ()))
    elif logits.meta["shape"][1:] != (class_count,):
        steps.append((Tensor.reshape, (-1, class_count)))
    for function, arguments in steps:
        logits = recording.graph.call_function(function, (logits, *arguments))  # type: ignore[arg-type]
        logits.meta.update(key=OUTPUT, op="head", scope=(), shape=None)
    recording.nodes[OUTPUT] = logits


def is_averaged_distribution(output: fx.Node, values: Tensor) -> bool:
    """Return whether `values`, computed by `output`, are probabilities that no closing softmax accounts for."""
    is_normalized = values.numel() > 1 and bool((values >= 0).all()) and abs(float(values.sum()) - 1) < 1e-4
    return is_normalized and find_logits(output)[1] is None


def probabilities(logits: Tensor, head: Head) -> Tensor:
    return logits.float().softmax(-1) if head == "softmax" else logits.float().sigmoid()


def _infer_head(module: nn.Module, output: fx.Node, label_count: int) -> Head:
    length = get_vector_length(output)
    if length is None:
        is_map = len(output.meta["shape"]) == 4 and _is_projection(output, allow_relu=False)
        return "segmentation" if is_map else "embedding"
    activation = find_logits(output)[1]
    if length == 1:
        return "binary" if label_count == 2 else "sigmoid"
    is_declared = label_count == length or getattr(module, "num_classes", None) == length
    if _is_timm_backbone(module, length) and label_count != length:
        return "embedding"
    has_learned_features = any(node.meta["op"] in PROJECTION_OPS for node in find_ancestors(output))
    if activation or is_declared or _is_projection(output) or not has_learned_features:
        return "sigmoid" if activation == "sigmoid" else "softmax"
    return "embedding"


def _is_timm_backbone(module: nn.Module, length: int) -> bool:
    config = getattr(module, "pretrained_cfg", {})
    if length in CLIP_EMBEDDING_SIZES and "architecture" in config and config.get("num_classes") == length:
        return True
    feature_counts = (getattr(module, "num_features", None), getattr(module, "head_hidden_size", None))
    return getattr(module, "num_classes", None) == 0 and length in feature_counts


def _is_projection(output: fx.Node, allow_relu: bool = True) -> bool:
    """Return whether every path into `output` comes from a learned projection, through no norm or activation."""
    pending = [output]
    visited = {output}
    while pending:
        node = pending.pop()
        op = node.meta["op"]
        if op in PROJECTION_OPS or (allow_relu and _is_rectified_pointwise_convolution(node)):
            continue
        is_preserving = op in SCORE_PRESERVING_OPS or ops.kind(op) == "pooling"
        if not is_preserving:
            return False
        sources = set(node.all_input_nodes) - visited
        visited |= sources
        pending += sources
    return True


def _is_rectified_pointwise_convolution(node: fx.Node) -> bool:
    """SqueezeNet and Network in Network pool the ReLU of a 1 × 1 convolution into class scores."""
    if node.meta["op"] != "relu" or (source := node.all_input_nodes[0]).meta["op"] != "conv2d":
        return False
    weight = source.kwargs["weight"]
    is_pooled = all(ops.kind(user.meta["op"]) == "pooling" for user in node.users)
    return is_pooled and isinstance(weight, Tensor) and weight.shape[2:] == (1, 1)


def _compute_log_probabilities(values: Tensor) -> Tensor:
    return values.float().clamp(min=1e-30).log()


def _expand_binary_logit(logit: Tensor) -> Tensor:
    """sigmoid(-z) = 1 - sigmoid(z)"""
    column = logit.reshape(-1, 1)
    return torch.cat([-column, column], 1)
