"""All that the report shows of one result. The data is kept in its folder, so the page needs no refitting."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, Field, TypeAdapter, ValidationError

from gramtune.evaluation.analysis import Analysis
from gramtune.evaluation.learning_curve import LearningCurve
from gramtune.evaluation.precision_recall import TargetCurves
from gramtune.evaluation.scores import BaselineScore, Intervals, with_required_intervals
from gramtune.evaluation.summary import Summary
from gramtune.files import write_text
from gramtune.metrics.bootstrap import Interval
from gramtune.metrics.registry import METRICS
from gramtune.report.setup import Setup
from gramtune.search.record import SearchRecord
from gramtune.tasks.promises import Outcome
from gramtune.variants.registry import BLEND, BUILT_IN

FILE_NAME = ".report-data.json"
_SPREAD_OF_A_RANKING = 0.2  # as a share of the standard deviation of the gold values


@dataclass(frozen=True)
class Provenance:
    """What a result was made from, which tells whether the result is still current.

    Attributes:
        created: when each of its Optuna studies was created, by name.
        given_test: the test set that one command gave in place of the study file's, if any.
        listed_test_digest: what the study file's own test files held, whether or not they were used.
        unlisted_variants: the variants that only --variant named.
    """

    created: dict[str, str]
    finished_trials: int
    settings_digest: str
    rows_digest: str
    given_test: str | None
    listed_test_digest: str
    unlisted_variants: list[str]


@dataclass(frozen=True)
class ReportData:
    """The scores and facts of one result, which is a variant's ensemble or the blend.

    Attributes:
        curves: the learning curves, by target.
        min_texts_costs: as in `UntunedResults`.
        alternatives: the result's differences from itself without `require` or `adapt`, and from its teacher.
        outcomes_without_require: what the required labels would score if their thresholds had not been moved.
        files: the names of the outputs that were written with this data.
    """

    summary: Summary
    setup: Setup
    searches: list[SearchRecord]
    analysis: Analysis
    provenance: Provenance
    # Release 0.2 stored this field as `trades`.
    precision_recall: Annotated[list[TargetCurves], Field(validation_alias=AliasChoices("precision_recall", "trades"))]
    curves: dict[str, LearningCurve]
    min_texts_costs: list[BaselineScore] = field(default_factory=list)
    alternatives: list[BaselineScore] = field(default_factory=list)
    outcomes_without_require: list[Outcome] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.summary.variant

    @property
    def is_blend(self) -> bool:
        return self.name == BLEND

    @property
    def metric(self) -> str:
        return self.summary.metric

    @property
    def sign(self) -> int:
        """The factor that makes a higher score the better one. A search records the direction of a user's function."""
        direction = METRICS[self.metric].direction if self.metric in METRICS else self.searches[0].direction
        return 1 if direction == "maximize" else -1

    @property
    def metric_title(self) -> str:
        return f"bias-adjusted {self.metric}" if self.setup.bias_adjusted else self.metric

    @property
    def cv_title(self) -> str:
        """Where the summary's `cv` score was measured, as it follows the name of the metric."""
        where = "on the dev set" if self.setup.on_dev else "in cross-validation"
        return where if self.is_blend else f"of the best trial {where}"

    @property
    def folds_of_a_trial(self) -> int:
        """How many folds the search scored. On a large table, that can be fewer than the blend is validated on."""
        return max(len(trial.fold_scores) for search in self.searches for trial in search.trials) or self.setup.folds

    @property
    def uses_word_vectors(self) -> bool:
        variants = [search.variant for search in self.searches if self.member_slots(search)]
        return any(BUILT_IN[name].reads_word_vectors for name in variants if name in BUILT_IN)

    @property
    def has_perfect_score(self) -> bool:
        """Whether a classifier, or a model that it is compared with, makes no mistake on some split."""
        scores = [self.score(split, target) for split in self.summary.scores for target in self.setup.report_targets]
        return not self.setup.numeric and self.sign > 0 and any(score and score.value == 1 for score in scores)

    def only_ranks(self, target: str) -> bool:
        """Whether the predicted numbers are nearly constant, which a correlation does not punish."""
        is_correlation = self.metric in ("spearman", "pearson")
        return is_correlation and self.analysis.spreads.get(target, 1) < _SPREAD_OF_A_RANKING

    @property
    def scores(self) -> dict[str, Intervals]:
        """The scores by split, as the page and the terminal show them."""
        outcomes = self.summary.require or {}
        shown = {}
        for split, intervals in self.summary.scores.items():
            shown[split] = with_required_intervals(intervals, outcomes.get(split, []))
        return shown

    @property
    def outcomes(self) -> list[Outcome]:
        """How `require` fares on the test rows, or without test labels on the rows that set the thresholds."""
        return (self.summary.require or {}).get("test" if self.analysis.on_test else self.setup.held_out, [])

    def score(self, split: str, target: str) -> Interval | None:
        return self.scores.get(split, {}).get(target, {}).get(self.metric)

    def member_slots(self, search: SearchRecord) -> list[int]:
        return [member.slot for member in self.summary.members if member.study == search.name]

    def save(self, folder: Path) -> None:
        write_text(folder / FILE_NAME, _adapter().dump_json(self).decode())

    @classmethod
    def load(cls, folder: Path) -> "ReportData | None":
        """The stored data, or None if the file is missing or unreadable. `gramtune report` then writes it again."""
        try:
            return _adapter().validate_json((folder / FILE_NAME).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None


@cache
def _adapter() -> TypeAdapter[ReportData]:
    return TypeAdapter(ReportData)
