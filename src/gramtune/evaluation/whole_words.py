"""Showing a model's character n-grams as the words that they are pieces of."""

import math
import string
from collections import defaultdict
from collections.abc import Sequence

from gramtune.data.corpus import Corpus
from gramtune.model.explanation import Term
from gramtune.runtime.features import Ngram

_MOST_CHARACTERS = 300_000  # of the training texts, from which the words are taken
_MOST_WORDS_OF_A_PIECE = 20
_SIGNS_AROUND_WORDS = string.punctuation.replace("_", "") + "…“”„‘’«»¿¡"  # A placeholder is written as `_url_`.


class WholeWords:
    """The words of an even sample of the training texts.

    Only a word that `fewest_texts` unrelated texts have is ever shown, since a rarer word could give a text away.
    """

    def __init__(self, training: Corpus, fewest_texts: int) -> None:
        self._relations = training.relations
        self._fewest_texts = fewest_texts
        step = max(math.ceil(sum(map(len, training.texts)) / _MOST_CHARACTERS), 1)
        self._rows_by_word = defaultdict[str, list[int]](list)
        for row in range(0, len(training), step):
            words = [word.strip(_SIGNS_AROUND_WORDS) for word in training.texts[row].lower().split()]
            for word in dict.fromkeys(words):
                self._rows_by_word[word].append(row)
        commonest_first = sorted(self._rows_by_word, key=lambda word: -len(self._rows_by_word[word]))
        # One string is searched far faster than many. Each word has a line, with the spaces that surround it in a text.
        self._lines = "".join(f"\n {word} " for word in commonest_first) + "\n"
        self._word_by_piece: dict[str, str | None] = {}

    def whole(self, ngram: Ngram) -> Ngram:
        """The word in which a character n-gram mostly occurs. Any other n-gram is returned as it is."""
        piece = ngram.text.lower()
        if ngram.kind != "characters" or "\n" in piece or not any(map(str.isalpha, piece)):
            return ngram
        if piece not in self._word_by_piece:
            self._word_by_piece[piece] = self._usual_word(piece)
        word = self._word_by_piece[piece]
        return Ngram("words", word) if word else ngram

    def joined(self, terms: Sequence[Term]) -> list[Ngram]:
        """The n-grams of terms that all have the same sign, the strongest first, with no overlapping pieces.

        The pieces of one word become that word, and their weights are added up.
        """
        strengths = defaultdict[Ngram, float](float)
        for ngram, weight in terms:
            strengths[self.whole(ngram)] += abs(weight)
        strongest_first = sorted(strengths, key=lambda ngram: -strengths[ngram])
        return [ngram for ngram in strongest_first if not _is_piece_of_another(ngram, strongest_first)]

    def _usual_word(self, piece: str) -> str | None:
        words: list[str] = []
        found = self._lines.find(piece)
        while found >= 0 and len(words) < _MOST_WORDS_OF_A_PIECE:
            line_end = self._lines.index("\n", found)
            words.append(self._lines[self._lines.rindex("\n", 0, found) : line_end].strip())
            found = self._lines.find(piece, line_end)
        if not words:
            return None
        rows = self._rows_by_word[words[0]]
        is_usual = 2 * len(rows) >= sum(len(self._rows_by_word[word]) for word in words)
        unrelated_texts = min(len(set(relation[rows].tolist())) for relation in self._relations)
        return words[0] if is_usual and unrelated_texts >= self._fewest_texts else None


def _is_piece_of_another(ngram: Ngram, others: Sequence[Ngram]) -> bool:
    if ngram.kind != "characters":
        return False
    for other in others:
        text = f" {other.text} " if other.kind == "words" else other.text
        if other != ngram and ngram.text.lower() in text.lower() and len(text) > len(ngram.text):
            return True
    return False
