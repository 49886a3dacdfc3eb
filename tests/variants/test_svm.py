import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import gramtune
from gramtune.member import PredictBatch
from gramtune.runtime.errors import GramtuneWarning, InputError
from gramtune.runtime.prediction import Prediction, ScoreKind
from gramtune.runtime.steps import MemberOutput, OutputSteps
from gramtune.search.sampling import draw
from gramtune.solvers import svm as solver
from gramtune.tasks.columns import ColumnOptions
from gramtune.tasks.folds import equal_folds
from gramtune.training.exact import ExactFitter
from gramtune.variants.base import MemberSpec
from gramtune.variants.hierarchical_svm import inner_folds
from gramtune.variants.svm import Svm
from tests import oracle
from tests.support import FEATURES, evaluator_of, job_of, refit, table

PARAMS = FEATURES | {"C": 0.8, "class_weight": "balanced", "transfer_scale": 1.0}
ONE_TARGET = {"targets": ["kind"]}


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-3)


@pytest.mark.parametrize("classes", [2, 5, 30, 70])
@pytest.mark.parametrize("class_weight", ["none", "balanced"])
def test_distances_cold_and_warm(classes, class_weight):
    frame = table(max(200, 6 * classes), kinds=classes)
    frame = frame[(frame.kind != "k001") | (frame.index % 2 == 0)]  # Unequal classes get unequal weights.
    search = job_of("svm", frame, ONE_TARGET)
    evaluator = evaluator_of(search)
    held = search.cv.data.folds == 0
    for change in ({}, {"C": 2.0, "char_ngrams": 2, "sublinear_tf": True}, {"C": 0.001}):
        params = PARAMS | {"class_weight": class_weight} | change
        scores = evaluator.scores(search.cv.targets[0], params, 0)
        assert scores.converged
        assert_close(scores.values, oracle.svm(params, frame.text[~held], frame.kind[~held], frame.text[held]))


def test_starts_interpolated_between_many_trials_reach_the_same_model():
    frame = table(200, kinds=5)
    space = Svm.init_space | {"lowercase": ["words", "none"], "tokens": "whitespace"}
    search = job_of("svm", pd.concat([frame, frame[:20]]), ONE_TARGET, space=space)  # Duplicates converge last.
    evaluator = evaluator_of(search)
    held = search.cv.data.folds == 0
    texts = np.array(search.cv.corpus.texts)
    labels = search.cv.corpus.targets["kind"]
    for slot in [*range(14), 3]:  # Slot 3 comes twice, so it starts from its solution.
        params = draw(search.cv.space, 0, slot)
        scores = evaluator.scores(search.cv.targets[0], params, 0)
        assert_close(scores.values, oracle.svm(params, texts[~held], labels[~held], texts[held]))


@given(
    examples=st.lists(st.tuples(st.text("ab Äक्😀\n", max_size=10), st.sampled_from("pqr")), max_size=14),
    new=st.lists(st.text("abz Ää", max_size=10), min_size=1, max_size=4),
    c=st.sampled_from([0.001, 0.3, 2.0, 10.0]),
    class_weight=st.sampled_from(["none", "balanced"]),
)
def test_refitted_member_on_odd_texts(examples, new, c, class_weight):
    texts, labels = zip(*examples, ("a b", "p"), ("a b", "q"), strict=True)
    params = FEATURES | {"C": c, "class_weight": class_weight}
    ours = gramtune.NgramSVC(**params).fit(texts, labels).decision_function(new).reshape(len(new), -1)
    assert_close(oracle.both_sides(ours), oracle.svm(params, texts, np.array(labels), new))


@pytest.mark.parametrize(("kinds", "levels", "scale"), [(2, 4, 1.0), (3, 2, 0.001), (7, 4, 0.5), (5, 4, 1.999)])
def test_hierarchical(kinds, levels, scale):
    frame = table(400, kinds=kinds, levels=levels).assign(author=np.arange(400) // 3)
    frame.loc[frame.kind == "k000", "level"] = "l0"  # Some pairs must never occur.
    if kinds > 3:
        frame.loc[:7, "kind"] = ["rare", *["k001"] * 6, "rare"]  # Some inner training part lacks it.
    search = job_of("svm-hierarchical", frame, {"group": ["author"]})
    params = PARAMS | {"transfer_scale": scale}
    fold = next(fold for fold in range(3) if fold not in search.cv.data.folds[[0, 7]])
    evaluator = evaluator_of(search)
    held = search.cv.data.folds == fold
    (target,) = search.cv.targets
    train = frame[~held]
    inner = inner_folds(evaluator.train_sets[fold])[~held]
    assert (train.assign(inner=inner).groupby("author").inner.nunique() == 1).all()

    rows, new = oracle.rows(params, train.text, frame.text[held])
    upper, lower, pairs = oracle.hierarchical(params, rows, train.kind.to_numpy(), train.level.to_numpy(), inner, new)
    ((member, _),) = refit(search, params, ~held).members
    for scores in (evaluator.scores(target, params, fold), member.scores(PredictBatch(search.cv.corpus.take(held)))):
        assert scores.converged
        prediction = scores.prediction(search.cv.task)
        assert_close(prediction.scores["kind"], upper)
        assert_close(prediction.scores["level"], lower)
        columns = search.cv.task.tables.columns(prediction, ColumnOptions())
        assert list(zip(columns["predicted_kind"], columns["predicted_level"], strict=True)) == pairs


@pytest.mark.parametrize(("variant", "kinds"), [("svm", 2), ("svm", 4), ("svm-hierarchical", 3)])
def test_adaptation(variant, kinds):
    train = table(150, kinds=kinds)
    test = table(60, seed=1, kinds=kinds)
    search = job_of(variant, train, ONE_TARGET if variant == "svm" else {}, test=test)
    unlabelled = search.cv.data.dataset.test
    specs = [MemberSpec(search.cv.targets[0], PARAMS)]
    fitter = ExactFitter(search, specs, workers=1)
    train_set = fitter.train_set(search.cv.corpus, unlabelled)
    (adapted,) = fitter.adapt(fitter.fit(specs, train_set), train_set)
    ours = adapted.output(PredictBatch(unlabelled)).prediction

    def plain(frame):
        if variant == "svm":
            layer = oracle.svm(PARAMS, frame.text, frame.kind, test.text)
            return [layer], test.assign(kind=np.unique(frame.kind)[layer.argmax(axis=1)])
        first = frame.kind.to_numpy()
        second = frame.level.to_numpy()
        rows, new = oracle.rows(PARAMS, frame.text, test.text)
        inner = equal_folds(first, np.arange(len(frame)), 5, seed=0)
        *layers, pairs = oracle.hierarchical(PARAMS, rows, first, second, inner, new)
        return layers, test.assign(kind=[pair[0] for pair in pairs], level=[pair[1] for pair in pairs])

    layers, labelled = plain(train)
    sure = np.all([oracle.confident(layer) for layer in layers], axis=0)
    assert 0 < sure.sum() < len(test)
    for scores, expected in zip(ours.scores.values(), plain(pd.concat([train, labelled[sure]]))[0], strict=True):
        assert_close(scores, expected)


def test_a_rare_class_gets_one_warning_and_a_score(recwarn):
    frame = table()
    frame.loc[0, "kind"] = "rare"
    search = job_of("svm", frame, ONE_TARGET)
    scores = [score for score, _ in evaluator_of(search).fold_scores(search.cv.targets[0], PARAMS)]
    for score, held in zip(scores, search.cv.data.fold_masks, strict=True):
        margins = oracle.svm(PARAMS, frame.text[~held], frame.kind[~held], frame.text[held])
        predicted = np.unique(frame.kind[~held])[margins.argmax(axis=1)]
        assert score == pytest.approx(f1_score(frame.kind[held], predicted, average="macro"))
    assert [warning.category for warning in recwarn if "'rare'" in str(warning.message)] == [GramtuneWarning]


def test_a_training_part_of_one_class_predicts_it():
    frame = table(40).assign(kind=lambda frame: np.where(frame.part == 0, "b", "a"))
    search = job_of("svm", frame, ONE_TARGET | {"fold": "part"})
    scores = evaluator_of(search).scores(search.cv.targets[0], PARAMS, 0)
    assert set(scores.prediction(search.cv.task).values["kind"]) == {0}


@pytest.mark.parametrize(("values", "cause"), [("same", "one class"), (np.arange(80), "id column")])
def test_a_hopeless_target_is_refused_by_name(values, cause):
    with pytest.raises(InputError, match=f"'kind'.*{cause}"):
        job_of("svm", table().assign(kind=values))


def test_a_fit_that_stops_short_is_marked(monkeypatch):
    monkeypatch.setattr(solver, "_MOST_SWEEPS", 1)
    search = job_of("svm", table())
    assert not evaluator_of(search).scores(search.cv.targets[0], PARAMS, 0).converged


def test_the_vote_is_on_the_pair_and_ties_go_to_the_best_member():
    search = job_of("svm", table())
    task = search.cv.task
    (target,) = search.cv.targets
    outputs = []
    scores = {name: np.zeros((2, task.score_columns(name))) for name in task.targets}
    for ballot in [[(0, 0), (2, 2)], [(1, 1), (0, 1)], [(1, 2), (1, 1)], [(1, 2), (1, 1)], [(0, 3), (0, 1)]]:
        prediction = Prediction(dict(zip(task.targets, np.array(ballot).T, strict=True)), scores)
        outputs.append((MemberOutput(target, ScoreKind.MARGINS, task, prediction), dict.fromkeys(task.targets, 0.2)))
    voted = OutputSteps("vote").apply(task, outputs).values
    assert list(zip(voted["kind"], voted["level"], strict=True)) == [(1, 2), (0, 1)]
