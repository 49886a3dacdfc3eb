"""The studies in a database: naming, creating, finding and deleting them."""

import re
import warnings
from collections import ChainMap, Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import optuna
from sqlalchemy import Connection

from gramtune.console import notice
from gramtune.runtime.errors import InputError, quoted, warn
from gramtune.runtime.labels import TuningTarget
from gramtune.search.definition import FORMAT_VERSION, VariantSearch, differences, without_rows
from gramtune.search.storage import copying, queries
from gramtune.search.storage.database import Database
from gramtune.search.storage.notes import save_note
from gramtune.search.storage.queries import StoredStudy
from gramtune.search.storage.trials import StudyTrials, TrialCounts
from gramtune.studyfile.defaults import OF_RELEASE_0_1, Defaults

Studies = dict[TuningTarget, StoredStudy]
_READER_VERSION = 2


class Remedies(NamedTuple):
    """The commands that a refusal names."""

    delete: str
    refit: str


def all_studies(database: Database) -> list[StoredStudy]:
    return database.read(queries.studies) if database.exists() else []


def studies_under(database: Database, name: str, inner: bool = False) -> list[StoredStudy]:
    """The studies named `name` or `name/...`; with `inner`, also those of their nested searches."""
    first, slash, rest = name.partition("/")
    nested = r"(\.nested-\d+)?" if inner else ""
    pattern = re.compile(f"{re.escape(first)}{nested}{slash}{re.escape(rest)}(/.*)?", re.DOTALL)
    return [study for study in all_studies(database) if pattern.fullmatch(study.name)]


def stored_defaults(database: Database, name: str) -> Defaults | None:
    """The defaults that the study `name` was created under, or None if there is no such study."""
    studies = [study for study in studies_under(database, name) if study.made_by_gramtune]
    if not studies:
        return None
    # A variant that was added later has the same defaults, and may have added its encoder's revision.
    return ChainMap(*(study.attributes.get("defaults", OF_RELEASE_0_1) for study in studies))


def history(database: Database, study: StoredStudy) -> StudyTrials:
    """The study's trials. Only those that have changed since the last call are read."""
    trials: StudyTrials = database.histories.setdefault((study.id, study.attributes["created"]), StudyTrials(study))
    trials.study = study
    return database.read(trials.refresh)


def counts(database: Database, study: StoredStudy) -> TrialCounts:
    if study.made_by_gramtune:
        return history(database, study).counts
    trials = database.read(lambda connection: queries.trials(connection, study.id))
    states = Counter(trial.state.name for trial in trials)
    return TrialCounts(states["COMPLETE"], states["RUNNING"], states["FAIL"], states["PRUNED"], added=0)


def warn_of_foreign_trials(stored: StudyTrials) -> None:
    if stored.foreign:
        warn(
            f"{stored.study.name!r} has trials that gramtune did not score on this study's rows and folds, which are "
            f"left out. Their numbers in Optuna are {quoted(stored.foreign)}."
        )


def find(search: VariantSearch, stored: Sequence[StoredStudy], remedies: Remedies) -> Studies:
    """The search's Optuna studies that exist. Raises an `InputError` if one was made for other rows or settings."""
    namesakes = (study for study in stored if study.made_by_gramtune and study.name.partition("/")[0] == search.name)
    taken = [study.definition["targets"] for study in namesakes]  # Release 0.1 let several choices share a name.
    if taken and search.definition["targets"] not in taken:
        raise InputError(
            f"The name {search.name!r} belongs to a study of {quoted(taken[0])}, whose model this one would replace. "
            f"Give this study another `name` at the top of its file, or remove the old one with: {remedies.delete}"
        )
    by_name = {study.name: study for study in stored}
    existing = {target: by_name[name] for target, name in search.study_names.items() if name in by_name}
    for study in existing.values():
        _check_resumable(study, search, remedies)
    return existing


def _check_resumable(study: StoredStudy, search: VariantSearch, remedies: Remedies) -> None:
    if not study.made_by_gramtune:
        raise InputError(f"There is a study {study.name!r} that gramtune did not make; choose another --name.")
    if study.definition["format_version"] > FORMAT_VERSION:
        raise InputError(f"The study {study.name!r} was made by a newer gramtune; upgrade this one.")
    parameters = search.variant.parameters
    changes = differences(study.definition, search.definition, parameters)
    if not changes:
        return
    remedy = "Undo the change"
    only_rows_changed = not differences(without_rows(study.definition), without_rows(search.definition), parameters)
    if only_rows_changed:
        remedy = f"To build the model again on the present rows, run: {remedies.refit}\nOtherwise undo the change"
    raise InputError(
        f"The study {study.name!r} has changed since it was started: {'; '.join(changes)}. Its stored trials cannot "
        f"be compared with new ones. {remedy}, start a new study with --name, or remove the old one with: "
        f"{remedies.delete}"
    )


def register(
    database: Database,
    searches: Sequence[VariantSearch],
    budgets: Sequence[int],
    extend: bool,
    remedies: Remedies,
    old_name: str | None = None,
) -> list[Studies]:
    """Create the missing studies and, with `extend`, raise smaller budgets: for all variants or for none.

    With `old_name`, the new studies start with the finished trials of that study.
    """
    for search in searches:
        _ = search.definition  # This is slow on a large corpus, so it is computed before the lock is taken.
    copied: dict[str, copying.Copied] = {}

    def work(connection: Connection) -> list[Studies]:
        stored = queries.studies(connection)
        sources = copying.sources(old_name, searches, stored) if old_name else {}
        found = [find(search, stored, remedies) for search in searches]
        for search, existing, budget in zip(searches, found, budgets, strict=True):
            for target, name in search.study_names.items():
                if target not in existing:
                    _create(database, search, name, budget, sources.get(name))
                    study_id = database.storage.get_study_id_from_name(name)
                    save_note(database, study_id, _note(search, target))
                    if name in sources:
                        copied[name] = copying.copy_trials(connection, sources[name], search, name, study_id)
                elif extend and budget > existing[target].budget:
                    database.storage.set_study_user_attr(existing[target].id, "budget", budget)
        stored = queries.studies(connection)
        return [find(search, stored, remedies) for search in searches]

    registered = database.write(work)
    for name, (trials, outside) in copied.items():
        remark = (
            f" {outside:,} of them lie outside the new [space], but can still become part of the model."
            if outside
            else ""
        )
        notice(f"{name} starts with {trials:,} trials of {old_name!r}, on top of its own budget.{remark}")
    return registered


def delete(database: Database, study: StoredStudy) -> None:
    def work(connection: Connection) -> None:
        if queries.studies(connection, only=study.id):
            database.storage.delete_study(study.id)

    database.write(work, lock=study.id)


def _create(database: Database, search: VariantSearch, name: str, budget: int, old: StoredStudy | None) -> None:
    metric = search.cv.metric
    study = optuna.create_study(storage=database.storage, study_name=name, direction=metric.direction)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names([metric.name])
    attributes = {
        "variant": search.variant.name,
        "budget": budget,
        "created": datetime.now(UTC).isoformat(),
        "definition": search.definition,
        "reader": _READER_VERSION,
        "defaults": search.defaults,
    }
    if old:
        first_draw = old.attributes.get("first_draw", 0) + old.budget
        attributes |= {"from": old.name.partition("/")[0], "first_draw": first_draw}
    for key, value in attributes.items():
        study.set_user_attr(key, value)


def _note(search: VariantSearch, target: TuningTarget) -> str:
    """Markdown for the dashboard. An indented block shows users' names as they are."""
    cv = search.cv
    facts = {
        "variant": search.variant.name,
        "data": f"{len(cv.corpus):,} {'SYNTHETIC ' if search.synthetic else ''}documents",
        "target": " + ".join(target.targets),
        "score": f"{cv.metric.name}, {cv.data.scoring_words}",
        "seed": cv.seed,
        **cv.space,
    }
    lines = (f"    {key:15} {' '.join(str(value).split())}" for key, value in facts.items())
    return (
        "A gramtune study. The best trial's score is too high as an estimate for new texts; the report has the test "
        "score.\n\n" + "\n".join(lines)
    )
