"""The rows' weights in a study: their scale, and the parts of the data that are left with nothing to score.

A row counts in a score only if it has some weight, and no model picked it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.data.dataset import Dataset
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError, warn
from gramtune.tasks.folds import assign_folds
from gramtune.tasks.splitting import StudyData, holdout_mask

_FEWEST_RANDOM_ROWS = 10


def with_scaled_weights(dataset: Dataset) -> Dataset:
    """Scale the weights of train and dev together to a mean of 1, and those of the test set by themselves."""
    splits = {}
    for split, corpus in dataset.splits.items():
        if split == "test" and corpus.weights is not None:
            splits[split] = replace(corpus, weights=corpus.relative_weights)
        elif corpus.weights is not None and dataset.tuning.weights is not None:
            scaled = corpus.weights / (dataset.tuning.weights.mean() or 1)
            # Rounding removes the last bits, which depend on the unit and would make the study count as changed.
            splits[split] = replace(corpus, weights=scaled.astype(np.float32).astype(float))
    return dataset.with_splits(splits) if splits else dataset


def with_weight_on_both_sides(train: Corpus, held_out: Array, share: float, seed: int) -> Array:
    """The mask of the holdout. If it has all of the weight or none, it is drawn again from the rows that have some."""
    has_weight = _counts_in_scores(train)
    if train.weights is None or (has_weight[held_out].any() and has_weight[~held_out].any()):
        return held_out
    if train.picked is not None and has_weight.sum() < _FEWEST_RANDOM_ROWS:
        return held_out
    with _blaming_the_weights(has_weight):
        return _extended(train, has_weight, holdout_mask(train.take(has_weight), share, seed))


def with_weight_in_every_fold(data: StudyData, count: int, seed: int) -> StudyData:
    """A fold with no weight to learn from or to score has no score. Then the rows that have weight decide the folds."""
    if data.on_dev or not _has_weightless_part(data):
        return data
    tuning = data.tuning
    has_weight = _counts_in_scores(tuning)
    if tuning.fold_names is None:
        weighted = tuning.take(has_weight)
        count = max(min(count, int(weighted.groups.max()) + 1), 2)
        with _blaming_the_weights(has_weight):
            folds = _extended(tuning, has_weight, assign_folds(weighted, data.task.strata(weighted), count, seed))
    else:  # Each of the user's folds that has no weight joins a neighbour.
        kept = np.unique(data.folds[has_weight])
        folds = np.searchsorted(kept, data.folds).clip(max=len(kept) - 1)
    data = replace(data, folds=np.where(tuning.is_random, folds, -1))
    if data.on_dev or _has_weightless_part(data):
        raise InputError(
            "So many rows have a `weight` of 0 that a fold has nothing to learn from or to score. Give more rows a "
            "weight, or check the `fold`, `group` or `date` column that decides the folds."
        )
    return data


def without_weightless_test_labels(dataset: Dataset) -> Dataset:
    """A test set with no weight is predicted, but not scored."""
    if not dataset.test or dataset.test.relative_weights.any():
        return dataset
    warn("Every test row has a `weight` of 0, so there are no test scores. Give some of those rows a weight.")
    return replace(dataset, test=replace(dataset.test, targets={}, weights=None))


def with_rows_to_score(dataset: Dataset, folds: int, has_requirement: bool) -> Dataset:
    """If a model picked nearly all rows, the folds must score picked rows too. Nothing can then be promised."""
    count = int(_counts_in_scores(dataset.tuning).sum())
    if dataset.train.picked is None or count >= max(_FEWEST_RANDOM_ROWS, folds):
        return dataset
    seen = f"A model picked all but {count:,} of the training rows"
    advice = "Label more rows that were drawn at random."
    if has_requirement:
        raise InputError(f"{seen}, and `require` can only be met on random rows. {advice}")
    warn(f"{seen}. So the folds score picked rows too, which distorts those scores and the probabilities. {advice}")
    tuning_splits = {split: corpus for split, corpus in dataset.splits.items() if split != "test"}
    return dataset.with_splits({split: replace(corpus, picked=None) for split, corpus in tuning_splits.items()})


def _counts_in_scores(corpus: Corpus) -> Array:
    return np.asarray((corpus.relative_weights > 0) & corpus.is_random)


@contextmanager
def _blaming_the_weights(has_weight: Array) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Only {has_weight.sum():,} of the rows have a `weight` above 0. {error}") from None


def _has_weightless_part(data: StudyData) -> bool:
    weights = data.tuning.weights
    return weights is not None and not all(weights[mask].any() for mask in (*data.fold_masks, *data.train_masks))


def _extended(corpus: Corpus, has_weight: Array, parts: Array) -> Array:
    """Every row's part, given the `parts` of the rows with weight. The others follow their date, or their group."""
    if corpus.dates is not None:
        dates, first_rows = np.unique(corpus.dates[has_weight], return_index=True)
        latest_before = (np.searchsorted(dates, corpus.dates, side="right") - 1).clip(min=0)
        return np.asarray(parts[first_rows][latest_before])
    part_of_group = np.zeros(len(corpus), parts.dtype)
    part_of_group[corpus.groups[has_weight]] = parts
    return np.asarray(part_of_group[corpus.groups])
