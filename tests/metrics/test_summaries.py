"""Leaves keep their rows' moments, and a summary's answers are within its allowance."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from dsil.kernels.splitting import split
from dsil.metrics.frames import Frame
from dsil.metrics.leaves import Leaves
from dsil.metrics.summaries import Reader, Summary, probes_among

FORMS = {"narrow": (5, np.asarray), "wide": (120, np.asarray), "sparse": (300, sparse.csr_array)}


def test_outliers_and_lumps_get_pieces_of_their_own():
    points = np.random.default_rng(0).normal(size=(5000, 20)).astype("f4")
    points[[7, 4000]] *= 1e6
    points[100:600] = points[100] + 5
    pieces = split(points, np.ones(5000), np.zeros(5000), 16)
    assert np.bincount(pieces)[pieces[[7, 4000, 100]]].tolist() == [1, 1, 500]


def test_the_worst_piece_is_always_split_first():
    for seed in range(20):  # tails on many axes, so that the core is cut again and again
        random, points = np.random.default_rng(seed), np.zeros((4000, 32), "f4")
        points[np.arange(4000), random.integers(0, 32, 4000)] = random.standard_cauchy(4000)
        assert np.bincount(split(points, np.ones(4000), np.zeros(4000), 512)).max() < 1000


@pytest.mark.parametrize("value", [1.0, 1e30, np.inf, np.nan])
def test_splitting_ends_whatever_the_values(value):
    points = np.ones((100, 3), "f4")
    points[::7] = value
    pieces = split(points, np.geomspace(1, 1e60, 100), np.ones(100), 50)
    assert np.bincount(pieces).all()


@given(st.integers(0, 2**32), st.sampled_from(list(FORMS)), st.integers(2, 60), st.integers(1, 3))
def test_the_mean_distance_lies_between_the_bounds_of_merged_leaves(seed, form, most, parts):
    random, (d, container) = np.random.default_rng(seed), FORMS[form]
    X = random.standard_t(2, (200, d)) * (random.random((200, d)) < 5 / d)
    weights, values = random.integers(1, 100, 200).astype(float), container(X)
    frame = Frame.of(values[:30], 63)
    rows = np.array_split(np.arange(200), parts)
    leaves = Leaves.joined([Leaves.of(frame, values[i], weights[i], 40) for i in rows]).merged(most)
    upper, slack, rounding, _ = Reader.of(leaves).terms(frame.points(values))
    exact = cdist(X, X) @ weights / weights.sum() / frame.unit
    assert len(leaves) <= most
    assert (exact <= upper + rounding).all()
    assert (exact >= upper - slack * 1.02 - rounding).all()


@pytest.mark.parametrize("form", FORMS)
def test_a_summary_is_right_where_it_is_sure_even_of_rows_unlike_its_probes(form):
    random, (d, container) = np.random.default_rng(1), FORMS[form]
    X = random.normal(size=(4000, 4)) @ np.eye(4, d) + 1e4 * np.eye(1, d)
    others = [X[:300] * [1, 0, 0, 0, *[0] * (d - 4)] + s * np.eye(1, d, 4) for s in (0, 2, 1e30)]
    asking = np.vstack([X[:800], *others])
    exact, values = cdist(asking, X).mean(axis=1), container(asking)
    fine = Leaves.of(Frame.of(values[:256], 63), container(X), np.ones(len(X)), 500)
    probes = probes_among(fine, values[:500])
    summary = Summary.of(fine, len(X), values[:500], values[probes], exact[probes], 2e-3)
    means, pairs = summary.means(values, np.arange(len(asking)))
    assert np.isfinite(means[:800]).mean() > 0.95
    assert np.nanmax(np.abs(means / exact - 1)[:800]) < 2e-3
    assert np.nanmax(np.abs(means / exact - 1)) < 4e-3
    assert pairs < len(asking) * len(X) / 4
