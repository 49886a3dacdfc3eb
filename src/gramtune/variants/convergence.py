"""Noting whether scikit-learn's fits converge, in place of a warning for every trial."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Convergence:
    reached: bool = True


@contextmanager
def watching_convergence() -> Iterator[Convergence]:
    """The result is known once the block has ended. Warnings of other kinds reach the user as usual."""
    from sklearn.exceptions import ConvergenceWarning

    convergence = Convergence()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        yield convergence
    for warning in caught:
        if issubclass(warning.category, ConvergenceWarning):
            convergence.reached = False
        else:
            warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)
