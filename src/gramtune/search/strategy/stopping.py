"""Deciding whether more trials still improve the score."""

import numpy as np

from gramtune.search.storage.trials import StudyTrials
from gramtune.variants.cross_validation import best_trials

_SMALLEST_GAIN = 0.002  # as a share of the score
# A portfolio's settings differ on purpose, so their order shows no progress. Only a wide gap says that the data is
# unlike the corpora that the portfolio was chosen on. On six corpora with a smaller gap, the next four trials gained
# nothing on five, and 0.3% on the sixth.
_SMALLEST_GAIN_IN_A_PORTFOLIO = 0.05
_STANDARD_ERRORS = 2


def second_half_improved(trials: StudyTrials, slots: int, is_portfolio: bool = False) -> bool:
    """Whether the best trial in the second half of so many slots beats the best before it, by more than noise."""
    earlier = [trial for trial in trials.finished if trial.slot < slots // 2]
    later = [trial for trial in trials.finished if slots // 2 <= trial.slot < slots]
    if not (earlier and later):
        return bool(later)
    direction = trials.study.direction
    old = best_trials(earlier, direction, 1)[0]
    new = best_trials(later, direction, 1)[0]
    gains = np.subtract(new.fold_scores, old.fold_scores)
    if direction == "minimize":
        gains = -gains
    error = gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else 0
    smallest_gain = _SMALLEST_GAIN_IN_A_PORTFOLIO if is_portfolio else _SMALLEST_GAIN
    return bool(gains.mean() > max(_STANDARD_ERRORS * error, smallest_gain * abs(old.score)))
