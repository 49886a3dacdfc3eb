import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import sem
from sklearn import metrics as plain
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import gramtune
from gramtune.model.file.archive import load_model
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.runtime.calibration import probabilities as of_logits
from gramtune.study.run import work
from gramtune.tasks.calibration import LogLoss, SquaredLoss
from gramtune.training.weights import greedy_weights
from tests import simulations
from tests.support import read_tsv, rich_table, run_study, study_keys, table, ten_line_script, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
MODEL = "storage/demo/blend/model.gramtune"
KIND = {"targets": ["kind"]}
TEST = rich_table(40, 1)
STUDIES = {
    "numbers": (["ridge", "ridge-factored"], {"targets": ["x", "y"], "combine": "sum"}),
    "classes": (["svm", "nb-svm"], KIND),
    "pairs": (["svm-independent", "svm-hierarchical"], {"targets": ["kind", "level"]}),
    "sets": (["svm", "nb-svm"], {"targets": ["tags"], "multilabel": True}),
    "dense": (["svm", "dense-svm"], KIND | {"vectors": "vector", "features": ["age", "city"]}),
    "adjusted": (["word-logistic", "svm"], {"targets": ["found"], "selected": "selected", "selected_share": 0.2}),
}


def test_greedy_weights_average_independent_errors_and_leave_out_noise():
    random = np.random.RandomState(0)
    gold = random.normal(size=(2000, 1))
    models = [gold + random.normal(size=gold.shape), gold + random.normal(size=gold.shape), 5 + 0 * gold]
    weights = greedy_weights(models, SquaredLoss(gold, np.ones(len(gold))))
    assert weights == pytest.approx([0.5, 0.5, 0], abs=0.06)


def test_calibration_recovers_the_true_probabilities():
    random = np.random.RandomState(0)
    logits = 2 * random.normal(size=(8000, 3)) + [1, 0, -1]
    gold = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)[:, None] == np.arange(3)
    scores = logits / 5 + [0, 0.3, 0]
    calibration = LogLoss(gold, np.ones(len(gold)), exclusive=True).calibration(scores, mix_classes=True)
    assert np.abs(of_logits(calibration.linear(scores), exclusive=True) - softmax(logits, axis=1)).mean() < 0.01


def test_a_blend_of_classes_from_end_to_end(command):
    summary = run_study(["svm", "nb-svm"], KIND, blend=True)["blend"]
    assert sum(member["weights"]["kind"] for member in summary["members"]) == pytest.approx(1)
    model = gramtune.load(MODEL)
    written = pd.read_csv("storage/demo/blend/predictions.tsv", sep="\t")
    probabilities = model.predict_proba(TEST.text)
    np.testing.assert_allclose(probabilities, written.filter(like="probability_kind_"))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert summary["scores"]["test"]["kind"]["log-loss"]["value"] == pytest.approx(
        plain.log_loss(TEST.kind, probabilities)
    )
    assert "probability_kind_k000" in read_tsv("storage/demo/blend/cv-predictions.tsv")

    chosen = np.array([probabilities.loc[row, label] for row, label in written.predicted_kind.items()])
    sure = model.predict(TEST.text, top=2, min_confidence=float(np.median(chosen)))
    assert (sure.predicted_kind.notna() == (chosen >= np.median(chosen))).all()
    assert (sure.top1_kind == probabilities.idxmax(axis=1)).all()
    assert (sure.top1_probability_kind >= sure.top2_probability_kind).all()

    train = rich_table()
    untuned = ten_line_script(LinearSVC()).fit(train.text, train.kind).predict(TEST.text)
    (baseline,) = [row for row in summary["baselines"] if row["kind"] == "untuned"]
    assert baseline["score"]["value"] == pytest.approx(plain.f1_score(TEST.kind, untuned, average="macro"))
    explained = command("explain", MODEL, TEST.text[0]).out
    assert f"kind = {written.predicted_kind[0]}: {written.score_kind[0]:.4f}" in explained
    assert "expected calibration error" in Path("storage/demo/report.html").read_text()


def test_test_labels_change_no_prediction():
    written = set()
    for test in (TEST, TEST.assign(kind=TEST.kind[::-1].to_numpy(), level="new"), TEST[["text"]]):
        run_study(
            ["svm-independent", "nb-svm"], {"targets": ["kind", "level"]}, test=test, blend=True, trials=1, adapt=True
        )
        written.add(Path("storage/demo/blend/predictions.tsv").read_text())
    assert len(written) == 1


@pytest.mark.parametrize("metric", ["macro-f1", "log-loss"])
def test_a_class_of_one_row_gives_no_nan(metric):
    train = rich_table()
    train.loc[0, "kind"] = "rare"
    summaries = run_study(["nb-svm"], KIND, train, arguments={"variant": "nb-svm"}, blend=True, metric=metric)
    assert summaries["blend"]["failed"] == 0
    for name in summaries:
        out_of_fold = pd.read_csv(f"storage/demo/{name}/cv-predictions.tsv", sep="\t")
        probabilities = gramtune.load(f"storage/demo/{name}/model.gramtune").predict_proba(TEST.text)
        assert out_of_fold.notna().all(axis=None)
        assert ((probabilities > 0) & (probabilities < 1)).all(axis=None)
        assert "NaN" not in Path(f"storage/demo/{name}/summary.json").read_text()


@pytest.mark.parametrize("variants", [["ridge", "svm"], ["svm", "ridge"]])
def test_kappa_gives_whole_numbers_whichever_family_leads(variants):
    summary = run_study(variants, {"targets": ["grade"]}, blend=True, metric="qwk")["blend"]
    predicted = gramtune.load(MODEL).predict(TEST.text).predicted_grade.astype(float)
    assert set(predicted) == {1, 2, 3}
    kappa = plain.cohen_kappa_score(TEST.grade, predicted, weights="quadratic")
    assert summary["scores"]["test"]["grade"]["qwk"]["value"] == pytest.approx(kappa)


def test_numbers_in_their_own_units():
    run_study(["ridge"], {"targets": ["grade"], "standardize": True}, blend=True, metric="rmse")
    model = gramtune.load(MODEL)
    grades = rich_table().grade
    z_scores, original, whole = (
        model.predict(TEST.text, **flag).predicted_grade
        for flag in ({}, {"original_units": True}, {"whole_numbers": True})
    )
    np.testing.assert_allclose(original, z_scores * grades.std(ddof=0) + grades.mean())
    assert whole.tolist() == original.round().clip(1, 3).tolist()
    assert model.predict(TEST.text, whole_numbers=True)["rank"].equals(model.predict(TEST.text)["rank"])
    assert model.predict([]).empty
    with pytest.raises(gramtune.GramtuneError, match="predicts numbers"):
        model.predict_proba(["a"])


def test_a_biased_sample_and_a_users_variant(own_variants):
    gramtune.register_variant("bayes", lambda a: make_pipeline(CountVectorizer(), MultinomialNB(alpha=a)), {"a": [0.5]})
    data = {"targets": ["found"], "selected": "selected", "selected_share": 0.2}
    summary = run_study(["word-logistic", "svm", "bayes"], data, blend=True)["blend"]
    gold = TEST.found == "Yes"
    weights = np.where(TEST.selected, 0.2 / TEST.selected.sum(), 0.8 / (~TEST.selected).sum())
    predicted = gramtune.load(MODEL).predict(TEST.text).predicted_found == "Yes"
    assert summary["scores"]["test"]["found"]["f1"]["value"] == pytest.approx(
        plain.f1_score(gold, predicted, sample_weight=weights)
    )
    (constant,) = [row for row in summary["baselines"] if row["kind"] == "constant"]
    assert constant["title"] == "always Yes"
    assert constant["score"]["value"] == pytest.approx(plain.f1_score(gold, gold | True, sample_weight=weights))


@pytest.mark.parametrize("case", STUDIES)
def test_the_model_file_alone_gives_exactly_the_predictions(case, command):
    variants, data = STUDIES[case]
    TEST.to_json("test.jsonl", orient="records", lines=True)
    run_study(variants, data, test="test.jsonl", blend=True, folds=2)
    assert [path.name for path in Path("storage/demo").iterdir() if path.is_dir()] == ["blend"]
    expected = Path("storage/demo/blend/predictions.tsv").read_text()
    Path("elsewhere").mkdir()
    model = shutil.copy(MODEL, "elsewhere")
    shutil.rmtree("storage")

    command("predict", model, "test.jsonl", "-o", "new.tsv", *["--probabilities"] * (case != "numbers"))
    assert Path("new.tsv").read_text() == expected
    loaded, _ = load_model(Path(model))
    assert loaded.is_compact
    assert loaded.reads_dense_inputs == (case == "dense")


def test_report_keeps_an_added_variant_and_survives_a_removed_one(command):
    study = write_study("svm", KIND, trials=1, blend=True, space={"nb-svm": {"C": 0.2}})
    command("run", study, "--variant", "svm,nb-svm", "--workers", 1)
    before = Path(MODEL).read_bytes()
    command("report", study)
    assert Path(MODEL).read_bytes() == before
    assert (
        "its stored trials are left out"
        in command("report", write_study("svm", KIND, trials=1, blend=True, space={})).err
    )
    assert Path(MODEL).read_bytes() != before


def test_a_function_as_the_metric():
    def zero_one_loss(gold, predicted):
        return (gold != predicted).mean()

    summary = run_study(["svm"], KIND, arguments={"metric": zero_one_loss}, blend=True)["blend"]
    scores = summary["scores"]["test"]["kind"]
    assert scores["zero_one_loss"]["value"] == pytest.approx(1 - scores["accuracy"]["value"])
    folds = read_tsv("storage/demo/blend/cv-predictions.tsv")
    assert summary["cv"]["best"] == pytest.approx(zero_one_loss(folds.gold_kind, folds.predicted_kind))
    assert summary["cv"]["best"] < 0.3


def test_another_function_of_the_same_name_does_not_resume_the_study():
    def study(beta):
        metric = partial(plain.fbeta_score, beta=beta, average="macro")
        work(
            load_settings(study_keys("svm", KIND, trials=1), Options(workers=1, frames={"train": TEST}, metric=metric))
        )

    study(2)
    study(2)
    with pytest.raises(gramtune.GramtuneError, match="the metric function's scores differ"):
        study(0.5)


@pytest.mark.parametrize(("whitespace", "warns"), [("keep", True), ("collapse", False)])
def test_an_ngram_that_only_the_training_texts_have_is_named(whitespace, warns):
    train = table(120)
    train.loc[train.found == "Yes", "text"] = train.text.str.replace(" ", "  ")
    data = {"targets": ["found"], "whitespace": whitespace}
    warnings = run_study(["svm"], data, train, table(80, 1)[["text"]], trials=1)["svm"]["warnings"]
    assert ["collapse" in warning for warning in warnings if "␣␣" in warning] == [True] * warns


@pytest.mark.slow
def test_on_shuffled_labels_the_nested_blend_is_at_chance():
    optimistic, nested = simulations.shuffled_blends(rounds=40, trials=4)
    assert abs(nested.mean()) < 2.5 * sem(nested)
    assert np.mean(optimistic - nested) > 2 * sem(optimistic - nested)
