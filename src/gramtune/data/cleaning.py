"""Keeping repeated texts and wild numbers from distorting a study. No row is dropped."""

from collections import Counter
from dataclasses import replace

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import objects
from gramtune.data.corpus import COPIES, Corpus
from gramtune.data.dataset import Dataset
from gramtune.errors import warn

_LARGEST_JOINED_SHARE = 0.5
_FEWEST_VALUES = 10
_MOST_WILD_SHARE = 0.02
_MOST_CODE_SHARE = 0.1
_WILD_GAP = 10


def with_copies_grouped(dataset: Dataset) -> Dataset:
    """Link the documents whose texts are equal apart from case, spacing and punctuation, so that none is split off."""
    counts = Counter(text for corpus in dataset.splits.values() for text in corpus.text_keys if text.strip())
    if max(counts.values(), default=1) == 1:
        return dataset

    def linked(corpus: Corpus) -> Corpus:
        links = objects(((COPIES, text),) if counts[text] > 1 else () for text in corpus.text_keys)
        return replace(corpus, links=corpus.links + links)

    grouped = dataset.with_splits({split: linked(corpus) for split, corpus in dataset.splits.items()})
    before, after = (np.bincount(one.tuning.groups).max() / len(one.tuning) for one in (dataset, grouped))
    if before <= _LARGEST_JOINED_SHARE < after:
        warn(
            f"Holding the copies of each text together would join {after:.0%} of the rows in one group, which no folds "
            "can divide. So copies are taken as separate rows, and the out-of-fold scores may be too high."
        )
        return dataset
    return grouped


def with_wild_targets_clipped(dataset: Dataset) -> Dataset:
    """Under a squared loss, one wild value outweighs all the other rows. The test set keeps its own."""
    tuning = dataset.tuning
    ranges = {}
    for name, values in tuning.targets.items():
        if values.dtype != object and (usual := usual_range(values)):
            ranges[name] = usual
            warn(
                f"The target {name!r} runs from {usual[0]:g} to {usual[1]:g}, but lies far outside that in "
                f"{tuning.where(values != values.clip(*usual))}. There it is clipped to that range. Fix it, or if it "
                'is right, set `outliers = "keep"` under [data].'
            )

    def clipped(corpus: Corpus) -> Corpus:
        inside = {name: corpus.targets[name].clip(*ranges[name]) for name in ranges}
        return replace(corpus, targets=corpus.targets | inside)

    splits = {split: clipped(corpus) for split, corpus in dataset.splits.items() if split != "test"}
    return dataset.with_splits(splits) if ranges else dataset


def usual_range(values: Array) -> tuple[float, float] | None:
    """The range without the wild values, if there are any: a few, beyond a gap ten times as wide as that range."""
    ordered = np.sort(values)
    few = max(int(_MOST_WILD_SHARE * len(values)), 1)
    repeats = (int((values == end).sum()) for end in (ordered[0], ordered[-1]))  # A code such as 9999 may be common.
    low, above = (count if few < count <= _MOST_CODE_SHARE * len(values) else few for count in repeats)
    high = len(values) - 1 - above
    if len(values) < _FEWEST_VALUES or ordered[low] == ordered[high]:
        return None
    while high < len(values) - 1 and ordered[high + 1] - ordered[high] <= _WILD_GAP * (ordered[high] - ordered[low]):
        high += 1
    while low > 0 and ordered[low] - ordered[low - 1] <= _WILD_GAP * (ordered[high] - ordered[low]):
        low -= 1
    return None if high - low == len(values) - 1 else (float(ordered[low]), float(ordered[high]))
