"""Several results of one study: their order, and which of them the page is about."""

from collections.abc import Sequence
from typing import NamedTuple

from gramtune.console import listed
from gramtune.metrics.bootstrap import Interval
from gramtune.report.data import ReportData
from gramtune.report.wording import trial_score
from gramtune.search.record import SearchRecord


class Comparison(NamedTuple):
    """A result's test score on one target, and its paired difference from the `reference` result."""

    result: ReportData
    target: str
    test: Interval | None
    reference: ReportData | None = None
    difference: Interval | None = None


def in_listed_order(results: Sequence[ReportData], variants: Sequence[str]) -> list[ReportData]:
    """The study file's `variants`, then the other variants by name, then the blend."""
    places = {name: place for place, name in enumerate(variants)}
    return sorted(results, key=lambda result: (result.is_blend, places.get(result.name, len(places)), result.name))


def headline(results: Sequence[ReportData]) -> ReportData:
    """The blend, or else the result with the best tuning score among those that share the first result's goal."""
    for result in results:
        if result.is_blend:
            return result
    candidates = [result for result in results if _have_the_same_goal(result, results[0])]
    return max(candidates, key=lambda result: result.sign * result.summary.cv.best)


def which_to_publish(results: Sequence[ReportData]) -> str | None:
    """A sentence that recommends one of several results. None if there is only one result."""
    if len(results) < 2:
        return None
    chosen = headline(results)
    validation = trial_score(chosen.setup)
    with_other_goals = [result.name for result in results if not _have_the_same_goal(result, chosen)]
    if chosen.is_blend:
        sentence = f"Use {chosen.name}: it combines the best trials of all the kinds of model."
    elif with_other_goals:
        sentence = (
            f"Use {chosen.name} if your goal is the {chosen.metric_title} of {listed(chosen.setup.report_targets)}: "
            f"it has the best {validation} score by that metric. The search of {listed(with_other_goals)} had another "
            "metric or target, so its score cannot be compared."
        )
    else:
        sentence = f"Use {chosen.name}: it has the best {validation} score."
    if chosen.analysis.on_test:
        sentence += " Do not choose by the test score: the winner's test score would then be optimistic."
    return sentence


def distinct_searches(results: Sequence[ReportData]) -> list[SearchRecord]:
    """Each Optuna study once, though a variant's own result and the blend may both draw on it."""
    return list({search.name: search for result in results for search in result.searches}.values())


def _have_the_same_goal(result: ReportData, other: ReportData) -> bool:
    return result.metric_title == other.metric_title and result.setup.report_targets == other.setup.report_targets
