import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import gramtune
from tests import oracle
from tests.support import FEATURES, evaluator_of, job_of, read_tsv, rich_table, run_study

pytestmark = pytest.mark.usefixtures("light_runs")
TAGS = {"targets": ["tags"], "multilabel": True}


def test_each_label_is_a_binary_svm_and_one_that_a_fold_lacks_is_absent():
    frame = rich_table().assign(fold=np.arange(120) % 3)
    frame.at[0, "tags"] = ["rare"]
    search = job_of("svm", frame, TAGS | {"fold": "fold"})
    held = frame.fold == 0
    params = FEATURES | {"C": 1.0, "class_weight": "balanced"}
    low, odd, rare = evaluator_of(search).scores(search.cv.targets[0], params, 0).values.T
    for label, ours in (("low", low), ("odd", odd)):
        marks = np.array([label in tags for tags in frame.tags[~held]])
        np.testing.assert_allclose(ours, oracle.svm(params, frame.text[~held], marks, frame.text[held])[:, 1], 0, 2e-3)
    assert (rare == -1).all()


def test_folds_share_out_a_rare_label():
    frame = rich_table()
    frame["tags"] = [[*tags, *["rare"] * (row < 6)] for row, tags in enumerate(frame.tags)]
    assert np.bincount(job_of("svm", frame, TAGS).cv.data.folds[:6]).tolist() == [2, 2, 2]


def test_from_end_to_end(command):
    train = rich_table()
    test = rich_table(40, 1)
    train.at[0, "tags"] = ["rare"]
    variants = ["svm", "dense-svm"]
    data = TAGS | {"vectors": "vector", "label_separator": "|"}
    summaries = run_study(variants, data, train, arguments={"variant": variants}, blend=True)
    assert list(summaries) == [*variants, "blend"]
    binarizer = MultiLabelBinarizer().fit(train.tags)
    for name, summary in summaries.items():
        predicted = gramtune.load(f"storage/demo/{name}/model.gramtune").predict(test).predicted_tags
        assert read_tsv(f"storage/demo/{name}/predictions.tsv").predicted_tags.tolist() == list(
            map("|".join, predicted)
        )
        for average in ("macro", "micro", "samples"):
            expected = f1_score(*map(binarizer.transform, (test.tags, predicted)), average=average, zero_division=0)
            assert summary["scores"]["test"]["tags"][f"{average}-f1"]["value"] == pytest.approx(expected)
        assert "rare" not in predicted.explode().tolist()
    (constant,) = [row for row in summaries["blend"]["baselines"] if row["kind"] == "constant"]
    assert constant["difference"]["low"] > 0

    test.to_json("test.jsonl", orient="records", lines=True)
    for output in ("out.jsonl", "out.parquet"):
        command("predict", "storage/demo/blend/model.gramtune", "test.jsonl", "-o", output)
    as_json = [json.loads(line)["predicted_tags"] for line in Path("out.jsonl").read_text().splitlines()]
    assert as_json == list(map(list, pd.read_parquet("out.parquet").predicted_tags)) == predicted.tolist()


def test_init_recognises_lists_and_columns_of_zeros_and_ones(command):
    frame = rich_table()[["text", "tags"]]
    frame = frame.assign(**{tag: [int(tag in tags) for tags in frame.tags] for tag in ("low", "odd")})
    frame.to_json("train.jsonl", orient="records", lines=True)
    for number, targets in enumerate([["tags"], ["low", "odd"]]):
        study = f"{number}.toml"
        assert "multi-label" in command("init", "train.jsonl", "--text", "text", "--target", *targets, "-o", study).out
        assert "2 labels" in command("check", study).out
    Path("0.toml").write_text(Path("0.toml").read_text().replace("multilabel = true", ""))
    assert "`multilabel = true`" in command("check", "0.toml", status=2).err


def test_columns_of_zeros_and_ones_keep_their_own_predictions(command):
    frame = rich_table()
    frame = frame.assign(**{tag: [int(tag in tags) for tags in frame.tags] for tag in ("low", "odd")})
    frame.assign(numbers=frame.low.astype(str) + "," + (frame.odd + 2).astype(str)).to_csv("train.csv")
    assert (
        "multi-label"
        in command("init", "train.csv", "--text", "text", "--target", "numbers", "--multilabel", "-o", "n.toml").out
    )
    command("init", "train.csv", "--text", "text", "--target", "low", "odd")
    command("run", "study.toml", "--trials", 1, "--workers", 1)
    predicted = gramtune.load("storage/train-low-odd/blend/model.gramtune").predict(frame.text)
    assert predicted.predicted_odd.tolist() == [str(int("odd" in labels)) for labels in predicted.predicted_labels]
    assert (predicted.predicted_odd == frame.odd.astype(str)).mean() > 0.9
