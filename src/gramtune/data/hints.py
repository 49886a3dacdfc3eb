"""What the columns of a table suggest: the texts and the target, a verdict on each row, a separator of labels."""

import re
import shlex
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice

from gramtune.console import aligned
from gramtune.data.cells import Cells, matching_rows
from gramtune.data.lists import holds_lists, label_sets
from gramtune.data.readers.table import NestedCell, NonText, Table
from gramtune.errors import InputError

_ROWS_LOOKED_AT = 200
_MOST_COLUMNS = 100
_ACCEPTED = {"accept", "accepted", "approve", "approved"}
_REJECTED = {"reject", "rejected"}
_UNDECIDED = {"ignore", "ignored", "skip", "skipped", ""}
_NAMES_A_REJECTION = re.compile(r"(?i)(^|[._])(was_|is_)?(cancell?ed|rejected|skipped)$")
_NAMES_A_TARGET = re.compile(
    r"(?i)label|target|class|categor|cats|choices|topic|tag|intent|sentiment|score|rating|accept"
)
_NAMES_NO_TARGET = re.compile(r"(?i)(^|[._])(id|by|at|hash|time|annotator|split|fold|options|predictions)($|[._])")


def accepted_rows(column: str, values: Collection[str], is_target: bool = False) -> list[str]:
    """The values for `where`, if these are a labeller's verdicts and some rows have to be left out."""
    verdicts = {value: value.casefold() for value in values}
    if _NAMES_A_REJECTION.search(column) and set(verdicts.values()) - {""} == {"true", "false"} and not is_target:
        return [value for value, verdict in verdicts.items() if verdict != "true"]
    wanted = _ACCEPTED | _REJECTED if is_target else _ACCEPTED
    kept = sorted(value for value, verdict in verdicts.items() if verdict in wanted)
    found = set(verdicts.values())
    strays = found - _ACCEPTED - _REJECTED - _UNDECIDED
    are_verdicts = not strays or (len(strays) < 3 and found & _ACCEPTED and found & _REJECTED and not is_target)
    return kept if are_verdicts and len(kept) < len(set(values) - {""}) else []


def unnamed_separator(labels: Iterable[str]) -> str | None:
    """A character that evidently joins some of these labels to make others.

    The parts of a path or a grid, such as FOOD#PRICE, keep their places, and do not stand alone.
    """
    labels = set(labels)
    for separator in "#|;,/+& ":
        joined = [
            parts for label in labels if all(parts := [part.strip() for part in label.split(separator)]) and parts[1:]
        ]
        firsts = {parts[0] for parts in joined}
        laters = {part for parts in joined for part in parts[1:]}
        known = labels | (firsts & laters)
        evident = sum(known.issuperset(parts) for parts in joined)
        if evident >= max(1 if separator in "#|;" else 3, len(joined) / 2):
            return separator
    return None


def column_guide(table: Table, texts: list[str], targets: list[str]) -> str:
    """Each column with an example, and the flags for the likeliest texts and target, unless those are given."""
    places = {name: place for place, name in enumerate(table.columns[:_MOST_COLUMNS]) if name}
    cells = Cells.of_rows(table, islice(matching_rows(table), _ROWS_LOOKED_AT), places)
    examples = {name: next((cell for cell in column if cell.strip()), "") for name, column in cells.columns.items()}
    rows = [(name, example if len(example) <= 60 else example[:57] + "...") for name, example in examples.items()]

    texts = texts or sorted(places, key=lambda name: -_prose(cells.columns[name]))[:1]
    likelihoods = {name: _likelihood_as_target(cells, name) for name in places if name not in texts}
    targets = targets or sorted(filter(likelihoods.get, likelihoods), key=lambda name: -likelihoods[name])[:1]
    flags = [
        word for flag, names in (("--text", texts), ("--target", targets)) for name in names for word in (flag, name)
    ]
    advice = f"Most likely: {shlex.join(flags)}" if texts and targets else table.cure
    return f"{table.name} has these columns:\n{aligned(rows)}{advice}"


def _prose(column: Iterable[str]) -> float:
    """How much different prose it holds. Some scripts have no spaces."""
    prose = {cell for cell in column if not isinstance(cell, NonText) and cell[:1] not in "[{"}
    return sum(sum(map(str.isalpha, cell)) * (1 if " " in cell or not cell.isascii() else 0.1) for cell in prose)


def _likelihood_as_target(cells: Cells, name: str) -> float:
    """0 for a column that cannot be one."""
    try:
        with warnings.catch_warnings(action="ignore"):
            values = label_sets(cells, [name], None) if holds_lists(cells, name) else cells.labels(name)
    except InputError:
        return 0
    counts = Counter(filter(None, values))
    repeats = len(counts) <= max(counts.total() / 2, 3)
    are_numbers = all(re.fullmatch(r"-?\d+[.,]?\d*", str(value)) for value in counts)
    if len(counts) < 2 or not (repeats or are_numbers or isinstance(cells.columns[name][0], NestedCell)):
        return 0
    is_named = bool(_NAMES_A_TARGET.search(name)) - bool(_NAMES_NO_TARGET.search(name))
    is_verdict = bool(accepted_rows(name, list(map(str, counts))))
    # A column wins over the fields inside it.
    return 5 + 3 * is_named + repeats - is_verdict + counts.total() / len(cells) - name.count(".") / 100
