import json

import numpy as np

from tests.results.made_up import comparison_of, estimate_of, result_of


def with_means(sizes, means, **options):
    result = result_of(sizes, **options)
    result.s[:] = np.append(means, np.nan)[result.codes]
    return result


def test_the_criterion_picks_the_best():
    candidates = {"uneven": with_means([9, 1], [0.8, 0]), "even": with_means([5, 5], [0.6, 0.6])}
    assert comparison_of(candidates, "micro").best == "uneven"
    assert comparison_of(candidates, "macro").best == "even"


def test_an_unscored_candidate_is_listed_and_never_best():
    comparison = comparison_of({1: None, 2: with_means([4, 4], [-0.5, -0.5], dropped=2)})
    assert comparison.table["note"].tolist() == ["no silhouette: one cluster", "best"]
    assert comparison.table["noise_share"][1] == 0.2
    summary = json.loads(comparison.to_json())
    assert summary["scores"] == {"1": None, "2": -0.5}


def test_estimates_say_so_and_name_the_rivals_within_reach():
    scores = {"far": 0.4, "near": 0.485, "top": 0.5}
    estimates = {name: estimate_of(with_means([5, 5], [s, s])) for name, s in scores.items()}
    comparison = comparison_of(estimates)
    assert (comparison.best, comparison.too_close) == ("top", ["near"])
    assert "estimated" in repr(comparison)
    assert "cannot be told from near" in repr(comparison)
    assert repr(estimates["top"]).startswith("Estimate")
    assert "95% interval 0.490000 to 0.510000" in repr(estimates["top"])
    assert json.loads(json.dumps(estimates["top"].to_dict()))["estimate"]
