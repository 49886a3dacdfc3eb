"""What a search's trials say about its parameters."""

from collections.abc import Sequence

import numpy as np

from gramtune.search.record import SearchRecord
from gramtune.studyfile.space import Space, searched
from gramtune.variants.cross_validation import TrialResult

FEWEST_TRIALS = 20
"""Fewer trials say nothing reliable about the parameters."""
_FEWEST_FOR_A_GAIN = 10


def importances(trials: Sequence[TrialResult], space: Space) -> dict[str, float]:
    """The share of the scores' variance that each parameter explains alone, less what chance would (ω²).

    Random draws are independent, so no model is needed to separate them. Real numbers are cut into quantiles.
    """
    scores = np.array([trial.score for trial in trials])
    total = ((scores - scores.mean()) ** 2).sum()
    shares = {}
    for name in searched(space):
        if not (using := [row for row, trial in enumerate(trials) if name in trial.params]):
            continue
        codes = np.unique([trials[row].params[name] for row in using], return_inverse=True)[1]
        own = scores[using]
        if codes.max() >= (bins := int(np.clip(len(own) ** 0.5, 2, 20))):
            codes = np.unique(codes * bins // (codes.max() + 1), return_inverse=True)[1]
        means = np.bincount(codes, own) / np.bincount(codes)
        within = ((own - means[codes]) ** 2).sum()
        noise = within / max(len(own) - len(means), 1)
        explained = ((own - own.mean()) ** 2).sum() - within - (len(means) - 1) * noise
        shares[name] = max(float(explained / (total + noise)), 0.0) if np.ptp(scores) else 0.0
    return dict(sorted(shares.items(), key=lambda share: -share[1]))


def gain_from_doubling(search: SearchRecord) -> float | None:
    """How much better the best score is expected to get with twice the trials, or None if too few have finished.

    For independent draws, the gaps between the best scores show how fast their tail thins out. If it does so
    exponentially, each doubling adds ln 2 times its scale. Scores have a ceiling, so that errs on the high side. A
    search that follows the scores is credited with what its own second half has gained.
    """
    sign = -1 if search.direction == "minimize" else 1
    if len(blind := search.blind_trials) >= max(_FEWEST_FOR_A_GAIN, len(search.trials) / 2):
        best = np.sort([sign * trial.score for trial in blind])[::-1][: int(np.clip(len(blind) // 5, 3, 6)) + 1]
        return float(np.log(2) * np.mean(best[:-1] - best[-1]))
    if len(search.trials) < _FEWEST_FOR_A_GAIN or (search.raced and search.ended < search.budget):
        return None
    early = [trial for trial in search.trials if trial.slot < search.ended / 2] or search.trials[:1]
    return max(sign * trial.score for trial in search.trials) - max(sign * trial.score for trial in early)
