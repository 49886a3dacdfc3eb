from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

import gramtune
from gramtune.model.file.archive import load_model
from tests.support import job_of, summary, topics, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
MODEL = Path("storage/demo/blend/model.gramtune")


def pairs(size, seed=0):
    """The second text repeats so many of the first's eight words as `shared` says."""
    firsts, others = (topics({"a": size}, seed + offset, signal=0).text.str.split() for offset in (0, 100))
    shared = np.arange(size) % 9
    seconds = [first[:count] + other[count:] for first, other, count in zip(firsts, others, shared, strict=True)]
    frame = topics({"a": size // 2, "b": size - size // 2}, seed + 200, signal=0.9)
    return frame.assign(first=firsts.str.join(" "), second=list(map(" ".join, seconds)), shared=shared + 0.5)


def test_the_overlap_is_the_cosine_of_tf_idf_vectors():
    frame = pairs(200)
    frame.loc[0, "first"] = "Two lines,\nin one cell"
    search = job_of("pair-ridge", frame, {"text": ["first", "second"], "targets": ["shared"]})
    vectorizer = CountVectorizer(binary=True).fit(joined := frame["first"] + " " + frame.second)
    frequencies = vectorizer.transform(joined).sum(axis=0).A1
    roots = np.sqrt(np.log(201 / np.where(frequencies < 3, 1, frequencies)))
    firsts, seconds = (normalize(vectorizer.transform(frame[name]).toarray() * roots) for name in ("first", "second"))
    columns = search.variant.dense_inputs.raw(search.cv.corpus).columns
    np.testing.assert_allclose(columns[:, 0], (firsts * seconds).sum(axis=1), atol=1e-12)
    np.testing.assert_allclose(np.expm1(columns[:, -3]), frame["first"].str.len())


def test_init_lists_a_pair_variant_whose_model_ships_with_no_rare_word(command):
    frame = pairs(90)
    new = pairs(20, seed=1)
    frame.loc[:1, ["first", "second"]] += " zyzzyva"
    frame.to_csv("train.csv", index=False)
    flags = ["--text", "first", "--text", "second", "--target", "shared", "--variant", "pair-ridge", "--name", "demo"]
    assert "`ridge` + `pair-ridge`" in command("init", "train.csv", *flags[:6], "-o", "both.toml").out
    command("init", "train.csv", *flags)
    command("run", "study.toml", "--workers", 1)
    predicted = gramtune.load(MODEL).predict(new).predicted_shared
    assert np.corrcoef(predicted, new.shared)[0, 1] > 0.95
    words = load_model(MODEL)[0].members[0].member.dense_inputs.overlap.frequencies[0]
    assert words
    assert "zyzzyva" not in words

    joined = (new["first"] + "\n" + new.second).tolist()
    np.testing.assert_array_equal(gramtune.load(MODEL).predict(joined).predicted_shared, predicted)
    with pytest.raises(gramtune.GramtuneError, match="compares two texts"):
        gramtune.load(MODEL).predict(["only one"])
    assert gramtune.load(MODEL).predict(new.assign(first="", second="?!")).predicted_shared.notna().all()


def test_a_subject_and_a_body_lose_nothing(command):
    data = {"text": ["first", "text"], "targets": ["label"]}
    frames = (pairs(90), pairs(40, seed=1))
    command(
        "run", write_study("svm", data, *frames, variants=["svm", "pair-svm"], blend=True, trials=1), "--workers", 1
    )
    assert [member["study"] for member in summary("blend")["members"]] == ["demo/svm"]
    assert gramtune.load(MODEL).predict(["a single text"]).predicted_label.notna().all()


def test_a_pair_variant_needs_two_columns(command):
    assert "exactly two `text` columns" in command("check", write_study("pair-svm"), status=2).err
