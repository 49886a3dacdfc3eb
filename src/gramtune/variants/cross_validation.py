"""What a variant is tuned on, and the record of a finished trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Direction, Metric
from gramtune.runtime.labels import TuningTarget
from gramtune.studyfile.space import Params, Space
from gramtune.tasks.base import Task
from gramtune.tasks.splitting import StudyData

BLIND_SAMPLERS = ("random", "qmc")
"""The samplers whose draws depend on no score."""


@dataclass(frozen=True)
class CrossValidation:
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
    """A finished or pruned trial. `score` is the mean of the `fold_scores`."""

    slot: int  # its place in the budget; negative for a trial that was added on top of the budget
    params: Params
    score: float
    fold_scores: list[float]
    converged: bool = True
    seconds: float = 0.0
    origin: str = "random"  # the sampler that drew it, or `enqueued`, `copied` or `objective`
    ngrams: int | None = None  # how many n-grams its model has, if it reads any


def best_trials(trials: Sequence[TrialResult], direction: Direction, count: int) -> list[TrialResult]:
    """The best `count` trials with distinct parameters. Of two that tie, the one in the lower slot comes first."""
    sign = 1 if direction == "minimize" else -1
    distinct: dict[object, TrialResult] = {}
    for trial in sorted(trials, key=lambda trial: (sign * trial.score, abs(trial.slot))):
        distinct.setdefault(frozenset(trial.params.items()), trial)
    return list(distinct.values())[:count]
