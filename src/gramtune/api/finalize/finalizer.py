"""Taking each result of an experiment through the four stages."""

from collections.abc import Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from gramtune.api.experiment import Experiment, adapts
from gramtune.api.finalize.evaluate import evaluate
from gramtune.api.finalize.fit import BlendResult, Fitted, Result, VariantResult, fit
from gramtune.api.finalize.provenance import given_test_of_version_1, is_current, provenance_of, stored_report
from gramtune.api.finalize.select import select
from gramtune.api.finalize.write import write
from gramtune.api.resources import resources
from gramtune.console import warn
from gramtune.ensemble.baselines import Baseline, untuned_baseline
from gramtune.ensemble.blend import BLEND
from gramtune.ensemble.refitting import Refitter
from gramtune.errors import InputError
from gramtune.files import Replacement
from gramtune.machine import cores
from gramtune.report.data import ReportData
from gramtune.report.scored_test import SCORED_TEST_FILE, load_scored_test
from gramtune.search import catalogue
from gramtune.search.database import Database
from gramtune.search.job import Job
from gramtune.tasks.regression import Regression
from gramtune.variants.problem import Problem
from gramtune.variants.registry import find_variant


class Finalizer:
    """Holds what the results of one command share: refitted members, out-of-fold scores and baselines.

    Args:
        keep_current: keep the outputs that are up to date instead of writing them again.
    """

    def __init__(self, experiment: Experiment, database: Database, keep_current: bool = False) -> None:
        self._experiment, self._database, self._keep_current = experiment, database, keep_current
        self._refitters: dict[tuple[str, bool, bool], Refitter] = {}
        self._baselines: dict[tuple[type, str], Baseline] = {}

    def variant_result(self, job: Job) -> VariantResult:
        file, selection = self._experiment.file, select(self._experiment, job, self._database)
        adapt = file.adapt and adapts(job.variant, job.problem.task)
        return VariantResult(job.variant.name, job, [selection], adapt, file.ensemble, file.blend)

    def blend_result(self) -> BlendResult:
        """The blend of the listed and the requested variants that have finished trials."""
        experiment, leader = self._experiment, self._experiment.blend_leader()
        variants = {variant.name: variant for variant in [*experiment.listed_variants, *experiment.variants]}
        jobs = [job for job in map(experiment.job, variants.values()) if self.has_trials(job)]
        # `report` and `export` keep the variants that an earlier --variant added to the blend.
        stored = stored_report(experiment, BLEND, self._database) if self._keep_current else None
        added = stored.provenance.unlisted_variants if stored else []
        jobs += filter(None, (self.unlisted_job(name) for name in added if name not in variants))
        if not jobs:
            raise InputError(f"There are no finished trials to blend. Search first with: {experiment.command('run')}")
        if not any(job.problem.task == leader.problem.task for job in jobs):
            leader = jobs[0]
        if left_out := [name for name in variants if name not in [job.variant.name for job in jobs]]:
            warn(f"The blend leaves out the variants with no finished trial yet: {', '.join(left_out)}.")
        jobs = [job for job in jobs if _can_blend(job, leader)]
        return BlendResult(BLEND, leader, [select(experiment, job, self._database) for job in jobs])

    def unlisted_job(self, name: str) -> Job | None:
        """The job of a stored variant that the study file does not list, if it still suits the file."""
        try:
            job = self._experiment.job(find_variant(name))
            self.has_trials(job)
        except InputError as error:
            warn(f"`{name}` is not in `variants`, and its stored trials are left out. {error}")
            return None
        return job

    def has_trials(self, job: Job) -> bool:
        stored = catalogue.find(job, catalogue.all_studies(self._database), self._experiment.delete_command)
        return bool(stored) and all(catalogue.counts(self._database, study).finished for study in stored.values())

    def fit(self, result: Result) -> Fitted:
        jobs = [selection.job for selection in result.selections]
        refitters, final = (
            {job.variant.name: self._refitter(job, result.adapt, with_dev) for job in jobs}
            for with_dev in (True, result.leader.problem.data.refits_on_dev)
        )
        # One thread a process: more would fight over the cores, and could round differently from run to run.
        with threadpool_limits(1):
            fitted = fit(result, refitters, final, self._workers(jobs))
        for refitter in (*refitters.values(), *final.values()):
            refitter.free_counts()
        if not self._experiment.file.blend:
            self._refitters.clear()
        return fitted

    def evaluate(self, result: Result, fitted: Fitted) -> ReportData:
        provenance = provenance_of(self._experiment, [selection.job for selection in result.selections], self._database)
        with threadpool_limits(1):
            return evaluate(result, fitted, self._experiment.file, provenance, self._untuned_baseline)

    def finalize(self, result: Result, replacement: Replacement) -> ReportData:
        """Write a draft of all the outputs of one result."""
        experiment, jobs = self._experiment, [selection.job for selection in result.selections]
        stored = stored_report(experiment, result.name, self._database) if self._keep_current else None
        folder = experiment.outputs / result.name
        is_whole = stored and _is_whole(folder, stored.files)
        if stored and is_whole and is_current(stored.provenance, provenance_of(experiment, jobs, self._database)):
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

    def _refitter(self, job: Job, adapt: bool, with_dev: bool) -> Refitter:
        """A model file holds all the texts of its refitter, so that has test and dev texts only where it must."""
        if (key := (job.variant.name, adapt, with_dev)) not in self._refitters:
            dataset = job.problem.data.dataset
            unlabelled, training = dataset.test if adapt else None, None if with_dev else dataset.train
            self._refitters[key] = Refitter(job.variant, job.problem, self._workers([job]), unlabelled, training)
        return self._refitters[key]

    def _workers(self, jobs: Sequence[Job]) -> int:
        return min(resources(self._experiment, job).workers for job in jobs)

    def _untuned_baseline(self, problem: Problem) -> Baseline:
        if (key := (type(problem.task), problem.metric.name)) not in self._baselines:
            test, workers = problem.data.dataset.test, self._experiment.options.workers or cores()
            self._baselines[key] = untuned_baseline(
                problem.data, test if test and test.targets else None, problem.metric, workers
            )
        return self._baselines[key]


def _is_whole(folder: Path, files: Sequence[str]) -> bool:
    if SCORED_TEST_FILE in files and not load_scored_test(folder):
        return False
    return bool(files) and all((folder / name).is_file() for name in files)


def _can_blend(job: Job, leader: Job) -> bool:
    """Classes and numbers mix only where each class stands for one value of the numeric target."""
    tasks = [job.problem.task, leader.problem.task]
    if tasks[0] != tasks[1] and any(
        isinstance(task, Regression) and (task.summed or task.standardized) for task in tasks
    ):
        warn(f"The blend leaves out `{job.variant.name}`: classes cannot be mixed with summed or standardised numbers.")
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
