"""The study commands: `worker` searches, `ensemble` writes the outputs, and `run` does both."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

from optuna.samplers import BaseSampler

from gramtune.errors import InputError, OutOfTime, warn
from gramtune.report.data import ReportData
from gramtune.results.weights import SHORTEST_SHORTLIST
from gramtune.search.definition import VariantSearch
from gramtune.search.queue.worker import Limits, run_search
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.strategy.planner import Strategy
from gramtune.study.outputs import write_outputs
from gramtune.study.provenance import variants_added_to_blend
from gramtune.study.resources import resources
from gramtune.study.results import results_of, searches_with_trials
from gramtune.study.study import Study


def run(study: Study, nested: bool = False) -> list[ReportData]:
    with study.options.database() as database:
        searches: list[VariantSearch] = []
        try:
            searches.extend(search_variants(study, database, nested, writes_outputs=True))
        except OutOfTime:
            if searches and not study.file.blend:  # The variants that finished in time get their outputs.
                write_outputs(study, database, results_of(study, database, searches))
            raise
        return write_outputs(study, database, results_of(study, database, searches))


def work(study: Study, nested: bool = False) -> None:
    with study.options.database() as database:
        if study.sample and not catalogue.studies_under(database, study.name):
            raise InputError(
                f"There is no data for {study.label} in {study.folder}/, and a worker never starts a study "
                f"on the synthetic sample. Name the data with --data, or start the sample with: "
                f"{study.command('run')}"
            )
        for _ in search_variants(study, database, nested, writes_outputs=False):
            pass


def ensemble(study: Study, keep_current: bool = False) -> list[ReportData]:
    """Write the outputs of the trials that have finished. With `keep_current`, only the outdated ones."""
    with study.options.database() as database:
        searches = searches_with_trials(study, database)
        added = variants_added_to_blend(study, database) if keep_current else []
        return write_outputs(study, database, results_of(study, database, searches, added), keep_current)


def search_variants(study: Study, database: Database, nested: bool, writes_outputs: bool) -> Iterator[VariantSearch]:
    """Search each variant in turn, and yield its search. `worker` raises a stored budget only if given --trials."""
    options, trials = study.options, study.file.trials
    deadline = math.inf if options.timeout is None else time.monotonic() + options.timeout
    searches = [study.search(variant) for variant in study.variants]
    workers = [resources(study, search).workers for search in searches]
    inners = [list(study.inner_searches(search)) if nested else [] for search in searches]
    several_studies = nested or sum(len(search.study_names) for search in searches) > 1
    strategies = [_strategy(study, search, several_studies) for search in searches]
    if writes_outputs:
        study.outputs.mkdir(parents=True, exist_ok=True)

    extend = writes_outputs or options.trials is not None
    registered = catalogue.register(database, searches, trials, extend, study.delete_command, options.from_study)
    for search, inner, studies, size, strategy in zip(searches, inners, registered, workers, strategies, strict=True):
        limits = Limits(size, options.cache, options.trials, deadline)
        budget = max(stored.budget for stored in studies.values())
        if budget < trials:
            warn(f"The study's budget is {budget:,} trials, which a worker raises only when given --trials.")
        run_search(database, search, studies, limits, strategy)
        if inner:  # An enqueued trial may have raised the budget.
            found = catalogue.find(search, catalogue.all_studies(database), study.delete_command)
            grown = max(stored.budget for stored in found.values())
            limits, budget = replace(limits, slots=limits.slots if grown == budget else None), grown
        for inner_search in inner:
            (inner_studies,) = catalogue.register(database, [inner_search], budget, True, study.delete_command)
            run_search(database, inner_search, inner_studies, limits, strategy)
        yield search


def _strategy(study: Study, search: VariantSearch, several_studies: bool) -> Strategy:
    file, options = study.file, study.options
    if options.pruner and search.cv.data.on_dev:
        raise InputError('`validation = "dev"` makes a trial one fit, which a pruner cannot stop early; remove one.')
    return Strategy(
        sampler=options.sampler if isinstance(options.sampler, BaseSampler) else file.sampler,
        pruner=options.pruner,
        top_trials=max(file.ensemble, SHORTEST_SHORTLIST if file.blend else 0) if file.race else 0,
        enqueued=study.enqueued(search),
        copies_sampler=several_studies,
    )
