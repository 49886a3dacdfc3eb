"""Near copies flatter no score, give no secret away, and are known again by a refit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gramtune.data.copies import with_fingerprints
from gramtune.data.corpus import MANY_GROUPS, Corpus
from gramtune.data.dataset import Dataset
from gramtune.data.minhash import signatures
from gramtune.encoders.pairs import learn_overlap
from gramtune.evaluation.ngrams import common_ngram_filter
from gramtune.model.file.archive import load_model
from gramtune.plan.history import RowHistory
from gramtune.runtime.features import Ngram
from gramtune.study.checks import check_data
from gramtune.tasks.splitting import StudyData
from tests.support import blend_of, plan_of, topics

pytestmark = pytest.mark.usefixtures("light_runs")
SECRET = "philippa oakenshaw"


def long_topics(sizes, seed=0):
    """Texts of sixteen words, whose labels are noise."""
    rows = topics(sizes, seed, signal=0)
    return rows.assign(text=rows.text + " " + topics(sizes, seed + 100, signal=0).text)


def edited(rows):
    return rows.assign(text=rows.text.str.replace(r"\w+$", "other", regex=True))


ROWS = long_topics({"a": 50, "b": 50})


def planned(train, **data):
    plan = plan_of("svm", train, {"targets": ["label"]} | data)
    return plan.searches[0].cv.data, "\n".join(check_data(plan).messages)


def dataset_of(texts, test=None):
    return with_fingerprints(Dataset(Corpus.of_texts(list(texts)), test=test and Corpus.of_texts(test)))


def test_long_texts_that_differ_in_a_word_share_a_group():
    studied, _ = planned(pd.concat([ROWS, edited(ROWS)]))
    assert studied.tuning.groups.tolist() == [*range(100)] * 2


def test_texts_without_spaces_have_near_copies_too():
    random = np.random.RandomState(0)
    texts = ["".join(map(chr, random.randint(0x4E00, 0x5E00, 60))) for _ in range(40)]
    assert dataset_of(texts + [text[2:] for text in texts]).train.first_copies.tolist() == [*range(40)] * 2


def test_a_short_retweet_is_a_copy_of_its_original():
    texts = [
        "The bridge is down",
        "RT _user_: The bridge is down _url_",
        "The bridge is down via _user_",
        "_url_",
        "_user_",
    ]
    assert dataset_of(texts).train.first_copies.tolist() == [0, 0, 0, 3, 4]


def test_short_texts_that_differ_in_a_word_stay_apart():
    texts = [f"I would like to {verb} my new credit card today please" for verb in ("activate", "cancel")]
    assert dataset_of([*texts, *ROWS.text]).train.first_copies.tolist() == [*range(102)]


def test_a_pair_is_a_copy_in_either_order_but_not_by_one_of_its_texts():
    pairs = ROWS.assign(second=topics({"a": 100}, seed=1).text)
    swapped = edited(pairs).rename(columns={"text": "second", "second": "text"})
    other_second = pairs.assign(second="why")
    studied, _ = planned(pd.concat([pairs, swapped, other_second]), text=["text", "second"])
    assert studied.tuning.groups.tolist() == [*range(100), *range(200)]


@pytest.mark.parametrize("templates", [1, 20])
def test_templates_leave_usable_folds(templates):
    """With several templates, each is all of a class."""
    frames = long_topics({"a": templates}).text + " " + long_topics({"a": templates}, seed=1).text
    slots = topics({"a": 400}).text.str[:11]
    numbers = np.arange(400) % templates
    labels = np.arange(400) % max(templates, 2)
    studied, _ = planned(pd.DataFrame({"text": frames.to_numpy()[numbers] + " " + slots, "label": labels}))
    assert np.ptp(np.bincount(studied.folds)) <= 20
    assert pd.Series(studied.folds).groupby(labels).nunique().min() == studied.fold_count


def test_near_copies_do_not_join_the_users_groups_into_one():
    rows = pd.concat([ROWS, edited(ROWS)]).assign(author=np.r_[np.arange(100) // 10, np.arange(100) % 10])
    studied, _ = planned(rows, group=["author"])
    assert studied.tuning.groups.tolist() == rows.author.tolist()


def test_a_test_text_is_among_the_training_texts_by_a_near_copy():
    test = [*edited(ROWS).text[:10], *long_topics({"a": 10}, seed=1).text]
    dataset = dataset_of(ROWS.text, test)
    assert dataset.test.is_among(dataset.train).tolist() == [True] * 10 + [False] * 10


def test_signatures_never_change():
    bands, is_long = signatures(["one two three four five six seven eight nine ten eleven 十二", "short"])
    assert is_long.tolist() == [True, False]
    assert bands[0, :3].tolist() == [24413, 46563, 23523]


def with_secret(groups, near_copies=False):
    """Four rows end in a secret. They are of one author, or else they are near copies."""
    rows = ROWS.assign(author=np.arange(100) % groups)
    if near_copies:
        rows.loc[:3, "text"] = [f"{ROWS.text[0]} {word}" for word in ("one", "two", "three", "four")]
    else:
        rows.loc[:3, "author"] = 0
    rows.loc[:3, "text"] += " " + SECRET
    return rows


@pytest.mark.parametrize(
    ("groups", "near_copies", "is_kept"), [(MANY_GROUPS, False, False), (26, False, True), (26, True, False)]
)
def test_related_texts_count_once_toward_min_texts(groups, near_copies, is_kept):
    rows = with_secret(groups, near_copies)
    blend_of(rows, ["label"], data={"group": ["author"]})
    model, _ = load_model(Path("storage/demo/blend/model.gramtune"))
    ((member, _),) = model.members
    assert ("oakenshaw" in member.vocabulary.words) == is_kept

    corpus = planned(rows, group=["author"])[0].tuning
    assert common_ngram_filter(model, corpus, min_texts=1)(Ngram("word", "oakenshaw")) == is_kept
    pairs = replace(corpus, first_lengths=np.full(len(corpus), 5))
    assert ("oakenshaw" in learn_overlap(pairs).frequencies[0]) == is_kept
    assert corpus.unrelated_count([0, 1, 2, 3]) == (4 if is_kept else 1)


def test_an_oversampled_class_is_learnt_from_its_original_rows():
    rows = topics({"no": 90, "yes": 10})
    copied = pd.concat([rows, rows[rows.label == "yes"].sample(80, replace=True, random_state=0)])
    studied, warnings = planned(copied)
    assert studied.tuning.texts == rows.text.tolist()
    assert "80 repeated rows are left out" in warnings
    assert len(planned(copied, duplicates="keep")[0].tuning) == 180


@pytest.mark.parametrize("repeated", ["short texts", "every class"])
def test_other_repeated_rows_stay(repeated):
    thanks = pd.DataFrame({"text": ["thanks", "thank you", "thx", "many thanks"] * 20, "label": "thanks"})
    rows = pd.concat([ROWS, thanks if repeated == "short texts" else ROWS])
    assert len(planned(rows)[0].tuning) == len(rows)


def history_of(dataset, has_ids=False):
    data = StudyData(dataset, None, np.zeros(len(dataset.train), int))
    return RowHistory.of("now", dataset, np.zeros(0, bool), data, has_ids)


def test_a_stored_history_knows_edited_rows_and_holds_no_text(tmp_path):
    (tmp_path / "blend").mkdir()
    history_of(dataset_of(ROWS.text[:80], list(ROWS.text[80:]))).save(tmp_path / "blend")
    assert ROWS.text[0][:5].encode() not in (tmp_path / "blend/.rows.npz").read_bytes()

    history = RowHistory.load(tmp_path, "now")
    now = dataset_of([*edited(ROWS).text, *long_topics({"a": 20}, seed=1).text])
    assert history.was_tuned_on(now.train).tolist() == [True] * 80 + [False] * 40
    held_out = history.holdout_mask(now, 0.25, seed=0)
    assert [held_out[:80].sum(), held_out[80:100].sum(), held_out[100:].sum()] == [0, 20, 5]


def test_ids_that_several_rows_have_identify_none():
    """Each batch numbers its rows from 1."""
    first = Corpus.of_texts(list(ROWS.text[:50]))
    whole = Dataset(first + Corpus.of_texts(list(ROWS.text[50:70])))
    history = history_of(Dataset(first), has_ids=True).without_misleading_ids(whole)
    assert history.was_tuned_on(whole.train).tolist() == [True] * 50 + [False] * 20


def test_ids_identify_rewritten_rows_unless_the_rows_were_numbered_anew():
    rows = Corpus.of_texts(list(ROWS.text))
    is_trained = np.arange(100) < 80
    history = history_of(Dataset(rows.take(is_trained), test=rows.take(~is_trained)), has_ids=True)
    rewritten = Corpus.of_texts(["rewritten", *ROWS.text[1:]])
    assert (history.without_misleading_ids(Dataset(rewritten)).was_tuned_on(rewritten) == is_trained).all()
    backwards = Corpus.of_texts(list(ROWS.text[::-1]))
    assert (history.without_misleading_ids(Dataset(backwards)).was_tuned_on(backwards) == is_trained[::-1]).all()
