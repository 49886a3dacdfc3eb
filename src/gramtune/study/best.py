"""`gramtune best`: a study's progress and best trials, from the database alone."""

from typing import NamedTuple

from gramtune.errors import InputError, quoted
from gramtune.plan.options import Options
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy
from gramtune.study.study import Study
from gramtune.variants.cross_validation import TrialResult, best_trials


class StudyStatus(NamedTuple):
    """One Optuna study. The fields are the keys of `best --json`."""

    study: str
    metric: str
    budget: int
    best: list[TrialResult]
    finished: int
    running: int
    failed: int
    pruned: int
    added: int
    validation: str


def best(label: str, options: Options, top: int) -> list[StudyStatus]:
    study = Study.open(label, options)
    wanted = [variant.name for variant in study.variants] if options.variants else []
    # This machine may have only the sample of a built-in study that another one ran on the real data.
    names = [study.name.removesuffix("-sample"), study.name] if study.sample else [study.name]
    with options.database() as database:
        for name in names:
            ours = [stored for stored in catalogue.studies_under(database, name) if stored.made_by_gramtune]
            if matching := [stored for stored in ours if not wanted or stored.attributes["variant"] in wanted]:
                return [_status(database, stored, top) for stored in matching]
    missing = [f"{study.name}/{variant}" for variant in wanted] or [study.name]
    command = study.command("run")
    raise InputError(f"There is no such study {quoted(missing)} in {options.address}. Start it with: {command}")


def _status(database: Database, study: StoredStudy, top: int) -> StudyStatus:
    history = catalogue.history(database, study)
    catalogue.warn_of_foreign_trials(history)
    trials = best_trials(history.finished, study.direction, top)
    metric = study.definition["metric"]
    validation = study.definition.get("validation", "folds")
    return StudyStatus(study.name, metric, study.budget, trials, *history.counts, validation)
