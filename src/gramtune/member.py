"""What every member of an ensemble provides, and the batch of documents that it predicts."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.encoders.dense import DenseInputs
from gramtune.runtime.arrays import Array
from gramtune.runtime.dense import RawInputs
from gramtune.runtime.features import Ngram
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.steps import MemberOutput
from gramtune.tasks.base import Task

NO_CLASS = -1

OutputCodes = dict[str, Array]
"""For each target, the (outputs,) class code that each output scores, or `NO_CLASS`. A number has the code 0."""
_Result = TypeVar("_Result")


class PredictBatch:
    """New documents, with the work on them that several members can share.

    Attributes:
        unfamiliar: the mask of the documents whose n-grams a linear member leaves out.
    """

    def __init__(self, corpus: Corpus, unfamiliar: Array | None = None) -> None:
        self.corpus = corpus
        self.unfamiliar = np.zeros(len(corpus), bool) if unfamiliar is None else unfamiliar
        self._dense: dict[DenseInputs, RawInputs] = {}
        self._shared: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    def dense(self, inputs: DenseInputs) -> RawInputs:
        """The documents' dense inputs. Only members that are not `thread_safe` may ask for them."""
        if inputs not in self._dense:
            self._dense[inputs] = inputs.raw(self.corpus)
        return self._dense[inputs]

    def shared(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """The result of `compute`, which is called once for each key, whichever thread asks first."""
        with self._lock:
            if key not in self._shared:
                self._shared[key] = compute()
            result: _Result = self._shared[key]
        return result


class Terms(NamedTuple):
    """Features with their (features, outputs) weights or contributions, and the (outputs,) intercepts."""

    ngrams: list[Ngram]
    values: Array
    intercepts: Array
    codes: OutputCodes


class Member(ABC):
    """One fitted model.

    Attributes:
        thread_safe: whether several members may score one batch at the same time.
        holds_training_data: whether the member needs training texts, or n-grams that may come from a single text.
    """

    task: Task
    target: TuningTarget
    converged: bool = True
    thread_safe: bool = False
    holds_training_data: bool = True

    @property
    @abstractmethod
    def title(self) -> str:
        """What an explanation calls the member."""

    @property
    @abstractmethod
    def stop_words(self) -> Sequence[str] | None:
        """The member's stop words if it reads only words of two letters or more, and otherwise None."""

    @property
    @abstractmethod
    def dense_inputs(self) -> DenseInputs | None: ...

    @abstractmethod
    def output(self, batch: PredictBatch) -> MemberOutput:
        """The member's prediction. A document's output must not depend on the other documents of the batch."""

    def contributions(self, batch: PredictBatch) -> Terms | None:
        """What each feature of the batch's only document adds to each output, or None if the model cannot tell."""
        return None

    def strongest(self, top_n: int) -> Terms | None:
        """A superset of each output's `top_n` strongest n-grams, or None if the model cannot tell."""
        return None
