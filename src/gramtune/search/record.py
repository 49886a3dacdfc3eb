"""What is known of one Optuna study once its trials have been read from the database."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gramtune.metrics.registry import Direction
from gramtune.studyfile.space import Space, is_inside, setting_count, space_from_json
from gramtune.variants.cross_validation import BLIND_SAMPLERS, TrialResult, best_trials


class WiderRange(NamedTuple):
    """A parameter whose score still rises at the `upper` or `lower` edge, and the study file's line that widens it.

    `gain` is how much the score rose over the part of the range next to that edge, and `outlook` is how much the
    wider range may add.
    """

    parameter: str
    side: str
    line: str
    gain: float
    outlook: float


@dataclass(frozen=True)
class SearchRecord:
    """One Optuna study, with its finished trials and how many trials failed or were pruned.

    Attributes:
        origins: how many finished and pruned trials there are of each `TrialResult.origin`.
        settled: whether the search stopped by itself, because more trials no longer improved the score.
        tried_all: whether the search ended because its sampler had tried every setting.
        has_open_budget: whether gramtune chose the `budget`, since the user named no number of trials.
        time_limit: the seconds that the latest run was given, if any.
        standard_error: the standard error of the final model's score on this study's target.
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
    tried_all: bool = False
    has_open_budget: bool = False
    time_limit: float | None = None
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
        """Trials that represent the whole space. There are none if the bad trials were pruned."""
        return [] if self.pruned else self.blind_trials

    @property
    def space(self) -> Space:
        return space_from_json(self.stored_space)

    @property
    def distinct_trials(self) -> list[TrialResult]:
        """The finished trials inside the space, best first, and each setting once."""
        space = self.space
        return [trial for trial in self.best(len(self.trials)) if is_inside(space, trial.params)]

    @property
    def is_exhausted(self) -> bool:
        """Whether every setting of the space has been tried."""
        return self.tried_all or len(self.distinct_trials) >= setting_count(self.space)

    def best(self, count: int) -> list[TrialResult]:
        return best_trials(self.trials, self.direction, count)
