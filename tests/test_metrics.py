import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as plain

from gramtune import metrics

PAIRS = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.floats(0.1, 5)), min_size=2, max_size=30)


@given(PAIRS)
def test_regression_scores(rows):
    gold, predicted, _ = np.array(rows).T
    varies = np.ptp(gold) and np.ptp(predicted)
    assert metrics.spearman(gold, predicted) == pytest.approx(stats.spearmanr(gold, predicted)[0] if varies else 0)
    assert metrics.pearson(gold, predicted) == pytest.approx(stats.pearsonr(gold, predicted)[0] if varies else 0)
    assert metrics.r2(gold, predicted) == pytest.approx(plain.r2_score(gold, predicted))
    assert metrics.rmse(gold, predicted) == pytest.approx(plain.root_mean_squared_error(gold, predicted))


@pytest.mark.filterwarnings("ignore:No positive class")
@given(PAIRS)
def test_label_scores(rows):
    gold, predicted, weights = (np.array(column) for column in zip(*rows, strict=True))
    keys = {"sample_weight": weights, "zero_division": 0}
    precision, recall, macro, _ = plain.precision_recall_fscore_support(gold, predicted, average="macro", **keys)
    expected = {
        "macro-f1": macro,
        "weighted-f1": plain.f1_score(gold, predicted, average="weighted", **keys),
        "accuracy": plain.accuracy_score(gold, predicted, sample_weight=weights),
        "macro-pr-f1": stats.hmean([precision, recall]),
    }
    assert metrics.label_scores(gold, predicted, weights) == pytest.approx(expected)
    area = plain.average_precision_score(gold > 2, predicted, sample_weight=weights)
    assert metrics.average_precision(gold > 2, predicted, weights) == pytest.approx(area)


def test_bias_adjustment_worked_by_hand():
    # The filter selects a tenth. Of 6 rows, 4 are selected and weigh 0.1 * 6 / 4; the others 0.9 * 6 / 2.
    weights = metrics.importance_weights(np.array([1, 1, 1, 1, 0, 0], bool), 0.1)
    assert weights == pytest.approx([0.15] * 4 + [2.7] * 2)
    scores = metrics.label_scores(np.array([1, 1, 1, 0, 1, 0]), np.array([1, 1, 0, 1, 0, 0]), weights, positive=1)
    # Hits weigh 0.3, false alarms 0.15 and misses 2.85.
    assert [scores[name] for name in ("precision", "recall", "f1")] == pytest.approx([2 / 3, 2 / 21, 1 / 6])
    assert metrics.importance_weights(np.ones(3, bool), 0.1).tolist() == [1, 1, 1]


def test_the_bootstrap_draws_whole_groups_within_strata():
    groups, strata = np.arange(20) // 2, np.arange(20) < 6
    for rows in metrics.bootstrap(groups, strata, 20):
        assert (len(rows), strata[rows].sum()) == (20, 6)
        assert np.ptp(np.bincount(rows, minlength=20).reshape(-1, 2), axis=1).max() == 0


def test_expected_best_against_drawing():
    random = np.random.RandomState(0)
    scores = random.normal(size=200)
    best = random.choice(scores, (20_000, 8)).max(axis=1)
    found = np.ravel(metrics.expected_best(scores, np.array([8]), (0.1, 0.9)))
    assert found == pytest.approx([best.mean(), *np.quantile(best, [0.1, 0.9])], abs=0.03)
