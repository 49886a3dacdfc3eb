"""The study commands: `worker` searches, `ensemble` writes the outputs, and `run` does both."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from optuna.samplers import BaseSampler

from gramtune.console import warn
from gramtune.errors import InputError, OutOfTime
from gramtune.files import Replacement
from gramtune.report.data import ReportData
from gramtune.results.blend import SHORTEST_SHORTLIST
from gramtune.search.queue.limits import Limits
from gramtune.search.queue.worker import run_search
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.strategy.planner import Strategy
from gramtune.search.variant_search import VariantSearch
from gramtune.study.outputs import Finalizer
from gramtune.study.publish import publish, stored_variants
from gramtune.study.resources import resources
from gramtune.study.study import Study
from gramtune.variants.registry import all_variants


def run(experiment: Study, nested: bool = False) -> list[ReportData]:
    with experiment.options.database() as database:
        finalizer, searches = Finalizer(experiment, database), list[VariantSearch]()
        try:
            searches.extend(search_variants(experiment, database, nested, writes_outputs=True))
        except OutOfTime:
            if searches and not experiment.file.blend:  # The variants that finished in time get their outputs.
                _finalize(experiment, database, finalizer, searches)
            raise
        return _finalize(experiment, database, finalizer, searches)


def work(experiment: Study, nested: bool = False) -> None:
    with experiment.options.database() as database:
        if experiment.sample and not catalogue.studies_under(database, experiment.name):
            raise InputError(
                f"There is no data for {experiment.label} in {experiment.folder}/, and a worker never starts a study "
                f"on the synthetic sample. Name the data with --data, or start the sample with: "
                f"{experiment.command('run')}"
            )
        for _ in search_variants(experiment, database, nested, writes_outputs=False):
            pass


def ensemble(experiment: Study, keep_current: bool = False) -> list[ReportData]:
    """Write the outputs of the variants that have finished trials. With `keep_current`, only the outdated ones."""
    with experiment.options.database() as database:
        finalizer = Finalizer(experiment, database, keep_current)
        return _finalize(experiment, database, finalizer, jobs_with_trials(experiment, finalizer, database))


def jobs_with_trials(experiment: Study, finalizer: Finalizer, database: Database) -> list[VariantSearch]:
    """The jobs with finished trials: of the variants that the command names, or else of all known variants."""
    wanted, stored = {variant.name: variant for variant in experiment.variants}, list[VariantSearch]()
    for name in stored_variants(experiment, database):
        if name in wanted:
            stored.append(experiment.search(wanted[name]))
        elif not experiment.options.variants and name in all_variants() and (search := finalizer.unlisted_job(name)):
            stored.append(search)
    if not (searches := [search for search in stored if finalizer.has_trials(search)]):
        raise InputError(
            f"The study {experiment.name!r} has no finished trials to build on in {database.address}. "
            f"Search first with: {experiment.command('run')}"
        )
    for name in sorted({search.variant.name for search in stored} - {search.variant.name for search in searches}):
        warn(f"`{name}` has a study with no finished trial, so it is left out.")
    return searches


def search_variants(
    experiment: Study, database: Database, nested: bool, writes_outputs: bool
) -> Iterator[VariantSearch]:
    """Search each variant in turn, and yield its job. `worker` raises a stored budget only if given --trials."""
    options, trials = experiment.options, experiment.file.trials
    deadline = math.inf if options.timeout is None else time.monotonic() + options.timeout
    searches = [experiment.search(variant) for variant in experiment.variants]
    workers = [resources(experiment, search).workers for search in searches]
    inner_jobs = [list(experiment.inner_jobs(search)) if nested else [] for search in searches]
    several_studies = nested or sum(len(search.study_names) for search in searches) > 1
    strategies = [_strategy(experiment, search, several_studies) for search in searches]
    if writes_outputs:
        experiment.outputs.mkdir(parents=True, exist_ok=True)

    old_name = options.from_study
    if old_name and experiment.sample:
        old_name = old_name.removesuffix("-sample") + "-sample"
    extend = writes_outputs or options.trials is not None
    registered = catalogue.register(database, searches, trials, extend, experiment.delete_command, old_name)
    for search, inner, studies, count, strategy in zip(
        searches, inner_jobs, registered, workers, strategies, strict=True
    ):
        limits = Limits(count, options.cache, options.trials, deadline)
        budget = max(study.budget for study in studies.values())
        if budget < trials:
            warn(f"The study's budget is {budget:,} trials, which a worker raises only when given --trials.")
        run_search(database, search, studies, limits, strategy)
        if inner:  # An enqueued trial may have raised the budget.
            found = catalogue.find(search, catalogue.all_studies(database), experiment.delete_command)
            grown = max(study.budget for study in found.values())
            limits, budget = replace(limits, slots=limits.slots if grown == budget else None), grown
        for inner_job in inner:
            (inner_studies,) = catalogue.register(database, [inner_job], budget, True, experiment.delete_command)
            run_search(database, inner_job, inner_studies, limits, strategy)
        yield search


def _strategy(experiment: Study, search: VariantSearch, several_studies: bool) -> Strategy:
    file, options = experiment.file, experiment.options
    if options.pruner and search.cv.data.on_dev:
        raise InputError('`validation = "dev"` makes a trial one fit, which a pruner cannot stop early; remove one.')
    return Strategy(
        sampler=options.sampler if isinstance(options.sampler, BaseSampler) else file.sampler,
        pruner=options.pruner,
        leaders=max(file.ensemble, SHORTEST_SHORTLIST * file.blend) if file.race else 0,
        enqueued=experiment.enqueued(search),
        copies_sampler=several_studies,
    )


def _finalize(
    experiment: Study, database: Database, finalizer: Finalizer, searches: list[VariantSearch]
) -> list[ReportData]:
    with Replacement() as replacement:
        reports = [finalizer.finalize(finalizer.variant_result(search), replacement) for search in searches]
        if experiment.file.blend:
            reports.append(finalizer.finalize(finalizer.blend_result(), replacement))
        publish(experiment, database, replacement, reports)
    return reports
