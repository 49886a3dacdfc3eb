"""How much each candidate counts in a blend."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.tasks.calibration import Loss

_ROUNDS = 20
_MOST_SCORES = 1_000_000  # of each model. A few weights need no more, and with many classes all would take minutes.


def blend_weights(scores: Sequence[Array], loss: Loss) -> Array:
    """The weights, which sum to 1, of some models' (documents, columns) out-of-fold `scores`."""
    if len(scores) == 1:
        return np.ones(1)
    step = math.ceil(scores[0].size / _MOST_SCORES)
    rows = np.random.RandomState(0).permutation(len(scores[0]))[::step] if step > 1 else slice(None)
    scores = [np.asfortranarray(model_scores[rows]) for model_scores in scores]
    loss = replace(loss, gold=np.asfortranarray(loss.gold[rows]), sample_weight=loss.sample_weight[rows])

    # Variants score on different scales, so each is calibrated before the selection compares them.
    factors = np.zeros(len(scores))
    calibrated = []
    for place, model_scores in enumerate(scores):
        calibration = loss.calibration(model_scores)
        factors[place] = calibration.matrix[0, 0]
        calibrated.append(factors[place] * model_scores + calibration.intercepts)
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
