"""What the stored trials of a study mean to gramtune, whoever wrote them."""

import math
from statistics import fmean
from typing import Any, NamedTuple

from optuna.trial import TrialState
from sqlalchemy import Connection

from gramtune.search.definition import digest, problem_digest
from gramtune.search.sampling import complete
from gramtune.search.storage import queries
from gramtune.search.storage.queries import StoredStudy, StoredTrial
from gramtune.studyfile.space import Params, searched
from gramtune.variants.cross_validation import TrialResult


class TrialCounts(NamedTuple):
    """`added` are those of the `finished` trials that come on top of the budget."""

    finished: int
    running: int
    failed: int
    pruned: int
    added: int


class StudyTrials:
    """The trials of one study, sorted by kind. `refresh` reads only those that are new or were unfinished.

    Attributes:
        finished, pruned: in the order in which they were read, so a reader can go on where it stopped.
        settings: the parameters of every trial that has a slot, whatever its state, in the order of reading.
        failed: the reason, by slot.
        ended: the slots of the finished, pruned and failed trials, apart from those added on top of the budget.
        open: the running and waiting trials, by slot.
        enqueued: the enqueued trials that have no slot yet.
        pruner_notes: what a pruner noted on the trials that have ended, by slot.
        foreign: the Optuna numbers of the finished trials that gramtune cannot vouch for.
        stamp: what a slot's trial carries, to tell it from one that was copied here with Optuna's own tools.
    """

    def __init__(self, study: StoredStudy) -> None:
        self.study = study
        self.space = study.space
        self.finished: list[TrialResult] = []
        self.pruned: list[TrialResult] = []
        self.settings: dict[int, Params] = {}
        self.failed: dict[int, str] = {}
        self.ended: set[int] = set()
        self.open: dict[int, StoredTrial] = {}
        self.enqueued: list[StoredTrial] = []
        self.foreign: list[int] = []
        self.pruner_notes: dict[int, dict[str, Any]] = {}
        self._folds = int(study.definition["folds"])
        self._searched = {name for name in searched(self.space) if not self.space[name].conditional}
        self.problem_digest = problem_digest(study.name, study.definition)
        self.stamp = digest([self.problem_digest, study.definition["space"]])[:8]
        self.last_id = -1
        self._unfinished: dict[int, StoredTrial] = {}

    def refresh(self, connection: Connection) -> "StudyTrials":
        # Workers add trials under the study's lock, so their ids are committed in order.
        trials = queries.trials(connection, self.study.id, self.last_id, self._unfinished)
        self.open = {}
        self.enqueued = []
        for trial in trials:
            slot = self._slot_of(trial)
            if slot is None:
                self._add_without_slot(trial)
                continue
            if slot not in self.settings:
                self.settings[slot] = self.params(trial)
            if trial.state.is_finished():
                self._end(slot, trial)
            else:
                self.open[slot] = trial
        self._unfinished = {trial.id: trial for trial in trials if not trial.state.is_finished()}
        self.last_id = max([self.last_id, *(trial.id for trial in trials)])
        return self

    @property
    def counts(self) -> TrialCounts:
        running = sum(trial.state is TrialState.RUNNING for trial in self.open.values())
        added = sum(trial.slot < 0 for trial in self.finished)
        return TrialCounts(len(self.finished), running, len(self.failed), len(self.pruned), added)

    def is_free(self, slot: int) -> bool:
        """Whether a worker may claim the slot."""
        trial = self.open.get(slot)
        if trial:
            return trial.state is TrialState.WAITING
        return slot not in self.ended

    def handed_back(self, budget: int) -> list[int]:
        """The slots within the budget whose trials wait to run again."""
        return sorted(slot for slot in self.open if slot < budget and self.is_free(slot))

    def params(self, trial: StoredTrial) -> Params:
        """All the trial's parameters. A trial from another space stores them all, since its fixed values may differ."""
        return trial.attributes.get("all_params") or complete(self.space, trial.params)

    def _slot_of(self, trial: StoredTrial) -> int | None:
        slot = trial.attributes.get("slot")
        if type(slot) is not int or slot < 0 or slot in self.ended or slot in self.open:
            return None
        # The first release stamped no trial.
        is_ours = trial.attributes["stamp"] == self.stamp if "stamp" in trial.attributes else slot < self.study.budget
        return slot if is_ours and trial.params.keys() >= self._searched else None

    def _end(self, slot: int, trial: StoredTrial) -> None:
        self.ended.add(slot)
        if notes := trial.attributes.get("pruner_notes"):
            self.pruner_notes[slot] = notes
        origin = trial.attributes.get("origin", "random")
        if trial.state is TrialState.PRUNED:
            self.pruned.append(self._result(slot, trial, origin))
        elif trial.state is TrialState.FAIL:
            self.failed[slot] = trial.attributes.get("failure", "it was failed by hand")
        elif self._has_every_fold(trial) and trial.attributes.get("problem_digest") in (None, self.problem_digest):
            self.finished.append(self._result(slot, trial, origin))
        else:
            self.failed[slot] = "it was completed by hand"
            self.foreign.append(trial.number)

    def _add_without_slot(self, trial: StoredTrial) -> None:
        if trial.state is TrialState.WAITING and trial.enqueued_params is not None and not trial.params:
            self.enqueued.append(trial)
        if trial.state is not TrialState.COMPLETE:
            return
        if trial.attributes.get("problem_digest") == self.problem_digest and self._has_every_fold(trial):
            slot = -1 - trial.number  # Results name their members by slot, so it needs one that no other trial has.
            self.settings[slot] = self.params(trial)
            self.finished.append(self._result(slot, trial, trial.attributes.get("origin", "objective")))
        else:
            self.foreign.append(trial.number)

    def _has_every_fold(self, trial: StoredTrial) -> bool:
        return len(_fold_scores(trial)) == self._folds

    def _result(self, slot: int, trial: StoredTrial, origin: str) -> TrialResult:
        scores = _fold_scores(trial)
        converged = trial.attributes.get("converged", True)
        seconds = max((trial.ended - trial.started).total_seconds(), 0) if trial.started and trial.ended else 0
        score = fmean(scores) if scores else math.nan
        ngrams = trial.attributes.get("ngrams")
        return TrialResult(slot, self.settings[slot], score, scores, converged, seconds, origin, ngrams)


def _fold_scores(trial: StoredTrial) -> list[float]:
    scores: Any = trial.attributes.get("fold_scores")
    usable = isinstance(scores, list) and all(type(score) in (int, float) and math.isfinite(score) for score in scores)
    return list(scores) if usable else []
