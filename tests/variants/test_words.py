import warnings
from unittest import mock

import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.svm import LinearSVC

from gramtune.runtime.errors import InputError
from tests import oracle
from tests.support import evaluator_of, job_of, table

PARAMS = {"word_ngrams": 2, "max_df": 0.8, "norm": "l2", "idf": True, "C": 3.0, "penalty": "l2"}
PARAMS |= {"trees": 12, "max_features": "sqrt"}
VARIANTS = ["word-logistic", "word-forest", "word-svm"]


def reviews():
    frame = table(150)
    return frame.assign(text="The everywhere, " + frame.text + " and A")


def plain_fit(variant, params, train):
    vectorizer = oracle.word_vectorizer(params)
    weights = oracle.bias_weights(train.selected.to_numpy(), 0.2)
    model = oracle.word_classifier(variant, params)
    return vectorizer, model.fit(vectorizer.fit_transform(train.text), train.found == "Yes", weights)


@pytest.mark.parametrize("variant", VARIANTS)
def test_fold_scores(variant):
    frame = reviews()
    search = job_of(variant, frame, {"stop_words": "english"})
    evaluator = evaluator_of(search)
    (target,) = search.cv.targets
    held = search.cv.data.folds == 0
    # Later forests reuse the trees of earlier ones.
    changes = [{}, {"trees": 5}, {"trees": 20}, {"max_df": 1.0}, {"norm": "none", "idf": False, "word_ngrams": 3}]
    for change in [*changes, {"norm": "l1", "penalty": "l1", "C": 90.0, "max_features": "log2", "word_ngrams": 1}]:
        params = PARAMS | change
        vectorizer, model = plain_fit(variant, params, frame[~held])
        rows = vectorizer.transform(frame.text[held])
        weights = oracle.bias_weights(frame.selected[held], 0.2)
        expected = f1_score(frame.found[held] == "Yes", model.predict(rows), sample_weight=weights)
        assert next(evaluator.fold_scores(target, params)).score == pytest.approx(expected)

        scores = model.decision_function(rows) if variant == "word-svm" else model.predict_proba(rows)[:, 1]
        ours = evaluator.scores(target, params, 0).values[:, 1]
        np.testing.assert_allclose(ours, scores, atol=2e-3 if variant == "word-svm" else 1e-6)


def test_a_deprecation_in_a_fit_is_not_hidden():
    fit = LinearSVC.fit

    def deprecated_fit(*arguments):
        warnings.warn("This will be removed.", FutureWarning, stacklevel=2)
        return fit(*arguments)

    search = job_of("word-svm", reviews())
    with mock.patch.object(LinearSVC, "fit", deprecated_fit), pytest.warns(FutureWarning, match="will be removed"):
        evaluator_of(search).scores(search.cv.targets[0], PARAMS, 0)


def test_workers_grow_each_others_forests(tmp_path):
    search = job_of("word-forest", reviews())
    first, second = (evaluator_of(search, tmp_path) for _ in range(2))
    (target,) = search.cv.targets
    turns = [(first, 5), (second, 12), (first, 9), (first, 20), (second, 20)]
    with mock.patch.object(search.variant, "estimator", wraps=search.variant.estimator) as estimator:
        outputs = [evaluator.scores(target, PARAMS | {"trees": trees}, 0) for evaluator, trees in turns]
    assert [call.args[0]["trees"] for call in estimator.call_args_list] == [5, 7, 8]
    for output, (_, trees) in zip(outputs, turns, strict=True):
        alone = evaluator_of(search).scores(target, PARAMS | {"trees": trees}, 0)
        np.testing.assert_array_equal(output.values, alone.values)
        np.testing.assert_array_equal(output.labels["found"], alone.labels["found"])


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_features_scores_zero(variant):
    search = job_of(variant, table().assign(text="the everywhere"))
    assert [fold.score for fold in evaluator_of(search).fold_scores(search.cv.targets[0], PARAMS)] == [0, 0, 0]


def test_a_slow_corner_is_marked_and_quiet(recwarn):
    frame = table(300).assign(found=np.random.RandomState(0).choice(["yes", "no"], 300))
    # Equal texts with different labels cannot be separated, so the solver is slow.
    search = job_of("word-svm", frame.assign(text=frame.text[frame.index // 4].to_numpy()))
    recwarn.clear()
    output = evaluator_of(search).scores(search.cv.targets[0], PARAMS | {"C": 1e4, "norm": "none"}, 0)
    assert not output.converged
    assert not recwarn


def test_folds_are_stratified_by_label_and_selection():
    frame = table(200)
    sizes = frame.assign(fold=job_of("word-svm", frame).cv.data.folds).groupby(["found", "selected", "fold"]).size()
    assert np.ptp(sizes.unstack().to_numpy(), axis=1).max() <= 1


@pytest.mark.parametrize(("yes", "no"), [("YES", "no"), ("True", "FALSE"), ("1", "0")])
def test_ways_to_write_yes_and_no(yes, no):
    frame = table()
    written = frame.assign(found=np.where(frame.found == "Yes", yes, no), selected=np.where(frame.selected, yes, no))
    ours, clean = (job_of("word-svm", rows).cv for rows in (written, frame))
    np.testing.assert_array_equal(ours.task.gold(ours.corpus)["found"], frame.found == "Yes")
    np.testing.assert_array_equal(ours.task.weights(ours.corpus), clean.task.weights(clean.corpus))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"selected_share": 1.0}, "selected_share"),
        ({"selected_share": 0}, "selected_share"),
        ({"selected_share": None}, "`selected_share` is needed"),
        ({"targets": ["kind"]}, "'kind' has 3 values"),
        ({"selected": "level"}, "column 'level'.*is not Yes/No"),
        ({"stop_words": "klingon"}, "stop_words"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(InputError, match=message):
        job_of("word-logistic", table(), data)
