"""Every lane must be `LinearSVC`'s optimum, from any start."""

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from gramtune.solvers import dense_svm
from gramtune.solvers.dense_svm import Spectrum, solve


def sample(size=600, width=40, classes=5, side_columns=0, noise=2.0):
    """Rows like centred embeddings, in classes of unlike sizes, and the signs of one class against the rest."""
    random = np.random.default_rng(0)
    shares = 0.5 ** np.arange(classes)
    labels = np.concatenate([np.arange(classes), random.choice(classes, size - classes, p=shares / shares.sum())])
    rows = random.normal(size=(classes, width))[labels] + noise * random.normal(size=(size, width))
    rows = (rows - rows.mean(axis=0)) / np.sqrt(1 + np.arange(width))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    side = np.exp(random.normal(size=(size, side_columns)) + 0.3 * labels[:, None])
    rows = np.hstack([rows, (side - side.mean(axis=0)) / side.std(axis=0)]).astype(np.float32)
    return rows, np.where(labels[:, None] == np.arange(classes), 1.0, -1.0)


def balanced(signs):
    return signs * len(signs) / (2 * np.where(signs > 0, (signs > 0).sum(axis=0), (signs < 0).sum(axis=0)))


def assert_optimal(solution, rows, costs):
    assert solution.converged
    for weights, lane in zip(solution.weights.T, costs.T, strict=True):
        used = lane != 0
        svm = LinearSVC(dual=False, tol=1e-12, max_iter=10_000).fit(rows[used], lane[used] > 0, np.abs(lane[used]))
        np.testing.assert_allclose(rows @ weights[:-1] + weights[-1], svm.decision_function(rows), rtol=0, atol=2e-3)


@pytest.mark.parametrize("c", [1e-4, 0.1, 3, 100])
@pytest.mark.parametrize(
    "shape",
    [{}, {"side_columns": 6}, {"size": 60, "width": 150}, {"width": 0, "side_columns": 2}, {"noise": 0.3}],
    ids=["plain", "side columns", "wide", "side columns alone", "separable"],
)
def test_distances_match_scikit_learn(shape, c):
    rows, signs = sample(**shape)
    costs = c * np.hstack([signs, balanced(signs)])
    costs[5::4] = 0
    assert_optimal(solve(rows, costs), rows, costs)


def test_rows_that_span_several_blocks_and_lanes_in_several_tiles(monkeypatch):
    monkeypatch.setattr(dense_svm, "_PAIRS_AT_ONCE", 2000)
    rows, signs = sample(size=1001, width=201)
    signs *= np.random.default_rng(1).random(signs.shape) < 0.8
    assert_optimal(solve(rows, signs), rows, signs)


def test_neither_the_start_nor_the_spectrum_changes_the_optimum():
    rows, signs = sample()
    earlier = solve(rows, 20 * signs).weights
    for start in (earlier, -earlier, solve(rows, signs).weights):
        start.flags.writeable = False
        assert_optimal(solve(rows, signs, start, Spectrum.of(rows[:100])), rows, signs)


def test_a_lane_without_rows_has_no_weights():
    rows, signs = sample()
    signs[:, 1] = 0
    assert not solve(rows, signs, np.ones((41, 5))).weights[:, 1].any()
    assert not solve(rows, 0 * signs).weights.any()


def test_rows_of_zeros_leave_only_the_intercept():
    solution = solve(np.zeros((4, 3), np.float32), np.array([[1.0, 1], [1, 1], [1, -1], [-1, -1]]))
    assert solution.converged
    np.testing.assert_allclose(solution.weights, [[0, 0], [0, 0], [0, 0], [4 / 9, 0]], atol=1e-6)


def test_running_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr(dense_svm, "_MOST_STEPS", 2)
    assert not solve(*sample()).converged


@pytest.mark.parametrize("c", [10, 1e4])
def test_rounding_does_not_keep_large_problems_from_converging(c, monkeypatch):
    monkeypatch.setattr(dense_svm, "_MOST_STEPS", 200)
    rows, signs = sample(size=30_000, width=12, noise=4)
    assert_optimal(solve(rows, c * signs), rows, c * signs)
