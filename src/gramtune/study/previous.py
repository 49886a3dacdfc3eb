"""The model that a refit would replace: whether the new model is clearly worse, and keeping the previous model."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gramtune.console import counted, figure
from gramtune.evaluation.result import EvaluatedResult
from gramtune.evaluation.scores import BaselineScore
from gramtune.evaluation.summary import Summary
from gramtune.metrics.registry import Metric
from gramtune.model.file.archive import MODEL_FILE, load_model, model_to_bytes, stored_requirement
from gramtune.runtime.errors import InputError
from gramtune.study.refit import Changes
from gramtune.tasks.scoring import metric_function

PREVIOUS_FILE = "previous.gramtune"
_FEWEST_ROWS_TO_COMPARE = 20
_TOLERATED_LOSS = 0.05  # as a share of the previous model's lead over the best constant
_TOLERATED_LOSS_OF_SKILL = 0.02  # however small that lead is
# The 95% interval allows for the luck of the scored rows, but two fits on nearly the same rows also differ by luck.
# So a loss must be larger than the interval's margin, unless the out-of-fold score confirms it.
_MARGINS_TO_LOSE_BY = 1.5
_MANY_ROWS = 0.1  # as a share of all rows
# Skill is 0 at chance and 1 for perfect predictions. A refit must keep these shares of the previous model's skill.
_SKILL_TO_KEEP = 1 / 4
_SKILL_TO_KEEP_IF_RELABELLED = 2 / 3
_SHUFFLES = 5
# Where the data itself looks damaged, the scores need no intervals, and so fewer rows will do.
_FEWEST_ROWS_IF_DAMAGED = 10
_MUCH_OF_A_LEAD = 1 / 3
_SURPLUS_OF_MOVED_LABELS = 0.02  # as a share of the changed labels


class _Recorded(NamedTuple):
    """The previous model's score on its own tuning rows, and the score of the best constant at that time."""

    tuning_score: float
    constant_score: float
    beats_constant: bool


def refuse_worse_model(
    evaluated: EvaluatedResult, summary: Summary, changes: Changes, folder: Path, force: str
) -> None:
    """Raise an `InputError` if the refitted model is clearly worse than the model in `folder`.

    Args:
        force: the command line that replaces the model anyway.
    """
    findings = [*_loss_on_same_rows(evaluated, summary, changes, folder)]
    findings += _loss_of_skill(evaluated, summary, changes, folder)
    if _looks_damaged(changes):
        findings += _loss_on_damaged_data(evaluated, summary, changes, folder)
    if findings:
        raise InputError(
            f"The refitted model is clearly worse: {findings[0]}. So {folder / MODEL_FILE} stays, and nothing was "
            f"written. {_likely_cause(changes.rows, len(evaluated.cv.corpus))} To replace the model anyway, "
            f"run: {force}"
        )


def keep_previous_model(folder: Path, draft: Path) -> None:
    """Copy the model in `folder` to the `draft` of that folder, as one file that needs no other."""
    source = folder / MODEL_FILE
    if not source.is_file():
        return
    shutil.copy(source, draft / PREVIOUS_FILE)
    with suppress(InputError):
        model, info = load_model(source)
        if model.holds_training_data:
            (draft / PREVIOUS_FILE).write_bytes(model_to_bytes(model, info))


def _has_same_aim(evaluated: EvaluatedResult, changes: Changes, folder: Path) -> bool:
    """Other classes or another requirement can lower the metric although the model is no worse."""
    return changes.has_same_classes and _has_same_requirement(evaluated, folder)


def _has_same_requirement(evaluated: EvaluatedResult, folder: Path) -> bool:
    return stored_requirement(folder / MODEL_FILE) == evaluated.fitted.result.require


def _loss_on_same_rows(evaluated: EvaluatedResult, summary: Summary, changes: Changes, folder: Path) -> Iterator[str]:
    """Where the previous model clearly wins on rows that neither model has learnt from."""
    if not _has_same_aim(evaluated, changes, folder) or changes.unseen_rows < _FEWEST_ROWS_TO_COMPARE:
        return
    metric = evaluated.cv.metric
    constants = _constant_scores(summary)
    recorded = _recorded_scores(folder, metric.name)
    margins = 1 if recorded and _has_lost_out_of_fold(evaluated, summary, recorded) else _MARGINS_TO_LOSE_BY
    for previous in changes.refit.scores:
        constant_score = constants[previous.target]
        lead = metric.sign * (previous.score.value - constant_score)
        possible_lead = abs(_perfect_score(metric, previous.score.value) - constant_score)
        tolerance = max(_TOLERATED_LOSS * lead, _TOLERATED_LOSS_OF_SKILL * possible_lead)
        is_large = abs(previous.difference.value) > tolerance
        best_case = previous.difference.high if metric.sign > 0 else previous.difference.low
        margin = abs(best_case - previous.difference.value)
        if is_large and -metric.sign * previous.difference.value > margins * margin:
            yield _scores_on_same_rows(previous, metric.name, changes.unseen_rows)


def _loss_of_skill(evaluated: EvaluatedResult, summary: Summary, changes: Changes, folder: Path) -> Iterator[str]:
    """Whether the labels can be learnt far less well than before.

    If the labels of the test rows are damaged too, both models fail on those rows, and only this shows the damage.
    """
    metric = evaluated.cv.metric
    recorded = _recorded_scores(folder, metric.name)
    if recorded is None or not recorded.beats_constant:
        return
    is_relabelled = changes.rows.get("relabelled", 0) >= _MANY_ROWS * len(evaluated.cv.corpus)
    if not is_relabelled and not _has_same_requirement(evaluated, folder):
        return  # The threshold of a required recall or precision can cost all of the metric's lead over chance.
    constant_score = fmean(_constant_scores(summary).values())
    # Under some metrics, such as macro-F1, random answers do better than any constant.
    luck = metric.sign * max(metric.sign * (_shuffled_score(evaluated) - constant_score), 0)
    intervals = [estimate.interval for estimate in evaluated.out_of_fold.estimates(metric).values()]
    at_best = fmean(interval.high if metric.sign > 0 else interval.low for interval in intervals)
    perfect = _perfect_score(metric, recorded.tuning_score)
    previous_skill = _skill(recorded.tuning_score, recorded.constant_score + luck, perfect)

    share_to_keep = _SKILL_TO_KEEP
    wins = any(score.difference.is_clearly_above_zero(metric.sign) for score in changes.refit.scores)
    if is_relabelled and changes.has_same_classes and not wins:
        share_to_keep = _SKILL_TO_KEEP_IF_RELABELLED
    if previous_skill > 0 and _skill(at_best, constant_score + luck, perfect) < share_to_keep * previous_skill:
        yield _tuning_scores(evaluated, summary, recorded)


def _looks_damaged(changes: Changes) -> bool:
    """Whether half of the rows are gone, or many labels have only moved to other rows, as sorting or shifting does."""
    relabelled = changes.rows.get("relabelled", 0)
    have_moved = changes.surplus_labels <= 1 + _SURPLUS_OF_MOVED_LABELS * relabelled
    lost = changes.rows.get("removed", 0) - changes.rows.get("new", 0)
    return lost >= changes.row_count or (have_moved and relabelled >= _MANY_ROWS * changes.row_count)


def _loss_on_damaged_data(
    evaluated: EvaluatedResult, summary: Summary, changes: Changes, folder: Path
) -> Iterator[str]:
    """Where much of the previous model's lead is lost. On few or noisy rows, no interval could show that."""
    if not _has_same_aim(evaluated, changes, folder):
        return
    metric = evaluated.cv.metric

    constants = _constant_scores(summary)
    if changes.unseen_rows >= _FEWEST_ROWS_IF_DAMAGED:
        for previous in changes.refit.scores:
            if _has_lost_much(metric.sign, previous.score.value, previous.result.value, constants[previous.target]):
                yield _scores_on_same_rows(previous, metric.name, changes.unseen_rows)
    recorded = _recorded_scores(folder, metric.name)
    if recorded and _has_lost_out_of_fold(evaluated, summary, recorded):
        yield _tuning_scores(evaluated, summary, recorded)


def _has_lost_out_of_fold(evaluated: EvaluatedResult, summary: Summary, recorded: _Recorded) -> bool:
    return _has_lost_much(evaluated.cv.metric.sign, recorded.tuning_score, summary.cv.best, _shuffled_score(evaluated))


def _has_lost_much(sign: int, previous: float, new: float, chance: float) -> bool:
    lead = sign * (previous - chance)
    return lead > 0 and sign * (previous - new) > _MUCH_OF_A_LEAD * lead


def _scores_on_same_rows(previous: BaselineScore, metric_name: str, row_count: int) -> str:
    return (
        f"on {counted(row_count, 'unseen row')}, its {metric_name} is {figure(previous.result.value)}, "
        f"and the previous model's is {figure(previous.score.value)}"
    )


def _tuning_scores(evaluated: EvaluatedResult, summary: Summary, recorded: _Recorded) -> str:
    return (
        f"its {evaluated.out_of_fold.split} {evaluated.cv.metric.name} is {figure(summary.cv.best)}, and the previous "
        f"model's was {figure(recorded.tuning_score)}"
    )


def _perfect_score(metric: Metric, seen_score: float) -> float:
    """1 for a score and 0 for an error. A user's metric may have another scale, which a score of it can show."""
    return max(seen_score, 1) if metric.sign > 0 and seen_score > 0 else 0


def _skill(score: float, chance: float, perfect: float) -> float:
    return (score - chance) / (perfect - chance) if perfect != chance else 1


def _constant_scores(summary: Summary) -> dict[str, float]:
    return {baseline.target: baseline.score.value for baseline in summary.baselines if baseline.kind == "constant"}


def _shuffled_score(evaluated: EvaluatedResult) -> float:
    """What the out-of-fold predictions score when they are given to the wrong rows."""
    rows = evaluated.out_of_fold
    score = metric_function(rows.task, evaluated.cv.metric, rows.corpus)
    random = np.random.RandomState(0)
    return fmean(score(rows.prediction.take(random.permutation(len(rows.corpus)))) for _ in range(_SHUFFLES))


def _recorded_scores(folder: Path, metric_name: str) -> _Recorded | None:
    """None if the folder's summary.json cannot be read, or is of another metric."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        summary = json.loads((folder / "summary.json").read_bytes())
        constants = [baseline for baseline in summary["baselines"] if baseline["kind"] == "constant"]
        beats_constant = any(entry["difference"]["low"] * entry["difference"]["high"] > 0 for entry in constants)
        if summary["metric"] == metric_name:
            constant_score = fmean(entry["score"]["value"] for entry in constants)
            return _Recorded(float(summary["cv"]["best"]), constant_score, beats_constant)
    return None


def _likely_cause(changed_rows: Mapping[str, int], row_count: int) -> str:
    how = max(changed_rows, key=changed_rows.__getitem__, default="")
    if changed_rows.get("relabelled", 0) >= _MANY_ROWS * row_count:
        how = "relabelled"
    rows = counted(changed_rows.get(how, 0), "row")
    if how == "relabelled":
        return f"The labels of {rows} have changed, so check that no column was sorted or shifted without the others."
    if how == "removed":
        return f"The data has lost {rows}, so check that its files are whole, and that `where` keeps the right rows."
    if how:
        return f"The data has {rows} with new texts, so check those texts and their labels."
    return "Check what has changed in the labels, the weights, the features or the study file."
