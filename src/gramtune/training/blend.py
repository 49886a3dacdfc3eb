"""The blend: diverse trials of several variants, weighted, calibrated and decided by their out-of-fold outputs.

Trials of linear variants are fitted on the n-grams of the model that ships, and usually add up to one linear member.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gramtune.console import ProgressBar
from gramtune.data.corpus import Corpus
from gramtune.model.ensemble import Ensemble
from gramtune.runtime.arrays import Array
from gramtune.runtime.calibration import Calibration
from gramtune.runtime.linear import linear_output
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import MemberOutput, OutputSteps, weighted_sum
from gramtune.tasks.splitting import StudyData
from gramtune.training.candidates import CANDIDATES_PER_STUDY, Candidate, choose_candidates
from gramtune.training.familiarity import with_familiarity
from gramtune.training.members import CandidateGroup, group_candidates
from gramtune.training.recipe import ChosenTrial, Models, Recipe, Result, with_calibration, with_decision_rules
from gramtune.training.require import cross_fitted, meet
from gramtune.training.weights import blend_weights, even_weights
from gramtune.variants.compact.fitter import CompactFitters


@dataclass(frozen=True)
class Blend(Result):
    """The result that draws on all variants.

    Attributes:
        targets: the single targets that it predicts. Each gets its own weights.
        fitters: fit its linear candidates under the study's limits on n-grams, and find the out-of-fold outputs that
            their trials cached.
    """

    targets: Sequence[str]
    fitters: CompactFitters
    candidates_per_study: int = CANDIDATES_PER_STUDY

    def recipe(self, workers: int) -> Recipe:
        return BlendRecipe(self, self.scored_candidates(workers), workers)

    def scored_candidates(self, workers: int) -> list["ScoredCandidate"]:
        candidates = list(choose_candidates(self.selections, self.targets, self.candidates_per_study))
        scored = []
        for group in group_candidates(candidates, self.main.cv.task, self.fitters, workers):
            for place, output in enumerate(group.out_of_fold()):
                scored.append(ScoredCandidate(group, place, output))
        return scored


class ScoredCandidate(NamedTuple):
    """The candidate at one `place` of a group, with its out-of-fold output and its weight in the blend."""

    group: CandidateGroup
    place: int
    output: MemberOutput
    weight: float = 0.0

    @property
    def candidate(self) -> Candidate:
        return self.group.candidates[self.place]


class BlendRecipe(Recipe):
    """The candidates' weights and the output steps.

    Args:
        evenly: whether all candidates get an equal say, whatever they add.
        data: has the validated documents of the candidates' outputs, if those are not all of the study's.
    """

    def __init__(
        self,
        blend: Blend,
        scored: Sequence[ScoredCandidate],
        workers: int,
        evenly: bool = False,
        data: StudyData | None = None,
    ) -> None:
        self._blend = blend
        self._scored = scored
        self._workers = workers
        self._task = blend.main.cv.task
        data = data or next(search.cv.data for search in blend.searches if search.cv.task == self._task)
        self._data = data

        weigh = even_weights if evenly else blend_weights
        chosen = []
        scores = {}
        with ProgressBar(f"Weighting the {blend.name}", 1):
            for name in blend.targets:
                entries = [entry for entry in scored if entry.candidate.target == name]
                scores[name] = [entry.output.linear_scores(name, self._task) for entry in entries]
                for entry, weight in zip(entries, weigh(scores[name], data.loss(name)).tolist(), strict=True):
                    if weight:
                        chosen.append(entry._replace(weight=weight))
            self._chosen = sorted(chosen, key=lambda entry: -entry.weight)
            self._outputs = [(entry.output, {entry.candidate.target: entry.weight}) for entry in self._chosen]
            calibrated = with_calibration(OutputSteps(), data, self._outputs)
            steps = with_decision_rules(calibrated, data, self._outputs, blend.main.cv.metric)
        if blend.require:
            apart = steps
            if len(self._task.targets) > 1:
                apart = with_decision_rules(calibrated, data, self._outputs, blend.main.cv.metric, apart=True)
            self.required = meet(blend.require, apart, data, cross_fitted(data, scores, workers), usual_steps=steps)
            steps = self.required.steps

        # A single linear member takes the calibration into its weights, so its scores are logits or final numbers.
        groups = list(dict.fromkeys(entry.group for entry in self._chosen))
        self._absorbed: dict[str, Calibration] = {}
        if len(groups) == 1 and groups[0].adds_up:
            self._absorbed = {name: calibration for name, calibration in steps.calibrations.items() if calibration}
            steps = replace(steps, calibrations=dict.fromkeys(self._absorbed))
        self._steps = steps
        self.trials = _chosen_trials(self._chosen)
        self.warnings = [warning for group in groups for warning in group.warnings()]

    def alternatives(self) -> Sequence[Recipe]:
        """The best trial of each Optuna study, weighted evenly.

        The fitted weights suit texts like the training texts. On others, variants that err differently may do better.
        """
        best: dict[tuple[str, str], ScoredCandidate] = {}
        for entry in self._scored:
            best.setdefault((entry.candidate.study, entry.candidate.target), entry)
        if len(best) == len(self._blend.targets):
            return []
        return [BlendRecipe(self._blend, list(best.values()), self._workers, evenly=True)]

    def without(self, held_out: Array) -> "BlendRecipe":
        """The same candidates, weighted and calibrated without the tuning documents that the mask marks."""
        is_kept = ~held_out[self._data.folds >= 0]
        scored = []
        for entry in self._scored:
            output = entry.output._replace(prediction=entry.output.prediction.take(is_kept))
            scored.append(entry._replace(output=output))
        return BlendRecipe(self._blend, scored, self._workers, data=self._data.take(~held_out))

    def out_of_fold(self) -> Prediction:
        if not self._absorbed:
            return self._steps.apply(self._task, self._outputs)
        totals = weighted_sum(self._task, self._outputs)
        output = linear_output(self._task, {name: self._absorbed[name].linear(totals[name]) for name in totals})
        return self._steps.apply(self._task, [(output, dict.fromkeys(totals, 1.0))])

    def fit(self, training: Corpus, unlabelled: Corpus | None) -> Models:
        weights_by_group = defaultdict[CandidateGroup, dict[int, float]](dict)
        for entry in self._chosen:
            weights_by_group[entry.group][entry.place] = entry.weight
        members = []
        for group, weights in weights_by_group.items():
            members += group.fit(weights, training, self._absorbed)
        return Models(with_familiarity(Ensemble(self._task, members, self._steps), training))


def _chosen_trials(chosen: Sequence[ScoredCandidate]) -> list[ChosenTrial]:
    """Each trial once, with its weights by target."""
    trials: dict[tuple[str, int], ChosenTrial] = {}
    for entry in chosen:
        _, study, trial, target = entry.candidate
        known = trials.get((study, trial.slot), ChosenTrial(study, trial, {}))
        trials[study, trial.slot] = known._replace(weights={**known.weights, target: entry.weight})
    return list(trials.values())
