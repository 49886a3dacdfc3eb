"""What a search's trials say about its parameters, and about running more trials."""

from collections.abc import Sequence

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.search.record import SearchRecord
from gramtune.studyfile.space import Space, searched
from gramtune.variants.cross_validation import TrialResult

FEWEST_TRIALS = 20
"""Fewer trials say nothing reliable about the parameters."""
_FEWEST_FOR_A_GAIN = 10


def importances(trials: Sequence[TrialResult], space: Space) -> dict[str, float]:
    """The share of the scores' variance that each parameter explains alone, less what chance would explain (ω²).

    Random draws are independent, so no model is needed to separate the parameters. The largest share comes first.
    """
    all_scores = np.array([trial.score for trial in trials])
    total_squares = ((all_scores - all_scores.mean()) ** 2).sum()
    shares = {}
    for name in searched(space):
        using = [trial for trial in trials if name in trial.params]
        if not using:
            continue
        scores = np.array([trial.score for trial in using])
        bins = _bins([trial.params[name] for trial in using])
        means = np.bincount(bins, scores) / np.bincount(bins)
        within_squares = ((scores - means[bins]) ** 2).sum()
        noise = within_squares / max(len(scores) - len(means), 1)
        explained = ((scores - scores.mean()) ** 2).sum() - within_squares - (len(means) - 1) * noise
        shares[name] = max(float(explained / (total_squares + noise)), 0.0) if np.ptp(all_scores) else 0.0
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def gain_from_doubling(search: SearchRecord) -> float | None:
    """How much better the best score is expected to get with twice the trials, or None if too few have finished.

    For independent draws, the gaps between the best scores show how fast the tail of the scores thins out. If the
    tail is exponential, each doubling adds ln 2 times its scale. Scores have a ceiling, so that errs on the high side.
    A search that follows the scores is instead credited with what its own second half has gained.
    """
    sign = -1 if search.direction == "minimize" else 1
    independent = search.blind_trials
    if len(independent) >= max(_FEWEST_FOR_A_GAIN, len(search.trials) / 2):
        best_first = np.sort([sign * trial.score for trial in independent])[::-1]
        tail_size = int(np.clip(len(independent) // 5, 3, 6))
        tail_scale = np.mean(best_first[:tail_size] - best_first[tail_size])
        return float(np.log(2) * tail_scale)

    is_unfinished_race = search.raced and search.ended < search.budget
    if len(search.trials) < _FEWEST_FOR_A_GAIN or is_unfinished_race:
        return None
    first_half = [trial for trial in search.trials if trial.slot < search.ended / 2] or search.trials[:1]
    return max(sign * trial.score for trial in search.trials) - max(sign * trial.score for trial in first_half)


def _bins(values: Sequence[object]) -> Array:
    """A bin number for each value of a parameter. Where the distinct values are many, the bins are quantiles."""
    most_bins = int(np.clip(len(values) ** 0.5, 2, 20))
    distinct, codes = np.unique(np.array(values), return_inverse=True)
    if len(distinct) > most_bins:
        _, codes = np.unique(codes * most_bins // len(distinct), return_inverse=True)
    return codes
