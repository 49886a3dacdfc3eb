"""Which trials a blend may use, and how much each of them counts."""

from collections.abc import Sequence

import numpy as np

from gramtune.arrays import Array
from gramtune.metrics.registry import Direction
from gramtune.studyfile.space import Choice, Space, searched
from gramtune.tasks.calibration import Loss
from gramtune.variants.cross_validation import TrialResult, best_trials

CANDIDATES_PER_STUDY = 3  # Out of fold, a fourth gained under 0.001.
_SHORTLIST_SHARE = 0.25
SHORTEST_SHORTLIST = 8
_ROUNDS = 20


def diverse_trials(trials: Sequence[TrialResult], space: Space, direction: Direction) -> list[TrialResult]:
    """Take the best trial, then keep adding the shortlisted trial that is furthest from all those taken."""
    shortlist = best_trials(trials, direction, max(round(_SHORTLIST_SHARE * len(trials)), SHORTEST_SHORTLIST))
    chosen = [0]
    nearest = np.full(len(shortlist), np.inf)
    while len(chosen) < min(CANDIDATES_PER_STUDY, len(shortlist)):
        nearest = np.minimum(nearest, [_distance(trial, shortlist[chosen[-1]], space) for trial in shortlist])
        chosen.append(int(nearest.argmax()))
    return [shortlist[at] for at in chosen]


def _distance(first: TrialResult, second: TrialResult, space: Space) -> float:
    """The sum over the parameters of how far apart they are, as a share of their range. A choice counts one half."""
    total = 0.0
    for name in searched(space):
        dimension = space[name]
        values = [trial.params[name] for trial in (first, second) if name in trial.params]
        if isinstance(dimension, Choice) or len(values) < 2:
            total += 0.5 * (first.params.get(name) != second.params.get(name))
        else:
            total += float(np.ptp(dimension.places(values)))
    return total


def blend_weights(scores: Sequence[Array], loss: Loss) -> Array:
    """The weights, which sum to 1, of some models' (documents, columns) out-of-fold `scores`."""
    # Variants score on different scales, so each is calibrated before the selection compares them.
    calibrations = [loss.calibration(model_scores) for model_scores in scores]
    factors = np.array([calibration.matrix[0, 0] for calibration in calibrations])
    calibrated = [factors[at] * scores[at] + one.intercepts for at, one in enumerate(calibrations)]
    shares = greedy_weights(calibrated, loss)
    weights = shares * factors if shares @ factors > 0 else shares
    return np.asarray(weights / weights.sum())


def even_weights(scores: Sequence[Array], loss: Loss) -> Array:
    """The weights under which the models' calibrated scores count alike."""
    factors = np.array([loss.calibration(model_scores).matrix[0, 0] for model_scores in scores]) + 1e-12
    return np.asarray(factors / factors.sum())


def greedy_weights(scores: Sequence[Array], loss: Loss) -> Array:
    """Ensemble selection with replacement (Caruana et al. 2004): keep adding the model that lowers the loss most.

    Returns each model's share of the picks, as they stood in the round with the lowest loss.
    """
    counts = np.zeros(len(scores))
    total = np.zeros_like(scores[0])
    best_loss = np.inf
    best_shares = counts
    for size in range(1, _ROUNDS + 1):
        losses = [loss((total + model_scores) / size) for model_scores in scores]
        pick = int(np.argmin(losses))
        counts[pick] += 1
        total += scores[pick]
        if size == 1 or losses[pick] < best_loss * (1 - 1e-9):
            best_loss = losses[pick]
            best_shares = counts / size
    return best_shares
