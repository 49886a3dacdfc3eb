"""A random forest as plain arrays, so that a model file needs no pickle."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gramtune.arrays import compiled
from gramtune.ngrams.words import Matrix
from gramtune.runtime.arrays import Array


def forest_arrays(forest: Any) -> dict[str, Array]:
    """The nodes of all trees in one numbering. A leaf has the children −1."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
    shifted = [np.where(pairs < 0, -1, pairs + root) for pairs, root in zip(children, roots, strict=True)]
    return {
        "roots": roots,
        "children": np.concatenate(shifted).astype(np.int32),
        "features": np.concatenate([tree.feature for tree in trees]).astype(np.int32),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "probabilities": np.concatenate([tree.value[:, 0] for tree in trees]),
        "importances": forest.feature_importances_,
    }


def check_forest(arrays: Mapping[str, Array], width: int) -> None:
    """Raise `ValueError` unless every path from a root stays inside the arrays and ends at a leaf."""
    children = arrays["children"]
    features = arrays["features"]
    roots = arrays["roots"]
    nodes = len(arrays["thresholds"])
    if not children.shape == arrays["probabilities"].shape == (nodes, 2) or features.shape != (nodes,):
        raise ValueError("the arrays of the nodes differ in length")
    splits = np.flatnonzero(children[:, 0] >= 0)
    bounds = [(roots, 0, nodes), (children[splits], splits[:, None] + 1, nodes), (features[splits], 0, width)]
    if not all(((low <= values) & (values < high)).all() for values, low, high in bounds):
        raise ValueError("a node points outside the forest")


def walk_forest(arrays: Mapping[str, Array], rows: Matrix) -> tuple[Array, Array]:
    """The (rows, 2) probabilities, and how far the splits on each feature changed class 1's, summed over the rows."""
    nodes = (arrays[name] for name in ("roots", "children", "features", "thresholds", "probabilities"))
    return _walk(rows.indptr, rows.indices, rows.data.astype(np.float32), rows.shape[1], *nodes)


@compiled
def _walk(
    starts: Array, columns: Array, values: Array, width: int, roots: Array, children: Array, features: Array,
    thresholds: Array, probabilities: Array,
) -> tuple[Array, Array]:  # fmt: skip
    totals = np.zeros((len(starts) - 1, 2))
    changes = np.zeros(width)
    dense = np.zeros(width, np.float32)
    for row in range(len(totals)):
        for entry in range(starts[row], starts[row + 1]):
            dense[columns[entry]] = values[entry]
        for node in roots:
            while children[node, 0] >= 0:
                child = children[node, int(dense[features[node]] > thresholds[node])]
                changes[features[node]] += probabilities[child, 1] - probabilities[node, 1]
                node = child
            totals[row, 0] += probabilities[node, 0]
            totals[row, 1] += probabilities[node, 1]
        for entry in range(starts[row], starts[row + 1]):
            dense[columns[entry]] = 0
    return totals / len(roots), changes / len(roots)
