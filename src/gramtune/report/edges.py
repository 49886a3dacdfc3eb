"""Finding the ranges whose scores still rise at an edge.

Few trials fall near an edge, and the other parameters move their scores too. So the scores are fitted by a sum of one
parabola for each range and one step for each choice, and each parabola is asked for its trend at the edges.
A parabola misses a rise at the very end, and needs many trials, so the best trial's edge also gets a straight line.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.special import stdtrit

from gramtune.report.tuning import FEWEST_TRIALS
from gramtune.runtime.arrays import Array
from gramtune.search.record import SearchRecord, WiderRange
from gramtune.studyfile.space import Choice, Parameter, Range, Space, searched, setting_count, show, to_entry
from gramtune.variants.cross_validation import TrialResult

_LAST_STRETCH = 0.15  # of the range
_DEVIATIONS = 2.0
_FEWEST_FOR_A_LINE = 4
_SMALLEST_GAIN = 0.15  # over the last stretch, in standard errors of the result's score


def wider_ranges(search: SearchRecord, parameters: Mapping[str, Parameter]) -> Iterator[WiderRange]:
    """A range at its parameter's limit is left alone."""
    space = search.space
    distinct = search.distinct_trials
    for name in searched(space):
        part = space[name]
        trials = [trial for trial in distinct if name in trial.params]
        if not isinstance(part, Range) or part.step or len({trial.params[name] for trial in trials}) < 2:
            continue
        deficits = np.array([abs(trials[0].score - trial.score) for trial in trials])
        for side, widened in _widened(part, parameters[name]):
            is_upper = side == "upper"
            distances = np.abs(part.places([trial.params[name] for trial in trials]) - is_upper)
            if len(trials) >= FEWEST_TRIALS:
                gain = _gain_by_parabola(part.high if is_upper else part.low, name, space, trials, deficits)
            else:
                gain = float(deficits[distances > 0][0]) if len(distinct) >= setting_count(space) else 0
            if not (gain or part.integer):  # Of a few whole numbers, the best lies at an edge as often as not.
                gain = _gain_by_line(distances, deficits)
            if gain > _SMALLEST_GAIN * search.standard_error:
                entry = ", ".join(f"{key} = {show(value)}" for key, value in to_entry(widened).items())
                added = abs(part.places([widened.high if is_upper else widened.low])[0] - is_upper)
                # The rise is taken to fade out over the added part, which counts for at most the range itself.
                outlook = gain * max(min(float(added), 1) / _LAST_STRETCH / 2, 1)
                yield WiderRange(name, side, f"{name} = {{ {entry} }}", gain, outlook)


def _gain_by_line(distances: Array, deficits: Array) -> float:
    """What the last stretch gains among the trials nearest the edge, if the best, which is the first, lies there."""
    near = np.argsort(distances)[: max(len(distances) // 4, 6)]
    is_at_edge = distances[0] <= _LAST_STRETCH or distances[0] == distances.min() < 0.5
    if not is_at_edge or len(near) < _FEWEST_FOR_A_LINE or not np.ptp(distances[near]):
        return 0
    across, down = (values[near] - values[near].mean() for values in (distances, deficits))
    slope = across @ down / (across @ across)
    deviation = np.linalg.norm(down - slope * across) / np.sqrt((len(near) - 2) * (across @ across))
    return float(slope * _LAST_STRETCH) if slope > stdtrit(len(near) - 2, 0.975) * deviation else 0


def _gain_by_parabola(edge: float, name: str, space: Space, trials: Sequence[TrialResult], deficits: Array) -> float:
    """What the last stretch toward the edge gains, or 0 if that may be chance or the best place lies elsewhere."""
    if not deficits.any():
        return 0
    columns = [np.ones(len(trials))]
    for other in sorted(searched(space), key=lambda other: other == name):
        part = space[other]
        values = [trial.params.get(other) for trial in trials]
        if isinstance(part, Choice):
            columns += [np.array([value == choice for value in values]) for choice in part.values[1:]]
        else:
            places = part.places([part.low if value is None else value for value in values])
            distances = np.abs(places - (edge == part.high))
            columns += [distances, distances**2]
    # The logarithm keeps a few very bad trials from setting the scale, and leaves small deficits as they are.
    scale = np.median(deficits) or deficits.max()
    design = np.column_stack(columns)
    losses = scale * np.log1p(deficits / scale)
    solver = np.linalg.pinv(design)
    coefficients = solver @ losses
    last_stretch = np.array([_LAST_STRETCH, _LAST_STRETCH**2])
    noise = np.linalg.norm(losses - design @ coefficients) / np.sqrt(max(len(trials) - len(columns), 1))
    gain = last_stretch @ coefficients[-2:]
    deviation = noise * np.linalg.norm(last_stretch @ solver[-2:])
    return float(gain) if gain > _DEVIATIONS * deviation and coefficients[-2:].sum() > 0 else 0


def _widened(part: Range, parameter: Parameter) -> Iterator[tuple[str, Range]]:
    """The range with each of its edges moved out, where the parameter allows that."""
    low: float
    high: float
    if part.integer:
        step = max(int(part.high - part.low) // 2, 2)
        low = max(part.low - step, 1)
        high = int(min(part.high + step, parameter.limit))
        log = part.log
    elif part.log or part.high >= 10 * part.low:
        # A very wide uniform range has hardly tried its low values, so it need only become a log range.
        keeps_low = not part.log and part.high >= 1000 * part.low
        low = part.low / (1 if keeps_low else 10)
        high = min(part.high * 10, parameter.limit)
        log = True
    else:
        low = part.low / 2
        high = min(2 * part.high - part.low, parameter.limit)
        log = False
    if high > part.high:
        yield "upper", Range(part.low, high, log)
    if low < part.low or log != part.log:
        yield "lower", Range(low, part.high, log)
