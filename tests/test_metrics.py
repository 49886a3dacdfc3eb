from dataclasses import replace
from functools import partial

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as plain

import gramtune
from gramtune.metrics.bootstrap import bootstrap
from gramtune.metrics.registry import METRICS
from gramtune.metrics.scored_set import ScoredSet
from gramtune.tasks.detection import importance_weights
from tests import oracle
from tests.support import FEATURES, study_keys, table

PAIRS = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.floats(0.1, 5)), min_size=2, max_size=30)
OF_NUMBERS = {
    "spearman": lambda *pair: stats.spearmanr(*pair)[0],
    "pearson": lambda *pair: stats.pearsonr(*pair)[0],
    "r2": plain.r2_score,
    "rmse": plain.root_mean_squared_error,
    "mae": plain.mean_absolute_error,
}
OF_LABELS = {
    "macro-f1": partial(plain.f1_score, average="macro"),
    "weighted-f1": partial(plain.f1_score, average="weighted"),
    "accuracy": plain.accuracy_score,
    "balanced-accuracy": plain.balanced_accuracy_score,
    "macro-pr-f1": lambda *pair: stats.hmean(plain.precision_recall_fscore_support(*pair, average="macro")[:2]),
    "mcc": plain.matthews_corrcoef,
    "f1": plain.f1_score,
}
OF_MARGINS = {"roc-auc": plain.roc_auc_score, "average-precision": plain.average_precision_score}


@given(PAIRS)
def test_regression_scores(rows):
    gold, predicted, _ = np.array(rows).T
    scored = ScoredSet(gold, predicted, np.ones(len(gold)))
    varies = np.ptp(gold) and np.ptp(predicted)
    assert METRICS["spearman"](scored) == pytest.approx(stats.spearmanr(gold, predicted)[0] if varies else 0)
    assert METRICS["pearson"](scored) == pytest.approx(stats.pearsonr(gold, predicted)[0] if varies else 0)
    assert METRICS["rank-error-sd"](scored) == pytest.approx(np.std(stats.rankdata(gold) - stats.rankdata(predicted)))
    assert METRICS["r2"](scored) == pytest.approx(plain.r2_score(gold, predicted))
    assert METRICS["rmse"](scored) == pytest.approx(plain.root_mean_squared_error(gold, predicted))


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
    scored = ScoredSet(gold, predicted, weights)
    assert {name: METRICS[name](scored) for name in expected} == pytest.approx(expected)
    area = plain.average_precision_score(gold > 2, predicted, sample_weight=weights)
    binary = ScoredSet(
        (gold > 2) * 1, (predicted > 2) * 1, weights, np.column_stack([-predicted, predicted]), positive=1
    )
    assert METRICS["average-precision"](binary) == pytest.approx(area)


def test_bias_adjustment_worked_by_hand():
    # The filter selects a tenth. Of 6 rows, 4 are selected and weigh 0.1 * 6 / 4; the others 0.9 * 6 / 2.
    weights = importance_weights(np.array([1, 1, 1, 1, 0, 0], bool), 0.1)
    assert weights == pytest.approx([0.15] * 4 + [2.7] * 2)
    scored = ScoredSet(np.array([1, 1, 1, 0, 1, 0]), np.array([1, 1, 0, 1, 0, 0]), weights, positive=1)
    # Hits weigh 0.3, false alarms 0.15 and misses 2.85.
    assert [METRICS[name](scored) for name in ("precision", "recall", "f1")] == pytest.approx([2 / 3, 2 / 21, 1 / 6])
    assert importance_weights(np.ones(3, bool), 0.1).tolist() == [1, 1, 1]


def test_the_bootstrap_draws_whole_groups_within_strata():
    groups = np.arange(20) // 2
    strata = np.arange(20) < 6
    (repeats,) = bootstrap(groups, strata, 20)
    assert repeats.sum(axis=0).tolist() == [20] * 20
    assert repeats[strata].sum(axis=0).tolist() == [6] * 20
    np.testing.assert_array_equal(repeats[::2], repeats[1::2])
    assert np.ptp(repeats, axis=1).all()


@pytest.mark.parametrize("name", [name for name in METRICS if name != "samples-f1"])
def test_a_resample_scores_as_its_repeated_rows_do(name):
    random = np.random.RandomState(0)
    gold, predicted = random.randint(3, size=(2, 40))
    shares = random.dirichlet([1] * 3, 40)
    scored = ScoredSet(gold, predicted, np.ones(40), shares, shares, positive=1)
    (repeats,) = bootstrap(np.arange(40), np.zeros(40), 3)
    expected = [METRICS[name](scored.take(np.repeat(np.arange(40), column))) for column in repeats.T.astype(int)]
    assert METRICS[name].function(replace(scored, repeats=repeats)) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore")
@given(PAIRS)
def test_kappa_and_the_other_added_scores(rows):
    gold, predicted, weights = (np.array(column) for column in zip(*rows, (0, 1, 1), (1, 0, 1), strict=True))
    expected = {
        "balanced-accuracy": plain.balanced_accuracy_score(gold, predicted, sample_weight=weights),
        "mcc": plain.matthews_corrcoef(gold, predicted, sample_weight=weights),
        "mae": plain.mean_absolute_error(gold, predicted, sample_weight=weights),
        "qwk": plain.cohen_kappa_score(gold, predicted, weights="quadratic", sample_weight=weights),
    }
    scored = ScoredSet(gold, predicted, weights)
    assert {name: METRICS[name](scored) for name in expected} == pytest.approx(expected, abs=1e-9)


def test_scores_of_probabilities():
    random = np.random.RandomState(0)
    gold = random.randint(3, size=50)
    weights = random.random_sample(50)
    shares = random.dirichlet([1] * 3, 8)
    probabilities = shares[random.randint(8, size=50)]  # Repeated rows make ties.
    scored = ScoredSet(gold, gold, weights, probabilities, probabilities)
    expected = {
        "log-loss": plain.log_loss(gold, probabilities, sample_weight=weights),
        "roc-auc": plain.roc_auc_score(gold, probabilities, multi_class="ovr", sample_weight=weights),
        "average-precision": plain.average_precision_score(gold, probabilities, sample_weight=weights),
    }
    assert {name: METRICS[name](scored) for name in expected} == pytest.approx(expected)


@given(st.lists(st.lists(st.booleans(), min_size=6, max_size=6), min_size=1, max_size=12))
def test_scores_of_label_sets(rows):
    gold, predicted = np.hsplit(np.array(rows), 2)
    for average in ("macro", "micro", "samples", "weighted"):
        expected = plain.f1_score(gold, predicted, average=average, zero_division=0)
        assert METRICS[f"{average}-f1"](ScoredSet(gold, predicted, np.ones(len(gold)))) == pytest.approx(expected)


@pytest.fixture(scope="module")
def plain_folds():
    """A table, and for each of its two folds scikit-learn's numbers and margins."""
    frame = table(90, words=3).assign(fold=np.arange(90) % 2)
    folds = []
    params = FEATURES | {"alpha": 1.0, "C": 1.0, "class_weight": "balanced"}
    for held in (frame.fold == 0, frame.fold == 1):
        train = frame[~held]
        new = frame[held]
        numbers = oracle.ridge(params, train.text, train.x, new.text)
        folds.append((new, numbers, oracle.svm(params, train.text, train.found, new.text)[:, 1]))
    return frame, folds


@pytest.mark.parametrize("metric", OF_NUMBERS | OF_LABELS | OF_MARGINS)
def test_a_trial_is_scored_by_the_metric_that_its_study_names(metric, plain_folds):
    frame, folds = plain_folds
    if metric in OF_NUMBERS:
        variant = "ridge"
        target = "x"
        space = {"alpha": 1.0}
        expected = [OF_NUMBERS[metric](new.x, numbers) for new, numbers, _ in folds]
    else:
        variant = "svm"
        target = "found"
        space = {"C": 1.0, "class_weight": "balanced"}
        expected = [
            (OF_LABELS | OF_MARGINS)[metric](new.found == "Yes", margins if metric in OF_MARGINS else margins > 0)
            for new, _, margins in folds
        ]
    study = study_keys(variant, {"targets": [target], "fold": "fold"}, metric=metric, space=FEATURES | space, folds=2)
    objective = gramtune.objective(study, train=frame)
    assert objective.direction == ("minimize" if metric in ("rmse", "mae") else "maximize")
    assert objective(optuna.trial.FixedTrial({})) == pytest.approx(np.mean(expected), abs=1e-6)
