"""What `Variant`, `Member` and `LinearVariant` promise, held against every variant in the registry."""

from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge, SGDClassifier
from sklearn.pipeline import make_pipeline

import gramtune
from gramtune.member import PredictBatch
from gramtune.model.file.archive import load_model, save_model
from gramtune.ngrams.counting.rows import Rows
from gramtune.plan.plan import Plan
from gramtune.runtime.dense import Scaling
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.search.definition import VariantSearch
from gramtune.study.result_folder import model_info
from gramtune.training.exact import ExactFitter
from gramtune.variants.base import MemberSpec
from gramtune.variants.linear import LinearVariant, Problem
from gramtune.variants.registry import BUILT_IN, REGISTERED
from tests import oracle
from tests.support import FEATURES, evaluator_of, plan_of, refit, rich_table, table
from tests.tiny_vectors import build_tiny_vectors

PARAMS = FEATURES | {"tokens": "whitespace", "alpha": 0.3, "C": 0.8, "class_weight": "balanced", "nb_power": 0.5}
PARAMS |= {"transfer_scale": 0.5, "max_df": 1.0, "norm": "l2", "idf": True, "penalty": "l2"}
PARAMS |= {"smoothing": 0.05, "trees": 6, "max_features": "sqrt"}
OWN = {
    "svm-of-my-own": lambda alpha: make_pipeline(TfidfVectorizer(), SGDClassifier(alpha=alpha)),  # It has no seed.
    "ridge-of-my-own": lambda alpha: make_pipeline(TfidfVectorizer(), Ridge(alpha)),
}
DENSE = {"vectors": "vector", "features": ["age", "city"]}
TAGS = {"targets": ["tags"], "multilabel": True}
CASES = {name: (name, DENSE if variant.dense_inputs else {}) for name, variant in BUILT_IN.items()}
CASES |= {name: (name, {"text": ["text", "reply"]}) for name in ("pair-svm", "pair-ridge")}
CASES |= {name: (name, {}) for name in OWN}
CASES |= {
    "svm, two classes": ("svm", {"targets": ["found"]}),
    "nb-svm, two classes": ("nb-svm", {"targets": ["found"]}),
    "nb-svm, many classes": ("nb-svm", {"targets": ["topic"]}),
    "nb-svm, sets": ("nb-svm", TAGS),
    "naive-bayes, sets": ("naive-bayes", TAGS),
    "dense-svm, two classes": ("dense-svm", DENSE | {"targets": ["found"]}),
    "dense-svm, sets": ("dense-svm", DENSE | TAGS),
    "vector-svm, sets": ("vector-svm", TAGS),
    "ridge-per-text, documents": ("ridge-per-text", {"document": "author"}),
}
LINEAR = [name for name, variant in BUILT_IN.items() if isinstance(variant, LinearVariant)]
LINEAR += ["nb-svm, two classes", "nb-svm, sets", "naive-bayes, sets", "dense-svm, sets"]

ROWS = np.arange(144)
TRAIN = rich_table(144).assign(author=ROWS // 2, fold=ROWS // 48, topic=table(144, kinds=35).kind)
TRAIN[["x", "y"]] = TRAIN.groupby("author")[["x", "y"]].transform("first")
TRAIN.loc[0, "city"] = "only in the first fold"
NEW = rich_table(9, seed=1).assign(author=np.arange(9) // 2)[["text", "author", "vector", "age", "city"]]
NEW.loc[7:, "text"] = ["unseen 😀", "?"]
TRAIN["reply"] = table(144, seed=2).text
NEW["reply"] = table(9, seed=3).text


class Case(NamedTuple):
    """`relabelled` is the same search with other gold values in its first fold, which `held` marks."""

    plan: Plan
    search: VariantSearch
    relabelled: VariantSearch
    params: dict
    held: np.ndarray

    @property
    def specs(self):
        return [MemberSpec(target, self.params) for target in self.search.cv.targets]

    @property
    def new(self):
        return self.search.cv.data.dataset.test


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    name, data = CASES[request.param]
    if name.startswith("vector-"):
        data = data | {"word_vectors": build_tiny_vectors(tmp_path_factory.mktemp("vectors"))}
    relabelled = TRAIN.copy()
    gold = ["x", "y", "kind", "level", "found", "tags", "topic"]
    relabelled.loc[:47, gold] = TRAIN.loc[47::-1, gold].set_axis(range(48))
    with mock.patch.dict(REGISTERED):
        for own, build in OWN.items():
            gramtune.register_variant(own, build, {"alpha": [0.3]})
        keys = {"space": {}} if name in OWN else {}
        plans = [plan_of(name, rows, data | {"fold": "fold"}, NEW, **keys) for rows in (TRAIN, relabelled)]
        search, other = (plan.searches[0] for plan in plans)
        params = {key: PARAMS[key] for key in search.variant.parameters}
        yield Case(plans[0], search, other, params, search.cv.data.folds == 0)


def assert_same_prediction(first, second):
    np.testing.assert_equal((first.values, first.scores), (second.values, second.scores))


def test_a_fit_is_deterministic_and_reads_gold_only_at_the_training_rows(case):
    train, other = (evaluator_of(search).train_sets[0] for search in (case.search, case.relabelled))
    assert all((train.gold[name] != other.gold[name]).any() for name in train.gold)
    first, *others = (case.search.variant.fit(rows, case.specs) for rows in (train, train, other))
    for fits in others:
        np.testing.assert_equal([fit.arrays for fit in fits], [fit.arrays for fit in first])


def test_fits_come_in_the_order_of_their_specs(case):
    variant = case.search.variant
    train = evaluator_of(case.search).train_sets[0]
    changed = {key: value for key, value in {"alpha": 9.0, "C": 0.05, "trees": 2}.items() if key in case.params}
    specs = [case.specs[-1], case.specs[0]._replace(params=case.params | changed)]
    for spec, together in zip(specs, variant.fit(train, specs), strict=True):
        (alone,) = variant.fit(train, [spec])
        for name, array in alone.arrays.items():
            np.testing.assert_allclose(together.arrays[name], array, rtol=0, atol=1e-6)


def test_a_validation_label_changes_no_score_of_its_fold(case):
    target = case.search.cv.targets[-1]
    outputs = []
    for evaluator in map(evaluator_of, (case.search, case.relabelled)):
        earlier = case.params | ({"C": 0.7} if "C" in case.params else {})
        list(evaluator.fold_scores(target, earlier))  # Its warm starts have seen the labels.
        outputs.append(evaluator.scores(target, case.params, 0).values)
    np.testing.assert_array_equal(*outputs)


def test_a_member_gives_the_scores_that_its_trial_was_judged_by(case):
    cv = case.search.cv
    evaluator = evaluator_of(case.search)
    fitter = ExactFitter(case.search, case.specs, workers=1)
    for member in fitter.fit(case.specs, evaluator.train_sets[0]):
        ours = member.scores(PredictBatch(cv.corpus.take(case.held)))
        trials = evaluator.scores(member.target, case.params, 0)
        assert (ours.kind, ours.converged, trials.converged) == (trials.kind, True, True)
        assert np.ptp(ours.values, axis=0).any()
        np.testing.assert_equal(ours.codes, trials.codes)
        if not cv.task.numeric:
            np.testing.assert_equal(ours.prediction(cv.task).values, trials.prediction(cv.task).values)
        np.testing.assert_allclose(ours.values, trials.values, rtol=0, atol=1e-6 if cv.task.numeric else 1e-5)


def test_a_documents_output_does_not_depend_on_its_batch(case):
    ((member, _),) = refit(case.search, case.params, ~case.held).members
    whole = member.output(PredictBatch(case.new)).prediction
    for row in np.arange(len(case.new))[:, None]:
        assert_same_prediction(member.output(PredictBatch(case.new.take(row))).prediction, whole.take(row))


def test_a_saved_member_predicts_the_same(case):
    model = refit(case.search, case.params, ~case.held)
    path = Path("model.gramtune")
    save_model(path, model, model_info(case.search, case.plan.settings.file.data, model))
    assert Path("training-data.zip").exists() == model.holds_training_data
    loaded, _ = load_model(path)
    assert_same_prediction(loaded.predict(case.new), model.predict(case.new))


@pytest.mark.parametrize("case", LINEAR, indirect=True)
def test_the_linear_form_on_all_features_is_the_exact_member(case):
    """Of two layers, that holds for the first."""
    cv = case.search.cv
    variant = case.search.variant
    texts = np.array(case.search.cv.corpus.texts)
    train, other = (evaluator_of(search).train_sets[0] for search in (case.search, case.relabelled))
    if config := variant.feature_config(case.params):
        plain = oracle.features if config.char_ngrams else oracle.word_vectorizer
        matrix = plain(case.params).fit(texts[train.rows]).transform(texts)
        rows = Rows.of_matrix(matrix)
    elif variant.reads_word_vectors:
        rows = matrix = variant.exact_rows(train, case.params)
    else:
        raw = train.pool.index.raw
        rows = matrix = Scaling.fit(raw.take(train.rows)).rows(raw)
    name = cv.targets[0].targets[0]
    spec = MemberSpec(TuningTarget((name,)), case.params)
    fit = variant.fit_rows(Problem(train, lambda: rows, np.flatnonzero(case.held)), spec)
    model = fit.model()
    np.testing.assert_equal(variant.fit_rows(Problem(other, lambda: rows), spec).model(), model)
    np.testing.assert_allclose(matrix[case.held] @ model.weights + model.intercepts, fit.outputs, rtol=0, atol=1e-3)

    specs = [MemberSpec(cv.targets[0] if "transfer_scale" in case.params else TuningTarget((name,)), case.params)]
    (member,) = ExactFitter(case.search, specs, workers=1).fit(specs, train)
    exact = member.output(PredictBatch(cv.corpus.take(case.held)))
    ours = matrix[case.held] @ model.weights + model.intercepts
    if exact.kind is ScoreKind.PROBABILITIES:
        np.testing.assert_allclose(expit(ours), exact.prediction.scores[name], rtol=0, atol=2e-3)
    else:
        np.testing.assert_allclose(ours, exact.linear_scores(name, cv.task), rtol=0, atol=2e-3)
