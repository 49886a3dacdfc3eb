"""Ways to hold today's gramtune to what a release stored in `tests/fixtures`, through the public interface alone."""

import functools
import gzip
import json
import re
import shutil
import sqlite3
from pathlib import Path

import optuna
import pandas as pd
import pytest
from sqlalchemy.pool import NullPool

import gramtune
from tests.support import ROOT, SQLITE

FIXTURES = ROOT / "tests/fixtures"


def restore_database(folder):
    """Unpack the database of a fixtures folder to where commands look for it by default."""
    Path("storage").mkdir()
    Path("storage/studies.db").write_bytes(gzip.decompress((folder / "studies.db.gz").read_bytes()))


@functools.cache
def database():
    """The database of whichever directory is current at each query. One engine compiles Optuna's queries only once."""
    engine = {"creator": lambda: sqlite3.connect("storage/studies.db"), "poolclass": NullPool}
    return optuna.storages.RDBStorage(SQLITE, engine_kwargs=engine)


def trials_of(name):
    """The trials of each Optuna study that belongs to a study file, the inner ones of a nested search included."""
    return {
        study: database().get_all_trials(database().get_study_id_from_name(study))
        for study in optuna.get_all_study_names(database())
        if study.startswith((f"{name}/", f"{name}.nested-"))
    }


def tolerance(study):
    """What docs/models.md promises of a new fit."""
    return 1e-5 if "ridge" in study.split("/")[1] else 2e-3


def printed_numbers(text):
    return sorted(float(number) for number in re.findall(r"-?\d+\.\d+", text))


class Release:
    """A folder of fixtures, with the predictions, explanations and next trials that its release gave."""

    def __init__(self, name):
        self.folder = FIXTURES / name
        self.predictions = self._expected("predictions")
        self.explanations = self._expected("explanations")
        self.resumed = self._expected("resumed")

    def _expected(self, name):
        return json.loads((self.folder / "expected" / f"{name}.json").read_text(encoding="utf-8"))

    def model_files(self):
        return {path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*.gramtune")}

    def study_names(self):
        return {path.stem for path in self.folder.glob("*.toml")}

    def test_rows(self):
        return pd.read_json(self.folder / "test.jsonl", lines=True, precise_float=True)

    def restore(self):
        """Copy the study files, the data and the database to the working directory, but no outputs."""
        ignored = shutil.ignore_patterns("expected", "models", "outputs")
        shutil.copytree(self.folder, ".", dirs_exist_ok=True, ignore=ignored)
        restore_database(self.folder)

    def restore_outputs(self, name):
        return shutil.copytree(self.folder / "outputs" / name, Path("storage", name))

    def budget(self, name):
        """Two trials more than are stored."""
        return 1 + max(trial["slot"] for trials in self.resumed[name].values() for trial in trials)

    def assert_resumed(self, name, before):
        """The trials `before` are unchanged, and are followed by the two that the release ran next."""
        after = trials_of(name)
        stored = self.budget(name) - 2
        assert before.keys() == after.keys() == self.resumed[name].keys()
        for study, expected in self.resumed[name].items():
            assert len(before[study]) == stored, study
            assert after[study][:stored] == before[study], study
            added = sorted(after[study][stored:], key=lambda trial: trial.user_attrs["slot"])
            assert [(trial.state.name, trial.user_attrs["slot"], trial.params) for trial in added] == [
                ("COMPLETE", old["slot"], old["params"]) for old in expected
            ], study
            for trial, old in zip(added, expected, strict=True):
                scores = [trial.value, *trial.user_attrs["fold_scores"]]
                assert scores == pytest.approx([old["score"], *old["fold_scores"]], abs=tolerance(study)), study

    def assert_predicts_as_stored(self, model, path=None, within=1e-6):
        """The stored `model`, or the file at `path`, predicts what `model` did. The table may have gained columns."""
        stored = self.predictions[model]
        predicted = gramtune.load(path or self.folder / model).predict(self.test_rows(), **stored["options"])
        assert [column for column in predicted if column in stored["columns"]] == list(stored["columns"])
        for column, cells in stored["columns"].items():
            expected = pytest.approx(cells, abs=within) if isinstance(cells[0], float) else cells
            missing_as_none = predicted[column].astype(object).where(predicted[column].notna(), None)
            assert missing_as_none.tolist() == expected, column

    def assert_explains_as_stored(self, model, command):
        """The numbers are held, but neither the layout nor the order of n-grams that tie."""
        stored = self.explanations[model]
        output = command("explain", self.folder / model, *stored["arguments"]).out
        assert printed_numbers(output) == pytest.approx(printed_numbers(stored["output"]), abs=1.5e-4)
