"""A vocabulary's counts from stock scikit-learn classes, for use where gramtune is not installed."""

import warnings
from typing import Any

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import FeatureUnion

from gramtune.runtime.errors import InputError
from gramtune.runtime.features import token_pattern
from gramtune.runtime.vocabulary import Vocabulary


def stock_vectorizer(vocabulary: Vocabulary, collapse_whitespace: bool = False) -> Any:
    """A fitted `FeatureUnion` of `CountVectorizer`s whose `transform` equals `NgramLookup.counts`.

    Its pickle refers to nothing of gramtune's. Its parts are named `characters` and `words`, and a part with no
    n-grams is left out. With `collapse_whitespace`, a run of white space counts as one space.
    """
    if not len(vocabulary):
        raise InputError("scikit-learn cannot count an empty vocabulary. Keep at least one n-gram.")
    parts = []
    if vocabulary.characters:
        parts.append(("characters", _character_counter(vocabulary, collapse_whitespace)))
    if vocabulary.words:
        parts.append(("words", _word_counter(vocabulary)))
    with warnings.catch_warnings():
        # Some capitals, such as ℝ, have no lower case, so they do occur in lower-cased texts.
        warnings.filterwarnings("ignore", "Upper case characters found in vocabulary")
        return FeatureUnion(parts).fit([""])


def _character_counter(vocabulary: Vocabulary, collapse_whitespace: bool) -> Any:
    orders = [len(ngram) for ngram in vocabulary.characters]
    counter = CountVectorizer(ngram_range=(min(orders), max(orders)), lowercase=vocabulary.config.lowercase == "all")
    if collapse_whitespace:
        return counter.set_params(vocabulary=list(vocabulary.characters), analyzer="char", token_pattern=None)
    # The analyzer "char" always collapses white space. To keep the white space, each character becomes a token.
    return counter.set_params(vocabulary=[" ".join(ngram) for ngram in vocabulary.characters], token_pattern="(?s).")


def _word_counter(vocabulary: Vocabulary) -> Any:
    pattern = token_pattern(vocabulary.config.tokens)
    lowercase = vocabulary.config.lowercase != "none"
    # scikit-learn warns of stop words that no token can equal. Such words remove nothing, so they are left out.
    stop_words = [word for word in vocabulary.config.stop_words if pattern.fullmatch(word)]
    if lowercase:
        stop_words = [word for word in stop_words if word == word.lower()]
    orders = [ngram.count(" ") + 1 for ngram in vocabulary.words]
    return CountVectorizer(
        vocabulary=list(vocabulary.words),
        ngram_range=(min(orders), max(orders)),
        token_pattern=pattern.pattern,
        lowercase=lowercase,
        stop_words=stop_words or None,
    )
