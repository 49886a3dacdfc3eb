"""Stage one: read a job's finished trials from the database."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from gramtune.api.experiment import Experiment
from gramtune.console import warn
from gramtune.ensemble.recipe import Trials
from gramtune.report.data import Search
from gramtune.search import catalogue
from gramtune.search.database import Database
from gramtune.search.job import Job, inner_name
from gramtune.search.queries import StoredStudy
from gramtune.tasks.base import TuningTarget


@dataclass(frozen=True)
class Selection:
    """A job's trials. `inner` has each fold's nested search, and is empty if any lags behind the outer search."""

    job: Job
    searches: Mapping[TuningTarget, Search]
    inner: list[tuple[Job, Trials]]

    @property
    def trials(self) -> Trials:
        return {target: search.trials for target, search in self.searches.items()}


def select(experiment: Experiment, job: Job, database: Database) -> Selection:
    stored = catalogue.find(job, catalogue.all_studies(database), experiment.delete_command)
    searches = {target: _search(job, study, database) for target, study in stored.items()}
    slots = min(search.ended for search in searches.values())
    return Selection(job, searches, _inner_searches(experiment, job, database, slots))


def _search(job: Job, study: StoredStudy, database: Database) -> Search:
    history = catalogue.history(database, study)
    catalogue.warn_of_foreign_trials(history)
    # A trial from another space may name an optional parameter that the others leave at its default.
    named = {name for trial in history.finished for name in trial.params} | set(job.problem.space)
    defaults = {name: value for name, value in job.variant.optional_defaults.items() if name in named}
    trials = [trial._replace(params=trial.params | defaults | trial.params) for trial in history.finished]
    return Search(
        name=study.name,
        variant=job.variant.name,
        metric=job.problem.metric.name,
        direction=study.direction,
        stored_space=study.definition["space"],
        budget=study.budget,
        trials=sorted(trials, key=lambda trial: (trial.slot >= 0, abs(trial.slot))),
        failed=len(history.failed),
        preparation_seconds=study.attributes.get("preparation_seconds", 0),
        pruned=len(history.pruned),
        pruned_seconds=sum(trial.seconds for trial in history.pruned),
        origins=dict(Counter(trial.origin for trial in history.finished + history.pruned)),
    )


def _inner_searches(experiment: Experiment, job: Job, database: Database, slots: int) -> list[tuple[Job, Trials]]:
    if not catalogue.studies_under(database, f"{inner_name(job.name, 0)}/{job.variant.name}"):
        return []
    inner: list[tuple[Job, Trials]] = []
    for inner_job in experiment.inner_jobs(job):
        stored = catalogue.find(inner_job, catalogue.all_studies(database), experiment.delete_command)
        searches = {target: _search(inner_job, study, database) for target, study in stored.items()}
        trials = {
            target: [trial for trial in search.trials if trial.slot < slots] for target, search in searches.items()
        }
        ended = min((search.ended for search in searches.values()), default=0)
        if ended < slots or not all(trials.values()):
            command = experiment.command("run", "--nested")
            warn(f"The nested `{job.variant.name}` search is behind; finish it with: {command}")
            return []
        inner.append((inner_job, trials))
    return inner
