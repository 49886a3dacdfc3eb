"""The two-layer SVM of Çöltekin (2020): the first target's margins are extra features for the second."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gramtune.member import NO_CLASS, OutputCodes
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError
from gramtune.runtime.labels import TuningTarget
from gramtune.solvers import svm
from gramtune.solvers.svm_path import solve_path, spread_out
from gramtune.studyfile.space import OPEN_ZERO, Parameter, Params, Range
from gramtune.tasks.base import Gold, Task
from gramtune.tasks.folds import equal_folds
from gramtune.variants.base import MemberSpec
from gramtune.variants.inputs import TrainSet
from gramtune.variants.linear import Problem
from gramtune.variants.member import Scores
from gramtune.variants.one_vs_rest import Lanes, OneVsRest, is_confident
from gramtune.variants.svm import DualFit, Svm, solve_lanes, values_of_c
from gramtune.variants.warm_starts import WarmStarts

_INNER_FOLDS = 5
_FIRST_LAYER_TOLERANCE_FACTOR = 0.7  # The second layer adds its own error to that of the first.


class _Layers:
    """The binary problems of both layers on one training set.

    The second layer must not learn from margins that were fitted on a row's own label. So the first layer is fitted
    on all training rows, and then without each inner fold. A row's margins are those of the fit `inner[row] + 1`.
    """

    def __init__(self, train: TrainSet, target: TuningTarget) -> None:
        first_name, second_name = target.targets
        self._train = train
        self._upper = OneVsRest.of(train, [first_name])
        self._lower = OneVsRest.of(train, [second_name])
        self.inner = inner_folds(train)
        self.first_width = self._upper.in_class.shape[1]  # the lanes of one fit of the first layer
        self.classes = np.unique(np.column_stack([train.gold[name][train.rows] for name in target.targets]), axis=0)

    def rows_with_margins(self, problem: Problem) -> Array:
        """The numbers of the rows for which the second layer needs the first layer's margins."""
        return np.union1d(np.flatnonzero(self._train.rows), problem.scored)

    def first_lanes(self, params: Params) -> Lanes:
        """The lanes of all the first layer's fits, fit after fit."""
        weights = self._train.sample_weight
        weightings = [weights, *(weights * (self.inner != fold) for fold in range(_INNER_FOLDS))]
        fits = [self._upper.lanes(sample_weight, params) for sample_weight in weightings]
        return Lanes(np.hstack([fit.costs for fit in fits]), np.concatenate([fit.constants for fit in fits]))

    def second_lanes(self, params: Params) -> Lanes:
        return self._lower.lanes(self._train.sample_weight, params)

    def second_columns(self, first_margins: Array, params: Params) -> tuple[Array, Array]:
        """The second layer's dense columns, and the mean margins that were subtracted from them."""
        centre = first_margins[self._train.rows].mean(axis=0)
        ones = np.ones((len(first_margins), 1))
        return np.hstack([ones, params["transfer_scale"] * (first_margins - centre)]), centre

    def outputs(self, of_first: Array, of_second: Array) -> Array:
        """From each layer's values by lane, to one column for each class of both."""
        return np.concatenate([self._upper.by_class(of_first), self._lower.by_class(of_second)], axis=-1)


class _FirstLayerPath:
    """The first layer's margins for each of the `values` of `C`."""

    def __init__(self, problem: Problem, layers: _Layers, params: Params, values: Array) -> None:
        lanes = layers.first_lanes(params | {"C": 1})
        rows = layers.rows_with_margins(problem)
        wanted = []
        for fit in range(1 + _INNER_FOLDS):
            wanted += [rows[layers.inner[rows] + 1 == fit]] * layers.first_width
        self._paths = solve_path(problem.rows, lanes.costs, values, wanted, _FIRST_LAYER_TOLERANCE_FACTOR)
        self._constants = lanes.constants
        self._shape = (len(layers.inner), layers.first_width)

    def margins(self, place: int) -> Array:
        margins = np.zeros(self._shape)
        for lane, path in enumerate(self._paths):
            margins[path.wanted, lane % margins.shape[1]] = path.distances(place) + self._constants[lane]
        return margins

    def converged(self, place: int) -> bool:
        return all(path.converged(place) for path in self._paths)


class HierarchicalSvm(Svm):
    """An SVM in two layers. Its outputs are the first target's classes, followed by the second's."""

    name = "svm-hierarchical"
    description = (
        "two linear support vector machines (as in scikit-learn's LinearSVC), of which the second also reads the "
        "first one's out-of-fold scores"
    )
    parameters = {**Svm.parameters, "transfer_scale": Parameter(Range(OPEN_ZERO, 2.0))}  # noqa: RUF012
    exact_only_parameters = ("transfer_scale",)
    path_parameters = ("C", "transfer_scale")

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        if len(task.targets) != 2:
            raise InputError(f"`{self.name}` takes two targets, not {len(task.targets)}. Name two, or use `svm`.")
        return super().tuning_targets(task)

    def fit_duals(self, problem: Problem, spec: MemberSpec) -> DualFit:
        if len(spec.target.targets) == 1:  # A compact model fits each target alone.
            return super().fit_duals(problem, spec)
        layers = _Layers(problem.train, spec.target)
        first_lanes = layers.first_lanes(spec.params)
        width = layers.first_width
        ones = np.ones((len(layers.inner), 1))
        wanted = layers.rows_with_margins(problem)
        first = solve_lanes(problem, spec, ones, first_lanes.costs, wanted, None, _FIRST_LAYER_TOLERANCE_FACTOR)
        by_fit = (first.distances + first_lanes.constants).reshape(len(ones), -1, width)
        first_margins = by_fit[np.arange(len(ones)), layers.inner + 1]
        dense, centre = layers.second_columns(first_margins, spec.params)
        second_lanes = layers.second_lanes(spec.params)
        second = solve_lanes(problem, spec, dense, second_lanes.costs, problem.scored)

        # On new rows the first layer is linear in the n-grams, so its share is added to the second layer's duals.
        first_duals = first.duals[:, :width]
        first_intercepts = (first.dense_weights[0] + first_lanes.constants)[:width]
        transfer = spec.params["transfer_scale"] * second.dense_weights[1:]
        second_intercepts = second.dense_weights[0] + second_lanes.constants + (first_intercepts - centre) @ transfer
        return DualFit(
            classes=layers.classes,
            duals=layers.outputs(first_duals, second.duals + first_duals @ transfer),
            intercepts=layers.outputs(first_intercepts, second_intercepts),
            margins=layers.outputs(by_fit[:, 0], second.distances + second_lanes.constants),
            converged=first.converged and second.converged,
        )

    def path_scores(
        self, problem: Problem, target: TuningTarget, trials: Sequence[Params]
    ) -> Iterator[tuple[int, Scores]]:
        """The first layer has a path in `C`. The second is fitted for every trial, with several trials in a pass."""
        layers = _Layers(problem.train, target)
        values, places = values_of_c(trials)
        first = _FirstLayerPath(problem, layers, trials[0], values)
        unit_lanes = layers.second_lanes(trials[0] | {"C": 1})
        starts = WarmStarts()
        for together in _passes(np.log(values[places]), len(unit_lanes.constants)):
            first_margins = [first.margins(places[trial]) for trial in together]
            problems = []
            for trial, margins in zip(together, first_margins, strict=True):
                params = trials[trial]
                dense, _ = layers.second_columns(margins, params)
                problems.append(
                    svm.Svms(dense, np.float32(params["C"]) * unit_lanes.costs, starts.guess(target, params))
                )
            solutions = svm.solve_together(problem.rows, problems, problem.scored)
            for trial, margins, second in zip(together, first_margins, solutions, strict=True):
                if second.converged:
                    starts.remember(target, trials[trial], second)
                second_margins = second.distances[problem.scored] + unit_lanes.constants
                outputs = layers.outputs(margins[problem.scored], second_margins)
                converged = second.converged and first.converged(places[trial])
                yield trial, self.scores(target, outputs, layers.classes, converged)

    def output_codes(self, target: TuningTarget, classes: Array) -> OutputCodes:
        first_name, second_name = target.targets
        firsts, seconds = map(np.unique, classes.T)
        return {
            first_name: np.pad(firsts, (0, len(seconds)), constant_values=NO_CLASS),
            second_name: np.pad(seconds, (len(firsts), 0), constant_values=NO_CLASS),
        }

    def scores(self, target: TuningTarget, outputs: Array, classes: Array, converged: bool) -> Scores:
        """The second label is the best of those that training saw with the predicted first label."""
        scores = super().scores(target, outputs, classes, converged)
        firsts, first_places = np.unique(classes[:, 0], return_inverse=True)
        seconds, second_places = np.unique(classes[:, 1], return_inverse=True)
        seen_together = np.zeros((len(firsts), len(seconds)), bool)
        seen_together[first_places, second_places] = True
        upper, lower = _by_layer(scores)
        best_first = upper.argmax(axis=1)
        best_second = np.where(seen_together[best_first], lower, -np.inf).argmax(axis=1)
        return replace(scores, labels=dict(zip(scores.codes, (firsts[best_first], seconds[best_second]), strict=True)))

    def confident(self, scores: Scores) -> Array:
        in_both_layers: Array = np.logical_and(*map(is_confident, _by_layer(scores)))
        return in_both_layers

    def lane_counts(self, gold: Gold, target: TuningTarget) -> list[int]:
        first_name, second_name = target.targets
        first_classes = len(np.unique(gold[first_name]))
        first_lanes = 1 if first_classes == 2 else first_classes
        return [first_lanes * (1 + _INNER_FOLDS), len(np.unique(gold[second_name]))]


def inner_folds(train: TrainSet) -> Array:
    """Each training row's inner fold, stratified by the first target, and −1 for the other rows."""
    pool = train.pool
    folds = np.full(len(train.rows), -1)
    strata = train.gold[pool.task.targets[0]][train.rows]
    folds[train.rows] = equal_folds(strata, pool.corpus.take(train.rows).groups, _INNER_FOLDS, pool.seed)
    return folds


def _passes(logs_of_c: Array, lanes: int) -> list[list[int]]:
    """The trials whose second layers share each pass. The first trials lie far apart, and give the others a start."""
    order = spread_out(logs_of_c, np.zeros(0), len(logs_of_c))
    size = max(svm.LANES_A_PASS // lanes, 1)
    return [order[first : first + size] for first in range(0, len(order), size)]


def _by_layer(scores: Scores) -> list[Array]:
    return [scores.values[:, codes != NO_CLASS] for codes in scores.codes.values()]
