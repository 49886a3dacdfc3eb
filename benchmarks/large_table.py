"""`init` and `run` on all of drama-speeches beside the ten-line script, and on a synthetic table of a million rows."""

import numpy as np
import pandas as pd

from benchmarks.cases import Case, final_score
from benchmarks.measuring import gramtune, print_table, timed
from benchmarks.to_model import scripted

CASE = Case("drama", "drama-speeches", ["period"], "macro-f1")


def run(bench):
    dataset = bench.dataset(CASE.corpus)
    train, test = (
        pd.DataFrame({"text": corpus.texts, "period": corpus.targets["period"]})
        for corpus in (dataset.tuning, dataset.test)
    )
    if bench.quick:
        train = train.sample(30_000, random_state=0)
    test.to_csv("test.csv", index=False)
    rows = [measured("drama-speeches", train)]
    seconds, predicted = timed(scripted, train, test.text)
    rows.append(("the script", len(train), seconds, seconds, "", f"{CASE.score(test[['period']], predicted):.3f}"))
    rows.append(measured("synthetic", spliced(train, 160_000 if bench.quick else 1_000_000)))
    print_table(["table", "rows", "s", "CPU s", "GB", "test score"], rows)


def measured(name, train):
    train.to_csv(f"{name}.csv", index=False)
    flags = ["--test", "test.csv", "--text", "text", "--target", "period", "-o", f"{name}.toml"]
    init = gramtune("init", f"{name}.csv", *flags)
    search = gramtune("run", f"{name}.toml")
    score = f"{final_score(name, CASE.metric):.3f}"
    return name, len(train), init.wall + search.wall, init.cpu + search.cpu, max(init.memory, search.memory), score


def spliced(train, size):
    """Synthetic speeches. Each joins the first, the middle and the last third of three speeches of one period."""
    random = np.random.RandomState(0)
    parts = []
    for period, speeches in train.groupby("period").text:
        thirds = np.array([thirds_of(speech) for speech in speeches], object)
        count = round(size * len(speeches) / len(train))
        drawn = [thirds[random.randint(len(thirds), size=count), place] for place in range(3)]
        parts.append(pd.DataFrame({"text": drawn[0] + " " + drawn[1] + " " + drawn[2], "period": period}))
    return pd.concat(parts).sample(frac=1, random_state=0)


def thirds_of(speech):
    words = speech.split()
    return [" ".join(words[len(words) * place // 3 : len(words) * (place + 1) // 3]) for place in range(3)]
