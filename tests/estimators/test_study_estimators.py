import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gramtune
from gramtune import TextClassifier, TextRegressor
from gramtune.runtime.errors import GramtuneWarning
from tests.support import table

pytestmark = pytest.mark.usefixtures("light_runs")
FRAME = table(90)
NEW = table(30, seed=1)
QUICK = {"trials": 1, "n_jobs": 1, "space": {"char_ngrams": 2}}


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        (list, lambda frame: frame.kind.tolist()),
        (np.array, lambda frame: np.array([2, 10, -1])[frame.kind.str[1:].astype(int)]),
        (pd.Series, lambda frame: frame.found == "Yes"),
        (pd.Series, lambda frame: frame.kind.astype("category")),
    ],
    ids=["strings", "integers", "booleans", "categories"],
)
def test_labels_come_back_in_their_own_type(texts, labels):
    classifier = TextClassifier(variants="nb-svm", **QUICK).fit(texts(FRAME.text.tolist()), labels(FRAME))
    predicted = classifier.predict(texts(NEW.text.tolist()))
    gold = np.asarray(labels(NEW))
    assert predicted.dtype.kind == gold.dtype.kind
    assert (predicted == gold).mean() > 0.7
    assert (classifier.classes_[classifier.predict_proba(NEW.text).argmax(axis=1)] == gold).mean() > 0.7


def test_a_handful_of_texts_are_learnt():
    texts = ["good", "so good", "good one", "bad", "so bad", "bad one"]
    labels = [1, 1, 1, 0, 0, 0]
    assert TextClassifier(trials=2, n_jobs=1).fit(texts, labels).predict(texts).tolist() == labels


def test_texts_that_share_too_little_get_one_prediction_and_a_warning():
    texts = ["aa", "aa", "aa", "bb", "cc", "dd"]
    with pytest.warns(GramtuneWarning, match="No n-gram occurs in 3 unrelated training texts"):
        fitted = TextRegressor(**QUICK).fit(texts, [1, 1, 1, 2, 3, 4])
    assert np.ptp(fitted.predict(texts)) == 0


def test_nullable_integers_stay_integers_also_for_a_metric_function():
    labels = (FRAME.found == "Yes").astype("Int64")
    classifier = TextClassifier(variants="svm", metric=lambda gold, predicted: (gold * predicted).mean(), **QUICK)
    assert classifier.fit(FRAME.text, labels).predict(NEW.text).dtype == np.int64
    assert classifier.summary_["cv"]["best"] == pytest.approx(1 / 3, abs=0.03)


def test_a_fit_leaves_no_file(monkeypatch):
    monkeypatch.setenv("GRAMTUNE_STORAGE", "sqlite:///not-for-estimators.db")
    monkeypatch.setattr(tempfile, "tempdir", str(Path.cwd()))
    classifier = TextClassifier(**QUICK).fit(FRAME.text, FRAME.kind, groups=np.arange(90) // 2)
    assert not list(Path().iterdir())
    assert (classifier.summary_["variant"], classifier.summary_["scores"]) == ("blend", {})
    assert classifier.summary_["baselines"] == []


def test_inside_a_pipeline_and_a_cross_validation_with_one_storage(command):
    regressor = TextRegressor(storage="sqlite:///kept.db", **QUICK)
    pipeline = make_pipeline(FunctionTransformer(lambda frame: frame.text), regressor)
    assert cross_val_score(pipeline, FRAME, FRAME.x, cv=2).mean() > 0.3
    assert command("list", "--storage", "sqlite:///kept.db").out.count("TextRegressor-") == 2


@pytest.mark.parametrize("estimator", [TextClassifier(**QUICK), TextRegressor(**QUICK)], ids=["classes", "numbers"])
def test_misuse(estimator):
    assert clone(estimator).get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        estimator.predict(["a"])
    with pytest.raises(gramtune.GramtuneError, match="sequence of strings"):
        estimator.fit("one text", FRAME.part)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        estimator.fit(FRAME.text, FRAME.part[1:])


def test_a_study_as_a_dict_and_the_index_of_predictions():
    data = {"train": FRAME, "text": "text", "targets": ("kind",)}
    study = {"variants": "svm", "trials": np.int64(1), "data": data, "space": {"char_ngrams": range(2, 4)}}
    assert gramtune.objective(study).direction == "maximize"
    assert gramtune.run(study, workers=1)["svm"]["finished"] == 1
    model = gramtune.load("storage/study/svm/model.gramtune")
    shuffled = NEW.sample(frac=1, random_state=0)
    with warnings.catch_warnings(action="error"):
        in_order = model.predict(NEW.text.tolist())
        assert in_order.index.tolist() == list(range(30))
        expected = in_order.predicted_kind[shuffled.index]
        for texts in (shuffled, shuffled.text):
            pd.testing.assert_series_equal(model.predict(texts).predicted_kind, expected)
            fresh = model.predict(texts, keep_index=False).predicted_kind
            pd.testing.assert_series_equal(fresh, expected.reset_index(drop=True))
            assert model.predict_proba(texts).index.equals(shuffled.index)
