import itertools

import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE, trustworthiness
from torch.testing import assert_close

import viz
from viz.gallery import embedding

DIGITS = load_digits()
FEATURES, LABELS = torch.tensor(DIGITS.data).float(), torch.tensor(DIGITS.target)


def test_pca_and_its_placement_equal_the_singular_vectors():
    known, new = FEATURES[:300], FEATURES[300]
    axes = torch.linalg.svd(known - known.mean(0), full_matrices=False).Vh[:2].T
    points = viz.embed(known, "pca")
    axes = axes * (points[0] / ((known[0] - known.mean(0)) @ axes)).sign()
    assert_close(points, (known - known.mean(0)) @ axes, atol=0.02, rtol=0)
    assert_close(viz.place(known, points, new, "pca"), (new - known.mean(0)) @ axes, atol=0.02, rtol=0)


@pytest.mark.parametrize("fft_from", [10**6, pytest.param(0, marks=pytest.mark.slow)])
def test_tsne_is_as_trustworthy_as_scikit_learns_and_places_new_points(fft_from, monkeypatch):
    monkeypatch.setattr(embedding, "FFT_FROM", fft_from)
    known, shares = torch.nn.functional.normalize(FEATURES[:400]), []
    points = viz.embed(known, progress=lambda share, _: shares.append(share))
    assert (
        trustworthiness(known, points)
        > trustworthiness(known, TSNE(random_state=0).fit_transform(known.numpy())) - 0.003
    )
    assert shares == sorted(shares) and shares[-1] == pytest.approx(1)
    placed = torch.stack([viz.place(known, points, new) for new in FEATURES[400:500]])
    on_the_map, in_truth = (torch.cdist(*pair).argmin(1) for pair in ((placed, points), (FEATURES[400:500], known)))
    assert (LABELS[on_the_map] == LABELS[in_truth]).float().mean() > 0.9


def test_a_seed_repeats_and_copies_do_no_harm():
    features = FEATURES[:12].repeat(4, 1) * 1e-5
    assert torch.equal(viz.embed(features), viz.embed(features)) and viz.embed(features).isfinite().all()
    assert not viz.embed(torch.ones(9, 4)).any()


@pytest.mark.parametrize("seed", range(3))
def test_the_grid_is_the_best_arrangement(seed):
    points = torch.rand(6, 2, generator=torch.Generator().manual_seed(seed))
    points = (points - points.amin(0)) / (points.amax(0) - points.amin(0))
    cells = torch.tensor([[x, y] for y in (1, 0) for x in (0, 0.5, 1)])
    best = min(itertools.permutations(range(6)), key=lambda order: (points[list(order)] - cells).square().sum())
    assert viz.grid_layout(points).flatten().tolist() == list(best)


@pytest.mark.parametrize("features", [torch.zeros(0, 3), torch.zeros(4), torch.full((4, 2), torch.nan)])
def test_bad_features_are_refused(features):
    with pytest.raises(ValueError, match="finite numbers"):
        viz.embed(features)
