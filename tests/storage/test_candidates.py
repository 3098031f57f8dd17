import numpy as np
import pytest

from dsil.errors import InputError
from dsil.inputs.location import Location
from dsil.storage.candidates import INDEX, Index, candidate_store, open_index, write_index
from tests.results.made_up import result_of


def test_an_index_opens_with_its_results_until_one_is_replaced(tmp_path):
    folder = Location.of(tmp_path)
    results = {2: result_of([3, 3]), "../A b": result_of([2, 2, 2])}
    for name, result in results.items():
        result.save(candidate_store(folder, name).url)
    extras = {"baseline": np.array([np.nan, 0.2, 0.3])}
    write_index(folder, Index([1, *results], "macro", {1: "one cluster"}, extras))
    index, opened = open_index(folder)
    assert (index.names, index.average) == ([1, 2, "../A b"], "macro")
    assert index.unscored == {1: "one cluster"}
    np.testing.assert_equal(index.extras, extras)
    assert [r.score for r in opened.values()] == [r.score for r in results.values()]

    result_of([4, 2]).save(candidate_store(folder, 2).url, overwrite=True)
    with pytest.raises(InputError, match="replaced since"):
        open_index(folder)


def test_a_users_file_is_not_taken_for_the_index(tmp_path):
    (tmp_path / INDEX).write_text("{}")
    with pytest.raises(InputError, match="will not replace"):
        candidate_store(Location.of(tmp_path), 2)
    with pytest.raises(InputError, match="no readable"):
        open_index(Location.of(tmp_path))
