"""Taking results through their stages, to the outputs on disk."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from gramtune.console import ProgressBar, notice
from gramtune.evaluation.baselines import UntunedResults, untuned_results
from gramtune.evaluation.result import EvaluatedResult, evaluate_result, summarise
from gramtune.evaluation.stored_test import STORED_TEST_FILE, add_missing_weights, load_stored_test
from gramtune.files import Replacement
from gramtune.plan.history import RowHistory, created_at
from gramtune.plan.plan import Plan
from gramtune.plan.settings import Settings
from gramtune.processes import one_thread
from gramtune.report.data import Provenance, ReportData
from gramtune.runtime.errors import WarningLog, warn
from gramtune.search.storage.database import Database
from gramtune.study.overtaking import existing_studies, refuse_if_overtaken
from gramtune.study.previous import PREVIOUS_FILE, keep_previous_model, refuse_worse_model
from gramtune.study.provenance import is_current, provenance_of, stored_report
from gramtune.study.publish import exclusive_outputs, publish
from gramtune.study.refit import describe_refit
from gramtune.study.reporting import report_data
from gramtune.study.resources import resources
from gramtune.study.result_folder import write_result
from gramtune.training.fit import FittedResult, fit
from gramtune.training.recipe import Result


class Replacing(Enum):
    """Which of the stored results a command replaces."""

    ALL = auto()
    OUTDATED = auto()
    UNLESS_BETTER = auto()  # A refit. Like the next, it keeps a copy of the previous model.
    EVEN_IF_BETTER = auto()


def write_outputs(
    plan: Plan,
    database: Database,
    read_results: Callable[[], Sequence[Result]],
    log: WarningLog,
    replacing: Replacing = Replacing.ALL,
) -> list[ReportData]:
    """Fit, evaluate and write each result, and then the report.

    Args:
        read_results: is called once no other command is writing, so that the results have all trials finished by then.
    """
    with exclusive_outputs(plan.settings.outputs) as replacement:
        created = created_at(existing_studies(plan, database))
        refuse_if_overtaken(plan, database)
        writer = _ResultWriter(plan, database, log, replacing, created)
        reports = [writer.write(result, replacement) for result in read_results()]
        log.add(*publish(plan, database, replacement, reports))
    return reports


class _ResultWriter:
    """Writes the drafts of one command's results, which share their baselines. `created` is the study's."""

    def __init__(self, plan: Plan, database: Database, log: WarningLog, replacing: Replacing, created: str) -> None:
        self._plan = plan
        self._database = database
        self._log = log
        self._replacing = replacing
        self._created = created
        self._baselines: dict[tuple[str, str], UntunedResults] = {}

    def write(self, result: Result, replacement: Replacement) -> ReportData:
        settings = self._plan.settings
        folder = settings.outputs / result.name
        provenance = provenance_of(settings, result.searches, self._database)
        stored = None if self._replacing is Replacing.ALL else stored_report(folder, self._database)
        if stored and self._replacing is Replacing.OUTDATED:
            if is_current(stored.provenance, provenance):
                test = result.main.cv.data.dataset.test
                if test and not stored.provenance.given_test:
                    add_missing_weights(folder, test)
                if _is_whole(folder, stored.files):
                    return stored
            if stored.provenance.given_test:
                given = stored.provenance.given_test
                warn(
                    f"`{result.name}` was scored on {given}. Those scores are now replaced by the scores on the study "
                    "file's test set, if it has one."
                )

        evaluated, report = self._fit_and_score(result, folder, provenance)
        write_result(replacement, folder, evaluated, report, settings.file.data)
        _tell_of_skipped_folds(result, settings)
        self._history_of(result).save(replacement.current(folder))
        # Repeating a refit gives the same model, which must not take the place of the previous model.
        is_repeated = bool(stored and stored.provenance == provenance and (folder / PREVIOUS_FILE).exists())
        if self._replacing in (Replacing.UNLESS_BETTER, Replacing.EVEN_IF_BETTER) and not is_repeated:
            keep_previous_model(folder, replacement.current(folder))
        return report

    def _fit_and_score(
        self, result: Result, folder: Path, provenance: Provenance
    ) -> tuple[EvaluatedResult, ReportData]:
        plan = self._plan
        workers = workers_for(plan.settings, result)
        evaluated = evaluate_result(fit_result(result, workers, self._log))
        result.main.fitters.free_memory()  # The untuned baseline makes counts of its own, which are as large.
        cv = result.main.cv
        with ProgressBar(f"Scoring {result.name}", 1), one_thread():
            key = (cv.task.name, cv.metric.name)
            if key not in self._baselines:
                self._baselines[key] = untuned_results(cv, plan.settings.file.min_texts, workers)
            changes = describe_refit(evaluated, folder, plan.history, plan.whole) if plan.is_refit else None
            summary = replace(summarise(evaluated, self._log.messages), refit=changes.refit if changes else None)
            report = report_data(evaluated, summary, self._baselines[key], plan.settings.file, provenance)
            if changes and self._replacing is Replacing.UNLESS_BETTER:
                force = plan.settings.command("refit", "--force")
                refuse_worse_model(evaluated, report.summary, changes, folder, force)
        return evaluated, report

    def _history_of(self, result: Result) -> RowHistory:
        plan = self._plan
        main = result.main
        held_out = plan.variants[main.variant.name].held_out
        has_ids = bool(plan.settings.file.data.id)
        now = RowHistory.of(self._created, plan.whole, held_out, main.cv.data, has_ids)
        return now.after(plan.history, refitted=bool(main.searched_rows))


def _tell_of_skipped_folds(result: Result, settings: Settings) -> None:
    data = result.main.cv.data
    if data.skipped_folds:
        notice(
            f"The table is large, so `{result.name}` was scored {data.scoring_words}. Its out-of-fold scores and "
            f"files cover {len(data.validated):,} of the {len(data.tuning):,} training rows. To score all folds, put "
            f"`folds = {data.drawn_folds}` at the top of the study file, and run: {settings.command('refit')}"
        )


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
