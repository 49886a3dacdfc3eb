"""Rows that a model picked are learnt from, and never scored."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramtune
from tests.support import FEATURES, blend_of, plan_of, topics

pytestmark = pytest.mark.usefixtures("light_runs")
RANDOM = topics({"no": 80, "yes": 20})
PICKED = topics({"no": 10, "yes": 40}, seed=1).assign(picked_by="model")
ROWS = pd.concat([RANDOM, PICKED], ignore_index=True)


def data_of(train, test=None, keys=(), **data):
    plan = plan_of("svm", train, {"targets": ["label"]} | data, test, **dict(keys))
    return plan.searches[0].cv.data


def test_picked_rows_leave_the_holdout_and_the_folds_as_they_were():
    plain = data_of(RANDOM, holdout=0.2)
    data = data_of(ROWS, holdout=0.2)
    assert data.dataset.test.texts == plain.dataset.test.texts
    assert data.validated.texts == plain.validated.texts
    assert not data.forward
    assert [int(mask[data.tuning.picked].sum()) for mask in data.train_masks] == [33, 33, 34]


@pytest.mark.parametrize("key", ["group", "date", "fold"])
def test_no_picked_row_gives_a_scored_row_away(key):
    numbers = np.arange(len(ROWS)) * 7 % (3 if key == "fold" else 30)
    rows = ROWS.assign(column=2000 + numbers)
    data = data_of(rows, holdout=0.2, **{key: "column"})

    def values(corpus):
        return set(numbers[corpus.ids.astype(int) - 1].tolist())

    parts = [
        (data.tuning.take(mask), data.tuning.take(data.folds == fold)) for fold, mask in enumerate(data.train_masks)
    ]
    if key != "fold":
        parts.append((data.tuning, data.dataset.test))
    for trained, scored in parts:
        assert trained.picked.any()
        assert scored.is_random.all()
        assert values(trained).isdisjoint(values(scored))
        assert key != "date" or max(values(trained)) < min(values(scored))


def test_a_test_file_loses_its_picked_rows():
    with pytest.warns(UserWarning, match=r"A model picked 50 row\(s\) of `test`"):
        assert len(data_of(RANDOM, test=ROWS).dataset.test) == 100


def test_only_a_batchs_empty_rows_are_skipped():
    rows = ROWS.assign(label=ROWS.label.mask(ROWS.index >= 140))
    with pytest.warns(UserWarning, match=r"skipped 10 suggested row\(s\) with no label yet"):
        assert len(data_of(rows).tuning) == 140
    with pytest.warns(UserWarning, match=r"skipped 10 .* write \[\]"):
        sets = data_of(rows.assign(label=rows.label.replace("no", "[]")), multilabel=True).tuning.targets["label"]
    assert set(sets) == {(), ("yes",)}
    with pytest.raises(ValueError, match="is not a label"):
        data_of(rows.assign(picked_by=None))


def test_a_misspelt_cell_is_refused_and_a_users_own_column_ignored():
    with pytest.raises(ValueError, match="'modle' is not `model` or `random`"):
        data_of(ROWS.assign(picked_by=ROWS.picked_by.fillna("modle")))
    assert data_of(ROWS.assign(picked_by="Ann")).tuning.picked is None
    tidied = ROWS.assign(picked_by=ROWS.picked_by.str.title()).rename(columns={"picked_by": "Picked By"})
    assert data_of(tidied).tuning.picked.sum() == 50


def test_with_no_random_rows_nothing_is_tested_or_promised():
    with pytest.warns(UserWarning, match="no test score|the folds score picked rows too") as warned:
        data = data_of(PICKED, holdout=0.2)
    assert len(warned) == 2
    assert data.dataset.test is None
    assert len(data.validated) == 50
    with pytest.raises(ValueError, match="`require` can only be met on random rows"):
        data_of(PICKED, keys={"require": {"recall": 0.5}})


def test_a_class_that_only_picked_rows_have_is_rarely_predicted():
    random = topics({"no": 100}, signal=0.1)
    picked = topics({"no": 30, "yes": 10}, seed=1, signal=0.1).assign(picked_by="model")
    with pytest.warns(UserWarning, match="A model picked every training row of 'yes'"):
        blend_of(pd.concat([random, picked]), ["label"])
    new = topics({"no": 500}, seed=2, signal=0.1)
    assert (gramtune.load("storage/demo/blend/model.gramtune").predict(new.text).predicted_label == "yes").mean() < 0.06


@pytest.mark.slow
def test_screened_rows_bias_neither_the_probabilities_nor_a_recall():
    """The picked rows are mostly positive and easy, as after `--find`."""
    random = topics({"no": 540, "yes": 60}, signal=0.15)
    picked = topics({"no": 20, "yes": 300}, seed=1, signal=0.6)
    new = topics({"no": 4500, "yes": 500}, seed=2, signal=0.15)
    shares = {}
    recalls = {}
    for picked_by in ("model", "random"):
        train = pd.concat([random, picked.assign(picked_by=picked_by)])
        blend_of(train, ["label"], name=picked_by, folds=5, require={"recall": 0.7})
        predictions = gramtune.load(f"storage/{picked_by}/blend/model.gramtune").predict(new.text, probabilities=True)
        shares[picked_by] = predictions.probability_label_yes.mean()
        recalls[picked_by] = (predictions.predicted_label[new.label == "yes"] == "yes").mean()
    assert abs(shares["model"] - 0.1) < 0.015
    assert recalls["random"] < 0.7 < recalls["model"]


@pytest.mark.slow
def test_the_loop_is_accepted_and_its_rounds_are_reported(command):
    pool = topics({"a": 600, "b": 300, "c": 100}, signal=0.2)
    study = {"name": "demo", "variants": ["svm"], "blend": True, "trials": 2, "space": FEATURES}
    study["data"] = {"text": "text", "targets": ["label"], "holdout": 0.2}
    train = pool[:100]
    summaries = [gramtune.run(study, train=train, workers=1)["blend"]]
    for _ in range(2):
        train = pd.concat([train, gramtune.suggest(study, pool, 100, train=train).assign(label=pool.label)])
        summaries.append(gramtune.refit(study, train=train, workers=1)["blend"])

    refit = gramtune.refit(study, train=train, workers=1)["blend"]["refit"]  # A repeated refit adds no round.
    assert [(entry["labels"], entry["test_rows"]) for entry in refit["rounds"]] == [(100, 20), (200, 24), (300, 28)]
    scores = [summary["scores"]["test"]["label"]["macro-f1"] for summary in summaries]
    assert [entry["scores"]["label"] for entry in refit["rounds"]] == scores
    assert "No text or label has changed" in refit["changes"]
    assert "compared again" in refit["changes"]
    assert "new search" not in refit["advice"]
    page = Path("storage/demo/report.html").read_text()
    assert "The test score after each refit" in page
    assert "model had picked 160 of the training rows" in page

    train.to_csv("labelled.csv", index=False)
    assert "picked 160 row(s)" in command("evaluate", "storage/demo/blend/model.gramtune", "labelled.csv").err
