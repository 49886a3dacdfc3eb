"""Texts that are equal apart from case, spacing and punctuation flatter no score."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gramtune.data.corpus import Corpus
from gramtune.model.seen import share_seen, sketch_of
from gramtune.study.checks import check_data
from tests.support import FEATURES, blend_of, plan_of, read_tsv, summary, topics, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
NOISE = topics({"a": 30, "b": 30}, signal=0)
KEYS = {"trials": 1, "folds": 2, "blend": True, "space": FEATURES}
MODEL = "storage/demo/blend/model.gramtune"


def disguised(rows):
    return rows.assign(text=rows.text.str.upper().str.replace(" ", ",  ", n=1) + "!")


TWICE = pd.concat([NOISE, disguised(NOISE)], ignore_index=True)


def data_of(train, **data):
    plan = plan_of("svm", train, {"targets": ["label"]} | data)
    return plan.searches[0].cv.data, "\n".join(check_data(plan).messages)


def test_copies_with_random_labels_score_chance():
    result = blend_of(TWICE, ["label"], data={"holdout": 0.3}, metric="accuracy")
    folds = read_tsv("storage/demo/blend/cv-predictions.tsv").astype({"id": int})
    assert folds.groupby(folds.id % 60).fold.agg(list).map(lambda pair: pair == pair[:1] * 2).all()
    assert list(result["scores"]) == ["test"]
    assert result["scores"]["test"]["label"]["accuracy"]["value"] < 0.7
    assert result["cv"]["best"] < 0.7


@pytest.mark.parametrize("data", [{"duplicates": "keep"}, {"fold": "part"}], ids=["keep", "own folds"])
def test_copies_lie_apart_only_on_request_and_with_a_warning(data):
    studied, warnings = data_of(TWICE.assign(part=np.arange(120) // 60), **data)
    apart = (studied.folds[:60] != studied.folds[60:]).sum()
    assert apart == 60 if "fold" in data else apart > 30
    assert f"{apart} training texts are copies of a text in another fold" in warnings
    assert "splits some groups" not in warnings


def test_a_split_column_stands():
    studied, warnings = data_of(TWICE.assign(part=["train"] * 100 + ["test"] * 20), split="part")
    assert (len(studied.tuning), len(studied.dataset.test)) == (100, 20)
    assert "20 of the 20 test texts are also training texts" in warnings
    assert "share a group" not in warnings


def test_dev_texts_that_repeat_training_texts_are_named_also_under_cross_validation():
    _, warnings = data_of(TWICE.assign(part=["train"] * 100 + ["dev"] * 20), split="part")
    assert "20 of the 20 dev texts are also training texts" in warnings


def test_copies_join_the_groups_that_they_lie_in():
    studied, _ = data_of(TWICE.assign(author=np.arange(120) // 5), group=["author"])
    assert pd.Series(studied.folds).groupby(np.arange(120) % 60 // 5).nunique().tolist() == [1] * 12


def test_a_text_that_chains_all_groups_leaves_them_as_they_are():
    rows = NOISE.assign(author=np.arange(60) // 5, text=NOISE.text.mask(NOISE.index % 5 == 0, "Thanks!"))
    studied, warnings = data_of(rows, group=["author"])
    assert studied.tuning.groups.tolist() == rows.author.tolist()
    assert "would join 100% of the rows in one group" in warnings


def test_the_test_texts_that_are_new_are_also_scored_alone(command):
    test = pd.concat([disguised(NOISE[:25]), topics({"a": 10, "b": 10}, seed=1, signal=0)], ignore_index=True)
    said = command("run", write_study("svm", {"targets": ["label"]}, NOISE, test, metric="accuracy", **KEYS))
    is_right = read_tsv("storage/demo/blend/predictions.tsv").predicted_label == test.label
    scores = {split: entry["label"]["accuracy"]["value"] for split, entry in summary("blend")["scores"].items()}
    assert scores == pytest.approx({"test": is_right.mean(), "test-unseen": is_right[25:].mean()})

    page = Path("storage/demo/report.html").read_text()
    unseen = f"{scores['test-unseen']:.3f}"
    assert unseen in said.out.partition("share no text or group with the training rows")[2]
    assert unseen in page.partition("test texts that are new to it")[2][:200]
    warning = "25 of the 45 test texts are also training texts"
    assert said.err.count(warning) == 1
    assert warning in page
    assert warning in " ".join(summary("blend")["warnings"])


def test_compare_and_evaluate_notice_training_rows(command):
    sizes = {"a": 30, "b": 30}
    first, second, new = (topics(sizes, seed) for seed in range(3))
    blend_of(second, ["label"], name="other")
    command("run", write_study("svm", {"targets": ["label"]}, first, new, **KEYS))
    disguised(second).to_csv("own.csv")
    other = "storage/other/blend/model.gramtune"

    assert "trained on about 100% of these texts" in command("evaluate", other, "own.csv").err
    refusal = command("compare", MODEL, other, "--test", "own.csv", status=2).err
    assert "other/blend was trained on about 100% of the test texts" in refusal
    assert "trained on about 100%" in command("compare", other, "--test", "own.csv").err
    assert "trained on" not in command("evaluate", other, "test.csv").err
    assert "trained on" not in command("compare", "study.toml", other).err
    with zipfile.ZipFile(other) as archive:
        assert json.loads(archive.read("model.json"))["about"]["sketch"] == sketch_of(Corpus.of_texts(second.text))


def test_the_sketch_tells_a_share_but_confirms_no_text():
    texts = [f"text {number}" for number in range(6000)]
    sketch = sketch_of(Corpus.of_texts(texts[:2000]))
    assert len(sketch) * 6 < 1.5 * 2000
    assert share_seen(sketch, Corpus.of_texts(texts[1000:5000])) == pytest.approx(0.25, abs=0.04)
    assert not any(share_seen(sketch, Corpus.of_texts(texts[at : at + 40])) for at in range(2000, 6000, 40))
    assert not any(share_seen(sketch, Corpus.of_texts([text] * 30)) for text in texts[:50])
    # A guess at a training text is wrong about as often as a coin: a new text gives the same sketch half the time.
    same = [
        sketch_of(Corpus.of_texts([*texts[:60], text])) == sketch_of(Corpus.of_texts(texts[:60]))
        for text in texts[60:260]
    ]
    assert 0.35 < np.mean(same) < 0.65
