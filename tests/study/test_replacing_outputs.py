"""A command's outputs are replaced together or not at all, and no fault of the machine costs a trial."""

import errno
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import gramtune
from gramtune.variants.cache import SharedCache
from gramtune.variants.evaluator import TrialEvaluator
from tests.support import GRAMTUNE, read_tsv, summary, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
FOLDER = Path("storage/demo/ridge")
FAULTS = {
    "no space": OSError(errno.ENOSPC, "No space left on device"),
    "no permission": PermissionError(errno.EACCES, "Permission denied"),
    "an interrupt": KeyboardInterrupt(),
}
WATCHERS = []
sys.addaudithook(lambda event, arguments: WATCHERS and WATCHERS[0](event, arguments))


@contextmanager
def failing_write(fault, is_chosen):
    """Raise `fault` at each creation, opening or renaming in `storage` for which `is_chosen(path)` holds."""
    raised = []
    parent = os.getpid()

    def watch(event, arguments):
        if isinstance(fault, KeyboardInterrupt) and os.getpid() != parent:  # Forked processes ignore Ctrl-C.
            return
        writes = event in ("os.rename", "os.mkdir") or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        path = str(arguments[event == "os.rename"]) if writes else ""
        if "storage/" in path and not (event == "os.mkdir" and Path(path).is_dir()) and is_chosen(path):
            raised.append(path)
            raise type(fault)(*fault.args, *[str(arguments[0])] * isinstance(fault, OSError))

    with mock.patch(f"{__name__}.WATCHERS", [watch]):
        yield raised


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


def results():
    """The outputs without the times that they hold."""
    files = {path: content for path, content in contents().items() if path.suffix in (".tsv", ".txt") or not content}
    for path in FOLDER.parent.glob("*/summary.json"):
        files[path] = json.loads(path.read_text(), object_hook=lambda entry: entry | {"search_seconds": 0})
        files[path.with_name("trials.csv")] = [row.rpartition(",")[0] for row in path.with_name("trials.csv").open()]
    return files, sorted(contents()), "20 test rows" in Path("storage/demo/report.html").read_text()


def test_a_run_replaces_every_file_but_the_users_and_keeps_permissions(old_files, command):
    (FOLDER / "model.gramtune").chmod(0o600)
    inodes = {path: path.stat().st_ino for path in FOLDER.iterdir()}
    command("run", "study.toml")
    assert contents().keys() == old_files.keys()
    assert [path.name for path, inode in inodes.items() if path.stat().st_ino == inode] == ["notes.txt"]
    assert (FOLDER / "model.gramtune").stat().st_mode & 0o777 == 0o600
    assert len(read_tsv(FOLDER / "predictions.tsv")) == 20
    assert summary()["finished"] == 5


def test_predictions_do_not_outlive_their_test_set(old_files, command):
    command("ensemble", write_study(test=False))
    assert old_files.keys() - contents().keys() == {FOLDER / "predictions.tsv", FOLDER / ".scored-test.zip"}


@pytest.mark.parametrize("name", ["ridge/summary.json", "report.html"])
def test_a_failed_write_names_the_users_file_and_changes_nothing(old_files, command, name):
    with failing_write(FAULTS["no space"], lambda path: path.endswith(Path(name).name)):
        message = command("ensemble", "study.toml", status=2).err
    assert message.splitlines()[-1].startswith(f"Error: storage/demo/{name}: No space left on device.")
    assert contents() == old_files


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_each_write_of_a_run_fails_in_turn(fault):
    space = {"char_ngrams": 2, "word_ngrams": 1, "lowercase": "words"}
    keys = {"data": {"targets": ["x"]}, "train": table(30), "space": space, "folds": 2, "blend": True}
    gramtune.run(write_study(trials=1, test=table(10, seed=1), **keys), variant="ridge", workers=1)
    (FOLDER / "notes.txt").write_text("the user's")
    shutil.copytree("storage", "before")
    old = contents()
    gramtune.run(write_study(trials=3, test=table(20, seed=2), **keys), variant="ridge", workers=1)
    new = results()
    outcomes = set()

    for failing in count():
        shutil.rmtree("storage")
        shutil.copytree("before", "storage")
        numbers = count()
        with failing_write(FAULTS[fault], lambda _: next(numbers) == failing) as raised:  # noqa: B023
            try:
                gramtune.run("study.toml", variant="ridge", workers=1)
            except (gramtune.GramtuneError, KeyboardInterrupt) as error:
                outcomes.add(".part" in str(error) and str(error))
        if not raised:
            break
        outcomes.add("old" if contents() == old else "new" if results() == new else f"mixed by {raised}")
        gramtune.run("study.toml", variant="ridge", workers=1)
        assert results() == new, raised
    assert outcomes == {False, "old", "new"}
    assert failing > 30


def test_a_failed_first_write_leaves_no_folder():
    with (
        failing_write(FAULTS["no space"], lambda path: path.endswith("trials.csv")),
        pytest.raises(gramtune.GramtuneError, match="No space left"),
    ):
        gramtune.run(write_study(trials=1, test=False), workers=1)
    assert contents() == {}


@pytest.mark.slow
def test_commands_at_once_leave_the_outputs_of_one(command):
    command("run", write_study(blend=True), "--variant", "ridge")
    for size in (21, 22, 23):
        table(size, seed=size).to_csv(f"{size}.csv", index=False)
    running = [
        subprocess.Popen([*GRAMTUNE, "ensemble", "study.toml", "--variant", "ridge", "--test", f"{size}.csv"])
        for size in (21, 22, 23)
    ]
    assert [process.wait() for process in running] == [0, 0, 0]
    (size,) = {len(read_tsv(path)) for path in FOLDER.parent.glob("*/predictions.tsv")}
    assert Path("storage/demo/report.html").read_text().count(f"The test set was {size}.csv") == 2
    assert not list(FOLDER.parent.glob(".*.*"))


def test_a_search_goes_on_without_its_cache(finished_study, command):
    expected = [member["score"] for member in summary()["members"]]
    with failing_write(FAULTS["no space"], lambda path: ".cache" in path) as raised:
        assert "without its cache" in command("run", "study.toml", "--name", "full").err
    assert raised
    assert summary(name="full")["failed"] == 0
    assert [member["score"] for member in summary(name="full")["members"]] == pytest.approx(expected, abs=1e-9)


def test_a_damaged_cache_entry_is_not_used():
    SharedCache(Path("cache")).put("path", np.arange(100.0))
    assert [array.sum() for array in SharedCache(Path("cache")).versions("path")] == [4950]
    content = Path("cache/path.npy").read_bytes()
    for damaged in (content[:300] + bytes(200) + content[500:], content[:300], b""):
        Path("cache/path.npy").write_bytes(damaged)
        assert list(SharedCache(Path("cache")).versions("path")) == []


@pytest.mark.slow
@pytest.mark.parametrize(("variant", "workers"), [("ridge", 1), ("svm", 2)])
@pytest.mark.parametrize("fault", [MemoryError(), OSError(errno.ESTALE, "Stale file handle")], ids=["memory", "mount"])
def test_a_fault_of_the_machine_uses_up_no_slot(command, variant, workers, fault):
    with mock.patch.object(TrialEvaluator, "fold_score", side_effect=fault):
        message = command("worker", write_study(variant, trials=2), "--workers", workers, status=1).err
    assert "memory" in message
    assert "Traceback" not in message
    command("worker", "study.toml")
    assert "2 of 2 finished, 0 running, 0 failed" in command("best", "study.toml").out


def test_leftovers_of_a_deleted_study_are_named(finished_study, command):
    Path("storage/demo/export.gramtune").touch()
    os.utime("storage/demo/export.gramtune", (0, 0))
    command("delete", "demo", "--yes")
    message = command("run", "study.toml", "--variant", "ridge-per-text", "--trials", 1).err
    assert "outdated, so the report leaves them out: storage/demo/ridge, storage/demo/export.gramtune." in message


def test_an_output_file_keeps_its_mode_and_its_links(finished_study, command):
    Path("private.tsv").touch(0o600)
    Path("link.tsv").symlink_to("private.tsv")
    command("predict", FOLDER / "model.gramtune", "test.csv", "-o", "link.tsv")
    assert Path("link.tsv").is_symlink()
    assert (len(read_tsv("private.tsv")), Path("private.tsv").stat().st_mode & 0o777) == (30, 0o600)


def test_standard_input_is_never_overwritten(finished_study, command):
    before = Path("test.csv").read_bytes()
    with Path("test.csv").open() as file, mock.patch("sys.stdin", file):
        assert (
            "overwrite the input" in command("predict", FOLDER / "model.gramtune", "-", "-o", "test.csv", status=2).err
        )
    assert Path("test.csv").read_bytes() == before


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no device that is always full")
def test_a_full_disk_behind_an_output_gives_one_line(finished_study):
    def said(*flags, stdout=None):
        predict = [*GRAMTUNE, "predict", FOLDER / "model.gramtune", "test.csv", *flags]
        lines = subprocess.run(predict, stdout=stdout, stderr=subprocess.PIPE, text=True).stderr.splitlines()
        (line,) = [line for line in lines if not line.startswith("Counting n-grams")]  # A slow step says so.
        return line

    with Path("/dev/full").open("w") as full:
        assert said(stdout=full).startswith("Error: standard output: No space left on device.")
    for suffix in ("csv", "jsonl", "parquet", "xlsx"):
        Path(f"out.{suffix}").symlink_to("/dev/full")
        assert said("-o", f"out.{suffix}").startswith(f"Error: out.{suffix}: No space left on device.")
