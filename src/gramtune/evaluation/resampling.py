"""Scoring on bootstrap resamples. Models that are scored on the same resamples can be compared pair by pair."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gramtune.metrics.bootstrap import RESAMPLES, Estimate, bootstrap
from gramtune.metrics.registry import Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array

_MOST_BYTES_KEPT = 64_000_000


class Resamples:
    """The bootstrap resamples of some rows. They cover the draw of those rows, and not that of the training data.

    Args:
        groups: (rows,) each row's group. A group is drawn as a whole.
        strata: (rows,) each row's stratum. Every resample keeps the number of groups in each stratum.
    """

    def __init__(self, groups: Array, strata: Array, count: int = RESAMPLES) -> None:
        self._groups = groups
        self._strata = strata
        self._count = count

    def estimate(self, requests: Sequence[tuple[ScoredSet, Metric]]) -> list[Estimate]:
        """One estimate for each request. Requests that follow one another on one set share its class totals."""
        if not requests:
            return []
        group_count = len(np.unique(self._groups))
        estimates = []
        for scored, metric in requests:
            value = metric(scored)
            shortfall = metric.shortfall(scored, self._groups) if metric.shortfall else None
            fallback = None if _ignores_the_text(scored, metric) else _fallback_interval(metric, value, group_count)
            estimates.append(Estimate(value, [], fallback, shortfall, is_of_numbers=scored.gold.dtype.kind == "f"))

        for repeats in self._batches():
            current_set = None
            for estimate, (scored, metric) in zip(estimates, requests, strict=True):
                if scored is not current_set:
                    current_set = scored
                    resampled_set = replace(scored, repeats=repeats)
                estimate.resampled.extend(metric.function(resampled_set).tolist())
        return estimates

    def _batches(self) -> Iterable[Array]:
        """The draws are seeded, so those of a very large set are repeated instead of being kept in memory."""
        if len(self._groups) * self._count > _MOST_BYTES_KEPT:
            return bootstrap(self._groups, self._strata, self._count)
        return self._kept_batches

    @cached_property
    def _kept_batches(self) -> list[Array]:
        return list(bootstrap(self._groups, self._strata, self._count))


def _ignores_the_text(scored: ScoredSet, metric: Metric) -> bool:
    """Whether all rows get the same output, although their gold values differ.

    If such a score is the same in every resample, then it is so by definition, like a constant's correlation of 0.
    """
    output = metric.needs.read_from(scored)
    return output is not None and not (output != output[:1]).any() and bool((scored.gold != scored.gold[:1]).any())


def _fallback_interval(metric: Metric, value: float, group_count: int) -> tuple[float, float]:
    """The interval of a score that is the same in every resample, such as a perfect score.

    Resampling cannot show an outcome that no group had. The interval allows for the largest share of groups that
    may still have such an outcome (Clopper and Pearson 1934).
    """
    share = 1 - 0.025 ** (1 / group_count)
    if metric.direction == "minimize" or not 0 <= value <= 1:
        return value - share * abs(value), value + share * (abs(value) or 1)
    return value * (1 - share), value + share * (1 - value)
