"""Euclidean sums by float, 8-bit and 16-bit products, on data that is built to hurt each."""

from unittest.mock import patch

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import dsil
from dsil.kernels import products, rounded, tiles
from dsil.kernels.vector import INTEGER_PRODUCTS
from dsil.metrics.base import Batch
from dsil.metrics.integers import FEWEST_ROWS, RoundedEuclidean
from dsil.metrics.tiled import TiledEuclidean
from dsil.metrics.transforms import Transform
from tests.helpers import assert_right, blobs, in_pieces

integer_products = pytest.mark.skipif(not INTEGER_PRODUCTS, reason="this CPU has none")


def batch(values, weights=None):
    weights = np.ones(len(values)) if weights is None else weights
    return Batch(values.astype("f4"), np.zeros(len(values), np.int32), weights)


def true_sums(rows, members):
    return cdist(rows.astype(float), members.values.astype(float)) @ members.weights


@pytest.mark.parametrize("d", [48, 64, 8192])
@pytest.mark.parametrize("members", [12, 512], ids=["differences", "products"])
def test_float32_duplicates_with_one_large_column(d, members):
    """Among duplicates no rounding averages out, and after a large term small ones are lost."""
    metric = TiledEuclidean(transform=Transform(np.float32))
    for seed in range(1 if d > 1000 else 12):
        random = np.random.default_rng(seed)
        points = random.normal(size=(515, 1)) * np.ones(d)
        points[:, 0] = random.normal(size=515) * 10 ** (4.2 if d > 1000 else 2.5 + seed / 8)
        rows, stacks = batch(points[3:]), batch(points[:3], np.bincount(np.arange(members) % 3))
        sums = metric.sums(rows, batch(points[np.arange(members) % 3]))[0][0]
        np.testing.assert_allclose(sums, true_sums(rows.values, stacks), rtol=6e-7)


@patch("dsil.metrics.tiled.SPARE_ADDERS", False)
def test_float64_products_are_summed_again_where_they_cancel():
    X = np.random.default_rng(0).normal(size=(1200, 30))
    X[:400] = X[0]
    members = Batch(X, np.zeros(1200, np.int32), np.ones(1200))
    sums = TiledEuclidean(transform=Transform()).sums(members, members)[0][0]
    np.testing.assert_allclose(sums[::9], true_sums(X[::9], members), rtol=1e-11)


@pytest.mark.parametrize(
    ("dtype", "low", "high", "d"),
    [
        ("u1", 0, 255, 33),
        ("i1", -128, 127, 18),
        ("?", 0, 1, 47),
        ("i8", 0, 255, 16),
        ("i8", -128, 128, 16),
        ("i2", -255, 255, 16),
        ("f8", 0, 255, 20),
    ],
)
def test_features_of_eight_bits_and_just_beyond(dtype, low, high, d):
    X, labels = blobs(500, d, 4, spread=0.4)
    X = np.rint((high + low) / 2 + X * (high - low) / 8).clip(low + 1, high - 1) + (X > 0) * (
        high < 2
    )
    X[0], X[1], X[2:30] = low, high, X[2]
    X = X.astype(dtype)
    if dtype == "f8":
        X[40, 3] = 7.5
    assert_right(dsil.silhouette(X, labels), X, labels)
    with in_pieces():
        assert_right(dsil.silhouette(X, labels), X, labels)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "medoid"},
        {"method": "centroid"},
        {"between": "mean"},
        {"scale": "standard"},
        {"sample_weight": np.arange(600) % 3 + 1},
    ],
    ids=lambda options: next(iter(options)),
)
def test_bytes_score_as_their_floats_do(options):
    X, labels = blobs(600, 20, 5, spread=0.5)
    X = (128 + 40 * X).clip(0, 255).astype("u1")
    with in_pieces():
        ours, floats = (dsil.silhouette(x, labels, **options) for x in (X, X + 0.5))
    np.testing.assert_allclose(ours.s, floats.s, rtol=0, atol=1e-12)


@pytest.mark.parametrize("d", [products.MOST_BYTES, products.MOST_BYTES + 1])
def test_the_widest_rows_of_bytes_do_not_overflow(d):
    X = np.array([[0], [3], [9], [250], [254], [255]], "u1").repeat(d, axis=1)
    labels = np.array([0, 0, 1, 0, 1, 1])
    assert_right(dsil.silhouette(X, labels), X, labels)


def hurt(kind, n, d, random):
    X = random.normal(size=(n, d)) / np.sqrt(1 + np.arange(d))
    if kind == "far offset":
        return X + 3000
    if kind == "tiny":
        return X * 2.0**-30
    if kind == "lattice":
        return random.integers(0, 3, (n, d)) * 0.1
    if kind == "equal columns":
        return X[:, :9].repeat(6, axis=1)[:, :d]
    if kind == "heavy tails":
        return X / random.uniform(size=(n, 1)) ** 0.4
    if kind == "outliers":
        X[:2] = np.array([[3e7], [-3e7]]) * X[0]
    if kind == "far rows":  # all their terms are equal, and round the same way
        X[-FEWEST_ROWS:] *= 1e9
    if kind == "some duplicates":
        X[: n // 40] = X[n // 40 :][: n // 40]
    if kind == "stacks":
        return X[:40].repeat(-(-n // 40), axis=0)[:n]
    if kind == "lumps":
        return X + 300 * (np.arange(n) // 256 % 2)[:, None]
    if kind == "spikes":
        X[np.arange(n), random.integers(0, d, n)] += 9
    return X


SERVED = ["plain", "far offset", "far rows", "tiny", "lattice", "heavy tails", "some duplicates"]
OTHERS = ["equal columns", "outliers", "stacks", "lumps", "spikes"]


@integer_products
@pytest.mark.parametrize("kind", SERVED + OTHERS)
def test_sixteen_bit_products_are_right_or_left_out(kind):
    random, metric = np.random.default_rng(0), RoundedEuclidean(transform=Transform(np.float32))
    X = hurt(kind, 21_000 + FEWEST_ROWS, 25, random)
    rows, members = batch(X[-FEWEST_ROWS:]), batch(X[:-FEWEST_ROWS])
    with patch.object(tiles, "pack", wraps=tiles.pack) as floats:
        sums = metric.sums(rows, members)[0][0]
    np.testing.assert_allclose(sums[::8], true_sums(rows.values[::8], members), rtol=3e-7)
    if kind in SERVED:
        assert sum(len(call.args[0]) for call in floats.call_args_list) < len(rows) / 8
    sums = metric.within(members)[0]
    np.testing.assert_allclose(sums[::150], true_sums(members.values[::150], members), rtol=3e-7)


@integer_products
def test_sixteen_bit_products_serve_both_sides_with_weights():
    random, metric = np.random.default_rng(0), RoundedEuclidean(transform=Transform(np.float32))
    left, right = (
        batch(hurt("plain", n, 20, random) + n % 2, random.uniform(2e6, 3e6, n))
        for n in (17_001, 19_000)
    )
    with patch.object(TiledEuclidean, "mutual") as floats:
        ours, theirs = metric.mutual(left, right)
    floats.assert_not_called()
    np.testing.assert_allclose(ours[::100], true_sums(left.values[::100], right), rtol=3e-7)
    np.testing.assert_allclose(theirs[::100], true_sums(right.values[::100], left), rtol=3e-7)


@integer_products
def test_the_variance_of_sixteen_bit_products_is_that_of_their_errors():
    random = np.random.default_rng(0)
    rows, members = (batch(random.normal(size=(n, 120))) for n in (512, 2048))
    frame = products.Frame.of(members.values)
    points = (
        rounded.encode(side.values, side.weights, np.arange(len(side)), frame, 1, random)
        for side in (rows, members)
    )
    sums, variances = rounded.sums(*points)[0]
    assert 0.7 < np.mean((sums - true_sums(rows.values, members)) ** 2 / variances) < 1.4
