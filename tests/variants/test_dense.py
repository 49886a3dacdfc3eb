import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import gramtune
from tests import oracle
from tests.support import evaluator_of, job_of, rich_table, run_study, table, write_study
from tests.tiny_encoder import build_tiny_encoder

pytestmark = pytest.mark.usefixtures("light_runs")
INPUTS = {"vectors": "vector", "features": ["age", "city"]}


def plain_rows(frame, held):
    wide = frame[["age", "city"]].join(pd.DataFrame(frame.vector.tolist(), dtype=float).add_prefix("v"))
    transformer = oracle.dense_features(list(wide.columns[2:]), ["age"], ["city"])
    return transformer.fit_transform(wide[~held]), transformer.transform(wide[held])


def assert_warm_trial_gives(expected, search, params, within):
    evaluator = evaluator_of(search)
    for warm_up in (params | {"C": 0.05, "alpha": 50.0}, params):
        scores = evaluator.scores(search.cv.targets[0], warm_up, 0)
    np.testing.assert_allclose(scores.values, expected, 0, within)


@pytest.fixture
def frame():
    frame = rich_table(150).assign(fold=np.arange(150) % 3)
    frame.loc[0, "city"] = "only in the held-out fold"
    return frame


@pytest.mark.parametrize(("target", "class_weight"), [("kind", "none"), ("level", "balanced"), ("found", "balanced")])
def test_dense_svm_is_linear_svc(frame, target, class_weight):
    search = job_of("dense-svm", frame, INPUTS | {"targets": [target], "fold": "fold"})
    params = {"C": 2.0, "class_weight": class_weight}
    held = frame.fold == 0
    labels = frame[target]
    train, new = plain_rows(frame, held)
    expected = oracle.both_sides(oracle.distances(params, train, labels[~held], new, np.unique(labels)))
    assert_warm_trial_gives(expected, search, params, 2e-3)


def test_dense_ridge_is_ridge(frame):
    search = job_of("dense-ridge", frame, INPUTS | {"fold": "fold"})
    held = frame.fold == 0
    train, new = plain_rows(frame, held)
    expected = Ridge(0.3).fit(train, (frame.x + frame.y)[~held]).predict(new)
    assert_warm_trial_gives(expected[:, None], search, {"alpha": 0.3}, 1e-5)


def test_a_model_names_the_columns_that_it_needs(command):
    run_study(["svm", "dense-svm"], INPUTS | {"targets": ["kind"]}, trials=1)
    new = rich_table(5, 2)
    dense = "storage/demo/dense-svm/model.gramtune"
    new.drop(columns="age").to_json("new.jsonl", orient="records", lines=True)
    for verb in ("predict", "evaluate"):
        assert "'age'" in command(verb, dense, "new.jsonl", status=2).err
    assert "'vector', 'age', 'city'" in command("explain", dense, "a text", status=2).err
    cells = ["--column", "vector=[2,2,3,2,2,2]", "--column", "age=", "--column", "city=Graz"]
    explained = command("explain", dense, "a text", *cells)
    assert "(embedding)" in explained.out
    assert "'city' has values that are none of the model's categories" in explained.err
    with pytest.raises(gramtune.GramtuneError, match="takes 6"):
        gramtune.load(dense).predict(new.assign(vector=[[1.0, 2.0]] * 5))
    assert len(gramtune.load("storage/demo/svm/model.gramtune").predict(["It needs only texts."])) == 1


def test_check_warns_of_a_feature_that_gives_the_target_away(command):
    frame = table(120).assign(code=lambda frame: "c" + frame.kind, noise=np.arange(120) % 7, row=np.arange(120))
    data = {"targets": ["kind"], "features": ["code", "noise", "row"]}
    notices = command("check", write_study("dense-svm", data, frame, test=False)).err
    assert "'code' alone predicts 'kind'" in notices
    assert notices.count("alone predicts") == 1


def test_dense_inputs_and_dense_variants_need_each_other(command):
    assert "needs `embeddings`" in command("check", write_study("dense-svm"), status=2).err
    assert "Only the dense-*" in command("check", write_study("svm", {"features": ["part"]})).err


def test_several_text_columns_are_joined_by_line_breaks():
    frame = table().assign(subject="Re:")
    assert job_of("svm", frame, {"text": ["subject", "text"]}).cv.corpus.texts[0] == f"Re:\n{frame.text[0]}"


@pytest.mark.slow
def test_a_study_with_an_encoder(command, monkeypatch):
    build_tiny_encoder(Path("encoder"))
    table().to_csv("train.csv", index=False)
    assert (
        "`dense-svm`"
        in command("init", "train.csv", "--text", "text", "--target", "kind", "--embeddings", "encoder").out
    )
    assert "forecast embedding" in command("check", "study.toml").out
    command("run", "study.toml", "--trials", 2, "--workers", 2, "--variant", "svm,nb-svm,dense-svm")
    assert "forecast embedding" not in command("check", "study.toml").out
    model = "storage/train/dense-svm/model.gramtune"
    before = command("predict", model, "train.csv").out

    shutil.move("encoder", "moved")
    build_tiny_encoder(Path("encoder"), seed=1)
    assert "is not the one that the model was fitted with" in command("predict", model, "train.csv", status=2).err
    assert "`embeddings` was" in command("run", "study.toml", status=2).err
    monkeypatch.setenv("GRAMTUNE_ENCODER", "moved")
    assert command("predict", model, "train.csv").out == before


def test_truth_values_and_gaps_are_the_same_categories_in_every_format(command):
    frame = table().assign(flag=lambda frame: frame.kind == "k000", region=["NA", "EU"] * 40)
    command(
        "run", write_study("dense-svm", {"targets": ["level"], "features": ["flag", "region"]}, frame, frame, trials=1)
    )
    from_frame = gramtune.load("storage/demo/dense-svm/model.gramtune").predict(pd.read_csv("test.csv"))
    from_file = pd.read_csv("storage/demo/dense-svm/predictions.tsv", sep="\t")
    np.testing.assert_allclose(from_frame.score_level, from_file.score_level)


def test_explain_reads_every_text_column(command):
    run_study(["svm"], {"text": ["city", "text"], "targets": ["kind"]}, trials=1)
    model = "storage/demo/svm/model.gramtune"
    body = table().text[0]
    assert "'text'" in command("explain", model, "Ulm", status=2).err
    assert "does not read 'txet'" in command("explain", model, "Ulm", "--column", "txet=a", status=2).err
    (score,) = gramtune.load(model).predict(f"Ulm\n{body}").score_kind
    assert f": {score:.4f} = " in command("explain", model, "Ulm", "--column", f"text={body}").out
