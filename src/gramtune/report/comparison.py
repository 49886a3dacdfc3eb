"""Several results of one study, side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gramtune.metrics.bootstrap import Interval
from gramtune.report.data import ReportData


class Comparison(NamedTuple):
    """A result's test score, and its paired difference from an earlier result."""

    result: ReportData
    target: str
    test: Interval | None
    reference: ReportData | None = None
    difference: Interval | None = None


def in_listed_order(results: Sequence[ReportData], listed: Sequence[str]) -> list[ReportData]:
    """The study file's variants, then the others by name, then the blend. The first says what the goal is."""
    places = {name: place for place, name in enumerate(listed)}
    return sorted(results, key=lambda result: (result.is_blend, places.get(result.name, len(places)), result.name))


def mixed_test_sets(results: Sequence[ReportData]) -> Iterator[str]:
    """A warning, if results that read the targets alike were scored on different documents."""
    digests = defaultdict[bool, set[str]](set)
    for result in results:
        if "test" in result.summary.scores:
            digests[result.setup.numeric].add(result.setup.test_digest)
    if any(len(distinct) > 1 for distinct in digests.values()):
        yield (
            "The results were scored on different test sets, so their test scores cannot be compared. "
            "`gramtune ensemble` scores them on the present one."
        )
