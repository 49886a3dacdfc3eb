"""A copy of a study in memory, on which Optuna's samplers and pruners work.

It holds only the trials that lie inside the space, so no foreign trial misleads a sampler, and a draw reads
nothing from the database.
"""

from collections.abc import Hashable, Sequence
from itertools import count

import optuna
from optuna.pruners import BasePruner, NopPruner
from optuna.samplers import BaseSampler
from optuna.storages import InMemoryStorage
from optuna.trial import TrialState, create_trial

from gramtune.runtime.errors import InputError
from gramtune.search.attempt import Attempt, intermediate_values
from gramtune.search.sampling import Selector, distributions, suggested
from gramtune.search.storage.database import optuna_quiet
from gramtune.search.storage.trials import StudyTrials
from gramtune.studyfile.space import Params, is_inside

_DRAWS_PER_SLOT = 5


class _EndlessStudy(optuna.Study):
    def stop(self) -> None:
        """Do nothing. A grid sampler calls this when it has no point left, but only the budget ends a search."""


class InMemoryStudy:
    def __init__(self, trials: StudyTrials, pruner: BasePruner | None) -> None:
        self._trials = trials
        self._space = trials.space
        self._distributions = distributions(trials.space)
        self._storage = InMemoryStorage()
        direction = optuna.study.StudyDirection[trials.study.direction.upper()]
        with optuna_quiet():
            self._study_id = self._storage.create_new_study([direction], trials.study.name)
        self._study = _EndlessStudy(trials.study.name, self._storage, pruner=pruner or NopPruner())
        self._running: dict[int, int] = {}  # by slot, the id that each unfinished trial has in this copy
        self._seen: set[Hashable] = set()
        self._finished_read = 0
        self._pruned_read = 0
        self._expected_repeats = 0  # how many repeated draws are forgiven, as a seeded sampler replays earlier runs
        self._catch_up()

    def is_new(self, params: Params) -> bool:
        return frozenset(params.items()) not in self._seen

    def ask(self, sampler: BaseSampler, slot: int, select: Selector | None) -> Params | None:
        """Parameters that no trial has had, or None if the sampler keeps repeating itself."""
        self._catch_up()
        self._study.sampler = sampler
        self._drop(slot)  # A transaction that is tried again asks again.
        for draws in count(1):
            with optuna_quiet():
                trial = self._study.ask()
                params = suggested(trial, self._space, select)
            self._running[slot] = self._storage.get_trial_id_from_study_id_trial_number(self._study_id, trial.number)
            if not is_inside(self._space, params):
                raise InputError(f"The sampler drew {trial.params}, which lies outside the study's `[space]`.")
            if self.is_new(params):
                return params
            self._drop(slot)
            if draws >= _DRAWS_PER_SLOT:
                if not self._expected_repeats:
                    break
                self._expected_repeats -= 1
        return None

    def should_prune(self, attempt: Attempt) -> bool:
        self._catch_up()
        if not attempt.fold_scores or attempt.slot in self._trials.ended:
            return False
        trial_id = self._report(attempt.slot, attempt.params, attempt.fold_scores)
        before = dict(self._storage.get_trial_system_attrs(trial_id))
        prunes = self._study.pruner.prune(self._study, self._storage.get_trial(trial_id))
        notes = self._storage.get_trial_system_attrs(trial_id)
        attempt.pruner_notes |= {key: value for key, value in notes.items() if before.get(key) != value}
        return bool(prunes)

    def _catch_up(self) -> None:
        """Copy the trials that have started or ended since the last call."""
        trials = self._trials
        ended = [(trial, TrialState.COMPLETE) for trial in trials.finished[self._finished_read :]]
        ended += [(trial, TrialState.PRUNED) for trial in trials.pruned[self._pruned_read :]]
        self._finished_read = len(trials.finished)
        self._pruned_read = len(trials.pruned)
        # Hyperband picks a trial's bracket by its number, so they are numbered as in the run that made them.
        ended.sort(key=lambda pair: _creation_order(pair[0].slot))
        for trial, state in ended:
            if is_inside(self._space, trial.params):
                trial_id = self._report(trial.slot, trial.params, trial.fold_scores)
                for key, value in trials.pruner_notes.get(trial.slot, {}).items():
                    self._storage.set_trial_system_attr(trial_id, key, value)
                number = self._storage.get_trial_number_from_id(trial_id)
                self._study.tell(number, trial.score if state is TrialState.COMPLETE else None, state)
                self._seen.add(frozenset(trial.params.items()))
                del self._running[trial.slot]
        for slot, stored in trials.open.items():
            params = trials.params(stored)
            if is_inside(self._space, params):
                self._report(slot, params, [])
                self._seen.add(frozenset(params.items()))
        for slot in self._running.keys() & trials.ended:
            self._drop(slot)

    def _report(self, slot: int, params: Params, fold_scores: Sequence[float]) -> int:
        """Make sure that the slot has a running trial with these parameters and scores, and return its id."""
        used = {name: part for name, part in self._distributions.items() if name in params}
        searched = {name: params[name] for name in used}
        if slot not in self._running or self._storage.get_trial_params(self._running[slot]) != searched:
            self._drop(slot)
            trial = create_trial(state=TrialState.RUNNING, params=searched, distributions=used)
            self._running[slot] = self._storage.create_new_trial(self._study_id, trial)
            # If a seeded sampler drew this trial in an earlier run or another worker, it will draw it here too.
            self._expected_repeats += 1
        for fold, value in intermediate_values(fold_scores, self._study.pruner).items():
            self._storage.set_trial_intermediate_value(self._running[slot], fold, value)
        return self._running[slot]

    def _drop(self, slot: int) -> None:
        if slot in self._running:
            self._storage.set_trial_state_values(self._running.pop(slot), TrialState.FAIL)


def _creation_order(slot: int) -> tuple[bool, int]:
    """A sort key that puts the added trials' slots -1, -2, ... before the budget's slots 0, 1, ..."""
    return slot >= 0, abs(slot)
