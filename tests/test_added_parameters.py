"""A study or model that was stored before `tokens` existed takes its default."""

import gzip
import shutil
from pathlib import Path

import pytest
import tomlkit

import gramtune
from tests.crew import outcomes
from tests.support import ROOT, table

RELEASE = ROOT / "tests/fixtures/v1"
URL = "sqlite:///storage/studies.db"


def restore_study(tokens=None):
    """The stored `svm` study, with `tokens` added to its study file's space."""
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)
    Path("storage").mkdir()
    Path("storage/studies.db").write_bytes(gzip.decompress(Path("studies.db.gz").read_bytes()))
    document = tomlkit.parse(Path("svm.toml").read_text())
    assert "tokens" not in document["space"]
    document["sampler"] = "random"  # as it was when the study was stored, so that a new one can be set beside it
    document["data"]["normalize"] = "none"
    if tokens:
        document["space"]["tokens"] = tokens
    Path("svm.toml").write_text(tomlkit.dumps(document))
    return "svm.toml", "--variant", "svm", "--workers", 1


@pytest.mark.parametrize("tokens", [None, "whitespace"])
def test_a_study_resumes_with_the_default_left_out_or_spelled_out(tokens, command):
    study = restore_study(tokens)
    before = outcomes(URL, "demo/svm")
    command("run", *study, "--trials", 3)
    after = outcomes(URL, "demo/svm")
    assert (after[:2], [state for _, state, *_ in after]) == (before, ["COMPLETE"] * 3)

    command("worker", *study, "--trials", 3, "--name", "new")
    for (*resumed, score), (*new, new_score) in zip(after, outcomes(URL, "new/svm"), strict=True):
        assert (resumed, score) == (new, pytest.approx(new_score, abs=2e-3))


def test_another_value_is_a_change_from_the_default(command):
    message = command("worker", *restore_study("punctuation"), status=2).err
    assert "`space.tokens` was whitespace and is now punctuation" in message


@pytest.mark.parametrize(
    ("variant", "column", "released"),
    [
        ("ridge", "predicted_sum", [2.5622021418, 2.5306968252, 2.5511071288]),
        ("svm", "score_kind", [-0.5624280826, -0.4958691925, -0.4777032291]),
    ],
)
def test_a_model_leaves_punctuation_on_its_words_as_the_release_did(variant, column, released):
    """The other stored predictions are of texts without punctuation, where `tokens` makes no difference."""
    texts = [text.replace(" ", ", ") for text in table(3, seed=3).text]
    predicted = gramtune.load(RELEASE / f"{variant}.gramtune").predict(texts)
    assert list(predicted[column]) == pytest.approx(released, rel=1e-6)
