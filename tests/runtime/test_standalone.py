"""The runtime's files by themselves, under another package name, against `gramtune.load`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import gramtune
from gramtune.model.file.archive import is_compact_file, load_model
from gramtune.runtime.compact import read_compact_model
from tests.support import ROOT

FIXTURES = ROOT / "tests/fixtures"
RUNTIME = Path(gramtune.__file__).parent / "runtime"


def rows_of(release):
    return pd.read_json(FIXTURES / release / "test.jsonl", lines=True, precise_float=True)


def as_columns(rows, names):
    """The cells as a CSV file would hold them. Vectors stay lists."""
    columns = {}
    for name in names:
        cells = rows[name].astype(object).where(rows[name].notna(), "")
        columns[name] = [cell if isinstance(cell, list) else str(cell) for cell in cells]
    return columns


@pytest.mark.parametrize("release", ["v2", "0.1-blend", "0.2"])
def test_the_runtime_alone_gives_the_answers_of_gramtune(release):
    rows = rows_of(release)
    requests = []
    expected_tables = []
    for path in filter(is_compact_file, sorted((FIXTURES / release).rglob("*.gramtune"))):
        model, info = load_model(path)
        requests.append([str(path), as_columns(rows, info.columns.input_columns)])
        expected_tables.append(gramtune.load(path).predict(rows, probabilities=not model.task.numeric))
    assert len(requests) >= 4

    shutil.copytree(RUNTIME, "gramtune_runtime", ignore=shutil.ignore_patterns("__pycache__"))
    Path("requests.json").write_text(json.dumps(requests))
    command = [sys.executable, "-I", Path(__file__).with_name("standalone.py"), Path.cwd(), "requests.json"]
    tables = json.loads(subprocess.check_output(command, text=True))

    for (path, _), table, expected in zip(requests, tables, expected_tables, strict=True):
        assert any(column.startswith("predicted_") for column in table), path
        for column, cells in table.items():
            wanted = expected[column].astype(object).where(expected[column].notna(), None).tolist()
            if isinstance(cells[0], float):
                wanted = pytest.approx(wanted, rel=0, abs=1e-9)
            assert cells == wanted, (path, column)


def test_a_model_of_several_members_is_refused():
    with pytest.raises(gramtune.GramtuneError, match="is not one linear model"):
        read_compact_model(FIXTURES / "v1/svm.gramtune")


def test_a_missing_column_is_named():
    model = read_compact_model(FIXTURES / "0.2/models/kappa.export.gramtune")
    with pytest.raises(gramtune.GramtuneError, match="reads the column 'text', but the input has only 'body'"):
        model.predict({"body": ["a text"]})
