"""Inputs that come apart: new rows and their reference, and several sets of labels."""

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.cluster import AgglomerativeClustering, KMeans

import dsil
from dsil.inputs import load
from tests.inputs.checks import IDS, N, X, Y, assert_holds, assert_refused

FRAME = pd.DataFrame(X, IDS, list("abcd"))
MIXED = pd.DataFrame({"x": X[:, 0], "plan": np.array(["a ", "b ", "c "])[Y], "vip": Y == 1})
HOLDERS = {
    "table": lambda frame: frame,
    "anndata": lambda frame: anndata.AnnData(frame.rename(columns=str)),
    "array": lambda frame: xr.DataArray(frame, dims=("point", "band")),
    "dataset": lambda frame: xr.DataArray(frame, dims=("point", "band")).to_dataset("band"),
}


@pytest.fixture
def csv(tmp_path):
    def write(frame, name="new"):
        frame.to_csv(path := tmp_path / f"{name}.csv", index=False)
        return path

    return write


@pytest.mark.parametrize("names", [list("abcd"), [1, 2, 3, 4]])
@pytest.mark.parametrize("old", HOLDERS)
@pytest.mark.parametrize("new", HOLDERS)
def test_columns_pair_by_name_whatever_holds_them(new, old, names):
    frame = FRAME.set_axis(names, axis=1)
    like = load(HOLDERS[old](frame), [])
    assert_holds(load(HOLDERS[new](frame.iloc[:, ::-1]), [], like=like).source, X)
    assert_refused(
        "reference", HOLDERS[new](frame.rename(columns={names[0]: names[0] * 9})), like=like
    )


def test_columns_without_names_pair_by_position():
    assert_holds(load(FRAME, [], like=load(anndata.AnnData(X), [])).source, X)
    assert_holds(load(X, [], like=load(FRAME, [])).source, X)


def test_options_apply_to_the_side_that_has_them():
    expected = dsil.silhouette(X, Y, reference=(X, Y)).s
    for other, options in [
        (FRAME.assign(key=IDS), {"id": "key"}),
        (FRAME.assign(more=X[::-1, 0]), {"exclude": "more"}),
        (anndata.AnnData(X[:, :2], obsm={"X_pca": X}), {"use_rep": "X_pca"}),
        (anndata.AnnData(X**2, layers={"raw": X}), {"layer": "raw"}),
    ]:
        for new, old in (other, X), (X, other), (other, FRAME), (FRAME, other):
            found = dsil.silhouette(new, Y, reference=(old, Y), **options)
            np.testing.assert_allclose(found.s, expected)
        for plain in X, FRAME:
            with pytest.raises(dsil.InputError):
                dsil.silhouette(plain, Y, reference=(plain, Y), **options)


def test_categories_match_after_trimming_or_not_at_all(csv):
    like = load(MIXED, [], categories=True)
    assert_holds(load(csv(MIXED), [], categories=True, like=like).source, like.source.read(0, N))
    assert_refused("not true or false", MIXED.assign(vip=Y), like=like)
    words = load(MIXED.assign(vip=np.where(Y == 1, "yes", "no")), [], categories=True)
    assert_refused("False, True, and the reference's only no, yes", MIXED, like=words)


@pytest.mark.parametrize("gap", ["", "NA"])
def test_new_rows_with_an_empty_column(csv, gap):
    source = load(csv(FRAME.assign(d=gap)), [], like=load(FRAME, [])).source
    assert_holds(source, np.c_[X[:, :3], np.full(N, np.nan)])


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y %H:%M"])
def test_dates_in_text_are_no_categories(csv, form):
    days = pd.to_datetime(Y, unit="D").strftime(form)
    assert load(csv(MIXED.assign(day=days)), [], categories=True).columns_left_out == ["day"]


def test_na_among_codes(csv):
    regions = csv(MIXED.assign(region=np.array(["EU", "NA", "APAC"])[Y]))
    assert_refused("NA in line 3", regions, categories=True)
    sexes = load(csv(MIXED.assign(sex=np.array(["F", "NA", "M"])[Y])), [], categories=True)
    np.testing.assert_array_equal(np.isnan(sexes.source.read(0, N)[:, -1]), Y == 1)


def test_a_filled_in_row_is_a_point_and_a_total_is_not(csv):
    frame = FRAME.assign(seg=Y)
    frame.iloc[-1, :4] = X[:-1].mean(axis=0)
    assert load(csv(frame), ["seg"]).source.shape == (N, 4)
    assert_refused("means", csv(frame.assign(seg=[*Y[1:], 9])), "seg")
    frame.iloc[-1, :4] = (X[:-1] + 9).sum(axis=0) - 9
    assert_refused("totals", csv(frame + np.array([9, 9, 9, 9, 0])), "seg")
    named = FRAME.rename({IDS[-1]: "Total"}).reset_index(names="name")
    assert_refused(f"line {N + 1} .* totals", csv(named))


@pytest.mark.parametrize("features", [X, pd.DataFrame(X)])
def test_labels_groups_and_weights_must_agree(features):
    labels = pd.Series(Y + 1, IDS)
    assert load(features, [Y, labels, labels], groups=pd.Series(Y))
    assert_refused("different order", features, pd.Series(Y), labels, labels[::-1])
    assert_refused("different order", features, labels, groups=labels[::-1])
    assert_refused("different order", features, labels, weights=labels[::-1])


def test_labels_beside_a_bare_array_join_the_first(csv):
    table = pd.DataFrame({"doc_id": IDS, "topic": Y})
    paths = [f"{csv(table, 'a')}/topic", f"{csv(table[::-1], 'b')}/topic"]
    assert_refused("different order.*--id doc_id", X, *paths)
    inputs = load(X, paths, id="doc_id")
    np.testing.assert_array_equal(inputs.labels, [Y, Y])
    assert inputs.ids.tolist() == IDS


@pytest.mark.parametrize(
    ("groups", "names"),
    [
        (np.array([0.1, 0.5]), [0.1, 0.5]),
        (pd.to_datetime(["2020-01-01", "2020-02-01"]), ["2020-01-01", "2020-02-01"]),
    ],
)
def test_groups_of_fractions_and_dates(groups, names):
    half = np.arange(N) % 2
    result = dsil.silhouette(FRAME.assign(g=groups[half]), Y, by="g")
    assert result.group_names.tolist() == names
    np.testing.assert_allclose(result.s, dsil.silhouette(X, Y, by=half).s)


def test_a_dataset_of_bands_keeps_its_encoding_and_its_crs(tmp_path):
    values = (100 * X).astype(np.int16)
    values[0] = -9999
    coords = {"band": [1, 2, 3, 4], "spatial_ref": ((), 0, {"crs_wkt": "UTM"})}
    coords["day"] = np.datetime64("2020-01-01", "ns")
    attrs = {"_FillValue": -9999, "scale_factor": 0.5}
    image = xr.DataArray(values.reshape(6, 10, 4), coords, ("y", "x", "band"), attrs=attrs)
    bands = image.to_dataset("band").assign(kind=(("y", "x"), Y.astype(np.int16).reshape(6, 10)))
    dsil.silhouette(bands, "kind", missing="drop", out=tmp_path / "r.zarr")
    maps = dsil.open(tmp_path / "r.zarr").to_xarray()
    np.testing.assert_allclose(
        maps.a.values.ravel()[1:], dsil.silhouette(values[1:] / 2, Y[1:]).a, 1e-6
    )
    assert maps.spatial_ref.identical(image.spatial_ref)


def test_an_estimator_sees_gowers_geometry():
    table = MIXED.assign(x=np.where(np.arange(N) > 2, 1e4 * X[:, 0], np.nan))
    found = dsil.choose_k(table, [3], KMeans(n_init=3), metric="gower", baseline=False)
    assert found.results[3].score == pytest.approx(dsil.silhouette(table, Y, metric="gower").score)
    with pytest.raises(dsil.InputError, match="takes distances"):
        dsil.choose_k(table, [3], AgglomerativeClustering(metric="precomputed"), metric="gower")


def test_new_points_without_labels_are_said_to_be_assigned(tmp_path):
    result = dsil.silhouette(X, reference=(X, Y))
    result.report(tmp_path / "r.html")
    for words in repr(result), (tmp_path / "r.html").read_text():
        assert "assigned each to its nearest cluster" in words
        assert "No point sits closer" not in words
    assert "assigned" not in repr(dsil.silhouette(X, Y, reference=(X, Y)))
