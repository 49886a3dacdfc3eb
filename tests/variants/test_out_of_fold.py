"""Members give scores of a declared kind in cross-validation, and not only labels."""

import numpy as np
import pytest

from gramtune.runtime.prediction import ScoreKind
from gramtune.training.exact import ExactFitter
from gramtune.variants.base import MemberSpec
from tests import oracle
from tests.support import evaluator_of, job_of, table

FOREST = {"word_ngrams": 2, "max_df": 0.8, "norm": "l2", "idf": True, "trees": 6, "max_features": "sqrt"}


def plain_probabilities(params, frame, held):
    train = frame[~held]
    vectorizer = oracle.word_vectorizer(params)
    weights = oracle.bias_weights(train.selected.to_numpy(), 0.2)
    forest = oracle.word_classifier("word-forest", params)
    forest.fit(vectorizer.fit_transform(train.text), train.found == "Yes", weights)
    return forest.predict_proba(vectorizer.transform(frame.text[held]))


def test_the_forest_gives_probabilities_whether_it_grows_or_reuses_trees():
    frame = table()
    search = job_of("word-forest", frame)
    evaluator = evaluator_of(search)
    held = search.cv.data.folds == 1
    for trees in (6, 3, 9):
        params = FOREST | {"trees": trees}
        scores = evaluator.scores(search.cv.targets[0], params, 1)
        assert scores.kind is ScoreKind.PROBABILITIES
        np.testing.assert_allclose(scores.values, plain_probabilities(params, frame, held), atol=1e-6)


def test_the_forests_out_of_fold_scores_are_in_the_documents_order():
    frame = table()
    search = job_of("word-forest", frame)
    specs = [MemberSpec(search.cv.targets[0], FOREST)]
    (output,) = ExactFitter(search, specs, workers=1).out_of_fold(specs)
    expected = np.full((len(frame), 2), np.nan)
    for held in search.cv.data.fold_masks:
        expected[held] = plain_probabilities(FOREST, frame, held)
    assert output.prediction.scores["found"] == pytest.approx(expected, abs=1e-6)
