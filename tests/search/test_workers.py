"""Several real processes on one database, and what befalls them."""

import signal
from pathlib import Path

import optuna
import psutil
import pytest

import gramtune
from gramtune.plan.options import Options
from gramtune.search.storage import catalogue
from tests import postgres
from tests.crew import counts, gone, outcomes, trials, unleash, write_puppet_study
from tests.support import slow_on_postgresql, table, wait_for, write_study

SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgresql", "pgbouncer")]
on_every_database = pytest.mark.parametrize("storage", ["sqlite", *SERVERS], indirect=True)


@pytest.fixture
def _short_grace(monkeypatch):
    monkeypatch.setenv("GRAMTUNE_GRACE", "3")


def holding_worker(crew, url, *flags):
    """A worker in the middle of slot 0."""
    Path("hold").touch()
    worker = crew.worker(*flags)
    wait_for(lambda: counts(url)["running"] and trials(url, "demo/puppet")[0].user_attrs.get("fold_scores"))
    return worker


def suspend_between_transactions(process):
    """A process that is stopped with SQLite's lock would block all others, so the lock is held here meanwhile."""

    def suspend(_):
        process.suspend()
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)

    with Options().database() as database:
        (study,) = catalogue.all_studies(database)
        database.write(suspend, lock=study.id)


@pytest.mark.slow
def test_sixteen_workers_on_an_empty_database(storage, crew, command):
    write_puppet_study(48, seconds=0.05)
    crew.finish(*[crew.worker() for _ in range(16)])
    command("worker", write_puppet_study(48), "--workers", 1, "--name", "alone")
    assert outcomes(storage, "demo/puppet") == outcomes(storage, "alone/puppet")
    assert len({trial.user_attrs["worker"] for trial in trials(storage, "demo/puppet")}) > 1


@pytest.mark.slow
@pytest.mark.usefixtures("_short_grace")
@on_every_database
def test_ridge_through_mishaps(storage, crew, command, request):
    write_study(train=table(1500, words=4), trials=1500)  # With so many rows, trials run in processes.
    server = request.getfixturevalue("server") if storage.startswith("postgres") else None
    command("worker", "study.toml", "--storage", "sqlite:///alone.db")
    finished_at_the_last_mishap = unleash(crew, storage, size=2, kills=3, server=server)
    assert 0 < finished_at_the_last_mishap < 1500
    assert outcomes(storage, "demo/ridge") == outcomes("sqlite:///alone.db", "demo/ridge")


@pytest.mark.slow
@pytest.mark.usefixtures("_short_grace")
@pytest.mark.parametrize(
    ("rows", "keys"),
    [
        (1500, {"sampler": "tpe", "trials": 300}),
        (1500, {"race": True, "trials": 4000}),
        (1500, {"sampler": "tpe", "race": True, "trials": 300}),
        (60, {"trials": 12_000}),
    ],
    ids=["tpe", "race", "raced tpe", "batches"],
)
def test_other_searches_through_mishaps(storage, crew, request, rows, keys):
    """Which trials run depends on the timing here, but each slot ends once, with the scores of its parameters."""
    write_study(train=table(rows, words=4), **keys)
    server = request.getfixturevalue("server") if storage.startswith("postgres") else None
    assert 0 < unleash(crew, storage, size=2, kills=3, server=server) < keys["trials"]
    stored = trials(storage, "demo/ridge")
    objective = gramtune.objective("study.toml")
    assert [trial.user_attrs["slot"] for trial in stored] == list(range(keys["trials"]))
    assert len({frozenset(trial.params.items()) for trial in stored}) == keys["trials"]
    assert {trial.state.name for trial in stored} == ({"COMPLETE", "PRUNED"} if "race" in keys else {"COMPLETE"})
    finished = [trial for trial in stored if trial.state.name == "COMPLETE"]
    for trial in finished[:: len(finished) // 100 + 1]:
        assert trial.value == objective(optuna.trial.FixedTrial(trial.params))


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
@on_every_database
def test_a_signal_hands_the_slot_back(storage, crew, command, number, status):
    write_puppet_study()
    worker = holding_worker(crew, storage)
    (running,) = trials(storage, "demo/puppet")
    assert running.user_attrs["worker"].endswith(f":{worker.pid}")

    crew.signal(worker, number)
    crew.finish(worker, status=status)
    assert "worker study.toml" in crew.log(worker)
    assert "Traceback" not in crew.log(worker)
    assert [state for _, state, *_ in outcomes(storage, "demo/puppet")] == ["WAITING"]
    Path("hold").unlink()
    command("worker", "study.toml")
    assert counts(storage) == {"finished": 4, "running": 0, "failed": 0}


@pytest.mark.usefixtures("_short_grace")
@pytest.mark.parametrize(
    "fate", ["killed", *(pytest.param(fate, marks=pytest.mark.slow) for fate in ("fit frozen", "late"))]
)
@slow_on_postgresql
@pytest.mark.slow
def test_a_silent_workers_slot_is_run_again(storage, crew, command, fate):
    write_puppet_study()
    worker = holding_worker(crew, storage)
    parent = psutil.Process(worker.pid)
    children = [child for child in parent.children() if "resource_tracker import main" not in " ".join(child.cmdline())]
    if fate == "killed":
        worker.kill()
        wait_for(lambda: gone(children))
    elif fate == "fit frozen":
        children[0].suspend()
    else:  # The fit goes on, so its result is waiting when the parent wakes.
        suspend_between_transactions(parent)
    Path("hold").unlink()
    command("worker", "study.toml")
    before = trials(storage, "demo/puppet")
    assert [trial.state.name for trial in before] == ["COMPLETE"] * 4
    assert before[0].user_attrs["crashes"] == 1
    if fate != "killed":
        crew.signal(worker, signal.SIGCONT)
        crew.finish(worker)
        assert trials(storage, "demo/puppet") == before


@pytest.mark.parametrize("storage", SERVERS, indirect=True)
def test_a_result_is_kept_through_a_restart(storage, server, crew):
    write_puppet_study(1)
    worker = holding_worker(crew, storage)
    server.stop()
    try:
        Path("hold").unlink()
        wait_for(lambda: "Waiting" in crew.log(worker))
    finally:
        server.start()
    crew.finish(worker)
    (trial,) = trials(storage, "demo/puppet")
    assert trial.state.name == "COMPLETE"
    assert "crashes" not in trial.user_attrs
    assert postgres.PASSWORD not in crew.log(worker) + str(trial)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://tester:s3cret@127.0.0.1:{closed}/db",
        "postgresql://tester@127.0.0.1:{closed}/db?password=s3cret",
        "postgresql://tester:s3cret@127.0.0.1:{open}/postgres",
        "postgresql://tester:s3@cret@127.0.0.1:{closed}/db",
        "postgresql:/tester:s3cret@127.0.0.1",
    ],
)
def test_an_unusable_database_is_named_without_its_password(server, command, monkeypatch, url):
    monkeypatch.setenv("GRAMTUNE_PATIENCE", "0.5")
    url = url.format(closed=postgres.free_port(), open=server.port)
    outcome = command("worker", write_study(), "--storage", url, status=2)
    assert "storage" in outcome.err
    assert "cret" not in outcome.err + outcome.out
