import pickle

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from gramtune import NgramRidge, NgramSVC
from tests import oracle
from tests.support import table

PLAIN = {"alpha": Ridge(tol=1e-10), "C": LinearSVC()}
CASES = pytest.mark.parametrize(
    ("estimator", "target", "knob"), [(NgramRidge(char_ngrams=3), "x", "alpha"), (NgramSVC(char_ngrams=3), "kind", "C")]
)


@CASES
def test_inside_scikit_learn(estimator, target, knob):
    frame = table(120)
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows.text), clone(estimator))
    ours, theirs = (
        cross_val_score(model, texts, frame[target], cv=3)
        for model, texts in (
            (pipeline, frame),
            (make_pipeline(oracle.features(estimator.get_params()), PLAIN[knob]), frame.text),
        )
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    search = GridSearchCV(estimator, {knob: np.array([1e-3, 1.0]), "char_ngrams": np.arange(2, 4)}, cv=2)
    fitted = search.fit(frame.text, frame[target]).best_estimator_
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(frame.text), search.predict(frame.text))


@CASES
def test_a_used_estimator_predicts_from_read_only_memory(estimator, target, knob, tmp_path):
    frame = table()
    fitted = clone(estimator).fit(frame.text, frame[target])
    expected = fitted.predict(frame.text)
    joblib.dump(fitted, tmp_path / "fitted")
    np.testing.assert_array_equal(joblib.load(tmp_path / "fitted", mmap_mode="r").predict(frame.text), expected)


@CASES
def test_misuse(estimator, target, knob):
    frame = table()
    with pytest.raises(NotFittedError):
        clone(estimator).predict(["a"])
    with pytest.raises(ValueError, match="one column of texts"):
        clone(estimator).fit(frame[["text", "kind"]], frame[target])
    with pytest.raises(ValueError, match=f"`{knob}` cannot be 0"):
        clone(estimator).set_params(**{knob: 0}).fit(frame.text, frame[target])
