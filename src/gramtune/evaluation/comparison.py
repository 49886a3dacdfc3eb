"""Several models and files of predictions on one test set: their scores, and their paired differences."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np

from gramtune.data.readers.table import as_cell
from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.scores import ComparisonTable, EntryScore, SeedScore
from gramtune.evaluation.stored_test import StoredTest
from gramtune.metrics.bootstrap import paired_difference
from gramtune.metrics.registry import AVERAGED_METRICS, METRICS, Metric
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.cells import label_key
from gramtune.runtime.errors import InputError, quoted
from gramtune.tasks.base import Task
from gramtune.tasks.regression import Regression


class Compared(NamedTuple):
    """One row of the comparison. Results with the same `family` differ only in their `seed`."""

    name: str
    evaluation: Evaluation
    family: str = ""
    seed: int = 0


def comparison_table(entries: Sequence[Compared], metric: Metric) -> ComparisonTable:
    """Each entry's score, and its difference from the first entry. All must be evaluations of the same rows."""
    for entry in entries:
        if not all(map(metric.can_score, entry.evaluation.metric_inputs(metric).values())):
            raise InputError(
                f"{metric.name} needs a column `probability_<target>_<label>` for each class, which {entry.name} "
                "lacks. Add them, or choose another --metric."
            )
    first = entries[0].evaluation
    first_estimates = first.estimates(metric)
    scores = []
    for place, entry in enumerate(entries):
        for target, estimate in entry.evaluation.estimates(metric).items():
            difference = paired_difference(estimate, first_estimates[target]) if place > 0 else None
            scores.append(EntryScore(entry.name, target, estimate.interval, difference))
    labels = first.task.metric_labels if metric.name in AVERAGED_METRICS else []
    return ComparisonTable(metric.name, labels, len(first.corpus), scores, _seed_scores(entries, metric))


def can_compare_by(metric: Metric, task: Task) -> bool:
    first_target = task.scoring.report_targets_for(metric)[0]
    return metric.name in task.scoring.tuning_metrics(first_target)


def comparison_metric(name: str, task: Task) -> Metric:
    """The built-in metric of that name. Raises an `InputError` if it does not suit the task."""
    if name in METRICS and can_compare_by(METRICS[name], task):
        return METRICS[name]
    usable = dict.fromkeys(metric for target in task.report_targets for metric in task.scoring.tuning_metrics(target))
    raise InputError(f"The entries cannot be compared by {name!r}. Set --metric to one of {quoted(list(usable), 20)}.")


def row_mismatch(test: StoredTest, reference: StoredTest) -> str | None:
    """In words, how the rows of `test` differ from those of the reference. None if they are the same."""
    ours = test.evaluation
    theirs = reference.evaluation
    if ours.task.targets != theirs.task.targets:
        return f"its targets are {quoted(ours.task.targets)}, not {quoted(theirs.task.targets)}"
    if len(ours.corpus) != len(theirs.corpus):
        return f"it has {len(ours.corpus):,} test rows, not {len(theirs.corpus):,}"

    has_other_gold = np.zeros(len(ours.corpus), bool)
    for name, gold in ours.corpus.targets.items():
        has_other_gold |= _comparable_column(gold) != _comparable_column(theirs.corpus.targets[name])
    for what, rows in (("texts", test.checksums != reference.checksums), ("gold values", has_other_gold)):
        if rows.any():
            ids = quoted(theirs.corpus.ids[rows], most=5)
            return f"{rows.sum():,} rows have other {what}, such as those with the ids {ids}"
    if _standardisation(ours.task) != _standardisation(theirs.task):
        return "its targets are standardised differently"
    return None


def _seed_scores(entries: Sequence[Compared], metric: Metric) -> list[SeedScore]:
    """The mean and deviation of each family that has several seeds. A seed that is given twice counts once."""
    families: dict[str, dict[int, Compared]] = {}
    for entry in entries:
        if entry.family:
            families.setdefault(entry.family, {}).setdefault(entry.seed, entry)
    scores = []
    for by_seed in families.values():
        if len(by_seed) < 2:
            continue
        names = [entry.name for entry in by_seed.values()]
        estimates = [entry.evaluation.estimates(metric) for entry in by_seed.values()]
        for target in estimates[0]:
            values = [by_target[target].value for by_target in estimates]
            scores.append(SeedScore(names, target, fmean(values), stdev(values)))
    return scores


def _standardisation(task: Task) -> list[float]:
    if isinstance(task, Regression) and task.standardized:
        return [*task.means, *task.deviations]
    return []


def _comparable_column(values: Array) -> Array:
    return objects(map(_comparable, values))


def _comparable(value: Any) -> Any:
    """A key that is the same for a number and for every spelling of that number as a label."""
    if isinstance(value, tuple):
        return tuple(sorted(map(_comparable, value)))
    return label_key(as_cell(value))
