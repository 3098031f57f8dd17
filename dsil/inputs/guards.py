"""Recognise what would be scored as data and is not: ids, rows of totals, and distances."""

import math
import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from dsil.errors import InputError
from dsil.inputs.arrays import unmasked
from dsil.inputs.nodes import texts
from dsil.inputs.source import Rows, Source
from dsil.labels import Values, encode

_ID_NAME = re.compile(
    r"(.* )?(ids?|uid|uuid|key|idx|no|nr|number|code|barcode|serial)|id .*"
    r"|index|row|customer|client|account|user|member|order|invoice|patient|subject|sample|sku"
)
_QUANTITY = re.compile(
    r"\b(income|salary|wage|price|cost|revenue|sale|amount|spend|balance|value|population|count)s?\b"
)

Test = tuple[Literal["sum", "mean", ""], float] | None
"""Which summary a cell is, if any, and the chance of that by luck; None if it cannot tell."""


def named_like_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(_words(name)))


def mostly_distinct(values: Values) -> bool:
    filled = [cell for cell in texts(values) if cell]
    return 2 * len(set(filled)) > len(filled)


def could_be_key(name: str, head: Values) -> bool:
    """Tell whether the first rows of a column look like those of a key, which a join could use."""
    is_text = head.dtype.kind in "OSUT"
    return head.ndim == 1 and (is_text or named_like_id(name)) and mostly_distinct(head)


def whole_numbers(values: Rows) -> np.ndarray | None:
    """Return a column without its gaps, if what is left are exact whole numbers."""
    values = np.ma.compressed(values) if np.ma.is_masked(values) else np.asarray(values)
    if values.dtype.kind == "f":
        values = values[~np.isnan(values)]
        exact = np.abs(values) <= 2.0 ** (np.finfo(values.dtype).nmant + 1)
        return values if (exact & (values == np.floor(values))).all() else None
    return values if values.dtype.kind in "iu" else None


def id_evidence(name: str, numbers: np.ndarray) -> str | None:
    """Say why a column of whole numbers is more likely an id than a measurement, if it is."""
    n, distinct = len(numbers), np.unique(numbers)
    if named_like_id(name) and n > 2 and len(distinct) > 0.9 * n:
        return "it is named like one, and its whole numbers are distinct"
    if len(distinct) < n or n < 10:
        return None
    offsets = (distinct - distinct[0]).astype(float)
    # How often a measurement that fell this densely would repeat, in its middle half.
    middle = (offsets[3 * n // 4] - offsets[n // 4]) / np.gcd.reduce(offsets.astype(np.uint64))
    repeats, ascending = (n / 2) ** 2 / (2 * middle), np.array_equal(numbers, distinct)
    if np.ptp(np.diff(offsets)) == 0 or repeats > (1.5 if ascending else 7):
        return "its whole numbers are evenly or densely spaced, and never repeat"
    if _QUANTITY.search(_words(name)):
        return None
    if distinct[0] >= 10**7 and len(str(int(distinct[0]))) == len(str(int(distinct[-1]))):
        return "its long whole numbers are distinct, and all of one length"
    # Measurements bunch: they fail Kolmogorov's test, or have tails, or gaps between clusters.
    shares = offsets / offsets[-1]
    even = np.abs(shares - np.linspace(0, 1, n)).max() * math.sqrt(n) < 2
    if n >= 50 and even and shares.std() > 1 / 4 and np.diff(shares).max() * n < math.log(n) + 5:
        return "its whole numbers are distinct, and spread as if drawn by lot"
    return None


def summary_row(columns: Sequence[np.ndarray], labels: "Values | None") -> int | None:
    """Return a row that holds the sums or the means of the other rows, if there is one.

    Such a row is sought at the top, at the bottom, where the largest number is, and where a first
    subtotal could be. A row of means that shares its label with others is a point, filled in.
    """
    n = len(columns[0]) if columns else 0
    if n < 4:
        return None
    last = np.nan_to_num(unmasked(columns[-1]).astype(float), posinf=0, neginf=0)
    subtotals = 3 + np.flatnonzero(np.isclose(last[3:1000], last[:1000].cumsum()[2:-1], 1e-3))
    # Each candidate comes with the rows that it does not summarise.
    candidates = [(row, range(row, n)) for row in (*subtotals[:1], *range(max(3, n - 4), n))]
    candidates += [(row, range(row, row + 1)) for row in (0, int(np.abs(last).argmax()))]
    by_column = [_summaries(unmasked(column).astype(float), candidates) for column in columns]
    for (row, _), *tests in zip(candidates, *by_column, strict=True):
        telling = [test for test in tests if test]
        hits = [chance for matches, chance in telling if matches]
        by_chance = math.prod(hits) * math.comb(len(telling), len(hits))
        if 2 * len(hits) >= len(telling) and by_chance < 1e-4:
            sums = any(matches == "sum" for matches, _ in telling)
            if sums or labels is None or len(labels) != n or not _in_a_cluster(row, labels):
                return row
    return None


def _in_a_cluster(row: int, labels: Values) -> bool:
    codes = encode(labels, fractions=True).codes
    return bool(codes[row] >= 0 and np.count_nonzero(codes == codes[row]) > 1)


def refuse_distances(source: Source) -> None:
    """Stop at a square, symmetric matrix with a zero diagonal, which a sample of rows shows."""
    n, d = source.shape
    if n != d or n < 3 or abs(float(source.read(0, 1)[0, 0])) > 1e-3:
        return
    rows = np.unique(np.linspace(0, n - 1, max(8, min(200, 2**24 // source.row_bytes)), dtype=int))
    block = source.take(rows)[:, rows]
    block = (block if isinstance(block, np.ndarray) else block.toarray()).astype(float)
    noise = 1e-3 * np.abs(block).max()
    distances = -np.inf < -noise < block.min()
    if distances and np.allclose(block, block.T - np.diag(block.diagonal()), 0, noise):
        raise InputError(
            f"{source.name} is square and symmetric, with zeros on its diagonal. If it holds "
            "distances, say metric='precomputed' (--metric precomputed); if its rows are points, "
            "name their metric, as with metric='euclidean' (--metric euclidean)"
        )


def _words(name: str) -> str:
    """Return "customerID" or "Customer_Id." as "customer id"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][a-z]*", name)).lower()


def _summaries(values: np.ndarray, candidates: Sequence[tuple[int, range]]) -> list[Test]:
    """Test each candidate row against the rows outside its range. This takes over `values`."""
    filled = np.abs(values) < 1e150  # so that squares are finite
    values[~filled] = 0
    total, count = values.sum(), np.count_nonzero(filled)
    rows = np.flatnonzero(filled)
    tests: list[Test] = []
    for row, apart in candidates:
        above = rows[: rows.searchsorted(row)] if apart.stop == len(values) else rows
        sample = above[:: max(1, len(above) // 1000)]
        others, cut = values[sample[sample != row]], slice(apart.start, apart.stop)
        rest = total - values[cut].sum(), int(count - np.count_nonzero(filled[cut]))
        usable = filled[row] and len(others) > 2 and np.ptp(others) > 0
        tests.append(_summarises(values[row], *rest, others) if usable else None)
    return tests


def _summarises(value: float, total: float, count: int, others: np.ndarray) -> Test:
    """Compare a value with the `total` and the mean of `count` values, such as `others`."""
    unit, largest = min(map(_last_digit, others[:20])), np.abs(others).max()
    slack = _last_digit(value) / 2 + 1e-7 * abs(value)
    drift = unit * math.sqrt(count) if unit < 1 else 0  # of a sum, as the cells were rounded
    if abs(value - total) <= slack + drift < abs(total) - largest:
        return "sum", 2 * (slack + drift) / abs(total) / (
            count**2 if abs(total) > 2 * largest else 1
        )
    mean, slack = total / count, slack + drift / count
    chance = max(2 * slack / others.std(), np.mean(np.abs(others - mean) <= slack))
    return ("mean" if abs(value - mean) <= slack else "", chance) if chance < 0.1 else None


def _last_digit(value: float) -> float:
    """Return the size of the last decimal place that a number needs."""
    return next((10.0**-places for places in range(12) if round(value, places) == value), 0)
