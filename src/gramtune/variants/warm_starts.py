"""Guessing an SVM's duals from those of earlier trials. A guess saves sweeps and never changes the optimum."""

import math
from collections.abc import Hashable
from functools import reduce

import numpy as np
from cachetools import LRUCache

from gramtune.runtime.arrays import Array
from gramtune.runtime.features import FeatureConfig
from gramtune.solvers.svm import Solution, typical_dual
from gramtune.studyfile.space import Params
from gramtune.variants.cache import MEMORY_BYTES

_NEIGHBOURS = 8
_ROUGHNESS = 1.8

_Position = tuple[float, ...]


class WarmStarts:
    """Duals vary smoothly with the parameters, so the nearest fits are interpolated (ordinary kriging)."""

    def __init__(self) -> None:
        self._fits = LRUCache[tuple[Hashable, _Position], tuple[Array, Array]](MEMORY_BYTES, getsizeof=_size)

    def remember(self, layer: Hashable, params: Params, solution: Solution) -> None:
        """Fits may share a `layer` only if they have the same training rows, classes and dense columns."""
        dense_weights = solution.dense_weights / _dense_sizes(params, len(solution.dense_weights))
        if _size(fit := (solution.duals / typical_dual(params["C"]), dense_weights)) <= self._fits.maxsize:
            self._fits[layer, _position(params)] = fit

    def guess(self, layer: Hashable, params: Params) -> tuple[Array, Array] | None:
        """The duals and dense weights to start from, if the layer has been fitted before."""
        here = _position(params)
        positions = [position for fit_layer, position in self._fits if fit_layer == layer]
        if not (nearest := sorted(positions, key=lambda position: math.dist(position, here))[:_NEIGHBOURS]):
            return None
        fits = [self._fits[layer, position] for position in nearest]
        shares = _shares(np.array(nearest), np.array(here)).tolist()
        duals = reduce(np.add, (np.multiply(share, fit[0]) for share, fit in zip(shares, fits, strict=True)))
        dense_weights = reduce(np.add, (np.multiply(share, fit[1]) for share, fit in zip(shares, fits, strict=True)))
        return duals * typical_dual(params["C"]), dense_weights * _dense_sizes(params, len(dense_weights))


def _size(fit: tuple[Array, Array]) -> int:
    return fit[0].nbytes + fit[1].nbytes


def _dense_sizes(params: Params, columns: int) -> Array:
    """What the dense weights are divided by: 1 for the intercept, and about 1 / `transfer_scale` for the others."""
    scale = params.get("transfer_scale", 1)
    return np.array([1, *[scale / (scale**2 + 0.003)] * (columns - 1)])[:, None]


def _position(params: Params) -> _Position:
    """Coordinates in which distance tells how much two fits differ."""
    config = FeatureConfig.of(params)
    characters = config.char_ngrams or 0.5
    words = config.word_ngrams or 0.5
    return (
        0.5 * math.log(typical_dual(params["C"])) + 0.1 * math.log(params["C"]),
        0.5 * math.log(characters),
        0.1 * math.log(words) * 5 / characters,
        0.02 * config.word_stream.lowercased,
        0.15 * config.character_stream.lowercased,
        0.05 * (config.tokens == "punctuation"),
        0.2 * config.sublinear_tf,
        0.5 * (params["class_weight"] == "balanced"),
        0.6 * params.get("nb_power", 0),
    )


def _shares(positions: Array, here: Array) -> Array:
    """The kriging weights of the fits at `positions`, if squared differences grow as distance ** `_ROUGHNESS`."""
    points = np.vstack([positions, here])
    variogram = np.linalg.norm(points[:, None] - points, axis=2) ** _ROUGHNESS
    system = np.pad(variogram[:-1, :-1], (0, 1), constant_values=1)
    system[-1, -1] = 0
    shares: Array = np.linalg.lstsq(system, np.append(variogram[-1, :-1], 1), rcond=1e-8)[0][:-1]
    return shares
