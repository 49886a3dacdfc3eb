"""A refit replaces the model unless the new one is clearly worse, and loses nothing either way."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramtune
from tests.support import FEATURES, summary, topics, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
FOLDER = Path("storage/demo/blend")
ROWS = topics({"a": 100, "b": 100, "c": 100}, signal=0.4)
TEST = topics({"a": 50, "b": 50, "c": 50}, seed=1, signal=0.4)
SCORED_ON = {"holdout": ({"holdout": 0.25}, False), "test file": ({}, TEST), "folds": ({}, False)}


def start(scored_on="holdout", rows=ROWS, variant="svm", blend=True):
    data, test = SCORED_ON[scored_on]
    keys = {"targets": ["label"], "combine": None} | data
    gramtune.run(write_study(variant, keys, rows, test, blend=blend, trials=1, space=FEATURES), workers=1)


def refit(rows, **arguments):
    rows.to_csv("train.csv", index=False)
    return gramtune.refit("study.toml", workers=1, **arguments)


def outputs():
    return {path: path.read_bytes() for path in Path("storage/demo").rglob("*") if path.is_file()}


def with_sorted_labels(rows, count=None):
    labels = rows.label.to_numpy().copy()
    labels[:count] = np.sort(labels[:count])
    return rows.assign(label=labels)


@pytest.mark.slow
def test_a_new_requirement_is_no_loss_of_skill():
    rows = topics({"no": 700, "yes": 300}, signal=0.06)
    study = {"name": "demo", "variants": ["svm"], "blend": True, "trials": 1, "space": FEATURES}
    study["data"] = {"text": "text", "targets": ["label"]}
    before = gramtune.run(study, train=rows[:990], workers=1)["blend"]
    after = gramtune.refit(study | {"require": {"recall": 0.985}}, train=rows, workers=1)["blend"]
    assert after["cv"]["best"] < 0.45 < 0.6 < before["cv"]["best"]


@pytest.mark.slow
@pytest.mark.parametrize("scored_on", SCORED_ON)
def test_a_refit_on_damaged_labels_is_refused_and_changes_no_file(command, scored_on):
    start(scored_on)
    before = outputs()
    for damaged in (with_sorted_labels(ROWS, 180), with_sorted_labels(ROWS).replace({"a": "renamed"})):
        with pytest.raises(ValueError, match="clearly worse"):
            refit(damaged)
    message = command("refit", "study.toml", status=2).err
    assert "sorted or shifted" in message
    assert "refit study.toml --force" in message
    assert outputs() == before

    command("refit", "study.toml", "--force")
    assert (FOLDER / "previous.gramtune").read_bytes() == before[FOLDER / "model.gramtune"]
    assert (FOLDER / "model.gramtune").read_bytes() != before[FOLDER / "model.gramtune"]


def test_numbers_in_other_units_are_taken_but_sorted_numbers_are_not():
    rows = ROWS.assign(label=ROWS.label.map({"a": 0.5, "b": 1.5, "c": 2.5}))
    start(rows=rows, variant="ridge")
    rescaled = rows.assign(label=100 * rows.label)
    refit(rescaled)
    with pytest.raises(ValueError, match="clearly worse"):
        refit(with_sorted_labels(rescaled))
    assert refit(with_sorted_labels(rescaled), force=True)["blend"]["refit"]


def test_a_file_that_was_cut_short_is_named_as_the_cause():
    start("test file")
    with pytest.raises(ValueError, match="has lost 291 rows"):
        refit(ROWS[:9])


@pytest.mark.slow
@pytest.mark.parametrize("scored_on", SCORED_ON)
def test_ordinary_changes_are_not_refused(scored_on):
    start(scored_on, with_sorted_labels(ROWS, 60))
    harder = pd.concat([ROWS, topics({"a": 60, "b": 60, "c": 60}, seed=2, signal=0.1)])
    more_classes = pd.concat([harder, topics({"a": 1, "b": 1, "c": 1, "d": 60, "e": 60}, seed=3, signal=0.15)])
    renamed = more_classes.replace({"a": "z"})
    for rows in (ROWS, harder, more_classes, renamed, renamed.replace({"b": "c", "d": "c", "e": "c"})):
        model = (FOLDER / "model.gramtune").read_bytes()
        refit(rows)
        assert (FOLDER / "previous.gramtune").read_bytes() == model
    refit(rows)
    assert (FOLDER / "previous.gramtune").read_bytes() == model


def test_the_previous_exact_model_needs_no_other_file():
    start(blend=False)
    expected = gramtune.load("storage/demo/svm/model.gramtune").predict(TEST.text)
    refit(pd.concat([ROWS, TEST]))
    pd.testing.assert_frame_equal(gramtune.load("storage/demo/svm/previous.gramtune").predict(TEST.text), expected)


@pytest.mark.slow
def test_a_result_of_the_old_rows_is_outdated_until_it_is_written_again(command):
    start()
    marker = Path("storage/demo/svm/outdated.txt")
    command("ensemble", "study.toml", "--variant", "svm")
    command("refit", "study.toml")
    assert not marker.exists()
    ROWS[5:].to_csv("train.csv", index=False)
    assert "are outdated" in command("refit", "study.toml").err
    assert marker.exists()
    command("ensemble", "study.toml", "--variant", "svm")
    assert "outdated" not in command("report", "study.toml").err
    assert summary("svm")["fingerprint"] == summary("blend")["fingerprint"]


@pytest.mark.slow
def test_a_tiny_loss_is_no_reason_to_keep_a_model_that_has_next_to_no_lead(command):
    train = ROWS.assign(label=np.resize([-1.1, 1.1, -0.9, 0.9], 300))
    test = topics({"a": 2000}, seed=1).assign(label=np.resize([-1.1, 1.1, -0.9, 0.9], 2000))
    space = FEATURES | {"alpha": 1000}
    command("run", write_study("ridge", {"targets": ["label"], "combine": None}, train, test, trials=1, space=space))
    with pytest.raises(ValueError, match="clearly worse"):
        refit(train.assign(label=train.label + 0.5))
    refit(train.assign(label=train.label + 0.15))
    (score,) = summary("ridge")["refit"]["scores"]
    assert 0 < score["difference"]["low"] < score["difference"]["value"] < 0.02


@pytest.mark.parametrize("damage", ["shifted", "cut short"])
def test_damage_is_refused_where_the_scores_are_too_noisy_for_intervals(damage):
    rows = topics({"a": 50, "b": 50, "c": 50}, signal=0.15)
    start(rows=rows)
    damaged = rows.assign(label=np.roll(rows.label, 1)) if damage == "shifted" else rows[:45]
    with pytest.raises(ValueError, match="clearly worse"):
        refit(damaged)


def test_the_previous_model_is_not_scored_on_renamed_classes(command):
    start()
    ROWS.replace({"a": "z"}).to_csv("train.csv", index=False)
    output = command("refit", "study.toml").out
    assert "New classes" in output
    assert "the previous model, on" not in output
