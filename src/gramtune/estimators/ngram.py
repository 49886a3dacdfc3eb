"""One n-gram model as a scikit-learn estimator of raw texts."""

import warnings
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from gramtune.arrays import plain
from gramtune.data.batches import corpus_batches
from gramtune.data.corpus import Corpus
from gramtune.estimators import pickling
from gramtune.estimators.inputs import labels_of, numbers_of, texts_of, weights_of
from gramtune.member import PredictBatch
from gramtune.runtime.arrays import Array
from gramtune.runtime.cells import LARGEST_NUMBER
from gramtune.runtime.errors import InputError
from gramtune.studyfile.space import Params, candidates, space_of_trials
from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.tasks.regression import Regression
from gramtune.variants.base import MemberSpec
from gramtune.variants.inputs import TrainPool, TrainSet
from gramtune.variants.ngrams import NgramMember, NgramVariant
from gramtune.variants.ridge import Ridge
from gramtune.variants.svm import Svm


class TextEstimator(BaseEstimator):  # type: ignore[misc]
    """Tells scikit-learn that the input is a sequence of strings."""

    def _forget_fit(self) -> None:
        """Remove the fitted attributes. `fit` calls this first and sets them last, so a failed fit leaves none."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("__")]:
            delattr(self, name)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


class _NgramEstimator(TextEstimator):
    _variant: NgramVariant

    def __getstate__(self) -> dict[str, Any]:
        """The member goes into the pickle as a model file."""
        state = dict(super().__getstate__())
        if "member_" in state:
            state["member_"] = pickling.pack_member(state["member_"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = pickling.with_default_parameters(type(self), state)
        if "member_" in state:
            state["member_"] = pickling.unpack_member(state["member_"])
        super().__setstate__(state)

    def _fit(self, X: Any, gold: Array, sample_weight: Any, task: Task, params: Params) -> Self:
        corpus = Corpus.of_texts(texts_of(X))
        variant = self._variant
        check_consistent_length(corpus.ids, gold)
        params = {name: _checked(variant, name, value) for name, value in params.items()}
        pool = TrainPool(corpus, task, variant.index(corpus, space_of_trials([params])), seed=0)
        train = TrainSet(pool, {"y": gold}, np.ones(len(gold), bool), weights_of(sample_weight, gold))
        spec = MemberSpec(task.report_targets[0], params)
        (fit,) = variant.fit(train, [spec])
        member = cast(NgramMember, variant.member_type(variant, task, pool.index, *spec, *fit))
        if not member.converged:
            warnings.warn(
                "The fit stopped at its iteration limit, so the model has not fully converged.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.member_ = member
        return self

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        batches = map(PredictBatch, corpus_batches(Corpus.of_texts(texts_of(X))))
        return np.concatenate([self.member_.linear_outputs(batch) for batch in batches])


def _checked(variant: NgramVariant, name: str, value: Any) -> Any:
    """The parameter's value, read as a study file's choice of that one value. Raises an `InputError` for a bad one."""
    choice = variant.parameters[name].read(name, [plain(value)])
    return candidates(choice)[0]


class NgramRidge(RegressorMixin, _NgramEstimator):  # type: ignore[misc]
    """`Ridge` on the tf-idf of character and word n-grams of raw texts, with fixed parameters and no search.

    Args:
        alpha: the strength of the L2 penalty.
        char_ngrams, word_ngrams: the longest n-grams of each kind. All shorter ones are used too, and 0 uses none.
        lowercase: which n-grams ignore case: "all", "words" or "none".
        sublinear_tf: whether to replace each count by 1 + log(count).
        tokens: "whitespace" splits words at white space, and "punctuation" also makes each punctuation mark a word.
    """

    __module__ = "gramtune"  # Pickles name the class by its public name.
    _variant = Ridge()

    def __init__(
        self, alpha: float = 1.0, *, char_ngrams: int = 5, word_ngrams: int = 3, lowercase: str = "words",
        sublinear_tf: bool = False, tokens: str = "whitespace",
    ) -> None:  # fmt: skip
        self.alpha = alpha
        self.char_ngrams = char_ngrams
        self.word_ngrams = word_ngrams
        self.lowercase = lowercase
        self.sublinear_tf = sublinear_tf
        self.tokens = tokens

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._forget_fit()
        gold = numbers_of(y)
        if np.abs(gold).max() > LARGEST_NUMBER or 0 < np.ptp(gold) < 1 / LARGEST_NUMBER:
            raise InputError(
                f"`y` has values over {LARGEST_NUMBER:g}, or varies by less than {1 / LARGEST_NUMBER:g}; rescale it."
            )
        return self._fit(X, gold, sample_weight, Regression(["y"], False, False, [0.0], [1.0]), self.get_params())

    def predict(self, X: Any) -> Array:
        return self._outputs(X)[:, 0]


class NgramSVC(ClassifierMixin, _NgramEstimator):  # type: ignore[misc]
    """`LinearSVC` on the tf-idf of character and word n-grams of raw texts, with fixed parameters and no search.

    `C` and `class_weight` are as in `LinearSVC`. The other parameters are those of `NgramRidge`.
    """

    __module__ = "gramtune"  # Pickles name the class by its public name.
    _variant = Svm()

    def __init__(
        self, C: float = 1.0, *, char_ngrams: int = 5, word_ngrams: int = 3, lowercase: str = "words",
        sublinear_tf: bool = False, class_weight: str | dict[Any, float] | None = None, tokens: str = "whitespace",
    ) -> None:  # fmt: skip
        self.C = C
        self.char_ngrams = char_ngrams
        self.word_ngrams = word_ngrams
        self.lowercase = lowercase
        self.sublinear_tf = sublinear_tf
        self.tokens = tokens
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._forget_fit()
        classes, gold = np.unique(labels_of(y), return_inverse=True)
        if len(classes) < 2:
            raise InputError("`y` has one class at most, and a classifier needs two.")
        task = Classification(["y"], {"y": [str(label) for label in classes]}, {})
        class_weight = self.class_weight or "none"
        if isinstance(class_weight, dict):
            by_class = compute_sample_weight(class_weight, classes[gold])
            class_weight = "none"
            sample_weight = by_class * weights_of(sample_weight, gold)
        self._fit(X, gold, sample_weight, task, self.get_params() | {"class_weight": class_weight})
        self.classes_: Array = classes
        return self

    def decision_function(self, X: Any) -> Array:
        distances = self._outputs(X)
        return distances[:, 1] if len(self.classes_) == 2 else distances

    def predict(self, X: Any) -> Array:
        codes = self._outputs(X).argmax(axis=1)
        labels: Array = self.classes_[codes]
        return labels
