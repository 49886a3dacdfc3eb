"""From a spreadsheet to predictions: init, check, predict, evaluate and explain."""

import io
import json
import shlex
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

import gramtune
from gramtune.data import batches
from tests.support import ROOT, read_tsv, summary, table, write_study

SVM, RIDGE = (ROOT / "tests/fixtures/v1" / f"{name}.gramtune" for name in ("svm", "ridge"))


def test_the_three_commands(command):
    frame = table(100).rename(columns={"text": "body", "kind": "team"})
    frame.to_excel("My tickets.xlsx", index=False)
    said = command("init", "My tickets.xlsx", "--text", "body", "--target", "team").out
    assert "classification" in said
    written = tomllib.loads(Path("study.toml").read_text())
    assert written["blend"]
    assert not {"trials", "metric", "ensemble", "whitespace"} & {*written, *written["data"]}
    _, *next_step = shlex.split(said.splitlines()[-1])
    *_, last_line = command(*next_step, "--trials", 2).out.splitlines()
    assert last_line == "The model to use: storage/My-tickets/blend/model.gramtune"
    assert len(read_tsv("storage/My-tickets/blend/predictions.tsv")) == 20
    assert summary("blend", "My-tickets")["scores"]["test"]["team"]["accuracy"]["low"] > 1 / 3
    Path("storage/My-tickets/blend/model.gramtune").rename("alone.gramtune")

    frame[:5].to_csv("new.csv")
    printed = command("predict", "alone.gramtune", "new.csv", "--keep", "team", "level").out
    predicted = read_tsv(io.StringIO(printed))
    assert list(predicted) == ["id", "predicted_team", "score_team", "team", "level"]
    assert (predicted.predicted_team == predicted.team).mean() > 0.7
    assert "never overwrites" in command("init", "new.csv", "--text", "body", "--target", "x", status=2).err


@pytest.mark.parametrize(
    ("flags", "variant"),
    [
        ("--target x", "ridge"),
        ("--target part", "svm"),
        ("--target part --variant ridge", "ridge"),
        ("--target x y", "ridge-factored"),
        ("--target x y --combine sum", "ridge"),
        ("--target kind level", "svm-independent"),
        ("--target found --selected selected --selected-share 0.1", "word-logistic"),
    ],
)
@pytest.mark.slow
def test_init_chooses_a_variant(command, flags, variant):
    table().to_csv("a.csv")
    assert f"`{variant}`" in command("init", "a.csv", "--text", "text", *flags.split(), "-o", "sub/s.toml").out
    assert tomllib.loads(Path("sub/s.toml").read_text())["variants"][0] == variant
    assert "forecast" in command("check", "sub/s.toml").out


@pytest.mark.usefixtures("light_runs")
def test_check_and_run_give_the_same_warnings(command):
    train = table().assign(id=np.arange(80) // 2, user_id=np.arange(80) % 9, y=lambda frame: frame.y * 100)
    train.loc[0, "text"] = ""
    train.loc[1, "text"] = train.text[2]
    checked = command("check", write_study(data={"id": "id"}, train=train, test=train[5:9].assign(id=list("abcd"))))
    assert "80 rows, 80 documents in 79 groups" in checked.out
    assert "1 empty, 1 duplicates" in checked.out
    assert "copies of a text in another fold" not in checked.err
    for concern in (
        "1 of 80 texts are empty",
        "repeated ids",
        "4 of the 4 test",
        "'user_id'",
        "different scales",
    ):
        assert concern in checked.err
    warnings = {line for line in checked.err.splitlines() if not line.startswith("Timing")}  # A slow step says so.
    assert warnings <= set(command("run", "study.toml", "--trials", 1).err.splitlines())

    train = table().assign(part=["test", "train"] * 40, kind=["a", "A", "b", "b"] * 20)
    checked = command("check", write_study("svm", {"fold": "part"}, train))
    assert "b (40)" in checked.out
    assert all(concern in checked.err for concern in ("differ only in case", "name the column as `split`"))


def test_plain_text_and_standard_input(command, monkeypatch):
    texts = ["ban, Den", "", '"fila\tMert']
    expected = gramtune.load(RIDGE).predict(texts).to_csv(sep="\t", index=False)
    Path("new.txt").write_text("\n".join(texts) + "\n", encoding="utf-8-sig", newline="\r\n")
    assert command("predict", RIDGE, "new.txt").out == expected
    for content in ("\n".join(texts), pd.DataFrame({"n": range(3), "text": texts}).to_csv(index=False)):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
        assert command("predict", RIDGE, "-").out == expected


def test_ranks_span_the_batches(command, monkeypatch):
    table(30).to_csv("new.csv")
    whole = command("predict", RIDGE, "new.csv", "--keep", "kind").out
    monkeypatch.setattr(batches, "BATCH_DOCUMENTS", 7)
    assert command("predict", RIDGE, "new.csv", "--keep", "kind").out == whole


@pytest.mark.parametrize("model", [SVM, RIDGE], ids=["svm", "ridge"])
def test_output_formats(command, model):
    frame = pd.DataFrame({"key": ["007", "=1+1"], "note": ["ban", "@SUM(A1)"]})
    frame.to_parquet("new.parquet")
    readers = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": pd.read_excel}
    readers["jsonl"] = lambda path: pd.read_json(path, lines=True)
    expected = gramtune.load(model).predict(frame.note).assign(id=frame.key, note=frame.note)
    for suffix, read in readers.items():
        command("predict", model, "new.parquet", "--text", "note", "--id", "key", "--keep", "note", "-o", f"o.{suffix}")
        pd.testing.assert_frame_equal(read(f"o.{suffix}"), expected)
    assert load_workbook("o.xlsx").active["A3"].data_type == "s"


def test_a_failed_prediction_loses_nothing(command):
    Path("new.csv").write_text("text,n\na,1\nb,2,3\n")
    Path("out.csv").write_text("earlier")
    assert "line 3" in command("predict", SVM, "new.csv", "-o", "out.csv", status=2).err
    assert "overwrite" in command("predict", SVM, "new.csv", "-o", "new.csv", status=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["new.csv", "out.csv"]
    assert Path("out.csv").read_text() == "earlier"


@pytest.mark.parametrize("variant", ["ridge", "word-svm"])
@pytest.mark.usefixtures("light_runs")
def test_evaluate_repeats_the_runs_test_scores(command, variant):
    returned = gramtune.run(write_study(variant, test=False, trials=2), test=table(30, seed=1))
    table(30, seed=1).to_json("test.jsonl", orient="records", lines=True)
    printed = command("evaluate", f"storage/demo/{variant}/model.gramtune", "test.jsonl", "--json").out
    assert json.loads(printed) == summary(variant)["scores"]["test"] == returned[variant]["scores"]["test"]


def test_explain_makes_spaces_visible(command):
    printed = command("explain", SVM, table(48, words=4).text[0], "--top", 50).out
    assert all(part in printed for part in ("predicted_kind", "intercept", "␣"))
