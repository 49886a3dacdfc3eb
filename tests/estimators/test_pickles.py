"""A pickle of a fitted study estimator is the whole model, and none of its training texts."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import gramtune
from gramtune.variants.registry import REGISTERED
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


def gramtune_names(content):
    """The strings in a pickle, or in a pickle inside it, that could name a module of gramtune."""
    names = set()
    for _, argument, _ in pickletools.genops(content):
        if isinstance(argument, str) and argument.startswith("gramtune"):
            names.add(argument)
        elif isinstance(argument, bytes) and argument.startswith(pickle.PROTO) and argument.endswith(pickle.STOP):
            names |= gramtune_names(argument)
    return names


def test_it_names_no_private_module(fitted):
    assert gramtune_names(pickle.dumps(fitted)) == {"gramtune"}


def test_it_holds_a_model_file(fitted):
    """Later releases read these keys of the state."""
    state = fitted.__getstate__()
    assert {key for key in state if key.startswith("_")} <= {"_model", "_blend", "_own_variants", "_form", "_codes"}
    Path("model.gramtune").write_bytes(state["_model"]["file"])
    predicted = gramtune.load("model.gramtune").predict(NEW.text).predicted_target
    np.testing.assert_array_equal(predicted, fitted.predict(NEW.text))


@pytest.mark.parametrize(
    ("kind", "target", "method"),
    [(gramtune.NgramSVC, "kind", "decision_function"), (gramtune.NgramRidge, "x", "predict")],
)
def test_a_single_member_names_no_private_module_and_predicts_the_same(kind, target, method):
    texts = [*TRAIN.text[:-1], "two  spaces, and half a character: \ud83d"]
    estimator = kind(char_ngrams=3, word_ngrams=1).fit(texts, TRAIN[target])
    content = pickle.dumps(estimator)
    assert gramtune_names(content) == {"gramtune"}
    expected = getattr(estimator, method)([*NEW.text, texts[-1]])
    np.testing.assert_array_equal(getattr(pickle.loads(content), method)([*NEW.text, texts[-1]]), expected)


@pytest.mark.usefixtures("own_variants")
def test_an_own_variant_goes_along():
    def register(analyzer):
        gramtune.register_variant(
            "mine", lambda: make_pipeline(CountVectorizer(analyzer=analyzer), MultinomialNB()), {}
        )

    register("word")
    classifier = gramtune.TextClassifier(1, variants="mine", n_jobs=1).fit(TRAIN.text, TRAIN.kind)
    expected = classifier.predict_proba(NEW.text)
    content = pickle.dumps(classifier)
    assert gramtune_names(content) == {"gramtune"}

    del REGISTERED["mine"]
    np.testing.assert_array_equal(pickle.loads(content).predict_proba(NEW.text), expected)
    assert "mine" in REGISTERED

    register("char")
    newer = REGISTERED["mine"]
    np.testing.assert_array_equal(pickle.loads(content).predict_proba(NEW.text), expected)
    assert REGISTERED["mine"] is newer


@pytest.mark.parametrize(("kind", "parameter"), [(gramtune.TextClassifier, "refit"), (gramtune.NgramSVC, "tokens")])
def test_a_parameter_that_a_pickle_lacks_gets_its_default(kind, parameter):
    state = kind(3).__getstate__()
    del state[parameter]
    estimator = kind.__new__(kind)
    estimator.__setstate__(state)
    assert estimator.get_params() == kind(3).get_params()
