"""`time_limit`: the variants search in turns, until just the time for the model and its report is left."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from statistics import median
from typing import NamedTuple

from gramtune.console import duration
from gramtune.machine import cores, memory_limit
from gramtune.plan.settings import Settings
from gramtune.runtime.errors import InputError, OutOfTime
from gramtune.search.definition import VariantSearch
from gramtune.search.queue.loop import check_time
from gramtune.search.queue.worker import Worker
from gramtune.study.forecast import forecast, measure
from gramtune.study.probe import Timing
from gramtune.study.resources import resources

_MOST_TRIALS = 4000  # if the user has named no number
_ALLOWED_OVERRUN = 0.1  # as a share of the limit
_MARGIN = 1.15  # on the forecast of what follows the search
_PROBE_SECONDS = 0.4  # for each variant
_FIRST_TURN = 4
_GROWTH_OF_TURNS = 1.5
_NESTED_MODEL_SHARE = 0.7  # the time of each nested fold's model, as a share of the final model's


class VariantWorkers(NamedTuple):
    """The workers of one variant's search and of its nested searches."""

    outer: Worker
    nested: Sequence[Worker]


class TimeLimit:
    """Ends a command's search in time.

    Its constructor raises an `InputError` if the limit is too short for one trial of each variant, and a model.
    """

    def __init__(
        self, settings: Settings, searches: Sequence[VariantSearch], nested: bool, writes_outputs: bool
    ) -> None:
        assert settings.file.time_limit
        self._settings = settings
        self._searches = searches
        self._limit = settings.file.time_limit
        self._nested_folds = searches[0].cv.data.fold_count if nested else 0
        self._models = 1 + _NESTED_MODEL_SHARE * self._nested_folds if writes_outputs else 0
        self._timings = measure(settings, searches, slots=1, seconds=_PROBE_SECONDS)
        self._refuse_if_too_short()

    def take_turns(self, variants: Sequence[VariantWorkers], timeout: float) -> None:
        """Let all workers search up to the same, growing number of slots. `timeout` is the moment of --timeout."""
        settings = self._settings
        workers = _in_turn(variants)
        needs = [resources(worker.search, settings.file.trials, settings.options.workers) for worker in workers]
        all_fit_in_memory = sum(need.memory for need in needs) < memory_limit()
        most_slots = _MOST_TRIALS
        if not settings.has_open_budget:
            most_slots = settings.options.trials or max(worker.stored_budget for worker in workers)

        with ExitStack() as stack:
            for worker in workers:
                stack.callback(worker.close)
            with suppress(OutOfTime):
                for slots in _turns(min(needs[0].workers, cores()), most_slots):
                    # Nested searches only estimate the outer one's score, so they end when a callback stops that.
                    for worker in _in_turn([variant for variant in variants if not variant.outer.is_stopped]):
                        deadline = min(self._deadline(worker, variants, slots), timeout)
                        worker.work(slots, deadline, grows=settings.has_open_budget, waits=slots == most_slots)
                        if not all_fit_in_memory:
                            worker.close()
            check_time(timeout)
            for worker in workers:
                worker.finish(may_have_failed=any(variant.outer.finished for variant in variants))

    def _refuse_if_too_short(self) -> None:
        expected = forecast(self._settings, self._searches, self._timings, slots=1)
        needed = time.monotonic() - self._settings.options.started + self._models * expected.after_search
        for variant in expected.searches.values():
            needed += variant.embedding + (1 + self._nested_folds) * variant.search
        if needed > (1 + _ALLOWED_OVERRUN) * self._limit:
            enough = 5 * math.ceil(1.2 * needed / 5)
            raise InputError(
                f"The time limit of {duration(self._limit)} is too short: one trial of each variant and the "
                f"model should take about {duration(needed)}. Give --time-limit {enough} or more."
            )

    def _deadline(self, worker: Worker, variants: Sequence[VariantWorkers], slots: int) -> float:
        if not any(variant.outer.finished for variant in variants):  # There must be a model, however late.
            return math.inf
        end = self._settings.options.started + self._limit
        if not worker.finished:  # Every variant should get one trial.
            end += _ALLOWED_OVERRUN * self._limit
        return end - self._seconds_after_search(variants, slots)

    def _seconds_after_search(self, variants: Sequence[VariantWorkers], slots: int) -> float:
        if not self._models:
            return 0
        timings = {variant.outer.search.variant.name: self._timing_of(variant.outer) for variant in variants}
        expected = forecast(self._settings, self._searches, timings, slots)
        # The search embeds only the tuning texts, and leaves the others for the model.
        embedding = sum(variant.embedding for variant in expected.searches.values())
        return _MARGIN * (self._models * expected.after_search + embedding)

    def _timing_of(self, worker: Worker) -> Timing:
        """The times of the sample, corrected by those of the real trials once there are any."""
        timing = self._timings[worker.search.variant.name]
        seconds = [trial.seconds for queue in worker.queues.values() for trial in queue.trials.finished]
        if not seconds:
            return timing
        fold = median(seconds) / worker.search.cv.data.fold_count
        if timing.preparing:  # Such a trial fits nothing itself, so it says nothing about a fit.
            return timing._replace(fold=fold)
        if worker.search.scores_compact_models:
            return timing._replace(fold=fold, cold_fold=fold)
        # Later exact trials share their work in groups, so the first ones tell best what a single fit takes.
        first_fold = median(seconds[:_FIRST_TURN]) / worker.search.cv.data.fold_count
        return timing._replace(fold=fold, cold_fold=max(fold, first_fold))


def _in_turn(variants: Sequence[VariantWorkers]) -> list[Worker]:
    return [worker for variant in variants for worker in (*variant.nested, variant.outer)]


def _turns(processes: int, most_slots: int) -> list[int]:
    """The number of slots after each turn. After the first turn, each is a multiple of the number of processes."""
    turns = [min(processes, _FIRST_TURN, most_slots)]
    while turns[-1] < most_slots:
        grown = processes * math.ceil(_GROWTH_OF_TURNS * turns[-1] / processes)
        turns.append(min(grown, most_slots))
    return turns
