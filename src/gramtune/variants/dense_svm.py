"""`dense-svm`: `LinearSVC`'s one-vs-rest model on embeddings, vectors and side columns."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gramtune.arrays import Array
from gramtune.solvers.dense_svm import Spectrum, solve
from gramtune.studyfile.space import Parameter, Params, Range
from gramtune.tasks.base import Task, TuningTarget
from gramtune.tasks.classification import Classification
from gramtune.variants.base import Cost, MemberArrays, MemberSpec
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.dense import DenseVariant, scaled_rows
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import TrainSet
from gramtune.variants.member import Scores
from gramtune.variants.one_vs_rest import CLASS_WEIGHT, OneVsRest

_MOST_STARTS = 32


class DenseSvmEvaluator(TrialEvaluator["DenseSvm"]):
    """Scales and decomposes each fold once, and starts each fit from the earlier one with the nearest `C`."""

    def __init__(self, variant: "DenseSvm", cv: CrossValidation, folder: Path | None) -> None:
        super().__init__(variant, cv, folder)
        self._folds: dict[int, tuple[Array, Array, Spectrum]] = {}
        self._starts = defaultdict[tuple[TuningTarget, int, str], dict[float, Array]](dict)

    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        train = self.train_sets[fold]
        if fold not in self._folds:
            _, rows = scaled_rows(train)
            self._folds[fold] = (rows[train.rows], rows[~train.rows], Spectrum.of(rows[train.rows]))
        rows, validation, spectrum = self._folds[fold]
        starts, position = self._starts[target, fold, params["class_weight"]], math.log(params["C"])
        start = starts[min(starts, key=lambda other: abs(other - position))] if starts else None
        fit, by_lane = _fit(rows, train, MemberSpec(target, params), spectrum, start)
        if len(starts) < _MOST_STARTS:
            starts[position] = by_lane
        return self.variant.score_rows(validation, target, fit)


class DenseSvm(DenseVariant):
    name = "dense-svm"
    task_type = Classification
    parameters = {"C": Parameter(Range(0.02, 20.0, log=True)), "class_weight": CLASS_WEIGHT}  # noqa: RUF012
    init_space = {"C": {"low": 0.02, "high": 10, "log": True}, "class_weight": ["none", "balanced"]}  # noqa: RUF012

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        """As `svm`, it learns a pair of targets together. More targets would form too many combinations."""
        return task.report_targets if len(task.targets) <= 2 else [TuningTarget((name,), name) for name in task.targets]

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> DenseSvmEvaluator:
        return DenseSvmEvaluator(self, cv, folder)

    def fit_rows(self, rows: Array, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        spectrum = Spectrum.of(rows)
        return [_fit(rows, train, spec, spectrum)[0] for spec in specs]

    def cost(self, cv: CrossValidation, trials: int) -> Cost:
        lanes = math.prod(map(cv.task.score_columns, cv.targets[0].targets))
        fit = 0.02 + len(cv.corpus) * (self.dense_inputs.width + 100) * (3e-8 + 1.5e-9 * lanes)
        return self.cost_with_embedding(cv, 0, 0.6 * cv.data.fold_count * fit, fit)


def _fit(
    rows: Array, train: TrainSet, spec: MemberSpec, spectrum: Spectrum, start: Array | None = None
) -> tuple[MemberArrays, Array]:
    """The fit, and the solver's own weights, from which a later fit can start."""
    problems = OneVsRest.of(train, spec.target.targets)
    lanes = problems.lanes(train.sample_weight, spec.params)
    solution = solve(rows, lanes.costs[train.rows], start, spectrum)
    weights = problems.by_class(np.vstack([solution.weights[:-1], solution.weights[-1] + lanes.constants]))
    return MemberArrays({"weights": weights, "classes": problems.classes}, solution.converged), solution.weights
