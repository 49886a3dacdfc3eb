"""Many linear SVMs on the same dense rows, fitted together.

Each SVM, or lane, minimises ½‖w‖² + Σᵢ cᵢ max(0, 1 − yᵢ w·xᵢ)², where xᵢ ends in a 1 for the intercept, as
`LinearSVC` does. The method is L-BFGS (Liu and Nocedal 1989) on the weights, with an exact line search. Unlike
coordinate descent on the duals, it suffers little from large costs or long rows, and starts from any weights.

A lane's Hessian is I + 2 Σ cᵢ xᵢxᵢᵀ over the rows inside its margin. If those are spread like all rows, it is
I + (2 Σ cᵢ) S, with S the mean of xxᵀ. One eigendecomposition of S inverts that for every lane and every C, and
L-BFGS only has to learn the difference.

No eigenvalue of the Hessian is below 1, so a gradient g leaves the distance of a row x off by at most ‖g‖ ‖x‖.
"""

from typing import NamedTuple

import numpy as np

from gramtune.arrays import compiled
from gramtune.runtime.arrays import Array
from gramtune.solvers.working_set import WorkingSet

_TOLERANCE = 2e-3  # on ‖g‖ ‖x‖ for the longest row; real errors are about a tenth of it
# The rounding error of a float32 distance. Large costs on many rows turn it into a gradient that no step removes.
_ROUNDING = 1.2e-7
_MOST_STEPS = 5000
_MEMORY = 10  # how many steps L-BFGS remembers
_WATCHED_BAND = 0.2  # how far beyond the margin a row still belongs to the working set
_DRIFT = 0.5  # A working set is stale once the root mean square change of the distances is this share of the band.
_WAITING_SHARE = 0.3  # All rows are rescanned once this share of the unfinished lanes is waiting.
_ROWS_PER_COLUMN = 2  # With this many rows inside the margin for each column, the preconditioner gets half its power.
_PAIRS_AT_ONCE = 2**24  # rows × lanes; a pair takes 24 bytes


class Solution(NamedTuple):
    """A row's distances are `row @ weights[:-1] + weights[-1]`, with (d + 1, lanes) float64 `weights`."""

    weights: Array
    converged: bool


class Spectrum(NamedTuple):
    """The eigendecomposition S = V Λ Vᵀ. It is only a preconditioner, so the spectrum of similar rows will do."""

    eigenvalues: Array  # (d + 1,) Λ
    axes: Array  # (d + 1, d + 1) V, in float32

    @classmethod
    def of(cls, rows: Array) -> "Spectrum":
        """Decompose (n, d) rows, in O(n d² + d³)."""
        mean = rows.mean(axis=0, dtype=np.float64)
        second_moments = np.block([[rows.T @ rows / len(rows), mean[:, None]], [mean, 1]])  # with the intercept's 1
        eigenvalues, axes = np.linalg.eigh(second_moments)
        return cls(np.maximum(eigenvalues, 0), axes.astype(np.float32))


def solve(rows: Array, costs: Array, start: Array | None = None, spectrum: Spectrum | None = None) -> Solution:
    """Fit every lane. A lane without any costs gets weights of 0.

    Args:
        rows: (n, d) float32, without a column for the intercept.
        costs: (n, lanes) yᵢ cᵢ; 0 leaves the row out of that lane.
        start: (d + 1, lanes) the weights of a similar fit. They save steps and never change the optimum.
        spectrum: `Spectrum.of(rows)`, from a caller that fits the same rows many times.
    """
    rows = np.ascontiguousarray(rows, np.float32)
    weights = np.zeros((costs.shape[1], rows.shape[1] + 1))
    lanes = np.flatnonzero(costs.any(axis=0))
    if not len(lanes):
        return Solution(weights.T, converged=True)

    spectrum = spectrum or Spectrum.of(rows)
    longest_row = np.sqrt(1 + float(np.vecdot(rows, rows).max()))
    batches = min(len(lanes), 1 + len(lanes) * len(rows) // _PAIRS_AT_ONCE)
    converged = True
    for batch in np.array_split(lanes, batches):
        batch_weights = weights[batch] if start is None else np.array(start.T[batch], np.float64, order="C")
        working_set = WorkingSet(rows, np.ascontiguousarray(costs.T[batch], np.float32))
        converged &= _Descent(working_set, spectrum, batch_weights, longest_row).run()
        weights[batch] = batch_weights
    return Solution(weights.T, converged)


class _Descent:
    """Improves (lanes, d + 1) `weights` in place.

    A lane steps on its working set until it has solved that or has drifted far, and then waits for a rescan of all
    rows, which costs about as much for one lane as for many. It is done once it has solved its working set so near
    to the weights of the last rescan that no other row can have reached the margin.
    """

    def __init__(self, working_set: WorkingSet, spectrum: Spectrum, weights: Array, longest_row: float) -> None:
        self._working_set = working_set
        self._spectrum = spectrum
        self._weights = weights
        self._longest_row = longest_row
        self._pairs = _CurvaturePairs(*weights.shape)
        self._bands = np.full(len(weights), _WATCHED_BAND)
        self._objectives = np.full(len(weights), np.inf)
        self._drifts = np.zeros(weights.shape)  # along the axes, since the last rescan
        self._moving = np.zeros(len(weights), bool)
        self._waiting = np.ones(len(weights), bool)

    def run(self) -> bool:
        """Return whether every lane reached the tolerance."""
        for _ in range(_MOST_STEPS):
            unfinished = np.count_nonzero(self._moving | self._waiting)
            if not unfinished:
                return True
            if np.count_nonzero(self._waiting) >= _WAITING_SHARE * unfinished:
                self._rescan(np.flatnonzero(self._waiting))
            self._step(np.flatnonzero(self._moving))
        return False

    def _rescan(self, lanes: Array) -> None:
        objectives = self._working_set.choose(lanes, self._weights[lanes], self._bands[lanes])
        # Where the objective rose, unwatched rows have undone the progress. Watching ever more rows rules out a cycle.
        got_worse = objectives > self._objectives[lanes] * (1 + 1e-5)
        self._bands[lanes[got_worse]] *= 2
        self._objectives[lanes] = objectives
        self._drifts[lanes] = 0
        self._moving[lanes] = True
        self._waiting[lanes] = False

    def _step(self, lanes: Array) -> None:
        """Stop the lanes that have solved their working sets, and move the others."""
        gradients, counts, curvatures = self._working_set.gradients(lanes, self._weights[lanes])
        # Tiny costs give tiny distances, whose order still matters, so the tolerance shrinks with the weights.
        tolerance = _TOLERANCE / self._longest_row * np.minimum(np.linalg.norm(self._weights[lanes], axis=1), 1)
        noise = _ROUNDING * curvatures * np.sqrt(self._spectrum.eigenvalues.sum())
        solved = np.linalg.norm(gradients, axis=1) <= np.maximum(tolerance, noise)
        may_have_missed_rows = np.linalg.norm(self._drifts[lanes], axis=1) * self._longest_row > _WATCHED_BAND
        self._moving[lanes] = ~solved
        self._waiting[lanes] = solved & may_have_missed_rows
        self._descend(lanes[~solved], gradients[~solved], counts[~solved], curvatures[~solved])

    def _descend(self, lanes: Array, gradients: Array, counts: Array, curvatures: Array) -> None:
        """Take one L-BFGS step in each lane. A lane that has drifted far from its last rescan then waits."""
        eigenvalues, axes = self._spectrum
        # Few rows are spread quite unlike all rows, so the guess at their Hessian is trusted less.
        trust = counts / (counts + _ROWS_PER_COLUMN * len(axes))
        diagonals = (1 + curvatures[:, None] * eigenvalues).astype(np.float32) ** trust[:, None].astype(np.float32)
        along_axes = self._pairs.directions(lanes, gradients.astype(np.float32) @ axes, diagonals)
        directions = along_axes @ axes.T
        lengths = self._working_set.advance(lanes, self._weights[lanes], directions)[:, None]
        self._weights[lanes] += lengths * directions
        self._pairs.remember(lanes, lengths * along_axes)

        self._drifts[lanes] += lengths * along_axes
        stale = lanes[self._drifts[lanes] ** 2 @ eigenvalues > (_DRIFT * _WATCHED_BAND) ** 2]
        self._moving[stale] = False
        self._waiting[stale] = True


class _CurvaturePairs:
    """Each lane's last few steps s, and the changes y of its gradient over them.

    `lanes` holds the numbers of the lanes to work on, and the other arrays have one row for each.
    """

    def __init__(self, lanes: int, width: int) -> None:
        self._steps = np.zeros((lanes, _MEMORY, width), np.float32)
        self._changes = np.zeros((lanes, _MEMORY, width), np.float32)
        self._inverses = np.zeros((lanes, _MEMORY))  # 1 / s·y, or 0 for a pair that is not used
        self._newest = np.zeros(lanes, np.int64)
        self._gradients = np.zeros((lanes, width), np.float32)

    def directions(self, lanes: Array, gradients: Array, diagonals: Array) -> Array:
        """The float32 directions −H⁻¹g, for the H that fits the pairs and is otherwise a multiple of `diagonals`."""
        newest = self._newest[lanes]
        steps = self._steps[lanes, newest]
        changes = gradients - self._gradients[lanes]
        products = np.vecdot(steps, changes)
        # A Hessian of at least I gives s·y ≥ s·s. Far less means that there was no step, or that rows were dropped.
        usable = products > 0.5 * np.vecdot(steps, steps)
        self._changes[lanes, newest] = changes
        self._gradients[lanes] = gradients
        self._inverses[lanes, newest] = np.divide(1, products, out=np.zeros(len(lanes)), where=usable)
        scales = np.divide(products, np.vecdot(changes, changes / diagonals), out=np.ones(len(lanes)), where=usable)

        vectors = -gradients
        shares = np.zeros((len(lanes), _MEMORY))
        slots = (newest[:, None] - np.arange(_MEMORY)) % _MEMORY
        _correct(lanes, slots, self._steps, self._changes, self._inverses, shares, vectors)
        vectors *= scales[:, None] / diagonals
        _correct(lanes, slots[:, ::-1].copy(), self._changes, self._steps, self._inverses, shares, vectors)
        return vectors

    def remember(self, lanes: Array, steps: Array) -> None:
        """Note the (lanes, width) steps that were taken along the latest directions."""
        self._newest[lanes] = (self._newest[lanes] + 1) % _MEMORY
        self._steps[lanes, self._newest[lanes]] = steps


@compiled
def _correct(
    lanes: Array, slots: Array, measured: Array, added: Array, inverses: Array, shares: Array, vectors: Array
) -> None:
    """Either loop of the two-loop recursion: the first adds −αᵢ yᵢ and keeps −αᵢ, the second adds (αᵢ − βᵢ) sᵢ."""
    for at in range(len(lanes)):
        for turn in range(slots.shape[1]):
            lane = lanes[at]
            slot = slots[at, turn]
            product = np.float32(0)
            for j in range(vectors.shape[1]):
                product += measured[lane, slot, j] * vectors[at, j]
            shares[at, slot] = -shares[at, slot] - inverses[lane, slot] * product
            share = np.float32(shares[at, slot])
            for j in range(vectors.shape[1]):
                vectors[at, j] += share * added[lane, slot, j]
