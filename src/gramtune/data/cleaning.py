"""Keeping repeated texts and outliers from distorting a study."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gramtune.data.corpus import COPIES, Corpus, first_places, first_seen_codes
from gramtune.data.dataset import Dataset
from gramtune.data.spellings import single_labels
from gramtune.runtime.arrays import Array, objects
from gramtune.runtime.errors import quoted, warn

_LARGEST_JOINED_SHARE = 0.5
_MOST_GROWTH = 0.15  # of the largest group by near copies, as a share of the rows
_SHORTEST_ORIGINAL = 20  # in bytes of UTF-8; shorter texts, such as "thanks", recur by themselves
_FEWEST_ORIGINALS = 3
_FEWEST_COPIED_ROWS = 10
_FEWEST_VALUES = 10
_MOST_OUTLIER_SHARE = 0.02
_MOST_CODE_SHARE = 0.1
_OUTLIER_GAP = 10


def with_copies_grouped(dataset: Dataset) -> Dataset:
    """Link the documents whose texts are near copies, so that none is split off.

    Copies also join the user's groups that they lie in. Where near copies join too many, only equal texts are linked.
    """
    by_family = None
    if dataset.train.fingerprints is not None:
        by_family = _linked(dataset, _family_names)
        if _share_of_largest_group(by_family.tuning) <= _MOST_GROWTH:
            return by_family

    by_key = _linked(dataset, lambda corpus: corpus.text_keys)
    before = _share_of_largest_group(dataset.tuning)
    after = _share_of_largest_group(by_key.tuning)
    if before <= _LARGEST_JOINED_SHARE < after:
        warn(
            f"So many texts are copies of each other that keeping the copies in one fold would join {after:.0%} of "
            "the rows in one group. The copies are therefore spread over the folds, and the out-of-fold scores may be "
            "too high."
        )
        return dataset
    if by_family and _share_of_largest_group(by_family.tuning) <= after + _MOST_GROWTH:
        return by_family
    return by_key


def _family_names(corpus: Corpus) -> list[str]:
    """A name that each document shares with its near copies. An empty text has none."""
    assert corpus.fingerprints is not None
    families = corpus.fingerprints["family"].tolist()
    return [str(family) if text.strip() else "" for family, text in zip(families, corpus.texts, strict=True)]


def _linked(dataset: Dataset, names_of: Callable[[Corpus], list[str]]) -> Dataset:
    """Link the documents that have the same name, unless it is blank."""
    names = {split: names_of(corpus) for split, corpus in dataset.splits.items()}
    counts = Counter(name for of_split in names.values() for name in of_split if name.strip())
    if max(counts.values(), default=1) == 1:
        return dataset
    splits = {}
    for split, corpus in dataset.splits.items():
        links = objects(((COPIES, name),) if counts[name] > 1 else () for name in names[split])
        splits[split] = replace(corpus, links=corpus.links + links)
    return dataset.with_splits(splits)


def without_oversampling(dataset: Dataset) -> Dataset:
    """Keep one of the identical training rows of each class that was oversampled by copying.

    Such rows give a wrong share of the class, to the model, to its threshold and to every score.
    """
    train = dataset.train
    if train.weights is not None or train.vectors is not None:
        return dataset
    if any(values.dtype != object for values in train.targets.values()):
        return dataset
    classes = first_seen_codes(list(zip(*train.targets.values(), strict=True)))
    columns = [train.parts, classes.tolist(), train.links]
    columns += [list(map(str, cells)) for cells in train.features.values()]  # As strings, missing cells are equal.
    if train.dates is not None:
        columns.append(train.dates.tolist())
    firsts = first_places(first_seen_codes(list(zip(*columns, strict=True))))
    is_first = firsts == np.arange(len(train))
    is_repeated = np.bincount(firsts, minlength=len(train)) > 1
    is_long = np.array([len("".join(parts).encode(errors="replace")) >= _SHORTEST_ORIGINAL for parts in train.parts])

    originals = np.bincount(classes, is_first)
    repeated_shares = np.bincount(classes, is_repeated) / originals
    long_repeated_shares = np.bincount(classes, is_repeated & is_long) / originals
    is_oversampled = long_repeated_shares > max(0.5, 2 * repeated_shares[originals.argmax()])
    is_oversampled &= originals >= _FEWEST_ORIGINALS
    is_oversampled &= np.bincount(classes, ~is_first) >= _FEWEST_COPIED_ROWS
    is_dropped = is_oversampled[classes] & ~is_first
    if not is_dropped.any():
        return dataset
    labels = sorted({label for values in train.targets.values() for label in single_labels(values[is_dropped])})
    warn(
        f"Most rows of {quoted(labels, most=5)} occur several times, as after oversampling. That would distort the "
        f"model and its scores, so {is_dropped.sum():,} repeated rows are left out. If these texts really occur so "
        'often, set `duplicates = "keep"` under [data].'
    )
    return replace(dataset, train=train.take(~is_dropped))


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
                f"The target {name!r} usually runs from {low:g} to {high:g}, but lies far outside that in "
                f"{tuning.where(values != values.clip(low, high))}. Those values are clipped to the usual range. "
                'Correct them, or if they are right, set `outliers = "keep"` under [data].'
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
