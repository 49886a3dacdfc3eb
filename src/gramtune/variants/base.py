"""What a variant and its members must provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.ngrams.config import Orders
from gramtune.ngrams.fixed.vocabulary import Vectorizing
from gramtune.ngrams.words import Matrix
from gramtune.studyfile.schema import Data
from gramtune.studyfile.space import Parameter, Params, Space, fixed
from gramtune.tasks.base import Prediction, TargetKind, Task, TuningTarget
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.inputs import PredictBatch, TextIndex, TrainSet
from gramtune.variants.scores import ScoreKind, Scores, Terms

if TYPE_CHECKING:
    from gramtune.variants.evaluator import TrialEvaluator


class MemberSpec(NamedTuple):
    """A member to fit: what it predicts, and its trial's parameters."""

    target: TuningTarget
    params: Params


class MemberArrays(NamedTuple):
    """The result of fitting one member, as plain arrays that a model file can hold without a pickle."""

    arrays: dict[str, Array]
    converged: bool = True


class LinearModel(NamedTuple):
    """(columns, outputs) weights and (outputs,) intercepts, with one output for a number or for each class in order."""

    weights: Array
    intercepts: Array


class Cost(NamedTuple):
    """A forecast, in CPU seconds and bytes.

    Attributes:
        shared_bytes: held once, however many workers run.
        embedding_seconds: wall-clock time, since embedding uses all cores.
    """

    preparation_seconds: float
    trial_seconds: float
    fit_seconds: float
    shared_bytes: float
    worker_bytes: float
    embedding_seconds: float = 0


@dataclass(frozen=True, eq=False)
class Member(ABC):
    """One fitted model. A subclass may keep what it derives from `arrays` in cached properties.

    Attributes:
        thread_safe: whether several members may score one batch at the same time.
    """

    thread_safe: ClassVar[bool] = False

    variant: "Variant"
    task: Task
    index: TextIndex
    target: TuningTarget
    params: Params
    arrays: dict[str, Array]
    converged: bool = True

    @abstractmethod
    def scores(self, batch: PredictBatch) -> Scores:
        """A document's scores must not depend on the other documents of the batch."""

    @property
    def orders(self) -> Orders:
        """The n-grams of `index` that it reads. An index that several members share may count more."""
        return self.index.orders

    def check(self) -> None:  # noqa: B027
        """Raise `ValueError` if arrays from a damaged file would make compiled code read out of bounds."""

    def contributions(self, batch: PredictBatch) -> Terms | None:
        """What each feature of the batch's only document adds to each output, or None if the model cannot tell."""
        return None

    def strongest(self, top_n: int) -> Terms | None:
        """A superset of each output's `top_n` strongest n-grams, or None if the model cannot tell."""
        return None


class Variant(ABC):
    """A model family: its search space, and how to fit its members.

    One instance serves every study, so a variant with settings from the study file gets a new one from `configure`.

    Attributes:
        task_type: the task that it learns, unless `multilabel` or a blend calls for another.
        member_type: the class of its fitted models.
        init_space: the `[space]` that `init` writes, since the papers' ranges are too narrow for unknown data.
        adapts: whether it supports `adapt`, which needs `confident`.
        reads_side_inputs: whether it reads embeddings, `vectors` and `features` in place of n-grams.
        shares_work_between_fits: whether one call of `fit` with several specs is cheaper than a call for each.
        linear: whether it can be exported, which needs `fit_linear` and, for n-grams, `vectorizing`.
    """

    name: str
    task_type: type[Task]
    parameters: Mapping[str, Parameter]
    member_type: type[Member]
    init_space: Mapping[str, Any] = {}
    stop_words: Sequence[str] | None = None
    adapts: ClassVar[bool] = False
    reads_side_inputs: ClassVar[bool] = False
    shares_work_between_fits: ClassVar[bool] = True
    linear: ClassVar[bool] = False

    @property
    def numeric(self) -> bool:
        return self.task_type.kind is TargetKind.NUMBER

    @property
    def optional_defaults(self) -> Params:
        """The values of the parameters that a space may leave out."""
        return fixed({name: parameter.default for name, parameter in self.parameters.items() if parameter.optional})

    def with_defaults(self, params: Params) -> Params:
        """`params`, followed by the optional parameters that they leave out."""
        return params | {name: value for name, value in self.optional_defaults.items() if name not in params}

    def configure(self, data: Data, tuning: Corpus, folder: Path, cache: Path | None) -> Self:
        """The variant with its settings from `[data]`, whose paths are relative to `folder`."""
        return self

    def settings(self) -> dict[str, Any]:
        """What `configure` set, as JSON values for the model file."""
        return {}

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """The variant that gave these `settings`."""
        return self

    def forget_cache_folder(self) -> None:  # noqa: B027
        """Stop using the `cache` that `configure` was given, which is about to be removed."""

    def definition(self) -> dict[str, object]:
        """The settings that must be unchanged for a stored study to resume."""
        return {}

    def tuning_targets(self, task: Task) -> list[TuningTarget]:
        """One for each Optuna study. Raises an `InputError` if the variant cannot learn these targets."""
        return task.report_targets

    def covering_params(self, space: Space) -> list[Params]:
        """Parameter sets for which `index` builds an index that serves every trial of the space."""
        return []

    def index(self, corpus: Corpus, params: Sequence[Params]) -> TextIndex:
        """What members with these parameters need to keep of the training texts."""
        return TextIndex()

    def evaluator(self, cv: CrossValidation, folder: Path | None = None) -> "TrialEvaluator":
        """Override this to return a subclass that lets trials share work."""
        from gramtune.variants.evaluator import TrialEvaluator

        return TrialEvaluator(self, cv, folder)

    def prepare_fits(self, train: TrainSet) -> None:  # noqa: B027
        """Compute what all fits share, so that forked workers inherit it and do not each compute it again."""

    @abstractmethod
    def fit(self, train: TrainSet, specs: Sequence[MemberSpec]) -> list[MemberArrays]:
        """One fit for each spec, in order. It must be deterministic, and read `gold` only at the training rows."""

    def member(self, train: TrainSet, spec: MemberSpec, fit: MemberArrays) -> Member:
        return self.member_type(self, train.pool.task, train.pool.index, *spec, *fit)

    def decide(self, scores: Scores, task: Task) -> dict[str, Array]:
        """The values that a member predicts by itself, as its trial is scored and as it votes."""
        if scores.labels is not None:
            return dict.fromkeys(scores.codes, scores.labels)
        if task.kind is TargetKind.NUMBER:
            return dict.fromkeys(scores.codes, scores.values[:, 0])
        if task.kind is TargetKind.LABEL_SET:
            return dict.fromkeys(scores.codes, scores.values > (0 if scores.kind is ScoreKind.MARGINS else 0.5))
        best_outputs = scores.values.argmax(axis=1)
        return {name: codes[best_outputs] for name, codes in scores.codes.items()}

    def predict(self, scores: Scores, task: Task) -> Prediction:
        """What `decide` gives, with one score for each class."""
        targets = () if task.numeric else scores.codes
        by_class = {name: scores.by_class(name, task.score_columns(name)) for name in targets}
        return Prediction(self.decide(scores, task), by_class)

    def confident(self, scores: Scores) -> Array:
        """The mask of the documents whose predicted labels adaptation may train on."""
        raise NotImplementedError

    def vectorizing(self, params: Params) -> Vectorizing | None:
        """The n-grams that a member with these parameters reads, if it reads any."""
        return None

    def fit_linear(self, rows: Matrix, train: TrainSet, target: str, params: Params) -> LinearModel:
        """Fit one target on features that an export has chosen. There are `rows` for the whole pool."""
        raise NotImplementedError

    @abstractmethod
    def cost(self, cv: CrossValidation, trials: int) -> Cost:
        """The forecast for a study of so many trials."""
