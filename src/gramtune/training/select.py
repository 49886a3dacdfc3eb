"""Reading a variant's finished trials from the database."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gramtune.runtime.labels import TuningTarget
from gramtune.search.definition import VariantSearch
from gramtune.search.record import SearchRecord
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.storage.trials import StudyTrials
from gramtune.studyfile.space import fixed_defaults, is_whole


@dataclass(frozen=True)
class Selection:
    """A variant's trials. `inner` has those of each fold's nested search, if all have kept up with the outer one."""

    search: VariantSearch
    records: Mapping[TuningTarget, SearchRecord]
    inner: Sequence["Selection"] = ()

    @property
    def ended(self) -> int:
        """How many slots all of its Optuna studies have used up."""
        return min((record.ended for record in self.records.values()), default=0)


def select(
    search: VariantSearch, database: Database, remedies: catalogue.Remedies, slots: int | None = None
) -> Selection:
    """With `slots`, only the trials below that slot are taken."""
    stored = catalogue.find(search, catalogue.all_studies(database), remedies)
    histories = {target: catalogue.history(database, study) for target, study in stored.items()}
    return Selection(search, {target: _record(search, history, slots) for target, history in histories.items()})


def _record(search: VariantSearch, history: StudyTrials, slots: int | None) -> SearchRecord:
    catalogue.warn_of_foreign_trials(history)
    study = history.study
    parameters = search.variant.parameters
    trials = []
    for trial in sorted(history.finished, key=lambda trial: (trial.slot >= 0, abs(trial.slot))):
        params = fixed_defaults(parameters) | trial.params
        # A user's variant may have had other parameters when the objective ran.
        if is_whole(search.cv.space, params) and (slots is None or trial.slot < slots):
            trials.append(trial._replace(params={name: params[name] for name in parameters if name in params}))
    return SearchRecord(
        name=study.name,
        variant=search.variant.name,
        metric=search.cv.metric.name,
        direction=study.direction,
        stored_space=study.definition["space"],
        budget=min(study.budget, slots or study.budget),
        trials=trials,
        failed=sum(slots is None or slot < slots for slot in history.failed),
        preparation_seconds=study.attributes.get("preparation_seconds", 0),
        pruned=len(history.pruned),
        pruned_seconds=sum(trial.seconds for trial in history.pruned),
        origins=dict(Counter(trial.origin for trial in trials + history.pruned)),
        raced=study.attributes.get("raced", False),
        settled=study.attributes.get("settled_at") == study.budget,
        tried_all=study.attributes.get("tried_all", False) and (slots is None or slots >= study.budget),
        has_open_budget=bool(study.attributes.get("open_budget")),
        time_limit=study.attributes.get("time_limit"),
    )
