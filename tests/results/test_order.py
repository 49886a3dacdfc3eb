"""Classes with an order of their own score as their codes do."""

import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import gramtune
from tests.support import blend_of, job_of, topics

pytestmark = pytest.mark.usefixtures("light_runs")
ORDER = ["low", "medium", "high"]
TRAIN, TEST = (topics(dict.fromkeys(ORDER, 25), seed, signal=0.15) for seed in (0, 1))


def ordered(frame):
    return frame.assign(label=pd.Categorical(frame.label, ORDER, ordered=True))


def test_qwk_follows_the_order():
    result = blend_of(ordered(TRAIN), ["label"], TEST, metric="qwk")
    model = gramtune.load("storage/demo/blend/model.gramtune")
    expected = cohen_kappa_score(TEST.label, model.predict(TEST).predicted_label, labels=ORDER, weights="quadratic")
    assert result["scores"]["test"]["label"]["qwk"]["value"] == pytest.approx(expected)
    assert list(model.predict_proba(TEST)) == ORDER
    with pytest.raises(gramtune.GramtuneError, match="`order` was"):
        blend_of(TRAIN, ["label"], TEST, {"order": ["low", "high", "medium"]}, metric="qwk")


def test_an_estimator_takes_the_order_of_y_and_every_label_as_it_is():
    classifier = gramtune.TextClassifier(1, variants="svm", metric="qwk", n_jobs=1)
    y = ordered(TRAIN).label.cat.rename_categories(["NA", "2", "1"])
    assert classifier.fit(TRAIN.text, y)._model.task.class_order("target") == ["NA", "2", "1"]


def test_the_later_of_two_classes_is_positive():
    train = ordered(TRAIN[TRAIN.label != "medium"])
    assert job_of("svm", train, {"targets": ["label"]}).cv.task.positive_labels == {"label": "high"}
