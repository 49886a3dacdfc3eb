"""`time_limit`: the variants search in turns, until just the time for the model and its report is left."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from statistics import median

from gramtune.console import duration
from gramtune.errors import InputError, OutOfTime
from gramtune.machine import cores, memory_limit
from gramtune.search.queue.loop import check_time
from gramtune.search.queue.worker import Worker
from gramtune.study.forecast import forecast, probed_slowness, usual_slowness
from gramtune.study.probe import rough_cost
from gramtune.study.resources import resources
from gramtune.study.study import Study

_MOST_TRIALS = 4000  # if the user has named no number
_LEEWAY = 1.1
_MARGIN = 1.15  # on the forecast of what follows the search
_FIRST_TURN = 4
_GROWTH_OF_TURNS = 1.5
_AFTER_EACH_NESTED_FOLD = 0.7  # as a share of the time that follows the search


class TimeLimit:
    """Creating one raises an `InputError` if the limit is too short for one trial of each variant, and a model."""

    def __init__(self, study: Study, nested: bool, writes_outputs: bool) -> None:
        assert study.file.time_limit
        self._study = study
        self._end = study.options.started + study.file.time_limit
        folds = study.search(study.variants[0]).cv.data.fold_count if nested else 0
        self._models = 1 + _AFTER_EACH_NESTED_FOLD * folds if writes_outputs else 0

        # Probing the machine takes seconds, so it is only asked when the answer is in doubt.
        for slowness, share in ((usual_slowness, 0.9), (probed_slowness, _LEEWAY)):
            spent = time.monotonic() - study.options.started
            expected = forecast(study, 1, slowness)
            searching = sum(one.embedding + (1 + folds) * one.search for one in expected.searches.values())
            if (needed := spent + searching + self._models * expected.after_search) <= share * study.file.time_limit:
                return
        raise InputError(
            f"The time limit of {duration(study.file.time_limit)} is too short: one trial of each variant and the "
            f"model should take about {duration(needed)}. Give --time-limit {5 * math.ceil(1.2 * needed / 5)} or more."
        )

    def take_turns(self, teams: Sequence[Sequence[Worker]], timeout: float) -> None:
        """A team has the workers of a variant's nested searches, and then its own. `timeout` is that of --timeout."""
        study = self._study
        workers = [worker for team in teams for worker in team]
        needs = [resources(study, worker.search) for worker in workers]
        all_fit = sum(need.memory for need in needs) < memory_limit()
        most = study.options.trials or max(worker.stored_budget for worker in workers)
        most = _MOST_TRIALS if study.has_open_budget else most
        step = min(needs[0].workers, cores())
        slots = 0
        with ExitStack() as stack:
            for worker in workers:
                stack.callback(worker.close)
            with suppress(OutOfTime):
                while slots < most:
                    slots = min(step * math.ceil(_GROWTH_OF_TURNS * slots / step) or min(step, _FIRST_TURN), most)
                    for worker in workers:
                        deadline = min(self._deadline(worker, teams, slots), timeout)
                        worker.work(slots, deadline, grows=study.has_open_budget, waits=slots == most)
                        if not all_fit:
                            worker.close()
            check_time(timeout)
            for worker in workers:
                worker.finish(may_have_failed=any(team[-1].finished for team in teams))

    def _deadline(self, worker: Worker, teams: Sequence[Sequence[Worker]], slots: int) -> float:
        if not any(team[-1].finished for team in teams):  # There must be a model, however late.
            return math.inf
        leeway = 0 if worker.finished else (_LEEWAY - 1) * (self._end - self._study.options.started)
        return self._end + leeway - self._seconds_after(teams, slots)

    def _seconds_after(self, teams: Sequence[Sequence[Worker]], slots: int) -> float:
        """By how long each variant's trials have taken, against its cost model."""
        slowness = {}
        for *_, worker in teams:
            search = worker.search
            seconds = [trial.seconds for queue in worker.queues.values() for trial in queue.trials.finished]
            modelled = rough_cost(search.variant, search.cv)
            tells = seconds and modelled.trial_seconds > modelled.fit_seconds  # A cheap trial fits nothing itself.
            slowness[search.variant.name] = (
                median(seconds) / modelled.trial_seconds if tells else usual_slowness(search)
            )
        expected = forecast(self._study, slots, lambda search: slowness[search.variant.name])
        # The search embeds only the tuning texts, and leaves the others for the model.
        embedding = sum(one.embedding for one in expected.searches.values()) if self._models else 0
        return _MARGIN * (self._models * expected.after_search + embedding)
