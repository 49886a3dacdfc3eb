"""Error analysis: which documents a result gets wrong, what it takes them for, and on which n-grams."""

import csv
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from gramtune.arrays import Array
from gramtune.data.cells import objects
from gramtune.data.corpus import LONGEST_DOCUMENT, Corpus
from gramtune.data.writing import spreadsheet_safe
from gramtune.model.ensemble import Ensemble
from gramtune.model.explanation import ngrams_toward, visible
from gramtune.runtime.features import Ngram
from gramtune.runtime.prediction import Prediction
from gramtune.tasks.base import Task
from gramtune.tasks.labels import LabelTask
from gramtune.tasks.records import Mistake, Suspects

_CONFUSIONS_SHOWN = 10
_EXAMPLES_OF_A_CONFUSION = 2
_WORST_SHOWN = 10
_NGRAMS_SHOWN = 5
_LONGEST_QUOTE = 299
ERRORS_FILE = "errors.tsv"
SUSPECTS_FILE = "suspects.tsv"


@dataclass(frozen=True)
class Example:
    """A mistake as the report shows it. `ngrams` are each a kind and a visible text.

    Its text is found by its `checksum` in errors.tsv, so that no hidden file holds one.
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
    """Of one target. `worst` are the most confident mistakes, or the largest errors."""

    count: int
    confusions: list[Confusion]
    worst: list[Example]


def find_mistakes(task: Task, corpus: Corpus, prediction: Prediction) -> dict[str, list[Mistake]]:
    """By target, the largest first."""
    mistakes = {}
    for name in task.output_names:
        scored = task.scoring.scored_set(corpus, name, prediction)
        wrong = np.flatnonzero((scored.gold != scored.predicted).reshape(len(corpus), -1).any(axis=1)).tolist()
        mistakes[name] = sorted((task.scoring.mistake(scored, row) for row in wrong), key=lambda mistake: -mistake.size)
    return mistakes


def mistake_table(
    ensemble: Ensemble, corpus: Corpus, name: str, mistakes: Sequence[Mistake], may_show: Callable[[Ngram], bool] | None
) -> MistakeTable:
    """Without `may_show`, the examples quote nothing: they have neither texts nor n-grams."""

    @cache
    def example(place: int) -> Example:
        row, gold, predicted, size, signs, _ = mistakes[place]
        if not may_show:
            return Example(_id(corpus, row), 0, gold, predicted, size, [])
        ngrams = filter(may_show, ngrams_toward(ensemble, corpus.take(np.array([row])), name, signs))
        shown = [(ngram.kind, visible(ngram)) for ngram in islice(ngrams, _NGRAMS_SHOWN)]
        return Example(_id(corpus, row), _checksum("\n".join(corpus.parts[row])), gold, predicted, size, shown)

    places = defaultdict[tuple[str, str], list[int]](list)
    # A set of labels with no other mistake makes the clearest example of a confusion.
    for place in sorted(range(len(mistakes)), key=lambda place: len(mistakes[place].signs)):
        for pair in mistakes[place].confusions:
            places[pair].append(place)
    commonest = sorted(places, key=lambda pair: (-len(places[pair]), pair))[:_CONFUSIONS_SHOWN]
    confusions = [
        Confusion(*pair, len(places[pair]), list(map(example, places[pair][:_EXAMPLES_OF_A_CONFUSION])))
        for pair in commonest
    ]
    return MistakeTable(len(mistakes), confusions, list(map(example, range(min(len(mistakes), _WORST_SHOWN)))))


def error_columns(task: Task, corpus: Corpus, mistakes: dict[str, list[Mistake]], quote: bool) -> dict[str, Array]:
    """The columns of errors.tsv, which people open in spreadsheets."""
    header = ["id", "text", "gold", "prediction", "confidence", "target"]
    rows = []
    for name, of_target in mistakes.items():
        for row, gold, predicted, size, signs, _ in of_target:
            details = ["", name, size * signs[0]] if task.numeric else [size, name]
            rows.append([*_document(corpus, row, quote), gold, predicted, *details])
    return _for_spreadsheets([*header, "error"] if task.numeric else header, rows)


def suspect_columns(task: LabelTask, corpus: Corpus, out_of_fold: Prediction, quote: bool) -> dict[str, Array]:
    """The columns of suspects.tsv. If labels go wrong at random, the least probable is the likeliest to be wrong."""
    rows = []
    for name, labels in task.tables.gold_cells(corpus).items():
        likelier, own, other = task.tables.suspects(corpus, out_of_fold, name)
        for row in np.flatnonzero(own < other)[np.argsort(own[own < other], kind="stable")]:
            cells = [str(labels[row]), str(likelier[row]), float(own[row]), float(other[row]), name]
            rows.append([*_document(corpus, row, quote), *cells])
    return _for_spreadsheets(["id", "text", "label", *Suspects._fields, "target"], rows)


def _document(corpus: Corpus, row: int, quote: bool) -> list[str]:
    return [corpus.ids[row], "\n".join(corpus.parts[row])] if quote else [_id(corpus, row), ""]


def _for_spreadsheets(header: Sequence[str], rows: Sequence[Sequence[object]]) -> dict[str, Array]:
    return {
        title: objects(spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in map(itemgetter(at), rows))
        for at, title in enumerate(header)
    }


def quotes(folder: Path) -> dict[int, str]:
    """The texts of a result's errors.tsv, shortened, by their checksums."""
    texts: list[str] = []
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_DOCUMENT + 1))
    # The user may have saved the file again in any form, and then the page does without the texts.
    with suppress(OSError, ValueError, csv.Error), (folder / ERRORS_FILE).open(encoding="utf-8", newline="") as file:
        texts = [row.get("text") or "" for row in csv.DictReader(file, delimiter="\t")]
    texts += [text[1:] for text in texts if text.startswith("'")]
    return {_checksum(text): text[:_LONGEST_QUOTE] + ("…" if text[_LONGEST_QUOTE:] else "") for text in texts}


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def _id(corpus: Corpus, row: int) -> str:
    """Where the text column also tells the documents apart, an id would quote the text."""
    name: str = corpus.ids[row]
    return f"document {row + 1}" if name.strip() in map(str.strip, corpus.parts[row]) else name
