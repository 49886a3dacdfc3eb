"""The one predictor: weighted members, and the steps that turn their scores into predictions."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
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
    def stop_words(self) -> Sequence[str] | None:
        """As for a member, if it holds for all."""
        stop_words = [member.stop_words for member, _ in self.members]
        return None if None in stop_words else stop_words[0]

    def predict(self, corpus: Corpus) -> Prediction:
        """No document's prediction depends on the other documents, or on where the batches end."""
        # Matching n-grams with those of the training texts takes memory, which batches keep in bounds.
        parts = corpus_batches(corpus) if self.holds_training_data else [corpus]
        outputs = ([member.output(batch) for member, _ in self.members] for batch in map(PredictBatch, parts))
        return Prediction.concatenate(list(map(self.combine, outputs)))

    def member_outputs(self, corpus: Corpus, threads: int, on_batch: Callable[[int], None]) -> list[MemberOutput]:
        """Each member's output for the whole corpus. `on_batch` is told how many more documents are done."""
        members = [member for member, _ in self.members]
        batches = []
        with ThreadPoolExecutor(threads) as pool:
            for batch in map(PredictBatch, corpus_batches(corpus)):
                started = {member: pool.submit(member.output, batch) for member in members if member.thread_safe}
                batches.append([started[one].result() if one in started else one.output(batch) for one in members])
                on_batch(len(batch.corpus))
        return [
            parts[0]._replace(prediction=Prediction.concatenate([part.prediction for part in parts]))
            for parts in zip(*batches, strict=True)
        ]

    def combine(self, outputs: Sequence[MemberOutput]) -> Prediction:
        return self.steps.apply(self.task, list(zip(outputs, (weights for _, weights in self.members), strict=True)))
