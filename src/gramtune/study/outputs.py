"""Taking results through their stages, to the outputs on disk."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gramtune.console import ProgressBar
from gramtune.errors import warn
from gramtune.evaluation.baselines import Baseline, untuned_baseline
from gramtune.evaluation.result import summarise
from gramtune.evaluation.stored_test import SCORED_TEST_FILE, load_scored_test
from gramtune.plan.history import RowHistory, created_at
from gramtune.processes import one_thread
from gramtune.report.data import ReportData
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.study.provenance import is_current, provenance_of, stored_report
from gramtune.study.publish import exclusive_outputs, publish
from gramtune.study.refit import describe_refit
from gramtune.study.reporting import evaluate
from gramtune.study.resources import resources
from gramtune.study.result_folder import write
from gramtune.study.study import Study
from gramtune.training.fit import FittedResult, fit
from gramtune.training.recipe import Result


def write_outputs(
    study: Study, database: Database, results: Sequence[Result], keep_current: bool = False
) -> list[ReportData]:
    """With `keep_current`, the outputs that are up to date are not written again."""
    reports = []
    baselines = dict[tuple[str, str], Baseline]()
    with exclusive_outputs(study.outputs) as replacement:
        for result in results:
            folder = study.outputs / result.name
            provenance = provenance_of(study, result.searches, database)
            stored = stored_report(study, result.name, database) if keep_current else None
            if stored and _is_whole(folder, stored.files) and is_current(stored.provenance, provenance):
                reports.append(stored)
                continue
            if stored and (given := stored.provenance.given_test):
                warn(f"`{result.name}` was scored on {given}. It is now scored on the study file's test set, if any.")
            fitted = fit_result(study, result)
            cv = result.main.cv
            with ProgressBar(f"Scoring {result.name}", 1), one_thread():
                if (key := (cv.task.name, cv.metric.name)) not in baselines:
                    baselines[key] = untuned_baseline(cv.data, cv.metric, workers_for(study, result))
                summary = summarise(fitted, study.warnings.messages)
                if study.is_refit:
                    summary = replace(summary, refit=describe_refit(study, fitted))
                reports.append(evaluate(fitted, summary, study.file, provenance, baselines[key]))
            write(replacement, folder, fitted, reports[-1], study.file.data)
            history_of(study, result, database).save(replacement.current(folder))
        publish(study, database, replacement, reports)
    return reports


def history_of(study: Study, result: Result, database: Database) -> RowHistory:
    created = created_at(catalogue.studies_under(database, study.name))
    main = result.main
    now = RowHistory.of(created, study.whole, study.held_out(main.variant), main.cv.data, bool(study.file.data.id))
    return now.after(study.history, refitted=bool(main.searched_rows))


def fit_result(study: Study, result: Result) -> FittedResult:
    workers = workers_for(study, result)
    with one_thread(), study.warnings.capture():
        return fit(result, workers)


def workers_for(study: Study, result: Result) -> int:
    return min(resources(study, search).workers for search in result.searches)


def _is_whole(folder: Path, files: Sequence[str]) -> bool:
    if SCORED_TEST_FILE in files and not load_scored_test(folder):
        return False
    return bool(files) and all((folder / name).is_file() for name in files)
