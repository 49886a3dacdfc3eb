"""`require`, from a study file to the model that ships."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import gramtune
from gramtune.report.data import ReportData
from gramtune.tasks.calibration import LogLoss
from gramtune.training import require
from tests.support import FEATURES, blend_of, read_tsv, rich_table, summary, topics, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
MODEL = "storage/demo/blend/model.gramtune"
TWO = {"no": 200, "yes": 100}
MANY = {"a": 100, "b": 100, "none": 100}


def study_of(sizes, data=(), **keys):
    keys = {"blend": True, "trials": 1, "folds": 2, "space": FEATURES} | keys
    return write_study("svm", {"targets": ["label"]} | dict(data), topics(sizes), topics(sizes, seed=1), **keys)


def stock_predictions(texts):
    """Those of the pickled pipeline, whose probabilities must be the model's."""
    model = gramtune.load(MODEL)
    pickled = pickle.dumps(model.to_sklearn())
    assert b"gramtune" not in pickled
    pipeline = pickle.loads(pickled)
    ours = model.predict_proba(texts)
    theirs = pipeline.predict_proba(texts)
    if isinstance(theirs, list):
        np.testing.assert_allclose(np.array(theirs)[:, :, 1].T, ours, atol=1e-5)
    else:
        np.testing.assert_allclose(theirs, ours[pipeline.classes_[: ours.shape[1]]], atol=1e-5)
    return pipeline.predict(texts).tolist()


def test_a_recall_is_promised_changed_without_a_search_and_checked_on_new_texts(command):
    printed = command("run", study_of(TWO, require={"recall": 0.95})).out
    test = topics(TWO, seed=1)
    predicted = read_tsv("storage/demo/blend/predictions.tsv").predicted_label
    (tuned,), (tested,) = (summary("blend")["require"][split] for split in ("out-of-fold", "test"))
    assert tuned["recall"] >= 0.98  # With 100 positives, the margin allows two misses.
    assert tested["recall"] == metrics.recall_score(test.label, predicted, pos_label="yes")
    assert f"gives this label to {(predicted == 'yes').mean():.1%} of the texts" in printed
    assert tuned["share"] < 1
    assert stock_predictions(test.text) == predicted.tolist()

    evaluated = json.loads(command("evaluate", MODEL, "test.csv", "--json").out)
    assert evaluated["label"]["require"] == [tested]
    test.assign(label=test.label[::-1].to_numpy()).to_csv("other.csv", index=False)
    outcome = command("evaluate", MODEL, "other.csv")
    assert "recall of 0.95 for label = yes is clearly missed" in outcome.out
    assert "does not hold" in outcome.err
    warnings = command("predict", MODEL, "test.csv", "--min-confidence", 0.5, "--top", 1).err
    assert "chose on purpose" in warnings
    assert "is not `top1_label`, the likeliest label" in warnings

    command("export", "study.toml")
    trials = Path("storage/demo/blend/trials.csv").read_text()
    assert "export.gramtune" in command("report", study_of(TWO, require={"precision": 0.8})).err
    assert summary("blend")["require"]["out-of-fold"][0]["precision"] > 0.8
    assert Path("storage/demo/blend/trials.csv").read_text() == trials


def test_what_cannot_be_promised_gives_the_best_that_can_and_keeps_the_trials(command):
    sizes = {"no": 60, "yes": 20}
    message = command("run", study_of(sizes, require={"recall": 0.95}), status=2).err
    (best,) = re.findall(r"can be promised is ([\d.]+) for 'yes', on 20 rows", message)
    assert float(best) == pytest.approx(0.1 ** (1 / 20), abs=0.001)
    assert "needs 45 independent rows" in message
    command("ensemble", study_of(sizes, require={"recall": float(best)}))
    assert summary("blend")["require"]["out-of-fold"][0]["recall"] == 1


def test_one_class_among_many_is_named_after_the_search(command):
    command("worker", study_of(MANY))
    assert "Name it as `positive`" in command("ensemble", study_of(MANY, require={"recall": 0.9}), status=2).err
    command("ensemble", study_of(MANY, {"positive": "none"}, require={"recall": 0.9}))
    test = topics(MANY, seed=1)
    written = read_tsv("storage/demo/blend/predictions.tsv")
    found = summary("blend")["scores"]["test"]["label"]["recall"]["value"]
    assert found == (written.predicted_label[test.label == "none"] == "none").mean() >= 0.9
    others = written[written.predicted_label != "none"]
    likelier = np.where(others.probability_label_a.astype(float) > others.probability_label_b.astype(float), "a", "b")
    assert (others.predicted_label == likelier).all()
    assert stock_predictions(test.text) == written.predicted_label.tolist()


def test_among_many_classes_the_unsure_texts_get_no_answer():
    train, test = (topics(MANY, seed, signal=0.2) for seed in (0, 1))
    (tested,) = blend_of(train, ["label"], test, require={"precision": 0.9})["require"]["test"]
    predicted = gramtune.load(MODEL).predict(test.text).predicted_label
    answered = predicted.notna()
    assert 0 < tested["share"] == answered.mean() < 1
    assert tested["precision"] == (predicted == test.label)[answered].mean()
    assert (read_tsv("storage/demo/blend/predictions.tsv").predicted_label == predicted.fillna("")).all()
    assert stock_predictions(test.text) == [label if isinstance(label, str) else None for label in predicted]


def test_a_label_with_too_few_rows_is_named_and_the_others_are_promised():
    train = rich_table()
    train["tags"] = [[*tags, "rare"] if row < 6 else tags for row, tags in enumerate(train.tags)]
    result = blend_of(train, ["tags"], data={"multilabel": True}, require={"recall": 0.9})
    assert [one["label"] for one in result["require"]["out-of-fold"] if one["recall"] > 0.9] == ["low", "odd"]
    assert "for 'rare', on 6 rows" in "".join(result["warnings"])
    sets = [list(np.array(["low", "odd", "rare"])[np.array(row) == 1]) for row in stock_predictions(train.text)]
    assert sets == gramtune.load(MODEL).predict(train.text).predicted_tags.tolist()


def test_no_row_helps_to_weigh_or_calibrate_its_own_output():
    random = np.random.default_rng(0)
    gold = np.eye(3, dtype=bool)[random.integers(3, size=60)]
    held_out = np.arange(60) < 20
    candidates = [gold + random.normal(size=gold.shape) for _ in range(2)]
    changed = np.where(held_out[:, None], np.roll(gold, 1, axis=1), gold)
    first, second = (
        require._logits((candidates, LogLoss(one, np.ones(60), True)), held_out) for one in (gold, changed)
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.slow
def test_numbers_have_no_recall():
    with pytest.raises(gramtune.GramtuneError, match="predicts numbers"):
        blend_of(rich_table(), ["x"], variant="ridge", require={"recall": 0.9})


@pytest.mark.parametrize(
    ("metric", "sizes"), [("recall", TWO), pytest.param("precision", MANY, marks=pytest.mark.slow)]
)
def test_tuning_for_a_metric_of_the_positive_class_gives_a_useful_rule(metric, sizes):
    test = topics(sizes, seed=1)
    positive = max(sizes)
    scores = blend_of(topics(sizes), ["label"], test, {"positive": positive}, metric=metric)["scores"]["test"]["label"]
    predicted = gramtune.load(MODEL).predict(test.text).predicted_label
    expected = metrics.fbeta_score(test.label == positive, predicted == positive, beta=2)
    assert scores["f2"]["value"] == pytest.approx(expected)
    assert min(scores["precision"]["value"], scores["recall"]["value"]) > 0.5


@pytest.mark.slow
def test_the_test_labels_change_no_threshold_and_no_table_of_choices():
    test = topics(TWO, seed=1)
    seen = []
    for labels in (test.label, test.label[::-1].to_numpy()):
        blend_of(topics(TWO), ["label"], test.assign(label=labels), require={"recall": 0.9})
        report = ReportData.load(Path(MODEL).parent)
        (curves,) = report.precision_recall
        predicted = read_tsv("storage/demo/blend/predictions.tsv").predicted_label.tolist()
        seen.append([predicted, curves.offers, curves.curves[0].points, report.analysis.reliability["label"].coverage])
    assert all(seen[0])
    assert seen[0] == seen[1]
    assert "does not hold" in "".join(report.summary.warnings)


@pytest.mark.slow
def test_a_result_under_another_requirement_is_outdated(command):
    command("run", study_of(TWO, require={"recall": 0.9}), "--variant", "svm")
    command("report", study_of(TWO, require={"recall": 0.8}))
    assert Path("storage/demo/svm/outdated.txt").exists()
    assert summary("blend")["require"]["test"][0]["level"] == 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "data", "keys"),
    [
        ("word-logistic", {}, {}),
        ("svm", {"targets": ["found"], "selected": "selected", "selected_share": 0.2}, {"blend": True}),
        ("svm", {"targets": ["found", "level"], "group": ["team"]}, {"blend": True}),
        ("svm", {"targets": ["found"], "date": "day"}, {"blend": True}),
        ("svm", {"targets": ["found"], "weight": "grade"}, {"blend": True}),
        ("svm", {"targets": ["kind", "level"], "positive": "k000"}, {}),
        ("svm", {"targets": ["grade"], "positive": "1"}, {"blend": True, "metric": "qwk"}),
    ],
)
def test_other_kinds_of_study(command, variant, data, keys):
    days = pd.date_range("2020-01-01", periods=400).astype(str)
    train, test = (rich_table(400, seed).assign(team=np.arange(400) // 3, day=days) for seed in (0, 1))
    command("run", write_study(variant, data, train, test, trials=2, require={"recall": 0.9}, **keys), "--nested")
    name = "blend" if keys else variant
    (tuned,), (tested,) = (summary(name)["require"][split] for split in ("out-of-fold", "test"))
    assert tuned["recall"] > 0.92
    assert tested["verdict"] != "fails"
    command("export", "study.toml")
    assert "the required recall of 0.9" in command("evaluate", "storage/demo/export.gramtune", "test.csv").out
    model = gramtune.load("storage/demo/export.gramtune")
    ours = model.predict(test.text).filter(like="predicted_")
    assert model.to_sklearn().predict(test.text).reshape(ours.shape).tolist() == ours.to_numpy().tolist()


@pytest.mark.slow
def test_a_dev_set_is_split_to_keep_its_outputs_unseen():
    arguments = {"dev": topics(TWO, seed=2)}
    result = blend_of(topics(TWO), ["label"], arguments=arguments, validation="dev", require={"recall": 0.9})
    assert 0.93 < result["require"]["dev"][0]["recall"] < 1


@pytest.mark.slow
def test_ordered_classes_have_a_stock_pipeline():
    train = rich_table().replace({"grade": {3: 10}})
    blend_of(train, ["grade"], metric="qwk")
    assert stock_predictions(train.text) == gramtune.load(MODEL).predict(train.text).predicted_grade.tolist()


def test_suspects_lead_with_the_wrong_labels_and_quote_only_if_allowed():
    train = topics(MANY, signal=0.8).assign(key=[f"=row{row}" for row in range(300)])
    true = train.label[:5].tolist()
    train.loc[:4, "label"] = train.label[:5].map({"a": "b", "b": "none", "none": "a"})
    blend_of(train, ["label"], data={"id": "key"})
    suspects = pd.read_csv("storage/demo/blend/suspects.tsv", sep="\t")
    top = suspects[:5].sort_values("id")
    assert top.id.tolist() == [f"'=row{row}" for row in range(5)]
    assert [top.text.tolist(), top.label.tolist()] == [train.text[:5].tolist(), train.label[:5].tolist()]
    assert top.likelier.tolist() == true
    written = pd.read_csv("storage/demo/blend/cv-predictions.tsv", sep="\t")
    for column in ("label", "likelier"):
        expected = [written[f"probability_label_{label}"][row] for row, label in enumerate(top[column])]
        np.testing.assert_allclose(top[f"{column}_probability"], expected)
    blend_of(train, ["label"], data={"id": "key"}, quote_texts=False)
    assert set(read_tsv("storage/demo/blend/suspects.tsv").text) == {""}


def test_a_refusal_names_the_variant_that_cannot_promise_the_level(command):
    train = topics(TWO).assign(noise=np.random.RandomState(0).normal(size=300))
    keys = {"variants": ["svm", "dense-svm"], "trials": 1, "space": FEATURES, "require": {"precision": 0.8}}
    study = write_study("svm", {"targets": ["label"], "features": ["noise"]}, train, test=False, **keys)
    refusal = command("run", study, status=2).err
    assert "`dense-svm`: A precision of 0.8 cannot be promised." in refusal
    assert "choose another --variant" in refusal
    command("run", study, "--variant", "svm")
    assert summary("svm")["require"]["out-of-fold"][0]["verdict"] == "holds"


def teams_and_desks(seed):
    rows = topics(dict.fromkeys(["a1", "a2", "b1", "b2", "c1", "c2"], 60), seed, signal=0.25)
    return rows.assign(team=rows.label.str[0], desk=rows.label)


@pytest.mark.parametrize(("data", "required"), [({}, {"precision": 0.9}), ({"positive": "a"}, {"recall": 0.95})])
def test_two_targets_without_the_requirement_score_as_a_study_without_it(command, data, required):
    test = teams_and_desks(1)

    def run(**keys):
        keys |= {"blend": True, "trials": 1, "folds": 2, "space": FEATURES}
        study = write_study("svm", {"targets": ["team", "desk"]} | data, teams_and_desks(0), test, **keys)
        return command("run", study).out

    run()
    plain = summary("blend")["scores"]["test"]["team+desk"]["macro-f1"]["value"]
    assert re.search(r"without the requirement +(\S+)", run(require=required))[1] == f"{plain:.3f}"

    model = gramtune.load(MODEL)
    ours = model.predict(test.text).filter(like="predicted_").astype(object)
    assert model.to_sklearn().predict(test.text).tolist() == ours.where(ours.notna(), None).to_numpy().tolist()
