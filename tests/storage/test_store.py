import errno
import hashlib
import json
import os
import shutil
import subprocess
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray
import zarr
from fsspec.implementations.local import LocalFileSystem
from scipy import sparse

import dsil
from dsil.grid import Grid
from dsil.storage import arrays
from dsil.storage.store import Store
from tests.helpers import assert_right, blobs, in_pieces, to_zarr
from tests.results.made_up import result_of, unusual_result

X, LABELS = blobs(500, 4, 5)


class Killed(BaseException):
    pass


@pytest.fixture
def out(tmp_path):
    with in_pieces(block=60):
        yield tmp_path / "result.zarr"


def interrupted(out, blocks=4, features=X, **options):
    save, calls = Store.save, count(1)

    def save_then_die(*arguments):
        save(*arguments)
        if next(calls) == blocks:
            raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(Store, "save", save_then_die)
        dsil.silhouette(features, LABELS, out=out, **options)


@pytest.mark.parametrize(
    "names", [np.arange(5) * 7, np.array(["<b>", "é", "1", "01", " x"]), [True] * 2 + [False] * 3]
)
def test_a_result_opens_whole_in_dsil_zarr_and_xarray(out, names):
    frame = pd.DataFrame(X.copy(), index=[f"cell {i}" for i in range(500)])
    frame.iloc[3, 0] = np.nan
    options = {"missing": "drop", "sample_weight": np.arange(500) % 2 + 1}
    result = dsil.silhouette(frame, np.array(names)[LABELS], out=out, **options)
    opened = dsil.open(out)
    pd.testing.assert_frame_equal(opened.to_frame(), result.to_frame())
    assert opened.to_json() == replace(result, blocks_reused=result.blocks_total).to_json()

    group = zarr.open_group(out, mode="r")
    assert group.attrs["dsil"]["format"] == 2
    assert dict(group.members()).keys() >= {
        "s",
        "a",
        "b",
        "cluster_code",
        "neighbor_code",
        "label",
        "weight",
        "id",
    }
    dataset = xarray.open_zarr(out, consolidated=False)
    np.testing.assert_array_equal(dataset.s, result.s)
    np.testing.assert_array_equal(dataset.neighbor_code, result.neighbor_codes)
    assert dataset.label.values.tolist() == result.names.tolist()


def test_a_later_format_asks_for_an_upgrade(out):
    zarr.create_group(out, attributes={"dsil": {"format": 3}})
    with pytest.raises(dsil.InputError, match="Upgrade"):
        dsil.open(out)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_resuming_keeps_the_stored_plan_on_other_workers(out, client, tmp_path, metric):
    interrupted(out, metric=metric)
    with pytest.raises(dsil.InputError, match="unfinished"):
        dsil.open(out)
    paths = to_zarr(tmp_path / "data.zarr", X, LABELS, chunks=(77, 3))
    with in_pieces(batch=25, block=500):
        result = dsil.silhouette(*paths, metric=metric, out=out, client=client)
    assert 4 == result.blocks_reused < result.blocks_total
    assert_right(result, X, LABELS, metric)
    assert dsil.silhouette(X, LABELS, metric=metric, out=out).blocks_reused == result.blocks_total


def test_damaged_checkpoints_are_redone(out):
    interrupted(out)
    cut, flipped, empty, _ = out.glob("work/*/*.npz")
    cut.write_bytes(cut.read_bytes()[:-30])
    content = bytearray(flipped.read_bytes())
    content[300] ^= 1
    flipped.write_bytes(content)
    empty.write_bytes(b"")
    result = dsil.silhouette(X, LABELS, out=out)
    assert result.blocks_reused == 1
    assert_right(result, X, LABELS)


def test_a_damaged_result_does_not_open_and_is_redone(out):
    dsil.silhouette(X, LABELS, out=out)
    (out / "s/c/0").unlink()
    with pytest.raises(dsil.InputError, match="damaged"):
        dsil.open(out)
    dsil.silhouette(X, LABELS, out=out)
    assert_right(dsil.open(out), X, LABELS)


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"X": np.where(X[77, 2] == X, np.nextafter(X[77, 2], 9), X)}, "features"),
        ({"labels": LABELS[::-1]}, "labels"),
        ({"sample_weight": np.full(500, 2)}, "weights"),
        ({"metric": "cosine", "p": None}, "metric"),
        ({"p": 4}, "metric keywords"),
        ({"method": "medoid"}, "method"),
        ({"noise": [0]}, "noise"),
    ],
)
def test_another_job_is_refused_by_name(out, change, named, finished):
    job = {"metric": "minkowski", "p": 3}
    dsil.silhouette(X, LABELS, out=out, **job) if finished else interrupted(out, **job)
    other = {k: v for k, v in ({"X": X, "labels": LABELS} | job | change).items() if v is not None}
    with pytest.raises(dsil.InputError, match=f"differs in: .*{named}"):
        dsil.silhouette(out=out, **other)
    assert dsil.silhouette(out=out, overwrite=True, **other).score == dsil.open(out).score


def test_a_callable_is_never_resumed(out):
    options = {"metric": lambda x, y: abs(x[0] - y[0]), "out": out}
    dsil.silhouette(X[:80], LABELS[:80], **options)
    with pytest.raises(dsil.InputError, match="callable"):
        dsil.silhouette(X[:80], LABELS[:80], **options)
    assert dsil.silhouette(X[:80], LABELS[:80], overwrite=True, **options).blocks_reused == 0


def test_one_result_is_whole_at_every_write_of_an_overwrite(out, monkeypatch):
    old, new = dsil.silhouette(X, LABELS, out=out).score, dsil.silhouette(X, LABELS % 2).score
    store_set, seen = zarr.storage.LocalStore.set, []

    async def then_copy(store, key, value):
        await store_set(store, key, value)
        seen.append(out.with_name(f"copy[{len(seen)}]-{os.urandom(4).hex()}"))
        subprocess.run(["cp", "-r", out, seen[-1]], check=False, stderr=subprocess.DEVNULL)

    with monkeypatch.context() as patch:
        patch.setattr(zarr.storage.LocalStore, "set", then_copy)
        dsil.silhouette(X, LABELS % 2, out=out, overwrite=True)
    scores = [round(dsil.open(copy).score, 9) for copy in seen]
    switch = scores.index(round(new, 9))
    assert scores == [round(old, 9)] * switch + [round(new, 9)] * (len(scores) - switch)

    midway = seen[switch + 3]
    dsil.silhouette(X, LABELS % 2, out=midway, overwrite=True)
    assert zarr.open_array(midway / "s", mode="r")[:].mean() == pytest.approx(new)
    assert not (midway / "work").exists()


@pytest.mark.parametrize("same", [True, False])
def test_two_runs_at_once_leave_one_right_result(out, same):
    jobs = [LABELS, LABELS if same else LABELS % 2]

    def attempt(labels):
        try:
            return dsil.silhouette(X, labels, out=out, overwrite=True).score
        except dsil.RunError:
            return None

    with ThreadPoolExecutor(2) as pool:
        scores = list(pool.map(attempt, jobs))
    opened = dsil.open(out)
    assert opened.score in scores
    assert_right(opened, X, jobs[len(opened.names) == 2])


def test_a_full_disk_leaves_a_store_that_resumes(out, monkeypatch):
    write, calls = LocalFileSystem.pipe_file, count()

    def fill_up(files, path, content):
        full = next(calls) > 3
        write(files, path, content[:100] if full else content)
        if full:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(dsil.RunError, match="disk is full"):  # noqa: PT012
        patch.setattr(LocalFileSystem, "pipe_file", fill_up)
        dsil.silhouette(X, LABELS, out=out)
    assert dsil.silhouette(X, LABELS, out=out).blocks_reused == 3


@pytest.mark.parametrize("target", ["data.zarr", "data.zarr/X", "notes.txt", "."])
def test_out_never_touches_anything_else(tmp_path, target):
    paths = to_zarr(tmp_path / "data.zarr", X, LABELS)
    (tmp_path / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(dsil.InputError, match="not a dsil result"):
        dsil.silhouette(*paths, out=tmp_path / target, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_the_header_holds_the_plan_and_no_path(out, tmp_path):
    result = dsil.silhouette(*to_zarr(tmp_path / "data.zarr", X, LABELS), out=out)
    text = (out / "zarr.json").read_text()
    assert len(json.loads(text)["attributes"]["dsil"]["plan"]["cuts"]) == result.blocks_total + 1
    assert str(tmp_path) not in text


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_checkpoints_of_another_method_are_not_reused(out, metric):
    wide = np.pad(X, [(0, 0), (0, 600)]).astype("f4")
    wide[0, -1] = 1e-13  # so that dense float32 is rescaled, and sparse is not
    interrupted(out, features=sparse.csr_array(wide), metric=metric)
    assert_right(dsil.silhouette(wide, LABELS, metric=metric, out=out), wide, LABELS, metric)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_users_files_in_out_survive_every_run(out):
    dsil.silhouette(X, LABELS, out=out, sample_weight=np.full(500, 2))
    names = ["work/notes.txt", "work/old/a.npz", "id/c/0", "weight/notes.txt", "s/c/notes.txt"]
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text("mine")
    zarr.open_group(out).create_array("group_code", data=np.arange(3))
    zarr.open_group(out).attrs["owner"] = "me"
    result = dsil.silhouette(X, LABELS % 2, out=out, overwrite=True)
    assert [(out / name).read_text() for name in names] == ["mine"] * len(names)
    assert zarr.open_group(out)["group_code"][:].tolist() == [0, 1, 2]
    assert zarr.open_group(out).attrs["owner"] == "me"
    assert sorted(os.listdir(out / "work")) == ["notes.txt", "old"]
    assert os.listdir(out / "weight") == ["notes.txt"]
    assert (dsil.open(out).score, dsil.open(out).weights) == (result.score, None)


def test_a_users_array_is_not_replaced_by_one_of_the_same_name(out):
    old = dsil.silhouette(X, LABELS, out=out)
    weights = zarr.open_group(out).create_array("weight", data=np.full(500, 2))
    with pytest.raises(dsil.InputError, match="weight was not written by dsil"):
        dsil.silhouette(X, LABELS, out=out, overwrite=True, sample_weight=np.full(500, 3))
    assert (weights[:] == 2).all()
    assert dsil.open(out).score == old.score


OLD_JOB = {
    "X": pd.DataFrame(
        np.arange(36.0).reshape(12, 3) ** 2 % 17, [f"row {i}" for i in range(12)], ["x", "y", "z"]
    ),
    "labels": ["2", "10", "9"] * 4,
    "metric": "minkowski",
    "p": 3,
    "sample_weight": [1, 2] * 6,
}


@pytest.fixture
def old(tmp_path):
    """What dsil 0.1.0 wrote for OLD_JOB."""
    return shutil.copytree(Path(__file__).parent / "written-by-0.1.0/result.zarr", tmp_path / "old")


def test_an_older_result_opens_unchanged(old):
    before, result = files_in(old), dsil.open(old)
    assert result.score == pytest.approx(0.08029893868235954, abs=1e-15)
    assert result.names.tolist() == ["10", "2", "9"]
    assert result.labels.tolist() == OLD_JOB["labels"]
    assert result.ids.tolist() == OLD_JOB["X"].index.tolist()
    assert result.weights.tolist() == OLD_JOB["sample_weight"]
    assert (result.metric, result.about.columns) == ("minkowski", ["x", "y", "z"])
    assert files_in(old) == before


def test_an_older_result_is_recomputed_in_place_by_the_same_call(old):
    result = dsil.silhouette(**OLD_JOB, out=old)
    assert result.blocks_reused == 0
    assert zarr.open_group(old).attrs["dsil"]["version"] == dsil.__version__
    assert dsil.open(old).names.tolist() == result.names.tolist()
    assert dsil.silhouette(**OLD_JOB, out=old).blocks_reused == result.blocks_total


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"labels": ["10", "2", "9"] * 4}, "labels"),
        ({"X": OLD_JOB["X"] + 1}, "features"),
        ({"p": 4}, "metric keywords"),
        ({"sample_weight": None}, "weights"),
    ],
)
def test_an_older_result_of_another_job_is_refused(old, change, named):
    before = files_in(old)
    with pytest.raises(dsil.InputError, match=f"differs in: {named}"):
        dsil.silhouette(**OLD_JOB | change, out=old)
    assert files_in(old) == before


def test_a_saved_result_opens_with_every_field(out, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_ROWS", 13)
    monkeypatch.setattr(arrays, "TEXT_CHUNK_ROWS", 13)
    days = np.arange("2020-01-01", "2020-01-07", dtype="M8[D]").astype("M8[ns]")
    result = replace(unusual_result(), grid=Grid(("row", "time"), (8, 6), {"time": days}))
    result.save(out)
    opened = dsil.open(out)
    for name in {field.name for field in fields(result)} - {"grid", "blocks_reused"}:
        np.testing.assert_equal(getattr(opened, name), getattr(result, name))
    xarray.testing.assert_identical(opened.to_xarray(), result.to_xarray())
    assert xarray.open_zarr(out, consolidated=False).sizes["row"] == result.n
    as_documented = hashlib.sha256(json.dumps(result.ids.tolist()).encode()).hexdigest()
    assert zarr.open_group(out).attrs["dsil"]["arrays"]["id"] == as_documented


def test_saving_destroys_nothing_unless_told(out, tmp_path):
    first, second = result_of([3, 3]), result_of([2, 4])
    first.save(out)
    first.save(out)
    with pytest.raises(dsil.InputError, match="holds a saved result"):
        second.save(out)
    with pytest.raises(dsil.InputError, match="holds a saved result"):
        dsil.silhouette(X, LABELS, out=out)
    with pytest.raises(dsil.InputError, match="not a dsil result"):
        second.save(tmp_path, overwrite=True)
    assert dsil.open(out).score == first.score
    dsil.silhouette(X, LABELS, out=out, overwrite=True)
    with pytest.raises(dsil.InputError, match="another run"):
        second.save(out)
    second.save(out, overwrite=True)
    assert dsil.open(out).score == second.score


@pytest.mark.parametrize("dtype", [object, np.dtypes.StringDType()])
def test_one_long_id_does_not_widen_the_others(out, dtype):
    ids = np.array(["x" * 20_000, *map(str, range(1999))], dtype)
    tracemalloc.start()
    result_of([1000, 1000], ids=ids).save(out)
    opened = dsil.open(out)
    opened.worst(2000), opened.to_frame()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert opened.ids.tolist() == ids.tolist()
    assert peak < 20e6
