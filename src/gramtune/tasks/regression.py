"""Numeric targets, and ranking by them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gramtune.arrays import Array
from gramtune.console import listed
from gramtune.data.cells import LARGEST_NUMBER
from gramtune.data.corpus import Corpus
from gramtune.errors import InputError, quoted, warn
from gramtune.metrics.registry import Metric
from gramtune.metrics.scored_set import ScoredSet
from gramtune.studyfile.schema import Data
from gramtune.tasks.base import ScoreGroup, Task, TuningTarget, metrics_for
from gramtune.tasks.calibration import SquaredLoss
from gramtune.tasks.columns import ColumnOptions, Columns
from gramtune.tasks.decisions import CutPoints, DecisionRule, OutOfFold, fit_cut_points
from gramtune.tasks.logistic import probabilities
from gramtune.tasks.prediction import Mistake, Prediction, ScoreKind

SUM = "sum"
_LONGEST_SCALE = 100
_LOGIT_PER_MARGIN = 4.0  # Roughly the factor that calibration finds for an SVM.


@dataclass(frozen=True)
class Regression(Task):
    """One or several numeric targets.

    Attributes:
        summed: whether the targets' sum is what matters. It is then a further target, named `SUM`.
        means, deviations: what `standardize` subtracts from each target and divides it by; otherwise 0 and 1.
        scales: the lowest and highest value of each target that is a short scale of whole numbers, in its own units.
    """

    name = "regression"
    default_metric = "rmse"  # Spearman ignores scale, so tuning for it picks ridges that are nearly constant.
    numeric = True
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
                raise InputError(f"The target {name!r} varies by only {spread:g}, so rescale it.")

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

    def description(self, source: str) -> Iterator[str]:
        how = "the sum of " if self.summed else "each of " if len(self.targets) > 1 else ""
        yield f"We predicted {how}{listed(self.targets)} from {source}."
        if self.standardized:
            yield "Each target was standardised on the tuning documents."

    def metric_tags(self, target: TuningTarget) -> set[str]:
        is_scale = self._is_scale(target.name) and (not self.summed or self._is_scale(SUM))
        return {"ranks", "numbers", "scale"} if is_scale else {"ranks", "numbers"}

    def definition(self) -> dict[str, object]:
        return {"standardize": self.standardized}

    def gold(self, corpus: Corpus) -> dict[str, Array]:
        scaling = zip(self.targets, self.means, self.deviations, strict=True)
        values = {name: (corpus.targets[name] - mean) / deviation for name, mean, deviation in scaling}
        return self.with_derived_targets(values)

    def with_derived_targets(self, values: dict[str, Array]) -> dict[str, Array]:
        if self.summed and SUM not in values and values.keys() >= set(self.targets):
            return values | {SUM: np.sum([values[name] for name in self.targets], axis=0)}
        return values

    def ranked_values(self, corpus: Corpus, name: str) -> Array:
        """The values that the gold ranking sorts, highest first. Official ranks win over the targets' sum."""
        return -corpus.ranks if name == SUM and corpus.ranks is not None else self.gold(corpus)[name]

    def scored_set_function(self, corpus: Corpus, target: TuningTarget) -> Callable[[Prediction], ScoredSet]:
        name = target.name
        gold = self.gold(corpus)[name]
        weights = self.weights(corpus)
        levels = np.array(self.scales[name]) if name in self.scales else None
        return lambda prediction: ScoredSet(gold, prediction.values[name], weights, levels=levels)

    def score_groups(self, corpus: Corpus, prediction: Prediction) -> Iterator[ScoreGroup]:
        of_ranks = metrics_for({"ranks"})
        for name in prediction.values:
            scored = self.scored_set(corpus, name, prediction)
            yield ScoreGroup(name, replace(scored, gold=self.ranked_values(corpus, name)), of_ranks)
            yield ScoreGroup(name, scored, metrics_for({"numbers", "scale"} if self._is_scale(name) else {"numbers"}))
            if self.summed and name != SUM:
                yield ScoreGroup(name, replace(scored, gold=self.ranked_values(corpus, SUM)), of_ranks, "overall-")

    def constants(self, tuning: Corpus, metric: Metric) -> dict[str, tuple[dict[str, Any], dict[str, Array]]]:
        title = "median" if metric.name == "mae" else "mean"
        weights = self.weights(tuning)
        average: Any = _median if title == "median" else np.average
        values = {name: average(gold, weights=weights) for name, gold in self.gold(tuning).items()}
        return {f"always the {title}": (values, {})}

    def mistake(self, scored: ScoredSet, row: int) -> Mistake:
        gold = float(scored.gold[row])
        predicted = float(scored.predicted[row])
        return Mistake(row, gold, predicted, abs(predicted - gold), {0: 1 if predicted > gold else -1}, [])

    def linear_scores(self, values: Array, kind: ScoreKind, levels: Array | None) -> Array:
        if levels is None:
            return values
        shares = probabilities(_LOGIT_PER_MARGIN * values, exclusive=True) if kind is ScoreKind.MARGINS else values
        return shares @ levels[:, None]

    def loss(self, corpus: Corpus, name: str) -> SquaredLoss:
        return SquaredLoss(self.gold(corpus)[name][:, None], self.weights(corpus))

    def prediction(self, scores: dict[str, Array], calibrated: dict[str, Array]) -> Prediction:
        numbers = {name: values[:, 0] for name, values in (scores | calibrated).items()}
        return Prediction(self.with_derived_targets(numbers))

    def fit_rule(self, target: TuningTarget, metric: Metric, rows: OutOfFold) -> DecisionRule | None:
        return fit_cut_points(self._rounding(target.name), rows) if metric.name == "qwk" else None

    def fixed_rules(self, metric: Metric) -> list[DecisionRule]:
        return list(map(self._rounding, self.output_names)) if metric.name == "qwk" else []

    def explained_codes(self, prediction: Prediction, name: str) -> list[int]:
        return [0]

    def check_options(self, options: ColumnOptions, calibrated: bool) -> None:
        if options.need_probabilities or options.scores or options.top:
            raise InputError("This model predicts numbers, so it has no classes to give scores or probabilities for.")

    def columns(self, prediction: Prediction, options: ColumnOptions) -> Columns:
        return {f"predicted_{name}": self._shown(name, values, options) for name, values in prediction.values.items()}

    def rank_columns(self, values: Mapping[str, Array]) -> Columns:
        """Rank 1 is the highest."""
        orders = {name: np.argsort(-values[name], kind="stable") for name in self.output_names}
        return {"rank" if len(orders) == 1 else f"rank_{name}": np.argsort(order) + 1 for name, order in orders.items()}

    def gold_cells(self, corpus: Corpus) -> Columns:
        return self.gold(corpus)

    def _is_scale(self, name: str) -> bool:
        return name in self.scales and not self.standardized

    def _rounding(self, name: str) -> CutPoints:
        """Rounds to the nearest whole number of a target's scale."""
        low, high = self.scales[name]
        values = np.arange(int(low), int(high) + 1)
        return CutPoints(name, values[:-1] + 0.5, values)

    def _shown(self, name: str, values: Array, options: ColumnOptions) -> Array:
        if self.standardized and (options.original_units or options.whole_numbers):
            if name not in self.targets:
                warn("The sum of standardised targets has no units of its own, so it stays a sum of z-scores.")
                return values
            values = values * self.deviations[self.targets.index(name)] + self.means[self.targets.index(name)]
        if options.whole_numbers:
            return np.clip(np.rint(values), *self.scales.get(name, (-(2**62), 2**62))).astype(np.int64)
        return values


def _median(values: Array, weights: Array) -> float:
    """Midway between the lower and the upper one, so that equal weights give the usual median."""
    lower, upper = (np.quantile(side * values, 0.5, weights=weights, method="inverted_cdf") for side in (1, -1))
    return float(lower - upper) / 2
