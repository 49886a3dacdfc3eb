"""Which of two classes is the positive class."""

import tomllib
from pathlib import Path
from unittest import mock

import pytest

import gramtune
from gramtune.plan import settings
from tests.support import FEATURES, job_of, topics, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
ROWS = topics({"fraud": 40, "ok": 80})


def positive_of_model():
    summary = gramtune.refit("study.toml", workers=1)["blend"]
    return summary["require"]["out-of-fold"][0]["label"]


def start(**data):
    keys = {"blend": True, "trials": 1, "folds": 2, "space": FEATURES, "require": {"recall": 0.7}}
    gramtune.run(write_study("svm", {"targets": ["label"]} | data, ROWS, False, **keys), workers=1)


@pytest.mark.parametrize("variant", ["svm", "word-logistic"])
@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [
        ("fraud", "ok", "fraud"),
        ("spam", "ham", "spam"),
        ("2", "1", "2"),
        ("No", "Yes", "Yes"),
        ("false", "true", "true"),
        ("0", "1", "1"),
        ("-1", "1", "1"),
        ("Negative", "Positive", "Positive"),
    ],
)
def test_the_rarer_class_is_positive_unless_the_labels_say_otherwise(variant, rare, common, positive):
    rows = ROWS.replace({"fraud": rare, "ok": common})
    data = {"targets": ["label"], "selected": None, "selected_share": None}
    assert job_of(variant, rows, data).cv.task.positive_labels == {"label": positive}


@pytest.mark.parametrize(("names", "written"), [({}, "fraud"), ({"fraud": "no", "ok": "yes"}, None)])
def test_init_writes_the_class_that_it_chose(command, names, written):
    ROWS.replace(names).to_csv("rows.csv", index=False)
    command("init", "rows.csv", "--text", "text", "--target", "label")
    assert tomllib.loads(Path("study.toml").read_text())["data"].get("positive") == written


def test_a_stored_study_keeps_its_class():
    earlier = settings.current_defaults() | {"rarer_class_is_positive": False}
    with mock.patch.object(settings, "current_defaults", return_value=earlier):
        start()
    assert gramtune.run("study.toml", workers=1)["blend"]["require"]["out-of-fold"][0]["label"] == "ok"


def test_a_refit_keeps_the_class_when_it_becomes_the_commoner():
    start()
    topics({"fraud": 90, "ok": 60}).to_csv("train.csv", index=False)
    assert positive_of_model() == "fraud"


@pytest.mark.parametrize(("named", "renamed"), [("fraud", "scam"), ("ok", "fine")])
def test_a_refit_follows_the_class_that_is_renamed(warned, named, renamed):
    start(positive=named)
    ROWS.replace({named: renamed}).to_csv("train.csv", index=False)
    assert [positive_of_model(), positive_of_model()] == [renamed, renamed]
    assert f"{renamed!r} takes its place" in warned()


def test_an_estimator_takes_the_class_in_the_form_of_y():
    def promised(y, **parameters):
        classifier = gramtune.TextClassifier(1, variants="svm", n_jobs=1, require={"recall": 0.7}, **parameters)
        return classifier.fit(ROWS.text, y).summary_["require"]["out-of-fold"][0]["label"]

    assert promised(ROWS.label) == "fraud"
    assert promised(ROWS.label == "ok", positive=False) == "False"
    with pytest.raises(ValueError, match="the classes of `y` are 'fraud', 'ok'"):
        promised(ROWS.label, positive="scam")
