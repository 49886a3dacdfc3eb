"""Timing a few trials on a sample of the documents, to fit a forecast to this machine and this data."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from gramtune.console import ProgressBar
from gramtune.data.dataset import Dataset
from gramtune.processes import one_thread
from gramtune.search.definition import VariantSearch
from gramtune.search.sampling import draw_sobol
from gramtune.tasks.splitting import StudyData
from gramtune.variants.base import Variant
from gramtune.variants.cross_validation import CrossValidation

_TRIALS = 8
_AIMED_SECONDS = 1.5
_MOST_SECONDS = 3.0
_FEWEST_DOCUMENTS = 200
_SECONDS_OF_THE_PYTHON_LOOP = 0.0045


class Cost(NamedTuple):
    preparation_seconds: float
    trial_seconds: float
    fit_seconds: float
    embedding_seconds: float


def rough_cost(variant: Variant, cv: CrossValidation) -> Cost:
    """A first guess from the length of the texts, which a measurement then scales."""
    fit = 1e-6 * sum(map(len, cv.corpus.texts))
    embedding = 0.0
    if inputs := variant.dense_inputs:
        texts = [text for corpus in cv.data.dataset.splits.values() for text in inputs.embedded_texts(corpus)]
        embedding = sum(encoder.seconds_for(texts) for encoder in inputs.encoders)
    return Cost(0, cv.data.fold_count * fit, fit, embedding)


@cache
def python_slowness() -> float:
    """How many times longer plain Python takes here than where the forecast's constants were set."""

    def seconds() -> float:
        started = time.perf_counter()
        sum(number % 7 for number in range(100_000))
        return time.perf_counter() - started

    return float(np.median([seconds() for _ in range(30)])) / _SECONDS_OF_THE_PYTHON_LOOP


def trial_slowness(search: VariantSearch) -> float | None:
    """How many times longer the variant's trials take than its cost model says, or None if that cannot be timed."""
    variant = search.variant
    cv = search.cv
    if rough_cost(variant, cv).embedding_seconds:  # The probe would have to embed its sample first.
        return None
    # Whatever goes wrong with a trial is for the search to report.
    with suppress(Exception), one_thread(), ProgressBar(f"Timing {variant.name}", 1):
        small = _sample_for(variant, cv, _AIMED_SECONDS / 5)
        _timed(variant, small, 1)  # The first run also loads or compiles the kernels.
        # A first, rough figure says how large a sample there is time for.
        return _slowness(variant, _sample_for(variant, cv, _AIMED_SECONDS / _slowness(variant, small)))
    return None


def _slowness(variant: Variant, cv: CrossValidation) -> float:
    seconds, trials = _timed(variant, cv, _TRIALS)
    return seconds / _modelled(variant, cv, trials)


def _sample_for(variant: Variant, cv: CrossValidation, seconds: float) -> CrossValidation:
    """A sample on which the cost model gives one fold of the probe's trials these seconds at most."""
    folds = cv.data.fold_count
    fewest = max(_FEWEST_DOCUMENTS, 10 * folds)
    while len(cv.corpus) > fewest and _modelled(variant, cv, _TRIALS) / folds > seconds:
        cv = _sample(cv, 0.7)
    return cv


def _modelled(variant: Variant, cv: CrossValidation, trials: int) -> float:
    cost = rough_cost(variant, cv)
    return cost.preparation_seconds + trials * len(cv.targets) * cost.trial_seconds


def _timed(variant: Variant, cv: CrossValidation, most_trials: int) -> tuple[float, int]:
    """The seconds that a short search would take, judged by its first fold, and its number of trials."""
    trials = [draw_sobol(cv.space, 0, slot) for slot in range(most_trials)]
    started = time.perf_counter()
    evaluator = variant.evaluator(cv)
    evaluator.plan(trials)
    planned = time.perf_counter()
    done = 0
    if evaluator.cheap:
        list(evaluator.prepare(0))
    while done < most_trials and (not done or evaluator.cheap or time.perf_counter() - planned < _MOST_SECONDS):
        for target in cv.targets:
            evaluator.fold_score(target, trials[done], 0)
        done += 1
    return planned - started + cv.data.fold_count * (time.perf_counter() - planned), done


def _sample(cv: CrossValidation, share: float) -> CrossValidation:
    """A seeded share of each fold."""
    random = np.random.RandomState(0)
    data = cv.data
    by_fold = [random.permutation(np.flatnonzero(data.folds == fold)) for fold in np.unique(data.folds)]
    rows = np.sort(np.concatenate([rows[: max(int(share * len(rows)), 1)] for rows in by_fold]))
    return replace(cv, data=StudyData(Dataset(cv.corpus.take(rows)), data.task, data.folds[rows]))
