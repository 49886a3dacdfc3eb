"""The blend: diverse trials of several variants, weighted, calibrated and decided by their out-of-fold outputs.

Those outputs come from the members as they ship. So trials of linear variants are fitted on the common n-grams, and
usually add up to a single linear member.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from gramtune.console import ProgressBar
from gramtune.data.corpus import Corpus
from gramtune.model.ensemble import Ensemble, WeightedMember
from gramtune.runtime.calibration import Calibration
from gramtune.runtime.labels import TuningTarget
from gramtune.runtime.linear import linear_output
from gramtune.runtime.prediction import Prediction
from gramtune.runtime.steps import MemberOutput, OutputSteps, weighted_sum
from gramtune.search.definition import VariantSearch
from gramtune.training.compact import CompactFitter, LinearSpec, NgramLimits
from gramtune.training.exact import ExactFitter
from gramtune.training.recipe import ChosenTrial, Models, Recipe, Result, with_calibration, with_decision_rules
from gramtune.training.require import cross_fitted, meet
from gramtune.training.weights import CANDIDATES_PER_STUDY, blend_weights, diverse_trials, even_weights
from gramtune.variants.base import HasLinearForm, MemberSpec
from gramtune.variants.cross_validation import TrialResult


@dataclass(frozen=True)
class Blend(Result):
    """`targets` are the single targets that it predicts. Each gets its own weights."""

    targets: Sequence[str]
    limits: NgramLimits = field(default_factory=NgramLimits)
    candidates_per_study: int = CANDIDATES_PER_STUDY

    def recipe(self, workers: int) -> Recipe:
        return BlendRecipe(self, list(_scored_candidates(self, workers)), workers)


class Candidate(NamedTuple):
    """A trial of the Optuna study named `study`, which the blend may use for `target`."""

    search: VariantSearch
    study: str
    trial: TrialResult
    target: str

    @property
    def spec(self) -> MemberSpec:
        return MemberSpec(TuningTarget((self.target,)), self.trial.params)


_Fitter = CompactFitter | ExactFitter
_Scored = tuple[_Fitter, Candidate, MemberOutput]


class BlendRecipe(Recipe):
    """With `evenly`, the best trial of each variant gets an equal say, whatever it adds out of fold."""

    def __init__(self, blend: Blend, scored: Sequence[_Scored], workers: int, evenly: bool = False) -> None:
        self._arguments = blend, scored, workers
        self._task = task = blend.main.cv.task
        data = next(search.cv.data for search in blend.searches if search.cv.task == task)
        weigh = even_weights if evenly else blend_weights
        with ProgressBar(f"Weighting the {blend.name}", 1):
            chosen = []
            scores = {}
            for name in blend.targets:
                entries = [entry for entry in scored if entry[1].target == name]
                scores[name] = [output.linear_scores(name, task) for *_, output in entries]
                weights = weigh(scores[name], data.loss(name)).tolist()
                chosen += [(weight, *entry) for weight, entry in zip(weights, entries, strict=True) if weight]
            chosen.sort(key=lambda entry: -entry[0])
            self._outputs = [(output, {candidate.target: weight}) for weight, _, candidate, output in chosen]
            steps = with_calibration(OutputSteps(), data, self._outputs)
            self._steps = with_decision_rules(steps, data, self._outputs, blend.main.cv.metric, bool(blend.require))
        if blend.require:
            self.required = meet(blend.require, self._steps, data, cross_fitted(data, scores, workers))
            self._steps = self.required.steps

        self._chosen = defaultdict[_Fitter, list[tuple[Candidate, float]]](list)
        trials: dict[tuple[str, int], ChosenTrial] = {}
        for weight, fitter, candidate, _ in chosen:
            self._chosen[fitter].append((candidate, weight))
            _, study, trial, name = candidate
            known = trials.get((study, trial.slot), ChosenTrial(study, trial, {}))
            trials[study, trial.slot] = known._replace(weights={**known.weights, name: weight})
        self.trials = list(trials.values())

        # A single linear member takes the calibration into its weights, so its scores are logits or final numbers.
        self._folded: dict[str, Calibration] = {}
        if all(isinstance(fitter, CompactFitter) and fitter.task == task for fitter in self._chosen):
            self._folded = {name: one for name, one in self._steps.calibrations.items() if one}
            self._steps = replace(self._steps, calibrations=dict.fromkeys(self._folded))

    def alternatives(self) -> Sequence[Recipe]:
        """The weights suit texts like the training texts. On others, variants that err differently may do better."""
        blend, scored, workers = self._arguments
        best = {(entry[1].study, entry[1].target): entry for entry in reversed(scored)}
        if len(best) == len(blend.targets):
            return []
        return [BlendRecipe(blend, list(best.values())[::-1], workers, evenly=True)]

    def out_of_fold(self) -> Prediction:
        if not self._folded:
            return self._steps.apply(self._task, self._outputs)
        totals = weighted_sum(self._task, self._outputs)
        output = linear_output(self._task, {name: self._folded[name].linear(totals[name]) for name in totals})
        return self._steps.apply(self._task, [(output, dict.fromkeys(totals, 1.0))])

    def fit(self, training: Corpus, unlabelled: Corpus | None) -> Models:
        members = []
        for fitter, chosen in self._chosen.items():
            weights = [{candidate.target: weight} for candidate, weight in chosen]
            if isinstance(fitter, ExactFitter):
                fitted = fitter.fit([candidate.spec for candidate, _ in chosen], fitter.train_set(training))
                members += list(map(WeightedMember, fitted, weights))
                continue
            fit = fitter.fit([_linear_spec(candidate) for candidate, _ in chosen], training)
            if fitter.task == self._task:
                member = fit.member([weight for _, weight in chosen], self._folded)
                members.append(WeightedMember(member, dict.fromkeys(member.target.targets, 1.0)))
            else:  # Between classes and numbers each one's scores are converted, so they cannot be added up first.
                members += list(map(WeightedMember, (fit.member(one, {}) for one in np.eye(len(chosen))), weights))
        return Models(Ensemble(self._task, members, self._steps))


def _scored_candidates(blend: Blend, workers: int) -> Iterator[_Scored]:
    """Each with its fitter and its out-of-fold output. The linear variants of one task share a fitter."""
    groups = defaultdict[object, list[Candidate]](list)
    for candidate in _candidates(blend):
        variant = candidate.search.variant
        task = candidate.search.cv.task
        groups[type(task) if isinstance(variant, HasLinearForm) else variant].append(candidate)
    for candidates in groups.values():
        search = candidates[0].search
        if isinstance(search.variant, HasLinearForm):
            compact = CompactFitter(search.cv, specs := list(map(_linear_spec, candidates)), blend.limits, workers)
            yield from zip(repeat(compact), candidates, compact.out_of_fold(specs))
        else:
            exact = ExactFitter(search, members := [candidate.spec for candidate in candidates], workers)
            yield from zip(repeat(exact), candidates, exact.out_of_fold(members))


def _linear_spec(candidate: Candidate) -> LinearSpec:
    assert isinstance(candidate.search.variant, HasLinearForm)
    return LinearSpec(candidate.search.variant, candidate.target, candidate.trial.params)


def _candidates(blend: Blend) -> Iterator[Candidate]:
    for selection in blend.selections:
        search = selection.search
        for target, record in selection.records.items():
            # The trials that were tuned for one part of a sum are fitted for the sum itself.
            names = [name for name in blend.targets if name in target.targets] or blend.targets
            for trial in diverse_trials(record.trials, search.cv.space, record.direction)[: blend.candidates_per_study]:
                yield from (Candidate(search, record.name, trial, name) for name in names)
