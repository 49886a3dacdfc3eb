"""Progress is one line that is redrawn on a terminal and in a notebook, and plain lines elsewhere."""

import io
import sys
import threading
from itertools import count
from types import SimpleNamespace

import pytest

from gramtune import console


@pytest.fixture
def shown_on(monkeypatch):
    """What a slow step with a notice in it writes to a stream with these attributes."""

    def run(**attributes):
        monkeypatch.setattr(sys, "stderr", type("Stream", (io.StringIO,), attributes)())
        monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=count(0, 20).__next__))
        monkeypatch.setattr("tqdm.std.time", count(0, 20).__next__)
        threads = threading.active_count()
        with console.progress_scope(), console.ProgressBar("Work", 2) as bar:
            bar.advance()
            console.notice("A notice")
            bar.update(2, "2 of 2")
            assert threading.active_count() == threads
        return sys.stderr.getvalue()

    return run


def test_a_log_gets_plain_lines(shown_on):
    lines = ["Work: 50%, about 20 s left", "A notice", "Work: 2 of 2, about 0 s left", "Work: 2 of 2 in 60 s", ""]
    assert shown_on().split("\n") == lines


@pytest.mark.parametrize("stream", [{"isatty": lambda _: True}, {"__module__": "ipykernel.iostream"}])
def test_a_bar_is_redrawn_and_leaves_one_line(shown_on, stream):
    text = shown_on(**stream)
    assert "\rWork:  50%" in text
    assert "left, 2 of 2" in text
    assert [line.rpartition("\r")[2] for line in text.split("\n")] == ["A notice", "Work: 2 of 2 in 20 s", ""]
