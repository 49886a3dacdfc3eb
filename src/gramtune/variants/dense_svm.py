"""`dense-svm` and `pair-svm`: `LinearSVC`'s one-vs-rest model on dense inputs."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.runtime.labels import TuningTarget
from gramtune.solvers.dense_svm import Spectrum, solve
from gramtune.studyfile.space import Parameter, Range
from gramtune.tasks.base import Task
from gramtune.tasks.classification import Classification
from gramtune.variants.base import MemberArrays, MemberSpec, portfolio_table
from gramtune.variants.dense import LAYERS, DenseSolver, DenseVariant, PairVariant
from gramtune.variants.inputs import TrainSet
from gramtune.variants.one_vs_rest import CLASS_WEIGHT, OneVsRest

_MOST_STARTS = 32
_PARAMETERS = {"C": Parameter(Range(0.02, 20.0, log=True)), "class_weight": CLASS_WEIGHT}


class DenseSvm(DenseVariant):
    name = "dense-svm"
    description = "a linear support vector machine on the standardised embeddings and any feature columns"
    task_type = Classification
    parameters: Mapping[str, Parameter] = _PARAMETERS | {"layers": LAYERS}
    init_space = {"C": {"low": 0.02, "high": 10, "log": True}, "class_weight": ["none", "balanced"]}  # noqa: RUF012
    portfolio = portfolio_table(
        ("C", "class_weight", "layers"),
        (1, "balanced", "all"),
        (0.2, "balanced", "all"),
        (3, "none", "all"),
        (1, "balanced", "inner"),
        (3, "balanced", "last"),
    )

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        """Two targets are learnt together, as by `svm`. More targets would form too many combinations."""
        if len(task.targets) <= 2:
            return task.report_targets
        return [TuningTarget((name,), name) for name in task.targets]

    def solver(self, rows: Array, train: TrainSet, warm: bool) -> DenseSolver:
        """A warm fit starts from the earlier one with the nearest `C`."""
        spectrum = Spectrum.of(rows)
        all_starts = defaultdict[tuple[TuningTarget, str], dict[float, Array]](dict)

        def fit(spec: MemberSpec) -> MemberArrays:
            starts = all_starts[spec.target, spec.params["class_weight"]]
            position = math.log(spec.params["C"])
            start = None
            if starts:
                nearest = min(starts, key=lambda other: abs(other - position))
                start = starts[nearest]
            one_vs_rest = OneVsRest.of(train, spec.target.targets)
            lanes = one_vs_rest.lanes(train.sample_weight, spec.params)
            by_lane, converged = solve(rows, lanes.costs[train.rows], start, spectrum)
            if warm and len(starts) < _MOST_STARTS:
                starts[position] = by_lane
            weights = one_vs_rest.by_class(np.vstack([by_lane[:-1], by_lane[-1] + lanes.constants]))
            return MemberArrays({"weights": weights, "classes": one_vs_rest.classes}, converged)

        return fit


class PairSvm(PairVariant, DenseSvm):
    name = "pair-svm"
    description = "a linear support vector machine on measures of how the two texts relate"
    parameters = _PARAMETERS
    portfolio = portfolio_table(("C", "class_weight"), (0.1, "balanced"), (1, "none"))
