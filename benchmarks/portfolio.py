"""Which settings to try first, chosen by out-of-fold scores and judged on a corpus that had no say."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from optuna.trial import FixedTrial

import gramtune
from benchmarks.few_rows import GERMEVAL
from benchmarks.measuring import print_table, side_by_side
from gramtune.plan.proposal import default_keys
from gramtune.variants.registry import find_variant

ROWS = 2500
SETTINGS = 48
SIZE = 4
DRAMA = {"sep": "\t", "quoting": 3}
CLASSES = [
    ("germeval2018/germeval2018.training.txt", "coarse", GERMEVAL),
    ("germeval2018/germeval2018.training.txt", "fine", GERMEVAL),
    ("crisislex/train.csv", "type", {}),
    ("crisislex/train.csv", "source", {}),
    ("banking77/train.csv", "category", {}),
    ("clinc150/train.csv.xz", "intent", {}),
    ("gdi/train.csv.xz", "dialect", {}),
    ("goemotions/train.csv", "upset", {}),
    ("drama-speeches/dev.tsv.xz", "period", DRAMA),
    ("merlin/train.csv", "overall", {}),
]
NUMBERS = [
    ("merlin/train.csv", "grammar", {}),
    ("merlin/train.csv", "coherence", {}),
    ("emobank/train.csv.xz", "valence", {}),
    ("emobank/train.csv.xz", "arousal", {}),
    ("gdi/train.csv.xz", "dialect", {}),
    ("crisislex/train.csv", "source", {}),
    ("drama-speeches/dev.tsv.xz", "period", DRAMA),
]
NGRAMS = {"char_ngrams": [3, 4, 5, 6], "word_ngrams": [1, 2], "lowercase": ["words", "all"]}
SVM = NGRAMS | {"C": [0.1, 0.3, 1, 3], "class_weight": ["none", "balanced"]}
GRIDS = {
    "svm": SVM,
    "nb-svm": SVM | {"nb_power": [0.25, 0.5, 1]},
    "ridge": NGRAMS | {"char_ngrams": [2, 3, 4, 5], "sublinear_tf": [False, True], "alpha": [0.1, 0.3, 1, 3]},
}


def run(bench):
    rows = []
    random = np.random.default_rng(0)
    for variant, grid in GRIDS.items():
        everything = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        settings = [everything[place] for place in random.permutation(len(everything))[:SETTINGS]]
        tables = NUMBERS if variant == "ridge" else CLASSES
        scores = np.array(side_by_side(scores_of, [(bench.data, table, variant, settings) for table in tables]))
        regrets = scores.max(axis=1, keepdims=True) - scores
        corpora = np.array([path.partition("/")[0] for path, *_ in tables])
        judged = [regrets[row, greedy(regrets[corpora != corpus])].min() for row, corpus in enumerate(corpora)]
        drawn = [
            np.mean([regrets[:, random.permutation(SETTINGS)[:count]].min(axis=1) for _ in range(500)])
            for count in (SIZE, 20)
        ]
        rows.append((f"`{variant}`", *(f"{regret:.4f}" for regret in (np.mean(judged), *drawn))))
        print(variant, *(settings[place] for place in greedy(regrets)), sep="\n  ")
    print_table([f"below the best of {SETTINGS}", f"portfolio of {SIZE}", f"{SIZE} at random", "20 at random"], rows)


def greedy(regrets):
    """Keep adding the setting that most lowers the mean regret of the best so far (Feurer et al. 2022)."""
    chosen = []
    best = np.full(len(regrets), np.inf)
    for _ in range(SIZE):
        means = np.minimum(regrets, best[:, None]).mean(axis=0)
        means[chosen] = np.inf
        chosen.append(int(means.argmin()))
        best = np.minimum(best, regrets[:, chosen[-1]])
    return chosen


def scores_of(data, table, variant, settings):
    """Macro-F1; or for numbers the negated RMSE, in standard deviations. Classes stand in as numbers by their codes."""
    path, target, options = table
    frame = pd.read_csv(data / path, keep_default_na=False, **options)
    frame = frame.sample(min(ROWS, len(frame)), random_state=0)[["text", target]]
    if variant == "ridge":
        values = frame[target] if frame[target].dtype.kind in "if" else frame[target].astype("category").cat.codes
        frame[target] = values / values.std()
    study = default_keys([find_variant(variant)], {"text": "text", "targets": target}) | {"folds": 3, "blend": False}
    study["space"] |= GRIDS[variant]
    with warnings.catch_warnings(action="ignore"):
        objective = gramtune.objective(study, train=frame)
    sign = -1 if variant == "ridge" else 1
    return [sign * objective(FixedTrial(params)) for params in settings]
