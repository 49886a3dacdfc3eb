"""Bootstrap resamples, the intervals that they give, and paired differences."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gramtune.console import figure
from gramtune.runtime.arrays import Array

RESAMPLES = 1000
FEWEST_UNITS = 30
"""With fewer documents or groups to resample, an interval tends to be too narrow."""
_ENTRIES_AT_ONCE = 2_000_000
_NEGLIGIBLE_CORRECTION = 0.5  # in standard errors; it undoes a bias twice, so that is a bias of a quarter


@dataclass(frozen=True)
class Interval:
    """A score with its 95% interval."""

    value: float
    low: float
    high: float

    def texts(self, sign: str = "") -> list[str]:
        """The value and the two ends as text, all with the same decimals. The `sign` "+" marks positive numbers."""
        size = max(abs(self.low), abs(self.high))
        return [figure(number, size=size, sign=sign) for number in (self.value, self.low, self.high)]

    def is_clearly_above_zero(self, sign: int) -> bool:
        """Whether the whole interval lies above 0 once it is multiplied by `sign`."""
        return min(sign * self.low, sign * self.high) > 0


@dataclass(frozen=True)
class Estimate:
    """A score, and its value in each bootstrap resample.

    Attributes:
        fallback: the interval if all resamples agree.
        shortfall: how far the score may lie below the true score, if the metric can tell that itself.
        is_of_numbers: whether the target is a number. The resamples of R² can have a long tail, which is no sign of a
            bias, so such an interval is never extended.
    """

    value: float
    resampled: list[float]
    fallback: tuple[float, float] | None = None
    shortfall: float | None = None
    is_of_numbers: bool = False

    @property
    def interval(self) -> Interval:
        """The 95% interval. It passes 0 or 1, where most metrics end, only if a score does."""
        low, high = self._ends()
        if self.fallback and math.isclose(low, high, abs_tol=1e-12):
            low, high = self.fallback
        else:
            scores = np.array([self.value, *self.resampled])
            low = low if (scores < 0).any() else max(low, 0.0)
            high = high if (scores > 1).any() else min(high, 1.0)
        return Interval(self.value, min(self.value, low), max(self.value, high))

    def _ends(self) -> tuple[float, float]:
        """The percentile interval, extended to hold the bias-corrected interval if the score is clearly biased.

        A biased score lies off the true score, and its resamples lie off the score once more. Both steps are undone.
        The size of the first step is uncertain, so the other end stays where it is.
        """
        defined = [value for value in self.resampled if not math.isnan(value)] or [self.value]
        low, high = np.percentile(defined, [2.5, 97.5]).tolist()
        if self.is_of_numbers:
            return low, high
        resamples_shortfall = self.value - float(np.mean(defined))
        correction = resamples_shortfall + (resamples_shortfall if self.shortfall is None else self.shortfall)
        if abs(correction) > _NEGLIGIBLE_CORRECTION * np.std(defined) > 0:
            return min(low, low + correction), max(high, high + correction)
        return low, high


def paired_difference(first: Estimate, second: Estimate) -> Interval:
    """`first` minus `second`. Both must be scores of the same rows, so that their resamples are the same."""
    first_values = np.array([first.value, *first.resampled])
    second_values = np.array([second.value, *second.resampled])
    differences = first_values - second_values
    differences[np.isclose(first_values, second_values, rtol=1e-12, atol=0)] = 0  # A rounding error is no difference.
    shortfall = None
    if first.shortfall is not None and second.shortfall is not None:
        shortfall = first.shortfall - second.shortfall
    value = float(differences[0])
    low, high = Estimate(
        value, differences[1:].tolist(), shortfall=shortfall, is_of_numbers=first.is_of_numbers
    )._ends()
    return Interval(value, min(value, low), max(value, high))


def bootstrap(groups: Array, strata: Array, count: int) -> Iterator[Array]:
    """How often each row occurs in each of `count` resamples, as (rows, resamples) matrices of a bounded size.

    Whole groups are drawn with replacement within each stratum. The draws depend on the arguments alone, so that
    two models are scored on the same resamples. A group is drawn once on average, so a byte holds each count.
    """
    random = np.random.RandomState(0)
    _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    _, stratum_of_group, stratum_sizes = np.unique(strata[first_rows], return_inverse=True, return_counts=True)
    group_count = len(first_rows)
    # With the groups sorted by stratum, each draw picks a place in the range of its own stratum.
    groups_by_stratum = np.argsort(stratum_of_group, kind="stable")
    range_starts = np.repeat(np.cumsum(stratum_sizes) - stratum_sizes, stratum_sizes)
    range_sizes = np.repeat(stratum_sizes, stratum_sizes)

    at_once = max(_ENTRIES_AT_ONCE // len(groups), 1)
    for done in range(0, count, at_once):
        resamples = min(at_once, count - done)
        if len(stratum_sizes) == 1:
            drawn = random.randint(group_count, size=(resamples, group_count))
        else:
            drawn = groups_by_stratum[range_starts + random.randint(range_sizes, size=(resamples, group_count))]
        drawn += group_count * np.arange(resamples)[:, None]  # Each resample counts into bins of its own.
        repeats = np.bincount(drawn.ravel(), minlength=drawn.size).astype(np.uint8).reshape(drawn.shape)
        yield np.ascontiguousarray(repeats.T)[group_of_row]
