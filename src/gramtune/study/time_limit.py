"""`time_limit`: the variants search in turns, until just the time for the model and its report is left."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from statistics import median

from gramtune.console import duration
from gramtune.errors import InputError, OutOfTime
from gramtune.machine import memory_limit
from gramtune.search.queue.loop import check_time
from gramtune.search.queue.worker import Worker
from gramtune.study.forecast import forecast, probed_slowness, usual_slowness
from gramtune.study.resources import resources
from gramtune.study.study import Study

_MOST_TRIALS = 4000  # if the user has named no number
_LEEWAY = 1.1
_MARGIN = 1.15  # on the forecast of what follows the search
_GROWTH_OF_TURNS = 1.5
_AFTER_EACH_NESTED_FOLD = 0.7  # as a share of the time that follows the search


class TimeLimit:
    """Creating one raises an `InputError` if the limit is too short for one trial of each variant, and a model."""

    def __init__(self, study: Study, nested: bool, writes_outputs: bool) -> None:
        assert study.file.time_limit
        self._study, self._end = study, study.options.started + study.file.time_limit
        folds = study.search(study.variants[0]).cv.data.fold_count if nested else 0
        self._models = 1 + _AFTER_EACH_NESTED_FOLD * folds if writes_outputs else 0

        # Probing the machine takes seconds, so it is only asked when the answer is in doubt.
        for slowness, share in ((usual_slowness, 0.9), (probed_slowness, _LEEWAY)):
            spent, expected = time.monotonic() - study.options.started, forecast(study, 1, slowness)
            searching = sum(one.embedding + (1 + folds) * one.search for one in expected.searches.values())
            if (needed := spent + searching + self._models * expected.after_search) <= share * study.file.time_limit:
                return
        raise InputError(
            f"The time limit of {duration(study.file.time_limit)} is too short: one trial of each variant and the "
            f"model should take about {duration(needed)}. Give --time-limit {5 * math.ceil(1.2 * needed / 5)} or more."
        )

    def take_turns(self, teams: Sequence[Sequence[Worker]], timeout: float) -> None:
        """A team has the workers of a variant's nested searches, and then its own. `timeout` is that of --timeout."""
        study, workers = self._study, [worker for team in teams for worker in team]
        needs = [resources(study, worker.search) for worker in workers]
        all_fit = sum(need.memory for need in needs) < memory_limit()
        most = _MOST_TRIALS if study.has_open_budget else study.options.trials or teams[0][-1].stored_budget
        step, slots = min(need.workers for need in needs), 0
        with ExitStack() as stack:
            for worker in workers:
                stack.enter_context(worker)
            with suppress(OutOfTime):
                while slots < most:
                    slots = min(step * math.ceil((_GROWTH_OF_TURNS * slots or 1) / step), most)
                    for worker in workers:
                        if not any(team[-1].finished for team in teams):  # There must be a model, however late.
                            worker.work(slots, timeout)
                        else:
                            worker.work(slots, min(self._end - self._seconds_after(teams, slots), timeout))
                        if not all_fit:
                            worker.close()
            check_time(timeout)
            for worker in workers:
                worker.finish()

    def _seconds_after(self, teams: Sequence[Sequence[Worker]], slots: int) -> float:
        """By how long each variant's trials have taken, against its cost model."""
        slowness = {}
        for *_, worker in teams:
            search = worker.search
            seconds = [trial.seconds for queue in worker.queues.values() for trial in queue.trials.finished]
            modelled = search.variant.cost(search.cv, max(worker.finished, 1))
            tells = seconds and modelled.trial_seconds > modelled.fit_seconds  # A cheap trial fits nothing itself.
            slowness[search.variant.name] = (
                median(seconds) / modelled.trial_seconds if tells else usual_slowness(search)
            )
        return (
            _MARGIN
            * self._models
            * forecast(self._study, slots, lambda search: slowness[search.variant.name]).after_search
        )
