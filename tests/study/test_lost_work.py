"""Nothing is overwritten, mixed up or stranded, and a bad file is refused plainly."""

import json
import os
import shutil
import tomllib
import zipfile
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from gramtune import TextRegressor
from tests.support import FEATURES, blend_of, read_tsv, table, topics, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
ROWS = table(40)


def test_init_gives_a_study_of_other_targets_another_name(command):
    ROWS.to_csv("rows.csv", index=False)
    for path, target in (("a.toml", "kind"), ("b.toml", "x"), ("c.toml", "kind")):
        command("init", "rows.csv", "--text", "text", "--target", target, "-o", path)
    assert [tomllib.loads(Path(f"{name}.toml").read_text())["name"] for name in "abc"] == ["rows", "rows-x", "rows"]


def test_a_namesake_of_other_targets_is_refused(finished_study, command):
    before = Path("storage/demo/report.html").read_bytes()
    assert "'demo' belongs to a study of 'x', 'y'" in command("run", write_study("svm"), status=2).err
    assert Path("storage/demo/report.html").read_bytes() == before


def test_estimators_that_share_a_storage_use_only_their_own_trials(command):
    def fitted(trials, storage="sqlite:///shared.db", **keys):
        return TextRegressor(trials, variants="ridge", storage=storage, space=FEATURES, n_jobs=1, **keys).fit(
            ROWS.text, ROWS.x
        )

    def stored():
        return sorted(
            int(row.split()[2]) for row in command("list", "--storage", "sqlite:///shared.db").out.splitlines()[1:]
        )

    eight = fitted(8)
    two = fitted(2)
    assert (eight.summary_["finished"], two.summary_["finished"], two.summary_["budget"]) == (8, 2, 2)
    assert {member["slot"] for member in two.summary_["members"]} <= {0, 1}
    assert {member["slot"] for member in eight.summary_["members"]} - {0, 1}
    assert fitted(9).summary_["finished"] == 9
    assert stored() == [9]

    for power in (1, 3, 1):
        fitted(1, metric=lambda gold, predicted, power=power: np.mean(np.abs(gold - predicted) ** power))
    assert stored() == [1, 1, 9]


def test_a_kill_at_any_rename_strands_none_of_the_users_files(command):
    """What a kill would leave is copied before each rename, and the next command is run on each copy."""
    study = write_study(data={"targets": ["x"]}, train=ROWS, test=False, trials=1, folds=2, blend=True, space=FEATURES)
    out = Path("storage/demo")
    command("run", study, "--variant", "ridge")
    for name in ("blend", "ridge"):
        (out / name / "plots").mkdir()
        (out / name / "plots/one.txt").write_text(name)
        (out / name / "notes.txt").write_text(name)
    expected = sorted(out.rglob("*"))
    numbers = count()

    def copying_first(rename):
        def call(source, destination):
            if Path(destination).is_relative_to(out) and ".part/" not in str(destination):
                shutil.copytree(out, f"killed-{next(numbers)}")
            rename(source, destination)

        return call

    with mock.patch.multiple(os, rename=copying_first(os.rename), replace=copying_first(os.replace)):
        command("ensemble", study, "--variant", "ridge")
    assert next(numbers) >= 2 * 2 + 1 + 2 * 2, "each folder moves twice, then the report and the user's files"
    for killed in Path().glob("killed-*"):
        shutil.rmtree(out)
        killed.rename(out)
        command("report", study)
        assert sorted(out.rglob("*")) == expected, killed
        assert all(path.read_text() == path.parts[2] for path in out.rglob("*.txt"))


def test_a_label_with_a_comma_reads_back_as_one(command):
    rows = topics({"Food, drink": 15, "Food": 15, "bug": 15}, signal=0.8)
    rows["tags"] = [[label, *["bug"] * (label == "Food")] for label in rows.label]
    blend_of(rows[:33], ["tags"], rows[33:], {"multilabel": True})
    cells = read_tsv("storage/demo/blend/predictions.tsv").predicted_tags
    assert set(cells) == {'["Food, drink"]', "Food,bug", "bug"}
    compared = command("compare", "demo", "storage/demo/blend/predictions.tsv", "--format", "json").out
    result, file = json.loads(compared)["entries"]
    assert result["score"]["value"] == file["score"]["value"] == 1


@pytest.mark.parametrize(("key", "value"), [("text", ""), ("text", ["text", " "]), ("targets", [""]), ("group", "")])
def test_an_empty_column_name_is_refused_by_its_key(command, key, value):
    assert f"`data.{key}" in command("run", write_study(data={key: value}), status=2).err


def test_a_model_file_that_expands_too_far_is_refused_unread(finished_study, command):
    shutil.copy("storage/demo/ridge/training-data.zip", ".")
    with (
        zipfile.ZipFile("storage/demo/ridge/model.gramtune") as model,
        zipfile.ZipFile("big.gramtune", "w", zipfile.ZIP_DEFLATED) as big,
    ):
        for name in model.namelist():
            big.writestr(name, model.read(name) + b" " * (2**26 * (name == "model.json")))
    with mock.patch.object(zipfile.ZipFile, "open", side_effect=AssertionError):
        assert "damaged" in command("predict", "big.gramtune", "test.csv", status=2).err
