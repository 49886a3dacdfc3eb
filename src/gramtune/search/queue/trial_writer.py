"""How a worker's attempts are written as Optuna trials. `TrialQueue` decides what to write, and holds the lock."""

import os
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import Connection

from gramtune.search.attempt import Attempt, intermediate_values
from gramtune.search.sampling import distributions
from gramtune.search.storage.batches import (
    add_params,
    add_trials,
    finish_trials,
    lock_unfinished,
    record_heartbeats,
    set_attributes,
)
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredTrial
from gramtune.search.storage.trials import StudyTrials
from gramtune.search.strategy.planner import TrialPlanner

_Result = TypeVar("_Result")
MOST_RERUNS = 3
_FRESH_ATTRIBUTES = {"all_params": None, "problem_digest": None, "failure": None, "converged": True, "crashes": 0}


class TrialWriter:
    """Writes the trials of one study in the name of one `worker`. Every write must run inside `transact`.

    Attributes:
        ended_ids: the ids of the trials that it has ended, oldest first. A reader removes those that it has handled.
    """

    def __init__(self, database: Database, trials: StudyTrials, planner: TrialPlanner) -> None:
        self.worker = f"{socket.gethostname()}:{os.getpid()}"
        self.ended_ids: list[int] = []
        self._database = database
        self._trials = trials
        self._planner = planner
        self._distributions = distributions(trials.space)

    def transact(self, work: Callable[[Connection], _Result], shared: bool = False) -> _Result:
        """Run `work` under the study's lock, as `Database.write` does."""
        committed = len(self.ended_ids)

        def from_the_start(connection: Connection) -> _Result:
            del self.ended_ids[committed:]  # An earlier try of this transaction has been rolled back.
            return work(connection)

        return self._database.write(from_the_start, self._trials.study.id, shared)

    def is_mine(self, trial: StoredTrial) -> bool:
        return trial.state is TrialState.RUNNING and trial.attributes.get("worker") == self.worker

    def add_running(self, connection: Connection, attempts: Sequence[Attempt]) -> None:
        """Add a running trial for each attempt, and give the attempt that trial's id."""
        ids = add_trials(connection, self._trials.study.id, [self._as_running(attempt) for attempt in attempts])
        record_heartbeats(connection, ids)
        for attempt, trial_id in zip(attempts, ids, strict=True):
            attempt.trial_id = trial_id

    def add_ended(self, connection: Connection, attempts: Sequence[Attempt]) -> None:
        """Add a trial for each attempt that ended without a claim, as those do that a race rules out."""
        trials = [self._as_trial(attempt, attempt.state, attempt.results) for attempt in attempts]
        self.ended_ids += add_trials(connection, self._trials.study.id, trials)

    def start_enqueued(self, connection: Connection, trial: StoredTrial, attempt: Attempt) -> None:
        """Give an enqueued trial the attempt's slot and parameters, and start it."""
        add_params(connection, {trial.id: self._as_running(attempt)})
        # The user may have enqueued the trial with the attributes of an older one.
        cleared = {key: value for key, value in _FRESH_ATTRIBUTES.items() if key in trial.attributes}
        set_attributes(connection, {trial.id: cleared | attempt.identity(self._trials.stamp)})
        self.restart(connection, trial.id)

    def reject_enqueued(self, connection: Connection, trial: StoredTrial, reason: str) -> None:
        set_attributes(connection, {trial.id: {"failure": reason}})
        self._database.storage.set_trial_state_values(trial.id, TrialState.FAIL)
        self.ended_ids.append(trial.id)

    def restart(self, connection: Connection, trial_id: int) -> None:
        """Take over a waiting trial, which runs again from its first fold."""
        self._database.storage.set_trial_state_values(trial_id, TrialState.RUNNING)
        set_attributes(connection, {trial_id: {"worker": self.worker, "fold_scores": []}})
        record_heartbeats(connection, [trial_id])

    def report_progress(self, connection: Connection, attempts: Sequence[Attempt]) -> None:
        """Store a heartbeat and the fold scores of each attempt whose trial this worker still holds."""
        progress = {}
        for attempt in attempts:
            trial = self._trials.open.get(attempt.slot)
            if trial and self.is_mine(trial):
                progress[trial.id] = {"fold_scores": attempt.fold_scores}
        unfinished = lock_unfinished(connection, progress)
        record_heartbeats(connection, unfinished)
        set_attributes(connection, {trial_id: progress[trial_id] for trial_id in unfinished})

    def finish(self, connection: Connection, attempts_by_trial_id: Mapping[int, Attempt]) -> None:
        trials = {}
        for trial_id, attempt in attempts_by_trial_id.items():
            trials[trial_id] = self._as_trial(attempt, attempt.state, attempt.results | {"worker": self.worker})
        self.ended_ids += finish_trials(connection, trials)

    def count_crash(self, connection: Connection, trial: StoredTrial) -> None:
        """Let the trial wait for another run, or fail it if it has crashed too often."""
        crashes = trial.attributes.get("crashes", 0) + 1
        attributes = {"crashes": crashes}
        state = TrialState.WAITING
        if crashes > MOST_RERUNS:
            attributes["failure"] = f"its worker was lost {crashes} times, perhaps for lack of memory"
            state = TrialState.FAIL
            self.ended_ids.append(trial.id)
        set_attributes(connection, {trial.id: attributes})
        self._database.storage.set_trial_state_values(trial.id, state)

    def _as_running(self, attempt: Attempt) -> FrozenTrial:
        return self._as_trial(attempt, TrialState.RUNNING, {"worker": self.worker})

    def _as_trial(self, attempt: Attempt, state: TrialState, attributes: dict[str, Any]) -> FrozenTrial:
        used = {name: part for name, part in self._distributions.items() if name in attempt.params}
        reported = {}
        if self._planner.can_prune:  # Only a pruner or a race needs intermediate values.
            reported = intermediate_values(attempt.fold_scores, self._planner.pruner)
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
            user_attrs=attempt.identity(self._trials.stamp) | attributes,
            system_attrs={},
            intermediate_values=reported,
        )
