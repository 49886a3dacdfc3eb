"""The directions of L-BFGS (Liu and Nocedal 1989), for many problems whose Hessians are at least I."""

import numpy as np

from gramtune.arrays import Array, compiled

_MEMORY = 10


class CurvaturePairs:
    """Each lane's last few steps s, and the changes y of its gradient over them.

    `lanes` holds the numbers of the lanes to work on, and the other arrays have one row for each.
    """

    def __init__(self, lanes: int, width: int) -> None:
        self._steps, self._changes = (np.zeros((lanes, _MEMORY, width), np.float32) for _ in range(2))
        self._inverses = np.zeros((lanes, _MEMORY))  # 1 / s·y, or 0 for a pair that is not used
        self._newest = np.zeros(lanes, np.int64)
        self._gradients = np.zeros((lanes, width), np.float32)

    def directions(self, lanes: Array, gradients: Array, diagonals: Array) -> Array:
        """(lanes, width) float32 −H⁻¹g, for the H that fits the history and is otherwise a multiple of `diagonals`."""
        newest = self._newest[lanes]
        steps, changes = self._steps[lanes, newest], gradients - self._gradients[lanes]
        products = np.vecdot(steps, changes)
        # A Hessian of at least I gives s·y ≥ s·s. Far less means that there was no step, or that rows were dropped.
        usable = products > 0.5 * np.vecdot(steps, steps)
        self._changes[lanes, newest], self._gradients[lanes] = changes, gradients
        self._inverses[lanes, newest] = np.divide(1, products, out=np.zeros(len(lanes)), where=usable)
        scales = np.divide(products, np.vecdot(changes, changes / diagonals), out=np.ones(len(lanes)), where=usable)

        vectors, shares = -gradients, np.zeros((len(lanes), _MEMORY))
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
            lane, slot, product = lanes[at], slots[at, turn], np.float32(0)
            for j in range(vectors.shape[1]):
                product += measured[lane, slot, j] * vectors[at, j]
            shares[at, slot] = -shares[at, slot] - inverses[lane, slot] * product
            share = np.float32(shares[at, slot])
            for j in range(vectors.shape[1]):
                vectors[at, j] += share * added[lane, slot, j]
