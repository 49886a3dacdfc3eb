"""Which results a study has, and what becomes of those that it has outgrown."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import gramtune
from tests.support import FEATURES, summary, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
OUT = Path("storage/demo")
KEYS = {"data": {"targets": ["x"]}, "variants": ["ridge", "ridge-factored"], "trials": 2, "folds": 2, "blend": True}
KEYS |= {"space": FEATURES | {"ridge-factored": {"char_ngrams": 1}}}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A blend study after a plain run, and after one that names a variant."""
    plain = tmp_path_factory.mktemp("plain")
    named = tmp_path_factory.mktemp("named")

    def run(folder, **arguments):
        out = folder / "storage"
        study = write_study(folder=folder, **KEYS)
        return gramtune.run(study, workers=1, out=out, storage=f"sqlite:///{out}/studies.db", **arguments)

    returned = run(plain)
    shutil.copytree(plain, named, dirs_exist_ok=True)
    return SimpleNamespace(plain=plain, returned=returned, named=named, returned_named=run(named, variant="ridge"))


@pytest.fixture
def two_results(runs):
    shutil.copytree(runs.named, ".", dirs_exist_ok=True)


def folders():
    return sorted(path.name for path in OUT.iterdir() if path.is_dir())


def page():
    return (OUT / "report.html").read_text(encoding="utf-8")


def shown():
    return sorted(set(re.findall('<a href="([^"]*)/summary.json">', page())))


def assert_outdated(name, outcome):
    assert [path.parent.name for path in OUT.glob("*/outdated.txt")] == [name]
    assert name not in shown()
    assert all(f"outdated, so the report leaves them out: {OUT / name}." in text for text in (outcome.err, page()))
    assert len(gramtune.load(OUT / name / "model.gramtune").predict(["ban"])) == 1


def test_a_blend_study_has_one_result_and_returns_every_search(runs, command):
    shutil.copytree(runs.plain, ".", dirs_exist_ok=True)
    assert folders() == shown() == ["blend"]
    assert not (OUT / "blend/training-data.zip").exists()
    assert runs.returned == summary("blend")["variants"] | {"blend": summary("blend")}

    searches = json.loads(command("best", "study.toml", "--json").out)["studies"]
    for name, stored in zip(KEYS["variants"], searches, strict=True):
        entry = runs.returned[name]
        assert entry["cv"]["best"] == stored["best"][0]["score"]
        assert {"variant": name, "budget": 2, "finished": 2, "failed": 0, "pruned": 0}.items() <= entry.items()
        assert f"The search demo/{name}" in page()
    assert runs.returned["ridge"]["cv"] != runs.returned["ridge-factored"]["cv"]


def test_naming_a_variant_adds_its_result(runs, two_results):
    assert folders() == shown() == ["blend", "ridge"]
    assert (OUT / "ridge/training-data.zip").exists()
    assert runs.returned_named == runs.returned | {"ridge": summary("ridge")}
    assert summary("blend")["variants"]["ridge"]["cv"] == runs.returned["ridge"]["cv"]
    # The trials scored compact models, so the exact ensemble's score is that of its own out-of-fold predictions.
    table = pd.read_csv(OUT / "ridge/cv-predictions.tsv", sep="\t")
    errors = (table.predicted_x - table.gold_x).pow(2).groupby(table.fold).mean().pow(0.5)
    assert summary("ridge")["cv"]["best"] == pytest.approx(errors.mean())


def test_compare_builds_the_variant_that_it_names(two_results, command):
    entries = json.loads(command("compare", "study.toml", "study.toml:ridge-factored", "--format", "json").out)
    assert [row["entry"] for row in entries["entries"]] == ["demo/blend", "demo/ridge-factored"]
    assert folders() == shown() == ["blend", "ridge", "ridge-factored"]


def test_more_trials_outdate_a_variants_result_until_it_is_written_again(two_results, command):
    assert_outdated("ridge", command("run", "study.toml", "--trials", 3))
    assert "storage/demo/ridge is outdated" in command("compare", "demo", "storage/demo/ridge").err
    assert "outdated" not in command("report", "study.toml", "--variant", "ridge").err
    assert not list(OUT.glob("*/outdated.txt"))
    assert (shown(), summary("ridge")["finished"]) == (["blend", "ridge"], 3)


def test_a_blend_that_is_switched_off_is_outdated_and_compare_skips_it(two_results, command):
    assert_outdated("blend", command("report", write_study(**KEYS | {"blend": False}), "--variant", "ridge"))
    (entry,) = json.loads(command("compare", "demo", "--format", "json").out)["entries"]
    assert entry["entry"] == "demo/ridge"


def test_a_result_that_quotes_texts_is_outdated_once_that_is_forbidden(two_results, command):
    assert_outdated("ridge", command("report", write_study(**KEYS, quote_texts=False)))


def test_the_result_of_a_deleted_study_is_outdated_though_the_new_one_has_as_many_trials(two_results, command):
    command("delete", "demo", "--yes")
    assert_outdated("ridge", command("run", "study.toml"))


def test_a_result_in_the_releases_format_is_outdated(two_results, command):
    path = OUT / "ridge/.report-data.json"
    path.write_text('{"format_version": 1}')
    assert_outdated("ridge", command("report", "study.toml"))
