"""What a variant is tuned on, and the record of a finished trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Direction, Metric
from gramtune.studyfile.space import Params, Space
from gramtune.tasks.base import Task, TuningTarget
from gramtune.tasks.splitting import StudyData


@dataclass(frozen=True)
class Problem:
    """All that decides the scores of a variant's trials. Each of the `targets` has its own Optuna study."""

    data: StudyData
    targets: list[TuningTarget]
    metric: Metric
    space: Space
    seed: int

    @property
    def corpus(self) -> Corpus:
        return self.data.tuning

    @property
    def task(self) -> Task:
        return self.data.task


class TrialResult(NamedTuple):
    """A finished trial, as the search hands it to the ensemble. `score` is the mean of the `fold_scores`."""

    slot: int
    params: Params
    score: float
    fold_scores: list[float]
    converged: bool = True
    seconds: float = 0.0


def best_trials(trials: Sequence[TrialResult], direction: Direction, count: int) -> list[TrialResult]:
    """The best `count` trials with distinct parameters. Of two that tie, the one in the lower slot comes first."""
    sign = 1 if direction == "minimize" else -1
    distinct: dict[object, TrialResult] = {}
    for trial in sorted(trials, key=lambda trial: (sign * trial.score, trial.slot)):
        distinct.setdefault(frozenset(trial.params.items()), trial)
    return list(distinct.values())[:count]
