"""The margins of a required recall or precision, on scores whose true rates are known."""

import numpy as np
import pytest
from scipy import stats

from gramtune.metrics.bounds import design_effect, lower_bound
from gramtune.runtime.decisions import Promise
from gramtune.tasks.promises import Decisions, ThresholdCurve

SEPARATION = 3.0
PRIOR = 0.2
LEVEL = 0.85


def decisions(is_right, is_chosen=None, weights=None, groups=None):
    size = len(is_right)
    weights = np.ones(size) if weights is None else weights
    groups = np.arange(size) if groups is None else groups
    return Decisions(False, np.ones(size, bool), is_right, is_chosen, weights, groups)


def test_independent_rows_get_the_exact_binomial_interval():
    for hits in (0, 17, 20):
        outcome = decisions(np.ones(20, bool), np.arange(20) < hits).outcome(Promise("t", "yes", "recall", 0.9))
        assert (outcome.score.low, outcome.score.high) == pytest.approx(stats.binomtest(hits, 20).proportion_ci())
        assert outcome.verdict == {0: "fails", 17: "unclear", 20: "holds"}[hits]


def test_copies_and_a_common_weight_add_nothing():
    is_hit = np.repeat(np.arange(40) < 36, 3)
    groups = np.repeat(np.arange(40), 3)
    assert design_effect(is_hit, np.ones(120), groups) == 3
    sums = np.array([[7], [49]])
    assert lower_bound(108 * sums, 12 * sums, 7, 3, 0.1) == pytest.approx(stats.beta.ppf(0.1, 36, 5))


def test_a_threshold_gives_up_nothing_for_nothing():
    trade = ThresholdCurve(decisions(np.arange(100) < 50), -np.arange(100.0), None)
    assert trade.thresholds[trade.best("recall", 0.5)] == trade.thresholds[trade.best("precision", 0.5)] == -49.5


def test_over_time_every_period_must_meet_the_level():
    scores = np.arange(200.0)
    periods = np.arange(200) // 20
    is_right = scores % 2 == 0
    scores[is_right] += 100
    pooled, dated = (ThresholdCurve(decisions(is_right), scores, one) for one in (None, periods))
    assert pooled.recall[pooled.best("recall", 0.5)] < 0.9 < dated.recall[dated.best("recall", 0.5)]


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["recall", "precision"])
@pytest.mark.parametrize("design", ["plain", "groups", "weights"])
def test_it_holds_in_nine_samples_of_ten(metric, design):
    random = np.random.default_rng(0)
    held = []
    for _ in range(200):
        groups = np.arange(1000) // (10 if design == "groups" else 1)
        is_right = (random.random(1000) < PRIOR)[groups]
        scores = SEPARATION * is_right + (random.normal(size=1000)[groups] + random.normal(size=1000)) / np.sqrt(2)
        # A filter has kept every high score, and a third of the others.
        weights = np.where((design == "weights") & (scores < 2.5), 3.0 * (random.random(1000) < 1 / 3), 1)
        kept = weights > 0
        trade = ThresholdCurve(decisions(is_right[kept], None, weights[kept], groups[kept]), scores[kept], None)
        if (place := trade.best(metric, LEVEL)) is not None:
            recall, false = stats.norm.sf(trade.thresholds[place] - np.array([SEPARATION, 0]))
            held.append((recall if metric == "recall" else 1 / (1 + (1 - PRIOR) * false / (PRIOR * recall))) >= LEVEL)
    assert len(held) > 20
    assert np.mean(held) >= 0.87  # Two standard errors below nine in ten are 0.86.
