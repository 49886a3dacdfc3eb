"""Numeric targets, and ranking by them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gramtune.console import listed
from gramtune.data.corpus import Corpus
from gramtune.metrics.registry import Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array
from gramtune.runtime.cells import LARGEST_NUMBER
from gramtune.runtime.decisions import CutPoints, DecisionRule
from gramtune.runtime.errors import InputError, quoted, warn
from gramtune.runtime.labels import SUM, RegressionLabels, TuningTarget
from gramtune.runtime.prediction import Prediction
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import Fitting, Scoring, Tables, Task, Wording, metrics_for
from gramtune.tasks.calibration import SquaredLoss
from gramtune.tasks.columns import ColumnOptions, Columns
from gramtune.tasks.decisions import OutOfFold, fit_cut_points
from gramtune.tasks.records import Constant, Mistake, ScoreGroup

_LONGEST_SCALE = 100
_RANGE_OF_WHOLE_NUMBERS = [-(2**62), 2**62]


@dataclass(frozen=True)
class Regression(RegressionLabels, Task):
    """One or several numeric targets."""

    default_metric = "rmse"  # Spearman ignores scale, so tuning for it picks ridges that are nearly constant.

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
            spread = np.ptp(values)
            if spread < 1 / LARGEST_NUMBER:
                raise InputError(
                    f"The target {name!r} varies by only {spread:g}, which is too little to compute with, so rescale "
                    "it."
                )

        columns = {name: tuning.targets[name] for name in data.targets}
        means = [float(column.mean()) if data.standardize else 0.0 for column in columns.values()]
        deviations = [float(column.std()) if data.standardize else 1.0 for column in columns.values()]
        if summed and not data.standardize:
            columns[SUM] = np.sum(list(columns.values()), axis=0)
        scales = {}
        for name, column in columns.items():
            has_fractions = (column % 1).any()
            if not has_fractions and np.ptp(column) <= _LONGEST_SCALE:
                scales[name] = [float(column.min()), float(column.max())]
        return cls(data.targets, summed, data.standardize, means, deviations, scales)

    def definition(self) -> dict[str, object]:
        return {"standardize": self.standardized}

    def gold(self, corpus: Corpus) -> dict[str, Array]:
        scaling = zip(self.targets, self.means, self.deviations, strict=True)
        values = {name: (corpus.targets[name] - mean) / deviation for name, mean, deviation in scaling}
        return self.with_derived_targets(values)

    @property
    def scoring(self) -> "RegressionScoring":
        return RegressionScoring(self)

    @property
    def fitting(self) -> "RegressionFitting":
        return RegressionFitting(self)

    @property
    def tables(self) -> "RegressionTables":
        return RegressionTables(self)

    @property
    def wording(self) -> "RegressionWording":
        return RegressionWording(self)


class RegressionScoring(Scoring[Regression]):
    def metric_tags(self, target: TuningTarget) -> set[str]:
        is_scale = self._is_scale(target.name) and (not self.task.summed or self._is_scale(SUM))
        if is_scale:
            return {"ranks", "numbers", "scale"}
        return {"ranks", "numbers"}

    def ranked_values(self, corpus: Corpus, name: str) -> Array:
        """The values that the gold ranking sorts, highest first. Official ranks win over the targets' sum."""
        if name == SUM and corpus.ranks is not None:
            return -corpus.ranks
        return self.task.gold(corpus)[name]

    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        name = target.name
        gold = self.task.gold(corpus)[name]
        weights = self.task.weights(corpus)
        levels = np.array(self.task.scales[name]) if name in self.task.scales else None
        return lambda prediction: ScoredSet(gold, prediction.values[name], weights, levels=levels)

    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        rank_metrics = metrics_for({"ranks"})
        for name in prediction.values:
            scored = self.scored_set(corpus, name, prediction)
            yield ScoreGroup(name, replace(scored, gold=self.ranked_values(corpus, name)), rank_metrics)
            tags = {"numbers", "scale"} if self._is_scale(name) else {"numbers"}
            yield ScoreGroup(name, scored, metrics_for(tags))
            if self.task.summed and name != SUM:
                yield ScoreGroup(name, replace(scored, gold=self.ranked_values(corpus, SUM)), rank_metrics, "overall-")

    def constants(self, tuning: Corpus, metric: Metric) -> dict[str, Constant]:
        weights = self.task.weights(tuning) * self.task.share_factors(tuning)
        gold = self.task.gold(tuning)
        if metric.name == "mae":
            medians = {name: _weighted_median(values, weights) for name, values in gold.items()}
            return {"always the median": Constant(medians, {})}
        means = {name: np.average(values, weights=weights) for name, values in gold.items()}
        return {"always the mean": Constant(means, {})}

    def mistake(self, scored: ScoredSet, row: int) -> Mistake:
        gold = float(scored.gold[row])
        predicted = float(scored.predicted[row])
        sign = 1 if predicted > gold else -1
        return Mistake(row, gold, predicted, size=abs(predicted - gold), signs={0: sign}, confusions=[])

    def _is_scale(self, name: str) -> bool:
        return name in self.task.scales and not self.task.standardized


class RegressionFitting(Fitting[Regression]):
    def loss(self, corpus: Corpus, name: str) -> SquaredLoss:
        return SquaredLoss(self.task.gold(corpus)[name][:, None], self.task.weights(corpus))

    def fit_rule(self, target: TuningTarget, metric: Metric, rows: OutOfFold) -> DecisionRule | None:
        if metric.name == "qwk":
            return fit_cut_points(self._rounding(target.name), rows)
        return None

    def fixed_rules(self, metric: Metric) -> list[DecisionRule]:
        if metric.name == "qwk":
            return [self._rounding(name) for name in self.task.output_names]
        return []

    def _rounding(self, name: str) -> CutPoints:
        """The rule that rounds to the nearest whole number of a target's scale."""
        low, high = self.task.scales[name]
        values = np.arange(int(low), int(high) + 1)
        return CutPoints(name, values[:-1] + 0.5, values)


class RegressionTables(Tables[Regression]):
    def explained_codes(self, prediction: Prediction, name: str) -> list[int]:
        return [0]

    def check_options(self, options: ColumnOptions, calibrated: bool) -> None:
        if options.need_probabilities or options.scores or options.top:
            raise InputError("This model predicts numbers, so it has no classes to give scores or probabilities for.")

    def columns(self, prediction: Prediction, options: ColumnOptions) -> Columns:
        return {f"predicted_{name}": self._shown(name, values, options) for name, values in prediction.values.items()}

    def rank_columns(self, values: Mapping[str, Array]) -> Columns:
        """Rank 1 is the highest."""
        names = self.task.output_names
        columns = {}
        for name in names:
            column = "rank" if len(names) == 1 else f"rank_{name}"
            columns[column] = np.argsort(np.argsort(-values[name], kind="stable")) + 1
        return columns

    def gold_cells(self, corpus: Corpus) -> Columns:
        return self.task.gold(corpus)

    def _shown(self, name: str, values: Array, options: ColumnOptions) -> Array:
        if self.task.standardized and (options.original_units or options.whole_numbers):
            if name not in self.task.targets:
                warn("The sum of standardised targets has no units of its own, so it stays a sum of z-scores.")
                return values
            place = self.task.targets.index(name)
            values = values * self.task.deviations[place] + self.task.means[place]
        if options.whole_numbers:
            low, high = self.task.scales.get(name, _RANGE_OF_WHOLE_NUMBERS)
            return np.asarray(np.clip(np.rint(values), low, high).astype(np.int64))
        return values


class RegressionWording(Wording[Regression]):
    def description(self, source: str) -> Iterator[str]:
        targets = listed([f"“{name}”" for name in self.task.targets])
        if self.task.summed:
            targets = f"the sum of {targets}"
        elif len(self.task.targets) > 1:
            targets = f"each of {targets}"
        yield f"We predicted {targets} from {source}."
        if self.task.standardized:
            yield "Each target was standardised to a mean of 0 and a standard deviation of 1, before any sum was taken."


def _weighted_median(values: Array, weights: Array) -> float:
    """The point midway between the lower and the upper median, so that equal weights give the usual median."""
    lower = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
    upper = -np.quantile(-values, 0.5, weights=weights, method="inverted_cdf")
    return float(lower + upper) / 2
