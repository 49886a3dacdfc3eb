"""A result's files are replaced together or not at all."""

import errno
from pathlib import Path
from unittest import mock

import pytest

import gramtune
from gramtune.api.finalize import finalizer, write
from gramtune.report.data import ReportData
from tests.support import read_tsv, summary, table, write_study

FOLDER = Path("storage/demo/ridge")
DISK_FULL = OSError(errno.ENOSPC, "No space left on device", "a file")
STAGES = {
    "scoring": (finalizer, "evaluate"),
    "the first file": (write, "save_model"),
    "the summary": (write, "write_json"),
    "the last file": (ReportData, "save"),
}


@pytest.fixture
def old_files(finished_study):
    """A finished study, whose next run has one more trial and another test set."""
    (FOLDER / "notes.txt").write_text("the user's")
    write_study(test=table(20, seed=2), trials=5)
    return contents()


def contents():
    """Everything beside the result's folder too, so that a draft that is left behind shows."""
    paths = (path for path in FOLDER.parent.rglob("*") if path.name != ".lock")
    return {path: path.is_file() and path.read_bytes() for path in paths}


def test_a_run_replaces_every_file_but_the_users(old_files, command):
    inodes = {path: path.stat().st_ino for path in FOLDER.iterdir()}
    command("run", "study.toml")
    assert contents().keys() == old_files.keys()
    assert [path.name for path, inode in inodes.items() if path.stat().st_ino == inode] == ["notes.txt"]
    assert len(read_tsv(FOLDER / "predictions.tsv")) == 20
    assert summary()["finished"] == 5


def test_predictions_do_not_outlive_their_test_set(old_files, command):
    command("ensemble", write_study(test=False))
    assert old_files.keys() - contents().keys() == {FOLDER / "predictions.tsv"}


@pytest.mark.parametrize("stage", STAGES)
def test_a_failure_leaves_the_old_folder_whole(old_files, stage):
    with (
        mock.patch.object(*STAGES[stage], side_effect=DISK_FULL),
        pytest.raises(gramtune.GramtuneError, match="No space left"),
    ):
        gramtune.run("study.toml", workers=1)
    assert contents() == old_files


def test_an_interrupt_between_the_two_renames_puts_the_old_folder_back(old_files):
    rename = Path.rename

    def interrupted(source, destination):
        if source.suffix == ".part" and destination == FOLDER:
            raise KeyboardInterrupt
        return rename(source, destination)

    with mock.patch.object(Path, "rename", interrupted), pytest.raises(KeyboardInterrupt):
        gramtune.run("study.toml", workers=1)
    assert contents() == old_files


def test_a_failed_first_write_leaves_no_folder():
    with (
        mock.patch.object(ReportData, "save", side_effect=DISK_FULL),
        pytest.raises(gramtune.GramtuneError, match="No space left"),
    ):
        gramtune.run(write_study(trials=1, test=False), workers=1)
    assert contents() == {}
