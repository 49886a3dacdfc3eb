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

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gramtune.ngrams.counting.naive_bayes import NaiveBayes
from gramtune.ngrams.counting.rows import Rows
from gramtune.ngrams.intrinsics import WIDTHS, aligned_zeros
from gramtune.runtime.arrays import Array
from gramtune.solvers.svm_kernels import add_rows, measure, sweep

LANES_A_PASS = WIDTHS[-1]
# The tolerance on the projected gradient. It leaves distances within about 5e-4, or 1e-3 in the hierarchical model.
_TOLERANCE = 3e-3
_MOST_SWEEPS = 2000
_SLOW_SHARE = 0.03  # the share of the rows, those with the largest gradients, that get extra sweeps
_EXTRA_SWEEPS = 3
_ROWS_SQUARED_AT_ONCE = 500  # Their squares stay in the cache, where those of all rows would take gigabytes.
_DENSE_CURVATURE = 0.05  # what a dense column may add to a row's curvature; with far less, its weight oscillates


class Svms(NamedTuple):
    """SVMs to fit that have the same dense columns.

    Attributes:
        dense: (rows, dense columns) further features, the intercept's column of ones among them.
        costs: (rows, lanes) yᵢ cᵢ; 0 leaves the row out of that lane.
        start: the duals and dense weights of a similar fit.
    """

    dense: Array
    costs: Array
    start: tuple[Array, Array] | None = None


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
    """Fit every lane of one problem. The arguments are those of `Svms` and of `solve_together`."""
    return solve_together(rows, [Svms(dense, costs, start)], wanted, naive_bayes, tolerance_factor)[0]


def solve_together(
    rows: Rows,
    problems: Sequence[Svms],
    wanted: Array,
    naive_bayes: NaiveBayes | None = None,
    tolerance_factor: float = 1,
) -> list[Solution]:
    """Fit every lane of every problem. The problems share the passes over the rows.

    Args:
        problems: all must have the same number of dense columns.
        wanted: the numbers of the rows whose distances are needed.
        naive_bayes: gives each lane's column scales, which are otherwise 1.
        tolerance_factor: multiplies the tolerance.
    """
    rotations = [_decorrelation(problem) for problem in problems]
    dense = np.stack([problem.dense @ rotation for problem, rotation in zip(problems, rotations, strict=True)], axis=2)
    dense = dense.astype(np.float32)
    starts = [_start(problem, rotation) for problem, rotation in zip(problems, rotations, strict=True)]
    duals = np.hstack([start[0] for start in starts])
    dense_weights = np.hstack([start[1] for start in starts])
    costs = np.hstack([problem.costs for problem in problems])
    problem_of_lane = np.repeat(np.arange(len(problems)), [problem.costs.shape[1] for problem in problems])

    distances = np.zeros(costs.shape, np.float32)
    converged = np.ones(costs.shape[1], bool)
    for first in range(0, costs.shape[1], LANES_A_PASS):
        lanes = slice(first, first + LANES_A_PASS)
        used = costs[:, lanes].shape[1]
        tile = _Tile(
            dense=_padded(dense.take(problem_of_lane[lanes], axis=2)),
            costs=_padded(costs[:, lanes]),
            duals=_padded(duals[:, lanes]),
            dense_weights=_padded(dense_weights[:, lanes], np.float64),
        )
        scales = naive_bayes.of_classes(lanes) if naive_bayes else None
        tile_distances, converged[lanes] = _solve_tile(rows, tile, scales, wanted, tolerance_factor)
        duals[:, lanes] = tile.duals[:, :used]
        dense_weights[:, lanes] = tile.dense_weights[:, :used]
        distances[:, lanes] = tile_distances[:, :used]

    solutions = []
    first = 0
    for problem, rotation in zip(problems, rotations, strict=True):
        lanes = slice(first, first + problem.costs.shape[1])
        first = lanes.stop
        own_weights = rotation @ dense_weights[:, lanes]
        solutions.append(Solution(duals[:, lanes], own_weights, distances[:, lanes], bool(converged[lanes].all())))
    return solutions


def typical_dual(cost: float) -> float:
    """The dual of a row that is unlike all others. Dividing duals by it removes most of the effect of C."""
    return 1 / (1 + 0.5 / float(cost))


def primal_weights(rows: Rows, duals: Array, training: Array, naive_bayes: NaiveBayes | None = None) -> Array:
    """The (columns, lanes) float32 weights that the duals stand for. `training` is the mask of the fitted rows."""
    weights = np.empty((rows.width, duals.shape[1]), np.float32)
    for first in range(0, duals.shape[1], WIDTHS[-1]):
        tile = slice(first, first + WIDTHS[-1])
        used = duals[:, tile].shape[1]
        width = _padded_width(duals[:, tile])
        padded = _padded(duals[:, tile])
        tile_weights = aligned_zeros(rows.width, width)
        add_rows(*rows.arrays, np.flatnonzero(padded.any(axis=1)), padded, tile_weights, (0,) * width)
        if naive_bayes:
            squared_scales = aligned_zeros(rows.width, width)
            naive_bayes.of_classes(tile).fill_squared_scales(rows, training, squared_scales)
            tile_weights *= squared_scales
        weights[:, tile] = tile_weights[:, :used]
    return weights


class _Tile(NamedTuple):
    """As many lanes as fit in a vector, padded to its width. Solving changes `duals` and `dense_weights` in place."""

    dense: Array  # (rows, dense columns, lanes)
    costs: Array  # (rows, lanes)
    duals: Array  # (rows, lanes)
    dense_weights: Array  # (dense columns, lanes)

    @property
    def lanes(self) -> tuple[int, ...]:
        """The width, in the form that the kernels take."""
        return (0,) * int(self.costs.shape[1])


class _Scaling(NamedTuple):
    """The (columns, lanes) squared scales, or an empty array; and the rows' squared norms, by lane or in one column."""

    squared_scales: Array
    squared_norms: Array


def _scaling(rows: Rows, tile: _Tile, training: Array, naive_bayes: NaiveBayes | None) -> _Scaling:
    width = len(tile.lanes)
    if naive_bayes is None:
        return _Scaling(np.zeros((0, width), np.float32), rows.squared_lengths.astype(np.float32)[:, None])
    scales = aligned_zeros(rows.width, width)
    naive_bayes.fill_squared_scales(rows, training, scales)
    norms = np.zeros(tile.costs.shape, np.float32)
    for first in range(0, len(norms), _ROWS_SQUARED_AT_ONCE):
        block = slice(first, first + _ROWS_SQUARED_AT_ONCE)
        starts = rows.starts[first : block.stop + 1]
        entries = slice(starts[0], starts[-1])
        squared = (starts - starts[0], rows.columns[entries], rows.values[entries] ** 2, rows.scales[block] ** 2)
        measure(*squared, np.flatnonzero(training[block]), scales, norms[block], tile.lanes)
    return _Scaling(scales, norms)


def _padded_width(by_lane: Array) -> int:
    """The narrowest vector width that holds a tile's lanes."""
    return next(width for width in WIDTHS if width >= by_lane.shape[-1])


def _padded(by_lane: Array, dtype: type[np.floating[Any]] = np.float32) -> Array:
    """A copy in C order, with lanes of zeros up to the width of a vector."""
    padded = np.zeros((*by_lane.shape[:-1], _padded_width(by_lane)), dtype)
    padded[..., : by_lane.shape[-1]] = by_lane
    return padded


def _decorrelation(problem: Svms) -> Array:
    """A rotation to uncorrelated dense columns. These converge independently, and their penalty is the same."""
    if problem.dense.shape[1] == 1:
        return np.ones((1, 1))
    trained = problem.dense[problem.costs.any(axis=1)]
    rotation: Array = np.linalg.eigh(trained.T @ trained)[1]
    return rotation


def _start(problem: Svms, rotation: Array) -> tuple[Array, Array]:
    """The duals to start from, and the weights of the rotated dense columns."""
    if problem.start is None:
        return np.zeros(problem.costs.shape, np.float32), np.zeros((len(rotation), problem.costs.shape[1]))
    duals, dense_weights = problem.start
    return _consistent_duals(duals, dense_weights, problem.dense, problem.costs), rotation.T @ dense_weights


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
    return rescaled.astype(np.float32)


def _solve_tile(
    rows: Rows, tile: _Tile, naive_bayes: NaiveBayes | None, wanted: Array, tolerance_factor: float
) -> tuple[Array, bool]:
    """Fit the tile's lanes. Return their distances, and whether they reached the tolerance."""
    training = np.asarray(tile.costs.any(axis=1))
    scaling = _scaling(rows, tile, training, naive_bayes)
    weights = aligned_zeros(rows.width, len(tile.lanes))
    if tile.duals.any():
        add_rows(*rows.arrays, np.flatnonzero(training), tile.duals, weights, tile.lanes)
        if naive_bayes:
            weights *= scaling.squared_scales
    converged = True
    if training.any():
        converged = _descend(rows, scaling, tile, np.flatnonzero(training), weights, tolerance_factor)

    distances = np.zeros(tile.costs.shape, np.float32)
    measure(*rows.arrays, wanted, weights, distances, tile.lanes)
    distances[wanted] += np.einsum("rcl,cl->rl", tile.dense[wanted], tile.dense_weights.astype(np.float32))
    return distances, converged


def _descend(
    rows: Rows, scaling: _Scaling, tile: _Tile, training: Array, weights: Array, tolerance_factor: float
) -> bool:
    """Improve the tile and its sparse `weights` in place, and return whether they reached the tolerance."""
    in_lane = tile.costs != 0
    sizes = np.maximum(np.count_nonzero(in_lane, axis=0), 1)
    typical_costs = np.abs(tile.costs).sum(axis=0) / sizes
    typical_costs[typical_costs == 0] = 1
    squared_dense = tile.dense**2
    spread = np.einsum("rcl,rl->cl", squared_dense, in_lane.astype(np.float32)) / sizes
    curvature = np.maximum(_DENSE_CURVATURE, 20 / sizes) * (1 + 0.5 / typical_costs)
    # The fraction ρ of the module's docstring, for each dense column and lane.
    rho = (curvature / np.maximum(spread, curvature)).astype(np.float32)
    squared_norms = scaling.squared_norms + np.einsum("rcl,cl->rl", squared_dense, rho)
    tolerances = (tolerance_factor * _TOLERANCE / np.sqrt(np.maximum(typical_costs, 1))).astype(np.float32)
    problem = (scaling.squared_scales, squared_norms, tile.dense, rho, tile.costs, tolerances)

    random = np.random.RandomState(0)
    gradients = np.zeros(len(tile.costs))
    dense_weights = tile.dense_weights
    state = (tile.duals, weights, dense_weights, gradients)
    exact_dense_weights = np.einsum("rcl,rl->cl", tile.dense, tile.duals, dtype=float)
    for _ in range(_MOST_SWEEPS):
        before = dense_weights.copy()
        sweep(*rows.arrays, *problem, *state, random.permutation(training), tile.lanes)
        settled = gradients.max() < 1
        if not settled:
            # Near duplicates and the rows of rare classes hold the rest up, and are cheap to visit again.
            threshold = max(np.quantile(gradients, 1 - _SLOW_SHARE), 1 / 4)
            slow_rows = np.flatnonzero(gradients > threshold)
            for _ in range(_EXTRA_SWEEPS):
                sweep(*rows.arrays, *problem, *state, random.permutation(slow_rows), tile.lanes)
        exact_dense_weights += (dense_weights - before) / rho
        shift = rho * (exact_dense_weights - dense_weights)
        dense_weights += shift
        if settled and ((np.sqrt(spread) * np.abs(shift)).sum(axis=0) < tolerances / 10).all():
            return True
    return False
