"""One label in several spellings is one class, in every split and command."""

import json
from pathlib import Path
from unittest import mock

import optuna
import pytest

from gramtune.data.dataset import read_dataset
from gramtune.study.datasets import DatasetReader
from gramtune.studyfile.schema import Data
from tests.support import SQLITE, summary, table, write_study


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


def test_a_study_that_the_release_started_keeps_its_classes_and_rows(command):
    train = graded(60, 0, lambda row, n: f"{n}.0" if row % 2 else str(n))
    train = train.astype(object)
    train.loc[30] = train.columns
    write_study("svm", {"targets": ["kind"], "holdout": 0.2}, train.astype(str), False, trials=1)
    with mock.patch.object(DatasetReader, "_was_started_verbatim", return_value=True):
        command("worker", "study.toml")
    with optuna.storages.RDBStorage(SQLITE).engine.begin() as connection:
        connection.exec_driver_sql("DELETE FROM study_user_attributes WHERE key = 'reader'")

    assert "An earlier gramtune started" in command("run", "study.toml", "--trials", 2).err
    assert summary("svm")["finished"] == 2
    assert "kind: 7 classes" in command("check", "study.toml").out
    assert "kind: 3 classes" in command("check", "study.toml", "--name", "new").out
