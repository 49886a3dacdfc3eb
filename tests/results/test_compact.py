"""A trial scores the model that ships, and the blend uses the trials' own outputs."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score

import gramtune
from gramtune.ngrams import common
from gramtune.variants.compact import choice, fitter
from tests import oracle
from tests.support import job_of, rich_table, run_study, table, topics

pytestmark = pytest.mark.usefixtures("light_runs")
MODEL = Path("storage/demo/blend/model.gramtune")
KIND = {"targets": ["kind"]}
TRAIN = table(220, words=6).drop_duplicates("text")  # Its texts are too short to be near copies.
SPACE = {"char_ngrams": {"low": 2, "high": 4}, "word_ngrams": {"low": 1, "high": 2}, "lowercase": "all"}
SHORT = {"char_ngrams": 2, "word_ngrams": 1, "lowercase": "all", "sublinear_tf": True, "tokens": "whitespace"}


def plain_rows(training_texts, texts, params):
    """Tf-idf of the n-grams that three texts have, up to the space's orders. The longer ones are then left out."""
    counters = [oracle.character_counter(4, lowercase=True), oracle.word_counter(2, lowercase=True)]
    blocks = [counter.set_params(min_df=3).fit(training_texts) for counter in counters]
    is_read = [len(ngram) <= params["char_ngrams"] for ngram in blocks[0].get_feature_names_out()]
    is_read += [ngram.count(" ") < params["word_ngrams"] for ngram in blocks[1].get_feature_names_out()]

    def counts(some):
        return np.hstack([block.transform(some).toarray() for block in blocks])

    tfidf = TfidfTransformer(sublinear_tf=params["sublinear_tf"]).fit(counts(training_texts))
    return tfidf.transform(counts(texts)).toarray()[:, is_read]


def ngrams_of(path=MODEL):
    with zipfile.ZipFile(path) as archive:
        return [
            ngram for kind in ("characters", "words") for ngram in json.loads(archive.read(f"members/0/{kind}.json"))
        ]


def calls_of(monkeypatch, owner, name):
    """A function that says how often `owner.name` has been called, in this process and in its forks."""
    log = Path(f"calls-of-{name}")
    log.touch()
    original = getattr(owner, name)

    def counted(*arguments, **keywords):
        with log.open("a") as file:
            file.write("x")
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, counted)
    return lambda: len(log.read_text())


@pytest.mark.parametrize(("tolerance_factor", "error"), [(1, 0.002), (fitter._FOLD_TOLERANCE_FACTOR, 0.05)])
@pytest.mark.parametrize("variant", ["svm", "ridge"])
def test_a_trial_is_scikit_learns_model_on_the_common_ngrams(variant, tolerance_factor, error, monkeypatch):
    monkeypatch.setattr(fitter, "_FOLD_TOLERANCE_FACTOR", tolerance_factor)
    name = "x" if variant == "ridge" else "kind"
    search = job_of(variant, TRAIN, {"targets": [name], "combine": None}, blend=True, space=SPACE)
    params = SHORT | ({"alpha": 0.5} if variant == "ridge" else {"C": 0.7, "class_weight": "balanced"})
    held = search.cv.data.folds == 1
    rows = plain_rows(TRAIN.text[~held], TRAIN.text, params)
    if variant == "ridge":
        expected = Ridge(0.5).fit(rows[~held], TRAIN.x[~held]).predict(rows[held])[:, None]
    else:
        expected = oracle.distances(params, rows[~held], TRAIN.kind[~held], rows[held], sorted(set(TRAIN.kind)))
    scores = search.evaluator().scores(search.cv.targets[0], params, 1)
    np.testing.assert_allclose(scores.values, expected, rtol=0, atol=error)


@pytest.mark.parametrize("norm", ["l1", "l2", "none"])
def test_a_word_trial_is_scikit_learns_model_on_the_common_ngrams(norm):
    search = job_of("word-logistic", TRAIN, {"selected": None, "selected_share": None}, blend=True)
    params = {"word_ngrams": 3, "max_df": 1.0, "norm": norm, "idf": norm != "l1", "C": 3.0, "penalty": "l2"}
    held = search.cv.data.folds == 0
    counter = CountVectorizer(ngram_range=(1, 3), min_df=3).fit(TRAIN.text[~held])
    tfidf = TfidfTransformer(norm=None if norm == "none" else norm, use_idf=params["idf"])
    rows = tfidf.fit(counter.transform(TRAIN.text[~held])).transform(counter.transform(TRAIN.text))
    plain = oracle.word_classifier("word-logistic", params).fit(rows[~held], TRAIN.found[~held])
    scores = search.evaluator().scores(search.cv.targets[0], params, 0)
    np.testing.assert_allclose(scores.values[:, 1], plain.decision_function(rows[held]), rtol=0, atol=2e-3)


def test_the_model_can_be_rebuilt_from_the_parameters_in_its_summary():
    enqueue = [SHORT | {"alpha": 0.05}, SHORT | {"char_ngrams": 4, "word_ngrams": 2, "alpha": 20.0}]
    space = SPACE | {"sublinear_tf": True}
    summary = run_study(["ridge"], {"targets": ["x"]}, TRAIN, blend=True, space=space, enqueue=enqueue)["blend"]
    assert len({member["params"]["char_ngrams"] for member in summary["members"]}) == 2
    new = table(40, 1).text
    rebuilt = 0
    for member in summary["members"]:
        params = member["params"]
        plain = Ridge(params["alpha"]).fit(plain_rows(TRAIN.text, TRAIN.text, params), TRAIN.x)
        rebuilt += member["weights"]["x"] * plain.predict(plain_rows(TRAIN.text, new, params))
    predicted = gramtune.load(MODEL).predict(new).predicted_x
    calibrated = np.polyval(np.polyfit(rebuilt, predicted, 1), rebuilt)
    np.testing.assert_allclose(predicted, calibrated, rtol=0, atol=3e-3)


def test_trials_of_other_cases_and_tokens_are_not_passed_off_as_members():
    space = {"svm": {"lowercase": "none", "C": 1e-4}, "nb-svm": {"lowercase": "all"}, "char_ngrams": 3}
    summary = run_study(["svm", "nb-svm"], KIND, blend=True, space=space)["blend"]
    with zipfile.ZipFile(MODEL) as archive:
        (stored,) = json.loads(archive.read("model.json"))["members"]
    assert {member["params"]["lowercase"] for member in summary["members"]} == {stored["features"]["lowercase"]}


def test_a_member_shows_no_parameter_that_had_no_effect():
    summary = run_study(["svm-hierarchical"], {"targets": ["kind", "level"]}, rich_table(60), blend=True, space={})
    for member in summary["blend"]["members"]:
        assert "transfer_scale" not in member["params"]
        assert member["params"]["char_ngrams"] <= max(map(len, ngrams_of()[:300])) == 4


@pytest.mark.parametrize("variants", [["svm", "nb-svm", "dense-svm"], ["ridge", "dense-ridge"]])
def test_a_run_counts_once_and_fits_each_fold_once(variants, monkeypatch):
    counts = calls_of(monkeypatch, common, "Counts")
    fold_fits = calls_of(monkeypatch, fitter.CompactFitter, "fit_fold")
    data = {"targets": ["grade"], "vectors": "vector"}
    run_study(variants, data, test=rich_table(9, 1), blend=True, space={"lowercase": "all", "char_ngrams": 3})
    assert counts() == 1
    assert fold_fits() == len(variants) * 2 * 3


@pytest.mark.parametrize("variants", [["svm", "nb-svm", "dense-svm"], ["ridge"]])
def test_outputs_that_the_cache_lacks_are_computed_again(variants, monkeypatch):
    def model_bytes():
        run_study(variants, {"targets": ["grade"], "vectors": "vector"}, blend=True, trials=3, max_ngrams=200)
        return MODEL.read_bytes()

    from_the_trials = model_bytes()
    fold_fits = calls_of(monkeypatch, fitter.CompactFitter, "fit_fold")
    for path in Path("storage/.cache/out-of-fold").iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert model_bytes() == from_the_trials
    assert fold_fits()
    shutil.rmtree("storage/.cache")
    assert model_bytes() == from_the_trials


def test_outputs_of_other_labels_are_never_taken_from_the_cache():
    def out_of_fold_score(name, train):
        data = KIND | {"fold": "part"}
        return run_study(["svm"], data, train, blend=True, name=name)["blend"]["cv"]["best"]

    train = table(200)
    assert out_of_fold_score("true", train) > 0.7
    assert out_of_fold_score("shuffled", train.assign(kind=train.kind[::-1].to_numpy())) < 0.5


def test_the_search_sees_the_limits():
    def best_trial(name, **keys):
        return run_study(["svm"], KIND, table(200), blend=True, name=name, **keys)["svm"]["cv"]["best"]

    assert best_trial("demo", max_ngrams=3) < best_trial("uncut") - 0.05
    assert len(ngrams_of()) == 3
    with pytest.raises(gramtune.GramtuneError, match="`max_ngrams` was 3 and is now 4"):
        best_trial("demo", max_ngrams=4)


def test_min_texts_is_a_key_and_a_parameter_and_holds_for_an_export(command):
    train = table(120)
    train["text"] += np.where(np.arange(120) < 4, " yyjj", "")
    run_study(["svm"], KIND, train, blend=True, min_texts=5)
    assert "yyjj" not in ngrams_of()
    assert "at least 5 training texts" in Path("storage/demo/report.html").read_text()

    keys = {"variants": "svm", "space": SPACE, "n_jobs": 1}
    estimator = gramtune.TextClassifier(1, min_texts=5, max_ngrams=300, **keys).fit(train.text, train.kind)
    estimator.export("same.gramtune")
    assert len(ngrams_of("same.gramtune")) == 300
    estimator.export("more.gramtune", max_ngrams=100_000)
    assert "yyjj" not in ngrams_of("more.gramtune")
    estimator.export("rarer.gramtune", max_ngrams=100_000, min_texts=4)
    assert "yyjj" in ngrams_of("rarer.gramtune")


@pytest.mark.parametrize("first", [False, True])
def test_a_study_keeps_its_way_of_scoring_if_blend_changes(first):
    scores = [run_study(["svm"], KIND, blend=blend)["svm"]["cv"]["best"] for blend in (first, not first, first)]
    assert scores[0] == scores[2]


def words_of_each_class(classes, rows, seed):
    """Texts in which two of six words belong to the class. Each class has twelve, so many n-grams are needed."""
    words = np.array(["".join(letters) for letters in np.random.RandomState(0).choice(list("abcdefghij"), (1500, 6))])
    own = np.random.RandomState(0).choice(words, (classes, 12))
    random = np.random.RandomState(seed)
    codes = np.arange(rows) % classes
    texts = [" ".join([*random.choice(own[code], 2), *random.choice(words, 4)]) for code in codes]
    return pd.DataFrame({"text": texts, "label": [f"c{code}" for code in codes]})


def size_and_score(train, test, **keys):
    shutil.rmtree("storage", ignore_errors=True)
    space = {"char_ngrams": 5, "word_ngrams": 1, "C": 1}
    summary = run_study(["svm"], {"targets": ["label"]}, train, test[:9], blend=True, trials=1, space=space, **keys)
    predicted = gramtune.load(MODEL).predict(test.text).predicted_label
    return len(ngrams_of()), f1_score(test.label, predicted, average="macro"), summary["blend"]["warnings"]


@pytest.mark.slow
def test_the_number_of_ngrams_follows_the_data(monkeypatch):
    monkeypatch.setattr("gramtune.variants.compact.cut.FEWEST_NGRAMS", 1000)
    monkeypatch.setattr(choice, "FEWEST_NGRAMS", 1000)
    easy = [topics({"a": 300, "b": 300}, seed, signal=0.6) for seed in (0, 1)]
    hard = [words_of_each_class(40, 1200, seed) for seed in (0, 1)]
    sizes = []
    for tables in (easy, hard):
        size, score, _ = size_and_score(*tables)
        uncut_size, uncut_score, _ = size_and_score(*tables, max_ngrams=10**6)
        assert size < uncut_size
        assert score > uncut_score - 0.01
        sizes.append(size)
    assert sizes[0] == 1000
    assert sizes[1] > 3000


def test_a_cut_that_only_the_size_of_the_file_forces_is_reported(monkeypatch):
    monkeypatch.setattr(choice, "_MOST_WEIGHTS", 40 * 500)
    size, _, warnings = size_and_score(*(words_of_each_class(40, 1200, seed) for seed in (0, 1)))
    assert size == 500
    assert any("keeps only 500 n-grams" in warning and "`max_ngrams`" in warning for warning in warnings)


def test_a_large_classifier_is_rounded_to_a_smaller_file_with_the_same_probabilities(monkeypatch):
    train = words_of_each_class(40, 600, 0)
    test = words_of_each_class(40, 200, 1)
    sizes = []
    probabilities = []
    for worth_rounding in (10**9, 0):
        monkeypatch.setattr("gramtune.training.members._WEIGHTS_WORTH_ROUNDING", worth_rounding)
        size_and_score(train, test, max_ngrams=3000)
        sizes.append(MODEL.stat().st_size)
        probabilities.append(gramtune.load(MODEL).predict_proba(test.text))
    assert sizes[1] < 0.6 * sizes[0]
    np.testing.assert_allclose(*probabilities, rtol=0, atol=0.01)
