"""An ensemble: weighted members, and the steps that turn their scores into predictions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gramtune.data.batches import corpus_batches
from gramtune.data.corpus import Corpus
from gramtune.model.combiners import COMBINERS, MemberOutput, Weights
from gramtune.tasks.base import Prediction, Task
from gramtune.tasks.calibration import Calibration
from gramtune.tasks.decisions import DecisionRule
from gramtune.variants.base import Member
from gramtune.variants.inputs import PredictBatch


class WeightedMember(NamedTuple):
    member: Member
    weights: Weights


@dataclass(frozen=True)
class OutputSteps:
    """Combine, calibrate, decide. A target with no decision rule keeps the combiner's or the likeliest value.

    Attributes:
        combiner: a name in `COMBINERS`.
        calibrations: by target; empty for a model that gives no probabilities.
    """

    combiner: str
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)
    decisions: Sequence[DecisionRule] = ()

    def apply(self, task: Task, outputs: Iterable[tuple[MemberOutput, Weights]]) -> Prediction:
        prediction, linear_scores = COMBINERS[self.combiner](task, outputs)
        for name, calibration in self.calibrations.items():
            if task.numeric:
                prediction.values[name] = calibration.linear(linear_scores[name])[:, 0]
                continue
            prediction.probabilities[name] = calibration.probabilities(linear_scores[name], task.kind)
            if self.combiner != "vote" and prediction.values[name].ndim == 1:
                prediction.values[name] = prediction.probabilities[name].argmax(axis=1)
        prediction = replace(prediction, values=task.with_derived_targets(prediction.values))
        for rule in self.decisions:
            prediction.values.update(rule.decide(prediction))
        return prediction


@dataclass(frozen=True)
class Ensemble:
    """The members may be of any variants, and come best first."""

    task: Task
    members: Sequence[WeightedMember]
    steps: OutputSteps

    @property
    def calibrated(self) -> bool:
        return bool(self.steps.calibrations)

    @property
    def reads_side_inputs(self) -> bool:
        return any(member.variant.reads_side_inputs for member, _ in self.members)

    @property
    def stop_words(self) -> Sequence[str] | None:
        """As for a variant, if it holds for every member."""
        stop_words = [member.variant.stop_words for member, _ in self.members]
        return None if None in stop_words else stop_words[0]

    def predict(self, corpus: Corpus) -> Prediction:
        """No document's prediction depends on the other documents, or on where the batches end."""
        return Prediction.concatenate([self._predict_batch(PredictBatch(part)) for part in corpus_batches(corpus)])

    def member_outputs(self, corpus: Corpus, threads: int, on_batch: Callable[[int], None]) -> list[MemberOutput]:
        """Each member's output for the whole corpus. `on_batch` is told how many more documents are done."""
        members, batches = [member for member, _ in self.members], []
        with ThreadPoolExecutor(threads) as pool:
            for batch in map(PredictBatch, corpus_batches(corpus)):
                started = {member: pool.submit(output_of, member, batch) for member in members if member.thread_safe}
                batches.append([started[one].result() if one in started else output_of(one, batch) for one in members])
                on_batch(len(batch.corpus))
        return [
            parts[0]._replace(prediction=Prediction.concatenate([part.prediction for part in parts]))
            for parts in zip(*batches, strict=True)
        ]

    def combine(self, outputs: Sequence[MemberOutput]) -> Prediction:
        """What `predict` gives, from the `member_outputs`."""
        return self.steps.apply(self.task, zip(outputs, (weights for _, weights in self.members), strict=True))

    def _predict_batch(self, batch: PredictBatch) -> Prediction:
        return self.steps.apply(self.task, ((output_of(member, batch), weights) for member, weights in self.members))


def output_of(member: Member, batch: PredictBatch) -> MemberOutput:
    scores = member.scores(batch)
    return MemberOutput(member.target, scores.kind, member.task, member.variant.predict(scores, member.task))
