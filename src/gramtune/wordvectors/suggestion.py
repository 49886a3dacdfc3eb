"""Whether word vectors are likely to pay on some texts, and which model's. The limits follow docs/benchmarks.md."""

from collections.abc import Sequence

from gramtune.studyfile.schema import Data

FOR_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
_FOR_OTHER_LANGUAGES = "FacebookAI/xlm-roberta-base"
DOWNLOAD_SIZES = {FOR_ENGLISH: "90 MB", _FOR_OTHER_LANGUAGES: "1.1 GB"}
_MOST_CHARACTERS = 2_000_000
_LONGEST_MEAN_LENGTH = 500
_SAMPLED_TEXTS = 500
_ENGLISH_WORDS = frozenset(["the", "and", "to", "of", "is", "you", "my", "for", "it", "with", "that", "what", "this"])
_LEAST_SHARE_OF_ENGLISH_WORDS = 0.04


def suggested_word_vectors(data: Data, texts: Sequence[str]) -> str | None:
    """The name of a model, if the study has no pretrained knowledge yet and its training texts are few and short."""
    characters = sum(map(len, texts))
    if data.word_vectors or data.embeddings or data.vectors:
        return None
    if characters > min(_MOST_CHARACTERS, _LONGEST_MEAN_LENGTH * len(texts)):
        return None
    words = " ".join(texts[:: 1 + len(texts) // _SAMPLED_TEXTS]).lower().split()
    english_words = sum(word in _ENGLISH_WORDS for word in words)
    return FOR_ENGLISH if english_words > _LEAST_SHARE_OF_ENGLISH_WORDS * len(words) else _FOR_OTHER_LANGUAGES
