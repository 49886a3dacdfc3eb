"""Logistic fits on a model's scores: the maths of calibration.

`scores` and `gold` are (rows, classes), `gold` holds truth values, and `sample_weight` is (rows,). If the classes are
`exclusive` the link is the softmax, and otherwise it is one sigmoid for each.
"""

import numpy as np

from gramtune.arrays import Array

_MOST_CLASSES_TO_MIX = 100  # A full matrix for more classes would take minutes to fit.
_SMALLEST_FACTOR = 0.05  # Even scores that seem to tell nothing keep their order, as on a handful of rows.
_INTERCEPT_PENALTY = 0.3
_MIXING_PENALTY = 100.0


def probabilities(logits: Array, exclusive: bool) -> Array:
    if not exclusive:
        return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))
    odds = logits - logits.max(axis=1, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return np.asarray(odds)


def log_loss(logits: Array, gold: Array, sample_weight: Array, exclusive: bool) -> float:
    """The weighted sum over the rows of the negative log-likelihood."""
    if exclusive:
        highest = logits.max(axis=1)
        normaliser = highest + np.log(np.exp(logits - highest[:, None]).sum(axis=1))
    else:
        normaliser = (np.maximum(logits, 0) + np.log(1 + np.exp(-np.abs(logits)))).sum(axis=1)
    return float(sample_weight @ (normaliser - np.einsum("ij,ij->i", logits, gold)))


def fit_logistic(
    scores: Array, gold: Array, sample_weight: Array, exclusive: bool, mix_classes: bool = False
) -> tuple[Array, Array]:
    """The (classes, classes) matrix and (classes,) intercepts whose logits, `scores @ matrix + intercepts`, fit best.

    The matrix is a positive factor times the identity, which is temperature scaling (Guo et al. 2017). With
    `mix_classes`, any class's score may add to any logit, under a penalty that keeps those terms small (Kull et al.
    2019). As in Platt (1999) the gold values are smoothed a little, so that separable scores get a finite fit.
    """
    from scipy.optimize import minimize

    rows, classes = scores.shape
    mixed = classes if mix_classes and 2 < classes <= _MOST_CLASSES_TO_MIX else 0
    even = 1 / classes if exclusive else 0.5
    targets = gold + (even - gold) * 2 / (rows + 2)
    means = np.average(scores, axis=0, weights=sample_weight)
    deviation = np.sqrt(np.average((scores - means) ** 2, axis=0, weights=sample_weight).mean()) or 1.0
    inputs = (scores - means) / deviation

    # The start is the best guess that ignores the scores, and the intercepts are penalised for leaving the
    # value at which they only undo the centring.
    shares = np.average(targets, axis=0, weights=sample_weight)
    start = np.log(shares if exclusive else shares / (1 - shares))
    # Parameters are measured in their rough standard errors, which lets L-BFGS converge in a few dozen steps.
    curvatures = sample_weight.sum() * shares * (1 - shares) / 2
    units = np.concatenate([[curvatures.sum()], curvatures + 1, np.tile(curvatures + _MIXING_PENALTY, mixed)]) ** -0.5

    def unpack(parameters: Array) -> tuple[float, Array, Array]:
        factor, intercepts, mixing = np.split(parameters * units, [1, 1 + classes])
        return float(factor[0]), intercepts + start, mixing.reshape(mixed, classes)

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        factor, intercepts, mixing = unpack(parameters)
        logits = factor * inputs + intercepts + (inputs @ mixing if mixed else 0)
        errors = (probabilities(logits, exclusive) - targets) * sample_weight[:, None]
        shifts = intercepts - start
        penalty = _INTERCEPT_PENALTY * (shifts**2).sum() + _MIXING_PENALTY * (mixing**2).sum()
        gradients = [
            [np.vdot(errors, inputs)],
            errors.sum(axis=0) + _INTERCEPT_PENALTY * shifts,
            (inputs[:, :mixed].T @ errors + _MIXING_PENALTY * mixing).ravel(),
        ]
        return log_loss(logits, targets, sample_weight, exclusive) + penalty / 2, np.concatenate(gradients) * units

    bounds = [(_SMALLEST_FACTOR / units[0], None)] + [(None, None)] * (len(units) - 1)
    options = {"maxiter": 200, "ftol": 1e-7}
    best = minimize(
        loss_and_gradient, np.zeros(len(units)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    factor, intercepts, mixing = unpack(best.x)
    matrix = (factor * np.eye(classes) + (mixing if mixed else 0)) / deviation
    return matrix, intercepts - means @ matrix
