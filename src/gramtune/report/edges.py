"""Finding the ranges whose scores still rise at an edge.

Few trials fall near an edge, and the other parameters move their scores too. So the scores are fitted by a sum of one
parabola for each range and one step for each choice, and each parabola gives the trend at its range's edges.
A parabola misses a rise at the very end, and needs many trials, so the best trial's edge also gets a straight line.
Both can drown in a few very bad trials, so an edge also counts if the best trials crowd there.
No edge counts if the scores fall again just before it.

A trial's *deficit* is how far its score falls short of the best. Its *distance* from an edge is a share of the range,
and the *edge zone* is the part of the range that lies next to the edge.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gramtune.runtime.arrays import Array
from gramtune.search.record import SearchRecord, WiderRange
from gramtune.studyfile.space import Choice, Parameter, Range, Space, searched, setting_count, show, to_entry
from gramtune.variants.cross_validation import TrialResult

_EDGE_ZONE = 0.15  # as a share of the range
_STANDARD_ERRORS_OF_A_TREND = 2.0
_FEWEST_FOR_A_LINE = 6
_FEWEST_IF_OTHERS_VARY = 10  # Among fewer trials, the other parameters can pass for a trend.
_FEWEST_FOR_A_PARABOLA = 20
_BEST_TRIALS = 10
_STANDARD_ERRORS_OF_A_FALL = 3.5  # Several sets of outermost trials are tested, so chance has several tries.
_FEWEST_NEIGHBOURS = 4
_CHANCE_OF_A_CROWD = 0.002


def can_judge_edges(search: SearchRecord) -> bool:
    """Whether the search has enough different trials to show a rise toward an edge."""
    fewest = _FEWEST_FOR_A_LINE if len(searched(search.space)) == 1 else _FEWEST_IF_OTHERS_VARY
    return min(fewest, setting_count(search.space)) <= len(search.distinct_trials)


def wider_ranges(search: SearchRecord, parameters: Mapping[str, Parameter]) -> Iterator[WiderRange]:
    """The ranges whose scores clearly rise toward an edge, unless that edge is already at its parameter's limit."""
    if not can_judge_edges(search):
        return
    space = search.space
    distinct_trials = search.distinct_trials
    is_exhausted = len(distinct_trials) >= setting_count(space)
    for name in searched(space):
        dimension = space[name]
        trials = [trial for trial in distinct_trials if name in trial.params]
        if not isinstance(dimension, Range) or dimension.step or len({trial.params[name] for trial in trials}) < 2:
            continue
        deficits = np.array([abs(trials[0].score - trial.score) for trial in trials])
        for side, widened in _widened(dimension, parameters[name]):
            distances = _distances(dimension, [trial.params[name] for trial in trials], side)
            gain = 0.0
            if len(trials) >= _FEWEST_FOR_A_PARABOLA:
                gain = max(_gain_by_parabola(name, side, space, trials, deficits), _gain_by_crowd(distances, deficits))
            elif is_exhausted:
                gain = float(deficits[distances > 0][0])  # That is the deficit of the best trial off the edge.
            if not gain and not dimension.integer:  # Of a few whole numbers, the best lies at an edge as often as not.
                gain = _gain_by_line(distances, deficits)
            if gain > 0 and not _falls_at_edge(name, side, space, trials, deficits):
                yield WiderRange(name, side, _toml_line(name, widened), gain, _outlook(gain, dimension, widened, side))


def needs_log_scale(dimension: Range) -> bool:
    """Whether a uniform range spans so many orders of magnitude that its trials leave out the lowest ones."""
    return not dimension.log and not dimension.integer and dimension.high >= 1000 * dimension.low


def _distances(dimension: Range, values: Sequence[Any], side: str) -> Array:
    """How far each value lies from the `upper` or the `lower` edge, on the range's own scale."""
    edge_place = 1 if side == "upper" else 0
    return np.asarray(np.abs(dimension.places(values) - edge_place))


def _outlook(gain: float, dimension: Range, widened: Range, side: str) -> float:
    """What the wider range may add. The rise is taken to fade out over the added part, up to one range's width."""
    new_edge = widened.high if side == "upper" else widened.low
    added_share = min(float(_distances(dimension, [new_edge], side)[0]), 1)
    return gain * max(added_share / _EDGE_ZONE / 2, 1)


def _toml_line(name: str, dimension: Range) -> str:
    entry = ", ".join(f"{key} = {show(value)}" for key, value in to_entry(dimension).items())
    return f"{name} = {{ {entry} }}"


def _gain_by_line(distances: Array, deficits: Array) -> float:
    """The gain across the edge zone, by a line through the trials nearest the edge. The best trial comes first.

    The gain is 0 if the best trial lies elsewhere, or if the slope may be chance.
    """
    nearest = np.argsort(distances)[: max(len(distances) // 4, _FEWEST_FOR_A_LINE)]
    best_is_at_edge = distances[0] <= _EDGE_ZONE or distances[0] == distances.min() < 0.5
    if not best_is_at_edge or not np.ptp(distances[nearest]):
        return 0
    x = distances[nearest] - distances[nearest].mean()
    y = deficits[nearest] - deficits[nearest].mean()
    slope = x @ y / (x @ x)
    degrees_of_freedom = len(nearest) - 2
    standard_error = np.linalg.norm(y - slope * x) / np.sqrt(degrees_of_freedom * (x @ x))
    if slope > stdtrit(degrees_of_freedom, 0.975) * standard_error:
        return float(slope * _EDGE_ZONE)
    return 0


def _gain_by_crowd(distances: Array, deficits: Array) -> float:
    """How far the edge zone's best trials lead the best of the others. The trials come best first.

    The gain is 0 unless most of the best trials lie in the zone, and more than chance would put there. It is also 0 if
    the scores peak inside the zone.
    """
    in_zone = distances <= _EDGE_ZONE
    zone_size = int(in_zone.sum())
    others = len(distances) - zone_size
    crowd = int(in_zone[:_BEST_TRIALS].sum())
    if 2 * crowd <= _BEST_TRIALS or others < _BEST_TRIALS:
        return 0
    ways = sum(
        math.comb(zone_size, count) * math.comb(others, _BEST_TRIALS - count)
        for count in range(crowd, _BEST_TRIALS + 1)
    )
    if ways / math.comb(len(distances), _BEST_TRIALS) > _CHANCE_OF_A_CROWD:  # the hypergeometric test
        return 0
    # If the scores rise up to the edge, the zone's outer half has its share of the best trials.
    is_outer = distances <= np.median(distances[in_zone])
    if 2 * is_outer[:_BEST_TRIALS].sum() < crowd:
        return 0
    return max(float(deficits[~in_zone][:crowd].mean() - deficits[in_zone][:crowd].mean()), 0)


def _gain_by_parabola(name: str, side: str, space: Space, trials: Sequence[TrialResult], deficits: Array) -> float:
    """The gain across the edge zone of the parameter `name`, by the parabola of that parameter.

    The gain is 0 if it may be chance, or if the other edge is the better one.
    """
    if not deficits.any():
        return 0
    losses = _losses(deficits)
    design = _design_matrix(name, side, space, trials)
    pseudo_inverse = np.linalg.pinv(design)
    coefficients = pseudo_inverse @ losses
    parabola = coefficients[-2:]

    zone_terms = np.array([_EDGE_ZONE, _EDGE_ZONE**2])
    gain = zone_terms @ parabola
    noise = np.linalg.norm(losses - design @ coefficients) / np.sqrt(max(len(trials) - design.shape[1], 1))
    standard_error = noise * np.linalg.norm(zone_terms @ pseudo_inverse[-2:])
    if gain > _STANDARD_ERRORS_OF_A_TREND * standard_error and parabola.sum() > 0:
        return float(gain)
    return 0


def _falls_at_edge(name: str, side: str, space: Space, trials: Sequence[TrialResult], deficits: Array) -> bool:
    """Whether the outermost trials are clearly worse than their neighbours, so that the scores peak before the edge."""
    if len(trials) < _FEWEST_FOR_A_PARABOLA:  # So few trials get only a line, which such a fall already flattens.
        return False
    losses = _losses(deficits)
    design = _design_matrix(name, side, space, trials)
    coefficients = np.linalg.lstsq(design, losses, rcond=None)[0]
    losses = losses - design[:, :-2] @ coefficients[:-2]  # That takes away the effects of the other parameters.
    slots = np.array([trial.slot for trial in trials])
    order = np.lexsort((slots, design[:, -2]))  # Ties must not be ordered by their scores.
    distances = design[order, -2]
    losses = losses[order]
    # Neighbours differ mostly by noise. For normal noise, their median difference is about its standard deviation.
    noise = np.median(np.abs(np.diff(losses)))
    count = 1
    while count < len(trials) / 2 and distances[count - 1] <= _EDGE_ZONE:
        is_outermost = distances <= distances[count - 1]
        outermost = losses[is_outermost]
        neighbours = losses[~is_outermost][: max(len(outermost), _FEWEST_NEIGHBOURS)]
        if not len(neighbours):
            break
        standard_error = noise * math.sqrt(1 / len(outermost) + 1 / len(neighbours))
        if np.median(outermost) - np.median(neighbours) > _STANDARD_ERRORS_OF_A_FALL * standard_error:
            return True
        count *= 2
    return False


def _losses(deficits: Array) -> Array:
    """The deficits on a scale that a few very bad trials cannot dominate. Small deficits stay as they are."""
    scale = np.median(deficits) or deficits.max()
    return np.asarray(scale * np.log1p(deficits / scale))


def _design_matrix(name: str, side: str, space: Space, trials: Sequence[TrialResult]) -> Array:
    """(trials, terms) the terms of all searched parameters. The last two are the distance of `name`, and its square."""
    columns = [np.ones(len(trials))]
    others = [other for other in searched(space) if other != name]
    for parameter in [*others, name]:
        dimension = space[parameter]
        values = [trial.params.get(parameter) for trial in trials]
        if isinstance(dimension, Choice):
            for choice in dimension.values[1:]:
                columns.append(np.array([value == choice for value in values]))
        else:
            values = [dimension.low if value is None else value for value in values]
            distances = _distances(dimension, values, side if parameter == name else "lower")
            columns += [distances, distances**2]
    return np.column_stack(columns)


def _widened(dimension: Range, parameter: Parameter) -> Iterator[tuple[str, Range]]:
    """Each side that the parameter allows to be moved out, with the range that moving it gives."""
    low: float
    high: float
    if dimension.integer:
        step = max(int(dimension.high - dimension.low) // 2, 2)
        low = max(dimension.low - step, 1)
        high = int(min(dimension.high + step, parameter.limit))
        log = dimension.log
    elif dimension.log or dimension.high >= 10 * dimension.low:
        low = dimension.low if needs_log_scale(dimension) else dimension.low / 10
        high = min(dimension.high * 10, parameter.limit)
        log = True
    else:
        low = dimension.low / 2
        high = min(2 * dimension.high - dimension.low, parameter.limit)
        log = False
    if high > dimension.high:
        yield "upper", Range(dimension.low, high, log)
    if low < dimension.low or log != dimension.log:
        yield "lower", Range(low, dimension.high, log)
