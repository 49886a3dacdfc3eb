"""Input that is taken in a way that the user may not expect is never taken silently."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramtune
from tests.support import ROOT, table, write_study

SVM = ROOT / "tests/fixtures/v1/svm.gramtune"


def test_a_table_that_is_read_as_plain_text(command):
    Path("new.txt").write_text("id,message\n1,one\n2,two\n")
    assert "read as plain text" in command("predict", SVM, "new.txt").err
    assert "plain text" not in command("predict", SVM, "new.txt", "--format", "text").err
    assert len(command("predict", SVM, "new.txt", "--text", "message").out.splitlines()) == 3


def test_blank_lines_inside_a_single_column(command):
    Path("new.csv").write_text("text\none\n\ntwo\n")
    assert "blank lines are skipped" in command("predict", SVM, "new.csv").err
    Path("new.csv").write_text('text\none\n""\ntwo\n\n')
    outcome = command("predict", SVM, "new.csv")
    assert len(outcome.out.splitlines()) == 4
    assert "blank" not in outcome.err


def test_labels_that_training_never_saw(command):
    study = write_study("svm", test=table(30, seed=1).replace({"k000": "K000"}))
    for outcome in (command("check", study), command("evaluate", SVM, "test.csv")):
        assert "10 of the 30 test labels of 'kind' never occur in training" in outcome.err


def test_a_holdout_beside_a_test_file(command):
    checked = command("check", write_study(data={"holdout": 0.25}))
    assert "train: 60 rows" in checked.out
    assert "`holdout`" not in checked.err


def test_selection_that_a_variant_ignores(command):
    study = write_study("svm", {"selected": "selected", "selected_share": 0.2})
    assert "scores of `svm` are not bias-adjusted" in command("check", study).err


def test_a_parameter_of_another_variant(command):
    assert "It belongs to 'ridge'" in command("check", write_study("svm", space={"alpha": 1}), status=2).err


def test_zero_padded_codes_are_classes(command):
    table(90).assign(code=[f"{row % 15 + 1:02}" for row in range(90)]).to_csv("codes.csv", index=False)
    assert "classification" in command("init", "codes.csv", "--text", "text", "--target", "code").out


@pytest.mark.parametrize("texts", [{"text": ["a", "b"]}, [{"text": "a"}], np.array([["a"], ["b"]]), [b"a"], b"a"])
def test_predict_refuses_what_is_not_text(texts):
    with pytest.raises(gramtune.GramtuneError, match="flat sequence of strings"):
        gramtune.load(SVM).predict(texts)


def test_frames_may_hold_arrays_but_must_be_frames():
    model = gramtune.load(SVM)
    frame = table(3)
    pd.testing.assert_frame_equal(model.predict(frame.assign(embedding=[np.ones(4)] * 3)), model.predict(frame))
    with pytest.raises(gramtune.GramtuneError, match="give a table of pandas"):
        gramtune.run(write_study(), train=frame.to_dict())
