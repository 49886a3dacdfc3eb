"""How much of a pool must be read to find a rare class with `suggest --find`, and how long choosing takes."""

import warnings

import numpy as np
import pandas as pd

import gramtune
from benchmarks import measuring
from benchmarks.measuring import print_table

SEEDS = range(3)
FIRST_LABELS = 500
BATCH = 250
POOL = 20_000
RECALLS = (0.5, 0.8, 0.95)
TIMED_TEXTS = 200_000


def fear_pool(data):
    """A sample of the different comments of the official training part, and whether each shows fear."""
    table = pd.read_csv(data / "goemotions-28" / "train.csv.xz", keep_default_na=False).drop_duplicates("text")
    table = table.sample(POOL, random_state=0)
    return table[["text"]].assign(fear=np.where(table.emotions.str.contains("fear"), "yes", "no"))


def reading_order(pool, seed):
    """Whether each text that is read shows fear, until the highest recall is reached."""
    keys = {"name": f"fear-{seed}", "seed": seed, "variants": ["svm", "nb-svm"], "blend": True}
    keys["data"] = {"text": "text", "targets": ["fear"]}
    read = pool.sample(FIRST_LABELS, random_state=seed)
    gramtune.run(keys, train=read, workers=1)
    while (read.fear == "yes").sum() < max(RECALLS) * (pool.fear == "yes").sum():
        size = max(BATCH, len(read) // 3)
        batch = gramtune.suggest(keys, pool[["text"]], size, train=read, find="yes")
        read = pd.concat([read, batch.assign(fear=pool.fear)])
        gramtune.refit(keys, train=read, workers=1)
    return (read.fear == "yes").to_numpy()


def print_shares_read(bench):
    pool = fear_pool(bench.data)
    is_fear = (pool.fear == "yes").to_numpy()
    seeds = SEEDS[:1] if bench.quick else SEEDS
    orders = {
        "`--find`": [reading_order(pool, seed) for seed in seeds],
        "random order": [np.random.default_rng(seed).permutation(is_fear) for seed in seeds],
    }
    rows = []
    for method, by_seed in orders.items():
        counts = [np.cumsum(found).searchsorted(np.array(RECALLS) * is_fear.sum()) + 1 for found in by_seed]
        shares = np.transpose(counts) / len(pool)
        rows.append([method, *(f"{share.mean():.1%} ({share.min():.1%} to {share.max():.1%})" for share in shares)])
    title = f"share of {len(pool):,} texts to read, of which {is_fear.sum():,} show fear"
    print_table([title, *(f"to find {recall:.0%}" for recall in RECALLS)], rows)


def print_times(bench):
    files = [bench.data / "drama-speeches" / f"{split}.tsv.xz" for split in ("train", "dev", "test")]
    table = pd.concat([pd.read_csv(file, sep="\t", quoting=3, keep_default_na=False) for file in files])
    table = table[["text", "period"]].sample(frac=1, random_state=0, ignore_index=True)
    table[["text"]][-TIMED_TEXTS:].to_csv("pool.csv", index=False)
    table[:800].to_csv("train.csv", index=False)
    measuring.gramtune("init", "train.csv", "--text", "text", "--target", "period")
    measuring.gramtune("run", "study.toml")
    usages = {
        "predict": measuring.gramtune("predict", "storage/train/blend/model.gramtune", "pool.csv", "-o", "all.csv"),
        "suggest": measuring.gramtune("suggest", "study.toml", "pool.csv", "-o", "batch.csv"),
    }
    batch = pd.read_csv("batch.csv")
    labels = batch.text.str.removeprefix("'").map(dict(zip(table.text, table.period, strict=True)))
    pd.concat([table[:800], batch.assign(period=labels)]).to_csv("train.csv", index=False)
    usages["refit"] = measuring.gramtune("refit", "study.toml")
    print_table(["command", "CPU s", "s", "GB"], [(f"`{name}`", *usage) for name, usage in usages.items()])


def run(bench):
    with warnings.catch_warnings(action="ignore"):
        print_shares_read(bench)
    print_times(bench)
