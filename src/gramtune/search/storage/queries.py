"""Reading Optuna's tables directly, which is some fifty times cheaper than through its object mapper.

Writing goes through Optuna, apart from `batches`.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from optuna.distributions import json_to_distribution
from optuna.trial import TrialState
from sqlalchemy import Connection, DateTime, Executable, TextClause, bindparam, func, select, text

from gramtune.metrics.registry import METRICS, Direction
from gramtune.studyfile.space import Params, Space, space_from_json

ENQUEUED_PARAMS = "fixed_params"
_distribution = lru_cache(1024)(json_to_distribution)


def _query_of_trials(columns: str, table: str | None = None) -> TextClause:
    """A query of the trials `t` of :study whose id is above :after or in :also, joined to their rows `r` in `table`."""
    joined = f"JOIN {table} r ON r.trial_id = t.trial_id" if table else ""
    # Both halves should look trials up by primary key. `+ 0` stops the planner from scanning the whole study instead.
    start = f"SELECT t.trial_id, {columns} FROM trials t {joined} WHERE t.study_id + 0 = :study AND"
    newer = "t.trial_id > :after AND r.trial_id > :after" if table else "t.trial_id > :after"
    query = text(f"{start} {newer} UNION ALL {start} t.trial_id IN :also")
    return query.bindparams(bindparam("also", expanding=True))


_TRIALS = _query_of_trials("t.number, t.state, t.datetime_start, t.datetime_complete").columns(
    datetime_start=DateTime, datetime_complete=DateTime
)
_USER_ATTRIBUTES = _query_of_trials("r.key, r.value_json", "trial_user_attributes")
_SYSTEM_ATTRIBUTES = _query_of_trials("r.key, r.value_json", "trial_system_attributes")
_PARAMS = _query_of_trials("r.param_name, r.param_value, r.distribution_json", "trial_params")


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
        direction: Direction = self.definition.get("direction") or METRICS[self.definition["metric"]].direction
        return direction

    @property
    def space(self) -> Space:
        return space_from_json(self.definition["space"])


@dataclass
class StoredTrial:
    """`params` are those that Optuna has stored, and `enqueued_params` those given to `enqueue_trial`, if any."""

    id: int
    number: int
    state: TrialState
    started: datetime | None
    ended: datetime | None
    attributes: dict[str, Any] = field(default_factory=dict)
    params: Params = field(default_factory=dict)
    enqueued_params: Params | None = None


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


def trials(
    connection: Connection, study_id: int, after: int = -1, known: Mapping[int, StoredTrial] = {}
) -> list[StoredTrial]:
    """The trials whose id is above `after` or among the `known`, in the order of their ids.

    A known trial is read again only if its state has changed, or it has been started anew.
    """
    # The states are read first, so a trial that reads as finished has all its other rows.
    changed: dict[int, StoredTrial] = {}
    arguments = {"study": study_id, "after": after, "also": [*known, -1]}
    for trial_id, number, state, started, ended in connection.execute(_TRIALS, arguments).all():
        old = known.get(trial_id)
        if old is None or old.state.name != state or old.started != started:
            changed[trial_id] = StoredTrial(trial_id, number, TrialState[state], started, ended)
    arguments["also"] = [*changed.keys() & known.keys(), -1]

    def rows_of_trials(query: Executable) -> Iterator[tuple[Any, ...]]:
        """The query's rows for the changed trials, each with its trial in place of the id."""
        if changed:
            for row in connection.execute(query, arguments).all():
                if row[0] in changed:
                    yield changed[row[0]], *row[1:]

    for trial, key, value in rows_of_trials(_USER_ATTRIBUTES):
        trial.attributes[key] = json.loads(value)
    for trial, name, value, described in rows_of_trials(_PARAMS):
        trial.params[name] = _distribution(described).to_external_repr(value)
    if any(trial.state is TrialState.WAITING for trial in changed.values()):
        for trial, key, value in rows_of_trials(_SYSTEM_ATTRIBUTES):
            if key == ENQUEUED_PARAMS:
                trial.enqueued_params = json.loads(value)
    return sorted({**known, **changed}.values(), key=lambda trial: trial.id)


def slots_after(connection: Connection, study_id: int, after: int) -> set[str | None]:
    """The slots, as decimal strings, of the trials whose id is above `after`. None stands for a trial with no slot."""
    query = """
        SELECT (SELECT value_json FROM trial_user_attributes a WHERE a.trial_id = t.trial_id AND a.key = 'slot')
        FROM trials t WHERE t.study_id + 0 = :study AND t.trial_id > :after"""
    return set(connection.scalars(text(query), {"study": study_id, "after": after}))


def trials_by_slot(connection: Connection, study_id: int) -> dict[int, tuple[int, int]]:
    """The id and the number of each finished trial, by its slot, and by the negative one that an added trial gets."""
    query = """
        SELECT t.trial_id, t.number, a.value_json FROM trials t
        LEFT JOIN trial_user_attributes a ON a.trial_id = t.trial_id AND a.key = 'slot'
        WHERE t.study_id = :study AND t.state = 'COMPLETE' ORDER BY t.number DESC"""
    rows = connection.execute(text(query), {"study": study_id}).all()
    added = {-1 - number: (trial_id, number) for trial_id, number, _ in rows}
    return added | {int(slot): (trial_id, number) for trial_id, number, slot in rows if str(slot).isdigit()}


def enqueued_params(connection: Connection, study_id: int) -> list[Params]:
    """The parameters of every trial that was ever enqueued, whether or not it has run."""
    rows = connection.execute(_SYSTEM_ATTRIBUTES, {"study": study_id, "after": -1, "also": [-1]})
    return [json.loads(value) for _, key, value in rows if key == ENQUEUED_PARAMS]


def silent_trials(connection: Connection, study_id: int, seconds: float) -> set[int]:
    """The ids of the running trials that have had no heartbeat for so long, by the database's clock."""
    now: datetime = connection.execute(select(func.now())).scalar_one().replace(tzinfo=None)
    query = text("""
        SELECT t.trial_id FROM trials t LEFT JOIN trial_heartbeats h ON h.trial_id = t.trial_id
        WHERE t.study_id = :study AND t.state = 'RUNNING' AND (h.heartbeat IS NULL OR h.heartbeat < :oldest)""")
    oldest = bindparam("oldest", now - timedelta(seconds=seconds), DateTime)
    return set(connection.scalars(query.bindparams(oldest, study=study_id)))
