"""Default runs with and without word vectors: their scores, CPU time, size and speed. It downloads two models."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sklearn.linear_model import Ridge

from benchmarks.cases import CASES, Case, final_score, final_summary
from benchmarks.embeddings import MINILM, XLM
from benchmarks.few_rows import script
from benchmarks.measuring import gramtune, print_table, timed
from gramtune import load

HEADER = [
    "corpus", "table", "out of fold: n-grams", "with vectors", "test: n-grams", "with vectors", "the script",
    "CPU s: n-grams", "with vectors", "MB", "relative speed",
]  # fmt: skip
BY_NAME = {case.name: case for case in CASES}


class Excerpt(NamedTuple):
    """A corpus's `train` and `test` for one target, with so many training `rows` in all or `per_class`."""

    name: str
    corpus: str
    target: str
    rows: int | None = None
    per_class: int | None = None

    metric = "macro-f1"
    init = Case.init
    score = Case.score

    def tables(self, bench):
        train = self._read(bench, "train")
        if self.rows:
            train = train.sample(self.rows, random_state=0)
        if self.per_class:
            train = train.groupby(self.target).sample(self.per_class, random_state=0)
        return train, self._read(bench, "test")

    def _read(self, bench, split):
        folder = bench.data / self.corpus
        table = pd.read_csv(next(folder.glob(f"{split}.csv*")), keep_default_na=False)
        if self.corpus == "clinc150":  # The merge drops the queries that are out of scope.
            table = table.merge(pd.read_csv(folder / "domains.csv").query("intent != 'oos'"))
        return table[["text", self.target]]


RUNS = [
    (Excerpt("crisislex-300", "crisislex", "type", rows=300), MINILM),
    (Excerpt("clinc150-domains-200", "clinc150", "domain", rows=200), MINILM),
    (Excerpt("clinc150-5-a-class", "clinc150", "intent", per_class=5), MINILM),
    (BY_NAME["emobank"], MINILM),
    (BY_NAME["germeval2018-coarse"], XLM),
    (BY_NAME["banking77"], MINILM),
    (BY_NAME["germeval2018-fine"], XLM),
    (BY_NAME["merlin"], XLM),
    (BY_NAME["gdi"], XLM),
    (Excerpt("wisesight", "wisesight", "label"), XLM),
    (BY_NAME["crisislex"], MINILM),
]


class Outcome(NamedTuple):
    out_of_fold: float
    test: float
    cpu: float
    megabytes: float
    seconds_to_predict: float


def run(bench):
    print_table(HEADER, (compare(bench, case, table) for case, table in RUNS))


def compare(bench, case, table):
    plain = measure(bench, case, f"{case.name}-ngrams")
    ours = measure(bench, case, f"{case.name}-vectors", "--word-vectors", table)
    scores = [plain.out_of_fold, ours.out_of_fold, plain.test, ours.test, script_score(bench, case)]
    return (
        f"{case.name}, `{case.metric}`",
        table.partition("/")[2],
        *(f"{score:.3f}" for score in scores),
        plain.cpu,
        ours.cpu,
        f"{ours.megabytes:.1f}",
        f"{plain.seconds_to_predict / ours.seconds_to_predict:.2f}",
    )


def measure(bench, case, name, *flags):
    cpu = case.init(bench, name, *flags).cpu + gramtune("run", f"{name}.toml").cpu
    path = Path("storage", name, "blend", "model.gramtune")
    model = load(path)
    texts = pd.read_csv(f"{name}-test.csv", keep_default_na=False).text.tolist()
    seconds = min(timed(model.predict, texts)[0] for _ in range(5))
    out_of_fold = final_summary(name)["cv"]["best"]
    return Outcome(out_of_fold, final_score(name, case.metric), cpu, path.stat().st_size / 1e6, seconds)


def script_score(bench, case):
    """The test score of the ten-line script, with one model for each target."""
    train, test = case.tables(bench)
    pipeline = script()
    features = pipeline[0].fit_transform(train.text)
    test_features = pipeline[0].transform(test.text)
    predicted = {}
    for target in train.columns[1:]:
        model = Ridge() if train[target].dtype.kind == "f" else pipeline[-1]
        predicted[target] = model.fit(features, train[target]).predict(test_features)
    return case.score(test[train.columns[1:]], pd.DataFrame(predicted))
