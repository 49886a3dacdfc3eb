"""The report's figures, as data URLs of SVG. Users' names stay out of them, so any script and markup is safe."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gramtune.ensemble.fitting import best_results
from gramtune.metrics import MINIMISED, expected_best
from gramtune.studyfile.space import Choice, Dimension, show
from gramtune.variants.contract import Result

_BLUE, _ORANGE, _GREY = "#1f5fa8", "#c8551b", "#9aa5b1"
_MOST_VECTOR_POINTS = 300
BAND = (0.1, 0.9)


def budget(results: Sequence[Result], metric: str) -> str:
    sign = -1 if metric in MINIMISED else 1
    trials = np.unique(np.geomspace(1, len(results), 60).round())
    mean, low, high = (sign * line for line in expected_best(sign * np.array([r.score for r in results]), trials, BAND))
    axes = _axes("trials", f"expected best CV {metric}")
    axes.fill_between(trials, low, high, color=_BLUE, alpha=0.18, linewidth=0)
    axes.plot(trials, mean, color=_BLUE)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    return _url(axes)


def importance(shares: Mapping[str, float]) -> str:
    axes = _axes("share of the scores' variance", "")
    axes.barh(list(shares)[::-1], list(shares.values())[::-1], color=_BLUE, height=0.6)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _url(axes)


def score_against(name: str, dimension: Dimension, results: Sequence[Result], metric: str, members: int) -> str:
    axes, random = _axes(name, f"CV {metric}"), np.random.RandomState(0)
    for part, colour, size in ((results, _GREY, 7), (best_results(results, metric, members), _ORANGE, 16)):
        values = [result.params[name] for result in part]
        places = np.array(
            [dimension.values.index(value) for value in values] if isinstance(dimension, Choice) else values
        )
        if isinstance(dimension, Choice) or dimension.integer:
            places = places + random.uniform(-0.25, 0.25, len(part))
        scores = [result.score for result in part]
        axes.scatter(places, scores, size, colour, linewidths=0, alpha=0.75, rasterized=len(part) > _MOST_VECTOR_POINTS)
    if isinstance(dimension, Choice):
        axes.set_xticks(range(len(dimension.values)), [show(value) for value in dimension.values], parse_math=False)
    elif dimension.log:
        axes.set_xscale("log")
    elif dimension.integer:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _url(axes)


def rank_against_rank(gold: Sequence[float], predicted: Sequence[float]) -> str:
    axes = _axes("gold rank (1 is highest)", "predicted rank", height=3.4)
    axes.plot([1, len(gold)], [1, len(gold)], color=_GREY, linewidth=1)
    axes.scatter(gold, predicted, 10, _BLUE, linewidths=0, alpha=0.6, rasterized=len(gold) > _MOST_VECTOR_POINTS)
    return _url(axes)


def precision_recall(curves: Mapping[str, Sequence[Sequence[float]]]) -> str:
    axes = _axes("recall", "precision", height=3.2)
    for (title, (precision, recall)), colour in zip(curves.items(), (_BLUE, _GREY), strict=False):
        axes.step([0, *recall], [precision[0], *precision], color=colour, label=title)
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(frameon=False)
    return _url(axes)


def _axes(x: str, y: str, height: float = 2.5) -> Any:
    axes = Figure((3.7, height), layout="constrained").subplots()
    axes.set_xlabel(x, fontsize=9)
    axes.set_ylabel(y, fontsize=9)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _url(axes: Any) -> str:
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "gramtune"}):
        axes.figure.savefig(file, format="svg", dpi=170, metadata={"Date": None, "Creator": None, "Type": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
