"""`gramtune best`: a study's progress and best trials, from the database alone."""

from typing import NamedTuple

from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.runtime.errors import InputError, quoted
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.storage.queries import StoredStudy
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
    settings = load_settings(label, options)
    wanted = [variant.name for variant in settings.variants] if options.variants else []
    names = [settings.name]
    if settings.sample:  # This machine may have only the sample of a study that another one ran on the real data.
        names.insert(0, settings.name.removesuffix("-sample"))
    with options.database() as database:
        for name in names:
            studies = [study for study in catalogue.studies_under(database, name) if study.made_by_gramtune]
            matching = [study for study in studies if not wanted or study.attributes["variant"] in wanted]
            if matching:
                return [_status(database, study, top) for study in matching]
    missing = [f"{settings.name}/{variant}" for variant in wanted] or [settings.name]
    command = settings.command("run")
    raise InputError(f"There is no such study {quoted(missing)} in {options.address}. Start it with: {command}")


def _status(database: Database, study: StoredStudy, top: int) -> StudyStatus:
    history = catalogue.history(database, study)
    catalogue.warn_of_foreign_trials(history)
    trials = best_trials(history.finished, study.direction, top)
    metric = study.definition["metric"]
    validation = study.definition.get("validation", "folds")
    return StudyStatus(study.name, metric, study.budget, trials, *history.counts, validation)
