"""The studies, models and output folders of release 0.2, through the public interface alone."""

import io
import json
from pathlib import Path
from unittest.mock import ANY

import pandas as pd
import pytest
from sklearn.metrics import f1_score

import gramtune
from tests.releases import Release, trials_of
from tests.support import read_tsv, summary

RELEASE = Release("0.2")
OUTPUTS = RELEASE.folder / "outputs"
WITH_OUTPUTS = sorted(path.name for path in OUTPUTS.iterdir())


@pytest.fixture
def _restored():
    RELEASE.restore()


def slow_unless(names, quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


def result_of(name):
    return "svm" if name == "adapted" else "blend"


def stored_summary(name):
    return json.loads((OUTPUTS / name / result_of(name) / "summary.json").read_text())


def row_ids(root, name, table):
    return read_tsv(Path(root, name, result_of(name), table))["id"].tolist()


def main_score(written):
    """The test score of a summary, by its study's metric: of the only target, or of the pair of targets."""
    by_target = written["scores"]["test"]
    target = "team+urgency" if "team+urgency" in by_target else next(iter(by_target))
    return by_target[target][written["metric"]]["value"]


def first_score(outcome):
    """The first entry's score in what `compare --format csv` printed."""
    return pd.read_csv(io.StringIO(outcome.out)).select_dtypes("number").iloc[0, 0]


def test_every_stored_file_has_its_expectation():
    assert RELEASE.model_files() == RELEASE.predictions.keys()
    assert RELEASE.study_names() == {*RELEASE.resumed, "refitted"}


@pytest.mark.parametrize("model", RELEASE.predictions)
def test_models_and_exports_predict_as_they_did(model):
    RELEASE.assert_predicts_as_stored(model)


@pytest.mark.parametrize("model", RELEASE.explanations)
def test_models_and_exports_explain_as_they_did(model, command):
    RELEASE.assert_explains_as_stored(model, command)


@pytest.mark.parametrize("name", ["adapted", "recall", "weighted"])
def test_models_score_as_they_did(name, command):
    """Scoring needs what predicting does not: the column of weights, and the required level."""
    model = OUTPUTS / name / result_of(name) / "model.gramtune"
    scores = json.loads(command("evaluate", model, RELEASE.folder / "test.jsonl", "--json").out)
    old = stored_summary(name)
    ((target, old_scores),) = old["scores"]["test"].items()
    for metric, score in old_scores.items():
        assert scores[target][metric]["value"] == pytest.approx(score["value"], abs=1e-6), metric
    if name == "recall":
        (requirement,) = scores[target]["require"]
        assert (requirement["level"], requirement["recall"], requirement["verdict"]) == (0.8, 0.9, "holds")


@pytest.mark.slow
@pytest.mark.usefixtures("_restored")
@pytest.mark.parametrize("name", RELEASE.resumed)
def test_studies_resume_with_the_trials_that_the_release_ran_next(name, command):
    """The fold scores come out the same only for exact models, on the same rows, weights and folds."""
    before = trials_of(name)
    command("worker", f"{name}.toml", "--trials", RELEASE.budget(name), "--workers", 1)
    RELEASE.assert_resumed(name, before)


@pytest.mark.usefixtures("_restored")
def test_a_search_that_stopped_by_itself_runs_no_further_trial(command):
    RELEASE.restore_outputs("default")
    before = trials_of("default")
    command("run", "default.toml", "--workers", 1)
    assert trials_of("default") == before
    assert row_ids("storage", "default", "predictions.tsv") == row_ids(OUTPUTS, "default", "predictions.tsv")
    RELEASE.assert_predicts_as_stored("outputs/default/export.gramtune", "storage/default/export.gramtune")


@pytest.mark.slow
@pytest.mark.usefixtures("_restored")
@pytest.mark.parametrize("name", slow_unless(RELEASE.resumed, quick=["dated", "side-columns", "weighted"]))
def test_a_resumed_study_gives_a_model_a_report_an_export_and_a_refit(name, command):
    """A blend that is built today need not predict as the release's did, so only its consistency is checked."""
    study = f"{name}.toml"
    folder = Path("storage", name)
    if name in WITH_OUTPUTS:
        RELEASE.restore_outputs(name)
    if name == "precision":  # So few rows can only just promise 0.9, which a smaller export need not.
        Path(study).write_text(Path(study).read_text().replace("precision = 0.9", "precision = 0.8"))
    command("worker", study, "--trials", RELEASE.budget(name), "--workers", 1)
    trials = trials_of(name)

    command("ensemble", study, "--workers", 1)
    written = summary(result_of(name), name)
    assert len(pd.read_csv(folder / result_of(name) / "trials.csv")) == sum(map(len, trials.values()))
    if name in WITH_OUTPUTS:
        for table in ("predictions.tsv", "cv-predictions.tsv"):
            assert row_ids("storage", name, table) == row_ids(OUTPUTS, name, table), table

    (folder / "report.html").unlink()
    command("report", study, "--workers", 1)
    assert written["metric"] in (folder / "report.html").read_text().lower()

    command("export", study, "--max-ngrams", 100, "-o", "small.gramtune", "--workers", 1)
    assert len(gramtune.load("small.gramtune").predict(RELEASE.test_rows())) == 20

    compared = command("compare", study, "--format", "csv")
    assert first_score(compared) == pytest.approx(main_score(written), abs=1e-3)

    Path("train.jsonl").write_bytes(Path("train.jsonl").read_bytes() + Path("later.jsonl").read_bytes())
    command("refit", study, "--workers", 1)
    assert "20 new" in summary(result_of(name), name)["refit"]["changes"]
    assert trials_of(name) == trials


@pytest.mark.usefixtures("_restored")
@pytest.mark.parametrize(
    ("name", "variant", "model"),
    [
        ("adapted", "svm", "outputs/adapted/svm"),
        ("kappa", "ridge", "models/kappa.ridge"),
        ("weighted", "nb-svm", "models/weighted.nb-svm"),
        pytest.param("iterative", "naive-bayes", "models/iterative.naive-bayes", marks=pytest.mark.slow),
        pytest.param("selected", "word-logistic", "models/selected.word-logistic", marks=pytest.mark.slow),
        pytest.param("two-targets", "svm-hierarchical", "models/two-targets.svm-hierarchical", marks=pytest.mark.slow),
    ],
)
def test_stored_trials_give_the_same_exact_ensemble(name, variant, model, command):
    command("ensemble", f"{name}.toml", "--variant", variant, "--workers", 1)
    rebuilt = Path("storage", name, variant, "model.gramtune")
    RELEASE.assert_predicts_as_stored(f"{model}/model.gramtune", rebuilt, within=2e-3)


@pytest.mark.usefixtures("_restored")
@pytest.mark.parametrize("name", slow_unless(WITH_OUTPUTS, quick=["recall", "refitted"]))
def test_a_report_and_an_export_come_from_the_outputs_of_the_release(name, command):
    folder = RELEASE.restore_outputs(name)
    command("report", f"{name}.toml", "--workers", 1)
    assert f"{main_score(summary(result_of(name), name)):.3f}" in (folder / "report.html").read_text()
    assert row_ids("storage", name, "predictions.tsv") == row_ids(OUTPUTS, name, "predictions.tsv")
    command("export", f"{name}.toml", "-o", "copy.gramtune", "--workers", 1)
    assert len(gramtune.load("copy.gramtune").predict(["the printer"])) == 1


@pytest.mark.usefixtures("_restored")
@pytest.mark.parametrize("name", [name for name in WITH_OUTPUTS if name != "weighted"])
def test_an_output_folder_is_compared_as_it_was_written(name, command):
    RELEASE.restore_outputs(name)
    compared = command("compare", name, "--format", "csv")
    assert first_score(compared) == pytest.approx(main_score(stored_summary(name)), abs=1e-3)


@pytest.mark.usefixtures("_restored")
@pytest.mark.parametrize("name", ["default", "dated", "recall", "weighted"])
def test_an_export_of_an_output_folder_is_the_model_that_the_release_wrote(name, command):
    RELEASE.restore_outputs(name)
    written = Path("storage", name, "blend", "model.gramtune").read_bytes()
    command("export", f"{name}.toml", "-o", "copy.gramtune")
    assert Path("copy.gramtune").read_bytes() == written


@pytest.mark.usefixtures("_restored")
def test_a_weighted_output_folder_is_never_compared_without_its_weights_in_silence(command):
    """The release left the weights out of the folder, so a refusal or a warning that names them will do."""
    RELEASE.restore_outputs("weighted")
    compared = command("compare", "weighted", "--format", "csv", status=ANY)
    assert compared.status in (0, 2)
    if compared.status == 0 and "weights" not in compared.err:
        assert first_score(compared) == pytest.approx(main_score(stored_summary("weighted")), abs=1e-3)


@pytest.mark.usefixtures("_restored")
def test_a_weighted_study_file_is_compared_with_its_weights_over_the_outputs_of_the_release(command):
    RELEASE.restore_outputs("weighted")
    model = Path("storage/weighted/blend/model.gramtune")
    written = model.read_bytes()
    compared = command("compare", "weighted.toml", "--format", "csv")
    assert model.read_bytes() == written
    rows = RELEASE.test_rows()
    predicted = read_tsv("storage/weighted/blend/predictions.tsv")["predicted_team"]
    weighted = f1_score(rows["team"], predicted, average="macro", sample_weight=rows["weight"])
    assert first_score(compared) == pytest.approx(weighted)


@pytest.mark.usefixtures("_restored")
def test_a_refitted_study_still_knows_which_rows_it_tuned_on(command):
    """Without `cv-predictions.tsv`, only the hashes in `.rows.npz` tell the rows apart."""
    folder = RELEASE.restore_outputs("refitted")
    (folder / "blend/cv-predictions.tsv").unlink()
    study = Path("refitted.toml")
    study.write_text(study.read_text().replace('["train.jsonl", ', '["dev.jsonl", "train.jsonl", '))
    command("refit", study, "--workers", 1)

    tested = set(row_ids("storage", "refitted", "predictions.tsv"))
    assert tested > set(row_ids(OUTPUTS, "refitted", "predictions.tsv"))
    assert not tested & set(row_ids(OUTPUTS, "refitted", "cv-predictions.tsv"))
    assert "30 new" in summary("blend", "refitted")["refit"]["changes"]
    assert "refit" in command("run", study, "--workers", 1, status=2).err
