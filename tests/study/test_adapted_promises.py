"""Scores and promises under `adapt`, `date` and `group` together."""

import numpy as np
import pandas as pd
import pytest

import gramtune
from tests.support import FEATURES, blend_of, topics

pytestmark = pytest.mark.usefixtures("light_runs")
SPACE = FEATURES | {"char_ngrams": 0, "word_ngrams": 1}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
@pytest.mark.parametrize("adapt", ["iterative", True])
def test_the_adapted_model_keeps_its_promise_on_the_texts_it_adapted_to_and_on_others(adapt, seed):
    train = topics({"a": 150, "b": 150}, seed, signal=0.12)
    test = topics({"a": 500, "b": 500}, seed + 10, signal=0.12)
    later = topics({"a": 1, "b": 1000}, seed + 20, signal=0.12)
    study = {"name": "demo", "variants": ["svm"], "trials": 1, "folds": 3, "space": SPACE, "blend": adapt is not True}
    study |= {"adapt": adapt, "require": {"recall": 0.85}, "data": {"text": "text", "targets": ["label"]}}
    name = "svm" if adapt is True else "blend"
    outcomes = gramtune.run(study, workers=1, train=train, test=test)[name]["require"]
    assert outcomes["test"][0]["verdict"] != "fails"  # One study in ten may fall a little short.
    assert outcomes["test"][0]["share"] < 0.95
    assert (
        gramtune.load(f"storage/demo/{name}/model.gramtune").predict(later.text).predicted_label == "b"
    ).mean() > 0.85


def test_adapting_to_texts_without_weights_keeps_the_training_weights():
    rows = topics({"a": 40, "b": 40})
    study = {"name": "demo", "variants": ["svm"], "trials": 1, "folds": 2, "space": SPACE, "adapt": True}
    study["data"] = {"text": "text", "targets": ["label"], "weight": "w"}
    train = rows.assign(w=np.where(rows.label == "a", 1, 0))
    summary = gramtune.run(study, workers=1, train=train, test=topics({"a": 20, "b": 20}, 1))["svm"]
    assert summary["classes"]["test-unadapted"]["label"]["b"]["recall"] == 0


def test_test_unseen_leaves_out_the_groups_that_were_trained_on():
    rows = topics({"a": 60, "b": 60}).assign(day=pd.date_range("2024-01-01", periods=120).astype(str))
    rows["customer"] = (rows.index + 4) // 10  # The customer of rows 86 to 95 is on both sides of the holdout.
    summary = blend_of(rows, ["label"], data={"date": "day", "group": "customer", "holdout": 0.25})
    sizes = {
        split: sum(row["support"] for row in table["label"].values()) for split, table in summary["classes"].items()
    }
    assert sizes == {"test": 30, "test-unseen": 24}
