"""`report` never shows outputs that the study has outgrown."""

from pathlib import Path
from unittest import mock

import pytest

from gramtune.variants.registry import BUILT_IN
from tests.support import summary, table

pytestmark = pytest.mark.usefixtures("light_runs")


def page():
    return Path("storage/demo/report.html").read_text(encoding="utf-8")


def correlation():
    return summary()["scores"]["test"]["sum"]["spearman"]["value"]


def write_reversed(path):
    frame = table(30, seed=1)
    frame.assign(x=-frame.x, y=-frame.y).to_csv(path, index=False)


def test_only_a_changed_test_file_is_scored_again(finished_study, command):
    before = correlation()
    model = Path("storage/demo/ridge/model.gramtune")
    written = model.stat().st_mtime_ns
    command("report", "study.toml")
    assert model.stat().st_mtime_ns == written

    write_reversed("test.csv")
    command("report", "study.toml")
    assert correlation() == -before


def test_a_later_nested_search_is_taken_in(finished_study, command):
    command("worker", "study.toml", "--nested")
    command("report", "study.toml")
    assert "nested" in summary()["cv"]


def test_a_test_set_of_one_command_is_named_and_not_silently_compared(finished_study, command):
    command("run", "study.toml", "--variant", "ridge-factored", "--trials", 1)
    assert "different test sets" not in page()
    write_reversed("late.csv")
    assert "different test sets" in command("ensemble", "study.toml", "--variant", "ridge", "--test", "late.csv").err
    command("report", "study.toml")
    assert correlation() < 0
    assert "The test set was late.csv" in page()
    assert "different test sets" in page()


def test_a_variant_of_another_process_stays_in_the_report(finished_study, command):
    command("run", "study.toml", "--variant", "ridge-factored", "--trials", 1)
    with mock.patch.dict(BUILT_IN):
        del BUILT_IN["ridge-factored"]
        command("report", "study.toml")
    assert '<a href="ridge-factored/summary.json">' in page()


def test_a_changed_test_file_ends_the_test_set_of_one_command(finished_study, command):
    before = correlation()
    table(25, seed=3).to_csv("late.csv", index=False)
    command("ensemble", "study.toml", "--test", "late.csv")
    write_reversed("test.csv")
    assert "was scored on late.csv" in command("report", "study.toml").err
    assert correlation() == -before


def test_a_missing_file_is_written_again(finished_study, command):
    before = (path := Path("storage/demo/ridge/predictions.tsv")).read_text()
    path.unlink()
    command("report", "study.toml")
    assert path.read_text() == before


def test_damaged_test_predictions_are_worked_around_and_then_written_again(finished_study, command):
    folder = Path("storage/demo/ridge")
    arguments = ("compare", "demo", "again=demo", "--format", "csv")
    before = command(*arguments).out
    (folder / ".scored-test.zip").write_bytes(bytes(100))
    assert command(*arguments, "--test", "test.csv").out == before
    command("report", "study.toml")
    assert command(*arguments).out == before
