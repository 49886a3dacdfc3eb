"""How long `run` will take: the measured times of each variant's steps, times how often a run takes each step."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import cache
from statistics import median
from typing import NamedTuple

from gramtune.machine import cores
from gramtune.plan.applying import adaptation
from gramtune.plan.settings import Settings
from gramtune.search.definition import VariantSearch
from gramtune.search.sampling import draw, nearest_inside
from gramtune.search.strategy.racing import FEWEST_FINISHED
from gramtune.study.probe import Timing, embedding_seconds, time_search
from gramtune.study.resources import resources
from gramtune.studyfile.schema import StudyFile
from gramtune.training.adaptation import ROUNDS, folds_can_tell
from gramtune.training.candidates import CANDIDATES_PER_STUDY
from gramtune.training.distillation import texts_to_distil_on
from gramtune.variants.cross_validation import CrossValidation

_PROBE_SECONDS = 1.5  # for each variant
_MOST_PLANNED_TRIALS = 300
_SLOWDOWN_SIDE_BY_SIDE = 1.2  # Processes share the memory bus, and the probe runs alone.
_FOLDS_PER_FINAL_FIT = 2  # A final fit has all the rows, and no earlier trial to start from.
_BLEND_MEMBERS_PER_TARGET = 4

# The steps that are the same for every variant are not timed. These are their seconds on a machine where the loop in
# `_python_slowness` takes `_SECONDS_OF_THE_PYTHON_LOOP`.
_SECONDS_OF_THE_PYTHON_LOOP = 0.0045
_SECONDS_TO_STORE_A_TRIAL = 0.015
_SECONDS_TO_REPORT = 1.0
_SECONDS_PER_TUNING_CHARACTER = 1.5e-6
_SECONDS_PER_PREDICTED_CHARACTER = 3e-6
_SECONDS_PER_SCORE = 8e-6


class VariantForecast(NamedTuple):
    """In seconds on the clock. `ensemble` is 0 unless the variant gets a result of its own."""

    embedding: float
    search: float
    ensemble: float


class Forecast(NamedTuple):
    """In seconds on the clock, from the moment when the data has been read and checked."""

    searches: dict[str, VariantForecast]
    blend: float

    @property
    def after_search(self) -> float:
        return sum(variant.ensemble for variant in self.searches.values()) + self.blend

    @property
    def total(self) -> float:
        return sum(map(sum, self.searches.values())) + self.blend


def measure(
    settings: Settings, searches: Sequence[VariantSearch], slots: int | None = None, seconds: float = _PROBE_SECONDS
) -> dict[str, Timing]:
    """Time each variant for about so many `seconds`, on the trials of its first budget or of so many `slots`."""
    timings = {}
    for search in searches:
        cv = search.cv
        budget = slots or settings.first_budget(search)
        count = min(budget, _MOST_PLANNED_TRIALS)
        trials = [draw(cv.space, cv.seed, slot) for slot in range(count)]
        for params, setting in zip(trials, settings.portfolio(search), strict=False):
            params.update(nearest_inside(cv.space, setting))
        is_grouped = settings.file.sampler != "tpe" and not settings.file.race
        timings[search.variant.name] = time_search(search, trials, seconds, budget if is_grouped else 0)
    return timings


def forecast(
    settings: Settings, searches: Sequence[VariantSearch], timings: Mapping[str, Timing], slots: int | None = None
) -> Forecast:
    """For a study that starts with no trials, and spends its first budget or so many `slots`."""
    file = settings.file
    by_variant = {}
    blend = _seconds_to_finish(searches[0].cv) if file.blend else 0.0
    has_counted = False
    distilled_texts = texts_to_distil_on(searches[0].cv.data.dataset) if file.distil else None
    for search in searches:
        name = search.variant.name
        budget = slots or settings.first_budget(search)
        processes = min(resources(search, file.trials, settings.options.workers).workers, cores())
        timing = timings[name]
        if processes > 1:
            timing = Timing(*(_SLOWDOWN_SIDE_BY_SIDE * seconds for seconds in timing))
        if search.scores_compact_models and not (search.variant.dense_inputs or search.variant.reads_word_vectors):
            if has_counted:  # These searches share one count and choice of the n-grams.
                timing = timing._replace(planning=0)
            has_counted = True

        ensemble = 0.0
        if not file.blend or name in settings.options.variants:
            ensemble = _seconds_for_ensemble(file, search, timing, budget, processes)
        if file.blend:
            blend += _seconds_in_blend(file, search, timing, budget, processes, len(searches))
        if distilled_texts:
            blend += _seconds_to_distil(search, timing, len(distilled_texts), processes)
        searching = _seconds_to_search(file, search.cv, timing, budget, processes)
        by_variant[name] = VariantForecast(embedding_seconds(search, distilled_texts), searching, ensemble)
    return Forecast(by_variant, blend)


def _seconds_to_search(file: StudyFile, cv: CrossValidation, timing: Timing, budget: int, processes: int) -> float:
    folds = cv.data.fold_count
    trial = folds * timing.fold
    preparing = math.ceil(folds / processes) * timing.preparing
    scoring = math.ceil(_whole_trials(file, budget) / processes) * trial
    storing = _python_slowness() * _SECONDS_TO_STORE_A_TRIAL
    if file.sampler == "tpe":  # It claims every slot by itself, and its draws slow down as the trials add up.
        storing *= 1.5 + budget / 3000
    else:  # Quick trials are stored in batches.
        storing = min(storing, 0.6 * trial)
    planning = timing.planning / math.sqrt(processes)  # Only a part of it runs in parallel.
    return planning + preparing + len(cv.targets) * (scoring + budget * storing)


def _whole_trials(file: StudyFile, budget: int) -> int:
    """How many whole trials the search is worth. TPE draws few hopeless trials, so a race saves it little."""
    if not file.race or file.sampler == "tpe" or budget <= FEWEST_FINISHED:
        return budget
    return min(budget, round(max(FEWEST_FINISHED, file.ensemble) + 2.2 * (budget - FEWEST_FINISHED) ** 0.55))


def _seconds_for_ensemble(file: StudyFile, search: VariantSearch, timing: Timing, budget: int, processes: int) -> float:
    """A variant's best trials are scored out of fold again, for their calibration, and then fitted."""
    cv = search.cv
    members = len(cv.targets) * min(file.ensemble, budget)
    scored = len(cv.targets) if cv.task.numeric else members  # Numbers are not calibrated.
    scoring = scored * math.ceil(cv.data.fold_count / processes) * timing.cold_fold
    fitting = _final_fits(file, search, processes) * math.ceil(members / processes) * _seconds_to_fit(timing)
    return timing.planning + scoring + fitting + _seconds_to_finish(cv)


def _seconds_in_blend(
    file: StudyFile, search: VariantSearch, timing: Timing, budget: int, processes: int, variants: int
) -> float:
    """One variant's part of the blend, which takes a like share of its members from each of so many `variants`."""
    cv = search.cv
    members = len(cv.targets) * min(_BLEND_MEMBERS_PER_TARGET / variants, budget)
    seconds = _final_fits(file, search, processes) * math.ceil(members / processes) * _seconds_to_fit(timing)
    learns_from_holdout = file.data.holdout and not cv.data.dataset.test_is_holdout
    if learns_from_holdout or not search.scores_compact_models:  # The trials' own out-of-fold scores do not serve.
        candidates = len(cv.targets) * min(CANDIDATES_PER_STUDY, budget)
        seconds += timing.planning + candidates * math.ceil(cv.data.fold_count / processes) * timing.cold_fold
    return seconds


def _seconds_to_distil(search: VariantSearch, timing: Timing, texts: int, processes: int) -> float:
    """A variant is fitted in every fold and for the final model: in the teacher, and with the texts in the student."""
    cv = search.cv
    fits = len(cv.targets) * (math.ceil(cv.data.fold_count / processes) + 1)
    size = 1 if search.variant.dense_inputs else 2 + texts / len(cv.corpus)
    return fits * size * _seconds_to_fit(timing)


def _seconds_to_fit(timing: Timing) -> float:
    return max(timing.cold_fold, _FOLDS_PER_FINAL_FIT * timing.fold)


def _final_fits(file: StudyFile, search: VariantSearch, processes: int) -> int:
    """How many times in a row a member is fitted: to predict dev, as the final model, and for adaptation."""
    cv = search.cv
    fits = 2 if cv.data.dataset.dev else 1
    adapt = adaptation(file, search.variant, cv.data)
    if adapt != "iterative":
        return 2 * fits if adapt else fits
    fits += ROUNDS
    if folds_can_tell(cv):  # Two recipes are then tried on every fold.
        fits += (ROUNDS + 1) * math.ceil(2 * cv.data.fold_count / processes)
    return fits


def _seconds_to_finish(cv: CrossValidation) -> float:
    """What every result needs besides its fits: calibrating, predicting dev and test, the baselines and the report."""
    dataset = cv.data.dataset
    predicted = sum(len(text) for corpus in (dataset.dev, dataset.test) if corpus for text in corpus.texts)
    scores = len(cv.corpus) * sum(map(cv.task.score_columns, cv.task.targets))
    seconds = (
        _SECONDS_TO_REPORT
        + _SECONDS_PER_TUNING_CHARACTER * sum(map(len, cv.corpus.texts))
        + _SECONDS_PER_PREDICTED_CHARACTER * predicted
        + _SECONDS_PER_SCORE * scores
    )
    return _python_slowness() * seconds


@cache
def _python_slowness() -> float:
    """How many times longer plain Python takes here than on the machine where the constants were set."""
    times = []
    for _ in range(30):
        started = time.perf_counter()
        sum(number % 7 for number in range(100_000))
        times.append(time.perf_counter() - started)
    return median(times) / _SECONDS_OF_THE_PYTHON_LOOP
