"""`[data] weight` against scikit-learn's `sample_weight`."""

import numpy as np
import pytest
import sklearn
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

import gramtune
from gramtune.variants import ridge
from tests import oracle
from tests.support import FEATURES, blend_of, evaluator_of, job_of, refit, rich_table, table

pytestmark = pytest.mark.usefixtures("light_runs")
WEIGHT = {"weight": "w"}


def weighted(frame):
    return frame.assign(w=np.random.RandomState(len(frame)).lognormal(1, 1, len(frame)) * (frame.index % 9 > 0))


def parts(search, frame):
    """The second fold's training rows and its own, with the weights scaled as the study scales them."""
    frame = frame.assign(w=(frame.w / frame.w.mean()).astype(np.float32).astype(float))
    return frame[search.cv.data.train_masks[1]], frame[search.cv.data.fold_masks[1]]


@pytest.mark.parametrize("form", ["gram", "operator"])
@pytest.mark.parametrize("alpha", [0.001, 3.0])
def test_ridge(form, alpha, monkeypatch):
    monkeypatch.setattr(ridge, "suits_gram", lambda *_: form == "gram")
    frame = weighted(table())
    params = FEATURES | {"alpha": alpha}
    search = job_of("ridge", frame, WEIGHT | {"targets": ["x"]})
    train, held = parts(search, frame)
    evaluator = evaluator_of(search)
    (target,) = search.cv.targets
    expected = oracle.ridge(params, train.text, train.x, held.text, train.w)
    member = refit(search, params, search.cv.data.train_masks[1]).predict(evaluator.validation[1]).values["x"]
    alone = gramtune.NgramRidge(**FEATURES, alpha=4 * alpha).fit(train.text, train.x, 4 * train.w).predict(held.text)
    for ours in (evaluator.scores(target, params, 1).values[:, 0], member, alone):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-6)
    error = metrics.root_mean_squared_error(held.x, expected, sample_weight=held.w)
    assert evaluator.fold_score(target, params, 1).score == pytest.approx(error, abs=1e-6)


@pytest.mark.parametrize("class_weight", ["none", "balanced"])
def test_svm(class_weight):
    frame = weighted(table())
    params = FEATURES | {"C": 0.3, "class_weight": class_weight}
    search = job_of("svm", frame, WEIGHT | {"targets": ["kind"]})
    train, held = parts(search, frame)
    expected = oracle.svm(params, train.text, train.kind, held.text, train.w)
    alone = gramtune.NgramSVC(**params).fit(train.text, train.kind, train.w).decision_function(held.text)
    for ours in (evaluator_of(search).scores(search.cv.targets[0], params, 1).values, alone):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=0.01)


def test_an_own_variant_and_the_baseline(own_variants):
    pipeline = make_pipeline(TfidfVectorizer(), Ridge(tol=1e-10))
    frame = weighted(table())
    gramtune.register_variant("mine", lambda: pipeline, {})
    search = job_of("ridge", frame, WEIGHT | {"targets": ["x"]}, variants=["mine"], space={})
    train, held = parts(search, frame)
    evaluator = evaluator_of(search)
    data = search.cv.data
    ours = evaluator.scores(search.cv.targets[0], {}, 1).values[:, 0]
    member = refit(search, {}, data.train_masks[1]).predict(evaluator.validation[1]).values["x"]
    expected = pipeline.fit(train.text, train.x, ridge__sample_weight=train.w).predict(held.text)
    np.testing.assert_allclose([ours, member], [expected] * 2, atol=1e-9)


@pytest.mark.parametrize(
    ("variant", "target", "wrong"),
    [
        ("ridge", "x", lambda frame: 9 - frame.x),
        ("svm", "kind", lambda frame: np.roll(frame.kind, 1)),
        ("svm", "tags", lambda frame: [["odd", "low"]] * len(frame)),
    ],
    ids=["numbers", "classes", "sets"],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_targets_of_rows_that_weigh_nothing_change_no_model_and_no_score(variant, target, wrong):
    results = []
    for name in ("clean", "spoilt"):
        frames = [weighted(rich_table(90, seed)).assign(fold=np.arange(90) % 2) for seed in (0, 1)]
        for frame in frames if name == "spoilt" else []:
            frame[target] = frame[target].where(frame.w > 0, frame.assign(wrong=wrong(frame)).wrong)
        data = WEIGHT | {"fold": "fold", "multilabel": target == "tags"}
        written = blend_of(frames[0], [target], frames[1], data, variant=variant, name=name)
        scores = {metric: score["value"] for metric, score in written["scores"]["test"][target].items()}
        baselines = {one["title"]: one["score"]["value"] for one in written["baselines"]}
        results.append({"cv": written["cv"]["best"]} | scores | baselines)
    assert results[1] == pytest.approx(results[0], rel=1e-3)


def test_a_study_remembers_its_weights_only_if_it_has_some():
    frame = weighted(table())
    assert "weights" not in job_of("ridge", frame).definition
    blend_of(frame, ["x"], data=WEIGHT, variant="ridge")
    with pytest.raises(gramtune.GramtuneError, match="weights differ"):
        blend_of(frame.assign(w=frame.w + 1), ["x"], data=WEIGHT, variant="ridge")


def test_weights_are_the_third_argument_of_fit():
    frame = table(60)
    fitted = gramtune.TextClassifier(1, n_jobs=1).fit(frame.text, frame.kind, np.where(frame.kind == "k001", 1e-6, 1))
    assert set(fitted.predict(frame.text)) == {"k000", "k002"}


def test_metadata_is_routed():
    frame = table(60)
    weights = np.where(frame.kind == "k001", 1e-6, 1)
    groups = np.arange(60) // 2
    with sklearn.config_context(enable_metadata_routing=True):
        study = gramtune.TextClassifier(1, variants="svm", n_jobs=1).set_fit_request(groups=True)
        for estimator in (gramtune.NgramSVC(), study):
            estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
            params = {"sample_weight": weights, "groups": groups}
            result = cross_validate(
                estimator, frame.text, frame.kind, cv=GroupKFold(2), params=params, return_estimator=True
            )
            assert result["test_score"].min() > 0.7
            assert "k001" not in result["estimator"][0].predict(frame.text)
