import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramtune
from gramtune.metrics.registry import METRICS
from gramtune.model.file.archive import load_model
from gramtune.ngrams.common import CommonNgrams
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.runtime.features import FeatureConfig
from gramtune.study.export import ExportOptions, export_study
from gramtune.study.run import work
from tests import oracle
from tests.support import ROOT, rich_table, study_keys, summary, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
EXPORT = "storage/demo/export.gramtune"
TEST = rich_table(300, 1)
KIND = {"targets": ["kind"]}
CASES = {
    "classes": (["svm", "nb-svm"], KIND | {"whitespace": "collapse"}, {"blend": True}),
    "pair": (["svm-hierarchical"], {"targets": ["kind", "level"]}, {}),
    "three targets": (["svm-independent"], {"targets": ["kind", "level", "found"]}, {"trials": 1}),
    "sets": (["nb-svm"], {"targets": ["tags"], "multilabel": True}, {}),
    "words": (["word-logistic"], {"targets": ["found"], "selected": "selected", "selected_share": 0.2}, {}),
    "sum": (["ridge-factored"], {"targets": ["x", "y"], "combine": "sum"}, {}),
    "kappa": (["ridge"], {"targets": ["grade"]}, {"metric": "qwk", "blend": True}),
}


def exported(variants, data, keys, train=None, max_ngrams=None, embeddings=True):
    """Search, and export without having written the variants' own outputs first."""
    content = study_keys(variants[0], variants=variants, trials=2) | {"data": {"text": "text"} | data} | keys
    frames = {"train": rich_table(300) if train is None else train}
    content["data"]["test"] = "test.jsonl"
    TEST.assign(id=TEST.index).to_json("test.jsonl", orient="records", lines=True)
    options = Options(workers=1, frames=frames)
    work(load_settings(content, options))
    return export_study(load_settings(content, options), None, ExportOptions(max_ngrams, embeddings=embeddings))


def ngram_count(path):
    ((member, _),) = load_model(Path(path))[0].members
    return len(member.vocabulary)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_it_scores_like_the_full_model_and_a_stock_pipeline_predicts_the_same(case, command):
    report = exported(*CASES[case], max_ngrams=200)
    assert ngram_count(EXPORT) <= 200
    metric = METRICS[report.original.metric]
    full = summary(report.original.name)["scores"]["test"]
    evaluated = json.loads(command("evaluate", EXPORT, "test.jsonl", "--json").out)
    assert report.scores
    for score in report.scores:
        ours, theirs = (scores[score.target][metric.name]["value"] for scores in (evaluated, full))
        assert score.split == "test"
        assert [score.result.value, score.score.value] == pytest.approx([ours, theirs])
        assert score.difference.value == pytest.approx(ours - theirs)
        assert metric.sign * (theirs - ours) < 0.03
    model = gramtune.load(EXPORT)
    texts = [*TEST.text, "", "Bert  ßan \t\n Mella!"]
    ours = model.predict(texts).filter(like="predicted_")
    pipeline = pickle.dumps(model.to_sklearn())
    assert b"gramtune" not in pipeline
    theirs = pickle.loads(pipeline).predict(texts).reshape(len(texts), -1)
    if case in ("pair", "three targets"):
        for name, probabilities in zip(
            CASES[case][1]["targets"], pickle.loads(pipeline).predict_proba(texts), strict=True
        ):
            np.testing.assert_allclose(probabilities, model.predict_proba(texts, name), atol=1e-5)
    if case == "sets":
        assert [list(np.array(["low", "odd"])[row == 1]) for row in theirs] == ours.predicted_tags.tolist()
    elif case == "sum":
        np.testing.assert_allclose(theirs, ours, atol=1e-5)
    else:
        assert theirs.tolist() == ours.to_numpy().tolist()


def test_the_vocabulary_is_count_vectorizers():
    texts = list(table().text)
    config = FeatureConfig(5, 2, "words")
    vocabulary, _ = CommonNgrams(texts, config, min_texts=3).of_training(np.ones(len(texts), bool)).vocabulary(config)
    for ours, counter in (
        (vocabulary.characters, oracle.character_counter(5)),
        (vocabulary.words, oracle.word_counter(2, True)),
    ):
        assert ours == counter.set_params(min_df=3).fit(texts).get_feature_names_out().tolist()


def test_a_secret_in_one_text_and_its_copies_is_not_in_the_file():
    train = rich_table().assign(id=[f"row-id-{row}" for row in range(120)], city=["Qzx"] * 3 + ["Ulm", "Linz", ""] * 39)
    train.loc[:2, "text"] = ["Bert code QZX7-w9 Mella"] * 2 + ["bert  code qzx7-w9 Mella"]
    train["text"] += np.where(np.arange(120) % 40 == 9, " yyjj", "")
    exported(["svm", "dense-svm"], KIND | {"id": "id", "features": ["city"]}, {"blend": True}, train)
    with zipfile.ZipFile(EXPORT) as archive:
        ngrams = [
            ngram for kind in ("characters", "words") for ngram in json.loads(archive.read(f"members/0/{kind}.json"))
        ]
        texts = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".json")).lower()
    assert not [ngram for ngram in ngrams if set(ngram.lower()) & set("qzx7-w9co")]
    assert b"qzx" not in texts
    assert b"row-id" not in texts
    assert "yyjj" in ngrams


def test_dense_members_are_kept_or_left_out():
    study = (["svm", "dense-svm"], KIND | {"vectors": "vector"}, {"blend": True})
    assert exported(*study).is_copy
    assert Path(EXPORT).read_bytes() == Path("storage/demo/blend/model.gramtune").read_bytes()
    with pytest.raises(gramtune.GramtuneError, match="--no-embeddings"):
        gramtune.load(EXPORT).to_sklearn()
    shuffled = TEST.assign(vector=TEST.vector[::-1].to_numpy())
    assert not np.allclose(*map(gramtune.load(EXPORT).predict_proba, (TEST, shuffled)))
    assert not exported(*study, embeddings=False).is_copy
    assert (gramtune.load(EXPORT).to_sklearn().predict(TEST.text) == TEST.kind).mean() > 0.7


def test_the_commands_take_an_export(command):
    study = write_study("svm", KIND, trials=2)
    assert "no finished trials" in command("export", study, status=2).err
    assert "gramtune export" in command("run", study).out
    for precious in ("train.csv", "storage/demo/svm/model.gramtune"):
        assert "would overwrite" in command("export", study, "-o", precious, status=2).err
    printed = command("export", study, "-o", "small.gramtune", "--max-ngrams", 150).out
    scores = json.loads(command("evaluate", "small.gramtune", "test.csv", "--json").out)
    assert ngram_count("small.gramtune") == 150
    assert f"{scores['kind']['macro-f1']['value']:.3f} [" in printed
    text = pd.read_csv("test.csv").text[0]
    (row,) = gramtune.load("small.gramtune").predict(text).itertuples()
    assert f"kind = {row.predicted_kind}: {row.score_kind:.4f}" in command("explain", "small.gramtune", text).out

    Path("cut.gramtune").write_bytes(Path("small.gramtune").read_bytes()[:-200])
    for damaged in ("cut.gramtune", "train.csv"):
        assert "cut off or damaged" in command("predict", damaged, "test.csv", status=2).err
    with pytest.raises(gramtune.GramtuneError, match="gramtune export"):
        gramtune.load("storage/demo/svm/model.gramtune").to_sklearn()


def test_a_forest_has_no_linear_form():
    with pytest.raises(gramtune.GramtuneError, match="`word-forest` has no linear form"):
        exported(["word-forest"], {"targets": ["found"]}, {"trials": 1})


def test_the_stock_pipeline_takes_a_table_of_one_column_and_refuses_others():
    pipeline = gramtune.load(ROOT / "tests/fixtures/0.2/models/estimator.classifier.gramtune").to_sklearn()
    rows = table(5)
    assert list(pipeline.predict(rows[["text"]])) == list(pipeline.predict(list(rows.text)))
    assert len(pipeline.predict_proba(rows[["text"]].to_numpy())) == 5
    for other in (rows, {"text": list(rows.text)}, rows.text[0]):
        with pytest.raises((ValueError, TypeError)):
            pipeline.predict(other)
