"""One command runs to its end at a chosen moment in the middle of another."""

from pathlib import Path

import pytest

import gramtune
from gramtune.runtime.errors import GramtuneError
from gramtune.study import export, outputs, results
from tests.support import FEATURES, summary, topics, write_study

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("light_runs")]
ROWS = topics({"a": 30, "b": 30, "c": 30})
MODEL = Path("storage/demo/blend/model.gramtune")


@pytest.fixture(autouse=True)
def _study(light_runs):
    space = FEATURES | {"C": {"low": 0.1, "high": 1.0}}
    write_study("svm", {"targets": ["label"], "holdout": 0.2}, ROWS, False, blend=True, trials=1, folds=2, space=space)
    gramtune.run("study.toml", workers=1)


@pytest.fixture
def just_before(monkeypatch):
    """Do `other` just before the first call of a module's function."""

    def arrange(module, name, other):
        original = getattr(module, name)

        def interrupted(*arguments):
            monkeypatch.setattr(module, name, original)
            other()
            return original(*arguments)

        monkeypatch.setattr(module, name, interrupted)

    return arrange


def refit_with_class(name):
    ROWS.replace({"c": name}).to_csv("train.csv", index=False)
    gramtune.refit("study.toml", workers=1)


def classes():
    return list(gramtune.load(MODEL).predict_proba(["x"]).columns)


@pytest.mark.parametrize("words", ["run", "run --variant svm", "ensemble", "report", "export", "refit"])
def test_no_command_replaces_a_newer_refit(command, just_before, words):
    just_before(outputs, "exclusive_outputs", lambda: refit_with_class("new"))
    assert "other rows or settings" in command(*words.split(), "study.toml", status=1).err
    assert "new" in classes()


def test_an_export_of_the_old_model_is_not_written_after_a_refit(command, just_before):
    just_before(export, "exclusive_outputs", lambda: refit_with_class("new"))
    command("export", "study.toml", "--max-ngrams", 50, status=1)
    assert not Path("storage/demo/export.gramtune").exists()


def test_a_run_keeps_a_model_of_newer_settings(command, just_before):
    def require_a_precision():
        Path("study.toml").write_text("require = { precision = 0.5 }\n" + Path("study.toml").read_text())
        gramtune.run("study.toml", workers=1)

    just_before(outputs, "exclusive_outputs", require_a_precision)
    command("run", "study.toml", status=1)
    assert summary("blend")["require"]


def test_a_refit_replaces_what_an_older_run_has_just_written(just_before):
    just_before(outputs, "exclusive_outputs", lambda: gramtune.run("study.toml", workers=1, train=ROWS))
    refit_with_class("new")
    assert "new" in classes()


def test_a_command_that_had_to_wait_uses_the_trials_that_finished_meanwhile(command, just_before):
    just_before(outputs, "exclusive_outputs", lambda: gramtune.run("study.toml", workers=1, trials=3))
    command("ensemble", "study.toml")
    assert summary("blend")["finished"] == 3


@pytest.mark.parametrize(
    ("module", "name"), [(outputs, "exclusive_outputs"), (results, "select"), (outputs, "fit"), (outputs, "publish")]
)
def test_a_study_that_is_deleted_meanwhile_ends_in_a_message(command, just_before, module, name):
    written = MODEL.stat().st_mtime_ns
    just_before(module, name, lambda: command("delete", "demo", "--yes"))
    with pytest.raises(GramtuneError, match="deleted while this command ran"):
        gramtune.run("study.toml", workers=1)
    assert MODEL.stat().st_mtime_ns == written
