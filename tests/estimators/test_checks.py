"""scikit-learn's own checks. They feed numbers, so here each row is first spelt out as a text."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gramtune import NgramRidge, NgramSVC, TextClassifier, TextRegressor

CANNOT_APPLY = {"check_sample_weight_equivalence_on_dense_data": "As TfidfVectorizer's, the idf ignores weights."}


def spelt(rows):
    """Near numbers share words, since each is written at several resolutions."""

    def words(column, value):
        return " ".join(f"c{column}s{steps}v{np.floor(value * steps) + 99:.0f}" for steps in (1, 2, 4))

    return [" ".join(map(words, range(len(row)), row)) for row in rows]


class Spelling:
    """It checks the numbers itself, as the first step of a pipeline would."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.string = False
        tags.input_tags.two_d_array = True
        return tags

    def fit(self, X, y, sample_weight=None):
        super().fit(spelt(check_array(X)), y, sample_weight)
        validate_data(self, X)
        return self

    def _texts(self, X):
        check_is_fitted(self)
        return spelt(validate_data(self, X, reset=False))

    def _outputs(self, X):
        return super()._outputs(self._texts(X))

    def _prediction(self, X):
        return super()._prediction(self._texts(X))


class SpeltRidge(Spelling, NgramRidge):
    pass


class SpeltSVC(Spelling, NgramSVC):
    pass


class SpeltClassifier(Spelling, TextClassifier):
    pass


class SpeltRegressor(Spelling, TextRegressor):
    pass


WORDS = {"char_ngrams": 0, "word_ngrams": 1, "tokens": "whitespace"}


@pytest.mark.slow
@pytest.mark.usefixtures("light_runs")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        SpeltRidge(**WORDS),
        SpeltSVC(**WORDS),
        SpeltClassifier(1, variants="svm", space=WORDS, n_jobs=1),
        SpeltRegressor(1, space=WORDS, n_jobs=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_check_that_can_apply_to_texts(estimator):
    results = check_estimator(estimator, on_fail=None, expected_failed_checks=CANNOT_APPLY)
    assert {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"} == {}
    assert sum(one["status"] == "passed" for one in results) > 40
