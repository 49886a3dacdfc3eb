"""A Gaussian process that predicts a trial's fold scores from those of trials with similar parameters.

A fold's score is the sum of four parts: a smooth function of the parameters that all folds share, another of the
fold's own, a constant for the fold, and noise. The second part is why one fold alone says little about a trial:
folds disagree about which parameters are best, but each disagrees in the same way for all similar trials.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize

from gramtune.runtime.arrays import Array

# Scores come in units of their usual spread between folds, and ranges have the width 1, so one prior fits all studies.
_PRIOR_VARIANCES = (0.7, 0.7, 0.05)
_PRIOR_SPREAD = 2.0  # the standard deviation of each hyperparameter's logarithm
_FOLD_CONSTANT_VARIANCE = 1.0
_LEAST_NOISE = 1e-4


class Points(NamedTuple):
    """The parameters of some trials. `places` is (trials, parameters): a share of a range, or a choice's number."""

    places: Array
    is_choice: Array

    def squared_distances(self, other: "Points") -> Array:
        """The (parameters, these trials, other trials) squared distances. Two different choices are 1 apart."""
        squares: Array = (self.places.T[:, :, None] - other.places.T[:, None, :]) ** 2
        squares[self.is_choice] = squares[self.is_choice] > 0
        return squares


class Observations(NamedTuple):
    """Fold scores, each with the number of its trial among the `points`, and its fold."""

    points: Points
    trials: Array
    folds: Array
    scores: Array


class Hyperparameters(NamedTuple):
    """`relevances` are the inverse squared length scales of the parameters. The others are the parts' variances."""

    relevances: Array
    shared: float
    own: float
    noise: float

    @classmethod
    def of_logarithms(cls, logarithms: Array) -> "Hyperparameters":
        values = np.exp(logarithms)
        shared, own, noise = values[-3:]
        return cls(values[:-3], shared, own, noise)

    def correlations(self, squared_distances: Array) -> tuple[Array, Array]:
        """The Matérn 3/2 correlations, and their slopes in the weighted squared distance."""
        distances = np.sqrt(3 * np.tensordot(self.relevances, squared_distances, 1))
        decays = np.exp(-distances)
        return (1 + distances) * decays, -1.5 * decays

    def covariances(self, correlations: Array, same_fold: Array) -> Array:
        """The covariances between fold scores, without their noise."""
        return correlations * (self.shared + self.own * same_fold) + _FOLD_CONSTANT_VARIANCE * same_fold


def fit_hyperparameters(observed: Observations) -> Hyperparameters:
    """The most probable hyperparameters, given the observations."""
    distances = observed.points.squared_distances(observed.points)
    pairs = np.ix_(observed.trials, observed.trials)
    same_fold = observed.folds[:, None] == observed.folds
    identity = np.eye(len(observed.scores))
    of_trial = np.eye(distances.shape[1])[observed.trials]
    prior = np.log(np.append(np.ones(len(distances)), _PRIOR_VARIANCES))

    def loss_and_gradient(logarithms: Array) -> tuple[float, Array]:
        tried = Hyperparameters.of_logarithms(logarithms)
        by_trial, slopes = tried.correlations(distances)
        correlations = by_trial[pairs]
        factor = cho_factor(tried.covariances(correlations, same_fold) + (tried.noise + _LEAST_NOISE) * identity)
        inverse = cho_solve(factor, identity)
        duals = inverse @ observed.scores
        # The loss changes with each covariance at this rate (Rasmussen and Williams 2006, equation 5.9).
        rates = (inverse - np.outer(duals, duals)) / 2
        rates_by_trial = of_trial.T @ (rates * (tried.shared + tried.own * same_fold)) @ of_trial
        of_variances = [(rates * correlations).sum(), (rates * correlations)[same_fold].sum(), rates.trace()]
        gradient = np.append(np.tensordot(distances, rates_by_trial * slopes, 2), of_variances) * np.exp(logarithms)
        deviations = (logarithms - prior) / _PRIOR_SPREAD
        loss = observed.scores @ duals / 2 + np.log(factor[0].diagonal()).sum() + deviations @ deviations / 2
        return loss, gradient + deviations / _PRIOR_SPREAD

    bounds = np.column_stack([prior - 4 * _PRIOR_SPREAD, prior + 4 * _PRIOR_SPREAD])
    found = minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-4)
    return Hyperparameters.of_logarithms(found.x)


class FoldModel:
    """The Gaussian process, conditioned on the observed fold scores."""

    def __init__(self, observed: Observations, hyperparameters: Hyperparameters, folds: int) -> None:
        self._observed = observed
        self._hyperparameters = hyperparameters
        self._folds = folds
        self._noise = hyperparameters.noise + _LEAST_NOISE
        correlations = self._correlations(observed.points)[observed.trials]
        covariances = hyperparameters.covariances(correlations, observed.folds[:, None] == observed.folds)
        self._factor = np.linalg.cholesky(covariances + self._noise * np.eye(len(covariances)))
        self._whitened_scores = self._whitened(observed.scores)

    def totals(self, points: Points) -> tuple[Array, Array]:
        """The mean and the standard deviation of each new trial's sum over all folds."""
        shared = self._hyperparameters.shared
        own = self._hyperparameters.own
        summed = self._correlations(points) * (self._folds * shared + own) + _FOLD_CONSTANT_VARIANCE
        whitened = self._whitened(summed.T)
        variances = self._prior().sum() - (whitened**2).sum(axis=0)
        return self._whitened_scores @ whitened, np.sqrt(np.maximum(variances, 0))

    def remainder(self, point: Points, first_scores: Array) -> tuple[float, float]:
        """The mean and the standard deviation of one trial's sum over the folds after its `first_scores`."""
        same_fold = np.arange(self._folds)[:, None] == self._observed.folds
        whitened = self._whitened(self._hyperparameters.covariances(self._correlations(point), same_fold).T)
        means = self._whitened_scores @ whitened
        covariances = self._prior() - whitened.T @ whitened
        seen = slice(len(first_scores))
        unseen = slice(len(first_scores), None)
        between = covariances[seen, unseen].sum(axis=1)
        slopes = np.linalg.solve(covariances[seen, seen], between)
        variance = covariances[unseen, unseen].sum() - slopes @ between
        return means[unseen].sum() + slopes @ (first_scores - means[seen]), max(variance, 0) ** 0.5

    def _prior(self) -> Array:
        """(folds, folds) the covariances of one trial's scores."""
        identity = np.eye(self._folds)
        return self._hyperparameters.covariances(np.ones_like(identity), identity) + self._noise * identity

    def _correlations(self, points: Points) -> Array:
        """The (trials, observations) correlations between these trials and the observed ones."""
        by_trial, _ = self._hyperparameters.correlations(points.squared_distances(self._observed.points))
        return by_trial[:, self._observed.trials]

    def _whitened(self, columns: Array) -> Array:
        whitened: Array = solve_triangular(self._factor, columns, lower=True, check_finite=False)
        return whitened
