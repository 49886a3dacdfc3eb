"""The two-layer SVM of Çöltekin (2020): the first target's margins are extra features for the second."""

from dataclasses import replace

import numpy as np

from gramtune.member import NO_CLASS, OutputCodes
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError
from gramtune.runtime.labels import TuningTarget
from gramtune.studyfile.space import OPEN_ZERO, Parameter, Range
from gramtune.tasks.base import Gold, Task
from gramtune.tasks.folds import equal_folds
from gramtune.variants.base import MemberSpec
from gramtune.variants.inputs import TrainSet
from gramtune.variants.linear import Problem
from gramtune.variants.member import Scores
from gramtune.variants.one_vs_rest import OneVsRest, is_confident
from gramtune.variants.svm import DualFit, Svm, solve_lanes

_INNER_FOLDS = 5


class HierarchicalSvm(Svm):
    """An SVM in two layers. Its outputs are the first target's classes, followed by the second's."""

    name = "svm-hierarchical"
    parameters = {**Svm.parameters, "transfer_scale": Parameter(Range(OPEN_ZERO, 2.0))}  # noqa: RUF012
    exact_only_parameters = ("transfer_scale",)

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        if len(task.targets) != 2:
            raise InputError(f"`{self.name}` takes two targets, not {len(task.targets)}. Name two, or use `svm`.")
        return super().tuning_targets(task)

    def fit_duals(self, problem: Problem, spec: MemberSpec) -> DualFit:
        if len(spec.target.targets) == 1:  # A compact model fits each target alone.
            return super().fit_duals(problem, spec)
        train = problem.train
        first_name, second_name = spec.target.targets
        upper = OneVsRest.of(train, [first_name])
        lower = OneVsRest.of(train, [second_name])
        inner = inner_folds(train)
        everyone = np.arange(len(train.rows))
        ones = np.ones((len(train.rows), 1))

        # The second layer must not learn from margins that were fitted on a row's own label, so the first layer is
        # also fitted without each inner fold. All those fits are lanes of one call.
        weightings = [train.sample_weight, *(train.sample_weight * (inner != fold) for fold in range(_INNER_FOLDS))]
        fits = [upper.lanes(sample_weight, spec.params) for sample_weight in weightings]
        constants = np.concatenate([lanes.constants for lanes in fits])
        width = len(fits[0].constants)
        costs = np.hstack([lanes.costs for lanes in fits])
        first = solve_lanes(problem, spec, ones, costs, np.union1d(everyone[train.rows], problem.scored))
        first_margins = (first.distances + constants).reshape(len(everyone), len(fits), width)
        out_of_fold = first_margins[everyone, inner + 1]
        centre = out_of_fold[train.rows].mean(axis=0)
        scale = spec.params["transfer_scale"]

        lanes = lower.lanes(train.sample_weight, spec.params)
        dense = np.hstack([ones, scale * (out_of_fold - centre)])
        second = solve_lanes(problem, spec, dense, lanes.costs, problem.scored)

        # On new rows the first layer is linear in the n-grams, so its share is added to the second layer's duals.
        first_duals = first.duals[:, :width]
        first_intercepts = (first.dense_weights[0] + constants)[:width]
        transfer = scale * second.dense_weights[1:]
        second_intercepts = second.dense_weights[0] + lanes.constants + (first_intercepts - centre) @ transfer

        def both_layers(of_first: Array, of_second: Array) -> Array:
            return np.concatenate([upper.by_class(of_first), lower.by_class(of_second)], axis=-1)

        return DualFit(
            classes=np.unique(np.column_stack([train.gold[name][train.rows] for name in spec.target.targets]), axis=0),
            duals=both_layers(first_duals, second.duals + first_duals @ transfer),
            intercepts=both_layers(first_intercepts, second_intercepts),
            margins=both_layers(first_margins[:, 0], second.distances + lanes.constants),
            converged=first.converged and second.converged,
        )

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
        upper, lower = _layers(scores)
        best_first = upper.argmax(axis=1)
        best_second = np.where(seen_together[best_first], lower, -np.inf).argmax(axis=1)
        return replace(scores, labels=dict(zip(scores.codes, (firsts[best_first], seconds[best_second]), strict=True)))

    def confident(self, scores: Scores) -> Array:
        in_both_layers: Array = np.logical_and(*map(is_confident, _layers(scores)))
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


def _layers(scores: Scores) -> list[Array]:
    return [scores.values[:, codes != NO_CLASS] for codes in scores.codes.values()]
