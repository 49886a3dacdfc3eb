"""The report's figures, as data URLs of SVG. They hold no labels or column names, which the fonts may lack."""

import base64
import io
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from gramtune.evaluation.learning_curve import LearningCurve
from gramtune.evaluation.precision_recall import Curve
from gramtune.evaluation.reliability import Reliability
from gramtune.search.record import SearchRecord
from gramtune.studyfile.space import Choice, show
from gramtune.tasks.promises import Point

_BLUE = "#1f5fa8"
_ORANGE = "#c8551b"
_GREY = "#9aa5b1"
_MOST_VECTOR_POINTS = 300


def learning_curve(curve: LearningCurve, metric: str) -> str:
    axes = _axes("training rows", metric)
    values, low, high = zip(*map(astuple, curve.scores), strict=True)
    axes.fill_between(curve.rows, low, high, color=_BLUE, alpha=0.18, linewidth=0)
    axes.plot(curve.rows, values, "o-", color=_BLUE)
    axes.set_xticks(curve.rows, [f"{rows:,}" for rows in curve.rows])
    return _url(axes)


def best_so_far(search: SearchRecord, validation: str) -> str:
    """What this one search reached by each slot. It assumes nothing about how the trials were drawn."""
    better = np.minimum if search.direction == "minimize" else np.maximum
    slots = [max(trial.slot, 0) + 1 for trial in search.trials]
    best = better.accumulate([trial.score for trial in search.trials])
    trials = "trials, with the pruned ones" if search.pruned else "trials"
    axes = _axes(trials, f"best {validation} {search.metric} so far")
    axes.step([*slots, max(search.ended, slots[-1])], [*best, best[-1]], where="post", color=_BLUE)
    _use_log_scale(axes)
    return _url(axes)


def score_against(name: str, search: SearchRecord, member_slots: Sequence[int], validation: str) -> str:
    axes = _axes(name, f"{validation} {search.metric}")
    dimension = search.space[name]
    trials = [trial for trial in search.trials if name in trial.params]
    values = [trial.params[name] for trial in trials]
    scores = np.array([trial.score for trial in trials])
    if isinstance(dimension, Choice):  # A trial that was copied from another study may have another value.
        dimension = Choice(tuple(dict.fromkeys([*dimension.values, *values])))
    places = np.array([dimension.values.index(value) for value in values] if isinstance(dimension, Choice) else values)
    if isinstance(dimension, Choice) or dimension.integer:
        places = places + np.random.RandomState(0).uniform(-0.25, 0.25, len(places))
    is_member = np.isin([trial.slot for trial in trials], member_slots)
    for shown, colour, size in ((~is_member, _GREY, 7), (is_member, _ORANGE, 16)):
        rasterized = shown.sum() > _MOST_VECTOR_POINTS
        axes.scatter(places[shown], scores[shown], size, colour, linewidths=0, alpha=0.75, rasterized=rasterized)
    if isinstance(dimension, Choice):
        axes.set_xticks(range(len(dimension.values)), [show(value) for value in dimension.values], parse_math=False)
    elif dimension.log:
        _use_log_scale(axes)
    elif dimension.integer:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _url(axes)


def rank_against_rank(gold: Sequence[float], predicted: Sequence[float]) -> str:
    axes = _axes("gold rank (1 is highest)", "predicted rank", height=3.4)
    axes.plot([1, len(gold)], [1, len(gold)], color=_GREY, linewidth=1)
    axes.scatter(gold, predicted, 10, _BLUE, linewidths=0, alpha=0.6, rasterized=len(gold) > _MOST_VECTOR_POINTS)
    return _url(axes)


def precision_recall(curves: Sequence[Curve], answers: bool, held_out: str) -> str:
    axes = _axes("share of the texts answered" if answers else "recall", "precision", height=3.2)

    def draw(points: Sequence[Point], *style: str, **keys: Any) -> None:
        across = [point.share if answers else point.recall for point in points]
        axes.plot(across, [point.precision for point in points], *style, clip_on=False, **keys)

    for curve in curves:
        draw(curve.points, color=_BLUE if len(curves) == 1 else _GREY, linewidth=1.5 if len(curves) == 1 else 0.6)
    size = 6 if len(curves) == 1 else 3.5
    draw([curve.chosen for curve in curves], "o", color=_BLUE, markersize=size, label=f"the rule, {held_out}")
    if tested := [curve.test for curve in curves if curve.test]:
        draw(tested, "D", color=_ORANGE, markersize=size - 1, label="the rule, test")
    axes.set(xlim=(0, 1), ylim=(None if answers else 0, 1))
    axes.legend(frameon=False, fontsize=8, loc=(0, 1.03), ncols=2, borderpad=0, handletextpad=0)
    return _url(axes)


def reliability_diagram(reliability: Reliability) -> str:
    axes = _axes("predicted probability", "share that is right", height=3.2)
    probabilities, shares, sizes = np.array(reliability.bins).T
    axes.plot([0, 1], [0, 1], color=_GREY, linewidth=1)
    axes.plot(probabilities, shares, color=_BLUE, linewidth=1)
    axes.scatter(probabilities, shares, 8 + 150 * sizes / sizes.sum(), _BLUE, linewidths=0, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return _url(axes)


def _axes(x: str, y: str, height: float = 2.5) -> Any:
    """The margins are fixed, in inches, because fitting them to the labels would double the time to draw."""
    width = 3.7
    left = 0.75
    bottom = 0.45
    axes = Figure((width, height)).add_axes((left / width, bottom / height, 1 - (left + 0.2) / width, 1 - 0.7 / height))
    axes.set_xlabel(x, fontsize=9)
    axes.set_ylabel(y, fontsize=9)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _use_log_scale(axes: Any) -> None:
    """Plain labels at 1 and 3 times each power of ten. matplotlib's own are formulas, which are slow to draw."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=7))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def _url(axes: Any) -> str:
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "gramtune"}):
        axes.figure.savefig(file, format="svg", dpi=170, metadata={"Date": None, "Creator": None, "Type": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
