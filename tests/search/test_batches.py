from datetime import datetime, timedelta
from functools import partial

import optuna
import sqlalchemy
from optuna.trial import TrialState, create_trial

from gramtune.plan.options import Options
from gramtune.search.sampling import distributions, draw
from gramtune.search.storage.batches import add_trials, finish_trials
from gramtune.studyfile.space import Choice, Range

SPACE = {
    "C": Range(0.01, 9.0, log=True),
    "order": Range(1, 5),
    "case": Choice(("a'b", "Ä")),
    "idf": Choice((True, False)),
}


def trial_of(slot):
    failed = slot % 4 == 3
    pruned = slot % 4 == 2
    trial = create_trial(
        state=TrialState.FAIL if failed else TrialState.PRUNED if pruned else TrialState.COMPLETE,
        intermediate_values={0: 0.1, 1: slot / 7} if pruned else {},
        value=None if failed else slot / 7,
        params=draw(SPACE, 0, slot),
        distributions=distributions(SPACE),
        user_attrs={"slot": slot, "fold_scores": [0.1, 1 / 3]} | ({"failure": "ä '%s"} if failed else {}),
    )
    trial.datetime_start = datetime(2020, 7, 1, 12, 0, slot, 123456)
    trial.datetime_complete = trial.datetime_start + timedelta(microseconds=700)
    return trial


def rows_of(connection, study_id):
    """Every column of every table about the study's trials, with each trial's number in place of the ids."""
    tables = sqlalchemy.MetaData()
    rows = {}
    tables.reflect(connection)
    trials = tables.tables["trials"]
    for name, table in tables.tables.items():
        if "trial_id" in table.c:
            columns = [column for column in table.c if not column.name.endswith("_id")]
            query = sqlalchemy.select(trials.c.number, *columns).where(trials.c.study_id == study_id)
            query = query.where(table.c.trial_id == trials.c.trial_id).order_by(*table.primary_key)
            rows[name] = connection.execute(query).all()
    return rows


def test_a_batch_leaves_the_rows_that_optuna_would(storage):
    trials = [trial_of(slot) for slot in range(9)]
    with Options().database() as database:
        plain, batched = (optuna.create_study(storage=database.storage, study_name=name) for name in "ab")
        plain.add_trials(trials)
        for batch in (trials[:5], [], trials[5:8]):
            database.write(lambda connection, batch=batch: add_trials(connection, batched._study_id, batch))
        batched.add_trial(trials[8])
        theirs, ours = database.read(lambda connection: [rows_of(connection, s._study_id) for s in (plain, batched)])
    assert len(theirs["trial_params"]) == 36
    assert ours == theirs


def test_finishing_leaves_the_rows_that_optuna_would_and_only_the_first_result_counts(storage):
    trials = [trial_of(slot) for slot in range(4)]
    running = [
        create_trial(state=TrialState.RUNNING, params=one.params, distributions=one.distributions) for one in trials
    ]
    with Options().database() as database:
        plain, batched = (optuna.create_study(storage=database.storage, study_name=name) for name in "ab")
        plain.add_trials(trials)
        ids = database.write(lambda connection: add_trials(connection, batched._study_id, running))
        for results in (trials, trials[::-1]):
            database.write(partial(finish_trials, trials_by_id=dict(zip(ids, results, strict=True))), shared=True)
        theirs, ours = database.read(lambda connection: [rows_of(connection, s._study_id) for s in (plain, batched)])
    assert ours == theirs
