"""What a registered estimator gets as `y`."""

from unittest import mock

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import gramtune
from gramtune.plan import settings
from tests.support import topics

pytestmark = pytest.mark.usefixtures("own_variants", "light_runs")
STUDY = {"name": "demo", "variants": ["mine"], "folds": 2, "ensemble": 1, "data": {"text": "text", "targets": "label"}}
MODEL = "storage/demo/mine/model.gramtune"


class Spy(MultinomialNB):
    """Notes the classes of every fit."""

    seen = None

    def fit(self, X, y):
        Spy.seen.add(repr(np.unique(y).tolist()))
        return super().fit(X, y)


@pytest.fixture
def seen():
    Spy.seen = set()
    gramtune.register_variant("mine", make_pipeline(TfidfVectorizer(), Spy()), {"spy__alpha": [0.1, 0.5, 1.0]})
    return Spy.seen


def frame_of(labels, signal=0.8):
    frame = topics({f"c{code}": 20 for code in range(len(labels))}, signal=signal)
    return frame.assign(label=[labels[int(name[1:])] for name in frame.label])


@pytest.mark.parametrize("labels", [["ham", "spam"], [1, 2, 10], [-1, 1], [False, True]], ids=str)
def test_class_weight_names_the_same_class_as_in_scikit_learn(labels):
    frame = frame_of(labels, signal=0.1)
    frame.to_csv("train.csv", index=False)
    pipeline = make_pipeline(TfidfVectorizer(), RidgeClassifier(30, class_weight={labels[1]: 1.5}, solver="lsqr"))
    gramtune.register_variant("mine", pipeline)
    gramtune.run(STUDY, train="train.csv", trials=1, workers=1)

    expected = clone(pipeline).fit(frame.text, frame.label).predict(frame.text)
    predicted = gramtune.load(MODEL).predict(frame.text).predicted_label
    assert list(map(str, predicted)) == list(map(str, expected))


@pytest.mark.parametrize("labels", [["1", "10", "2"], [1, 2, 10], [1.0, 2.0]], ids=str)
def test_an_estimator_passes_on_the_very_values_of_y(seen, labels):
    frame = frame_of(labels)
    classifier = gramtune.TextClassifier(trials=1, variants="mine", n_jobs=1).fit(frame.text, frame.label)
    likeliest = classifier.classes_[classifier.predict_proba(frame.text).argmax(axis=1)]
    assert (likeliest == frame.label).mean() > 0.9
    classifier.save("model.gramtune")
    gramtune.load("model.gramtune").predict(["a text"])
    assert seen == {repr(labels)}


def test_a_study_and_a_model_from_before_keep_the_codes(seen):
    frame = frame_of(["ham", "spam"])
    before = {**settings.current_defaults(), "fits_own_variants_on_labels": False}
    with mock.patch.object(settings, "current_defaults", return_value=before):
        gramtune.run(STUDY, train=frame, trials=1, workers=1)
    gramtune.run(STUDY, train=frame, trials=2, workers=1)
    assert (gramtune.load(MODEL).predict(frame.text).predicted_label == frame.label).mean() > 0.9
    assert seen == {"[0, 1]"}
