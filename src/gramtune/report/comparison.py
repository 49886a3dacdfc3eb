"""Several results of one study, side by side."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gramtune.errors import InputError
from gramtune.metrics.bootstrap import Estimate, Interval, paired_difference
from gramtune.metrics.registry import METRICS
from gramtune.report.data import ReportData
from gramtune.report.scored_test import load_scored_test, mismatch
from gramtune.tasks.recoding import estimates_of, output_of_model


class Comparison(NamedTuple):
    """A result's test score, and its paired difference from an earlier result, by that one's metric."""

    result: ReportData
    target: str
    test: Interval | None
    reference: ReportData | None = None
    difference: Interval | None = None

    @property
    def compared_with(self) -> str:
        if not self.reference:
            return ""
        other_metric = self.reference.metric_title != self.result.metric_title
        return f"in {self.reference.metric_title} " * other_metric + f"from {self.reference.name}"


def in_listed_order(results: Sequence[ReportData], listed: Sequence[str]) -> list[ReportData]:
    """The study file's variants, then the others by name, then the blend. The first says what the goal is."""
    places = {name: place for place, name in enumerate(listed)}
    return sorted(results, key=lambda result: (result.is_blend, places.get(result.name, len(places)), result.name))


def blend_first(results: Sequence[ReportData]) -> list[ReportData]:
    return sorted(results, key=lambda result: not result.is_blend)


def compare(results: Sequence[ReportData], folder_of: Callable[[str], Path]) -> list[Comparison]:
    """Each result is set against the first that shares its test set. `folder_of` gives a result's files by its name."""
    rows = []
    for place, result in enumerate(results):
        pairs = ((earlier, _as_scored_by(earlier, result, folder_of)) for earlier in results[:place])
        reference, estimates = next((pair for pair in pairs if pair[1]), (result, {}))
        for target in result.setup.report_targets:
            row = Comparison(result, target, result.score("test", target))
            if target in estimates:
                difference = paired_difference(estimates[target], reference.analysis.estimates[target])
                row = row._replace(reference=reference, difference=difference)
            rows.append(row)
    return rows


def _as_scored_by(reference: ReportData, result: ReportData, folder_of: Callable[[str], Path]) -> dict[str, Estimate]:
    """The result's test scores by the reference's metric, weights and resamples; none if it has other rows."""
    if not (reference.analysis.on_test and result.analysis.on_test):
        return {}
    bases = [(one.metric_title, one.setup.test_digest, one.setup.report_targets) for one in (reference, result)]
    if bases[0] == bases[1]:
        return result.analysis.estimates
    with suppress(InputError, KeyError):  # Its outputs may not suit that metric, or the metric is a user's function.
        theirs, ours = (load_scored_test(folder_of(one.name)) for one in (reference, result))
        if ours and theirs and not mismatch(ours, theirs):
            output = output_of_model(ours.task, ours.prediction)
            return estimates_of(output, result.name, theirs.task, theirs.corpus, METRICS[reference.metric])
    return {}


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
