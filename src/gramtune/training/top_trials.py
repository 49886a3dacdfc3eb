"""The papers' ensemble: the mean or the vote of a variant's best trials, each fitted as an exact model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gramtune.data.corpus import Corpus
from gramtune.model.ensemble import Ensemble, WeightedMember
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import MemberOutput, OutputSteps, WeightedOutputs, weighted_sum
from gramtune.training.exact import ExactFitter
from gramtune.training.familiarity import with_familiarity
from gramtune.training.recipe import ChosenTrial, Models, Recipe, Result, with_calibration, with_decision_rules
from gramtune.training.require import cross_fitted, meet
from gramtune.variants.base import ExactMember, MemberSpec


@dataclass(frozen=True)
class TopTrials(Result):
    """The result of one variant. Each of its Optuna studies gives its `size` best trials."""

    size: int

    def recipe(self, workers: int) -> Recipe:
        return TopTrialsRecipe(self, workers)


class TopTrialsRecipe(Recipe):
    """The best trials with equal weights. Its `_best_places` are where each Optuna study's best stands in `trials`."""

    def __init__(self, result: TopTrials, workers: int) -> None:
        (selection,) = result.selections
        self._adapts = result.adapt is True
        self._cv = selection.search.cv
        self._specs = list[MemberSpec]()
        trials = list[ChosenTrial]()
        self._best_places = []
        for target, record in selection.records.items():
            best = record.best(result.size)
            self._best_places.append(len(trials))
            self._specs += [MemberSpec(target, trial.params) for trial in best]
            trials += [ChosenTrial(record.name, trial, dict.fromkeys(target.targets, 1 / len(best))) for trial in best]
        self.trials = trials
        self._fitter = ExactFitter(selection.search, self._specs, workers)
        if result.require:
            scores = {name: [total] for name, total in weighted_sum(self._cv.task, self._weighted_outputs).items()}
            unseen = cross_fitted(self._cv.data, scores, workers)
            self.required = meet(result.require, self._steps, self._cv.data, unseen, usual_steps=self._steps)

    def out_of_fold(self) -> Prediction:
        """The out-of-fold predictions of the best trial alone."""
        return self._steps_of_best.apply(self._cv.task, self._best_out_of_fold)

    def fit(self, training: Corpus, unlabelled: Corpus | None) -> Models:
        train = self._fitter.train_set(training, unlabelled if self._adapts else None)
        members = self._fitter.fit(self._specs, train)
        model = self._ensemble(members, training)
        if self._adapts and unlabelled:
            return Models(self._ensemble(self._fitter.adapt(members, train), training), model)
        return Models(model)

    def best_members_alone(self, outputs: Sequence[MemberOutput]) -> Prediction | None:
        if len(outputs) == len(self._best_places):
            return None
        return self._steps_of_best.apply(self._cv.task, _alone([outputs[place] for place in self._best_places]))

    def _ensemble(self, members: Sequence[ExactMember], training: Corpus) -> Ensemble:
        weighted = [WeightedMember(member, chosen.weights) for member, chosen in zip(members, self.trials, strict=True)]
        steps = self.required.steps if self.required else self._steps
        return with_familiarity(Ensemble(self._cv.task, weighted, steps), training)

    @cached_property
    def _steps(self) -> OutputSteps:
        """Members differ in the scale of their scores, so the calibration and thresholds need those of them all."""
        return self._fit_steps([] if self._cv.task.numeric else self._weighted_outputs)

    @property
    def _weighted_outputs(self) -> WeightedOutputs:
        return [(output, trial.weights) for output, trial in zip(self._outputs, self.trials, strict=True)]

    @cached_property
    def _steps_of_best(self) -> OutputSteps:
        if len(self.trials) == len(self._best_places):
            return self._steps
        return self._fit_steps(self._best_out_of_fold)

    @cached_property
    def _outputs(self) -> list[MemberOutput]:
        return self._fitter.out_of_fold(self._specs)

    @cached_property
    def _best_out_of_fold(self) -> WeightedOutputs:
        if self._cv.task.numeric:  # Numbers are not calibrated, so the other members need no such outputs.
            return _alone(self._fitter.out_of_fold([self._specs[place] for place in self._best_places]))
        return _alone([self._outputs[place] for place in self._best_places])

    def _fit_steps(self, outputs: WeightedOutputs) -> OutputSteps:
        data = self._cv.data
        task = self._cv.task
        steps = OutputSteps(task.combiner)
        if task.numeric:
            return replace(steps, decisions=task.fitting.fixed_rules(self._cv.metric))
        steps = with_calibration(steps, data, outputs)
        if task.multilabel:
            return with_decision_rules(steps, data, outputs, self._cv.metric)
        return steps


def _alone(outputs: Sequence[MemberOutput]) -> WeightedOutputs:
    """Each output with the whole weight of its targets."""
    return [(output, dict.fromkeys(output.target.targets, 1.0)) for output in outputs]
