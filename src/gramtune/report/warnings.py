"""The warnings that a result's scores call for, alone and beside the study's other results."""

from collections import defaultdict
from collections.abc import Sequence

from gramtune.console import counted, figure
from gramtune.evaluation.scores import BaselineScore
from gramtune.metrics.bootstrap import FEWEST_UNITS
from gramtune.report.comparison import Comparison
from gramtune.report.data import ReportData


def result_warnings(result: ReportData) -> list[str]:
    warnings = [worse_than(result, baseline) for baseline in better_baselines(result)]
    analysis = result.analysis
    if analysis.groups < FEWEST_UNITS:
        noun = "group" if analysis.groups < analysis.documents else "document"
        units = counted(analysis.groups, f"test {noun}" if analysis.on_test else noun)
        warnings.append(
            f"The intervals rest on only {units}. With so few they tend to be too narrow, so take them as rough."
        )
    return warnings


def comparison_warnings(comparisons: Sequence[Comparison]) -> list[str]:
    warnings = []
    if _have_different_test_sets([row.result for row in comparisons]):
        warnings.append(
            "The results were scored on different test sets, so their test scores cannot be compared. "
            "`gramtune ensemble` scores them on the present one."
        )
    for result, target, _, reference, difference in comparisons:
        if reference and reference.is_blend and difference and difference.is_clearly_above_zero(reference.sign):
            warnings.append(
                f"On {target}, the blend is clearly worse than {result.name} alone. Its weights or decision "
                "rule may not suit the test texts; check whether those differ from the training texts."
            )
    return warnings


def better_baselines(result: ReportData) -> list[BaselineScore]:
    """The baselines that clearly beat the result. None counts under `require`, which gives up some of the metric."""
    if result.setup.require:
        return []
    return [score for score in result.summary.baselines if score.difference.is_clearly_above_zero(-result.sign)]


def worse_than(result: ReportData, baseline: BaselineScore) -> str:
    """The sentence that says by how much a baseline beats the result."""
    other = baseline.title if baseline.kind == "best-member" else f"a baseline ({baseline.title})"
    gap = figure(abs(baseline.difference.value))
    return f"On {baseline.target}, {result.name} is clearly worse than {other}, by {gap}."


def _have_different_test_sets(results: Sequence[ReportData]) -> bool:
    """Classifiers and regressors read the same targets differently, so each kind is checked by itself."""
    digests_by_kind = defaultdict[bool, set[str]](set)
    for result in results:
        if "test" in result.summary.scores:
            digests_by_kind[result.setup.numeric].add(result.setup.test_digest)
    return any(len(digests) > 1 for digests in digests_by_kind.values())
