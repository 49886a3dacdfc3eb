"""Linear SVMs on character and word n-grams: subtask 2 of Çöltekin (2020)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.member import OutputCodes, PredictBatch
from gramtune.ngrams.counting.naive_bayes import NaiveBayes
from gramtune.ngrams.counting.rows import Rows
from gramtune.ngrams.words import Matrix
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.solvers import svm
from gramtune.studyfile.space import OPEN_ZERO, Parameter, Params, Range
from gramtune.tasks.base import Gold, Task
from gramtune.tasks.classification import Classification, joint
from gramtune.variants.base import LinearModel, MemberArrays, MemberSpec, Memory, settings
from gramtune.variants.cache import MEMORY_BYTES
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import TrainSet
from gramtune.variants.member import Scores
from gramtune.variants.ngrams import INIT_NGRAMS, NGRAM_PARAMETERS, NgramMember, NgramVariant, ngram_occurrences
from gramtune.variants.one_vs_rest import CLASS_WEIGHT, OneVsRest, is_confident, with_every_class
from gramtune.variants.warm_starts import WarmStarts


class DualFit(NamedTuple):
    """A fitted SVM with one output for each class of each layer."""

    classes: Array  # (classes, targets) as in `OneVsRest`
    duals: Array  # (rows, outputs)
    intercepts: Array
    margins: Array  # (rows, outputs), filled in for the rows that were asked for
    converged: bool
    naive_bayes: NaiveBayes | None = None  # the column scales of each output


@dataclass(frozen=True)
class Solver:
    """The SVM solver on one trial's rows, with warm starts if earlier trials left some for this `key`."""

    rows: Rows
    params: Params
    starts: WarmStarts | None = None
    key: tuple[TuningTarget, int] | None = None
    slack: float = 1

    def __call__(self, dense: Array, costs: Array, wanted: Array, scales: NaiveBayes | None = None) -> svm.Solution:
        layer = (self.key, dense.shape[1])
        start = self.starts.guess(layer, self.params) if self.starts else None
        solution = svm.solve(self.rows, dense, costs, wanted, start, scales, self.slack)
        if self.starts and solution.converged:
            self.starts.remember(layer, self.params, solution)
        return solution


class SvmEvaluator(TrialEvaluator["Svm"]):
    """Starts each fit from similar earlier ones on the same fold."""

    def __init__(self, variant: "Svm", cv: CrossValidation, folder: Path | None) -> None:
        super().__init__(variant, cv, folder)
        self._starts = WarmStarts()

    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        train = self.train_sets[fold]
        solve = Solver(train.tfidf(params), params, self._starts, (target, fold))
        wanted = np.flatnonzero(self.cv.data.folds == fold)
        fit = self.variant.fit_duals(train, MemberSpec(target, params), solve, wanted)
        return self.variant.scores(target, fit.margins[wanted], fit.classes, fit.converged)


class SvmMember(NgramMember):
    """It also holds the array `classes`, as in `OneVsRest`."""

    variant: "Svm"

    @property
    def codes(self) -> OutputCodes:
        return self.variant.output_codes(self.target, self.arrays["classes"])

    def scores(self, batch: PredictBatch) -> Scores:
        return self.variant.scores(self.target, self.linear_outputs(batch), self.arrays["classes"], self.converged)


class Svm(NgramVariant):
    """One-vs-rest on the combination of the targets."""

    name = "svm"
    description = "a linear support vector machine"
    task_type = Classification
    member_type = SvmMember
    parameters: Mapping[str, Parameter] = NGRAM_PARAMETERS | {
        "C": Parameter(Range(OPEN_ZERO, 2.0)),
        "class_weight": CLASS_WEIGHT,
    }
    init_space = INIT_NGRAMS | {"C": {"low": 0.05, "high": 5, "log": True}, "class_weight": ["none", "balanced"]}
    portfolio = settings(
        ("char_ngrams", "word_ngrams", "lowercase", "C", "class_weight"),
        (4, 1, "all", 0.3, "balanced"),
        (4, 1, "words", 3, "balanced"),
        (6, 2, "all", 0.1, "balanced"),
        (3, 2, "words", 1, "none"),
    )
    shares_work_between_fits = False
    transposes_counts = True

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> SvmEvaluator:
        return SvmEvaluator(self, cv, folder)

    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        fits = []
        for spec in specs:
            rows = train.tfidf(spec.params)
            fit = self.fit_duals(train, spec, Solver(rows, spec.params), np.zeros(0, np.int64))
            arrays = {
                "training": train.rows,
                "coefficients": np.ascontiguousarray(fit.duals * rows.scales[:, None], np.float32),
                "intercepts": fit.intercepts,
                "classes": fit.classes,
            }
            if fit.naive_bayes:
                arrays |= {"in_class": fit.naive_bayes.in_class, "offsets": fit.naive_bayes.offsets}
            fits.append(MemberArrays(arrays, fit.converged))
        return fits

    def fit_duals(self, train: TrainSet, spec: MemberSpec, solve: Solver, wanted: Array) -> DualFit:
        """Fit one member, and give the margins of the rows numbered `wanted`."""
        problems = OneVsRest.of(train, spec.target.targets)
        naive_bayes = self.naive_bayes(train, problems, solve.rows, spec.params)
        lanes = problems.lanes(train.sample_weight, spec.params, separate=naive_bayes is not None)
        solution = solve(np.ones((len(train.rows), 1)), lanes.costs, wanted, naive_bayes)
        by_lane = (solution.duals, solution.dense_weights[0] + lanes.constants, solution.distances + lanes.constants)
        duals, intercepts, margins = map(problems.by_class, by_lane)
        if naive_bayes and len(naive_bayes.offsets) < len(intercepts):  # Two classes share the scales of one lane.
            naive_bayes = naive_bayes.of_classes([0, 0])
        return DualFit(problems.classes, duals, intercepts, margins, solution.converged, naive_bayes)

    def fit_linear(self, rows: Matrix, train: TrainSet, target: str, params: Params, slack: float = 1) -> LinearModel:
        """Always fit one layer on one target, because only such models can be summed into one linear model."""
        spec = MemberSpec(TuningTarget((target,)), params)
        solver = Solver(Rows.of_matrix(rows), params, slack=slack)
        fit = Svm.fit_duals(self, train, spec, solver, np.zeros(0, np.int64))
        weights = rows.T @ fit.duals
        if fit.naive_bayes:
            weights *= fit.naive_bayes.squared_scales_of(rows, train.rows)
        return with_every_class(weights, fit.intercepts, fit.classes[:, 0], train.pool.task.score_columns(target))

    def naive_bayes(self, train: TrainSet, problems: OneVsRest, rows: Rows, params: Params) -> NaiveBayes | None:
        """Each lane's column scales, or None to leave the columns as they are."""
        return None

    def output_codes(self, target: TuningTarget, classes: Array) -> OutputCodes:
        return dict(zip(target.targets, classes.T, strict=True))

    def scores(self, target: TuningTarget, margins: Array, classes: Array, converged: bool) -> Scores:
        return Scores(ScoreKind.MARGINS, margins, self.output_codes(target, classes), converged)

    def confident(self, scores: Scores) -> Array:
        return is_confident(scores.values)

    def lane_counts(self, gold: Gold, target: TuningTarget) -> list[int]:
        """How many lanes each call of the solver has, for the forecast."""
        columns = [gold[name] for name in target.targets]
        return [columns[0].shape[1] if columns[0].ndim == 2 else len(np.unique(joint(columns)))]

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        ngrams = ngram_occurrences(cv)
        gold = cv.task.gold(cv.corpus)
        most_lanes = max(lanes for target in cv.targets for lanes in self.lane_counts(gold, target))
        duals = 40 * len(cv.corpus) * most_lanes
        warm_starts = min(MEMORY_BYTES, duals * trials)
        return Memory(shared_bytes=17 * ngrams, worker_bytes=8 * ngrams + duals + warm_starts)


class IndependentSvm(Svm):
    """One SVM for each target, each tuned and voted on by itself."""

    name = "svm-independent"

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        return [TuningTarget((name,), name) for name in task.targets]
