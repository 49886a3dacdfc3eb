"""Fold scores that plain scikit-learn gave on public corpora. They run only where those are at hand."""

import tomllib

import numpy as np
import pytest

from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from tests.support import CORPORA, evaluator_of, needs_corpora

CASES = [
    (
        "merlin",
        {"alpha": 1.0, "char_ngrams": 5, "word_ngrams": 3, "lowercase": "words", "sublinear_tf": False},
        [0.861875, 0.854926, 0.856096, 0.896844, 0.880060],
        1e-5,
    ),
    (
        "merlin",
        {"alpha": 25.0, "char_ngrams": 2, "word_ngrams": 2, "lowercase": "none", "sublinear_tf": False},
        [0.802406, 0.831140, 0.818716, 0.884538, 0.854979],
        1e-5,
    ),
    (
        "crisislex",
        {"C": 0.5, "char_ngrams": 4, "word_ngrams": 2, "lowercase": "words", "sublinear_tf": True}
        | {"class_weight": "balanced"},
        [0.222111, 0.243096, 0.226987, 0.213187, 0.255855],
        0.002,
    ),
    (
        "goemotions",
        {"C": 10.0, "penalty": "l2", "word_ngrams": 2, "max_df": 0.9, "norm": "l2", "idf": True},
        [0.273825, 0.337633, 0.269789, 0.291708, 0.318936],
        0.002,
    ),
]


@needs_corpora
@pytest.mark.parametrize(("corpus", "params", "expected", "tolerance"), CASES)
@pytest.mark.slow
def test_fold_scores(corpus, params, expected, tolerance):
    keys = tomllib.loads((CORPORA / corpus / "study.toml").read_text())
    keys["data"] |= {"stop_words": "english", "normalize": "none"}  # The papers' features gave the expected scores.
    plan = make_plan(load_settings(keys, Options(data=CORPORA / corpus)))
    search = plan.searches[0]
    scores = [fold.score for fold in evaluator_of(search).fold_scores(search.cv.targets[0], params)]
    np.testing.assert_allclose(scores, expected, rtol=0, atol=tolerance)
