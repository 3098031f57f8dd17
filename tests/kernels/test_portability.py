import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.codegen import get_host_cpu_features

from dsil.kernels import inspection

PLAIN = """
import numpy as np
import dsil
from dsil.kernels import vector
from tests.helpers import assert_right, blobs

assert not vector.AVX512 and not vector.INTEGER_PRODUCTS
X, labels = blobs(2400, 40, 2, dtype="f4")
X[:300] = X[0]
rows = np.arange(0, 2400, 25)
assert_right(dsil.silhouette(X, labels), X, labels, rows=rows)
X = (X * 10).astype("i1")
assert_right(dsil.silhouette(X[:400], labels[:400]), X[:400], labels[:400])
result = dsil.silhouette(X, labels, metric="minkowski", p=2.5)
assert_right(result, X, labels, "minkowski", rows, p=2.5)
"""

NARROW = """
import numpy as np
from dsil.kernels import products, rounded, tiles, vector

assert vector.INTEGER_PRODUCTS and not vector.AVX512 and not vector.SPARE_ADDERS
random, ones = np.random.default_rng(0), np.ones(600)
X = random.integers(-128, 128, (600, 21)).astype("i1")
truth = np.linalg.norm(X[:300, None].astype(float) - X[300:], axis=2)

x, y = products.as_words(X[:300], members=False), products.as_words(X[300:], members=True)
sums = tiles.cluster_sums(products.ByBytes(), x, y, ones[:300], np.array([0, 300]))[0]
np.testing.assert_allclose(sums[0, 0], truth.sum(axis=1), rtol=1e-13)

X = X.astype("f4")
halves = np.arange(600).reshape(2, 300)
x, y = (rounded.encode(X, ones, half, products.Frame.of(X), 1, random) for half in halves)
for (sums, variances), axis in zip(rounded.sums(x, y, mutual=True), (1, 0), strict=True):
    assert (abs(sums[:300] - truth.sum(axis=axis)) < 6 * variances[:300] ** 0.5).all()
    assert (variances[:300] ** 0.5 < 2e-6 * sums[:300]).all()
"""


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()


def test_kernels_without_avx512_and_without_a_cache_folder():
    run(
        PLAIN,
        NUMBA_CPU_NAME="generic",
        NUMBA_CPU_FEATURES="",
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",  # which then finds no folder
        NUMBA_CACHE_DIR="",
    )


@pytest.mark.skipif("+avxvnni" not in get_host_cpu_features().split(","), reason="needs AVX-VNNI")
def test_integer_products_in_256_bits_and_without_winograds_sums():
    run(NARROW, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma,+avxvnni")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_magnitudes(dtype):
    values = np.array([[0, -0.0, -0.25], [3, -8, 0.5]], dtype)
    assert inspection.magnitudes(values.T) == (0.25, 8)
    assert inspection.magnitudes(values * 0) == (np.inf, 0)
    assert np.isnan(inspection.magnitudes(np.r_[values[0], np.nan, np.inf].astype(dtype))[1])


@given(st.integers(0, 99), st.integers(0, 98))
def test_digests_add_up_and_notice_a_swap(cut, i):
    values = np.arange(100.0)
    whole = inspection.digest(values, 0)
    assert (
        inspection.digest(values[:cut], 0) + inspection.digest(values[cut:], cut)
    ) % 2**64 == whole
    values[[i, i + 1]] = values[[i + 1, i]]
    assert inspection.digest(values, 0) != whole
