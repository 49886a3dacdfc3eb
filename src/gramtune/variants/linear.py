"""The contract of a linear variant: one way to fit it, on whatever rows it is given.

Its trials, its exact members and its share of a compact model differ only in those rows.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gramtune.member import OutputCodes
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import FeatureConfig
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.studyfile.space import Params
from gramtune.variants.base import MemberArrays, MemberSpec, Variant
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import TrainPool, TrainSet
from gramtune.variants.member import Scores


@dataclass(frozen=True)
class Problem:
    """What a linear model is fitted on.

    Attributes:
        make_rows: gives a row of features for each document of the training set's pool: `Rows` of n-grams, or a dense
            array. It is called only if the fit cannot do with what it has kept in `train.memo`.
        scored: the numbers of the documents whose outputs are wanted.
        rows_key: is equal for two problems of one training set only if they have the same rows.
        tolerance_factor: lets the solver stop at this many times its usual tolerance.
        warm: whether the fit may start from earlier ones. Its last digits then depend on the order of the fits.
    """

    train: TrainSet
    make_rows: Callable[[], Any]
    scored: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    rows_key: Hashable = field(default_factory=object)
    tolerance_factor: float = 1
    warm: bool = False

    @cached_property
    def rows(self) -> Any:
        return self.make_rows()


class LinearModel(NamedTuple):
    """(columns, outputs) weights and (outputs,) intercepts."""

    weights: Array
    intercepts: Array


class LinearFit(NamedTuple):
    """A fitted linear model.

    Attributes:
        outputs: (scored documents, outputs) the predicted numbers or the margins.
        classes: (classes, targets) the codes of the classes that the training set has. A number has the code 0.
        arrays: what an exact member stores of the fit.
        model: works out the weights, which a trial does not need. Call it before the problem's rows are overwritten.
    """

    outputs: Array
    classes: Array
    converged: bool
    arrays: dict[str, Array]
    model: Callable[[], LinearModel]


class LinearVariant(Variant):
    """A variant whose members can be part of a compact model.

    Attributes:
        exact_only_parameters: those that have no effect on a compact model.
        has_cheap_trials: whether one solution for each fold serves all trials.
    """

    exact_only_parameters: Sequence[str] = ()
    has_cheap_trials = False

    @abstractmethod
    def fit_rows(self, problem: Problem, spec: MemberSpec) -> LinearFit:
        """Fit one model. Unless the problem is `warm`, the same problem must always give the same fit."""

    @abstractmethod
    def exact_rows(self, train: TrainSet, params: Params) -> Any:
        """The rows of the exact model, with every feature that the training set has."""

    def prepare(self, pool: TrainPool) -> None:
        """Compute what the variant's own rows need of the pool, so that forked workers inherit it."""

    def with_min_texts(self, min_texts: int) -> Self:
        """The variant as a compact model has it, if its own rows depend on that model's `min_texts`."""
        return self

    def feature_arrays(self, train: TrainSet, params: Params) -> dict[str, Array]:
        """What an exact member must store in order to make such rows of new documents."""
        return {}

    def feature_config(self, params: Params) -> FeatureConfig | None:
        """The n-grams that a trial reads, or None if it reads dense inputs or word vectors."""
        return None

    def with_weighting(self, params: Params, config: FeatureConfig) -> Params | None:
        """The parameters with the config's case, tokens and tf-idf; None if the variant has no such setting."""
        return None

    def output_codes(self, target: TuningTarget, classes: Array) -> OutputCodes:
        return dict(zip(target.targets, classes.T, strict=True))

    def scores(self, target: TuningTarget, outputs: Array, classes: Array, converged: bool) -> Scores:
        """The exact model's scores, given the `outputs` and `classes` of its fit."""
        kind = ScoreKind.VALUES if self.numeric else ScoreKind.MARGINS
        return Scores(kind, outputs, self.output_codes(target, classes), converged)

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> TrialEvaluator[Any]:
        return ExactEvaluator(self, cv, folder)

    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        members = []
        for spec in specs:
            fit = self.fit_rows(Problem(train, partial(self.exact_rows, train, spec.params)), spec)
            members.append(MemberArrays(fit.arrays | self.feature_arrays(train, spec.params), fit.converged))
        return members


class ExactEvaluator(TrialEvaluator[LinearVariant]):
    """Scores the exact model of each trial. A fit starts from similar earlier ones on the same fold."""

    def __init__(self, variant: LinearVariant, cv: CrossValidation, folder: Path | None) -> None:
        super().__init__(variant, cv, folder)
        self.cheap = variant.has_cheap_trials

    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        fit = self.variant.fit_rows(self._problem(params, fold, warm=True), MemberSpec(target, params))
        return self.variant.scores(target, fit.outputs, fit.classes, fit.converged)

    def _problem(self, params: Params, fold: int, warm: bool) -> Problem:
        train = self.train_sets[fold]
        held_out = np.flatnonzero(self.cv.data.folds == fold)
        return Problem(train, partial(self.variant.exact_rows, train, params), held_out, warm=warm)


NUMBER_CLASSES = np.zeros((1, 1), np.int64)
"""The `classes` of a fit that predicts a number."""
