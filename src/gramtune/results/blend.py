"""The blend: diverse trials of several variants, weighted, calibrated and decided by their out-of-fold outputs.

Those outputs come from the members as they ship. So trials of linear variants are fitted on the common n-grams, and
usually add up to a single linear member.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gramtune.console import ProgressBar
from gramtune.data.corpus import Corpus
from gramtune.model.ensemble import Ensemble, WeightedMember
from gramtune.model.linear import linear_output
from gramtune.model.steps import OutputSteps, weighted_sum
from gramtune.results.compact import CompactFitter, LinearSpec, NgramLimits
from gramtune.results.exact import ExactFitter
from gramtune.results.recipe import ChosenTrial, Models, Recipe, Result, with_calibration, with_decision_rules
from gramtune.results.weights import blend_weights, diverse_trials
from gramtune.search.variant_search import VariantSearch
from gramtune.tasks.base import Task, TuningTarget
from gramtune.tasks.calibration import Calibration
from gramtune.tasks.prediction import Prediction
from gramtune.variants.base import HasLinearForm, MemberSpec
from gramtune.variants.cross_validation import TrialResult
from gramtune.variants.member import MemberOutput


@dataclass(frozen=True)
class Blend(Result):
    """`targets` are the single targets that it predicts. Each gets its own weights."""

    targets: Sequence[str]
    limits: NgramLimits = field(default_factory=NgramLimits)

    def recipe(self, workers: int) -> Recipe:
        return BlendRecipe(self, workers)


class Candidate(NamedTuple):
    """A trial of the Optuna study named `study`, which the blend may use for `target`."""

    search: VariantSearch
    study: str
    trial: TrialResult
    target: str


_Weighted = Sequence[tuple[Candidate, float]]


class _LinearCandidates:
    """The candidates of linear variants that share a task."""

    def __init__(self, candidates: Sequence[Candidate], blend: Blend, workers: int) -> None:
        self.candidates, self._is_of_blends_task = candidates, candidates[0].search.cv.task == blend.main.cv.task
        self._fitter = CompactFitter(candidates[0].search.cv, self._specs(candidates), blend.limits, workers)

    def out_of_fold(self) -> list[MemberOutput]:
        return self._fitter.out_of_fold(self._specs(self.candidates))

    def adds_up(self) -> bool:
        """Between classes and numbers a member's scores are converted, so such members stay apart."""
        return self._is_of_blends_task

    def fit(self, chosen: _Weighted, training: Corpus, folded: Mapping[str, Calibration]) -> list[WeightedMember]:
        fit = self._fitter.fit(self._specs([candidate for candidate, _ in chosen]), len(training))
        if self.adds_up():
            member = fit.member([weight for _, weight in chosen], folded)
            return [WeightedMember(member, dict.fromkeys(member.target.targets, 1.0))]
        return [
            WeightedMember(fit.member([other == place for other in range(len(chosen))], {}), {candidate.target: weight})
            for place, (candidate, weight) in enumerate(chosen)
        ]

    @staticmethod
    def _specs(candidates: Sequence[Candidate]) -> list[LinearSpec]:
        return [
            LinearSpec(search.variant, target, trial.params)
            for search, _, trial, target in candidates
            if isinstance(search.variant, HasLinearForm)
        ]


class _ExactCandidates:
    """The candidates of one variant that has no linear form."""

    def __init__(self, candidates: Sequence[Candidate], blend: Blend, workers: int) -> None:
        self.candidates = candidates
        self._fitter = ExactFitter(candidates[0].search, self._specs(candidates), workers)

    def out_of_fold(self) -> list[MemberOutput]:
        return self._fitter.out_of_fold(self._specs(self.candidates))

    def adds_up(self) -> bool:
        return False

    def fit(self, chosen: _Weighted, training: Corpus, folded: Mapping[str, Calibration]) -> list[WeightedMember]:
        specs = self._specs([candidate for candidate, _ in chosen])
        members = zip(self._fitter.fit(specs, self._fitter.train_set(training)), chosen, strict=True)
        return [WeightedMember(member, {candidate.target: weight}) for member, (candidate, weight) in members]

    @staticmethod
    def _specs(candidates: Sequence[Candidate]) -> list[MemberSpec]:
        return [MemberSpec(TuningTarget((candidate.target,)), candidate.trial.params) for candidate in candidates]


_Group = _LinearCandidates | _ExactCandidates


class BlendRecipe(Recipe):
    def __init__(self, blend: Blend, workers: int) -> None:
        self._task = task = blend.main.cv.task
        data = next(search.cv.data for search in blend.searches if search.cv.task == task)
        scored = [
            (group, candidate, output)
            for group in _groups(blend, workers)
            for candidate, output in zip(group.candidates, group.out_of_fold(), strict=True)
        ]
        with ProgressBar(f"Weighting the {blend.name}", 1):
            chosen = []
            for name in blend.targets:
                entries = [entry for entry in scored if entry[1].target == name]
                scores = [output.linear_scores(name, task) for *_, output in entries]
                weights = blend_weights(scores, task.loss(data.validated, name)).tolist()
                chosen += [(weight, *entry) for weight, entry in zip(weights, entries, strict=True) if weight]
            chosen.sort(key=lambda entry: -entry[0])
            self._outputs = [(output, {candidate.target: weight}) for weight, _, candidate, output in chosen]
            steps = with_calibration(OutputSteps(), data, self._outputs)
            self._steps = with_decision_rules(steps, data, self._outputs, blend.main.cv.metric)

        self._chosen = defaultdict[_Group, list[tuple[Candidate, float]]](list)
        trials: dict[tuple[str, int], ChosenTrial] = {}
        for weight, group, candidate, _ in chosen:
            self._chosen[group].append((candidate, weight))
            _, study, trial, name = candidate
            known = trials.get((study, trial.slot), ChosenTrial(study, trial, {}))
            trials[study, trial.slot] = known._replace(weights={**known.weights, name: weight})
        self.trials = list(trials.values())

        # A single linear member takes the calibration into its weights, so its scores are logits or final numbers.
        self._folded: dict[str, Calibration] = {}
        if all(group.adds_up() for group in self._chosen):
            self._folded = {name: one for name, one in self._steps.calibrations.items() if one}
            self._steps = replace(self._steps, calibrations=dict.fromkeys(self._folded))

    def out_of_fold(self) -> Prediction:
        if not self._folded:
            return self._steps.apply(self._task, self._outputs)
        totals = weighted_sum(self._task, self._outputs)
        output = linear_output(self._task, {name: self._folded[name].linear(totals[name]) for name in totals})
        return self._steps.apply(self._task, [(output, dict.fromkeys(totals, 1.0))])

    def fit(self, training: Corpus, unlabelled: Corpus | None) -> Models:
        members = [one for group, chosen in self._chosen.items() for one in group.fit(chosen, training, self._folded)]
        return Models(Ensemble(self._task, members, self._steps))


def _groups(blend: Blend, workers: int) -> Iterator[_Group]:
    linear, exact = defaultdict[type[Task], list[Candidate]](list), defaultdict[str, list[Candidate]](list)
    for candidate in _candidates(blend):
        if isinstance(candidate.search.variant, HasLinearForm):
            linear[type(candidate.search.cv.task)].append(candidate)
        else:
            exact[candidate.search.variant.name].append(candidate)
    yield from (_LinearCandidates(candidates, blend, workers) for candidates in linear.values())
    yield from (_ExactCandidates(candidates, blend, workers) for candidates in exact.values())


def _candidates(blend: Blend) -> Iterator[Candidate]:
    for selection in blend.selections:
        search = selection.search
        for target, record in selection.records.items():
            # The trials that were tuned for one part of a sum are fitted for the sum itself.
            names = [name for name in blend.targets if name in target.targets] or blend.targets
            for trial in diverse_trials(record.trials, search.cv.space, record.direction):
                yield from (Candidate(search, record.name, trial, name) for name in names)
