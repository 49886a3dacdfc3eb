"""A long `svm` search of crisislex `type`, by one worker and by two. It needs two idle cores."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measuring import gramtune, print_table, stored_results
from benchmarks.svm import ROWS, SPACE, Case, write_tables

TRIALS = 4000


def run(bench):
    keys = write_tables(bench, Case("crisislex", ["type"], "svm", one_fold=False), ROWS)
    study = Path("study.toml")
    study.write_text(f'variants = ["svm"]\nsampler = "random"\n{keys}\n{SPACE}\n')
    trials = TRIALS // 10 if bench.quick else TRIALS
    rows = []
    scores = []
    for count in (1, 2):
        arguments = ["worker", study, "--name", f"by-{count}", "--trials", trials, "--workers", 1]
        with ThreadPoolExecutor() as pool:
            started = [pool.submit(gramtune, *arguments) for _ in range(count)]
        usages = [worker.result() for worker in started]
        rows.append((count, max(usage.wall for usage in usages), sum(usage.cpu for usage in usages)))
        scores.append([trial.fold_scores for trial in stored_results(f"by-{count}/svm")])
    print_table(["workers", "s", "CPU s", "speed-up"], [(*row, rows[0][1] / row[1]) for row in rows])
    print(f"\nThe fold scores are {'the same' if scores[0] == scores[1] else 'NOT the same'}.")
