import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramtune
from gramtune.ngrams.fixed.vocabulary import Vectorizing, Vocabulary
from gramtune.study.export import ExportOptions, export_study
from gramtune.study.options import Options
from gramtune.study.run import work
from gramtune.study.study import Study
from gramtune.variants.inputs import TextIndex, TrainPool, TrainSet
from tests import oracle
from tests.support import FEATURES, job_of, rich_table, study_keys, table, write_study

EXPORT = "storage/demo/export.gramtune"
TEST = rich_table(60, 1)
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


def exported(variants, data, keys, train=None, **options):
    """Search, and export without having written the variants' own outputs first."""
    study = study_keys(variants[0], variants=variants, trials=2) | {"data": {"text": "text"} | data} | keys
    frames = {"train": rich_table() if train is None else train}
    study["data"]["test"] = "test.jsonl"
    TEST.assign(id=TEST.index).to_json("test.jsonl", orient="records", lines=True)
    experiment = Study.open(study, Options(workers=1, frames=frames))
    work(experiment)
    return export_study(experiment, None, ExportOptions(**options))


@pytest.mark.parametrize("case", CASES)
def test_it_scores_like_the_full_model_and_a_stock_pipeline_predicts_the_same(case):
    report = exported(*CASES[case], max_ngrams=200)
    assert report.ngrams <= 200
    for score in report.scores:
        assert score.split == "test"
        assert score.difference.high > 0
    model, texts = gramtune.load(EXPORT), [*TEST.text, "", "Bert  ßan \t\n Mella!"]
    ours, pipeline = model.predict(texts).filter(like="predicted_"), pickle.dumps(model.to_sklearn())
    assert b"gramtune" not in pipeline
    theirs = pickle.loads(pipeline).predict(texts).reshape(len(texts), -1)
    if case == "sets":
        assert [list(np.array(["low", "odd"])[row == 1]) for row in theirs] == ours.predicted_tags.tolist()
    elif case == "sum":
        np.testing.assert_allclose(theirs, ours, atol=1e-5)
    else:
        assert theirs.tolist() == ours.to_numpy().tolist()


@pytest.mark.parametrize("variant", ["svm", "nb-svm", "ridge"])
def test_a_refit_on_all_ngrams_is_the_plain_model(variant):
    frame, target = table(90), "x" if variant == "ridge" else "kind"
    job, training = job_of(variant, frame, {"targets": [target]}), np.arange(90) < 70
    params = FEATURES | {"C": 0.7, "class_weight": "balanced", "nb_power": 0.5, "alpha": 0.3}
    rows = oracle.features(params).fit(frame.text[training]).transform(frame.text)
    task, corpus = job.cv.task, job.cv.corpus
    train = TrainSet(TrainPool(corpus, task, TextIndex(), 0), task.gold(corpus), training)
    weights, intercepts = job.variant.fit_linear(rows, train, target, params)
    plain = getattr(oracle, variant.replace("-", "_"))(params, frame.text[:70], frame[target][:70], frame.text[70:])
    np.testing.assert_allclose(rows[70:] @ weights + intercepts, plain.reshape(20, -1), 0, 2e-3)


def test_the_vocabulary_is_count_vectorizers():
    texts = list(table().text)
    vocabulary = Vocabulary.learn(texts, Vectorizing(5, 2, "words", "whitespace"), min_texts=3, most=10**6)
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
        ngrams = [ngram for kind in ("characters", "words") for ngram in json.loads(archive.read(f"{kind}.json"))]
        texts = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".json")).lower()
    assert not [ngram for ngram in ngrams if set(ngram.lower()) & set("qzx7-w9co")]
    assert b"qzx" not in texts
    assert b"row-id" not in texts
    assert "yyjj" in ngrams


def test_dense_members_are_kept_or_left_out():
    study = (["svm", "dense-svm"], KIND | {"vectors": "vector"}, {"blend": True})
    exported(*study)
    with pytest.raises(gramtune.GramtuneError, match="--no-embeddings"):
        gramtune.load(EXPORT).to_sklearn()
    shuffled = TEST.assign(vector=TEST.vector[::-1].to_numpy())
    assert not np.allclose(*map(gramtune.load(EXPORT).predict_proba, (TEST, shuffled)))
    exported(*study, embeddings=False)
    assert (gramtune.load(EXPORT).to_sklearn().predict(TEST.text) == TEST.kind).mean() > 0.7


def test_the_commands_take_an_export(command):
    study = write_study("svm", KIND, trials=2)
    assert "no finished trials" in command("export", study, status=2).err
    assert "gramtune export" in command("run", study).out
    for precious in ("train.csv", "storage/demo/svm/model.gramtune"):
        assert "would overwrite" in command("export", study, "-o", precious, status=2).err
    printed = command("export", study, "-o", "small.gramtune", "--max-ngrams", 150).out
    scores = json.loads(command("evaluate", "small.gramtune", "test.csv", "--json").out)
    assert "150 n-grams" in printed
    assert f"{scores['kind']['macro-f1']['value']:.3f} [" in printed
    text = pd.read_csv("test.csv").text[0]
    (row,) = gramtune.load("small.gramtune").predict(text).itertuples()
    assert f"kind = {row.predicted_kind}: {row.score_kind:.4f}" in command("explain", "small.gramtune", text).out

    Path("cut.gramtune").write_bytes(Path("small.gramtune").read_bytes()[:-200])
    for damaged in ("cut.gramtune", "train.csv"):
        assert "cut off or damaged" in command("predict", damaged, "test.csv", status=2).err
    with pytest.raises(gramtune.GramtuneError, match="gramtune export"):
        gramtune.load("storage/demo/svm/model.gramtune").to_sklearn()

    script = "import sys, gramtune; gramtune.load('small.gramtune').predict('a'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"optuna", "sqlalchemy", "matplotlib", "sklearn", "torch"} & set(modules)


def test_a_forest_has_no_linear_form():
    with pytest.raises(gramtune.GramtuneError, match="`word-forest` has no linear form"):
        exported(["word-forest"], {"targets": ["found"]}, {"trials": 1})
