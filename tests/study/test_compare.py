"""`gramtune compare`."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score, log_loss
from sklearn.svm import LinearSVC

import gramtune
from gramtune.metrics.bootstrap import bootstrap
from tests.support import read_tsv, summary, table, ten_line_script, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
TRAIN = table(60, words=3)
TEST = table(50, seed=1, words=3).assign(id=lambda frame: "t" + frame.index.astype(str))
PLAIN = ten_line_script(LinearSVC(random_state=0)).fit(TRAIN.text, TRAIN.kind).predict(TEST.text)


@pytest.fixture(scope="module")
def _seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    study = write_study("svm", {"targets": ["kind"], "id": "id"}, TRAIN.assign(id=range(60)), TEST, folder, trials=1)
    for seed, name in enumerate(["demo", "s1", "s2"]):
        out = folder / "storage"
        gramtune.run(
            study, workers=1, seed=seed, name=name, sampler="random", out=out, storage=f"sqlite:///{out}/studies.db"
        )
    (folder / "plain.txt").write_text("\n".join(PLAIN))
    return folder


@pytest.fixture
def compare(_seeds, command):
    shutil.copytree(_seeds, ".", dirs_exist_ok=True)
    return lambda *entries: json.loads(command("compare", *entries, "--format", "json").out)["entries"]


def test_every_cell_of_the_latex_table(compare, command):
    predictions = [read_tsv(f"storage/{name}/svm/predictions.tsv").predicted_kind for name in ("demo", "s1", "s2")]
    (repeats,) = bootstrap(np.arange(50), np.zeros(50), 1000)

    def macro_f1(predicted):
        sides = [(np.array(TEST.kind == label), np.array(predicted == label)) for label in np.unique(TEST.kind)]
        resampled = np.mean([2 * (gold & ours) @ repeats / ((1 * gold + ours) @ repeats) for gold, ours in sides], 0)
        return np.append(f1_score(TEST.kind, predicted, average="macro"), resampled)

    def cells(values, sign=""):
        low, high = np.percentile(values[1:], [2.5, 97.5])
        return [f"${values[0]:{sign}.3f}$", f"$[{low:{sign}.3f}, {high:{sign}.3f}]$"]

    scores = [macro_f1(predicted) for predicted in (*predictions, PLAIN)]
    expected = [["demo/svm", *cells(scores[0]), "", ""]]
    for name, values in zip(["s1/svm", "s2/svm", "plain.txt"], scores[1:], strict=True):
        expected.append([name, *cells(values), *cells(values - scores[0], "+")])
    seeds = [values[0] for values in scores[:3]]
    assert len(set(seeds)) > 1
    expected.append(["mean of 3 seeds", rf"${np.mean(seeds):.3f} \pm {np.std(seeds, ddof=1):.3f}$", "", "", ""])

    printed = command("compare", "study.toml", "s1", "storage/s2/svm", "plain.txt", "--format", "latex").out
    rows = [[cell.strip() for cell in line[:-2].split("&")] for line in printed.splitlines() if line.endswith("\\\\")]
    assert rows == [["entry", "macro-f1", r"95\% interval", "difference", r"95\% interval"], *expected]


def test_the_bootstrap_is_the_reports(compare):
    ours, plain = compare("demo", "plain.txt")
    (untuned,) = [baseline for baseline in summary("svm")["baselines"] if baseline["kind"] == "untuned"]
    assert (ours["score"], plain["score"]) == (untuned["result"], untuned["score"])
    assert -plain["difference"]["low"] == pytest.approx(untuned["difference"]["high"])


def test_every_kind_of_entry_gives_the_same_score(compare):
    shutil.copy("storage/demo/svm/model.gramtune", "copy.gramtune")
    shutil.copy("storage/demo/svm/training-data.zip", ".")
    ours = read_tsv("storage/demo/svm/predictions.tsv")
    ours.assign(kind=TEST.kind).rename(columns={"predicted_kind": "pred"})[::-1].to_csv("shuffled.csv")
    ours[["predicted_kind"]].rename(columns=lambda _: "guess").to_json("lines.jsonl", orient="records", lines=True)
    files = ["storage/demo/svm/predictions.tsv", "shuffled.csv", "lines.jsonl"]
    rows = compare(*files, "study.toml:svm", "copy.gramtune", "storage/demo/svm/model.gramtune")
    rows += compare("copy.gramtune", "demo", "shuffled.csv", "--test", "test.csv")
    assert [row["score"] for row in rows] == [summary("svm")["scores"]["test"]["kind"]["macro-f1"]] * 9


def test_a_metric_of_probabilities(compare, command):
    command("predict", "storage/s1/svm/model.gramtune", "test.csv", "--probabilities", "-o", "s1.csv")
    stored, file = compare("s1", "s1.csv", "--metric", "log-loss")
    probabilities = gramtune.load("storage/s1/svm/model.gramtune").predict_proba(TEST.text)
    assert stored["score"]["value"] == file["score"]["value"] == pytest.approx(log_loss(TEST.kind, probabilities))
    assert "needs a column" in command("compare", "s1", "plain.txt", "--metric", "log-loss", status=2).err


def test_other_rows_are_refused_and_named(compare, command):
    def refusal(*entries):
        return command("compare", "demo", *entries, status=2).err

    Path("short.txt").write_text("k000\n" * 49)
    assert "short.txt has 49 predictions, but the test set has 50 rows" in refusal("short.txt")
    Path("codes.txt").write_text("0\n" * 50)
    assert "codes.txt predicts '0', but the classes" in refusal("codes.txt")
    TEST[["id", "kind"]].replace({"t7": "t77"}).to_csv("ids.csv", index=False)
    assert "it lacks the ids 't7'; the test set lacks the ids 't77'" in refusal("ids.csv")
    TEST.assign(text=TEST.text.mask(TEST.id == "t3", "other")).to_csv("test.csv")
    command("report", "study.toml", "--name", "s1", "--seed", 1)
    assert re.search("s1/svm was not scored on the same rows as demo/svm: 1 rows have other texts.*'t3'", refusal("s1"))


def test_names_stay_text(compare, command):
    def printed(name, format):
        return command("compare", "demo", f"{name}=plain.txt", "--format", format).out.splitlines()

    assert printed(r"[a]_b & 5% \x", "latex")[5].startswith(r"{[}a{]}\_b \& 5\% \textbackslash{}x & $")
    assert printed("*a* | <b>", "markdown")[3].startswith(r"| \*a\* \| \<b\> | ")
    assert next(csv.reader(printed("=1+1, b", "csv")[2:]))[0] == "'=1+1, b"


def test_numbers(finished_study, command):
    frame = table(30, seed=1)
    (frame.x + frame.y).to_csv("gold.txt", index=False, header=False)
    ours, gold = json.loads(command("compare", "demo", "gold.txt", "--format", "json").out)["entries"]
    assert ours["score"] == summary()["scores"]["test"]["sum"]["rmse"]
    assert gold["score"]["value"] == pytest.approx(0, abs=1e-12)


def test_a_file_is_never_scored_by_its_gold_column_or_in_the_wrong_order(compare, command):
    frame = TEST[["id", "kind"]].assign(system=PLAIN)
    frame.to_csv("gold.csv", index=False)
    assert "'kind' holds the gold values" in command("compare", "demo", "gold.csv", status=2).err
    frame[["system"]][::-1].to_csv("index.csv")
    assert "looks shuffled" in command("compare", "demo", "index.csv", status=2).err
    Path("lr=1").mkdir()
    frame.drop(columns="kind").rename(columns={"id": "tweet"})[::-1].to_csv("lr=1/p.csv", index=False)
    _, by_line, by_id = compare("demo", "plain.txt", "mine=lr=1/p.csv")
    assert (by_id["entry"], by_id["score"]) == ("mine", by_line["score"])


def test_a_study_file_stands_for_its_own_test_set(compare, command):
    (before,) = compare("study.toml")
    Path("storage/demo/svm/submission.tsv").touch()
    command("ensemble", "study.toml", "--test", "train.csv")
    assert compare("study.toml") == [before]
    assert "was last scored on train.csv" in command("compare", "demo").err
    assert Path("storage/demo/svm/submission.tsv").exists()
