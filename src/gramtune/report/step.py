"""One piece of advice, how to follow it, and the unit in which its worth is measured."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

NEGLIGIBLE_GAIN = 0.5  # in standard errors of the result's score
UNLABELLED_FILE = "unlabelled.csv"


class Change(NamedTuple):
    """What the reader has to do: edit the study file, and then run a command on the study.

    Attributes:
        verb, arguments: the command, and what follows the study's name in it.
        edits: the lines to set in the study file, by the name of their table. The top of the file has the name "".
        options: the command's options that change, by their names in `gramtune.run`.
        needs_new_name: whether the stored study would refuse the change.
        copies_trials: whether the new study starts from the stored study's trials.
    """

    verb: str
    arguments: Sequence[str] = ()
    edits: Mapping[str, Sequence[str]] = {}
    options: Mapping[str, object] = {}
    needs_new_name: bool = False
    copies_trials: bool = False


class Instruction(NamedTuple):
    """A sentence, and the lines that the reader is to paste."""

    sentence: str
    lines: Sequence[str] = ()


Instructor = Callable[[Change], list[Instruction]]
"""Spells out a change for one study, whose file and flags the report does not know."""


class Advice(NamedTuple):
    """One step that the reader can take, with the evidence for it.

    Attributes:
        worth: the gain to expect, in standard errors of the result's score. It is 0 if the step is not worth taking.
    """

    action: str
    evidence: str
    worth: float = 0
    change: Change | None = None


def in_standard_errors(gain: float, standard_error: float) -> float:
    return gain / max(standard_error, 1e-9)
