"""A data set to try dsil on."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from dsil.api.scoring import silhouette
from dsil.errors import InputError
from dsil.inputs.failures import storage_errors
from dsil.results.result import Result

CLUSTERS, FEATURES, CHUNK_ROWS = 12, 50, 50_000


def demo(folder: str | None = None, rows: int = 200_000, **options: Any) -> Result:
    """Write the data set to `folder`, or to a temporary one, and score it."""
    with ExitStack() as exits, storage_errors():
        home = Path(folder or exits.enter_context(tempfile.TemporaryDirectory(prefix="dsil-demo-")))
        data = home / "data.zarr"
        if data.exists():
            raise InputError(f"{data} exists; give the demo a new folder")
        _write(data, rows)
        return silhouette(data / "X", data / "labels", out=home / "result.zarr", **options)


def _write(path: Path, rows: int) -> None:
    """Write overlapping, stretched clusters of uneven size."""
    random = np.random.default_rng(0)
    shares = random.dirichlet(np.full(CLUSTERS, 8))
    labels = random.choice(CLUSTERS, rows, p=shares).astype(np.int32)
    scales = 0.9 ** np.arange(FEATURES, dtype=np.float32)
    centres = 1.2 * random.standard_normal((CLUSTERS, FEATURES), np.float32)
    group = zarr.create_group(path)
    group.create_array("labels", data=labels)
    X = group.create_array("X", shape=(rows, FEATURES), chunks=(CHUNK_ROWS, FEATURES), dtype="f4")
    for start in range(0, rows, CHUNK_ROWS):
        means = centres[labels[start : start + CHUNK_ROWS]]
        noise = random.standard_normal(means.shape, np.float32)
        X[start : start + CHUNK_ROWS] = (means + noise) * scales
