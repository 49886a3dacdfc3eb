"""One run of a slot, and the Optuna trial that stands for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from gramtune.studyfile.space import Params


@dataclass
class Attempt:
    """One run of a slot, as far as it has got.

    Attributes:
        origin: as in `TrialResult`.
        watched: whether a pruner judges it, in which case its running means are stored as intermediate values.
    """

    slot: int
    params: Params
    origin: str = "random"
    fold_scores: list[float] = field(default_factory=list)
    converged: bool = True
    failure: str | None = None
    watched: bool = False
    pruned: bool = False
    started: datetime = field(default_factory=datetime.now)
    ended: datetime | None = None

    def identity(self, stamp: str) -> dict[str, Any]:
        """The user attributes that it has from its start."""
        return {"slot": self.slot, "stamp": stamp} | ({} if self.origin == "random" else {"origin": self.origin})

    @property
    def results(self) -> dict[str, Any]:
        """The user attributes that it gains by running."""
        attributes: dict[str, Any] = {"fold_scores": self.fold_scores}
        if not self.converged:
            attributes["converged"] = False
        if self.failure:
            attributes["failure"] = self.failure
        return attributes

    @property
    def state(self) -> TrialState:
        return TrialState.FAIL if self.failure else TrialState.PRUNED if self.pruned else TrialState.COMPLETE

    @property
    def values(self) -> list[float] | None:
        """As in Optuna, a pruned trial's value is its last intermediate one."""
        return [fmean(self.fold_scores)] if self.fold_scores and not self.failure else None

    @property
    def intermediate_values(self) -> dict[int, float]:
        return running_means(self.fold_scores) if self.watched else {}

    def as_running(self, distributions: Mapping[str, BaseDistribution], stamp: str, worker: str) -> FrozenTrial:
        return self._frozen(distributions, TrialState.RUNNING, None, self.identity(stamp) | {"worker": worker})

    def as_ended(self, distributions: Mapping[str, BaseDistribution], stamp: str) -> FrozenTrial:
        return self._frozen(distributions, self.state, self.values, self.identity(stamp) | self.results)

    def _frozen(
        self,
        distributions: Mapping[str, BaseDistribution],
        state: TrialState,
        values: list[float] | None,
        attributes: dict[str, Any],
    ) -> FrozenTrial:
        return FrozenTrial(
            number=-1,
            trial_id=-1,
            state=state,
            value=None,
            values=values,
            datetime_start=self.started,
            datetime_complete=self.ended,
            params={name: self.params[name] for name in distributions},
            distributions=dict(distributions),
            user_attrs=attributes,
            system_attrs={},
            intermediate_values=self.intermediate_values,
        )


def running_means(fold_scores: Sequence[float]) -> dict[int, float]:
    return {fold: fmean(fold_scores[: fold + 1]) for fold in range(len(fold_scores))}
