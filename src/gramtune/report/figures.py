"""The report's figures, each as the data URL of an SVG picture."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gramtune.evaluation.learning_curve import LearningCurve
from gramtune.evaluation.precision_recall import Curve
from gramtune.evaluation.reliability import Reliability
from gramtune.evaluation.summary import Round
from gramtune.metrics.bootstrap import Interval
from gramtune.report.svg import Axis, Chart, linear_axis, log_axis
from gramtune.runtime.arrays import Array
from gramtune.search.record import SearchRecord
from gramtune.studyfile.space import Choice, Dimension, Params, show
from gramtune.tasks.promises import Point

_BLUE = "#1f5fa8"
_ORANGE = "#c8551b"
_GREY = "#9aa5b1"
_SQUARE_HEIGHT = 310  # in pixels, for a figure whose two axes have the same scale


def learning_curve(curve: LearningCurve, metric: str) -> str:
    rows_axis = replace(linear_axis("training rows", curve.rows), ticks={rows: f"{rows:,}" for rows in curve.rows})
    return _scores_by_size(rows_axis, curve.rows, curve.scores, metric, curve.tuned)


def score_by_round(rounds: Sequence[Round], target: str, metric: str) -> str:
    """The test score after each refit, against the number of labels."""
    labels = [entry.labels for entry in rounds]
    scores = [entry.scores[target] for entry in rounds]
    return _scores_by_size(linear_axis("labelled rows", labels, whole_numbers=True), labels, scores, f"test {metric}")


def _scores_by_size(
    size_axis: Axis, sizes: Sequence[int], scores: Sequence[Interval], metric: str, tuned: float | None = None
) -> str:
    """A curve with a band for its intervals. A level line marks the `tuned` model's score, if that is given."""
    values = [score.value for score in scores]
    lows = [score.low for score in scores]
    highs = [score.high for score in scores]
    level = [] if tuned is None else [tuned, tuned]
    chart = Chart(size_axis, linear_axis(metric, lows + highs + level))
    if level:
        chart.line([sizes[0], sizes[-1]], level, _ORANGE, width=1.5)
        chart.legend_entry("untuned baseline", _BLUE)
        chart.legend_entry("tuned model", _ORANGE)
    chart.band(sizes, lows, highs, _BLUE)
    chart.line(sizes, values, _BLUE)
    chart.dots(sizes, values, _BLUE, size=9)
    return chart.url()


def best_so_far(search: SearchRecord) -> str:
    """The best score that this search had reached by each slot. It assumes nothing about how the trials were drawn."""
    better = np.minimum if search.direction == "minimize" else np.maximum
    best_scores = better.accumulate([trial.score for trial in search.trials])
    counts = [max(trial.slot, 0) + 1 for trial in search.trials]
    counts.append(max(search.ended, counts[-1]))
    title = "trials, including pruned ones" if search.pruned else "trials"
    chart = Chart(log_axis(title, counts), linear_axis(f"best {search.metric} so far", best_scores))

    # Each new best score is a step, which lasts until the next step or the end of the search.
    step_starts = np.flatnonzero(np.diff(best_scores, prepend=np.nan))
    step_edges = np.array(counts)[[*step_starts, -1]]
    chart.line(step_edges.repeat(2)[1:-1], best_scores[step_starts].repeat(2), _BLUE)
    return chart.url()


def score_against(name: str, search: SearchRecord, member_slots: Sequence[int], validation: str) -> str:
    """Each trial's score against its value of the parameter `name`. The final model's trials stand out."""
    trials = [trial for trial in search.trials if name in trial.params]
    scores = np.array([trial.score for trial in trials])
    axis, places = _parameter_axis(name, search.space[name], [trial.params for trial in trials])
    is_member = np.isin([trial.slot for trial in trials], member_slots)
    chart = Chart(axis, linear_axis(f"{validation} {search.metric}", scores))
    chart.dots(places[~is_member], scores[~is_member], _GREY, size=3.5)
    chart.dots(places[is_member], scores[is_member], _ORANGE, size=5.5)
    return chart.url()


def rank_against_rank(gold: Sequence[float], predicted: Sequence[float]) -> str:
    ends = [1, len(gold)]
    gold_axis = linear_axis("gold rank (1 is highest)", ends, whole_numbers=True)
    chart = Chart(gold_axis, replace(gold_axis, title="predicted rank"), _SQUARE_HEIGHT)
    chart.line(ends, ends, _GREY, width=1.3)
    chart.dots(gold, predicted, _BLUE, size=4 if len(gold) < 500 else 2.5)
    return chart.url()


def precision_recall(curves: Sequence[Curve], of_answers: bool, held_out: str) -> str:
    """Precision against recall, or for a model that may abstain against the share of the texts that it answers."""

    def coordinates(points: Sequence[Point]) -> tuple[list[float], list[float]]:
        across = [point.share if of_answers else point.recall for point in points]
        return across, [point.precision for point in points]

    chosen = [curve.chosen for curve in curves]
    tested = [curve.test for curve in curves if curve.test]
    lowest_precision = 0.0
    if of_answers:
        points = [*chosen, *tested, *(point for curve in curves for point in curve.points)]
        lowest_precision = max(min(point.precision for point in points) - 0.01, 0)
    x_axis = linear_axis("share of the texts answered" if of_answers else "recall", [0, 1], padded=False)
    chart = Chart(
        x_axis,
        linear_axis("answers that are right" if of_answers else "precision", [lowest_precision, 1], padded=False),
        _SQUARE_HEIGHT,
    )

    is_alone = len(curves) == 1
    for curve in curves:
        chart.line(*coordinates(curve.points), _BLUE if is_alone else _GREY, width=2 if is_alone else 0.8)
    size = 9 if is_alone else 5.5
    chart.dots(*coordinates(chosen), _BLUE, size)
    chart.legend_entry(f"now, {held_out}", _BLUE)
    if tested:
        chart.dots(*coordinates(tested), _ORANGE, size - 1, diamonds=True)
        chart.legend_entry("now, test", _ORANGE, diamonds=True)
    return chart.url()


def reliability_diagram(reliability: Reliability) -> str:
    probabilities, shares_right, sizes = np.array(reliability.bins).T
    x_axis = linear_axis("predicted probability", [0, 1], padded=False)
    chart = Chart(x_axis, replace(x_axis, title="share that is right"), _SQUARE_HEIGHT)
    chart.line([0, 1], [0, 1], _GREY, width=1.3)
    chart.line(probabilities, shares_right, _BLUE, width=1.3)
    for probability, share_right, share_of_rows in zip(probabilities, shares_right, sizes / sizes.sum(), strict=True):
        chart.dots([probability], [share_right], _BLUE, size=math.sqrt(14 + 270 * share_of_rows))
    return chart.url()


def _parameter_axis(name: str, dimension: Dimension, trials: Sequence[Params]) -> tuple[Axis, Array]:
    """A parameter's axis, and each trial's place on it. Choices and whole numbers are jittered, to show every trial."""
    values = [params[name] for params in trials]
    jitter = np.random.RandomState(0).uniform(-0.25, 0.25, len(values))
    if isinstance(dimension, Choice):
        choices = list(dict.fromkeys([*dimension.values, *values]))  # A copied trial may have a value of its own.
        axis = Axis(name, -0.5, len(choices) - 0.5, {place: show(choice) for place, choice in enumerate(choices)})
        return axis, np.array([choices.index(value) for value in values]) + jitter

    places = np.array(values, float)
    if dimension.integer:
        places += jitter
    if dimension.log and (places > 0).all():
        return log_axis(name, places), places
    return linear_axis(name, places, whole_numbers=dimension.integer), places
