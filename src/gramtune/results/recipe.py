"""A recipe says which trials make an ensemble and how they are combined. It can be fitted on any training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric
from gramtune.model.combiners import COMBINERS, MemberOutput, Weights
from gramtune.model.ensemble import Ensemble, OutputSteps, WeightedMember
from gramtune.results.exact import Refitter
from gramtune.tasks.base import Prediction, TargetKind, Task, TuningTarget
from gramtune.tasks.calibration import SmoothLoss
from gramtune.tasks.decisions import fit_decision_rules, rounding
from gramtune.tasks.regression import Regression
from gramtune.tasks.splitting import StudyData
from gramtune.variants.base import MemberSpec
from gramtune.variants.cross_validation import TrialResult, best_trials

Trials = Mapping[TuningTarget, Sequence[TrialResult]]
"""The finished trials of one variant."""


class RecipeMember(NamedTuple):
    """One member of a recipe."""

    variant: str
    target: TuningTarget
    trial: TrialResult
    weights: Weights

    @property
    def spec(self) -> MemberSpec:
        return MemberSpec(self.target, self.trial.params)


@dataclass(frozen=True)
class Recipe:
    """`out_of_fold` holds the predictions of the validated documents that the `steps` were fitted on, if any were."""

    task: Task
    members: Sequence[RecipeMember]
    steps: OutputSteps
    out_of_fold: Prediction | None = None

    def fit(self, refitters: Mapping[str, Refitter], rows: Array) -> Ensemble:
        """The ensemble of the tuning documents that the mask `rows` marks. `refitters` are by variant."""
        members = {}
        for variant in dict.fromkeys(member.variant for member in self.members):
            specs = [member.spec for member in self.members if member.variant == variant]
            members[variant] = iter(refitters[variant].fit(specs, rows))
        weighted = [WeightedMember(next(members[part.variant]), part.weights) for part in self.members]
        return Ensemble(self.task, weighted, self.steps)


def top_trials_recipe(refitter: Refitter, trials: Trials, size: int, calibrate: bool = True) -> Recipe:
    """The papers' ensemble: the mean or the vote of the `size` best trials of each tuning target.

    With `calibrate`, the best trials' out-of-fold scores stand in for the ensemble's, which would cost `size` times as
    much. They give a classifier its probabilities, and a multi-label one its thresholds.
    """
    cv, task = refitter.cv, refitter.cv.task
    members = [
        RecipeMember(refitter.variant.name, target, trial, dict.fromkeys(target.targets, 1 / len(best)))
        for target, finished in trials.items()
        for best in [best_trials(finished, cv.metric.direction, size)]
        for trial in best
    ]
    steps = OutputSteps("vote" if task.kind is TargetKind.CLASS else "sum")
    if isinstance(task, Regression) and cv.metric.name == "qwk":
        steps = replace(steps, decisions=[rounding(task, target.name) for target in task.report_targets])
    if not calibrate:
        return Recipe(task, members, steps)

    specs = [next(part.spec for part in members if part.target == target) for target in trials]
    out_of_fold = refitter.out_of_fold(specs, fitted_next=[member.spec for member in members])
    outputs = [(output, dict.fromkeys(output.target.targets, 1.0)) for output in out_of_fold]
    if not task.numeric:
        steps = with_calibration(steps, task, cv.data.validated, outputs)
    if task.kind is TargetKind.LABEL_SET:
        steps = with_decision_rules(steps, cv.data, outputs, cv.metric)
    return Recipe(task, members, steps, steps.apply(task, outputs))


def with_calibration(
    steps: OutputSteps, task: Task, corpus: Corpus, outputs: Sequence[tuple[MemberOutput, Weights]]
) -> OutputSteps:
    """Fit each target's calibration on the members' out-of-fold `outputs` for `corpus`."""
    linear_scores = COMBINERS[steps.combiner](task, outputs).linear_scores
    calibrations = {
        name: SmoothLoss.of(task, corpus, name).calibration(scores, mix_classes=True)
        for name, scores in linear_scores.items()
    }
    return replace(steps, calibrations=calibrations)


def with_decision_rules(
    steps: OutputSteps, data: StudyData, outputs: Sequence[tuple[MemberOutput, Weights]], metric: Metric
) -> OutputSteps:
    calibrated = steps.apply(data.task, outputs)
    return replace(
        steps, decisions=fit_decision_rules(data.task, metric, data.validated, calibrated, data.fold_training)
    )


def best_members_alone(ensemble: Ensemble, outputs: Sequence[MemberOutput]) -> Prediction:
    """The prediction of each tuning target's first member, of an ensemble that `top_trials_recipe` chose."""
    best = {output.target: output for output in reversed(outputs)}
    weighted = [(output, dict.fromkeys(output.target.targets, 1.0)) for output in reversed(best.values())]
    return ensemble.steps.apply(ensemble.task, weighted)
