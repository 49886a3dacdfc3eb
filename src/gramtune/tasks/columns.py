"""What a user may ask of an output table."""

from dataclasses import dataclass

from gramtune.runtime.arrays import Array
from gramtune.runtime.errors import InputError

Columns = dict[str, Array]


@dataclass(frozen=True)
class ColumnOptions:
    """The flags of `predict` that add or change columns. Only what a user `asked_for` is explained by warnings."""

    probabilities: bool = False
    scores: bool = False
    top: int | None = None
    min_confidence: float | None = None
    whole_numbers: bool = False
    original_units: bool = False
    asked_for: bool = True

    def __post_init__(self) -> None:
        if self.top is not None and self.top < 1:
            raise InputError(f"`top` is {self.top}; it must be at least 1.")
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise InputError(f"`min_confidence` is {self.min_confidence}; it is a probability, from 0 to 1.")

    @property
    def need_probabilities(self) -> bool:
        return self.probabilities or self.min_confidence is not None
