"""The estimators work wherever scikit-learn's do, whether workers are forked or spawned."""

import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from gramtune import TextClassifier
from tests.support import table

pytestmark = pytest.mark.slow
FRAME = table(60)
CLASSIFIER = TextClassifier(2, variants="svm", n_jobs=1, space={"char_ngrams": 3})
UNGUARDED = """
import pandas, gramtune
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

class Words(CountVectorizer):
    pass

print("started")
frame = pandas.read_csv("train.csv")
for unit in ("word", "char"):  # joblib reuses its workers, which must not keep the first definition.
    gramtune.register_variant("mine", lambda: make_pipeline(Words(analyzer=unit), MultinomialNB()), {})
    classifier = gramtune.TextClassifier(1, variants="mine", n_jobs=1)
    print(cross_val_score(classifier, frame.text, frame.kind, cv=2, n_jobs=2, error_score="raise"))
print(classifier.fit(frame.text[:30], frame.kind[:30]).score(frame.text, frame.kind))
"""


def scores(**options):
    return cross_val_score(CLASSIFIER, FRAME.text, FRAME.kind, cv=2, error_score="raise", **options)


@pytest.fixture(scope="module")
def expected():
    return scores()


@pytest.mark.parametrize("backend", ["multiprocessing", "loky", "threading"])
def test_in_joblibs_workers(backend, expected):
    with joblib.parallel_config(backend=backend):
        np.testing.assert_array_equal(scores(n_jobs=2), expected)


def test_a_script_with_no_guard_and_a_lambda():
    FRAME.to_csv("train.csv")
    Path("script.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, "-W", "ignore", "script.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    started, of_words, of_characters, accuracy = done.stdout.splitlines()
    assert started == "started"
    assert of_words != of_characters
    assert float(accuracy) > 0.6
