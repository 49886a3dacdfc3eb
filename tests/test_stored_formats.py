"""What a release stored must open in every later one. A folder of tests/fixtures is never rewritten."""

import gzip
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import gramtune
from tests.support import ROOT, summary

RELEASES = sorted(path for path in (ROOT / "tests/fixtures").glob("v*") if path.name[1:].isdigit())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_models_predict_as_they_did(release):
    expected = json.loads((release / "predictions.json").read_text())
    assert len(expected) == 9
    for variant, columns in expected.items():
        predicted = gramtune.load(release / f"{variant}.gramtune").predict(pd.read_csv(release / "test.csv"))
        pd.testing.assert_frame_equal(predicted, pd.DataFrame(columns), rtol=1e-6)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("variant", ["ridge-factored", "svm-hierarchical", "word-logistic"])
def test_studies_resume(release, variant, command):
    shutil.copytree(release, ".", dirs_exist_ok=True)
    Path("storage").mkdir()
    Path("storage/studies.db").write_bytes(gzip.decompress(Path("studies.db.gz").read_bytes()))
    study = (f"{variant.split('-')[0]}.toml", "--variant", variant)
    before = json.loads(command("best", *study, "--json").out)["studies"][0]
    assert before["finished"] == 2

    command("run", *study, "--trials", 3)
    assert summary(variant)["finished"] == 3
    assert all(old in json.loads(command("best", *study, "--json").out)["studies"][0]["best"] for old in before["best"])
