"""Keeping repeated texts and outliers from distorting a study. No row is dropped."""

from collections import Counter
from dataclasses import replace

import numpy as np

from gramtune.data.corpus import COPIES, Corpus
from gramtune.data.dataset import Dataset
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.errors import warn

_LARGEST_JOINED_SHARE = 0.5
_FEWEST_VALUES = 10
_MOST_OUTLIER_SHARE = 0.02
_MOST_CODE_SHARE = 0.1
_OUTLIER_GAP = 10


def with_copies_grouped(dataset: Dataset) -> Dataset:
    """Link the documents whose texts are equal apart from case, spacing and punctuation, so that none is split off."""
    counts = Counter(text for corpus in dataset.splits.values() for text in corpus.text_keys if text.strip())
    if max(counts.values(), default=1) == 1:
        return dataset

    def linked(corpus: Corpus) -> Corpus:
        links = objects(((COPIES, text),) if counts[text] > 1 else () for text in corpus.text_keys)
        return replace(corpus, links=corpus.links + links)

    grouped = dataset.with_splits({split: linked(corpus) for split, corpus in dataset.splits.items()})
    before = _share_of_largest_group(dataset.tuning)
    after = _share_of_largest_group(grouped.tuning)
    if before <= _LARGEST_JOINED_SHARE < after:
        warn(
            f"Holding the copies of each text together would join {after:.0%} of the rows in one group, which no folds "
            "can divide. So copies are taken as separate rows, and the out-of-fold scores may be too high."
        )
        return dataset
    return grouped


def _share_of_largest_group(corpus: Corpus) -> float:
    return float(np.bincount(corpus.groups).max() / len(corpus))


def with_outliers_clipped(dataset: Dataset) -> Dataset:
    """Clip outlying targets, since under a squared loss one can outweigh all other rows. The test set is unchanged."""
    tuning = dataset.tuning
    ranges = {}
    for name, values in tuning.targets.items():
        usual = None if values.dtype == object else usual_range(values)
        if usual:
            low, high = usual
            ranges[name] = usual
            warn(
                f"The target {name!r} runs from {low:g} to {high:g}, but lies far outside that in "
                f"{tuning.where(values != values.clip(low, high))}. There it is clipped to that range. Fix it, or if "
                'it is right, set `outliers = "keep"` under [data].'
            )

    def clipped(corpus: Corpus) -> Corpus:
        inside = {name: corpus.targets[name].clip(*ranges[name]) for name in ranges}
        return replace(corpus, targets=corpus.targets | inside)

    splits = {split: clipped(corpus) for split, corpus in dataset.splits.items() if split != "test"}
    return dataset.with_splits(splits) if ranges else dataset


def usual_range(values: Array) -> tuple[float, float] | None:
    """The range of the values without their outliers, or None if there are no outliers.

    Outliers are a few values that lie beyond a gap ten times as wide as the range of the others.
    """
    ordered = np.sort(values)
    last = len(values) - 1
    low = _possible_outliers(values, ordered[0])
    high = last - _possible_outliers(values, ordered[last])
    if len(values) < _FEWEST_VALUES or ordered[low] == ordered[high]:
        return None
    # Widen the range on each side until it meets a gap.
    while high < last and ordered[high + 1] - ordered[high] <= _OUTLIER_GAP * (ordered[high] - ordered[low]):
        high += 1
    while low > 0 and ordered[low] - ordered[low - 1] <= _OUTLIER_GAP * (ordered[high] - ordered[low]):
        low -= 1
    if low == 0 and high == last:
        return None
    return float(ordered[low]), float(ordered[high])


def _possible_outliers(values: Array, extreme: float) -> int:
    """How many values at one end may be outliers: a few, or all repeats of a code such as 9999."""
    few = max(int(_MOST_OUTLIER_SHARE * len(values)), 1)
    repeats = int((values == extreme).sum())
    return repeats if few < repeats <= _MOST_CODE_SHARE * len(values) else few
