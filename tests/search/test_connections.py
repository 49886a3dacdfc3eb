"""The settings of a connection: whose they are, and how long they last."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import optuna
import psycopg
import pytest
from sqlalchemy import NullPool, text

from gramtune.plan.options import Options
from tests import postgres
from tests.support import write_study

IDLE = "idle_in_transaction_session_timeout"
SETTINGS = f"SELECT current_setting('TimeZone'), current_setting('{IDLE}'), current_setting('transaction_isolation')"
on_postgresql = pytest.mark.parametrize("storage", ["postgresql"], indirect=True)


def on_both_engines(url, look):
    """What `look` sees on a connection of gramtune's, and on one of Optuna's."""
    with Options(storage=url).database() as database, database.storage.engine.connect() as optunas:
        return [database.read(look), look(optunas)]


def settings(connection):
    return tuple(connection.execute(text(SETTINGS)).one())


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["pgbouncer"], indirect=True)
def test_nothing_leaks_to_pgbouncers_other_clients(storage, command):
    with ExitStack() as stack:
        clients = [stack.enter_context(psycopg.connect(storage)) for _ in range(postgres.PgBouncer.SESSIONS)]

        def in_every_session(query):
            """Each client keeps its transaction until all have one, so no two share a session."""
            rows = [client.execute(query).fetchone() for client in clients]
            for client in clients:
                client.rollback()
            return set(rows)

        sessions = in_every_session("SELECT pg_backend_pid()")
        command("worker", write_study(trials=20))
        assert on_both_engines(storage, settings) == [("UTC", "15s", "read committed")] * 2
        assert in_every_session("SELECT pg_backend_pid()") == sessions
        assert in_every_session(SETTINGS) == {("Asia/Tokyo", "0", "repeatable read")}
        assert in_every_session("SELECT count(*) FROM pg_prepared_statements") == {(0,)}


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["pgbouncer"], indirect=True)
def test_more_workers_than_sessions_create_the_tables(storage, monkeypatch):
    monkeypatch.setenv("GRAMTUNE_PATIENCE", "1e-9")  # A retry would hide that they blocked each other.
    workers = 3 * postgres.PgBouncer.SESSIONS

    def start(_):
        with Options().database() as database:
            return database.new_storage(poolclass=NullPool).get_all_studies()

    with ThreadPoolExecutor(workers) as threads:
        assert list(threads.map(start, range(workers))) == [[]] * workers


@pytest.mark.slow
@on_postgresql
def test_a_postgresql_urls_options_win_apart_from_the_time_zone(storage):
    def look(connection):
        given = connection.connection.driver_connection.info.get_parameters()
        return given["connect_timeout"], given["keepalives_idle"], given["tcp_user_timeout"], *settings(connection)[:2]

    url = f"{storage}?connect_timeout=44&keepalives_idle=55&options=-c{IDLE}%3D66s%20-cTimeZone%3DEurope/Oslo"
    assert on_both_engines(url, look) == [("44", "55", "30000", "UTC", "66s")] * 2


@pytest.mark.parametrize(("query", "milliseconds"), [("", [1000, 60_000]), ("?timeout=7", [7000, 7000])])
def test_a_sqlite_urls_timeout_wins(query, milliseconds):
    seen = on_both_engines(f"sqlite:///a.db{query}", lambda connection: connection.scalar(text("PRAGMA busy_timeout")))
    assert seen == milliseconds


@pytest.mark.slow
def test_a_sql_ascii_database_keeps_any_name(server, command, monkeypatch):
    monkeypatch.setenv("GRAMTUNE_STORAGE", server.new_database("ENCODING 'SQL_ASCII' TEMPLATE template0"))
    write_study(name="größe-ж")
    for budget in (2, 3):
        command("worker", "study.toml", "--trials", budget)
    (study,) = json.loads(command("best", "study.toml", "--json").out)["studies"]
    assert (study["study"], study["finished"]) == ("größe-ж/ridge", 3)


@pytest.mark.parametrize("name", ["file:in/a%2520b.db", "file://{folder}/in/a%2520b.db", "in/a b.db"])
def test_a_sqlite_uri_names_its_file(command, tmp_path, name):
    url = f"sqlite:///{name.format(folder=tmp_path)}?uri=true"
    with Options(storage=url).database() as database:
        database.write(lambda _: optuna.create_study(storage=database.storage, study_name="kept"))
    for same in (url, f"{url}&mode=ro" if "file:" in url else url, "sqlite:///in/a b.db"):
        assert "kept" in command("list", "--storage", same).out
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("url", ["sqlite:///file:a?mode=memory&uri=true", "sqlite:///file::memory:?uri=true"])
def test_a_database_in_memory_is_refused(command, url):
    assert "sqlite:///studies.db" in command("list", "--storage", url, status=2).err
