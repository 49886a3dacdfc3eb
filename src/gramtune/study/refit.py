"""What a refit says: how the rows have changed, and how the new model compares with the previous model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gramtune.console import counted, listed
from gramtune.data.dataset import Dataset
from gramtune.evaluation.comparison import can_compare_by
from gramtune.evaluation.result import EvaluatedResult
from gramtune.evaluation.scores import BaselineScore
from gramtune.evaluation.summary import KEEP_SETTINGS, Refit, Round
from gramtune.model.ensemble import Ensemble
from gramtune.model.file.archive import MODEL_FILE, load_model
from gramtune.plan.history import RowHistory
from gramtune.report.data import ReportData
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError, quoted
from gramtune.search.definition import VariantSearch
from gramtune.tasks.base import Task
from gramtune.training.blend import Blend

_FACTOR_FOR_A_SEARCH = 2  # by which the number of rows has grown or shrunk
_SHARE_FOR_A_SEARCH = 0.2  # of the classes that are new or gone


class Changes(NamedTuple):
    """What a refit has changed.

    Attributes:
        refit: the same in words and scores, for the summary.
        rows: how many rows there are of each kind of change, such as `new` and `relabelled`.
        unseen_rows: on how many rows both models are scored.
        surplus_labels: how many of the changed labels cannot have come from another row.
        row_count: of train and dev, before any holdout.
    """

    refit: Refit
    rows: Mapping[str, int]
    has_same_classes: bool
    unseen_rows: int
    surplus_labels: int
    row_count: int


def describe_refit(evaluated: EvaluatedResult, folder: Path, history: RowHistory | None, whole: Dataset) -> Changes:
    """Compare a refitted result with the previous model, which must still be in the result's `folder`.

    Args:
        history: the rows of the previous model.
        whole: the present rows, before any holdout.
    """
    cv = evaluated.cv
    result = evaluated.fitted.result
    searched_count = (result.main.searched_rows or result.main.definition)["documents"]
    row_count = len(cv.corpus)

    sentences = []
    changed_rows = {how: count for count, how in history.changes(whole) if count} if history else {}
    if changed_rows:
        changes = [f"{count:,} {how}" for how, count in changed_rows.items()]
        sentences.append(f"Rows: {listed(changes)}.")
    elif history and history.is_of(whole):
        sentences.append("No text or label has changed. If you have labelled a new file, add it to `train`.")
    sentences.append(f"The search was on {counted(searched_count, 'row')}, and this model is tuned on {row_count:,}.")

    scores = []
    reasons = []
    class_changes = []
    is_unseen = _unseen_rows(evaluated, history)
    previous = _previous_model(folder)
    if previous and previous.task.name == cv.task.name:
        if not _has_replaced_classes(cv.task, previous.task):
            scores = _scores_against(previous, evaluated, is_unseen)
        class_changes = _class_changes(cv.task, previous.task)
        if _many_classes_changed(cv.task, previous.task):
            reasons.append("many classes have changed")
    if isinstance(result, Blend) and has_outgrown_search(result.main):
        sentences.append(
            "As the number of rows has changed so much, the search's best settings were compared again on the present "
            "rows."
        )
    elif max(row_count / searched_count, searched_count / row_count) >= _FACTOR_FOR_A_SEARCH:
        reasons.append(f"there are {row_count / searched_count:.2g} times as many rows")
    if any(score.difference.is_clearly_above_zero(-cv.metric.sign) for score in scores):
        reasons.append("the previous model is clearly better")
    rounds = _rounds(evaluated, folder, history, len(whole.tuning))
    refit = Refit(" ".join([*sentences, *class_changes]), scores, _advice(reasons), rounds)
    surplus_labels = history.surplus_labels(whole) if history else 0
    return Changes(refit, changed_rows, not class_changes, int(is_unseen.sum()), surplus_labels, len(whole.tuning))


def has_outgrown_search(search: VariantSearch) -> bool:
    """Whether a refit has far more rows than the stored trials were scored on."""
    searched = search.searched_rows
    return bool(searched and len(search.cv.corpus) >= _FACTOR_FOR_A_SEARCH * searched["documents"])


def _rounds(evaluated: EvaluatedResult, folder: Path, history: RowHistory | None, label_count: int) -> list[Round]:
    """The test scores of the result in `folder` and of those before it, followed by the refitted result's."""
    metric = evaluated.cv.metric
    previous = ReportData.load(folder)
    rounds = []
    if previous and previous.metric == metric.name and history and len(history.texts):
        if previous.summary.refit:
            rounds += previous.summary.refit.rounds
        if not rounds and previous.analysis.on_test:
            by_target = previous.summary.scores["test"]
            scores = {target: by_target[target][metric.name] for target in previous.setup.report_targets}
            rounds.append(Round(len(history.texts), previous.analysis.documents, scores))
    if evaluated.main.on_test:
        scores = {target: estimate.interval for target, estimate in evaluated.main.estimates(metric).items()}
        if rounds and rounds[-1].labels == label_count:
            rounds.pop()
        rounds = [earlier for earlier in rounds if earlier.scores.keys() == scores.keys()]
        rounds.append(Round(label_count, len(evaluated.main.corpus), scores))
    return rounds


def _previous_model(folder: Path) -> Ensemble | None:
    try:
        model, _ = load_model(folder / MODEL_FILE)
    except (InputError, FileNotFoundError):
        return None
    return model


def _unseen_rows(evaluated: EvaluatedResult, history: RowHistory | None) -> Array:
    """The mask of the rows with weight that neither model has learnt from: test rows, or else new rows out of fold."""
    main = evaluated.main
    is_unseen = ~history.was_tuned_on(main.corpus) if history else np.full(len(main.corpus), main.on_test)
    if main.on_test:
        is_unseen &= ~main.corpus.is_among(evaluated.cv.corpus)
    return np.asarray(is_unseen & (main.corpus.relative_weights > 0))


def _scores_against(previous: Ensemble, evaluated: EvaluatedResult, is_unseen: Array) -> list[BaselineScore]:
    cv = evaluated.cv
    main = evaluated.main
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
            sentences.append(f"New classes of {name!r}: {quoted(sorted(now - before))}.")
        if before - now:
            sentences.append(f"Classes of {name!r} that are gone: {quoted(sorted(before - now))}.")
    return sentences


def _has_replaced_classes(task: Task, previous: Task) -> bool:
    """Whether some classes are gone and others are new. Under their old names, right answers would count as errors."""
    for name in task.targets:
        now = set(task.class_labels(name))
        before = set(previous.class_labels(name))
        if now - before and before - now:
            return True
    return False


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
    return (
        f"A new search may find better settings, since {listed(reasons)}. To search again, give `gramtune run` another "
        "--name."
    )
