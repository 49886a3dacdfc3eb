"""The study that `init` and the estimators make of a table: its variants, search spaces and budget."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gramtune.study.forecast import seconds_per_slot
from gramtune.study.study import Study
from gramtune.studyfile.space import to_entry
from gramtune.variants.base import Variant

_BUDGET_SECONDS = 150
# Out of fold, the blend of 60 trials was no better than that of 20 on any corpus of docs/benchmarks.md.
# In the same time, TPE and racing found better single trials but no better blend, so the search stays random.
_FEWEST_TRIALS, _MOST_TRIALS, _MOST_CHEAP_TRIALS = 12, 20, 200


def default_keys(variants: Sequence[Variant], data: Mapping[str, Any], space: Mapping[str, Any] = {}) -> dict[str, Any]:
    """A study file's content, apart from its name.

    Args:
        space: the user's own entries, which win over the defaults of every variant.
    """
    return {
        "variants": [variant.name for variant in variants],
        "trials": _MOST_CHEAP_TRIALS if all(variant.numeric for variant in variants) else _MOST_TRIALS,
        "blend": True,
        "data": dict(data),
        "space": _overridden(_spaces(variants), space, [variant.name for variant in variants]),
    }


def budget(study: Study) -> int:
    """The study's `trials`, or fewer if the whole search is forecast to take more than a few minutes."""
    searches = [study.search(variant) for variant in study.variants]
    per_slot = sum(seconds_per_slot(study, search) for search in searches)
    return int(np.clip(_BUDGET_SECONDS / per_slot // 4 * 4, _FEWEST_TRIALS, study.file.trials))


def _overridden(defaults: Mapping[str, Any], space: Mapping[str, Any], variants: Sequence[str]) -> dict[str, Any]:
    merged = {**defaults, **space}
    for name in (name for name in variants if name in defaults and isinstance(space.get(name, {}), dict)):
        merged[name] = {key: entry for key, entry in defaults[name].items() if key not in space} | space.get(name, {})
    return merged


def _spaces(variants: Sequence[Variant]) -> dict[str, Any]:
    """The first variant's ranges go in `[space]`, where they also serve a `--variant` that is not listed."""
    shared = dict(variants[0].init_space)
    tables = {}
    for variant in variants[1:]:
        wanted = {name: to_entry(parameter.default) for name, parameter in variant.parameters.items() if name in shared}
        wanted |= variant.init_space
        if table := {name: entry for name, entry in wanted.items() if shared.get(name) != entry}:
            tables[variant.name] = table
    return shared | tables
