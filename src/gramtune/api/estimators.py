"""scikit-learn estimators over raw texts. They only validate and delegate."""

import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d

from gramtune.arrays import Array, plain
from gramtune.data.corpus import Corpus
from gramtune.ensemble.model import batches
from gramtune.errors import InputError
from gramtune.studyfile.space import Params, candidates
from gramtune.variants.contract import Training
from gramtune.variants.ngrams import NgramVariant
from gramtune.variants.ridge import Ridge
from gramtune.variants.svm import Svm
from gramtune.variants.tasks.base import Task
from gramtune.variants.tasks.classification import Classification
from gramtune.variants.tasks.regression import Regression


class _NgramEstimator(BaseEstimator):  # type: ignore[misc]
    _variant: NgramVariant

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _fit(self, texts: Iterable[str], gold: Array, task: Task, params: Params) -> Self:
        corpus, variant = _corpus(texts), self._variant
        check_consistent_length(corpus.ids, gold)
        params = {name: plain(value) for name, value in params.items()}
        params = {
            name: candidates(parameter.read(name, [params[name]]))[0] for name, parameter in variant.parameters.items()
        }
        training = Training(corpus, {"y": gold}, np.ones(len(gold), bool), task, variant.index(corpus, [params]), 0)
        (self.member_,) = variant.fit(training, [(task.goals[0], params)])
        self._task, self._index = task, training.index
        if not self.member_.converged:
            warnings.warn("The fit stopped at its iteration limit.", ConvergenceWarning, stacklevel=3)
        return self

    def _outputs(self, texts: Iterable[str]) -> Array:
        check_is_fitted(self)
        queries = (self._variant.query(batch, self._task, self._index) for batch in batches(_corpus(texts)))
        return np.concatenate([self._variant.linear_outputs(self.member_, query) for query in queries])


class NgramRidge(RegressorMixin, _NgramEstimator):  # type: ignore[misc]
    """`Ridge` on the tf-idf of character and word n-grams: one member of the `ridge` variant."""

    _variant = Ridge()

    def __init__(
        self, alpha: float = 1.0, *, char_ngrams: int = 5, word_ngrams: int = 3, lowercase: str = "words",
        sublinear_tf: bool = False,
    ) -> None:  # fmt: skip
        self.alpha = alpha
        self.char_ngrams = char_ngrams
        self.word_ngrams = word_ngrams
        self.lowercase = lowercase
        self.sublinear_tf = sublinear_tf

    def fit(self, X: Iterable[str], y: Any) -> Self:
        gold = column_or_1d(check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), warn=True)
        return self._fit(X, gold, Regression(["y"], False, False, [0.0], [1.0]), self.get_params())

    def predict(self, X: Iterable[str]) -> Array:
        return self._outputs(X)[:, 0]


class NgramSVC(ClassifierMixin, _NgramEstimator):  # type: ignore[misc]
    """`LinearSVC` on the tf-idf of character and word n-grams: one member of the `svm` variant."""

    _variant = Svm()

    def __init__(
        self, C: float = 1.0, *, char_ngrams: int = 5, word_ngrams: int = 3, lowercase: str = "words",
        sublinear_tf: bool = False, class_weight: str | None = None,
    ) -> None:  # fmt: skip
        self.C = C
        self.char_ngrams = char_ngrams
        self.word_ngrams = word_ngrams
        self.lowercase = lowercase
        self.sublinear_tf = sublinear_tf
        self.class_weight = class_weight

    def fit(self, X: Iterable[str], y: Any) -> Self:
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        classes, gold = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise InputError("`y` needs at least two classes.")
        self.classes_: Array = classes
        task = Classification(["y"], {"y": [str(label) for label in classes]}, {})
        return self._fit(X, gold, task, self.get_params() | {"class_weight": self.class_weight or "none"})

    def decision_function(self, X: Iterable[str]) -> Array:
        distances = self._outputs(X)
        return distances[:, 1] if len(self.classes_) == 2 else distances

    def predict(self, X: Iterable[str]) -> Array:
        codes = self._outputs(X).argmax(axis=1)
        labels: Array = self.classes_[codes]
        return labels


def _corpus(texts: Iterable[str]) -> Corpus:
    if not isinstance(texts, str) and getattr(texts, "ndim", 1) == 1:
        listed = list(texts)
        if all(isinstance(text, str) for text in listed):
            return Corpus.of_parts([(text,) for text in listed])
    raise InputError("`X` must be a one-dimensional sequence of strings, such as a list or one column of a DataFrame.")
