"""Parameters that depend on the study's seed and a draw's number alone, and their Optuna distributions."""

import math
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler

from gramtune.arrays import Array
from gramtune.studyfile.space import Choice, Dimension, Params, Range, Space, candidates, fixed, searched

_SOBOL_BLOCK = 1024


def distributions(space: Space) -> dict[str, BaseDistribution]:
    """Optuna's distributions of the searched parameters. The fixed ones are stored once, with the study."""
    result: dict[str, BaseDistribution] = {}
    for name, part in space.items():
        if isinstance(part, Choice):
            if len(part.values) > 1:
                result[name] = CategoricalDistribution(part.values)
        elif part.integer:
            result[name] = IntDistribution(int(part.low), int(part.high), log=part.log)
        else:
            result[name] = FloatDistribution(part.low, part.high, log=part.log)
    return result


def slot_seed(seed: int, slot: int) -> int:
    return int(np.random.SeedSequence([seed, slot]).generate_state(1)[0])


def draw(space: Space, seed: int, slot: int) -> Params:
    """Sample the slot's parameters as `trial.suggest_*` would, without the cost of creating an Optuna study."""
    sampler = RandomSampler(seed=slot_seed(seed, slot))
    unused: Any = None  # a random draw looks at neither study nor trial
    parts = distributions(space).items()
    return complete(space, {name: sampler.sample_independent(unused, unused, name, part) for name, part in parts})


def draw_sobol(space: Space, seed: int, slot: int) -> Params:
    """That point of the scrambled Sobol sequence which Optuna's `QMCSampler` walks along.

    The sampler itself counts its points as it hands them out, so it could not give a slot the same one twice.
    """
    names, (block, place) = searched(space), divmod(slot, _SOBOL_BLOCK)
    shares = _sobol_block(len(names), seed, block)[place].tolist() if names else []
    return complete(space, {name: _value_at(space[name], share) for name, share in zip(names, shares, strict=True)})


def nearest_inside(space: Space, setting: Params) -> Params:
    """The setting's values, with each number moved to the nearest in the space, and without any other that it lacks."""
    params = {}
    for name, dimension in space.items():
        if name in setting and isinstance(dimension, Range):
            value = min(max(setting[name], dimension.low), dimension.high)
            params[name] = int(value) if dimension.integer else float(value)
        elif name in setting and isinstance(dimension, Choice) and setting[name] in dimension:
            params[name] = dimension.values[dimension.values.index(setting[name])]
        elif type(setting.get(name)) in (int, float):
            params[name] = min(candidates(dimension), key=lambda value: abs(value - setting[name]))
    return params


def corners(space: Space, most: int) -> list[Params]:
    """Every combination of the discrete values and the ends of the real ranges, or none if there are over `most`."""
    values = [candidates(dimension) for dimension in space.values()]
    if math.prod(map(len, values)) > most:
        return []
    return [dict(zip(space, combination, strict=True)) for combination in product(*values)]


def complete(space: Space, searched: Params) -> Params:
    """All parameters, in the order of the space."""
    params = fixed(space) | searched
    return {name: params[name] for name in space}


@lru_cache(8)
def _sobol_block(dimensions: int, seed: int, block: int) -> Array:
    from scipy.stats.qmc import Sobol

    sequence = Sobol(dimensions, seed=seed)
    points: Array = (sequence.fast_forward(block * _SOBOL_BLOCK) if block else sequence).random(_SOBOL_BLOCK)
    return points


def _value_at(dimension: Dimension, share: float) -> Any:
    """The value that lies this share of the way along the dimension."""
    if isinstance(dimension, Choice):
        return dimension.values[int(share * len(dimension.values))]
    margin = 0.5 if dimension.integer else 0  # The two ends get as wide a stretch as the whole numbers between them.
    low, high = dimension.low - margin, dimension.high + margin
    value = low * (high / low) ** share if dimension.log else low + (high - low) * share
    return min(max(round(value) if dimension.integer else value, dimension.low), dimension.high)
