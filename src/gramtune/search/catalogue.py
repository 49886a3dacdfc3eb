"""The studies in a database: naming, creating, finding and deleting them."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import optuna
from sqlalchemy import Connection

from gramtune.errors import InputError
from gramtune.search import queries
from gramtune.search.database import Database
from gramtune.search.definition import FORMAT_VERSION, define, differences
from gramtune.search.objective import direction_of
from gramtune.search.queries import StoredStudy
from gramtune.variants.contract import Problem, Result, Variant
from gramtune.variants.tasks.base import Head


@dataclass(frozen=True)
class Job:
    """One variant on one problem: an Optuna study for each head."""

    name: str
    variant: Variant
    problem: Problem
    synthetic: bool = False

    @cached_property
    def definition(self) -> dict[str, Any]:
        return define(self.problem)

    @property
    def study_names(self) -> dict[Head, str]:
        prefix = f"{self.name}/{self.variant.name}"
        return {head: f"{prefix}/{head.suffix}" if head.suffix else prefix for head in self.problem.heads}


def inner_name(name: str, fold: int) -> str:
    """The name under which a nested search leaves `fold` out."""
    return f"{name}.nested-{fold}"


def all_studies(database: Database) -> list[StoredStudy]:
    return database.read(queries.studies) if database.exists() else []


def studies_under(database: Database, name: str, inner: bool = False) -> list[StoredStudy]:
    """The study `name`, or those below it; with `inner`, also those of its nested searches."""
    first, slash, rest = name.partition("/")
    nested = r"(\.nested-\d+)?" if inner else ""
    pattern = re.compile(f"{re.escape(first)}{nested}{slash}{re.escape(rest)}(/.*)?", re.DOTALL)
    return [study for study in all_studies(database) if pattern.fullmatch(study.name)]


def counts(database: Database, study: StoredStudy) -> dict[str, int]:
    """How many trials are `finished`, `running` and `failed`."""
    return database.read(lambda connection: queries.state_counts(connection, study.id))


def results(database: Database, study: StoredStudy) -> list[Result]:
    return database.read(lambda connection: queries.results(connection, study))


def find(job: Job, stored: Sequence[StoredStudy], delete_command: str) -> dict[Head, StoredStudy]:
    """Those of the job's studies that exist; it is refused if they were made for another problem."""
    by_name = {study.name: study for study in stored}
    found = {head: by_name[name] for head, name in job.study_names.items() if name in by_name}
    for study in found.values():
        if not study.ours:
            raise InputError(
                f"The database has a study {study.name!r} that gramtune did not make; choose another --name."
            )
        if study.definition["format_version"] > FORMAT_VERSION:
            raise InputError(f"The study {study.name!r} was made by a newer gramtune; upgrade this one.")
        if changes := differences(study.definition, job.definition):
            raise InputError(
                f"The study {study.name!r} has changed since it was started: {'; '.join(changes)}. Undo that, "
                f"start a new study with --name, or remove the old one with: {delete_command}"
            )
    return found


def register(
    database: Database, jobs: Sequence[Job], budget: int, extend: bool, delete_command: str
) -> list[dict[Head, StoredStudy]]:
    """Create the missing studies and, with `extend`, raise smaller budgets: for all jobs or for none."""
    for job in jobs:
        _ = job.definition  # slow on a large corpus, so not under the lock
    import optuna_dashboard

    def work(connection: Connection) -> list[dict[Head, StoredStudy]]:
        stored = queries.studies(connection)
        for job, found in [(job, find(job, stored, delete_command)) for job in jobs]:
            for head, name in job.study_names.items():
                if head not in found:
                    optuna_dashboard.save_note(_create(database, job, name, budget), _note(job, head))
                elif extend and budget > found[head].budget:
                    database.storage.set_study_user_attr(found[head].id, "budget", budget)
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
    study = optuna.create_study(storage=database.storage, study_name=name, direction=direction_of(metric))
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names([metric])
    created = datetime.now(UTC).isoformat()
    for key, value in {
        "variant": job.variant.name,
        "budget": budget,
        "created": created,
        "definition": job.definition,
    }.items():
        study.set_user_attr(key, value)
    return study


def _note(job: Job, head: Head) -> str:
    """Markdown for the dashboard. An indented block shows users' names as they are."""
    problem = job.problem
    facts = {
        "variant": job.variant.name,
        "data": f"{len(problem.corpus):,} {'SYNTHETIC ' * job.synthetic}documents",
        "target": " + ".join(head.targets),
        "score": f"{problem.metric}, mean of {problem.fold_count} folds",
        "seed": problem.seed,
        **problem.space,
    }
    lines = (f"    {key:15} {' '.join(str(value).split())}" for key, value in facts.items())
    return "A gramtune random search. Its best score is optimistic; see the report.\n\n" + "\n".join(lines)
