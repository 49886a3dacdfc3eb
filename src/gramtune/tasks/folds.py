"""Dividing documents into folds.

This is our own code on NumPy's frozen legacy generator, because a stored study must meet the same folds again
whatever libraries are installed by then.
"""

from dataclasses import replace

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError

MOST_FOLDS = 100


def assign_folds(corpus: Corpus, strata: Array, count: int, seed: int) -> Array:
    """Each document's fold, from 0: the user's own folds, or else `count` folds, by date or at random.

    A document that a model picked gets −1, so it is only trained on.
    """
    if corpus.picked is not None:
        is_random = corpus.is_random
        folds = np.full(len(corpus), -1)
        folds[is_random] = assign_folds(replace(corpus.take(is_random), picked=None), strata[is_random], count, seed)
        return folds
    if corpus.dates is not None:
        return forward_folds(corpus.dates, count)
    if corpus.fold_names is not None:
        return _named_folds(corpus.fold_names)

    groups = int(corpus.groups.max()) + 1
    if groups < count:
        if groups < len(corpus):
            raise InputError(
                f"{groups} groups cannot fill {count} folds. Rows form a group if they share a `group` value, or are "
                "copies of one text. Lower `folds` at the top of the study file, or add rows of other groups."
            )
        raise InputError(
            f"{groups} documents cannot fill {count} folds. Lower `folds` at the top of the study file, or add rows."
        )
    return equal_folds(strata, corpus.groups, count, seed)


def _named_folds(fold_names: Array) -> Array:
    """The folds in the order of their names, which is numeric if all names are numbers."""
    names = set(fold_names)
    if not 2 <= len(names) <= MOST_FOLDS:
        raise InputError(
            f"The `fold` column needs 2 to {MOST_FOLDS} different values, but has {len(names):,}. "
            "Name another column, or remove `fold`."
        )
    try:
        ordered = sorted(names, key=lambda name: (float(name), name))
    except ValueError:
        ordered = sorted(names)
    return np.array([ordered.index(name) for name in fold_names])


def forward_folds(dates: Array, count: int) -> Array:
    """−1 for the earlier half of the rows, and up to `count` folds of the later half. A date is never divided.

    Folds that began sooner would be scored by models of so few rows that they would say little of the final model.
    """
    periods = periods_in_time(dates, 0.5 + np.arange(count) / (2 * count))
    if periods.max() < 2:
        raise InputError(
            f"The training rows have {len(np.unique(dates))} different date(s), and folds that go forward in time "
            "need three. Give finer dates, or remove `date` and name the column as `group` under [data]."
        )
    return periods - 1


def periods_in_time(dates: Array, shares: Array) -> Array:
    """Each row's period, from 0. A period begins at the change of date nearest to each of the ascending `shares`."""
    _, codes, sizes = np.unique(dates, return_inverse=True, return_counts=True)
    changes = np.cumsum(sizes)[:-1] / len(dates)
    cuts: list[int] = []
    for share in shares[: len(changes)]:
        # Beside a date with many rows, one change may be the nearest to several shares. It is taken only once.
        nearest_first = np.argsort(np.abs(changes - share), kind="stable").tolist()
        cuts.append(next(change for change in nearest_first if change not in cuts))
    return np.searchsorted(np.sort(cuts), codes)


def equal_folds(strata: Array, groups: Array, count: int, seed: int) -> Array:
    """Each row's fold among `count` folds of about equal size."""
    return stratified_group_split(strata, groups, np.full(count, 1 / count), seed)


def stratified_group_split(strata: Array, groups: Array, shares: Array, seed: int) -> Array:
    """Split the rows into parts of relative sizes `shares`, stratified and by whole groups. Returns each row's part."""
    _, groups = np.unique(groups, return_inverse=True)
    _, strata = np.unique(strata, return_inverse=True)
    shuffled = np.random.RandomState(seed).permutation(groups.max() + 1)
    if len(shuffled) == len(groups):
        part_of_group = _split_single_rows(strata[np.argsort(groups)], shuffled, shares)
    else:
        part_of_group = _split_groups(strata, groups, shuffled, shares)
    return part_of_group[groups]


def _split_single_rows(strata: Array, shuffled: Array, shares: Array) -> Array:
    """Go through the rows stratum by stratum, and give each row to the part that is least full."""
    rows = len(shuffled)
    # (parts, rows) how full each part would be with half of its first, second, third... row in it.
    fullness = (np.arange(rows) + 0.5) / shares[:, None]
    part_of_each_turn = np.argsort(fullness.ravel(), kind="stable")[:rows] // rows
    parts = np.empty(rows, np.int64)
    parts[shuffled[np.argsort(strata[shuffled], kind="stable")]] = part_of_each_turn
    return parts


def _split_groups(strata: Array, groups: Array, shuffled: Array, shares: Array) -> Array:
    """Go through the groups from the largest down, and give each to the part in which its strata are least full.

    The part that is least full overall breaks a tie.
    """
    from scipy.sparse import csr_array  # Predicting starts sooner without it.

    rows_by_group_and_stratum = csr_array((np.ones(len(groups)), (groups, strata)))
    stratum_sizes = np.bincount(strata)
    group_sizes = np.bincount(groups)
    parts = np.empty(len(shuffled), np.int64)
    part_sizes = np.zeros(len(shares))
    held = np.zeros((len(stratum_sizes), len(shares)))  # how many rows of each stratum each part holds so far
    by_size = shuffled[np.argsort(-group_sizes[shuffled], kind="stable")]
    for group in by_size[group_sizes[by_size] > 1]:
        entries = slice(rows_by_group_and_stratum.indptr[group], rows_by_group_and_stratum.indptr[group + 1])
        group_strata = rows_by_group_and_stratum.indices[entries]
        amounts = rows_by_group_and_stratum.data[entries, None]
        fullness_by_stratum = amounts * (held[group_strata] + amounts / 2) / stratum_sizes[group_strata, None]
        fullness = fullness_by_stratum.sum(axis=0) / shares
        part = np.lexsort((part_sizes / shares, fullness))[0]
        parts[group] = part
        held[group_strata, part] += amounts[:, 0]
        part_sizes[part] += group_sizes[group]

    singles = by_size[group_sizes[by_size] == 1]
    single_strata = rows_by_group_and_stratum.indices[rows_by_group_and_stratum.indptr[singles]]
    parts[singles] = _split_groups_of_one_row(
        single_strata.tolist(), stratum_sizes.tolist(), held.tolist(), part_sizes.tolist(), shares.tolist()
    )
    return parts


def _split_groups_of_one_row(
    strata: list[int], stratum_sizes: list[int], held: list[list[float]], part_sizes: list[float], shares: list[float]
) -> list[int]:
    """The rule of `_split_groups` for groups of one row. Most groups are such, and lists are much faster for them."""
    parts = []
    for stratum in strata:
        counts = held[stratum]
        size = stratum_sizes[stratum]
        _, _, part = min(
            ((counts[part] + 0.5) / size / share, part_sizes[part] / share, part) for part, share in enumerate(shares)
        )
        counts[part] += 1
        part_sizes[part] += 1
        parts.append(part)
    return parts
