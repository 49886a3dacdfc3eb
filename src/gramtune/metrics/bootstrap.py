"""Bootstrap resamples, the intervals that they give, and paired differences."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gramtune.arrays import Array
from gramtune.console import figure

RESAMPLES = 1000
FEWEST_UNITS = 30
"""With fewer documents or groups to resample, an interval tends to be too narrow."""
_ENTRIES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Interval:
    """A score with its 95% interval."""

    value: float
    low: float
    high: float

    def texts(self, sign: str = "") -> list[str]:
        """The three numbers, all with the same decimals."""
        size = max(abs(self.low), abs(self.high))
        return [figure(number, size=size, sign=sign) for number in (self.value, self.low, self.high)]


@dataclass(frozen=True)
class Estimate:
    """A score, and its value in each bootstrap resample. `fallback` is the interval if those are all equal."""

    value: float
    resampled: list[float]
    fallback: tuple[float, float] | None = None

    @property
    def interval(self) -> Interval:
        """The resamples of a biased score can all lie on one side of it, so the interval is widened to hold it."""
        defined = [value for value in self.resampled if not math.isnan(value)] or [self.value]
        low, high = np.percentile(defined, [2.5, 97.5]).tolist()
        if self.fallback and math.isclose(low, high, abs_tol=1e-12):
            low, high = self.fallback
        return Interval(self.value, min(self.value, low), max(self.value, high))


def paired_difference(first: Estimate, second: Estimate) -> Interval:
    """`first` minus `second`. Both must be scores of the same rows, so that their resamples are the same."""
    ours, theirs = (np.array([one.value, *one.resampled]) for one in (first, second))
    value, *resampled = np.where(np.isclose(ours, theirs, rtol=1e-12, atol=0), 0, ours - theirs).tolist()
    return Estimate(value, resampled).interval


def bootstrap(groups: Array, strata: Array, count: int) -> Iterator[Array]:
    """How often each row occurs in each of `count` resamples, as (rows, resamples) matrices of a bounded size.

    Whole groups are drawn with replacement within each stratum. The draws depend on the arguments alone, so that
    two models are scored on the same resamples.
    """
    random = np.random.RandomState(0)
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    _, pools, sizes = np.unique(strata[first_rows], return_inverse=True, return_counts=True)
    by_pool = np.argsort(pools, kind="stable")
    at_once = max(_ENTRIES_AT_ONCE // len(groups), 1)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    bounds = np.repeat(sizes, sizes) if len(sizes) > 1 else sizes[0]
    for done in range(0, count, at_once):
        resamples = min(at_once, count - done)
        drawn = by_pool[starts + random.randint(bounds, size=(resamples, len(pools)))]
        repeats = np.bincount((drawn * resamples + np.arange(resamples)[:, None]).ravel(), minlength=drawn.size)
        yield repeats.reshape(-1, resamples).astype(float)[groups]
