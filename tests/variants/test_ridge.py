import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gramtune
from gramtune.solvers import ridge as solver
from gramtune.variants import ridge
from tests import oracle
from tests.support import FEATURES, evaluator_of, job_of, table

DOCUMENTS = {"document": "author"}


@pytest.fixture(params=["gram", "operator"])
def _form(request, monkeypatch):
    monkeypatch.setattr(ridge, "suits_gram", lambda *_: request.param == "gram")


def authored():
    """Documents of one to three rows."""
    frame = table(90).assign(author=np.repeat(np.arange(45), [1, 2, 3] * 15))
    return frame.assign(x=frame.groupby("author").x.transform("first"), y=frame.groupby("author").y.transform("first"))


def assert_close(ours, theirs, targets):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6 * np.std(targets) + 1e-12)


@pytest.mark.usefixtures("_form")
@pytest.mark.parametrize("variant", ["ridge", "ridge-factored"])
@pytest.mark.parametrize("alpha", [1e-5, 0.001, 1.0, 50.0])
def test_fold_predictions(variant, alpha):
    frame = authored()
    search = job_of(variant, frame, DOCUMENTS)
    params = FEATURES | {"alpha": alpha}
    documents = frame.groupby("author").agg(text=("text", "\n".join), x=("x", "first"), y=("y", "first"))
    documents["sum"] = documents.x + documents.y
    evaluator = evaluator_of(search)
    held = search.cv.data.folds == 1
    for target in search.cv.targets:
        expected = oracle.ridge(params, documents.text[~held], documents[target.name][~held], documents.text[held])
        assert_close(evaluator.scores(target, params, 1).values[:, 0], expected, documents[target.name])


@pytest.mark.usefixtures("_form")
def test_per_text_averages_a_documents_rows():
    frame = authored()
    search = job_of("ridge-per-text", frame, DOCUMENTS)
    params = FEATURES | {"alpha": 0.3}
    held = (search.cv.data.folds == 0)[frame.author]
    rows = oracle.ridge(params, frame.text[~held], (frame.x + frame.y)[~held], frame.text[held])
    expected = pd.Series(rows).groupby(frame.author[held].to_numpy()).mean()
    assert_close(evaluator_of(search).scores(search.cv.targets[0], params, 0).values[:, 0], expected, frame.x + frame.y)


@given(
    examples=st.lists(st.tuples(st.text("ab Äक्😀\n", max_size=10), st.integers(-9, 9)), min_size=1, max_size=12),
    new=st.lists(st.text("abz Ää", max_size=10), min_size=1, max_size=4),
    alpha=st.sampled_from([1e-4, 0.001, 0.7, 50.0]),
    offset=st.sampled_from([0, 1e6]),
    sublinear=st.booleans(),
)
def test_refitted_member_on_odd_texts(examples, new, alpha, offset, sublinear):
    texts, targets = zip(*examples, ("a b", 1), ("a b", 2), strict=True)
    params = FEATURES | {"alpha": alpha, "sublinear_tf": sublinear}
    targets = np.array(targets) + offset
    ours = gramtune.NgramRidge(**params).fit(texts, targets).predict(new)
    assert_close(ours, oracle.ridge(params, texts, targets, new), targets)


def test_a_score_does_not_depend_on_the_other_planned_trials(tmp_path):
    search = job_of("ridge", table())
    params = FEATURES | {"alpha": 7.0}
    (target,) = search.cv.targets
    planned = evaluator_of(search, tmp_path)
    planned.plan([params, params | {"alpha": 0.001}, params | {"char_ngrams": 2, "word_ngrams": 1}])
    for fold in range(3):
        assert sum(planned.prepare(fold)) == pytest.approx(1)
    assert list(planned.fold_scores(target, params)) == list(evaluator_of(search).fold_scores(target, params))


def test_prepared_paths_serve_another_process_and_damaged_ones_are_solved_again(tmp_path, monkeypatch):
    search = job_of("ridge", table())
    params = FEATURES | {"alpha": 1.0}
    (target,) = search.cv.targets
    expected = list(evaluator_of(search, tmp_path).fold_scores(target, params))
    with monkeypatch.context() as patch:
        patch.delattr(solver, "solve_paths")
        assert list(evaluator_of(search, tmp_path).fold_scores(target, params)) == expected
    for path in tmp_path.glob("*.npy"):
        path.write_bytes(path.read_bytes()[:200])
    assert list(evaluator_of(search, tmp_path).fold_scores(target, params)) == expected


def test_a_path_that_stops_short_is_marked(monkeypatch):
    monkeypatch.setattr(solver, "MOST_STEPS", 2)
    search = job_of("ridge", table())
    assert not evaluator_of(search).scores(search.cv.targets[0], FEATURES | {"alpha": 0.01}, 0).converged


def test_standardize_scales_fit_and_gold_alike():
    frame = table()
    scaled = frame.assign(**{name: (frame[name] - frame[name].mean()) / frame[name].std(ddof=0) for name in "xy"})
    searches = job_of("ridge", frame, {"standardize": True}, metric="rmse"), job_of("ridge", scaled, metric="rmse")
    ours, theirs = (
        list(evaluator_of(search).fold_scores(search.cv.targets[0], FEATURES | {"alpha": 1.0})) for search in searches
    )
    np.testing.assert_allclose(ours, theirs)
