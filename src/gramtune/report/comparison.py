"""Several results of one study, side by side."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gramtune.metrics.bootstrap import Interval, paired_difference
from gramtune.report.data import ReportData


class Comparison(NamedTuple):
    """A result's test score, and its paired difference from the first result that was scored in the same way."""

    result: ReportData
    target: str
    test: Interval | None
    reference: str | None = None
    difference: Interval | None = None


def blend_first(results: Sequence[ReportData]) -> list[ReportData]:
    return sorted(results, key=lambda result: not result.is_blend)


def compare(results: Sequence[ReportData]) -> list[Comparison]:
    rows = []
    references: dict[object, ReportData] = {}
    for result in results:
        for target in result.setup.report_targets:
            row = Comparison(result, target, result.score("test", target))
            reference = references.setdefault((result.setup.test_digest, result.metric, target), result)
            if row.test and reference is not result:
                difference = paired_difference(*(each.analysis.estimates[target] for each in (result, reference)))
                row = row._replace(reference=reference.name, difference=difference)
            rows.append(row)
    return rows


def mixed_test_sets(results: Sequence[ReportData]) -> str | None:
    """A warning, if results that read the targets alike were scored on different documents."""
    digests = defaultdict[bool, set[str]](set)
    for result in results:
        if "test" in result.summary.scores:
            digests[result.setup.numeric].add(result.setup.test_digest)
    if all(len(distinct) == 1 for distinct in digests.values()):
        return None
    return (
        "The variants were scored on different test sets, so their test scores cannot be compared. "
        "`gramtune ensemble` scores them all on the present one."
    )
