import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dsil.errors import InputError
from dsil.inputs import load
from tests.inputs.checks import IDS, X, Y, assert_holds, assert_refused, labels_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

COUNTS = np.maximum(X, 0).astype("f4")
LEIDEN = ["0", "1", None] * 20


@pytest.fixture(scope="module")
def cells():
    obs = {"leiden": pd.Categorical(LEIDEN), "depth": pd.array([1, 2, None] * 20, "Int64")}
    return anndata.AnnData(
        sparse.csr_matrix(COUNTS),
        pd.DataFrame(obs, index=IDS),
        pd.DataFrame(index=["CD4", "CD8A", "7", "MS4A1"]),
        obsm={"X_pca": X},
        layers={"by_column": sparse.csc_matrix(COUNTS)},
    )


@pytest.fixture(scope="module", params=["h5ad", "zarr"])
def path(request, cells, tmp_path_factory):
    path = tmp_path_factory.mktemp("anndata") / f"cells.{request.param}"
    with anndata.settings.override(allow_write_nullable_strings=True):
        getattr(cells, f"write_{request.param}")(path)
    return path


@pytest.mark.parametrize(
    ("part", "expected", "resident"),
    [("X", COUNTS, False), ("obsm/X_pca", X, False), ("layers/by_column", COUNTS, True)],
)
def test_files(path, part, expected, resident):
    inputs = load(path / part, ["leiden"], weights=path / "obs/depth")
    assert_holds(inputs.source, expected, resident=resident)
    assert labels_of(inputs) == LEIDEN
    assert inputs.ids.tolist() == IDS
    np.testing.assert_array_equal(inputs.weights, [1, 2, np.nan] * 20)


def test_wrong_names_list_the_right_ones(path):
    assert_refused("leiden, depth", path / "X", "louvain")
    assert_refused("holds X_pca", path / "obsm/X_umap")


def test_labels_from_a_table_are_joined_to_obs_names(path, tmp_path):
    pd.DataFrame({"y": Y}, pd.Index(IDS, name="barcode"))[::-1].to_csv(tmp_path / "y.csv")
    assert labels_of(load(path / "X", [tmp_path / "y.csv/y"], id="barcode")) == Y.tolist()


def test_objects(cells):
    inputs = load(cells, ["leiden"], use_rep="X")
    assert_holds(inputs.source, COUNTS)
    assert (labels_of(inputs), inputs.ids.tolist()) == (LEIDEN, IDS)
    view = cells[:30]
    assert_holds(load(view.obsm["X_pca"], [view.obs["leiden"]]).source, X[:30])
    assert_holds(load(view, ["leiden"], use_rep="X").source, COUNTS[:30])


def test_backed_object(cells, tmp_path):
    cells.write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert_holds(load(backed, ["leiden"], use_rep="X").source, COUNTS, resident=False)


def test_layout_before_version_0_7(tmp_path):
    with h5py.File(tmp_path / "old.h5ad", "w") as file:
        file["obs"] = np.rec.fromarrays([np.array(IDS, "S"), Y], names="index,louvain")
        file["var"] = np.rec.fromarrays([np.arange(4)], names="index")
        file["obsm"] = np.rec.fromarrays([X], dtype=[("X_pca", "f8", 4)])
        file["uns/louvain_categories"] = np.array([b"a", b"b", b"c"])
    inputs = load(tmp_path / "old.h5ad/obsm/X_pca", ["louvain"])
    assert_holds(inputs.source, X)
    assert (labels_of(inputs), inputs.ids.tolist()) == (list("abc") * 20, IDS)


def test_indices_out_of_range_are_refused(cells, tmp_path):
    cells.write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        file["X/indices"][0] = 99
    with pytest.raises(InputError, match=r"sparse matrix.*indices"):
        load(tmp_path / "a.h5ad/X", []).source.read(0, 60)


def test_raw(cells):
    cells = cells.copy()
    cells.raw = cells
    assert_holds(load(cells.raw, [cells.obs["leiden"]]).source, COUNTS)


def test_the_representation_is_named_where_there_is_a_choice(cells, path):
    for given in cells, path:
        assert_refused("any of X, X_pca.*--use-rep X_pca.*by_column", given, "leiden")
        for options, name, expected in [
            ({"use_rep": "X_pca"}, "obsm/X_pca", X),
            ({"layer": "by_column"}, "layers/by_column", COUNTS),
        ]:
            inputs = load(given, ["leiden"], **options)
            assert_holds(inputs.source, expected)
            assert (inputs.features, inputs.ids.tolist()) == (name, IDS)
    assert load(anndata.AnnData(X), [Y]).features == "X"
    assert_refused("not one", X, Y, use_rep="X_pca")


@pytest.mark.parametrize("columns", ["cd8a,7", ["CD8A", 2], np.array([0, 1, 1, 0], bool)])
def test_genes_as_columns(cells, path, columns):
    for given in cells, path:
        inputs = load(given, [], use_rep="X", columns=columns)
        assert_holds(inputs.source, COUNTS[:, 1:3])
        assert inputs.columns == ["CD8A", "7"]


def test_new_cells_take_the_genes_of_their_reference(cells):
    reference = load(cells, [], use_rep="X")
    assert_holds(load(cells[:, ::-1].copy(), [], use_rep="X", like=reference).source, COUNTS)
    assert_refused("lacks .* CD4", cells[:, 1:].copy(), use_rep="X", like=reference)


@pytest.mark.parametrize("lost", ["X/data", "X/indices", "obs/leiden/codes"])
def test_a_lost_chunk(cells, tmp_path, lost):
    cells.write_zarr(tmp_path / "a.zarr")
    next((tmp_path / "a.zarr" / lost).rglob("0")).unlink()
    assert_refused(f"{lost} lack .*fill_absent", tmp_path / "a.zarr/X", "leiden")


def test_labels_from_a_table_in_another_order(path, tmp_path):
    pd.DataFrame({"cell": IDS, "y": Y})[::-1].to_csv(tmp_path / "y.csv", index=False)
    assert_refused("different order.*--id cell", path / "X", tmp_path / "y.csv/y")
