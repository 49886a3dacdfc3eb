"""The out-of-fold score of `init`'s blend under searches that take about the same time."""

import time

import numpy as np

import gramtune
from benchmarks.measuring import print_table, side_by_side
from benchmarks.samplers import CASES, table_of
from gramtune.study.proposal import default_keys
from gramtune.variants.registry import find_variant

SEARCHES = [("random", False, 24), ("qmc", True, 40), ("tpe", True, 24)]
SEEDS = range(3)


def run(bench):
    rows = []
    for corpus, target, size, _ in CASES:
        frame = table_of(bench, corpus, target, size)
        results = side_by_side(blend, [(corpus, frame, seed, *search) for seed in SEEDS for search in SEARCHES])
        scores, seconds = np.transpose(np.reshape(results, (len(SEEDS), len(SEARCHES), 2)))
        for (sampler, race, trials), of_seeds, times in zip(SEARCHES, scores, seconds, strict=True):
            gains = " ".join(f"{gain:+.4f}" for gain in of_seeds - scores[0])
            title = f"{corpus} `{target}`, {sampler}{', raced' * race}"
            rows.append((title, trials, f"{of_seeds.mean():.4f}", gains, times.mean()))
    print_table(["search", "trials", "macro-f1", "gain over random, by seed", "s"], rows)


def blend(corpus, frame, seed, sampler, race, trials):
    study = default_keys([find_variant("svm"), find_variant("nb-svm")], {"text": "text", "targets": "target"})
    study |= {"trials": trials, "seed": seed, "sampler": sampler, "race": race}
    started = time.monotonic()
    summaries = gramtune.run(study, train=frame, workers=1, out=f"{corpus}-{seed}-{sampler}")
    return summaries["blend"]["cv"]["best"], time.monotonic() - started
