"""The study commands: `worker` searches, `ensemble` writes the outputs, and `run` does both.

`refit` is `ensemble` for rows that have changed since the search.
"""

import math
import time
from collections.abc import Iterator
from contextlib import closing

from optuna.samplers import BaseSampler

from gramtune.errors import InputError, OutOfTime, warn
from gramtune.report.data import ReportData
from gramtune.search.definition import VariantSearch
from gramtune.search.queue.worker import Worker
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.strategy.planner import Strategy
from gramtune.study.outputs import write_outputs
from gramtune.study.provenance import variants_added_to_blend
from gramtune.study.resources import resources
from gramtune.study.result_folder import EXPORT_FILE
from gramtune.study.results import results_of, searches_with_trials
from gramtune.study.study import Study
from gramtune.study.time_limit import TimeLimit
from gramtune.training.weights import SHORTEST_SHORTLIST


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


def refit(study: Study) -> list[ReportData]:
    study.allow_other_rows()
    with study.options.database() as database:
        if (export := study.outputs / EXPORT_FILE).exists():
            warn(f"{export} still holds the previous model. Write it again with: {study.command('export')}")
        searches = searches_with_trials(study, database)
        added = variants_added_to_blend(study, database)
        return write_outputs(study, database, results_of(study, database, searches, added))


def search_variants(study: Study, database: Database, nested: bool, writes_outputs: bool) -> Iterator[VariantSearch]:
    """Search the variants, and yield the search of each that has finished trials."""
    if study.is_refit:
        raise InputError(
            f"The study {study.name!r} has been refitted on other rows than its trials', so its search cannot go on. "
            f"Search the present rows under another --name, or write its outputs again with: {study.command('refit')}"
        )
    options = study.options
    trials = study.file.trials
    deadline = math.inf if options.timeout is None else time.monotonic() + options.timeout
    searches = [study.search(variant) for variant in study.variants]
    sizes = [resources(study, search).workers for search in searches]
    inners = [list(study.inner_searches(search)) if nested else [] for search in searches]
    several_studies = nested or sum(len(search.study_names) for search in searches) > 1
    strategies = [_strategy(study, search, several_studies) for search in searches]
    limit = TimeLimit(study, nested, writes_outputs) if study.file.time_limit else None
    if writes_outputs:
        study.outputs.mkdir(parents=True, exist_ok=True)

    # A worker raises a stored budget only if it is given --trials.
    extend = not study.has_open_budget and (writes_outputs or options.trials is not None)
    budgets = [study.first_budget(search) for search in searches]
    registered = catalogue.register(database, searches, budgets, extend, study.remedies, options.from_study)

    def nested_workers(place: int, budget: int) -> Iterator[Worker]:
        for search in inners[place]:
            (studies,) = catalogue.register(database, [search], [budget], True, study.remedies)
            yield Worker(database, search, studies, strategies[place], sizes[place], options.cache)

    everything = zip(searches, registered, strategies, sizes, strict=True)
    workers = (Worker(database, *arguments, options.cache) for arguments in everything)
    if limit:
        teams = [[*nested_workers(place, one.stored_budget), one] for place, one in enumerate(workers)]
        limit.take_turns(teams, deadline)
        yield from (worker.search for *_, worker in teams if worker.finished)
        return
    for place, worker in enumerate(workers):
        with closing(worker):
            if study.has_open_budget:
                worker.work_while_it_pays(budgets[place], trials, deadline)
            else:
                if worker.stored_budget < trials:
                    budget = f"{worker.stored_budget:,} trials"
                    warn(f"The study's budget is {budget}, which a worker raises only when given --trials.")
                worker.work(options.trials or worker.stored_budget, deadline)
            worker.finish()
        slots = max(queue.budget for queue in worker.queues.values())  # An enqueued trial may have raised it.
        for inner in nested_workers(place, worker.stored_budget):
            with closing(inner):
                inner.work(slots, deadline)
                inner.finish()
        yield worker.search


def _strategy(study: Study, search: VariantSearch, several_studies: bool) -> Strategy:
    file = study.file
    options = study.options
    if options.pruner and search.cv.data.on_dev:
        raise InputError('`validation = "dev"` makes a trial one fit, which a pruner cannot stop early; remove one.')
    return Strategy(
        sampler=options.sampler if isinstance(options.sampler, BaseSampler) else file.sampler,
        pruner=options.pruner,
        top_trials=max(file.ensemble, SHORTEST_SHORTLIST if file.blend else 0) if file.race else 0,
        enqueued=study.enqueued(search),
        portfolio=search.variant.portfolio,
        copies_sampler=several_studies,
    )
