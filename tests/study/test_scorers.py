"""A scikit-learn scorer as the metric, and probabilities that never see the label that they are scored on."""

from dataclasses import replace

import numpy as np
import optuna
import pytest
from sklearn import metrics
from sklearn.metrics import get_scorer, make_scorer

import gramtune
from gramtune import TextClassifier
from gramtune.runtime.prediction import Prediction, ScoreKind
from tests.support import FEATURES, blend_of, job_of, table, topics

pytestmark = pytest.mark.usefixtures("light_runs")
TWO = {"a": 15, "b": 25}
THREE = {"a": 15, "b": 20, "c": 25}


def trial_score(rows, metric, variant="svm", target="label", **data):
    params = FEATURES | ({"alpha": 1.0} if variant == "ridge" else {"C": 1.0, "class_weight": "none"})
    study = {"variants": [variant], "folds": 2, "space": params, "data": {"text": "text", "targets": [target]} | data}
    objective = gramtune.objective(study, train=rows, metric=metric)
    return objective(optuna.trial.FixedTrial({})), objective.direction


@pytest.mark.parametrize(
    ("sizes", "scorer", "name"),
    [
        (THREE, make_scorer(metrics.f1_score, average="macro"), "macro-f1"),
        ({0: 15, 1: 25}, get_scorer("f1"), "f1"),
        (TWO, get_scorer("roc_auc"), "roc-auc"),
        (
            TWO,
            make_scorer(metrics.average_precision_score, response_method="decision_function", pos_label="a"),
            "average-precision",
        ),
        (TWO, get_scorer("neg_log_loss"), "log-loss"),
        (THREE, get_scorer("neg_log_loss"), "log-loss"),
        (THREE | {"typo": 1}, get_scorer("neg_log_loss"), "log-loss"),
    ],
    ids=["predictions", "0 and 1", "either score", "margins", "two classes", "three", "a class in one fold"],
)
def test_a_scorer_gives_a_trial_the_score_of_the_built_in_metric(sizes, scorer, name):
    rows = topics(sizes, signal=0.15)
    score, direction = trial_score(rows, scorer)
    expected, way = trial_score(rows, name)
    assert (score, direction) == (pytest.approx(expected), way)


def test_a_scorer_of_numbers():
    score, direction = trial_score(table(40), get_scorer("neg_mean_absolute_error"), "ridge", "x")
    assert (score, direction) == (pytest.approx(trial_score(table(40), "mae", "ridge", "x")[0]), "minimize")
    with pytest.raises(gramtune.GramtuneError, match="needs probabilities or decision values"):
        trial_score(table(40), get_scorer("roc_auc"), "ridge", "x")


def test_a_bare_function_that_takes_scores_is_refused():
    with pytest.raises(gramtune.GramtuneError, match=r"`roc_auc_score` takes scores.*make_scorer"):
        trial_score(topics(TWO), metrics.roc_auc_score)


@pytest.mark.parametrize("metric", [get_scorer("f1"), lambda estimator, X, y: 0], ids=["pos_label", "an estimator's"])
def test_a_metric_that_cannot_score_the_labels_is_refused(metric):
    with pytest.raises(gramtune.GramtuneError, match="cannot score these targets"):
        trial_score(topics(TWO), metric)


def test_a_test_label_that_the_metric_refuses_costs_its_score_but_not_the_model(warned):
    def strict_accuracy(gold, predicted):
        if "new" in gold:
            raise ValueError("a new label")
        return np.mean(gold == predicted)

    result = blend_of(topics(TWO), ["label"], topics(TWO | {"new": 1}, 1), arguments={"metric": strict_accuracy})
    scores = result["scores"]["test"]["label"]
    assert np.isnan(np.array(list(scores["strict_accuracy"].values()), float)).all()
    assert scores["accuracy"]["value"] > 0.7
    assert "gives no score on some rows: a new label" in warned()


def squared_error(gold, probabilities, pos_label=None):
    return np.mean(((gold == pos_label) - probabilities) ** 2)


def test_run_scores_the_test_set_with_the_probabilities_of_pos_label():
    test = topics(TWO, seed=1)
    scorer = make_scorer(squared_error, response_method="predict_proba", greater_is_better=False, pos_label="a")
    result = blend_of(topics(TWO), ["label"], test, arguments={"metric": scorer})
    probabilities = gramtune.load("storage/demo/blend/model.gramtune").predict_proba(test.text)
    expected = metrics.brier_score_loss(test.label, probabilities.a, pos_label="a")
    assert result["scores"]["test"]["label"]["squared_error"]["value"] == pytest.approx(expected)
    assert expected < 0.2


def test_a_scorer_gets_integer_labels_with_the_columns_in_their_order():
    """As strings, 10 comes before 2 and 9."""
    train, dev = (topics({2: 15, 9: 20, 10: 25}, seed) for seed in (0, 1))
    given = []

    def first_choice(gold, probabilities):
        given.append(set(gold.tolist()))
        return metrics.accuracy_score(gold, np.array([2, 9, 10])[probabilities.argmax(axis=1)])

    scorer = make_scorer(first_choice, response_method="predict_proba")
    fitted = TextClassifier(1, variants="svm", metric=scorer, space=FEATURES, n_jobs=1, refit="train")
    fitted.fit(train.text, train.label, X_val=dev.text, y_val=dev.label)
    assert given[0] == {2, 9, 10}
    assert fitted.summary_["cv"]["best"] == pytest.approx(scorer(fitted, dev.text, dev.label))
    assert fitted.summary_["cv"]["best"] > 0.7


@pytest.mark.parametrize("sizes", [TWO, THREE], ids=["two classes", "three"])
def test_no_row_is_calibrated_on_its_own_label(sizes):
    cv = job_of("svm", topics(sizes), {"targets": ["label"]}, metric="log-loss").cv
    margins = np.random.RandomState(0).normal(size=(len(cv.corpus), len(sizes)))
    prediction = Prediction({"label": margins.argmax(axis=1)}, {"label": margins})

    def probabilities(labels):
        fold = replace(cv.corpus, targets={"label": labels})
        return cv.task.fitting.for_trial(prediction, ScoreKind.MARGINS, fold, cv.metric).probabilities["label"]

    labels = cv.corpus.targets["label"]
    before = probabilities(labels)
    for row in (0, 1, 17):
        changed = labels.copy()
        changed[row] = "b" if labels[row] == "a" else "a"
        after = probabilities(changed)
        assert after[row].tolist() == before[row].tolist()
        assert (after != before).any()


def test_labels_that_take_turns_do_not_upset_a_trials_calibration():
    rows = topics({"a": 40, "b": 40}, signal=0.5).sort_values("label")
    rows = rows.iloc[np.arange(80).reshape(2, 40).T.ravel()].assign(part=np.arange(80) // 40)
    assert trial_score(rows, "log-loss", fold="part")[0] < 0.3
