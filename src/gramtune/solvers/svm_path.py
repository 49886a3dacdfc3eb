"""The same SVMs for many values of C: each lane is fitted for a few of them, and interpolated for the others.

A row's distance is smooth in log C, except that it bends wherever a training row enters or leaves the margin. Most
bends are tiny, but those of a row's near copies are not, so no fixed number of fits is accurate on every corpus.
Each value is therefore interpolated twice: by a cubic, and by a cubic that may bend at that very value. Where the two
differ by more than the tolerance, the lane is fitted for more values.

The fits of all lanes and values share the solver's passes, and each starts from its lane's interpolated duals.
The result depends only on the problem and on the set of values.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gramtune.ngrams.counting.rows import Rows
from gramtune.runtime.arrays import Array
from gramtune.solvers import svm

_TOLERANCE = 1.5e-3  # on the estimated error of an interpolated distance; the solver's own error comes on top
_POINTS_OF_A_CUBIC = 4
_POINTS_OF_A_BENT_CUBIC = 6


class _LaneFit(NamedTuple):
    """One lane at one value of C. The duals are divided by their `svm.typical_dual`."""

    duals: Array
    intercept: float
    distances: Array
    converged: bool


class LanePath:
    """One lane's distances for each of the sorted `values` of C. A value's index there is its place."""

    def __init__(self, values: Array, costs: Array, wanted: Array) -> None:
        self.costs = costs
        self.wanted = wanted
        self._values = values
        self._logs = tuple(np.log(values).tolist())
        self._fits: dict[int, _LaneFit] = {}

    def distances(self, place: int) -> Array:
        """Those of the `wanted` rows."""
        distances = np.zeros(len(self.wanted), np.float32)
        for share, fit in self._neighbours(place):
            distances += share * fit.distances
        return distances

    def converged(self, place: int) -> bool:
        return all(fit.converged for _, fit in self._neighbours(place))

    def start(self, place: int) -> tuple[Array, float]:
        """The duals and the intercept to start a fit from."""
        duals = np.zeros(len(self.costs), np.float32)
        intercept = 0.0
        for share, fit in self._neighbours(place):
            duals += share * svm.typical_dual(self._values[place]) * fit.duals
            intercept += share * fit.intercept
        return duals, intercept

    def add(self, place: int, solution: svm.Solution, lane: int) -> None:
        """Keep a fit, which is one `lane` of the solution."""
        duals = solution.duals[:, lane] / svm.typical_dual(self._values[place])
        intercept = float(solution.dense_weights[0, lane])
        self._fits[place] = _LaneFit(duals, intercept, solution.distances[self.wanted, lane], solution.converged)

    def forget_duals(self) -> None:
        """Free the memory that only further fits would need."""
        self._fits = {place: fit._replace(duals=np.zeros(0)) for place, fit in self._fits.items()}

    def uncertain(self, tolerance: float) -> Array:
        """The places that are neither fitted nor interpolated within the tolerance."""
        fitted = tuple(sorted(self._fits))
        others = np.delete(np.arange(len(self._values)), fitted)
        if len(fitted) < _POINTS_OF_A_BENT_CUBIC or not len(others):
            return others
        smooth = _interpolation(self._logs, fitted, may_bend=False)
        bent = _interpolation(self._logs, fitted, may_bend=True)
        differences = (bent - smooth)[others] @ np.array([self._fits[place].distances for place in fitted])
        errors: Array = np.abs(differences).max(axis=1, initial=0)
        return np.compress(errors > tolerance, others)

    def next_fits(self, uncertain: Array, fewest: int) -> list[int]:
        """As many of the `uncertain` places as there are gaps between fits that hold some, or else the `fewest`."""
        fitted = sorted(self._fits)
        gaps = len(np.unique(np.searchsorted(fitted, uncertain)))
        logs = np.array(self._logs)
        return [int(uncertain[index]) for index in spread_out(logs[uncertain], logs[fitted], max(gaps, fewest))]

    def _neighbours(self, place: int) -> list[tuple[float, _LaneFit]]:
        """The fits from which the place is interpolated, each with its share."""
        if place in self._fits:
            return [(1.0, self._fits[place])]
        if not self._fits:
            return []
        fitted = tuple(sorted(self._fits))
        shares = _interpolation(self._logs, fitted, may_bend=False)[place].tolist()
        return [(share, self._fits[other]) for share, other in zip(shares, fitted, strict=True) if share]


def solve_path(
    rows: Rows, costs: Array, values: Array, wanted: Sequence[Array], tolerance_factor: float = 1
) -> list[LanePath]:
    """The path of each lane, which has an intercept.

    Args:
        costs: (rows, lanes) as for `svm.Svms`, at C = 1.
        values: the values of C, sorted and without repeats.
        wanted: for each lane, the numbers of the rows whose distances are needed.
        tolerance_factor: multiplies the tolerances of the fits and of the interpolation.
    """
    paths = [LanePath(values, costs[:, lane].copy(), wanted[lane]) for lane in range(costs.shape[1])]
    for first in range(0, len(paths), svm.LANES_A_PASS):  # Only so many lanes hold their duals at a time.
        _complete(rows, paths[first : first + svm.LANES_A_PASS], values, tolerance_factor)
    return paths


def spread_out(points: Array, taken: Array, count: int) -> list[int]:
    """The indexes of up to `count` points. Each is the farthest from those before it and from the `taken` points."""
    gaps = np.abs(points[:, None] - taken).min(axis=1, initial=np.inf)
    chosen = []
    for _ in range(min(count, len(points))):
        farthest = int(gaps.argmax())
        chosen.append(farthest)
        gaps = np.minimum(gaps, np.abs(points - points[farthest]))
        gaps[farthest] = -1
    return chosen


def _complete(rows: Rows, paths: Sequence[LanePath], values: Array, tolerance_factor: float) -> None:
    """Fit the paths at ever more places, until none is uncertain."""
    wanted = np.zeros(len(rows.scales), bool)
    for path in paths:
        wanted[path.wanted] = True
    unfinished = dict.fromkeys(paths, np.arange(len(values)))
    while unfinished:
        fewest = svm.LANES_A_PASS // len(unfinished)  # Further fits cost little while a pass has idle lanes.
        fits = [(place, path) for path, places in unfinished.items() for place in path.next_fits(places, fewest)]
        fits.sort(key=lambda fit: fit[0])  # A pass lasts until its highest C has converged.
        for first in range(0, len(fits), svm.LANES_A_PASS):
            _fit(rows, fits[first : first + svm.LANES_A_PASS], values, np.flatnonzero(wanted), tolerance_factor)
        for path in list(unfinished):
            unfinished[path] = path.uncertain(tolerance_factor * _TOLERANCE)
            if not len(unfinished[path]):
                del unfinished[path]
                path.forget_duals()


def _fit(
    rows: Rows, fits: Sequence[tuple[int, LanePath]], values: Array, wanted: Array, tolerance_factor: float
) -> None:
    """Fit each path at its place, all in one pass."""
    costs = np.array([np.float32(values[place]) * path.costs for place, path in fits]).T
    duals, intercepts = zip(*(path.start(place) for place, path in fits), strict=True)
    has_earlier_fits = any(intercepts)
    start = (np.array(duals).T, np.array([intercepts])) if has_earlier_fits else None
    solution = svm.solve(rows, np.ones((len(costs), 1)), costs, wanted, start, None, tolerance_factor)
    for lane, (place, path) in enumerate(fits):
        path.add(place, solution, lane)


@lru_cache(256)  # Most lanes are fitted at the same places.
def _interpolation(logs: tuple[float, ...], fitted: tuple[int, ...], may_bend: bool) -> Array:
    """(places, fitted places) the shares of the nearest fits in each place's value.

    They are those of a least-squares cubic in log C, or of a lower degree while there are too few fits.
    """
    points = np.array(logs)
    known = points[list(fitted)]
    count = min(_POINTS_OF_A_BENT_CUBIC if may_bend else _POINTS_OF_A_CUBIC, len(known))
    firsts = np.clip(np.searchsorted(known, points) - count // 2, 0, len(known) - count)
    nearest = firsts[:, None] + np.arange(count)
    offsets = known[nearest] - points[:, None]
    terms = [offsets**power for power in range(min(count, _POINTS_OF_A_CUBIC))]
    if may_bend:
        terms.append(np.abs(offsets))
    shares = np.zeros((len(points), len(known)), np.float32)
    # At an offset of 0, only the constant term is left.
    np.put_along_axis(shares, nearest, np.linalg.pinv(np.stack(terms, axis=2))[:, 0], axis=1)
    return shares
