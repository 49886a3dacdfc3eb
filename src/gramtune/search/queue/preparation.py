"""Preparing the folds for cheap trials, divided among a worker's processes and all workers that share its cache."""

import time
from collections import deque
from collections.abc import Iterator

from filelock import FileLock, Timeout

from gramtune.console import ProgressBar
from gramtune.processes import POLL_SECONDS, Event, Pool
from gramtune.search.queue.limits import Limits
from gramtune.variants.evaluator import TrialEvaluator

_MOST_RETRIES = 3


def prepare_folds(evaluator: TrialEvaluator, limits: Limits) -> float:
    """Return the seconds that it took, summed over the processes."""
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
                elif event is not Event.RETURNED and tries < _MOST_RETRIES:
                    # A fold that keeps failing is left unprepared, so that its trials record the error.
                    queue.append((fold, tries + 1))
            seconds += busy * (time.monotonic() - started)
            bar.update(sum(progress.values()))
    return seconds


def _prepare_fold(evaluator: TrialEvaluator, fold: int, tries: int) -> Iterator[float]:
    """Prepare a fold under its lock, so that two workers do not both do it.

    The first try gives up at once if the lock is taken, and later tries wait longer each time. The last one assumes
    that the lock's holder is frozen, and goes ahead without the lock.
    """
    assert evaluator.folder
    lock = FileLock(evaluator.folder / f"{fold}.lock")
    try:
        lock.acquire(timeout=10 * tries)
    except Timeout:
        if tries < _MOST_RETRIES:
            raise
    except OSError:  # What this process computed could not be stored either, so the parent will do the work.
        return
    try:
        yield from evaluator.prepare(fold)
    finally:
        lock.release()
