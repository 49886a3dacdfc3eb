"""A database that refuses, is full, is damaged or is read-only."""

import json
import os
import shutil
import sqlite3
import subprocess
import uuid
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy import Engine, event, text
from sqlalchemy.exc import OperationalError

from gramtune.plan.options import Options
from gramtune.search.storage.failures import Kind, diagnose
from gramtune.search.storage.snapshot import Snapshot
from tests.conftest import missing
from tests.crew import counts
from tests.support import GRAMTUNE, SQLITE, write_study

FILE = Path("storage/studies.db")
on_postgresql = pytest.mark.parametrize("storage", ["postgresql"], indirect=True)


@pytest.fixture(autouse=True)
def _short_patience(monkeypatch):
    """Long enough for a command that retries to say that it is waiting."""
    monkeypatch.setenv("GRAMTUNE_PATIENCE", "5")


def execute(url, statements):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statements)


def fail_writes(url, table, sqlstate, times):
    """The server raises this error at the next writes. A sequence counts them, as no rollback undoes that."""
    execute(
        url,
        f"""CREATE SEQUENCE tries;
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('tries') <= {times} THEN RAISE 'it went wrong' USING ERRCODE = '{sqlstate}'; END IF;
            RETURN NULL;
        END $$;
        CREATE TRIGGER fail BEFORE INSERT OR UPDATE ON {table} EXECUTE FUNCTION fail()""",
    )


def error_line(outcome):
    assert "Waiting" not in outcome.err
    assert outcome.err.count("Error") == 1
    return outcome.err.splitlines()[-1]


@pytest.mark.slow
@on_postgresql
def test_a_missing_privilege_is_not_waited_for(storage, command, monkeypatch):
    command("worker", write_study())
    role = f"guest_{uuid.uuid4().hex}"
    name = storage.rpartition("/")[2]
    execute(storage, f"CREATE ROLE {role} LOGIN PASSWORD 's3cret-pw'")
    execute(storage, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    monkeypatch.setenv("GRAMTUNE_STORAGE", storage.replace("tester", role))
    assert "demo/ridge" in command("list").out
    assert "permission denied for table" in error_line(command("worker", "study.toml", "--trials", 9, status=2))
    execute(storage, f"REVOKE CONNECT ON DATABASE {name} FROM PUBLIC")
    assert "permission denied for database" in error_line(command("list", status=2))


@pytest.mark.slow
@on_postgresql
@pytest.mark.parametrize(
    ("table", "sqlstate", "advice"),
    [
        ("study_user_attributes", "53100", "disk is full"),
        ("trials", "53100", "disk is full"),
        ("trials", "XX001", "damaged"),
    ],
    ids=["full, through Optuna", "full", "damaged"],
)
def test_a_lasting_postgresql_error_stops_the_worker(storage, command, table, sqlstate, advice):
    command("worker", write_study())
    fail_writes(storage, table, sqlstate, times=999)
    line = error_line(command("worker", "study.toml", "--trials", 9, status=2))
    assert all(part in line for part in (storage.rpartition("/")[2], "it went wrong", advice))
    assert ("are safe" in line) == (advice != "damaged")


@pytest.mark.slow
@on_postgresql
@pytest.mark.parametrize(("table", "sqlstate"), [("study_user_attributes", "40P01"), ("trials", "53200")])
def test_a_passing_postgresql_error_is_retried(storage, command, table, sqlstate):
    command("worker", write_study())
    fail_writes(storage, table, sqlstate, times=1)
    command("worker", "study.toml", "--trials", 9)
    assert counts(storage)["finished"] == 9
    with psycopg.connect(storage) as connection:
        assert connection.execute("SELECT last_value > 1 FROM tries").fetchone() == (True,)


@pytest.mark.slow
@on_postgresql
def test_a_restart_just_after_begin_is_retried(storage, command):
    """If a server answers BEGIN and then announces its shutdown, psycopg reports only that it got two answers."""
    errors = [psycopg.InternalError("received 2 results from command 'BEGIN ISOLATION LEVEL READ COMMITTED'")]

    def fail_once(*_):
        if errors:
            raise errors.pop()

    command("worker", write_study())
    event.listen(Engine, "do_execute", fail_once)
    try:
        command("worker", "study.toml", "--trials", 9)
    finally:
        event.remove(Engine, "do_execute", fail_once)
    assert not errors
    assert counts(storage)["finished"] == 9


@pytest.mark.slow
def test_a_full_sqlite_database_is_named_and_the_search_goes_on_later(command):
    def forbid_growth(connection):
        connection.exec_driver_sql("PRAGMA max_page_count = 1")

    command("worker", write_study())
    event.listen(Engine, "begin", forbid_growth)
    try:
        line = error_line(command("worker", "study.toml", "--trials", 99, status=2))
    finally:
        event.remove(Engine, "begin", forbid_growth)
    assert all(part in line for part in (str(FILE), "Its disk is full"))
    command("worker", "study.toml", "--trials", 99)
    assert counts(SQLITE)["finished"] == 99


@pytest.mark.parametrize(("free", "kind"), [(0, Kind.FULL), (10**9, Kind.OTHER)])
def test_an_io_error_is_put_down_to_the_disk_only_if_it_is_full(monkeypatch, free, kind):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    error = sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorname = "SQLITE_IOERR_SHMSIZE"
    Path("a.db").touch()
    assert diagnose(OperationalError(None, None, error), Options(storage="sqlite:///a.db").address).kind is kind


@pytest.mark.slow
@pytest.mark.parametrize("intact", [0, 4096], ids=["header", "tables"])
def test_a_damaged_file_is_not_called_safe(command, intact):
    with Options().database() as database:
        database.write(lambda _: None)
    FILE.write_bytes(FILE.read_bytes()[:intact].ljust(FILE.stat().st_size, b"?"))
    for arguments in (["list"], ["worker", write_study()]):
        line = error_line(command(*arguments, status=2))
        assert all(part in line for part in (str(FILE), "damaged"))
        assert "safe" not in line


def without_write_access(folder, *arguments):
    """Run a command while the folder is read-only. Root gives up its right to ignore permissions."""
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        missing("setpriv")
    prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    try:
        assert subprocess.run([*prefix, "touch", f"{folder}/new"], capture_output=True).returncode
        done = subprocess.run([*prefix, *GRAMTUNE, *arguments, "--out", folder], capture_output=True, text=True)
    finally:
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_read_only_folder_shows_every_commit(command):
    command("worker", write_study())
    assert not Path(f"{FILE}-wal").exists()
    assert without_write_access("storage", "list").split()[-5:] == ["demo/ridge", "4", "4", "0", "0"]

    with closing(sqlite3.connect(FILE)) as reader:  # While it is open, new commits stay in the write-ahead log.
        reader.execute("SELECT * FROM studies").fetchall()
        command("worker", "study.toml", "--trials", 7)
        subprocess.run(["cp", "-r", "storage", "crashed"], check=True)
        assert without_write_access("storage", "list").split()[-5:] == ["demo/ridge", "7", "7", "0", "0"]
    shutil.copytree("crashed", "log-alone", ignore=shutil.ignore_patterns("*-shm"))
    with closing(sqlite3.connect("file:crashed/studies.db?immutable=1", uri=True)) as without_log:
        assert without_log.execute("SELECT count(*) FROM trials").fetchone() == (4,)
    for folder in ("crashed", "log-alone"):
        (study,) = json.loads(without_write_access(folder, "best", "study.toml", "--json"))["studies"]
        assert study["finished"] == 7


def test_a_snapshot_follows_its_database():
    with closing(sqlite3.connect("a.db", isolation_level=None)) as owner, closing(Snapshot(Path("a.db"))) as snapshot:
        owner.executescript("PRAGMA journal_mode=WAL; CREATE TABLE rows (value)")
        for expected in range(3):
            with snapshot.current().connect() as connection:
                assert connection.scalar(text("SELECT count(*) FROM rows")) == expected
            owner.execute("INSERT INTO rows VALUES (1)")
