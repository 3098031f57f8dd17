import json
import tracemalloc
from dataclasses import replace

import anndata
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsil.errors import InputError
from dsil.grid import Grid
from dsil.results import quantiles, tallies
from dsil.results.about import About
from dsil.results.result import Result
from tests.results.made_up import UNUSUAL, result_of, unusual_result

results = st.builds(
    result_of,
    st.lists(st.integers(1, 12), min_size=2, max_size=6),
    dropped=st.integers(0, 3),
    seed=st.integers(0, 99),
)


@pytest.fixture(params=["whole", "in slices"])
def _both_ways(request, monkeypatch):
    if request.param == "in slices":
        monkeypatch.setattr(tallies, "STEP", 7)
        monkeypatch.setattr(quantiles, "FEW", 0)
        monkeypatch.setattr(quantiles, "HISTOGRAM_BITS", 0)


both_ways = pytest.mark.usefixtures("_both_ways")


def weighted_and_repeated(result):
    weights = np.random.default_rng(1).integers(1, 5, result.n)
    arrays = ("s", "a", "b", "codes", "neighbor_codes")
    repeated = {name: np.repeat(getattr(result, name), weights) for name in arrays}
    return replace(result, weights=weights.astype(float)), replace(result, **repeated)


@both_ways
@given(results)
def test_scores_and_cluster_table_are_those_of_the_repeated_rows(result):
    weighted, plain = weighted_and_repeated(result)
    for row in weighted.clusters:
        members = plain.codes == row["label"]
        s = plain.s[members]
        expected = len(s), s.mean(), *np.quantile(s, [0, 0.25, 0.5, 0.75, 1]), np.mean(s < 0)
        assert row.tolist()[1:-1] == pytest.approx(expected)
        assert row["neighbor"] == np.bincount(plain.neighbor_codes[members]).argmax()
    assert weighted.score == pytest.approx(np.nanmean(plain.s))
    assert weighted.macro_score == pytest.approx(weighted.clusters["mean"].mean())


@both_ways
@given(results, st.floats(0, 1))
def test_quantiles_are_numpys_on_the_repeated_rows(result, level):
    weighted, plain = weighted_and_repeated(result)
    codes = np.arange(len(result.names))
    expected = [np.quantile(plain.s[plain.codes == code], level) for code in codes]
    assert weighted.quantiles([level])[:, 0] == pytest.approx(expected)
    assert weighted.quantiles(level, codes[::-1]) == pytest.approx(expected[::-1])


@both_ways
@given(results)
def test_fractional_weights_keep_both_extremes(result):
    weights = np.random.default_rng(2).choice([1, 1.1, 1.7], result.n)
    for row in replace(result, weights=weights).clusters:
        s = result.s[result.codes == row["label"]]
        assert (row["min"], row["max"]) == pytest.approx((s.min(), s.max()))


@both_ways
@given(results)
def test_neighbors_are_those_of_the_repeated_rows(result):
    weighted, plain = weighted_and_repeated(result)
    table = weighted.neighbors()
    for cluster, neighbor, points, share, mean in table.tolist():
        members = plain.codes == cluster
        s = plain.s[members & (plain.neighbor_codes == neighbor)]
        assert (points, share, mean) == pytest.approx((len(s), len(s) / members.sum(), s.mean()))
    assert table["points"].sum() == np.count_nonzero(plain.codes >= 0)
    assert (np.diff(table["share"] * (1 - table["mean"])) <= 0).all()


@both_ways
def test_worst_lists_the_lowest_rows_and_no_dropped_one():
    result = result_of([4, 6], ["x", "y"], dropped=3, ids=np.arange(13) + 100)
    worst = result.worst(99)
    assert worst["s"].tolist() == sorted(result.s[result.codes >= 0])
    assert (worst["id"] == worst["row"] + 100).all()
    assert (worst["cluster"] == result.labels[worst["row"]]).all()
    assert (worst["neighbor"] == result.neighbor[worst["row"]]).all()
    assert [result.worst(n).tolist() for n in (0, 2)] == [[], worst[:2].tolist()]
    with pytest.raises(InputError, match="0 or more"):
        result.worst(-1)


def test_a_dropped_row_has_no_label_in_arrays_and_frames():
    result = result_of([4, 6], ["x", "y"], dropped=3)
    dropped = (result.codes < 0).tolist()
    assert [label is None for label in result.labels] == dropped
    assert result.to_frame()["cluster"].isna().tolist() == dropped
    assert "Dropped as noise: 3 of 13 rows (23.1%)" in repr(result)


def test_the_summary_is_strict_json():
    result = result_of([4, 6], dropped=1, about=About(metric="cosine", method="medoid"))
    summary = json.loads(result.to_json(), parse_constant=pytest.fail)
    assert (summary["score"], summary["method"]) == (result.score, "medoid")
    assert [cluster["size"] for cluster in summary["clusters"]] == [4, 6]


def test_pairs_of_many_clusters_do_not_overflow():
    codes = np.arange(70_000, dtype=np.int32)
    s = np.zeros(len(codes))
    result = Result(s, s, s, codes, codes, np.roll(codes, 1))
    assert (result.clusters["neighbor"] == np.roll(codes, 1)).all()


@pytest.mark.parametrize("width", [0, 1e-15, 1e-9, 0.5])
def test_quantiles_of_many_rows_however_close_they_lie(width):
    result = result_of([200_000, 100_000, 3], dropped=9)
    result.s[:] = 0.5 + width * result.s
    result.s[:50] = np.where(result.codes[:50] < 0, np.nan, np.resize([-1, 1], 50))
    levels = np.linspace(0, 1, 9)
    expected = [np.quantile(result.s[result.codes == code], levels) for code in range(3)]
    np.testing.assert_allclose(result.quantiles(levels), expected, rtol=0, atol=3e-16)


@pytest.mark.parametrize("width", [0, 1])
def test_summaries_need_no_array_as_long_as_the_rows(width):
    n = 6_000_000
    s, codes = width * np.random.default_rng(0).random(n), np.resize(np.int32([0, 0, 1, -1]), n)
    groups = {"group_names": np.arange(2), "group_codes": codes}
    result = Result(s, s, s, np.arange(2), codes, np.resize(np.int32([1, 1, 0, -1]), n), **groups)
    tracemalloc.start()
    repr(result), result.worst(), result.neighbors()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * n


def test_a_sample_is_known_by_the_inputs_row_numbers():
    result = result_of([4, 6], rows=np.arange(10) * 3)
    assert (result.worst(10)["row"] == 3 * np.argsort(result.s)).all()
    assert result.to_frame().index.tolist() == result.rows.tolist()
    named = replace(result, ids=np.array(list("abcdefghij"))).to_frame()
    assert named.loc["c", "row"] == 6


def test_a_cluster_with_no_rows_has_no_values():
    result = result_of([4, 0, 6, 0], ["z", "y", "x", "w"])
    assert result.clusters["label"].tolist() == ["z", "y", "x", "w"]
    assert result.sizes.tolist() == [4, 0, 6, 0]
    np.testing.assert_equal(result.clusters[3].tolist(), ("w", 0, *[np.nan] * 7, None))
    assert result.macro_score == pytest.approx(result.means[[0, 2]].mean())
    assert "nan" not in repr(result)


def test_groups_without_a_silhouette_are_nan_and_counted():
    result = unusual_result()
    for code, (name, size, mean, negative) in enumerate(result.groups.tolist()[:2]):
        s = result.s[result.group_codes == code]
        assert (name, size) == (result.group_names[code], len(s))
        assert (mean, negative) == pytest.approx((s.mean(), np.mean(s < 0)))
    np.testing.assert_equal(result.groups[2].tolist(), ("lone", 4, np.nan, np.nan))
    assert "3 groups; no silhouette in 1 (4 points)" in repr(result)
    assert repr(result).splitlines()[-1].split() == ["lone", "4", "-", "-"]
    assert result_of([2, 2]).groups is None


def test_the_summary_and_the_frame_say_what_is_unusual():
    result = unusual_result()
    assert [words for words in UNUSUAL if words not in repr(result)] == []
    assert "'spend' holds over 90%" in repr(result)
    assert "--scale" in repr(result)
    assert result.to_frame().attrs.items() >= {"between": "mean", "tolerance": 0.01}.items()
    exact = result_of([2, 2], about=About(tolerance=0.01))
    assert "values are exact" in repr(exact)
    assert "pproximate" not in repr(exact)
    assert "tolerance" not in exact.to_frame().attrs


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_anndata_writes_the_summary(tmp_path, kind):
    result = unusual_result()
    data = anndata.AnnData(np.zeros((2, 2)), uns={"silhouette": result.to_dict()})
    getattr(data, f"write_{kind}")(tmp_path / "cells")
    stored = getattr(anndata, f"read_{kind}")(tmp_path / "cells").uns["silhouette"]
    assert stored["score"] == result.score
    assert list(stored["clusters"]["label"]) == result.names.tolist()
    np.testing.assert_equal(stored["groups"]["mean"], result.groups["mean"])


@pytest.mark.parametrize(("names", "gap"), [([7, 3], np.nan), (["wood", "lake"], "")])
@pytest.mark.parametrize("rows", [None, np.array([0, 2, 3, 5, 8, 11])])
def test_a_raster_comes_back_as_maps(names, gap, rows):
    grid = Grid(("y", "x"), (3, 4), {"x": np.array([5.0, 6, 7, 8])})
    result = result_of([6, 5] if rows is None else [3, 2], names, dropped=1, grid=grid, rows=rows)
    maps, cells = result.to_xarray(), np.arange(12) if rows is None else rows
    assert maps["s"].dims == ("y", "x")
    assert maps["s"].count() == result.n - 1
    for row, cell in enumerate(cells):
        found = maps.isel(y=cell // 4).sel(x=5.0 + cell % 4)
        labels = [result.labels[row] or gap, result.neighbor[row] or gap]
        np.testing.assert_equal(
            [found[name].item() for name in ("s", "b", "cluster", "neighbor")],
            [result.s[row], result.b[row], *labels],
        )


def test_other_rows_come_back_along_one_dimension():
    result = result_of([2, 2], ids=np.array(list("abcd")))
    assert result.to_xarray()["s"].set_xindex("id").sel(id="c") == result.s[2]


def test_a_long_label_does_not_widen_every_row():
    result = result_of([3, 3], ["a", "b" * 2000])
    for table in result.labels, result.neighbor, result.worst(), result.neighbors():
        assert table.itemsize < 100
    assert max(map(len, repr(result).splitlines())) < 300
