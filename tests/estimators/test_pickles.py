"""A pickle of a fitted study estimator is the whole model, and none of its training texts."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import gramtune
from tests.support import table

SECRET = "qzvxwjyhq"
COMMON = "pgcpgcpgc"
TRAIN = table(60)
NEW = table(30, seed=1)
TRAIN.loc[0, "text"] += f" {SECRET} {SECRET}"
TRAIN.loc[TRAIN.kind == "k001", "text"] += f" {COMMON}"


@pytest.fixture(
    scope="module",
    params=[(gramtune.TextClassifier, "kind"), (gramtune.TextRegressor, "x")],
    ids=["classes", "numbers"],
)
def fitted(request):
    kind, target = request.param
    return kind(1, n_jobs=1, space={"char_ngrams": 3, "word_ngrams": 1}).fit(TRAIN.text, TRAIN[target])


@pytest.fixture
def unpickled(fitted):
    return pickle.loads(pickle.dumps(fitted))


def holds(content, word):
    return any(word.encode(encoding) in content for encoding in ("utf-8", "utf-16-le", "utf-32-le"))


def test_a_word_of_one_text_is_not_in_it(fitted):
    fitted.predict(TRAIN.text)  # Nor may predicting leave a text behind.
    content = pickle.dumps(fitted)
    assert holds(content, COMMON)
    assert not holds(content, SECRET)
    assert not any(holds(content, text) for text in TRAIN.text if text.count(" ") > 2)


def test_it_predicts_the_same(fitted, unpickled):
    for method in ("predict", "predict_proba"):
        if hasattr(fitted, method):
            np.testing.assert_array_equal(getattr(unpickled, method)(NEW.text), getattr(fitted, method)(NEW.text))
    assert unpickled.summary_ == fitted.summary_


def test_it_saves_and_exports_the_same_model(fitted, unpickled):
    unpickled.save("saved.gramtune")
    unpickled.export("exported.gramtune")
    assert sorted(path.name for path in Path().iterdir()) == ["exported.gramtune", "saved.gramtune"]
    for model in map(gramtune.load, Path().iterdir()):
        np.testing.assert_array_equal(model.predict(NEW.text).predicted_target, fitted.predict(NEW.text))
        if hasattr(fitted, "predict_proba"):
            np.testing.assert_array_equal(model.predict_proba(NEW.text), fitted.predict_proba(NEW.text))


def test_only_the_original_can_export_a_smaller_model(fitted, unpickled):
    with pytest.raises(gramtune.GramtuneError, match="Call `fit` first"):
        unpickled.export("small.gramtune", max_ngrams=20)
    assert not list(Path().iterdir())
    fitted.export("small.gramtune", max_ngrams=20)
    fitted.export("whole.gramtune")
    assert Path("small.gramtune").stat().st_size < Path("whole.gramtune").stat().st_size
