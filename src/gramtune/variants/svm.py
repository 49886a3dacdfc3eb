"""Linear SVMs on character and word n-grams: subtask 2 of Çöltekin (2020)."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.folds import equal_folds
from gramtune.errors import InputError
from gramtune.features.rows import CountsByRow
from gramtune.features.setting import Setting
from gramtune.solvers import svm
from gramtune.studyfile.space import OPEN_ZERO, Choice, Parameter, Params, Range
from gramtune.variants.cache import MEMORY_BYTES
from gramtune.variants.contract import Cost, Member, Problem, Query, Scorer, Training
from gramtune.variants.ngrams import BROAD_FEATURES, FEATURE_PARAMETERS, NgramVariant, Volume
from gramtune.variants.one_vs_rest import Lanes, by_class, class_scores, confident
from gramtune.variants.tasks.base import Head, Output, Task
from gramtune.variants.tasks.classification import Classification, joint
from gramtune.variants.warm_starts import WarmStarts

_INNER_FOLDS = 5

Solve = Callable[[Array, Array, Array], svm.Solution]
"""Fits one layer on a trial's rows, given its dense columns, its costs and the rows whose distances are wanted."""


class Fit(NamedTuple):
    """A model with one output for each class of each layer.

    Attributes:
        classes: (classes, targets) the combinations of codes in the training rows, sorted.
        duals: (rows, outputs).
        distances: (rows, outputs), filled in for the rows that were wanted.
    """

    classes: Array
    duals: Array
    intercepts: Array
    distances: Array
    converged: bool


class Part:
    """What all fits on one training part share."""

    def __init__(self, training: Training) -> None:
        self.training = training
        self.idf = training.index.counts.idf(training.rows)

    def labels(self, targets: Sequence[str]) -> tuple[Array, Array]:
        """The sorted combinations of `targets` in the training rows, and each row's place among them."""
        rows = self.training.rows
        columns = [self.training.gold[name][rows] for name in targets]
        labels = np.zeros(len(rows), np.int64)
        _, firsts, labels[rows] = np.unique(joint(columns), return_index=True, return_inverse=True)
        return np.column_stack(columns)[firsts], labels

    @cached_property
    def inner_folds(self) -> Array:
        """Each training row's inner fold, by the first target; −1 for the other rows."""
        training = self.training
        strata = training.gold[training.task.targets[0]][training.rows]
        folds = np.full(len(training.rows), -1)
        groups = training.corpus.take(training.rows).groups
        folds[training.rows] = equal_folds(strata, groups, _INNER_FOLDS, training.seed)
        return folds


class SvmScorer(Scorer):
    """Starts each fit from similar earlier ones on the same fold."""

    variant: "Svm"

    def __init__(self, variant: "Svm", problem: Problem, folder: Path | None) -> None:
        super().__init__(variant, problem, folder)
        self._parts: dict[int, Part] = {}
        self._starts = WarmStarts()

    @cached_property
    def _by_row(self) -> CountsByRow:
        return CountsByRow(self._index.counts)

    def plan(self, upcoming: Sequence[Params]) -> None:
        _ = self._by_row

    def predict(self, head: Head, params: Params, fold: int) -> Output:
        if fold not in self._parts:
            self._parts[fold] = Part(self.training(fold))
        part = self._parts[fold]
        rows, wanted = self._by_row.weighted(Setting.of(params), part.idf), np.flatnonzero(~part.training.rows)

        def solve(dense: Array, costs: Array, wanted: Array) -> svm.Solution:
            layer = (head, fold, dense.shape[1])
            solution = svm.solve(rows, dense, costs, wanted, self._starts.guess(layer, params))
            if solution.converged:
                self._starts.remember(layer, params, solution)
            return solution

        fit = self.variant.fit_layers(part, head, params, solve, wanted)
        return self.variant.decide(fit.distances[wanted], fit.classes, head, self.problem.task, fit.converged)


class Svm(NgramVariant):
    """One-vs-rest on the combination of the targets."""

    name = "svm"
    task_type = Classification
    parameters: Mapping[str, Parameter] = FEATURE_PARAMETERS | {
        "C": Parameter(Range(OPEN_ZERO, 2.0)),
        "class_weight": Parameter(Choice(("none",)), allowed=("none", "balanced")),
    }
    broad_space = BROAD_FEATURES | {"C": {"low": 0.01, "high": 10, "log": True}, "class_weight": ["none", "balanced"]}
    scorer_type = SvmScorer
    adapts = True

    def fit_layers(self, part: Part, head: Head, params: Params, solve: Solve, wanted: Array) -> Fit:
        classes, labels = part.labels(head.targets)
        lanes = _lanes(labels, len(classes), part.training.rows, params)
        solution = solve(np.ones((len(labels), 1)), lanes.costs, wanted)
        arrays = (solution.duals, solution.dense_weights[0] + lanes.constants, solution.distances + lanes.constants)
        duals, intercepts, distances = (by_class(array, len(classes)) for array in arrays)
        return Fit(classes, duals, intercepts, distances, solution.converged)

    def decide(self, distances: Array, classes: Array, head: Head, task: Task, converged: bool) -> Output:
        assert isinstance(task, Classification)
        values = dict(zip(head.targets, classes[distances.argmax(axis=1)].T, strict=True))
        scores = {
            name: class_scores(distances, codes, len(task.classes[name]))
            for name, codes in zip(head.targets, classes.T, strict=True)
        }
        return Output(values, scores, confident(distances), converged)

    def fit(self, training: Training, picks: Sequence[tuple[Head, Params]]) -> list[Member]:
        if "by_row" not in training.derived:  # transposing a large corpus takes as long as a fit
            training.derived["by_row"] = CountsByRow(training.index.counts)
        by_row, part, members = training.derived["by_row"], Part(training), []
        for head, params in picks:
            rows = by_row.weighted(Setting.of(params), part.idf)
            fit = self.fit_layers(part, head, params, partial(svm.solve, rows), np.zeros(0, np.int64))
            coefficients = np.ascontiguousarray(fit.duals * rows.scales[:, None], np.float32)
            arrays = {"training": training.rows, "coefficients": coefficients, "intercepts": fit.intercepts}
            members.append(Member(head, params, arrays | {"classes": fit.classes}, fit.converged))
        return members

    def predict(self, member: Member, query: Query) -> Output:
        distances = self.linear_outputs(member, query)
        return self.decide(distances, member.arrays["classes"], member.head, query.task, member.converged)

    def output_classes(self, member: Member) -> list[dict[str, int]]:
        return [dict(zip(member.head.targets, codes, strict=True)) for codes in member.arrays["classes"].tolist()]

    def lane_counts(self, gold: Mapping[str, Array], head: Head) -> list[int]:
        """How many lanes each pass of a fit solves."""
        return [len(np.unique(joint([gold[name] for name in head.targets])))]

    def cost(self, problem: Problem, trials: int) -> Cost:
        volume, gold = Volume.of(problem), problem.task.gold(problem.corpus)
        passes = [lanes for head in problem.heads for lanes in self.lane_counts(gold, head)]
        sweeps = sum(math.ceil(lanes / 32) + lanes / 20 for lanes in passes) / len(problem.heads)
        spill = max(1, volume.counted / 2e7) ** 0.3  # a large corpus's weights outgrow the processor's caches
        fit = 0.01 + volume.per_trial * (8e-9 + 3.6e-8 * sweeps) * spill
        duals = 40 * len(problem.corpus) * max(passes)
        held = 8 * volume.counted + duals + min(MEMORY_BYTES, duals * trials)
        trial = problem.fold_count * fit * max(1.3 * trials**-0.2, 0.35)  # more trials give closer warm starts
        fit_and_predict = 1.5 * fit * math.sqrt(spill)
        return Cost(1.5 * volume.counting_seconds, trial, fit_and_predict, 17 * volume.counted, held)


class IndependentSvm(Svm):
    """One SVM for each target, tuned and voted alone."""

    name = "svm-independent"

    def heads(self, task: Task) -> list[Head]:
        return [Head((name,), name) for name in task.targets]


class HierarchicalSvm(Svm):
    """The first target's distances, taken out of fold, are extra features for the second."""

    name = "svm-hierarchical"
    parameters = {**Svm.parameters, "transfer_scale": Parameter(Range(OPEN_ZERO, 2.0))}  # noqa: RUF012

    def heads(self, task: Task) -> list[Head]:
        if len(task.targets) != 2:
            raise InputError(f"`{self.name}` takes two targets, not {len(task.targets)}. Name two, or use `svm`.")
        return super().heads(task)

    def fit_layers(self, part: Part, head: Head, params: Params, solve: Solve, wanted: Array) -> Fit:
        training, inner = part.training.rows, part.inner_folds
        (firsts, first_labels), (seconds, second_labels) = (part.labels([name]) for name in head.targets)
        ones, everyone = np.ones((len(training), 1)), np.arange(len(training))

        # The first layer and its inner folds are all lanes of one pass.
        masks = [training, *(training & (inner != fold) for fold in range(_INNER_FOLDS))]
        problems = [_lanes(first_labels, len(firsts), mask, params) for mask in masks]
        constants, width = np.concatenate([lanes.constants for lanes in problems]), len(problems[0].constants)
        first = solve(ones, np.hstack([lanes.costs for lanes in problems]), np.union1d(everyone[training], wanted))
        distances = (first.distances + constants).reshape(len(training), len(masks), width)
        unseen = distances[everyone, inner + 1]
        centre, scale = unseen[training].mean(axis=0), params["transfer_scale"]

        lanes = _lanes(second_labels, len(seconds), training, params)
        second = solve(np.hstack([ones, scale * (unseen - centre)]), lanes.costs, wanted)

        # On new rows the second layer is linear in the n-grams too, so the first is folded into it.
        first_duals, first_intercepts = first.duals[:, :width], (first.dense_weights[0] + constants)[:width]
        transfer = scale * second.dense_weights[1:]
        second_intercepts = second.dense_weights[0] + lanes.constants + (first_intercepts - centre) @ transfer
        duals, intercepts, distances = (
            np.concatenate([by_class(upper, len(firsts)), by_class(lower, len(seconds))], axis=-1)
            for upper, lower in (
                (first_duals, second.duals + first_duals @ transfer),
                (first_intercepts, second_intercepts),
                (distances[:, 0], second.distances + lanes.constants),
            )
        )
        return Fit(part.labels(head.targets)[0], duals, intercepts, distances, first.converged and second.converged)

    def decide(self, distances: Array, classes: Array, head: Head, task: Task, converged: bool) -> Output:
        (firsts, first_places), (seconds, second_places) = (
            np.unique(codes, return_inverse=True) for codes in classes.T
        )
        upper, lower = distances[:, : len(firsts)], distances[:, len(firsts) :]
        seen_together = np.zeros((len(firsts), len(seconds)), bool)
        seen_together[first_places, second_places] = True
        first, second = (
            Svm.decide(self, layer, codes[:, None], Head((name,)), task, converged)
            for layer, codes, name in zip((upper, lower), (firsts, seconds), head.targets, strict=True)
        )
        best_second = seconds[np.where(seen_together[upper.argmax(axis=1)], lower, -np.inf).argmax(axis=1)]
        values = first.values | {head.targets[1]: best_second}
        return Output(values, first.scores | second.scores, confident(upper) & confident(lower), converged)

    def output_classes(self, member: Member) -> list[dict[str, int]]:
        layers = zip(member.head.targets, member.arrays["classes"].T, strict=True)
        return [{name: code} for name, codes in layers for code in np.unique(codes).tolist()]

    def lane_counts(self, gold: Mapping[str, Array], head: Head) -> list[int]:
        first, second = (len(np.unique(gold[name])) for name in head.targets)
        return [(1 if first == 2 else first) * (1 + _INNER_FOLDS), second]


def _lanes(labels: Array, classes: int, training: Array, params: Params) -> Lanes:
    return Lanes.of(labels, classes, training, params["C"], params["class_weight"] == "balanced")
