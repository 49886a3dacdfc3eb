"""The blends, exports and studies of release 0.1, through the public interface alone. They are never rewritten."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import make_pipeline

import gramtune
from tests.releases import Release, trials_of

RELEASE = Release("0.1-blend")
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
    RELEASE.restore()


def test_every_stored_file_has_its_expectation():
    assert RELEASE.model_files() == RELEASE.predictions.keys()
    assert RELEASE.study_names() == RELEASE.resumed.keys()


@pytest.mark.usefixtures("own_variants")
@pytest.mark.parametrize("model", RELEASE.predictions)
def test_models_and_exports_predict_as_they_did(model):
    if "own-variant.blend" in model:
        register()
    RELEASE.assert_predicts_as_stored(model)


@pytest.mark.parametrize("model", RELEASE.explanations)
def test_models_and_exports_explain_as_they_did(model, command):
    RELEASE.assert_explains_as_stored(model, command)


@pytest.mark.slow
@pytest.mark.usefixtures("_restored")
@pytest.mark.parametrize("name", [name for name in RELEASE.resumed if name not in NEED_PYTHON])
def test_studies_resume_with_the_trials_that_the_release_ran_next(name, command):
    """Their fold scores come out the same only on the same rows and folds."""
    before = trials_of(name)
    flags = ["--nested"] if name == "nested" else []
    command("worker", f"{name}.toml", "--trials", RELEASE.budget(name), "--workers", 1, *flags)
    RELEASE.assert_resumed(name, before)


@pytest.mark.usefixtures("_restored", "own_variants")
def test_a_blend_with_a_users_variant_resumes():
    register()
    before = trials_of("own-variant")
    summaries = gramtune.run("own-variant.toml", trials=RELEASE.budget("own-variant"), workers=1)
    assert summaries.keys() >= {"svm", "own-bayes", "blend"}
    RELEASE.assert_resumed("own-variant", before)


@pytest.mark.usefixtures("_restored")
def test_a_study_with_a_function_as_its_metric_resumes():
    before = trials_of("own-metric")
    summaries = gramtune.run("own-metric.toml", trials=RELEASE.budget("own-metric"), workers=1, metric=cubic_error)
    assert summaries["ridge"]["metric"] == "cubic_error"
    RELEASE.assert_resumed("own-metric", before)


@pytest.mark.usefixtures("_restored")
def test_a_run_replaces_the_outputs_of_the_release_and_keeps_its_export(command):
    folder = RELEASE.restore_outputs("classes")
    files = [path for path in folder.rglob("[!.]*") if path.is_file()]
    before = trials_of("classes")
    command("run", "classes.toml", "--trials", 5, "--workers", 1)
    RELEASE.assert_resumed("classes", before)

    assert [path for path in [*files, folder / "report.html"] if not path.is_file()] == []
    RELEASE.assert_predicts_as_stored("outputs/classes/export.gramtune", folder / "export.gramtune")
    blend = json.loads((folder / "blend/summary.json").read_text())
    assert [blend["finished"], *(entry["finished"] for entry in blend["variants"].values())] == [5, 5, 5]
    assert {path.parent.name for path in folder.glob("*/outdated.txt")} == {"svm", "nb-svm"}
    for name in ("svm", "nb-svm"):
        RELEASE.assert_predicts_as_stored(f"outputs/classes/{name}/model.gramtune", folder / name / "model.gramtune")

    command("ensemble", "classes.toml", "--variant", "svm,nb-svm", "--workers", 1)
    assert not list(folder.glob("*/outdated.txt"))
    for result in ("svm", "nb-svm", "blend"):
        assert json.loads((folder / result / "summary.json").read_text())["finished"] == 5
        new = pd.read_csv(folder / result / "predictions.tsv", sep="\t")
        old = pd.read_csv(RELEASE.folder / "outputs/classes" / result / "predictions.tsv", sep="\t")
        assert new["id"].tolist() == old["id"].tolist(), "the holdout moved"
        assert len(gramtune.load(folder / result / "model.gramtune").predict(["the printer"])) == 1
