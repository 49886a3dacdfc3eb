"""Scores of predictions against gold values, and the resampling behind their intervals."""

from collections.abc import Iterator

import numpy as np

from gramtune.arrays import Array

MINIMISED = frozenset({"rmse", "rank-error-sd", "overall-rank-error-sd"})


def ranks(values: Array) -> Array:
    """Rank 1 is the highest value; ties share their mean rank."""
    _, places, counts = np.unique(-values, return_inverse=True, return_counts=True)
    shared: Array = (np.cumsum(counts) - (counts - 1) / 2)[places]
    return shared


def pearson(gold: Array, predicted: Array) -> float:
    """0 where either side is constant."""
    if gold.min() == gold.max() or predicted.min() == predicted.max():
        return 0.0
    gold, predicted = gold - gold.mean(), predicted - predicted.mean()
    return float((gold * predicted).sum() / np.sqrt((gold**2).sum()) / np.sqrt((predicted**2).sum()))


def spearman(gold: Array, predicted: Array) -> float:
    return pearson(ranks(gold), ranks(predicted))


def rmse(gold: Array, predicted: Array) -> float:
    return float(np.sqrt(((gold - predicted) ** 2).mean()))


def r2(gold: Array, predicted: Array) -> float:
    if gold.min() == gold.max():
        return float((gold == predicted).all())
    return float(1 - ((gold - predicted) ** 2).mean() / gold.var())


def rank_scores(gold: Array, predicted: Array) -> dict[str, float]:
    gold, predicted = ranks(gold), ranks(predicted)
    return {"spearman": pearson(gold, predicted), "rank-error-sd": float((gold - predicted).std())}


REGRESSION = {"spearman": spearman, "pearson": pearson, "r2": r2, "rmse": rmse}


def class_scores(gold: Array, predicted: Array, weights: Array | None = None) -> dict[str, Array]:
    """Each class's precision, recall, F1 and sizes, indexed by its code. An empty ratio is 0."""
    size = max(gold.max(), predicted.max(), 1) + 1
    weights = np.ones(len(gold)) if weights is None else weights
    support, claimed = np.bincount(gold, weights, size), np.bincount(predicted, weights, size)
    hits = np.bincount(gold, weights * (gold == predicted), size)
    return {
        "precision": _ratio(hits, claimed),
        "recall": _ratio(hits, support),
        "f1": _ratio(2 * hits, support + claimed),
        "support": support,
        "claimed": claimed,
    }


def label_scores(
    gold: Array, predicted: Array, weights: Array | None = None, positive: int | None = None
) -> dict[str, float]:
    """Macro averages run over the union of the gold and the predicted labels."""
    each = class_scores(gold, predicted, weights)
    present = each["support"] + each["claimed"] > 0
    precision, recall = each["precision"][present].mean(), each["recall"][present].mean()
    scores = {
        "macro-f1": each["f1"][present].mean(),
        "weighted-f1": np.average(each["f1"], weights=each["support"]),
        "accuracy": np.average(each["recall"], weights=each["support"]),
        "macro-pr-f1": 2 * precision * recall / (precision + recall) if recall else 0.0,
    }
    if positive is not None:
        scores |= {name: each[name][positive] for name in ("f1", "precision", "recall")}
    return {name: float(value) for name, value in scores.items()}


def precision_recall_curve(positive: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """Precision and recall at each distinct score, from the highest down."""
    places = np.unique(-scores, return_inverse=True)[1]
    hits, claimed = (np.cumsum(np.bincount(places, weights * positive)), np.cumsum(np.bincount(places, weights)))
    return hits / claimed, hits / (hits[-1] or 1)


def average_precision(positive: Array, scores: Array, weights: Array) -> float:
    """The area under the precision-recall curve, as steps; straight lines would flatter it."""
    precision, recall = precision_recall_curve(positive, scores, weights)
    return float((precision * np.diff(recall, prepend=0)).sum())


def importance_weights(selected: Array, share: float) -> Array:
    """Weights, averaging 1, under which the selected rows make up `share`. Equal if all are of one kind."""
    found = selected.mean()
    if found in (0, 1):
        return np.ones(len(selected))
    weights: Array = np.where(selected, share / found, (1 - share) / (1 - found))
    return weights


def bootstrap(groups: Array, strata: Array, count: int) -> Iterator[Array]:
    """Row numbers of `count` resamples: whole groups, drawn with replacement within each stratum.

    The draws depend on the arguments alone, so two models' scores on them are paired.
    """
    random = np.random.RandomState(0)
    _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
    pools = [np.flatnonzero(strata[first_rows] == stratum) for stratum in np.unique(strata[first_rows])]
    rows = np.arange(len(groups))
    for _ in range(count):
        drawn = np.concatenate([random.choice(pool, len(pool)) for pool in pools])
        yield np.repeat(rows, np.bincount(drawn, minlength=len(first_rows))[groups])


def expected_best(scores: Array, trials: Array, band: tuple[float, float]) -> tuple[Array, Array, Array]:
    """The mean, and two quantiles, of the highest of k draws from `scores`, for each k in `trials`.

    It assumes independent draws, as in a random search, and cannot see past the best score found.
    """
    ordered = np.sort(scores)
    below = (np.arange(len(ordered) + 1) / len(ordered)) ** trials[:, None]
    low, high = (ordered[(below[:, 1:] < quantile).sum(axis=1)] for quantile in band)
    return np.diff(below, axis=1) @ ordered, low, high


def _ratio(numerator: Array, denominator: Array) -> Array:
    ratio: Array = np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)
    return ratio
