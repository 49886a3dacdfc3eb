"""A slot's parameters, which depend on the study's seed and the slot alone."""

from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler

from gramtune.studyfile.space import Choice, Params, Space, fixed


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


def slot_sampler(seed: int, slot: int) -> RandomSampler:
    return RandomSampler(seed=int(np.random.SeedSequence([seed, slot]).generate_state(1)[0]))


def draw(space: Space, seed: int, slot: int) -> Params:
    """Sample the slot's parameters as `trial.suggest_*` would, without the cost of creating an Optuna study."""
    sampler = slot_sampler(seed, slot)
    unused: Any = None  # a random draw looks at neither study nor trial
    drawn = {
        name: sampler.sample_independent(unused, unused, name, part) for name, part in distributions(space).items()
    }
    return complete(space, drawn)


def complete(space: Space, searched: Params) -> Params:
    """All parameters, in the order of the space."""
    params = fixed(space) | searched
    return {name: params[name] for name in space}
