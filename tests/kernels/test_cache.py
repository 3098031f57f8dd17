"""Compiled code is found again, and only by the signature and CPU that it was made for."""

import numba
import numpy as np
import pytest

from dsil.kernels.cache import EDITION, CodeFiles
from dsil.kernels.jit import jit


def halved(x):
    return x[0] / 2


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def run_afresh():
    """Return the results for two signatures, and how many of them came from disk."""
    kernel = jit(halved)
    results = [kernel(np.array([3], dtype)) for dtype in ("f8", "i8")]
    return results, sum(kernel.stats.cache_hits.values())


def test_code_is_reused_but_never_for_another_signature(folder):
    assert run_afresh() == ([1.5, 1.5], 0)
    assert run_afresh() == ([1.5, 1.5], 2)
    first, second = folder.rglob("*.nbc")
    crossed = second.read_bytes(), first.read_bytes()
    first.write_bytes(crossed[0])
    second.write_bytes(crossed[1])
    assert run_afresh() == ([1.5, 1.5], 0)
    first.write_bytes(crossed[1][:100])
    assert run_afresh() == ([1.5, 1.5], 1)


def test_writers_share_no_file(tmp_path):
    keys = [("float32", "znver4"), ("float64", "znver4"), ("float32", "haswell")]
    for key in keys:
        CodeFiles(tmp_path, "sums").save(key, f"code for {key}")
    assert len(list(tmp_path.iterdir())) == len(keys)
    assert [CodeFiles(tmp_path, "sums").load(key) for key in keys] == [
        f"code for {key}" for key in keys
    ]


def test_other_editions_are_cleared_out(tmp_path):
    for name in "tiles._pack_0badcafe-9.py311.nbi", "0badcafe-tiles._pack-9.nbc", "tiles.pyc":
        (tmp_path / name).touch()
    CodeFiles(tmp_path, "sums").save("key", "code")
    assert sorted(path.name.split("-")[0] for path in tmp_path.iterdir()) == [EDITION, "tiles.pyc"]
