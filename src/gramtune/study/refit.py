"""What a refit says: how the rows have changed, and how the new model compares with the previous one."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from gramtune.console import counted, listed
from gramtune.data.dataset import Dataset
from gramtune.errors import InputError, quoted
from gramtune.evaluation.summary import KEEP_SETTINGS, BaselineScore, Refit
from gramtune.metrics.bootstrap import paired_difference
from gramtune.model.ensemble import Ensemble
from gramtune.model.file.archive import MODEL_FILE, load_model
from gramtune.plan.history import RowHistory
from gramtune.study.reporting import main_predictions
from gramtune.tasks.scoring import estimate_metric
from gramtune.training.fit import FittedResult

_FACTOR_FOR_A_SEARCH = 2
_SHARE_FOR_A_SEARCH = 0.2


def describe_refit(fitted: FittedResult, folder: Path, history: RowHistory | None, whole: Dataset) -> Refit:
    """It must be called while the previous model is still in its place."""
    previous = None
    with suppress(InputError, FileNotFoundError):
        previous, _ = load_model(folder / MODEL_FILE)
    search = fitted.result.main
    task = fitted.model.task
    searched = (search.searched_rows or search.definition)["documents"]
    rows = len(search.cv.corpus)
    changes = [f"{count:,} {how}" for count, how in history.changes(whole) if count] if history else []
    sentences = [f"Rows: {listed(changes)}."] if changes else []
    sentences.append(f"The search was on {counted(searched, 'row')}, and this model is tuned on {rows:,}.")

    scores = []
    reasons = []
    if previous and previous.task.name == task.name:
        scores = list(_scores(history, fitted, previous))
        for name in task.targets:
            now, before = (set(one.class_labels(name)) for one in (task, previous.task))
            for title, labels in (("New", now - before), ("Gone", before - now)):
                if labels:
                    sentences.append(f"{title} among the classes of {name!r}: {quoted(sorted(labels))}.")
            if len(now ^ before) >= max(_SHARE_FOR_A_SEARCH * len(before), 1):
                reasons.append("many classes have changed")
    if max(rows / searched, searched / rows) >= _FACTOR_FOR_A_SEARCH:
        reasons.append(f"there are {rows / searched:.2g} times the rows")
    if any(max(search.cv.metric.sign * end for end in (one.difference.low, one.difference.high)) < 0 for one in scores):
        reasons.append("the previous model is clearly better")
    advice = KEEP_SETTINGS
    if reasons:
        advice = (
            f"A new search would be wise, since {listed(list(dict.fromkeys(reasons)))}. Run it with another --name."
        )
    return Refit(" ".join(sentences), scores, advice)


def _scores(history: RowHistory | None, fitted: FittedResult, previous: Ensemble) -> Iterator[BaselineScore]:
    """On the test rows, or else out of fold on the new rows. Neither model has learnt from those that it scores."""
    cv = fitted.result.main.cv
    corpus, prediction, on_test = main_predictions(fitted)
    is_unseen = ~history.was_tuned_on(corpus) if history else np.full(len(corpus), on_test)
    if on_test:
        is_unseen &= ~corpus.is_among(cv.corpus)
    if is_unseen.any() and cv.metric.name in previous.task.scoring.tuning_metrics(
        previous.task.scoring.report_targets_for(cv.metric)[0]
    ):
        unseen = corpus.take(is_unseen)
        split = "test" if on_test else "out-of-fold"
        theirs = estimate_metric(previous.task, unseen, previous.predict(unseen), cv.metric)
        for target, ours in estimate_metric(cv.task, unseen, prediction.take(is_unseen), cv.metric).items():
            if old := theirs.get(target):
                title = f"the previous model, on {counted(len(unseen), 'unseen row')}"
                difference = paired_difference(ours, old)
                yield BaselineScore("previous", title, split, target, old.interval, ours.interval, difference)
