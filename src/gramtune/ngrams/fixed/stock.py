"""A lookup's counts from stock scikit-learn classes, for use where gramtune is not installed."""

import re
import warnings
from typing import Any

from gramtune.errors import InputError
from gramtune.ngrams.fixed.lookup import NgramLookup
from gramtune.runtime.features import Tokens, punctuation_pattern, word_pattern


def stock_vectorizer(lookup: NgramLookup, collapse_whitespace: bool = False) -> Any:
    """A fitted `FeatureUnion` of `CountVectorizer`s whose `transform` equals `lookup.counts`.

    Its pickle refers to nothing of gramtune's. Its parts are named `characters` and `words`, and a part with no
    n-grams is left out. With `collapse_whitespace`, a run of white space counts as one space.
    """
    from sklearn.pipeline import FeatureUnion

    if not lookup.columns:
        raise InputError("scikit-learn cannot count an empty vocabulary. Keep at least one n-gram.")
    parts = []
    if lookup.characters:
        orders = [len(ngram) for ngram in lookup.characters]
        lowercase = lookup.lowercase == "all"
        if collapse_whitespace:
            counter = _counter(list(lookup.characters), orders, None, lowercase, analyzer="char")
        else:  # analyzer="char" collapses white space itself, so each character is a token instead.
            counter = _counter([" ".join(ngram) for ngram in lookup.characters], orders, "(?s).", lowercase)
        parts.append(("characters", counter))
    if lookup.words:
        pattern = _token_pattern(lookup.tokens)
        lowercase = lookup.lowercase != "none"
        # scikit-learn warns of stop words that no token can equal. They remove nothing, so they can go.
        stop_words = [w for w in lookup.stop_words if re.fullmatch(pattern, w) and not (lowercase and w != w.lower())]
        orders = [ngram.count(" ") + 1 for ngram in lookup.words]
        parts.append(("words", _counter(list(lookup.words), orders, pattern, lowercase, stop_words=stop_words or None)))
    with warnings.catch_warnings():
        # Some capitals, such as ℝ, have no lower case, so they do occur in lower-cased texts.
        warnings.filterwarnings("ignore", "Upper case characters found in vocabulary")
        return FeatureUnion(parts).fit([""])


def _counter(ngrams: list[str], orders: list[int], pattern: str | None, lowercase: bool, **options: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    span = (min(orders), max(orders))
    return CountVectorizer(vocabulary=ngrams, ngram_range=span, token_pattern=pattern, lowercase=lowercase, **options)


def _token_pattern(tokens: Tokens) -> str:
    if tokens == "whitespace":
        return r"\S+"
    return (punctuation_pattern() if tokens == "punctuation" else word_pattern()).pattern
