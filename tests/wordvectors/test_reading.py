"""Vocabularies and tables of each family, and the two lookups that cut texts into their subwords."""

import json
import pickle
import shutil
import struct
from collections import Counter
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from gramtune.ngrams.fixed.subwords import SubwordLookup
from gramtune.runtime.errors import InputError
from gramtune.runtime.subwords import PlainSubwordLookup, Spelling, Subwords
from gramtune.wordvectors.table import VectorTable
from tests.tiny_vectors import build_tiny_vectors

WORD_PIECES = ["[UNK]", "[unused0]", "cafe", "play", "##ing", "##s", "!", "中", "文", "##文"]
BERT = {
    "normalizer": {"type": "BertNormalizer", "lowercase": True, "strip_accents": None},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "model": {"continuing_subword_prefix": "##", "vocab": {token: row for row, token in enumerate(WORD_PIECES)}},
}
BYTE_PAIRS = {token: row for row, token in enumerate(["<s>", "ĠCaf", "Ã©", "Ã", "Ġplay", "ing", "!", "Ċ"])}
ROBERTA = {"pre_tokenizer": {"type": "ByteLevel"}, "model": {"continuing_subword_prefix": "", "vocab": BYTE_PAIRS}}
UNIGRAMS = [["<unk>", 0], ["▁fin", -9], ["▁fi", -3], ["nal", -3], ["al", -4], ["▁", -2], ["ดี", -5]]
XLM = {
    "normalizer": {"type": "Sequence", "normalizers": [{"type": "Precompiled"}]},
    "pre_tokenizer": {"type": "Metaspace"},
    "model": {"vocab": UNIGRAMS},
}
TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)


def save(files, tensors=None, folder="model"):
    Path(folder).mkdir(parents=True)
    for name, content in files.items():
        Path(folder, name).write_text(content if isinstance(content, str) else json.dumps(content))
    save_file(tensors or {"bert.embeddings.word_embeddings.weight": TABLE}, Path(folder, "model.safetensors"))


def rows_of(table, text):
    """The rows of `TABLE` that the text is cut into."""
    (columns,) = PlainSubwordLookup(table.subwords).find([text])
    return (table.vectors(np.array(columns, np.int64))[:, 0] / 4).tolist()


@pytest.mark.parametrize(
    ("files", "text", "rows"),
    [
        ({"tokenizer.json": BERT}, "CAFÉS playing! 中文 [UNK]", [2, 5, 3, 4, 6, 7, 8]),
        ({"vocab.txt": "\n".join(WORD_PIECES) + "\n"}, "Plays!", [3, 5, 6]),
        ({"vocab.txt": "\n".join(WORD_PIECES), "tokenizer_config.json": {"do_lower_case": False}}, "café", []),
        ({"tokenizer.json": ROBERTA}, "Café\nplaying!", [1, 2, 4, 5, 6]),
        ({"vocab.json": BYTE_PAIRS}, "playing ü", [4, 5]),
        ({"tokenizer.json": XLM}, "ﬁnal fin ดีดี", [2, 3, 1, 5, 6, 6]),
    ],
)
def test_each_family_cuts_as_its_tokenizer_would(files, text, rows):
    save(files)
    assert rows_of(VectorTable("model"), text) == rows


def test_a_cased_vocabulary_cuts_a_text_alike_in_any_case():
    tokens = [["▁haus", -9], ["▁Haus", -5], ["▁HA", -4], ["US", -4], ["▁Straße", -6]]
    save({"tokenizer.json": XLM | {"model": {"vocab": tokens}}})
    table = VectorTable("model")
    for text in ("Haus Straße", "HAUS STRASSE", "haus strasse"):
        assert rows_of(table, text) == [1, 4]


def test_static_models_are_read():
    save({"tokenizer.json": BERT}, {"embedding.weight": TABLE.astype(np.float16)}, "static/0_StaticEmbedding")
    assert rows_of(VectorTable("static"), "playing") == [3, 4]
    save({"tokenizer.json": BERT}, {"embeddings": TABLE[:5].astype(np.int8), "mapping": np.arange(10) // 2})
    assert rows_of(VectorTable("model"), "playing") == [1, 2]


def test_a_shard_of_bfloat16_is_read():
    name = "embeddings.word_embeddings.weight"
    save({"tokenizer.json": BERT, "model.safetensors.index.json": {"weight_map": {"other": "absent", name: "shard"}}})
    Path("model/model.safetensors").unlink()
    header = json.dumps({name: {"dtype": "BF16", "shape": [10, 4], "data_offsets": [0, 80]}}).encode()
    bits = (TABLE.view(np.uint32) >> 16).astype("<u2").tobytes()
    Path("model/shard").write_bytes(struct.pack("<Q", len(header)) + header + bits)
    table = VectorTable("model")
    assert rows_of(table, "playing") == [3, 4]
    weights = np.random.RandomState(0).normal(size=(4, 2))
    np.testing.assert_allclose(table.times(weights), table.vectors(np.arange(len(table.subwords))) @ weights)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("tokenizer.json", "{", "cannot be read"),
        ("tokenizer.json", "[]", "cannot be read"),
        ("tokenizer.json", json.dumps({"model": {"vocab": {"word": 10}}}), "more tokens than the table has rows"),
        ("model.safetensors", "cut off", "cannot be read"),
    ],
)
def test_a_damaged_folder_is_named(file, content, message):
    save({"tokenizer.json": BERT})
    Path("model", file).unlink()
    if content:
        Path("model", file).write_text(content)
    with pytest.raises(InputError, match=message):
        VectorTable("model")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("glove.txt", "cannot read files of GloVe"),
        ("./model", "does not exist"),
        ("models/english/small", "does not exist"),
    ],
)
def test_a_wrong_path_is_not_sought_on_the_hub(name, message, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("the hub was asked"))
    Path("glove.txt").write_text("the 0.1 0.2\n")
    with pytest.raises(InputError, match=message):
        VectorTable(name)


def test_the_digest_tells_tables_apart_wherever_they_lie():
    first = VectorTable(build_tiny_vectors(Path("first")))
    assert VectorTable(build_tiny_vectors(Path("copy"))).digest == first.digest
    assert VectorTable(build_tiny_vectors(Path("other"), seed=1)).digest != first.digest


def test_without_a_network_the_cache_serves_and_otherwise_a_folder_is_advised(monkeypatch):
    def offline(*arguments, **keywords):
        raise ConnectionError("no network")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", "hub")
    commit = "a" * 40
    repository = Path("hub/models--sentence-transformers--tiny")
    build_tiny_vectors(repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    for name in ("tiny", "sentence-transformers/tiny", f"tiny@{commit}"):
        assert VectorTable(name).revision == commit
    shutil.rmtree("hub")
    with pytest.raises(InputError, match=r"\(no network\).*--word-vectors FOLDER"):
        VectorTable("tiny")


def test_a_very_long_word_is_cut_as_the_compiled_lookup_cuts_it():
    subwords = Subwords(Spelling(), [" a", "a", "ab", "bab", "bba"], np.array([1, 2, 2, 3, 1], np.int32))
    word = "".join(np.random.RandomState(0).choice(list("abc"), 40_000))
    (columns,) = PlainSubwordLookup(subwords).find([word])
    assert np.bincount(columns, minlength=5).tolist() == SubwordLookup(subwords).counts([word]).toarray()[0].tolist()


def test_the_cache_of_cuts_is_bounded_and_stays_out_of_a_pickle():
    lookup = PlainSubwordLookup(Subwords(Spelling(), [" ", *"0123456789"], np.ones(11, np.int32)))
    for first in (0, 11_000, 10_900):
        words = [str(number) for number in range(first, first + 11_000, 1 if first == 0 else 50)]
        assert lookup.find(words) == [[0, *(int(digit) + 1 for digit in word)] for word in words]
    assert 0 < len(lookup._recent_cuts) < 1000
    assert b"11050" not in pickle.dumps(lookup)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    costs=st.dictionaries(st.from_regex(r" ?[abé!\u0301😀]{0,3}", fullmatch=True).filter(bool), st.integers(0, 3)),
    texts=st.lists(st.text("abAé!_\u0301😀İΣﬁ \n\u3000\ud800", max_size=12), max_size=4),
    spelling=st.builds(Spelling, st.sampled_from(["whitespace", "punctuation"]), *[st.booleans()] * 3),
)
def test_the_compiled_lookup_finds_what_the_plain_one_does(costs, texts, spelling):
    subwords = Subwords(spelling, [*costs, "z"], np.array([*costs.values(), 1], np.int32))
    plain = PlainSubwordLookup(subwords)
    compiled = SubwordLookup(subwords)
    for columns, row in zip(plain.find(texts), compiled.counts(texts).toarray(), strict=True):
        assert {column: count for column, count in enumerate(row) if count} == Counter(columns)
    random = np.random.RandomState(0)
    root_idf = 1 + random.random_sample(len(subwords))
    weights = random.normal(size=(len(subwords), 3)).astype(np.float32)
    expected = plain.outputs(texts, root_idf, weights)
    np.testing.assert_allclose(compiled.outputs(texts, root_idf, weights), expected, atol=1e-12)
