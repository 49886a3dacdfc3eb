"""The intervals of means over classes cover the true score, however small the classes are."""

import numpy as np
import pytest

from gramtune.evaluation.resampling import Resamples
from gramtune.metrics.bootstrap import Estimate
from gramtune.metrics.registry import METRICS
from gramtune.metrics.scored_set import ScoredSet
from tests.simulations import POPULATIONS, SPARSE_LABELS, Population, class_mean_coverage

CASES = [(population, "macro-f1") for population in POPULATIONS.values()]
CASES += [(Population(600, 250), "macro-pr-f1"), (Population(600, 250), "balanced-accuracy")]


@pytest.mark.slow
@pytest.mark.parametrize(("population", "metric"), CASES)
def test_a_score_and_a_paired_difference_are_covered(population, metric):
    assert (class_mean_coverage(40, population, metric).mean(axis=0) >= 0.8).all()


def test_labels_that_the_test_rows_lack_do_not_keep_the_interval_below_the_true_score():
    assert class_mean_coverage(100, SPARSE_LABELS, "macro-f1")[:, 0].mean() >= 0.8


def test_the_mean_average_precision_of_small_classes_is_mostly_covered():
    random = np.random.default_rng(0)
    metric = METRICS["average-precision"]

    def draw(size):
        gold = random.integers(60, size=size)
        scores = random.normal(size=(size, 60)) + 2.5 * np.eye(60)[gold]
        return ScoredSet(gold, scores.argmax(axis=1), np.ones(size), scores)

    truth = metric(draw(20_000))
    estimates = Resamples(np.arange(140), np.zeros(140), 100).estimate([(draw(140), metric) for _ in range(25)])
    assert np.mean([estimate.interval.low <= truth <= estimate.interval.high for estimate in estimates]) >= 0.75


@pytest.mark.parametrize("metric", ["macro-f1", "macro-pr-f1", "balanced-accuracy", "accuracy", "mcc"])
def test_large_classes_keep_the_percentile_interval(metric):
    scored, _ = Population(300, 4).draw(np.random.default_rng(0), 300)
    (estimate,) = Resamples(np.arange(300), np.zeros(300)).estimate([(scored, METRICS[metric])])
    assert [estimate.interval.low, estimate.interval.high] == np.percentile(estimate.resampled, [2.5, 97.5]).tolist()


def test_the_long_tail_of_r2_on_few_rows_does_not_extend_its_interval():
    scored = ScoredSet(np.array([0.0, 0.2, 0.1, 0.4, 0.3, 0.5, 3.0, 0.2]), np.full(8, 0.8), np.ones(8))
    (estimate,) = Resamples(np.arange(8), np.zeros(8)).estimate([(scored, METRICS["r2"])])
    assert estimate.interval.high <= 0  # No constant explains any variance.


def test_a_corrected_interval_ends_at_a_perfect_score():
    assert Estimate(0.97, np.linspace(0.9, 0.99, 100).tolist(), shortfall=0.1).interval.high == 1
