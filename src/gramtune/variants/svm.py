"""Linear SVMs on character and word n-grams: subtask 2 of Çöltekin (2020)."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gramtune.member import OutputCodes, PredictBatch
from gramtune.ngrams.counting.naive_bayes import NaiveBayes
from gramtune.ngrams.counting.rows import Rows
from gramtune.runtime.arrays import Array
from gramtune.runtime.labels import TuningTarget
from gramtune.solvers import svm
from gramtune.solvers.svm_path import solve_path
from gramtune.studyfile.space import OPEN_ZERO, Parameter, Params, Range
from gramtune.tasks.base import Gold, Task
from gramtune.tasks.classification import Classification, joint
from gramtune.variants.base import MemberSpec, Memory, portfolio_table
from gramtune.variants.cache import MEMORY_BYTES
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.inputs import TrainSet
from gramtune.variants.linear import ExactEvaluator, LinearFit, LinearModel, Problem
from gramtune.variants.member import Scores
from gramtune.variants.ngrams import INIT_NGRAMS, NGRAM_PARAMETERS, NgramMember, NgramVariant, ngram_occurrences
from gramtune.variants.one_vs_rest import CLASS_WEIGHT, OneVsRest, is_confident
from gramtune.variants.warm_starts import WarmStarts

_FEW_LANES = 4
_FITS_OF_A_PATH = 30  # about how many values of C a lane is fitted for


class DualFit(NamedTuple):
    """A fitted SVM with one output for each class of each layer."""

    classes: Array  # (classes, targets) as in `OneVsRest`
    duals: Array  # (rows, outputs)
    intercepts: Array
    margins: Array  # (rows, outputs), filled in for the rows that the problem scores
    converged: bool
    naive_bayes: NaiveBayes | None = None  # the column scales of each output


def solve_lanes(
    problem: Problem,
    spec: MemberSpec,
    dense: Array,
    costs: Array,
    wanted: Array,
    scales: NaiveBayes | None = None,
    tolerance_factor: float = 1,
) -> svm.Solution:
    """Call the SVM solver on the problem's rows. If the problem is warm, it starts from the nearest earlier fits."""
    tolerance_factor *= problem.tolerance_factor
    if not problem.warm:
        return svm.solve(problem.rows, dense, costs, wanted, None, scales, tolerance_factor)
    starts: WarmStarts = problem.train.pool.memo.setdefault(WarmStarts, WarmStarts())
    layer = (id(problem.train), spec.target, dense.shape[1])
    start = starts.guess(layer, spec.params)
    solution = svm.solve(problem.rows, dense, costs, wanted, start, scales, tolerance_factor)
    if solution.converged:
        starts.remember(layer, spec.params, solution)
    return solution


def values_of_c(trials: Sequence[Params]) -> tuple[Array, list[int]]:
    """The trials' values of `C`, sorted and without repeats, and each trial's place among them."""
    values, places = np.unique([float(params["C"]) for params in trials], return_inverse=True)
    return values, places.tolist()


class SvmEvaluator(ExactEvaluator):
    """Scores a group of trials on one path in `C`, which starts from no earlier fit."""

    variant: "Svm"

    def __init__(self, variant: "Svm", cv: CrossValidation, folder: Path | None) -> None:
        super().__init__(variant, cv, folder)
        self.path_parameters = variant.path_parameters
        # A group's first fits start from nothing, while a single trial starts from earlier ones. With few lanes,
        # those first fits share one pass.
        gold = self.train_sets[0].gold
        self.smallest_useful_group = 3 if variant.most_lanes(gold, cv.targets) <= _FEW_LANES else 6

    def path_scores(self, target: TuningTarget, trials: Sequence[Params], fold: int) -> Iterator[tuple[int, Scores]]:
        if not self.path_parameters:
            return super().path_scores(target, trials, fold)
        return self.variant.path_scores(self._problem(trials[0], fold, warm=False), target, trials)


class SvmMember(NgramMember):
    """An exact SVM. It also holds the array `classes`, as in `OneVsRest`."""

    variant: "Svm"

    @property
    def codes(self) -> OutputCodes:
        return self.variant.output_codes(self.target, self.arrays["classes"])

    def scores(self, batch: PredictBatch) -> Scores:
        return self.variant.scores(self.target, self.linear_outputs(batch), self.arrays["classes"], self.converged)


class Svm(NgramVariant):
    """One-vs-rest on the combination of the targets."""

    name = "svm"
    description = (
        "a linear support vector machine (one class against the rest, with the squared hinge loss and an L2 penalty, "
        "as in scikit-learn's LinearSVC)"
    )
    task_type = Classification
    member_type = SvmMember
    parameters: Mapping[str, Parameter] = NGRAM_PARAMETERS | {
        "C": Parameter(Range(OPEN_ZERO, 2.0)),
        "class_weight": CLASS_WEIGHT,
    }
    init_space = INIT_NGRAMS | {"C": {"low": 0.05, "high": 5, "log": True}, "class_weight": ["none", "balanced"]}
    portfolio = portfolio_table(
        ("char_ngrams", "word_ngrams", "lowercase", "C", "class_weight"),
        (4, 1, "all", 0.3, "balanced"),
        (4, 1, "words", 3, "balanced"),
        (6, 2, "all", 0.1, "balanced"),
        (3, 2, "words", 1, "none"),
    )
    shares_work_between_fits = False
    transposes_counts = True
    path_parameters: Sequence[str] = ("C",)  # those in which the trials of `path_scores` may differ

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> SvmEvaluator:
        return SvmEvaluator(self, cv, folder)

    def fit_rows(self, problem: Problem, spec: MemberSpec) -> LinearFit:
        rows = problem.rows
        fit = self.fit_duals(problem, spec)
        arrays = {
            "training": problem.train.rows,
            "coefficients": np.ascontiguousarray(fit.duals * rows.scales[:, None], np.float32),
            "intercepts": fit.intercepts,
            "classes": fit.classes,
        }
        if fit.naive_bayes:
            arrays |= {"in_class": fit.naive_bayes.in_class, "offsets": fit.naive_bayes.offsets}

        def model() -> LinearModel:
            return LinearModel(svm.primal_weights(rows, fit.duals, problem.train.rows, fit.naive_bayes), fit.intercepts)

        return LinearFit(fit.margins[problem.scored], fit.classes, fit.converged, arrays, model)

    def fit_duals(self, problem: Problem, spec: MemberSpec) -> DualFit:
        train = problem.train
        one_vs_rest = OneVsRest.of(train, spec.target.targets)
        naive_bayes = self.naive_bayes(train, one_vs_rest, problem.rows, spec.params)
        lanes = one_vs_rest.lanes(train.sample_weight, spec.params, separate=naive_bayes is not None)
        intercept_column = np.ones((len(train.rows), 1))
        solution = solve_lanes(problem, spec, intercept_column, lanes.costs, problem.scored, naive_bayes)
        duals = one_vs_rest.by_class(solution.duals)
        intercepts = one_vs_rest.by_class(solution.dense_weights[0] + lanes.constants)
        margins = one_vs_rest.by_class(solution.distances + lanes.constants)
        if naive_bayes and len(naive_bayes.offsets) < len(intercepts):  # Two classes share the scales of one lane.
            naive_bayes = naive_bayes.of_classes([0, 0])
        return DualFit(one_vs_rest.classes, duals, intercepts, margins, solution.converged, naive_bayes)

    def path_scores(
        self, problem: Problem, target: TuningTarget, trials: Sequence[Params]
    ) -> Iterator[tuple[int, Scores]]:
        """Each trial's place among the `trials`, and its scores for the rows that the problem scores."""
        one_vs_rest = OneVsRest.of(problem.train, target.targets)
        lanes = one_vs_rest.lanes(problem.train.sample_weight, trials[0] | {"C": 1})
        values, places = values_of_c(trials)
        paths = solve_path(problem.rows, lanes.costs, values, [problem.scored] * len(lanes.constants))
        for trial, place in enumerate(places):
            distances = np.array([path.distances(place) for path in paths]).T
            margins = one_vs_rest.by_class(distances + lanes.constants)
            converged = all(path.converged(place) for path in paths)
            yield trial, self.scores(target, margins, one_vs_rest.classes, converged)

    def naive_bayes(self, train: TrainSet, one_vs_rest: OneVsRest, rows: Rows, params: Params) -> NaiveBayes | None:
        """Each lane's column scales, or None to leave the columns as they are."""
        return None

    def confident(self, scores: Scores) -> Array:
        return is_confident(scores.values)

    def lane_counts(self, gold: Gold, target: TuningTarget) -> list[int]:
        """How many lanes each call of the solver has."""
        columns = [gold[name] for name in target.targets]
        return [columns[0].shape[1] if columns[0].ndim == 2 else len(np.unique(joint(columns)))]

    def most_lanes(self, gold: Gold, targets: Sequence[TuningTarget]) -> int:
        return max(lanes for target in targets for lanes in self.lane_counts(gold, target))

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        ngrams = ngram_occurrences(cv)
        most_lanes = self.most_lanes(cv.task.gold(cv.corpus), cv.targets)
        duals = 40 * len(cv.corpus) * most_lanes
        warm_starts = min(MEMORY_BYTES, duals * trials)
        path = 0.0
        if self.path_parameters:  # Each fit has the duals of one pass's lanes, and the held-out distances of all lanes.
            lanes = min(most_lanes, svm.LANES_A_PASS) + most_lanes / cv.data.fold_count
            path = 4 * len(cv.corpus) * lanes * min(trials, _FITS_OF_A_PATH)
        return Memory(shared_bytes=17 * ngrams, worker_bytes=8 * ngrams + duals + max(warm_starts, path))


class IndependentSvm(Svm):
    """One SVM for each target, each tuned and voted on by itself."""

    name = "svm-independent"

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        return [TuningTarget((name,), name) for name in task.targets]
