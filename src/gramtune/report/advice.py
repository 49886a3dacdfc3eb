"""What the reader should know and do next, in sentences that the report and the terminal share."""

import math
import shlex
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from gramtune.console import counted, figure, listed
from gramtune.evaluation.learning_curve import LearningCurve
from gramtune.evaluation.scores import BaselineScore
from gramtune.evaluation.summary import KEEP_SETTINGS
from gramtune.metrics.bootstrap import FEWEST_UNITS, Interval
from gramtune.report.comparison import Comparison
from gramtune.report.data import ReportData
from gramtune.report.tuning import gain_from_doubling
from gramtune.search.record import SearchRecord
from gramtune.studyfile.space import Range, setting_count

_NEGLIGIBLE_GAIN = 0.5  # in standard errors of the result's score
_NEGLIGIBLE_SHARE = 0.01  # of the score
_MOST_NAMED = 3


class Advice(NamedTuple):
    """`worth` is the gain to expect, in standard errors of the result's score. `lines` go into the study file."""

    action: str
    evidence: str
    worth: float = 0
    lines: Sequence[str] = ()


def ranked(result: ReportData) -> list[Advice]:
    """The steps that should gain most come first. Each matter has one piece, so that no two can conflict."""
    rows = max((_on_rows(result, *entry) for entry in result.curves.items()), key=_worth, default=None)
    search = _on_search(result)
    if rows and rows.worth:
        return sorted([search, rows], key=_worth, reverse=True)
    if search.worth:
        return [search]
    return [Advice("Use the model as it is.", " ".join(piece.evidence for piece in (search, rows) if piece))]


def headline(results: Sequence[ReportData]) -> ReportData:
    """The blend, or else the best by tuning score of the results that were tuned like the first."""
    first = next((result for result in results if result.is_blend), results[0])
    alike = [result for result in results if _is_tuned_like(result, first)]
    return first if first.is_blend else max(alike, key=lambda result: result.sign * result.summary.cv.best)


def which_to_publish(results: Sequence[ReportData]) -> str | None:
    if len(results) < 2:
        return None
    chosen = headline(results)
    setup = chosen.setup
    condition = ""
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
    yield from (_defeat(result, baseline) for baseline in _better_baselines(result))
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


def distinct_searches(results: Sequence[ReportData]) -> list[SearchRecord]:
    """Each Optuna study once, though a variant's own result and the blend may both draw on it."""
    return list({search.name: search for result in results for search in result.searches}.values())


def _on_rows(result: ReportData, target: str, curve: LearningCurve) -> Advice:
    few, *_, many = curve.rows
    first, *_, last = curve.scores
    evidence = (
        f"From {few:,} to {many:,} training rows, an untuned model's {result.metric}"
        f"{f' on {target}' if len(result.curves) > 1 else ''} went from {figure(first.value)} to {figure(last.value)}"
    )
    error = result.analysis.standard_error(target)
    outlook = figure(curve.outlook, size=abs(last.value))
    # A small test set has a large standard error, which must not hide what the tuning rows show.
    negligible = min(_NEGLIGIBLE_GAIN * error, _NEGLIGIBLE_SHARE * abs(result.summary.cv.of(target).best))
    if not _is_clearly_above(curve.gain, result.sign):
        rise = curve.ranking_gain
        # A 95% interval is four standard errors wide, and with few rows a rise of one is taken as evidence.
        if not rise or not rise.value > (rise.high - rise.low) / 4:
            return Advice("", f"{evidence}, which may be chance.")
        evidence += f". That may be chance, but it ranked the texts better, by {figure(rise.value)} in {curve.ranking}."
        return Advice("Label more rows.", evidence, _in_errors(max(curve.outlook, negligible), error))
    if curve.outlook <= negligible:
        return Advice("", f"{evidence}, but twice your rows should gain this model only about {outlook}.")
    evidence += f". Twice your rows may improve this model by about {outlook}."
    return Advice("Label more rows.", evidence, _in_errors(curve.outlook, error))


def _on_search(result: ReportData) -> Advice:
    """A wider range takes a new search, so nothing is then said about the trials of this one."""
    if refit := result.summary.refit:
        is_stale = refit.advice != KEEP_SETTINGS
        return Advice("Search again." if is_stale else "Keep the settings.", refit.advice, math.inf if is_stale else 0)
    budgets = [_on_budget(search) for search in result.searches]
    piece = _on_ranges(result) or max(budgets, key=_worth)
    if not piece.worth:
        verdicts = " ".join(dict.fromkeys(one.evidence for one in budgets[:_MOST_NAMED]))
        piece = piece._replace(evidence=f"{verdicts} At no edge of a range do the trials show a clear rise.")
    if not (better := next(_better_baselines(result), None)):
        return piece
    if piece.worth:
        return piece._replace(evidence=f"{piece.evidence} {_defeat(result, better)}", worth=math.inf)
    for search, name in product(result.searches, ("C", "alpha")):
        # Far from 1, every trial may predict one value for all, so that no edge shows a rise.
        if better.kind == "untuned" and isinstance(part := search.space.get(name), Range) and 1 not in part:
            evidence = f"That has `{name} = 1`, outside {part}."
            return Advice(f"Widen the range of `{name}`.", f"{_defeat(result, better)} {evidence}", math.inf)
    action = "Lower `ensemble`." if better.kind == "best-member" else "Try another space or variant."
    caution = " A choice made by this test score needs a new test set to confirm it." if better.split == "test" else ""
    worth = _in_errors(abs(better.difference.value), result.analysis.standard_error(better.target))
    return Advice(action, _defeat(result, better) + caution, worth)


def _on_ranges(result: ReportData) -> Advice | None:
    found = [
        (_in_errors(one.outlook, search.standard_error), search, one)
        for search in result.searches
        for one in search.wider_ranges
    ]
    if not found:
        return None
    found.sort(key=lambda entry: -entry[0])
    worth, search, first = found[0]
    tables = dict[str, dict[str, str]]()
    for _, other, wider in found:
        tables.setdefault(other.variant, {}).setdefault(wider.parameter, wider.line)
    names = list(dict.fromkeys(f"`{wider.parameter}`" for *_, wider in found))
    evidence = (
        f"In {search.name}, the {search.metric} still improves toward the {first.side} edge of `{first.parameter}`, "
        f"{search.space[first.parameter]}: by {figure(first.gain)} over its last stretch. Put this in the study file, "
        f"and keep the trials so far by running it with `--name NEW --from {shlex.quote(result.summary.name)}`."
    )
    lines = [line for variant, table in tables.items() for line in (f"[space.{variant}]", *table.values())]
    return Advice(f"Widen the range{'s' if names[1:] else ''} of {listed(names)}.", evidence, worth, lines)


def _on_budget(search: SearchRecord) -> Advice:
    def enough(evidence: str) -> Advice:
        return Advice("Leave the search as it is.", evidence)

    if len(search.distinct_trials) >= setting_count(search.space):
        return enough(f"Every setting of {search.variant} has been tried.")
    if search.settled:
        return enough("The search stopped by itself, since its later trials gained nothing beyond noise.")
    is_unfinished = search.ended < search.budget
    scores = [trial.score for trial in search.trials]
    action = (
        "Finish the search." if is_unfinished else f"Run more trials, with `--trials {max(2 * search.budget, 20)}`."
    )
    done = f"{search.name} has finished {counted(len(scores), 'trial')}" + f" of {search.budget:,}" * is_unfinished
    if (gain := gain_from_doubling(search)) is None:
        spread = max(scores) - min(scores)
        apart = f", and their scores lie up to {figure(spread)} apart" if scores[1:] else ""
        worth = max(_in_errors(spread, search.standard_error), _NEGLIGIBLE_GAIN) if scores[2:] else math.inf
        return Advice(action, f"{done}. That is too few to tell what more would gain{apart}.", worth)
    shown = figure(gain, size=search.standard_error or None)
    worth = _in_errors(gain, search.standard_error)
    # A model that predicts one value for all can have the same score in every resample.
    beside = f", beside a standard error of {figure(search.standard_error)}" if search.standard_error else ""
    outlook = f"improve the best {search.metric} by {shown} at most{beside}" if float(shown) else "gain nothing"
    evidence = f"{done}, and twice as many should {outlook}."
    return Advice(action, evidence, worth) if worth > _NEGLIGIBLE_GAIN else enough(evidence)


def _better_baselines(result: ReportData) -> Iterator[BaselineScore]:
    """A requirement gives up some of the metric on purpose."""
    baselines = [] if result.setup.require else result.summary.baselines
    return (baseline for baseline in baselines if _is_clearly_above(baseline.difference, -result.sign))


def _defeat(result: ReportData, baseline: BaselineScore) -> str:
    other = baseline.title if baseline.kind == "best-member" else f"a baseline ({baseline.title})"
    gap = figure(abs(baseline.difference.value))
    return f"On {baseline.target}, {result.name} is clearly worse than {other}, by {gap}."


def _worth(piece: Advice) -> float:
    return piece.worth


def _in_errors(gain: float, standard_error: float) -> float:
    return gain / max(standard_error, 1e-9)


def _is_tuned_like(result: ReportData, other: ReportData) -> bool:
    goals = [(one.metric_title, one.setup.report_targets) for one in (result, other)]
    return goals[0] == goals[1]


def _is_clearly_above(difference: Interval | None, sign: int) -> bool:
    return difference is not None and min(sign * difference.low, sign * difference.high) > 0
