"""Guessing an SVM's duals from those of earlier trials. A guess saves sweeps and never changes the optimum."""

import math
from collections.abc import Hashable
from functools import reduce

import numpy as np

from gramtune.arrays import Array
from gramtune.solvers.svm import Solution
from gramtune.studyfile.space import Params
from gramtune.variants.cache import MemoryCache

_NEIGHBOURS = 8
_ROUGHNESS = 1.8


class WarmStarts:
    """Duals vary smoothly with the parameters, so the nearest fits are interpolated (ordinary kriging)."""

    def __init__(self) -> None:
        self._fits = MemoryCache[tuple[Hashable, tuple[float, ...]]]()

    def remember(self, layer: Hashable, params: Params, solution: Solution) -> None:
        """Fits share a `layer` only if they have the same training rows, classes and dense columns."""
        dense_weights = solution.dense_weights / _dense_responses(params, len(solution.dense_weights))
        self._fits.put((layer, _place(params)), (solution.duals / _response(params), dense_weights))

    def guess(self, layer: Hashable, params: Params) -> tuple[Array, Array] | None:
        here = _place(params)
        places = [place for own, place in self._fits.keys() if own == layer]  # noqa: SIM118
        if not (nearest := sorted(places, key=lambda place: math.dist(place, here))[:_NEIGHBOURS]):
            return None
        fits = [self._fits.get((layer, place)) or () for place in nearest]
        shares = _shares(np.array(nearest), np.array(here)).tolist()
        duals, dense_weights = (reduce(np.add, map(np.multiply, shares, arrays)) for arrays in zip(*fits, strict=True))
        return duals * _response(params), dense_weights * _dense_responses(params, len(dense_weights))


def _response(params: Params) -> float:
    """Roughly the dual of a row that is unlike all others."""
    return 1 / (1 + 0.5 / float(params["C"]))


def _dense_responses(params: Params, columns: int) -> Array:
    """After the intercept come transfer columns, whose weights undo their scale unless it is tiny."""
    scale = params.get("transfer_scale", 1)
    return np.array([1, *[scale / (scale**2 + 0.003)] * (columns - 1)])[:, None]


def _place(params: Params) -> tuple[float, ...]:
    """Coordinates in which distance tells how much two fits differ."""
    return (
        0.5 * math.log(_response(params)) + 0.1 * math.log(params["C"]),
        0.5 * math.log(params["char_ngrams"]),
        0.1 * math.log(params["word_ngrams"]) * 5 / params["char_ngrams"],
        0.02 * (params["lowercase"] == "words"),
        0.2 * params["sublinear_tf"],
        0.5 * (params["class_weight"] == "balanced"),
    )


def _shares(places: Array, here: Array) -> Array:
    """Weights that add up to 1, for a field whose squared differences grow as distance ** `_ROUGHNESS`."""
    points = np.vstack([places, here])
    variogram = np.linalg.norm(points[:, None] - points, axis=2) ** _ROUGHNESS
    system = np.pad(variogram[:-1, :-1], (0, 1), constant_values=1)
    system[-1, -1] = 0
    shares: Array = np.linalg.lstsq(system, np.append(variogram[-1, :-1], 1), rcond=1e-8)[0][:-1]
    return shares
