"""Trials that are scored together on a path in `C` must have the distances of plain scikit-learn."""

import numpy as np
import pandas as pd
import pytest

from gramtune.solvers import svm as solver
from gramtune.variants.hierarchical_svm import inner_folds
from tests import oracle
from tests.support import FEATURES, evaluator_of, job_of, rich_table, table
from tests.variants.test_svm import ONE_TARGET, assert_close


def with_near_copies(frame):
    """The distances of near copies bend most sharply along the path. Some of these have another row's labels."""
    copies = frame[: len(frame) // 3].copy()
    copies["text"] += " bart"
    copies.iloc[::4, 0] = copies.text[::4].to_numpy()[::-1]
    return pd.concat([frame, copies], ignore_index=True).assign(part=lambda both: np.arange(len(both)) % 7 % 3)


def trials_of(values_of_c, class_weight="balanced"):
    scales = np.random.RandomState(1).uniform(0.001, 2, len(values_of_c))
    shared = FEATURES | {"class_weight": class_weight}
    return [shared | {"C": c, "transfer_scale": scale} for c, scale in zip(values_of_c, scales, strict=True)]


def scores_on_a_path(search, trials):
    by_place = dict(evaluator_of(search).path_scores(search.cv.targets[0], trials, 0))
    assert sorted(by_place) == list(range(len(trials)))
    assert all(scores.converged for scores in by_place.values())
    return [by_place[place] for place in range(len(trials))]


UNIFORM = np.random.RandomState(0).uniform(0.001, 2, 80)
LOG_UNIFORM = 10 ** np.random.RandomState(0).uniform(-4, 1, 80)


@pytest.mark.parametrize(
    ("classes", "class_weight", "values"),
    [
        (2, "balanced", UNIFORM[:40]),
        (3, "none", [0.5, 2, 0.5]),
        pytest.param(5, "none", LOG_UNIFORM, marks=pytest.mark.slow),
        pytest.param(40, "balanced", UNIFORM, marks=pytest.mark.slow),
    ],
)
def test_every_trial_of_a_path_has_the_distances_of_scikit_learn(classes, class_weight, values):
    frame = with_near_copies(table(max(150, 6 * classes), kinds=classes))
    search = job_of("svm", frame, ONE_TARGET | {"fold": "part"})
    held = search.cv.data.folds == 0
    labels = frame.kind[~held]
    trials = trials_of(values, class_weight)
    rows, new = oracle.rows(trials[0], frame.text[~held], frame.text[held])
    for params, scores in zip(trials, scores_on_a_path(search, trials), strict=True):
        expected = oracle.distances(params, rows, labels, new, np.unique(labels))
        assert_close(scores.values, oracle.both_sides(expected))


@pytest.mark.parametrize(
    ("kinds", "levels", "values"), [(2, 3, UNIFORM[:4]), pytest.param(6, 4, UNIFORM[:50], marks=pytest.mark.slow)]
)
def test_both_layers_of_a_hierarchical_path_have_the_distances_of_scikit_learn(kinds, levels, values):
    frame = with_near_copies(table(180, kinds=kinds, levels=levels))
    search = job_of("svm-hierarchical", frame, {"fold": "part"})
    held = search.cv.data.folds == 0
    train = frame[~held]
    inner = inner_folds(evaluator_of(search).train_sets[0])[~held]
    trials = trials_of(values)
    trials[0]["transfer_scale"] = 0.001
    rows, new = oracle.rows(trials[0], train.text, frame.text[held])
    for params, scores in zip(trials, scores_on_a_path(search, trials), strict=True):
        upper, lower, _ = oracle.hierarchical(params, rows, train.kind.to_numpy(), train.level.to_numpy(), inner, new)
        assert_close(scores.values, np.hstack([upper, lower]))


def test_sets_of_labels_and_weighted_rows_have_the_distances_of_single_fits():
    frame = rich_table().assign(weight=np.arange(120) % 5 + 0.5)
    search = job_of("svm", frame, {"targets": ["tags"], "multilabel": True, "weight": "weight"})
    evaluator = evaluator_of(search)
    trials = trials_of(UNIFORM[:40])
    for params, scores in zip(trials, scores_on_a_path(search, trials), strict=True):
        assert_close(scores.values, evaluator.scores(search.cv.targets[0], params, 0).values)


def test_a_path_interpolates_most_trials_and_fills_the_lanes(monkeypatch):
    lanes_of_passes = []
    solve = solver.solve

    def counted(rows, dense, costs, *arguments):
        lanes_of_passes.append(costs.shape[1])
        return solve(rows, dense, costs, *arguments)

    monkeypatch.setattr(solver, "solve", counted)
    scores_on_a_path(job_of("svm", table(150, kinds=4), ONE_TARGET), trials_of(np.linspace(0.2, 2, 120)))
    assert lanes_of_passes[0] == solver.LANES_A_PASS
    assert sum(lanes_of_passes) < 4 * 120 / 2


def test_a_path_that_stops_short_is_marked(monkeypatch):
    monkeypatch.setattr(solver, "_MOST_SWEEPS", 1)
    search = job_of("svm", table())
    scores = evaluator_of(search).path_fold_scores(search.cv.targets[0], trials_of(UNIFORM[:3]), 0)
    assert [converged for _, converged in scores] == [False] * 3
