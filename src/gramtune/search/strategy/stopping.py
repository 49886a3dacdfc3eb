"""When more trials stop paying."""

import numpy as np

from gramtune.search.storage.trials import StudyTrials
from gramtune.variants.cross_validation import best_trials

_SMALLEST_GAIN = 0.002  # as a share of the score
_STANDARD_ERRORS = 2


def has_paid(trials: StudyTrials, slots: int) -> bool:
    """Whether the best trial in the second half of so many slots beats the best before it, by more than noise."""
    earlier = [trial for trial in trials.finished if trial.slot < slots // 2]
    later = [trial for trial in trials.finished if slots // 2 <= trial.slot < slots]
    if not (earlier and later):
        return bool(later)
    (old,), (new,) = (best_trials(half, trials.study.direction, 1) for half in (earlier, later))
    gains = np.subtract(new.fold_scores, old.fold_scores) * (1 if trials.study.direction == "maximize" else -1)
    error = gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else 0
    return bool(gains.mean() > max(_STANDARD_ERRORS * error, _SMALLEST_GAIN * abs(old.score)))
