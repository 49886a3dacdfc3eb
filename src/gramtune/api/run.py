"""The study commands: `worker` searches, `ensemble` writes the outputs, and `run` does both."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from optuna.samplers import BaseSampler

from gramtune.api.experiment import Experiment
from gramtune.api.finalize.finalizer import Finalizer
from gramtune.api.finalize.publish import publish, stored_variants
from gramtune.api.resources import resources
from gramtune.console import warn
from gramtune.ensemble.blend import SHORTEST_SHORTLIST
from gramtune.errors import InputError, OutOfTime
from gramtune.files import Replacement
from gramtune.report.data import ReportData
from gramtune.search import catalogue
from gramtune.search.database import Database
from gramtune.search.job import Job
from gramtune.search.limits import Limits
from gramtune.search.strategy import Strategy
from gramtune.search.worker import search
from gramtune.variants.registry import all_variants


def run(experiment: Experiment, nested: bool = False) -> list[ReportData]:
    with experiment.options.database() as database:
        finalizer, jobs = Finalizer(experiment, database), list[Job]()
        try:
            jobs.extend(search_variants(experiment, database, nested, writes_outputs=True))
        except OutOfTime:
            if jobs and not experiment.file.blend:  # The variants that finished in time get their outputs.
                _finalize(experiment, database, finalizer, jobs)
            raise
        return _finalize(experiment, database, finalizer, jobs)


def work(experiment: Experiment, nested: bool = False) -> None:
    with experiment.options.database() as database:
        if experiment.sample and not catalogue.studies_under(database, experiment.name):
            raise InputError(
                f"There is no data for {experiment.label} in {experiment.folder}/, and a worker never starts a study "
                f"on the synthetic sample. Name the data with --data, or start the sample with: "
                f"{experiment.command('run')}"
            )
        for _ in search_variants(experiment, database, nested, writes_outputs=False):
            pass


def ensemble(experiment: Experiment, keep_current: bool = False) -> list[ReportData]:
    """Write the outputs of the variants that have finished trials. With `keep_current`, only the outdated ones."""
    with experiment.options.database() as database:
        finalizer = Finalizer(experiment, database, keep_current)
        return _finalize(experiment, database, finalizer, jobs_with_trials(experiment, finalizer, database))


def jobs_with_trials(experiment: Experiment, finalizer: Finalizer, database: Database) -> list[Job]:
    """The jobs with finished trials: of the variants that the command names, or else of all known variants."""
    wanted, stored = {variant.name: variant for variant in experiment.variants}, list[Job]()
    for name in stored_variants(experiment, database):
        if name in wanted:
            stored.append(experiment.job(wanted[name]))
        elif not experiment.options.variants and name in all_variants() and (job := finalizer.unlisted_job(name)):
            stored.append(job)
    if not (jobs := [job for job in stored if finalizer.has_trials(job)]):
        raise InputError(
            f"The study {experiment.name!r} has no finished trials to build on in {database.address}. "
            f"Search first with: {experiment.command('run')}"
        )
    for name in sorted({job.variant.name for job in stored} - {job.variant.name for job in jobs}):
        warn(f"`{name}` has a study with no finished trial, so it is left out.")
    return jobs


def search_variants(experiment: Experiment, database: Database, nested: bool, writes_outputs: bool) -> Iterator[Job]:
    """Search each variant in turn, and yield its job. `worker` raises a stored budget only if given --trials."""
    options, trials = experiment.options, experiment.file.trials
    deadline = math.inf if options.timeout is None else time.monotonic() + options.timeout
    jobs = [experiment.job(variant) for variant in experiment.variants]
    workers = [resources(experiment, job).workers for job in jobs]
    inner_jobs = [list(experiment.inner_jobs(job)) if nested else [] for job in jobs]
    several_studies = nested or sum(len(job.study_names) for job in jobs) > 1
    strategies = [_strategy(experiment, job, several_studies) for job in jobs]
    if writes_outputs:
        experiment.outputs.mkdir(parents=True, exist_ok=True)

    old_name = options.from_study
    if old_name and experiment.sample:
        old_name = old_name.removesuffix("-sample") + "-sample"
    extend = writes_outputs or options.trials is not None
    registered = catalogue.register(database, jobs, trials, extend, experiment.delete_command, old_name)
    for job, inner, studies, count, strategy in zip(jobs, inner_jobs, registered, workers, strategies, strict=True):
        limits = Limits(count, options.cache, options.trials, deadline)
        budget = max(study.budget for study in studies.values())
        if budget < trials:
            warn(f"The study's budget is {budget:,} trials, which a worker raises only when given --trials.")
        search(database, job, studies, limits, strategy)
        if inner:  # An enqueued trial may have raised the budget.
            found = catalogue.find(job, catalogue.all_studies(database), experiment.delete_command)
            grown = max(study.budget for study in found.values())
            limits, budget = replace(limits, slots=limits.slots if grown == budget else None), grown
        for inner_job in inner:
            (inner_studies,) = catalogue.register(database, [inner_job], budget, True, experiment.delete_command)
            search(database, inner_job, inner_studies, limits, strategy)
        yield job


def _strategy(experiment: Experiment, job: Job, several_studies: bool) -> Strategy:
    file, options = experiment.file, experiment.options
    if options.pruner and job.problem.data.on_dev:
        raise InputError('`validation = "dev"` makes a trial one fit, which a pruner cannot stop early; remove one.')
    return Strategy(
        sampler=options.sampler if isinstance(options.sampler, BaseSampler) else file.sampler,
        pruner=options.pruner,
        leaders=max(file.ensemble, SHORTEST_SHORTLIST * file.blend) if file.race else 0,
        enqueued=experiment.enqueued(job),
        copies_sampler=several_studies,
    )


def _finalize(experiment: Experiment, database: Database, finalizer: Finalizer, jobs: list[Job]) -> list[ReportData]:
    with Replacement() as replacement:
        reports = [finalizer.finalize(finalizer.variant_result(job), replacement) for job in jobs]
        if experiment.file.blend:
            reports.append(finalizer.finalize(finalizer.blend_result(), replacement))
        publish(experiment, database, replacement, reports)
    return reports
