import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsil import labels as module
from dsil.errors import InputError
from dsil.labels import encode


def decoded(labels):
    return [[*labels.names.tolist(), None][code] for code in labels.codes]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.sampled_from([st.integers(-3, 3), st.integers(-(2**62), 2**62), st.text("ab12", min_size=1)])
    .flatmap(lambda values: st.lists(st.none() | values, min_size=1, max_size=12))
)  # fmt: skip
def test_every_container_gives_the_labels_back(values):
    filler = next((value for value in values if value is not None), 0)
    filled = [filler if value is None else value for value in values]
    masked = np.ma.masked_array(filled, [value is None for value in values])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "BLOCK", 5)
        for container in np.array(values, object), masked, pd.Categorical(np.array(values, object)):
            labels = encode(container)
            assert decoded(labels) == values
            assert labels.first_rows().tolist() == [values.index(n) for n in labels.names.tolist()]


def test_text_is_in_natural_order_and_categories_in_their_own():
    assert encode(np.array(["10", "b2", "2", "-1", "b10"])).names.tolist() == [
        "-1", "2", "10", "b2", "b10",
    ]  # fmt: skip
    grades = pd.Categorical(["high", "low", None], ["low", "fair", "high"])
    assert encode(grades).names.tolist() == ["low", "high"]


def test_large_labels_stay_apart():
    labels = encode(np.array([2**60, None, 2**60 + 1], object))
    assert labels.matching([str(2**60 + 1)]).tolist() == [1]
    with pytest.raises(InputError, match=r"row 1 .* too large for a float"):
        encode(np.array([1, 2**60, np.nan]))


@pytest.mark.parametrize("dtype", ["i8", "f8"])
def test_only_the_codes_grow_with_the_rows(dtype, monkeypatch):
    monkeypatch.setattr(module, "BLOCK", 1000)
    values = (np.arange(200_000) % 7 * 3).astype(dtype)
    tracemalloc.start()
    encode(values).first_rows()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * len(values)
