"""The importances, in seeded searches whose true shares of the variance are known."""

from itertools import product

import numpy as np
import pytest

from gramtune.report.importances import importances, reliable_importances
from gramtune.studyfile.space import Choice, Range, value_at
from gramtune.variants.cross_validation import TrialResult

NOISE = 0.004
UNIFORM = Range(0.001, 2.0)
EFFECTS_OF_C = {
    "a collapse near 0": (UNIFORM, lambda c: 3 * (1 - np.exp(-c / 0.03))),
    "a collapse as large as the other effects": (UNIFORM, lambda c: 0.3 * (1 - np.exp(-c / 0.1))),
    "a cliff at the upper end": (UNIFORM, lambda c: -2.0 * (c > 1.95)),
    "a peak on a log scale": (Range(0.001, 1000.0, log=True), lambda c: 0.1 * np.exp(-(np.log10(c) ** 2) / 2)),
    "none": (UNIFORM, lambda c: 0 * c),
}


def test_a_full_grid():
    """On a full grid, each parameter's share of the variance is known exactly."""
    space = {"rising": Range(0.0, 1.0), "peaked": Range(1, 9), "idle": Choice(("a", "b"))}
    rising = np.linspace(0, 1, 100)
    peaked = np.arange(1, 10)
    draws = [dict(zip(space, values, strict=True)) for values in product(rising, peaked, "ab")]
    trials = [
        TrialResult(slot, params, params["rising"] - 0.1 * abs(params["peaked"] - 5), [])
        for slot, params in enumerate(draws)
    ]
    total = np.var([trial.score for trial in trials])
    expected = {"rising": rising.var() / total, "peaked": (0.1 * abs(peaked - 5)).var() / total, "idle": 0}
    assert importances(trials, space) == pytest.approx(expected, abs=0.005)


def seeded_search(case, size, seed=0):
    """The trials, their space, and the true shares."""
    c_range, effect_of_c = EFFECTS_OF_C[case]
    space = {"C": c_range, "order": Range(2, 9), "case": Choice(("a", "b")), "idle": Range(0.0, 1.0)}
    random = np.random.RandomState(seed)
    trials = []
    for slot in range(size):
        params = {name: value_at(part, random.random_sample()) for name, part in space.items()}
        score = effect_of_c(params["C"]) + 0.015 * params["order"] + 0.04 * (params["case"] == "a")
        trials.append(TrialResult(slot, params, score + random.normal(0, NOISE), []))
    all_c = np.array([value_at(c_range, (step + 0.5) / 2000) for step in range(2000)])
    variances = {"C": effect_of_c(all_c).var(), "order": np.var(0.015 * np.arange(2, 10)), "case": 0.02**2, "idle": 0}
    total = sum(variances.values()) + NOISE**2
    return trials, space, {name: variances[name] / total for name in space}


@pytest.mark.parametrize("size", [400, 4000])
@pytest.mark.parametrize("case", EFFECTS_OF_C)
def test_the_shares_of_random_draws_are_within_a_tenth_of_the_truth(case, size):
    trials, space, truth = seeded_search(case, size)
    assert importances(trials, space) == pytest.approx(truth, abs=0.1)


@pytest.mark.parametrize("case", ["a collapse near 0", "a cliff at the upper end", "a peak on a log scale"])
def test_a_few_hundred_draws_are_reliable(case):
    trials, space, truth = seeded_search(case, 400)
    assert reliable_importances(trials, space) == pytest.approx(truth, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("size", [40, 100])
@pytest.mark.parametrize("case", EFFECTS_OF_C)
def test_few_draws_give_the_right_shares_or_none(case, size):
    for seed in range(20):
        trials, space, truth = seeded_search(case, size, seed)
        assert reliable_importances(trials, space) in ({}, pytest.approx(truth, abs=0.1))


def test_draws_that_missed_a_collapse_give_no_shares():
    trials, space, _ = seeded_search("a cliff at the upper end", 400)
    assert reliable_importances([trial for trial in trials if trial.params["C"] < 1.95], space) == {}


def test_shares_that_rest_on_a_few_outliers_are_not_given():
    trials, space, truth = seeded_search("a collapse as large as the other effects", 100, seed=4)
    assert abs(importances(trials, space)["C"] - truth["C"]) > 0.1
    assert reliable_importances(trials, space) == {}


def test_a_parameter_that_only_some_trials_have_is_not_credited_with_their_branch():
    space = {"family": Choice(("a", "b")), "alpha": Range(0.0, 1.0, conditional=True)}
    random = np.random.RandomState(0)
    trials = [TrialResult(slot, {"family": "a"}, 0.0, []) for slot in range(200)]
    for slot, alpha in enumerate(random.random_sample(200), 200):
        trials.append(TrialResult(slot, {"family": "b", "alpha": alpha}, 1 + alpha, []))
    assert importances(trials, space) == pytest.approx({"family": 0.931, "alpha": 0.069}, abs=0.02)


def test_equal_scores_give_no_parameter_any_share():
    trials = [TrialResult(slot, {"C": 0.01 * slot}, 0.1, []) for slot in range(1, 50)]
    assert importances(trials, {"C": UNIFORM}) == {"C": 0}
