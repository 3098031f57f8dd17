"""Bound a covariance C by a few axes and a ball: q' C q <= rest |q|^2 + |q A|^2.

Both functions take a C with trace 1, and return a bound on its largest eigenvalue, rest, and A.
The axes need only be good, not exact, because the rest is proven for the axes as found.
"""

import numpy as np

Spectrum = tuple[float, float, np.ndarray]

FACTORISED = 128
"""Up to this size, a whole eigendecomposition is the quicker way."""


def of_covariance(covariance: np.ndarray, rank: int) -> Spectrum:
    if len(covariance) <= FACTORISED:
        values, vectors = _descending(covariance)
        rest = values[rank] if rank < len(values) else 0.0
        return values[0], rest, (vectors[:, :rank] * np.sqrt(values[:rank] - rest)).astype("f4")
    values, vectors = _leading(covariance, rank)
    axes = vectors[:, :rank] * np.sqrt(values[:rank])
    rest = _ceiling(covariance - axes @ axes.T, values[rank])
    return min(1, rest + values[0] * (rank > 0)), rest, axes.astype("f4")


def of_rows(rows: np.ndarray, rank: int) -> Spectrum:
    """For C = rows' rows, with fewer rows than columns.

    For orthonormal V, |rows q|^2 is |V' rows q|^2 plus the same for the part of rows outside V.
    """
    gram = (rows @ rows.T).astype(float)
    values, vectors = _descending(gram) if len(gram) <= FACTORISED else _leading(gram, rank)
    v = vectors[:, :rank]
    outside = gram - v @ (v.T @ gram)
    rest = _ceiling(outside - (outside @ v) @ v.T, values[min(rank, len(values) - 1)])
    return min(1, rest + values[0] * (rank > 0)), rest, rows.T @ v.astype("f4")


def _descending(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1].clip(0), vectors[:, ::-1]


def _leading(matrix: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Approximate a few more than `rank` leading eigenpairs, by subspace iteration."""
    basis = np.random.default_rng(0).standard_normal((len(matrix), rank + 8))
    basis = np.linalg.qr(matrix @ (matrix @ basis))[0]
    values, vectors = _descending(basis.T @ matrix @ basis)
    return values, basis @ vectors


def _ceiling(matrix: np.ndarray, guess: float) -> float:
    """Return a number c above every eigenvalue, as the Cholesky factor of c I - matrix proves."""
    ceiling, negated, diagonal = 2.4 * guess + 1e-6, -matrix, matrix.diagonal()
    while ceiling < 1:
        np.fill_diagonal(negated, ceiling - diagonal)
        try:
            np.linalg.cholesky(negated)
        except np.linalg.LinAlgError:
            ceiling *= 2
        else:
            break
    return min(ceiling, 1)
