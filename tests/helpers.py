"""Data, checks and ways to make small jobs take the paths of large ones."""

import logging
from contextlib import contextmanager

import numpy as np
import zarr
from distributed import LocalCluster

from dsil.planning import TUNING, Tuning
from tests import oracle


def blobs(n=600, d=5, k=4, seed=0, dtype=float, spread=1.5):
    """Return overlapping clusters of uneven size, in shuffled order."""
    random = np.random.default_rng(seed)
    labels = random.choice(k, n, p=random.dirichlet(np.full(k, 4)))
    labels[:k] = np.arange(k)
    X = spread * random.normal(size=(k, d))[labels] + random.normal(size=(n, d))
    return X.astype(dtype), labels


def tolerance(X):
    return 1e-6 if X.dtype.kind == "f" and X.dtype.itemsize <= 4 else 1e-9


def assert_right(result, X, labels, metric="euclidean", rows=None, **keywords):
    """Check s, a, b and the neighbour against the definition."""
    X = np.asarray(X)
    truth = oracle.silhouette(X, labels, metric, rows, **keywords)
    rows = slice(None) if rows is None else rows
    limit, scale = tolerance(X), np.maximum(truth.a, truth.b)
    np.testing.assert_allclose(result.s[rows], truth.s, rtol=0, atol=limit)
    assert (np.abs(result.a[rows] - truth.a) <= limit * scale).all()
    assert (np.abs(result.b[rows] - truth.b) <= limit * scale).all()
    place = {name: i for i, name in enumerate(truth.names.tolist())}
    chosen = [place[name] for name in result.neighbor[rows].tolist()]
    assert (truth.means[np.arange(len(chosen)), chosen] <= truth.b + 2 * limit * scale).all()


@contextmanager
def in_pieces(batch=50, block=120, scratch=False, **others):
    """Plan as for a huge job: many blocks and batches, bounds, and perhaps no room in memory."""
    thresholds = "tiny_job one_task_job shortest_block shortest_pair_task duplicates_job one_call"
    sizes = {"batch_rows": batch, "block_rows": block, "in_memory": not scratch}
    small = dict.fromkeys(thresholds.split(), 0) | sizes | {"large_cluster": 20}
    token = TUNING.set(Tuning(**small | others))
    try:
        yield
    finally:
        TUNING.reset(token)


def to_zarr(path, X, labels, **layout):
    group = zarr.create_group(path)
    group.create_array("X", data=X, **{"chunks": (100, X.shape[1])} | layout)
    group.create_array("labels", data=labels)
    return str(path / "X"), str(path / "labels")


def local_cluster(workers, **options):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
        **options,
    )
