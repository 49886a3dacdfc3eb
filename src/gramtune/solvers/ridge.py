"""Ridge regression for every `alpha` at once.

With K the kernel of the training rows and H the centring matrix, ridge with a free intercept has the dual
coefficients c = (H K H + αI)⁻¹ H y. The Lanczos process on H K H, started at H y, gives vectors Q and a
tridiagonal T that do not depend on α, and c = Q (T + αI)⁻¹ e₁ ‖H y‖. So one run serves all α above the one
that it converged for, and only the images of Q under a linear map need be kept.

With sample weights, S is the diagonal matrix of their roots: K becomes S K S, y becomes S y, H removes the direction
of the roots in place of that of the ones, and the dual coefficients are S c.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gramtune.arrays import compiled
from gramtune.ngrams.counting.rows import Rows
from gramtune.runtime.arrays import Array

# A residual r moves a prediction by at most ‖r‖ / √α, since centred rows are no longer than 2.
_TOLERANCE = 5e-7
_RELATIVE_RESIDUAL = 1e-4
MOST_STEPS = 20_000

Path = Array
"""A (1 + steps, 2 + outputs) array.

Row 0 holds ‖H y‖, the unit of the tolerance, and then the outputs that no α changes. Row k holds the diagonal and the
next off-diagonal entry of T, and then the image of the k-th Lanczos vector.
"""


class Lane(NamedTuple):
    """One target under one kernel."""

    sample_weight: Array  # (rows,) 0 outside the training rows
    target: Array  # (rows,); only the training rows are read
    smallest_alpha: float  # what the path must converge for
    keep: Callable[[Array, Array], Array]  # maps dual coefficients, and K times them, linearly to the wanted outputs
    constant: Array  # (outputs,) what a target mean of 1 adds to the outputs


def solve_paths(
    multiply: Callable[[Array, Array], Array], problems: Sequence[Lane], tolerance_factor: float = 1
) -> list[Path]:
    """Run the Lanczos process for several lanes, which share each pass over the kernels.

    Args:
        multiply: given some lanes' numbers and (lanes, rows) vectors, each lane's K times its vector, over training
            and other rows alike.
        tolerance_factor: multiplies the tolerance, also when the path is evaluated.
    """
    weights = np.array([problem.sample_weight for problem in problems], float)
    targets = np.array([problem.target for problem in problems], float)
    smallest_alphas = np.array([problem.smallest_alpha for problem in problems], float)
    roots = np.sqrt(weights)
    totals = weights.sum(axis=1)
    targets = np.where(weights > 0, targets, 0)
    means = (weights * targets).sum(axis=1) / totals

    def centred(vectors: Array, lanes: Array) -> Array:
        along = (roots[lanes] * vectors).sum(axis=1) / totals[lanes]
        return np.asarray(vectors - roots[lanes] * along[:, None])

    # A second pass removes the rounding error that a large mean leaves.
    vectors = centred(roots * (targets - means[:, None]), np.arange(len(problems)))
    lengths = np.sqrt((vectors**2).sum(axis=1))
    deviations = tolerance_factor * lengths / np.sqrt(totals)
    steps = [
        [np.concatenate([[length, deviation], mean * problem.constant])]
        for length, deviation, mean, problem in zip(lengths, deviations, means, problems, strict=True)
    ]

    # The residual at the smallest alpha follows from the pivots of an LDLᵀ factorisation of T + αI.
    residuals = lengths.copy()
    pivots = np.full(len(targets), np.inf)
    enough = _TOLERANCE * np.sqrt(smallest_alphas) * deviations
    previous = np.zeros_like(vectors)
    couplings = np.zeros(len(targets))  # the latest off-diagonal entries of T
    for _ in range(MOST_STEPS):
        lanes = np.flatnonzero(residuals > enough)
        if not len(lanes):
            break
        current = vectors[lanes] / lengths[lanes, None]
        duals = roots[lanes] * current
        products = multiply(lanes, duals)
        following = centred(roots[lanes] * products, lanes) - couplings[lanes, None] * previous[lanes]
        diagonal = (following * current).sum(axis=1)
        following = centred(following - diagonal[:, None] * current, lanes)

        pivots[lanes] = diagonal + smallest_alphas[lanes] - couplings[lanes] ** 2 / pivots[lanes]
        previous[lanes] = current
        vectors[lanes] = following
        lengths[lanes] = np.sqrt((following**2).sum(axis=1))
        couplings[lanes] = lengths[lanes]
        residuals[lanes] *= couplings[lanes] / np.abs(pivots[lanes])
        for at, lane in enumerate(lanes.tolist()):
            outputs = problems[lane].keep(duals[at], products[at])
            steps[lane].append(np.concatenate([[diagonal[at], couplings[lane]], outputs]))
    return [np.array(rows) for rows in steps]


def solve_path_on_rows(rows: Rows, lane: Lane, tolerance_factor: float = 1) -> Path:
    """One lane's path on tf-idf rows, to about the precision of `solve`."""
    training = np.flatnonzero(lane.sample_weight)
    all_rows = np.arange(len(lane.sample_weight))

    def multiply(_: Array, vectors: Array) -> Array:
        return rows.times(rows.weighted_sum(vectors[0, training], training), all_rows)[None]

    as_precise_as_solve = _RELATIVE_RESIDUAL * np.sqrt(lane.sample_weight.sum()) / _TOLERANCE
    return solve_paths(multiply, [lane], tolerance_factor * as_precise_as_solve)[0]


@compiled
def evaluate(path: Path, alpha: float) -> tuple[Array, bool]:
    """The outputs at `alpha`, and whether the path was long enough for it.

    Only the steps that this alpha needs are used, so a longer path gives the very same numbers.
    """
    enough = _TOLERANCE * np.sqrt(alpha) * path[0, 1]
    pivots = np.empty(len(path))
    weights = np.empty(len(path))
    residual = path[0, 0]
    last = 0
    while abs(residual) > enough and last + 1 < len(path):  # forward half of an LDLᵀ solve of T + αI
        last += 1
        pivots[last] = path[last, 0] + alpha
        if last > 1:
            pivots[last] -= path[last - 1, 1] ** 2 / pivots[last - 1]
        weights[last] = residual / pivots[last]
        residual = -weights[last] * path[last, 1]

    outputs = path[0, 2:].copy()
    for step in range(last, 0, -1):
        if step < last:
            weights[step] -= path[step, 1] / pivots[step] * weights[step + 1]
        for output in range(len(outputs)):
            outputs[output] += weights[step] * path[step, 2 + output]
    return outputs, abs(residual) <= 1.001 * enough  # the margin is for rounding, against `solve_paths`


def solve(
    rows: Rows, target: Array, sample_weight: Array, alpha: float, tolerance_factor: float = 1
) -> tuple[Array, float]:
    """The weights and the intercept for one `alpha`, by conjugate gradients on the dual.

    `target` and `sample_weight` describe the leading rows. Only those with a weight are read.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    training = np.flatnonzero(sample_weight)
    target = target[training]
    roots = np.sqrt(sample_weight[training])
    shares = sample_weight[training] / sample_weight.sum()
    centred = target - shares @ target
    scale = np.abs(centred).max() or 1.0  # The target's own scale might not fit into the rows' single precision.

    def weights_of(duals: Array) -> Array:
        return rows.weighted_sum(roots * duals - shares * (roots @ duals), training)

    def multiply(duals: Array) -> Array:
        values = rows.times(weights_of(duals), training)
        return np.asarray(roots * (values - shares @ values) + alpha * duals)

    kernel = LinearOperator((len(target), len(target)), multiply, dtype=float)
    duals, _ = cg(kernel, roots * centred / scale, rtol=_RELATIVE_RESIDUAL * tolerance_factor, maxiter=MOST_STEPS)
    weights = weights_of(duals)
    intercept = shares @ (target - scale * rows.times(weights, training))
    return scale * weights.astype(float), float(intercept)
