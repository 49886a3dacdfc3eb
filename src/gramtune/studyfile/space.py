"""Search spaces: the values that a parameter allows, and the parsing of `[space]`."""

import hashlib
import inspect
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from gramtune.arrays import plain
from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError, suggestion

Params = dict[str, Any]
OPEN_ZERO = 0.001
"""Stands for an open bound at 0, which Optuna's distributions cannot express."""
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Range:
    """A range of integers if both bounds are integers, else of real numbers.

    A `conditional` parameter is one that only some trials have.
    """

    low: float
    high: float
    log: bool = False
    step: float | None = None
    conditional: bool = False

    @property
    def integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def places(self, values: Sequence[float]) -> Array:
        """How far along the range each value lies, from 0 at `low` to 1 at `high`."""
        scale = np.log if self.log else np.asarray
        low, high = scale([self.low, self.high])
        return np.asarray((scale(values) - low) / (high - low))

    def __contains__(self, value: Any) -> bool:
        if isinstance(value, bool) or not isinstance(value, int | float) or not self.low <= value <= self.high:
            return False
        if self.step:
            return abs(math.remainder(value - self.low, self.step)) < 1e-8 * self.step
        return not (self.integer and value % 1)

    def __str__(self) -> str:
        if self.step:
            return f"{self.low:g}..{self.high:g} in steps of {self.step:g}"
        if self.integer:
            return f"{self.low}..{self.high}" + (" (log)" if self.log else "")
        return f"{'log-uniform' if self.log else 'uniform'} [{self.low:g}, {self.high:g}]"


@dataclass(frozen=True)
class Choice:
    """One of `values`; with a single one, the parameter is fixed."""

    values: tuple[Any, ...]
    conditional: bool = False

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
    def with_default(cls, default: Dimension) -> "Parameter":
        """A parameter of a user's variant."""
        if isinstance(default, Range):
            return cls(default)
        numbers = all(type(value) in (int, float) and value > 0 for value in default.values)
        return cls(default, allowed=() if numbers else default.values)

    def read(self, key: str, entry: Any) -> Dimension:
        """The dimension that a study file's `entry` asks for. Messages call it `key`."""
        return replace(self._read(key, entry), conditional=self.default.conditional)

    def _read(self, key: str, entry: Any) -> Dimension:
        if self.allowed and isinstance(entry, dict):
            raise InputError(f"`{key}` cannot be a range; list values among {Choice(self.allowed)}.")
        asked = parse(key, entry)
        if isinstance(asked, Choice):
            return Choice(tuple(dict.fromkeys(self._value(key, value) for value in asked.values)))
        low = self._value(key, OPEN_ZERO if asked.low == 0 and not self._integer else asked.low)
        high = self._value(key, asked.high)
        if low >= high:
            return Choice((high,))
        if asked.log and not low:
            raise InputError(f"`{key}` is a log range, so it cannot start at 0; remove `log`, or raise `low`.")
        return Range(low, high, asked.log)

    @property
    def _integer(self) -> bool:
        return all(isinstance(value, int) for value in candidates(self.default))

    def _value(self, key: str, value: Any) -> Any:
        if self.allowed:
            value = name_of(value)
            if not any(value == known and type(value) is type(known) for known in self.allowed):
                raise InputError(f"`{key}` cannot be {value!r}; it takes {Choice(self.allowed)}.")
            return value
        kinds = (int,) if self._integer else (int, float)
        if type(value) not in kinds or not (0 < value < math.inf or (self.takes_zero and value == 0)):
            zero = "0 or " if self.takes_zero else ""
            noun = "whole number" if self._integer else "number"
            raise InputError(f"`{key}` cannot be {value!r}; it takes {zero}a {noun} above 0.")
        if value > self.limit:
            raise InputError(f"`{key}` is {value}, over the limit of {self.limit:g}; lower it.")
        return value if self._integer else float(value)


def parse(key: str, entry: Any) -> Dimension:
    """A table is a range, a list is a choice, and anything else is one fixed value."""
    if not isinstance(entry, dict):
        if isinstance(entry, list) and not entry:
            raise InputError(f"`{key}` is an empty list; give it at least one value.")
        return Choice(tuple(entry) if isinstance(entry, list) else (entry,))
    if unknown := sorted(entry.keys() - {"low", "high", "log"}):
        raise InputError(f"Unknown key `{key}.{unknown[0]}`. {suggestion(unknown[0], ['low', 'high', 'log'])}")
    low = entry.get("low")
    high = entry.get("high")
    log = entry.get("log", False)
    if not (isinstance(low, int | float) and isinstance(high, int | float) and isinstance(log, bool)):
        raise InputError(f"Write the range `{key}` as {{ low = 1, high = 5, log = false }}.")
    if low > high:
        raise InputError(f"`{key}` has low = {low} above high = {high}; swap them.")
    return Range(low, high, log)


def name_of(value: Any) -> Any:
    """The value itself if a study can store it, or else a readable name that is the same in every process."""
    value = plain(value)
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    text = _described(value)
    if len(text) > _LONGEST_NAME:
        return f"{text[: _LONGEST_NAME - 10]}… {hashlib.sha256(text.encode()).hexdigest()[:8]}"
    return text


def _described(value: Any) -> str:
    """A description that, unlike `repr`, leaves nothing out and depends on no memory address or hash order."""
    if hasattr(value, "get_params") and not isinstance(value, type):
        signature = inspect.signature(type(value))
        defaults = {key: _described(parameter.default) for key, parameter in signature.parameters.items()}
        params = {key: _described(entry) for key, entry in value.get_params(deep=False).items()}
        changed = [f"{key}={text}" for key, text in params.items() if text != defaults.get(key)]
        return f"{type(value).__name__}({', '.join(changed)})"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_described(key)}: {_described(entry)}" for key, entry in value.items()) + "}"
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(_described, value))) + "}"
    if isinstance(value, list | tuple | np.ndarray):
        return f"({', '.join(map(_described, value))})"
    return getattr(value, "__name__", None) or re.sub(r" at 0x[0-9a-fA-F]+", "", repr(plain(value)))


def value_at(dimension: Dimension, share: float) -> Any:
    """The value that lies this share of the way along the dimension."""
    if isinstance(dimension, Choice) or dimension.step:
        values = candidates(dimension)
        return values[min(int(share * len(values)), len(values) - 1)]
    margin = 0.5 if dimension.integer else 0  # This gives the two ends the same odds as the whole numbers between them.
    low = dimension.low - margin
    high = dimension.high + margin
    value = low * (high / low) ** share if dimension.log else low + (high - low) * share
    if dimension.integer:
        value = round(value)
    return min(max(value, dimension.low), dimension.high)


def candidates(dimension: Dimension) -> tuple[Any, ...]:
    """Every value of a discrete dimension; the two ends of a continuous one."""
    if isinstance(dimension, Choice):
        return dimension.values
    if dimension.step:
        steps = round((dimension.high - dimension.low) / dimension.step)
        return tuple(round(dimension.low + place * dimension.step, 12) for place in range(steps + 1))
    if dimension.integer:
        return tuple(range(int(dimension.low), int(dimension.high) + 1))
    return dimension.low, dimension.high


def fixed(space: Space) -> Params:
    """The parameters that every trial has, with the same value."""
    return {name: candidates(part)[0] for name, part in space.items() if _size(part) == 1 and not part.conditional}


def fixed_defaults(parameters: Mapping[str, Parameter]) -> Params:
    """The values to assume for the parameters that a stored trial lacks, because its variant gained them later."""
    return fixed({name: parameter.default for name, parameter in parameters.items()})


def space_of_trials(trials: Sequence[Params]) -> Space:
    """The smallest space of choices that holds these parameters."""
    values: dict[str, list[Any]] = {}
    for params in trials:
        for name, value in params.items():
            values.setdefault(name, []).append(value)
    return {name: Choice(tuple(dict.fromkeys(seen))) for name, seen in values.items()}


def searched(space: Space) -> list[str]:
    """The names of the parameters that are not fixed."""
    constants = fixed(space)
    return [name for name in space if name not in constants]


def setting_count(space: Space) -> float:
    """How many different settings there are. A range of real numbers makes that infinite."""
    return math.prod(map(_size, space.values()))


def is_continuous(part: Dimension) -> bool:
    return _size(part) == math.inf


def _size(part: Dimension) -> float:
    if isinstance(part, Choice) or part.step:
        return len(candidates(part))
    return part.high - part.low + 1 if part.integer else math.inf


def is_whole(space: Space, params: Params) -> bool:
    """Whether these are the space's parameters, whatever their values."""
    required = {name for name, part in space.items() if not part.conditional}
    return required <= params.keys() and params.keys() <= space.keys()


def is_inside(space: Space, params: Params) -> bool:
    return is_whole(space, params) and all(value in space[name] for name, value in params.items())


def show(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def to_entry(dimension: Dimension) -> Any:
    """The dimension as a study file would have it."""
    if isinstance(dimension, Range):
        entry = {"low": dimension.low, "high": dimension.high}
        return entry | {"log": True} if dimension.log else entry
    return list(dimension.values) if len(dimension.values) > 1 else dimension.values[0]


def space_to_json(space: Space) -> dict[str, Any]:
    """The space as a study stores it. Leaving out an unset `step` or `conditional` keeps older studies' digests."""
    stored: dict[str, Any] = {}
    for name, part in space.items():
        if isinstance(part, Range):
            stored[name] = {key: value for key, value in asdict(part).items() if value or key in ("low", "high", "log")}
        elif part.conditional:
            stored[name] = {"values": list(part.values), "conditional": True}
        else:
            stored[name] = list(part.values)
    return stored


def space_from_json(stored: Mapping[str, Any]) -> Space:
    def dimension(part: Any) -> Dimension:
        if isinstance(part, list):
            return Choice(tuple(part))
        if "values" in part:
            return Choice(tuple(part["values"]), part["conditional"])
        return Range(**part)

    return {name: dimension(part) for name, part in stored.items()}
