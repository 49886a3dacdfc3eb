"""The search: work on a job's slots until every one has ended, here or elsewhere."""

import math
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from threadpoolctl import threadpool_limits

from gramtune.console import Meter
from gramtune.errors import GramtuneError
from gramtune.metrics import MINIMISED
from gramtune.search.catalogue import Job
from gramtune.search.database import Database
from gramtune.search.definition import digest
from gramtune.search.ledger import Attempt, Ledger
from gramtune.search.limits import Limits
from gramtune.search.pool import POLL_SECONDS, Event, Pool, describe
from gramtune.search.preparation import prepare_folds
from gramtune.search.queries import StoredStudy
from gramtune.studyfile.space import Params
from gramtune.variants.contract import FoldScore, Scorer
from gramtune.variants.tasks.base import Head

_QUICK_TRIALS_A_TRANSACTION = 32
_FAILURES_THAT_STOP_A_STUDY = 5
_PARTING_SECONDS = 2


def search(database: Database, job: Job, studies: Mapping[Head, StoredStudy], limits: Limits) -> None:
    ledgers = {
        head: Ledger(database, study, min(study.budget, limits.slots or study.budget))
        for head, study in studies.items()
    }
    folder = limits.cache / digest([job.name, job.variant.name, job.definition])
    if not all(ledger.done for ledger in ledgers.values()):
        scorer = job.variant.scorer_type(job.variant, job.problem, folder)
        # One thread a process: more would fight over the cores, and could round differently from run to run.
        with threadpool_limits(1):
            upcoming = {
                slot: ledger for ledger in ledgers.values() for slot in range(ledger.goal) if slot not in ledger.ended
            }
            started = time.monotonic()
            scorer.plan([ledger.params(slot) for slot, ledger in upcoming.items()])
            seconds = time.monotonic() - started + (prepare_folds(scorer, limits) if scorer.quick else 0)
            next(iter(ledgers.values())).add_preparation(seconds)
            with Pool[Attempt](scorer, limits.workers) as pool:
                for head, ledger in ledgers.items():
                    _Shift(database, scorer, head, ledger, pool, limits).work()
    shutil.rmtree(folder, ignore_errors=True)
    for ledger in ledgers.values():
        if not ledger.scores:
            raise _hopeless(ledger)


@dataclass
class _Shift:
    """This worker's time on one study."""

    database: Database
    scorer: Scorer
    head: Head
    ledger: Ledger
    pool: Pool[Attempt]
    limits: Limits
    _unrecorded: list[Attempt] = field(default_factory=list)
    _tended: float = -math.inf
    _news: bool = False

    def work(self) -> None:
        ledger, ended_before = self.ledger, len(self.ledger.ended)
        best = min if self.scorer.problem.metric in MINIMISED else max
        try:
            with Meter(ledger.study.name, ledger.goal, ended_before) as meter:
                while not ledger.done:
                    self.limits.check_time()
                    self._tend()
                    if self.scorer.quick:
                        self._score_here()
                    else:
                        self._score_in_pool()
                    self._record()
                    if not ledger.scores and len(ledger.ended) - ended_before >= _FAILURES_THAT_STOP_A_STUDY:
                        raise _hopeless(ledger)
                    score = f", best {best(ledger.scores):.4f}" if ledger.scores else ""
                    meter.update(len(ledger.ended), f"{len(ledger.ended):,} of {ledger.goal:,} trials{score}")
        except BaseException:
            self.database.patience = _PARTING_SECONDS
            with suppress(GramtuneError):  # the heartbeats will then free the slots
                self._collect(0)
                self._record()
                ledger.hand_back()
            raise
        finally:
            self.pool.abandon()

    def _score_here(self) -> None:
        """A quick trial costs less than its claim would, so it is simply run and offered."""
        slots = list(islice(self.ledger.free(), _QUICK_TRIALS_A_TRANSACTION))
        for slot in slots:
            self.limits.check_time()
            attempt = Attempt(slot, self.ledger.params(slot))
            try:
                for score in _fold_scores(self.scorer, self.head, attempt.params):
                    self._note(attempt, score)
            except SystemError:  # how Ctrl-C can surface from compiled code
                raise
            except Exception as error:
                attempt.failure = describe(error)
            self._end(attempt)
        time.sleep(0 if slots else POLL_SECONDS)

    def _score_in_pool(self) -> None:
        while self.pool.has_room and any(True for _ in self.ledger.free()) and (attempt := self.ledger.claim()):
            self.pool.submit(attempt, _fold_scores, self.head, attempt.params)
        self._collect(POLL_SECONDS)

    def _collect(self, timeout: float) -> None:
        for attempt, event, value in self.pool.events(timeout):
            if event is Event.YIELDED:
                self._note(attempt, value)
            elif event is Event.DIED:
                self.ledger.crashed(attempt.slot)
                self._tended = -math.inf
            else:
                attempt.failure = value
                self._end(attempt)

    def _note(self, attempt: Attempt, fold: FoldScore) -> None:
        attempt.fold_scores.append(fold.score)
        attempt.converged &= fold.converged
        self._news = True

    def _end(self, attempt: Attempt) -> None:
        attempt.ended = datetime.now()
        self._unrecorded.append(attempt)

    def _record(self) -> None:
        if self._unrecorded:
            self.ledger.record(self._unrecorded)
            self._unrecorded.clear()

    def _tend(self) -> None:
        """Beat six times in a grace period; and each second while there is news to show, or nothing else to do."""
        interval = self.database.grace / 6
        if time.monotonic() - self._tended > (min(interval, 1) if self._news or self.pool.has_room else interval):
            self.ledger.tend(list(self.pool.moving()))
            self._tended, self._news = time.monotonic(), False


def _hopeless(ledger: Ledger) -> GramtuneError:
    reason = ledger.ended[min(ledger.ended)]
    return GramtuneError(f"All {len(ledger.ended)} trials of {ledger.study.name!r} so far have failed: {reason}")


def _fold_scores(scorer: Scorer, head: Head, params: Params) -> Iterator[FoldScore]:
    for fold, result in enumerate(scorer.fold_scores(head, params)):
        if not math.isfinite(result.score):
            raise ArithmeticError(f"the score of fold {fold} is {result.score}")
        yield result
