"""Logistic fits on a model's scores: the maths of calibration.

`scores` and `gold` are (rows, classes), `gold` holds truth values, and `sample_weight` is (rows,). If the classes are
`exclusive` the link is the softmax, and otherwise it is one sigmoid for each.
"""

import numpy as np

from gramtune.arrays import Array
from gramtune.runtime.calibration import probabilities

_MOST_CLASSES_TO_MIX = 100  # A full matrix for more classes would take minutes to fit.
_SMALLEST_FACTOR = 0.05  # Even scores that seem to tell nothing keep their order, as on a handful of rows.
_USUAL_FACTOR = 2.0
_INTERCEPT_PENALTY = 0.3
_MIXING_PENALTY = 100.0


def log_loss(logits: Array, gold: Array, sample_weight: Array, exclusive: bool) -> float:
    """The weighted sum over the rows of the negative log-likelihood."""
    return _loss_and_probabilities(logits, gold, sample_weight, exclusive)[0]


def _loss_and_probabilities(logits: Array, gold: Array, sample_weight: Array, exclusive: bool) -> tuple[float, Array]:
    """Both come from the same exponentials, which take most of the time."""
    shares = probabilities(logits, exclusive)
    if exclusive:
        normaliser = logits.max(axis=1) - np.log(shares.max(axis=1))
    else:
        normaliser = (np.maximum(logits, 0) - np.log(np.maximum(shares, 1 - shares))).sum(axis=1)
    return float(sample_weight @ (normaliser - np.einsum("ij,ij->i", logits, gold))), shares


def fit_logistic(
    scores: Array, gold: Array, sample_weight: Array, exclusive: bool, mix_classes: bool = False
) -> tuple[Array, Array]:
    """The (classes, classes) matrix and (classes,) intercepts whose logits, `scores @ matrix + intercepts`, fit best.

    The matrix is a positive factor times the identity, which is temperature scaling (Guo et al. 2017). With
    `mix_classes`, any class's score may add to any logit, under a penalty that keeps those terms small (Kull et al.
    2019). As in Platt (1999) the gold values are smoothed a little, so that separable scores get a finite fit.
    """
    from scipy.optimize import minimize

    classes = scores.shape[1]
    even = 1 / scores.shape[1] if exclusive else 0.5
    targets = gold + (even - gold) * 2 / (np.count_nonzero(sample_weight) + 2)
    means = np.average(scores, axis=0, weights=sample_weight)
    deviation = np.sqrt(np.average((scores - means) ** 2, axis=0, weights=sample_weight).mean()) or 1.0
    inputs = (scores - means) / deviation
    # The start is the best guess that ignores the scores, and the intercepts are penalised for leaving it.
    shares = np.average(targets, axis=0, weights=sample_weight)
    start = np.log(shares if exclusive else shares / (1 - shares))
    curvatures = sample_weight.sum() * shares * (1 - shares) / 2

    def fit(mixed: int, strength: float) -> Array:
        """The factor, the intercepts' shifts from the start, and `mixed` rows of the matrix."""
        penalties = strength * np.repeat([0, _INTERCEPT_PENALTY, _MIXING_PENALTY], [1, classes, mixed * classes])
        # Parameters are measured in their rough standard errors, which lets L-BFGS converge in a few dozen steps.
        units = (np.append(curvatures.sum(), np.tile(curvatures, 1 + mixed)) + penalties) ** -0.5

        def loss_and_gradient(scaled: Array) -> tuple[float, Array]:
            factor, shifts, mixing = np.split(parameters := scaled * units, [1, 1 + classes])
            logits = factor * inputs + start + shifts + (inputs @ mixing.reshape(mixed, classes) if mixed else 0)
            loss, errors = _loss_and_probabilities(logits, targets, sample_weight, exclusive)
            errors -= targets
            errors *= sample_weight[:, None]
            gradients = [[np.vdot(errors, inputs)], errors.sum(axis=0), (inputs[:, :mixed].T @ errors).ravel()]
            loss += penalties @ parameters**2 / 2
            return loss, (np.concatenate(gradients) + penalties * parameters) * units

        bounds = [(_SMALLEST_FACTOR / units[0], None)] + [(None, None)] * (len(units) - 1)
        options = {"maxiter": 200, "ftol": 1e-7}
        best = minimize(loss_and_gradient, 0 * units, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return np.asarray(best.x * units)

    parameters = fit(0, 1)
    if mix_classes:
        # Where the scores tell little the factor is small, and even slight noise in the other terms would outweigh it.
        strength = max(_USUAL_FACTOR / parameters[0], 1) ** 2
        parameters = fit(classes if 2 < classes <= _MOST_CLASSES_TO_MIX else 0, strength)
    factor, shifts, mixing = np.split(parameters, [1, 1 + classes])
    matrix = (factor * np.eye(classes) + (mixing.reshape(classes, classes) if len(mixing) else 0)) / deviation
    return matrix, start + shifts - means @ matrix
