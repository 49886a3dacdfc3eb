"""Numeric targets, and ranking by them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import LARGEST_NUMBER
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError, quoted
from gramtune.metrics.scored_set import ScoredSet
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import Prediction, ScoreGroup, TargetKind, Task, TuningTarget

SUM = "sum"
_RANK_METRICS = ("spearman", "rank-error-sd")
_VALUE_METRICS = ["pearson", "r2", "rmse", "mae"]
_LONGEST_SCALE = 100


@dataclass(frozen=True)
class Regression(Task):
    """One or several numeric targets.

    Attributes:
        summed: whether the targets' sum is what matters. It is then a further target, named `SUM`.
        means, deviations: what `standardize` subtracts from each target and divides it by; otherwise 0 and 1.
        scales: the lowest and highest value of each target that is a short scale of whole numbers, in its own units.
    """

    kind = TargetKind.NUMBER
    summed: bool
    standardized: bool
    means: list[float]
    deviations: list[float]
    scales: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def learn(cls, tuning: Corpus, data: Data) -> Self:
        several = len(data.targets) > 1
        summed = several and data.combine == "sum"
        if several and data.combine is None:
            raise InputError(
                f"There are several numeric targets ({quoted(data.targets)}), so say how they combine under "
                '[data]: `combine = "sum"` or `combine = "none"`.'
            )
        if summed and SUM in data.targets:
            raise InputError(f"A target named {SUM!r} would be confused with the targets' sum; rename the column.")
        for name, values in tuning.targets.items():
            if values.min() == values.max():
                raise InputError(f"The target {name!r} is {values[0]:g} in every row; choose one that varies.")
            if (spread := np.ptp(values)) < 1 / LARGEST_NUMBER:
                raise InputError(
                    f"The target {name!r} varies by only {spread:g}, too little to compute with; rescale it."
                )

        columns = {name: tuning.targets[name] for name in data.targets}
        means = [float(column.mean()) if data.standardize else 0.0 for column in columns.values()]
        deviations = [float(column.std()) if data.standardize else 1.0 for column in columns.values()]
        if summed and not data.standardize:
            columns[SUM] = np.sum(list(columns.values()), axis=0)
        scales = {
            name: [float(column.min()), float(column.max())]
            for name, column in columns.items()
            if not (column % 1).any() and np.ptp(column) <= _LONGEST_SCALE
        }
        return cls(data.targets, summed, data.standardize, means, deviations, scales)

    @property
    def report_targets(self) -> list[TuningTarget]:
        return [TuningTarget((name,)) for name in ([SUM] if self.summed else self.targets)]

    def tuning_metrics(self, target: TuningTarget) -> list[str]:
        usable = set(self._value_metrics(SUM if self.summed else target.name))
        return ["spearman", *(name for name in self._value_metrics(target.name) if name in usable)]

    def definition(self) -> dict[str, object]:
        return {"standardize": self.standardized}

    def gold(self, corpus: Corpus) -> dict[str, Array]:
        scaling = zip(self.targets, self.means, self.deviations, strict=True)
        values = {name: (corpus.targets[name] - mean) / deviation for name, mean, deviation in scaling}
        return self.with_derived_targets(values)

    def with_derived_targets(self, values: dict[str, Array]) -> dict[str, Array]:
        if self.summed and SUM not in values:
            return values | {SUM: np.sum([values[name] for name in self.targets], axis=0)}
        return values

    def ranked_values(self, corpus: Corpus, name: str) -> Array:
        """The values that the gold ranking sorts, highest first. Official ranks win over the targets' sum."""
        return -corpus.extras["rank"] if name == SUM and "rank" in corpus.extras else self.gold(corpus)[name]

    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        name = target.name
        gold, weights = self.gold(corpus)[name], self.weights(corpus)
        levels = np.array(self.scales[name]) if name in self.scales else None
        return lambda prediction: ScoredSet(gold, prediction.values[name], weights, levels=levels)

    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        for name in prediction.values:
            scored = self.scored_set_function(corpus, TuningTarget((name,)))(prediction)
            yield ScoreGroup(name, replace(scored, gold=self.ranked_values(corpus, name)), _RANK_METRICS)
            yield ScoreGroup(name, scored, self._value_metrics(name))
            if self.summed and name != SUM:
                yield ScoreGroup(name, replace(scored, gold=self.ranked_values(corpus, SUM)), _RANK_METRICS, "overall-")

    def _value_metrics(self, name: str) -> list[str]:
        return _VALUE_METRICS + ["qwk"] * (name in self.scales and not self.standardized)
