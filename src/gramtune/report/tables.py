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

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}"}
_LATEX |= {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "-": "-{}", "`": r"\`{}"}
_LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}


def _rows(table: ComparisonTable, text: Callable[[str], str], number: Callable[[str], str]) -> list[list[str]]:
    """The header and then each row, with a column of targets only if there are several."""

    def name(words: str) -> str:
        return text(" ".join(printable(words).split()))

    def interval(score: Interval | None, sign: str) -> list[str]:
        value, low, high = score.texts(sign) if score else ("", "", "")
        return [number(value), number(f"[{low}, {high}]")] if score else ["", ""]

    metric = table.metric + (f" ({', '.join(table.metric_labels)})" if table.metric_labels else "")
    rows = [list(map(name, ["entry", "target", metric, "95% interval", "difference", "95% interval"]))]
    for row in table.entries:
        rows.append([name(row.entry), name(row.target), *interval(row.score, ""), *interval(row.difference, "+")])
    for seeds in table.seeds:
        spread = f"{figure(seeds.mean)} ± {figure(seeds.deviation, size=abs(seeds.mean))}"
        of_whom = f" of {seeds.entries[0]}" if len({one.entries[0] for one in table.seeds}) > 1 else ""
        title = f"mean of {len(seeds.entries)} seeds{of_whom}"
        rows.append([name(title), name(seeds.target), number(spread), "", "", ""])
    return rows if len({row.target for row in table.entries}) > 1 else [row[:1] + row[2:] for row in rows]


def _text(table: ComparisonTable) -> str:
    return aligned(_rows(table, str, str))


def _markdown(table: ComparisonTable) -> str:
    header, *rows = _rows(table, lambda words: re.sub(r"[\\`*_\[\]<>|&~$!@:]", r"\\\g<0>", words), str)
    rule = ["---"] * (len(header) - 4) + ["--:"] * 4
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows))


def _latex(table: ComparisonTable) -> str:
    def text(words: str) -> str:
        return re.sub(r"-(?=-)|[^-]", lambda match: _LATEX.get(match[0], match[0]), words)

    def number(digits: str) -> str:
        return "$" + re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", digits).replace("±", r"\pm") + "$"

    header, *rows = (" & ".join(cells) + r" \\" for cells in _rows(table, text, number))
    scores = rows[: len(table.entries)]
    seeds = rows[len(table.entries) :]
    columns = "l" * (header.count(" & ") - 3) + "rrrr"
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *scores, r"\hline"]
    return "\n".join([*lines, *([*seeds, r"\hline"] if seeds else []), r"\end{tabular}", ""])


def _csv(table: ComparisonTable) -> str:
    def text(words: str) -> str:
        return spreadsheet_safe(printable(words))

    def numbers(score: Interval | None) -> list[object]:
        return [score.value, score.low, score.high] if score else ["", "", ""]

    writer = csv.writer(file := io.StringIO(), lineterminator="\n")
    differences = ["difference", "difference_low", "difference_high"]
    writer.writerow(["entry", "target", "metric", "score", "low", "high", *differences, "deviation"])
    for row in table.entries:
        figures = [*numbers(row.score), *numbers(row.difference)]
        writer.writerow([text(row.entry), text(row.target), table.metric, *figures, ""])
    for seeds in table.seeds:
        title = f"mean of {', '.join(seeds.entries)}"
        writer.writerow([text(title), text(seeds.target), table.metric, seeds.mean, *[""] * 5, seeds.deviation])
    return file.getvalue()


def _json(table: ComparisonTable) -> str:
    return json_text(asdict(table), indent=2, ascii_only=True) + "\n"


FORMATS = {"text": _text, "markdown": _markdown, "latex": _latex, "csv": _csv, "json": _json}
