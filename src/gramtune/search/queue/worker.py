"""The search: work on a variant's slots until this worker or others have ended them all."""

import math
import shutil
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gramtune.console import ProgressBar
from gramtune.processes import POLL_SECONDS, Event, Pool, one_thread
from gramtune.runtime.labels import TuningTarget
from gramtune.search.definition import VariantSearch, digest
from gramtune.search.queue.callbacks import Callback, Callbacks
from gramtune.search.queue.enqueueing import enqueue_once
from gramtune.search.queue.groups import Grouping
from gramtune.search.queue.loop import Task, WorkerLoop, check_time, none_finished_error
from gramtune.search.queue.trial_queue import TrialQueue
from gramtune.search.storage.catalogue import Studies, warn_of_foreign_trials
from gramtune.search.storage.database import Database
from gramtune.search.strategy.planner import Strategy
from gramtune.search.strategy.stopping import second_half_improved
from gramtune.variants.estimator import selector_of
from gramtune.variants.evaluator import TrialEvaluator

_MOST_RETRIES_OF_A_FOLD = 3


class Worker:
    """Runs the trials of one variant's Optuna studies, one study after the other.

    The evaluator and the pool of processes are started by the first call of `work`, and last until `close`.
    """

    def __init__(
        self,
        database: Database,
        search: VariantSearch,
        studies: Studies,
        strategy: Strategy,
        processes: int,
        cache: Path,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        for study in studies.values():
            enqueue_once(database, study, strategy.enqueued)
        self.search = search
        self._database = database
        self._processes = processes
        strategy = replace(strategy, select=selector_of(search.variant))
        self.queues = {target: TrialQueue(database, study, 0, strategy) for target, study in studies.items()}
        self._callbacks: dict[TuningTarget, Callbacks] = {}
        if callbacks:
            self._callbacks = {target: Callbacks(database, study, callbacks) for target, study in studies.items()}
        self._folder = cache / digest([search.name, search.variant.name, search.definition])
        self._running: tuple[TrialEvaluator[Any], Pool[Task]] | None = None

    def close(self) -> None:
        if self._running:
            self._running[1].close()
        self._running = None

    @property
    def stored_budget(self) -> int:
        return max(queue.study.budget for queue in self.queues.values())

    @property
    def slots_reached(self) -> int:
        """How many slots the search has run. An enqueued trial may have raised the budget, or a callback stopped it."""
        return max(len(queue.trials.ended) if queue.is_stopped else queue.budget for queue in self.queues.values())

    @property
    def is_stopped(self) -> bool:
        """Whether callbacks have stopped all of the variant's studies."""
        return all(queue.is_stopped for queue in self.queues.values())

    @property
    def can_exceed_budget(self) -> bool:
        """Whether the sampler has more settings to try than the stored budget allows."""
        return any(queue.planner.most_slots > queue.study.budget for queue in self.queues.values())

    @property
    def finished(self) -> int:
        return min(len(queue.trials.finished) for queue in self.queues.values())

    def work(self, slots: int, deadline: float = math.inf, grows: bool = False, waits: bool = True) -> None:
        """Return when so many slots of each study have ended, or raise `OutOfTime`.

        Args:
            grows: whether to raise a stored budget that is lower, or to keep to it.
            waits: False returns as soon as other workers hold all the slots that are left.
        """
        for queue in self.queues.values():
            queue.allow(slots if grows else min(slots, queue.study.budget))
        if all(queue.done for queue in self.queues.values()):
            return
        check_time(deadline)
        if not self._running:
            evaluator = self.search.evaluator(self._folder)
            self._running = evaluator, Pool[Task](evaluator, self._processes)
        evaluator, pool = self._running
        with one_thread():
            started = time.monotonic()
            queues = self.queues.values()
            upcoming = (params for queue in queues for params in queue.planner.upcoming(queue.unended()))
            evaluator.plan(upcoming, self._processes)
            seconds = time.monotonic() - started
            if evaluator.cheap:
                seconds += _prepare_folds(evaluator, self._processes, deadline)
            for queue in queues:
                queue.note(partial(_notes_on_start, queue, seconds))
                seconds = 0  # The studies share one preparation.
            for target, queue in self.queues.items():
                callbacks = self._callbacks.get(target)
                # A callback may stop the search after any trial, so the trials must then run one by one.
                grouping = None if callbacks else _grouping(evaluator, queue)
                WorkerLoop(self._database, evaluator, target, queue, pool, deadline, waits, callbacks, grouping).work()

    def work_while_improving(self, first: int, most: int, deadline: float, starts_with_portfolio: bool) -> None:
        """Spend the first or the stored budget, and keep doubling it for as long as its second half beats its first."""
        slots = max(first, self.stored_budget)
        self.work(slots, deadline, grows=True)
        while slots < most:
            is_portfolio = starts_with_portfolio and slots == first
            if is_portfolio and self.search.cv.data.skipped_folds:
                break  # On a large table, further trials took most of a run and gained at most 0.003 out of fold.
            going_on = [queue for queue in self.queues.values() if not queue.is_stopped]
            if not any(second_half_improved(queue.trials, slots, is_portfolio) for queue in going_on):
                break
            slots = min(2 * slots, most)
            self.work(slots, deadline, grows=True)
        for queue in self.queues.values():
            if slots < most and not queue.is_stopped:
                queue.note(partial(dict, settled_at=queue.budget))

    def note_limits(self, has_open_budget: bool, time_limit: float | None) -> None:
        """Store whether the user has set the budget, and any time limit, which the report's advice refers to."""
        for queue in self.queues.values():
            queue.note(partial(dict, open_budget=has_open_budget or None, time_limit=time_limit))

    def finish(self, may_have_failed: bool = False) -> None:
        """End a search that was not interrupted, and delete its evaluator's folder. Raises if all trials failed.

        The out-of-fold outputs that a blend needs are in another folder of the cache, and stay.
        """
        self.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        for queue in self.queues.values():
            if len(queue.trials.ended) >= queue.planner.most_slots:  # The rest of the budget cannot be spent.
                queue.note(partial(dict, budget=len(queue.trials.ended), tried_all=True))
            warn_of_foreign_trials(queue.trials)
            if queue.trials.ended and not (queue.trials.finished or may_have_failed):
                raise none_finished_error(queue.trials)


def _notes_on_start(queue: TrialQueue, seconds: float) -> dict[str, Any]:
    """The time that the search has spent outside its trials, with these `seconds` added, and whether it is raced."""
    total = queue.study.attributes.get("preparation_seconds", 0) + seconds
    notes: dict[str, Any] = {"preparation_seconds": round(total, 1)}
    if queue.planner.races:
        notes["raced"] = True
    return notes


def _grouping(evaluator: TrialEvaluator[Any], queue: TrialQueue) -> Grouping | None:
    """The queue's groups, unless a trial must wait for another's score or single trials are faster."""
    if not (evaluator.path_parameters and queue.planner.can_batch):
        return None
    grouping = Grouping(evaluator, queue.planner.planned, queue.budget)
    return grouping if grouping.pays else None


def _prepare_folds(evaluator: TrialEvaluator[Any], processes: int, deadline: float) -> float:
    """Divide the folds among the processes of all workers that share the cache. Return the seconds that ours spent."""
    progress = dict.fromkeys(range(evaluator.cv.data.fold_count), 0.0)
    queue = deque((fold, 0) for fold in progress)
    seconds = 0.0
    with Pool[tuple[int, int]](evaluator, processes) as pool, ProgressBar("Preparing folds", len(progress)) as bar:
        while queue or pool.tickets:
            check_time(deadline)
            while queue and pool.has_room:
                fold, tries = queue.popleft()
                pool.submit((fold, tries), _prepare_fold, fold, tries)
            busy = len(pool.tickets)
            started = time.monotonic()
            for (fold, tries), event, share in pool.events(POLL_SECONDS):
                if event is Event.YIELDED:
                    progress[fold] = min(progress[fold] + share, 1)
                elif event is not Event.RETURNED and tries < _MOST_RETRIES_OF_A_FOLD:
                    # A fold that keeps failing is left unprepared, so that its trials record the error.
                    queue.append((fold, tries + 1))
            seconds += busy * (time.monotonic() - started)
            bar.update(sum(progress.values()))
    return seconds


def _prepare_fold(evaluator: TrialEvaluator[Any], fold: int, tries: int) -> Iterator[float]:
    """Prepare a fold under its lock, so that two workers do not both do it.

    The first try gives up at once if the lock is taken, and later tries wait longer each time. The last one assumes
    that the lock's holder is frozen, and goes ahead without the lock.
    """
    assert evaluator.folder
    lock = FileLock(evaluator.folder / f"{fold}.lock")
    try:
        lock.acquire(timeout=10 * tries)
    except Timeout:
        if tries < _MOST_RETRIES_OF_A_FOLD:
            raise
    except OSError:  # What this process computed could not be stored either, so the parent will do the work.
        return
    try:
        yield from evaluator.prepare(fold)
    finally:
        lock.release()
