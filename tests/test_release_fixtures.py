"""The blends, exports and studies of release 0.1, through the public interface alone. They are never rewritten."""

import functools
import gzip
import json
import re
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import make_pipeline
from sqlalchemy.pool import NullPool

import gramtune
from tests.support import ROOT, SQLITE

pytestmark = pytest.mark.usefixtures("undrawn_figures")
RELEASE = ROOT / "tests/fixtures/0.1-blend"
PREDICTIONS, EXPLANATIONS, RESUMED = (
    json.loads((RELEASE / "expected" / f"{name}.json").read_text(encoding="utf-8"))
    for name in ("predictions", "explanations", "resumed")
)
NEED_PYTHON = ["own-variant", "own-metric"]


def bayes(order, smoothing):
    return make_pipeline(CountVectorizer(ngram_range=(1, order)), ComplementNB(alpha=smoothing))


def cubic_error(y_true, y_pred):
    return float(np.mean(np.abs(np.asarray(y_true) - np.asarray(y_pred)) ** 3))


def register():
    gramtune.register_variant(
        "own-bayes", bayes, {"order": [1, 2], "smoothing": {"low": 0.01, "high": 10.0, "log": True}}
    )


@pytest.fixture
def _restored():
    """The study files, the data and the database, but no outputs."""
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("expected", "models", "outputs"))
    Path("storage").mkdir()
    Path("storage/studies.db").write_bytes(gzip.decompress(Path("studies.db.gz").read_bytes()))


@functools.cache
def database():
    """That of the working directory, whichever it is at each query. One engine compiles Optuna's queries only once."""
    engine = {"creator": lambda: sqlite3.connect("storage/studies.db"), "poolclass": NullPool}
    return optuna.storages.RDBStorage(SQLITE, engine_kwargs=engine)


def trials_of(name):
    """The trials of each Optuna study that belongs to a study file, the inner ones of a nested search included."""
    return {
        study: database().get_all_trials(database().get_study_id_from_name(study))
        for study in optuna.get_all_study_names(database())
        if study.startswith((f"{name}/", f"{name}.nested-"))
    }


def budget(name):
    """Two trials more than are stored."""
    return 1 + max(trial["slot"] for trials in RESUMED[name].values() for trial in trials)


def tolerance(study):
    """What docs/models.md promises of a new fit."""
    return 1e-5 if "ridge" in study.split("/")[1] else 2e-3


def assert_resumed(name, before):
    after = trials_of(name)
    stored = budget(name) - 2
    assert before.keys() == after.keys() == RESUMED[name].keys()
    for study, expected in RESUMED[name].items():
        assert len(before[study]) == stored, study
        assert after[study][:stored] == before[study], study
        added = sorted(after[study][stored:], key=lambda trial: trial.user_attrs["slot"])
        assert [(trial.state.name, trial.user_attrs["slot"], trial.params) for trial in added] == [
            ("COMPLETE", old["slot"], old["params"]) for old in expected
        ], study
        for trial, old in zip(added, expected, strict=True):
            scores = [trial.value, *trial.user_attrs["fold_scores"]]
            assert scores == pytest.approx([old["score"], *old["fold_scores"]], abs=tolerance(study)), study


def assert_predicts_as_stored(path, stored, within=1e-6):
    """A table may have gained columns."""
    test = pd.read_json(RELEASE / "test.jsonl", lines=True, precise_float=True)
    predicted = gramtune.load(path).predict(test, **stored["options"])
    assert [column for column in predicted if column in stored["columns"]] == list(stored["columns"])
    for column, cells in stored["columns"].items():
        expected = pytest.approx(cells, abs=within) if isinstance(cells[0], float) else cells
        assert predicted[column].tolist() == expected, column


def test_every_stored_file_has_its_expectation():
    assert {path.relative_to(RELEASE).as_posix() for path in RELEASE.rglob("*.gramtune")} == PREDICTIONS.keys()
    assert {path.stem for path in RELEASE.glob("*.toml")} == RESUMED.keys()


@pytest.mark.usefixtures("own_variants")
@pytest.mark.parametrize("model", PREDICTIONS)
def test_models_and_exports_predict_as_they_did(model):
    if "own-variant.blend" in model:
        register()
    assert_predicts_as_stored(RELEASE / model, PREDICTIONS[model])


@pytest.mark.parametrize("model", EXPLANATIONS)
def test_models_and_exports_explain_as_they_did(model, command):
    """The numbers are held, but neither the layout nor the order of n-grams that tie."""
    stored = EXPLANATIONS[model]
    output = command("explain", RELEASE / model, *stored["arguments"]).out
    new, old = (sorted(map(float, re.findall(r"-?\d+\.\d+", text))) for text in (output, stored["output"]))
    assert new == pytest.approx(old, abs=1.5e-4)


@pytest.mark.usefixtures("_restored")
@pytest.mark.parametrize("name", [name for name in RESUMED if name not in NEED_PYTHON])
def test_studies_resume_with_the_trials_that_the_release_ran_next(name, command):
    """Their fold scores come out the same only on the same rows and folds."""
    before = trials_of(name)
    command("worker", f"{name}.toml", "--trials", budget(name), "--workers", 1, *["--nested"] * (name == "nested"))
    assert_resumed(name, before)


@pytest.mark.usefixtures("_restored", "own_variants")
def test_a_blend_with_a_users_variant_resumes():
    register()
    before = trials_of("own-variant")
    summaries = gramtune.run("own-variant.toml", trials=budget("own-variant"), workers=1)
    assert summaries.keys() >= {"svm", "own-bayes", "blend"}
    assert_resumed("own-variant", before)


@pytest.mark.usefixtures("_restored")
def test_a_study_with_a_function_as_its_metric_resumes():
    before = trials_of("own-metric")
    summaries = gramtune.run("own-metric.toml", trials=budget("own-metric"), workers=1, metric=cubic_error)
    assert summaries["ridge"]["metric"] == "cubic_error"
    assert_resumed("own-metric", before)


@pytest.mark.usefixtures("_restored")
def test_a_run_replaces_the_outputs_of_the_release_and_keeps_its_export(command):
    folder = shutil.copytree(RELEASE / "outputs/classes", Path("storage/classes"))
    files = [path for path in folder.rglob("[!.]*") if path.is_file()]
    before = trials_of("classes")
    command("run", "classes.toml", "--trials", 5, "--workers", 1)
    assert_resumed("classes", before)

    assert [path for path in [*files, folder / "report.html"] if not path.is_file()] == []
    assert_predicts_as_stored(folder / "export.gramtune", PREDICTIONS["outputs/classes/export.gramtune"])
    blend = json.loads((folder / "blend/summary.json").read_text())
    assert [blend["finished"], *(entry["finished"] for entry in blend["variants"].values())] == [5, 5, 5]
    assert {path.parent.name for path in folder.glob("*/outdated.txt")} == {"svm", "nb-svm"}
    for name in ("svm", "nb-svm"):
        assert_predicts_as_stored(
            folder / name / "model.gramtune", PREDICTIONS[f"outputs/classes/{name}/model.gramtune"]
        )

    command("ensemble", "classes.toml", "--variant", "svm,nb-svm", "--workers", 1)
    assert not list(folder.glob("*/outdated.txt"))
    for result in ("svm", "nb-svm", "blend"):
        assert json.loads((folder / result / "summary.json").read_text())["finished"] == 5
        new, old = (
            pd.read_csv(root / result / "predictions.tsv", sep="\t") for root in (folder, RELEASE / "outputs/classes")
        )
        assert new["id"].tolist() == old["id"].tolist(), "the holdout moved"
        assert len(gramtune.load(folder / result / "model.gramtune").predict(["the printer"])) == 1
