"""The search: work on a job's slots until this worker or others have ended them all."""

import math
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from threadpoolctl import threadpool_limits

from gramtune.console import ProgressBar
from gramtune.errors import GramtuneError
from gramtune.processes import POLL_SECONDS, Event, Pool, describe
from gramtune.search.database import Database
from gramtune.search.definition import digest
from gramtune.search.job import Job
from gramtune.search.limits import Limits
from gramtune.search.preparation import prepare_folds
from gramtune.search.queries import StoredStudy
from gramtune.search.trial_queue import Attempt, TrialQueue
from gramtune.studyfile.space import Params
from gramtune.tasks.base import TuningTarget
from gramtune.variants.evaluator import FoldScore, TrialEvaluator

_CHEAP_TRIALS_PER_TRANSACTION = 32
_FAILURES_THAT_STOP_A_STUDY = 5
_SECONDS_TO_HAND_BACK = 2


def search(database: Database, job: Job, studies: Mapping[TuningTarget, StoredStudy], limits: Limits) -> None:
    queues = {
        target: TrialQueue(database, study, min(study.budget, limits.slots or study.budget))
        for target, study in studies.items()
    }
    folder = limits.cache / digest([job.name, job.variant.name, job.definition])
    if not all(queue.done for queue in queues.values()):
        evaluator = job.variant.evaluator(job.problem, folder)
        # One thread a process: more would fight over the cores, and could round differently from run to run.
        with threadpool_limits(1):
            upcoming = {
                slot: queue for queue in queues.values() for slot in range(queue.budget) if slot not in queue.ended
            }
            started = time.monotonic()
            evaluator.plan([queue.params(slot) for slot, queue in upcoming.items()])
            seconds = time.monotonic() - started + (prepare_folds(evaluator, limits) if evaluator.cheap else 0)
            next(iter(queues.values())).add_preparation(seconds)
            with Pool[Attempt](evaluator, limits.workers) as pool:
                for target, queue in queues.items():
                    WorkerLoop(database, evaluator, target, queue, pool, limits).work()
    shutil.rmtree(folder, ignore_errors=True)
    for queue in queues.values():
        if not queue.scores:
            raise _all_failed_error(queue)


@dataclass
class WorkerLoop:
    """Claims, scores and records the trials of one Optuna study until all its slots have ended."""

    database: Database
    evaluator: TrialEvaluator
    target: TuningTarget
    queue: TrialQueue
    pool: Pool[Attempt]
    limits: Limits
    _unrecorded: list[Attempt] = field(default_factory=list)
    _last_heartbeat: float = -math.inf
    _has_new_scores: bool = False

    def work(self) -> None:
        queue, ended_before = self.queue, len(self.queue.ended)
        best = min if self.queue.study.direction == "minimize" else max
        try:
            with ProgressBar(queue.study.name, queue.budget, ended_before) as bar:
                while not queue.done:
                    self.limits.check_time()
                    self._heartbeat_if_due()
                    if self.evaluator.cheap:
                        self._score_in_this_process()
                    else:
                        self._score_in_pool()
                    self._record()
                    if not queue.scores and len(queue.ended) - ended_before >= _FAILURES_THAT_STOP_A_STUDY:
                        raise _all_failed_error(queue)
                    score = f", best {best(queue.scores):.4f}" if queue.scores else ""
                    bar.update(len(queue.ended), f"{len(queue.ended):,} of {queue.budget:,} trials{score}")
        except BaseException:
            self.database.patience = _SECONDS_TO_HAND_BACK
            with suppress(GramtuneError):  # If this fails, other workers free the slots after the grace period.
                self._collect(0)
                self._record()
                queue.hand_back()
            raise
        finally:
            self.pool.abandon()

    def _score_in_this_process(self) -> None:
        """A cheap trial costs less than claiming its slot would, so it is run first and then stored as finished."""
        slots = list(islice(self.queue.free(), _CHEAP_TRIALS_PER_TRANSACTION))
        for slot in slots:
            self.limits.check_time()
            attempt = Attempt(slot, self.queue.params(slot))
            try:
                for score in _fold_scores(self.evaluator, self.target, attempt.params):
                    self._add_fold(attempt, score)
            except SystemError:  # Compiled code can turn Ctrl-C into this error.
                raise
            except Exception as error:
                attempt.failure = describe(error)
            self._end(attempt)
        time.sleep(0 if slots else POLL_SECONDS)

    def _score_in_pool(self) -> None:
        while self.pool.has_room and any(True for _ in self.queue.free()) and (attempt := self.queue.claim()):
            self.pool.submit(attempt, _fold_scores, self.target, attempt.params)
        self._collect(POLL_SECONDS)

    def _collect(self, timeout: float) -> None:
        for attempt, event, value in self.pool.events(timeout):
            if event is Event.YIELDED:
                self._add_fold(attempt, value)
            elif event is Event.DIED:
                self.queue.crashed(attempt.slot)
                self._last_heartbeat = -math.inf
            else:
                attempt.failure = value
                self._end(attempt)

    def _add_fold(self, attempt: Attempt, fold: FoldScore) -> None:
        attempt.fold_scores.append(fold.score)
        attempt.converged &= fold.converged
        self._has_new_scores = True

    def _end(self, attempt: Attempt) -> None:
        attempt.ended = datetime.now()
        self._unrecorded.append(attempt)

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


def _all_failed_error(queue: TrialQueue) -> GramtuneError:
    reason = queue.ended[min(queue.ended)]
    return GramtuneError(f"All {len(queue.ended)} trials of {queue.study.name!r} so far have failed: {reason}")


def _fold_scores(evaluator: TrialEvaluator, target: TuningTarget, params: Params) -> Iterator[FoldScore]:
    for fold, result in enumerate(evaluator.fold_scores(target, params)):
        if not math.isfinite(result.score):
            raise ArithmeticError(f"the score of fold {fold} is {result.score}")
        yield result
