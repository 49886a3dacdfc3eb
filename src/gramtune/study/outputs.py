"""Taking each result of an experiment through the four stages."""

from collections.abc import Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from gramtune.console import warn
from gramtune.errors import InputError
from gramtune.files import Replacement
from gramtune.machine import cores
from gramtune.report.data import ReportData
from gramtune.report.scored_test import SCORED_TEST_FILE, load_scored_test
from gramtune.results.baselines import Baseline, untuned_baseline
from gramtune.results.blend import BLEND
from gramtune.results.evaluate import evaluate
from gramtune.results.exact import Refitter
from gramtune.results.fit import BlendResult, Fitted, Result, VariantResult, fit
from gramtune.results.select import select
from gramtune.results.write import write
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.variant_search import VariantSearch
from gramtune.study.provenance import given_test_of_version_1, is_current, provenance_of, stored_report
from gramtune.study.resources import resources
from gramtune.study.study import Study, adapts
from gramtune.tasks.regression import Regression
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.registry import find_variant


class Finalizer:
    """Holds what the results of one command share: refitted members, out-of-fold scores and baselines.

    Args:
        keep_current: keep the outputs that are up to date instead of writing them again.
    """

    def __init__(self, experiment: Study, database: Database, keep_current: bool = False) -> None:
        self._experiment, self._database, self._keep_current = experiment, database, keep_current
        self._refitters: dict[tuple[str, bool, bool], Refitter] = {}
        self._baselines: dict[tuple[type, str], Baseline] = {}

    def variant_result(self, search: VariantSearch) -> VariantResult:
        file, selection = self._experiment.file, select(self._experiment, search, self._database)
        adapt = file.adapt and adapts(search.variant, search.cv.task)
        return VariantResult(search.variant.name, search, [selection], adapt, file.ensemble, file.blend)

    def blend_result(self) -> BlendResult:
        """The blend of the listed and the requested variants that have finished trials."""
        experiment, leader = self._experiment, self._experiment.blend_leader()
        variants = {variant.name: variant for variant in [*experiment.listed_variants, *experiment.variants]}
        searches = [search for search in map(experiment.search, variants.values()) if self.has_trials(search)]
        # `report` and `export` keep the variants that an earlier --variant added to the blend.
        stored = stored_report(experiment, BLEND, self._database) if self._keep_current else None
        added = stored.provenance.unlisted_variants if stored else []
        searches += filter(None, (self.unlisted_job(name) for name in added if name not in variants))
        if not searches:
            raise InputError(f"There are no finished trials to blend. Search first with: {experiment.command('run')}")
        if not any(search.cv.task == leader.cv.task for search in searches):
            leader = searches[0]
        if left_out := [name for name in variants if name not in [search.variant.name for search in searches]]:
            warn(f"The blend leaves out the variants with no finished trial yet: {', '.join(left_out)}.")
        searches = [search for search in searches if _can_blend(search, leader)]
        return BlendResult(BLEND, leader, [select(experiment, search, self._database) for search in searches])

    def unlisted_job(self, name: str) -> VariantSearch | None:
        """The job of a stored variant that the study file does not list, if it still suits the file."""
        try:
            search = self._experiment.search(find_variant(name))
            self.has_trials(search)
        except InputError as error:
            warn(f"`{name}` is not in `variants`, and its stored trials are left out. {error}")
            return None
        return search

    def has_trials(self, search: VariantSearch) -> bool:
        stored = catalogue.find(search, catalogue.all_studies(self._database), self._experiment.delete_command)
        return bool(stored) and all(catalogue.counts(self._database, study).finished for study in stored.values())

    def fit(self, result: Result) -> Fitted:
        searches = [selection.search for selection in result.selections]
        refitters, final = (
            {search.variant.name: self._refitter(search, result.adapt, with_dev) for search in searches}
            for with_dev in (True, result.leader.cv.data.refits_on_dev)
        )
        # One thread a process: more would fight over the cores, and could round differently from run to run.
        with threadpool_limits(1):
            fitted = fit(result, refitters, final, self._workers(searches))
        for refitter in (*refitters.values(), *final.values()):
            refitter.free_counts()
        if not self._experiment.file.blend:
            self._refitters.clear()
        return fitted

    def evaluate(self, result: Result, fitted: Fitted) -> ReportData:
        provenance = provenance_of(
            self._experiment, [selection.search for selection in result.selections], self._database
        )
        with threadpool_limits(1):
            return evaluate(result, fitted, self._experiment.file, provenance, self._untuned_baseline)

    def finalize(self, result: Result, replacement: Replacement) -> ReportData:
        """Write a draft of all the outputs of one result."""
        experiment, searches = self._experiment, [selection.search for selection in result.selections]
        stored = stored_report(experiment, result.name, self._database) if self._keep_current else None
        folder = experiment.outputs / result.name
        is_whole = stored and _is_whole(folder, stored.files)
        if stored and is_whole and is_current(stored.provenance, provenance_of(experiment, searches, self._database)):
            return stored
        if stored and (given_test := stored.provenance.given_test):
            warn(f"`{result.name}` was scored on {given_test}. It is now scored on the study file's test set, if any.")
        fitted = self.fit(result)
        report = self.evaluate(result, fitted)
        if self._keep_current and (given_test := given_test_of_version_1(folder)):
            warn(f"The files of `{result.name}` were written for {given_test}, so they are kept as they are.")
        else:
            write(replacement, folder, result, fitted, report, experiment.file.data)
        _warn_of_trouble(report, fitted)
        return report

    def _refitter(self, search: VariantSearch, adapt: bool, with_dev: bool) -> Refitter:
        """A model file holds all the texts of its refitter, so that has test and dev texts only where it must."""
        if (key := (search.variant.name, adapt, with_dev)) not in self._refitters:
            dataset = search.cv.data.dataset
            unlabelled, training = dataset.test if adapt else None, None if with_dev else dataset.train
            self._refitters[key] = Refitter(search.variant, search.cv, self._workers([search]), unlabelled, training)
        return self._refitters[key]

    def _workers(self, searches: Sequence[VariantSearch]) -> int:
        return min(resources(self._experiment, search).workers for search in searches)

    def _untuned_baseline(self, cv: CrossValidation) -> Baseline:
        if (key := (type(cv.task), cv.metric.name)) not in self._baselines:
            test, workers = cv.data.dataset.test, self._experiment.options.workers or cores()
            self._baselines[key] = untuned_baseline(
                cv.data, test if test and test.targets else None, cv.metric, workers
            )
        return self._baselines[key]


def _is_whole(folder: Path, files: Sequence[str]) -> bool:
    if SCORED_TEST_FILE in files and not load_scored_test(folder):
        return False
    return bool(files) and all((folder / name).is_file() for name in files)


def _can_blend(search: VariantSearch, leader: VariantSearch) -> bool:
    """Classes and numbers mix only where each class stands for one value of the numeric target."""
    tasks = [search.cv.task, leader.cv.task]
    if tasks[0] != tasks[1] and any(
        isinstance(task, Regression) and (task.summed or task.standardized) for task in tasks
    ):
        warn(f"The blend leaves out `{search.variant.name}`: classes do not mix with summed or standardised numbers.")
        return False
    return True


def _warn_of_trouble(report: ReportData, fitted: Fitted) -> None:
    summary = report.summary
    for warning in summary.warnings:
        warn(f"{report.name}: {warning}")
    if report.is_blend:  # The variants' own results have already warned about these trials.
        return
    if summary.failed:
        warn(f"{summary.failed:,} trials of `{report.name}` failed; the attribute `failure` says why.")
    unconverged = sum(not member.converged for member, _ in fitted.ensemble.members)
    if summary.not_converged or unconverged:
        warn(
            f"{summary.not_converged:,} trials of `{report.name}` and {unconverged} of its members stopped "
            "at the iteration limit before they converged; trials.csv marks the trials."
        )
