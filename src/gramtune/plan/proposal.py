"""The study that `init` and the estimators make of a table: its variants and search spaces."""

from collections.abc import Mapping, Sequence
from typing import Any

from gramtune.studyfile.space import to_entry
from gramtune.variants.base import Variant


def default_keys(variants: Sequence[Variant], data: Mapping[str, Any], space: Mapping[str, Any] = {}) -> dict[str, Any]:
    """A study file's content, apart from its name.

    Args:
        space: the user's own entries, which win over the defaults of every variant.
    """
    if data.get("weight") and any("class_weight" in variant.parameters for variant in variants):
        space = {"class_weight": "none", **space}  # Balancing would undo what the weights say of the classes.
    return {
        "variants": [variant.name for variant in variants],
        "blend": True,
        "data": dict(data),
        "space": _overridden(_spaces(variants), space, [variant.name for variant in variants]),
    }


def _overridden(defaults: Mapping[str, Any], space: Mapping[str, Any], variants: Sequence[str]) -> dict[str, Any]:
    """The user's `space` over the `defaults`. A shared entry of the user's also wins over a variant's default table."""
    merged = {**defaults, **space}
    for name in variants:
        own_table = space.get(name, {})
        if name in defaults and isinstance(own_table, dict):
            merged[name] = {key: entry for key, entry in defaults[name].items() if key not in space} | own_table
    return merged


def _spaces(variants: Sequence[Variant]) -> dict[str, Any]:
    """The first variant's ranges go in `[space]`, where they also serve a `--variant` that is not listed.

    Each other variant gets a table of the entries in which it differs.
    """
    shared = dict(variants[0].init_space)
    tables = {}
    for variant in variants[1:]:
        wanted = {name: to_entry(parameter.default) for name, parameter in variant.parameters.items() if name in shared}
        wanted |= variant.init_space
        differing = {name: entry for name, entry in wanted.items() if shared.get(name) != entry}
        if differing:
            tables[variant.name] = differing
    return shared | tables
