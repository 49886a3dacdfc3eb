"""The table of `gramtune compare`, in each of its formats. An entry's name is always text, never markup."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import asdict

from gramtune.console import aligned, figure, printable
from gramtune.data.writing import spreadsheet_safe
from gramtune.evaluation.scores import ComparisonTable
from gramtune.files import json_text
from gramtune.metrics.bootstrap import Interval

_NUMBER_COLUMNS = 4
_MARKDOWN_SIGN = re.compile(r"[\\`*_\[\]<>|&~$!@:]")
_LATEX_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "`": r"\`{}",
    }
)


def _rows(
    table: ComparisonTable, escape_text: Callable[[str], str], escape_number: Callable[[str], str]
) -> list[list[str]]:
    """The cells of the header and of each row. There is a column of targets only if there are several targets."""
    has_several_targets = len({score.target for score in table.entries}) > 1

    def text_cell(words: str) -> str:
        return escape_text(" ".join(printable(words).split()))

    def leading_cells(entry: str, target: str) -> list[str]:
        return [text_cell(entry), text_cell(target)] if has_several_targets else [text_cell(entry)]

    def interval_cells(score: Interval | None, sign: str = "") -> list[str]:
        if score is None:
            return ["", ""]
        value, low, high = score.texts(sign)
        return [escape_number(value), escape_number(f"[{low}, {high}]")]

    metric = f"{table.metric} ({', '.join(table.metric_labels)})" if table.metric_labels else table.metric
    headings = [text_cell(heading) for heading in (metric, "95% interval", "difference", "95% interval")]
    rows = [leading_cells("entry", "target") + headings]
    for row in table.entries:
        rows.append(
            leading_cells(row.entry, row.target) + interval_cells(row.score) + interval_cells(row.difference, "+")
        )

    has_several_families = len({seeds.entries[0] for seeds in table.seeds}) > 1
    for seeds in table.seeds:
        title = f"mean of {len(seeds.entries)} seeds"
        if has_several_families:
            title += f" of {seeds.entries[0]}"
        spread = f"{figure(seeds.mean)} ± {figure(seeds.deviation, size=abs(seeds.mean))}"
        rows.append([*leading_cells(title, seeds.target), escape_number(spread), "", "", ""])
    return rows


def _text(table: ComparisonTable) -> str:
    return aligned(_rows(table, str, str))


def _markdown(table: ComparisonTable) -> str:
    header, *rows = _rows(table, lambda words: _MARKDOWN_SIGN.sub(r"\\\g<0>", words), str)
    alignments = ["---"] * (len(header) - _NUMBER_COLUMNS) + ["--:"] * _NUMBER_COLUMNS
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, alignments, *rows))


def _latex(table: ComparisonTable) -> str:
    cells = _rows(table, _latex_text, _latex_number)
    alignments = "l" * (len(cells[0]) - _NUMBER_COLUMNS) + "r" * _NUMBER_COLUMNS
    header, *rows = [" & ".join(row) + r" \\" for row in cells]
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\hline", header, r"\hline"]
    lines += [*rows[: len(table.entries)], r"\hline"]
    if table.seeds:
        lines += [*rows[len(table.entries) :], r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _latex_text(words: str) -> str:
    """The words with LaTeX's signs escaped. Hyphens in a row are kept apart, since LaTeX would make a dash of them."""
    return re.sub(r"-(?=-)", "-{}", words.translate(_LATEX_ESCAPES))


def _latex_number(digits: str) -> str:
    with_powers = re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", digits)
    return "$" + with_powers.replace("±", r"\pm") + "$"


def _csv(table: ComparisonTable) -> str:
    def text_cell(words: str) -> str:
        return spreadsheet_safe(printable(words))

    def interval_cells(score: Interval | None) -> list[object]:
        return [score.value, score.low, score.high] if score else ["", "", ""]

    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    differences = ["difference", "difference_low", "difference_high"]
    writer.writerow(["entry", "target", "metric", "score", "low", "high", *differences, "deviation"])
    for row in table.entries:
        numbers = [*interval_cells(row.score), *interval_cells(row.difference), ""]
        writer.writerow([text_cell(row.entry), text_cell(row.target), table.metric, *numbers])
    for seeds in table.seeds:
        title = f"mean of {', '.join(seeds.entries)}"
        numbers = [seeds.mean, "", "", *interval_cells(None), seeds.deviation]
        writer.writerow([text_cell(title), text_cell(seeds.target), table.metric, *numbers])
    return file.getvalue()


def _json(table: ComparisonTable) -> str:
    return json_text(asdict(table), indent=2, ascii_only=True) + "\n"


FORMATS = {"text": _text, "markdown": _markdown, "latex": _latex, "csv": _csv, "json": _json}
