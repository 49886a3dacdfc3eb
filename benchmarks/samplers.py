"""The best CV score against time, for each sampler with and without racing, in the space that `init` writes."""

from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import print_table, side_by_side
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.runtime.errors import OutOfTime
from gramtune.search.storage import catalogue, queries
from gramtune.study.run import work
from gramtune.variants.svm import Svm

# The corpus, its target, its number of rows, and the seconds of each search.
CASES = [("germeval2018", "fine", 5009, 12), ("crisislex", "type", 6000, 18)]
STRATEGIES = list(product(("random", "qmc", "tpe"), (False, True)))
SEEDS = range(4)
SHARES_OF_THE_TIME = (0.25, 0.5, 1)
BUDGET = 500


def run(bench):
    for corpus, target, size, seconds in CASES:
        frame = table_of(bench, corpus, target, size)
        cases = [(corpus, frame, seconds, seed, *strategy) for seed in SEEDS for strategy in STRATEGIES]
        curves, trials = (np.array(column) for column in zip(*side_by_side(search, cases), strict=True))
        curves = curves.reshape(len(SEEDS), len(STRATEGIES), -1)
        # A seed also draws the folds, so each search is compared with the best of that seed.
        shortfalls = 1000 * (curves.max(axis=(1, 2), keepdims=True) - curves)
        means = shortfalls.mean(axis=0)
        errors = shortfalls.std(axis=0, ddof=1) / len(SEEDS) ** 0.5
        rows = [
            (sampler + ", raced" * race, *map("{:.1f} ± {:.1f}".format, mean, error), finished)
            for (sampler, race), mean, error, finished in zip(
                STRATEGIES, means, errors, trials.reshape(len(SEEDS), -1).mean(axis=0), strict=True
            )
        ]
        times = [f"{share * seconds:g} s" for share in SHARES_OF_THE_TIME]
        print_table([f"{corpus} `{target}`: thousandths below the best", *times, "finished"], rows)


def table_of(bench, corpus, target, size):
    train = bench.dataset(corpus).train
    return pd.DataFrame({"text": train.texts, "target": train.targets[target]}).sample(size, random_state=0)


def search(corpus, frame, seconds, seed, sampler, race):
    """The best score at each share of the time since the first trial began, and the number of finished trials."""
    study = {"variants": ["svm"], "trials": BUDGET, "seed": seed, "sampler": sampler, "race": race, "ensemble": 8}
    study |= {"data": {"train": frame, "text": "text", "targets": "target"}, "space": Svm.init_space}
    options = Options(workers=1, timeout=seconds + 2, out=Path(f"{corpus}-{seed}-{sampler}-{race}"))
    with suppress(OutOfTime):
        work(load_settings(study, options))
    with options.database() as database:
        (stored,) = catalogue.all_studies(database)
        trials = database.read(lambda connection: queries.trials(connection, stored.id))
    finished = [trial for trial in trials if trial.state.name == "COMPLETE"]
    times = np.array([(trial.ended - trials[0].started).total_seconds() for trial in finished])
    scores = np.array([np.mean(trial.attributes["fold_scores"]) for trial in finished])
    return [scores[times <= share * seconds].max() for share in SHARES_OF_THE_TIME], (times <= seconds).sum()
