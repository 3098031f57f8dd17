"""Which node a Python object becomes. No library is imported to find out."""

from pkgutil import resolve_name

import numpy as np

from dsil.inputs.arrays import Array
from dsil.inputs.nodes import Node, is_a

READERS = {
    ("anndata", "AnnData", "Raw"): "labelled:from_anndata",
    ("anndata.abc", "CSRDataset", "CSCDataset"): "labelled:from_backed",
    ("dask.array", "Array"): "arrays:Array",
    ("dask.dataframe", "DataFrame", "Series"): "frames:from_dask",
    ("h5py", "Dataset", "Group"): "formats.hdf5:from_object",
    ("pandas", "DataFrame", "Series", "Index"): "frames:from_pandas",
    ("pandas.api.extensions", "ExtensionArray"): "frames:from_pandas",
    ("polars", "DataFrame", "LazyFrame", "Series"): "arrow:from_polars",
    ("pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray"): "arrow:from_arrow",
    ("pyarrow.dataset", "Dataset"): "formats.datasets:from_object",
    ("scipy.sparse", "sparray", "spmatrix"): "arrays:Array",
    ("xarray", "DataArray", "Variable"): "labelled:Labelled",
    ("xarray", "Dataset"): "labelled:Dataset",
    ("zarr", "Array", "Group"): "formats.zarr_stores:from_object",
    ("zarr.abc.store", "Store"): "formats.zarr_stores:from_store",
    ("collections.abc", "Mapping"): "labelled:Members",
}
"""A module and its classes, and the function here that takes (object, name). The first wins."""


def as_node(value: object, name: str) -> Node:
    if type(value) is np.ndarray:
        return Array(value, name)
    readers = (reader for classes, reader in READERS.items() if is_a(value, *classes))
    return resolve_name(f"dsil.inputs.{next(readers, 'arrays:from_array_like')}")(value, name)
