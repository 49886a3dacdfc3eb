"""Ridge regression on character and word n-grams: subtask 1 of Çöltekin (2020)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError
from gramtune.features.kernels import Kernel, gram_kernels, operator_kernels, suits_gram
from gramtune.features.setting import Setting
from gramtune.solvers import ridge
from gramtune.studyfile.space import OPEN_ZERO, Parameter, Params, Range, candidates
from gramtune.variants.cache import MEMORY_BYTES, SharedCache
from gramtune.variants.contract import Cost, Member, Problem, Query, Scorer, Training
from gramtune.variants.ngrams import BROAD_FEATURES, FEATURE_PARAMETERS, NgramVariant, Volume, all_settings
from gramtune.variants.tasks.base import Head, Output, Task
from gramtune.variants.tasks.regression import Regression

_MISSES_BEFORE_PREPARING_ALL = 3
_MOST_SETTINGS_AT_ONCE = 256


class RidgeScorer(Scorer):
    """Solves each fold and setting once, for all heads and alphas; a trial then only evaluates five paths."""

    variant: "Ridge"

    def __init__(self, variant: "Ridge", problem: Problem, folder: Path | None) -> None:
        super().__init__(variant, problem, folder)
        self.quick = _uses_gram(self._index.texts)
        self._planned: dict[Setting, float] = {}
        self._paths = SharedCache(folder)
        self._misses = Counter[int]()

    def __reduce__(self) -> tuple[object, ...]:
        return *super().__reduce__(), {"_planned": self._planned}

    def plan(self, upcoming: Sequence[Params]) -> None:
        for params in upcoming:
            setting = Setting.of(params)
            self._planned[setting] = min(params["alpha"], self._planned.get(setting, np.inf))
        if any(self._unsolved(fold, self._planned) for fold in range(self.problem.fold_count)):
            _ = self._index.counts

    def prepare(self, fold: int) -> Iterator[float]:
        unsolved = self._unsolved(fold, self._planned)
        yield 1 - len(unsolved) / len(self._planned)
        for _ in self._solve(fold, unsolved):
            yield 1 / len(self._planned)

    def predict(self, head: Head, params: Params, fold: int) -> Output:
        setting, alpha = Setting.of(params), params["alpha"]
        if (output := self._evaluate(self._stored(head, fold, setting), head, alpha)) is None:
            solved = self._solve(fold, self._worth_solving(fold, setting, alpha))
            (path,) = [paths[head] for found, paths in solved if found == setting]
            values, converged = ridge.evaluate(path, alpha)
            output = Output({head.name: values}, converged=converged)
        return output

    def _worth_solving(self, fold: int, setting: Setting, alpha: float) -> dict[Setting, float]:
        """After a miss: the settings to solve, and down to which alpha."""
        if setting in self._planned:
            return {setting: min(alpha, self._planned[setting])}
        lowest = min(alpha, *candidates(self.problem.space["alpha"]))
        if not self.quick:
            return {setting: max(alpha / 4, lowest)}
        # All settings together cost about as much as a few alone, so switch once those few are spent.
        self._misses[fold] += 1
        settings = all_settings(self.problem.space)
        if self._misses[fold] == _MISSES_BEFORE_PREPARING_ALL and len(settings) <= _MOST_SETTINGS_AT_ONCE:
            return self._unsolved(fold, dict.fromkeys(settings, lowest)) | {setting: lowest}
        return {setting: lowest}

    def _unsolved(self, fold: int, alphas: Mapping[Setting, float]) -> dict[Setting, float]:
        return {
            setting: alpha
            for setting, alpha in alphas.items()
            if not all(self._evaluate(self._stored(head, fold, setting), head, alpha) for head in self.problem.heads)
        }

    def _solve(self, fold: int, alphas: Mapping[Setting, float]) -> Iterator[tuple[Setting, dict[Head, Array]]]:
        if not alphas:
            return
        training, heads, validation = self.training(fold), self.problem.heads, self.validation[fold]
        rows, targets = self.variant.spread(training, heads)
        sizes = self.variant.sizes(validation)

        def keep(_: Array, product: Array) -> Array:
            return _means(product[~rows] - product[rows].mean(), sizes)

        for setting, kernel in _kernels(training, rows, alphas):
            solved = ridge.solve_paths(kernel.multiply, rows, targets, alphas[setting], keep, np.ones(len(sizes)))
            paths = dict(zip(heads, solved, strict=True))
            for head, path in paths.items():
                self._paths.put(self._name(head, fold, setting), path)
            yield setting, paths

    def _stored(self, head: Head, fold: int, setting: Setting) -> Iterator[Array]:
        return self._paths.versions(self._name(head, fold, setting))

    def _name(self, head: Head, fold: int, setting: Setting) -> str:
        return "-".join(map(str, (self.problem.heads.index(head), fold, *setting)))

    @staticmethod
    def _evaluate(paths: Iterable[Array], head: Head, alpha: float) -> Output | None:
        for path in paths:
            values, converged = ridge.evaluate(path, alpha)
            if converged or len(path) > ridge.MOST_STEPS:
                return Output({head.name: values}, converged=converged)
        return None


class Ridge(NgramVariant):
    """One model of the only target, or of the sum of several."""

    name = "ridge"
    task_type = Regression
    parameters = FEATURE_PARAMETERS | {"alpha": Parameter(Range(OPEN_ZERO, 50.0))}
    broad_space = BROAD_FEATURES | {"alpha": {"low": 0.01, "high": 100, "log": True}}
    scorer_type = RidgeScorer

    def heads(self, task: Task) -> list[Head]:
        if len(task.goals) > 1:
            raise InputError(
                f'`{self.name}` predicts one number, but there are several targets and `combine = "none"`. '
                'Use `ridge-factored`, or `combine = "sum"`.'
            )
        return task.goals

    def sizes(self, corpus: Corpus) -> Array:
        """How many instances each document has."""
        return np.ones(len(corpus), np.int64)

    def spread(self, training: Training, heads: Sequence[Head]) -> tuple[Array, Array]:
        """The training mask and the (heads, instances) targets, by instance."""
        sizes = self.sizes(training.corpus)
        targets = [np.repeat(training.gold[head.name], sizes) for head in heads]
        return np.repeat(training.rows, sizes), np.array(targets)

    def fit(self, training: Training, picks: Sequence[tuple[Head, Params]]) -> list[Member]:
        places = defaultdict(list)
        for place, (_, params) in enumerate(picks):
            places[Setting.of(params)].append(place)
        rows = np.repeat(training.rows, self.sizes(training.corpus))
        keep, intercept = partial(_duals_and_intercept, rows), np.append(np.zeros(len(rows)), 1)

        members = {}
        for setting, kernel in _kernels(training, rows, places):
            heads = list(dict.fromkeys(picks[place][0] for place in places[setting]))
            smallest = min(picks[place][1]["alpha"] for place in places[setting])
            paths = ridge.solve_paths(kernel.multiply, *self.spread(training, heads), smallest, keep, intercept)
            for place in places[setting]:
                head, params = picks[place]
                solution, converged = ridge.evaluate(paths[heads.index(head)], params["alpha"])
                coefficients = (solution[:-1] * kernel.scales)[:, None]
                arrays = {"training": rows, "coefficients": coefficients, "intercepts": solution[-1:]}
                members[place] = Member(head, params, arrays, converged)
        return [members[place] for place in range(len(picks))]

    def predict(self, member: Member, query: Query) -> Output:
        values = _means(self.linear_outputs(member, query)[:, 0], self.sizes(query.corpus))
        return Output({member.head.name: values}, converged=member.converged)

    def output_classes(self, member: Member) -> list[dict[str, int]]:
        return [{}]

    def cost(self, problem: Problem, trials: int) -> Cost:
        volume, texts = Volume.of(problem), self.instances(problem.corpus)
        settings = min(trials, len(all_settings(problem.space)))
        solves, lanes = settings * problem.fold_count, 0.6 + 0.4 * len(problem.heads)
        if _uses_gram(texts):
            grams = volume.counted * (2e-8 + 2.2e-11 * len(texts))
            paths = solves * lanes * (0.008 + 1.8e-8 * len(texts) ** 2)
            held = 60 * len(texts) ** 2 + 4 * volume.counted
            seconds = volume.counting_seconds + problem.fold_count * grams + paths
            return Cost(seconds, 0.001, grams / 5, 16 * volume.counted + MEMORY_BYTES / 2, held)
        solve = 3e-9 * volume.per_trial * min(len(texts) ** 0.4, 150)
        seconds = volume.counting_seconds + solves * lanes * solve
        return Cost(seconds, 0.02, solve, 16 * volume.counted, MEMORY_BYTES + 2 * volume.counted)


class FactoredRidge(Ridge):
    """One model for each target, tuned alone."""

    name = "ridge-factored"

    def heads(self, task: Task) -> list[Head]:
        return [Head((name,), name) for name in task.targets]


class PerTextRidge(Ridge):
    """Each row is an instance, and a document's prediction is the mean of its rows'."""

    name = "ridge-per-text"

    def instances(self, corpus: Corpus) -> Sequence[str]:
        return [text for parts in corpus.parts for text in parts]

    def sizes(self, corpus: Corpus) -> Array:
        return np.array([len(parts) for parts in corpus.parts])


def _uses_gram(texts: Sequence[str]) -> bool:
    return suits_gram(len(texts), sum(map(len, texts)))


def _kernels(training: Training, rows: Array, settings: Iterable[Setting]) -> Iterator[tuple[Setting, Kernel]]:
    kernels = gram_kernels if _uses_gram(training.index.texts) else operator_kernels
    return kernels(training.index.counts, rows, settings)


def _duals_and_intercept(rows: Array, duals: Array, product: Array) -> Array:
    return np.append(duals, -product[rows].mean())


def _means(values: Array, sizes: Array) -> Array:
    return values if len(values) == len(sizes) else np.add.reduceat(values, np.cumsum(sizes) - sizes) / sizes
