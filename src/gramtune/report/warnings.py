"""The warnings that a result's scores call for, alone and beside the study's other results."""

from collections import defaultdict
from collections.abc import Sequence

from gramtune.console import counted, figure
from gramtune.evaluation.scores import BaselineScore
from gramtune.metrics.bootstrap import FEWEST_UNITS
from gramtune.report.comparison import Comparison
from gramtune.report.data import ReportData
from gramtune.report.wording import rival_in_words
from gramtune.tasks.promises import Outcome

_NEARLY_ALL = 0.8


def result_warnings(result: ReportData) -> list[str]:
    warnings = [worse_than(result, baseline) for baseline in better_baselines(result)]
    warnings += _on_indiscriminate_thresholds(result)
    analysis = result.analysis
    if analysis.groups < FEWEST_UNITS:
        noun = "group" if analysis.groups < analysis.documents else result.setup.unit
        units = counted(analysis.groups, f"test {noun}" if analysis.on_test else noun)
        warnings.append(
            f"The intervals rest on only {units}. With so few, they tend to be too narrow, so take them as rough."
        )
    return warnings


def _on_indiscriminate_thresholds(result: ReportData) -> list[str]:
    """A warning if a required recall is met only by giving a label to nearly every text."""
    outcomes = (result.summary.require or {}).get(result.setup.held_out, [])
    outcomes = [outcome for outcome in outcomes if outcome.metric == "recall" and _is_indiscriminate(outcome)]
    if not outcomes:
        return []
    first = outcomes[0]
    others = f" The same holds for {counted(len(outcomes) - 1, 'other label')}." if outcomes[1:] else ""
    return [
        f"To reach a recall of {first.level:g} for {first.subject}, the model gives that label to "
        f"{first.share:.1%} of the texts, with a precision of only {first.precision:.3f}. So it filters out almost "
        f"nothing.{others} Lower the level in `require`, or add training rows that have the label."
    ]


def _is_indiscriminate(outcome: Outcome) -> bool:
    """Whether nearly all the texts that do not have the label are given it too."""
    share_without_label = 1 - outcome.share * outcome.precision / outcome.recall
    share_wrongly_given = outcome.share * (1 - outcome.precision)
    return share_wrongly_given > _NEARLY_ALL * share_without_label > 0


def comparison_warnings(comparisons: Sequence[Comparison], ensemble_command: str) -> list[str]:
    warnings = []
    if _have_different_test_sets([row.result for row in comparisons]):
        warnings.append(
            "The results were scored on different test sets, so their test scores cannot be compared. "
            f"To score them on the study's present test set, run `{ensemble_command}`."
        )
    for result, target, _, reference, difference in comparisons:
        if reference and reference.is_blend and difference and difference.is_clearly_above_zero(reference.sign):
            warnings.append(
                f"On {target}, the blend is clearly worse than {result.name} alone. Its weights and thresholds were "
                "tuned on the training texts, so check whether the test texts are of another kind."
            )
    return warnings


def better_baselines(result: ReportData) -> list[BaselineScore]:
    """The baselines that clearly beat the result. None counts under `require`, which gives up some of the metric."""
    if result.setup.require:
        return []
    return [score for score in result.summary.baselines if score.difference.is_clearly_above_zero(-result.sign)]


def worse_than(result: ReportData, baseline: BaselineScore) -> str:
    """The sentence that says by how much a baseline beats the result."""
    gap = figure(abs(baseline.difference.value))
    return f"On {baseline.target}, {result.name} is clearly worse than {rival_in_words(baseline)}, by {gap}."


def _have_different_test_sets(results: Sequence[ReportData]) -> bool:
    """Classifiers and regressors read the same targets differently, so each kind is checked by itself."""
    digests_by_kind = defaultdict[bool, set[str]](set)
    for result in results:
        if "test" in result.summary.scores:
            digests_by_kind[result.setup.numeric].add(result.setup.test_digest)
    return any(len(digests) > 1 for digests in digests_by_kind.values())
