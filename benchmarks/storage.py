"""How many cheap trials a second each database takes: 4,000 `ridge` trials of a small synthetic table."""

from pathlib import Path

from benchmarks.measuring import gramtune, print_table
from tests import postgres
from tests.crew import trials
from tests.support import write_study

TRIALS = 4000


def run(bench):
    rows = []
    with postgres.Server(durable=True) as server:
        for name, url in {"SQLite": f"sqlite:///{Path.cwd()}/cheap.db", "PostgreSQL": server.new_database()}.items():
            usage = gramtune("worker", write_study(trials=TRIALS, folds=5), "--storage", url)
            stored = trials(url, "demo/ridge")
            searching = (stored[-1].datetime_complete - stored[0].datetime_start).total_seconds()
            rows.append((name, len(stored) / searching, len(stored) / usage.wall))
    print_table(["trials a second", "from the first trial to the last", "over the whole command"], rows)
