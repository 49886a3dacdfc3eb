"""Input that would give a meaningless score is named, with its lines."""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import gramtune
from gramtune.console import printable
from gramtune.files import json_text
from gramtune.search.strategy import planner
from tests.support import summary, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")


def test_placeholder_targets_and_empty_texts(command):
    study = write_study(data={"targets": ["x"]}, test=table(20, seed=1).assign(x=-1), trials=1)
    assert "Every value of 'x' is '-1': test.csv, line 2" in command("run", study).err
    assert all(score["low"] <= score["value"] <= score["high"] for score in summary()["scores"]["test"]["x"].values())
    table(20).assign(text="").to_csv("empty.csv")
    for verb in ("evaluate", "predict"):
        message = command(verb, "storage/demo/ridge/model.gramtune", "empty.csv").err
        assert "20 of 20 texts are empty: empty.csv, line 2 (id '1'), line 3" in message


def test_texts_with_no_words(command):
    train = table()
    train.loc[3, "text"] = "a b the 坏"
    message = command("run", write_study("word-svm", {"stop_words": "english"}, train=train, test=False, trials=1)).err
    assert "`word-svm` finds no words in 1 of 80 texts: train.csv, line 5" in message
    message = command("predict", "storage/demo/word-svm/model.gramtune", "train.csv").err
    assert "The model finds no words in 1 of 80 texts: train.csv, line 5" in message


def test_tiny_targets_work_or_are_refused(command):
    train = table()
    study = write_study(data={"targets": ["x"]}, train=train.assign(x=train.x * 1e-200), test=False)
    assert "rescale it" in command("run", study, status=2).err
    predictions = [
        gramtune.NgramRidge().fit(train.text, train.x * scale).predict(train.text) / scale for scale in (1, 1e-99, 1e99)
    ]
    assert np.allclose(predictions[1:], predictions[0])
    with pytest.raises(gramtune.GramtuneError, match="rescale it"):
        gramtune.NgramRidge().fit(train.text, train.x * 1e300)


def test_json_has_no_nan():
    assert json.loads(json_text({"a": [np.nan, -np.inf, 1.5]})) == {"a": [None, None, 1.5]}


def test_direction_overrides_are_spelled_out():
    assert printable("a\u202eb\u2066\x1b") == r"a\u202eb\u2066\x1b"


def test_a_huge_budget_is_not_drawn_first(command):
    with mock.patch.object(planner, "draw", wraps=planner.draw) as draw:
        command("run", write_study(), "--trials", 1_000_000, "--timeout", 0, status=3)
    assert draw.call_count < 1000


def test_too_many_workers_are_refused(command):
    assert "100,000 workers are forecast" in command("run", write_study(), "--workers", 100_000, status=2).err
    assert not Path("storage/studies.db").exists()


@pytest.mark.parametrize("estimator", [gramtune.NgramSVC(), gramtune.NgramRidge(), gramtune.TextRegressor(1, n_jobs=1)])
def test_a_failed_fit_leaves_an_estimator_unfitted(estimator):
    texts = table(20).text
    labels = np.arange(20) % 2
    estimator.fit(texts, labels)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        estimator.fit(texts[:5], labels)
    with pytest.raises(NotFittedError):
        estimator.predict(texts)
