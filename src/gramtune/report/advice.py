"""What the reader should do next, in sentences that the report and the terminal share."""

from collections.abc import Iterator, Sequence

from gramtune.console import figure, listed
from gramtune.metrics.bootstrap import FEWEST_UNITS, Interval
from gramtune.report.comparison import Comparison
from gramtune.report.data import ReportData, Search
from gramtune.report.tuning import FEWEST_TRIALS, gain_from_doubling
from gramtune.studyfile.space import Range, searched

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
    if chosen.is_blend:
        reason = "it draws on the others"
    elif others := [result.name for result in results if not _is_tuned_like(result, chosen)]:
        reason = f"it has the best {chosen.setup.validation} {chosen.metric}, though {listed(others)} had another goal"
    else:
        reason = f"it has the best {chosen.setup.validation} score"
    return (
        f"Publish {chosen.name}: {reason}."
        + " Choosing by the test score would make that optimistic too." * chosen.analysis.on_test
    )


def cautions(results: Sequence[ReportData], comparisons: Sequence[Comparison]) -> Iterator[str]:
    for result in results:
        for baseline in result.summary.baselines:
            if baseline.kind == "best-member" and _is_clearly_above(baseline.difference, -result.sign):
                yield (
                    f"On {baseline.target}, {result.name} is clearly worse than its best member, by "
                    f"{figure(abs(baseline.difference.value))}. Its other members may be too weak: run more trials, or "
                    "lower `ensemble`. A choice made by this test score needs a new test set to confirm it."
                )
    for row in comparisons:
        if row.reference and row.reference.is_blend and _is_clearly_above(row.difference, row.reference.sign):
            yield (
                f"On {row.target}, the blend is clearly worse than {row.result.name} alone. Its weights or decision "
                "rule may not suit the test texts; check whether those differ from the training texts."
            )
    analysis = headline(results).analysis
    if analysis.groups < FEWEST_UNITS:
        noun = "groups" if analysis.groups < analysis.documents else "documents"
        units = f"{analysis.groups} {'test ' * analysis.on_test}{noun}"
        yield f"The intervals rest on only {units}. With so few they tend to be too narrow, so take them as rough."


def next_steps(result: ReportData) -> list[tuple[str, str | None]]:
    """The verdicts on a variant's budget and ranges. Of several targets, the one with most to gain speaks for all."""
    neediest = max(result.searches, key=lambda search: (search.ended < search.budget, gain_from_doubling(search) or 0))
    judged = [search for search in result.searches if search.wider_ranges] or [neediest]
    ranges = dict.fromkeys(verdict for search in judged for verdict in range_verdicts(search))
    return [(budget_verdict(neediest, result.analysis.standard_error), None), *ranges]


def budget_verdict(search: Search, standard_error: float) -> str:
    unfinished = f"Only {search.ended:,} of the {search.budget:,} trials have run. " * (search.ended < search.budget)
    if not searched(search.space):
        return "Every parameter is fixed, so more trials would change nothing."
    if (gain := gain_from_doubling(search)) is None:
        return f"{unfinished}It is too early to say whether the budget is enough; run more trials."
    verdict = "The budget was enough" if gain <= _NEGLIGIBLE_GAIN * standard_error else "More trials may pay"
    return (
        f"{unfinished}{verdict}: twice the trials should improve the best {search.metric} by about "
        f"{figure(gain, size=standard_error or None)} at most, beside a standard error of {figure(standard_error)}."
    )


def range_verdicts(search: Search) -> Iterator[tuple[str, str | None]]:
    """Each sentence, with the line for the study file that follows it, if any."""
    if search.wider_ranges is None:
        yield f"Judging the ranges takes {FEWEST_TRIALS} different finished trials.", None
    elif not search.wider_ranges and any(isinstance(part, Range) for part in search.space.values()):
        yield "The ranges are fine: at no edge that could be moved is the score clearly still improving.", None
    for name, side, line in search.wider_ranges or ():
        where = f"[space.{search.variant}]"
        yield (
            f"The score still improves toward the {side} edge of {name}, {search.space[name]}. Under {where}, try:",
            line,
        )


def _is_tuned_like(result: ReportData, other: ReportData) -> bool:
    goals = [(one.metric_title, one.setup.report_targets) for one in (result, other)]
    return goals[0] == goals[1]


def _is_clearly_above(difference: Interval | None, sign: int) -> bool:
    return difference is not None and min(sign * difference.low, sign * difference.high) > 0
