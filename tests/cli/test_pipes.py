"""`gramtune predict MODEL -` answers a pipe's rows as they arrive, and just as it would answer the whole file."""

import io
import os
import select
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from gramtune.inference import pipes
from tests.support import GRAMTUNE, ROOT

RELEASE = ROOT / "tests/fixtures/0.2"
MODEL = RELEASE / "models/precision.blend.gramtune"
REGRESSOR = RELEASE / "models/estimator.regressor.gramtune"
ROWS = pd.read_json(RELEASE / "test.jsonl", lines=True)[["text"]].head(4).assign(note=["a", 'b "c"\nd', "é", None])
LINES = "".join(f"{text}\n" for text in ROWS.text)


@pytest.fixture
def through_a_pipe(command, monkeypatch):
    """Runs `predict` on a pipe that gives a few bytes at a time. Also gives the output before the pipe's end."""

    def run(model, content, *flags, step=7, status=0):
        parts = [content[start : start + step] for start in range(0, len(content), step)]
        reading_end, writing_end = os.pipe()
        os.close(writing_end)
        before_the_end = []
        read = os.read

        def read_a_part(descriptor, size):
            if descriptor != reading_end:
                return read(descriptor, size)
            if not parts:
                before_the_end.append(sys.stdout.getvalue())
            return parts.pop(0) if parts else b""

        with os.fdopen(reading_end) as stdin, monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", stdin)
            patch.setattr(os, "read", read_a_part)
            patch.setattr(pipes, "_LONGEST_START_SECONDS", -1)
            outcome = command("predict", model, "-", *flags, status=status)
        return outcome, "".join(before_the_end[:1])

    return run


@pytest.mark.parametrize("step", [7, 150])
@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ((LINES + "\n\r\n" + LINES).encode(), []),
        (("a title\n" + LINES).encode("cp1252", "replace"), ["--skip-rows", 1, "--encoding", "cp1252"]),
        ((2 * ROWS.to_csv(index=False) + '\n5" disk,x\n').encode("utf-8-sig"), []),
        (ROWS.to_csv(index=False, sep=";", lineterminator="\r\n").encode(), []),
        (ROWS.to_csv(index=False, header=False).encode(), ["--columns", "text", "note"]),
        (ROWS.to_csv(index=False, sep="\t").encode(), ["--quoting"]),
        (b'text\tnote\n"a\tb\nc\td\n', ["--no-quoting"]),
        ((ROWS.to_json(orient="records", lines=True) + '\n{"text": "a"}\n').encode(), ["--format", "jsonl"]),
    ],
    ids=["lines", "a title", "csv", "semicolons", "no header", "quoted tsv", "plain tsv", "jsonl"],
)
def test_every_row_is_answered_before_the_end(content, flags, step, through_a_pipe, command):
    flags = [*flags, "--probabilities", "--keep-all"]
    Path("whole").write_bytes(content)
    outcome, before_the_end = through_a_pipe(MODEL, content, *flags, step=step)
    assert before_the_end == outcome.out == command("predict", MODEL, "whole", *flags).out


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (LINES.rstrip().encode(), []),
        (LINES.encode("utf-16"), ["--encoding", "utf-16", "--format", "text"]),
        (ROWS.to_json(orient="records", indent=1).encode(), ["--format", "json"]),
        (ROWS.to_parquet(), ["--format", "parquet"]),
        (("a title\n" + ROWS.to_csv()).encode(), ["--format", "csv"]),
        (ROWS.to_csv(index=False, sep="\t").encode(), []),
        (ROWS.to_csv(index=False).encode(), ["--where", "note=é"]),
    ],
    ids=["no last line end", "utf-16", "json array", "parquet", "a title", "tsv with quotes", "where"],
)
def test_what_cannot_be_cut_is_answered_at_the_end(content, flags, through_a_pipe, command):
    Path("whole").write_bytes(content)
    outcome, _ = through_a_pipe(MODEL, content, *flags)
    assert outcome.out == command("predict", MODEL, "whole", *flags).out


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"text,note\n\n", "no rows"), (b"text,note\na,b\nc,d,e\n", "where line 3 counts as line 2), line 2: 3 cells")],
)
def test_a_faulty_pipe_is_refused(content, message, through_a_pipe):
    outcome, _ = through_a_pipe(MODEL, content, step=1, status=2)
    assert message in outcome.err


def test_ranks_are_given_only_if_the_pipe_ends_at_once(through_a_pipe, command, monkeypatch):
    Path("whole").write_text(LINES)
    expected = command("predict", REGRESSOR, "whole", "--format", "text").out
    outcome, before_the_end = through_a_pipe(REGRESSOR, LINES.encode())
    assert "Ranks need all texts" in outcome.err
    without_ranks = pd.read_csv(io.StringIO(expected), sep="\t").assign(rank=float("nan"))
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(before_the_end), sep="\t"), without_ranks)

    reading_end, writing_end = os.pipe()
    os.write(writing_end, LINES.encode())
    os.close(writing_end)
    with os.fdopen(reading_end) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert command("predict", REGRESSOR, "-").out == expected


def test_ranks_are_given_if_the_output_goes_to_a_file(command, monkeypatch):
    Path("whole").write_text(LINES)
    expected = command("predict", REGRESSOR, "whole", "--format", "text").out
    reading_end, writing_end = os.pipe()
    os.write(writing_end, LINES.encode())
    os.close(writing_end)
    with os.fdopen(reading_end) as stdin, Path("answers.tsv").open("w") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", stdin)
        patch.setattr(sys, "stdout", stdout)
        patch.setattr(pipes, "_LONGEST_START_SECONDS", -1)
        command("predict", REGRESSOR, "-")
    assert Path("answers.tsv").read_text() == expected


def test_a_warning_is_not_repeated_for_every_line(through_a_pipe):
    content = "id,text\n0,a text\n" + "".join(f"{letter},\n" for letter in "abcdefghijkl")
    outcome, _ = through_a_pipe(MODEL, content.encode(), "--id", "id", step=1)
    assert len(outcome.out.splitlines()) == 14
    assert outcome.err.count("texts are empty") == 1


def test_keep_all_takes_the_ids_and_renames_what_the_output_has(command):
    command("predict", MODEL, RELEASE / "test.jsonl", "-o", "first.csv", "--keep", "text")
    first = pd.read_csv("first.csv").assign(id=lambda rows: "t" + rows.id.astype(str))
    first.to_csv("first.csv", index=False)
    command("predict", MODEL, "first.csv", "-o", "second.csv", "--keep-all")
    second = pd.read_csv("second.csv")
    predicted = first.columns[1]
    assert second[["id", "text"]].equals(first[["id", "text"]])
    assert second[f"input_{predicted}"].equals(first[predicted])


@pytest.mark.slow
def test_a_program_converses_with_the_command():
    command = [*GRAMTUNE, "predict", MODEL, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:

        def answer():
            assert select.select([child.stdout], [], [], 120)[0]
            return child.stdout.readline()

        for number, text in enumerate(ROWS.text, 1):
            child.stdin.write(f"{text}\n".encode())
            if number == 1:
                assert answer().startswith(b"id\tpredicted_")
            assert answer().startswith(b"%d\t" % number)
    assert child.returncode == 0
