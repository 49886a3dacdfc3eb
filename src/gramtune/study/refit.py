"""What a refit says: how the rows have changed, and how the new model compares with the previous model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gramtune.console import counted, listed
from gramtune.data.dataset import Dataset
from gramtune.evaluation.comparison import can_compare_by
from gramtune.evaluation.result import EvaluatedResult
from gramtune.evaluation.scores import BaselineScore
from gramtune.evaluation.summary import KEEP_SETTINGS, Refit
from gramtune.model.ensemble import Ensemble
from gramtune.model.file.archive import MODEL_FILE, load_model
from gramtune.plan.history import RowHistory
from gramtune.runtime.errors import InputError, quoted
from gramtune.tasks.base import Task

_FACTOR_FOR_A_SEARCH = 2  # by which the number of rows has grown or shrunk
_SHARE_FOR_A_SEARCH = 0.2  # of the classes that are new or gone


def describe_refit(evaluated: EvaluatedResult, folder: Path, history: RowHistory | None, whole: Dataset) -> Refit:
    """Compare a refitted result with the previous model, which must still be in the result's `folder`.

    Args:
        history: the rows of the previous model.
        whole: the present rows, before any holdout.
    """
    cv = evaluated.cv
    search = evaluated.fitted.result.main
    searched_count = (search.searched_rows or search.definition)["documents"]
    row_count = len(cv.corpus)

    sentences = []
    changes = [f"{count:,} {how}" for count, how in history.changes(whole) if count] if history else []
    if changes:
        sentences.append(f"Rows: {listed(changes)}.")
    sentences.append(f"The search was on {counted(searched_count, 'row')}, and this model is tuned on {row_count:,}.")

    scores = []
    reasons = []
    previous = _previous_model(folder)
    if previous and previous.task.name == cv.task.name:
        scores = _scores_against(previous, evaluated, history)
        sentences += _class_changes(cv.task, previous.task)
        if _many_classes_changed(cv.task, previous.task):
            reasons.append("many classes have changed")
    if max(row_count / searched_count, searched_count / row_count) >= _FACTOR_FOR_A_SEARCH:
        reasons.append(f"there are {row_count / searched_count:.2g} times the rows")
    if any(score.difference.is_clearly_above_zero(-cv.metric.sign) for score in scores):
        reasons.append("the previous model is clearly better")
    return Refit(" ".join(sentences), scores, _advice(reasons))


def _previous_model(folder: Path) -> Ensemble | None:
    try:
        model, _ = load_model(folder / MODEL_FILE)
    except (InputError, FileNotFoundError):
        return None
    return model


def _scores_against(previous: Ensemble, evaluated: EvaluatedResult, history: RowHistory | None) -> list[BaselineScore]:
    """The scores on rows that neither model has learnt from: the test rows, or else the new rows out of fold."""
    cv = evaluated.cv
    main = evaluated.main
    is_unseen = ~history.was_tuned_on(main.corpus) if history else np.full(len(main.corpus), main.on_test)
    if main.on_test:
        is_unseen &= ~main.corpus.is_among(cv.corpus)
    if not is_unseen.any() or not can_compare_by(cv.metric, previous.task):
        return []
    ours = main if is_unseen.all() else main.take(is_unseen)
    theirs = ours.with_prediction(previous.predict(ours.corpus), previous.task)
    title = f"the previous model, on {counted(len(ours.corpus), 'unseen row')}"
    return ours.against(theirs.estimates(cv.metric), cv.metric, "previous", title)


def _class_changes(task: Task, previous: Task) -> list[str]:
    sentences = []
    for name in task.targets:
        now = set(task.class_labels(name))
        before = set(previous.class_labels(name))
        if now - before:
            sentences.append(f"New among the classes of {name!r}: {quoted(sorted(now - before))}.")
        if before - now:
            sentences.append(f"Gone among the classes of {name!r}: {quoted(sorted(before - now))}.")
    return sentences


def _many_classes_changed(task: Task, previous: Task) -> bool:
    for name in task.targets:
        before = set(previous.class_labels(name))
        changed = before ^ set(task.class_labels(name))
        if changed and len(changed) >= _SHARE_FOR_A_SEARCH * len(before):
            return True
    return False


def _advice(reasons: Sequence[str]) -> str:
    if not reasons:
        return KEEP_SETTINGS
    return f"A new search would be wise, since {listed(reasons)}. Run it with another --name."
