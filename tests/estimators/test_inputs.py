"""The forms of `X` and `y`, and scikit-learn's conventions."""

import pickle

import numpy as np
import optuna
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import MultiLabelBinarizer

import gramtune
from gramtune import TextClassifier, TextRegressor
from gramtune.estimators.inputs import read_labels, texts_of
from tests.support import rich_table, topics

pytestmark = pytest.mark.usefixtures("light_runs")
FRAME = rich_table(60)
NEW = rich_table(30, seed=1)
QUICK = {"trials": 1, "n_jobs": 1, "space": {"char_ngrams": 3, "word_ngrams": 1}}
TEXTS = ["é a", "", "b"]


@pytest.mark.parametrize(
    "X",
    [
        iter(TEXTS),
        np.array(TEXTS)[:, None],
        [[text] for text in TEXTS],
        [text.encode() for text in TEXTS],
        pd.Series(["é a", np.nan, "b"], index=[5, 5, 1]),
        pd.Series(["é a", None, "b"], dtype="category"),
        pd.DataFrame({0: ["é a", pd.NA, "b"]}),
        pa.array(["é a", None, "b"]),
        pa.chunked_array([TEXTS[:1], TEXTS[1:]]),
        pa.table({"body": TEXTS}),
    ],
)
def test_the_forms_of_texts(X):
    assert texts_of(X) == TEXTS


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (["a", 3], "'3' at position 1"),
        (["a", "b", b"\xff"], "position 2, which is not UTF-8"),
        ([["a", "b"], ["c"]], "not as its tokens"),
        (sparse.eye_array(3), "raw texts"),
        ({"text": TEXTS}, "is a dict"),
    ],
)
def test_what_is_no_text_is_named(X, cause):
    with pytest.raises(gramtune.GramtuneError, match=cause):
        texts_of(X)


@pytest.mark.parametrize(
    ("y", "form", "names"),
    [
        (pa.array([3, 1]), "labels", ["1", "3"]),
        ([{"b", "a"}, set()], "lists", ["a", "b"]),
        ([["a", "b"], ["b", "c"]], "lists", ["a", "b", "c"]),
        (pd.Series([["a"], ["b"]]), "lists", ["a", "b"]),
        (pa.array([[2, 10], [2]]), "lists", ["2", "10"]),
        ([[0, 1], [1, 1]], "indicator", ["0", "1"]),
        (sparse.eye_array(2), "indicator", ["0", "1"]),
        (pd.DataFrame({"b": [True, False], "a": [1, 1]}), "indicator", ["b", "a"]),
    ],
)
def test_the_forms_of_labels(y, form, names):
    assert (read_labels([y]).form, read_labels([y]).names) == (form, names)


def test_a_tables_other_columns_are_features_whatever_their_names():
    def columns(frame):
        level = frame.level.astype("category")
        return pd.DataFrame({"target": frame.text, "weight": frame.y, "Group": level}).set_axis(frame.index + 7)

    fitted = TextRegressor(**QUICK).fit(pa.table(columns(FRAME).reset_index(drop=True)), FRAME.y, groups=FRAME.part)
    assert fitted.feature_names_in_.tolist() == ["target", "weight", "Group"]
    assert fitted.score(columns(NEW).iloc[:, ::-1], NEW.y) > 0.95  # A feature gives the answer away.
    fitted.save("model.gramtune")
    saved = gramtune.load("model.gramtune").predict(columns(NEW))
    np.testing.assert_array_equal(saved.predicted_target_, pickle.loads(pickle.dumps(fitted)).predict(columns(NEW)))
    with pytest.raises(gramtune.GramtuneError, match="lacks 'target', 'weight'"):
        fitted.predict(NEW.text)
    with pytest.raises(gramtune.GramtuneError, match="Did you mean 'target'"):
        TextRegressor(text="targt").fit(columns(FRAME), FRAME.y)


def test_lists_of_labels_and_an_indicator_matrix_give_the_same_model():
    binarizer = MultiLabelBinarizer().fit(FRAME.tags)
    of_lists = TextClassifier(variants="svm", **QUICK).fit(FRAME[["text"]], FRAME.tags)
    of_matrix = TextClassifier(variants="svm", **QUICK).fit(FRAME.text, binarizer.transform(FRAME.tags))
    assert of_lists.classes_.tolist() == ["low", "odd"]
    np.testing.assert_array_equal(binarizer.transform(of_lists.predict(NEW.text)), of_matrix.predict(NEW.text))
    np.testing.assert_array_equal(of_lists.predict_proba(NEW.text), of_matrix.predict_proba(NEW.text))
    assert of_lists.score(NEW.text, NEW.tags) == of_matrix.score(NEW.text, binarizer.transform(NEW.tags))
    assert roc_auc_score(binarizer.transform(NEW.tags), of_lists.predict_proba(NEW.text)) > 0.7


def test_a_study_takes_an_arrow_table():
    study = {"variants": "svm", "data": {"text": "text", "targets": "kind"}, "space": QUICK["space"]}
    trial = optuna.trial.FixedTrial({"lowercase": "words", "C": 1.0})
    ours, theirs = (gramtune.objective(study, train=one) for one in (pa.table(FRAME[["text", "kind"]]), FRAME))
    assert ours(trial) == theirs(trial)


def test_a_loaded_model_takes_arrow():
    TextClassifier(variants="svm", **QUICK).fit(FRAME.text, FRAME.kind).save("model.gramtune")
    model = gramtune.load("model.gramtune")
    table = pa.table({"text": list(NEW.text)})
    expected = model.predict_proba(list(NEW.text))
    for texts in (table, table["text"]):
        pd.testing.assert_frame_equal(model.predict_proba(texts), expected)


def test_a_required_precision_leaves_texts_unanswered():
    train, new = (topics(dict.fromkeys("abc", 70), seed, signal=0.2) for seed in (0, 1))
    fitted = TextClassifier(variants="svm", require={"precision": 0.85}, **QUICK).fit(train.text, train.label)
    predicted = fitted.predict(new.text)
    is_answered = pd.notna(predicted)
    is_right = predicted == new.label
    assert 0 < is_answered.mean() < 1
    assert is_right[is_answered].mean() >= 0.85
    assert fitted.score(new.text, new.label) == is_right.mean()


def test_it_prints_only_when_asked(capfd, monkeypatch):
    monkeypatch.setattr("gramtune.console._SECONDS_BETWEEN_LINES", 0)
    TextRegressor(**QUICK).fit(FRAME.text, FRAME.x)
    assert tuple(capfd.readouterr()) == ("", "")
    TextRegressor(verbose=True, **QUICK).fit(FRAME.text, FRAME.x)
    assert "1 of 1 trials" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("weights", "cause"), [(FRAME.level, "`groups=`"), (-FRAME.part, "0 or more"), (np.zeros(60), "not all zero")]
)
def test_bad_weights_are_refused(weights, cause):
    with pytest.raises(gramtune.GramtuneError, match=cause):
        TextClassifier().fit(FRAME.text, FRAME.kind, weights)
