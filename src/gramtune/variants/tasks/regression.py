"""Numeric targets, and ranking by them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Self

import numpy as np

from gramtune import metrics
from gramtune.arrays import Array
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError, quoted
from gramtune.studyfile.schema import Data
from gramtune.variants.tasks.base import Head, Output, Scores, Task

SUM = "sum"


@dataclass(frozen=True)
class Regression(Task):
    numeric = True
    summed: bool
    standardized: bool
    means: list[float]
    deviations: list[float]

    @classmethod
    def learn(cls, tuning: Corpus, data: Data, folder: Path) -> Self:
        several = len(data.targets) > 1
        if several and data.combine is None:
            raise InputError(
                f"There are several numeric targets ({quoted(data.targets)}), so say how they combine under "
                '[data]: `combine = "sum"` or `combine = "none"`.'
            )
        if several and data.combine == "sum" and SUM in data.targets:
            raise InputError(f"A target named {SUM!r} would be confused with the targets' sum; rename the column.")
        for name, values in tuning.targets.items():
            if values.min() == values.max():
                raise InputError(f"The target {name!r} is {values[0]:g} in every row; choose one that varies.")
        columns = [tuning.targets[name] for name in data.targets]
        means = [float(column.mean()) if data.standardize else 0.0 for column in columns]
        deviations = [float(column.std()) if data.standardize else 1.0 for column in columns]
        return cls(data.targets, several and data.combine == "sum", data.standardize, means, deviations)

    @property
    def goals(self) -> list[Head]:
        return [Head((name,)) for name in ([SUM] if self.summed else self.targets)]

    def metrics(self, heads: Sequence[Head]) -> list[str]:
        return list(metrics.REGRESSION)

    def identity(self) -> dict[str, object]:
        return {"standardize": self.standardized}

    def gold(self, corpus: Corpus) -> dict[str, Array]:
        scaling = zip(self.targets, self.means, self.deviations, strict=True)
        values = {name: (corpus.targets[name] - mean) / deviation for name, mean, deviation in scaling}
        return self.merge([Output(values)]).values

    def merge(self, outputs: Sequence[Output]) -> Output:
        values = super().merge(outputs).values
        if self.summed and SUM not in values:
            values[SUM] = np.sum([values[name] for name in self.targets], axis=0)
        return Output(values)

    def judge(self, metric: str, corpus: Corpus, head: Head) -> Callable[[Output], float]:
        (name,) = head.targets
        gold = self.gold(corpus)[name]
        if metric == "spearman":  # ranked once, not once a trial
            gold_ranks = metrics.ranks(gold)
            return lambda output: metrics.pearson(gold_ranks, metrics.ranks(output.values[name]))
        return lambda output: metrics.REGRESSION[metric](gold, output.values[name])

    def combine(self, outputs: Iterable[Output]) -> Output:
        members = [output.values for output in outputs]
        # Added in turn: NumPy's mean would round differently with the number of documents.
        totals = {name: reduce(np.add, [member[name] for member in members]) for name in members[0]}
        return Output({name: total / len(members) for name, total in totals.items()})

    def standing(self, corpus: Corpus, name: str) -> Array:
        """What the gold ranking goes by, highest first: the official ranks where there are any."""
        return -corpus.extras["rank"] if name == SUM and "rank" in corpus.extras else self.gold(corpus)[name]

    def measure(self, corpus: Corpus, output: Output) -> Callable[[Array], Scores]:
        gold = self.gold(corpus)
        standings = {name: self.standing(corpus, name) for name in gold}

        def scores(rows: Array) -> Scores:
            result = {}
            for name, values in output.values.items():
                predicted = values[rows]
                own = metrics.rank_scores(standings[name][rows], predicted)
                own |= {
                    metric: metrics.REGRESSION[metric](gold[name][rows], predicted)
                    for metric in ("pearson", "r2", "rmse")
                }
                if self.summed and name != SUM:
                    overall = metrics.rank_scores(standings[SUM][rows], predicted)
                    own |= {f"overall-{metric}": value for metric, value in overall.items()}
                result[name] = own
            return result

        return scores

    def errors(self, corpus: Corpus, output: Output, goal: Head) -> Array:
        errors: Array = output.values[goal.name] - self.gold(corpus)[goal.name]
        return errors

    def baseline(self, tuning: Corpus, size: int) -> tuple[str, Output]:
        return "always the mean", Output({name: np.full(size, gold.mean()) for name, gold in self.gold(tuning).items()})

    def columns(self, output: Output) -> dict[str, Array]:
        return {f"predicted_{name}": values for name, values in output.values.items()}

    def whole_set_columns(self, columns: Callable[[str], Array]) -> dict[str, Array]:
        """Rank 1 is the highest prediction; ties go in input order."""
        return {
            "rank" if len(self.goals) == 1 else f"rank_{goal.name}": np.argsort(order) + 1
            for goal in self.goals
            for order in [np.argsort(-columns(f"predicted_{goal.name}"), kind="stable")]
        }
