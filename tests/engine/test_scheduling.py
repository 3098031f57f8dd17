"""Places to run that need care: forks, adaptive clusters, and data that is already on one."""

import asyncio
import subprocess
import sys
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from distributed import Client, get_task_stream

import dsil
from tests.helpers import assert_right, blobs, in_pieces, local_cluster

X, LABELS = blobs(900, 4, 5)

FORKING = """
import multiprocessing, numpy as np, dsil
X = np.random.default_rng(0).normal(size=(9000, 8))
def score(k):
    return dsil.silhouette_score(X, np.arange(9000) % k)
here = [score(2), score(3)]
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map_async(score, [2, 3]).get(60) == here
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_process_that_was_forked_after_a_call():
    subprocess.run([sys.executable, "-c", FORKING], check=True)


def test_an_adaptive_cluster_with_no_workers_is_woken():
    with local_cluster(0) as cluster, Client(cluster, set_as_default=False) as client, in_pieces():
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert_right(dsil.silhouette(X, LABELS, client=client, worker_timeout=60), X, LABELS)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_persisted_array_and_its_labels_stay_on_the_workers(client, metric):
    wide = da.random.default_rng(0).random((2000, 2500), chunks=(500, 2500))  # 40 MB
    labels = client.persist(da.arange(2000, chunks=500) % 3)
    features = client.persist(wide)
    dsil.silhouette(features[:10], labels[:10], metric=metric, client=client)  # the imports
    tracemalloc.start()
    result = dsil.silhouette(features, labels, metric=metric, client=client)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.8 * wide.nbytes  # 30 MB are set aside and never touched
    assert_right(result, wide.compute(), np.arange(2000) % 3, metric, rows=np.arange(3))


def test_tasks_are_named_after_their_step(client):
    with in_pieces(), get_task_stream(client) as stream:
        dsil.silhouette(X, LABELS, client=client)
    names = {task["key"][0].rpartition("-")[0] for task in stream.data}
    assert {"dsil-bounding", "dsil-pairing", "dsil-scoring"} <= names


def test_an_asynchronous_client_is_refused(cluster):
    async def call():
        options = {"asynchronous": True, "set_as_default": False}
        async with Client(cluster.scheduler_address, **options) as client:
            dsil.silhouette(X, LABELS, client=client)

    with pytest.raises(dsil.InputError, match="asynchronous"):
        asyncio.run(call())


def test_a_scheduler_without_dsil_is_refused(client, monkeypatch):
    monkeypatch.setattr(client, "run_on_scheduler", lambda function: None)
    with pytest.raises(dsil.InputError, match="the scheduler has no dsil"):
        dsil.silhouette(X, LABELS, client=client)
