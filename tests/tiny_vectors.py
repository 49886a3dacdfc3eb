"""A small table of word vectors for the words of `support.table`, so that no test needs a download."""

import json
import string
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from tests.support import WORDS

DIMENSION = 24
_LETTERS = string.ascii_lowercase + "ßж"
TOKENS = [
    "[PAD]", "[UNK]", "[CLS]", *string.punctuation, *_LETTERS, *(f"##{letter}" for letter in _LETTERS),
    "##rt", "##lla", *dict.fromkeys(word.lower().replace("ö", "o") for word in WORDS[::2]), "unseen",
]  # fmt: skip


def build_tiny_vectors(folder: Path, seed: int = 0) -> str:
    """Save a BERT vocabulary and random vectors in `folder`, and return the folder's name."""
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = {
        "normalizer": {"type": "BertNormalizer", "lowercase": True, "strip_accents": None},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {"continuing_subword_prefix": "##", "vocab": {token: row for row, token in enumerate(TOKENS)}},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    table = np.random.RandomState(seed).normal(0.3, 1, (len(TOKENS), DIMENSION)).astype(np.float32)
    save_file({"embeddings.word_embeddings.weight": table}, folder / "model.safetensors")
    return str(folder)
