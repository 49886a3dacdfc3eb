"""The runtime's files by themselves, under the name `gramtune_runtime`, against `gramtune.load`."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from gramtune.model.file.archive import is_compact_file
from tests.runtime.agreement import assert_as_gramtune, copy_runtime
from tests.support import ROOT

FIXTURES = ROOT / "tests/fixtures"


@pytest.mark.parametrize("release", ["v2", "0.1-blend", "0.2"])
def test_the_runtime_alone_serves_every_compact_model_of_a_release(release):
    rows_file = FIXTURES / release / "test.jsonl"
    paths = sorted((FIXTURES / release).rglob("*.gramtune"))
    copy_runtime(Path.cwd())
    command = [sys.executable, "-I", Path(__file__).with_name("standalone.py"), Path.cwd(), rows_file, *paths]
    results = json.loads(subprocess.check_output(command, text=True))

    rows = pd.read_json(rows_file, lines=True, precise_float=True)
    assert sum(map(is_compact_file, paths)) >= 4
    for path, result in zip(paths, results, strict=True):
        if is_compact_file(path):
            assert_as_gramtune(result, path, rows)
        else:
            assert "Install gramtune and use `gramtune.load`" in result


def test_the_two_packages_have_one_version_and_one_numpy():
    full = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    small = tomllib.loads((ROOT / "runtime/pyproject.toml").read_text())["project"]
    assert small["version"] == full["version"]
    assert small["requires-python"] == full["requires-python"]
    assert small["dependencies"] == [name for name in full["dependencies"] if name.startswith("numpy")]
