"""Stage one: read a job's finished trials from the database."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from gramtune.console import warn
from gramtune.report.data import SearchRecord
from gramtune.results.recipe import Trials
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy
from gramtune.search.storage.trials import StudyTrials
from gramtune.search.variant_search import VariantSearch, inner_name
from gramtune.study.study import Study
from gramtune.tasks.base import TuningTarget
from gramtune.variants.cross_validation import TrialResult


@dataclass(frozen=True)
class Selection:
    """A job's trials. `inner` has each fold's nested search, and is empty if any lags behind the outer search."""

    search: VariantSearch
    searches: Mapping[TuningTarget, SearchRecord]
    inner: list[tuple[VariantSearch, Trials]]

    @property
    def trials(self) -> Trials:
        return {target: search.trials for target, search in self.searches.items()}


def select(experiment: Study, search: VariantSearch, database: Database) -> Selection:
    stored = catalogue.find(search, catalogue.all_studies(database), experiment.delete_command)
    searches = _searches(search, stored, database)
    slots = min(search.ended for search in searches.values())
    inner = _inner_searches(experiment, search, database, slots)
    if inner and any(search.added for search in searches.values()):
        warn(f"The nested score of `{search.variant.name}` leaves out the trials that were added on top of its budget.")
    return Selection(search, searches, inner)


def _searches(
    search: VariantSearch, stored: Mapping[TuningTarget, StoredStudy], database: Database
) -> dict[TuningTarget, SearchRecord]:
    """All the trials get the same parameter names, though one from another space may set an optional parameter."""
    histories = {target: catalogue.history(database, study) for target, study in stored.items()}
    known = search.variant.parameters.keys()
    named = set(search.cv.space).union(*(trial.params for one in histories.values() for trial in one.finished))
    searches = {}
    for target, history in histories.items():
        catalogue.warn_of_foreign_trials(history)
        trials = []
        for trial in sorted(history.finished, key=lambda trial: (trial.slot >= 0, abs(trial.slot))):
            # A user's variant may have had other parameters when the objective ran.
            if (params := search.variant.with_defaults(trial.params)).keys() == known:
                trials.append(trial._replace(params={name: params[name] for name in params if name in named}))
        searches[target] = _search(search, history, trials)
    return searches


def _search(search: VariantSearch, history: StudyTrials, trials: list[TrialResult]) -> SearchRecord:
    study = history.study
    return SearchRecord(
        name=study.name,
        variant=search.variant.name,
        metric=search.cv.metric.name,
        direction=study.direction,
        stored_space=study.definition["space"],
        budget=study.budget,
        trials=trials,
        failed=len(history.failed),
        preparation_seconds=study.attributes.get("preparation_seconds", 0),
        pruned=len(history.pruned),
        pruned_seconds=sum(trial.seconds for trial in history.pruned),
        origins=dict(Counter(trial.origin for trial in trials + history.pruned)),
        raced=study.attributes.get("raced", False),
    )


def _inner_searches(
    experiment: Study, search: VariantSearch, database: Database, slots: int
) -> list[tuple[VariantSearch, Trials]]:
    if not catalogue.studies_under(database, f"{inner_name(search.name, 0)}/{search.variant.name}"):
        return []
    inner: list[tuple[VariantSearch, Trials]] = []
    for inner_job in experiment.inner_jobs(search):
        stored = catalogue.find(inner_job, catalogue.all_studies(database), experiment.delete_command)
        searches = _searches(inner_job, stored, database)
        trials = {
            target: [trial for trial in search.trials if trial.slot < slots] for target, search in searches.items()
        }
        ended = min((search.ended for search in searches.values()), default=0)
        if ended < slots or not all(trials.values()):
            command = experiment.command("run", "--nested")
            warn(f"The nested `{search.variant.name}` search is behind; finish it with: {command}")
            return []
        inner.append((inner_job, trials))
    return inner
