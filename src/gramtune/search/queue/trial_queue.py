"""The slots of one study. Each has at most one Optuna trial, and ends exactly once.

free ──claim──▶ RUNNING ──▶ COMPLETE, PRUNED or FAIL
  │              ▲   │ handed back, or lost
  │              └ WAITING
  └──────── a trial that a race rules out is added as PRUNED

An enqueued trial waits without a slot, and takes the lowest empty one when it is claimed.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, count
from typing import Any, TypeVar

from optuna.trial import TrialState
from sqlalchemy import Connection

from gramtune.console import notice
from gramtune.runtime.errors import GramtuneError, InputError, warn
from gramtune.search.attempt import Attempt
from gramtune.search.queue.enqueueing import in_space
from gramtune.search.queue.trial_writer import TrialWriter
from gramtune.search.storage import queries
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy, StoredTrial
from gramtune.search.storage.trials import StudyTrials
from gramtune.search.strategy.planner import ENQUEUED, Strategy, TrialPlanner

_Result = TypeVar("_Result")
_CRASHES_THAT_SPLIT_A_GROUP = 2  # A trial needs less memory alone, and if it still crashes, it then fails alone.
GroupOf = Callable[[int], list[int]]
"""Gives the slots that are scored together with a slot, that slot among them."""


def _alone(slot: int) -> list[int]:
    return [slot]


class TrialQueue:
    """One worker's view of slots 0..`budget` − 1, brought up to date whenever it has recorded some.

    Attributes:
        budget: as many slots as this worker is allowed, or fewer if the sampler runs out of settings before.
        is_stopped: whether a callback has ended this worker's search, which then claims no more slots.
    """

    def __init__(self, database: Database, study: StoredStudy, budget: int, strategy: Strategy | None = None) -> None:
        self.study = study
        self.budget = budget
        self.is_stopped = False
        self.trials = StudyTrials(study)
        self._database = database
        self._allowed = budget
        self._first_unended = 0
        self.planner = TrialPlanner(strategy or Strategy(), self.trials)
        self.writer = TrialWriter(database, self.trials, self.planner)
        database.read(self.refresh)

    @property
    def done(self) -> bool:
        return self.is_stopped or (self._first_unended >= self.budget and not self.trials.enqueued)

    @property
    def has_work(self) -> bool:
        if self.is_stopped:
            return False
        return bool(self.trials.enqueued) or any(map(self.trials.is_free, self.unended()))

    def unended(self) -> Iterator[int]:
        """The slots that have not ended, lowest first, so that an interrupted study is a fair sample of the space."""
        return (slot for slot in range(self._first_unended, self.budget) if slot not in self.trials.ended)

    def claim(self, most: int = 1, group_of: GroupOf = _alone, largest_group: int | None = None) -> list[Attempt]:
        """Take up to `most` free slots. If a draw or the order of the slots depends on scores, take only one.

        Each slot brings along the other free slots of its group, even beyond `most`, up to `largest_group` in all.
        A race may instead give attempts that are already pruned, which need only be recorded.
        """

        def free_group(slot: int) -> list[int]:
            trial = self.trials.open.get(slot)
            if trial and trial.attributes.get("crashes", 0) >= _CRASHES_THAT_SPLIT_A_GROUP:
                return [slot]
            others = [other for other in group_of(slot) if other != slot and self.trials.is_free(other)]
            return [slot, *others][:largest_group]

        if self.planner.can_batch and not self.trials.enqueued and not self.trials.handed_back(self.budget):
            batch = self.writer.transact(partial(self._claim_batch, most=most, group_of=free_group))
            if batch:
                return batch
        preferred, hopeless = self.planner.in_order(slot for slot in self.unended() if slot not in self.trials.open)
        if hopeless and not self.trials.enqueued:
            return hopeless
        attempts = self._claim_one(preferred, free_group)
        if not attempts or attempts[0].origin == ENQUEUED:
            # Otherwise `done` and `has_work` would still count an enqueued trial that is no longer waiting.
            self._database.read(self.refresh)
        return attempts

    def _claim_batch(self, connection: Connection, most: int, group_of: GroupOf) -> list[Attempt]:
        """Claim several slots. To keep the lock short, read only the slots of the other workers' new trials."""
        self._read_study(connection)
        taken = queries.slots_after(connection, self.study.id, self.trials.last_id)
        if None in taken:  # A trial without a slot may be an enqueued trial, which comes first.
            return []
        free = (slot for slot in self.unended() if self.trials.is_free(slot) and str(slot) not in taken)
        slots: set[int] = set()
        for slot in free:
            slots.update(other for other in group_of(slot) if str(other) not in taken)
            if len(slots) >= most:
                break
        attempts = [self.planner.new_attempt(slot) for slot in sorted(slots)]
        self.writer.add_running(connection, attempts)
        return attempts

    def _claim_one(self, preferred: Sequence[int], group_of: GroupOf) -> list[Attempt]:
        """Claim a slot and its group. Parameters are drawn under the lock, so a sampler knows every running trial."""

        def work(connection: Connection) -> list[Attempt]:
            if self.trials.enqueued:
                attempt = self._claim_enqueued(connection, self.trials.enqueued[0])
                return [attempt] if attempt else []
            in_order = chain(self.trials.handed_back(self.budget), preferred, self.unended())
            slot = next(filter(self.trials.is_free, in_order), None)
            if slot is None:
                return []
            return [self._start(connection, member) for member in group_of(slot)]

        return self._write(work)

    def _start(self, connection: Connection, slot: int) -> Attempt:
        trial = self.trials.open.get(slot)
        if trial:  # A slot that has been claimed before runs again with its stored parameters.
            attempt = Attempt(slot, self.trials.params(trial), trial.attributes.get("origin", "random"))
            self.writer.restart(connection, trial.id)
        else:
            attempt = self.planner.new_attempt(slot)
            self.writer.add_running(connection, [attempt])
        return attempt

    def record(self, attempts: Sequence[Attempt]) -> None:
        """Store attempts that have ended. The first complete one wins, even if another worker now holds the slot."""
        complete = {}
        for attempt in attempts:
            if attempt.trial_id and attempt.state is TrialState.COMPLETE:
                complete[attempt.trial_id] = attempt

        def finish_complete(connection: Connection) -> None:
            self._read_study(connection)
            self.writer.finish(connection, complete)

        if len(complete) == len(attempts):  # They win whoever holds their slots, so no other trial need be read.
            self.writer.transact(finish_complete, shared=True)
        else:
            self._write(partial(self._record_any, attempts=attempts))
        self._database.read(self.refresh)

    def _record_any(self, connection: Connection, attempts: Sequence[Attempt]) -> None:
        """Store attempts in any state. A failed or pruned attempt does not end a slot that another worker holds."""
        by_trial_id: dict[int, Attempt] = {}
        unclaimed: dict[int, Attempt] = {}
        for attempt in attempts:
            trial = self.trials.open.get(attempt.slot)
            if trial:
                # An enqueued trial can take the slot of a pruned one that has not been stored yet.
                is_same_trial = self.trials.params(trial) == attempt.params
                is_complete = attempt.state is TrialState.COMPLETE
                if is_same_trial and (is_complete or self.writer.is_mine(trial) or self.trials.is_free(attempt.slot)):
                    by_trial_id.setdefault(trial.id, attempt)
            elif attempt.slot not in self.trials.ended:
                unclaimed.setdefault(attempt.slot, attempt)
        self.writer.finish(connection, by_trial_id)
        self.writer.add_ended(connection, list(unclaimed.values()))

    def allow(self, slots: int) -> None:
        """Work on so many slots from now on, and raise the stored budget if it is lower."""
        if not self.is_stopped:
            self._allowed = max(self._allowed, slots)
            self.budget = int(min(self._allowed, self.planner.most_slots))
            self.note(lambda: {"budget": max(self.study.budget, min(slots, self.budget))})

    def note(self, attributes: Callable[[], Mapping[str, Any]]) -> None:
        """Set user attributes of the study where they differ. They are worked out again once the lock is held."""

        def changes() -> dict[str, Any]:
            return {key: value for key, value in attributes().items() if value != self.study.attributes.get(key)}

        def work(_: Connection) -> None:
            for key, value in changes().items():
                self._database.storage.set_study_user_attr(self.study.id, key, value)

        if changes():
            self._write(work)
            self._database.read(self._read_study)

    def heartbeat(self, alive: Sequence[Attempt]) -> None:
        """Send heartbeats and fold scores for these attempts, and free the slots whose heartbeats have stopped."""

        def beat(connection: Connection) -> list[StoredTrial]:
            self.writer.report_progress(connection, alive)
            return self._silent(connection)

        def free_silent(connection: Connection) -> None:
            for trial in self._silent(connection):
                self.writer.count_crash(connection, trial)

        self._database.read(self.refresh)
        if self.writer.transact(beat, shared=True):
            self._write(free_silent)

    def _silent(self, connection: Connection) -> list[StoredTrial]:
        """The running trials whose heartbeats have stopped."""
        # After an outage every heartbeat is old, so the other workers first get a grace period to reconnect.
        if time.monotonic() - self._database.steady_since <= self._database.grace:
            return []
        ids = queries.silent_trials(connection, self.study.id, self._database.grace)
        return [trial for trial in self.trials.open.values() if trial.id in ids]

    def crashed(self, *slots: int) -> None:
        """Note that the process which ran the slots has died."""

        def work(connection: Connection) -> None:
            for slot in slots:
                trial = self.trials.open.get(slot)
                if trial and self.writer.is_mine(trial):
                    self.writer.count_crash(connection, trial)

        self._write(work)

    def hand_back(self) -> None:
        """Free every slot that this worker holds. This does not count as a crash of its trial."""

        def work(_: Connection) -> None:
            for trial in filter(self.writer.is_mine, self.trials.open.values()):
                self._database.storage.set_trial_state_values(trial.id, TrialState.WAITING)

        self._write(work)

    def _claim_enqueued(self, connection: Connection, trial: StoredTrial) -> Attempt | None:
        trials = self.trials
        try:
            given = in_space(trials.space, trial.enqueued_params or {})
        except InputError as error:
            warn(f"The enqueued trial number {trial.number} of {self.study.name!r} cannot run: {error}")
            self.writer.reject_enqueued(connection, trial, str(error))
            return None
        slot = next(slot for slot in count(self._first_unended) if slot not in trials.ended and slot not in trials.open)
        if slot >= self.study.budget:
            notice(f"The budget of {self.study.name} was spent, so it grows by one trial to run the enqueued one.")
            self._database.storage.set_study_user_attr(self.study.id, "budget", slot + 1)
        attempt = self.planner.enqueued_attempt(slot, given)
        self.writer.start_enqueued(connection, trial, attempt)
        return attempt

    def _write(self, work: Callable[[Connection], _Result]) -> _Result:
        """Run `work` under the study's lock, after bringing this view up to date."""

        def refreshed(connection: Connection) -> _Result:
            self.refresh(connection)
            return work(connection)

        return self.writer.transact(refreshed)

    def _read_study(self, connection: Connection) -> None:
        stored = queries.studies(connection, only=self.study.id)
        if [study.attributes.get("created") for study in stored] != [self.study.attributes["created"]]:
            raise GramtuneError(f"The study {self.study.name!r} was deleted while this worker ran.")
        (self.study,) = stored

    def refresh(self, connection: Connection) -> None:
        self._read_study(connection)
        for slot, trial in self.trials.refresh(connection).open.items():
            if trial.attributes.get("origin") == ENQUEUED:  # It must run, even if its slot is beyond this worker's.
                self._allowed = max(self._allowed, slot + 1)
        self.budget = int(min(self._allowed, self.planner.most_slots))
        while self._first_unended in self.trials.ended:
            self._first_unended += 1
