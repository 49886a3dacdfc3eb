"""Calling a user's callbacks after each trial, as `Study.optimize` does."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import optuna
from optuna.trial import FrozenTrial

from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy

Callback = Callable[[optuna.Study, FrozenTrial], object]


class _StoppableStudy(optuna.Study):
    """Optuna's own `stop` refuses to work outside `Study.optimize`."""

    is_stopped = False

    def stop(self) -> None:
        self.is_stopped = True


class Callbacks:
    """The callbacks of one Optuna study. They get the stored study itself, so they can also write to it."""

    def __init__(self, database: Database, study: StoredStudy, functions: Sequence[Callback]) -> None:
        self._database = database
        self._study_id = study.id
        self._functions = functions
        # Only inside `write` does Optuna's storage wait out an outage of the database.
        self._study = database.write(lambda _: _StoppableStudy(study.name, database.storage), study.id, shared=True)

    @property
    def have_stopped_search(self) -> bool:
        return self._study.is_stopped

    def call(self, trial_id: int) -> None:
        """Call each function with the stored trial. No lock is held meanwhile."""
        database = self._database
        trial = database.write(lambda _: database.storage.get_trial(trial_id), self._study_id, shared=True)
        for function in self._functions:
            function(self._study, deepcopy(trial))
