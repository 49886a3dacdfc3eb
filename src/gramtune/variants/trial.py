"""A user's space as a function of a trial, as in Optuna: running it on chosen values, and finding out what it asks for.

A study stores only strings and numbers, so any other value of a list goes by a readable name.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from gramtune.arrays import plain
from gramtune.runtime.errors import InputError
from gramtune.studyfile.space import Choice, Dimension, Params, Range, Space, candidates, name_of, parse, value_at

Definition = Callable[["Trial"], Any]
_RUNS_WITHOUT_NEWS = 200
_MOST_RUNS = 2000


class Trial:
    """Has the methods of Optuna's trial that define a space. `choose` gives each value as it is stored."""

    def __init__(self, choose: Callable[[str, Dimension], Any]) -> None:
        self._choose = choose
        self.stored: Params = {}
        self.params: Params = {}

    def suggest(self, name: str, entry: Any) -> Any:
        """`entry` is any that `register_variant` takes."""
        if name not in self.params:
            dimension, objects = _dimension(name, entry)
            self.stored[name] = value = self._choose(name, dimension)
            self.params[name] = objects.get(value, value)
        return self.params[name]

    def suggest_categorical(self, name: str, choices: Iterable[Any]) -> Any:
        return self.suggest(name, list(choices))

    def suggest_int(self, name: str, low: int, high: int, *, step: int = 1, log: bool = False) -> Any:
        return self.suggest(name, _range(name, int(low), int(high), log, step))

    def suggest_float(self, name: str, low: float, high: float, *, step: float | None = None, log: bool = False) -> Any:
        return self.suggest(name, _range(name, float(low), float(high), log, step))


def explore(define: Definition) -> tuple[Space, Params]:
    """The space that holds all that `define` asks for in seeded runs, and the parameters of a run that succeeded.

    A parameter is conditional if some run did not ask for it. Half of the draws are ends of their range, since the
    ranges that depend on them are widest there.
    """
    random = Random(0)
    space = Space()
    example = None
    last_news = 0
    asked: list[Params] = []

    def choose(name: str, dimension: Dimension) -> Any:
        space[name] = _union(name, space.get(name, dimension), dimension)
        share = random.random()
        return value_at(dimension, share if isinstance(dimension, Choice) else min(max(2 * share - 0.5, 0), 1))

    while len(asked) < min(last_news + _RUNS_WITHOUT_NEWS, _MOST_RUNS):
        before = dict(space)
        trial = Trial(choose)
        try:
            define(trial)
            example = trial.stored if example is None else example
        except InputError:
            raise
        except Exception:  # Some settings may be invalid, and their trials will say so.
            if example is None and len(asked) + 1 >= _RUNS_WITHOUT_NEWS:
                raise
        asked.append(trial.stored)
        last_news = last_news if space == before else len(asked)
    assert example is not None
    conditional = {name for name in space if not all(name in params for params in asked)}
    return {name: replace(part, conditional=name in conditional) for name, part in space.items()}, example


def used_params(define: Definition, whole: Space, draw: Callable[[str], Any]) -> Params:
    """The parameters that `define` asks for. `draw` gives a value for each one of the `whole` space."""

    def choose(name: str, dimension: Dimension) -> Any:
        value = draw(name)
        if value in dimension or replace(whole[name], conditional=False) == dimension:
            return value
        # Here the range depends on another parameter. Drawing again inside it keeps the draws even.
        return value_at(dimension, Random(repr([trial.stored, value])).random())

    trial = Trial(choose)
    with suppress(Exception):  # It is raised again when the trial runs, which then fails with that reason.
        define(trial)
    return trial.stored


def _dimension(name: str, entry: Any) -> tuple[Dimension, dict[Any, Any]]:
    """The dimension, and the object that each name among its values stands for."""
    if isinstance(entry, Range | Choice):
        return entry, {}
    if hasattr(entry, "to_internal_repr"):  # one of Optuna's distributions
        if not hasattr(entry, "choices"):
            return _range(name, entry.low, entry.high, entry.log, entry.step), {}
        entry = entry.choices
    if hasattr(entry, "rvs"):  # one of SciPy's
        kind = getattr(getattr(entry, "dist", None), "name", "")
        low, high = entry.support()
        if kind not in ("uniform", "loguniform", "reciprocal", "randint"):
            raise InputError(f"Of SciPy's distributions, `{name}` can be `uniform`, `loguniform` or `randint`.")
        number = int if kind == "randint" else float
        return _range(name, number(low), number(high), kind not in ("uniform", "randint"), None), {}
    if isinstance(entry, Mapping):
        return parse(name, dict(entry)), {}
    is_list = isinstance(entry, Sequence | np.ndarray) and not isinstance(entry, str)
    objects: dict[Any, Any] = {}
    for value in entry if is_list else [entry]:
        if (key := name_of(value)) in objects:  # such as two lambdas, or 1 and 1.0
            key = f"{key} #{len(objects) + 1}"
        objects[key] = plain(value)
    return parse(name, list(objects)), objects


def _range(name: str, low: float, high: float, log: bool, step: float | None) -> Dimension:
    if not low <= high or (log and low <= 0):
        raise InputError(f"`{name}` cannot range from {low} to {high}{' on a log scale' if log else ''}.")
    if step is None or (step == 1 and isinstance(low, int)):
        step = None
    else:
        high = round(low + math.floor((high - low) / step + 1e-8) * step, 12)
    return Range(low, high, log, step) if low < high else Choice((low,))


def _union(name: str, first: Dimension, second: Dimension) -> Dimension:
    if isinstance(first, Choice) and isinstance(second, Choice):
        return Choice(tuple(dict.fromkeys(first.values + second.values)))
    ranges = [part for part in (first, second) if isinstance(part, Range)]
    ends = [end for part in (first, second) for end in ((part.low, part.high) if part in ranges else candidates(part))]
    if len({type(end) for end in ends}) > 1 or len({(part.log, part.step) for part in ranges}) > 1:
        raise InputError(f"`{name}` is suggested both as {first} and as {second}; give each a name of its own.")
    return replace(ranges[0], low=min(ends), high=max(ends))
