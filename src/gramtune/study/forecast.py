"""How long `run` will take: the variants' cost models, scaled by a probe of this machine.

The constants were set on studies of merlin, germeval2018, crisislex, goemotions and banking77.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from gramtune.machine import cores
from gramtune.plan.applying import adaptation
from gramtune.search.definition import VariantSearch
from gramtune.search.strategy.racing import FEWEST_FINISHED
from gramtune.study.probe import Cost, python_slowness, rough_cost, trial_slowness
from gramtune.study.resources import resources
from gramtune.study.study import Study
from gramtune.training.adaptation import ROUNDS, folds_can_tell
from gramtune.training.weights import CANDIDATES_PER_STUDY
from gramtune.variants.cross_validation import CrossValidation

_SECONDS_TO_START = 2
_SECONDS_TO_READ_A_CHARACTER = 3.5e-7
_SECONDS_TO_CLAIM_A_SLOT = 0.015
_SLOWDOWN_SIDE_BY_SIDE = 1.2  # Processes share the memory bus, and the probe runs alone.
_USUAL_SLOWNESS = 0.5  # of trials against their cost models, where `python_slowness` is 1
_FIT_WITHOUT_PREDICTING = 0.65


class VariantForecast(NamedTuple):
    """In seconds on the clock. `ensemble` is 0 unless the variant gets a result of its own."""

    embedding: float
    search: float
    ensemble: float


class Forecast(NamedTuple):
    start: float
    searches: dict[str, VariantForecast]
    blend: float

    @property
    def after_search(self) -> float:
        return sum(one.ensemble for one in self.searches.values()) + self.blend

    @property
    def total(self) -> float:
        return self.start + sum(map(sum, self.searches.values())) + self.blend


def usual_slowness(search: VariantSearch) -> float:
    return _USUAL_SLOWNESS * python_slowness()


def probed_slowness(search: VariantSearch) -> float:
    return trial_slowness(search) or usual_slowness(search)


def forecast(
    study: Study, slots: int | None = None, slowness_of: Callable[[VariantSearch], float] = probed_slowness
) -> Forecast:
    """For a study that starts with no trials, and spends its first budget or so many `slots`."""
    file = study.file
    searches = [study.search(variant) for variant in study.variants]
    python = python_slowness()
    by_variant = {}
    blend = 0.0
    for search in searches:
        cv = search.cv
        parallel = _parallel(study, search)
        budget = slots or study.first_budget(search)
        slowness = slowness_of(search)
        slowness *= _SLOWDOWN_SIDE_BY_SIDE if parallel > 1 else 1
        trials = _whole_trials(study, budget)
        studies = len(cv.targets)
        cost = rough_cost(search.variant, cv)
        searching = cost.preparation_seconds / math.sqrt(parallel)
        searching += studies * math.ceil(trials / parallel) * cost.trial_seconds
        storing = studies * budget * _seconds_to_store(study, cost, budget)

        fit = slowness * cost.fit_seconds
        splits = 2 if cv.data.dataset.dev else 1
        ensemble = 0.0
        folds = math.ceil(cv.data.fold_count / parallel) * _FIT_WITHOUT_PREDICTING
        adapted = adaptation(file, search.variant, cv.data)
        refits = _further_fits(cv, parallel) if adapted == "iterative" else 0
        if not file.blend or search.variant.name in study.options.variants:
            members = studies * min(file.ensemble, budget)
            rounds = splits * (2 if adapted is True else 1) + refits
            fits = (studies if cv.task.numeric else members) * folds + rounds * math.ceil(members / parallel)
            ensemble = fit * fits + python * _seconds_to_finalize(search)
        seconds = slowness * searching + python * storing
        by_variant[search.variant.name] = VariantForecast(cost.embedding_seconds, seconds, ensemble)
        # One more fit chooses the n-grams, and the blend keeps about half of the candidates.
        candidates = studies * min(CANDIDATES_PER_STUDY, budget)
        blend += fit * (candidates + studies) * folds
        blend += fit * (splits + refits) * (studies + math.ceil(candidates / 2 / parallel))

    characters = sum(len(text) for corpus in searches[0].cv.data.dataset.splits.values() for text in corpus.texts)
    start = python * (_SECONDS_TO_START + _SECONDS_TO_READ_A_CHARACTER * characters)
    return Forecast(start, by_variant, blend + python * _seconds_to_finalize(searches[0]) if file.blend else 0)


def _further_fits(cv: CrossValidation, workers: int) -> int:
    """About how many more times iterative adaptation fits the model in a row."""
    return ROUNDS + folds_can_tell(cv) * (ROUNDS + 1) * math.ceil(2 * cv.data.fold_count / workers)


def _parallel(study: Study, search: VariantSearch) -> int:
    return min(resources(study, search).workers, cores())


def _whole_trials(study: Study, budget: int) -> int:
    """How many whole trials the search is worth. TPE draws few hopeless ones, so a race saves it little."""
    file = study.file
    if not file.race or file.sampler == "tpe" or budget <= FEWEST_FINISHED:
        return budget
    return min(budget, round(max(FEWEST_FINISHED, file.ensemble) + 2.2 * (budget - FEWEST_FINISHED) ** 0.55))


def _seconds_to_store(study: Study, cost: Cost, budget: int) -> float:
    """Cheap trials are stored in batches. TPE claims every slot, and its draws slow down as the trials add up."""
    if study.file.sampler != "tpe":
        return min(0.6 * cost.trial_seconds, _SECONDS_TO_CLAIM_A_SLOT)
    return 1.5 * _SECONDS_TO_CLAIM_A_SLOT + 5e-6 * budget


def _seconds_to_finalize(search: VariantSearch) -> float:
    """Counting, finding the n-grams of dev and test, calibrating, scoring and writing."""
    cv = search.cv
    dataset = search.cv.data.dataset
    new = sum(len(text) for corpus in (dataset.dev, dataset.test) if corpus for text in corpus.texts)
    outputs = len(cv.corpus) * sum(map(cv.task.score_columns, cv.task.targets))
    return 1.5 + 1.5e-6 * sum(map(len, cv.corpus.texts)) + 3e-6 * new + 4e-6 * outputs
