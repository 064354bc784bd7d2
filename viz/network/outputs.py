"""Which of the tensors that a module returns is its main output."""

import math
import re
from collections.abc import Callable

from torch import fx

from . import heads
from .record import Recording, find_ancestors

LOGIT_NAME = re.compile(r"(?i)((cls|class|main)_?)?logits?")
MAIN_NAME = re.compile(r"(?i)out|outputs?|pooler_output|x_norm_clstoken|image_embeds")
AUXILIARY_NAME = re.compile(r"(?i)aux|loss|attention|attn")
BOX_NAME = re.compile(r"(?i)box(es)?$")
FEATURE_NAME = re.compile(r"(?i)feat|emb|proj|hidden|latent")


def select_output(recording: Recording, requested: int | str | None, label_count: int) -> str:
    """Return the key in `recording.outputs` of the `requested` output, or of the only one that the evidence leaves."""
    outputs = recording.outputs
    if any(map(BOX_NAME.search, outputs)) and not any(
        len(node.meta["shape"]) == 2 and heads.is_class_scores(node)
        for name, node in outputs.items()
        if not BOX_NAME.search(name)
    ):
        raise ValueError(
            "The module is an object detector: it returns boxes, not one score per class. Detection is not supported. "
            "Pass its backbone to look at filters and activations."
        )
    if requested is not None:
        if str(requested) in outputs:
            return str(requested)
        if isinstance(requested, int) and -len(outputs) <= requested < len(outputs):
            return list(outputs)[requested]
        raise ValueError(f"`output` is {requested!r}, but the module returns {_describe_outputs(outputs)}.")

    candidates = dict(outputs)

    def prefer(predicate: Callable[[str, fx.Node], object]) -> None:
        nonlocal candidates
        candidates = {name: node for name, node in candidates.items() if predicate(name, node)} or candidates

    prefer(lambda name, node: LOGIT_NAME.fullmatch(name.rpartition(".")[2]))
    prefer(lambda name, node: not AUXILIARY_NAME.search(name) and not BOX_NAME.search(name))
    prefer(lambda name, node: heads.get_vector_length(node) == label_count)
    prefer(lambda name, node: heads.is_class_scores(node) and not is_embedding_name(name))
    prefer(lambda name, node: MAIN_NAME.fullmatch(name.rpartition(".")[2]))
    # Logits, their softmax and their aliases are one output.
    candidates = dict({heads.find_logits(node)[0]: (name, node) for name, node in candidates.items()}.values())
    prefer(lambda name, node: not _is_rescaled_scores(node, set(candidates.values())))
    prefer(lambda name, node: not any(_is_feature_of(node, other) for other in candidates.values()))
    if len(candidates) > 1:
        raise ValueError(
            f"The module returns several tensors that may be its main output: {_describe_outputs(candidates)}. "
            "Select one with `output=` (--model-output on the command line)."
        )
    return next(iter(candidates))


def is_embedding_name(key: str) -> bool:
    """Return whether an output's key, such as "image_embeds", says that it holds no class scores."""
    name = key.rpartition(".")[2]
    return bool(FEATURE_NAME.search(name)) and not re.search(r"(?i)logit|score|pred|prob", name)


def _is_feature_of(node: fx.Node, other: fx.Node) -> bool:
    """Return whether `other` is computed from `node`. Scores that a decoder expands are not mere features."""
    if node is other or node not in find_ancestors(other):
        return False
    return not heads.is_class_scores(node) or math.prod(node.meta["shape"]) >= math.prod(other.meta["shape"])


def _is_rescaled_scores(node: fx.Node, candidates: set[fx.Node]) -> bool:
    """Return whether `node` is computed from other class scores alone, without weights, as by a temperature."""
    while len(node.all_input_nodes) == 1 and node.meta["op"] not in heads.PROJECTION_OPS:
        node = node.all_input_nodes[0]
        if node in candidates:
            return heads.is_class_scores(node)
    return False


def _describe_outputs(outputs: dict[str, fx.Node]) -> str:
    return ", ".join(f"{name or 'one tensor'} of shape {node.meta['shape']}" for name, node in outputs.items())
