"""Each family of encoders embeds texts of any length, or is refused with the true reason."""

import json
import os
import string
import sys

import numpy as np
import pytest

from gramtune.encoders.encoder import Encoder
from gramtune.runtime.errors import InputError
from tests.tiny_encoder import DIMENSION, WINDOW, build_tiny_encoder

pytest.importorskip("sentence_transformers", reason="the extra `embeddings` is missing")
transformers = pytest.importorskip("transformers")

TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *string.ascii_lowercase]
SHAPE = {"vocab_size": 50, "hidden_size": DIMENSION, "num_attention_heads": 2, "num_hidden_layers": 3}
BERT_SHAPE = SHAPE | {"intermediate_size": DIMENSION, "max_position_embeddings": WINDOW + 2}
BART_SHAPE = {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
FAMILIES = {
    "roberta": BERT_SHAPE,
    "longformer": BERT_SHAPE | {"attention_window": [4, 4, 4]},
    "bart": SHAPE | BART_SHAPE | {"max_position_embeddings": WINDOW},
}


def build(folder, family, **settings):
    """A plain encoder whose tokens are letters, and whose tokenizer states no `model_max_length`."""
    transformers.set_seed(0)
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **settings)).save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))  # as published BARTs have it
    vocabulary = {token: number for number, token in enumerate(TOKENS)}
    transformers.RobertaTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("inner", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_texts_of_every_length_around_the_window(tmp_path, monkeypatch, family, inner):
    monkeypatch.setattr("gramtune.encoders.model._multiplies_bfloat16", lambda: False)
    folder = build(tmp_path / family, family, **FAMILIES[family])
    texts = ["a" * length for length in (3, *range(WINDOW - 4, WINDOW + 4))]
    vectors = Encoder(str(folder), inner=inner).embed(texts)
    assert vectors.shape == (len(texts), DIMENSION * (3 if inner else 1))

    model = transformers.AutoModel.from_pretrained(folder)
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(texts[0], return_tensors="pt")
    outputs = model(**tokens, output_hidden_states=True)
    states = outputs.encoder_hidden_states if family == "bart" else outputs.hidden_states
    last = states[2] if inner else outputs.last_hidden_state
    np.testing.assert_allclose(vectors[0, :DIMENSION], last[0].mean(0).detach(), atol=1e-5)


def test_a_sentence_encoder_keeps_its_decoder(tmp_path):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(build(tmp_path / "plain", "bart", **FAMILIES["bart"])), device="cpu")
    folder = tmp_path / "pooled"
    model.save(str(folder), create_model_card=False)
    (folder / "config.json").write_text((tmp_path / "plain/config.json").read_text())
    vectors = Encoder(str(folder), inner=True).embed(["abc"])
    assert vectors.shape == (1, 3 * DIMENSION)
    np.testing.assert_allclose(vectors[:, :DIMENSION], model.encode(["abc"]), atol=0.05)


@pytest.fixture
def without_tokenizer(tmp_path):
    folder = build(tmp_path / "albert", "albert", **BERT_SHAPE, embedding_size=DIMENSION)
    for path in folder.glob("tokenizer*"):
        path.unlink()
    return folder


def test_a_sentencepiece_vocabulary_is_read(without_tokenizer):
    sentencepiece = pytest.importorskip("sentencepiece", reason="the extra `embeddings` is incomplete")
    with (without_tokenizer / "spiece.model").open("wb") as file:
        sentences = iter(["a short text", "another longer one"])
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=sentences,
            model_writer=file,
            vocab_size=40,
            hard_vocab_limit=False,
            control_symbols=["[CLS]", "[SEP]", "[MASK]", "<pad>"],
        )
    first, second = Encoder(str(without_tokenizer), inner=True).embed(["short", "other"])
    assert not np.allclose(first, second)


def test_a_missing_sentencepiece_library_is_named(without_tokenizer, monkeypatch):
    (without_tokenizer / "spiece.model").write_bytes(b"never read")
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(InputError, match="pip install sentencepiece protobuf"):
        Encoder(str(without_tokenizer)).embed(["text"])


def test_an_unknown_architecture_is_not_blamed_on_the_download(tmp_path):
    path = build_tiny_encoder(tmp_path / "encoder", plain=True) / "config.json"
    path.write_text(path.read_text().replace('"bert"', '"unheard-of"'))
    with pytest.raises(InputError, match=r"cannot be run.*Choose another encoder"):
        Encoder(str(path.parent)).embed(["text"])


def test_a_failing_pass_is_explained(tmp_path):
    folder = build(tmp_path / "roberta", "roberta", **BERT_SHAPE | {"vocab_size": 6})
    with pytest.raises(InputError, match=r"cannot be run.*IndexError"):
        Encoder(str(folder)).embed(["xyz"])


def test_no_kernel_can_be_fetched_while_a_model_is_built(tmp_path, monkeypatch):
    from transformers.integrations.hub_kernels import _kernels_enabled

    folder = build_tiny_encoder(tmp_path / "encoder")
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    enabled = []
    monkeypatch.setattr(transformers.BertModel, "init_weights", lambda _: enabled.append(_kernels_enabled()))
    Encoder(str(folder)).embed(["text"])
    assert enabled == [False]
    assert "USE_HUB_KERNELS" not in os.environ
