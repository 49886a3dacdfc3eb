"""Adaptation, folds that go forward in time, the warning of a shift, and `refit`."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cases import CASES, Case, final_score, final_summary
from benchmarks.measuring import gramtune, print_table

ADAPTED = [
    *(case for case in CASES if case.name in ("gdi", "germeval2018-coarse")),
    Case("crisislex-type", "crisislex", ["type"], "macro-f1"),
    *(case for case in CASES if case.name == "banking77"),
]


def run(bench):
    print_table(["crisislex-dated", "out of fold", "the latest rows", "warns of a shift"], dates(bench))
    print_table(["test macro-F1", "test set", "unadapted", "adapted"], adaptation(bench))
    print_table(["a fifth more rows", "refit's CPU s", "a new study's", "refit's score", "its"], refits(bench))


def scores(name):
    by_split = final_summary(name)["scores"]
    return {split: f"{next(iter(targets.values()))['macro-f1']['value']:.3f}" for split, targets in by_split.items()}


def dates(bench):
    table = pd.read_csv(bench.data / "crisislex-dated/all.csv.xz", keep_default_na=False)
    table["id"] = range(len(table))
    columns = ["--text", "text", "--target", "type"]
    table.to_csv("dated.csv", index=False)
    gramtune("init", "dated.csv", *columns, "--date", "date", "-o", "dated.toml")
    gramtune("run", "dated.toml")
    is_latest = table.id.isin(pd.read_csv("storage/dated/blend/predictions.tsv", sep="\t").id)
    table.assign(part=np.where(is_latest, "test", "train")).to_csv("shuffled.csv", index=False)
    gramtune("init", "shuffled.csv", *columns, "--split", "part", "-o", "shuffled.toml")
    gramtune("run", "shuffled.toml")
    for name in ("shuffled", "dated"):
        summary = final_summary(name)
        warns = any("differ from the training texts" in warning for warning in summary["warnings"])
        yield name, f"{summary['cv']['best']:.3f}", scores(name)["test"], str(warns)


def adaptation(bench):
    for case in ADAPTED:
        case.init(bench, name := f"{case.name}-adapted", "--adapt", "iterative")
        gramtune("run", f"{name}.toml")
        yield case.name, "whole", *map(scores(name).get, ("test-unadapted", "test"))

        test = pd.read_csv(f"{name}-test.csv", keep_default_na=False)
        classes = [rows for _, rows in test.groupby(case.targets)]
        shares = np.geomspace(1, 0.1, len(classes))
        uneven = [rows.sample(frac=share, random_state=0) for rows, share in zip(classes, shares, strict=True)]
        pd.concat(uneven).to_csv("uneven.csv", index=False)
        gramtune("ensemble", f"{name}.toml", "--test", "uneven.csv")
        yield case.name, "uneven", *map(scores(name).get, ("test-unadapted", "test"))


def refits(bench):
    for case in ADAPTED[:3]:
        case.init(bench, name := f"{case.name}-refit")
        rows = (train := Path(f"{name}.csv")).read_bytes()
        pd.read_csv(train, keep_default_na=False).sample(frac=5 / 6, random_state=0).to_csv(train, index=False)
        gramtune("run", f"{name}.toml")
        train.write_bytes(rows)
        seconds = gramtune("refit", f"{name}.toml").cpu, gramtune("run", f"{name}.toml", "--name", f"{name}-new").cpu
        yield case.name, *seconds, *(f"{final_score(one, 'macro-f1'):.3f}" for one in (name, f"{name}-new"))
