"""Taking results through their stages, to the outputs on disk."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gramtune.console import ProgressBar
from gramtune.evaluation.baselines import UntunedResults, untuned_results
from gramtune.evaluation.result import evaluate_result, summarise
from gramtune.evaluation.stored_test import STORED_TEST_FILE, add_missing_weights, load_stored_test
from gramtune.plan.history import RowHistory, created_at
from gramtune.plan.plan import Plan
from gramtune.plan.settings import Settings
from gramtune.processes import one_thread
from gramtune.report.data import ReportData
from gramtune.runtime.errors import WarningLog, warn
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.study.provenance import is_current, provenance_of, stored_report
from gramtune.study.publish import exclusive_outputs, publish
from gramtune.study.refit import describe_refit
from gramtune.study.reporting import report_data
from gramtune.study.resources import resources
from gramtune.study.result_folder import write_result
from gramtune.training.fit import FittedResult, fit
from gramtune.training.recipe import Result


def write_outputs(
    plan: Plan, database: Database, results: Sequence[Result], log: WarningLog, keep_current: bool = False
) -> list[ReportData]:
    """Fit, evaluate and write each result, and then the report. With `keep_current`, only the outdated results."""
    settings = plan.settings
    reports = []
    baselines: dict[tuple[str, str], UntunedResults] = {}
    with exclusive_outputs(settings.outputs) as replacement:
        for result in results:
            folder = settings.outputs / result.name
            provenance = provenance_of(settings, result.searches, database)
            stored = stored_report(folder, database) if keep_current else None
            if stored and is_current(stored.provenance, provenance):
                test = result.main.cv.data.dataset.test
                if test and not stored.provenance.given_test:
                    add_missing_weights(folder, test)
                if _is_whole(folder, stored.files):
                    reports.append(stored)
                    continue
            if stored and stored.provenance.given_test:
                given = stored.provenance.given_test
                warn(f"`{result.name}` was scored on {given}. It is now scored on the study file's test set, if any.")
            workers = workers_for(settings, result)
            evaluated = evaluate_result(fit_result(result, workers, log))
            cv = result.main.cv
            with ProgressBar(f"Scoring {result.name}", 1), one_thread():
                key = (cv.task.name, cv.metric.name)
                if key not in baselines:
                    baselines[key] = untuned_results(cv, settings.file.min_texts, workers)
                summary = summarise(evaluated, log.messages)
                if plan.is_refit:
                    summary = replace(summary, refit=describe_refit(evaluated, folder, plan.history, plan.whole))
                reports.append(report_data(evaluated, summary, baselines[key], settings.file, provenance))
            write_result(replacement, folder, evaluated, reports[-1], settings.file.data)
            _history_of(plan, result, database).save(replacement.current(folder))
        log.add(*publish(settings, database, replacement, reports))
    return reports


def _history_of(plan: Plan, result: Result, database: Database) -> RowHistory:
    created = created_at(catalogue.studies_under(database, plan.settings.name))
    main = result.main
    held_out = plan.variants[main.variant.name].held_out
    now = RowHistory.of(created, plan.whole, held_out, main.cv.data, has_ids=bool(plan.settings.file.data.id))
    return now.after(plan.history, refitted=bool(main.searched_rows))


def fit_result(result: Result, workers: int, log: WarningLog) -> FittedResult:
    with one_thread(), log.capture():
        return fit(result, workers)


def workers_for(settings: Settings, result: Result) -> int:
    """How many processes may fit the result's members."""
    needs = [resources(search, settings.file.trials, settings.options.workers) for search in result.searches]
    return min(need.workers for need in needs)


def _is_whole(folder: Path, files: Sequence[str]) -> bool:
    """Whether a result's folder still has all its files, in a form that `compare` can use."""
    if STORED_TEST_FILE in files:
        stored_test = load_stored_test(folder)
        if not stored_test or stored_test.lacks_weights:
            return False
    return bool(files) and all((folder / name).is_file() for name in files)
