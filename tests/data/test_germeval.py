"""The built-in studies, on their synthetic samples."""

import shutil
from pathlib import Path

import pytest

from gramtune.data.samples import write_sample
from gramtune.plan.making import make_plan
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.study.checks import check_data
from tests.support import read_tsv, summary


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    write_sample("task1", folder)
    return folder


@pytest.fixture
def _task1_files(samples):
    shutil.copytree(samples, "data")


def read(name):
    plan = make_plan(load_settings(name, Options()))
    check_data(plan)
    return plan.settings, plan.searches[0].cv.data.dataset


def test_task1_on_its_sample(command):
    outcome = command("run", "task1", "--trials", 3)
    report = Path("storage/task1-sample/report.html").read_text()
    assert all("SYNTHETIC" in text for text in (outcome.err.splitlines()[0], outcome.out.splitlines()[-1], report))
    scores = summary(name="task1-sample")["scores"]
    assert all({"pearson", "spearman", "rank-error-sd"} <= scores[split]["sum"].keys() for split in ("dev", "test"))
    assert scores["test"]["sum"]["spearman"]["low"] > 0.3

    predictions = read_tsv("storage/task1-sample/ridge/predictions.tsv")
    assert predictions["rank"][predictions.predicted_sum.astype(float).idxmax()] == "1"
    submission = Path("storage/task1-sample/ridge/submission.tsv").read_text().splitlines()
    assert submission == ["task1", *(predictions.id + "\t" + predictions["rank"])]


@pytest.mark.slow
def test_task2_on_its_sample(command):
    assert "dropped 4 rows" in command("run", "task2", "--trials", 1).err
    scores = summary("svm-hierarchical", "task2-sample")["scores"]
    assert set(scores) == {"dev", "dev-unadapted", "test", "test-unadapted"}
    assert all(set(by_target) == {"motive+level", "motive", "level"} for by_target in scores.values())
    first, second, *_ = Path("storage/task2-sample/svm-hierarchical/submission.tsv").read_text().splitlines()
    assert (first, second.split("\t")[0], second.count("\t")) == ("task2", "synthetic-test-0", 2)


def test_real_files_take_the_samples_place_and_test_may_lack_labels():
    write_sample("task2", Path("data"))
    assert "4^" in Path("data/train_data_sets/psychopred_task2_train_labels.tsv").read_text()
    Path("data/test_data_sets/psychopred_task2_test_labels.tsv").unlink()
    study, dataset = read("task2")
    assert (study.name, len(dataset.train), dataset.test.targets) == ("task2", 1596, {})
    assert set(dataset.train.targets["level"]) == set("012345")
    assert read("task1")[0].name == "task1-sample"


@pytest.mark.usefixtures("_task1_files")
def test_ranks_that_run_the_other_way_get_a_warning(warned):
    read("task1")
    assert "official ranks" not in warned()
    path = Path("data/dev_data_sets/psychopred_task1_dev_student_ranks.tsv")
    read_tsv(path).assign(rank=lambda frame: 61 - frame["rank"].astype(int)).to_csv(path, sep="\t", index=False)
    read("task1")
    assert "official ranks of dev do not follow the sum" in warned()


@pytest.mark.usefixtures("_task1_files")
@pytest.mark.parametrize("verb", ["run", "worker"])
def test_missing_files_are_an_error_and_never_a_sample(command, verb):
    assert "nowhere" in command(verb, "task1", "--data", "nowhere", status=2).err
    shutil.rmtree("data/dev_data_sets")
    assert "dev_data_sets" in command(verb, "task1", status=2).err
    assert not Path("storage").exists()


def test_a_worker_never_starts_a_sample(command):
    assert "never starts" in command("worker", "sick", status=2).err


@pytest.mark.parametrize("name", ["sick", "multiple"])
@pytest.mark.slow
def test_the_second_papers_studies(command, name):
    assert command("check", name).out.count("forecast") == 3
    write_sample(name, Path("data"))
    assert "--selected-share" in command("check", name, status=2).err
