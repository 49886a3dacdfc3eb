"""How much of the scores' variance each parameter explains alone: its main effect, as in fANOVA (Hutter et al. 2014).

The scores are fitted by a sum of one function of each parameter. Each function is built from a slope and steps, which
are added one at a time where they explain most. So a collapse within a sliver of a range gets steps of its own.

None of Optuna's evaluators serves here. PED-ANOVA measures something else, and the two others need scikit-learn's
forests, which take over a second just to import.
"""

from collections.abc import Sequence

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.studyfile.space import Choice, Dimension, Space, searched
from gramtune.variants.cross_validation import TrialResult

_FEWEST_TRIALS = 40
_WIDEST_GAP_AT_AN_END = 0.02  # as a share of the range
_HALVINGS = 10
_LARGEST_TYPICAL_ERROR = 0.03  # A share is then hardly ever off by more than 0.1.
_MOST_TERMS = 60
_TRIALS_PER_TERM = 4
_SMALLEST_SHARE = 0.001  # of the variance, for a term to be added
_STEPS_FROM_EACH_END = 16
_EVEN_STEPS = 16


def reliable_importances(trials: Sequence[TrialResult], space: Space) -> dict[str, float]:
    """The `importances`, or none if other draws might well have given other shares.

    A random half of the trials differs from all of them by about as much as all of them differ from the truth.
    But no half can show a collapse that every trial has missed, so the trials must also reach the ends of each range.
    """
    if len(trials) < _FEWEST_TRIALS or not all(_reach_both_ends(trials, name, space[name]) for name in searched(space)):
        return {}
    shares = importances(trials, space)
    random = np.random.RandomState(0)
    errors = []
    for _ in range(_HALVINGS):
        for half in np.array_split(random.permutation(len(trials)), 2):
            shares_in_half = importances([trials[place] for place in half], space)
            errors.append([abs(shares_in_half.get(name, 0) - share) for name, share in shares.items()])
    if (np.median(errors, axis=0) > _LARGEST_TYPICAL_ERROR).any():
        return {}
    return shares


def _reach_both_ends(trials: Sequence[TrialResult], name: str, dimension: Dimension) -> bool:
    values = [trial.params[name] for trial in trials if name in trial.params]
    if isinstance(dimension, Choice) or not values:
        return True
    places = dimension.places(values)
    return bool(max(places.min(), 1 - places.max()) <= _WIDEST_GAP_AT_AN_END)


def importances(trials: Sequence[TrialResult], space: Space) -> dict[str, float]:
    """Each parameter's share of the variance, the largest first. The trials must be independent draws.

    What the shares leave is due to noise, or to parameters that act together.
    """
    scores = np.array([trial.score for trial in trials])
    terms_by_name = {}
    for name in searched(space):
        is_used = np.array([name in trial.params for trial in trials])
        if is_used.any():
            values = [trial.params[name] for trial in trials if name in trial.params]
            own_terms = _terms(space[name], values, scores[is_used])
            terms = np.zeros((len(trials), own_terms.shape[1]))
            terms[is_used] = own_terms - own_terms.mean(axis=0)  # A trial without the parameter gets no effect of it.
            terms_by_name[name] = terms
    if not terms_by_name or not np.ptp(scores):
        return dict.fromkeys(terms_by_name, 0.0)
    scores -= scores.mean()

    all_terms = np.hstack(list(terms_by_name.values()))
    owners = np.repeat(list(terms_by_name), [terms.shape[1] for terms in terms_by_name.values()])
    chosen = _select_terms(all_terms, scores)
    effects = all_terms[:, chosen] * np.linalg.lstsq(all_terms[:, chosen], scores, rcond=None)[0]
    variances = {name: effects[:, owners[chosen] == name].sum(axis=1).var() for name in terms_by_name}
    unexplained = (scores - effects.sum(axis=1)).var(ddof=1 + len(chosen))
    # The effects are correlated only by chance, so the sum of their variances is the better estimate of the whole.
    total = sum(variances.values()) + unexplained
    return {name: float(variances[name] / total) for name in sorted(variances, key=lambda name: -variances[name])}


def _terms(dimension: Dimension, values: Sequence[float], scores: Array) -> Array:
    """(values, terms) an indicator for each choice; or for a range a slope, and steps that crowd toward its ends."""
    if isinstance(dimension, Choice):
        numbers = np.array([dimension.values.index(value) for value in values])
        return np.asarray(numbers[:, None] == np.unique(numbers), float)
    places = dimension.places(values)
    last = len(places) - 1
    from_an_end = np.geomspace(1, len(places), _STEPS_FROM_EACH_END).round() - 1
    ranks = np.concatenate([from_an_end, last - 1 - from_an_end, np.linspace(0, last, _EVEN_STEPS)])
    order = np.argsort(places, kind="stable")
    ranks = np.append(ranks, _rank_before_largest_step(scores[order]))
    thresholds = np.unique(places[order][ranks.clip(0, last).astype(int)])
    return np.column_stack([places, places[:, None] > thresholds])


def _rank_before_largest_step(scores: Array) -> int:
    """Where a regression tree would first split the ordered scores. That finds a cliff between the fixed steps."""
    counts_before = np.arange(1, len(scores))
    sums_before = np.cumsum(scores - scores.mean())[:-1]
    explained = sums_before**2 / (counts_before * (len(scores) - counts_before))
    return int(explained.argmax()) if len(explained) else 0


def _select_terms(terms: Array, scores: Array) -> list[int]:
    """Forward selection among the centred (trials, terms). It ends when the best term gains no more than chance."""
    trial_count, term_count = terms.shape
    # The best of so many useless terms gains about this many times the noise (Foster and George 1994).
    chance = 2 * np.log(max(term_count, trial_count))
    products = terms.T @ terms
    correlations = terms.T @ scores
    total = float(scores @ scores)
    unexplained = total
    chosen: list[int] = []
    while len(chosen) < min(_MOST_TERMS, trial_count // _TRIALS_PER_TERM):
        squares = products.diagonal()
        gains = np.divide(correlations**2, squares, out=np.zeros(term_count), where=squares > 1e-6)
        best = int(gains.argmax())
        noise = (unexplained - gains[best]) / (trial_count - len(chosen) - 2)
        if gains[best] <= max(chance * noise, _SMALLEST_SHARE * total):
            break
        chosen.append(best)
        unexplained -= gains[best]
        # Keep of every term only the part that the chosen ones cannot express.
        overlaps = products[best] / squares[best]
        correlations = correlations - overlaps * correlations[best]
        products = products - np.outer(overlaps, products[best])
    return chosen
