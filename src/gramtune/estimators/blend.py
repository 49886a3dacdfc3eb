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
    """A classifier of raw texts that tunes itself.

    `fit` tunes several families of linear n-gram models ("variants") by cross-validation. The fitted model is their
    blend: the weighted sum of the best trials' models, as one small model with calibrated probabilities.

    Args:
        trials: the number of trials for each variant; by default, the search goes on while the best score improves.
        variants: the model families to tune, such as "svm"; by default, those that suit the targets.
        metric: what to optimise: a name, a scikit-learn scorer or a function of `(y_true, y_pred)`; by default
            "macro-f1".
        embeddings: a pretrained encoder whose text embeddings to learn from too, or a list of encoders. Each is a
            name on the Hugging Face hub or a folder, and needs PyTorch.
        word_vectors: a pretrained model whose token vectors to learn from too, by its name on the hub or its folder.
        space: search ranges by parameter, as in a study file's `[space]`. Other parameters keep their default ranges.
        storage: the URL of a database in which to keep the trials, so that a later fit resumes them.
        n_jobs: the number of worker processes; -1 is as many as the cores and the memory allow.
        random_state: seeds the folds and the sampling of parameters.
        refit: "all" fits the final model on `X` and `X_val`, and "train" on `X` alone.
        time_limit: the seconds that `fit` may take.
        text: if `X` is a table, its columns of texts; by default, the columns of strings that are not categories.
            The other columns are used as numeric or categorical features.
        require: a level that the predictions must reach, such as `{"recall": 0.95}` or `{"precision": 0.9}`.
        min_texts: the model keeps only n-grams that occur in this many training texts. Near copies count once.
        max_ngrams: the most n-grams that the model keeps; by default, the fewest that hardly lower the out-of-fold
            score.
        positive: the class that `require` and metrics such as "f1" refer to. Of two classes such as yes and no, true
            and false, positive and negative, or 1 and 0, the default is the first. Otherwise it is the rarer of two.
        verbose: whether to show the progress.

    Attributes:
        classes_: the labels, in the order of `predict_proba`'s columns.
        summary_: a dict of the out-of-fold scores, the blend's members and the warnings, as in a study's summary.json.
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
        """Tune by cross-validation, and fit the final model.

        Args:
            X: a sequence of raw texts, or a table.
            y: a label for each text, a list of labels for each text, or an indicator matrix.
            sample_weight: how much each row counts, in fitting and in scoring.
            groups: a value for each row. Rows with the same value stay in one fold.
            X_val, y_val: a validation set to score the trials on, in place of cross-validation.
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
        """Predict labels, in the form that `y` had in `fit`.

        The thresholds are tuned for the metric or for `require`, so a label need not be the most probable one. With
        three classes or more and a required precision, a text that the model is not sure enough of gets None.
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
        """Calibrated probabilities, with a row for each text and a column for each of `classes_`."""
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
    """A regressor of raw texts that tunes itself.

    `fit` tunes linear n-gram models by cross-validation, and blends the best trials into one small model. The
    parameters are those of `TextClassifier`, without `require` and `positive`. The default `metric` is "rmse".
    """

    __module__ = "gramtune"  # Pickles name the class by its public name.
    _numeric = True

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Tune, and fit the final model. `y` has a number for each text; the rest is as in `TextClassifier.fit`."""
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
