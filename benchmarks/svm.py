"""The paper's SVM search with 100 and with 4,000 trials, against plain scikit-learn and an earlier gramtune.

Each search is timed on a sample of the paper's 64 feature settings, with as many trials for each as the whole search
has. Set GRAMTUNE_BASELINE to the `gramtune` command of version 0.2 in order to time that too.
"""

import multiprocessing
import os
import resource
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.measuring import gramtune, print_table, search_of, stored_results, timed
from gramtune.tasks.folds import equal_folds
from gramtune.variants.cross_validation import best_trials
from tests import oracle
from tests.support import GRAMTUNE

ROWS = 20_000
SPACE = '[space]\nsublinear_tf = true\nclass_weight = "balanced"'
CAP_SECONDS = 300
FOLDS = 5
SETTINGS = 64
TOP = 10


class Sample(NamedTuple):
    """So many `settings` with the middle character orders, which stand for a search of `budget` trials."""

    budget: int
    settings: int
    space: str

    @property
    def trials(self):
        return self.budget * self.settings // SETTINGS


SHORT = Sample(100, 16, 'char_ngrams = [5, 6]\nlowercase = ["words", "none"]')
LONG = Sample(4000, 2, 'char_ngrams = [5, 6]\nword_ngrams = 3\nlowercase = "words"')


class Case(NamedTuple):
    """With `one_fold`, only every fifth row is validated, and the times are multiplied by five."""

    corpus: str
    targets: list[str]
    variant: str
    one_fold: bool

    @property
    def name(self):
        return f"{self.corpus}-{self.variant}"


CASES = [
    Case("germeval2018", ["coarse"], "svm", one_fold=False),
    Case("drama-speeches", ["period", "role"], "svm", one_fold=True),
    Case("drama-speeches", ["period", "role"], "svm-hierarchical", one_fold=True),
    Case("banking77", ["category"], "svm", one_fold=True),
    Case("merlin", ["grammar"], "svm", one_fold=False),
]


class Fold(NamedTuple):
    """CPU seconds on one fold of one trial, and how far its score lies from gramtune's; NaN if it was capped."""

    features: float
    fit: float
    difference: float


def run(bench, cases=CASES):
    for case in cases:
        data = write_tables(bench, case, ROWS // 10 if bench.quick else ROWS)
        # The baseline knows no normalising, and must get the same texts.
        times = {"gramtune": search_seconds(case, "ours", f'{data}\nnormalize = "none"', GRAMTUNE)}
        trials = stored_results(f"{case.name}-ours-{LONG.budget}/{case.variant}")
        agreement = []
        if "GRAMTUNE_BASELINE" in os.environ:
            times["the baseline"] = search_seconds(case, "baseline", data, [os.environ["GRAMTUNE_BASELINE"]])
            agreement.append(compared(trials, stored_results(f"{case.name}-baseline-{LONG.budget}/{case.variant}")))

        middle = min(trials, key=lambda trial: abs(trial.params["C"] - 1))
        fold = capped_first_fold(search_of(Path(f"{case.name}-ours-{LONG.budget}.toml"), case.variant).cv, middle)
        times["plain scikit-learn"] = [sample.budget * FOLDS * (fold.features + fold.fit) for sample in (SHORT, LONG)]
        times["with cached features"] = [
            FOLDS * (min(sample.budget, SETTINGS) * fold.features + sample.budget * fold.fit)
            for sample in (SHORT, LONG)
        ]
        agreement.append(f"scikit-learn's score differs by {fold.difference:.4f}.")
        short, long = times["gramtune"]
        print_table(
            [f"{case.corpus}, `{case.variant}`", "100 trials, CPU s", "÷ gramtune", "4,000 trials", "÷ gramtune"],
            [
                (name, of_short, of_short / short, of_long, of_long / long)
                for name, (of_short, of_long) in times.items()
            ],
        )
        print("", *agreement, sep="\n")


def write_tables(bench, case, rows):
    """Write the corpus's first rows, and return the keys of a study file that name them."""
    corpus = bench.dataset(case.corpus).tuning
    table = pd.DataFrame({"text": corpus.texts} | {name: corpus.targets[name] for name in case.targets})[:rows]
    table[case.targets] = "class " + table[case.targets].astype(str)
    table["part"] = np.arange(len(table)) % FOLDS
    keys = f'[data]\ntrain = "train.csv"\ntext = "text"\ntargets = {case.targets}\n'
    if not case.one_fold:
        table.to_csv("train.csv", index=False)
        return f'{keys}fold = "part"'
    table[table.part > 0].to_csv("train.csv", index=False)
    table[table.part == 0].to_csv("dev.csv", index=False)
    return f'validation = "dev"\n{keys}dev = "dev.csv"'


def worker_seconds(case, name, keys, space, trials, command=GRAMTUNE):
    """The CPU seconds of a new study's search."""
    study = Path(f"{name}.toml")
    study.write_text(f'name = "{name}"\nvariants = ["{case.variant}"]\nsampler = "random"\n{keys}\n{SPACE}\n{space}\n')
    return gramtune("worker", study, "--trials", trials, "--workers", 1, command=command).cpu


def search_seconds(case, system, keys, command):
    """The CPU seconds of the short and of the long search. What a study of one trial takes is counted only once."""
    name = f"{case.name}-{system}"
    first = worker_seconds(case, f"{name}-1", keys, SHORT.space, 1, command)
    totals = []
    for sample in (SHORT, LONG):
        seconds = worker_seconds(case, f"{name}-{sample.budget}", keys, sample.space, sample.trials, command)
        a_trial = (seconds - first) / (sample.trials - 1) * (FOLDS if case.one_fold else 1)
        totals.append(first + sample.budget * a_trial)
    return totals


def compared(ours, theirs):
    tops = [{trial.slot for trial in best_trials(trials, "maximize", TOP)} for trials in (ours, theirs)]
    difference = max(abs(first.score - second.score) for first, second in zip(ours, theirs, strict=True))
    shared = len(tops[0] & tops[1])
    return f"The baseline shares {shared} of the top {TOP} trials, and its scores differ by at most {difference:.4f}."


def capped_first_fold(cv, result):
    """liblinear cannot be interrupted, so it runs in a process that the kernel ends at the cap."""
    context = multiprocessing.get_context("fork")
    measured = context.Array("d", [CAP_SECONDS, 0, np.nan])
    process = context.Process(target=first_fold, args=(cv, result, measured))
    process.start()
    process.join()
    assert process.exitcode <= 0
    return Fold(*measured)


def first_fold(cv, result, measured):
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))
    warnings.simplefilter("ignore")  # A fit that stops short only flatters the baseline.
    params = result.params
    held = cv.data.folds == 0
    texts = np.array(cv.corpus.texts, object)
    gold = list(cv.task.gold(cv.corpus).values())
    first = gold[0]
    second = gold[1] if len(gold) == 2 else np.zeros_like(first)
    width = second.max() + 1
    pairs = first * width + second

    def flat():
        return oracle.linear_svc(params).fit(train, pairs[~held]).predict(new)

    def hierarchical():
        inner = equal_folds(first[~held], np.arange(train.shape[0]), 5, cv.seed)
        *_, labels = oracle.hierarchical(params, train, first[~held], second[~held], inner, new, settings={})
        return np.array(labels) @ [width, 1]

    measured[0], (train, new) = timed(oracle.rows, params, texts[~held], texts[held])
    measured[1] = CAP_SECONDS - measured[0]
    measured[1], predicted = timed(hierarchical if "transfer_scale" in params else flat)
    measured[2] = abs(f1_score(pairs[held], predicted, average="macro") - result.fold_scores[0])
