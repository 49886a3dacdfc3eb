"""`suggest`: what a batch holds, and that it comes back as it was written."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import gramtune
from gramtune.choosing import covering, shortlist
from gramtune.data import batches
from gramtune.plan.datasets import DatasetReader
from gramtune.plan.options import Options
from gramtune.plan.settings import load_settings
from gramtune.study.toml_text import to_toml
from tests.support import FEATURES, blend_of, read_tsv, rich_table, topics, write_study
from tests.tiny_encoder import build_tiny_encoder

pytestmark = pytest.mark.usefixtures("light_runs")
SIZES = {"common": 40, "other": 25, "rare": 10}
STUDY = {
    "name": "demo",
    "variants": ["svm"],
    "blend": True,
    "trials": 1,
    "folds": 2,
    "space": FEATURES,
    "data": {"text": "text", "targets": ["label"]},
}
TRAIN = topics(SIZES, signal=0.5)
POOL = topics({label: 6 * size for label, size in SIZES.items()}, seed=1, signal=0.5)
LONG_TEXT = " ".join(f"{first}{second}" for first in "abcdefgh" for second in "uvwxyz")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("storage")
    gramtune.run(STUDY, train=TRAIN, workers=1, out=folder)
    return folder


def suggested(out, pool=POOL, n=50, train=TRAIN, **arguments):
    return gramtune.suggest(STUDY, pool, n, train=train, out=out, **arguments)


def probabilities(out, texts):
    return gramtune.load(out / "demo/blend/model.gramtune").predict_proba(texts)


def test_a_batch_has_the_pools_columns_a_random_fifth_and_unsure_texts(out):
    batch = suggested(out, POOL.assign(number=np.arange(len(POOL))))
    assert list(batch) == ["text", "number", "label", "picked_by"]
    assert batch.label.isna().all()
    assert batch.text.equals(POOL.text[batch.index])
    assert list(batch.picked_by) == ["model", "model", "random", "model", "model"] * 10

    ordered = np.sort(probabilities(out, POOL.text).to_numpy())
    margins = pd.Series(ordered[:, -1] - ordered[:, -2])
    assert margins[batch.index[batch.picked_by == "model"]].max() < margins.quantile(0.6)


def test_a_batch_depends_neither_on_the_pools_order_nor_on_its_parts(out, monkeypatch):
    whole = suggested(out)
    monkeypatch.setattr(batches, "BATCH_DOCUMENTS", 100)
    monkeypatch.setattr(shortlist, "_FEWEST_TO_SIFT", 1)
    assert suggested(out, POOL[::-1]).equals(whole)
    assert set(suggested(out, seed=1).query("picked_by == 'random'").index) != set(whole.index[2::5])


def test_the_random_rows_of_all_rounds_are_one_sample_that_no_pick_has_thinned(out):
    train = TRAIN
    for _ in range(3):
        train = pd.concat([train, suggested(out, n=100, train=train).assign(label=POOL.label)])
    at_once = suggested(out, n=300, find="rare")
    assert set(train.query("picked_by == 'random'").text) == set(at_once.query("picked_by == 'random'").text)


def test_no_known_empty_or_copied_text_is_suggested(out):
    waiting = pd.DataFrame({"text": ["still waiting", f"{LONG_TEXT} ok"], "label": None, "picked_by": "model"})
    near_copies = [f"{LONG_TEXT.upper()[::-1]} {number}" for number in range(30)]
    texts = [*TRAIN.text.str.upper(), "", " ", "Still waiting!", f"{LONG_TEXT} no", "new", "New.", *near_copies]
    with pytest.warns(UserWarning, match="The batch has only 2 texts"):
        batch = suggested(out, pd.DataFrame({"text": texts}), train=pd.concat([TRAIN, waiting]))
    assert sorted(batch.text.isin(near_copies)) == [False, True]
    assert batch.text.isin(["new", "New."]).sum() == 1
    with pytest.raises(ValueError, match="the study has it already"):
        suggested(out, TRAIN)


def test_find_takes_the_likeliest_texts_in_order(out):
    batch = suggested(out, find="rare")
    left = probabilities(out, POOL.text).rare.drop(batch.index[batch.picked_by == "random"])
    assert list(batch.index[batch.picked_by == "model"]) == list(left.nlargest(40).index)
    with pytest.raises(ValueError, match="Name one of 'common'"):
        suggested(out, find="rear")


def test_the_study_finds_the_chosen_texts_under_its_own_columns_name(out):
    batch = suggested(out, POOL.assign(body=POOL.text, text="a subject line"), text="body")
    assert list(batch.text) == list(batch.body) == list(POOL.text[batch.index])


def test_no_text_is_suggested_that_where_would_leave_out(out):
    study = STUDY | {"data": STUDY["data"] | {"where": {"state": "good"}}}
    train = TRAIN.assign(state="good")
    pool = POOL.assign(state=np.where(POOL.index % 2, "good", "bad"))
    batch = gramtune.suggest(study, pool, 20, train=train, out=out)
    assert list(batch.state) == ["good"] * 20
    for pool in (POOL.assign(state="open"), pd.concat([train, POOL.assign(state="open")])):
        with pytest.warns(UserWarning, match="Set 'state' in each row that you label"):
            assert len(gramtune.suggest(study, pool, 20, train=train, out=out)) == 20


def test_the_printed_steps_lead_to_a_study_that_reads_every_batch(out, command):
    POOL.to_csv("pool.csv", index=False)
    first = ["suggest", "pool.csv", "--text", "text", "-n", 5, "-o"]
    assert "init 'first*.csv'" in command(*first, "first1.csv").out
    assert "init pool1.csv" in command(*first, "pool1.csv").out

    TRAIN.to_csv("batch1.csv", index=False)
    Path("study.toml").write_text(to_toml(STUDY | {"data": STUDY["data"] | {"train": "batch*.csv"}}))
    later = ["suggest", "study.toml", "pool.csv", "--out", out, "-n", 5, "-o"]
    assert "Add the file to `train`" not in command(*later, "batch2.csv").out
    assert "Add the file to `train`" in command(*later, "batch3.tsv").out


def test_a_first_batch_covers_small_topics():
    pool = topics({"large": 300} | {f"small{number}": 12 for number in range(8)}, signal=0.9)
    batch = gramtune.suggest(pool[["text"]], n=20, text="text", target="topic")
    assert list(batch) == ["text", "topic", "picked_by"]
    assert pool.label[batch.index].nunique() == 9


def test_the_similarities_are_scikit_learns():
    texts = [*TRAIN.text[:20], "A b  CD", "ไทย ok ok"]
    rows = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True).fit_transform(texts)
    np.testing.assert_allclose(covering._similarities(texts), (rows @ rows.T).toarray(), atol=1e-6)


def test_many_candidates_are_covered_in_parts(monkeypatch):
    monkeypatch.setattr(covering, "_MOST_TEXTS_AT_ONCE", 30)
    rows = covering.covering_rows(list(TRAIN.text), 74)
    assert len(set(rows.tolist())) == 74


@pytest.mark.parametrize("suffix", ["xlsx", "csv", "tsv", "jsonl", "parquet"])
def test_texts_stay_texts_and_come_back_unchanged(suffix, command):
    texts = ["=1+1", "@name hello", "-5 stars", "007", "two\nlines", "'quoted'"]
    pd.DataFrame({"text": texts}).to_json("pool.jsonl", orient="records", lines=True)
    name = f"batch.{suffix}"
    assert "init" in command("suggest", "pool.jsonl", "--text", "text", "-n", 6, "-o", name).out
    if suffix == "xlsx":
        cells = [row[0] for row in openpyxl.load_workbook(name).active.iter_rows(min_row=2)]
        assert {(cell.value, cell.data_type) for cell in cells} == {(text, "s") for text in texts}
    elif suffix in ("csv", "tsv"):
        assert "'=1+1" in Path(name).read_text()

    TRAIN.to_csv("train.csv", index=False)
    study = STUDY | {"data": STUDY["data"] | {"train": ["train.csv", name]}}
    (waiting,) = DatasetReader(load_settings(study, Options()), inspects=False).suggested()
    assert {parts[0] for parts in waiting.parts} == set(texts)

    written = Path(name).read_bytes()
    assert "never overwrites" in command("suggest", "pool.jsonl", "--text", "text", "-o", name, status=2).err
    assert Path(name).read_bytes() == written


def test_a_document_is_suggested_with_all_its_rows():
    study = STUDY | {"data": STUDY["data"] | {"document": "person"}}
    train = TRAIN.assign(person=TRAIN.index)
    gramtune.run(study, train=train, workers=1)
    pool = POOL.assign(person=1000 + POOL.index % 150)
    batch = gramtune.suggest(study, pool, 10, train=train)
    assert list(batch.groupby("person").size()) == [3] * 10
    assert batch.groupby("person").picked_by.nunique().max() == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pool.csv"], "name the pool's column of texts with --text"),
        (["study.toml"], "name the file of unlabelled texts"),
        (["pool.csv", "--text", "text", "--find", "rare"], "--find needs a trained model"),
        (["pool.csv", "--text", "text", "-o", "batch.doc"], "Cannot write batch.doc"),
        (["study.toml", "pool.csv"], "There is no model"),
    ],
)
def test_a_mistake_is_named(arguments, message, command):
    POOL.to_csv("pool.csv", index=False)
    write_study()
    assert message in command("suggest", *arguments, status=2).err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("targets", "variant", "keys", "picked"),
    [
        (["tags"], "svm", {"data": {"multilabel": True}}, 16),
        (["kind", "level"], "svm", {}, 16),
        (["kind"], "dense-svm", {"data": {"vectors": "vector", "features": ["age"]}, "space": {}}, 16),
        (["x"], "ridge", {}, 0),
    ],
)
def test_every_kind_of_target_gets_a_batch(targets, variant, keys, picked):
    train = rich_table()
    blend_of(train, targets, variant=variant, **keys)
    study = {"name": "demo", "variants": [variant], "blend": True}
    study["data"] = {"text": "text", "targets": targets} | keys.get("data", {})
    batch = gramtune.suggest(study, rich_table(100, seed=1), 20, train=train)
    assert list(batch)[-1 - len(targets) :] == [*targets, "picked_by"]
    assert len(batch) == 20
    assert (batch.picked_by == "model").sum() == picked


@pytest.mark.slow
def test_a_model_with_an_encoder_chooses_too(tmp_path):
    encoder = str(build_tiny_encoder(tmp_path / "encoder"))
    study = STUDY | {"variants": ["dense-svm"], "space": {}, "data": STUDY["data"] | {"embeddings": [encoder]}}
    gramtune.run(study, train=TRAIN, workers=1)
    assert (gramtune.suggest(study, POOL, 20, train=TRAIN).picked_by == "model").sum() == 16


@pytest.mark.slow
def test_an_exact_ensemble_chooses_by_its_scores():
    study = STUDY | {"blend": False}
    gramtune.run(study, train=TRAIN, workers=1)
    batch = gramtune.suggest(study, POOL, 20, train=TRAIN, find="rare")
    assert (POOL.label[batch.index[batch.picked_by == "model"]] == "rare").all()


@pytest.mark.slow
def test_no_text_of_a_tested_group_is_picked():
    study = STUDY | {"data": STUDY["data"] | {"group": ["person"], "holdout": 0.3}}
    train = TRAIN.assign(person=TRAIN.index % 25)
    gramtune.run(study, train=train, workers=1)
    tested = train.person[read_tsv("storage/demo/blend/predictions.tsv").id.astype(int) - 1]
    batch = gramtune.suggest(study, POOL.assign(person=POOL.index % 25), 100, train=train)
    assert set(batch[batch.person.isin(tested)].picked_by) == {"random"}
    with pytest.warns(UserWarning, match="also reads the column 'person'"):
        gramtune.suggest(study, POOL, 5, train=train)
