"""Searching a plan's variants: one after the other, or in turns under a time limit."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from optuna.samplers import BaseSampler

from gramtune.plan.plan import Plan
from gramtune.plan.settings import Settings
from gramtune.runtime.errors import InputError, warn
from gramtune.search.definition import VariantSearch
from gramtune.search.queue.worker import Worker
from gramtune.search.storage import catalogue
from gramtune.search.storage.database import Database
from gramtune.search.strategy.planner import Strategy
from gramtune.study.resources import resources
from gramtune.study.time_limit import TimeLimit, VariantWorkers
from gramtune.training.candidates import SHORTEST_SHORTLIST


class _Job(NamedTuple):
    """One variant's search, its nested searches, and how they are run."""

    search: VariantSearch
    nested: Sequence[VariantSearch]
    strategy: Strategy
    processes: int


def search_variants(plan: Plan, database: Database, nested: bool, writes_outputs: bool) -> Iterator[str]:
    """Search the command's variants, and yield the name of each that has finished trials."""
    settings = plan.settings
    options = settings.options
    if plan.is_refit:
        raise InputError(
            f"The study {settings.name!r} has been refitted on rows that its trials were not scored on, so its search "
            "cannot go on. To search on the present rows, give another --name. To build the model again with no "
            f"search, run: {settings.command('refit')}"
        )
    timeout = math.inf if options.timeout is None else time.monotonic() + options.timeout
    jobs = _jobs(plan, nested)
    limit = TimeLimit(settings, plan.searches, nested, writes_outputs) if settings.file.time_limit else None
    if writes_outputs:
        settings.outputs.mkdir(parents=True, exist_ok=True)

    # A worker raises a stored budget only if it is given --trials.
    extend = not settings.has_open_budget and (writes_outputs or options.trials is not None)
    budgets = [settings.first_budget(search) for search in plan.searches]
    registered = catalogue.register(database, plan.searches, budgets, extend, settings.remedies, options.from_study)

    all_workers = []
    for job, studies in zip(jobs, registered, strict=True):
        worker = Worker(database, job.search, studies, job.strategy, job.processes, options.cache, options.callbacks)
        worker.note_limits(settings.has_open_budget, settings.file.time_limit)
        nested_workers = _nested_workers(settings, database, job, worker)
        if limit:
            all_workers.append(VariantWorkers(worker, list(nested_workers)))
        else:
            _search_to_the_end(settings, worker, nested_workers, timeout)
            yield job.search.variant.name
    if limit:
        limit.take_turns(all_workers, timeout)
        yield from (workers.outer.search.variant.name for workers in all_workers if workers.outer.finished)


def _jobs(plan: Plan, nested: bool) -> list[_Job]:
    settings = plan.settings
    several_studies = nested or sum(len(search.study_names) for search in plan.searches) > 1
    jobs = []
    for search in plan.searches:
        processes = resources(search, settings.file.trials, settings.options.workers).workers
        nested_searches = plan.variants[search.variant.name].nested_searches() if nested else []
        jobs.append(_Job(search, nested_searches, _strategy(settings, search, several_studies), processes))
    return jobs


def _nested_workers(settings: Settings, database: Database, job: _Job, outer: Worker) -> Iterator[Worker]:
    """Each nested study is created when its worker is asked for, with the budget that the outer study has then."""
    options = settings.options
    for search in job.nested:
        (studies,) = catalogue.register(database, [search], [outer.stored_budget], True, settings.remedies)
        yield Worker(database, search, studies, job.strategy, job.processes, options.cache, options.callbacks)


def _search_to_the_end(settings: Settings, worker: Worker, nested_workers: Iterator[Worker], timeout: float) -> None:
    trials = settings.file.trials
    with closing(worker):
        if settings.has_open_budget:
            starts_with_portfolio = bool(settings.portfolio(worker.search))
            worker.work_while_improving(settings.first_budget(worker.search), trials, timeout, starts_with_portfolio)
        else:
            if worker.stored_budget < trials and worker.can_exceed_budget:
                budget = f"{worker.stored_budget:,} trials"
                warn(
                    f"The study's budget is {budget}, which is less than the study file's `trials`. This worker keeps "
                    "to the stored budget; to raise it, give --trials."
                )
            worker.work(settings.options.trials or worker.stored_budget, timeout)
        worker.finish()
    for nested in nested_workers:
        with closing(nested):
            nested.work(worker.slots_reached, timeout)
            nested.finish()


def _strategy(settings: Settings, search: VariantSearch, several_studies: bool) -> Strategy:
    file = settings.file
    options = settings.options
    if options.pruner and search.cv.data.on_dev:
        raise InputError(
            'With `validation = "dev"` a trial is a single fit, which a pruner cannot stop early. Leave the pruner out.'
        )
    top_trials = 0
    if file.race and search.cv.data.fold_count > 1:  # A large table may have a single fold, and so nothing to skip.
        top_trials = max(file.ensemble, SHORTEST_SHORTLIST) if file.blend else file.ensemble
    return Strategy(
        sampler=options.sampler if isinstance(options.sampler, BaseSampler) else file.sampler,
        pruner=options.pruner,
        top_trials=top_trials,
        enqueued=settings.enqueued(search),
        portfolio=search.variant.portfolio,
        avoids_repeats=bool(settings.defaults.get("avoids_repeated_trials")),
        copies_sampler=several_studies,
    )
