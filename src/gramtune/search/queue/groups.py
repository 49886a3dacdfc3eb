"""Trials that are scored together, because they differ only in parameters for which one path serves them all.

One worker claims a whole group, so no two workers solve the same path, even on machines that share no files.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gramtune.runtime.labels import TuningTarget
from gramtune.search.attempt import Attempt
from gramtune.studyfile.space import Params
from gramtune.variants.evaluator import FoldScore, TrialEvaluator

LARGEST_GROUP = 128  # A larger one would save little more, and keep work from the other workers.
SLOTS_GROUPED_AT_ONCE = 5000


class FoldOfGroup(NamedTuple):
    """The `scores` of a group's trials on one fold, and the `seconds` that they took together."""

    scores: list[FoldScore]
    seconds: float


@dataclass(eq=False)
class TrialGroup:
    """Attempts that are scored together. Each fold is a task of its own, so that a worker's processes share a group.

    Attributes:
        attempts: none are left once a process has died with one of the folds.
        unended_folds: how many folds are waiting or running.
        results: by fold. A fold that raised an error has none.
    """

    attempts: list[Attempt]
    unended_folds: int
    results: dict[int, FoldOfGroup] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return sum(result.seconds for result in self.results.values())

    def fold_scores(self, place: int, fold_count: int) -> list[FoldScore]:
        """The scores of the attempt at this place, or none unless it has a finite score on every fold."""
        scores = [self.results[fold].scores[place] for fold in sorted(self.results)]
        is_complete = len(scores) == fold_count and all(math.isfinite(fold.score) for fold in scores)
        return scores if is_complete else []


class GroupTask(NamedTuple):
    group: TrialGroup
    fold: int


class Grouping:
    """Divides a budget's slots into groups, by their `planned` parameters alone and so alike in every worker."""

    def __init__(self, evaluator: TrialEvaluator[Any], planned: Callable[[int], Params], budget: int) -> None:
        self._evaluator = evaluator
        self._planned = planned
        self._budget = budget
        self._groups: dict[int, list[int]] = {}

    @property
    def pays(self) -> bool:
        """Whether the groups are large enough, on average, to be faster than single trials."""
        slots = range(min(self._budget, SLOTS_GROUPED_AT_ONCE))
        groups = {self.group_of(slot)[0] for slot in slots}
        return len(slots) >= self._evaluator.smallest_useful_group * len(groups)

    def group_of(self, slot: int) -> list[int]:
        """The slots of this slot's group, lowest first."""
        if slot not in self._groups and slot < self._budget:
            first = slot - slot % SLOTS_GROUPED_AT_ONCE
            self._divide(range(first, min(first + SLOTS_GROUPED_AT_ONCE, self._budget)))
        return self._groups.get(slot, [slot])

    def tasks(self, attempts: Sequence[Attempt]) -> list[GroupTask]:
        """Each fold of each group among the attempts."""
        by_group = defaultdict(list)
        for attempt in attempts:
            # An enqueued trial has other parameters than were planned for its slot.
            by_group[self.group_of(attempt.slot)[0], self._evaluator.path_key(attempt.params)].append(attempt)
        folds = self._evaluator.cv.data.fold_count
        groups = [TrialGroup(members, folds) for members in by_group.values()]
        return [GroupTask(group, fold) for group in groups for fold in range(folds)]

    def _divide(self, slots: range) -> None:
        latest: dict[Hashable, list[int]] = {}
        for slot in slots:
            key = self._evaluator.path_key(self._planned(slot))
            if key not in latest or len(latest[key]) == LARGEST_GROUP:
                latest[key] = []
            latest[key].append(slot)
            self._groups[slot] = latest[key]


def score_fold_of_group(
    evaluator: TrialEvaluator[Any], target: TuningTarget, trials: Sequence[Params], fold: int
) -> Iterator[FoldOfGroup]:
    started = time.perf_counter()
    scores = evaluator.path_fold_scores(target, trials, fold)
    yield FoldOfGroup(scores, time.perf_counter() - started)
