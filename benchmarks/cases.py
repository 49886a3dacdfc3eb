"""The corpora on which quality is measured, as a new user would hand them to `gramtune init`."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measuring import gramtune
from gramtune.metrics.registry import METRICS
from gramtune.metrics.scored_set import ScoredSet


class Case(NamedTuple):
    """No `targets` means the sum of the corpus's numeric ones."""

    name: str
    corpus: str
    targets: list[str]
    metric: str

    @property
    def title(self):
        return f"{self.name}, `{self.metric}`"

    def tables(self, bench):
        """The training and the test table, with the text first."""
        if not (bench.data / self.corpus / "study.toml").exists():
            for split in ("train", "test"):
                table = pd.read_csv(bench.data / self.corpus / f"{split}.csv.xz", keep_default_na=False)
                yield table[["text", *self.targets]]
            return
        dataset = bench.dataset(self.corpus)
        for corpus in (dataset.train, dataset.test):
            targets = {name: corpus.targets[name] for name in self.targets} or {"total": sum(corpus.targets.values())}
            yield pd.DataFrame({"text": corpus.texts} | targets)

    def init(self, bench, name, *flags):
        train, test = self.tables(bench)
        train.to_csv(f"{name}.csv", index=False)
        test.to_csv(f"{name}-test.csv", index=False)
        arguments = ["--test", f"{name}-test.csv", "--text", "text", "--target", *train.columns[1:], *flags]
        return gramtune("init", f"{name}.csv", *arguments, "-o", f"{name}.toml")

    def init_and_run(self, bench, name, *flags):
        return self.init(bench, name, *flags).wall + gramtune("run", f"{name}.toml").wall

    def score(self, gold, predicted):
        """Of two tables with one column for each target."""
        if gold.dtypes.iloc[0].kind == "f":
            columns = [table.to_numpy(float)[:, 0] for table in (gold, predicted)]
        else:
            labels = [" + ".join(row) for table in (gold, predicted) for row in table.to_numpy()]
            columns = np.split(pd.factorize(np.array(labels))[0], 2)
        return METRICS[self.metric](ScoredSet(*columns, np.ones(len(gold))))


CASES = [
    Case("germeval2018-coarse", "germeval2018", ["coarse"], "macro-pr-f1"),
    Case("germeval2018-fine", "germeval2018", ["fine"], "macro-pr-f1"),
    Case("crisislex", "crisislex", ["source", "type"], "macro-f1"),
    Case("banking77", "banking77", ["category"], "accuracy"),
    Case("merlin", "merlin", [], "spearman"),
    Case("emobank", "emobank", ["valence"], "pearson"),
    Case("gdi", "gdi", ["dialect"], "macro-f1"),
]


def final_summary(name):
    """That of the study's only result."""
    (path,) = Path("storage", name).glob("*/summary.json")
    return json.loads(path.read_text())


def final_score(name, metric):
    """The test score of the study's first report target."""
    return next(iter(final_summary(name)["scores"]["test"].values()))[metric]["value"]


def write_fasttext(path, texts, labels):
    lines = (f"__label__{label} {' '.join(text.split())}\n" for label, text in zip(labels, texts, strict=True))
    Path(path).write_text("".join(lines), encoding="utf-8")


def fasttext_codes(model, texts):
    predicted, _ = model.predict([" ".join(text.split()) for text in texts])
    return [int(label.removeprefix("__label__")) for (label,) in predicted]
