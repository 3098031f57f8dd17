"""Gower's distance on mixed tables."""

import numpy as np
import pandas as pd
import pytest

import dsil
from tests import oracle
from tests.helpers import assert_right, blobs, in_pieces

W = [1, 0.5, 2, 3, 0, 1, 4, 1]


def mixed(n=150, gaps=0.0):
    """Return a table, its values as numbers, and labels."""
    X, labels = blobs(n, 8, 3)
    X[:, 0] += 1.7e12
    X[:, 1] = 2.5
    X[:, 2] = X[:, 2].round().clip(-1, 2) + 2
    X[:, 3] = (X[:, 3] * 4).round() % 20
    X[:, 4] = X[:, 4].round() % 3
    X[:, 5:] = X[:, 5:] > 0.5
    X[:, 1:][np.random.default_rng(0).random((n, 7)) < gaps] = np.nan
    codes = np.nan_to_num(X, nan=-1).astype(int)
    columns = {
        "time": X[:, 0],
        "rate": X[:, 1],
        "size": pd.Categorical.from_codes(codes[:, 2], list("tsmlxh"), ordered=True),
        "town": [None if code < 0 else f"town {code}" for code in codes[:, 3]],
        "plan": pd.Categorical.from_codes(codes[:, 4], list("abc")),
        "member": pd.array(X[:, 5], "boolean"),
        "cat": pd.array(X[:, 6], "boolean"),
        "dog": X[:, 7],
    }
    return pd.DataFrame(columns), X, labels


@pytest.mark.parametrize("gaps", [0, 0.15])
@pytest.mark.parametrize("asymmetric", [(), (6, 7)])
@pytest.mark.parametrize("w", [None, W])
def test_against_the_definition(gaps, asymmetric, w):
    table, X, labels = mixed(gaps=gaps)
    with in_pieces():
        names = table.columns[list(asymmetric)]
        result = dsil.silhouette(table, labels, metric="gower", w=w, asymmetric=names)
    assert_right(result, oracle.gower(X, range(3, 7), asymmetric, w), labels, "precomputed")
    assert (result.pairs_evaluated == 0) == (not gaps and not asymmetric)


def test_a_worked_example():
    table = pd.DataFrame(
        {"age": [20, 30, 60, np.nan], "plan": list("aabb"), "pet": [False, False, True, False]}
    )
    result = dsil.silhouette(table, [0, 0, 1, 1], metric="gower", asymmetric="pet")
    assert result.a == pytest.approx([0.25 / 2, 0.25 / 2, 1 / 2, 1 / 2])
    assert result.b[0] == pytest.approx((3 / 3 + 1 / 1) / 2)


def test_an_array_of_traits_is_jaccard_even_with_empty_rows():
    X, labels = blobs(700, 4, 2)
    result = dsil.silhouette(X > 1, labels, metric="gower", asymmetric=range(4))
    assert_right(result, X > 1, labels, "jaccard", rows=np.arange(0, 700, 9))


def test_new_rows_are_measured_by_the_reference_s_ranges():
    old = pd.DataFrame({"age": [20, 30, 50, 60.0], "plan": list("aabb")})
    new = pd.DataFrame({"plan": ["c"], "age": [140.0]})
    result = dsil.silhouette(new, [1], reference=(old, [0, 0, 1, 1]), metric="gower")
    assert result.a == pytest.approx((85 / 40 + 1) / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"asymmetric": "bird"}, "'bird', which is not among the features: time, rate"),
        ({"asymmetric": ["dog", "time"]}, "'time', which does not say what is present"),
        ({"asymmetric": "plan"}, "'plan', which does not say what is present"),
        ({"w": {"time": 0, "rate": -1}}, "no negative value"),
    ],
)
def test_refusals(options, message):
    table, _, labels = mixed()
    with pytest.raises(dsil.InputError, match=message):
        dsil.silhouette(table, labels, metric="gower", **options)


def test_rows_that_share_no_column_have_no_distance():
    X = np.array([[1, np.nan], [2, 5], [np.nan, 3], [4, 4]])
    with pytest.raises(dsil.InputError, match="undefined"):
        dsil.silhouette(X, [0, 0, 1, 1], metric="gower")


@pytest.mark.parametrize("metric", ["gower", "hamming"])
def test_k_means_takes_categories_as_equally_far_apart(metric):
    """By their codes alone, the rows would fall into low and high ones."""
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    codes = labels[:, None] + 8 * (random.random((200, 6)) < 0.1)
    table = pd.DataFrame(
        {f"q{f}": pd.Categorical.from_codes(codes[:, f], range(10)) for f in range(6)}
    )
    found = dsil.choose_k(table, [2], metric=metric).scores[2]
    assert found == pytest.approx(oracle.silhouette(codes, labels, "hamming").s.mean())
