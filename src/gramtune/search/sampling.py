"""Parameters that depend on the study's seed and a draw's number alone, and their Optuna distributions."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler
from optuna.trial import BaseTrial

from gramtune.runtime.arrays import Array
from gramtune.studyfile.space import Choice, Params, Range, Space, candidates, fixed, searched, value_at

Selector = Callable[[Callable[[str], Any]], Params]
"""A function that returns the parameters that a trial uses, given a function that draws a parameter by its name."""
_SOBOL_BLOCK = 1024


def distributions(space: Space) -> dict[str, BaseDistribution]:
    """Optuna's distributions of the searched parameters. The fixed ones are stored once, with the study."""
    result: dict[str, BaseDistribution] = {}
    for name in searched(space):
        part = space[name]
        if isinstance(part, Choice):
            result[name] = CategoricalDistribution(part.values)
        elif part.integer:
            result[name] = IntDistribution(int(part.low), int(part.high), log=part.log, step=int(part.step or 1))
        else:
            result[name] = FloatDistribution(part.low, part.high, log=part.log, step=part.step)
    return result


def suggested(trial: BaseTrial, space: Space, select: Selector | None) -> Params:
    """All parameters of an Optuna trial. The trial is asked to suggest only the parameters that it uses."""
    constants = fixed(space)
    parts = distributions(space)

    def suggest(name: str) -> Any:
        if name in constants:
            return constants[name]
        part: Any = parts[name]
        if isinstance(part, CategoricalDistribution):
            return trial.suggest_categorical(name, part.choices)
        if isinstance(part, IntDistribution):
            return trial.suggest_int(name, part.low, part.high, step=part.step, log=part.log)
        return trial.suggest_float(name, part.low, part.high, step=part.step, log=part.log)

    return select(suggest) if select else {name: suggest(name) for name in space}


def slot_seed(seed: int, slot: int) -> int:
    return int(np.random.SeedSequence([seed, slot]).generate_state(1)[0])


def draw(space: Space, seed: int, slot: int) -> Params:
    """Sample the slot's parameters as `trial.suggest_*` would, without the cost of creating an Optuna study."""
    sampler = RandomSampler(seed=slot_seed(seed, slot))
    unused: Any = None  # a random draw looks at neither study nor trial
    parts = distributions(space).items()
    return complete(space, {name: sampler.sample_independent(unused, unused, name, part) for name, part in parts})


def draw_sobol(space: Space, seed: int, slot: int) -> Params:
    """The slot's point of the scrambled Sobol sequence that Optuna's `QMCSampler` walks along.

    The sampler itself counts its points as it hands them out, so it could not give a slot the same one twice.
    """
    names = searched(space)
    block, place = divmod(slot, _SOBOL_BLOCK)
    shares = _sobol_block(len(names), seed, block)[place].tolist() if names else []
    return complete(space, {name: value_at(space[name], share) for name, share in zip(names, shares, strict=True)})


def nearest_inside(space: Space, setting: Params) -> Params:
    """The setting, with each number moved to the nearest one in the space. Other values outside it are left out."""
    params = {}
    for name, dimension in space.items():
        if name not in setting:
            continue
        wanted = setting[name]
        if isinstance(dimension, Range):
            clipped = min(max(wanted, dimension.low), dimension.high)
            params[name] = int(clipped) if dimension.integer else float(clipped)
        elif wanted in dimension:
            params[name] = dimension.values[dimension.values.index(wanted)]
        elif type(wanted) in (int, float):
            params[name] = min(dimension.values, key=lambda value: abs(value - setting[name]))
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
    return {name: params[name] for name in space if name in params}


@lru_cache(8)
def _sobol_block(dimensions: int, seed: int, block: int) -> Array:
    from scipy.stats.qmc import Sobol

    sequence = Sobol(dimensions, seed=seed)
    if block:
        sequence.fast_forward(block * _SOBOL_BLOCK)
    points: Array = sequence.random(_SOBOL_BLOCK)
    return points
