"""Ridge regression on dense rows, for every `alpha` and target from one decomposition.

Ridge with a free intercept minimises ‖y − X w − b‖² + α‖w‖². With Z the centred rows and ZᵀZ = V Λ Vᵀ,
w = V (Λ + αI)⁻¹ Vᵀ Zᵀ y and b = mean(y) − mean(X)·w. Only the diagonal in the middle depends on α.
With sample weights, the means are weighted, and each row of Z and y is multiplied by the root of its weight.
"""

from typing import NamedTuple

import numpy as np

from gramtune.runtime.arrays import Array

_ROWS_AT_ONCE = 4096  # bounds the float64 copies of float32 rows


class RidgePath(NamedTuple):
    """A training set's decomposition, which gives the ridge weights for any `alpha`. All fields are float64."""

    axes: Array  # (d, rank) V, without the directions in which the rows do not vary
    eigenvalues: Array  # (rank,) Λ
    moments: Array  # (rank, targets) Vᵀ Zᵀ y
    row_mean: Array  # (d,)
    target_means: Array  # (targets,)

    def weights(self, alpha: float) -> Array:
        """The (d + 1, targets) w with b last, in O(d · rank · targets). An `alpha` of 0 gives the shortest w."""
        slopes = self.axes @ (self.moments / (self.eigenvalues + alpha)[:, None])
        return np.vstack([slopes, self.target_means - self.row_mean @ slopes])


def decompose(rows: Array, targets: Array, sample_weight: Array) -> RidgePath:
    """Decompose (n, d) training rows with (n, targets) values, in O(n · d · min(n, d))."""
    shares = sample_weight / sample_weight.sum()
    roots = np.sqrt(sample_weight)[:, None]
    row_mean = np.einsum("i,ij->j", shares, rows)
    target_means = shares @ targets
    centred_targets = (targets - target_means) * roots
    if len(rows) < rows.shape[1]:
        # ZZᵀ = U Λ Uᵀ is then the smaller matrix, and V = Zᵀ U Λ^−½.
        centred = (rows - row_mean) * roots
        eigenvalues, left = _positive_eigenpairs(centred @ centred.T)
        axes = centred.T @ (left / np.sqrt(eigenvalues))
        moments = np.sqrt(eigenvalues)[:, None] * (left.T @ centred_targets)
    else:
        scatter = np.zeros((rows.shape[1], rows.shape[1]))
        products = np.zeros((rows.shape[1], targets.shape[1]))
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            block = slice(first, first + _ROWS_AT_ONCE)
            centred = (rows[block] - row_mean) * roots[block]
            scatter += centred.T @ centred
            products += centred.T @ centred_targets[block]
        eigenvalues, axes = _positive_eigenpairs(scatter)
        moments = axes.T @ products
    return RidgePath(axes, eigenvalues, moments, row_mean, target_means)


def _positive_eigenpairs(gram: Array) -> tuple[Array, Array]:
    """The eigenpairs, without those that are only rounding error, since a tiny α would blow their directions up."""
    eigenvalues, vectors = np.linalg.eigh(gram)
    kept = eigenvalues > 8 * np.finfo(np.float64).eps * eigenvalues.max(initial=0)
    return eigenvalues[kept], vectors[:, kept]
