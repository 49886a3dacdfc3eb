"""The rows that matter to each lane of a dense SVM, and the loops over them.

A row beyond the margin adds nothing to a lane's loss or gradient, and with many classes nearly all rows are.
So each lane lists the rows inside or near its margin. The products walk over the rows in blocks that fit the
processor's cache, serving every lane from each block, so that memory is read once for all lanes.
"""

import numpy as np

from gramtune.arrays import compiled
from gramtune.runtime.arrays import Array

_BLOCK_NUMBERS = 48_000  # under 200 kB of float32, which any second-level cache holds
_MOST_LINE_STEPS = 40
_LINE_TOLERANCE = 0.01  # on the slope, as a share of the slope at the start


class WorkingSet:
    """For each lane, some rows with their signed costs and their distances under the lane's current weights.

    In every method `lanes` holds the numbers of the lanes to work on, and the other arrays have one row for each.
    """

    def __init__(self, rows: Array, costs: Array) -> None:
        """`rows` is (n, d) and `costs` (lanes, n), both float32 in C order."""
        self._rows = rows
        self._all_costs = costs
        self._block = max(_BLOCK_NUMBERS // max(rows.shape[1], 1), 8)
        self._sizes = np.zeros(len(costs), np.int64)
        self._members = np.empty(costs.shape, np.int32)
        self._costs = np.empty(costs.shape, np.float32)
        self._distances = np.empty(costs.shape, np.float32)
        self._slopes = np.empty(costs.shape, np.float32)
        self._state = (self._sizes, self._members, self._costs, self._distances)  # the arguments that kernels share

    def choose(self, lanes: Array, weights: Array, bands: Array) -> Array:
        """Look at all rows, keep those with yᵢ w·xᵢ < 1 + band, and return each lane's objective."""
        single = weights.astype(np.float32)
        if single[:, :-1].any():
            distances = single[:, :-1] @ self._rows.T
        else:
            distances = np.zeros((len(lanes), len(self._rows)), np.float32)
        distances += single[:, -1:]
        objectives: Array = np.vecdot(weights, weights) / 2
        _choose(self._all_costs, distances, lanes, bands, *self._state, objectives)
        return objectives

    def gradients(self, lanes: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Each lane's gradient w − 2 Σ cᵢ (yᵢ − w·xᵢ) xᵢ, row count and 2 Σ cᵢ, over the rows inside its margin."""
        gradients = weights.copy()
        counts = np.zeros(len(lanes))
        curvatures = np.zeros(len(lanes))
        _add_gradients(self._rows, self._block, lanes, *self._state, gradients, counts, curvatures)
        return gradients, counts, curvatures

    def advance(self, lanes: Array, weights: Array, directions: Array) -> Array:
        """Move the distances to the lowest point along each float32 direction, and return the (lanes,) multiples."""
        _project(self._rows, self._block, lanes, self._sizes, self._members, directions, self._slopes)
        along = np.vecdot(weights, directions)
        squares = np.vecdot(directions, directions, dtype=np.float64)
        lengths = np.zeros(len(lanes))
        _search_lines(lanes, self._sizes, self._costs, self._distances, self._slopes, along, squares, lengths)
        return lengths


@compiled
def _choose(
    all_costs: Array, all_distances: Array, lanes: Array, bands: Array, sizes: Array, members: Array, costs: Array,
    distances: Array, objectives: Array,
) -> None:  # fmt: skip
    for at in range(len(lanes)):
        lane = lanes[at]
        size = 0
        loss = 0.0
        for row in range(all_costs.shape[1]):
            cost = all_costs[lane, row]
            distance = all_distances[at, row]
            shortfall = 1 - (distance if cost > 0 else -distance)
            loss += abs(cost) * max(shortfall, 0.0) ** 2
            # Always writing, and counting only the rows to keep, avoids a branch that cannot be predicted.
            members[lane, size] = row
            costs[lane, size] = cost
            distances[lane, size] = distance
            size += (cost != 0) & (shortfall > -bands[at])
        sizes[lane] = size
        objectives[at] += loss


@compiled
def _add_gradients(
    rows: Array, block: int, lanes: Array, sizes: Array, members: Array, costs: Array, distances: Array,
    gradients: Array, counts: Array, curvatures: Array,
) -> None:  # fmt: skip
    """Add the loss's part of `WorkingSet.gradients`. A row's pull is its factor 2 cᵢ (yᵢ − w·xᵢ) in that sum."""
    width = rows.shape[1]
    cursors = np.zeros(len(lanes), np.int64)
    inside = np.zeros(block + 4, np.int64)
    pulls = np.zeros(block + 4, np.float32)
    total = np.zeros(width, np.float32)
    for stop in range(block, len(rows) + block, block):
        for at in range(len(lanes)):
            lane = lanes[at]
            entry = cursors[at]
            count = 0
            pull = 0.0
            curvature = 0.0
            while entry < sizes[lane] and members[lane, entry] < stop:
                cost = costs[lane, entry]
                shortfall = max(abs(cost) - cost * distances[lane, entry], np.float32(0))
                inside[count] = members[lane, entry]
                pulls[count] = 2 * (shortfall if cost > 0 else -shortfall)
                pull += pulls[count]
                curvature += 2.0 * abs(cost) * (shortfall > 0)
                count += int(shortfall > 0)  # As in `_choose`, this avoids a branch.
                entry += 1
            cursors[at] = entry
            if not count:
                continue
            # Four rows at a time need a quarter of the stores. The last four are filled up with rows of no effect.
            for spare in range(count, count + 3):
                inside[spare] = inside[0]
                pulls[spare] = 0
            for k in range(0, count, 4):
                a = inside[k]
                b = inside[k + 1]
                c = inside[k + 2]
                d = inside[k + 3]
                pull_a = pulls[k]
                pull_b = pulls[k + 1]
                pull_c = pulls[k + 2]
                pull_d = pulls[k + 3]
                for j in range(width):
                    total[j] += pull_a * rows[a, j] + pull_b * rows[b, j] + pull_c * rows[c, j] + pull_d * rows[d, j]
            for j in range(width):  # float32 is exact enough within a block, but not over all rows
                gradients[at, j] -= total[j]
                total[j] = 0
            gradients[at, width] -= pull
            counts[at] += count
            curvatures[at] += curvature


@compiled
def _project(
    rows: Array, block: int, lanes: Array, sizes: Array, members: Array, directions: Array, slopes: Array
) -> None:
    """Set `slopes` to each member's product with its lane's direction, four rows at a time to share the loads."""
    width = rows.shape[1]
    cursors = np.zeros(len(lanes), np.int64)
    for stop in range(block, len(rows) + block, block):
        for at in range(len(lanes)):
            lane = lanes[at]
            first = cursors[at]
            last = sizes[lane] - 1
            while first <= last and members[lane, first] < stop:
                second = min(first + 1, last)
                third = min(first + 2, last)
                fourth = min(first + 3, last)
                a = members[lane, first]
                b = members[lane, second]
                c = members[lane, third]
                d = members[lane, fourth]
                intercept = directions[at, width]
                sum_a = intercept
                sum_b = intercept
                sum_c = intercept
                sum_d = intercept
                for j in range(width):
                    sum_a += directions[at, j] * rows[a, j]
                    sum_b += directions[at, j] * rows[b, j]
                    sum_c += directions[at, j] * rows[c, j]
                    sum_d += directions[at, j] * rows[d, j]
                slopes[lane, first] = sum_a
                slopes[lane, second] = sum_b
                slopes[lane, third] = sum_c
                slopes[lane, fourth] = sum_d
                first += 4
            cursors[at] = first


@compiled
def _search_lines(
    lanes: Array, sizes: Array, costs: Array, distances: Array, slopes: Array, along: Array, squares: Array,
    lengths: Array,
) -> None:  # fmt: skip
    """Find each lane's step by Newton's method on the piecewise linear derivative, kept inside a bracket."""
    for at in range(len(lanes)):
        lane = lanes[at]
        step = 0.0
        low = 0.0
        high = np.inf
        enough = 0.0
        for _ in range(_MOST_LINE_STEPS):
            first = along[at] + step * squares[at]  # the objective's first and second derivative at this step
            second = squares[at]
            for entry in range(sizes[lane]):
                cost = np.float64(costs[lane, entry])
                slope = np.float64(slopes[lane, entry])
                shortfall = abs(cost) - cost * (distances[lane, entry] + step * slope)
                inside = 2.0 if shortfall > 0 else 0.0
                first -= inside * shortfall * (slope if cost > 0 else -slope)
                second += inside * abs(cost) * slope * slope
            if step == 0:
                enough = -_LINE_TOLERANCE * first
            if enough <= 0 or abs(first) <= enough:
                break
            if first < 0:
                low = step
            else:
                high = step
            step -= first / second
            if not low < step < high:
                step = (low + high) / 2
        for entry in range(sizes[lane]):
            distances[lane, entry] += step * slopes[lane, entry]
        lengths[at] = step
