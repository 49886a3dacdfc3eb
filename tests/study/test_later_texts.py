"""Folds that go forward in time, the warning of a shift, and adaptation."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramtune
from gramtune.runtime.errors import InputError
from gramtune.study.shift import shift_warnings
from gramtune.tasks.folds import forward_folds
from tests.support import FEATURES, blend_of, evaluator_of, job_of, plan_of, read_tsv, rich_table, table, topics

pytestmark = pytest.mark.usefixtures("light_runs")
DATED = {"date": "day", "holdout": 0.2}


def dated(frame):
    days = np.random.RandomState(0).randint(30, size=len(frame))
    return frame.assign(day=(np.datetime64("2024-01-01") + days).astype(str))


def other_speakers(sizes, seed=1):
    """Each class has a word that training never saw, and fewer of those that it did."""
    frame = topics(sizes, seed, signal=0.15)
    return frame.assign(text=frame.text + " " + frame.label.map({"a": "0101 x010", "b": "2323 y232", "c": "4545 z454"}))


@pytest.mark.parametrize("variant", ["svm", "naive-bayes", "ridge", "dense-svm", "dense-ridge", "word-logistic"])
def test_no_fold_is_fitted_on_a_later_row(variant):
    frame = dated(rich_table(120))
    data = DATED | ({"features": ["age"]} if "dense" in variant else {})
    search = job_of(variant, frame, data)
    cv = search.cv
    days = search.cv.corpus.dates
    assert days.max() < cv.data.dataset.test.dates.min()
    for train, scored in zip(evaluator_of(search).train_sets, cv.data.fold_masks, strict=True):
        assert days[train.rows].max() < days[scored].min()

    # Whatever the later rows say, the first fold's scores stay as they are.
    is_later = pd.to_datetime(frame.day) > days[cv.data.fold_masks[0]].max()
    changed = frame.copy()
    changed.loc[is_later, ["text", "x", "age"]] = rich_table(120, seed=5).loc[is_later, ["text", "x", "age"]]
    params = FEATURES | {"tokens": "whitespace", "C": 1.0, "alpha": 1.0, "smoothing": 0.1, "class_weight": "none"}
    params |= {"max_df": 1.0, "norm": "l2", "idf": True, "penalty": "l2"}
    ours, theirs = (
        evaluator_of(one).scores(cv.targets[0], params, 0) for one in (search, job_of(variant, changed, data))
    )
    assert len(ours.values) == cv.data.fold_masks[0].sum()
    np.testing.assert_allclose(ours.values, theirs.values, atol=2e-3)


def test_large_dates_stay_whole_and_too_few_are_refused():
    dates = np.repeat(np.arange(4), [70, 10, 10, 10]).astype("M8[D]")
    assert forward_folds(dates, 5).tolist() == np.repeat([-1, 0, 1, 2], [70, 10, 10, 10]).tolist()
    with pytest.raises(InputError, match=r"need three.*`group`"):
        forward_folds(dates[:80], 5)


def test_a_dated_study_shows_its_score_by_period():
    frame = dated(topics({"a": 60, "b": 60}))
    result = blend_of(frame, ["label"], data=DATED, folds=3)
    folds = read_tsv("storage/demo/blend/cv-predictions.tsv").astype({"id": int, "fold": int})
    assert 0.3 < len(folds) / len(frame) < 0.5
    assert frame.day.iloc[folds.id - 1].groupby(folds.fold.to_numpy()).min().is_monotonic_increasing
    page = Path("storage/demo/report.html").read_text()
    assert "out-of-fold" in page.partition("The score by period")[2].partition("</table>")[0]
    assert f" to {frame.day.max()}" in re.sub("<[^>]*>", "", page)
    assert not any("differ from the training texts" in warning for warning in result["warnings"])


def test_only_a_shift_is_warned_of_and_no_label_is_needed():
    def warnings_of(test):
        plan = plan_of("svm", topics({"a": 80, "b": 80}), {"targets": ["label"]}, test[["text"]])
        return list(shift_warnings(plan.searches[0].cv.data.dataset))

    (warning,) = warnings_of(other_speakers({"a": 40, "b": 40}))
    assert all(word in warning for word in ("`adapt", "`group`", "`date`", "may not hold"))
    assert not any(warnings_of(topics({"a": 40, "b": 40}, seed)) for seed in range(1, 6))


def test_adaptation_learns_new_words_reads_no_label_and_ships_no_text():
    train = topics({"a": 40, "b": 40, "c": 40})
    test = other_speakers({"a": 90, "b": 40, "c": 20})
    test.loc[0, "text"] += " zyzzyva"
    keys = {"adapt": "iterative", "variants": ["svm", "naive-bayes"]}
    scores = blend_of(train, ["label"], test, **keys)["scores"]
    adapted, unadapted = (scores[split]["label"]["macro-f1"]["value"] for split in ("test", "test-unadapted"))
    assert adapted > unadapted + 0.1
    folder = Path("storage/demo/blend")
    with zipfile.ZipFile(folder / "model.gramtune") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"0101" in content
    assert b"zyz" not in content
    assert not (folder / "training-data.zip").exists()

    expected = read_tsv(folder / "predictions.tsv")
    blend_of(train, ["label"], test.assign(label=test.label[::-1].to_numpy()), **keys)
    pd.testing.assert_frame_equal(read_tsv(folder / "predictions.tsv"), expected)
    test[["text"]].to_csv("unlabelled.csv", index=False)
    blend_of(train, ["label"], data={"unlabelled": "unlabelled.csv"}, **keys)
    assert gramtune.load(folder / "model.gramtune").predict(test).predicted_label.tolist() == [
        *expected.predicted_label
    ]


@pytest.mark.parametrize(
    ("variant", "data", "blend"),
    [("svm", {"targets": ["tags"], "multilabel": True}, True), ("word-svm", {"targets": ["found"]}, False)],
)
def test_folds_by_group_choose_the_rounds_for_any_classifier(variant, data, blend):
    study = {"name": "demo", "variants": [variant], "trials": 1, "folds": 2, "adapt": "iterative", "blend": blend}
    study |= {"data": {"text": "text", "group": "part"} | data, "space": FEATURES if blend else {}}
    results = gramtune.run(study, train=rich_table(40), test=table(12, seed=1)[["text"]], workers=1)
    adaptation = results["blend" if blend else variant]["adaptation"]
    assert len(adaptation["scores"]) == 5
    assert adaptation["rounds"] == np.argmax(adaptation["scores"])
