"""All that the report shows of one result. It is kept beside the outputs, so that the page needs no refitting."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from gramtune.files import write_text
from gramtune.metrics.bootstrap import Interval
from gramtune.metrics.registry import METRICS, Direction
from gramtune.report.analysis import Analysis
from gramtune.report.setup import Setup
from gramtune.report.summary import Summary
from gramtune.report.trades import TargetTrade
from gramtune.studyfile.space import Space, is_inside, space_from_json
from gramtune.variants.cross_validation import BLIND_SAMPLERS, TrialResult, best_trials
from gramtune.variants.registry import BLEND

FILE_NAME = ".report-data.json"


class WiderRange(NamedTuple):
    """A parameter whose score still rises at the `upper` or `lower` edge, and the study file's line that widens it.

    `gain` is what the last stretch toward that edge gained, and `outlook` what the wider range may add.
    """

    parameter: str
    side: str
    line: str
    gain: float
    outlook: float


class LearningCurve(NamedTuple):
    """An untuned model's `scores` after learning from so many `rows`, each twice those before.

    `gain` is the last score minus the first, and `outlook` what twice the tuning rows may add to the final model.
    Only a curve of few rows has a `ranking_gain`: the gain in the metric `ranking`, which needs no threshold, and so
    shows a rise sooner.
    """

    rows: list[int]
    scores: list[Interval]
    gain: Interval
    outlook: float
    ranking: str = ""
    ranking_gain: Interval | None = None


@dataclass(frozen=True)
class SearchRecord:
    """One Optuna study, with its finished trials and the numbers that failed or were pruned.

    Attributes:
        origins: how many finished and pruned trials there are of each `TrialResult.origin`.
        settled: whether the search stopped by itself, because more trials did not pay.
        standard_error: that of the final model's score on this study's target.
    """

    name: str
    variant: str
    metric: str
    direction: Direction
    stored_space: dict[str, Any]
    budget: int
    trials: list[TrialResult]
    failed: int
    preparation_seconds: float
    pruned: int
    pruned_seconds: float
    origins: dict[str, int]
    raced: bool = False
    settled: bool = False
    standard_error: float = 0.0
    wider_ranges: list[WiderRange] = field(default_factory=list)

    @property
    def added(self) -> int:
        """How many of the finished trials come on top of the budget."""
        return sum(trial.slot < 0 for trial in self.trials)

    @property
    def ended(self) -> int:
        """How many slots are used up."""
        return len(self.trials) - self.added + self.failed + self.pruned

    @property
    def seconds(self) -> float:
        return self.preparation_seconds + self.pruned_seconds + sum(trial.seconds for trial in self.trials)

    @property
    def blind_trials(self) -> list[TrialResult]:
        """The finished trials that were drawn evenly from the space, without regard to any score.

        An unfinished race has none, since it runs the promising slots first.
        """
        if self.raced and self.ended < self.budget:
            return []
        return [trial for trial in self.trials if trial.origin in BLIND_SAMPLERS]

    @property
    def fair_sample(self) -> list[TrialResult]:
        """Trials that stand for the whole space. There are none if the bad ones were pruned."""
        return [] if self.pruned else self.blind_trials

    @property
    def space(self) -> Space:
        return space_from_json(self.stored_space)

    @property
    def distinct_trials(self) -> list[TrialResult]:
        """The finished trials inside the space, best first, and each setting once."""
        space = self.space
        return [trial for trial in self.best(len(self.trials)) if is_inside(space, trial.params)]

    def best(self, count: int) -> list[TrialResult]:
        return best_trials(self.trials, self.direction, count)


@dataclass(frozen=True)
class Provenance:
    """What a result was made from, to tell whether it is still current.

    Attributes:
        created: when each of its Optuna studies was created, by name.
        given_test: the test set that one command gave in place of the study file's, if any.
        listed_test_digest: what the study file's own test files held, whether or not they were used.
        unlisted_variants: those of its variants that only --variant named.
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
    """One result: a variant's ensemble, or the blend. `files` names the outputs that were written with it."""

    summary: Summary
    setup: Setup
    searches: list[SearchRecord]
    analysis: Analysis
    provenance: Provenance
    trades: list[TargetTrade]
    curves: dict[str, LearningCurve]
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
        """The factor that makes a higher score the better one. Only a search knows that of a user's function."""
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
        """None if the file is missing or another version's. `gramtune report` then makes it again."""
        try:
            return _adapter().validate_json((folder / FILE_NAME).read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValidationError):
            return None


@cache
def _adapter() -> TypeAdapter[ReportData]:
    return TypeAdapter(ReportData)
