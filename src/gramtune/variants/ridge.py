"""Ridge regression on character and word n-grams: subtask 1 of Çöltekin (2020)."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from gramtune.data.corpus import Corpus
from gramtune.member import OutputCodes, PredictBatch
from gramtune.ngrams.counting.kernels import Kernel, Operator, gram_kernels, grouped, multiply_each, suits_gram
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError
from gramtune.runtime.features import FeatureConfig
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.prediction import ScoreKind
from gramtune.solvers import ridge
from gramtune.studyfile.space import OPEN_ZERO, Parameter, Params, Range, candidates
from gramtune.tasks.base import Task
from gramtune.tasks.regression import Regression
from gramtune.variants.base import MemberArrays, MemberSpec, Memory, portfolio_table
from gramtune.variants.cache import MEMORY_BYTES, SharedCache
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import TextIndex, TrainSet
from gramtune.variants.linear import NUMBER_CLASSES, LinearFit, LinearModel, Problem
from gramtune.variants.member import Scores
from gramtune.variants.ngrams import (
    INIT_NGRAMS,
    NGRAM_PARAMETERS,
    NgramMember,
    NgramVariant,
    all_configs,
    ngram_occurrences,
)

_MISSES_BEFORE_SOLVING_ALL = 3
_MOST_CONFIGS_AT_ONCE = 256

_LowestAlphas = Mapping[FeatureConfig, float]
_Multiply = Callable[[Array, Array], Array]


class RidgeEvaluator(TrialEvaluator["Ridge"]):
    """Solves each fold and feature config once, for all targets and alphas. A trial then only evaluates the paths."""

    def __init__(self, variant: "Ridge", cv: CrossValidation, folder: Path | None) -> None:
        super().__init__(variant, cv, folder)
        self.cheap = _uses_gram(self.pool.index.texts)
        self._planned: dict[FeatureConfig, float] = {}
        self._paths = SharedCache(folder)
        self._misses = Counter[int]()

    def __reduce__(self) -> tuple[object, ...]:
        return *super().__reduce__(), {"_planned": self._planned}

    def plan(self, upcoming: Iterable[Params], workers: int = 1) -> None:
        for params in upcoming:
            config = FeatureConfig.of(params)
            self._planned[config] = min(params["alpha"], self._planned.get(config, np.inf))
        super().plan(upcoming)

    def prepare(self, fold: int) -> Iterator[float]:
        unsolved = self._unsolved(fold, self._planned)
        yield 1 - len(unsolved) / len(self._planned)
        for _ in self._solve(fold, unsolved):
            yield 1 / len(self._planned)

    def scores(self, target: TuningTarget, params: Params, fold: int) -> Scores:
        config = FeatureConfig.of(params)
        alpha = params["alpha"]
        if (result := self._from_stored_path(target, fold, config, alpha)) is None:
            solved = self._solve(fold, self._worth_solving(fold, config, alpha))
            (path,) = [paths[target] for solved_config, paths in solved if solved_config == config]
            result = ridge.evaluate(path, alpha)
        return Scores.of_one_target(ScoreKind.VALUES, target.name, *result)

    def _worth_solving(self, fold: int, config: FeatureConfig, alpha: float) -> _LowestAlphas:
        """The configs to solve when no stored path serves a trial, each with the lowest alpha to solve it for."""
        is_planned = config in self._planned
        lowest = min(alpha, *candidates(self.cv.space["alpha"]))
        if is_planned:
            lowest = min(alpha, self._planned[config])
        if not self.cheap:
            return {config: lowest if is_planned else max(alpha / 4, lowest)}
        # Solving all configs together costs about as much as solving a few alone, so do that after a few misses.
        self._misses[fold] += 1
        configs = self._planned if is_planned else dict.fromkeys(all_configs(self.cv.space), lowest)
        if self._misses[fold] == _MISSES_BEFORE_SOLVING_ALL and len(configs) <= _MOST_CONFIGS_AT_ONCE:
            return self._unsolved(fold, configs) | {config: lowest}
        return {config: lowest}

    def _unsolved(self, fold: int, alphas: _LowestAlphas) -> dict[FeatureConfig, float]:
        return {
            config: alpha
            for config, alpha in alphas.items()
            if not all(self._from_stored_path(target, fold, config, alpha) for target in self.cv.targets)
        }

    def _solve(self, fold: int, alphas: _LowestAlphas) -> Iterator[tuple[FeatureConfig, dict[TuningTarget, Array]]]:
        """Gram matrices serve many configs of one fold together, and the counts serve all folds of one config."""
        if not alphas:
            return
        counts = self.pool.index.counts
        targets = self.cv.targets
        folds = range(len(self.train_sets))
        sizes = self.variant.instance_counts(self.cv.corpus)
        trainings = [np.repeat(train.rows, sizes) for train in self.train_sets]
        if self.cheap:
            for kernels in grouped(gram_kernels(counts, trainings[fold], alphas)):
                multiply = _multiplier([kernel for kernel in kernels.values() for _ in targets])
                paths = self._paths_of(multiply, [(fold, config) for config in kernels], alphas)
                yield from zip(kernels, paths, strict=True)
            return
        for config in alphas:
            multiply = _by_training_set(Operator(counts, trainings, config), len(targets))
            yield config, self._paths_of(multiply, [(other_fold, config) for other_fold in folds], alphas)[fold]

    def _paths_of(
        self, multiply: _Multiply, problems: Sequence[tuple[int, FeatureConfig]], alphas: _LowestAlphas
    ) -> list[dict[TuningTarget, Array]]:
        """Solve and store each fold and config of the `problems`, with one lane for each target."""
        lanes = []
        sizes = self.variant.instance_counts(self.cv.corpus)
        for fold, config in problems:
            weights, gold = self.variant.by_instance(self.train_sets[fold], self.cv.targets)
            scored = self.cv.data.fold_masks[fold]
            keep = partial(_validation_values, weights / weights.sum(), np.repeat(scored, sizes), sizes[scored])
            lanes += [ridge.Lane(weights, values, alphas[config], keep, np.ones(scored.sum())) for values in gold]
        paths = iter(ridge.solve_paths(multiply, lanes))
        solved = [{target: next(paths) for target in self.cv.targets} for _ in problems]
        for problem, by_target in zip(problems, solved, strict=True):
            for target, path in by_target.items():
                self._paths.put(self._path_name(target, *problem), path)
        return solved

    def _from_stored_path(
        self, target: TuningTarget, fold: int, config: FeatureConfig, alpha: float
    ) -> tuple[Array, bool] | None:
        """The validation values and whether they converged, or None if no stored path is long enough for `alpha`."""
        for path in self._paths.versions(self._path_name(target, fold, config)):
            values, converged = ridge.evaluate(path, alpha)
            if converged or len(path) > ridge.MOST_STEPS:
                return values, converged
        return None

    def _path_name(self, target: TuningTarget, fold: int, config: FeatureConfig) -> str:
        return "-".join(map(str, (self.cv.targets.index(target), fold, *config)))


class RidgeMember(NgramMember):
    variant: "Ridge"

    @property
    def codes(self) -> OutputCodes:
        return {self.target.name: np.zeros(1, np.int64)}

    def scores(self, batch: PredictBatch) -> Scores:
        values = _document_means(self.linear_outputs(batch)[:, 0], self.variant.instance_counts(batch.corpus))
        return Scores.of_one_target(ScoreKind.VALUES, self.target.name, values, self.converged)


class Ridge(NgramVariant):
    """One model of the only target, or of the sum of several."""

    name = "ridge"
    description = "ridge regression (with an intercept, as in scikit-learn's Ridge)"
    task_type = Regression
    member_type = RidgeMember
    parameters = NGRAM_PARAMETERS | {"alpha": Parameter(Range(OPEN_ZERO, 50.0))}
    init_space = INIT_NGRAMS | {
        "char_ngrams": {"low": 1, "high": 5},
        "word_ngrams": {"low": 0, "high": 2},
        "alpha": {"low": 0.01, "high": 30, "log": True},
    }
    portfolio = portfolio_table(
        ("char_ngrams", "word_ngrams", "lowercase", "sublinear_tf", "alpha"),
        (2, 2, "all", True, 1),
        (5, 1, "words", True, 0.3),
        (2, 1, "all", True, 1),
        (5, 2, "all", False, 1),
    )

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        if len(task.report_targets) > 1:
            raise InputError(
                f'`{self.name}` predicts one number, but there are several targets and `combine = "none"`. '
                'Use `ridge-factored`, or `combine = "sum"`.'
            )
        return task.report_targets

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> RidgeEvaluator:
        return RidgeEvaluator(self, cv, folder)

    def instance_counts(self, corpus: Corpus) -> Array:
        """How many instances each document has."""
        return np.array([len(parts) if self.by_row else 1 for parts in corpus.parts])

    def by_instance(self, train: TrainSet, targets: Sequence[TuningTarget]) -> tuple[Array, Array]:
        """The (instances,) weights, which are 0 outside the training rows, and the (targets, instances) gold values."""
        sizes = self.instance_counts(train.pool.corpus)
        gold = np.array([np.repeat(train.gold[target.name], sizes) for target in targets])
        return np.repeat(train.sample_weight, sizes), gold

    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        places = defaultdict(list)
        for place, spec in enumerate(specs):
            places[FeatureConfig.of(spec.params)].append(place)
        rows = np.repeat(train.rows, self.instance_counts(train.pool.corpus))
        weights, _ = self.by_instance(train, [])
        intercept = np.append(np.zeros(len(rows)), 1)

        def duals_and_intercept(duals: Array, product: Array) -> Array:
            return np.append(duals, -np.average(product, weights=weights))

        fits = {}
        for config, scales, multiply in _kernels(train.pool.index, rows, places, len(specs)):
            targets = list(dict.fromkeys(specs[place].target for place in places[config]))
            lowest = min(specs[place].params["alpha"] for place in places[config])
            _, gold = self.by_instance(train, targets)
            paths = ridge.solve_paths(
                multiply, [ridge.Lane(weights, values, lowest, duals_and_intercept, intercept) for values in gold]
            )
            for place in places[config]:
                target, params = specs[place]
                solution, converged = ridge.evaluate(paths[targets.index(target)], params["alpha"])
                coefficients = (solution[:-1] * scales)[:, None]
                arrays = {"training": rows, "coefficients": coefficients, "intercepts": solution[-1:]}
                fits[place] = MemberArrays(arrays, converged)
        return [fits[place] for place in range(len(specs))]

    def fit_rows(self, problem: Problem, spec: MemberSpec) -> LinearFit:
        """Only a compact model is fitted by this. The exact one multiplies by Gram matrices, which needs no rows."""
        train = problem.train
        alpha = spec.params["alpha"]
        values, converged = _scored_values(problem, spec.target, alpha)

        def model() -> LinearModel:
            gold = train.gold[spec.target.name]
            weights, intercept = ridge.solve(problem.rows, gold, train.sample_weight, alpha, problem.tolerance_factor)
            return LinearModel(weights[:, None], np.array([intercept]))

        return LinearFit(values[:, None], NUMBER_CLASSES, converged, {}, model)

    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        ngrams = ngram_occurrences(cv)
        texts = self.instances(cv.corpus)
        if _uses_gram(texts):
            return Memory(shared_bytes=16 * ngrams + MEMORY_BYTES / 2, worker_bytes=90 * len(texts) ** 2 + 4 * ngrams)
        return Memory(shared_bytes=16 * ngrams, worker_bytes=MEMORY_BYTES + 20 * ngrams)


class FactoredRidge(Ridge):
    """One model for each target, each tuned by itself."""

    name = "ridge-factored"

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        return [TuningTarget((name,), name) for name in task.targets]


class PerTextRidge(Ridge):
    """Each row is an instance, and a document's prediction is the mean of its rows' predictions."""

    name = "ridge-per-text"
    description = "ridge regression on single rows, whose predictions were averaged over each document"
    by_row = True


def _scored_values(problem: Problem, target: TuningTarget, alpha: float) -> tuple[Array, bool]:
    """The predictions for the problem's scored rows, and whether they converged.

    One path serves every `alpha` above the one that it was solved for, with the very same numbers, so it is kept.
    """
    if not len(problem.scored):
        return np.zeros(0), True
    train = problem.train
    paths = train.pool.memo.setdefault("ridge paths", LRUCache(MEMORY_BYTES, getsizeof=lambda path: path.nbytes))
    key = (id(train), problem.rows_key, target)
    if key in paths:
        values, converged = ridge.evaluate(paths[key], alpha)
        if converged:
            return values, True
    shares = train.sample_weight / train.sample_weight.sum()

    def scored_values(_: Array, product: Array) -> Array:
        return np.asarray(product[problem.scored] - shares @ product)

    constant = np.ones(len(problem.scored))
    lane = ridge.Lane(train.sample_weight, train.gold[target.name], alpha, scored_values, constant)
    path = ridge.solve_path_on_rows(problem.rows, lane, problem.tolerance_factor)
    if path.nbytes <= paths.maxsize:
        paths[key] = path
    return ridge.evaluate(path, alpha)


def _uses_gram(texts: Sequence[str]) -> bool:
    return suits_gram(len(texts), sum(map(len, texts)))


def _kernels(
    index: TextIndex, rows: Array, configs: Iterable[FeatureConfig], lanes: int
) -> Iterator[tuple[FeatureConfig, Array, _Multiply]]:
    """Each config with its rows' scales, and its product for so many lanes."""
    if _uses_gram(index.texts):
        for config, kernel in gram_kernels(index.counts, rows, configs):
            yield config, kernel.scales, _multiplier([kernel] * lanes)
        return
    for config in configs:
        operator = Operator(index.counts, [rows], config)
        yield config, operator.scales[0], _by_training_set(operator, lanes)


def _multiplier(kernels: Sequence[Kernel]) -> _Multiply:
    return lambda lanes, vectors: multiply_each([kernels[lane] for lane in lanes], vectors)


def _by_training_set(operator: Operator, lanes_each: int) -> _Multiply:
    return lambda lanes, vectors: operator.multiply(lanes // lanes_each, vectors)


def _validation_values(shares: Array, scored: Array, sizes: Array, _: Array, product: Array) -> Array:
    return _document_means(product[scored] - (shares * product).sum(), sizes)


def _document_means(values: Array, sizes: Array) -> Array:
    return values if len(values) == len(sizes) else np.add.reduceat(values, np.cumsum(sizes) - sizes) / sizes
