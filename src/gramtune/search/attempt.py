"""One run of a slot."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean
from typing import Any

from optuna.trial import TrialState

from gramtune.studyfile.space import Params


@dataclass
class Attempt:
    """One run of a slot, as far as it has got. `origin` is as in `TrialResult`."""

    slot: int
    params: Params
    origin: str = "random"
    fold_scores: list[float] = field(default_factory=list)
    converged: bool = True
    failure: str | None = None
    pruned: bool = False
    started: datetime = field(default_factory=datetime.now)
    ended: datetime | None = None
    trial_id: int | None = None  # that of its Optuna trial, if claiming its slot made one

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


def running_means(fold_scores: Sequence[float]) -> dict[int, float]:
    return {fold: fmean(fold_scores[: fold + 1]) for fold in range(len(fold_scores))}
