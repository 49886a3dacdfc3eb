"""The studies in a database: naming, creating, finding and deleting them."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime

import optuna
from sqlalchemy import Connection

from gramtune.errors import InputError
from gramtune.search import queries
from gramtune.search.database import Database
from gramtune.search.definition import FORMAT_VERSION, differences
from gramtune.search.job import Job
from gramtune.search.queries import StoredStudy
from gramtune.tasks.base import TuningTarget
from gramtune.variants.problem import TrialResult


def all_studies(database: Database) -> list[StoredStudy]:
    return database.read(queries.studies) if database.exists() else []


def studies_under(database: Database, name: str, inner: bool = False) -> list[StoredStudy]:
    """The studies named `name` or `name/...`; with `inner`, also those of their nested searches."""
    first, slash, rest = name.partition("/")
    nested = r"(\.nested-\d+)?" if inner else ""
    pattern = re.compile(f"{re.escape(first)}{nested}{slash}{re.escape(rest)}(/.*)?", re.DOTALL)
    return [study for study in all_studies(database) if pattern.fullmatch(study.name)]


def counts(database: Database, study: StoredStudy) -> dict[str, int]:
    """How many trials are `finished`, `running` and `failed`."""
    return database.read(lambda connection: queries.state_counts(connection, study.id))


def finished_trials(database: Database, study: StoredStudy) -> list[TrialResult]:
    return database.read(lambda connection: queries.finished_trials(connection, study))


def find(job: Job, stored: Sequence[StoredStudy], delete_command: str) -> dict[TuningTarget, StoredStudy]:
    """Those of the job's studies that exist. Raises an `InputError` if one was made for another problem."""
    by_name = {study.name: study for study in stored}
    existing = {target: by_name[name] for target, name in job.study_names.items() if name in by_name}
    for study in existing.values():
        if not study.made_by_gramtune:
            raise InputError(
                f"The database has a study {study.name!r} that gramtune did not make; choose another --name."
            )
        if study.definition["format_version"] > FORMAT_VERSION:
            raise InputError(f"The study {study.name!r} was made by a newer gramtune; upgrade this one.")
        if changes := differences(study.definition, job.definition, job.variant.parameters):
            raise InputError(
                f"The study {study.name!r} has changed since it was started: {'; '.join(changes)}. Undo that, "
                f"start a new study with --name, or remove the old one with: {delete_command}"
            )
    return existing


def register(
    database: Database, jobs: Sequence[Job], budget: int, extend: bool, delete_command: str
) -> list[dict[TuningTarget, StoredStudy]]:
    """Create the missing studies and, with `extend`, raise smaller budgets: for all jobs or for none."""
    for job in jobs:
        _ = job.definition  # This is slow on a large corpus, so it is computed before the lock is taken.
    import optuna_dashboard

    def work(connection: Connection) -> list[dict[TuningTarget, StoredStudy]]:
        stored = queries.studies(connection)
        for job, existing in [(job, find(job, stored, delete_command)) for job in jobs]:
            for target, name in job.study_names.items():
                if target not in existing:
                    optuna_dashboard.save_note(_create(database, job, name, budget), _note(job, target))
                elif extend and budget > existing[target].budget:
                    database.storage.set_study_user_attr(existing[target].id, "budget", budget)
        stored = queries.studies(connection)
        return [find(job, stored, delete_command) for job in jobs]

    return database.write(work)


def delete(database: Database, study: StoredStudy) -> None:
    def work(connection: Connection) -> None:
        if queries.studies(connection, only=study.id):
            database.storage.delete_study(study.id)

    database.write(work, lock=study.id)


def _create(database: Database, job: Job, name: str, budget: int) -> optuna.Study:
    metric = job.problem.metric
    study = optuna.create_study(storage=database.storage, study_name=name, direction=metric.direction)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names([metric.name])
    created = datetime.now(UTC).isoformat()
    attributes = {"variant": job.variant.name, "budget": budget, "created": created, "definition": job.definition}
    for key, value in attributes.items():
        study.set_user_attr(key, value)
    return study


def _note(job: Job, target: TuningTarget) -> str:
    """Markdown for the dashboard. An indented block shows users' names as they are."""
    problem = job.problem
    facts = {
        "variant": job.variant.name,
        "data": f"{len(problem.corpus):,} {'SYNTHETIC ' * job.synthetic}documents",
        "target": " + ".join(target.targets),
        "score": f"{problem.metric.name}, mean of {problem.data.fold_count} folds",
        "seed": problem.seed,
        **problem.space,
    }
    lines = (f"    {key:15} {' '.join(str(value).split())}" for key, value in facts.items())
    return "A gramtune random search. Its best score is optimistic; see the report.\n\n" + "\n".join(lines)
