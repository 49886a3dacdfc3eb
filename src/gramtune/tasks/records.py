"""The records that scoring a task gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gramtune.metrics.scored_set import ScoredSet
from gramtune.runtime.arrays import Array


class ScoreGroup(NamedTuple):
    """Some of a summary's scores: the metrics named in `metrics`, on `scored`, listed with `prefix` before each."""

    target: str
    scored: ScoredSet
    metrics: Sequence[str]
    prefix: str = ""


class Constant(NamedTuple):
    """A prediction that ignores the text: the value and the probabilities that every document gets, by target."""

    values: dict[str, Any]
    probabilities: dict[str, Array]


class Mistake(NamedTuple):
    """One document's wrong value of one target.

    Attributes:
        size: the probability of the wrong decision, or for a number the absolute error.
        signs: by class code, +1 for a class that was wrongly given and −1 for a class that was missed. A number has
            the code 0, and the sign of its error.
        confusions: pairs of a gold label and a label that was given in its place.
    """

    row: int
    gold: str | float
    predicted: str | float
    size: float
    signs: dict[int, int]
    confusions: list[tuple[str, str]]


class Suspects(NamedTuple):
    """(documents,) a label that may be likelier than the document's own, and the probabilities of the two labels."""

    likelier: Array
    label_probability: Array
    likelier_probability: Array
