import gc
import os
import shutil
import sys
import warnings
from datetime import UTC, datetime
from typing import NamedTuple
from unittest import mock

import hypothesis
import optuna
import pytest
from optuna.storages._rdb.storage import _VersionManager
from threadpoolctl import threadpool_limits

from gramtune import cli, console
from gramtune.search.storage.database import Database
from gramtune.study import resources, result_folder
from gramtune.variants.registry import REGISTERED
from tests import postgres

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
hypothesis.settings.load_profile("seeded")
optuna.logging.set_verbosity(optuna.logging.WARNING)
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # MLflow would otherwise report its use over the network.


def pytest_collection_finish():
    gc.freeze()  # Every full collection would walk all that the libraries' imports have made.


def missing(program):
    """CI installs every program, so there a missing one is a failure."""
    (pytest.fail if os.environ.get("GRAMTUNE_TEST_ALL") else pytest.skip)(f"{program} is not installed")


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def _optunas_tables(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "studies.db"
    optuna.storages.RDBStorage(f"sqlite:///{path}").engine.dispose()
    return path


@pytest.fixture
def light_runs(monkeypatch, _optunas_tables):
    """Spare a small study what takes longer than its search: starting workers and creating tables."""
    new_storage = Database.new_storage

    def with_tables(database, **options):
        if (file := database.address.file) and file.parent.is_dir() and not file.exists():
            shutil.copy(_optunas_tables, file)
        return new_storage(database, **options)

    monkeypatch.setattr(Database, "new_storage", with_tables)
    monkeypatch.setattr(resources, "cores", lambda: 1)


@pytest.fixture(autouse=True)
def _clean_slate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GRAMTUNE_STORAGE", raising=False)
    with console.progress_scope(bars=False):
        yield


@pytest.fixture(autouse=True)
def _one_day(monkeypatch):
    """A model file holds the day of its fit. Tests that compare the bytes of two fits must also pass at midnight."""
    start = datetime.now(UTC)
    monkeypatch.setattr(result_folder, "datetime", mock.Mock(now=start.astimezone))


@pytest.fixture
def own_variants():
    """Undo the test's calls of `register_variant`."""
    with mock.patch.dict(REGISTERED):
        yield


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch):
    """Run the command line in this process, and check its exit status."""

    def call(*arguments, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["gramtune", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        outcome = Outcome(stop.value.code or 0, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return call


@pytest.fixture(scope="session")
def server():
    if not postgres.find_binaries():
        missing("PostgreSQL")
    with postgres.Server() as running:
        yield running


@pytest.fixture(scope="session")
def pgbouncer(server):
    if not postgres.find_pgbouncer():
        missing("PgBouncer")
    with postgres.PgBouncer(server) as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def storage(request, tmp_path, monkeypatch):
    """The URL of an empty database, which commands also find in their environment. A test may ask for "pgbouncer"."""
    server = request.getfixturevalue("server") if request.param != "sqlite" else None
    url = server.new_database() if server else f"sqlite:///{tmp_path}/studies.db"
    if request.param == "pgbouncer":
        url = request.getfixturevalue("pgbouncer").in_front_of(url)
    monkeypatch.setenv("GRAMTUNE_STORAGE", url)
    yield url
    if server:
        server.drop_database(url)


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser.new_page()
        browser.close()


@pytest.fixture(scope="session", autouse=True)
def _migrations_read_once():
    """Optuna reads all its migration scripts twice for each storage that it opens, and they never change."""
    scripts = optuna.storages.RDBStorage("sqlite://")._version_manager._create_alembic_script()
    with mock.patch.object(_VersionManager, "_create_alembic_script", return_value=scripts):
        yield


@pytest.fixture
def warned(recwarn):
    """Gives the warnings since its last call, as one text."""

    def messages():
        text = "\n".join(str(warning.message) for warning in recwarn)
        recwarn.clear()
        return text

    warnings.simplefilter("always")
    return messages
