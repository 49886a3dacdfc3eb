"""The mistakes that the report shows: the commonest confusions and the largest errors, with the n-grams behind them."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from gramtune.data.corpus import Corpus
from gramtune.data.hashes import text_checksum
from gramtune.evaluation.core import Evaluation
from gramtune.evaluation.ngrams import NgramFilter
from gramtune.evaluation.whole_words import WholeWords
from gramtune.model.ensemble import Ensemble
from gramtune.model.explanation import ngrams_toward, visible
from gramtune.runtime.features import Ngram
from gramtune.tasks.records import Mistake

_CONFUSIONS_SHOWN = 10
_EXAMPLES_OF_A_CONFUSION = 2
_WORST_SHOWN = 10
_NGRAMS_SHOWN = 5
_FEWEST_LETTERS_OF_A_PIECE = 3
_FEWEST_LETTERS_OF_WORDS = 2


@dataclass(frozen=True)
class Example:
    """A mistake as the report shows it.

    Attributes:
        checksum: finds the document's text in errors.tsv, so that no hidden file has to hold a text.
        size: the probability of the wrong decision, or for a number the absolute error.
        ngrams: the kind and the visible text of the n-grams that most pushed the model toward the mistake.
    """

    id: str
    checksum: int
    gold: str | float
    predicted: str | float
    size: float
    ngrams: list[tuple[str, str]]


@dataclass(frozen=True)
class Confusion:
    gold: str
    predicted: str
    count: int
    examples: list[Example]


@dataclass(frozen=True)
class MistakeTable:
    """The mistakes on one target. `worst` are the most confident mistakes, or the largest errors of a number."""

    count: int
    confusions: list[Confusion]
    worst: list[Example]


def mistake_table(
    model: Ensemble, evaluation: Evaluation, target: str, may_show: NgramFilter | None, words: WholeWords
) -> MistakeTable:
    """Choose examples of the model's mistakes. Without `may_show`, they have neither texts nor n-grams."""
    mistakes = evaluation.mistakes[target]

    @cache  # A mistake can be among the worst and also stand for a confusion.
    def example(place: int) -> Example:
        return _example(model, evaluation.corpus, target, mistakes[place], may_show, words)

    confusions = []
    for (gold, predicted), places in _commonest_confusions(mistakes):
        examples = [example(place) for place in places[:_EXAMPLES_OF_A_CONFUSION]]
        confusions.append(Confusion(gold, predicted, len(places), examples))
    worst = [example(place) for place in range(min(len(mistakes), _WORST_SHOWN))]
    return MistakeTable(len(mistakes), confusions, worst)


def unquoting_id(corpus: Corpus, row: int) -> str:
    """A document's id, or its number if the id is its text."""
    name: str = corpus.ids[row]
    if any(name.strip() == part.strip() for part in corpus.parts[row]):
        return f"document {row + 1}"
    return name


def _commonest_confusions(mistakes: Sequence[Mistake]) -> list[tuple[tuple[str, str], list[int]]]:
    """Pairs of a gold and a predicted label, each with the places of its mistakes, the clearest example first."""
    # A set of labels with no other mistake is the clearest example of a confusion.
    clearest_first = sorted(range(len(mistakes)), key=lambda place: len(mistakes[place].signs))
    places = defaultdict[tuple[str, str], list[int]](list)
    for place in clearest_first:
        for pair in mistakes[place].confusions:
            places[pair].append(place)
    commonest_first = sorted(places, key=lambda pair: (-len(places[pair]), pair))
    return [(pair, places[pair]) for pair in commonest_first[:_CONFUSIONS_SHOWN]]


def _is_readable(ngram: Ngram, text: str) -> bool:
    """Whether a reader can find the n-gram in the text, and it is more than punctuation or a letter or two.

    A piece of a placeholder such as `_url_` is not in the text. In some scripts, a single character is a word.
    """
    if "".join(ngram.text.lower().split()) not in "".join(text.lower().split()):
        return False
    letters = [character for character in ngram.text if unicodedata.category(character)[0] not in "CPZ"]
    if "".join(letters).isascii():
        return len(letters) >= (_FEWEST_LETTERS_OF_A_PIECE if ngram.kind == "characters" else _FEWEST_LETTERS_OF_WORDS)
    return bool(letters)


def _example(
    model: Ensemble, corpus: Corpus, target: str, mistake: Mistake, may_show: NgramFilter | None, words: WholeWords
) -> Example:
    checksum = 0
    shown = []
    if may_show:
        text = "\n".join(corpus.parts[mistake.row])
        checksum = text_checksum(text)
        ngrams = ngrams_toward(model, corpus.take(np.array([mistake.row])), target, mistake.signs)
        for ngram in filter(may_show, ngrams):
            if not _is_readable(ngram, text):
                continue
            whole = words.whole(ngram)
            entry = (whole.kind, visible(whole)) if whole.text in text.lower() else (ngram.kind, visible(ngram))
            if entry not in shown:
                shown.append(entry)
            if len(shown) == _NGRAMS_SHOWN:
                break
    return Example(unquoting_id(corpus, mistake.row), checksum, mistake.gold, mistake.predicted, mistake.size, shown)
