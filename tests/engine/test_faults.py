"""Real worker processes that die, lie or are not there."""

import os
import signal
import threading
import time

import pytest
import zarr
from distributed import Client

import dsil
from dsil.engine import progress
from dsil.engine.cluster import ClusterRunner
from tests.helpers import assert_right, blobs, in_pieces, local_cluster, to_zarr

X, LABELS = blobs(900, 4, 5)


def at_block(monkeypatch, number, action):
    """Do something once, on the client, when that many blocks have been scored."""
    advance, count = progress.Progress.advance, iter(range(1, 10**6))

    def hooked(self, work):
        advance(self, work)
        if self.name == "scoring" and next(count) == number:
            action()

    monkeypatch.setattr(progress.Progress, "advance", hooked)


@pytest.mark.parametrize("from_zarr", [False, True])
def test_every_worker_is_killed_mid_run(tmp_path, monkeypatch, from_zarr):
    data = to_zarr(tmp_path / "data.zarr", X, LABELS) if from_zarr else (X, LABELS)
    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        pids = set(client.run(os.getpid).values())
        at_block(monkeypatch, 1, lambda: [os.kill(pid, signal.SIGKILL) for pid in pids])
        with in_pieces(batch=10, block=40):
            assert_right(dsil.silhouette(*data, client=client), X, LABELS)
        assert not pids & set(client.run(os.getpid).values())


def test_no_workers_then_workers_that_join_and_retire(monkeypatch, caplog):
    with local_cluster(0) as cluster, Client(cluster, set_as_default=False) as client:
        caplog.set_level("WARNING")  # silencing the cluster silenced the capture too
        with pytest.raises(dsil.RunError, match=r"no workers for 0\.4 s"):
            dsil.silhouette(X, LABELS, client=client, worker_timeout=0.4)
        assert "has no workers" in caplog.text
        threading.Timer(0.2, cluster.scale, [2]).start()
        at_block(monkeypatch, 2, lambda: cluster.scale(1))
        with in_pieces(batch=10, block=40):
            assert_right(dsil.silhouette(X, LABELS, client=client), X, LABELS)


def test_another_version_on_the_workers_is_refused(client):
    def claim(version):
        dsil.__version__ = version

    client.run(claim, "0.0.1")
    try:
        with pytest.raises(dsil.InputError, match=r"worker .* has dsil 0\.0\.1"):
            dsil.silhouette(X, LABELS, client=client)
    finally:
        client.run(claim, dsil.__version__)


def test_a_relative_path_means_the_clients_file(client, tmp_path, monkeypatch):
    to_zarr(tmp_path / "data.zarr", X, LABELS)
    monkeypatch.chdir(tmp_path)
    features = zarr.open_array("data.zarr/X", mode="r")
    assert_right(dsil.silhouette(features, "data.zarr/labels", client=client), X, LABELS)


def test_a_disk_that_is_not_shared(client, tmp_path):
    """Each process has a memory:// of its own, as each host has its own disk."""
    with in_pieces(scratch=True), pytest.raises(dsil.InputError, match="cannot see the scratch"):
        dsil.silhouette(X, LABELS, client=client, scratch="memory://scratch")
    assert_right(dsil.silhouette(X, LABELS, client=client, scratch="memory://scratch"), X, LABELS)


@pytest.mark.parametrize("fault", ["no store", "no chunks", "other values"])
def test_a_worker_that_sees_another_store(client, tmp_path, monkeypatch, fault):
    features, _ = to_zarr(tmp_path / "data.zarr", X, LABELS)
    require = ClusterRunner.require

    def then_change(runner, proof):
        require(runner, proof)
        if fault == "other values":
            zarr.open_array(features)[:] = X + 1
        else:
            os.rename(features + ("/c" if fault == "no chunks" else ""), tmp_path / "elsewhere")

    monkeypatch.setattr(ClusterRunner, "require", then_change)
    with pytest.raises(dsil.InputError, match="does not see the same"):
        dsil.silhouette(features, LABELS, client=client)


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_an_interrupt_frees_the_cluster(client, interruptible):
    def slow(x, y):
        time.sleep(0.001)
        return 1.0

    # The later ones are for an interrupt that lands in a finaliser, where Python ignores it.
    target = [threading.get_ident(), signal.SIGINT]
    timers = [threading.Timer(delay, signal.pthread_kill, target) for delay in (1.5, 20, 40)]
    for timer in timers:
        timer.start()
    with pytest.raises(KeyboardInterrupt):
        dsil.silhouette(*blobs(800), metric=slow, client=client)  # would take minutes
    for timer in timers:
        timer.cancel()
    assert client.gather(client.map(abs, range(-8, 0), pure=False))[0] == 8
    for _ in range(600):
        if not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
            return
        time.sleep(0.05)
    pytest.fail("tasks are still running")


@pytest.mark.parametrize("failures", [2, 10**6])
def test_storage_errors_are_retried_and_then_reported(tmp_path, monkeypatch, failures):
    paths = to_zarr(tmp_path / "data.zarr", X, LABELS)
    get, left = zarr.storage.LocalStore.get, [failures]

    async def flaky(store, key, *arguments, **keywords):
        if key.endswith("c/3/0") and left[0]:
            left[0] -= 1
            raise ConnectionResetError("https://me:secret@host/x?token=secret went away")
        return await get(store, key, *arguments, **keywords)

    monkeypatch.setattr(zarr.storage.LocalStore, "get", flaky)
    monkeypatch.setattr("dsil.inputs.failures.RETRY_DELAYS", (0, 0, 0))
    if failures == 2:
        assert_right(dsil.silhouette(*paths), X, LABELS)
        return
    with pytest.raises(dsil.RunError, match="went away") as failure:
        dsil.silhouette(*paths)
    assert "secret" not in str(failure.value)


@pytest.mark.parametrize(
    "damage", [os.remove, lambda path: path.write_bytes(path.read_bytes()[::-1])]
)
def test_damaged_scratch_is_an_error_and_never_a_fill_value(tmp_path, monkeypatch, damage):
    paths = to_zarr(tmp_path / "data.zarr", X, LABELS)
    at_block(monkeypatch, 1, lambda: list(map(damage, tmp_path.glob("dsil-scratch*/*part*/c/*/*"))))
    with in_pieces(scratch=True), pytest.raises(dsil.RunError, match="scratch"):
        dsil.silhouette(*paths, scratch=tmp_path, n_jobs=1)


def test_progress(capsys, monkeypatch):
    with in_pieces():
        dsil.silhouette(X, LABELS)
        assert capsys.readouterr().err == ""
        dsil.silhouette(X, LABELS, progress=True)
        assert capsys.readouterr().err.startswith("dsil: scoring 100%")
        monkeypatch.setattr("sys.stderr.isatty", lambda: True)
        dsil.silhouette(X, LABELS, progress=True)
    assert "\rscoring 100%" in capsys.readouterr().err
