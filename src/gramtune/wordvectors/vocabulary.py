"""Restating a tokenizer's vocabulary as `Subwords`, in which a space marks the start of a word."""

import gc
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gramtune.runtime.arrays import Array
from gramtune.runtime.subwords import SKIPPING_COST, Spelling, Subwords

_Json = dict[str, Any]
_COST_OF_ONE_NAT = 1000
_PLACEHOLDER = re.compile(r"\[(unused\d+|PAD|UNK|CLS|SEP|MASK)\]|</?(s|pad|unk|mask|0x\w\w)>")
_NORMALIZED_LETTERS = str.maketrans({"ß": "ss", "ı": "i", "\u0307": ""})
_LETTER_TO_NORMALIZE = re.compile(f"[{''.join(map(chr, _NORMALIZED_LETTERS))}]")
_HAN_CHARACTER = re.compile("[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f]")


def read_vocabulary(path: Path) -> tuple[Subwords, Array]:
    """The subwords of a tokenizer.json, vocab.txt or vocab.json, and the row of each in the model's table."""
    tokenizer = _as_tokenizer_json(path)
    model = tokenizer["model"]
    steps = {step["type"]: step for key in ("normalizer", "pre_tokenizer") for step in _steps(tokenizer.get(key))}
    if isinstance(model["vocab"], list):  # A unigram model has each token's log-probability.
        rows = {token: row for row, (token, _) in enumerate(model["vocab"])}
        costs = -np.array([score for _, score in model["vocab"]], float)
    else:  # The other kinds list the commoner tokens first, and Zipf's law gives a probability for each rank.
        rows = model["vocab"]
        costs = np.log(np.arange(max(rows.values()) + 1) + 1) + np.log(len(rows))

    special = [token["content"] for token in tokenizer.get("added_tokens") or () if token.get("special")]
    for token in [*special, *filter(_PLACEHOLDER.fullmatch, rows)]:
        rows.pop(token, None)
    if "ByteLevel" in steps:
        rows = _from_bytes(rows)
    elif model.get("continuing_subword_prefix"):
        rows = _from_word_pieces(rows, model["continuing_subword_prefix"])
    elif any(token.startswith("▁") for token in rows):
        rows = {token.replace("▁", " "): row for token, row in rows.items()}
    else:  # The vocabulary has only whole words.
        rows = {" " + token: row for token, row in rows.items()}
    rows.pop("", None)
    spelling = _spelling(steps)
    if not spelling.lowercase:
        spelling = spelling._replace(lowercase=True)
        rows = _in_lower_case(rows, costs)

    table_rows = np.array(list(rows.values()), np.int64)
    whole_costs = np.clip(_COST_OF_ONE_NAT * costs[table_rows], 0, SKIPPING_COST - 1).round().astype(np.int32)
    return Subwords(spelling, list(rows), whole_costs), table_rows


def _as_tokenizer_json(path: Path) -> _Json:
    """BERT's vocab.txt and RoBERTa's vocab.json are given the keys of a tokenizer.json."""
    if path.name == "tokenizer.json":
        return dict(_parsed(path.read_bytes()))
    if path.name == "vocab.json":
        return {"model": {"vocab": json.loads(path.read_bytes())}, "pre_tokenizer": {"type": "ByteLevel"}}
    settings_path = path.with_name("tokenizer_config.json")
    settings = json.loads(settings_path.read_bytes()) if settings_path.is_file() else {}
    tokens = path.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    return {
        "model": {"vocab": {token: row for row, token in enumerate(tokens)}, "continuing_subword_prefix": "##"},
        "normalizer": {
            "type": "BertNormalizer",
            "lowercase": settings.get("do_lower_case", True),
            "strip_accents": settings.get("strip_accents"),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
    }


def _parsed(content: bytes) -> Any:
    """A unigram vocabulary has a list for each token. Collecting garbage among them takes longer than parsing them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return json.loads(content)
    finally:
        if was_enabled:
            gc.enable()


def _steps(step: _Json | None) -> Iterator[_Json]:
    """The step, and any steps that it is a sequence of."""
    if step:
        yield step
        for inner in step.get("normalizers") or step.get("pretokenizers") or ():
            yield from _steps(inner)


def _spelling(steps: dict[str, _Json]) -> Spelling:
    bert = steps.get("BertNormalizer", {})
    strips_accents = bert.get("strip_accents")
    if strips_accents is None:
        strips_accents = bert.get("lowercase")
    return Spelling(
        tokens="punctuation" if steps.keys() & {"BertPreTokenizer", "Whitespace"} else "whitespace",
        lowercase=bool(bert.get("lowercase") or "Lowercase" in steps),
        strip_accents=bool(strips_accents or "StripAccents" in steps),
        nfkc=bool(steps.keys() & {"NFKC", "NFKD", "Precompiled"}),  # SentencePiece's precompiled map is about NFKC.
    )


def _in_lower_case(rows: dict[str, int], costs: Array) -> dict[str, int]:
    """A cased vocabulary cuts a text in capitals into pieces that no training text has, so texts are lower-cased.

    Of the subwords that differ only in case, the commonest gives the row. A subword with ß or ı also gets the spelling
    that it has in a normalised text.
    """
    lowered: dict[str, int] = {}
    for text, row in rows.items():
        forms = [text.lower()]
        if _LETTER_TO_NORMALIZE.search(forms[0]):  # Translating every subword would take far longer.
            forms.append(forms[0].translate(_NORMALIZED_LETTERS))
        for form in forms:
            if form and (form not in lowered or costs[row] < costs[lowered[form]]):
                lowered[form] = row
    return lowered


def _from_word_pieces(rows: dict[str, int], prefix: str) -> dict[str, int]:
    subwords = {}
    for token, row in rows.items():
        subwords[token.removeprefix(prefix) if token.startswith(prefix) else " " + token] = row
    # BERT takes each Chinese character for a word, so it never trained those that continue one.
    for token, row in rows.items():
        if _HAN_CHARACTER.fullmatch(token):
            subwords[token] = row
    return subwords


def _from_bytes(rows: dict[str, int]) -> dict[str, int]:
    """A byte-level vocabulary writes each byte as a visible character. Tokens that split a character are left out."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(0x100) if byte not in visible]
    byte_of = {0x100 + place: byte for place, byte in enumerate(others)}
    subwords = {}
    for token, row in rows.items():
        try:
            subwords[token.translate(byte_of).encode("latin-1").decode()] = row
        except UnicodeError:
            continue
    return subwords
