"""The ways in: --help and make."""

import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "gramtune", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1].split(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "numpy", "sklearn", "pandas", "optuna"}


def make(*arguments):
    command = ["make", "-C", ROOT, "--no-print-directory", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_make_passes_its_variables_as_flags():
    words = make("--dry-run", "study", "TASK=2", "TRIALS=7", "DATA=my data", "ARGS=--nested").splitlines()[-1].split()
    assert " ".join(words[2:]) == "run 'task2' --trials '7' --data 'my data' --nested"


def test_make_hands_the_storage_over_whole_and_unprinted():
    url = "postgresql://me:s3$c'ret@localhost/db"
    assert "s3" not in make("--dry-run", "worker", f"STORAGE={url}")
    assert make("--eval", "show: ; @printenv GRAMTUNE_STORAGE", "show", f"STORAGE={url}").strip() == url
