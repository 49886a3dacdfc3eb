"""`compare` gives the score that `run` gave, from the file that a result keeps of its test set."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from gramtune.data.corpus import Corpus
from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.stored_test import (
    STORED_TEST_FILE,
    StoredTest,
    checksums_of,
    load_stored_test,
    save_stored_test,
)
from gramtune.report.data import ReportData
from gramtune.runtime.arrays import objects
from gramtune.runtime.file.container import open_archive, read_array, write_archive
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.detection import Detection
from gramtune.tasks.regression import Regression
from tests.releases import Release
from tests.support import read_tsv, summary, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
RELEASE = Release("0.2")
ROWS = 40


@pytest.fixture
def scores(command):
    """Gives the score of each entry of `compare`, with its interval."""

    def compare(*entries):
        return [row["score"] for row in json.loads(command("compare", *entries, "--format", "json").out)["entries"]]

    return compare


def documents(**columns):
    corpus = Corpus.of_texts([f"text {row}" for row in range(ROWS)])
    return replace(corpus, links=objects((("author", str(row // 2)),) for row in range(ROWS)), **columns)


def selected_sample(**columns):
    random = np.random.RandomState(0)
    gold = objects(random.choice(["no", "yes"], ROWS).tolist())
    corpus = documents(targets={"y": gold}, selected=np.arange(ROWS) < 30, **columns)
    probabilities = random.dirichlet([1, 1], ROWS)
    answered = probabilities.max(axis=1) > 0.7
    prediction = Prediction(
        {"y": probabilities.argmax(axis=1)}, {"y": probabilities}, {"y": probabilities}, {"y": answered}
    )
    return Evaluation(Detection(["y"], {"y": ["no", "yes"]}, {"y": 1}, 0.1), corpus, prediction)


def officially_ranked(**columns):
    random = np.random.RandomState(0)
    task = Regression(["a", "b"], True, False, [0.0, 0.0], [1.0, 1.0])
    targets = {name: random.normal(size=ROWS) for name in task.targets}
    corpus = documents(targets=targets, ranks=random.permutation(ROWS) + 1.0, **columns)
    return Evaluation(task, corpus, Prediction({"sum": random.normal(size=ROWS)}))


def store(evaluation):
    save_stored_test(Path(), StoredTest(evaluation, checksums_of(evaluation.corpus), "metric", 3, "family"))


def rewrite_header(change):
    with open_archive(Path(STORED_TEST_FILE)) as (archive, header):
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        arrays = {name: read_array(archive, name) for name in names}
    write_archive(Path(STORED_TEST_FILE), change(header), arrays, compression=1)


@pytest.mark.parametrize("make", [selected_sample, officially_ranked])
def test_every_score_and_interval_survives_storing(make):
    evaluation = make(weights=np.linspace(0.1, 5, ROWS))
    store(evaluation)
    loaded = load_stored_test(Path()).evaluation
    assert loaded.scores() == evaluation.scores() != make().scores()
    np.testing.assert_equal(vars(loaded.prediction), vars(evaluation.prediction))


@pytest.mark.parametrize(
    ("make", "column", "old_name"), [(selected_sample, "selected", "selected"), (officially_ranked, "ranks", "rank")]
)
def test_the_columns_of_the_first_format_are_upgraded(make, column, old_name):
    def first_format(header):
        kept = {key: header[key] for key in ("task", "ids", "groups", "targets", "predicted")}
        extras = {"checksum": header["checksums"], old_name: header["columns"][column]}
        return kept | {"about": ["metric", 3, "family", None], "extras": extras}

    store(make())
    rewrite_header(first_format)
    loaded = load_stored_test(Path())
    assert loaded.evaluation.scores() == make().scores()
    assert (loaded.metric, loaded.seed, loaded.family) == ("metric", 3, "family")


def test_a_later_format_is_not_read():
    store(selected_sample())
    rewrite_header(lambda header: header | {"format_version": header["format_version"] + 1})
    assert load_stored_test(Path()) is None


def test_the_test_rows_keep_their_weights(command, scores):
    train = table(60, words=2)
    test = table(50, seed=1, words=2)
    for frame in (train, test):
        frame["weight"] = np.where(frame.kind == "k000", 5, 0.2)
    command("run", write_study("svm", {"targets": ["kind"], "weight": "weight"}, train, test, metric="accuracy"))
    written = summary("svm")["scores"]["test"]["kind"]["accuracy"]
    predicted = read_tsv("storage/demo/svm/predictions.tsv").predicted_kind
    assert written["value"] == pytest.approx(accuracy_score(test.kind, predicted, sample_weight=test.weight))
    assert written["value"] != pytest.approx(accuracy_score(test.kind, predicted))
    assert scores("demo", "study.toml", "storage/demo/svm/predictions.tsv") == [written] * 3

    command("run", write_study("svm", {"targets": ["kind"]}, train, test, name="unweighted"))
    assert "rows are weighted as for unweighted/svm" in command("compare", "unweighted", "demo").err


@pytest.mark.parametrize("result", ["blend", "svm"])
def test_a_row_with_no_answer_counts_by_its_likeliest_class(result, command, scores):
    """The blend's file has the probabilities. An exact ensemble's has none, so its folder supplies the classes."""
    train = table(200, words=3)
    test = table(60, seed=1, words=3)
    keys = {"blend": result == "blend", "require": {"precision": 0.75}, "trials": 1}
    command("run", write_study("svm", {"targets": ["kind"]}, train, test, **keys))
    path = f"storage/demo/{result}/predictions.tsv"
    predictions = read_tsv(path)
    assert (predictions.predicted_kind == "").any()
    assert scores("demo", path) == [summary(result)["scores"]["test"]["kind"]["macro-f1"]] * 2

    predictions[["id", "predicted_kind"]].to_csv("elsewhere.csv", index=False)
    assert "an empty cell is not a prediction" in command("compare", "demo", "elsewhere.csv", status=2).err


def test_a_weighted_folder_of_the_release_is_scored_only_where_the_weights_are_known(command, scores):
    RELEASE.restore()
    RELEASE.restore_outputs("weighted")
    shutil.copytree("storage/weighted", "old")
    written = summary("blend", "weighted")["scores"]["test"]["team"]["macro-f1"]
    assert "did not store the weights" in command("compare", "old", status=2).err
    assert scores("old", "--test", "test.jsonl") == [written]
    assert scores("weighted.toml", "old")[1] == written


def test_a_folder_of_the_release_whose_test_file_had_no_weights_is_compared(scores):
    """The study names a column of weights, but the summary's scores are those of unweighted rows."""
    RELEASE.restore()
    folder = RELEASE.restore_outputs("weighted") / "blend"
    unweighted = load_stored_test(folder).evaluation.scores()["team"]
    written = {"scores": {"test": {"team": {metric: vars(score) for metric, score in unweighted.items()}}}}
    (folder / "summary.json").write_text(json.dumps(written))
    predicted = read_tsv(folder / "predictions.tsv").predicted_team
    (score,) = scores("weighted")
    assert score["value"] == pytest.approx(f1_score(RELEASE.test_rows().team, predicted, average="macro"))


def test_the_report_data_of_the_release_loads():
    (curves,) = ReportData.load(RELEASE.folder / "outputs/recall/blend").precision_recall
    assert curves.labels == ["Yes"]
