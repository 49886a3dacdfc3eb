"""One label in several spellings is one class, in every split and command."""

import json
from pathlib import Path

import optuna
import pytest

from gramtune.studyfile.schema import Data
from tests.support import SQLITE, read_dataset, summary, table, write_study


def labels_read(keys=(), **splits):
    for split, labels in splits.items():
        Path(f"{split}.tsv").write_text("text\tlabel\n" + "".join(f"a\t{label}\n" for label in labels.split()))
    data = Data(text="text", targets=["label"], **{split: f"{split}.tsv" for split in splits}, **dict(keys))
    return [list(corpus.targets["label"]) for corpus in read_dataset(data, Path(), {}, numeric=False).splits.values()]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("1.0 1 -0.0 0 1,0 10", "1 1 -0.0 -0.0 1,0 10"),
        ("true True TRUE false", "TRUE TRUE TRUE false"),
        ("1.0 2.0", "1.0 2.0"),
        ("01 1 01.0 NA na 1.1 1.10 1,000", "01 1 01.0 NA na 1.1 1.10 1,000"),
    ],
)
def test_within_a_file(written, read):
    assert labels_read(train=written) == [read.split()]


def test_across_splits_the_test_set_never_decides():
    assert labels_read(train="1.0 True", dev="2 True", test="1 2.0 TRUE") == [
        ["1.0", "True"],
        ["2", "True"],
        ["1.0", "2", "True"],
    ]
    assert labels_read({"multilabel": True}, train="1,2 1.0,1", test="2.0")[:2] == [[("1", "2"), ("1",)], [("2",)]]


def graded(size, seed, form):
    frame = table(size, seed)
    return frame.assign(kind=[form(number, int(kind[1:])) for number, kind in enumerate(frame.kind)])


def test_evaluate_takes_the_models_spellings(command):
    data = {"targets": ["kind"]}
    command("run", write_study("svm", data, graded(60, 0, lambda _, n: n), graded(30, 1, lambda _, n: n), trials=1))
    graded(30, 1, lambda _, n: float(n)).to_csv("floats.csv")
    scores = json.loads(command("evaluate", "storage/demo/svm/model.gramtune", "floats.csv", "--json").out)
    assert scores["kind"]["accuracy"] == summary("svm")["scores"]["test"]["kind"]["accuracy"]
    assert scores["kind"]["accuracy"]["value"] > 0.5


@pytest.mark.parametrize("flaw", ["none", "spellings", "header"])
def test_a_study_that_the_release_started_goes_on_only_if_it_read_the_same_rows(command, flaw):
    train = graded(60, 0, lambda row, n: f"{n}.0" if row % 2 and flaw == "spellings" else str(n)).astype(str)
    if flaw == "header":
        train.loc[30] = train.columns
    command("worker", write_study("svm", {"targets": ["kind"]}, train, False, trials=1))
    with optuna.storages.RDBStorage(SQLITE).engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM study_user_attributes WHERE key = 'reader'")

    if flaw == "none":
        command("worker", "study.toml")
    else:
        assert "Start again under another --name" in command("run", "study.toml", status=2).err
    assert json.loads(command("best", "study.toml", "--json").out)["studies"][0]["finished"] == 1
    assert "demo/svm" in command("list").out
    assert "kind: 3 classes" in command("check", "study.toml", "--name", "new").out
