"""Using labeled images to tell apart networks that take the same weights."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from ..network.network import Network
from ..network.normalization import Normalize
from .labeled_sample import sample_labeled_images

SAMPLE_SIZE = 100
BATCH_SIZE = 10
MIN_Z_SCORE = 3.0  # Of a paired difference that counts as evidence; about p = 0.001.
MIN_LOSS_DIFFERENCE = 0.05  # In nats per image.
MIN_LOSS_SAMPLE_SIZE = 20  # Below this, the mean difference in loss is far from normally distributed.
LOGIT_SCALES = 2 ** torch.linspace(-8, 8, 65)

Candidate = tuple[str, nn.Module, nn.Module]  # (name, backbone, head), as `models.build_candidates` yields them.


@dataclass(frozen=True, eq=False)
class CandidateScore:
    name: str
    is_correct: Tensor = field(repr=False)  # (N,) bool
    losses: Tensor = field(repr=False)  # (N,) cross-entropy at the logit scale that minimizes its mean.

    @property
    def accuracy(self) -> float:
        return float(self.is_correct.float().mean())

    @property
    def cross_entropy(self) -> float:
        return float(self.losses.mean())


@torch.no_grad()
def score_candidates(
    candidates: Iterable[Candidate],
    directory: str | os.PathLike[str],
    network_options: Mapping[str, Any] | None = None,
    count: int = SAMPLE_SIZE,
    within: Path | None = None,
    report: Callable[[float], object] = lambda _: None,
) -> list[CandidateScore]:
    """Score each candidate on up to `count` labeled images from `directory`, and return the scores, best first.

    The list is empty if no label names a class. A candidate that `Network(**network_options)` rejects is left out.
    `report` receives the number of candidates scored so far, with a fraction for the current one.
    """
    scores = []
    loaders: list[Callable[[], Image.Image]] = []
    labels: list[int] = []
    scored_backbone = None
    for index, (name, backbone, head) in enumerate(candidates):
        if backbone is not scored_backbone:
            module: Any = nn.Sequential(backbone, head)
            module.pretrained_cfg = getattr(backbone, "pretrained_cfg", {})
            try:
                net = Network(module, **network_options or {})
            except ValueError:
                continue
            if not loaders and net.labels:
                loaders, labels = sample_labeled_images(net, directory, count, within)
            if not loaders:
                return []
            normalize = Normalize(net.preprocessing, net.device)
            backbone.to(net.device)
            batch_features = []
            for start in range(0, len(loaders), BATCH_SIZE):
                report(index + start / len(loaders))
                batch = torch.stack([net.prepare(load()) for load in loaders[start : start + BATCH_SIZE]])
                batch_features.append(backbone(normalize(batch.to(net.device))))
            features = torch.cat(batch_features)
            scored_backbone = backbone
        scores.append(score_logits(name, head.to(net.device)(features).cpu(), torch.tensor(labels)))
    return sorted(scores, key=lambda score: (-score.accuracy, score.cross_entropy))


def score_logits(name: str, logits: Tensor, labels: Tensor) -> CandidateScore:
    """Score `logits` (N, classes). The loss is scale-invariant, or a wrong head with larger logits would win."""
    if logits.shape[1] == 1:
        logits = F.pad(logits, (1, 0))
    losses = torch.stack([F.cross_entropy(scale * logits, labels, reduction="none") for scale in LOGIT_SCALES])
    return CandidateScore(name, logits.argmax(1) == labels, losses[losses.mean(1).argmin()])


def select_candidate(scores: Sequence[CandidateScore], default: str | None = None) -> str | None:
    """Return the one candidate that no other clearly beats, `default` if it is among several such, and else None."""
    names = [score.name for score in scores if not any(_is_clearly_better(other, score) for other in scores)]
    if not scores or default in names:
        return default
    return names[0] if len(names) == 1 else None


def _is_clearly_better(first: CandidateScore, second: CandidateScore) -> bool:
    """Apply McNemar's test to the predictions, and a paired test to the losses."""
    win_count = int((first.is_correct & ~second.is_correct).sum())
    defeat_count = int((second.is_correct & ~first.is_correct).sum())
    if win_count <= defeat_count:
        return False
    if win_count - defeat_count >= MIN_Z_SCORE * math.sqrt(win_count + defeat_count):
        return True
    differences = second.losses - first.losses
    if len(differences) < MIN_LOSS_SAMPLE_SIZE:
        return False
    standard_error = float(differences.std()) / math.sqrt(len(differences))
    return float(differences.mean()) >= max(MIN_Z_SCORE * standard_error, MIN_LOSS_DIFFERENCE)
