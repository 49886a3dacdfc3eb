"""The scale of the weights changes nothing, and rows with a weight of 0 leave no part without a score."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

import gramtune
from gramtune.plan import settings
from tests.support import blend_of, job_of, table

pytestmark = pytest.mark.usefixtures("light_runs")
ROWS = table(120).assign(day=pd.date_range("2024-01-01", periods=120).astype(str))
WEIGHTS = np.random.RandomState(0).uniform(0.5, 1.5, len(ROWS))
KINDS = {"svm": ["kind"], "ridge": ["x"]}


def of_an_earlier_release():
    switches = {"scales_weights": False, "divides_by_weighted_rows": False}
    return mock.patch.object(settings, "current_defaults", return_value=settings.current_defaults() | switches)


def run(variant, weights, name="demo", **data):
    return blend_of(ROWS.assign(w=weights), KINDS[variant], data={"weight": "w"} | data, variant=variant, name=name)


def scores(summary):
    return [summary["cv"]["best"], *(baseline["score"]["value"] for baseline in summary["baselines"])]


@pytest.mark.parametrize("variant", KINDS)
def test_the_unit_of_the_weights_changes_no_score_and_not_the_study(variant):
    expected = scores(run(variant, WEIGHTS, holdout=0.2))
    assert scores(run(variant, WEIGHTS / WEIGHTS.sum(), "shares", holdout=0.2)) == pytest.approx(expected, rel=1e-12)
    assert scores(run(variant, WEIGHTS * 1e6, holdout=0.2)) == pytest.approx(expected, rel=1e-12)


def test_an_estimator_scales_its_weights():
    def predictions(weights):
        regressor = gramtune.TextRegressor(1, variants="ridge", n_jobs=1)
        return regressor.fit(ROWS.text, ROWS.x, weights).predict(ROWS.text)

    np.testing.assert_array_equal(predictions(WEIGHTS / WEIGHTS.sum()), predictions(WEIGHTS))


def test_a_stored_study_keeps_the_scale_of_its_weights():
    with of_an_earlier_release():
        stored = scores(run("ridge", WEIGHTS / 1000))
    assert scores(run("ridge", WEIGHTS / 1000)) == stored
    assert scores(run("ridge", WEIGHTS / 1000, "new")) != stored


@pytest.mark.slow
@pytest.mark.parametrize("variant", KINDS)
@pytest.mark.parametrize(
    ("is_zero", "data"),
    [
        (ROWS.part == 1, {"fold": "part"}),
        (ROWS.kind == "k000", {"holdout": 0.2}),
        (ROWS.index >= 90, {"date": "day", "holdout": 0.2}),
        (ROWS.index < 60, {"date": "day", "holdout": 0.2}),
        ((ROWS.index >= 45) & (ROWS.index < 75), {"date": "day", "holdout": 0.2}),
    ],
    ids=["a fold", "a class", "the latest rows", "the earliest rows", "a period"],
)
def test_every_part_has_weight(variant, is_zero, data):
    summary = run(variant, np.where(is_zero, 0, 1), **data)
    assert all(score > 0 for score in summary["members"][0]["fold_scores"])
    assert bool(summary["scores"]) == ("holdout" in data)


def test_a_single_group_with_weight_is_refused():
    with pytest.raises(ValueError, match="rows have a `weight` above 0"):
        run("svm", np.where(ROWS.level == "l0", 1, 0), group="level")


def test_rows_of_no_weight_stay_with_their_date():
    rows = ROWS.assign(w=np.where((ROWS.index >= 55) & (ROWS.index < 90), 0, 1))
    folds = job_of("svm", rows, {"weight": "w", "date": "day"}).cv.data.folds
    assert (np.diff(folds) >= 0).all()
    assert set(folds[rows.w > 0]) == {-1, 0, 1, 2}


def test_a_stored_study_whose_holdout_has_no_weight_is_not_scored_on_it():
    with of_an_earlier_release():
        summary = run("svm", np.where(ROWS.index >= 90, 0, 1), date="day", holdout=0.2)
    assert not summary["scores"]
    assert any("Every test row has a `weight` of 0" in warning for warning in summary["warnings"])
