"""Claiming, scoring and recording the trials of one Optuna study."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from statistics import fmean
from typing import Any

from gramtune.console import ProgressBar, figure
from gramtune.processes import POLL_SECONDS, Event, Pool, describe
from gramtune.runtime.errors import GramtuneError, OutOfTime, is_machine_fault
from gramtune.runtime.labels import TuningTarget
from gramtune.search.attempt import Attempt
from gramtune.search.queue.callbacks import Callbacks
from gramtune.search.queue.groups import Grouping, GroupTask, TrialGroup, score_fold_of_group
from gramtune.search.queue.trial_queue import TrialQueue
from gramtune.search.storage.database import Database
from gramtune.search.storage.trials import StudyTrials
from gramtune.studyfile.space import Params
from gramtune.variants.evaluator import FoldScore, TrialEvaluator

_MOST_CLAIMED_AT_ONCE = 128
_SECONDS_PER_BATCH = 1
_FAILURES_THAT_STOP_A_STUDY = 5
_SECONDS_TO_HAND_BACK = 2
_SHARE_OF_TIME_FOR_A_GROUP = 0.1  # of the time left before a deadline, at which an unfinished group is lost

Task = Attempt | GroupTask


def check_time(deadline: float) -> None:
    """Raise `OutOfTime` if the deadline, a value of `time.monotonic`, has passed."""
    if time.monotonic() > deadline:
        raise OutOfTime("Stopped by the timeout before all trials had run.")


@dataclass
class WorkerLoop:
    """Claims, scores and records the trials of one Optuna study until all its slots have ended."""

    database: Database
    evaluator: TrialEvaluator[Any]
    target: TuningTarget
    queue: TrialQueue
    pool: Pool[Task]
    deadline: float
    waits: bool = True  # whether to wait for the slots that other workers hold
    callbacks: Callbacks | None = None
    grouping: Grouping | None = None  # None scores each trial by itself
    _claimed: deque[Task] = field(default_factory=deque)
    _latest_seconds: deque[float] = field(default_factory=lambda: deque(maxlen=8))
    _unrecorded: list[Attempt] = field(default_factory=list)
    _last_heartbeat: float = -math.inf
    _has_new_scores: bool = False

    def work(self) -> None:
        queue = self.queue
        trials = self.queue.trials
        failed_before = len(trials.failed)
        shown = -1  # how many trials had ended when the status was last written
        patience = self.database.patience
        try:
            with ProgressBar(queue.study.name, queue.budget, min(len(trials.ended), queue.budget)) as bar:
                while self._goes_on:
                    check_time(self.deadline)
                    self._work_a_little()
                    if self.pool.has_room and (not self._claimed or self._has_old_results):
                        self._record()
                    self._heartbeat_if_due()
                    self._call_back()
                    all_failed = len(trials.failed) == len(trials.ended)
                    if all_failed and len(trials.failed) - failed_before >= _FAILURES_THAT_STOP_A_STUDY:
                        raise none_finished_error(trials)
                    if shown != len(trials.ended):
                        shown = len(trials.ended)
                        status = _status(queue)
                    bar.update(min(shown, queue.budget), status)
        except BaseException as error:
            self.database.patience = _SECONDS_TO_HAND_BACK
            with suppress(Exception):  # A pruner that has just raised may well do so again.
                self._collect(0)
            with suppress(GramtuneError):  # If this fails, other workers free the slots after the grace period.
                self._record()
                queue.hand_back()
            if isinstance(error, OutOfTime):
                self._call_back()
            raise
        finally:
            self.pool.abandon()
            self.database.patience = patience

    @property
    def _goes_on(self) -> bool:
        if self.queue.is_stopped:  # As in Optuna, the trials that are running still finish.
            return self._holds_slots
        return not self.queue.done and (self.waits or self.queue.has_work or self._holds_slots)

    def _call_back(self) -> None:
        """Hand the callbacks each trial that this process has stored since the last call."""
        ended_ids = self.queue.writer.ended_ids
        if self.callbacks and ended_ids:
            while ended_ids:
                self.callbacks.call(ended_ids.pop(0))
            self.queue.is_stopped = self.callbacks.have_stopped_search
            self.database.read(self.queue.refresh)  # A callback may have enqueued a trial.
        ended_ids.clear()

    def _work_a_little(self) -> None:
        """Claim slots if none is waiting, start the next attempt, and collect what the processes have reported."""
        if self.pool.has_room and not self._claimed and self.queue.has_work:
            self._claimed += self._claim()
        if self.pool.has_room and self._claimed:
            self._start(self._claimed.popleft())
        is_over = self.queue.done and not self.queue.is_stopped
        can_go_on = self.pool.has_room and (self._claimed or self._unrecorded or self.queue.has_work or is_over)
        self._collect(0 if can_go_on else POLL_SECONDS)

    def _claim(self) -> Sequence[Task]:
        """Claim slots, and return the tasks that score them. Those that a race has ruled out need none."""
        if not self.grouping:
            attempts = self.queue.claim(self._claim_size)
            for attempt in attempts:
                if attempt.pruned:
                    attempt.ngrams = self.evaluator.ngram_count(attempt.params)
                    self._unrecorded.append(attempt)
            return [attempt for attempt in attempts if not attempt.pruned]
        largest_group = None
        if math.isfinite(self.deadline):
            seconds = _SHARE_OF_TIME_FOR_A_GROUP * (self.deadline - time.monotonic())
            largest_group = self._trials_within(seconds)
        return self.grouping.tasks(self.queue.claim(self._claim_size, self.grouping.group_of, largest_group))

    def _start(self, task: Task) -> None:
        if isinstance(task, GroupTask):
            trials = [attempt.params for attempt in task.group.attempts]
            self.pool.submit(task, score_fold_of_group, self.target, trials, task.fold)
            return
        task.started = datetime.now()
        if self.evaluator.cheap:  # Scoring the trial costs less than sending it to another process would.
            self._score_here(task)
        else:
            self._submit_next_folds(task)

    def _score_here(self, attempt: Attempt) -> None:
        while not self._end_if_done(attempt):
            try:
                for score in _fold_scores(self.evaluator, self.target, attempt.params, self._next_folds(attempt)):
                    self._add_fold(attempt, score)
            except Exception as error:
                # Neither error is the trial's fault. Compiled code can turn Ctrl-C into a `SystemError`.
                if isinstance(error, SystemError) or is_machine_fault(error):
                    raise
                attempt.failure = describe(error)

    def _collect(self, timeout: float) -> None:
        for task, event, value in self.pool.events(timeout):
            if event is Event.FAULTED:
                raise value
            if event is Event.DIED:
                self._lose(task)
            elif isinstance(task, GroupTask):
                if event is Event.YIELDED:
                    task.group.results[task.fold] = value
                else:
                    task.group.unended_folds -= 1
                    self._end_group_if_done(task.group)
            elif event is Event.YIELDED:
                self._add_fold(task, value)
            else:
                task.failure = value  # The value is None if the task returned, and describes the error if it raised.
                self._submit_next_folds(task)

    def _lose(self, task: Task) -> None:
        """Count a crash for each attempt of a task whose process has died, and drop its group's other folds."""
        slots = [attempt.slot for attempt in _attempts_of([task])]
        if isinstance(task, GroupTask):
            task.group.attempts = []
            self._claimed = deque(other for other in self._claimed if _attempts_of([other]))
        self.queue.crashed(*slots)
        self._last_heartbeat = -math.inf

    def _end_group_if_done(self, group: TrialGroup) -> None:
        """An attempt without all its scores runs again alone, so that one trial's error fails no other."""
        if group.unended_folds:
            return
        for place, attempt in enumerate(group.attempts):
            scores = group.fold_scores(place, self.evaluator.cv.data.fold_count)
            for score in scores:
                self._add_fold(attempt, score)
            # A trial's stored duration is its share of the group's.
            attempt.started = datetime.now() - timedelta(seconds=group.seconds / len(group.attempts))
            if scores:
                self._end_if_done(attempt)
            else:
                self._claimed.append(attempt)
        if group.seconds > _SECONDS_PER_BATCH:
            self._record()

    def _submit_next_folds(self, attempt: Attempt) -> None:
        if not self._end_if_done(attempt):
            self.pool.submit(attempt, _fold_scores, self.target, attempt.params, self._next_folds(attempt))

    def _next_folds(self, attempt: Attempt) -> range:
        """One fold at a time if the attempt may be pruned, and otherwise all of them."""
        first = len(attempt.fold_scores)
        return range(first, first + 1 if self.queue.planner.can_prune else self.evaluator.cv.data.fold_count)

    def _add_fold(self, attempt: Attempt, fold: FoldScore) -> None:
        attempt.fold_scores.append(fold.score)
        attempt.converged &= fold.converged
        self._has_new_scores = True

    def _end_if_done(self, attempt: Attempt) -> bool:
        """End the attempt if it has failed, has all its folds or should be pruned. Return whether it has ended."""
        if not attempt.failure and len(attempt.fold_scores) < self.evaluator.cv.data.fold_count:
            attempt.pruned = self.queue.planner.should_prune(attempt)
            if not attempt.pruned:
                return False
        attempt.ended = datetime.now()
        self._unrecorded.append(attempt)
        if not attempt.failure:
            attempt.ngrams = self.evaluator.ngram_count(attempt.params)
            self._latest_seconds.append((attempt.ended - attempt.started).total_seconds())
        return True

    @property
    def _claim_size(self) -> int:
        """How many slots to claim at once: a second's worth, or the database would hold short trials up."""
        if self.callbacks:  # A callback may stop the search after any trial.
            return 1
        return min(self._trials_within(_SECONDS_PER_BATCH), _MOST_CLAIMED_AT_ONCE)

    def _trials_within(self, seconds: float) -> int:
        """How many trials like the latest take so many seconds, but at least one."""
        if len(self._latest_seconds) < 2:  # Trials that all fail at once must not use up the budget.
            return 1
        return max(int(seconds / max(fmean(self._latest_seconds), 1e-6)), 1)

    @property
    def _holds_slots(self) -> bool:
        return bool(self._claimed or self._unrecorded or self.pool.tickets)

    @property
    def _has_old_results(self) -> bool:
        """Whether results have waited too long, as they do when a batch is far slower than the trials before it."""
        oldest = self._unrecorded[0].ended if self._unrecorded else None
        return bool(oldest and (datetime.now() - oldest).total_seconds() > 3 * _SECONDS_PER_BATCH)

    def _record(self) -> None:
        if self._unrecorded:
            self.queue.record(self._unrecorded)
            self._unrecorded.clear()

    def _heartbeat_if_due(self) -> None:
        """Send a heartbeat every grace/6 seconds, or every second while idle or a long trial has new scores."""
        silence = time.monotonic() - self._last_heartbeat
        is_idle = not self._claimed and self.pool.has_room and not self.queue.has_work
        is_wanted = is_idle or (self._has_new_scores and self._claim_size == 1)
        if silence > self.database.grace / 6 or (silence > 1 and is_wanted):
            running = list(self.pool.unfrozen_tickets())
            alive = []
            if running or self.pool.has_room:  # The trials that wait behind frozen processes are lost with them.
                alive = _attempts_of([*running, *self._claimed, *self._unrecorded])
            self.queue.heartbeat(alive)
            self._last_heartbeat = time.monotonic()
            self._has_new_scores = False


def none_finished_error(trials: StudyTrials) -> GramtuneError:
    name = trials.study.name
    if trials.pruned:
        return GramtuneError(f"The pruner let no trial of {name!r} finish. Run more trials with a milder pruner.")
    reason = trials.failed[min(trials.failed)]
    return GramtuneError(f"All {len(trials.failed)} trials of {name!r} so far have failed: {reason}")


def _status(queue: TrialQueue) -> str:
    trials = queue.trials
    budget = queue.budget
    best = min if queue.study.direction == "minimize" else max
    parts = [f"{min(len(trials.ended), budget):,} of {budget:,} trials"]
    if trials.pruned:
        parts.append(f"{len(trials.pruned):,} pruned")
    if trials.finished:
        parts.append(f"best {figure(best(trial.score for trial in trials.finished), 4)}")
    return ", ".join(parts)


def _attempts_of(tasks: Sequence[Task]) -> list[Attempt]:
    attempts = []
    for task in tasks:
        attempts += task.group.attempts if isinstance(task, GroupTask) else [task]
    return attempts


def _fold_scores(
    evaluator: TrialEvaluator[Any], target: TuningTarget, params: Params, folds: range
) -> Iterator[FoldScore]:
    for fold in folds:
        result = evaluator.fold_score(target, params, fold)
        if not math.isfinite(result.score):
            raise ArithmeticError(f"the score of fold {fold} is {result.score}")
        yield result
