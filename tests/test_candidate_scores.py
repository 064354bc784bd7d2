import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

import models
import viz
from viz.gallery.candidate_scores import score_candidates, score_logits, select_candidate


def create_logits(labels, error_count):
    predictions = torch.cat([(labels[:error_count] + 1) % 4, labels[error_count:]])
    return 3 * F.one_hot(predictions, 4).float()


@pytest.mark.parametrize(
    ("image_count", "error_counts", "default", "expected"),
    [
        (100, (5, 30, 60), None, "a"),
        (100, (5, 7, 60), None, None),
        (100, (5, 7, 60), "b", "b"),
        (100, (5, 7, 60), "c", None),
        (100, (5, 30, 60), "c", "a"),
        (4, (0, 3, 4), None, None),
    ],
)
def test_a_candidate_is_selected_only_on_clear_evidence(image_count, error_counts, default, expected):
    labels = torch.arange(image_count) % 4
    scores = [
        score_logits(name, create_logits(labels, count), labels)
        for name, count in zip("abc", error_counts, strict=True)
    ]
    assert [score.accuracy for score in scores] == pytest.approx([1 - count / image_count for count in error_counts])
    assert select_candidate(scores, default) == expected


def test_larger_logits_are_no_evidence():
    labels = torch.arange(100) % 4
    logits = create_logits(labels, 2) / 8
    first, second = (score_logits(name, scale * logits, labels) for name, scale in (("a", 1), ("b", 8)))
    assert first.cross_entropy == pytest.approx(second.cross_entropy)
    assert select_candidate([first, second]) is None


@pytest.mark.parametrize("seed", range(20))
def test_candidates_of_equal_quality_are_not_told_apart(seed):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(100) % 4
    logits = F.one_hot(labels) + torch.randn(2, 100, 4, generator=generator)
    assert select_candidate([score_logits(name, logits[index], labels) for index, name in enumerate("ab")]) is None


@torch.no_grad()
def save_head_without_activation(tmp_path):
    """Return the paths of a checkpoint and of 60 images that it classifies correctly."""
    module = timm.create_model("test_resnet").eval()
    module.fc = nn.Identity()
    images = (torch.rand(60, 3, 1, 1) * 255).round().div(255).expand(-1, -1, 32, 32)
    features = module(2 * images - 1)
    # The head's classes depend on the negative half of the hidden layer, which every activation distorts.
    module.fc = nn.Sequential(nn.Linear(96, 8), nn.Dropout(), nn.Linear(8, 3)).eval()
    module.fc[0].weight.div_(module.fc[0](features).std(0)[:, None] / 10)
    module.fc[0].bias.sub_(module.fc[0](features).mean(0) + 20)
    module.fc[2].bias.sub_(module.fc(features).mean(0))
    for index, (image, label) in enumerate(zip(images, module.fc(features).argmax(1), strict=True)):
        (directory := tmp_path / "images" / "abc"[label]).mkdir(parents=True, exist_ok=True)
        (directory / f"{index}.png").write_bytes(viz.encode(image))
    metadata = {"classes": list("abc"), "arch": "test_resnet", "img_size": 32}
    torch.save({"model": module.state_dict(), **metadata}, tmp_path / "model.pt")
    return tmp_path / "model.pt", tmp_path / "images"


def test_labeled_images_select_the_head_that_was_saved(tmp_path):
    path, directory = save_head_without_activation(tmp_path)
    fits = models.fits(models.read_checkpoint(path))
    scores = score_candidates(models.build_candidates(fits), directory)
    assert (len(scores), scores[0].accuracy, len(scores[0].losses)) == (6, 1, 60)
    assert select_candidate(scores) == "test_resnet+no_activation"
    assert score_candidates(models.build_candidates(fits), directory / "a", {"labels": list("xyz")}) == []


@pytest.mark.slow
def test_a_small_input_size_adds_the_stems_that_leave_no_trace(tmp_path):
    torch.save(torchvision.models.resnet18(num_classes=3).state_dict(), path := tmp_path / "model.pt")
    assert [fit.name for fit in models.list_candidates(path)[0]] == ["torchvision/resnet18"]
    fits, default = models.list_candidates(path, 32)
    assert default == "torchvision/resnet18" and f"{default}+no_maxpool" in [fit.name for fit in fits]
