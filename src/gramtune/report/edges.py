"""Finding the ranges whose scores still rise at an edge.

Few trials fall near an edge, and the other parameters move their scores too. So the scores are fitted by a sum of one
parabola for each range and one step for each choice, and each parabola is asked for its trend at the edges.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gramtune.report.data import SearchRecord, WiderRange
from gramtune.report.tuning import FEWEST_TRIALS
from gramtune.studyfile.space import Choice, Parameter, Range, Space, searched, setting_count, show, to_entry
from gramtune.variants.cross_validation import TrialResult

_LAST_STRETCH = 0.15  # of the range
_DEVIATIONS = 2.0
_SMALLEST_GAIN = 0.15  # over the last stretch, in standard errors of the result's score


def trials_needed(space: Space) -> int:
    """How many different trials it takes to judge the ranges."""
    return int(min(FEWEST_TRIALS, setting_count(space)))


def wider_ranges(search: SearchRecord, parameters: Mapping[str, Parameter]) -> list[WiderRange] | None:
    """The ranges to widen, or None if the trials cannot tell. A range at its parameter's limit is left alone."""
    space, trials, wider = search.space, search.distinct_trials, []
    ranges = {name: part for name, part in space.items() if isinstance(part, Range) and name in searched(space)}
    if ranges and len(trials) < trials_needed(space):
        return None
    for name, part in ranges.items():
        using = [trial for trial in trials if name in trial.params]
        if part.step or (part.conditional and len(using) < FEWEST_TRIALS):
            continue
        for side, widened in _widened(part, parameters[name]):
            edge = part.high if side == "upper" else part.low
            if _gain_at(edge, name, space, using) > _SMALLEST_GAIN * search.standard_error:
                entry = ", ".join(f"{key} = {show(value)}" for key, value in to_entry(widened).items())
                wider.append(WiderRange(name, side, f"{name} = {{ {entry} }}"))
    return wider


def _gain_at(edge: float, name: str, space: Space, trials: Sequence[TrialResult]) -> float:
    """What the last stretch toward the edge gains, or 0 if that may be chance or the best place lies elsewhere."""
    deficits = np.array([abs(trials[0].score - trial.score) for trial in trials])
    if len(trials) < FEWEST_TRIALS or not deficits.any():  # A small space has been tried in full.
        return float(deficits[[trial.params[name] != edge for trial in trials].index(True)])
    columns = [np.ones(len(trials))]
    for other in sorted(searched(space), key=lambda other: other == name):
        part, values = space[other], [trial.params.get(other) for trial in trials]
        if isinstance(part, Choice):
            columns += [np.array([value == choice for value in values]) for choice in part.values[1:]]
        else:
            places = part.places([part.low if value is None else value for value in values])
            distances = np.abs(places - (edge == part.high))
            columns += [distances, distances**2]
    # The logarithm keeps a few very bad trials from setting the scale, and leaves small deficits as they are.
    scale = np.median(deficits) or deficits.max()
    design, losses = np.column_stack(columns), scale * np.log1p(deficits / scale)
    solver = np.linalg.pinv(design)
    coefficients, last_stretch = solver @ losses, np.array([_LAST_STRETCH, _LAST_STRETCH**2])
    noise = np.linalg.norm(losses - design @ coefficients) / np.sqrt(max(len(trials) - len(columns), 1))
    gain, deviation = last_stretch @ coefficients[-2:], noise * np.linalg.norm(last_stretch @ solver[-2:])
    return float(gain) if gain > _DEVIATIONS * deviation and coefficients[-2:].sum() > 0 else 0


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
