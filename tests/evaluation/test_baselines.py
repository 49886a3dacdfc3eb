"""The untuned baseline, against plain scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from gramtune.evaluation.baselines import untuned_results
from tests.support import job_of, rich_table, table, ten_line_script

ODD_TEXTS = ["?", "I a", "Ha ha HA  ha!", "ΟΔΟΣ İstanbul\tＦＵＬＬ", "ไม่อร่อยเลย", "see http://a.example/1 @ann"]


def with_odd_texts(frame):
    frame.loc[: len(ODD_TEXTS) - 1, "text"] = ODD_TEXTS
    return frame


def untuned_prediction(variant, train, data, test=None):
    return untuned_results(job_of(variant, train, data, test=test).cv, min_texts=1).prediction


@pytest.mark.parametrize("kinds", [2, 4])
@pytest.mark.parametrize("space", [" ", ""])
def test_the_untuned_classifier_is_the_script(kinds, space):
    train = with_odd_texts(table(300, kinds=kinds))
    test = with_odd_texts(table(50, seed=1, kinds=kinds))
    for frame in (train, test):
        frame["text"] = frame.text.str.replace(" ", space)
    expected = ten_line_script(LinearSVC()).fit(train.text, train.kind).decision_function(test.text)
    margins = untuned_prediction("svm", train, {"targets": ["kind"]}, test).scores["kind"]
    np.testing.assert_allclose(margins[:, 1] if kinds == 2 else margins, expected, atol=2e-3)


def test_each_label_of_a_set_gets_a_classifier_of_its_own():
    train = rich_table()
    test = rich_table(40, 1)
    cv = job_of("svm", train, {"targets": ["tags"], "multilabel": True}, test=test).cv
    plain = ten_line_script(OneVsRestClassifier(LinearSVC())).fit(train.text, cv.task.gold(cv.corpus)["tags"])
    margins = untuned_results(cv, min_texts=1).prediction.scores["tags"]
    np.testing.assert_allclose(margins, plain.decision_function(test.text), atol=2e-3)


def test_the_untuned_regressor_is_the_script():
    train = with_odd_texts(table(300))
    train["x"] += 1e6
    test = table(50, seed=1)
    plain = ten_line_script(Ridge(tol=1e-8)).fit(train.text, train.x)
    values = untuned_prediction("ridge", train, {"targets": ["x"]}, test).values["x"]
    np.testing.assert_allclose(values, plain.predict(test.text), rtol=0, atol=1e-3)


def test_out_of_fold_the_baseline_learns_from_the_weighted_rows_of_the_other_folds():
    frame = table(100).assign(w=np.tile([0.5, 1.5], 50))
    cv = job_of("ridge", frame, {"targets": ["x"], "weight": "w"}).cv
    is_held_out = cv.data.fold_masks[1]
    train = frame[~is_held_out]
    plain = ten_line_script(Ridge(tol=1e-8)).fit(train.text, train.x, ridge__sample_weight=train.w)
    values = untuned_results(cv, min_texts=1).prediction.values["x"]
    np.testing.assert_allclose(values[is_held_out], plain.predict(frame.text[is_held_out]), atol=1e-3)


def test_the_cost_of_min_texts_is_that_of_min_df():
    train = table(40)
    test = table(100, seed=1)
    (cost,) = untuned_results(job_of("svm", train, {"targets": ["kind"]}, test=test).cv, min_texts=3).min_texts_costs
    for min_df, score in [(1, cost.result), (3, cost.score)]:
        predicted = ten_line_script(LinearSVC(), min_df).fit(train.text, train.kind).predict(test.text)
        assert score.value == pytest.approx(f1_score(test.kind, predicted, average="macro"))
    assert cost.difference.value != 0


def test_texts_with_no_words_get_a_baseline():
    train = table(40)
    train["text"] = [mark * (1 + row) for row, mark in enumerate(np.where(train.kind == train.kind[0], "?", "!"))]
    test = train.assign(text="??")
    cv = job_of("svm", train, {"targets": ["kind"]}, test=test).cv
    predicted = untuned_results(cv, min_texts=3).prediction.values["kind"]
    assert (predicted == cv.task.gold(cv.corpus)["kind"][0]).all()
