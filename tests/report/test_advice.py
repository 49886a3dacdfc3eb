"""The advice on ranges and on the budget, in searches of simulated scores whose optimum is known."""

import math
import tomllib
from dataclasses import replace

import numpy as np
import pytest

from gramtune.report import advice
from gramtune.report.data import SearchRecord
from gramtune.report.edges import wider_ranges
from gramtune.report.tuning import gain_from_doubling
from gramtune.search.sampling import draw
from gramtune.studyfile.space import Choice, Parameter, Range, space_to_json
from gramtune.variants.cross_validation import TrialResult

STANDARD_ERROR = 0.01
LOG_RANGE = Range(0.01, 10.0, log=True)


def search_of(c_range, best_c, best_order=4, size=40, seed=0):
    """The score has a peak in C and in the order, a step in the choice, an idle parameter and some noise."""
    space = {"C": c_range, "order": Range(2, 6), "case": Choice(("a", "b")), "idle": Range(0.2, 0.9)}
    noise, trials = np.random.RandomState(seed).normal(0, 0.002, size), []
    for slot in range(size):
        params = draw(space, seed, slot)
        peak = 0.15 * math.exp(-(math.log10(params["C"] / best_c) ** 2) / 3)
        score = 0.4 + peak - 0.002 * (params["order"] - best_order) ** 2 + 0.01 * (params["case"] == "a") + noise[slot]
        trials.append(TrialResult(slot, params, score, []))
    return SearchRecord(
        "s", "svm", "macro-f1", "maximize", space_to_json(space), size, trials, 0, 0, 0, 0, {"random": size}
    )


def widened(search, **limits):
    parameters = {name: Parameter(part, limit=limits.get(name, math.inf)) for name, part in search.space.items()}
    return wider_ranges(replace(search, standard_error=STANDARD_ERROR), parameters)


@pytest.mark.parametrize(
    ("c_range", "best_c", "best_order", "expected"),
    [
        (Range(0.001, 0.05), 1, 4, [("C", "upper")]),
        (LOG_RANGE, 100, 4, [("C", "upper")]),
        (LOG_RANGE, 0.001, 4, [("C", "lower")]),
        (LOG_RANGE, 0.3, 9, [("order", "upper")]),
        (LOG_RANGE, 0.3, 4, []),
        (LOG_RANGE, 2, 5, []),
        (Range(0.001, 2.0), 0.5, 4, []),
    ],
)
def test_an_optimum_outside_a_range_is_found_and_one_inside_is_not(c_range, best_c, best_order, expected):
    verdicts = [widened(search_of(c_range, best_c, best_order, seed=seed)) for seed in range(4)]
    assert [[(name, side) for name, side, _ in verdict] for verdict in verdicts] == [expected] * 4


def test_the_line_is_valid_and_keeps_to_the_parameters_limit():
    search = search_of(Range(0.001, 0.05), 1)
    assert tomllib.loads(widened(search)[0].line) == {"C": {"low": 0.001, "high": 0.5, "log": True}}
    assert widened(search, C=0.05) == []
    minimised = [trial._replace(score=-trial.score) for trial in search.trials]
    assert widened(replace(search, trials=minimised, direction="minimize")) == widened(search)
    assert widened(search_of(LOG_RANGE, 100, size=19)) is None
    ((sentence, _),) = advice.range_verdicts(replace(search, wider_ranges=[]))
    assert "ranges are fine" in sentence


def test_the_expected_gain_is_near_what_twice_the_trials_gain():
    doubled = [search_of(LOG_RANGE, 0.3, size=48, seed=seed) for seed in range(60)]
    halves = [replace(search, trials=search.trials[:24], budget=24) for search in doubled]
    gained = np.mean(
        [full.best(1)[0].score - half.best(1)[0].score for full, half in zip(doubled, halves, strict=True)]
    )
    assert gained < np.mean(list(map(gain_from_doubling, halves))) < 2.5 * gained

    def verdict(**changes):
        return advice.budget_verdict(replace(halves[0], **changes))

    assert verdict(standard_error=0.1).startswith("The budget was enough: twice the trials")
    assert verdict(budget=50, standard_error=0.001).startswith("Only 24 of the 50 trials have run. More")
    assert "standard error" not in verdict(standard_error=0)


@pytest.mark.parametrize(
    ("scores", "sides"), [((0.5, 0.6, 0.7), ["upper"]), ((0.7, 0.6, 0.5), ["lower"]), ((0.5, 0.7, 0.6), [])]
)
def test_a_small_space_is_judged_once_all_of_it_has_run(scores, sides):
    trials = [TrialResult(slot, {"order": slot + 2}, score, []) for slot, score in enumerate(scores)]
    search = replace(search_of(LOG_RANGE, 1, size=3), stored_space=space_to_json({"order": Range(2, 4)}), trials=trials)
    assert [wider.side for wider in widened(search)] == sides
    assert advice.budget_verdict(search).startswith("Every setting has been tried")
    assert widened(unfinished := replace(search, trials=trials[:2])) is None
    assert "takes 3 different" in next(advice.range_verdicts(unfinished))[0]
