"""All that the report shows of one result. The data is kept in its folder, so the page needs no refitting."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, Field, TypeAdapter, ValidationError

from gramtune.evaluation.analysis import Analysis
from gramtune.evaluation.learning_curve import LearningCurve
from gramtune.evaluation.precision_recall import TargetCurves
from gramtune.evaluation.scores import BaselineScore
from gramtune.evaluation.summary import Summary
from gramtune.files import write_text
from gramtune.metrics.bootstrap import Interval
from gramtune.metrics.registry import METRICS
from gramtune.report.setup import Setup
from gramtune.search.record import SearchRecord
from gramtune.variants.registry import BLEND

FILE_NAME = ".report-data.json"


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
        return self.setup.held_out if self.is_blend else f"best {self.setup.validation}"

    def score(self, split: str, target: str) -> Interval | None:
        return self.summary.scores.get(split, {}).get(target, {}).get(self.metric)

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
