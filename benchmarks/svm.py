"""SVM studies of the first rows of drama-speeches, against plain and cached scikit-learn."""

import multiprocessing
import resource
import warnings
from statistics import fmean
from typing import NamedTuple

import numpy as np
from sklearn.metrics import f1_score

from benchmarks.measuring import gramtune, print_table, search_of, side_by_side, stored_results, timed
from gramtune.runtime.features import FeatureConfig
from gramtune.tasks.folds import equal_folds
from tests import oracle

ROWS = 20_000
TRIALS = 100
SPACE = '[space]\nsublinear_tf = true\nclass_weight = "balanced"'
SAMPLED_TRIALS = 4
CAP_SECONDS = 300


class Fold(NamedTuple):
    """CPU seconds on one fold of one trial, and how far its score lies from gramtune's; NaN if it was capped."""

    features: float
    fit: float
    difference: float


def run(bench):
    study = bench.excerpt("drama-speeches", ROWS // 10 if bench.quick else ROWS, "svm", SPACE)
    rows = []
    for variant in ("svm", "svm-hierarchical"):
        trials = 30 if bench.quick else TRIALS
        per_trial = gramtune("worker", study, "--variant", variant, "--trials", trials).cpu / trials
        cv = search_of(study, variant).cv
        results = stored_results(f"drama-speeches/{variant}")
        sampled = results[:SAMPLED_TRIALS]
        folds = side_by_side(capped_first_fold, [(cv, result) for result in sampled])
        print_table(
            [f"`{variant}`, plain", "features, s", "fit, s", "score difference"],
            [
                ("orders {char_ngrams}, {word_ngrams}; C {C:.2f}".format(**result.params), *fold)
                for result, fold in zip(sampled, folds, strict=True)
            ],
        )
        features, fit, difference = (cv.data.fold_count * fmean(column) for column in zip(*folds, strict=True))
        configs = {FeatureConfig.of(result.params) for result in results}
        plain = features + fit
        cached = features * len(configs) / trials + fit
        name = f"`{variant}`, {trials} trials" + " (lower bounds)" * bool(np.isnan(difference))
        rows.append((name, per_trial, plain, cached, plain / per_trial, cached / per_trial))
    print_table(["CPU s a trial", "gramtune", "plain", "cached", "plain ÷ gramtune", "cached ÷ gramtune"], rows)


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
    first, second = cv.task.gold(cv.corpus).values()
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
