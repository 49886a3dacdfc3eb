"""Dividing the folds of a quick scorer among a worker's processes, and among all workers that share its cache."""

import time
from collections import deque
from collections.abc import Iterator

from filelock import FileLock, Timeout

from gramtune.console import Meter
from gramtune.search.limits import Limits
from gramtune.search.pool import POLL_SECONDS, Event, Pool
from gramtune.variants.contract import Scorer

_MOST_RETRIES = 3


def prepare_folds(scorer: Scorer, limits: Limits) -> float:
    """Return the seconds that it took, summed over the processes."""
    progress = dict.fromkeys(range(scorer.problem.fold_count), 0.0)
    queue = deque((fold, 0) for fold in progress)
    seconds = 0.0
    with Pool[tuple[int, int]](scorer, limits.workers) as pool, Meter("Preparing folds", len(progress)) as meter:
        while queue or pool.tickets:
            limits.check_time()
            while queue and pool.has_room:
                fold, tries = ticket = queue.popleft()
                pool.submit(ticket, _prepare_fold, fold, tries)
            busy, started = len(pool.tickets), time.monotonic()
            for (fold, tries), event, share in pool.events(POLL_SECONDS):
                if event is Event.YIELDED:
                    progress[fold] = min(progress[fold] + share, 1)
                elif event is not Event.RETURNED and tries < _MOST_RETRIES:  # after that, the trials meet the error
                    queue.append((fold, tries + 1))
            seconds += busy * (time.monotonic() - started)
            meter.update(sum(progress.values()))
    return seconds


def _prepare_fold(scorer: Scorer, fold: int, tries: int) -> Iterator[float]:
    """Pass over a fold that another worker is on; later wait for it; in the end take that worker for frozen."""
    assert scorer.folder
    lock = FileLock(scorer.folder / f"{fold}.lock")
    try:
        lock.acquire(timeout=10 * tries)
    except Timeout:
        if tries < _MOST_RETRIES:
            raise
    try:
        yield from scorer.prepare(fold)
    finally:
        lock.release()
