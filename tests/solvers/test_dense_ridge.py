"""One decomposition must give scikit-learn's ridge for every alpha."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge

from gramtune.solvers.dense_ridge import decompose


def predict(rows, weights):
    return rows.astype(float) @ weights[:-1] + weights[-1]


def sample(rows, columns, rank):
    """Training rows of the given rank, their targets, and other rows, which lie outside their span."""
    random = np.random.default_rng(0)
    train = (random.integers(-3, 4, (rows, rank)) @ random.integers(-3, 4, (rank, columns)) / 16 + 2).astype(np.float32)
    targets = train @ random.normal(size=(columns, 3)) + random.normal(size=(rows, 3)) + 1000
    return train, targets, random.normal(2, 1, (20, columns)).astype(np.float32)


@pytest.mark.parametrize("shape", [(5000, 20, 20), (30, 100, 30), (40, 40, 40), (200, 30, 5), (30, 100, 5), (1, 4, 1)])
def test_every_alpha_matches_scikit_learn(shape):
    train, targets, others = sample(*shape)
    weights = (1 + np.arange(len(train))) % 4 / 2
    path = decompose(train, targets, weights)
    for alpha in (1e-3, 1, 1e4):
        expected = Ridge(alpha, solver="svd").fit(train.astype(float), targets, weights).predict(others.astype(float))
        np.testing.assert_allclose(predict(others, path.weights(alpha)), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("shape", [(200, 30, 5), (30, 100, 5)])
def test_no_penalty_gives_the_shortest_solution(shape):
    train, targets, others = sample(*shape)
    expected = LinearRegression().fit(train.astype(float), targets).predict(others.astype(float))
    np.testing.assert_allclose(
        predict(others, decompose(train, targets, np.ones(len(train))).weights(0)), expected, rtol=0, atol=1e-6
    )


def test_columns_of_very_different_scales_all_count():
    train, targets, others = sample(300, 10, 10)
    train[:, 0] *= 1000
    expected = Ridge(0.1, solver="svd").fit(train.astype(float), targets).predict(others.astype(float))
    np.testing.assert_allclose(
        predict(others, decompose(train, targets, np.ones(len(train))).weights(0.1)), expected, rtol=0, atol=1e-6
    )


def test_identical_rows_predict_the_mean():
    weights = decompose(np.ones((4, 2), np.float32), np.array([[1], [2], [3], [6]]), np.ones(4)).weights(1)
    assert weights.tolist() == [[0], [0], [3]]
