"""Score against time under `time_limit`, beside fastText's autotune and `RandomizedSearchCV`, each on one core."""

import multiprocessing
import os
import tempfile
import time
import warnings

import fasttext
import pandas as pd
from scipy.stats import loguniform
from sklearn.model_selection import RandomizedSearchCV, train_test_split

from benchmarks.cases import CASES, Case, fasttext_codes, final_score, final_summary, write_fasttext
from benchmarks.few_rows import script
from benchmarks.measuring import gramtune, print_table, side_by_side
from gramtune.machine import cores

LIMITS = (30, 120)
CORPORA = [
    CASES[0]._replace(metric="macro-f1"),
    Case("crisislex-type", "crisislex", ["type"], "macro-f1"),
    next(case for case in CASES if case.name == "gdi"),
]
SPACE = {
    "featureunion__tfidfvectorizer-1__ngram_range": [(1, order) for order in range(2, 7)],
    "featureunion__tfidfvectorizer-2__ngram_range": [(1, 1), (1, 2)],
    "linearsvc__C": loguniform(0.05, 5),
    "linearsvc__class_weight": [None, "balanced"],
}


def run(bench):
    calls = [(ours, bench, case, limit) for limit in LIMITS[::-1] for case in CORPORA]
    calls += [(random_search, bench, case, max(LIMITS)) for case in CORPORA]
    calls += [(autotune, bench, case, limit) for limit in LIMITS[::-1] for case in CORPORA]
    cells = {}
    for (system, _, case, _), by_limit in zip(calls, side_by_side(on_one_core, calls), strict=True):
        cells |= {(case.name, limit, system): cell for limit, cell in by_limit.items()}
    rows = [
        (case.name, limit, *(cells[case.name, limit, system] for system in (ours, autotune, random_search)))
        for case in CORPORA
        for limit in LIMITS
    ]
    print_table(["test `macro-f1` (seconds taken)", "limit", "gramtune", "fastText", "`RandomizedSearchCV`"], rows)


def on_one_core(system, bench, case, limit):
    allowed = sorted(os.sched_getaffinity(os.getppid()))
    os.sched_setaffinity(0, [allowed[multiprocessing.current_process()._identity[-1] % len(allowed)]])
    warnings.simplefilter("ignore")
    cells = system(bench, case, limit)
    print(system.__name__, case.name, cells, flush=True)
    return cells


def ours(bench, case, limit):
    case.init(bench, name := f"{case.name}-{limit}")
    seconds = gramtune("run", f"{name}.toml", "--time-limit", limit).wall
    return {limit: f"{final_score(name, case.metric):.3f} ({seconds:.0f}; {final_summary(name)['finished']} trials)"}


def autotune(bench, case, limit):
    """With fastText's default metric, on a fifth of the training rows."""
    train, test = case.tables(bench)
    started = time.monotonic()
    codes, labels = pd.factorize(train[case.targets[0]])
    fit_texts, tune_texts, fit_codes, tune_codes = train_test_split(train.text, codes, test_size=0.2, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        write_fasttext(fit := f"{folder}/fit.txt", fit_texts, fit_codes)
        write_fasttext(tune := f"{folder}/tune.txt", tune_texts, tune_codes)
        try:
            model = fasttext.train_supervised(
                fit, autotuneValidationFile=tune, autotuneDuration=limit, thread=cores(), verbose=0
            )
        except RuntimeError as error:  # fastText's training sometimes diverges.
            return {limit: f"failed: {error}"}
    predicted = pd.DataFrame(labels[fasttext_codes(model, test.text)])
    return {limit: f"{case.score(test.iloc[:, 1:], predicted):.3f} ({time.monotonic() - started:.0f})"}


def random_search(bench, case, longest):
    """Having no time limit, it draws one candidate after another. Those that end in time count; the refit is free."""
    train, test = case.tables(bench)
    started = time.monotonic()
    tried = []
    labels = train[case.targets[0]]
    while time.monotonic() - started < longest:
        search = RandomizedSearchCV(script(), SPACE, n_iter=1, scoring="f1_macro", refit=False, random_state=len(tried))
        search.fit(train.text, labels)
        tried.append((search.best_score_, time.monotonic() - started, search.best_params_))
    cells = dict.fromkeys(LIMITS, "none ended")
    for limit in LIMITS:
        if in_time := [candidate for candidate in tried if candidate[1] <= limit]:
            predicted = script().set_params(**max(in_time)[2]).fit(train.text, labels).predict(test.text)
            cells[limit] = f"{case.score(test.iloc[:, 1:], pd.DataFrame(predicted)):.3f} ({len(in_time)} trials)"
    return cells
