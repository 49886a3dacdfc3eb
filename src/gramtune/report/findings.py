"""All that the report shows of one variant, kept beside its outputs so that the page needs no refitting."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gramtune.ensemble.evaluation import Interval, interval
from gramtune.files import write_json
from gramtune.studyfile.space import Space, space_from_json
from gramtune.variants.contract import Result

_LAYOUT = 1  # a file of another layout is ignored, and `report` makes it again


class Search(NamedTuple):
    """One Optuna study."""

    name: str
    results: list[Result]
    failed: int


@dataclass(frozen=True)
class Findings:
    """One variant's results.

    Attributes:
        summary: the content of summary.json.
        definition: what the studies remember of their problem.
        headlines: the targets whose scores matter most.
        analysis: what `analyse` returned.
        origin: what tells whether these findings are still current.
    """

    summary: dict[str, Any]
    definition: dict[str, Any]
    headlines: list[str]
    searches: list[Search]
    analysis: dict[str, Any]
    test_digest: str
    origin: dict[str, Any]

    @property
    def variant(self) -> str:
        return str(self.summary["variant"])

    @property
    def metric(self) -> str:
        return str(self.summary["metric"])

    @property
    def metric_title(self) -> str:
        return f"bias-adjusted {self.metric}" if self.definition.get("selected_share") else self.metric

    @property
    def space(self) -> Space:
        return space_from_json(self.definition["space"])

    def score(self, split: str, target: str) -> Interval | None:
        found: Interval | None = self.summary["scores"].get(split, {}).get(target, {}).get(self.metric)
        return found

    def save(self, path: Path) -> None:
        write_json(path, vars(self) | {"layout": _LAYOUT})

    @classmethod
    def load(cls, path: Path) -> "Findings | None":
        try:
            fields = json.loads(path.read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):
            return None
        if fields.pop("layout", None) != _LAYOUT:
            return None
        searches = [Search(name, [Result(*row) for row in rows], failed) for name, rows, failed in fields["searches"]]
        return cls(**fields | {"searches": searches})


class Comparison(NamedTuple):
    """A variant's test score, and its paired difference from the first variant scored in the same way."""

    findings: Findings
    target: str
    test: Interval | None
    reference: str | None
    difference: Interval | None


def mixed_test_sets(variants: Sequence[Findings]) -> str | None:
    """A warning, if variants that read the targets alike were scored on different rows."""
    digests = defaultdict[bool, set[str]](set)
    for found in variants:
        if "test" in found.summary["scores"]:
            digests[found.analysis["kind"] == "regression"].add(found.test_digest)
    if all(len(own) == 1 for own in digests.values()):
        return None
    return (
        "The variants were scored on different test sets, so their test scores cannot be compared. "
        "`gramtune ensemble` scores them all on the present one."
    )


def compare(variants: Sequence[Findings]) -> list[Comparison]:
    rows = []
    alike = defaultdict[object, list[Findings]](list)
    for found in variants:
        for target in found.headlines:
            peers = alike[found.test_digest, found.analysis["kind"], found.metric, target]
            peers.append(found)
            first, ours = peers[0], found.score("test", target)
            if ours and first is not found and (theirs := first.score("test", target)):
                resampled = np.subtract(*(each.analysis["resampled"][target] for each in (found, first)))
                difference = interval(ours["value"] - theirs["value"], resampled)
                rows.append(Comparison(found, target, ours, first.variant, difference))
            else:
                rows.append(Comparison(found, target, ours, None, None))
    return rows
