import resource
import subprocess
import sys

import numpy as np
import pytest

from tests.support import GRAMTUNE, summary, table, write_study

_CAP = 4 * 2**30


def capped(*arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (_CAP, _CAP))

    return subprocess.run([*GRAMTUNE, *arguments], capture_output=True, text=True, preexec_fn=limit)


def long_document(characters):
    frame = table(12)
    frame.loc[0, "text"] = (" ".join(table(500).text) * 80)[:characters]
    return {"train": frame}


def many_classes(count):
    frame = table(2 * count, words=2).assign(kind=np.arange(2 * count) % count)
    return {"variant": "svm", "train": frame, "data": {"targets": ["kind"]}, "folds": 2, "test": False}


def orders(characters, words):
    return {"space": {"char_ngrams": characters, "word_ngrams": words}}


LIMITS = {
    "1,000,000": (lambda: long_document(1_000_001), lambda: long_document(1_000_000)),
    "1,000 classes": (lambda: many_classes(1001), lambda: many_classes(1000)),
    "limit of 20": (lambda: orders(21, 10), lambda: orders(20, 1)),
    "limit of 10": (lambda: orders(20, 11), lambda: orders(1, 10)),
}
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.slow
def test_over_a_limit_is_refused(limit):
    over, _ = LIMITS[limit]
    refused = capped("run", write_study(**over()))
    assert refused.returncode == 2
    assert limit in refused.stderr


@pytest.mark.slow
@pytest.mark.parametrize("limit", LIMITS)
def test_at_a_limit_runs(limit):
    _, within = LIMITS[limit]
    keys = within()
    accepted = capped("run", write_study(**keys), "--trials", "1")
    assert accepted.returncode == 0, accepted.stderr
    assert summary(keys.get("variant", "ridge"))["finished"] == 1


@pytest.mark.slow
def test_a_study_that_would_not_fit_is_refused():
    refused = capped("run", write_study(train=table(40).assign(text="ab " * 300_000), **orders(20, 10)))
    assert refused.returncode == 2
    assert "over the memory limit of 4.3 GB" in refused.stderr
