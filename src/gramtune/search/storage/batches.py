"""Adding many trials in a few statements, where Optuna's `add_trial` takes over a dozen for each.

The rows are exactly Optuna's, which a test holds against the installed version on both databases.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from optuna.distributions import distribution_to_json
from optuna.storages._rdb import models
from optuna.trial import FrozenTrial
from sqlalchemy import Connection, func, insert, select
from sqlalchemy.orm import Session

_Row = dict[str, object]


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

    values, steps, attributes = (list[_Row]() for _ in range(3))
    for trial_id, trial in by_id.items():
        if trial.value is not None:
            value, kind = models.TrialValueModel.value_to_stored_repr(trial.value)
            values.append({"trial_id": trial_id, "objective": 0, "value": value, "value_type": kind})
        for step, reported in trial.intermediate_values.items():
            stored, step_kind = models.TrialIntermediateValueModel.intermediate_value_to_stored_repr(reported)
            steps.append(
                {"trial_id": trial_id, "step": step, "intermediate_value": stored, "intermediate_value_type": step_kind}
            )
        for key, entry in trial.user_attrs.items():
            attributes.append({"trial_id": trial_id, "key": key, "value_json": json.dumps(entry)})
    _insert(connection, models.TrialValueModel, values)
    _insert(connection, models.TrialIntermediateValueModel, steps)
    _insert(connection, models.TrialUserAttributeModel, attributes)
    add_params(connection, by_id)
    return list(by_id)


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
    _insert(connection, models.TrialParamModel, rows)


def _insert(connection: Connection, table: Any, rows: list[_Row]) -> None:
    if rows:
        connection.execute(insert(table), rows)
