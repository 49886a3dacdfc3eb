"""The contract of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.studyfile.schema import Data

Scores = dict[str, dict[str, float]]
"""Target, then metric."""


class Head(NamedTuple):
    """What one Optuna study tunes a model for. `suffix` ends the study's name, if a variant has several."""

    targets: tuple[str, ...]
    suffix: str | None = None

    @property
    def name(self) -> str:
        """The name under which `Task.measure` gives its scores."""
        return "+".join(self.targets)


@dataclass(frozen=True)
class Output:
    """What one model says of some documents.

    Attributes:
        values: for each target, numbers or class codes.
        scores: for each target with classes, (documents, classes) distances or probabilities.
        confident: the mask of the documents that adaptation may learn from.
    """

    values: dict[str, Array]
    scores: dict[str, Array] = field(default_factory=dict)
    confident: Array | None = None
    converged: bool = True

    def take(self, rows: Array) -> "Output":
        values, scores = ({name: array[rows] for name, array in own.items()} for own in (self.values, self.scores))
        return Output(values, scores)


@dataclass(frozen=True)
class Task(ABC):
    """All that a model must remember of its targets. Its fields are JSON values, for the model file."""

    numeric: ClassVar[bool]
    labels_keep_case: ClassVar[bool] = True
    targets: list[str]

    @classmethod
    @abstractmethod
    def learn(cls, tuning: Corpus, data: Data, folder: Path) -> Self:
        """Read the targets off the tuning rows, and refuse those that do not suit."""

    @property
    @abstractmethod
    def goals(self) -> list[Head]:
        """What the user wants predicted in the end, however a variant divides the work."""

    @abstractmethod
    def metrics(self, heads: Sequence[Head]) -> list[str]:
        """The metrics that these heads can be tuned for, the default first."""

    @abstractmethod
    def gold(self, corpus: Corpus) -> dict[str, Array]:
        """The targets in the form of `Output.values`."""

    @abstractmethod
    def judge(self, metric: str, corpus: Corpus, head: Head) -> Callable[[Output], float]:
        """The function that gives a fold its score."""

    @abstractmethod
    def combine(self, outputs: Iterable[Output]) -> Output:
        """The ensemble of one head's members, which come best first."""

    @abstractmethod
    def measure(self, corpus: Corpus, output: Output) -> Callable[[Array], Scores]:
        """The function that gives every score on some of the documents, which may repeat."""

    @abstractmethod
    def errors(self, corpus: Corpus, output: Output, goal: Head) -> Array:
        """Each document's error: predicted minus gold, or whether its class is wrong."""

    @abstractmethod
    def baseline(self, tuning: Corpus, size: int) -> tuple[str, Output]:
        """A description, and the output, of the best guess that ignores the texts."""

    @abstractmethod
    def columns(self, output: Output) -> dict[str, Array]:
        """The columns of predictions.tsv that depend on each document alone."""

    def whole_set_columns(self, columns: Callable[[str], Array]) -> dict[str, Array]:
        """Further columns, such as ranks, given a way to get one of `columns` for all documents."""
        return {}

    def merge(self, outputs: Sequence[Output]) -> Output:
        """One output from those of the heads."""
        values = {name: array for output in outputs for name, array in output.values.items()}
        return Output(values, {name: array for output in outputs for name, array in output.scores.items()})

    def strata(self, corpus: Corpus) -> Array:
        """What the folds should share out evenly."""
        return np.zeros(len(corpus), np.int64)

    def sampling_strata(self, corpus: Corpus) -> Array:
        """The kinds of document whose numbers were fixed by design, and so stay fixed in a bootstrap."""
        return np.zeros(len(corpus), np.int64)

    def weights(self, corpus: Corpus) -> Array:
        return np.ones(len(corpus))

    @property
    def positive_labels(self) -> dict[str, str]:
        return {}

    def identity(self) -> dict[str, object]:
        """The settings that a stored study must find unchanged."""
        return {}

    def concerns(self, tuning: Corpus, heads: Sequence[Head], folds: Array) -> Iterator[str]:
        """Warnings about the tuning rows. It may also refuse them."""
        return iter(())

    def test_concerns(self, test: Corpus) -> Iterator[str]:
        """The same for labelled rows that are only scored."""
        return iter(())
