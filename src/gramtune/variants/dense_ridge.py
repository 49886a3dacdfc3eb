"""`dense-ridge`: ridge regression on embeddings, vectors and side columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gramtune.arrays import Array
from gramtune.solvers.dense_ridge import RidgePath, decompose
from gramtune.studyfile.space import Parameter, Params, Range
from gramtune.tasks.base import Task, TuningTarget
from gramtune.tasks.regression import Regression
from gramtune.variants.base import Cost, MemberArrays, MemberSpec
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.dense import DenseVariant, scaled_rows
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import TrainSet
from gramtune.variants.member import Scores


class DenseRidgeEvaluator(TrialEvaluator["DenseRidge"]):
    """One decomposition of each fold serves every target and `alpha`."""

    cheap = True

    def __init__(self, variant: "DenseRidge", cv: CrossValidation, folder: Path | None) -> None:
        super().__init__(variant, cv, folder)
        self._folds: dict[int, tuple[RidgePath, Array]] = {}

    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        train, targets = self.train_sets[fold], self.cv.targets
        if fold not in self._folds:
            _, rows = scaled_rows(train)
            self._folds[fold] = (_path(rows[train.rows], train, targets), rows[~train.rows])
        path, validation = self._folds[fold]
        return self.variant.score_rows(validation, target, _fit(path, targets.index(target), params))


class DenseRidge(DenseVariant):
    name = "dense-ridge"
    task_type = Regression
    parameters = {"alpha": Parameter(Range(0.01, 1000.0, log=True))}  # noqa: RUF012

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        targets = task.report_targets
        return targets if len(targets) == 1 else [target._replace(suffix=target.name) for target in targets]

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> DenseRidgeEvaluator:
        return DenseRidgeEvaluator(self, cv, folder)

    def fit_rows(self, rows: Array, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        targets = list(dict.fromkeys(spec.target for spec in specs))
        path = _path(rows, train, targets)
        return [_fit(path, targets.index(target), params) for target, params in specs]

    def cost(self, cv: CrossValidation, trials: int) -> Cost:
        entries = len(cv.corpus) * self.dense_inputs.width
        fit = 0.02 + 1e-10 * entries * self.dense_inputs.width
        return self.cost_with_embedding(cv, cv.data.fold_count * fit, 0.002 + 3e-9 * entries, fit)


def _path(rows: Array, train: TrainSet, targets: Sequence[TuningTarget]) -> RidgePath:
    return decompose(rows, np.column_stack([train.gold[target.name][train.rows] for target in targets]))


def _fit(path: RidgePath, column: int, params: Params) -> MemberArrays:
    return MemberArrays({"weights": path.weights(params["alpha"])[:, [column]], "classes": np.zeros((1, 1), np.int64)})
