"""Many linear SVMs on the same rows, fitted in one pass.

Each SVM, or lane, minimises ½‖w‖² + Σᵢ cᵢ max(0, 1 − yᵢ w·xᵢ)², as `LinearSVC` does. The method is dual
coordinate descent (Hsieh et al. 2008), with the weights laid out as columns × lanes so that each non-zero
costs one vector instruction for all lanes.

Dense columns, such as the intercept's, tie every row to every other and would force tiny steps. They are
handled by the method of multipliers: within a sweep their weights follow the duals only by a fraction ρ, and
between sweeps they move by ρ of the way to their exact value. The solution is the same.

Each lane may scale the sparse columns in its own way, as `nb-svm` does. The weights are then kept already multiplied
by those scales, so only the updates need them: a row adds its values times the squared scales.
"""

from typing import NamedTuple

import numpy as np

from gramtune.arrays import compiled
from gramtune.ngrams.counting.naive_bayes import NaiveBayes
from gramtune.ngrams.counting.rows import Rows
from gramtune.ngrams.intrinsics import (
    WIDTHS,
    aligned_zeros,
    gather,
    prefetch,
    scatter,
    scatter_after_gather,
    scatter_scaled,
)
from gramtune.runtime.arrays import Array

# The tolerance on the projected gradient. It leaves distances within about 5e-4, or 1e-3 in the hierarchical model.
_TOLERANCE = 3e-3
_MOST_SWEEPS = 2000
_OVER_RELAXATION = 0.2  # Rows share frequent n-grams, so an exact coordinate step falls short.
_SLOW_SHARE = 0.03  # the share of the rows, those with the largest gradients, that get extra sweeps
_EXTRA_SWEEPS = 3
_DENSE_CURVATURE = 0.05  # what a dense column may add to a row's curvature; with far less, its weight oscillates


class Solution(NamedTuple):
    """A row's distances are Σᵢ duals[i] xᵢ·x over the sparse columns, plus its dense columns × `dense_weights`."""

    duals: Array  # (rows, lanes), with the sign of the label
    dense_weights: Array  # (dense columns, lanes)
    distances: Array  # (rows, lanes), filled in for the rows that were asked for
    converged: bool


def solve(
    rows: Rows,
    dense: Array,
    costs: Array,
    wanted: Array,
    start: tuple[Array, Array] | None = None,
    naive_bayes: NaiveBayes | None = None,
    tolerance_factor: float = 1,
) -> Solution:
    """Fit every lane.

    Args:
        dense: (rows, dense columns) further features, the intercept's column of ones among them.
        costs: (rows, lanes) yᵢ cᵢ; 0 leaves the row out of that lane.
        wanted: the numbers of the rows whose distances are needed.
        start: the duals and dense weights of a similar fit.
        naive_bayes: gives each lane's column scales, which are otherwise 1.
        tolerance_factor: multiplies the tolerance.
    """
    if start:
        duals, dense_weights = start
        duals = _consistent_duals(duals, dense_weights, dense, costs)
    else:
        duals = np.zeros(costs.shape)
        dense_weights = np.zeros((dense.shape[1], costs.shape[1]))
    # Uncorrelated dense columns converge independently, and a rotation leaves the penalty as it is.
    trained = dense[costs.any(axis=1)]
    _, rotation = np.linalg.eigh(trained.T @ trained)
    dense = dense @ rotation
    dense_weights = rotation.T @ dense_weights

    tiles = []  # A tile is as many lanes as fit in the widest vector.
    for first in range(0, costs.shape[1], WIDTHS[-1]):
        tile = slice(first, first + WIDTHS[-1])
        scaling = _scaling(rows, costs[:, tile], naive_bayes.of_classes(tile) if naive_bayes else None)
        guess = (duals[:, tile], dense_weights[:, tile])
        tiles.append(_solve_tile(rows, scaling, dense, costs[:, tile], wanted, *guess, tolerance_factor))
    return Solution(
        duals=np.hstack([tile.duals for tile in tiles]),
        dense_weights=rotation @ np.hstack([tile.dense_weights for tile in tiles]),
        distances=np.hstack([tile.distances for tile in tiles]),
        converged=all(tile.converged for tile in tiles),
    )


def primal_weights(rows: Rows, duals: Array, training: Array, naive_bayes: NaiveBayes | None = None) -> Array:
    """The (columns, lanes) float32 weights that the duals stand for. `training` is the mask of the fitted rows."""
    weights = np.empty((rows.width, duals.shape[1]), np.float32)
    for first in range(0, duals.shape[1], WIDTHS[-1]):
        tile = slice(first, first + WIDTHS[-1])
        used = duals[:, tile].shape[1]
        width = _padded_width(duals[:, tile])
        padded = _padded(duals[:, tile].astype(np.float32))
        tile_weights = aligned_zeros(rows.width, width)
        _add_rows(*rows.arrays, np.flatnonzero(padded.any(axis=1)), padded, tile_weights, (0,) * width)
        if naive_bayes:
            squared_scales = aligned_zeros(rows.width, width)
            naive_bayes.of_classes(tile).fill_squared_scales(rows, training, squared_scales)
            tile_weights *= squared_scales
        weights[:, tile] = tile_weights[:, :used]
    return weights


class _Scaling(NamedTuple):
    """The (columns, lanes) squared scales, and the (rows, lanes) squared norms under them, or empty arrays."""

    squared_scales: Array
    squared_norms: Array


def _scaling(rows: Rows, costs: Array, naive_bayes: NaiveBayes | None) -> _Scaling:
    width = _padded_width(costs)
    if naive_bayes is None:
        return _Scaling(np.zeros((0, width), np.float32), np.zeros((0, width), np.float32))
    training = np.asarray(costs.any(axis=1))
    scales = aligned_zeros(rows.width, width)
    naive_bayes.fill_squared_scales(rows, training, scales)
    norms = np.zeros((len(costs), width), np.float32)
    squared_values = rows.values[: rows.starts[-1]] ** 2
    trained = np.flatnonzero(training)
    _measure(rows.starts, rows.columns, squared_values, rows.scales**2, trained, scales, norms, (0,) * width)
    return _Scaling(scales, norms)


def _padded_width(by_lane: Array) -> int:
    """The narrowest vector width that holds a tile's lanes."""
    return next(width for width in WIDTHS if width >= by_lane.shape[1])


def _padded(by_lane: Array) -> Array:
    """A copy in C order, with lanes of zeros up to the width of a vector."""
    extra_lanes = _padded_width(by_lane) - by_lane.shape[1]
    return np.pad(np.ascontiguousarray(by_lane), ((0, 0), (0, extra_lanes)))


def _consistent_duals(duals: Array, dense_weights: Array, dense: Array, costs: Array) -> Array:
    """Rescale guessed duals until they add up to the guessed dense weights, as they do at the optimum.

    Tiny errors add up over the rows, and would throw the multipliers off for several sweeps.
    """
    sizes = np.maximum(duals * np.sign(costs), 0)  # A guessed dual may have the wrong sign.
    duals = sizes * np.sign(costs)
    # Each dual changes in proportion to its size, so each lane has a small weighted least-squares problem.
    width = dense.shape[1]
    outer_products = (dense[:, :, None] * dense[:, None, :]).reshape(len(dense), -1)
    curvatures = (sizes.T @ outer_products).reshape(-1, width, width) + np.eye(width)
    mismatches = (dense_weights - dense.T @ duals).T
    corrections = np.linalg.solve(curvatures, mismatches[..., None])[..., 0]
    rescaled: Array = duals + sizes * np.clip(dense @ corrections.T, -1, 1)
    return rescaled


def _solve_tile(
    rows: Rows,
    scaling: _Scaling,
    dense: Array,
    costs: Array,
    wanted: Array,
    duals: Array,
    dense_weights: Array,
    tolerance_factor: float,
) -> Solution:
    used = costs.shape[1]
    width = _padded_width(costs)
    lanes = (0,) * width  # The kernels take the width as the length of a tuple, so that it is known when compiling.
    costs = _padded(costs.astype(np.float32))
    duals = _padded(duals.astype(np.float32))
    dense_weights = _padded(dense_weights)
    weights = aligned_zeros(rows.width, width)
    _add_rows(*rows.arrays, np.flatnonzero(duals.any(axis=1)), duals, weights, lanes)
    if len(scaling.squared_scales):
        weights *= scaling.squared_scales
    converged = True
    if costs.any():
        converged = _descend(rows, scaling, dense, costs, duals, weights, dense_weights, tolerance_factor)

    distances = np.zeros(costs.shape, np.float32)
    _measure(*rows.arrays, wanted, weights, distances, lanes)
    distances[wanted] += dense[wanted] @ dense_weights
    return Solution(duals[:, :used], dense_weights[:, :used], distances[:, :used], converged)


def _descend(
    rows: Rows,
    scaling: _Scaling,
    dense: Array,
    costs: Array,
    duals: Array,
    weights: Array,
    dense_weights: Array,
    tolerance_factor: float,
) -> bool:
    """Improve `duals`, `weights` and `dense_weights` in place, and return whether they reached the tolerance."""
    training = np.flatnonzero(costs.any(axis=1))
    typical_cost = float(np.median(np.abs(costs[training]).max(axis=1)))
    spread = (dense[training] ** 2).mean(axis=0)
    curvature = max(_DENSE_CURVATURE, 20 / len(training)) * (1 + 0.5 / typical_cost)
    # The fraction ρ of the module's docstring, for each dense column.
    rho = curvature / np.maximum(spread, curvature)
    tolerance = tolerance_factor * _TOLERANCE / np.sqrt(max(typical_cost, 1))
    random = np.random.RandomState(0)
    gradients = np.zeros(len(costs))
    lanes = (0,) * costs.shape[1]

    def sweep(chosen: Array) -> None:
        state = (duals, weights, dense_weights, gradients)
        _sweep(
            *rows.arrays,
            rows.squared_lengths,
            *scaling,
            dense,
            rho,
            costs,
            *state,
            random.permutation(chosen),
            tolerance / 10,
            lanes,
        )

    for _ in range(_MOST_SWEEPS):
        sweep(training)
        settled = gradients.max() < tolerance
        if not settled:
            # Near duplicates and the rows of rare classes hold the rest up, and are cheap to visit again.
            threshold = max(np.quantile(gradients, 1 - _SLOW_SHARE), tolerance / 4)
            slow_rows = np.flatnonzero(gradients > threshold)
            for _ in range(_EXTRA_SWEEPS):
                sweep(slow_rows)
        shift = rho[:, None] * (dense.T @ duals - dense_weights)
        dense_weights += shift
        if settled and (np.sqrt(spread) @ np.abs(shift)).max() < tolerance / 10:
            return True
    return False


@compiled
def _sweep(
    starts: Array, columns: Array, values: Array, scales: Array, squared_lengths: Array,
    squared_scales: Array, squared_norms: Array,
    dense: Array, rho: Array, costs: Array, duals: Array, weights: Array, dense_weights: Array,
    gradients: Array, order: Array, negligible: float, lanes: tuple[int, ...],
) -> None:  # fmt: skip
    """Improve the duals of each row in `order`, and note its largest projected gradient in `gradients`."""
    products = np.empty(len(lanes), np.float32)
    steps = np.empty(len(lanes), np.float32)
    distances = np.empty(len(lanes))
    scaled = len(squared_norms) > 0
    for place, row in enumerate(order):
        following = order[min(place + 1, len(order) - 1)]  # The order is random, so the processor cannot foresee it.
        prefetch(columns, starts[following], starts[following + 1])
        prefetch(values, starts[following], starts[following + 1])
        prefetch(costs, following * len(lanes), (following + 1) * len(lanes))
        prefetch(duals, following * len(lanes), (following + 1) * len(lanes))
        gather(weights, columns, values, products, starts[row], starts[row + 1], lanes)
        common_norm = 0.0 if scaled else squared_lengths[row]
        for lane in range(len(lanes)):
            distances[lane] = products[lane] * scales[row]
        for column in range(len(rho)):
            common_norm += rho[column] * dense[row, column] ** 2
            for lane in range(len(lanes)):
                distances[lane] += dense[row, column] * dense_weights[column, lane]

        worst = 0.0
        for lane in range(len(lanes)):
            cost = costs[row, lane]
            steps[lane] = 0
            if cost:
                sign = np.sign(cost)
                diagonal = 0.5 / abs(cost)  # Hsieh's Dᵢᵢ, which the squared hinge adds to the dual's Hessian
                squared_norm = common_norm + squared_norms[row, lane] if scaled else common_norm
                dual = sign * duals[row, lane]
                curvature = squared_norm + diagonal
                step = (1 - sign * distances[lane] - diagonal * dual) / curvature
                worst = max(worst, abs(max(step, -dual)) * curvature)
                steps[lane] = sign * max(step * (1 + _OVER_RELAXATION * squared_norm / curvature), -dual)
        gradients[row] = worst
        if worst > negligible:
            for column in range(len(rho)):
                for lane in range(len(lanes)):
                    dense_weights[column, lane] += rho[column] * dense[row, column] * steps[lane]
            for lane in range(len(lanes)):
                duals[row, lane] += steps[lane]
                steps[lane] *= scales[row]
            if scaled:
                scatter_scaled(weights, squared_scales, columns, values, steps, starts[row], starts[row + 1], lanes)
            else:
                scatter_after_gather(weights, columns, values, steps, starts[row], starts[row + 1], lanes)


@compiled
def _add_rows(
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
def _measure(
    starts: Array, columns: Array, values: Array, scales: Array, order: Array, weights: Array, distances: Array,
    lanes: tuple[int, ...],
) -> None:  # fmt: skip
    """Set the `distances` of each row in `order` to its products with `weights`."""
    for row in order:
        gather(weights, columns, values, distances[row], starts[row], starts[row + 1], lanes)
        for lane in range(len(lanes)):
            distances[row, lane] *= scales[row]
