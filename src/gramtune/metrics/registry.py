"""One record for each metric. A task says which of them apply to its targets."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from gramtune.metrics import labels, numbers, ranking, small_classes
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array

Direction = Literal["minimize", "maximize"]


class Needs(Enum):
    """What a metric reads of a model's output."""

    PREDICTIONS = auto()
    SCORES = auto()
    PROBABILITIES = auto()

    def read_from(self, scored: ScoredSet) -> Array | None:
        """That part of the output, or None if the model does not give it."""
        if self is Needs.SCORES:
            return scored.scores
        if self is Needs.PROBABILITIES:
            return scored.probabilities
        return scored.predicted


class Metric(NamedTuple):
    """A way to score predictions.

    Attributes:
        suits: the kinds of target that it applies to, as `Scoring.metric_tags` names them.
        function: returns one score for each resample of its `ScoredSet`.
        tunable: whether a study may search by it, or only report it.
        fingerprint: the scores that a user's function gives some fixed predictions, which tell it from another.
        calibrates_on_scored_rows: whether a trial is calibrated on the rows that it is scored on. That flatters it,
            and only studies that were stored under this rule keep it.
        shortfall: for a mean over classes, how far small classes may put the score of some rows, in their groups,
            below the true score.
    """

    name: str
    suits: list[str]
    function: Callable[[ScoredSet], Array]
    direction: Direction = "maximize"
    needs: Needs = Needs.PREDICTIONS
    tunable: bool = True
    fingerprint: str = ""
    calibrates_on_scored_rows: bool = False
    shortfall: Callable[[ScoredSet, Array], float | None] | None = None

    def __call__(self, scored: ScoredSet) -> float:
        return float(self.function(scored)[0])

    def __reduce__(self) -> tuple[Any, ...]:
        """A built-in metric is pickled by its name, since its function is a lambda."""
        if METRICS.get(self.name) is self:
            return _built_in, (self.name,)
        return Metric, tuple(self)

    @property
    def sign(self) -> int:
        """The factor that makes a higher score the better one."""
        return 1 if self.direction == "maximize" else -1

    @property
    def is_of_positive_class(self) -> bool:
        return "a positive class" in self.suits

    @property
    def for_decisions(self) -> "Metric":
        """The metric that a decision rule is tuned for.

        A threshold could make precision or recall perfect and the model useless, so an F-score stands in for them.
        """
        beta = {"precision": 0.5, "recall": 2}.get(self.name)
        if beta and self.is_of_positive_class:
            return self._replace(function=lambda rows: rows.positive_totals.f_beta(beta)[0])
        return self

    def can_score(self, scored: ScoredSet) -> bool:
        return self.needs.read_from(scored) is not None


def _rank_error(scored: ScoredSet) -> Array:
    return numbers.rank_error_deviation(*scored.numbers, scored.weights / scored.sample_weight.mean())


def _log_loss(scored: ScoredSet) -> Array:
    assert scored.probabilities is not None
    return ranking.log_loss(scored.gold, scored.probabilities, scored.weights)


_ALL = [
    Metric("spearman", ["ranks"], lambda rows: numbers.spearman(*rows.numbers, rows.weights)),
    Metric("rank-error-sd", ["ranks"], _rank_error, "minimize", tunable=False),
    Metric("pearson", ["numbers"], lambda rows: numbers.pearson(*rows.numbers, rows.weights)),
    Metric("r2", ["numbers"], lambda rows: numbers.r2(*rows.numbers, rows.weights)),
    Metric("rmse", ["numbers"], lambda rows: numbers.rmse(*rows.numbers, rows.weights), "minimize"),
    Metric(
        "macro-f1",
        ["classes", "sets"],
        lambda rows: rows.averaged_totals.macro_f1(),
        shortfall=small_classes.macro_f1_shortfall,
    ),
    Metric("micro-f1", ["some classes", "sets"], lambda rows: rows.averaged_totals.micro_f1()),
    Metric("weighted-f1", ["classes", "sets"], lambda rows: rows.averaged_totals.weighted_f1()),
    Metric("samples-f1", ["sets"], lambda rows: labels.samples_f1(*rows.averaged_sets, rows.weights)),
    Metric("accuracy", ["classes"], lambda rows: rows.totals.accuracy()),
    Metric(
        "balanced-accuracy",
        ["classes"],
        lambda rows: rows.totals.balanced_accuracy(),
        shortfall=small_classes.balanced_accuracy_shortfall,
    ),
    Metric(
        "macro-pr-f1",
        ["classes"],
        lambda rows: rows.averaged_totals.macro_pr_f1(),
        shortfall=small_classes.macro_pr_f1_shortfall,
    ),
    Metric("mcc", ["classes"], lambda rows: rows.totals.matthews_correlation()),
    Metric("f1", ["a positive class"], lambda rows: rows.positive_totals.f1[0]),
    Metric("f2", ["a positive class"], lambda rows: rows.positive_totals.f_beta(2)[0]),
    Metric("precision", ["a positive class"], lambda rows: rows.positive_totals.precision[0]),
    Metric("recall", ["a positive class"], lambda rows: rows.positive_totals.recall[0]),
    Metric(
        "average-precision",
        ["class scores", "sets"],
        lambda rows: rows.areas.average_precision,
        needs=Needs.SCORES,
        shortfall=small_classes.average_precision_shortfall,
    ),
    Metric("roc-auc", ["class scores", "sets"], lambda rows: rows.areas.roc_auc, needs=Needs.SCORES),
    Metric("log-loss", ["class scores"], _log_loss, "minimize", Needs.PROBABILITIES),
    Metric("mae", ["numbers", "numbered classes"], lambda rows: numbers.mae(*rows.numbers, rows.weights), "minimize"),
    Metric(
        "qwk", ["scale", "ordered classes"], lambda rows: numbers.quadratic_kappa(*rows.whole_numbers, rows.weights)
    ),
]
METRICS = {metric.name: metric for metric in _ALL}
AVERAGED_METRICS = ("macro-f1", "micro-f1", "weighted-f1", "samples-f1", "macro-pr-f1")
"""The metrics that `metric_labels` applies to."""


def _built_in(name: str) -> Metric:
    return METRICS[name]
