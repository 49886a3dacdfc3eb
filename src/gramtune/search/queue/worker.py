"""The search: work on a variant's slots until this worker or others have ended them all."""

import math
import shutil
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits

from gramtune.console import ProgressBar, figure
from gramtune.errors import GramtuneError, OutOfTime, is_machine_fault
from gramtune.processes import POLL_SECONDS, Event, Pool, describe
from gramtune.search.attempt import Attempt
from gramtune.search.definition import VariantSearch, digest
from gramtune.search.queue.enqueueing import enqueue_once
from gramtune.search.queue.trial_queue import TrialQueue
from gramtune.search.storage.catalogue import Studies, warn_of_foreign_trials
from gramtune.search.storage.database import Database
from gramtune.search.storage.trials import StudyTrials
from gramtune.search.strategy.planner import Strategy
from gramtune.studyfile.space import Params
from gramtune.tasks.base import TuningTarget
from gramtune.variants.evaluator import FoldScore, TrialEvaluator

_CHEAP_TRIALS_PER_BATCH = 128
_SECONDS_PER_BATCH = 1
_FAILURES_THAT_STOP_A_STUDY = 5
_SECONDS_TO_HAND_BACK = 2
_MOST_RETRIES_OF_A_FOLD = 3
_Evaluator = TrialEvaluator[Any]


@dataclass(frozen=True)
class Limits:
    """What one worker may use. `slots` caps the stored budget, and `deadline` is a value of `time.monotonic`."""

    workers: int
    cache: Path
    slots: int | None = None
    deadline: float = math.inf

    def check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime("Stopped by the timeout before the budget was spent.")


def run_search(database: Database, search: VariantSearch, studies: Studies, limits: Limits, strategy: Strategy) -> None:
    for study in studies.values():
        enqueue_once(database, study, strategy.enqueued)
    queues = {
        target: TrialQueue(database, study, min(study.budget, limits.slots or study.budget), strategy)
        for target, study in studies.items()
    }
    folder = limits.cache / digest([search.name, search.variant.name, search.definition])
    if not all(queue.done for queue in queues.values()):
        evaluator = search.variant.evaluator(search.cv, folder)
        # One thread a process: more would fight over the cores, and could round differently from run to run.
        with threadpool_limits(1):
            started = time.monotonic()
            evaluator.plan([params for queue in queues.values() for params in queue.planner.upcoming(queue.unended())])
            seconds = time.monotonic() - started
            if evaluator.cheap:
                seconds += _prepare_folds(evaluator, limits)
            for queue in queues.values():
                queue.record_start(seconds)
                seconds = 0  # The studies share one preparation.
            with Pool[Attempt](evaluator, limits.workers) as pool:
                for target, queue in queues.items():
                    WorkerLoop(database, evaluator, target, queue, pool, limits).work()
    shutil.rmtree(folder, ignore_errors=True)
    for queue in queues.values():
        warn_of_foreign_trials(queue.trials)
        if not queue.trials.finished:
            raise _none_finished_error(queue.trials)


def _prepare_folds(evaluator: _Evaluator, limits: Limits) -> float:
    """Divide the folds among the processes of all workers that share the cache. Return the seconds that ours spent."""
    progress = dict.fromkeys(range(evaluator.cv.data.fold_count), 0.0)
    queue = deque((fold, 0) for fold in progress)
    seconds = 0.0
    with Pool[tuple[int, int]](evaluator, limits.workers) as pool, ProgressBar("Preparing folds", len(progress)) as bar:
        while queue or pool.tickets:
            limits.check_time()
            while queue and pool.has_room:
                fold, tries = ticket = queue.popleft()
                pool.submit(ticket, _prepare_fold, fold, tries)
            busy, started = len(pool.tickets), time.monotonic()
            for (fold, tries), event, share in pool.events(POLL_SECONDS):
                if event is Event.YIELDED:
                    progress[fold] = min(progress[fold] + share, 1)
                elif event is not Event.RETURNED and tries < _MOST_RETRIES_OF_A_FOLD:
                    # A fold that keeps failing is left unprepared, so that its trials record the error.
                    queue.append((fold, tries + 1))
            seconds += busy * (time.monotonic() - started)
            bar.update(sum(progress.values()))
    return seconds


def _prepare_fold(evaluator: _Evaluator, fold: int, tries: int) -> Iterator[float]:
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


@dataclass
class WorkerLoop:
    """Claims, scores and records the trials of one Optuna study until all its slots have ended."""

    database: Database
    evaluator: _Evaluator
    target: TuningTarget
    queue: TrialQueue
    pool: Pool[Attempt]
    limits: Limits
    _unrecorded: list[Attempt] = field(default_factory=list)
    _last_heartbeat: float = -math.inf
    _has_new_scores: bool = False

    def work(self) -> None:
        queue, trials = self.queue, self.queue.trials
        failed_before = len(trials.failed)
        try:
            with ProgressBar(queue.study.name, queue.budget, min(len(trials.ended), queue.budget)) as bar:
                while not queue.done:
                    self.limits.check_time()
                    self._heartbeat_if_due()
                    if self.evaluator.cheap:
                        self._score_in_this_process()
                    else:
                        self._score_in_pool()
                    self._record()
                    all_failed = len(trials.failed) == len(trials.ended)
                    if all_failed and len(trials.failed) - failed_before >= _FAILURES_THAT_STOP_A_STUDY:
                        raise _none_finished_error(trials)
                    bar.update(min(len(trials.ended), queue.budget), self._status())
        except BaseException:
            self.database.patience = _SECONDS_TO_HAND_BACK
            with suppress(Exception):  # A pruner that has just raised may well do so again.
                self._collect(0)
            with suppress(GramtuneError):  # If this fails, other workers free the slots after the grace period.
                self._record()
                queue.hand_back()
            raise
        finally:
            self.pool.abandon()

    def _status(self) -> str:
        trials, budget = self.queue.trials, self.queue.budget
        best = min if self.queue.study.direction == "minimize" else max
        parts = [f"{min(len(trials.ended), budget):,} of {budget:,} trials"]
        if trials.pruned:
            parts.append(f"{len(trials.pruned):,} pruned")
        if trials.finished:
            parts.append(f"best {figure(best(trial.score for trial in trials.finished), 4)}")
        return ", ".join(parts)

    def _score_in_this_process(self) -> None:
        """A cheap trial costs less than claiming its slot would, so where it can, it runs first and is stored after."""
        queue, started = self.queue, time.monotonic()
        if queue.planner.can_batch and not queue.has_waiting_trials:
            # A race learns its top trials from stored trials, so the first batches are small.
            most = max(len(queue.trials.ended) // 4, 1) if queue.planner.can_prune else _CHEAP_TRIALS_PER_BATCH
            attempts = queue.unclaimed_attempts(min(most, _CHEAP_TRIALS_PER_BATCH))
        elif queue.has_work and (claimed := queue.claim()):
            attempts = [claimed]
        else:
            attempts = []
        for attempt in attempts:
            self.limits.check_time()
            self._score(attempt)
            if time.monotonic() - started > _SECONDS_PER_BATCH:
                break
        if not (attempts or queue.has_work or queue.done):
            time.sleep(POLL_SECONDS)

    def _score(self, attempt: Attempt) -> None:
        attempt.started = datetime.now()
        while not self._ends(attempt):
            try:
                for score in _fold_scores(self.evaluator, self.target, attempt.params, self._next_folds(attempt)):
                    self._add_fold(attempt, score)
            except Exception as error:
                # Neither is the trial's doing: compiled code can turn Ctrl-C into a `SystemError`.
                if isinstance(error, SystemError) or is_machine_fault(error):
                    raise
                attempt.failure = describe(error)

    def _score_in_pool(self) -> None:
        if self.pool.has_room and self.queue.has_work and (attempt := self.queue.claim()):
            self._go_on(attempt)
        can_start_more = self.pool.has_room and self.queue.has_work
        self._collect(0 if can_start_more or self._unrecorded else POLL_SECONDS)

    def _collect(self, timeout: float) -> None:
        for attempt, event, value in self.pool.events(timeout):
            if event is Event.YIELDED:
                self._add_fold(attempt, value)
            elif event is Event.FAULTED:
                raise value
            elif event is Event.DIED:
                self.queue.crashed(attempt.slot)
                self._last_heartbeat = -math.inf
            else:
                attempt.failure = value
                self._go_on(attempt)

    def _go_on(self, attempt: Attempt) -> None:
        if not self._ends(attempt):
            self.pool.submit(attempt, _fold_scores, self.target, attempt.params, self._next_folds(attempt))

    def _next_folds(self, attempt: Attempt) -> range:
        """One fold at a time if the attempt may be pruned, and otherwise all of them."""
        first = len(attempt.fold_scores)
        return range(first, first + 1 if self.queue.planner.can_prune else self.evaluator.cv.data.fold_count)

    def _add_fold(self, attempt: Attempt, fold: FoldScore) -> None:
        attempt.fold_scores.append(fold.score)
        attempt.converged &= fold.converged
        self._has_new_scores = True

    def _ends(self, attempt: Attempt) -> bool:
        """End the attempt if it has failed, has all its folds or should be pruned."""
        if not attempt.failure and len(attempt.fold_scores) < self.evaluator.cv.data.fold_count:
            attempt.pruned = self.queue.planner.should_prune(attempt)
            if not attempt.pruned:
                return False
        attempt.ended = datetime.now()
        self._unrecorded.append(attempt)
        return True

    def _record(self) -> None:
        if self._unrecorded:
            self.queue.record(self._unrecorded)
            self._unrecorded.clear()

    def _heartbeat_if_due(self) -> None:
        """Send a heartbeat every grace/6 seconds, or every second while there are new fold scores or idle workers."""
        interval = self.database.grace / 6
        if self._has_new_scores or self.pool.has_room:
            interval = min(interval, 1)
        if time.monotonic() - self._last_heartbeat > interval:
            self.queue.heartbeat(list(self.pool.unfrozen_tickets()))
            self._last_heartbeat, self._has_new_scores = time.monotonic(), False


def _none_finished_error(trials: StudyTrials) -> GramtuneError:
    name = trials.study.name
    if trials.pruned:
        return GramtuneError(f"The pruner let no trial of {name!r} finish. Run more trials with a milder one.")
    reason = trials.failed[min(trials.failed)]
    return GramtuneError(f"All {len(trials.failed)} trials of {name!r} so far have failed: {reason}")


def _fold_scores(evaluator: _Evaluator, target: TuningTarget, params: Params, folds: range) -> Iterator[FoldScore]:
    for fold in folds:
        result = evaluator.fold_score(target, params, fold)
        if not math.isfinite(result.score):
            raise ArithmeticError(f"the score of fold {fold} is {result.score}")
        yield result
