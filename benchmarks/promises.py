"""How often a required recall or precision holds on held-out rows, and what its margin costs."""

import warnings
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.few_rows import GERMEVAL
from benchmarks.measuring import print_table
from gramtune.console import progress_scope
from gramtune.data.dataset import Dataset
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.runtime.errors import WarningLog
from gramtune.study.results import ResultBuilder
from gramtune.study.run import work
from gramtune.tasks.folds import assign_folds
from gramtune.tasks.promises import Decisions, ThresholdCurve, outcomes
from gramtune.tasks.splitting import StudyData
from gramtune.training.require import meet

SPLITS_BY_POSITIVES = {30: 40, 100: 30, 300: 20, 1000: 10}
MOST_HELD_OUT = 8000
FOLDS = 5
LATER_DATES = 4
EMOTIONS = ["admiration", "amusement", "curiosity", "gratitude", "love"]


class Kind(NamedTuple):
    """A corpus with its `[data]` keys. `share` is that of the rows which count as positives."""

    file: str
    keys: dict
    share: float
    requirements: list[tuple[str, float]]


BOTH = [("recall", 0.9), ("precision", 0.7)]
DATED = {"targets": ["type"], "positive": "Sympathy and support"}
KINDS = {
    "two classes": Kind(
        "germeval2018/germeval2018.training.txt", {"targets": ["coarse"], "positive": "OFFENSE"}, 0.34, BOTH
    ),
    "sets of labels": Kind("goemotions-28/train.csv.xz", {"targets": ["emotions"], "multilabel": True}, 0.2, BOTH),
    "one class of six": Kind("crisislex-dated/all.csv.xz", DATED, 0.2, BOTH),
    "answers": Kind("gdi/train.csv.xz", {"targets": ["dialect"]}, 0.25, [("precision", 0.8), ("precision", 0.9)]),
    "bias-adjusted": Kind(
        "goemotions/train.csv",
        {"targets": ["upset"], "selected": "selected", "selected_share": 0.0783},
        0.11,
        [("recall", 0.7), ("precision", 0.5)],
    ),
    "groups": Kind(
        "crisislex-dated/all.csv.xz", DATED | {"group": ["event"]}, 0.2, [("recall", 0.8), ("precision", 0.6)]
    ),
    "dates": Kind("crisislex-dated/all.csv.xz", DATED | {"date": "date"}, 0.2, [("recall", 0.8), ("precision", 0.6)]),
}


def read(path):
    table = pd.read_csv(path, dtype=str, keep_default_na=False, **(GERMEVAL if path.suffix == ".txt" else {}))
    if "emotions" not in table:
        return table
    table["emotions"] = [[label for label in labels.split(",") if label in EMOTIONS] for labels in table.emotions]
    return table[table.emotions.map(len) > 0]


@cache
def pool(data, name):
    """All rows, and a blend of `svm` and `nb-svm` at their first settings, which were not chosen by any score."""
    kind = KINDS[name]
    table = read(data / KINDS[name].file)
    keys = {
        "name": name,
        "variants": ["svm", "nb-svm"],
        "blend": True,
        "trials": 1,
        "data": {"text": "text"} | kind.keys,
    }
    few, whole = (Options(workers=1, frames={"train": rows}) for rows in (table.sample(600, random_state=0), table))
    work(study := load_settings(keys, few))
    with few.database() as database:
        blend = ResultBuilder(make_plan(study), database, WarningLog()).blend()
    plan = make_plan(load_settings(keys, replace(whole, out=Path("whole"))))
    return plan.searches[0].cv.data, blend


def split(whole, size, seed):
    """Rows to tune on, and others from other groups or the next dates. Few groups are shared out half and half."""
    random = np.random.default_rng([size, seed])
    corpus = whole.tuning
    groups = random.permutation(corpus.groups.max() + 1)[corpus.groups]
    rows = random.permutation(np.flatnonzero(groups <= groups.max() / 2))[:size]
    may_test = True
    if corpus.dates is not None:
        dates = np.unique(corpus.dates, return_inverse=True)[1]
        first = random.integers(dates.max() // 2, dates.max() - LATER_DATES + 2)
        rows = random.permutation(np.flatnonzero(dates < first))[:size]
        may_test = (first <= dates) & (dates < first + LATER_DATES)
    elif groups.max() > size:
        rows = np.flatnonzero(groups <= np.sort(groups)[size - 1])
    others = random.permutation(np.flatnonzero(may_test & ~np.isin(groups, groups[rows])))[:MOST_HELD_OUT]
    tuning = corpus.take(rows)
    folds = assign_folds(tuning, whole.task.strata(tuning), FOLDS, seed)
    return StudyData(Dataset(tuning, test=corpus.take(others)), whole.task, folds)


def measure(blend, data, requirements):
    """Fit the members, the blend, the calibration and the rule, and give a row for each label and requirement."""

    def on_data(search):
        return replace(search, cv=replace(search.cv, data=data))

    selections = [replace(one, search=on_data(one.search)) for one in blend.selections]
    recipe = replace(blend, main=on_data(blend.main), selections=selections, require=dict(requirements[:1])).recipe(1)
    task = data.task
    test = data.dataset.test
    undecided = recipe.fit(data.tuning, None).final.predict(test)
    for requirement in requirements:
        required = recipe.required
        moved = meet(dict([requirement]), required.steps, data, required.prediction, usual_steps=required.usual_steps)
        steps = moved.steps
        prediction = steps.decide(undecided)
        yield from [(*requirement, False)] * (len(task.fitting.required_subjects(requirement[0])) - len(steps.promises))
        for one in outcomes(task, test, prediction, steps.promises):
            (decisions,) = Decisions.of(task, test, prediction, [(one.target, one.label)])
            code = task.class_labels(one.target).index(one.label) if one.label else 0
            trade = ThresholdCurve(decisions, steps.decisions[0].ranking(prediction, code), None)
            other = "precision" if one.metric == "recall" else "recall" if one.label else "share"
            hindsight = getattr(trade, other)[getattr(trade, one.metric) >= one.level].max(initial=0)
            yield (*requirement, True, one.verdict == "holds", one.verdict != "fails", getattr(one, other), hindsight)


def run(bench, names=KINDS):
    columns = ["positives", "metric", "level", "promised", "holds", "not refuted", "other", "in hindsight"]
    header = ["target", "require", "positives", *columns[3:6], "the other metric", columns[-1]]
    lines = []
    for name in names:
        kind = KINDS[name]
        rows = []
        with warnings.catch_warnings(action="ignore"), progress_scope(bars=False):
            whole, blend = pool(bench.data, name)
            for positives, splits in SPLITS_BY_POSITIVES.items():
                for seed in range(2 if bench.quick else splits):
                    data = split(whole, round(positives / kind.share), seed)
                    rows += [(positives, *row) for row in measure(blend, data, kind.requirements)]
        table = pd.DataFrame([dict(zip(columns, row, strict=False)) for row in rows], columns=columns)
        for (metric, level), positives in product(kind.requirements, [*SPLITS_BY_POSITIVES, "all"]):
            part = table[(table.metric == metric) & (table.level == level)]
            part = part if positives == "all" else part[part.positives == positives]
            made = part[part.promised][columns[4:]].astype(float)
            counts = [f"{len(made)} of {len(part)}", *made.sum()[:2]]
            lines.append([name, f"{metric} {level}", positives, *counts, *made.mean()[2:]])
    print_table(header, lines)
