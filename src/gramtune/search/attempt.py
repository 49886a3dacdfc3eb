"""One run of a slot, which is a trial's place in the budget."""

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
    ngrams: int | None = None
    failure: str | None = None
    pruned: bool = False
    pruner_notes: dict[str, Any] = field(default_factory=dict)  # the system attributes that a pruner gave it
    started: datetime = field(default_factory=datetime.now)
    ended: datetime | None = None
    trial_id: int | None = None  # the id of its Optuna trial, if claiming the slot created that trial

    def identity(self, stamp: str) -> dict[str, Any]:
        """The user attributes that the attempt's trial has from its start."""
        attributes: dict[str, Any] = {"slot": self.slot, "stamp": stamp}
        if self.origin != "random":
            attributes["origin"] = self.origin
        return attributes

    @property
    def results(self) -> dict[str, Any]:
        """The user attributes that the attempt's trial gains by running."""
        attributes: dict[str, Any] = {"fold_scores": self.fold_scores}
        if self.ngrams is not None:
            attributes["ngrams"] = self.ngrams
        if not self.converged:
            attributes["converged"] = False
        if self.pruner_notes:
            attributes["pruner_notes"] = self.pruner_notes
        if self.failure:
            attributes["failure"] = self.failure
        return attributes

    @property
    def state(self) -> TrialState:
        if self.failure:
            return TrialState.FAIL
        return TrialState.PRUNED if self.pruned else TrialState.COMPLETE

    @property
    def values(self) -> list[float] | None:
        """A pruned trial's value is the mean of the folds that it ran."""
        return [fmean(self.fold_scores)] if self.fold_scores and not self.failure else None


def intermediate_values(fold_scores: Sequence[float], pruner: BasePruner | None) -> dict[int, float]:
    """The value to report for each fold: the running mean, or for Wilcoxon's paired test the fold's own score."""
    if isinstance(getattr(pruner, "_wrapped_pruner", pruner), WilcoxonPruner):
        return dict(enumerate(fold_scores))
    return {fold: fmean(fold_scores[: fold + 1]) for fold in range(len(fold_scores))}
