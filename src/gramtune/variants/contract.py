"""What a variant is, and the records that it exchanges with the search and the ensemble."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.features.counts import Counts
from gramtune.features.matches import Matches, Ngram
from gramtune.features.setting import Orders
from gramtune.studyfile.space import Parameter, Params, Space
from gramtune.variants.tasks.base import Head, Output, Task


class Result(NamedTuple):
    """A finished trial: the plain record that the search hands to the ensemble."""

    slot: int
    params: Params
    score: float
    fold_scores: list[float]
    converged: bool = True
    seconds: float = 0.0


class FoldScore(NamedTuple):
    score: float
    converged: bool


@dataclass(frozen=True)
class Problem:
    """All that decides the scores of a variant's trials. `folds` holds each document's, from 0."""

    corpus: Corpus
    task: Task
    heads: list[Head]
    folds: Array
    metric: str
    space: Space
    seed: int

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @property
    def fold_masks(self) -> list[Array]:
        return [self.folds == fold for fold in range(self.fold_count)]

    @property
    def goals(self) -> list[Head]:
        """The task's goals, or the heads if the metric applies to those alone."""
        return self.task.goals if self.metric in self.task.metrics(self.task.goals) else self.heads

    def score(self, corpus: Corpus, output: Output) -> float:
        """The metric of all heads' output together."""
        return float(np.mean([self.task.judge(self.metric, corpus, goal)(output) for goal in self.goals]))


@dataclass(frozen=True)
class TextIndex:
    """The texts that members refer to by number, and their counts, made when first needed."""

    texts: Sequence[str] = ()
    orders: Orders = field(default_factory=dict)

    @cached_property
    def counts(self) -> Counts:
        return Counts(self.texts, self.orders)


@dataclass(frozen=True)
class Training:
    """What to fit on: the documents of `corpus` that the mask `rows` marks. `gold` is read only there.

    `derived` is where a variant may keep what it works out from `index`, for later fits on other rows.
    """

    corpus: Corpus
    gold: Mapping[str, Array]
    rows: Array
    task: Task
    index: TextIndex
    seed: int
    derived: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True)
class Member:
    """A fitted model, as plain arrays. `unpacked` is where its variant may keep what it derives from them."""

    head: Head
    params: Params
    arrays: dict[str, Array]
    converged: bool = True
    unpacked: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True)
class Query:
    """New documents, and the texts that stand for them. All members share one search for their n-grams."""

    corpus: Corpus
    texts: Sequence[str]
    task: Task
    index: TextIndex

    @cached_property
    def matches(self) -> Matches:
        return Matches(self.index.counts, self.texts)


class Terms(NamedTuple):
    """N-grams and their (n-grams, outputs) weights or contributions. Each output has an intercept and the
    class codes that it speaks for, which are none for a number."""

    ngrams: list[Ngram]
    values: Array
    intercepts: Array
    outputs: list[dict[str, int]]


class Cost(NamedTuple):
    """A forecast, in CPU seconds and bytes. `shared_bytes` are held once however many workers run."""

    preparation_seconds: float
    trial_seconds: float
    fit_seconds: float
    shared_bytes: float
    worker_bytes: float


class Scorer:
    """Scores parameters on a problem's folds, keeping whatever trials can share.

    The search calls `plan`, then forks. If trials are `quick`, the workers `prepare` the folds in `folder` and
    the parent then scores every trial. Otherwise the workers score. Scoring must also work with neither call.
    """

    quick = False

    def __init__(self, variant: "Variant", problem: Problem, folder: Path | None) -> None:
        self.variant, self.problem, self.folder = variant, problem, folder
        self.validation = [problem.corpus.take(rows) for rows in problem.fold_masks]
        self._index = variant.index(problem.corpus, variant.extremes(problem.space))
        self._gold = problem.task.gold(problem.corpus)

    def __reduce__(self) -> tuple[Any, ...]:
        """Where workers cannot fork, each builds its own caches."""
        return type(self), (self.variant, self.problem, self.folder)

    def training(self, fold: int) -> Training:
        problem = self.problem
        return Training(problem.corpus, self._gold, problem.folds != fold, problem.task, self._index, problem.seed)

    def plan(self, upcoming: Sequence[Params]) -> None:
        """Do now what all workers will need for these trials."""

    def prepare(self, fold: int) -> Iterator[float]:
        """Prepare one fold for the planned trials, yielding the share done by each step."""
        return iter(())

    def predict(self, head: Head, params: Params, fold: int) -> Output:
        """The output, on one fold, of the model fitted on the others."""
        (member,) = self.variant.fit(self.training(fold), [(head, params)])
        return self.variant.predict(member, self.variant.query(self.validation[fold], self.problem.task, self._index))

    def fold_scores(self, head: Head, params: Params) -> Iterator[FoldScore]:
        for fold, judge in enumerate(self._judges[head]):
            output = self.predict(head, params, fold)
            finite = all(np.isfinite(values).all() for values in output.values.values())
            yield FoldScore(judge(output) if finite else np.nan, output.converged)

    @cached_property
    def _judges(self) -> dict[Head, list[Any]]:
        task, metric = self.problem.task, self.problem.metric
        return {head: [task.judge(metric, part, head) for part in self.validation] for head in self.problem.heads}


class Variant(ABC):
    """A model family: its search space, its studies, and how to fit and apply one member.

    A variant holds no state. `fit` must be deterministic, and must not read `gold` outside `rows`.
    """

    name: str
    task_type: type[Task]
    parameters: Mapping[str, Parameter]
    broad_space: Mapping[str, Any] = {}
    """The `[space]` that `init` writes for unknown data, where the paper's ranges would be too narrow."""
    scorer_type: ClassVar[type[Scorer]] = Scorer
    adapts: ClassVar[bool] = False

    def heads(self, task: Task) -> list[Head]:
        """One for each Optuna study; an `InputError` if the targets do not suit."""
        return task.goals

    def instances(self, corpus: Corpus) -> Sequence[str]:
        """The texts that the model sees."""
        return corpus.texts

    def extremes(self, space: Space) -> list[Params]:
        """Parameters whose `index` serves every trial of the space."""
        return []

    def index(self, corpus: Corpus, params: Sequence[Params]) -> TextIndex:
        """What members with these parameters need to keep of the training texts."""
        return TextIndex()

    def query(self, corpus: Corpus, task: Task, index: TextIndex) -> Query:
        return Query(corpus, self.instances(corpus), task, index)

    @abstractmethod
    def fit(self, training: Training, picks: Sequence[tuple[Head, Params]]) -> list[Member]:
        """One member for each pick, in order."""

    @abstractmethod
    def predict(self, member: Member, query: Query) -> Output: ...

    @abstractmethod
    def cost(self, problem: Problem, trials: int) -> Cost: ...

    def check(self, member: Member, index: TextIndex) -> None:  # noqa: B027
        """Raise `ValueError` if a member from a file would make compiled code read outside its arrays."""

    def contributions(self, member: Member, query: Query) -> Terms | None:
        """What each n-gram of a query's only text adds to the outputs; None if the model cannot say."""
        return None

    def strongest(self, member: Member, index: TextIndex, most: int) -> Terms | None:
        """N-grams among which are the `most` strongest of each output; None if the model cannot say."""
        return None
