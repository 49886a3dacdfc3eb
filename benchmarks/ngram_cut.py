"""What the default cut of the n-grams costs out of fold, and what it saves."""

import json
import zipfile
from pathlib import Path

from benchmarks.cases import CASES, final_summary
from benchmarks.measuring import gramtune, print_table

UNCUT = "max_ngrams = 100_000_000\n"


def run(bench):
    rows = []
    for case in CASES:
        metric = ["--metric", "pearson"] if case.metric in ("pearson", "spearman") else []
        case.init(bench, case.name, *metric)
        study = Path(f"{case.name}.toml")
        cut = figures(study, f"{case.name}-cut")
        study.write_text(UNCUT + study.read_text())
        uncut = figures(study, f"{case.name}-uncut")
        rows.append((case.name, *uncut[:2], *cut[:2], f"{uncut[2]:.4f}", f"{cut[2] - uncut[2]:+.4f}"))
    print_table(["", "n-grams, uncut", "MB", "n-grams, cut", "MB", "out-of-fold score, uncut", "change"], rows)


def figures(study, name):
    """The number of n-grams, the size in MB and the out-of-fold score of a blend of four trials a variant."""
    gramtune("run", study, "--name", name, "--trials", 4)
    path = Path("storage", name, "blend", "model.gramtune")
    with zipfile.ZipFile(path) as archive:
        ngrams = sum(len(json.loads(archive.read(f"members/0/{kind}.json"))) for kind in ("characters", "words"))
    return ngrams, path.stat().st_size / 1e6, final_summary(name)["cv"]["best"]
