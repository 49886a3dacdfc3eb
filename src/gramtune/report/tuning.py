"""What a search's trials say about running more trials."""

import numpy as np

from gramtune.search.record import SearchRecord

_FEWEST_FOR_A_GAIN = 10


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
