"""What a release stored must open in every later one. The fixtures are never rewritten."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import gramtune
from tests.releases import FIXTURES, restore_database
from tests.support import read_tsv, summary

BUILT_IN_VARIANTS = FIXTURES / "v1"
SPECIAL_CASES = FIXTURES / "v1-more"
SEARCHES = FIXTURES / "v1-search"
VERSION_2 = FIXTURES / "v2"
STUDIES = [
    "own-name/nb-svm",
    "own-regressor/my-ridge",
    "own-distances/my-distances",
    "documents/ridge",
    "documents/ridge-per-text",
    "uncombined/ridge-factored",
    "first-positive/svm",
    "first-positive/word-logistic",
    "germeval-ranks/ridge",
    "germeval-motives/svm-hierarchical",
    "holdout/ridge",
    "holdout/svm",
    "nested/ridge",
]
RESUMABLE = STUDIES[1:]  # A built-in variant has since taken the name of the first.


def bayes(word_ngrams, C):
    """Its parameters are named as gramtune's are, so they do not give away that the variant is a user's."""
    return make_pipeline(CountVectorizer(ngram_range=(1, word_ngrams)), MultinomialNB(alpha=1 / C))


def regressor(alpha):
    return make_pipeline(TfidfVectorizer(), Ridge(alpha, solver="lsqr", tol=1e-12))


def distances_only(alpha):
    return make_pipeline(TfidfVectorizer(), RidgeClassifier(alpha, solver="lsqr", tol=1e-12))


def register():
    strength = {"low": 0.1, "high": 10.0, "log": True}
    gramtune.register_variant("own-nb-svm", bayes, {"word_ngrams": [1, 2], "C": strength})
    gramtune.register_variant("my-ridge", regressor, {"alpha": strength})
    gramtune.register_variant("my-distances", distances_only, {"alpha": strength})


@pytest.fixture
def _registered(own_variants):
    register()


@pytest.fixture
def _restored():
    """The study files, the data and the database, but no outputs."""
    shutil.copytree(SPECIAL_CASES, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("outputs"))
    restore_database(SPECIAL_CASES)


def arguments(study):
    name, variant = study.split("/")
    return f"{name}.toml", "--variant", variant, "--workers", 1


def tolerance(study):
    """What docs/models.md promises of a new fit."""
    return 2e-3 if study.split("/")[1].startswith(("svm", "word")) else 1e-5


def assert_holds(new, old, within, where=""):
    """Everything in `old` is in `new`, whose tables may have gained keys."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys(), where
        for key, value in old.items():
            assert_holds(new[key], value, within, f"{where}/{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for place, value in enumerate(old):
            assert_holds(new[place], value, within, f"{where}/{place}")
    else:
        assert new == (pytest.approx(old, abs=within) if isinstance(old, float) else old), where


def assert_same_table(path, old_path, within):
    new = pd.read_csv(path, sep="\t")
    old = pd.read_csv(old_path, sep="\t")
    pd.testing.assert_frame_equal(new, old, rtol=0, atol=within)


def trials(command, study):
    """Each Optuna study's counts and trials, the latter by slot and without their times."""
    return {
        stored["study"]: {key: stored[key] for key in ("metric", "budget", "finished", "running", "failed")}
        | {str(row["slot"]): {key: row[key] for key in ("params", "score", "fold_scores")} for row in stored["best"]}
        for stored in json.loads(command("best", *arguments(study), "--json").out)["studies"]
    }


def test_each_variants_model_predicts_as_it_did():
    expected = json.loads((BUILT_IN_VARIANTS / "predictions.json").read_text())
    assert len(expected) == 9
    for variant, columns in expected.items():
        predicted = gramtune.load(BUILT_IN_VARIANTS / f"{variant}.gramtune").predict(
            pd.read_csv(BUILT_IN_VARIANTS / "test.csv")
        )
        pd.testing.assert_frame_equal(predicted, pd.DataFrame(columns), rtol=1e-6)


def test_blends_and_exports_predict_as_they_did():
    expected = json.loads((VERSION_2 / "predictions.json").read_text())
    assert len(expected) == 9
    test = pd.read_json(VERSION_2 / "test.jsonl", lines=True)
    for name, columns in expected.items():
        predicted = gramtune.load(VERSION_2 / name).predict(test, probabilities=not name.startswith("kappa"))
        pd.testing.assert_frame_equal(predicted, pd.DataFrame(columns), rtol=1e-5)


@pytest.mark.parametrize("variant", ["ridge-factored", "svm-hierarchical", "word-logistic"])
def test_a_study_of_each_family_resumes(variant, command):
    shutil.copytree(BUILT_IN_VARIANTS, ".", dirs_exist_ok=True)
    restore_database(BUILT_IN_VARIANTS)
    study = (f"{variant.split('-')[0]}.toml", "--variant", variant)
    before = json.loads(command("best", *study, "--json").out)["studies"][0]
    assert before["finished"] == 2

    command("run", *study, "--trials", 3, "--workers", 1)
    assert summary(variant)["finished"] == 3
    after = json.loads(command("best", *study, "--json").out)["studies"][0]
    assert len(before["best"]) == 2
    assert all(old in after["best"] for old in before["best"])


@pytest.mark.usefixtures("_registered")
@pytest.mark.parametrize("study", STUDIES)
def test_models_predict_as_they_did(study, command):
    source = SPECIAL_CASES / ("test_data_sets" if study.startswith("germeval") else "test.csv")
    command("predict", SPECIAL_CASES / "outputs" / study / "model.gramtune", source, "-o", "predicted.tsv")
    assert_same_table("predicted.tsv", SPECIAL_CASES / "expected" / f"{study.replace('/', '.')}.tsv", 1e-6)


@pytest.mark.parametrize("study", ["documents/ridge", "first-positive/svm", "first-positive/word-logistic"])
def test_models_score_as_they_did(study, command):
    """Scoring needs what predicting does not: the targets' scales, the positive class and the selected share."""
    outputs = SPECIAL_CASES / "outputs" / study
    new = json.loads(command("evaluate", outputs / "model.gramtune", SPECIAL_CASES / "test.csv", "--json").out)
    assert_holds(new, json.loads((outputs / "summary.json").read_text())["scores"]["test"], 1e-6)


@pytest.mark.slow
@pytest.mark.usefixtures("_registered", "_restored")
@pytest.mark.parametrize("study", RESUMABLE)
def test_studies_resume_with_the_trial_that_the_release_ran_next(study, command):
    """Its fold scores come out the same only on the same rows and folds."""
    before = trials(command, study)
    command("worker", *arguments(study), "--trials", 3)
    after = trials(command, study)
    assert_holds(after, json.loads(Path("expected/resumed.json").read_text())[study], tolerance(study))
    assert before.keys() == after.keys()
    for name, old in before.items():
        assert (old["finished"], old["0"], old["1"]) == (2, after[name]["0"], after[name]["1"])


@pytest.mark.usefixtures("_registered", "_restored")
@pytest.mark.parametrize("name", ["own-regressor", "holdout"])
def test_stored_trials_give_the_same_outputs(name, command):
    """The tables' `id` and `fold` columns are the holdout and the folds."""
    command("ensemble", f"{name}.toml", "--workers", 1)
    for study in (study for study in STUDIES if study.startswith(f"{name}/")):
        outputs = SPECIAL_CASES / "outputs" / study
        old = json.loads((outputs / "summary.json").read_text())
        del old["versions"], old["search_seconds"]
        assert_holds(summary(outputs.name, name), old, tolerance(study))
        for table in ("predictions.tsv", "cv-predictions.tsv"):
            assert_same_table(Path("storage", study, table), outputs / table, tolerance(study))


@pytest.mark.usefixtures("_restored")
def test_a_nested_search_resumes(command):
    command("run", *arguments("nested/ridge"), "--nested", "--trials", 3)
    assert_holds(summary("ridge", "nested")["cv"], json.loads(Path("expected/nested.json").read_text()), 1e-5)


@pytest.mark.usefixtures("_restored")
def test_a_report_is_written_over_old_outputs(command):
    shutil.copytree(SPECIAL_CASES / "outputs/germeval-ranks", "storage/germeval-ranks")
    submission = "germeval-ranks/ridge/submission.tsv"
    Path("storage", submission).write_text("This must be replaced, or the comparison below would be with a copy.")
    command("report", *arguments("germeval-ranks/ridge"))
    assert "spearman" in Path("storage/germeval-ranks/report.html").read_text().lower()
    assert read_tsv(Path("storage", submission)).equals(read_tsv(SPECIAL_CASES / "outputs" / submission))


@pytest.mark.parametrize("study", STUDIES[:3])
def test_a_model_of_a_users_variant_needs_its_registration(study):
    """Even if gramtune has since gained a variant of that name."""
    with pytest.raises(gramtune.GramtuneError, match="register_variant"):
        gramtune.load(SPECIAL_CASES / "outputs" / study / "model.gramtune")


@pytest.mark.usefixtures("_restored")
@pytest.mark.parametrize("verb", ["worker", "run", "ensemble"])
def test_a_study_of_a_users_variant_is_not_taken_for_a_built_in_one(verb, command):
    before = command("list").out
    assert "own-name/nb-svm" in before
    command(verb, *arguments("own-name/nb-svm"), "--trials", 3, status=2)
    assert command("list").out == before
    assert not Path("storage/own-name/nb-svm/model.gramtune").exists()


def test_a_database_with_pruned_enqueued_and_added_trials_opens_whole_and_resumes(command):
    restore_database(SEARCHES)
    (expected,) = json.loads((SEARCHES / "best.json").read_text())["studies"]
    (now,) = json.loads(command("best", SEARCHES / "wider.toml", "--json", "--top", 99).out)["studies"]
    assert {key: now[key] for key in expected} == expected
    assert {trial["origin"] for trial in now["best"]} == {"qmc", "enqueued", "copied", "objective"}
    command("run", SEARCHES / "wider.toml", "--trials", 25)
    written = summary(name="wider")
    assert (written["finished"] + written["pruned"], written["added"]) == (28, 3)
    assert written["pruned"] >= expected["pruned"] > 0
