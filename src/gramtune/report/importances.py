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

FEWEST_TRIALS = 40
"""With fewer trials, the shares are often off by more than 0.1."""
_MOST_TERMS = 60
_TRIALS_PER_TERM = 4
_SMALLEST_SHARE = 0.001  # of the variance, for a term to be added
_STEPS_FROM_EACH_END = 16
_EVEN_STEPS = 16


def importances(trials: Sequence[TrialResult], space: Space) -> dict[str, float]:
    """Each parameter's share of the variance, the largest first. The trials must be independent draws.

    What the shares leave is due to noise, or to parameters that act together.
    """
    terms_by_name = {}
    for name in searched(space):
        is_used = np.array([name in trial.params for trial in trials])
        if is_used.any():
            own_terms = _terms(space[name], [trial.params[name] for trial in trials if name in trial.params])
            terms = np.zeros((len(trials), own_terms.shape[1]))
            terms[is_used] = own_terms - own_terms.mean(axis=0)  # A trial without the parameter gets no effect of it.
            terms_by_name[name] = terms
    scores = np.array([trial.score for trial in trials])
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


def _terms(dimension: Dimension, values: Sequence[float]) -> Array:
    """(values, terms) an indicator for each choice; or for a range a slope, and steps that crowd toward its ends."""
    if isinstance(dimension, Choice):
        numbers = np.array([dimension.values.index(value) for value in values])
        return np.asarray(numbers[:, None] == np.unique(numbers), float)
    places = dimension.places(values)
    last = len(places) - 1
    from_an_end = np.geomspace(1, len(places), _STEPS_FROM_EACH_END).round() - 1
    ranks = np.concatenate([from_an_end, last - 1 - from_an_end, np.linspace(0, last, _EVEN_STEPS)])
    thresholds = np.unique(np.sort(places)[ranks.clip(0, last).astype(int)])
    return np.column_stack([places, places[:, None] > thresholds])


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
