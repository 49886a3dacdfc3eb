"""Test scores after `gramtune init` and `run`, beside two peers."""

import tempfile
import warnings

import fasttext
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.cases import CASES, fasttext_codes, final_score, final_summary, write_fasttext
from benchmarks.measuring import print_table
from gramtune.machine import cores

AUTOTUNE_SECONDS = 60
NUMERIC = ("spearman", "pearson")


def run(bench):
    warnings.simplefilter("ignore")
    rows, errors = [], []
    for case in CASES:
        seconds = case.init_and_run(bench, case.name)
        (train, test), peers = case.tables(bench), (untuned,) if case.metric in NUMERIC else (untuned, autotune)
        predictions = [
            pd.DataFrame({name: peer(train, name, test.text) for name in train.columns[1:]}) for peer in peers
        ]
        # GermEval's official score is not the one that the defaults tune, so both are given.
        for scored in [case._replace(metric="macro-f1")] * (case.metric == "macro-pr-f1") + [case]:
            cells = [f"{final_score(case.name, scored.metric):.3f} ({seconds:.0f} s)"]
            cells += [f"{scored.score(test.iloc[:, 1:], predicted):.3f}" for predicted in predictions]
            rows.append((scored.title, *cells, *[""] * (3 - len(cells))))
        errors += [(case.name, *error) for error in final_summary(case.name)["calibration_error"].items()]
    print_table(["test score", "defaults", "untuned scikit-learn", "fastText autotune"], rows)
    print_table(["corpus", "target", "expected calibration error"], errors)


def untuned(train, target, new_texts):
    model = Ridge() if train[target].dtype == float else LinearSVC(random_state=0)
    return make_pipeline(TfidfVectorizer(), model).fit(train.text, train[target]).predict(new_texts)


def autotune(train, target, new_texts, seconds=AUTOTUNE_SECONDS):
    """With its default metric, on a fifth of the training rows."""
    codes, labels = pd.factorize(train[target])
    fit_texts, tune_texts, fit_codes, tune_codes = train_test_split(train.text, codes, test_size=0.2, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        write_fasttext(fit := f"{folder}/fit.txt", fit_texts, fit_codes)
        write_fasttext(tune := f"{folder}/tune.txt", tune_texts, tune_codes)
        limit = seconds // (len(train.columns) - 1)
        model = fasttext.train_supervised(
            fit, autotuneValidationFile=tune, autotuneDuration=limit, thread=cores(), verbose=0
        )
    return labels[fasttext_codes(model, new_texts)]
