"""Sixteen workers on an empty database, through 20 kills, a SIGTERM, a freeze and a server restart."""

import os
from pathlib import Path
from unittest import mock

from benchmarks.measuring import gramtune, print_table
from tests import postgres
from tests.crew import Crew, outcomes, trials, unleash
from tests.support import summary, table, write_study

SLOTS = 3000


def run(bench):
    write_study(train=table(1500, words=4), trials=SLOTS, ensemble=10)  # With so many rows, workers claim each trial.
    gramtune("run", "study.toml", "--workers", 1)
    alone = outcomes("sqlite:///storage/studies.db", "demo/ridge")
    members = summary()["members"]
    rows = []
    with postgres.Server(durable=True) as server:
        databases = {"SQLite": (f"sqlite:///{Path.cwd()}/crew.db", None), "PostgreSQL": (server.new_database(), server)}
        for name, (url, restarted) in databases.items():
            with mock.patch.dict(os.environ, GRAMTUNE_STORAGE=url, GRAMTUNE_GRACE="10"), Crew() as crew:
                finished = unleash(crew, url, size=16, kills=20, server=restarted)
                gramtune("ensemble", "study.toml")
            assert outcomes(url, "demo/ridge") == alone
            assert summary()["members"] == members
            reruns = sum(trial.user_attrs.get("crashes", 0) for trial in trials(url, "demo/ridge"))
            rows.append((name, SLOTS, finished, reruns))
    print_table(["database", "slots", "finished at the last mishap", "trials lost and run again"], rows)
    print("\nEvery slot ended once, with the parameters, score and ensemble of one worker alone.")
