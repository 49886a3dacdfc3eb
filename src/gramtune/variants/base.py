"""What every variant provides. `linear.py` has what the linear ones add."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

from gramtune.data.corpus import Corpus
from gramtune.encoders.dense import DenseInputs
from gramtune.encoders.encoder import Encoder
from gramtune.member import Member, PredictBatch
from gramtune.runtime.arrays import Array
from gramtune.runtime.features import Orders
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.steps import MemberOutput
from gramtune.studyfile.schema import Data
from gramtune.studyfile.space import Parameter, Params, Space
from gramtune.tasks.base import Task
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator
from gramtune.variants.inputs import TextIndex, TrainPool, TrainSet
from gramtune.variants.member import Scores


class MemberSpec(NamedTuple):
    """A member to fit: what it predicts, and its trial's parameters."""

    target: TuningTarget
    params: Params


class MemberArrays(NamedTuple):
    """The result of fitting one member, as plain arrays that a model file can hold without a pickle."""

    arrays: dict[str, Array]
    converged: bool = True


class Memory(NamedTuple):
    """An estimate of a search's peak memory."""

    shared_bytes: float  # held once, however many workers run
    worker_bytes: float


@dataclass(frozen=True, eq=False)
class ExactMember(Member):
    """The very model that a trial scored. A subclass may keep what it derives from `arrays` in cached properties."""

    variant: "Variant"
    task: Task
    index: TextIndex
    target: TuningTarget
    params: Params
    arrays: dict[str, Array]
    converged: bool = True

    @abstractmethod
    def scores(self, batch: PredictBatch) -> Scores: ...

    def output(self, batch: PredictBatch) -> MemberOutput:
        scores = self.scores(batch)
        return MemberOutput(self.target, scores.kind, self.task, scores.prediction(self.task))

    @property
    def title(self) -> str:
        return self.variant.name

    @property
    def stop_words(self) -> Sequence[str] | None:
        return self.variant.stop_words

    @property
    def dense_inputs(self) -> DenseInputs | None:
        return self.variant.dense_inputs

    @property
    def orders(self) -> Orders:
        """The n-grams of `index` that the member reads. An index that several members share may count more."""
        return self.index.orders

    def check(self) -> None:
        """Raise `ValueError` if arrays from a damaged file would make compiled code read out of bounds."""


def portfolio_table(names: Sequence[str], *rows: Sequence[Any]) -> list[Params]:
    """A portfolio, written as a table. The part `portfolio` of the benchmarks chooses the rows."""
    return [dict(zip(names, row, strict=True)) for row in rows]


class Variant(ABC):
    """A model family: its search space, and how to score its trials and fit its members.

    One instance serves every study, so a variant with settings from the study file gets a new one from `configure`.

    Attributes:
        description: what a paper's methods would call the model.
        task_type: the task that the variant learns, unless `[data]` or a blend calls for another.
        init_space: the `[space]` that `init` writes, since the papers' ranges are too narrow for unknown data.
        portfolio: settings that did well out of fold on many corpora, which a search tries first.
        stop_words: the words that the variant leaves out. None unless it reads only words of two letters or more.
        dense_inputs: the embeddings, vectors and side columns, if the variant reads them in place of n-grams.
        reads_word_vectors: whether the variant reads `word_vectors` in place of n-grams.
        shares_work_between_fits: whether one call of `fit` with several specs is cheaper than a call for each.
    """

    name: str
    description = ""
    task_type: type[Task]
    parameters: Mapping[str, Parameter]
    member_type: type[ExactMember]
    init_space: Mapping[str, Any] = {}
    portfolio: Sequence[Params] = ()
    stop_words: Sequence[str] | None = None
    dense_inputs: DenseInputs | None = None
    reads_word_vectors = False
    shares_work_between_fits = True

    @property
    def numeric(self) -> bool:
        return self.task_type.numeric

    def configure(self, data: Data, tuning: Corpus, folder: Path, encoders: Sequence[Encoder]) -> Self:
        """The variant with its settings from `[data]`, whose paths are relative to `folder`, and its encoders."""
        return self

    def settings(self) -> dict[str, Any]:
        """What `configure` set, as JSON values for the model file."""
        return {}

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """The variant as it was configured when a model file stored these `settings`."""
        return self

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        """The target of each of the variant's Optuna studies. Raises an `InputError` if it cannot learn the task."""
        return task.report_targets

    def index(self, corpus: Corpus, space: Space) -> TextIndex:
        """What the members of this space share of the training texts. It computes nothing until it is used."""
        return TextIndex()

    def ngram_count(self, pool: TrainPool, params: Params) -> int | None:
        """How many n-grams an exact member of the whole pool has; None if it reads none. Every trial asks for it."""
        return None

    @abstractmethod
    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> TrialEvaluator[Any]:
        """What scores the trials as exact models. It may keep intermediate results in `folder`."""

    @abstractmethod
    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        """Fit an exact member for each spec. A fit is deterministic, and reads `gold` only at the training rows."""

    @abstractmethod
    def memory(self, cv: CrossValidation, trials: int) -> Memory:
        """The memory that a search of so many trials is expected to need."""


@runtime_checkable
class Adapts(Protocol):
    """A variant that supports `adapt`."""

    def confident(self, scores: Scores) -> Array:
        """The mask of the documents whose predicted labels adaptation may train on."""
