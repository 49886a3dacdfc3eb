"""Stage one: read a job's finished trials from the database."""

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
    slots = min(len(search.trials) + search.failed for search in searches.values())
    return Selection(job, searches, _inner_searches(experiment, job, database, slots))


def _search(job: Job, study: StoredStudy, database: Database) -> Search:
    return Search(
        name=study.name,
        variant=job.variant.name,
        metric=job.problem.metric.name,
        direction=study.direction,
        stored_space=study.definition["space"],
        budget=study.budget,
        trials=catalogue.finished_trials(database, study),
        failed=catalogue.counts(database, study)["failed"],
        preparation_seconds=study.attributes.get("preparation_seconds", 0),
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
        ended = min((len(search.trials) + search.failed for search in searches.values()), default=0)
        if ended < slots or not all(trials.values()):
            command = experiment.command("run", "--nested")
            warn(f"The nested `{job.variant.name}` search is behind; finish it with: {command}")
            return []
        inner.append((inner_job, trials))
    return inner
