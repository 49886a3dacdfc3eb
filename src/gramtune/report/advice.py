"""What the reader should do next, in sentences that the report and the terminal share."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gramtune.console import counted, figure, listed
from gramtune.metrics.bootstrap import FEWEST_UNITS, Interval
from gramtune.report.comparison import Comparison
from gramtune.report.data import ReportData, SearchRecord
from gramtune.report.edges import trials_needed
from gramtune.report.tuning import gain_from_doubling
from gramtune.studyfile.space import Range, searched, setting_count

_NEGLIGIBLE_GAIN = 0.5  # in standard errors of the result's score


def headline(results: Sequence[ReportData]) -> ReportData:
    """The blend, or else the best by tuning score of the results that were tuned like the first."""
    first = next((result for result in results if result.is_blend), results[0])
    alike = [result for result in results if _is_tuned_like(result, first)]
    return first if first.is_blend else max(alike, key=lambda result: result.sign * result.summary.cv.best)


def which_to_publish(results: Sequence[ReportData]) -> str | None:
    if len(results) < 2:
        return None
    chosen = headline(results)
    setup, condition = chosen.setup, ""
    if chosen.is_blend:
        reason = "it was chosen from the variants' best trials, and calibrated"
    elif others := [result.name for result in results if not _is_tuned_like(result, chosen)]:
        condition = f" if your goal is the {chosen.metric_title} of {listed(setup.report_targets)}"
        reason = f"no result has a better {setup.validation} score by that, and {listed(others)} had another goal"
    else:
        reason = f"it has the best {setup.validation} score"
    caution = " Do not choose by the test score, which would then be optimistic." if chosen.analysis.on_test else ""
    return f"Publish {chosen.name}{condition}: {reason}.{caution}"


def result_warnings(result: ReportData) -> Iterator[str]:
    for baseline in result.summary.baselines:
        # A requirement gives up some of the metric on purpose.
        if result.setup.require or not _is_clearly_above(baseline.difference, -result.sign):
            continue
        start, gap = f"On {baseline.target}, {result.name} is clearly worse", figure(abs(baseline.difference.value))
        if baseline.kind == "best-member":
            yield (
                f"{start} than its best member, by {gap}. Its other members may be too weak: run more trials, or "
                "lower `ensemble`. A choice made by this test score needs a new test set to confirm it."
            )
        else:
            yield f"{start} than a baseline ({baseline.title}), by {gap}. Try a wider space or another variant."
    analysis = result.analysis
    if analysis.groups < FEWEST_UNITS:
        noun = "group" if analysis.groups < analysis.documents else "document"
        units = counted(analysis.groups, f"test {noun}" if analysis.on_test else noun)
        yield f"The intervals rest on only {units}. With so few they tend to be too narrow, so take them as rough."


def comparison_warnings(comparisons: Sequence[Comparison]) -> Iterator[str]:
    for row in comparisons:
        if row.reference and row.reference.is_blend and _is_clearly_above(row.difference, row.reference.sign):
            yield (
                f"On {row.target}, the blend is clearly worse than {row.result.name} alone. Its weights or decision "
                "rule may not suit the test texts; check whether those differ from the training texts."
            )


def searches_by_variant(results: Sequence[ReportData]) -> dict[str, list[SearchRecord]]:
    """Each Optuna study once, though a variant's own result and the blend may both draw on it."""
    by_variant = defaultdict[str, list[SearchRecord]](list)
    for search in {search.name: search for result in results for search in result.searches}.values():
        by_variant[search.variant].append(search)
    return by_variant


def next_steps(searches: Sequence[SearchRecord]) -> list[tuple[str, str | None]]:
    """The verdicts on a variant's budget and ranges. Of several targets, the one with most to gain speaks for all."""
    neediest = max(searches, key=lambda search: (search.ended < search.budget, _gain_beyond_noise(search)))
    judged = [search for search in searches if search.wider_ranges] or [neediest]
    ranges = dict.fromkeys(verdict for search in judged for verdict in range_verdicts(search))
    return [(budget_verdict(neediest), None), *ranges]


def how_to_widen(results: Sequence[ReportData]) -> str | None:
    if not any(search.wider_ranges for result in results for search in result.searches):
        return None
    flags = f"--name NEW --from {shlex.quote(results[0].summary.name)}"
    return f"Another space needs another study. To keep the trials so far, run it with: {flags}"


def budget_verdict(search: SearchRecord) -> str:
    unfinished = (
        f"Only {search.ended:,} of the {search.budget:,} trials have run. " if search.ended < search.budget else ""
    )
    if not searched(search.space):
        return "Every parameter is fixed, so more trials would change nothing."
    if len(search.distinct_trials) >= setting_count(search.space):
        return "Every setting has been tried, so more trials would change nothing."
    if search.settled:
        return (
            f"The search stopped after {search.budget:,} trials, since the later ones gained nothing beyond noise. "
            "To search further, give --trials or --time-limit."
        )
    if (gain := gain_from_doubling(search)) is None:
        return f"{unfinished}It is too early to say whether the budget is enough; run more trials."
    verdict = "More trials may pay" if _gain_beyond_noise(search) > 0 else "The budget was enough"
    shown = figure(gain, size=search.standard_error or None)
    if not float(shown):
        return f"{unfinished}{verdict}: twice the trials should leave the best {search.metric} as it is."
    # A model that predicts one value for all can have the same score in every resample.
    beside = f", beside a standard error of {figure(search.standard_error)}" if search.standard_error else ""
    outlook = f"twice the trials should improve the best {search.metric} by about {shown} at most"
    return f"{unfinished}{verdict}: {outlook}{beside}."


def range_verdicts(search: SearchRecord) -> Iterator[tuple[str, str | None]]:
    """Each sentence, with the line for the study file that follows it, if any."""
    if search.wider_ranges is None and search.settled:
        return
    if search.wider_ranges is None:
        yield f"Judging the ranges takes {trials_needed(search.space)} different finished trials.", None
    elif not search.wider_ranges and any(isinstance(part, Range) for part in search.space.values()):
        yield "The ranges are fine: at no edge that could be moved is the score clearly still improving.", None
    for name, side, line in search.wider_ranges or ():
        edge = f"the {side} edge of {name}, {search.space[name]}"
        yield f"The score still improves toward {edge}. Under [space.{search.variant}], try:", line


def _gain_beyond_noise(search: SearchRecord) -> float:
    return (gain_from_doubling(search) or 0) - _NEGLIGIBLE_GAIN * search.standard_error


def _is_tuned_like(result: ReportData, other: ReportData) -> bool:
    goals = [(one.metric_title, one.setup.report_targets) for one in (result, other)]
    return goals[0] == goals[1]


def _is_clearly_above(difference: Interval | None, sign: int) -> bool:
    return difference is not None and min(sign * difference.low, sign * difference.high) > 0
