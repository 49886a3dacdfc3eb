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
from gramtune.runtime.errors import GramtuneWarning, InputError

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
    """The values to keep with `where`, if the column holds a labeller's verdicts and some rows must be left out."""
    verdicts = {value: value.casefold() for value in values}
    if column == "annotations.was_cancelled" and set(values) > {"false"}:
        return ["false"]  # In Label Studio's JSON, this field is empty for a task that nobody has annotated.
    if _NAMES_A_REJECTION.search(column) and set(verdicts.values()) - {""} == {"true", "false"} and not is_target:
        return [value for value, verdict in verdicts.items() if verdict != "true"]
    wanted = _ACCEPTED | _REJECTED if is_target else _ACCEPTED
    kept = sorted(value for value, verdict in verdicts.items() if verdict in wanted)
    found = set(verdicts.values())
    unknown = found - _ACCEPTED - _REJECTED - _UNDECIDED
    has_both_verdicts = found & _ACCEPTED and found & _REJECTED
    are_verdicts = not unknown or (len(unknown) < 3 and has_both_verdicts and not is_target)
    leaves_some_out = len(kept) < len(set(values) - {""})
    return kept if are_verdicts and leaves_some_out else []


def unnamed_separator(labels: Iterable[str]) -> str | None:
    """A character that evidently joins some of these labels to make others.

    The parts of a path or a grid, such as FOOD#PRICE, keep their places, and do not stand alone.
    """
    labels = set(labels)
    for separator in "#|;,/+& ":
        joined = []
        for label in labels:
            parts = [part.strip() for part in label.split(separator)]
            if len(parts) > 1 and all(parts):
                joined.append(parts)
        first_parts = {parts[0] for parts in joined}
        later_parts = {part for parts in joined for part in parts[1:]}
        known = labels | (first_parts & later_parts)
        made_of_known = sum(known.issuperset(parts) for parts in joined)
        fewest = 1 if separator in "#|;" else 3  # The other characters are common inside labels.
        if made_of_known >= max(fewest, len(joined) / 2):
            return separator
    return None


def column_guide(table: Table, texts: list[str], targets: list[str]) -> str:
    """Each column with an example, and the flags for the likeliest texts and target, unless those are given."""
    places = {name: place for place, name in enumerate(table.columns[:_MOST_COLUMNS]) if name}
    cells = Cells.of_rows(table, islice(matching_rows(table), _ROWS_LOOKED_AT), places)
    rows = [(name, _example(column)) for name, column in cells.columns.items()]

    if not texts and places:
        texts = [max(places, key=lambda name: _amount_of_prose(cells.columns[name]))]
    likelihoods = {name: _likelihood_as_target(cells, name) for name in places if name not in texts}
    if not targets and any(likelihoods.values()):
        targets = [max(likelihoods, key=lambda name: likelihoods[name])]

    flags = []
    for name in texts:
        flags += ["--text", name]
    for name in targets:
        flags += ["--target", name]
    advice = f"Most likely: {shlex.join(flags)}" if texts and targets else table.column_advice
    return f"{table.name} has these columns:\n{aligned(rows)}{advice}"


def _example(column: Iterable[str]) -> str:
    """The column's first filled cell, cut to 60 characters."""
    example = next((cell for cell in column if cell.strip()), "")
    return example if len(example) <= 60 else example[:57] + "..."


def _amount_of_prose(column: Iterable[str]) -> float:
    """The number of letters in the column's distinct texts. A cell that is a single ASCII word counts for little."""
    prose = {cell for cell in column if not isinstance(cell, NonText) and cell[:1] not in "[{"}
    amount = 0.0
    for cell in prose:
        is_prose = " " in cell or not cell.isascii()  # Some scripts have no spaces.
        amount += sum(map(str.isalpha, cell)) * (1 if is_prose else 0.1)
    return amount


def _likelihood_as_target(cells: Cells, name: str) -> float:
    """A score that is higher for a likelier target, and 0 for a column that cannot be a target."""
    try:
        with warnings.catch_warnings(action="ignore", category=GramtuneWarning):
            values = label_sets(cells, [name], None) if holds_lists(cells, name) else cells.labels(name)
    except InputError:
        return 0
    counts = Counter(filter(None, values))
    repeats = len(counts) <= max(counts.total() / 2, 3)
    are_numbers = all(re.fullmatch(r"-?\d+[.,]?\d*", str(value)) for value in counts)
    if len(counts) < 2 or not (repeats or are_numbers or isinstance(cells.columns[name][0], NestedCell)):
        return 0
    score = 5.0
    if _NAMES_A_TARGET.search(name):
        score += 3
    if _NAMES_NO_TARGET.search(name):
        score -= 3
    if repeats:
        score += 1
    if accepted_rows(name, list(map(str, counts))):
        score -= 1
    filled_share = counts.total() / len(cells)
    return score + filled_share - name.count(".") / 100  # A column wins over the fields inside it.
