"""How a search chooses its next parameters, and when it gives a trial up."""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler, TPESampler

from gramtune.search.attempt import Attempt
from gramtune.search.sampling import Selector, corners, draw, draw_sobol, nearest_inside, slot_seed
from gramtune.search.storage.trials import StudyTrials
from gramtune.search.strategy.distinct import DistinctDraws
from gramtune.search.strategy.in_memory import InMemoryStudy
from gramtune.search.strategy.racing import Race
from gramtune.studyfile.schema import SamplerName
from gramtune.studyfile.space import Params
from gramtune.variants.cross_validation import BLIND_SAMPLERS

ENQUEUED = "enqueued"
PORTFOLIO = "portfolio"
_MOST_CORNERS = 1024
_MOST_DRAWN_AHEAD = 5000
_RANDOM_TRIES = 50
_SLOTS_RANKED_AT_ONCE = 512


@dataclass(frozen=True)
class Strategy:
    """What the user asked for. It is no part of a study's definition, so it may change from run to run."""

    sampler: SamplerName | BaseSampler = "random"
    pruner: BasePruner | None = None
    top_trials: int = 0  # race for so many top places; 0 for no racing. A `pruner` takes the place of the race.
    enqueued: Sequence[Params] = ()  # parameters to try first, which may leave some out
    portfolio: Sequence[Params] = ()  # the variant's known good settings, which the sampler "portfolio" tries first
    avoids_repeats: bool = False  # whether the sampler "portfolio" tries no setting twice
    copies_sampler: bool = False  # give each Optuna study its own copy, since samplers remember what they saw
    select: Selector | None = None  # for a space that is defined by running a function


class TrialPlanner:
    """Chooses one study's parameters, the order of its slots and the trials to prune, by a strategy."""

    def __init__(self, strategy: Strategy, trials: StudyTrials) -> None:
        self._trials = trials
        self._space = trials.space
        self._seed = trials.study.definition["seed"]
        self._sampler = copy.deepcopy(strategy.sampler) if strategy.copies_sampler else strategy.sampler
        self.pruner = strategy.pruner
        self._select = strategy.select
        # A study that was started from another study continues that study's draws, so as not to repeat them.
        self._first_draw: int = trials.study.attributes.get("first_draw", 0)
        self._plans: dict[int, Params] = {}
        self._portfolio: dict[int, Params] = {}
        self._distinct: DistinctDraws | None = None
        if self._sampler == PORTFOLIO:
            self._sampler = "random"
            self._portfolio = self._place_portfolio(strategy)
            if strategy.avoids_repeats:
                self._distinct = DistinctDraws(trials, self._select, self._first_choice)
        self.adaptive = self._sampler not in BLIND_SAMPLERS  # whether a draw depends on the trials before it

        self._in_memory = InMemoryStudy(trials, strategy.pruner) if self.adaptive or strategy.pruner else None
        self._race = Race(trials, strategy.top_trials) if strategy.top_trials and not strategy.pruner else None
        self._pruner = self._in_memory if strategy.pruner else self._race
        self.can_prune = self._pruner is not None
        self.races = self._race is not None
        self.can_batch = not (self.adaptive or self.can_prune)  # whether no trial waits for another's score

    def _place_portfolio(self, strategy: Strategy) -> dict[int, Params]:
        """The portfolio's settings by slot. They follow the slots of the enqueued trials."""
        by_slot: dict[int, Params] = {}
        for slot, setting in enumerate(strategy.portfolio[self._first_draw :], len(strategy.enqueued)):
            params = self._blind_draw(slot) | nearest_inside(self._space, setting)
            if params not in by_slot.values():  # In a narrow space, two settings can become one.
                by_slot[slot] = params
        return by_slot

    @property
    def most_slots(self) -> float:
        """After how many slots the sampler has nothing left to try. That is infinite for one that repeats itself."""
        return self._distinct.most_slots if self._distinct else math.inf

    def upcoming(self, slots: Iterable[int]) -> list[Params]:
        """Parameters like those that the slots and the enqueued trials will have, for an evaluator to plan with."""
        stored = [self._trials.params(trial) for trial in self._trials.open.values()]
        first = list(islice(slots, _MOST_DRAWN_AHEAD))
        may_go_anywhere = self.adaptive or self._trials.enqueued or len(first) == _MOST_DRAWN_AHEAD
        if may_go_anywhere:
            all_corners = corners(self._space, _MOST_CORNERS)
            if all_corners:
                return all_corners
        return stored + list(map(self.planned, first))

    def in_order(self, empty_slots: Iterable[int]) -> tuple[list[int], list[Attempt]]:
        """The slots to try first, and attempts to store as pruned without running them.

        A race starts with the most promising slots, since good top trials rule out more. It gives up the others only
        when no contender is left among them, by which time it knows most.
        """
        if not self._race or self.adaptive:
            return [], []
        slots = list(islice(empty_slots, _SLOTS_RANKED_AT_ONCE))
        contenders = self._race.contenders([self.planned(slot) for slot in slots])
        if contenders:
            return [slots[place] for place in contenders], []
        return [], [replace(self.new_attempt(slot), pruned=True, ended=datetime.now()) for slot in slots]

    def new_attempt(self, slot: int) -> Attempt:
        if not self.adaptive:
            planned = self.planned(slot)
            return Attempt(slot, planned, PORTFOLIO if planned == self._portfolio.get(slot) else str(self._sampler))
        assert self._in_memory
        if isinstance(self._sampler, BaseSampler):
            sampler = self._sampler
            origin = type(self._sampler).__name__
        else:
            sampler = TPESampler(seed=slot_seed(self._seed, self._first_draw + slot))
            origin = self._sampler
        params = self._in_memory.ask(sampler, slot, self._select)
        if params is not None:
            return Attempt(slot, params, origin)
        # The sampler only repeats itself, so look for a new point at random. A small space may have none left.
        for number in range(_RANDOM_TRIES):
            params = self._used(draw(self._space, slot_seed(self._seed, slot), number))
            if self._in_memory.is_new(params):
                return Attempt(slot, params)
        return Attempt(slot, self.planned(slot))

    def enqueued_attempt(self, slot: int, given: Params) -> Attempt:
        return Attempt(slot, self._used(self._blind_draw(slot) | given), ENQUEUED)

    def should_prune(self, attempt: Attempt) -> bool:
        """Whether to skip the attempt's remaining folds. Somebody asked for an enqueued trial, so it runs whole."""
        return bool(self._pruner and attempt.origin != ENQUEUED and self._pruner.should_prune(attempt))

    def planned(self, slot: int) -> Params:
        """The slot's parameters, unless the sampler is adaptive or an enqueued trial takes the slot."""
        return self._distinct.plan(slot) if self._distinct else self._first_choice(slot)

    def _first_choice(self, slot: int) -> Params:
        """The slot's setting of the portfolio or its draw, whether or not another trial has the same."""
        if slot not in self._plans:
            self._plans[slot] = self._used(self._blind_draw(slot))
        return self._portfolio.get(slot) or self._plans[slot]

    def _used(self, drawn: Params) -> Params:
        """The drawn parameters that a trial uses. Only a conditional space leaves some out."""
        return self._select(drawn.__getitem__) if self._select else drawn

    def _blind_draw(self, slot: int) -> Params:
        """A draw that depends on no other trial."""
        function = draw_sobol if self._sampler == "qmc" else draw
        return function(self._space, self._seed, self._first_draw + slot)
