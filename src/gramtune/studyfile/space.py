"""Search spaces: the values that a parameter allows, and the parsing of `[space]`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gramtune.arrays import Array
from gramtune.errors import InputError, suggestion

Params = dict[str, Any]
OPEN_ZERO = 0.001
"""Stands for an open bound at 0, which Optuna's distributions cannot express."""


@dataclass(frozen=True)
class Range:
    """Integers if the bounds are, else real numbers."""

    low: float
    high: float
    log: bool = False

    @property
    def integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def places(self, values: Sequence[float]) -> Array:
        """How far along the range each value lies, from 0 at `low` to 1 at `high`."""
        scale = np.log if self.log else np.asarray
        low, high = scale([self.low, self.high])
        return np.asarray((scale(values) - low) / (high - low))

    def __contains__(self, value: Any) -> bool:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return is_number and self.low <= value <= self.high and not (self.integer and value % 1)

    def __str__(self) -> str:
        if self.integer:
            return f"{self.low}..{self.high}" + (" (log)" if self.log else "")
        return f"{'log-uniform' if self.log else 'uniform'} [{self.low:g}, {self.high:g}]"


@dataclass(frozen=True)
class Choice:
    """One of `values`; with a single one, the parameter is fixed."""

    values: tuple[Any, ...]

    def __contains__(self, value: Any) -> bool:
        return any(value == known and isinstance(value, bool) == isinstance(known, bool) for known in self.values)

    def __str__(self) -> str:
        return " or ".join(show(value) for value in self.values)


Dimension = Range | Choice
Space = dict[str, Dimension]


@dataclass(frozen=True)
class Parameter:
    """A variant's parameter: its default dimension, and the values that a study file may ask for."""

    default: Dimension
    allowed: tuple[Any, ...] = ()  # the names or truth values that it takes; empty for a number
    limit: float = math.inf  # the highest number
    takes_zero: bool = False  # whether 0 is allowed beside the numbers above it

    @classmethod
    def among(cls, *allowed: Any) -> "Parameter":
        return cls(Choice(allowed), allowed)

    @classmethod
    def with_default(cls, key: str, entry: Any) -> "Parameter":
        """A parameter of a user's variant, whose default is written as in a study file."""
        default = _parse(key, entry)
        if isinstance(default, Range):
            return cls(default)
        if not all(isinstance(value, str | int | float) for value in default.values):
            raise InputError(f"The choices of `{key}` must be a list of strings, numbers or truth values.")
        numbers = all(type(value) in (int, float) and value > 0 for value in default.values)
        return cls(default, allowed=() if numbers else default.values)

    def read(self, key: str, entry: Any) -> Dimension:
        """The dimension that a study file's `entry` asks for. Messages call it `key`."""
        if self.allowed and isinstance(entry, dict):
            raise InputError(f"`{key}` cannot be a range; list values among {Choice(self.allowed)}.")
        if isinstance(asked := _parse(key, entry), Choice):
            return Choice(tuple(dict.fromkeys(self._value(key, value) for value in asked.values)))
        low = self._value(key, OPEN_ZERO if asked.low == 0 and not self._integer else asked.low)
        if low >= (high := self._value(key, asked.high)):
            return Choice((high,))
        if asked.log and not low:
            raise InputError(f"`{key}` is a log range, so it cannot start at 0; remove `log`, or raise `low`.")
        return Range(low, high, asked.log)

    @property
    def _integer(self) -> bool:
        return all(isinstance(value, int) for value in candidates(self.default))

    def _value(self, key: str, value: Any) -> Any:
        if self.allowed:
            if not any(value == known and type(value) is type(known) for known in self.allowed):
                raise InputError(f"`{key}` cannot be {value!r}; it takes {Choice(self.allowed)}.")
            return value
        kinds, noun = ((int,), "whole number") if self._integer else ((int, float), "number")
        if type(value) not in kinds or not (0 < value < math.inf or (self.takes_zero and value == 0)):
            zero = "0 or " if self.takes_zero else ""
            raise InputError(f"`{key}` cannot be {value!r}; it takes {zero}a {noun} above 0.")
        if value > self.limit:
            raise InputError(f"`{key}` is {value}, over the limit of {self.limit:g}; lower it.")
        return value if self._integer else float(value)


def _parse(key: str, entry: Any) -> Dimension:
    """A table is a range, a list is a choice, and anything else is one fixed value."""
    if not isinstance(entry, dict):
        if isinstance(entry, list) and not entry:
            raise InputError(f"`{key}` is an empty list; give it at least one value.")
        return Choice(tuple(entry) if isinstance(entry, list) else (entry,))
    if unknown := sorted(entry.keys() - {"low", "high", "log"}):
        raise InputError(f"Unknown key `{key}.{unknown[0]}`. {suggestion(unknown[0], ['low', 'high', 'log'])}")
    low, high, log = entry.get("low"), entry.get("high"), entry.get("log", False)
    if not (isinstance(low, int | float) and isinstance(high, int | float) and isinstance(log, bool)):
        raise InputError(f"Write the range `{key}` as {{ low = 1, high = 5, log = false }}.")
    if low > high:
        raise InputError(f"`{key}` has low = {low} above high = {high}; swap them.")
    return Range(low, high, log)


def candidates(dimension: Dimension) -> tuple[Any, ...]:
    """Every value of a discrete dimension; the two ends of a continuous one."""
    if isinstance(dimension, Choice):
        return dimension.values
    if dimension.integer:
        return tuple(range(int(dimension.low), int(dimension.high) + 1))
    return dimension.low, dimension.high


def fixed(space: Space) -> Params:
    return {name: candidates(part)[0] for name, part in space.items() if len(candidates(part)) == 1}


def fixed_defaults(parameters: Mapping[str, Parameter]) -> Params:
    """What a stored trial means by a parameter that it lacks, since its variant gained that one later."""
    return fixed({name: parameter.default for name, parameter in parameters.items()})


def space_of_trials(trials: Sequence[Params]) -> Space:
    """The smallest space of choices that holds these parameters."""
    return {name: Choice(tuple(dict.fromkeys(params[name] for params in trials))) for name in trials[0]}


def searched(space: Space) -> list[str]:
    return [name for name in space if name not in fixed(space)]


def setting_count(space: Space) -> float:
    """How many different settings there are. A range of real numbers makes that infinite."""
    return math.prod(
        len(part.values) if isinstance(part, Choice) else part.high - part.low + 1 if part.integer else math.inf
        for part in space.values()
    )


def is_inside(space: Space, params: Params) -> bool:
    return params.keys() == space.keys() and all(params[name] in dimension for name, dimension in space.items())


def show(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def to_entry(dimension: Dimension) -> Any:
    """The dimension as a study file would have it."""
    if isinstance(dimension, Range):
        return {"low": dimension.low, "high": dimension.high} | ({"log": True} if dimension.log else {})
    return list(dimension.values) if len(dimension.values) > 1 else dimension.values[0]


def space_to_json(space: Space) -> dict[str, Any]:
    return {name: asdict(part) if isinstance(part, Range) else list(part.values) for name, part in space.items()}


def space_from_json(stored: Mapping[str, Any]) -> Space:
    return {name: Range(**part) if isinstance(part, dict) else Choice(tuple(part)) for name, part in stored.items()}
