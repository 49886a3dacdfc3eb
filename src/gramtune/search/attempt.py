"""One run of a slot."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import fmean
from typing import Any

from optuna.pruners import BasePruner, WilcoxonPruner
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
    pruner_notes: dict[str, Any] = field(default_factory=dict)  # the system attributes that a pruner gave it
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
        if self.pruner_notes:
            attributes["pruner_notes"] = self.pruner_notes
        if self.failure:
            attributes["failure"] = self.failure
        return attributes

    @property
    def state(self) -> TrialState:
        return TrialState.FAIL if self.failure else TrialState.PRUNED if self.pruned else TrialState.COMPLETE

    @property
    def values(self) -> list[float] | None:
        """A pruned trial's value is the mean of the folds that it ran."""
        return [fmean(self.fold_scores)] if self.fold_scores and not self.failure else None


def intermediate_values(fold_scores: Sequence[float], pruner: BasePruner | None) -> dict[int, float]:
    """Most pruners expect a learning curve, and get the running mean. Wilcoxon's test pairs the folds' own scores."""
    if isinstance(getattr(pruner, "_wrapped_pruner", pruner), WilcoxonPruner):
        return dict(enumerate(fold_scores))
    return {fold: fmean(fold_scores[: fold + 1]) for fold in range(len(fold_scores))}
