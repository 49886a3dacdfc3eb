"""A command parses each table once and checks its rows once. A worker only searches."""

from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

from gramtune.data import dataset
from gramtune.data.holding import hold_rows
from gramtune.data.readers.records import read_frame
from gramtune.encoders import pairs
from gramtune.study import checks
from gramtune.studyfile.schema import ReadOptions
from tests.support import FEATURES, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
GRADED = table(60).assign(grade=lambda rows: rows.level.str[1].astype(int), author_id=lambda rows: rows.index % 10)
QUICK = {"trials": 1, "folds": 2, "blend": True, "space": FEATURES}


@pytest.fixture
def opened(monkeypatch):
    """How often each file has been opened as a table, whose reader goes through its rows once."""
    counts = Counter()
    open_table = dataset.open_table

    def counting(path, *arguments):
        counts[path.name] += 1
        return open_table(path, *arguments)

    monkeypatch.setattr(dataset, "open_table", counting)
    return counts


@pytest.fixture
def shift_check(monkeypatch):
    monkeypatch.setattr(checks, "shift_warnings", mock.Mock(wraps=checks.shift_warnings))
    return checks.shift_warnings


def mixed_study():
    """A blend of a classifier and a regressor, with a holdout beside a test file."""
    data = {"targets": ["grade"], "holdout": 0.25}
    return write_study("svm", data, GRADED[:45], GRADED[45:], variants=["svm", "ridge"], **QUICK)


def test_run_parses_and_checks_once(command, opened, shift_check):
    said = command("run", mixed_study()).err
    assert opened == {"train.csv": 1, "test.csv": 1}
    assert shift_check.call_count == 1
    assert said.count("'author_id' may name a source") == 1


def test_a_worker_checks_nothing_and_best_and_delete_read_nothing(command, opened, shift_check):
    assert "author_id" not in command("worker", mixed_study()).err
    command("best", "study.toml")
    command("delete", "demo", "--yes")
    assert opened == {"train.csv": 1, "test.csv": 1}
    assert shift_check.call_count == 0


def test_init_parses_once_even_if_it_adds_a_condition(command, opened, shift_check):
    GRADED.assign(answer=["accept"] * 50 + ["reject"] * 10).to_csv("train.csv", index=False)
    table(20, seed=1).to_csv("test.csv", index=False)
    said = command("init", "train.csv", "--test", "test.csv", "--holdout", 0.2, "--text", "text", "--target", "kind")
    assert 'answer = "accept"' in Path("study.toml").read_text()
    assert "50 rows share its 10 values" in said.err
    assert opened == {"train.csv": 1, "test.csv": 1}
    assert shift_check.call_count == 1


def test_the_ngrams_of_pairs_are_counted_once(command):
    rows = table(40).assign(second=table(40, seed=2).text)
    pairs._commonest_ngrams.cache_clear()
    data = {"text": ["text", "second"], "targets": ["x"]}
    command("run", write_study("pair-ridge", data, rows, test=False, **QUICK | {"space": {}}))
    assert pairs._commonest_ngrams.cache_info().misses == 1


def test_held_rows_leave_out_a_column_of_vectors_unless_it_is_wanted():
    frame = table(3).assign(wanted=[[1], [2], [3]], other=[[4], [5], [6]])
    held = read_frame(frame, "the frame", ReadOptions())
    hold_rows(held, ["text"], ["wanted", "absent"])
    columns = dict(zip(held.columns, zip(*(cells for _, cells in held.rows), strict=True), strict=True))
    assert (columns["text"], columns["kind"]) == (tuple(frame.text), tuple(frame.kind))
    assert [cell.value for cell in columns["wanted"]] == [[1], [2], [3]]
    assert [cell.value for cell in columns["other"]] == [[4], [4], [4]]
