"""The compiled lookup against plain scikit-learn, and the runtime's plain lookup against the compiled one."""

import os
import pickle
import random
import re
import subprocess
import sys
import tracemalloc
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline

from gramtune.ngrams.fixed import hashtrie
from gramtune.ngrams.fixed.lookup import NgramLookup
from gramtune.ngrams.fixed.stock import stock_vectorizer
from gramtune.runtime.errors import InputError
from gramtune.runtime.features import FeatureConfig
from gramtune.runtime.lookup import PlainLookup
from gramtune.runtime.vocabulary import Vocabulary

UNICODE = "".join(map(chr, range(sys.maxunicode + 1)))
ASSIGNED = [c for c in UNICODE if unicodedata.category(c) not in ("Cn", "Co")]
MARKS = "".join(c for c in ASSIGNED if unicodedata.category(c)[0] == "M")
SPACES = "".join(filter(str.isspace, ASSIGNED))
SPLITTERS = {
    "whitespace": str.split,
    "punctuation": re.compile(rf"\w[\w{MARKS}]*|\S").findall,
    "sklearn": re.compile(rf"\w[\w{MARKS}]+").findall,
}
MODES = list(product(["none", "words", "all"], SPLITTERS))
STOP_WORDS = ("the", "ab", "The", "", "of it", ",", "don't")
ODD = [
    "",
    " ",
    "\0",
    "a\0b \0\0 a\0",
    "The cat, the CAT  and\tthe\n\nhat. Don't think of it_2!",
    "😀😀 𝔘𝔫𝔦 𐐀𐐨 \U0010ffff ℝ",
    "\ud83d",
    "\ude00 \ud83d\ude00 x\udfffy",
    "İstanbul İ ıI İİ",
    "ΟΔΟΣ Σ ΑΣ. ΑΣ'Α ΑΣ",
    "Α Straße ẞ ǅ ½ ²",
    "e\u0301e \u0301a a\u0301 .\u0301\u0301 हिन्दी में",
    "ab".join(SPACES),
    "a" * 300 + " a" * 300,
]


def vocabulary_of(characters, words, lowercase, tokens, stop_words=(), sublinear_tf=True, norm="l2"):
    config = FeatureConfig(9, 9, lowercase, sublinear_tf, tokens, norm, stop_words=tuple(stop_words))
    return Vocabulary(config, characters, words)


def lookup_of(*arguments, **keywords):
    return NgramLookup(vocabulary_of(*arguments, **keywords))


def assert_plain_lookup_agrees(lookup, texts):
    plain_lookup = PlainLookup(lookup.vocabulary)
    expected = lookup.counts(texts)
    starts, columns, counts = plain_lookup.counts(texts)
    assert starts.tolist() == expected.indptr.tolist()
    assert columns.tolist() == expected.indices.tolist()
    assert counts.tolist() == expected.data.tolist()


@pytest.fixture
def _small_batches(monkeypatch):
    monkeypatch.setattr("gramtune.ngrams.fixed.lookup._BATCH_CHARACTERS", 10_000)


def analyzer(lowercase, tokens, stop_words=(), orders=(5, 3)):
    def ngrams(text):
        cased = text.lower() if lowercase == "all" else text
        words = [w for w in SPLITTERS[tokens](text if lowercase == "none" else text.lower()) if w not in stop_words]
        return [
            prefix + glue.join(units[at : at + n])
            for prefix, glue, units, order in [("c", "", cased, orders[0]), ("w", " ", words, orders[1])]
            for n in range(1, order + 1)
            for at in range(len(units) - n + 1)
        ]

    return ngrams


def build(texts, lowercase="words", tokens="whitespace", stop_words=(), orders=(5, 3), share=0.6, **weighting):
    """A lookup of a random share of the texts' n-grams, so that it lacks some prefixes, and its plain equivalent."""
    ngrams = analyzer(lowercase, tokens, stop_words, orders)
    rng = random.Random(0)
    names = sorted({name for text in texts for name in ngrams(text)})
    names = sorted(rng.sample(names, int(np.ceil(share * len(names)))), key=lambda name: name[0])
    characters, words = ([name[1:] for name in names if name[0] == kind] for kind in "cw")
    lookup = lookup_of(characters, words, lowercase=lowercase, tokens=tokens, stop_words=stop_words, **weighting)
    return lookup, CountVectorizer(analyzer=ngrams, vocabulary=names)


def model(lookup, outputs):
    rng = np.random.default_rng(0)
    return rng.uniform(1, 5, lookup.columns), rng.normal(size=(lookup.columns, outputs)).astype(np.float32)


def prose(size):
    rng = random.Random(1)
    words = ["".join(rng.choices("abcdeÄß,", k=rng.randint(1, 7))) for _ in range(300)]
    return [" ".join(rng.choices(words, k=rng.randint(0, 30))) for _ in range(size)]


def assert_same(left, right):
    assert left.shape == right.shape
    assert (left != right).nnz == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("share", [0.5, 1])
@pytest.mark.parametrize("stop_words", [(), STOP_WORDS])
@pytest.mark.parametrize(("lowercase", "tokens"), MODES)
def test_counts_of_odd_texts(lowercase, tokens, stop_words, share):
    lookup, plain = build(ODD, lowercase, tokens, stop_words, share=share)
    texts = ODD + [text[::-1] for text in ODD] + [text.upper() for text in ODD]
    expected = plain.transform(texts)
    assert_same(lookup.counts(texts), expected)
    assert_same(stock_vectorizer(lookup.vocabulary).transform(texts), expected)
    assert_plain_lookup_agrees(lookup, texts)
    # Alone, a text with neither Σ nor İ is lower-cased by the compiled code.
    for row, text in enumerate(ODD):
        assert_same(lookup.counts([text]), expected[row])


@pytest.mark.parametrize(("lowercase", "tokens"), MODES)
@given(texts=st.lists(st.text("abAB  .\n\0_\u0301\u2003\ud800😀Σσςİ") | st.text(), max_size=6))
def test_counts_of_any_texts(lowercase, tokens, texts):
    lookup, plain = build(["ab ba", *texts[::2]], lowercase, tokens, STOP_WORDS)
    texts = [*texts, "".join(texts)]
    assert_same(lookup.counts(texts), plain.transform(texts))
    assert_plain_lookup_agrees(lookup, texts)
    assert_same(stock_vectorizer(lookup.vocabulary).transform(texts), plain.transform(texts))


def test_only_two_characters_need_pythons_lower():
    assert [c for c in ASSIGNED if len(c.lower()) != 1 or f"a{c}".lower() != f"a{c.lower()}"] == ["İ", "Σ"]


@pytest.mark.parametrize(("lowercase", "tokens"), [("words", "punctuation"), ("none", "whitespace")])
def test_every_character_is_classified_as_python_does(lowercase, tokens):
    # Ideographs and syllables are most of Unicode and all alike, so a sample of them will do.
    chosen = [c for c in ASSIGNED if c not in "İΣ" and (unicodedata.category(c) != "Lo" or ord(c) % 50 == 0)]
    texts = [f"{c}a{c}" for c in chosen]
    lookup, plain = build(texts, lowercase, tokens, orders=(0, 1), share=1)
    assert_same(lookup.counts(texts), plain.transform(texts))
    assert_plain_lookup_agrees(lookup, texts)


@pytest.mark.parametrize("orders", [(20, 10), (20, 0), (0, 10)])
def test_a_sparse_choice_of_long_ngrams(orders):
    texts = prose(40)
    lookup, plain = build(texts, orders=orders, share=0.02)
    counts = lookup.counts(texts)
    assert_same(counts, plain.transform(texts))
    assert_same(counts, stock_vectorizer(lookup.vocabulary).transform(texts))
    assert counts.has_canonical_format
    assert counts.indices.dtype == np.int32


def test_a_table_that_cannot_be_filled_is_enlarged(monkeypatch):
    place = hashtrie._place
    failures = [False]
    monkeypatch.setattr(hashtrie, "_place", lambda *arguments: failures.pop() if failures else place(*arguments))
    lookup, plain = build(ODD)
    assert_same(lookup.counts(ODD), plain.transform(ODD))


def test_ngrams_that_cannot_occur_count_nothing():
    words = ["a  b", " a", "a ", " ", "a\tb", "A", "the", "a the b", "a b"]
    lookup = lookup_of(["A"], words, lowercase="all", tokens="whitespace", stop_words=["the"])
    texts = ["a  b", " A\tb ", "a the b"]
    assert lookup.counts(texts).toarray().tolist() == [[0] * 9 + [1]] * 3
    assert_plain_lookup_agrees(lookup, texts)
    assert_same(lookup.counts(texts), stock_vectorizer(lookup.vocabulary).transform(texts))


@pytest.mark.parametrize("outputs", [1, 2, 5, 77])
@pytest.mark.parametrize("norm", ["l2", "l1", "none"])
@pytest.mark.parametrize("sublinear", [False, True])
def test_outputs(sublinear, norm, outputs):
    texts = ODD + prose(10)
    lookup, plain = build(texts, sublinear_tf=sublinear, norm=norm)
    idf, weights = model(lookup, outputs)
    idf[::7] = 0
    counts = plain.transform([*texts, "unseen", "\u4e00"])
    transformer = TfidfTransformer(sublinear_tf=sublinear, norm=None if norm == "none" else norm).fit(counts)
    transformer.idf_ = idf
    actual = lookup.outputs([*texts, "unseen", "\u4e00"], idf, weights)
    assert actual.dtype == np.float64
    np.testing.assert_allclose(actual, transformer.transform(counts) @ weights, rtol=1e-11, atol=1e-11)
    assert not actual[[0, -1]].any()
    by_plain_lookup = PlainLookup(lookup.vocabulary).outputs([*texts, "unseen", "\u4e00"], idf, weights)
    np.testing.assert_allclose(by_plain_lookup, actual, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("outputs", [2, 21])
@pytest.mark.usefixtures("_small_batches")
def test_outputs_depend_on_neither_batch_nor_threads(outputs):
    texts = [*prose(4000), *ODD, " ".join(prose(1000)), "last"]
    lookup, plain = build(texts[:50] + ODD)
    arguments = model(lookup, outputs)
    together = lookup.outputs(texts, *arguments)
    assert np.array_equal(lookup.outputs(texts, *arguments, threads=3), together)
    assert np.array_equal(lookup.outputs(texts[::-1], *arguments)[::-1], together)
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda text: lookup.outputs([text], *arguments)[0], texts[-200:]))
    assert np.array_equal(alone, together[-200:])
    assert_same(lookup.counts(texts)[-20:], plain.transform(texts[-20:]))


def test_other_containers_and_array_types():
    texts = prose(5)
    lookup, _ = build(texts)
    idf, weights = model(lookup, 6)
    expected = lookup.outputs(texts, idf, weights)
    for container in (tuple(texts), np.array(texts), pd.Series(texts, index=[4, 2, 9, 1, 0])):
        assert np.array_equal(lookup.outputs(container, idf, np.asfortranarray(weights, float)), expected)
    assert idf.flags.writeable


def test_no_texts_and_no_ngrams():
    lookup, _ = build(["a b"])
    assert lookup.counts([]).shape == (0, lookup.columns)
    assert lookup.outputs([], *model(lookup, 3), threads=2).shape == (0, 3)
    empty = lookup_of([], [], lowercase="all", tokens="sklearn")
    assert empty.counts(["some text"]).shape == (1, 0)
    assert empty.outputs(["some text"], *model(empty, 2)).tolist() == [[0, 0]]
    with pytest.raises(InputError, match="empty vocabulary"):
        stock_vectorizer(empty.vocabulary)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"characters": ["ab", "a", "ab"]}, "'ab' twice"),
        ({"words": ["a b", "a b c", "a b"]}, "'a b' twice"),
        ({"characters": [""]}, "empty n-gram"),
        ({"lowercase": "word"}, "Did you mean 'words'"),
        ({"tokens": "letters"}, "tokens cannot be 'letters'"),
        ({"norm": "max"}, "norm cannot be 'max'"),
    ],
)
@pytest.mark.parametrize("lookup_type", [NgramLookup, PlainLookup])
def test_a_bad_vocabulary_is_refused(lookup_type, change, message):
    arguments = {"characters": ["a"], "words": ["a"], "lowercase": "none", "tokens": "whitespace"} | change
    with pytest.raises(InputError, match=message):
        lookup_type(vocabulary_of(**arguments))


@pytest.mark.usefixtures("_small_batches")
def test_an_error_in_a_thread_reaches_the_caller():
    lookup, _ = build(["a b"])
    with pytest.raises(TypeError):
        lookup.outputs([*prose(1000), b"bytes"], *model(lookup, 1), threads=2)


@pytest.mark.usefixtures("_small_batches")
def test_memory_is_flat_in_the_number_of_texts():
    texts = prose(2000)
    lookup, _ = build(texts[:50])
    arguments = model(lookup, 1)
    lookup.outputs(texts, *arguments)

    def peak(many):
        tracemalloc.start()
        try:
            return -lookup.outputs(many, *arguments).nbytes + tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(texts * 10) < 1.2 * peak(texts)


def test_a_lookup_pickles():
    lookup, plain = build(ODD, "all", "sklearn", STOP_WORDS)
    lookup.counts(ODD)
    assert_same(pickle.loads(pickle.dumps(lookup)).counts(ODD), plain.transform(ODD))


@pytest.mark.parametrize("tokens", SPLITTERS)
def test_the_stock_vectorizer_pickles_without_gramtune(tokens):
    lookup, plain = build(ODD, "words", tokens, STOP_WORDS)
    stored = pickle.dumps(make_pipeline(stock_vectorizer(lookup.vocabulary)))
    assert b"gramtune" not in stored
    assert_same(pickle.loads(stored).transform(ODD), plain.transform(ODD))


def test_outputs_import_no_heavy_library():
    script = (
        "import sys, gramtune.ngrams.fixed.lookup as lookup\n"
        "from gramtune.runtime import features, vocabulary\n"
        "ngrams = vocabulary.Vocabulary(features.FeatureConfig(1, 1, 'all'), ['a'], ['a'])\n"
        "lookup.NgramLookup(ngrams).outputs(['a'], [1, 1], [[1], [1]])\n"
        "assert not {'sklearn', 'pandas', 'optuna', 'scipy.sparse'} & set(sys.modules)\n"
        "import gramtune.runtime.vocabulary\n"
        "assert not {'sklearn', 'gramtune.ngrams.counting'} & set(sys.modules)\n"
        "import gramtune.data.documents, gramtune.data.readers.formats, gramtune.encoders.dense\n"
        "assert not {'optuna', 'sqlalchemy', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    )
