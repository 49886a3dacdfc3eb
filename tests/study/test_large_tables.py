"""A blend of a large table scores only as many folds as it needs. Here 300 rows count as large."""

import html
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score

import gramtune
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.study import result_folder
from gramtune.tasks import large_tables
from tests.support import SMALL_SPACE, read_tsv, rich_table

pytestmark = pytest.mark.usefixtures("light_runs")
TRAIN = rich_table(300)
TEST = rich_table(40, 1)
ONE_RARE_OF_MANY = ["rare"] * 10 + [str(row % 5) for row in range(290)]


@pytest.fixture(autouse=True)
def _small_is_large(monkeypatch):
    monkeypatch.setattr(large_tables, "_ENOUGH_ROWS", 50)
    monkeypatch.setattr(large_tables, "_ENOUGH_GROUPS", 20)
    monkeypatch.setattr(large_tables, "_ENOUGH_BALANCED_ROWS", 30)


def study(data=(), variant="svm", **keys):
    data = {"text": "text", "targets": ["kind"]} | dict(data)
    return {
        "name": "demo",
        "space": SMALL_SPACE,
        "variants": [variant],
        "trials": 2,
        "blend": True,
        "data": data,
    } | keys


def planned(keys, train=TRAIN):
    plan = make_plan(load_settings(keys, Options(frames={"train": train})))
    return plan.variants[plan.main_variant]


@pytest.mark.parametrize(
    ("keys", "columns", "folds"),
    [
        (study(), {}, 1),
        (study({"targets": ["x"]}, "ridge"), {}, 1),
        (study(), {"kind": ["rare"] * 25 + ["usual"] * 275}, 2),
        (study(), {"kind": ["rare"] * 8 + ["usual"] * 292}, 5),
        (study(), {"kind": ["typo"] + ["odd", "even"] * 149 + ["odd"]}, 1),
        (study({"positive": "rare"}), {"kind": ONE_RARE_OF_MANY}, 1),
        (study({"positive": "rare"}, metric="f1"), {"kind": ONE_RARE_OF_MANY}, 5),
        (study(metric_labels=["rare", "0"]), {"kind": ONE_RARE_OF_MANY}, 5),
        (study(metric_labels=["0", "1"]), {"kind": ONE_RARE_OF_MANY}, 2),
        (study({"group": ["author"]}), {"author": np.arange(300) % 35}, 3),
        (study({"weight": "weight"}), {"weight": [1] * 100 + [1e-6] * 200}, 3),
        (study(folds=5), {}, 5),
        (study(blend=False), {}, 5),
        (study({"fold": "part"}), {"part": np.arange(300) % 5}, 5),
        (study({"date": "year"}), {"year": 1700 + np.arange(300)}, 5),
    ],
)
def test_as_many_folds_are_scored_as_a_precise_score_needs(keys, columns, folds):
    assert planned(keys, TRAIN.assign(**columns)).search.cv.data.fold_count == folds


def test_a_scored_fold_is_the_usual_one_and_its_model_has_all_other_rows():
    some = planned(study()).search.cv.data
    every = planned(study(folds=5)).search.cv.data
    np.testing.assert_array_equal(some.fold_masks, every.fold_masks[:1])
    np.testing.assert_array_equal(some.train_masks, every.train_masks[:1])
    assert not some.on_dev
    assert not some.forward


def test_a_requirement_rests_on_all_folds_and_needs_no_new_search():
    plain = planned(study())
    required = planned(study(require={"precision": 0.8}))
    assert required.search.definition == plain.search.definition
    assert required.final.cv.data.fold_count == 5


def test_a_class_of_fewer_rows_than_were_drawn_folds_is_named():
    with pytest.warns(UserWarning, match="too few rows.*'typo'"):
        planned(study(), TRAIN.assign(kind=["typo"] * 2 + ["odd", "even"] * 149))


def test_an_open_search_ends_with_its_portfolio(monkeypatch):
    monkeypatch.setattr("gramtune.search.queue.worker.second_half_improved", lambda *_: True)
    keys = study()
    del keys["trials"]
    assert gramtune.run(keys, train=TRAIN, test=TEST, workers=1)["svm"]["finished"] == 4


def test_the_outputs_are_of_the_scored_fold_and_say_so(capsys):
    result = gramtune.run(study(), train=TRAIN, test=TEST, workers=1)["blend"]
    assert "on 1 of 5 folds. Its out-of-fold scores and files cover 60 of the 300" in capsys.readouterr().err
    scored = read_tsv("storage/demo/blend/cv-predictions.tsv")
    assert len(scored) == 60
    assert result["cv"]["best"] == pytest.approx(f1_score(scored.gold_kind, scored.predicted_kind, average="macro"))
    assert "on only 1 of the folds" in html.unescape(Path("storage/demo/report.html").read_text())
    assert "every out-of-fold figure covers only about" in Path("storage/demo/report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "arguments"),
    [
        ({"require": {"precision": 0.6}}, {}),
        ({"race": True, "trials": 40}, {}),
        ({"adapt": "iterative"}, {}),
        ({}, {"nested": True}),
    ],
)
def test_other_features_work_on_a_single_fold(keys, arguments):
    result = gramtune.run(study(**keys), train=TRAIN, test=TEST, workers=1, **arguments)["blend"]
    every = gramtune.run(study(name="every", folds=5), train=TRAIN, test=TEST, workers=1)["blend"]
    accuracies = [summary["scores"]["test"]["kind"]["accuracy"]["value"] for summary in (result, every)]
    assert accuracies[0] > accuracies[1] - 0.15
    assert (result["cv"].get("nested") is not None) == bool(arguments)


@pytest.mark.slow
def test_a_table_that_has_grown_large_is_refitted():
    gramtune.run(study(), train=TRAIN[:45], test=TEST, workers=1)
    assert len(read_tsv("storage/demo/blend/cv-predictions.tsv")) == 45
    gramtune.refit(study(), train=TRAIN, test=TEST, workers=1)
    assert len(read_tsv("storage/demo/blend/cv-predictions.tsv")) == 60


@pytest.mark.slow
def test_a_refit_with_named_folds_scores_every_row():
    gramtune.run(study(), train=TRAIN, test=TEST, workers=1)
    gramtune.refit(study(folds=5), train=TRAIN, test=TEST, workers=1)
    assert len(read_tsv("storage/demo/blend/cv-predictions.tsv")) == 300


def test_of_many_classes_only_the_likeliest_are_written(monkeypatch, recwarn):
    monkeypatch.setattr(result_folder, "_MOST_PROBABILITY_COLUMNS", 2)
    monkeypatch.setattr(result_folder, "_TOP_OF_MANY_CLASSES", 2)
    gramtune.run(study(), train=TRAIN, test=TEST, workers=1)
    written = read_tsv("storage/demo/blend/predictions.tsv")
    probabilities = gramtune.load("storage/demo/blend/model.gramtune").predict_proba(TEST.text)
    assert not any(column.startswith("probability_") for column in written)
    np.testing.assert_allclose(written.top1_probability_kind.astype(float), np.max(probabilities, axis=1), atol=1e-6)
    assert not [warning for warning in recwarn if "top1" in str(warning.message)]
