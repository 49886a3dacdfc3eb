"""The 4,000-trial search of drama-speakers, against plain and cached scikit-learn and himalaya."""

from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from himalaya.kernel_ridge import solve_kernel_ridge_eigenvalues
from sklearn.linear_model import Ridge

from benchmarks.measuring import gramtune, print_table, search_of, side_by_side, stored_results, timed
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.features import FeatureConfig
from tests import oracle

TRIALS = 4000
SAMPLED_CONFIGS = [FeatureConfig(3, 4, "words", False), FeatureConfig(8, 3, "words", False)]
SAMPLED_ALPHAS = 5


class Fold(NamedTuple):
    """CPU seconds on one fold of one feature config, and how far the peers' scores lie from gramtune's."""

    features: float
    fit: float
    path: float
    difference: float


def run(bench):
    study = bench.study_file("drama-speakers")
    if bench.quick:
        study = bench.excerpt("drama-speakers", 260, "ridge", 'combine = "sum"\nstandardize = true')
    # The paper's search reads the texts as they were written, and tunes whether words are lower-cased.
    as_written = Path("as-written.toml")
    as_written.write_text(study.read_text().replace("[data]", '[data]\nnormalize = "none"'))
    ours = gramtune("worker", as_written, "--variant", "ridge", "--trials", TRIALS, "--data", study.parent)
    cv = search_of(as_written, "ridge", data=study.parent).cv
    results = stored_results("drama-speakers/ridge")
    assert len(results) == TRIALS
    cases = [
        (cv, [result for result in results if FeatureConfig.of(result.params) == wanted]) for wanted in SAMPLED_CONFIGS
    ]
    folds = side_by_side(first_fold, cases)
    print_table(
        ["orders", "features, s", "one `Ridge`, s", "himalaya, all alphas, s", "largest score difference"],
        [
            (f"{config.char_ngrams}, {config.word_ngrams}", *fold)
            for config, fold in zip(SAMPLED_CONFIGS, folds, strict=True)
        ],
    )

    mean = Fold(*map(fmean, zip(*folds, strict=True)))
    fits = TRIALS * cv.data.fold_count
    matrices = len({FeatureConfig.of(result.params) for result in results}) * cv.data.fold_count
    peers = {
        "plain scikit-learn, extrapolated": fits * (mean.features + mean.fit),
        "cached features and `Ridge`, extrapolated": matrices * mean.features + fits * mean.fit,
        "cached features and himalaya, extrapolated": matrices * (mean.features + mean.path),
        "gramtune, the whole command": ours.cpu,
    }
    print_table(["4,000 trials", "CPU s", "times gramtune's"], [(*peer, peer[1] / ours.cpu) for peer in peers.items()])
    print(f"\ngramtune took {ours.wall:.0f} s on the clock, and {ours.memory:.1f} GB in all its processes together.")


def first_fold(cv, results):
    held = cv.data.folds == 0
    texts = np.array(cv.corpus.texts, object)
    gold = cv.task.gold(cv.corpus)[cv.targets[0].name]
    features, (train, new) = timed(oracle.rows, results[0].params, texts[~held], texts[held])

    def fit(alpha):
        return Ridge(alpha).fit(train, gold[~held]).predict(new)

    def path(alphas):
        targets = np.repeat(gold[~held, None], len(alphas), axis=1)
        kernel = (train @ train.T).toarray()
        duals, intercepts = solve_kernel_ridge_eigenvalues(kernel, targets, alphas, fit_intercept=True)
        return (new @ train.T).toarray() @ duals + intercepts

    fits = [timed(fit, result.params["alpha"]) for result in results[:SAMPLED_ALPHAS]]
    path_seconds, columns = timed(path, np.array([result.params["alpha"] for result in results]))
    compared = [*zip(results, (values for _, values in fits), strict=False), *zip(results, columns.T, strict=True)]
    difference = max(
        abs(cv.metric(ScoredSet(gold[held], values, np.ones(len(values)))) - result.fold_scores[0])
        for result, values in compared
    )
    return Fold(features, fmean(seconds for seconds, _ in fits), path_seconds, difference)
