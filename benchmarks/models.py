"""The size of ten-member ensembles with their training data, and how `predict` grows with its input."""

from pathlib import Path

import pandas as pd

from benchmarks.measuring import gramtune, print_table


def run(bench):
    rows = []
    for corpus, variant, size in (("drama-speakers", "ridge", 1000), ("crisislex", "svm", 20_000)):
        gramtune("run", bench.study_file(corpus), "--variant", variant, "--trials", 10)
        model, texts = Path("storage", corpus, variant, "model.gramtune"), bench.dataset(corpus).test.texts
        megabytes = sum(path.stat().st_size for path in (model, model.with_name("training-data.zip"))) / 1e6
        for count in (1, size, 10 * size):
            pd.DataFrame({"text": [texts[row % len(texts)] for row in range(count)]}).to_csv("new.csv", index=False)
            usage = gramtune("predict", model, "new.csv", "-o", "predictions.tsv")
            rows.append((f"{corpus}, `{variant}`", megabytes, count, usage.cpu, usage.memory))
    print_table(["model", "MB", "documents", "CPU s", "GB"], rows)
