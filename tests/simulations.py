"""Seeded simulations of what the scores promise. The tests run few rounds, and the benchmarks many."""

import contextlib
import io
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import f1_score

from gramtune.data.corpus import Corpus
from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.resampling import Resamples
from gramtune.metrics.bootstrap import paired_difference
from gramtune.metrics.registry import METRICS
from gramtune.metrics.scored_set import ScoredSet
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.runtime.arrays import objects
from gramtune.runtime.errors import WarningLog
from gramtune.runtime.prediction import Prediction
from gramtune.study.results import ResultBuilder
from gramtune.study.run import work
from gramtune.tasks.detection import Detection
from gramtune.tasks.regression import Regression
from gramtune.tasks.scoring import metric_function
from gramtune.training.fit import fit
from tests.support import study_settings, table


def _corpus(size, **columns):
    return replace(Corpus.of_texts([""] * size), **columns)


def biased_samples(rounds):
    """One population's true F1; and each biased sample's adjusted F1, plain F1, and whether its interval holds."""
    random = np.random.RandomState(0)
    selected = random.random_sample(200_000) < 0.08
    gold = random.random_sample(len(selected)) < np.where(selected, 0.4, 0.03)
    scores = random.normal(np.where(gold, np.where(selected, 1.0, 0.0), np.where(selected, -0.8, -2.2)))
    truth = f1_score(gold, scores > 0)
    results = []
    task = Detection(["y"], {"y": ["no", "yes"]}, {"y": 1}, float(selected.mean()))
    for _ in range(rounds):
        rows = np.concatenate([random.choice(np.flatnonzero(kind), 1000, False) for kind in (selected, ~selected)])
        labels = objects(np.where(gold[rows], "yes", "no").tolist())
        corpus = _corpus(len(rows), targets={"y": labels}, selected=selected[rows])
        prediction = Prediction(
            {"y": (scores[rows] > 0).astype(int)}, {"y": np.column_stack([-scores[rows], scores[rows]])}
        )
        adjusted = Evaluation(task, corpus, prediction).estimates(METRICS["f1"])["y"].interval
        results.append((adjusted.value, f1_score(gold[rows], scores[rows] > 0), adjusted.low <= truth <= adjusted.high))
    return truth, *np.array(results).T


def null_coverage(rounds, group_size):
    """Whether the interval of the rank correlation holds 0, where labels are shuffled among groups of like rows."""
    random = np.random.RandomState(0)
    task = Regression(["y"], False, False, [0.0], [1.0])
    covered = []
    groups = np.repeat(np.arange(100), group_size)
    links = objects((("group", str(group)),) for group in groups)
    for _ in range(rounds):
        gold, predicted = (random.normal(size=100)[groups] + random.normal(0, 0.3, len(groups)) for _ in range(2))
        corpus = _corpus(len(groups), targets={"y": gold}, links=links)
        interval = Evaluation(task, corpus, Prediction({"y": predicted})).estimates(METRICS["spearman"])["y"].interval
        covered.append(interval.low <= 0 <= interval.high)
    return np.array(covered)


class Population(NamedTuple):
    """Rows of classes whose shares fall as 1 / rank ** `skew`. With any skew, the rarer classes are also harder."""

    rows: int
    classes: int
    skew: float = 0
    weighted: bool = False
    group_size: int = 1
    multilabel: bool = False

    def draw(self, random, size):
        """What a better and a worse model predict for so many rows."""
        shares = 1 / np.arange(1, self.classes + 1) ** self.skew
        shares /= shares.sum()
        groups = np.arange(size) // self.group_size
        source = np.where(random.random(size) < 0.5, groups * self.group_size, np.arange(size))
        gold = random.choice(self.classes, size, p=shares)[source]  # Half of a group's rows are like its first row.
        difficulty = random.random(size)[source] + (0.4 * gold / self.classes if self.skew else 0)
        weights = random.lognormal(0, 0.7, size) if self.weighted else np.ones(size)
        sets = []
        for skill in (0.8, 0.65):
            predicted = np.where(difficulty < skill, gold, random.choice(self.classes, size, p=shares))
            if self.multilabel:
                marks = np.eye(self.classes, dtype=bool)
                sets.append(ScoredSet(marks[gold], marks[predicted], weights))
            else:
                sets.append(ScoredSet(gold, predicted, weights))
        return sets


def class_mean_coverage(rounds, population, metric_name):
    """(rounds, 2) whether the interval of a score, and that of a paired difference, hold the population's value."""
    random = np.random.default_rng(0)
    metric = METRICS[metric_name]
    better, worse = population.draw(random, 200_000)
    truths = [metric(better), metric(better) - metric(worse)]
    resamples = Resamples(np.arange(population.rows) // population.group_size, np.zeros(population.rows), 200)
    covered = []
    for _ in range(rounds):
        better, worse = population.draw(random, population.rows)
        first, second = resamples.estimate([(better, metric), (worse, metric)])
        intervals = [first.interval, paired_difference(first, second)]
        covered.append([found.low <= truth <= found.high for found, truth in zip(intervals, truths, strict=True)])
    return np.array(covered)


POPULATIONS = {
    "3 classes, 200 rows": Population(200, 3),
    "50 classes, 2,000 rows": Population(2000, 50),
    "250 classes, 1,500 rows": Population(1500, 250),
    "250 classes, 600 rows": Population(600, 250),
    "250 classes with a long tail, 600 rows": Population(600, 250, skew=1),
    "150 classes, 600 weighted rows": Population(600, 150, weighted=True),
    "100 classes, 150 groups of 4 rows": Population(600, 100, group_size=4),
}
SPARSE_LABELS = Population(300, 60, skew=1, multilabel=True)
CLASS_MEANS = ("macro-f1", "macro-pr-f1", "balanced-accuracy")


def _nested_fit(study):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        study = replace(study, options=Options(workers=1, out=Path(folder), frames=study.options.frames))
        work(study, nested=True)
        with study.options.database() as database:
            (result,) = ResultBuilder(make_plan(study), database, WarningLog()).results(study.file.variants)
        return fit(result, workers=1)


def shuffled_studies(rounds, trials):
    """The best CV score and the nested score of whole ridge studies whose labels are shuffled."""
    space = {"char_ngrams": [1, 2, 5], "word_ngrams": [1, 3], "alpha": {"low": 0.001, "high": 50, "log": True}}
    results = []
    for seed in range(rounds):
        frame = table(45, seed=seed)
        frame["x"] = np.random.RandomState(seed).permutation(frame.x)
        study = study_settings(
            "ridge", frame, {"targets": ["x"]}, trials=trials, space=space, seed=seed, metric="spearman"
        )
        fitted = _nested_fit(study)
        results.append((fitted.trials[0].trial.score, np.mean([fold["x"] for fold in fitted.nested_scores])))
    return np.array(results).T


def shuffled_blends(rounds, trials):
    """The out-of-fold and the nested `mcc`, whose chance level is 0, of whole blends whose labels are shuffled."""
    results = []
    for seed in range(rounds):
        frame = table(60, seed=seed, kinds=2)
        frame["kind"] = np.random.RandomState(seed).permutation(frame.kind)
        keys = {"variants": ["svm", "nb-svm"], "blend": True, "metric": "mcc", "trials": trials, "seed": seed}
        study = study_settings("svm", frame, {"targets": ["kind"]}, **keys)
        fitted = _nested_fit(study)
        cv = fitted.result.main.cv
        optimistic = metric_function(cv.task, cv.metric, cv.corpus)(fitted.out_of_fold)
        results.append((optimistic, np.mean([fold["kind"] for fold in fitted.nested_scores])))
    return np.array(results).T
