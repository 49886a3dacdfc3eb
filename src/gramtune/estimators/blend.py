"""`TextClassifier` and `TextRegressor`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score

from gramtune.data.readers.records import in_pandas
from gramtune.estimators.inputs import labels_of, numbers_of, order_of, read_labels
from gramtune.estimators.study import StudyEstimator
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.errors import InputError, quoted


class TextClassifier(ClassifierMixin, StudyEstimator):  # type: ignore[misc]
    """Searches `init`'s variants and spaces with cross-validation, and blends their best trials.

    Args:
        trials: for each variant; by default, the search goes on while the best score improves.
        variants: their names, in place of those that `init` chooses.
        metric: a name, a scikit-learn scorer or a function of `(y_true, y_pred)`; by default `macro-f1`.
        embeddings: an encoder to blend in, or a list of them.
        word_vectors: a pretrained model whose token vectors to blend in, by its name on the hub or its folder.
        space: parameters as in a study file's `[space]`, which override those that `init` writes.
        storage: the URL of a database in which to keep the trials, so that a later fit resumes them.
        n_jobs: the number of worker processes; -1 is as many as the cores and the memory allow.
        random_state: seeds the folds and the sampling of parameters.
        refit: "train" keeps the validation set of `fit` out of the final model.
        time_limit: the seconds that `fit` may take.
        text: a table's columns of texts; by default those of strings that are not categories. The others are features.
        require: such as `{"recall": 0.95}` or `{"precision": 0.9}`, which the predictions must meet.
        min_texts: the model keeps no n-gram that fewer unrelated training texts have.
        max_ngrams: the most n-grams that the model keeps; by default, as few as lose next to nothing out of fold.
        positive: the class that `require` and metrics such as `f1` are about. Of two classes, the default is yes, true,
            positive or 1 beside its opposite, and otherwise the rarer class.
        verbose: whether to show the progress.

    Attributes:
        classes_: the labels, in the order of `predict_proba`'s columns.
        summary_: the content of the blend's summary.json, without baselines.
    """

    __module__ = "gramtune"  # Pickles name the class by its public name.
    _numeric = False

    def __init__(
        self, trials: int | None = None, *, variants: str | Sequence[str] | None = None,
        metric: str | Callable[..., float] | None = None, embeddings: str | Sequence[str] | None = None,
        word_vectors: str | Path | None = None, space: Mapping[str, Any] | None = None, storage: str | None = None,
        n_jobs: int | None = -1, random_state: Any = 0, refit: str = "all", time_limit: float | None = None,
        text: str | Sequence[str] | None = None, require: Mapping[str, float] | None = None, min_texts: int = 3,
        max_ngrams: int | None = None, positive: Any = None, verbose: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            trials, variants=variants, metric=metric, embeddings=embeddings, space=space, storage=storage,
            n_jobs=n_jobs, random_state=random_state, refit=refit, time_limit=time_limit, text=text,
            word_vectors=word_vectors, min_texts=min_texts, max_ngrams=max_ngrams, verbose=verbose,
        )  # fmt: skip
        self.require = require
        self.positive = positive

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Search by cross-validation, or on `X_val` and `y_val`. Rows that share one of `groups` stay in one fold.

        `y` holds labels or lists of labels, or is an indicator matrix.
        """
        self._forget_fit()
        inputs, ys = _parts(X, y, X_val, y_val)
        form, classes, names, cells = read_labels(ys)
        if form == "indicator":
            targets = [dict(zip(names, matrix.T, strict=True)) for matrix in cells]
        else:
            targets = [{"target": column} for column in cells]
        own_labels = dict(zip(names, classes, strict=True))
        positive = self._name_of_positive(own_labels, form)
        multilabel = form != "labels"
        self._fit(inputs, targets, sample_weight, groups, own_labels, multilabel, self.require, order_of(y), positive)
        known = self._model.task.class_labels(self._model.task.targets[0])
        self._form = form
        self._codes = classes if form == "indicator" else np.array(list(map(known.index, names)))
        self.classes_: Array = classes
        return self

    def _name_of_positive(self, own_labels: Mapping[str, Any], form: str) -> str | None:
        """How the study spells the class that `positive` names."""
        if self.positive is None:
            return None
        if form != "labels":
            raise InputError("`positive` names one class, but `y` holds sets of labels; leave it out.")
        for name, label in own_labels.items():
            if np.isscalar(self.positive) and self.positive in (label, name):
                return name
        raise InputError(f"`positive` is {self.positive!r}, but the classes of `y` are {quoted(own_labels)}; name one.")

    def predict(self, X: Any) -> Array:
        """The labels in the form of `y`, by the rule that suits the metric. They need not be the most probable.

        Among three classes or more, a required precision gives None for the texts that get no answer.
        """
        prediction = self._prediction(X)
        (codes,) = prediction.values.values()
        if self._form == "indicator":
            return codes.astype(np.int64)
        if self._form == "lists":
            return objects(self.classes_[marks].tolist() for marks in codes[:, self._codes])
        labels: Array = self.classes_[np.argsort(self._codes)[codes]]
        for is_answered in prediction.answered.values():
            labels = np.where(is_answered, labels.astype(object), np.array(None))
        return labels

    def predict_proba(self, X: Any) -> Array:
        """(texts, classes) calibrated probabilities."""
        (probabilities,) = self._prediction(X).probabilities.values()
        return probabilities[:, self._codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. A set of labels counts only if it is wholly right."""
        predicted = self.predict(X)
        y = in_pandas(y)
        if self._form == "lists":
            is_right = [set(gold) == set(labels) for gold, labels in zip(y, predicted, strict=True)]
        elif self._model.steps.promises and self._form == "labels":  # scikit-learn's metrics refuse a None.
            is_right = [gold == label for gold, label in zip(labels_of(y), predicted, strict=True)]
        else:
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        return float(np.average(is_right, weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TextRegressor(RegressorMixin, StudyEstimator):  # type: ignore[misc]
    """As `TextClassifier`, for numbers, and without `require` and `positive`. By default it tunes `rmse`."""

    __module__ = "gramtune"  # Pickles name the class by its public name.
    _numeric = True

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """As `TextClassifier.fit`."""
        self._forget_fit()
        inputs, ys = _parts(X, y, X_val, y_val)
        return self._fit(inputs, [{"target": numbers_of(values)} for values in ys], sample_weight, groups)

    def predict(self, X: Any) -> Array:
        (numbers,) = self._prediction(X).values.values()
        return numbers


def _parts(X: Any, y: Any, X_val: Any, y_val: Any) -> tuple[list[Any], list[Any]]:
    """The inputs and the targets: those to train on, and then those to validate on if there are any."""
    if (X_val is None) != (y_val is None):
        raise InputError("A validation set needs both `X_val` and `y_val`.")
    return ([X], [y]) if X_val is None else ([X, X_val], [y, y_val])
