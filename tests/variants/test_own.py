"""Users' own variants: pipelines, lists of any values, Optuna's distributions and define-by-run."""

import re
from collections import Counter

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy import stats
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gramtune
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.search.sampling import draw
from gramtune.study.run import work
from gramtune.studyfile.space import Choice, Range, is_inside, name_of, space_from_json, space_to_json
from gramtune.variants.estimator import selector_of
from gramtune.variants.registry import REGISTERED
from tests.crew import trials
from tests.support import SQLITE, evaluator_of, job_of, table

pytestmark = pytest.mark.usefixtures("own_variants", "light_runs")
FRAME = table(90).assign(fold=np.arange(90) % 3)
DATA = {"text": "text", "targets": ["kind"], "fold": "fold"}
PIPELINE = Pipeline([("words", TfidfVectorizer()), ("select", "passthrough"), ("model", MultinomialNB())])


def run(trials=4, arguments=(), **keys):
    study = {"name": "demo", "variants": ["mine"], "trials": trials, "ensemble": 2, "data": DATA} | keys
    return gramtune.run(study, train=FRAME, workers=1, **dict(arguments))


def own_search(targets=("kind",), **data):
    return job_of("svm", FRAME, DATA | {"targets": list(targets)} | data, variants=["mine"], space={})


def defaults():
    return {name: parameter.default for name, parameter in REGISTERED["mine"].parameters.items()}


def plain_scores(pipeline):
    return cross_val_score(pipeline, FRAME.text, FRAME.kind, cv=PredefinedSplit(FRAME.fold), scoring="f1_macro")


def test_a_pipeline_scores_as_in_scikit_learn_and_its_values_are_stored_readably():
    lists = {
        "words__ngram_range": ((1, 1), (1, 2)),
        "words__max_features": [None, 40],
        "select": ["passthrough", SelectKBest(chi2, k=20)],
        "model": [MultinomialNB(), ComplementNB(norm=True)],
    }
    gramtune.register_variant("mine", PIPELINE, lists | {"model__alpha": FloatDistribution(0.01, 3, log=True)})
    written = run(6)["mine"]
    stored = trials(SQLITE, "demo/mine")
    assert {name: list(stored[0].distributions[name].choices) for name in lists} == {
        "words__ngram_range": ["(1, 1)", "(1, 2)"],
        "words__max_features": ["None", 40],
        "select": ["passthrough", "SelectKBest(k=20, score_func=chi2)"],
        "model": ["MultinomialNB()", "ComplementNB(norm=True)"],
    }
    pipelines = []
    for trial in stored:
        chosen = {name: lists[name][trial.distributions[name].choices.index(trial.params[name])] for name in lists}
        pipelines.append(clone(PIPELINE).set_params(**clone(trial.params | chosen, safe=False)))
        assert trial.user_attrs["fold_scores"] == pytest.approx(plain_scores(pipelines[-1]), abs=1e-12)
    assert not hasattr(lists["model"][0], "classes_")

    model = gramtune.load("storage/demo/mine/model.gramtune")
    members = [
        pipelines[member["slot"]].fit(FRAME.text, FRAME.kind).predict(FRAME.text) for member in written["members"]
    ]
    agreed = members[0] == members[1]
    assert list(model.predict(FRAME.text).predicted_kind[agreed]) == list(members[0][agreed])

    # Another estimator under the same name must take over neither the trials nor the model.
    other = clone(PIPELINE).set_params(words__binary=True)
    gramtune.register_variant("mine", other, lists | {"model__alpha": FloatDistribution(0.01, 3, log=True)})
    with pytest.raises(gramtune.GramtuneError, match="has changed since"):
        run(6)
    with pytest.raises(gramtune.GramtuneError, match="Register it as it was"):
        gramtune.load("storage/demo/mine/model.gramtune").predict("a")


def test_every_kind_of_entry():
    space = {
        "a": IntDistribution(2, 11, step=4),
        "b": FloatDistribution(0, 0.3, step=0.1),
        "c": CategoricalDistribution([None, "x"]),
        "d": np.logspace(-1, 0, 2),
        "e": range(1, 3),
        "f": stats.loguniform(0.1, 10),
        "g": stats.randint(1, 4),
        "h": {"low": 1, "high": 3},
        "i": [lambda: 1, lambda: 2, {0: 1.5}, frozenset("ba")],
        "j": [1, 1.0, np.inf],
        "k": None,
    }
    seen = []
    gramtune.register_variant("mine", lambda **params: seen.append(params) or Ridge(), space)
    assert defaults() == {
        "a": Range(2, 10, step=4),
        "b": Range(0.0, 0.3, step=0.1),
        "c": Choice(("None", "x")),
        "d": Choice((0.1, 1.0)),
        "e": Choice((1, 2)),
        "f": Range(0.1, 10.0, log=True),
        "g": Range(1, 3),
        "h": Range(1, 3),
        "i": Choice(("<lambda>", "<lambda> #2", "{0: 1.5}", "{'a', 'b'}")),
        "j": Choice((1, "1.0 #2", "inf")),
        "k": Choice(("None",)),
    }
    assert space_from_json(space_to_json(defaults())) == defaults()
    draws = [draw(defaults(), 0, slot) for slot in range(20)]
    assert all(is_inside(defaults(), params) for params in draws)
    assert {params["a"] for params in draws} == {2, 6, 10}
    REGISTERED["mine"].build(draws[0] | {"c": "None", "i": "<lambda> #2", "j": "1.0 #2"})
    assert (seen[-1]["c"], seen[-1]["i"](), type(seen[-1]["j"]), seen[-1]["k"]) == (None, 2, float, None)


def test_long_values_that_differ_late_have_different_short_names():
    names = {name_of(TfidfVectorizer(stop_words=[*map(str, range(900)), last])) for last in "ab"}
    assert list(map(len, names)) == [60, 60]


class Counted(CountVectorizer):
    fits = Counter()  # noqa: RUF012

    def fit_transform(self, texts, y=None):
        self.fits[self.ngram_range] += 1
        return super().fit_transform(texts)


def test_first_steps_are_fitted_once_for_each_fold_in_all_processes(tmp_path):
    def spoil(matrix):  # A step may change its input in place.
        matrix.data *= 2
        return matrix

    def build(order, idf, alpha):
        steps = Counted(ngram_range=(1, order)), FunctionTransformer(spoil), TfidfTransformer(use_idf=idf, norm=None)
        return make_pipeline(*steps, MultinomialNB(alpha=alpha))

    gramtune.register_variant("mine", build, {"order": [1, 2], "idf": [True, False], "alpha": [0.1, 9.0]})
    search = own_search()
    settings = [{"order": o, "idf": i, "alpha": a} for a in (0.1, 9.0) for o in (1, 2) for i in (True, False)]
    Counted.fits.clear()
    scores = [list(evaluator_of(search, tmp_path).fold_scores(search.cv.targets[0], params)) for params in settings]
    assert Counted.fits == {(1, 1): 3, (1, 2): 3}
    for params, folds in zip(settings, scores, strict=True):
        assert [fold.score for fold in folds] == pytest.approx(plain_scores(build(**params)), abs=1e-12)


def test_steps_that_differ_only_in_a_closure_or_their_target_are_not_confused():
    def build(length):
        words = CountVectorizer(analyzer=lambda text: [word[:length] for word in text.split()])
        return make_pipeline(words, SelectKBest(chi2, k=5), MultinomialNB())

    gramtune.register_variant("mine", build, {"length": [1, 4]})
    search = own_search(["kind", "level"])
    shared = evaluator_of(search)
    for target in search.cv.targets:
        for params in ({"length": 1}, {"length": 4}):
            expected = evaluator_of(search).scores(target, params, 0).values
            np.testing.assert_array_equal(shared.scores(target, params, 0).values, expected)


@pytest.mark.filterwarnings("error")
def test_a_fit_that_stops_short_is_marked_and_prints_nothing():
    gramtune.register_variant("mine", make_pipeline(CountVectorizer(), LogisticRegression(max_iter=1)))
    search = own_search()
    assert not evaluator_of(search).scores(search.cv.targets[0], draw(search.cv.space, 0, 0), 0).converged


def test_a_range_may_depend_on_another_parameter():
    def define(trial):
        low = trial.suggest_int("low", 1, 3)
        orders = low, trial.suggest_int("high", low, 3)
        for layer in range(low):
            trial.suggest_float(f"size_{layer}", 0, 1)
        return make_pipeline(CountVectorizer(ngram_range=orders), Ridge())

    gramtune.register_variant("mine", define)
    space = defaults()
    select = selector_of(REGISTERED["mine"])
    assert [name for name in space if space[name].conditional] == ["size_1", "size_2"]
    draws = [select(draw(space, 0, slot).get) for slot in range(60)]
    assert {(one["low"], one["high"]) for one in draws} == {(1, 1), (1, 2), (1, 3), (2, 2), (2, 3), (3, 3)}
    assert all(len(one) == 2 + one["low"] and is_inside(space, one) and select(one.get) == one for one in draws)


@pytest.mark.parametrize("sampler", ["tpe", optuna.samplers.BruteForceSampler], ids=["tpe", "brute force"])
@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_samplers_and_objectives_see_only_the_parameters_in_use(sampler):
    def define(trial):
        smooths = trial.suggest_categorical("smooths", [False, True])
        return make_pipeline(CountVectorizer(), MultinomialNB(alpha=trial.suggest_int("a", 2, 3) if smooths else 0.1))

    gramtune.register_variant("mine", define)
    study = {"variants": ["mine"], "data": DATA}
    expected = [{"smooths": False}, {"smooths": True, "a": 2}, {"smooths": True, "a": 3}]
    objective = gramtune.objective(study, train=FRAME)
    plain = optuna.create_study(direction="maximize", sampler=optuna.samplers.BruteForceSampler())
    plain.optimize(objective)
    assert sorted((trial.params for trial in plain.trials), key=lambda params: params.get("a", 0)) == expected
    options = Options(trials=3, frames={"train": FRAME}, sampler=sampler if isinstance(sampler, str) else sampler())
    work(load_settings(study, options))
    stored = [trial.params for trial in trials(SQLITE, "study/mine")]
    assert sorted(stored, key=lambda params: params.get("a", 0)) == expected


@pytest.mark.parametrize(
    ("model", "space", "cause"),
    [
        (PIPELINE, {"modle__alpha": [1]}, "Invalid parameter 'modle'"),
        (PIPELINE, {"model__alpha": []}, "empty list"),
        (PIPELINE, {"model__alpha": stats.norm()}, "`loguniform`"),
        (PIPELINE, [{"model__alpha": [1]}], "a function that takes an Optuna trial"),
        ("svm", {}, "give a scikit-learn estimator"),
        (lambda trial: trial.suggest_float("x", 0, 1), None, "must return an unfitted"),
        (lambda trial: trial.suggest_float("x", 0, 1, log=True), None, "on a log scale"),
        (lambda trial: trial.suggest_float("x", 1, 2, log=trial.suggest_int("y", 0, 1) > 0), None, "name of its own"),
    ],
)
def test_a_mistake_is_named(model, space, cause):
    with pytest.raises(gramtune.GramtuneError, match=re.escape(cause)):
        gramtune.register_variant("mine", model, space)
