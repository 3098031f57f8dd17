import numpy as np
import pytest

from dsil.plots.neighbors import MOST_CLUSTERS
from tests.results.made_up import result_of


def test_colours_and_numbers_are_both_the_shares():
    result = result_of([200] * 4, ["d", "b", "c", "a"], dropped=5)
    ax = result.plot_neighbors()
    shares = ax.images[0].get_array()
    for (row, column), share in np.ma.ndenumerate(shares):
        assert share == pytest.approx(np.mean(result.neighbor_codes[result.codes == row] == column))
    assert len(ax.texts) == 12
    for text in ax.texts:
        assert text.get_text() == f"{shares[text.get_position()[::-1]]:.0%}"


def test_many_clusters_are_cut_to_those_that_overlap_most():
    result = result_of([3] * 50_000)
    ax = result.plot_neighbors()
    assert ax.images[0].get_array().shape == (MOST_CLUSTERS, MOST_CLUSTERS)
    labels = {int(text.get_text()) for text in ax.get_yticklabels()}
    assert labels >= set(result.neighbors()[0].tolist()[:2])
    assert "30 of 50,000" in ax.get_title()
