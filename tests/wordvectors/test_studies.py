"""Studies with word vectors, on a tiny table."""

import pickle
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramtune
from gramtune.data.corpus import Corpus
from gramtune.member import PredictBatch
from gramtune.model.file.archive import load_model
from gramtune.runtime.features import Ngram
from gramtune.studyfile.schema import Data
from gramtune.wordvectors.suggestion import suggested_word_vectors
from gramtune.wordvectors.table import VectorTable
from tests.runtime.agreement import assert_runtime_agrees
from tests.support import job_of, plan_of, rich_table, run_study, summary, table, topics, write_study
from tests.tiny_vectors import build_tiny_vectors

pytestmark = pytest.mark.usefixtures("light_runs")
MODEL = Path("storage/demo/blend/model.gramtune")
EXPORT = Path("storage/demo/export.gramtune")
NEW = rich_table(40, 1)
KINDS = {
    "classes": ("svm", {"targets": ["kind"]}),
    "two targets": ("svm-independent", {"targets": ["kind", "level"]}),
    "sets": ("svm", {"targets": ["tags"], "multilabel": True}),
    "selected": ("svm", {"targets": ["found"], "selected": "selected", "selected_share": 0.2}),
    "weighted pairs": ("ridge", {"targets": ["x"], "text": ["text", "level"], "weight": "grade"}),
    "a sum": ("ridge", {"targets": ["x", "y"], "combine": "sum"}),
    "two numbers": ("ridge-factored", {"targets": ["x", "y"], "combine": "none"}),
}


@pytest.fixture
def vectors():
    return build_tiny_vectors(Path("vectors"))


def only_member(path=MODEL):
    ((member, _),) = load_model(path)[0].members
    return member


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_target_ends_in_one_model_that_the_runtime_predicts(kind, vectors):
    variant, data = KINDS[kind]
    vector_variant = "vector-ridge" if "ridge" in variant else "vector-svm"
    # So few n-grams leave much for the word vectors to add.
    run_study([variant, vector_variant], data | {"word_vectors": vectors}, blend=True, max_ngrams=10)
    shutil.rmtree(vectors)
    assert only_member().subword_part
    assert_runtime_agrees(MODEL, NEW)


@pytest.mark.parametrize(("variant", "target"), [("vector-ridge", "x"), ("vector-svm", "kind")])
def test_the_model_that_ships_is_the_one_that_its_trial_scored(variant, target, vectors):
    """With `refit = "train"`, the fit that was scored on dev is also the final one."""
    keys = {"blend": True, "validation": "dev", "refit": "train", "variants": [variant], "name": "demo", "trials": 1}
    study = keys | {"data": {"text": "text", "targets": [target], "word_vectors": vectors}}
    gramtune.run(study, workers=1, train=rich_table(), dev=NEW)
    scored = pd.read_csv(MODEL.with_name("cv-predictions.tsv"), sep="\t")[f"predicted_{target}"]
    shipped = gramtune.load(MODEL).predict(NEW)[f"predicted_{target}"]
    assert list(shipped) == (pytest.approx(list(scored), abs=2e-3) if target == "x" else list(scored))


def test_a_word_that_no_training_text_has_gets_the_class_of_its_neighbours(vectors):
    table = VectorTable(vectors)
    words = [text.strip() for text in table.subwords.texts if text.startswith(" ") and text[1:].isalpha()]
    first_axis = table.vectors(np.array([table.subwords.texts.index(f" {word}") for word in words]))[:, 0]
    order = np.argsort(first_axis)
    frame = pd.DataFrame({"text": np.array(words)[order], "label": np.where(first_axis[order] > 0.3, "high", "low")})
    unseen = frame.iloc[[0, 1, -2, -1]]
    train = frame.drop(unseen.index)
    classifier = gramtune.TextClassifier(word_vectors=Path(vectors), n_jobs=1).fit(train.text, train.label)
    shutil.rmtree(vectors)
    assert list(pickle.loads(pickle.dumps(classifier)).predict(unseen.text)) == list(unseen.label)


def test_a_model_of_word_vectors_alone_tells_an_unknown_script(vectors):
    train = rich_table(100)
    classifier = gramtune.TextClassifier(trials=1, n_jobs=1, variants=["vector-svm"], word_vectors=vectors)
    classifier.fit(train.text, train.kind)
    with pytest.warns(UserWarning, match="In 1 of 2 texts"):
        probabilities = classifier.predict_proba(
            [f"パスワードを忘れてしまいました {train.text[0].split()[0]}", train.text[0]]
        )
    np.testing.assert_allclose(probabilities[0], train.kind.value_counts(normalize=True)[classifier.classes_])


def test_the_idf_reveals_no_subword_of_fewer_than_min_texts(vectors, command):
    train = table()
    train.loc[:1, "text"] += " unseen"
    train.loc[2:5, "text"] = train.text[0]  # Copies count as one text.
    study = write_study("vector-svm", {"targets": ["kind"], "word_vectors": vectors}, train, blend=True, trials=1)
    command("run", study)
    command("export", study, "--min-texts", 2)
    for path, is_revealed in ((MODEL, False), (EXPORT, True)):
        subwords, root_idf, _ = only_member(path).subword_part
        assert (root_idf[subwords.texts.index(" unseen")] != root_idf[subwords.texts.index(" %")]) == is_revealed


@pytest.mark.slow
def test_vectors_join_a_stored_study_which_is_then_explained_exported_and_refitted(vectors, command):
    keys = {"blend": True, "trials": 2, "max_ngrams": 10}
    command("run", write_study("svm", {"targets": ["kind"]}, **keys))
    keys |= {"variants": ["svm", "vector-svm"], "data": {"targets": ["kind"], "word_vectors": vectors}}
    study = write_study("svm", **keys)
    command("run", study)
    report = Path("storage/demo/report.html").read_text()
    assert "word vectors of vectors" in report
    assert "weighted sum of word vectors" in report

    ensemble, _ = load_model(MODEL)
    document = Corpus.of_texts([NEW.text[0] + " unseen"])
    terms = only_member().contributions(PredictBatch(document))
    assert Ngram("subword", " unseen") in terms.ngrams
    scores = ensemble.members[0].member.output(PredictBatch(document)).prediction.scores["kind"][0]
    np.testing.assert_allclose(terms.values.sum(axis=0) + terms.intercepts, scores, atol=1e-5)

    with pytest.raises(gramtune.GramtuneError, match="--no-word-vectors"):
        gramtune.load(MODEL).to_sklearn()
    command("export", study, "--no-word-vectors")
    assert len(gramtune.load(EXPORT).to_sklearn().predict(NEW.text)) == len(NEW)

    command("refit", write_study("svm", train=table(100), **keys))
    assert summary("blend")["refit"]
    assert only_member().subword_part

    build_tiny_vectors(Path(vectors), seed=1)
    with pytest.raises(gramtune.GramtuneError, match="`word_vectors` was"):
        gramtune.refit(study)


def test_a_blend_adapts_and_an_exact_ensemble_exports(vectors, command):
    data = {"targets": ["kind"], "word_vectors": vectors}
    assert run_study(["vector-svm"], data, blend=True, adapt="iterative", name="adapted")["blend"]["adaptation"]

    study = write_study("vector-svm", data, trials=2, ensemble=2)
    command("run", study)
    command("export", study)
    shutil.rmtree(vectors)
    exact = Path("storage/demo/vector-svm/model.gramtune")
    assert not exact.with_name("training-data.zip").exists()
    assert "subword" in command("explain", exact, NEW.text[0]).out
    predictions = [gramtune.load(path).predict(NEW).predicted_kind for path in (exact, EXPORT)]
    assert (predictions[0] == predictions[1]).mean() > 0.8


@pytest.mark.parametrize(("variant", "target"), [("ridge", "x"), ("svm", "kind")])
def test_texts_with_no_known_subword_leave_the_n_grams_to_decide(variant, target, vectors):
    train = rich_table()
    train["text"] = ["".join(chr(0x3041 + ord(letter) % 80) for letter in text) for text in train.text]
    run_study([variant, f"vector-{variant}"], {"targets": [target], "word_vectors": vectors}, train, train, blend=True)
    assert len(only_member().vocabulary)
    assert only_member().subword_part is None


def test_the_key_and_the_variant_need_each_other(vectors):
    with pytest.raises(gramtune.GramtuneError, match="needs `word_vectors`"):
        job_of("vector-svm", table())
    assert any("use `word_vectors`" in line for line in plan_of("svm", table(), {"word_vectors": vectors}).warnings)


@pytest.mark.slow
def test_init_names_the_folder_from_the_study_file_and_a_run_imports_no_torch(vectors, command):
    table().to_csv("train.csv", index=False)
    flags = ["--text", "text", "--target", "x", "--word-vectors", vectors, "-o", "sub/study.toml"]
    assert "--word-vectors" not in command("init", "train.csv", *flags).out
    study = tomllib.loads(Path("sub/study.toml").read_text())
    assert (study["variants"], study["data"]["word_vectors"]) == (["ridge", "vector-ridge"], "../vectors")
    code = "import sys, gramtune; gramtune.run('sub/study.toml', trials=1, workers=1); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"torch", "transformers", "tokenizers", "huggingface_hub"}.isdisjoint(modules)


@pytest.mark.parametrize(
    ("text", "rows", "expected"),
    [
        ("What is the limit of my card?", 500, "MiniLM"),
        ("Was ist das Limit meiner Karte?", 500, "xlm-roberta"),
        ("What is the limit of my card?", 500_000, None),
        ("What is the limit of my card? " * 50, 100, None),
    ],
)
def test_word_vectors_are_suggested_for_few_short_texts(text, rows, expected):
    suggestion = suggested_word_vectors(Data(text="text", targets="label"), [text] * rows)
    assert expected in suggestion if expected else suggestion is None
    assert suggested_word_vectors(Data(text="text", targets="label", embeddings="own"), [text] * rows) is None


def test_init_and_the_report_advise_word_vectors(command):
    topics(dict.fromkeys("abcdefgh", 25), signal=0.2).to_csv("train.csv", index=False)
    assert "--word-vectors FacebookAI/" in command("init", "train.csv", "--text", "text", "--target", "label").out
    advice = command("run", "study.toml", "--trials", 1).out.partition("What next")[2]
    assert "Add word vectors." in advice
    assert 'variants = ["svm", "nb-svm", "vector-svm"]' in advice
    assert 'word_vectors = "FacebookAI/xlm-roberta-base"' in advice
