"""An evaluation computes each thing once, and its shortcuts change no result."""

from collections import Counter

import numpy as np
import pytest

from gramtune.evaluation import core, resampling
from gramtune.evaluation.artefacts import _Sample
from gramtune.evaluation.resampling import Resamples
from gramtune.metrics.bootstrap import RESAMPLES
from gramtune.metrics.registry import METRICS
from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.features import Ngram
from tests.support import summary, table, write_study


@pytest.mark.usefixtures("light_runs")
def test_a_run_resamples_its_test_set_and_finds_its_mistakes_once(command, monkeypatch):
    calls = Counter()

    def count_calls(module, name, is_counted=lambda *_: True):
        function = getattr(module, name)

        def counting(*arguments):
            calls[name] += is_counted(*arguments)
            return function(*arguments)

        monkeypatch.setattr(module, name, counting)

    count_calls(resampling, "bootstrap", lambda groups, strata, count: count == RESAMPLES)
    count_calls(core, "class_table")
    count_calls(core, "find_mistakes")
    command("run", write_study("svm", {"targets": ["kind"]}, table(60, words=20), table(30, seed=1, words=20)))
    assert list(summary("svm")["scores"]) == ["test"]
    assert len(summary("svm")["baselines"]) == 3
    assert calls == {"bootstrap": 1, "class_table": 1, "find_mistakes": 1}


def test_resamples_that_are_too_large_to_keep_are_drawn_alike_each_time(monkeypatch):
    random = np.random.RandomState(0)
    requests = [(ScoredSet(random.normal(size=50), random.normal(size=50), np.ones(50)), METRICS["rmse"])]
    kept = Resamples(np.arange(50), np.zeros(50)).estimate(requests)
    monkeypatch.setattr(resampling, "_MOST_BYTES_KEPT", 0)
    redrawn = Resamples(np.arange(50), np.zeros(50))
    assert redrawn.estimate(requests) == redrawn.estimate(requests) == kept


def test_the_quick_count_of_an_ngram_is_never_too_low():
    texts = ["ΟΔΟΣ οδός", "Straße  STRASSE", "İstanbul", "ha ha ha", "ha", "aaa", "a"]
    sample = _Sample(texts)
    pieces = {text[start : start + 2] for text in [*texts, *map(str.lower, texts)] for start in range(len(text))}
    ngrams = [Ngram("characters", piece) for piece in pieces] + [Ngram("words", "ha"), Ngram("words", "ha ha")]
    for ngram in ngrams:
        assert sample.most_texts_with(ngram) >= sample.texts_with(ngram) > 0
