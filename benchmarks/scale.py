"""One trial at the largest orders, 9 and 5, on the largest corpora."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import gramtune, print_table

DOCUMENTS = 23_000
ROWS_A_DOCUMENT = 9
LARGEST = 'char_ngrams = 9\nword_ngrams = 5\nlowercase = "words"\n'


def run(bench):
    speakers = bench.study_file("drama-speakers")
    speeches = bench.study_file("drama-speeches")
    cases = [
        ("23,000 documents of drama-speeches", "ridge", write_documents(bench), "alpha = 1"),
        ("drama-speakers, 70,200 rows", "ridge-per-text", speakers, "alpha = 1"),
        ("drama-speeches, 188,100 rows", "svm", speeches, "C = 1"),
        ("drama-speeches, 188,100 rows", "svm-hierarchical", speeches, "C = 1\ntransfer_scale = 1"),
    ]
    rows = []
    for data, variant, source, parameters in cases:
        keys, _, space = source.read_text().partition("[space]")
        Path("largest.toml").write_text(f"{keys}\n[space]{space}\n{LARGEST}{parameters}\n")
        flags = ["--data", source.parent, "--variant", variant, "--trials", 1, "--workers", 1]
        usage = gramtune("worker", "largest.toml", *flags)
        rows.append((f"`{variant}`", data, usage.memory, usage.cpu))
    print_table(["variant", "data", "GB", "CPU s"], rows)


def write_documents(bench):
    """The target is the code of the period of a document's first row."""
    dataset = bench.dataset("drama-speeches")
    corpus = (dataset.tuning + dataset.test).take(np.arange(DOCUMENTS * ROWS_A_DOCUMENT))
    periods = np.unique(corpus.targets["period"][::ROWS_A_DOCUMENT], return_inverse=True)[1]
    columns = {"document": np.arange(DOCUMENTS), "period": periods}
    frame = pd.DataFrame({name: values.repeat(ROWS_A_DOCUMENT) for name, values in columns.items()})
    frame.assign(text=corpus.texts).to_csv("documents.csv", index=False)
    Path("documents.toml").write_text(
        'variants = ["ridge"]\n[data]\ntrain = "documents.csv"\ntext = "text"\ndocument = "document"\n'
        'targets = ["period"]\n'
    )
    return Path("documents.toml")
