"""The advice, in simulated searches and synthetic studies where the right step is known."""

import html
import math
import re
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gramtune.evaluation.learning_curve import _folds
from gramtune.metrics.bootstrap import Interval
from gramtune.report import advice
from gramtune.report.data import ReportData
from gramtune.report.edges import wider_ranges
from gramtune.report.search_advice import on_budget, on_edges, on_ranges
from gramtune.report.tuning import gain_from_doubling
from gramtune.search.record import SearchRecord
from gramtune.search.sampling import draw
from gramtune.studyfile.space import Choice, Parameter, Range, space_to_json
from gramtune.variants.cross_validation import TrialResult
from tests.support import job_of, table, write_study

STANDARD_ERROR = 0.01
LOG_RANGE = Range(0.01, 10.0, log=True)


def search_of(c_range, best_c, best_order=4, size=40, seed=0):
    """The score has a peak in C and in the order, a step in the choice, an idle parameter and some noise."""
    space = {"C": c_range, "order": Range(2, 6), "case": Choice(("a", "b")), "idle": Range(0.2, 0.9)}
    noise = np.random.RandomState(seed).normal(0, 0.002, size)
    trials = []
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
    return list(wider_ranges(replace(search, standard_error=STANDARD_ERROR), parameters))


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
    assert [[wider[:2] for wider in verdict] for verdict in verdicts] == [expected] * 4


def test_the_line_is_valid_and_keeps_to_the_parameters_limit():
    search = search_of(Range(0.001, 0.05), 1)
    assert tomllib.loads(widened(search)[0].line) == {"C": {"low": 0.001, "high": 0.5, "log": True}}
    assert widened(search, C=0.05) == []
    minimised = [trial._replace(score=-trial.score) for trial in search.trials]
    assert widened(replace(search, trials=minimised, direction="minimize")) == widened(search)


@pytest.mark.parametrize("size", [10, 12, 19])
def test_a_steep_edge_is_mostly_found_in_few_trials(size):
    def named(best_c):
        searches = (search_of(LOG_RANGE, best_c, size=size, seed=seed) for seed in range(20))
        return sum(any(wider.parameter == "C" for wider in widened(search)) for search in searches)

    assert named(100) >= 14
    assert named(0.3) <= 2


def judged(search):
    return replace(search, standard_error=STANDARD_ERROR, wider_ranges=widened(search))


@pytest.mark.parametrize("size", [2, 4, 9])
def test_few_trials_that_differ_in_several_parameters_say_nothing_of_ranges(size):
    searches = [judged(search_of(LOG_RANGE, 100, size=size, seed=seed)) for seed in range(20)]
    assert on_ranges(searches) is None
    assert on_edges(searches) == ""


def test_the_verdict_on_the_ranges_names_its_trials_and_denies_no_rise():
    rising = judged(search_of(LOG_RANGE, 100))
    assert "In 40 trials of s, the macro-f1 still improves" in on_ranges([rising]).evidence
    slight = replace(rising, standard_error=1)
    assert on_ranges([slight]) is None
    assert re.search("In 40 trials.*upper end of the range of `C`.*too small", on_edges([slight]))
    assert on_edges([judged(search_of(LOG_RANGE, 0.3))]).startswith("In 40 trials, nothing suggests")


@pytest.mark.parametrize(("rise", "expected"), [(0.004, [("order", "upper")]), (0, [])])
@pytest.mark.parametrize("seed", range(4))
def test_an_edge_where_the_best_trials_crowd_is_found_beside_a_collapse(rise, expected, seed):
    search = search_of(Range(0.001, 2.0), 1, size=100, seed=seed)
    noise = np.random.RandomState(seed).normal(0, 0.001, 100)
    trials = []
    for trial in search.trials:
        score = 0.7 - 0.4 * math.exp(-trial.params["C"] / 0.05) + rise * (trial.params["order"] == 6)
        trials.append(trial._replace(score=score + noise[trial.slot]))
    rises = widened(replace(search, trials=trials))
    assert [wider[:2] for wider in rises if wider.parameter == "order" and wider.gain > 0.002] == expected


@pytest.mark.parametrize("seed", range(4))
def test_a_peak_just_above_the_low_end_of_a_uniform_range_is_no_rise_toward_it(seed):
    assert widened(search_of(Range(0.001, 2.0), 0.1, size=200, seed=seed)) == []


def test_a_rise_toward_the_untried_values_of_a_uniform_range_calls_for_a_log_scale():
    step = on_ranges([judged(search_of(Range(0.001, 2.0), 0.005))])
    assert "toward the low values of `C`, which uniform draws" in step.evidence
    assert step.change.edits == {"space.svm": ["C = { low = 0.001, high = 2, log = true }"]}


def test_few_trials_call_for_more_only_if_their_scores_lie_far_apart():
    search = search_of(LOG_RANGE, 100, size=4)
    assert on_budget(replace(search, standard_error=0.001)).change.options == {"trials": 20}
    close = on_budget(replace(search, standard_error=0.1))
    assert (close.worth, close.evidence) == (
        0,
        "The search s has finished 4 trials, which is too few to tell whether more would help.",
    )
    assert close.action == "Run more trials."
    assert not on_budget(replace(search, trials=search.trials[:2], standard_error=0.001)).worth


def test_the_advice_asks_for_no_more_trials_than_the_space_has_settings():
    trials = [TrialResult(slot, {"order": slot + 2}, slot / 10, []) for slot in range(3)]
    search = replace(search_of(LOG_RANGE, 1, size=3), stored_space=space_to_json({"order": Range(2, 7)}), trials=trials)
    assert on_budget(search).change.options == {"trials": 6}


@pytest.mark.parametrize("budget", [12, 18])
def test_a_search_that_the_clock_ended_needs_more_time_and_has_no_budget(budget):
    search = replace(search_of(LOG_RANGE, 0.3, size=12), budget=budget, has_open_budget=True, time_limit=30.0)
    verdict = on_budget(replace(search, standard_error=0.001))
    assert (verdict.action, verdict.change.options) == ("Search for longer.", {"time_limit": 60})
    assert verdict.evidence.startswith("The search s has finished 12 trials, and twice")


def test_the_expected_gain_is_near_what_twice_the_trials_gain():
    doubled = [search_of(LOG_RANGE, 0.3, size=48, seed=seed) for seed in range(60)]
    halves = [replace(search, trials=search.trials[:24], budget=24) for search in doubled]
    gained = np.mean(
        [full.best(1)[0].score - half.best(1)[0].score for full, half in zip(doubled, halves, strict=True)]
    )
    assert gained < np.mean(list(map(gain_from_doubling, halves))) < 2.5 * gained

    def verdict(**changes):
        return on_budget(replace(halves[0], **changes))

    assert verdict(standard_error=0.1).action == "Leave the search as it is."
    assert verdict(standard_error=0.001).change.options == {"trials": 48}
    assert verdict(budget=50, standard_error=0.001).action == "Finish the search."
    assert "by chance alone" not in verdict(standard_error=0).evidence


@pytest.mark.parametrize(
    ("scores", "sides"), [((0.5, 0.6, 0.7), ["upper"]), ((0.7, 0.6, 0.5), ["lower"]), ((0.5, 0.7, 0.6), [])]
)
def test_a_small_space_is_judged_once_all_of_it_has_run(scores, sides):
    trials = [TrialResult(slot, {"order": slot + 2}, score, []) for slot, score in enumerate(scores)]
    search = replace(search_of(LOG_RANGE, 1, size=3), stored_space=space_to_json({"order": Range(2, 4)}), trials=trials)
    assert [wider.side for wider in widened(search)] == sides
    assert on_budget(search).evidence == "Every setting of svm has been tried, in 3 trials."
    assert widened(replace(search, trials=trials[:2])) == []


def worded(size, seed, cues):
    """Each of two classes has so many cue words, of which a text has three. Few rows miss most of many cues."""
    random = np.random.RandomState(seed)
    kinds = (random.random_sample(size) < 0.3).astype(int)
    words = [[*(2 * random.randint(cues, size=3) + kind), *-random.randint(1, 500, size=4)] for kind in kinds]
    texts = [" ".join(f"w{word}".replace("-", "x") for word in row) for row in words]
    return pd.DataFrame({"text": texts, "kind": np.where(kinds, "yes", "no")})


KNOWN = {
    "a range too narrow": (600, 60, 12, (0.01, 0.1), "Widen the range of `C`. In 12 trials of demo/svm"),
    "a range too far off to show a rise": (600, 60, 12, (0.001, 0.01), "Widen the range of `C`. On kind"),
    "too few trials": (600, 60, 3, (0.0001, 10), "Run more trials"),
    "too few rows": (300, 200, 12, (10, 100), "Label more rows."),
    "nothing to gain": (600, 5, 12, (0.1, 10), "Use the model as it is."),
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
@pytest.mark.parametrize("case", KNOWN)
def test_the_step_that_is_known_to_be_right_comes_first(case, seed, command, light_runs):
    rows, cues, trials, (low, high), action = KNOWN[case]
    c_range = {"low": low, "high": high, "log": True}
    space = {"char_ngrams": 0, "word_ngrams": 1, "lowercase": "none", "C": c_range}
    frames = worded(rows, seed, cues), worded(400, seed + 10, cues)
    study = write_study("svm", {"targets": ["kind"]}, *frames, space=space, trials=trials, ensemble=1, seed=seed)
    printed = re.findall(r"^  \d\. (.*)", command("run", study).out.partition("What next")[2], re.MULTILINE)
    assert printed[0].startswith(action), printed
    page = re.sub("</?code>", "`", Path("storage/demo/report.html").read_text())
    assert [html.unescape(" ".join(parts)) for parts in re.findall("<li><b>(.*?)</b> (.*?)<", page)] == printed
    assert sum(not piece.startswith("Label more rows") for piece in printed) == 1  # the one verdict on the search


def test_a_small_test_set_does_not_hide_that_more_rows_would_help(command, light_runs):
    space = {"char_ngrams": 0, "word_ngrams": 1, "lowercase": "none", "C": 10}
    command(
        "run", write_study("svm", {"targets": ["kind"]}, worded(600, 0, 800), worded(20, 1, 800), space=space, trials=1)
    )
    result = ReportData.load(Path("storage/demo/svm"))
    slow = replace(result, curves={"kind": result.curves["kind"]._replace(outlook=0.02)})
    assert result.analysis.standard_error("kind") > 2 * 0.02
    assert advice.ranked(slow)[0].action == "Label more rows."
    slight = replace(result, curves={"kind": result.curves["kind"]._replace(outlook=0.009)})
    assert "Label more rows." not in [piece.action for piece in advice.ranked(slight)]


@pytest.mark.slow
@pytest.mark.parametrize(("cues", "wrong", "is_advised"), [(400, 0.1, True), (3, 0.2, False), (3, 0.5, False)])
def test_with_few_rows_the_ranking_tells_whether_more_would_help(cues, wrong, is_advised, command, light_runs):
    frame = worded(600, 0, cues)
    space = {"char_ngrams": 0, "word_ngrams": 1, "lowercase": "none", "C": 1}
    is_wrong = np.random.RandomState(1).random_sample(len(frame)) < wrong
    frame["kind"] = np.where((frame.kind == "yes") != is_wrong, "yes", "no")
    command("run", write_study("svm", {"targets": ["kind"]}, frame, False, space=space, trials=1))
    result = ReportData.load(Path("storage/demo/svm"))
    unclear = result.curves["kind"]._replace(gain=Interval(0.0, -0.05, 0.05), outlook=0.0)
    actions = [piece.action for piece in advice.ranked(replace(result, curves={"kind": unclear}))]
    assert ("Label more rows." in actions) == is_advised


def rare_cues(size, seed):
    """One of 120 cues tells a text's class. Each cue is a single character, so it shares no n-gram with another."""
    cues = np.random.RandomState(seed).randint(120, size=size)
    texts = [f"{chr(0x4E00 + cue)} row{seed}x{row}" for row, cue in enumerate(cues)]
    return pd.DataFrame({"text": texts, "kind": np.array(["a", "b", "c"])[cues % 3]})


@pytest.mark.parametrize(
    ("rows", "keys", "is_advised"),
    [(200, {}, True), (200, {"min_texts": 1}, False), (200, {"blend": False}, False), (1500, {}, False)],
)
def test_min_texts_is_named_where_it_is_the_cause(rows, keys, is_advised, command, light_runs):
    space = {"char_ngrams": 0, "word_ngrams": 1, "lowercase": "none", "C": 1}
    keys = {"space": space, "trials": 1, "blend": True} | keys
    study = write_study("svm", {"targets": ["kind"]}, rare_cues(rows, 0), rare_cues(400, 1), **keys)
    printed = " ".join(command("run", study).out.partition("What next")[2].split())
    assert ("min_texts" in printed) == is_advised
    if is_advised:
        assert advice.better_baselines(ReportData.load(Path("storage/demo/blend")))
        assert "Keep the rare n-grams too, if your training texts are not private." in printed
        assert "other ranges" not in printed


def test_the_learning_curve_keeps_groups_whole_and_learns_only_from_earlier_rows():
    frame = table(300).assign(author=np.arange(300) // 4, day=pd.date_range("2020-01-01", periods=300).astype(str))
    data = job_of("svm", frame, {"group": ["author"], "date": "day", "holdout": 0.2}).cv.data
    folds = list(_folds(data, seed=0))
    groups = data.tuning.groups
    assert len(folds) == 3
    for scored, (quarter, half, whole) in folds:
        assert set(quarter) < set(half) < set(whole)
        assert (len(quarter), len(half)) == pytest.approx((len(whole) / 4, len(whole) / 2), abs=4)
        assert data.tuning.dates[whole].max() < data.tuning.dates[scored].min()
        assert all(np.isin(groups, groups[rows]).sum() == len(rows) for rows in (quarter, half, whole))
