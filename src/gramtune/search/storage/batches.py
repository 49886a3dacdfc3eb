"""Writing many trials in a few statements, where Optuna takes over a dozen for each.

The rows are exactly Optuna's, which a test holds against the installed version on both databases.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

from optuna.distributions import distribution_to_json
from optuna.storages._rdb import models
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import Connection, bindparam, func, insert, select, text, update
from sqlalchemy.orm import Session

_Row = dict[str, object]
_TRIALS: Any = models.TrialModel.__table__
_SET_ATTRIBUTE = text(
    "INSERT INTO trial_user_attributes (trial_id, key, value_json) VALUES (:trial_id, :key, :value) "
    "ON CONFLICT (trial_id, key) DO UPDATE SET value_json = excluded.value_json"
)
_BEAT = text(
    "INSERT INTO trial_heartbeats (trial_id, heartbeat) VALUES (:trial_id, CURRENT_TIMESTAMP) "
    "ON CONFLICT (trial_id) DO UPDATE SET heartbeat = excluded.heartbeat"
)


def add_trials(connection: Connection, study_id: int, trials: Sequence[FrozenTrial]) -> list[int]:
    """Return the trials' ids. The caller must hold the study's lock. System attributes are not stored."""
    if not trials:
        return []
    with Session(connection, join_transaction_mode="rollback_only") as session:
        # Optuna locks this row too when it adds a trial, so one that a user enqueues now gets another number.
        models.StudyModel.find_or_raise_by_id(study_id, session, for_update=True)
        earlier = connection.execute(select(func.count()).where(models.TrialModel.study_id == study_id)).scalar_one()
        records = [
            models.TrialModel(
                study_id=study_id,
                number=number,
                state=trial.state,
                datetime_start=trial.datetime_start,
                datetime_complete=trial.datetime_complete,
            )
            for number, trial in enumerate(trials, earlier)
        ]
        session.add_all(records)
        session.flush()
        by_id = {record.trial_id: trial for record, trial in zip(records, trials, strict=True)}
        session.commit()
    _add_results(connection, by_id)
    add_params(connection, by_id)
    return list(by_id)


def finish_trials(connection: Connection, trials_by_id: Mapping[int, FrozenTrial]) -> list[int]:
    """Give the trials that have not ended their state and results, and return their ids. It locks only their rows."""
    unfinished = {trial_id: trials_by_id[trial_id] for trial_id in lock_unfinished(connection, trials_by_id)}
    rows: list[_Row] = [
        {
            "id": trial_id,
            "state": trial.state,
            "datetime_start": _utc(trial.datetime_start),
            "datetime_complete": _utc(trial.datetime_complete),
        }
        for trial_id, trial in unfinished.items()
    ]
    _execute(connection, update(_TRIALS).where(_TRIALS.c.trial_id == bindparam("id")), rows)
    _add_results(connection, unfinished)
    return list(unfinished)


def lock_unfinished(connection: Connection, trial_ids: Iterable[int]) -> Sequence[int]:
    """Return the ids of the trials that have not ended, and lock them so that nobody else can end them meanwhile."""
    is_open = _TRIALS.c.trial_id.in_(trial_ids) & _TRIALS.c.state.in_([TrialState.RUNNING, TrialState.WAITING])
    return connection.scalars(select(_TRIALS.c.trial_id).where(is_open).order_by("trial_id").with_for_update()).all()


def set_attributes(connection: Connection, attributes_by_id: Mapping[int, Mapping[str, Any]]) -> None:
    rows: list[_Row] = [
        {"trial_id": trial_id, "key": key, "value": json.dumps(value)}
        for trial_id, attributes in attributes_by_id.items()
        for key, value in attributes.items()
    ]
    _execute(connection, _SET_ATTRIBUTE, rows)


def record_heartbeats(connection: Connection, trial_ids: Iterable[int]) -> None:
    _execute(connection, _BEAT, [{"trial_id": trial_id} for trial_id in trial_ids])


def _add_results(connection: Connection, trials_by_id: Mapping[int, FrozenTrial]) -> None:
    values: list[_Row] = []
    steps: list[_Row] = []
    for trial_id, trial in trials_by_id.items():
        if trial.value is not None:
            value, kind = models.TrialValueModel.value_to_stored_repr(trial.value)
            values.append({"trial_id": trial_id, "objective": 0, "value": value, "value_type": kind})
        for step, reported in trial.intermediate_values.items():
            stored, step_kind = models.TrialIntermediateValueModel.intermediate_value_to_stored_repr(reported)
            steps.append(
                {"trial_id": trial_id, "step": step, "intermediate_value": stored, "intermediate_value_type": step_kind}
            )
    _execute(connection, insert(models.TrialValueModel), values)
    _execute(connection, insert(models.TrialIntermediateValueModel), steps)
    set_attributes(connection, {trial_id: trial.user_attrs for trial_id, trial in trials_by_id.items()})


def add_params(connection: Connection, trials_by_id: Mapping[int, FrozenTrial]) -> None:
    as_json = cache(distribution_to_json)
    rows: list[_Row] = [
        {
            "trial_id": trial_id,
            "param_name": name,
            "param_value": distribution.to_internal_repr(trial.params[name]),
            "distribution_json": as_json(distribution),
        }
        for trial_id, trial in trials_by_id.items()
        for name, distribution in trial.distributions.items()
    ]
    _execute(connection, insert(models.TrialParamModel), rows)


def _utc(moment: datetime | None) -> datetime | None:
    if moment is None:
        return None
    return moment.astimezone(UTC).replace(tzinfo=None)


def _execute(connection: Connection, statement: Any, rows: list[_Row]) -> None:
    if rows:
        connection.execute(statement, rows)
