"""What a second worker gains, what the database allows, and what a dashboard refresh costs."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from unittest import mock
from urllib.request import urlopen
from wsgiref.simple_server import make_server

import optuna
import optuna_dashboard

from benchmarks.measuring import gramtune, print_table
from gramtune.plan.options import Options
from gramtune.search.storage.dashboard import dashboard_server
from tests import postgres
from tests.crew import Crew, trials, write_puppet_study
from tests.support import write_study

CREW = 32
DASHBOARD_TRIALS = 4000
DASHBOARD_MEMORY_SECONDS = 10  # optuna-dashboard repeats its last answer for this long.


def run(bench):
    with postgres.Server(durable=True) as server:
        second_worker(bench, server)
        databases = {"SQLite": f"sqlite:///{Path.cwd()}/crew.db", "PostgreSQL": server.new_database()}
        print_table(
            [f"{CREW} workers", "sleep a trial, s", "trials a second", "share of the time asleep"],
            [(name, *sleepers(url, *load)) for name, url in databases.items() for load in ((0.003, 12_000), (3, 320))],
        )
    print_refresh()


def second_worker(bench, server):
    study = [bench.study_file("germeval2018"), "--trials", 60, "--workers", 1]

    def wall(url, count):
        with ThreadPoolExecutor() as pool:
            return max(pool.map(lambda _: gramtune("worker", *study, "--storage", url).wall, range(count)))

    rows = []
    files = (f"sqlite:///{Path.cwd()}/{count}.db" for count in (1, 2))
    for name, new_database in (("SQLite", files.__next__), ("PostgreSQL", server.new_database)):
        one = wall(new_database(), 1)
        two = wall(new_database(), 2)
        rows.append((name, one, two, one / two))
    print_table(["60 trials of germeval2018", "one worker, s", "two, s", "ratio"], rows)


def sleepers(url, seconds, budget):
    """The rate is taken over half of the study, when all workers have started and none has left."""
    name = f"sleep-{seconds}"
    write_puppet_study(budget, seconds=seconds / 3, folds=3, name=name)
    with mock.patch.dict(os.environ, GRAMTUNE_STORAGE=url), Crew() as crew:
        crew.finish(*[crew.worker() for _ in range(CREW)], seconds=600)
    ends = sorted(trial.datetime_complete for trial in trials(url, f"{name}/puppet"))
    middle = ends[2 * budget // 5 : -budget // 10]
    rate = (len(middle) - 1) / (middle[-1] - middle[0]).total_seconds()
    return seconds, rate, f"{rate * seconds / CREW:.0%}"


def print_refresh():
    # A database of its own makes it study 1, also in a folder that earlier parts have used.
    gramtune("worker", write_study(trials=DASHBOARD_TRIALS), "--out", "dashboard")
    with Options(out=Path("dashboard")).database() as database:
        bare = optuna_dashboard.wsgi(optuna.storages.RDBStorage(database.address.for_optuna))
        ours, stock = (
            refresh_seconds(server)
            for server in (dashboard_server(database, "127.0.0.1", 0, False), make_server("127.0.0.1", 0, bare))
        )
    print_table(
        ["dashboard refresh", "gramtune, s", "bare `RDBStorage`, s", "ratio"],
        [(f"{DASHBOARD_TRIALS:,} trials", ours, stock, stock / ours)],
    )


def refresh_seconds(server):
    """A refresh asks for the trials after those that the page has."""

    def fetch(after):
        started = time.monotonic()
        with urlopen(f"http://127.0.0.1:{server.server_port}/api/studies/1?after={after}") as response:
            assert len(json.load(response)["trials"]) == DASHBOARD_TRIALS - after
        return time.monotonic() - started

    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        fetch(0)
        seconds = []
        for _ in range(3):
            time.sleep(DASHBOARD_MEMORY_SECONDS + 0.5)
            seconds.append(fetch(DASHBOARD_TRIALS))
        server.shutdown()
    return median(seconds)
