"""How many labels that were changed at random lead suspects.tsv, beside cleanlab on the same probabilities."""

import warnings

import numpy as np
import pandas as pd

import gramtune
from benchmarks.few_rows import read
from benchmarks.measuring import print_table

CHANGED = 0.05
SEEDS = range(3)


def rankings(table, name):
    """By method, the rows from the most suspect down."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    keys = {"variants": ["svm"], "blend": True, "trials": 1, "data": {"text": "text", "targets": ["label"]}}
    with warnings.catch_warnings(action="ignore"):
        gramtune.run(keys | {"name": name}, train=table, workers=1)
    suspects, predictions = (
        pd.read_csv(f"storage/{name}/blend/{file}.tsv", sep="\t") for file in ("suspects", "cv-predictions")
    )
    assert predictions.gold_label.tolist() == table.label.tolist()
    codes, labels = pd.factorize(table.label)
    probabilities = predictions[[f"probability_label_{label}" for label in labels]].to_numpy()
    found = {"suspects.tsv": suspects.id.to_numpy() - 1}
    for order in ("self_confidence", "normalized_margin"):
        found[f"`find_label_issues`, {order}"] = find_label_issues(
            codes, probabilities, return_indices_ranked_by=order, n_jobs=1
        )
    return found | {"`get_label_quality_scores`": get_label_quality_scores(codes, probabilities).argsort()}


def run(bench):
    rows = []
    for corpus in ("banking77", "crisislex"):
        clean = read(bench.data, corpus)[0]
        shares = []
        codes, labels = pd.factorize(clean.label)
        for seed in SEEDS[:1] if bench.quick else SEEDS:
            random = np.random.default_rng(seed)
            count = round(CHANGED * len(codes))
            shifts = np.zeros(len(codes), int)
            shifts[random.permutation(len(codes))[:count]] = random.integers(1, len(labels), count)
            found = rankings(clean.assign(label=labels[(codes + shifts) % len(labels)]), f"{corpus}-{seed}")
            tops = (100, count // 2, count)
            shares.append([[np.count_nonzero(shifts[order[:top]]) / top for top in tops] for order in found.values()])
        rows += [(corpus, method, *mean) for method, mean in zip(found, np.mean(shares, axis=0), strict=True)]
    print_table(
        ["share that was changed", "", "of the first 100", "of half as many as were changed", "of as many"], rows
    )
