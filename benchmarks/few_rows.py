"""The defaults beside a ten-line script, on few and dirty rows."""

import warnings
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import gramtune
from benchmarks.measuring import print_table, side_by_side

GERMEVAL = {"sep": "\t", "quoting": 3, "names": ["text", "coarse", "fine"]}
CORPORA = {
    "germeval2018": ("germeval2018.training.txt", "germeval2018.test.txt", "coarse", GERMEVAL),
    "crisislex": ("train.csv", "test.csv", "type", {}),
    "banking77": ("train.csv", "test.csv", "category", {}),
    "gdi": ("train.csv.xz", "test.csv.xz", "dialect", {}),
}
SIZES = (8, 30, 100)
FLAWS = ("clean", "wrong labels", "stray classes", "repeated rows")
DRAWS = 10
MOST_CLASSES = 8
MOST_TEST_ROWS = 3000


class Draw(NamedTuple):
    corpus: str
    size: int
    flaw: str
    seed: int

    def tables(self, data):
        """`size` training rows of each class, and the test rows of those classes."""
        train, test = read(data, self.corpus)
        random = np.random.default_rng([self.seed, self.size, FLAWS.index(self.flaw)])
        sizes = train.label.value_counts().sort_index()
        classes = random.permutation(sizes.index[sizes >= max(SIZES)])[:MOST_CLASSES]
        drawn = train[train.label.isin(classes)].groupby("label").sample(self.size, random_state=random)
        test = test[test.label.isin(classes)].sample(frac=1, random_state=0)[:MOST_TEST_ROWS]
        return flawed(drawn.sample(frac=1, random_state=random), self.flaw, random), test


@cache
def read(data, corpus):
    *files, target, options = CORPORA[corpus]
    tables = (pd.read_csv(data / corpus / file, dtype=str, keep_default_na=False, **options) for file in files)
    return [table.assign(label=table[target])[["text", "label"]] for table in tables]


def flawed(table, flaw, random):
    labels = table.label.to_numpy(object, copy=True)
    classes = sorted(set(table.label))
    if flaw == "wrong labels":
        for row in range(round(0.05 * len(labels))):
            labels[row] = random.choice([label for label in classes if label != labels[row]])
    elif flaw == "stray classes":
        labels[:3] = ["typo", "misc", "misc"]
    elif flaw == "repeated rows":  # A third of the rows occur two to five times.
        repeats = np.where(random.random(len(table)) < 1 / 3, random.integers(2, 6, len(table)), 1)
        return table.iloc[random.permutation(np.repeat(np.arange(len(table)), repeats))]
    return table.assign(label=labels)


def script():
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_pipeline(make_union(characters, TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)), LinearSVC())


def scores(data, draw):
    train, test = draw.tables(data)
    with warnings.catch_warnings(action="ignore"):
        models = [model.fit(train.text, train.label) for model in (gramtune.TextClassifier(n_jobs=1), script())]
    return [f1_score(test.label, model.predict(test.text), average="macro") for model in models]


def run(bench):
    rows = []
    for corpus, size in product(CORPORA, SIZES):
        draws = [Draw(corpus, size, flaw, seed) for flaw in FLAWS for seed in range(2 if bench.quick else DRAWS)]
        results = np.array(side_by_side(scores, [(bench.data, draw) for draw in draws])).reshape(len(FLAWS), -1, 2)
        cells = [f"{gains.mean():+.3f} ({gains.min():+.3f})" for gains in results[..., 0] - results[..., 1]]
        rows.append((corpus, size, f"{results[0, :, 1].mean():.3f}", *cells))
    print_table(["macro-F1 minus the script's: mean (worst)", "rows a class", "the script, clean", *FLAWS], rows)
