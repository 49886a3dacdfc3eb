"""The slots of one study. Each has at most one Optuna trial, and ends exactly once.

free ──claim──▶ RUNNING ──▶ COMPLETE or FAIL
  │              ▲   │ handed back, or lost
  │              └ WAITING
  └──────── a cheap trial is added when it has ended
"""

import os
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean
from typing import Any, TypeVar

from optuna.trial import FrozenTrial, TrialState, create_trial
from sqlalchemy import Connection

from gramtune.errors import GramtuneError
from gramtune.search import queries
from gramtune.search.batches import add_trials
from gramtune.search.database import Database
from gramtune.search.queries import StoredStudy, StoredTrial
from gramtune.search.sampling import distributions, draw
from gramtune.studyfile.space import Params

MOST_RERUNS = 3
_Result = TypeVar("_Result")


@dataclass
class Attempt:
    """One run of a slot, as far as it has got."""

    slot: int
    params: Params
    fold_scores: list[float] = field(default_factory=list)
    converged: bool = True
    failure: str | None = None
    started: datetime = field(default_factory=datetime.now)
    ended: datetime | None = None

    @property
    def attributes(self) -> dict[str, Any]:
        attributes: dict[str, Any] = {"fold_scores": self.fold_scores}
        if not self.converged:
            attributes["converged"] = False
        if self.failure:
            attributes["failure"] = self.failure
        return attributes

    @property
    def outcome(self) -> tuple[TrialState, list[float] | None]:
        return (TrialState.FAIL, None) if self.failure else (TrialState.COMPLETE, [fmean(self.fold_scores)])


class TrialQueue:
    """One worker's view of slots 0..`budget` − 1, brought up to date at the start of every transaction."""

    def __init__(self, database: Database, study: StoredStudy, budget: int) -> None:
        self.study, self.budget = study, budget
        self.worker = f"{socket.gethostname()}:{os.getpid()}"
        self.ended: dict[int, str | None] = {}
        """The reason of each slot that failed, and None for each that finished."""
        self.scores: list[float] = []
        self._database, self._space = database, study.space
        self._distributions = distributions(self._space)
        self._open: dict[int, StoredTrial] = {}
        self._last_id, self._first_unended = -1, 0
        self._drawn: dict[int, Params] = {}
        database.read(self._refresh)

    @property
    def done(self) -> bool:
        return len(self.ended) == self.budget

    def params(self, slot: int) -> Params:
        if slot not in self._drawn:
            self._drawn[slot] = draw(self._space, self.study.definition["seed"], slot)
        return self._drawn[slot]

    def free(self) -> Iterator[int]:
        """The slots that nobody holds, lowest first, so that an interrupted study is a fair sample of the space."""
        while self._first_unended in self.ended:
            self._first_unended += 1
        return (slot for slot in range(self._first_unended, self.budget) if self._is_free(slot))

    def claim(self) -> Attempt | None:
        def work() -> Attempt | None:
            if (slot := next(self.free(), None)) is None:
                return None
            attempt, storage = Attempt(slot, self.params(slot)), self._database.storage
            if slot in self._open:
                trial_id = self._open[slot].id
                storage.set_trial_state_values(trial_id, TrialState.RUNNING)
                self._annotate(trial_id, {"worker": self.worker, "fold_scores": []})
            else:
                running = self._frozen(attempt, TrialState.RUNNING, None, {"worker": self.worker})
                trial_id = storage.create_new_trial(self.study.id, running)
            storage.record_heartbeat(trial_id)
            return attempt

        return self._write(work)

    def record(self, attempts: Sequence[Attempt]) -> None:
        """Store attempts that have ended. The first result wins, even if another worker now holds the slot."""

        def work(connection: Connection) -> None:
            self._refresh(connection)
            unclaimed: dict[int, FrozenTrial] = {}
            for attempt in attempts:
                if trial := self._open.get(attempt.slot):
                    if not attempt.failure or self._is_mine(attempt.slot) or self._is_free(attempt.slot):
                        self._annotate(trial.id, attempt.attributes | {"worker": self.worker})
                        self._database.storage.set_trial_state_values(trial.id, *attempt.outcome)
                elif attempt.slot not in self.ended:
                    unclaimed.setdefault(attempt.slot, self._frozen(attempt, *attempt.outcome, attempt.attributes))
            add_trials(connection, self.study.id, list(unclaimed.values()))

        self._database.write(work, lock=self.study.id)
        self._database.read(self._refresh)

    def heartbeat(self, alive: Sequence[Attempt]) -> None:
        """Send heartbeats and fold scores for these attempts, and free the slots whose heartbeats have stopped."""

        def work(connection: Connection) -> None:
            self._refresh(connection)
            for attempt in alive:
                if self._is_mine(attempt.slot):
                    trial = self._open[attempt.slot]
                    self._database.storage.record_heartbeat(trial.id)
                    if trial.attributes.get("fold_scores") != attempt.fold_scores:
                        self._annotate(trial.id, {"fold_scores": attempt.fold_scores})
            running = {trial.id: trial for trial in self._open.values() if trial.state is TrialState.RUNNING}
            # After an outage every heartbeat is old, so the other workers first get a grace period to reconnect.
            if running and time.monotonic() - self._database.steady_since > self._database.grace:
                for trial_id, silence in queries.silences(connection, running).items():
                    if silence > self._database.grace:
                        self._count_crash(running[trial_id])

        self._database.write(work, lock=self.study.id)

    def add_preparation(self, seconds: float) -> None:
        """Add to the time that the search has spent outside its trials."""

        def work(connection: Connection) -> None:
            for study in queries.studies(connection, only=self.study.id):
                total = study.attributes.get("preparation_seconds", 0) + seconds
                self._database.storage.set_study_user_attr(study.id, "preparation_seconds", round(total, 1))

        self._database.write(work, lock=self.study.id)

    def crashed(self, slot: int) -> None:
        self._write(lambda: self._count_crash(self._open[slot]) if self._is_mine(slot) else None)

    def hand_back(self) -> None:
        """Free every slot that this worker holds. This does not count as a crash of its trial."""

        def work() -> None:
            for slot in filter(self._is_mine, self._open):
                self._database.storage.set_trial_state_values(self._open[slot].id, TrialState.WAITING)

        self._write(work)

    def _count_crash(self, trial: StoredTrial) -> None:
        crashes = trial.attributes.get("crashes", 0) + 1
        gives_up = crashes > MOST_RERUNS
        reason = {"failure": f"its worker was lost {crashes} times, perhaps for lack of memory"} if gives_up else {}
        self._annotate(trial.id, {"crashes": crashes} | reason)
        self._database.storage.set_trial_state_values(trial.id, TrialState.FAIL if gives_up else TrialState.WAITING)

    def _is_free(self, slot: int) -> bool:
        return self._open[slot].state is TrialState.WAITING if slot in self._open else slot not in self.ended

    def _is_mine(self, slot: int) -> bool:
        trial = self._open.get(slot)
        return bool(trial and trial.state is TrialState.RUNNING and trial.attributes.get("worker") == self.worker)

    def _annotate(self, trial_id: int, attributes: dict[str, Any]) -> None:
        for key, value in attributes.items():
            self._database.storage.set_trial_user_attr(trial_id, key, value)

    def _frozen(
        self, attempt: Attempt, state: TrialState, values: list[float] | None, attributes: dict[str, Any]
    ) -> FrozenTrial:
        trial = create_trial(
            state=state,
            values=values,
            params={name: attempt.params[name] for name in self._distributions},
            distributions=self._distributions,
            user_attrs={"slot": attempt.slot} | attributes,
        )
        trial.datetime_start, trial.datetime_complete = attempt.started, attempt.ended
        return trial

    def _write(self, work: Callable[[], _Result]) -> _Result:
        def refreshed(connection: Connection) -> _Result:
            self._refresh(connection)
            return work()

        return self._database.write(refreshed, lock=self.study.id)

    def _refresh(self, connection: Connection) -> None:
        created = [study.attributes.get("created") for study in queries.studies(connection, only=self.study.id)]
        if created != [self.study.attributes["created"]]:
            raise GramtuneError(f"The study {self.study.name!r} was deleted while this worker ran.")
        # Trials are added under the lock, so their ids are committed in order.
        open_ids = [trial.id for trial in self._open.values()]
        for trial in queries.trials(connection, self.study.id, self._last_id, open_ids):
            slot = trial.attributes["slot"]
            if slot < self.budget and not trial.state.is_finished():
                self._open[slot] = trial
            elif slot < self.budget:
                finished = trial.state is TrialState.COMPLETE
                self.ended[slot] = None if finished else trial.attributes.get("failure", "it was failed by hand")
                self.scores += [fmean(trial.attributes["fold_scores"])] if finished else []
                self._open.pop(slot, None)
            self._last_id = max(self._last_id, trial.id)
