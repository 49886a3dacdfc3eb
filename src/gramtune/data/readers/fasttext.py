"""fastText's lines, also as doccano writes them: as a CSV of one column, with comments at the end of a line."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gramtune.data.readers.lines import line_texts
from gramtune.data.readers.table import FASTTEXT_PREFIX, Row, Table, as_cell
from gramtune.runtime.errors import InputError, quoted, warn
from gramtune.studyfile.schema import ReadOptions

_LABEL = re.compile(rf"(?<!\S){FASTTEXT_PREFIX}(\S+)[ \t]*")
_COMMENTS = re.compile(r"(?s)(?<!\S)__comment__.*")
_WELL_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_FEWEST_ROWS = 10


def read_fasttext(path: Path, name: str, reading: ReadOptions, needed: Sequence[str]) -> Table:
    """Each line is a text, among whose words are its labels. Several labels make a list."""

    def rows() -> Iterator[Row]:
        first_words: defaultdict[str, Counter[str]] = defaultdict(Counter)
        is_quoted = _is_quoted(path, name, reading) if reading.quoting is None else reading.quoting
        for number, line in _unquoted_lines(path, name, reading) if is_quoted else line_texts(path, name, reading):
            if not line.strip() and not keeps_blanks:
                continue
            content = _COMMENTS.sub("", line)
            labels = list(dict.fromkeys(_LABEL.findall(content)))
            text = _LABEL.sub("", content).strip()
            if labels and content.endswith(" "):  # doccano ends every text so.
                first_words[labels[-1]][text.partition(" ")[0]] += 1
            yield number, [text, as_cell(labels) if len(labels) > 1 else "".join(labels)]
        _warn_of_cut_labels(name, first_words)

    keeps_blanks = reading.columns and len(needed) == 1  # Predictions must line up with the lines of their input.
    columns = reading.columns or ["text", "label"]
    if len(columns) != 2:
        raise InputError(f"For the fastText file {name}, `columns` must give two names: the text's and the label's.")
    return Table(name, list(columns), rows(), reading)


def _is_quoted(path: Path, name: str, reading: ReadOptions) -> bool:
    """Whether some line is in quotes, and all begin as doccano's do: with a label, or with a space if there is none."""
    if not any(line.startswith('"') for _, line in line_texts(path, name, reading)):
        return False
    if any(line.startswith(f'"{FASTTEXT_PREFIX}') for _, line in line_texts(path, name, reading)):
        return True
    try:
        return all(line.startswith((FASTTEXT_PREFIX, " ")) for _, line in _unquoted_lines(path, name, reading))
    except InputError:
        return False


def _unquoted_lines(path: Path, name: str, reading: ReadOptions) -> Iterator[tuple[int, str]]:
    """The numbered lines without the quotes of a CSV writer, inside which a text may span several lines."""
    numbered = line_texts(path, name, reading)
    for number, line in numbered:
        if not line.startswith('"'):
            yield number, line
            continue
        parts = [line]
        if line.count('"') % 2:
            for _, later in numbered:
                parts.append(later)
                if later.count('"') % 2:
                    break
        cell = "\n".join(parts)
        if not _WELL_QUOTED.fullmatch(cell):
            raise InputError(
                f"{name}, line {number}: a quoted text does not end where it should. Double the quotes inside it. If "
                "quotes are ordinary characters in this file, set `quoting = false` under [data] (or --no-quoting)."
            )
        yield number, cell[1:-1].replace('""', '"')


def _warn_of_cut_labels(name: str, first_words: Mapping[str, Counter[str]]) -> None:
    """doccano writes a label's spaces as they are, so the label's later words seem to begin its texts."""
    uniform = {label: words for label, words in first_words.items() if len(words) == 1}
    cut = [f"{label} {min(words)}" for label, words in uniform.items() if words.total() >= _FEWEST_ROWS]
    if cut:
        warn(
            f"{name}: all texts of a label begin with the same word, as in {quoted(cut, most=3)}. A fastText label "
            "ends at a space, so that word may be the rest of the label. The model would then read the answer from "
            "the text, and its scores would be too high. If so, export the data as JSONL instead."
        )
