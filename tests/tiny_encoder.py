"""A sentence-transformers model with random weights, small enough to build in a test without any download."""

import string
import tempfile
from pathlib import Path

import pytest

DIMENSION = 16
WINDOW = 32


def build_tiny_encoder(folder: Path, seed: int = 0, layers: int = 1, plain: bool = False) -> Path:
    """Save the model in `folder`, or skip the test if the extra is missing. Its tokens are single characters."""
    sentence_transformers = pytest.importorskip("sentence_transformers", reason="the extra `embeddings` is missing")
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *string.punctuation, *(f"##{c}" for c in letters)]
    config = BertConfig(
        vocab_size=len(tokens),
        hidden_size=DIMENSION,
        intermediate_size=2 * DIMENSION,
        num_hidden_layers=layers,
        num_attention_heads=2,
        max_position_embeddings=WINDOW,
    )
    with tempfile.TemporaryDirectory() as scratch, torch.random.fork_rng():
        torch.manual_seed(seed)
        source = str(folder) if plain else scratch
        BertModel(config).save_pretrained(source)
        vocabulary = {token: number for number, token in enumerate(tokens)}
        BertTokenizer(vocab=vocabulary, model_max_length=WINDOW).save_pretrained(source)
        if not plain:  # Given a plain transformer, it adds mean pooling.
            model = sentence_transformers.SentenceTransformer(source, device="cpu", local_files_only=True)
            model.save(str(folder), create_model_card=False)
    return folder
