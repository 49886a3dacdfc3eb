"""Adding many finished trials in a few statements, where Optuna's `add_trial` takes over a dozen for each.

The rows are exactly Optuna's, which a test holds against the installed version on both databases.
"""

import json
from collections.abc import Sequence
from functools import cache

from optuna.distributions import distribution_to_json
from optuna.storages._rdb import models
from optuna.trial import FrozenTrial
from sqlalchemy import Connection, func, insert, select
from sqlalchemy.orm import Session


def add_trials(connection: Connection, study_id: int, trials: Sequence[FrozenTrial]) -> None:
    """The caller must hold the study's lock. The trials may have a value, parameters and user attributes."""
    if not trials:
        return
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
    with Session(connection, join_transaction_mode="rollback_only") as session:
        session.add_all(records)
        session.flush()
        by_id = {record.trial_id: trial for record, trial in zip(records, trials, strict=True)}
        session.commit()

    as_json = cache(distribution_to_json)
    values, params, attributes = (list[dict[str, object]]() for _ in range(3))
    for trial_id, trial in by_id.items():
        if trial.value is not None:
            value, value_type = models.TrialValueModel.value_to_stored_repr(trial.value)
            values.append({"trial_id": trial_id, "objective": 0, "value": value, "value_type": value_type})
        params += [
            {
                "trial_id": trial_id,
                "param_name": name,
                "param_value": distribution.to_internal_repr(trial.params[name]),
                "distribution_json": as_json(distribution),
            }
            for name, distribution in trial.distributions.items()
        ]
        attributes += [
            {"trial_id": trial_id, "key": key, "value_json": json.dumps(entry)}
            for key, entry in trial.user_attrs.items()
        ]
    tables = (models.TrialValueModel, models.TrialParamModel, models.TrialUserAttributeModel)
    for table, rows in zip(tables, (values, params, attributes), strict=True):
        if rows:
            connection.execute(insert(table), rows)
