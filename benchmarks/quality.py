"""Test scores after `gramtune init` and `run`, beside peers that get the same time on the same cores."""

import time
import warnings
from pathlib import Path
from typing import NamedTuple

import fasttext
import numpy as np
import pandas as pd
from scipy.stats import loguniform
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, RandomizedSearchCV, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.measuring import gramtune, print_table
from gramtune import metrics
from gramtune.machine import cores
from tests import oracle
from tests.support import read_tsv


class Case(NamedTuple):
    """No targets means the sum of the corpus's numeric ones."""

    corpus: str
    targets: list[str]
    metric: str


CASES = [
    Case("merlin", [], "spearman"),
    Case("crisislex", ["source", "type"], "macro-f1"),
    Case("germeval2018", ["fine"], "macro-pr-f1"),
]


def run(bench):
    warnings.simplefilter("ignore")
    rows = [compare(bench.dataset(case.corpus), case) for case in CASES]
    print_table(["test score", "gramtune", "untuned scikit-learn", "`RandomizedSearchCV`", "fastText autotune"], rows)


def compare(dataset, case):
    """Like gramtune, each peer fits one model for each target; they share its time."""
    train, test = (frame_of(corpus, case) for corpus in (dataset.train, dataset.test))
    targets = list(train.columns[1:])
    predicted, seconds = ours(train, test, case)
    cells = [f"{score(case, test[targets], predicted):.3f} ({seconds:.0f} s)"]
    for peer in (untuned, randomized_search, autotune):
        if peer is autotune and not case.targets:
            cells.append("")
            continue
        started = time.monotonic()
        predicted = pd.DataFrame(
            {name: peer(train.text, train[name], test.text, seconds / len(targets)) for name in targets}
        )
        cells.append(f"{score(case, test[targets], predicted):.3f} ({time.monotonic() - started:.0f} s)")
    return f"{case.corpus}, {case.metric}", *cells


def frame_of(corpus, case):
    targets = {name: corpus.targets[name] for name in case.targets} or {"total": sum(corpus.targets.values())}
    return pd.DataFrame({"text": corpus.texts} | targets)


def score(case, gold, predicted):
    if not case.targets:
        return metrics.spearman(gold.to_numpy(float)[:, 0], predicted.to_numpy(float)[:, 0])
    codes = pd.factorize(np.array([" + ".join(row) for frame in (gold, predicted) for row in frame.to_numpy()]))[0]
    return metrics.label_scores(*np.split(codes, 2))[case.metric]


def ours(train, test, case):
    targets, study = list(train.columns[1:]), f"{case.corpus}.toml"
    train.to_csv(table := f"{case.corpus}.csv", index=False)
    test[["text"]].to_csv("new.csv", index=False)
    seconds = gramtune("init", table, "--test", "new.csv", "--text", "text", "--target", *targets, "-o", study).wall
    seconds += gramtune("run", study).wall
    (predictions,) = Path("storage", case.corpus).glob("*/predictions.tsv")
    return read_tsv(predictions)[[f"predicted_{name}" for name in targets]], seconds


def untuned(texts, gold, new_texts, seconds):
    model = Ridge() if gold.dtype == float else LinearSVC(random_state=0)
    return make_pipeline(TfidfVectorizer(), model).fit(texts, gold).predict(new_texts)


def randomized_search(texts, gold, new_texts, seconds):
    """The features and the space that `init` writes. A draw that has begun may end, and the refit is on top."""
    deadline = time.monotonic() + seconds
    space = {
        "pipeline__featureunion__countvectorizer-1": [oracle.character_counter(order) for order in range(1, 7)],
        "pipeline__featureunion__countvectorizer-2__ngram_range": [(1, 1), (1, 2), (1, 3)],
        "pipeline__featureunion__countvectorizer-2__lowercase": [False, True],
        "pipeline__tfidftransformer__sublinear_tf": [False, True],
    }
    if gold.dtype == float:
        model, folds, scoring = Ridge(), KFold, make_scorer(metrics.spearman)
        space |= {"ridge__alpha": loguniform(0.01, 100)}
    else:
        model, folds, scoring = LinearSVC(random_state=0), StratifiedKFold, "f1_macro"
        space |= {"linearsvc__C": loguniform(0.01, 10), "linearsvc__class_weight": [None, "balanced"]}
    features = oracle.features({"char_ngrams": 1, "word_ngrams": 1, "lowercase": "none", "sublinear_tf": False})
    pipeline, splits, searches = make_pipeline(features, model), folds(5, shuffle=True, random_state=0), []
    settings = {"n_iter": cores(), "n_jobs": cores(), "scoring": scoring, "cv": splits, "refit": False}
    while not searches or time.monotonic() < deadline:
        search = RandomizedSearchCV(pipeline, space, random_state=len(searches), **settings)
        searches.append(search.fit(texts, gold.to_numpy()))
    best = max(searches, key=lambda search: search.best_score_)
    return pipeline.set_params(**best.best_params_).fit(texts, gold).predict(new_texts)


def autotune(texts, gold, new_texts, seconds):
    """With its default metric, on a fifth of the training rows."""
    codes, labels = pd.factorize(gold)
    lines = [f"__label__{code} {' '.join(text.split())}\n" for code, text in zip(codes, texts, strict=True)]
    for name, part in zip(("fit.txt", "tune.txt"), train_test_split(lines, test_size=0.2, random_state=0), strict=True):
        Path(name).write_text("".join(part), encoding="utf-8")
    model = fasttext.train_supervised(
        "fit.txt", autotuneValidationFile="tune.txt", autotuneDuration=round(seconds), thread=cores(), verbose=0
    )
    predicted, _ = model.predict([" ".join(text.split()) for text in new_texts])
    return labels[[int(label.removeprefix("__label__")) for (label,) in predicted]]
