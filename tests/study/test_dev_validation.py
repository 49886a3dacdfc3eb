"""`validation = "dev"`, `refit`, `metric_labels` and line files."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import optuna
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import gramtune
from gramtune.runtime.errors import InputError
from gramtune.studyfile.schema import Data
from tests import oracle
from tests.support import SMALL_SPACE, read_dataset, read_tsv, rich_table, study_keys, summary, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
TRAIN = rich_table(90)
DEV = rich_table(50, 2)
TEST = rich_table(40, 1)
DEV = DEV.assign(text=DEV.text + " onlyindev")
FAMILIES = {
    "classes": (["svm", "nb-svm", "dense-svm"], {"targets": ["kind"], "vectors": "vector"}),
    "pairs": (["svm-hierarchical", "svm-independent"], {"targets": ["kind", "level"]}),
    "numbers": (
        ["ridge", "ridge-factored", "dense-ridge"],
        {"targets": ["x", "y"], "combine": "sum", "features": "age"},
    ),
    "sets": (["svm"], {"targets": ["tags"], "multilabel": True}),
    "biased": (["word-logistic", "word-forest"], {"targets": ["found"], "selected": "selected", "selected_share": 0.2}),
}


def run_on_dev(variants, data, arguments=(), **keys):
    space = {"trees": 3} if "word-forest" in variants else SMALL_SPACE
    study = {"name": "demo", "variants": variants, "trials": 2, "ensemble": 1, "validation": "dev", "space": space}
    frames = {"train": TRAIN, "dev": DEV, "test": TEST} | dict(arguments)
    return gramtune.run(study | {"data": {"text": "text"} | data} | keys, workers=1, **frames)


def knows_dev(model):
    """Whether the word of every dev text is in the model, or in the training data beside it."""
    paths = [model, *Path(model).parent.glob("training-data.zip")]
    archives = [zipfile.ZipFile(io.BytesIO(Path(path).read_bytes())) for path in paths]
    return any(b"onlyindev" in archive.read(name) for archive in archives for name in archive.namelist())


def test_a_trial_is_scikit_learns_fit_on_train_scored_on_dev():
    (member,) = run_on_dev(["ridge"], {"targets": ["x"]}, metric="rmse", name="numbers")["ridge"]["members"]
    predicted = oracle.ridge(member["params"], TRAIN.text, TRAIN.x, DEV.text)
    assert member["fold_scores"] == [pytest.approx(metrics.root_mean_squared_error(DEV.x, predicted), abs=1e-6)]

    result = run_on_dev(["svm"], {"targets": ["kind"]}, metric_labels=["k000", "k002"], refit="train")["svm"]
    (member,) = result["members"]
    classes = np.unique(TRAIN.kind)
    on_dev, on_test = (
        classes[oracle.svm(member["params"], TRAIN.text, TRAIN.kind, new.text).argmax(axis=1)] for new in (DEV, TEST)
    )
    assert member["score"] == pytest.approx(metrics.f1_score(DEV.kind, on_dev, labels=classes[::2], average="macro"))
    assert list(read_tsv("storage/demo/svm/cv-predictions.tsv").predicted_kind) == list(on_dev)
    assert list(read_tsv("storage/demo/svm/predictions.tsv").predicted_kind) == list(on_test)


@pytest.mark.parametrize(
    "family", ["classes", *(pytest.param(name, marks=pytest.mark.slow) for name in list(FAMILIES)[1:])]
)
def test_a_blend_is_chosen_on_dev_and_holds_none_of_it(family):
    variants, data = FAMILIES[family]
    summaries = run_on_dev(variants, data, {"variant": variants}, blend=True, refit="train")
    assert list(summaries) == [*variants, "blend"]
    for name, result in summaries.items():
        assert {len(member["fold_scores"]) for member in result["members"]} == {1}
        assert len(read_tsv(f"storage/demo/{name}/cv-predictions.tsv")) == len(DEV)
        assert not knows_dev(f"storage/demo/{name}/model.gramtune")
    on_dev = [scores[result["metric"]]["value"] for scores in result["scores"]["dev"].values()]
    assert pytest.approx(result["cv"]["best"]) in on_dev


def test_a_blend_predicts_the_classes_of_train():
    dev = DEV[DEV.kind != "k002"].copy()
    dev.loc[dev.index[:2], "kind"] = "only-in-dev"
    run_on_dev(["svm"], {"targets": ["kind"]}, {"dev": dev}, blend=True, refit="train")
    (rule,) = json.loads(zipfile.ZipFile("storage/demo/blend/model.gramtune").read("model.json"))["decisions"]
    assert rule["combinations"] == [[0], [1], [2]]
    assert "only-in-dev" not in set(read_tsv("storage/demo/blend/predictions.tsv").predicted_kind)


def test_an_adapted_model_and_an_export_follow_refit(command):
    DEV[["text", "kind"]].to_csv("dev.csv")
    for refit in ("all", "train"):
        data = {"targets": ["kind"], "dev": "dev.csv"}
        write_study("svm", data, trials=1, adapt=True, refit=refit)
        assert "optimistic" in command("run", "study.toml").out
        command("export", "study.toml")
        for model in ("svm/model.gramtune", "export.gramtune"):
            assert knows_dev(f"storage/demo/{model}") == (refit == "all")


@pytest.mark.parametrize(
    ("keys", "arguments", "message"),
    [
        ({"race": True}, {}, "`race` cannot stop early"),
        ({"folds": 3}, {}, "remove `folds`"),
        ({}, {"nested": True}, "has no folds"),
        ({}, {"pruner": optuna.pruners.MedianPruner()}, "a pruner cannot"),
        ({}, {"dev": None}, '`validation = "dev"` needs a dev set'),
        ({"validation": "folds", "refit": "train"}, {"dev": None}, '`refit = "train"` needs a dev set'),
        ({"metric_labels": ["k00"]}, {}, "has 'k00', which no training row has. Did you mean"),
    ],
)
def test_what_makes_no_sense_is_refused(keys, arguments, message):
    with pytest.raises(InputError, match=message):
        run_on_dev(["svm"], {"targets": ["kind"]}, arguments, **keys)
    assert not Path("storage/studies.db").exists()


def test_a_fold_of_minus_one_stays_a_fold(command):
    study = write_study(data={"fold": "part"}, train=table().assign(part=[-1, -1, -1, 0] * 20), trials=1, test=False)
    assert '`validation = "dev"`' in command("run", study).err
    assert len(summary()["members"][0]["fold_scores"]) == 2


def test_metric_labels_are_scikit_learns():
    test = TEST[TEST.grade != 3]
    labels = [1, 3]
    result = run_on_dev(["svm"], {"targets": ["grade"]}, {"test": test}, metric_labels=labels, metric="micro-f1")["svm"]
    predicted = read_tsv("storage/demo/svm/predictions.tsv").predicted_grade.astype(int)
    for average in ("macro", "micro", "weighted"):
        expected = metrics.f1_score(test.grade, predicted, labels=labels, average=average, zero_division=0)
        assert result["scores"]["test"]["grade"][f"{average}-f1"]["value"] == pytest.approx(expected)
    by_class = [list(scores.values()) for scores in result["classes"]["test"]["grade"].values()]
    expected = metrics.precision_recall_fscore_support(
        test.grade, predicted, labels=[1, 2, 3], average=None, zero_division=0
    )
    np.testing.assert_allclose(np.transpose(by_class), expected)

    scores = run_on_dev(*FAMILIES["sets"], metric_labels=["odd"], name="sets")["svm"]["scores"]["test"]["tags"]
    binarizer = MultiLabelBinarizer().fit(TRAIN.tags)
    predicted = binarizer.transform(gramtune.load("storage/sets/svm/model.gramtune").predict(TEST).predicted_tags)
    for average in ("macro", "micro", "samples"):
        expected = metrics.f1_score(
            binarizer.transform(TEST.tags), predicted, labels=[1], average=average, zero_division=0
        )
        assert scores[f"{average}-f1"]["value"] == pytest.approx(expected)


def test_the_estimators_take_a_validation_set():
    classifier = gramtune.TextClassifier(1, variants="svm", n_jobs=1, refit="train")
    classifier.fit(TRAIN.text, TRAIN.grade, X_val=DEV.text, y_val=DEV.grade)
    score = metrics.f1_score(DEV.grade, classifier.predict(DEV.text), average="macro")
    assert classifier.summary_["cv"]["best"] == pytest.approx(score)
    regressor = gramtune.TextRegressor(1, n_jobs=1, refit="train").fit(TRAIN.text, TRAIN.x, X_val=DEV.text, y_val=DEV.x)
    score = metrics.root_mean_squared_error(DEV.x, regressor.predict(DEV.text))
    assert regressor.summary_["cv"]["best"] == pytest.approx(score, abs=1e-5)


def test_only_lf_and_crlf_end_a_line():
    Path("texts").write_bytes('\ufeffa\rb\tc\r\n\n"d\u2028e\x0b\x85'.encode())
    Path("labels").write_text("x\ny\nx\n")
    data = Data(train={"text": "texts", "labels": "labels"}, whitespace="keep")
    corpus = read_dataset(data, Path(), {}, numeric=False).train
    assert (corpus.texts, list(corpus.targets["label"])) == (["a\nb\tc", "", '"d\u2028e\x0b\x85'], list("xyx"))
    Path("labels").write_text("x\ny\nx\n\n")
    with pytest.raises(InputError, match="texts has 3 and labels has 4"):
        read_dataset(data, Path(), {}, numeric=False)


def test_line_files_give_the_study_of_their_table(command):
    splits = {"train": TRAIN, "test": TEST}
    for split, frame in splits.items():
        Path(f"{split}.text").write_text("\n".join(frame.text))
        Path(f"{split}.labels").write_text("\r\n".join(frame.kind))
    keys = study_keys("svm", {"targets": ["kind"]}, trials=1, metric_labels=["k001"])
    from_table = gramtune.run(keys, workers=1, **splits)["svm"]
    keys["data"] = {split: {"text": f"{split}.text", "labels": f"{split}.labels"} for split in splits}
    from_lines = gramtune.run(keys, workers=1, name="lines")["svm"]
    assert from_lines["fingerprint"] == from_table["fingerprint"]
    assert from_lines["scores"]["test"]["label"] == from_table["scores"]["test"]["kind"]

    model = "storage/lines/svm/model.gramtune"
    printed = command("evaluate", model, "test.text", "--labels", "test.labels", "--json").out
    assert json.loads(printed) == from_lines["scores"]["test"]
    Path("two.txt").write_text("text\nmore\n")
    assert len(command("predict", model, "two.txt").out.splitlines()) == 3
    command("predict", model, "test.text", "-o", "entry.txt")
    assert Path("entry.txt").read_text().splitlines() == list(
        read_tsv("storage/demo/svm/predictions.tsv").predicted_kind
    )
    assert "one prediction a line" in command("predict", model, "test.text", "-o", "a.txt", "--top", 2, status=2).err
