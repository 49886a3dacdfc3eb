"""The compiled loops of the SVM solver. `svm.py` explains the method.

Each takes the number of lanes as the length of the tuple `lanes`, so that it is known when compiling.
"""

import numpy as np

from gramtune.arrays import compiled
from gramtune.ngrams.intrinsics import gather, prefetch, scatter, scatter_after_gather, scatter_scaled
from gramtune.runtime.arrays import Array

_OVER_RELAXATION = np.float32(0.2)  # Rows share frequent n-grams, so an exact coordinate step falls short.
_NEGLIGIBLE_GRADIENT = 0.1  # in tolerances; a row with no larger one is left as it is
_ZERO = np.float32(0)
_HALF = np.float32(0.5)
_ONE = np.float32(1)


@compiled
def sweep(
    starts: Array, columns: Array, values: Array, scales: Array, squared_scales: Array,
    squared_norms: Array, dense: Array, rho: Array, costs: Array, tolerances: Array,
    duals: Array, weights: Array, dense_weights: Array, gradients: Array, order: Array, lanes: tuple[int, ...],
) -> None:  # fmt: skip
    """Improve the duals of each row in `order`, and note its largest projected gradient, in tolerances, in `gradients`.

    The loops over the lanes are in float32 and have no branches, so that they become vector instructions.
    """
    width = len(lanes)
    distances = np.empty(width, np.float32)
    steps = np.empty(width, np.float32)
    violations = np.empty(width, np.float32)
    dense_size = len(rho) * width
    for place, row in enumerate(order):
        following = order[min(place + 1, len(order) - 1)]  # The order is random, so the processor cannot foresee it.
        prefetch(columns, starts[following], starts[following + 1])
        prefetch(values, starts[following], starts[following + 1])
        prefetch(costs, following * width, (following + 1) * width)
        prefetch(duals, following * width, (following + 1) * width)
        prefetch(squared_norms, following * width, (following + 1) * width)
        prefetch(dense, following * dense_size, (following + 1) * dense_size)
        gather(weights, columns, values, distances, starts[row], starts[row + 1], lanes)
        scale = np.float32(scales[row])
        for lane in range(width):
            distances[lane] *= scale
        for column in range(len(rho)):
            for lane in range(width):
                distances[lane] += dense[row, column, lane] * np.float32(dense_weights[column, lane])

        for lane in range(width):
            cost = costs[row, lane]
            sign = np.float32(cost > 0) - np.float32(cost < 0)  # 0 leaves the row out of the lane
            diagonal = _HALF / (abs(cost) + np.float32(cost == 0))  # Hsieh's Dᵢᵢ, which the squared hinge adds
            curvature = squared_norms[row, lane] + diagonal
            dual = sign * duals[row, lane]
            step = (abs(sign) - sign * distances[lane] - diagonal * dual) / curvature
            violations[lane] = abs(max(step, -dual)) * curvature / tolerances[lane]
            steps[lane] = sign * max(step * (_ONE + _OVER_RELAXATION * squared_norms[row, lane] / curvature), -dual)
        worst = _ZERO
        for lane in range(width):
            worst = max(worst, violations[lane])
        gradients[row] = worst
        if worst > _NEGLIGIBLE_GRADIENT:
            for column in range(len(rho)):
                for lane in range(width):
                    dense_weights[column, lane] += rho[column, lane] * dense[row, column, lane] * steps[lane]
            for lane in range(width):
                duals[row, lane] += steps[lane]
                steps[lane] *= scale
            if len(squared_scales):
                scatter_scaled(weights, squared_scales, columns, values, steps, starts[row], starts[row + 1], lanes)
            else:
                scatter_after_gather(weights, columns, values, steps, starts[row], starts[row + 1], lanes)


@compiled
def add_rows(
    starts: Array, columns: Array, values: Array, scales: Array, order: Array, duals: Array, weights: Array,
    lanes: tuple[int, ...],
) -> None:  # fmt: skip
    """Add each row in `order`, times its duals, to `weights`."""
    steps = np.empty(len(lanes), np.float32)
    for row in order:
        for lane in range(len(lanes)):
            steps[lane] = duals[row, lane] * scales[row]
        scatter(weights, columns, values, steps, starts[row], starts[row + 1], lanes)


@compiled
def measure(
    starts: Array, columns: Array, values: Array, scales: Array, order: Array, weights: Array, distances: Array,
    lanes: tuple[int, ...],
) -> None:  # fmt: skip
    """Set the `distances` of each row in `order` to its products with `weights`."""
    for row in order:
        gather(weights, columns, values, distances[row], starts[row], starts[row + 1], lanes)
        for lane in range(len(lanes)):
            distances[row, lane] *= scales[row]
