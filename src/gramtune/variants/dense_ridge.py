"""`dense-ridge` and `pair-ridge`: ridge regression on dense inputs."""

from collections.abc import Mapping

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.runtime.labels import TuningTarget
from gramtune.solvers.dense_ridge import decompose
from gramtune.studyfile.space import Parameter, Range
from gramtune.tasks.base import Task
from gramtune.tasks.regression import Regression
from gramtune.variants.base import MemberArrays, MemberSpec, portfolio_table
from gramtune.variants.dense import LAYERS, DenseSolver, DenseVariant, PairVariant
from gramtune.variants.inputs import TrainSet
from gramtune.variants.linear import NUMBER_CLASSES

_ALPHA = Parameter(Range(0.01, 1000.0, log=True))


class DenseRidge(DenseVariant):
    name = "dense-ridge"
    description = "ridge regression on the standardised embeddings and any feature columns"
    task_type = Regression
    has_cheap_trials = True
    parameters: Mapping[str, Parameter] = {"alpha": _ALPHA, "layers": LAYERS}
    portfolio = portfolio_table(("alpha", "layers"), (1, "all"), (4, "all"), (0.25, "all"), (1, "inner"), (1, "last"))

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        targets = task.report_targets
        if len(targets) == 1:
            return targets
        return [target._replace(suffix=target.name) for target in targets]

    def solver(self, rows: Array, train: TrainSet, warm: bool) -> DenseSolver:
        names = list(train.gold)
        targets = np.column_stack(list(train.gold.values()))
        path = decompose(rows, targets[train.rows], train.sample_weight[train.rows])

        def fit(spec: MemberSpec) -> MemberArrays:
            weights = path.weights(spec.params["alpha"])[:, [names.index(spec.target.name)]]
            return MemberArrays({"weights": weights, "classes": NUMBER_CLASSES})

        return fit


class PairRidge(PairVariant, DenseRidge):
    name = "pair-ridge"
    description = "ridge regression on measures of how the two texts relate"
    parameters = {"alpha": _ALPHA}  # noqa: RUF012
    portfolio = portfolio_table(("alpha",), (3,), (100,))
