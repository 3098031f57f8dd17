"""A hash of each row, to find those that are equal."""

import numpy as np

from dsil.kernels.jit import frozen, jit


def row_hashes(values: np.ndarray, codes: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return 64 bits for each row of a dense table, from its bits and its code."""
    bits = frozen(values).view(f"u{min(values.itemsize, 8)}")
    keys = np.random.default_rng(seed).integers(2**64, size=bits.shape[1] + 1, dtype=np.uint64)
    hashes = np.empty(len(values), np.uint64)
    _hash_rows(bits, frozen(codes), keys, hashes)
    return hashes


@jit
def _mixed(bits: np.uint64) -> np.uint64:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return bits ^ (bits >> np.uint64(32))


@jit
def _hash_rows(bits: np.ndarray, codes: np.ndarray, keys: np.ndarray, hashes: np.ndarray) -> None:
    for i in range(len(bits)):
        row, total = bits[i], _mixed(np.uint64(codes[i]) ^ keys[-1])
        for f in range(len(row)):
            total += _mixed(np.uint64(row[f]) ^ keys[f])
        hashes[i] = _mixed(total)
