"""One piece of advice, and the unit in which its worth is measured."""

from collections.abc import Sequence
from typing import NamedTuple

NEGLIGIBLE_GAIN = 0.5  # in standard errors of the result's score


class Advice(NamedTuple):
    """One step that the reader can take, with the evidence for it.

    Attributes:
        worth: the gain to expect, in standard errors of the result's score. It is 0 if the step is not worth taking.
        lines: what to put into the study file.
    """

    action: str
    evidence: str
    worth: float = 0
    lines: Sequence[str] = ()


def in_standard_errors(gain: float, standard_error: float) -> float:
    return gain / max(standard_error, 1e-9)
