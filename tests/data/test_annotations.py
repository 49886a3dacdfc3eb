"""The exports of annotation tools: quotes, comments, several annotators, and rows that nobody has annotated."""

import json
import tomllib
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from gramtune.runtime.errors import InputError
from gramtune.studyfile.schema import Data
from tests.doccano import write_doccano, write_doccano_zip
from tests.support import read_dataset, topics


def read(file, **keys):
    data = Data(train=file, text="text", targets="label", multilabel=True, **keys)
    corpus = read_dataset(data, Path(), {}, numeric=False).train
    return list(zip(corpus.texts, map(list, corpus.targets["label"]), strict=True))


@pytest.mark.parametrize("text", ["plain", "one, two", 'he said "no"', '"quoted"', 'two\n\n"lines"'])
@pytest.mark.parametrize("labels", [[], ["a"], ["a", "b"]], ids=str)
def test_doccanos_fasttext_lines_lose_their_quotes_and_comments(text, labels):
    rows = [(text, labels), ("with a comment", ["b"]), ("last", ["a"])]
    for size in (1, 3):
        write_doccano("all.txt", rows[:size])
        assert read("all.txt", format="fasttext", whitespace="keep") == rows[:size]


def test_quotes_in_a_plain_fasttext_file_belong_to_the_texts():
    Path("a.txt").write_text('" one __label__a\ntwo " __label__b\n"three" __label__a\n')
    assert read("a.txt", format="fasttext") == [('" one', ["a"]), ('two "', ["b"]), ('"three"', ["a"])]


def test_a_fasttext_label_with_a_space_is_pointed_out(warned):
    write_doccano("all.txt", [(f"{row} words", ["very good" if row % 2 else "bad"]) for row in range(24)])
    read("all.txt", format="fasttext")
    assert "the same word, as in 'very good'. A fastText label" in warned()


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "txt"])
def test_a_text_gets_the_labels_of_most_of_its_annotators(suffix, warned):
    texts = ["agreed", "only, one", "outvoted", "tied", "partly", "unread", "agreed"]
    answers = {
        "ann": ["a", "", "a", "a", "ab", "", "b"],
        "bob": ["a", "ab", "b", "b", "a", "", ""],
        "eve": ["", "", "b", "", "", "", ""],
    }
    members = {member: list(zip(texts, map(list, labels), strict=True)) for member, labels in answers.items()}
    write_doccano_zip("team.zip", suffix, members)
    keys = {"format": "fasttext"} if suffix == "txt" else {"label_separator": "#"}
    assert read("team.zip", **keys) == list(zip(texts, map(list, ["a", "ab", "b", "", "a", "", "b"]), strict=True))
    assert "3 annotators, who disagree on 3 texts" in warned()


@pytest.mark.parametrize("suffix", ["jsonl", "json"])
def test_a_member_who_approved_nothing_has_an_empty_file(suffix):
    write_doccano_zip("team.zip", suffix, {"admin": [], "ann": [("one", ["a"])], "bob": [("one", ["a"])]})
    assert read("team.zip") == [("one", ["a"])]


def test_a_training_and_a_test_set_are_not_joined():
    with zipfile.ZipFile("both.zip", "w") as archive:
        archive.writestr("train.csv", "id,text,label\n1,one,a\n")
        archive.writestr("test.csv", "id,text,label\n1,two,b\n")
    with pytest.raises(InputError, match=r"holds 2 files.*Unpack it"):
        read("both.zip")


def export(is_empty):
    frame = topics(dict.fromkeys(["a", "b"], 45), signal=0.8)
    labels = [[label, "urgent"][: 1 + row % 2] for row, label in enumerate(frame.label)]
    frame["label"] = [[] if is_empty(row) else of_row for row, of_row in enumerate(labels)]
    frame.to_json("all.jsonl", orient="records", lines=True)


def init(command, *flags):
    printed = command("init", "all.jsonl", "--text", "text", "--target", "label", *flags).out
    return printed, tomllib.loads(Path("study.toml").read_text())["data"].get("missing")


@pytest.mark.usefixtures("light_runs")
def test_rows_after_the_last_annotated_one_are_neither_learnt_nor_scored(command):
    export(lambda row: row >= 60)
    printed, missing = init(command)
    assert "30 of 90 rows have no label" in printed
    assert missing == "drop-empty"
    command("run", "study.toml", "--trials", 1, "--workers", 1)
    evaluated = command("evaluate", "storage/all/blend/model.gramtune", "all.jsonl", "--json")
    assert "dropped 30 rows" in evaluated.err
    assert json.loads(evaluated.out)


@pytest.mark.parametrize(
    ("is_empty", "flags"), [(lambda row: row % 3 == 2, []), (lambda row: row >= 60, ["--missing", "error"])]
)
def test_other_empty_lists_stay_and_are_counted(command, is_empty, flags):
    export(is_empty)
    printed, missing = init(command, *flags)
    assert "30 of 90 rows have no label, and are learnt as" in printed
    assert missing in (None, "error")


def test_with_one_label_the_empty_lists_are_the_other_class(command):
    frame = topics({"spam": 20, "ham": 20})
    write_doccano("all.jsonl", [(text, {label} - {"ham"}) for text, label in frame.to_numpy()])
    assert init(command)[1] is None


def test_an_annotation_of_label_studio_may_choose_no_label(command):
    export(lambda row: row % 3 == 2)
    frame = pd.read_json("all.jsonl", lines=True).assign(annotation_id=range(90), annotator=1, lead_time=2.5)
    frame.to_json("all.jsonl", orient="records", lines=True)
    assert init(command)[1] is None
