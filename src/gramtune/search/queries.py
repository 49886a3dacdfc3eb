"""Reading Optuna's tables directly, which is some fifty times cheaper than through its object mapper.

Writing goes through Optuna, apart from `batches`.
"""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from optuna.distributions import json_to_distribution
from optuna.trial import TrialState
from sqlalchemy import Connection, DateTime, bindparam, func, select, text

from gramtune.metrics.registry import Direction
from gramtune.search.definition import direction_of
from gramtune.search.sampling import complete
from gramtune.studyfile.space import Params, Space, space_from_json
from gramtune.variants.problem import TrialResult


@dataclass(frozen=True)
class StoredStudy:
    id: int
    name: str
    attributes: dict[str, Any]

    @property
    def made_by_gramtune(self) -> bool:
        return "definition" in self.attributes and "budget" in self.attributes

    @property
    def budget(self) -> int:
        return int(self.attributes["budget"])

    @property
    def definition(self) -> dict[str, Any]:
        return dict(self.attributes["definition"])

    @property
    def direction(self) -> Direction:
        return direction_of(self.definition)

    @property
    def space(self) -> Space:
        return space_from_json(self.definition["space"])


class StoredTrial(NamedTuple):
    id: int
    state: TrialState
    attributes: dict[str, Any]


def studies(connection: Connection, only: int | None = None) -> list[StoredStudy]:
    query = """
        SELECT s.study_id, s.study_name, a.key, a.value_json
        FROM studies s LEFT JOIN study_user_attributes a ON a.study_id = s.study_id
        WHERE :only IN (s.study_id, -1) ORDER BY s.study_id"""
    by_id: dict[int, StoredStudy] = {}
    for study_id, name, key, value in connection.execute(text(query), {"only": -1 if only is None else only}):
        study = by_id.setdefault(study_id, StoredStudy(study_id, name, {}))
        if key is not None:
            study.attributes[key] = json.loads(value)
    return list(by_id.values())


def trials(connection: Connection, study_id: int, after: int = -1, also: Collection[int] = ()) -> list[StoredTrial]:
    """The trials with a slot whose id is above `after`, or in `also`."""
    # Both halves should look trials up by primary key. `+ 0` stops the planner from scanning the whole study instead.
    select_trials = """
        SELECT t.trial_id, t.state, a.key, a.value_json
        FROM trials t JOIN trial_user_attributes a ON a.trial_id = t.trial_id WHERE t.study_id + 0 = :study AND"""
    query = text(
        f"{select_trials} t.trial_id > :after AND a.trial_id > :after UNION ALL {select_trials} t.trial_id IN :also"
    ).bindparams(bindparam("also", [*also, -1], expanding=True))
    by_id: dict[int, StoredTrial] = {}
    for trial_id, state, key, value in connection.execute(query, {"study": study_id, "after": after}):
        by_id.setdefault(trial_id, StoredTrial(trial_id, TrialState[state], {})).attributes[key] = json.loads(value)
    return [trial for _, trial in sorted(by_id.items()) if "slot" in trial.attributes]


def state_counts(connection: Connection, study_id: int) -> dict[str, int]:
    query = text("SELECT state, COUNT(*) FROM trials WHERE study_id = :study GROUP BY state")
    counts = {state: count for state, count in connection.execute(query, {"study": study_id})}  # noqa: C416
    names = {"finished": "COMPLETE", "running": "RUNNING", "failed": "FAIL"}
    return {name: counts.get(state, 0) for name, state in names.items()}


def silences(connection: Connection, trial_ids: Collection[int]) -> dict[int, float]:
    """The seconds since each trial's last heartbeat, by the database's clock."""
    now: datetime = connection.execute(select(func.now())).scalar_one().replace(tzinfo=None)
    query = text("SELECT trial_id, heartbeat FROM trial_heartbeats WHERE trial_id IN :ids")
    typed = query.bindparams(bindparam("ids", list(trial_ids), expanding=True)).columns(heartbeat=DateTime)
    return {trial_id: (now - beat).total_seconds() for trial_id, beat in connection.execute(typed)}


def finished_trials(connection: Connection, study: StoredStudy) -> list[TrialResult]:
    """The finished trials, by slot."""
    finished = [trial for trial in trials(connection, study.id) if trial.state is TrialState.COMPLETE]
    params: defaultdict[int, Params] = defaultdict(dict)
    query = text("""
        SELECT t.trial_id, p.param_name, p.param_value, p.distribution_json
        FROM trials t JOIN trial_params p ON p.trial_id = t.trial_id WHERE t.study_id = :study""")
    distribution = cache(json_to_distribution)
    for trial_id, name, value, described in connection.execute(query, {"study": study.id}):
        params[trial_id][name] = distribution(described).to_external_repr(value)

    timed = text("""
        SELECT t.trial_id, v.value, t.datetime_start, t.datetime_complete
        FROM trials t JOIN trial_values v ON v.trial_id = t.trial_id
        WHERE t.study_id = :study AND t.state = 'COMPLETE'""").columns(
        datetime_start=DateTime, datetime_complete=DateTime
    )
    values = {
        trial_id: (value, max((end - start).total_seconds(), 0))
        for trial_id, value, start, end in connection.execute(timed, {"study": study.id})
    }
    space = study.space
    return sorted(
        (
            TrialResult(
                slot=trial.attributes["slot"],
                params=complete(space, params[trial.id]),
                score=values[trial.id][0],
                fold_scores=trial.attributes["fold_scores"],
                converged=trial.attributes.get("converged", True),
                seconds=values[trial.id][1],
            )
            for trial in finished
        ),
        key=lambda trial: trial.slot,
    )
