"""Dealing documents into folds.

This is our own code on NumPy's frozen legacy generator, because a stored study must meet the same folds again
whatever libraries are installed by then.
"""

import numpy as np

from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError

MOST_FOLDS = 100


def assign_folds(corpus: Corpus, strata: Array, count: int, seed: int) -> Array:
    """Each document's fold, from 0: the user's own, or else `count` that follow the dates or are seeded."""
    if corpus.dates is not None:
        return forward_folds(corpus.dates, count)
    if corpus.fold_names is not None:
        names = set(corpus.fold_names)
        if not 2 <= len(names) <= MOST_FOLDS:
            raise InputError(
                f"The `fold` column needs 2 to {MOST_FOLDS} different values, but has {len(names):,}. "
                "Name another column, or remove `fold`."
            )
        try:
            ordered = sorted(names, key=lambda name: (float(name), name))
        except ValueError:
            ordered = sorted(names)
        return np.array([ordered.index(name) for name in corpus.fold_names])

    if (units := int(corpus.groups.max()) + 1) < count:
        kind, hint = ("groups", "loosen `group` and `duplicates`") if units < len(corpus) else ("documents", "add rows")
        raise InputError(f"{units} {kind} cannot fill {count} folds; lower `folds` or {hint}.")
    return equal_folds(strata, corpus.groups, count, seed)


def forward_folds(dates: Array, count: int) -> Array:
    """−1 for the earlier half of the rows, and up to `count` folds of the later half. A date is never divided.

    Folds that began sooner would be scored by models of so few rows that they would say little of the final one.
    """
    periods = periods_in_time(dates, 0.5 + np.arange(count) / (2 * count))
    if periods.max() < 2:
        raise InputError(
            f"The rows to tune on have {len(np.unique(dates))} different date(s), and folds that go forward in time "
            "need three. Give finer dates, or remove `date` and name the column as `group`."
        )
    return periods - 1


def periods_in_time(dates: Array, shares: Array) -> Array:
    """Each row's period, from 0. One begins at the change of date that is nearest to each of the ascending `shares`."""
    _, codes, sizes = np.unique(dates, return_inverse=True, return_counts=True)
    changes = np.cumsum(sizes)[:-1] / len(dates)
    cuts = list[int]()
    for share in shares[: len(changes)]:  # Large dates would draw several cuts, so each change is taken only once.
        cuts.append(next(int(at) for at in np.argsort(np.abs(changes - share), kind="stable") if at not in cuts))
    return np.searchsorted(np.sort(cuts), codes)


def equal_folds(strata: Array, groups: Array, count: int, seed: int) -> Array:
    return stratified_group_split(strata, groups, np.full(count, 1 / count), seed)


def stratified_group_split(strata: Array, groups: Array, shares: Array, seed: int) -> Array:
    """Split the rows into parts of relative sizes `shares`, stratified and by whole groups. Returns each row's part."""
    _, groups = np.unique(groups, return_inverse=True)
    _, strata = np.unique(strata, return_inverse=True)
    shuffled = np.random.RandomState(seed).permutation(groups.max() + 1)
    parts = np.empty(len(shuffled), np.int64)
    filled = np.zeros(len(shares))

    if len(shuffled) == len(groups):
        stratum_of_group = strata[np.argsort(groups)]
        # Each row in turn goes to the part that is least full with half of that row in it.
        fullness = (np.arange(len(groups)) + 0.5) / shares[:, None]
        turns = np.argsort(fullness.ravel(), kind="stable")[: len(groups)] // len(groups)
        parts[shuffled[np.argsort(stratum_of_group[shuffled], kind="stable")]] = turns
        return parts[groups]

    # Large groups first; each goes where its strata are furthest from full, and then where most room is left.
    from scipy.sparse import csr_array  # Predicting starts sooner without it.

    contents = csr_array((np.ones(len(groups)), (groups, strata)))
    totals = np.bincount(strata)
    sizes = np.bincount(groups)
    held = np.zeros((len(totals), len(shares)))
    by_size = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    for group in by_size[sizes[by_size] > 1]:
        entries = slice(contents.indptr[group], contents.indptr[group + 1])
        group_strata = contents.indices[entries]
        amounts = contents.data[entries, None]
        fullness = (amounts * (held[group_strata] + amounts / 2) / totals[group_strata, None]).sum(axis=0) / shares
        parts[group] = part = np.lexsort((filled / shares, fullness))[0]
        held[group_strata, part] += amounts[:, 0]
        filled[part] += sizes[group]
    singles = by_size[sizes[by_size] == 1]
    single_strata = contents.indices[contents.indptr[singles]]
    parts[singles] = _parts_of_single_rows(
        single_strata.tolist(), totals.tolist(), held.tolist(), filled.tolist(), shares.tolist()
    )
    return parts[groups]


def _parts_of_single_rows(
    strata: list[int], totals: list[int], held: list[list[float]], filled: list[float], shares: list[float]
) -> list[int]:
    """The same rule for groups of one row. Most groups are such, and lists are much faster for them than arrays."""
    parts = []
    for stratum in strata:
        counts = held[stratum]
        total = totals[stratum]
        _, _, part = min(
            ((counts[part] + 0.5) / total / share, filled[part] / share, part) for part, share in enumerate(shares)
        )
        counts[part] += 1
        filled[part] += 1
        parts.append(part)
    return parts
