import numpy as np
import pytest

import gramtune
from tests import oracle
from tests.support import FEATURES, evaluator_of, job_of, table

PARAMS = FEATURES | {"C": 0.5, "class_weight": "none", "nb_power": 1.0}
ONE_TARGET = {"targets": ["kind"]}


@pytest.mark.parametrize(("classes", "class_weight"), [(2, "none"), (2, "balanced"), (5, "balanced"), (35, "none")])
def test_distances_cold_and_warm(classes, class_weight, monkeypatch):
    monkeypatch.setattr("gramtune.solvers.svm._ROWS_SQUARED_AT_ONCE", 70)
    frame = table(300, kinds=classes)
    frame = frame[(frame.kind != "k001") | (frame.index % 3 == 0)]
    search = job_of("nb-svm", frame, ONE_TARGET)
    evaluator = evaluator_of(search)
    held = search.cv.data.folds == 0
    for change in ({}, {"C": 2.0, "nb_power": 0.25, "sublinear_tf": True}):
        params = PARAMS | {"class_weight": class_weight} | change
        expected = oracle.nb_svm(params, frame.text[~held], frame.kind[~held], frame.text[held])
        np.testing.assert_allclose(evaluator.scores(search.cv.targets[0], params, 0).values, expected, 0, 2e-3)


@pytest.mark.parametrize(
    "change",
    [
        {"lowercase": "all", "tokens": "punctuation"},
        {"lowercase": "none", "tokens": "punctuation", "char_ngrams": 0},
        {"lowercase": "all", "word_ngrams": 0},
    ],
)
def test_case_tokens_and_orders_of_zero(change):
    frame = table(60)
    texts = [text.replace(" ", "!, ", row % 3).title() for row, text in enumerate(frame.text)]
    params = FEATURES | {"alpha": 0.5} | change
    ours = gramtune.NgramRidge(**params).fit(texts[:50], frame.x[:50]).predict(texts[50:])
    np.testing.assert_allclose(ours, oracle.ridge(params, texts[:50], frame.x[:50], texts[50:]), atol=1e-6)


def test_a_variants_own_table_wins_over_the_shared_space():
    space = {"C": 3.0, "char_ngrams": 2, "nb-svm": {"C": 0.1}}
    spaces = {
        name: job_of(name, table(), variants=[name, "nb-svm"], space=space).cv.space for name in ("svm", "nb-svm")
    }
    assert (spaces["svm"]["C"].values, spaces["nb-svm"]["C"].values) == ((3.0,), (0.1,))
    assert spaces["nb-svm"]["char_ngrams"].values == (2,)
    with pytest.raises(gramtune.GramtuneError, match=r"space\.nb-svm\.alpha"):
        job_of("svm", table(), space={"nb-svm": {"alpha": 1}})
