import numpy as np
import pytest
import torch
from prdc import compute_prdc
from torch_fidelity import metric_fid, metric_kid

from sp_batik_jax.metrics import distances, neighbours, pairs


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that every test crosses block boundaries, and ends on a part-filled block."""
    monkeypatch.setattr(pairs, "BLOCK", 32)


def cloud(count, dimensions, seed, shift=0.0):
    """Like a network's features: correlated, not negative, and far from the origin."""
    mixing = np.random.default_rng(0).normal(size=(6, dimensions))
    random = np.random.default_rng(seed + 1)
    points = (random.normal(size=(count, 6)) + shift) @ mixing + random.normal(size=(count, dimensions))
    return (points + 2).clip(0).astype(np.float32)


def fid(a, b):
    return distances.frechet(distances.fit(a), distances.fit(b))


@pytest.mark.parametrize(("reals", "fakes", "dimensions"), [(40, 40, 128), (72, 40, 48), (72, 104, 48)])
@pytest.mark.parametrize("duplicates", [False, True])
def test_fid_equals_torch_fidelitys(reals, fakes, dimensions, duplicates):
    a, b = cloud(reals, dimensions, 0), cloud(fakes, dimensions, 1, shift=0.3)
    if duplicates:
        b[:30] = a[0]
    statistics = [metric_fid.fid_features_to_statistics(torch.tensor(x)) for x in (a, b)]
    (expected,) = metric_fid.fid_statistics_to_metric(*statistics, verbose=False).values()
    assert fid(a, b) == pytest.approx(expected, rel=1e-5)
    assert fid(b, a) == pytest.approx(expected, rel=1e-5)


def test_fid_by_hand():
    a = cloud(40, 128, 0)
    assert 0 <= fid(a, a) < 1e-6
    assert fid(a, a + 0.5) == pytest.approx(128 * 0.25, rel=1e-5)
    collapsed = np.repeat(a[:1], 40, axis=0)
    assert fid(a, collapsed) == pytest.approx(np.square(a.mean(0) - a[0]).sum() + a.var(0, ddof=1).sum(), rel=1e-5)


def their_kid(a, b, size, subsets):
    scores = metric_kid.kid_features_to_metric(
        torch.tensor(a).double(), torch.tensor(b).double(), kid_subset_size=size, kid_subsets=subsets, verbose=False
    )
    return scores[metric_kid.KEY_METRIC_KID_MEAN], scores[metric_kid.KEY_METRIC_KID_STD] / np.sqrt(subsets)


def test_kid_equals_torch_fidelitys_on_whole_sets():
    a, b = cloud(72, 48, 0), cloud(72, 48, 1, shift=0.3)
    assert distances.kernel(a, b) == pytest.approx(their_kid(a, b, 72, 1)[0], rel=1e-9)


def test_kid_of_unequal_sets_is_the_limit_of_torch_fidelitys_subsets():
    a, b = cloud(72, 48, 0), cloud(40, 48, 1, shift=1)
    mean, standard_error = their_kid(a, b, 40, 1000)
    assert abs(distances.kernel(a, b) - mean) < 4 * standard_error < 0.02 * mean


@pytest.mark.parametrize(("seed", "k"), [(0, 5), (1, 5), (2, 1), (3, 9)])
@pytest.mark.parametrize("duplicates", [False, True])
def test_the_other_four_equal_prdcs(seed, k, duplicates, monkeypatch):
    # Its eight jobs only cost time.
    monkeypatch.setattr("sklearn.metrics.pairwise.effective_n_jobs", lambda _: 1)
    a, b = cloud(72, 48, seed), cloud(40, 48, seed + 10, shift=0.5)
    if duplicates and k > 1:  # a ball of copies alone has radius zero, which prdc gets only to within rounding
        a[40:50], b[:12], b[33:] = a[:10], a[20:32], b[20:27]
    scores = neighbours.prdc(a, b, k)
    assert scores == pytest.approx(compute_prdc(a, b, k), abs=1e-12)
    assert 0 < scores["density"] != 1


def test_a_collapsed_generator_recalls_nothing():
    a = cloud(72, 48, 0)
    scores = neighbours.prdc(a, np.repeat(a[:1], 40, axis=0), 5)
    assert (scores["precision"], scores["recall"]) == (1, 0)


def test_nearest_finds_copies_at_exactly_zero():
    a, b = cloud(40, 48, 0), cloud(72, 48, 1)
    a[3] = b[70]
    expected = np.linalg.norm(a[:, None] - b, axis=-1)
    lengths, rows = neighbours.nearest(a, b)
    np.testing.assert_array_equal(rows, expected.argmin(axis=1))
    np.testing.assert_allclose(lengths, expected.min(axis=1), rtol=1e-6)
    assert lengths[3] == 0
