"""The slots of one study. Each has at most one Optuna trial, and ends exactly once.

free ──claim──▶ RUNNING ──▶ COMPLETE, PRUNED or FAIL
  │              ▲   │ handed back, or lost
  │              └ WAITING
  └──────── a trial that a race rules out is added as PRUNED

An enqueued trial waits without a slot, and takes the lowest empty one when it is claimed.
"""

import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, count, islice
from typing import Any, TypeVar

from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import Connection

from gramtune.console import notice
from gramtune.errors import GramtuneError, InputError, warn
from gramtune.search.attempt import Attempt, intermediate_values
from gramtune.search.queue.enqueueing import in_space
from gramtune.search.sampling import distributions
from gramtune.search.storage import queries
from gramtune.search.storage.batches import (
    add_params,
    add_trials,
    finish_trials,
    lock_unfinished,
    record_heartbeats,
    set_attributes,
)
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy, StoredTrial
from gramtune.search.storage.trials import StudyTrials
from gramtune.search.strategy.planner import ENQUEUED, Strategy, TrialPlanner

MOST_RERUNS = 3
_FRESH_ATTRIBUTES = {"all_params": None, "problem_digest": None, "failure": None, "converged": True, "crashes": 0}
_Result = TypeVar("_Result")


class TrialQueue:
    """One worker's view of slots 0..`budget` − 1, brought up to date whenever it has recorded some."""

    def __init__(self, database: Database, study: StoredStudy, budget: int, strategy: Strategy | None = None) -> None:
        self.study = study
        self.budget = budget
        self.trials = StudyTrials(study)
        self.worker = f"{socket.gethostname()}:{os.getpid()}"
        self._database = database
        self._distributions = distributions(study.space)
        self._first_unended = 0
        database.read(self._refresh)
        self.planner = TrialPlanner(strategy or Strategy(), self.trials)

    @property
    def done(self) -> bool:
        return self._first_unended >= self.budget and not self.trials.enqueued

    @property
    def has_work(self) -> bool:
        return bool(self.trials.enqueued) or next(self._free(), None) is not None

    def unended(self) -> Iterator[int]:
        """Lowest first, so that an interrupted study is a fair sample of the space, unless it is raced."""
        return (slot for slot in range(self._first_unended, self.budget) if slot not in self.trials.ended)

    def claim(self, most: int = 1) -> list[Attempt]:
        """Take free slots. Only where no draw and no order depends on a score can there be more than one."""
        in_any_order = self.planner.can_batch and not (self.trials.enqueued or self._handed_back())
        if in_any_order and (batch := self._database.write(partial(self._claim_batch, most=most), self.study.id)):
            return batch
        attempt = self._claim_one()
        if not attempt or attempt.origin == ENQUEUED:
            # Otherwise `done` and `has_work` would still count an enqueued trial that is no longer waiting.
            self._database.read(self._refresh)
        return [attempt] if attempt else []

    def _claim_batch(self, connection: Connection, most: int) -> list[Attempt]:
        """Of the other workers' new trials it reads only the slots, which keeps the lock short."""
        self._read_study(connection)
        taken = queries.slots_after(connection, self.study.id, self.trials.last_id)
        if None in taken:  # That may be an enqueued trial, which comes first.
            return []
        slots = islice((slot for slot in self._free() if str(slot) not in taken), most)
        return self._add_running(connection, list(map(self.planner.new_attempt, slots)))

    def _claim_one(self) -> Attempt | None:
        """The parameters are drawn under the lock, so a sampler knows of every trial that any worker is running."""
        preferred, hopeless = self.planner.in_order(slot for slot in self.unended() if slot not in self.trials.open)
        if hopeless and not self.trials.enqueued:
            self.record(hopeless)
            return None

        def work(connection: Connection) -> Attempt | None:
            if self.trials.enqueued:
                return self._claim_enqueued(connection, self.trials.enqueued[0])
            in_order = chain(self._handed_back(), preferred, self.unended())
            if (slot := next(filter(self._is_free, in_order), None)) is None:
                return None
            attempt = self._attempt_at(slot)
            if slot in self.trials.open:
                self._restart(connection, self.trials.open[slot].id)
            else:
                self._add_running(connection, [attempt])
            return attempt

        return self._write(work)

    def record(self, attempts: Sequence[Attempt]) -> None:
        """Store attempts that have ended. The first complete one wins, even if another worker now holds the slot."""
        complete = {one.trial_id: one for one in attempts if one.trial_id and one.state is TrialState.COMPLETE}

        def finish_complete(connection: Connection) -> None:
            self._read_study(connection)
            self._finish(connection, complete)

        def work(connection: Connection) -> None:
            claimed = dict[int, Attempt]()
            unclaimed = dict[int, FrozenTrial]()
            for attempt in attempts:
                if trial := self.trials.open.get(attempt.slot):
                    # An enqueued trial can take the slot of a pruned one that has not been stored yet.
                    same_trial = self.trials.params(trial) == attempt.params
                    is_complete = attempt.state is TrialState.COMPLETE
                    if same_trial and (is_complete or self._is_mine(trial) or self._is_free(attempt.slot)):
                        claimed.setdefault(trial.id, attempt)
                elif attempt.slot not in self.trials.ended:
                    unclaimed.setdefault(attempt.slot, self._as_trial(attempt, attempt.state, attempt.results))
            self._finish(connection, claimed)
            add_trials(connection, self.study.id, list(unclaimed.values()))

        if len(complete) == len(attempts):  # They win whoever holds their slots, so no other trial need be read.
            self._database.write(finish_complete, lock=self.study.id, shared=True)
        else:
            self._write(work)
        self._database.read(self._refresh)

    def allow(self, slots: int) -> None:
        """Work on so many slots from now on, and raise the stored budget if it is lower."""

        def work(_: Connection) -> None:
            if slots > self.study.budget:
                self._database.storage.set_study_user_attr(self.study.id, "budget", slots)

        self.budget = max(self.budget, slots)
        if slots > self.study.budget:
            self._write(work)

    def mark_settled(self) -> None:
        """Note that the search has stopped at this budget because more trials did not pay."""
        self._write(lambda _: self._database.storage.set_study_user_attr(self.study.id, "settled_at", self.budget))

    def heartbeat(self, alive: Sequence[Attempt]) -> None:
        """Send heartbeats and fold scores for these attempts, and free the slots whose heartbeats have stopped."""

        def beat(connection: Connection) -> list[StoredTrial]:
            held = ((self.trials.open.get(attempt.slot), attempt.fold_scores) for attempt in alive)
            mine = {trial.id: {"fold_scores": scores} for trial, scores in held if trial and self._is_mine(trial)}
            mine = {trial_id: mine[trial_id] for trial_id in lock_unfinished(connection, mine)}
            record_heartbeats(connection, mine)
            set_attributes(connection, mine)
            return self._silent(connection)

        def free_silent(connection: Connection) -> None:
            for trial in self._silent(connection):
                self._count_crash(connection, trial)

        self._database.read(self._refresh)
        if self._database.write(beat, lock=self.study.id, shared=True):
            self._write(free_silent)

    def _silent(self, connection: Connection) -> list[StoredTrial]:
        # After an outage every heartbeat is old, so the other workers first get a grace period to reconnect.
        if time.monotonic() - self._database.steady_since <= self._database.grace:
            return []
        ids = queries.silent_trials(connection, self.study.id, self._database.grace)
        return [trial for trial in self.trials.open.values() if trial.id in ids]

    def record_start(self, seconds: float) -> None:
        """Add to the time that the search has spent outside its trials, and note if it is raced."""

        def work(_: Connection) -> None:
            total = self.study.attributes.get("preparation_seconds", 0) + seconds
            self._database.storage.set_study_user_attr(self.study.id, "preparation_seconds", round(total, 1))
            if self.planner.races:
                self._database.storage.set_study_user_attr(self.study.id, "raced", True)

        self._write(work)

    def crashed(self, slot: int) -> None:
        def work(connection: Connection) -> None:
            if (trial := self.trials.open.get(slot)) and self._is_mine(trial):
                self._count_crash(connection, trial)

        self._write(work)

    def hand_back(self) -> None:
        """Free every slot that this worker holds. This does not count as a crash of its trial."""

        def work(_: Connection) -> None:
            for trial in filter(self._is_mine, self.trials.open.values()):
                self._database.storage.set_trial_state_values(trial.id, TrialState.WAITING)

        self._write(work)

    def _attempt_at(self, slot: int) -> Attempt:
        """A slot that has been claimed before runs again with its stored parameters."""
        if trial := self.trials.open.get(slot):
            return Attempt(slot, self.trials.params(trial), trial.attributes.get("origin", "random"))
        return self.planner.new_attempt(slot)

    def _claim_enqueued(self, connection: Connection, trial: StoredTrial) -> Attempt | None:
        trials = self.trials
        storage = self._database.storage
        try:
            given = in_space(trials.space, trial.enqueued_params or {})
        except InputError as error:
            warn(f"The enqueued trial number {trial.number} of {self.study.name!r} cannot run: {error}")
            set_attributes(connection, {trial.id: {"failure": str(error)}})
            storage.set_trial_state_values(trial.id, TrialState.FAIL)
            return None
        slot = next(slot for slot in count(self._first_unended) if slot not in trials.ended and slot not in trials.open)
        if slot >= self.study.budget:
            notice(f"The budget of {self.study.name} was spent, so it grows by one for an enqueued trial.")
            storage.set_study_user_attr(self.study.id, "budget", slot + 1)
        attempt = self.planner.enqueued_attempt(slot, given)
        add_params(connection, {trial.id: self._as_running(attempt)})
        # The user may have enqueued it with the attributes of an older trial.
        cleared = {key: value for key, value in _FRESH_ATTRIBUTES.items() if key in trial.attributes}
        set_attributes(connection, {trial.id: cleared | attempt.identity(trials.stamp)})
        self._restart(connection, trial.id)
        return attempt

    def _add_running(self, connection: Connection, attempts: list[Attempt]) -> list[Attempt]:
        ids = add_trials(connection, self.study.id, list(map(self._as_running, attempts)))
        record_heartbeats(connection, ids)
        for attempt, trial_id in zip(attempts, ids, strict=True):
            attempt.trial_id = trial_id
        return attempts

    def _restart(self, connection: Connection, trial_id: int) -> None:
        self._database.storage.set_trial_state_values(trial_id, TrialState.RUNNING)
        set_attributes(connection, {trial_id: {"worker": self.worker, "fold_scores": []}})
        record_heartbeats(connection, [trial_id])

    def _finish(self, connection: Connection, by_id: Mapping[int, Attempt]) -> None:
        trials = {
            at: self._as_trial(one, one.state, one.results | {"worker": self.worker}) for at, one in by_id.items()
        }
        finish_trials(connection, trials)

    def _count_crash(self, connection: Connection, trial: StoredTrial) -> None:
        crashes = trial.attributes.get("crashes", 0) + 1
        gives_up = crashes > MOST_RERUNS
        reason = {"failure": f"its worker was lost {crashes} times, perhaps for lack of memory"} if gives_up else {}
        set_attributes(connection, {trial.id: {"crashes": crashes} | reason})
        self._database.storage.set_trial_state_values(trial.id, TrialState.FAIL if gives_up else TrialState.WAITING)

    def _as_running(self, attempt: Attempt) -> FrozenTrial:
        return self._as_trial(attempt, TrialState.RUNNING, {"worker": self.worker})

    def _as_trial(self, attempt: Attempt, state: TrialState, attributes: dict[str, Any]) -> FrozenTrial:
        used = {name: part for name, part in self._distributions.items() if name in attempt.params}
        reported = intermediate_values(attempt.fold_scores, self.planner.pruner)
        return FrozenTrial(
            number=-1,
            trial_id=-1,
            state=state,
            value=None,
            values=attempt.values,
            datetime_start=attempt.started,
            datetime_complete=attempt.ended,
            params={name: attempt.params[name] for name in used},
            distributions=used,
            user_attrs=attempt.identity(self.trials.stamp) | attributes,
            system_attrs={},
            # They are stored only where a pruner or a race judges the trials.
            intermediate_values=reported if self.planner.can_prune else {},
        )

    def _handed_back(self) -> list[int]:
        return sorted(slot for slot in self.trials.open if slot < self.budget and self._is_free(slot))

    def _free(self) -> Iterator[int]:
        return filter(self._is_free, self.unended())

    def _is_free(self, slot: int) -> bool:
        trial = self.trials.open.get(slot)
        return trial.state is TrialState.WAITING if trial else slot not in self.trials.ended

    def _is_mine(self, trial: StoredTrial) -> bool:
        return trial.state is TrialState.RUNNING and trial.attributes.get("worker") == self.worker

    def _write(self, work: Callable[[Connection], _Result]) -> _Result:
        def refreshed(connection: Connection) -> _Result:
            self._refresh(connection)
            return work(connection)

        return self._database.write(refreshed, lock=self.study.id)

    def _read_study(self, connection: Connection) -> None:
        stored = queries.studies(connection, only=self.study.id)
        if [study.attributes.get("created") for study in stored] != [self.study.attributes["created"]]:
            raise GramtuneError(f"The study {self.study.name!r} was deleted while this worker ran.")
        (self.study,) = stored

    def _refresh(self, connection: Connection) -> None:
        self._read_study(connection)
        for slot, trial in self.trials.refresh(connection).open.items():
            if trial.attributes.get("origin") == ENQUEUED:  # It must run, even if its slot is beyond this worker's.
                self.budget = max(self.budget, slot + 1)
        while self._first_unended in self.trials.ended:
            self._first_unended += 1
