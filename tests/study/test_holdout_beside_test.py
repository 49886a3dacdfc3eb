"""Beside a test set, the rows of `holdout` stay out of the search, but the model learns from them."""

import re

import pytest

import gramtune
from tests.support import FEATURES, read_tsv, summary, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
TRAIN = table(60)
TEST = table(20, seed=1)
KEYS = {"trials": 1, "folds": 2, "blend": True, "space": FEATURES, "train": TRAIN}


def study(holdout=0.3, test=TEST, **keys):
    return write_study("ridge", {"targets": ["x"], "holdout": holdout}, test=test, **KEYS | keys)


def predictions(path):
    return gramtune.load(f"storage/{path}").predict(TEST).predicted_x.tolist()


def test_the_trials_are_those_without_a_test_set_and_the_model_is_that_without_a_holdout(command):
    command("run", study(holdout=None, name="all"))
    expected = predictions("all/blend/model.gramtune")
    command("run", study(test=False), "--nested")
    held_out = summary("blend")
    assert predictions("demo/blend/model.gramtune") != pytest.approx(expected, abs=1e-3)

    command("run", study(), "--nested")
    assert summary("blend")["variants"]["ridge"]["cv"] == held_out["variants"]["ridge"]["cv"]
    assert summary("blend")["cv"]["nested"] == held_out["cv"]["nested"]
    assert summary("blend")["scores"] == summary("blend", "all")["scores"]
    assert predictions("demo/blend/model.gramtune") == expected

    command("export", "study.toml", "--max-ngrams", 100_000)
    assert predictions("demo/export.gramtune") == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("columns", [["text", "x"], ["text"]], ids=["labelled", "unlabelled"])
def test_the_model_of_another_test_set_learns_the_holdout_and_is_not_scored_on_it(command, columns):
    command("worker", study(test=False))
    TEST[columns].to_csv("other.csv")
    command("ensemble", "study.toml", "--test", "other.csv")
    assert len(read_tsv("storage/demo/blend/cv-predictions.tsv")) == 60
    assert "has also learnt the rows of `holdout`" in command("compare", "study.toml", status=2).err


def test_the_warnings_cover_the_held_out_rows(command):
    for row in range(3):
        train = TRAIN.assign(x=TRAIN.x.mask(TRAIN.index == row, 9999))
        said = command("check", study(0.7, test=TRAIN[10:40], train=train)).err
        assert f"far outside that in train.csv, line {row + 2} " in said
        assert re.findall(r"(\d+) of the 30 test texts are also training texts", said) == ["30"]
