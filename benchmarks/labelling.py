"""What the labels of `suggest` are worth, beside random labels and small-text, and whether the scores stay true."""

import warnings
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import gramtune
from benchmarks import few_rows
from benchmarks.measuring import print_table

CORPORA = ("banking77", "clinc150", "crisislex", "germeval2018", "wisesight")
SEEDS = range(3)
BATCH = 200
ROUNDS = 3
LABELS = BATCH * (1 + ROUNDS)
RANDOM_SIZES = (LABELS // 2, LABELS, 1200, 1800, 2700)
LARGEST_POOL = 8000
MOST_TEST_ROWS = 3000
HOLDOUT = 0.2
RECALL = 0.8
REQUIRED_CLASSES = 3


@cache
def read(data, corpus):
    """The training and the official test table."""
    if corpus in few_rows.CORPORA:
        return few_rows.read(data, corpus)
    tables = [pd.read_csv(data / corpus / f"{split}.csv.xz", keep_default_na=False) for split in ("train", "test")]
    if corpus == "clinc150":  # Queries that are out of scope have no domain.
        domains = pd.read_csv(data / corpus / "domains.csv").query("intent != 'oos'")
        tables = [table.merge(domains).rename(columns={"domain": "label"}) for table in tables]
    return [table[["text", "label"]] for table in tables]


class Score(NamedTuple):
    """The macro-F1 on the official test set and on texts that were kept from the pool, and the reported interval."""

    official: float
    unpooled: float
    reported: dict

    def covers(self, truth):
        return self.reported["low"] <= getattr(self, truth) <= self.reported["high"]


class Project:
    """A study with the keys that `init` writes, on rows of a seeded pool whose labels are known."""

    def __init__(self, data, corpus, seed, name):
        train, test = read(data, corpus)
        train = train.sample(frac=1, random_state=seed)
        size = min(LARGEST_POOL, round(0.8 * len(train)))
        self.pool = train[:size]
        self.tests = {"official": test, "unpooled": train[size:][:MOST_TEST_ROWS]}
        self.keys = {"name": f"{corpus}-{seed}-{name}", "seed": seed, "variants": ["svm", "nb-svm"], "blend": True}
        self.keys["data"] = {"text": "text", "targets": ["label"], "holdout": HOLDOUT}
        self.labelled = None

    @property
    def model(self):
        return gramtune.load(f"storage/{self.keys['name']}/blend/model.gramtune")

    def label(self, batch):
        """Add the rows with their true labels, and run or refit. A refused refit raises an error."""
        command = gramtune.run if self.labelled is None else gramtune.refit
        self.labelled = pd.concat([self.labelled, batch.assign(label=self.pool.label)])
        summary = command(self.keys, train=self.labelled, workers=1)["blend"]
        scores = [f1_score(test.label, self.predict(test), average="macro") for test in self.tests.values()]
        return Score(*scores, summary["scores"]["test"]["label"]["macro-f1"])

    def predict(self, table):
        return self.model.predict(table.text).predicted_label

    def required_recalls(self):
        """For each of the largest classes, the recalls on both test sets of a refit that requires one."""
        recalls = []
        for label in self.pool.label.value_counts().index[:REQUIRED_CLASSES]:
            keys = self.keys | {"require": {"recall": RECALL}, "data": self.keys["data"] | {"positive": label}}
            try:
                gramtune.refit(keys, train=self.labelled, workers=1)
            except gramtune.GramtuneError:  # The class has too few rows to promise anything.
                continue
            recalls.append([(self.predict(test[test.label == label]) == label).mean() for test in self.tests.values()])
        return recalls


def by_suggest(project):
    return gramtune.suggest(project.keys, project.pool[["text"]], BATCH, train=project.labelled)


def by_small_text(project):
    """Its whole batch is picked. The rows are marked so, or the study would hold some of them out."""
    import small_text

    class Classifier:
        def predict_proba(self, texts):
            return project.model.predict_proba(texts).to_numpy()

    is_labelled = project.pool.index.isin(project.labelled.index)
    unlabelled = np.flatnonzero(~is_labelled)
    query = small_text.BreakingTies().query
    rows = query(Classifier(), project.pool.text.to_numpy(), unlabelled, np.flatnonzero(is_labelled), None, n=BATCH)
    return project.pool.iloc[rows].assign(picked_by="model")


def loop(project, next_batch):
    """The score of each refit."""
    project.label(project.pool[:BATCH])
    return [project.label(next_batch(project)) for _ in range(ROUNDS)]


def worth(score, random_scores):
    """How many random labels give this score. Scores are taken as linear in the logarithm of that number."""
    slope, intercept = np.polyfit(np.log(RANDOM_SIZES), random_scores, 1)
    if not min(random_scores) <= score <= max(random_scores):
        return np.exp((score - intercept) / slope)
    return np.exp(np.interp(score, np.maximum.accumulate(random_scores), np.log(RANDOM_SIZES)))


def measure(data, corpus, seed):
    """By method: the scores after each round or at each size, and the recalls under `require`."""
    scores = {"random": []}
    recalls = {}
    for size in RANDOM_SIZES:
        project = Project(data, corpus, seed, size)
        scores["random"].append(project.label(project.pool[:size]))
        if size == LABELS:
            recalls["random"] = project.required_recalls()
    project = Project(data, corpus, seed, "suggest")
    scores["suggest"] = loop(project, by_suggest)
    recalls["suggest"] = project.required_recalls()
    if find_spec("small_text"):
        scores["small-text"] = loop(Project(data, corpus, seed, "small-text"), by_small_text)
    return scores, recalls


def print_worth(runs):
    rows = []
    for corpus, of_corpus in runs.items():
        means = {}
        for method in of_corpus[0][0]:
            means[method] = np.mean([[score.official for score in scores[method]] for scores, _ in of_corpus], axis=0)
        random_scores = means.pop("random")
        cells = [f"{scores[-1]:.3f} ({worth(scores[-1], random_scores) / LABELS:.2f})" for scores in means.values()]
        rows.append((corpus, f"{random_scores[RANDOM_SIZES.index(LABELS)]:.3f}", *cells))
    print_table([f"macro-F1 of {LABELS} labels (worth so many times as many random ones)", "random", *means], rows)


def print_honesty(runs):
    every_run = [entry for of_corpus in runs.values() for entry in of_corpus]
    rows = []
    for method in ("random", "suggest"):
        scores = [score for by_method, _ in every_run for score in by_method[method][:ROUNDS]]
        recalls = np.array([recall for _, by_method in every_run for recall in by_method[method]])
        for place, truth in enumerate(("official", "unpooled")):
            covered = sum(score.covers(truth) for score in scores)
            error = np.mean([score.reported["value"] - getattr(score, truth) for score in scores])
            held = f"{(recalls[:, place] >= RECALL).sum()} of {len(recalls)}"
            rows.append((method, truth, f"{covered} of {len(scores)}", f"{error:+.3f}", held))
    print_table(["labels", "true score", "the interval covers it", "reported minus true", "the recall holds"], rows)


def run(bench):
    seeds = SEEDS[:1] if bench.quick else SEEDS
    with warnings.catch_warnings(action="ignore"):
        runs = {corpus: [measure(bench.data, corpus, seed) for seed in seeds] for corpus in CORPORA}
    print_worth(runs)
    print_honesty(runs)
