"""summary.json. The fields of these records are its keys, so they are public; see docs/formats.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from gramtune.metrics.bootstrap import Interval
from gramtune.studyfile.space import Params
from gramtune.tasks.promises import Outcome
from gramtune.tasks.scoring import Intervals
from gramtune.training.recipe import Adaptation

SUMMARY_VERSION = 1
KEEP_SETTINGS = "The stored settings should still serve."


@dataclass(frozen=True)
class MemberSummary:
    """Only a blend's members have `weights`, which are by target."""

    study: str
    slot: int
    score: float
    fold_scores: list[float]
    params: Params
    weights: Mapping[str, float] | None = None


@dataclass(frozen=True)
class CvScores:
    """With several targets the scores are means, and `targets` has each one's own."""

    best: float
    nested: float | None = None
    nested_fold_scores: list[float] | None = None
    targets: "dict[str, CvScores] | None" = None

    def of(self, target: str) -> "CvScores":
        return self.targets[target] if self.targets else self


@dataclass(frozen=True)
class BaselineScore:
    """A simpler model's score by the study's metric, and the result's paired difference from it.

    Attributes:
        kind: `best-member`, `untuned` or `constant`.
        split: `test`; with no labelled test set, `out-of-fold` or `dev`.
    """

    kind: str
    title: str
    split: str
    target: str
    score: Interval
    result: Interval
    difference: Interval


@dataclass(frozen=True)
class ClassScores:
    """`support` counts the rows that have the class."""

    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True)
class Refit:
    """In `scores`, the baseline is the previous model. `advice` says whether a new search would be wise."""

    changes: str
    scores: list[BaselineScore]
    advice: str


_adapter: Any = cache(TypeAdapter)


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
    """Only a blend has `variants`. `require` is by split."""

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
