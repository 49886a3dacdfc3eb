"""The one predictor: weighted members, and the steps that turn their scores into predictions."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from gramtune.data.batches import corpus_batches
from gramtune.data.corpus import Corpus
from gramtune.member import Member, PredictBatch
from gramtune.model.linear import LinearMember
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import MemberOutput, OutputSteps, Weights
from gramtune.tasks.base import Task


class WeightedMember(NamedTuple):
    member: Member
    weights: Weights


@dataclass(frozen=True)
class Ensemble:
    """The members may be of any kind, and come best first. A compact model has one `LinearMember`."""

    task: Task
    members: Sequence[WeightedMember]
    steps: OutputSteps

    @property
    def calibrated(self) -> bool:
        return bool(self.steps.calibrations)

    @property
    def is_compact(self) -> bool:
        return len(self.members) == 1 and isinstance(self.members[0].member, LinearMember)

    @property
    def holds_training_data(self) -> bool:
        return any(member.holds_training_data for member, _ in self.members)

    @property
    def reads_dense_inputs(self) -> bool:
        return any(member.dense_inputs for member, _ in self.members)

    @property
    def has_subword_weights(self) -> bool:
        """Whether a linear member has learnt from word vectors."""
        return any(isinstance(member, LinearMember) and member.subword_part for member, _ in self.members)

    @property
    def stop_words(self) -> Sequence[str] | None:
        """The first member's stop words if every member reads only words, and otherwise None."""
        stop_words = [member.stop_words for member, _ in self.members]
        return None if None in stop_words else stop_words[0]

    def batch(self, corpus: Corpus) -> PredictBatch:
        return PredictBatch(corpus, self.steps.unfamiliar(corpus.texts))

    def deciding_as(self, steps: OutputSteps) -> "Ensemble":
        """The same scores and probabilities, with the decision rules and the promises of `steps`."""
        return replace(self, steps=replace(self.steps, decisions=steps.decisions, promises=steps.promises))

    def predict(self, corpus: Corpus) -> Prediction:
        """No document's prediction depends on the other documents, or on where the batches end."""
        # Matching n-grams with those of the training texts takes memory, which batches keep in bounds.
        parts = corpus_batches(corpus) if self.holds_training_data else [corpus]
        predictions = []
        for part in parts:
            batch = self.batch(part)
            predictions.append(self.combine([member.output(batch) for member, _ in self.members], batch))
        return Prediction.concatenate(predictions)

    def member_outputs(self, corpus: Corpus, threads: int, on_batch: Callable[[int], None]) -> list[MemberOutput]:
        """Each member's output for the whole corpus. `on_batch` is told how many more documents are done."""
        outputs_by_batch = []
        with ThreadPoolExecutor(threads) as pool:
            for part in corpus_batches(corpus):
                outputs_by_batch.append(self._outputs_in_threads(self.batch(part), pool))
                on_batch(len(part))
        outputs = []
        for of_member in zip(*outputs_by_batch, strict=True):
            prediction = Prediction.concatenate([output.prediction for output in of_member])
            outputs.append(of_member[0]._replace(prediction=prediction))
        return outputs

    def combine(self, outputs: Sequence[MemberOutput], batch: PredictBatch) -> Prediction:
        """The prediction of the batch from one output of each member."""
        weights = [weights for _, weights in self.members]
        prediction = self.steps.apply(self.task, list(zip(outputs, weights, strict=True)))
        return self.steps.with_unfamiliar(self.task, prediction, batch.unfamiliar, self.reads_dense_inputs)

    def _outputs_in_threads(self, batch: PredictBatch, pool: ThreadPoolExecutor) -> list[MemberOutput]:
        """The members that are not thread-safe work in this thread, while the others work in the pool."""
        futures = {member: pool.submit(member.output, batch) for member, _ in self.members if member.thread_safe}
        outputs = []
        for member, _ in self.members:
            outputs.append(futures[member].result() if member in futures else member.output(batch))
        return outputs
