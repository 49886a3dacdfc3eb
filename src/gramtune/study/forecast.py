"""How long `run` will take: the variants' cost models, scaled by a probe of this machine.

The constants were set on studies of merlin, germeval2018, crisislex, goemotions and banking77.
"""

import math
from typing import NamedTuple

from gramtune.machine import cores
from gramtune.results.blend import CANDIDATES_PER_STUDY
from gramtune.search.strategy.racing import FEWEST_FINISHED
from gramtune.search.variant_search import VariantSearch
from gramtune.study.probe import python_slowness, trial_slowness
from gramtune.study.resources import resources
from gramtune.study.study import Study, adapts
from gramtune.variants.base import Cost
from gramtune.variants.cross_validation import BLIND_SAMPLERS

_SECONDS_TO_START, _SECONDS_TO_READ_A_CHARACTER = 3, 3.5e-7
_SECONDS_TO_CLAIM_A_SLOT = 0.015
_SLOWDOWN_SIDE_BY_SIDE = 1.2  # Processes share the memory bus, and the probe runs alone.
_USUAL_SLOWNESS = 0.5  # of trials against their cost models, where `python_slowness` is 1
_FIT_WITHOUT_PREDICTING = 0.65


class JobForecast(NamedTuple):
    """In seconds on the clock. `ensemble` includes the result's scores and files."""

    embedding: float
    search: float
    ensemble: float


class Forecast(NamedTuple):
    start: float
    searches: dict[str, JobForecast]
    blend: float

    @property
    def total(self) -> float:
        return self.start + sum(map(sum, self.searches.values())) + self.blend


def forecast(experiment: Study) -> Forecast:
    """For a study that starts with no trials."""
    file, searches = experiment.file, [experiment.search(variant) for variant in experiment.variants]
    python, by_variant, blend = python_slowness(), {}, 0.0
    for search in searches:
        cv, parallel = search.cv, _parallel(experiment, search)
        slowness = (trial_slowness(search) or _USUAL_SLOWNESS * python) * (
            _SLOWDOWN_SIDE_BY_SIDE if parallel > 1 else 1
        )
        trials, studies = _whole_trials(experiment), len(cv.targets)
        cost = search.variant.cost(cv, trials)
        searching = cost.preparation_seconds / math.sqrt(parallel)
        searching += studies * math.ceil(trials / parallel) * cost.trial_seconds
        storing = studies * file.trials * _seconds_to_store(experiment, cost)

        candidates = studies * (min(CANDIDATES_PER_STUDY, file.trials) if file.blend else 1)
        out_of_fold = candidates * math.ceil(cv.data.fold_count / parallel) * _FIT_WITHOUT_PREDICTING
        splits = 2 if cv.data.dataset.dev else 1
        rounds = splits * (2 if file.adapt and adapts(search.variant, cv.task) else 1)
        members = rounds * math.ceil(studies * min(file.ensemble, file.trials) / parallel)
        by_variant[search.variant.name] = JobForecast(
            embedding=cost.embedding_seconds,
            search=slowness * searching + python * storing,
            ensemble=slowness * (out_of_fold + members) * cost.fit_seconds + python * _seconds_to_finalize(search),
        )
        # The blend uses about half of the candidates, and has their out-of-fold scores already.
        blend += slowness * splits * math.ceil(candidates / 2 / parallel) * cost.fit_seconds

    characters = sum(len(text) for corpus in searches[0].cv.data.dataset.splits.values() for text in corpus.texts)
    start = python * (_SECONDS_TO_START + _SECONDS_TO_READ_A_CHARACTER * characters)
    return Forecast(start, by_variant, blend + python * _seconds_to_finalize(searches[0]) if file.blend else 0)


def seconds_per_slot(experiment: Study, search: VariantSearch) -> float:
    """By the cost model alone, which errs on the slow side. With no probe, it is the same every time."""
    cost = search.variant.cost(search.cv, experiment.file.trials)
    return len(search.cv.targets) * (
        cost.trial_seconds / _parallel(experiment, search) + _seconds_to_store(experiment, cost)
    )


def _parallel(experiment: Study, search: VariantSearch) -> int:
    return min(resources(experiment, search).workers, cores())


def _whole_trials(experiment: Study) -> int:
    """How many whole trials the search is worth. TPE draws few hopeless ones, so a race saves it little."""
    file = experiment.file
    if not file.race or file.sampler not in BLIND_SAMPLERS or file.trials <= FEWEST_FINISHED:
        return file.trials
    return min(file.trials, round(max(FEWEST_FINISHED, file.ensemble) + 2.2 * (file.trials - FEWEST_FINISHED) ** 0.55))


def _seconds_to_store(experiment: Study, cost: Cost) -> float:
    """Cheap trials are stored in batches. TPE claims every slot, and its draws slow down as the trials add up."""
    if experiment.file.sampler in BLIND_SAMPLERS:
        return min(0.6 * cost.trial_seconds, _SECONDS_TO_CLAIM_A_SLOT)
    return 1.5 * _SECONDS_TO_CLAIM_A_SLOT + 5e-6 * experiment.file.trials


def _seconds_to_finalize(search: VariantSearch) -> float:
    """Counting, finding the n-grams of dev and test, calibrating, scoring and writing."""
    cv, dataset = search.cv, search.cv.data.dataset
    new = sum(len(text) for corpus in (dataset.dev, dataset.test) if corpus for text in corpus.texts)
    outputs = len(cv.corpus) * sum(map(cv.task.score_columns, cv.task.targets))
    return 0.5 + 1e-6 * sum(map(len, cv.corpus.texts)) + 3e-6 * new + 4e-6 * outputs
