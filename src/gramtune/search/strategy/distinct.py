"""Planning slots so that no setting is tried twice."""

import math
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from itertools import islice
from random import Random

from gramtune.search.sampling import Selector, draw, slot_seed
from gramtune.search.storage.trials import StudyTrials
from gramtune.studyfile.space import Params, Range, Space, candidates, is_continuous, is_inside, setting_count

_MOST_LISTED = 100_000  # A space with more settings is treated as infinite.
_MOST_LISTED_IF_CONDITIONAL = 5000  # Each of these takes a few calls of the user's function.
_REDRAWS_BEFORE_THE_LIST = 3
_MOST_REDRAWS = 1000


class DistinctDraws:
    """Gives each empty slot a setting that no stored trial and no lower slot has.

    The plans follow from the seed and the stored trials alone, so all workers make the same ones.

    Args:
        first_choice: gives the setting that a slot gets unless it is taken.
    """

    def __init__(self, trials: StudyTrials, select: Selector | None, first_choice: Callable[[int], Params]) -> None:
        self._trials = trials
        self._space = trials.space
        self._select = select
        self._first_choice = first_choice
        self._seed = trials.study.definition["seed"]
        self._stepped = [name for name, part in self._space.items() if isinstance(part, Range) and part.step]
        self._trials_read = 0
        self._stored: set[Hashable] = set()  # the keys of the stored trials inside the space
        self._stored_slots = 0
        self._highest_stored_slot = -1
        self._forget_plans()

    def plan(self, slot: int) -> Params:
        self._catch_up()
        while slot not in self._plans and self._next_slot <= slot:
            if self._next_slot not in self._trials.settings:
                params = self._new_setting(self._next_slot)
                self._plans[self._next_slot] = params
                self._planned.add(self._key(params))
            self._next_slot += 1
        return self._plans[slot] if slot in self._plans else self._trials.settings[slot]

    @property
    def most_slots(self) -> float:
        """How many slots the study has once every setting has been tried; infinite if that never happens."""
        if self._size == math.inf:
            return math.inf
        self._catch_up()
        untried = max(self._size - len(self._stored), 0)
        return max(self._stored_slots + untried, self._highest_stored_slot + 1)

    def _catch_up(self) -> None:
        """Read the newly stored trials. One that was not planned here, such as an enqueued one, outdates the plans."""
        settings = self._trials.settings
        unread = len(settings) - self._trials_read
        self._trials_read = len(settings)
        for slot, params in islice(reversed(settings.items()), unread):
            key = self._key(params)
            is_as_planned = slot in self._plans and self._key(self._plans[slot]) == key
            if is_as_planned or is_inside(self._space, params):
                self._stored.add(key)
            if self._plans and not is_as_planned:
                self._forget_plans()
            self._stored_slots += slot >= 0
            self._highest_stored_slot = max(self._highest_stored_slot, slot)

    def _forget_plans(self) -> None:
        self._plans: dict[int, Params] = {}
        self._planned: set[Hashable] = set()
        self._next_slot = 0
        self._next_in_list = 0

    def _new_setting(self, slot: int) -> Params:
        """The slot's first choice or else another draw. If few settings are left, a list of all finds one sooner."""
        first_choice = self._first_choice(slot)
        if self._is_new(first_choice):
            return first_choice
        is_finite = self._size < math.inf
        for number in range(_REDRAWS_BEFORE_THE_LIST if is_finite else _MOST_REDRAWS):
            drawn = draw(self._space, slot_seed(self._seed, slot), number)
            params = self._select(drawn.__getitem__) if self._select else drawn
            if self._is_new(params):
                return params
        while is_finite and self._next_in_list < self._size:
            params = self._shuffled_settings[self._next_in_list]
            self._next_in_list += 1
            if self._is_new(params):
                return params
        return first_choice

    def _is_new(self, params: Params) -> bool:
        key = self._key(params)
        return key not in self._stored and key not in self._planned

    def _key(self, params: Params) -> Hashable:
        """Equal for equal settings. Two ways to reach a step of a range may differ in their last digits."""
        rounded = {name: round(params[name], 12) for name in self._stepped if name in params}
        return frozenset((params | rounded).items())

    @cached_property
    def _size(self) -> float:
        """The number of settings, or infinity if they are too many to list."""
        if self._select:
            return len(self._shuffled_settings) or math.inf
        size = setting_count(self._space)
        return size if size <= _MOST_LISTED else math.inf

    @cached_property
    def _shuffled_settings(self) -> list[Params]:
        """Every setting once, or none if they are too many."""
        most = _MOST_LISTED_IF_CONDITIONAL if self._select else _MOST_LISTED
        by_key = {}
        for number, params in enumerate(_settings(self._space, self._select, {})):
            if number == most or any(is_continuous(self._space[name]) for name in params):
                return []
            by_key[self._key(params)] = params
        settings = list(by_key.values())
        Random(self._seed).shuffle(settings)
        return settings


def _settings(space: Space, select: Selector | None, decided: Params) -> Iterator[Params]:
    """The settings with the `decided` values. They branch only on the parameters that a trial uses."""

    def value(name: str) -> object:
        if name in decided:
            return decided[name]
        part = space[name]
        return part.low if isinstance(part, Range) else part.values[0]

    params = select(value) if select else {name: value(name) for name in space}
    undecided = [name for name in params if name not in decided]
    if not undecided:
        yield params
        return
    for candidate in candidates(space[undecided[0]]):
        yield from _settings(space, select, decided | {undecided[0]: candidate})
