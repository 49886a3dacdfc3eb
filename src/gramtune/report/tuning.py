"""What a search's trials say about its parameters."""

from collections.abc import Iterator, Sequence

import numpy as np

from gramtune.arrays import Array
from gramtune.report.data import Search
from gramtune.studyfile.space import Range, Space, candidates, searched
from gramtune.variants.problem import BLIND_SAMPLERS, TrialResult, best_trials

FEWEST_TRIALS = 20
"""Fewer trials say nothing reliable about the parameters."""
_BEST_TRIALS = 10
_EDGE_WIDTH = 0.05
_P_VALUE = 0.01


def expected_best(scores: Array, draws: Array, band: tuple[float, float]) -> tuple[Array, Array, Array]:
    """The mean, and two quantiles, of the highest of k draws from `scores`, for each k in `draws`.

    It assumes independent draws, as in a random search, and cannot see past the highest of the scores.
    """
    ordered = np.sort(scores)
    below = (np.arange(len(ordered) + 1) / len(ordered)) ** draws[:, None]
    low, high = (ordered[(below[:, 1:] < quantile).sum(axis=1)] for quantile in band)
    return np.diff(below, axis=1) @ ordered, low, high


def importances(trials: Sequence[TrialResult], space: Space) -> dict[str, float]:
    """The share of the scores' variance that each parameter explains alone, less what chance would (ω²).

    Random draws are independent, so no model is needed to separate them. Real numbers are cut into quantiles.
    """
    scores = np.array([trial.score for trial in trials])
    total, shares = ((scores - scores.mean()) ** 2).sum(), {}
    for name in searched(space):
        codes = np.unique([trial.params[name] for trial in trials], return_inverse=True)[1]
        if codes.max() >= (bins := int(np.clip(len(scores) ** 0.5, 2, 20))):
            codes = np.unique(codes * bins // (codes.max() + 1), return_inverse=True)[1]
        means = np.bincount(codes, scores) / np.bincount(codes)
        within = ((scores - means[codes]) ** 2).sum()
        noise = within / max(len(scores) - len(means), 1)
        explained = total - within - (len(means) - 1) * noise
        shares[name] = max(float(explained / (total + noise)), 0.0) if np.ptp(scores) else 0.0
    return dict(sorted(shares.items(), key=lambda share: -share[1]))


def boundary_warnings(search: Search) -> Iterator[str]:
    """A warning for each end of a range that holds most of the best trials, and more than chance explains.

    Pruning takes only bad trials away, so it does no harm here. A sampler that follows the scores would.
    """
    from scipy.special import bdtrc

    best = best_trials(search.blind_trials, search.direction, _BEST_TRIALS)
    drawn = sum(search.origins.get(origin, 0) for origin in BLIND_SAMPLERS)
    if drawn < FEWEST_TRIALS or not best or (search.pruned and len(best) < _BEST_TRIALS):
        return
    for name, part in search.space.items():
        if not isinstance(part, Range):
            continue
        places = part.places([trial.params[name] for trial in best])
        width, odds = (0, 1 / len(candidates(part))) if part.integer else (_EDGE_WIDTH, _EDGE_WIDTH)
        edges = {"upper": places >= 1 - width} | ({} if part.integer and part.low <= 1 else {"lower": places <= width})
        for side, near in edges.items():
            if near.mean() > 0.5 and bdtrc(near.sum() - 1, len(best), odds) < _P_VALUE:
                hint = "a log range" if side == "lower" and not part.integer and not part.log else "a wider range"
                yield (
                    f"{near.sum()} of the {len(best)} best trials are at the {side} edge of {name}, {part}. "
                    f"A new study with {hint} may do better."
                )
