"""Timing a variant's trials on samples of the documents, and scaling the times up to all of them.

It uses only what every variant's evaluator has, so a variant states nothing about its speed.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from gramtune.console import ProgressBar
from gramtune.data.corpus import Corpus
from gramtune.data.dataset import Dataset
from gramtune.processes import one_thread
from gramtune.search.definition import VariantSearch
from gramtune.search.queue.groups import LARGEST_GROUP
from gramtune.studyfile.space import Params
from gramtune.variants.compact.fitter import CompactFitters
from gramtune.variants.cross_validation import CrossValidation
from gramtune.variants.evaluator import TrialEvaluator

_MOST_TIMED_TRIALS = 6
_FEWEST_DOCUMENTS = 100
_FEWEST_DOCUMENTS_A_FOLD = 5
_GROWTH = 3  # from one sample to the next


class Timing(NamedTuple):
    """The seconds that the steps of a search take in one process.

    Attributes:
        planning: the work before the first trial, such as counting the n-grams.
        preparing: one fold's preparation for all trials, where the evaluator has one.
        cold_fold: scoring one target on one fold with nothing to start from, which is much like a final fit.
        fold: scoring one target on one fold in the course of a search.
    """

    planning: float = 0
    preparing: float = 0
    cold_fold: float = 0
    fold: float = 0


def time_search(search: VariantSearch, trials: Sequence[Params], seconds: float, grouped_slots: int = 0) -> Timing:
    """Time the first fold on ever larger samples, for about so many `seconds` in all.

    Args:
        trials: parameters like those that the search will try. All are planned for, and the first few are scored.
        grouped_slots: the budget, if the search may score its trials in groups.

    Returns:
        Zeros if a trial fails, which is for the search to report; and if the texts would first have to be embedded,
        which takes far longer than the trials.
    """
    if embedding_seconds(search):
        return Timing()
    variant = search.variant
    cv = search.cv
    total = len(cv.corpus)
    with suppress(Exception), one_thread(), ProgressBar(f"Timing {variant.name}", 1):
        sizes = _sample_sizes(total, max(_FEWEST_DOCUMENTS, _FEWEST_DOCUMENTS_A_FOLD * cv.data.fold_count))
        _time_first_fold(search, _sample(cv, sizes[0]), trials[:1], 0)  # It loads or compiles the kernels.
        measured: list[tuple[int, Timing]] = []
        for size in sizes:
            started = time.perf_counter()
            measured.append((size, _time_first_fold(search, _sample(cv, size), trials, seconds, grouped_slots)))
            next_seconds = _GROWTH * (time.perf_counter() - started)
            if len(measured) > 1 and next_seconds > seconds:
                break
        return _extrapolated(measured, total)
    return Timing()


def embedding_seconds(search: VariantSearch, further: Corpus | None = None) -> float:
    """About how long the variant's encoders need for the splits' and the `further` texts that their caches lack."""
    inputs = search.variant.dense_inputs
    if not inputs:
        return 0
    corpora = filter(None, [*search.cv.data.dataset.splits.values(), further])
    texts = [text for corpus in corpora for text in inputs.embedded_texts(corpus)]
    return sum(encoder.seconds_for(texts) for encoder in inputs.encoders)


def _sample_sizes(total: int, fewest: int) -> list[int]:
    """Rising sizes that end with `total`."""
    sizes = [total]
    while sizes[0] // _GROWTH >= fewest:
        sizes.insert(0, sizes[0] // _GROWTH)
    return sizes


def _extrapolated(measured: Sequence[tuple[int, Timing]], total: int) -> Timing:
    """Extend the line through the last two samples' times, so that a cost that does not grow is not scaled up."""
    size, timing = measured[-1]
    if size == total:
        return timing
    earlier_size, earlier = measured[-2]
    per_document = np.maximum(np.subtract(timing, earlier), 0) / (size - earlier_size)
    return Timing(*(timing + per_document * (total - size)).tolist())


def _time_first_fold(
    search: VariantSearch, cv: CrossValidation, trials: Sequence[Params], seconds: float, grouped_slots: int = 0
) -> Timing:
    """Preparing and the further trials are each cut short after so many `seconds`."""
    started = time.perf_counter()
    in_memory = CompactFitters(search.fitters.limits)  # A sample leaves nothing in the cache.
    evaluator = replace(search, cv=cv, fitters=in_memory).evaluator()
    evaluator.plan(trials)
    planning = time.perf_counter() - started
    cold_fold = _time_trial(evaluator, trials[0])
    if evaluator.cheap:  # The preparation does the fitting, so scoring the solved trial again is a usual trial.
        fold = _time_trial(evaluator, trials[0])
        return Timing(planning, _time_preparation(evaluator, seconds), cold_fold, fold)

    group_size = _group_size(evaluator, trials, grouped_slots)
    if group_size >= evaluator.smallest_useful_group:
        return Timing(planning, 0, cold_fold, _time_groups(evaluator, trials, group_size, seconds))

    folds = [cold_fold]
    for params in trials[1:_MOST_TIMED_TRIALS]:
        if sum(folds) * len(cv.targets) > seconds:
            break
        folds.append(_time_trial(evaluator, params))
    return Timing(planning, 0, cold_fold, fmean(folds))


def _group_size(evaluator: TrialEvaluator[Any], trials: Sequence[Params], slots: int) -> int:
    """About how many of so many slots share each path."""
    if not evaluator.path_parameters:
        return 1
    paths = len(set(map(evaluator.path_key, trials)))
    if paths > len(trials) / 2:  # These trials have not met most of the paths, which are therefore too many to count.
        return 1
    return min(slots // paths, LARGEST_GROUP, len(trials))


def _time_groups(evaluator: TrialEvaluator[Any], trials: Sequence[Params], size: int, seconds: float) -> float:
    """The mean seconds for one trial and target on the first fold, in groups of this size."""
    on_path = [{name: params[name] for name in evaluator.path_parameters} for params in trials[:size]]
    started = time.perf_counter()
    scored = 0
    for setting in trials[:_MOST_TIMED_TRIALS]:
        for target in evaluator.cv.targets:
            scored += len(evaluator.path_fold_scores(target, [setting | values for values in on_path], 0))
        if time.perf_counter() - started > seconds / _GROWTH:  # The next sample must have time too.
            break
    return (time.perf_counter() - started) / scored


def _time_trial(evaluator: TrialEvaluator[Any], params: Params) -> float:
    """The mean seconds for one target on the first fold."""
    started = time.perf_counter()
    for target in evaluator.cv.targets:
        evaluator.fold_score(target, params, 0)
    return (time.perf_counter() - started) / len(evaluator.cv.targets)


def _time_preparation(evaluator: TrialEvaluator[Any], seconds: float) -> float:
    """The seconds for the last fold, from the share of its preparation that is done within `seconds`."""
    started = time.perf_counter()
    done = 0.0
    for share in evaluator.prepare(evaluator.cv.data.fold_count - 1):
        done += share
        if done and time.perf_counter() - started > seconds:
            break
    return (time.perf_counter() - started) / (done or 1)


def _sample(cv: CrossValidation, size: int) -> CrossValidation:
    """About `size` documents: the same seeded share of each fold. A larger sample holds every smaller one."""
    data = cv.data
    share = size / len(cv.corpus)
    random = np.random.RandomState(0)
    chosen = []
    for fold in np.unique(data.folds):
        fold_rows = random.permutation(np.flatnonzero(data.folds == fold))
        chosen.append(fold_rows[: max(round(share * len(fold_rows)), 1)])
    rows = np.sort(np.concatenate(chosen))
    return replace(cv, data=replace(data, dataset=Dataset(cv.corpus.take(rows)), folds=data.folds[rows]))
