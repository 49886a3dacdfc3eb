"""Logistic fits on a model's scores: the maths of calibration.

`scores` and `gold` are (rows, classes), `gold` holds truth values, and `sample_weight` is (rows,). If the classes are
`exclusive` the link is the softmax, and otherwise it is one sigmoid for each.

The matrices are kept in Fortran order, in which numpy finds the rows' maxima and sums several times faster.
"""

from typing import NamedTuple

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.runtime.calibration import probabilities

_MOST_CLASSES_TO_MIX = 100  # A full matrix for more classes would take minutes to fit.
_SMALLEST_FACTOR = 0.05  # Scores keep their order even if they seem to tell nothing, as on a handful of rows.
_USUAL_FACTOR = 2.0
_INTERCEPT_PENALTY = 0.3
_MIXING_PENALTY = 100.0


def log_loss(logits: Array, gold: Array, sample_weight: Array, exclusive: bool) -> float:
    """The weighted sum over the rows of the negative log-likelihood."""
    return _loss_and_probabilities(logits, gold, sample_weight, exclusive)[0]


def _loss_and_probabilities(logits: Array, gold: Array, sample_weight: Array, exclusive: bool) -> tuple[float, Array]:
    """The loss and the probabilities together, since both need the same exponentials, which take most of the time."""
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
    problem = _Problem(scores, gold, sample_weight, exclusive)
    fitted = problem.solve(mixed_classes=0, strength=1)
    if mix_classes:
        classes = scores.shape[1]
        # Where the scores tell little the factor is small, and even slight noise in the other terms would outweigh it.
        strength = max(_USUAL_FACTOR / fitted.factor, 1) ** 2
        fitted = problem.solve(classes if 2 < classes <= _MOST_CLASSES_TO_MIX else 0, strength)

    matrix = fitted.factor * np.eye(scores.shape[1])
    if len(fitted.mixing):
        matrix += fitted.mixing
    matrix /= problem.deviation
    return matrix, problem.prior_logits + fitted.shifts - problem.means @ matrix


class _Parameters(NamedTuple):
    """The logits are `factor * inputs + prior_logits + shifts + inputs @ mixing`. `mixing` may have no rows."""

    factor: float
    shifts: Array
    mixing: Array

    @classmethod
    def of(cls, vector: Array, classes: int) -> "_Parameters":
        return cls(vector[0], vector[1 : 1 + classes], vector[1 + classes :].reshape(-1, classes))


class _Problem:
    """A penalised logistic fit on standardised scores.

    Attributes:
        means, deviation: what the scores are standardised by.
        prior_logits: the best logits that ignore the scores. The intercepts are penalised for leaving them.
    """

    def __init__(self, scores: Array, gold: Array, sample_weight: Array, exclusive: bool) -> None:
        self._sample_weight = sample_weight
        self._exclusive = exclusive
        self._classes = scores.shape[1]
        even_share = 1 / self._classes if exclusive else 0.5
        scores = np.asfortranarray(scores)
        gold = np.asfortranarray(gold)
        self._targets = gold + (even_share - gold) * 2 / (np.count_nonzero(sample_weight) + 2)

        self.means = np.average(scores, axis=0, weights=sample_weight)
        variances = np.average((scores - self.means) ** 2, axis=0, weights=sample_weight)
        self.deviation = np.sqrt(variances.mean()) or 1.0
        self._inputs = (scores - self.means) / self.deviation

        shares = np.average(self._targets, axis=0, weights=sample_weight)
        self.prior_logits = np.log(shares if exclusive else shares / (1 - shares))
        self._curvatures = sample_weight.sum() * shares * (1 - shares) / 2

    def solve(self, mixed_classes: int, strength: float) -> _Parameters:
        """The best parameters, with `mixed_classes` rows of `mixing`. `strength` multiplies the penalties."""
        from scipy.optimize import minimize  # Predicting starts sooner without it.

        sizes = [1, self._classes, mixed_classes * self._classes]
        penalties = strength * np.repeat([0, _INTERCEPT_PENALTY, _MIXING_PENALTY], sizes)
        # Parameters are measured in their rough standard errors, which lets L-BFGS converge in a few dozen steps.
        curvatures = np.append(self._curvatures.sum(), np.tile(self._curvatures, 1 + mixed_classes))
        units = (curvatures + penalties) ** -0.5

        def objective(scaled: Array) -> tuple[float, Array]:
            vector = scaled * units
            loss, gradient = self._loss_and_gradient(_Parameters.of(vector, self._classes))
            return loss + penalties @ vector**2 / 2, (gradient + penalties * vector) * units

        bounds = [(_SMALLEST_FACTOR / units[0], None)] + [(None, None)] * (len(units) - 1)
        options = {"maxiter": 200, "ftol": 1e-7}
        best = minimize(objective, np.zeros(len(units)), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return _Parameters.of(best.x * units, self._classes)

    def _loss_and_gradient(self, parameters: _Parameters) -> tuple[float, Array]:
        logits = parameters.factor * self._inputs
        logits += self.prior_logits + parameters.shifts
        if len(parameters.mixing):
            logits += (parameters.mixing.T @ self._inputs.T).T
        loss, errors = _loss_and_probabilities(logits, self._targets, self._sample_weight, self._exclusive)
        errors -= self._targets
        errors *= self._sample_weight[:, None]
        of_factor = np.vdot(errors.T, self._inputs.T)
        of_shifts = errors.sum(axis=0)
        of_mixing = self._inputs[:, : len(parameters.mixing)].T @ errors
        return loss, np.concatenate([[of_factor], of_shifts, of_mixing.ravel()])
