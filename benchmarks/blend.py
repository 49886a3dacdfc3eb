"""The size, score and speed of blends, beside their own stock pipelines and fastText."""

import os
from functools import partial
from pathlib import Path
from statistics import median

import fasttext
import numpy as np
import pandas as pd

import gramtune as package
from benchmarks.cases import CASES, fasttext_codes, final_score, write_fasttext
from benchmarks.measuring import gramtune, print_table, timed

CHARACTERS_TO_TIME = 2_000_000
ROUNDS = 4
FASTTEXT = {"epoch": 25, "lr": 0.5, "wordNgrams": 2, "dim": 50, "bucket": 200_000, "verbose": 0, "thread": 1}
FASTTEXT_WITH_CHARACTERS = FASTTEXT | {"minn": 3, "maxn": 5}


def run(bench):
    sizes = []
    speeds = []
    peers = []
    for case in CASES:
        if not model_file(case).exists():
            case.init_and_run(bench, case.name)
        path = model_file(case)
        train, test = case.tables(bench)
        model = package.load(path)
        sizes.append((case.title, path.stat().st_size / 1e6, final_score(case.name, case.metric)))

        texts = list(test.text) * round(CHARACTERS_TO_TIME / test.text.str.len().sum())
        ours, stock = texts_per_second(texts, model.predict, model.to_sklearn().predict)
        one_text = median(timed(model.predict, text)[0] for text in texts[:200])
        speeds.append((case.name, test.text.str.len().mean(), ours, stock, ours / stock, 1000 * one_text))
        for title, settings in (("words", FASTTEXT), ("with characters", FASTTEXT_WITH_CHARACTERS)):
            peers.append((f"{case.name}, {title}", *fasttext_figures(case, train, test, texts, settings)))
    print_table(["blend", "MB", "test score"], sizes)
    print_table(["texts a CPU second", "characters a text", "blend", "`to_sklearn()`", "ratio", "one text, ms"], speeds)
    print_table(["fastText", "MB", "test score", "texts a CPU second"], peers)
    print_table(["`gramtune predict`, texts", "seconds", "CPU s", "GB"], list(whole_commands(bench, CASES[2])))


def model_file(case):
    return Path("storage", case.name, "blend", "model.gramtune")


def texts_per_second(texts, *predictors):
    """The best of some rounds on one core. The predictors take turns, since other load comes and goes."""
    all_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(all_cores)])
    rounds = [[timed(predict, texts)[0] for predict in predictors] for _ in range(ROUNDS)]
    os.sched_setaffinity(0, all_cores)
    return len(texts) / np.min(rounds, axis=0)


def fasttext_figures(case, train, test, texts, settings):
    """fastText has no regression and one target, so each number or pair is a class."""
    targets = train.iloc[:, 1:]
    write_fasttext("fit.txt", train.text, targets.groupby(list(targets), sort=False).ngroup())
    model = fasttext.train_supervised("fit.txt", **settings)
    model.save_model("fasttext.bin")
    score = case.score(test.iloc[:, 1:], targets.drop_duplicates().iloc[fasttext_codes(model, test.text)])
    return Path("fasttext.bin").stat().st_size / 1e6, score, *texts_per_second(texts, partial(fasttext_codes, model))


def whole_commands(bench, case):
    _, test = case.tables(bench)
    for count in (1, 20_000, 200_000):
        pd.DataFrame({"text": test.text.sample(count, replace=True, random_state=0)}).to_csv("new.csv", index=False)
        usage = gramtune("predict", model_file(case), "new.csv", "-o", "predictions.tsv")
        yield f"{count:,}", usage.wall, usage.cpu, usage.memory
