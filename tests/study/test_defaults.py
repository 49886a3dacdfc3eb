"""A study goes on under the defaults that held when it was created."""

import json
from pathlib import Path
from unittest import mock

import pytest

import gramtune
from gramtune.plan import settings
from gramtune.plan.options import Options
from gramtune.studyfile.defaults import OF_RELEASE_0_2, SWITCHES
from gramtune.tasks.regression import Regression
from tests.support import summary, table

STUDY = """name = "demo"
variants = ["ridge"]
data = { train = "train.csv", text = "text", targets = ["x"] }
space = { char_ngrams = 3, word_ngrams = 0, lowercase = "none" }
"""
EARLIER = {"folds": 2, "trials": 2, "ensemble": 1, "data.whitespace": "keep"}


@pytest.fixture(autouse=True)
def _started_under_other_defaults(command, light_runs):
    rows = table(40)
    rows.assign(text=rows.text.str.replace(" ", "  ")).to_csv("train.csv")
    Path("study.toml").write_text(STUDY)
    with (
        mock.patch.object(settings, "current_defaults", return_value=settings.current_defaults() | EARLIER),
        mock.patch.object(Regression, "default_metric", "pearson"),
    ):
        command("worker", "study.toml")


@pytest.fixture
def search(command):
    """Search, and return the stored study's metric, number of folds and finished trials."""

    def call(name, *flags):
        command("worker", "study.toml", "--name", name, *flags)
        (stored,) = json.loads(command("best", "study.toml", "--name", name, "--json").out)["studies"]
        (folds,) = {len(trial["fold_scores"]) for trial in stored["best"]}
        return stored["metric"], folds, stored["finished"]

    return call


def keeps_whitespace(name):
    model = gramtune.load(f"storage/{name}/ridge/model.gramtune")
    return model.predict(["ban Den", "ban  Den"]).predicted_x.nunique() == 2


def test_a_study_resumes_under_its_own_defaults_and_a_new_one_gets_todays(search, command):
    assert search("demo") == ("pearson", 2, 2)
    assert search("demo", "--trials", 3) == ("pearson", 2, 3)
    assert search("new", "--trials", 3) == ("rmse", 5, 3)
    for name, members, keeps in (("demo", 1, True), ("new", 3, False)):
        command("ensemble", "study.toml", "--name", name)
        assert (len(summary(name=name)["members"]), keeps_whitespace(name)) == (members, keeps)


def test_a_study_inherits_the_defaults_with_the_trials_and_keeps_them(search, command):
    assert search("wider", "--from", "demo") == ("pearson", 2, 2 + 2)
    command("delete", "demo", "--yes")
    assert search("wider", "--trials", 3) == ("pearson", 2, 2 + 3)


def test_a_deleted_study_leaves_no_defaults(search, command):
    command("delete", "demo", "--yes")
    assert search("demo", "--trials", 1) == ("rmse", 5, 1)


def test_a_key_in_the_file_wins_over_its_stored_default(search, command):
    Path("study.toml").write_text('folds = 2\nmetric = "pearson"\ntrials = 2\n' + STUDY)
    assert search("demo") == ("pearson", 2, 2)
    Path("study.toml").write_text('metric = "rmse"\n' + STUDY)
    assert "`metric` was" in command("worker", "study.toml", status=2).err


def test_a_switch_that_a_stored_study_lacks_keeps_the_old_behaviour(command):
    of_release_0_2 = {key: value for key, value in settings.current_defaults().items() if key not in OF_RELEASE_0_2}
    with mock.patch.object(settings, "current_defaults", return_value=of_release_0_2):
        command("worker", "study.toml", "--name", "old", "--trials", 1)

    def switches(name):
        defaults = settings.load_settings("study.toml", Options(name=name)).defaults
        return {key: defaults[key] for key in SWITCHES}

    # A study with no blend scores its trials as exact models.
    assert switches("demo") == switches("new") == SWITCHES | {"trials_score_shipped_model": False}
    assert switches("old") == {key: OF_RELEASE_0_2.get(key, value) for key, value in SWITCHES.items()} != SWITCHES
