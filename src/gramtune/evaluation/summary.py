"""The records of summary.json. Their fields are its keys, so they are public; see docs/formats.md."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from gramtune.evaluation.scores import BaselineScore, Intervals
from gramtune.metrics.bootstrap import Interval
from gramtune.studyfile.space import Params
from gramtune.tasks.promises import Outcome
from gramtune.training.recipe import Adaptation

SUMMARY_VERSION = 1
KEEP_SETTINGS = "The stored settings should still serve."
"""The `advice` of a refit that needs no new search."""
_adapter: Any = cache(TypeAdapter)  # Building an adapter takes far longer than using it.


@dataclass(frozen=True)
class MemberSummary:
    """A trial in the final model. Only a blend's members have `weights`, which are by target."""

    study: str
    slot: int
    score: float
    fold_scores: list[float]
    params: Params
    weights: Mapping[str, float] | None = None


@dataclass(frozen=True)
class CvScores:
    """The scores on the tuning rows. With several targets they are means, and `targets` has each target's own."""

    best: float
    nested: float | None = None
    nested_fold_scores: list[float] | None = None
    targets: "dict[str, CvScores] | None" = None

    def of(self, target: str) -> "CvScores":
        return self.targets[target] if self.targets else self


@dataclass(frozen=True)
class ClassScores:
    """One class's scores. `support` counts the rows that have the class."""

    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True)
class Round:
    """The test `scores`, by target, when the study had so many `labels` in train and dev, before any holdout."""

    labels: int
    test_rows: int
    scores: dict[str, Interval]


@dataclass(frozen=True)
class Refit:
    """What a refit changed. The baseline in `scores` is the previous model, and `advice` is about a new search.

    `rounds` has the first model, and then each refit that changed the number of labels, up to this one.
    """

    changes: str
    scores: list[BaselineScore]
    advice: str
    rounds: list[Round] = field(default_factory=list)


@dataclass(frozen=True)
class SearchSummary:
    """What is known of a search without fitting a model."""

    format_version: int
    name: str
    variant: str
    synthetic: bool
    metric: str
    budget: int
    finished: int
    failed: int
    pruned: int
    added: int
    not_converged: int
    search_seconds: float
    cv: CvScores

    def to_json(self) -> dict[str, Any]:
        content: dict[str, Any] = _adapter(type(self)).dump_python(self, mode="json", exclude_none=True)
        return content


@dataclass(frozen=True)
class Summary(SearchSummary):
    """All of summary.json. Only a blend has `variants`. `scores`, `classes` and `require` are by split."""

    members: list[MemberSummary]
    variants: dict[str, SearchSummary] | None
    scores: dict[str, Intervals]
    classes: dict[str, dict[str, dict[str, ClassScores]]]
    baselines: list[BaselineScore]
    calibration_error: dict[str, float]
    warnings: list[str]
    versions: dict[str, str]
    fingerprint: str
    require: dict[str, list[Outcome]] | None = None
    adaptation: Adaptation | None = None
    refit: Refit | None = None
