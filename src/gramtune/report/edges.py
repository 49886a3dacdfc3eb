"""Finding the ranges whose scores still rise at an edge.

Few trials fall near an edge, and the other parameters move their scores too. So a Gaussian process is fitted to the
trials, and asked for the trend along one parameter while the others stay as in the best trials.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gramtune.arrays import Array
from gramtune.report.data import SearchRecord, WiderRange
from gramtune.report.tuning import FEWEST_TRIALS
from gramtune.studyfile.space import Parameter, Range, Space, searched, setting_count, show, to_entry
from gramtune.variants.cross_validation import TrialResult

_MOST_TRIALS, _BEST_TRIALS = 120, 5
_LAST_STRETCH = 0.15  # of the range
_DEVIATIONS = 2.0
_SMALLEST_GAIN = 0.15  # over the last stretch, in standard errors of the result's score

_Judge = Callable[[str, Range, str], bool]
"""Whether the score rises toward one side of a parameter's range."""


def trials_needed(space: Space) -> int:
    """How many different trials it takes to judge the ranges."""
    return int(min(FEWEST_TRIALS, setting_count(space)))


def wider_ranges(search: SearchRecord, parameters: Mapping[str, Parameter]) -> list[WiderRange] | None:
    """The ranges to widen, or None if the trials cannot tell. A range at its parameter's limit is left alone."""
    space, trials = search.space, search.distinct_trials
    ranges = {name: part for name, part in space.items() if isinstance(part, Range)}
    if len(trials) < trials_needed(space) or not ranges:
        return None if ranges else []
    if trials[0].score == trials[-1].score:
        return []
    gain, wider = _SMALLEST_GAIN * search.standard_error, []
    rises = _judge_by_best(trials, gain) if len(trials) < FEWEST_TRIALS else _judge_by_trend(space, trials, gain)
    for name, part in ranges.items():
        for side, widened in _widened(part, parameters[name]):
            if rises(name, part, side):
                entry = ", ".join(f"{key} = {show(value)}" for key, value in to_entry(widened).items())
                wider.append(WiderRange(name, side, f"{name} = {{ {entry} }}"))
    return wider


def _judge_by_best(trials: Sequence[TrialResult], smallest_gain: float) -> _Judge:
    """A small space has been tried in full, so the best trial at an edge is simply set against the best elsewhere."""

    def rises(name: str, part: Range, side: str) -> bool:
        edge = part.high if side == "upper" else part.low
        elsewhere = next(trial for trial in trials if trial.params[name] != edge)
        return abs(trials[0].score - elsewhere.score) > smallest_gain

    return rises


def _judge_by_trend(space: Space, trials: Sequence[TrialResult], smallest_gain: float) -> _Judge:
    # The sample is densest among the best trials.
    places = np.linspace(0, 1, _MOST_TRIALS) ** 2 * (len(trials) - _MOST_TRIALS) + np.arange(_MOST_TRIALS)
    trials = [trials[int(place)] for place in places] if len(trials) > _MOST_TRIALS else trials
    deficits = np.array([abs(trials[0].score - trial.score) for trial in trials])
    points, scale = _points(space, trials), float(np.median(deficits)) or float(deficits.max())
    # The logarithm keeps a few very bad trials from setting the scale, and leaves small deficits as they are.
    scores = -np.log1p(deficits / scale)
    model, unit = _fitted(points, (scores - scores.mean()) / scores.std()), scale * scores.std()

    def rises(name: str, part: Range, side: str) -> bool:
        gain, deviation, is_best = _trend(model, points[:_BEST_TRIALS], searched(space).index(name), _line(part, side))
        return is_best and bool(gain > max(_DEVIATIONS * deviation, smallest_gain / unit))

    return rises


def _points(space: Space, trials: Sequence[TrialResult]) -> Array:
    """(trials, parameters) each value's place along its range or among its choices, from 0 to 1."""
    columns = []
    for name in searched(space):
        part, values = space[name], [trial.params[name] for trial in trials]
        if isinstance(part, Range):
            columns.append(part.places(values))
        else:
            columns.append(np.array(list(map(part.values.index, values))) / (len(part.values) - 1))
    return np.column_stack(columns)


def _fitted(points: Array, scores: Array) -> Any:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    smooth = ConstantKernel(1, (0.01, 100)) * Matern(np.ones(points.shape[1]), (0.15, 100), nu=2.5)
    model = GaussianProcessRegressor(smooth + WhiteKernel(0.05, (1e-3, 2)))
    with warnings.catch_warnings(action="ignore"):  # A parameter with no effect runs into its bound, which is fine.
        return model.fit(points, scores)


def _line(part: Range, side: str) -> Array:
    """Places along the range, from the edge inward. The second one ends the last stretch."""
    places = np.arange(0, 1, _LAST_STRETCH)
    if part.integer and 1 / (part.high - part.low) > _LAST_STRETCH:
        return part.places(range(int(part.low), int(part.high) + 1))[:: -1 if side == "upper" else 1]
    return 1 - places if side == "upper" else places


def _trend(model: Any, best: Array, column: int, line: Array) -> tuple[float, float, bool]:
    """The gain over the last stretch, its standard deviation, and whether the edge is the best place on the line."""
    points = np.tile(best, (len(line), 1))
    points[:, column] = line.repeat(len(best))
    means, covariances = model.predict(points, return_cov=True)
    contrast = np.repeat([1, -1, *[0] * (len(line) - 2)], len(best)) / len(best)
    # The predictions' covariances include the noise of a single trial, which is no part of the trend.
    noise = model.kernel_.k2.noise_level
    variance = contrast @ covariances @ contrast - noise * contrast @ contrast
    is_best = means.reshape(len(line), -1).mean(axis=1).argmax() == 0
    return float(contrast @ means), float(np.sqrt(max(variance, 0))), bool(is_best)


def _widened(part: Range, parameter: Parameter) -> Iterator[tuple[str, Range]]:
    """The range with each of its edges moved out, where the parameter allows that."""
    low: float
    high: float
    if part.integer:
        step = max(int(part.high - part.low) // 2, 2)
        low, high, log = max(part.low - step, 1), int(min(part.high + step, parameter.limit)), part.log
    elif part.log or part.high >= 10 * part.low:
        # A very wide uniform range has hardly tried its low values, so it need only become a log range.
        keeps_low = not part.log and part.high >= 1000 * part.low
        low, high, log = part.low / (1 if keeps_low else 10), min(part.high * 10, parameter.limit), True
    else:
        low, high, log = part.low / 2, min(2 * part.high - part.low, parameter.limit), False
    if high > part.high:
        yield "upper", Range(part.low, high, log)
    if low < part.low or log != part.log:
        yield "lower", Range(low, part.high, log)
