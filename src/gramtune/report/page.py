"""report.html: one file about one model, with no script and nothing to fetch."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress
from operator import contains
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from gramtune.console import counted, figure, printable
from gramtune.files import write_text
from gramtune.metrics.bootstrap import FEWEST_UNITS
from gramtune.metrics.registry import AVERAGED_METRICS
from gramtune.model.file.archive import MODEL_FILE
from gramtune.report import advice, figures, tuning
from gramtune.report.comparison import Comparison
from gramtune.report.methods import methods
from gramtune.report.quotes import read_quotes
from gramtune.studyfile.space import searched, show


def write_page(
    path: Path, name: str, comparisons: Sequence[Comparison], warnings: Sequence[str], folder_of: Callable[[str], Path]
) -> None:
    """`folder_of` gives a result's files by its name."""
    results = list({row.result.name: row.result for row in comparisons}.values())
    result = advice.headline(results)
    page = _template().render(
        vars(result),
        name=name,
        result=result,
        results=results,
        comparisons=comparisons,
        warnings=dict.fromkeys([*(warning for one in results for warning in one.summary.warnings), *warnings]),
        quotes=read_quotes(folder_of(result.name)),
        model=folder_of(result.name) / MODEL_FILE,
    )
    write_text(path, printable(page))


@cache
def _template() -> Template:
    loader = PackageLoader("gramtune.report")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"show": show, "figure": figure, "count": "{:,}".format, "counted": counted}
    pages.filters |= {"prose": _prose, "breakable": _breakable, "of": lambda key, table: table.get(key, "–")}
    pages.tests["contains"] = contains
    pages.globals |= {"figures": figures, "tuning": tuning, "methods": methods, "searched": searched, "advice": advice}
    pages.globals |= {"FEWEST_UNITS": FEWEST_UNITS, "AVERAGED_METRICS": AVERAGED_METRICS}
    pages.globals["only"] = lambda wanted, *cells: list(compress(cells, wanted))
    return pages.get_template("report.html")


def _prose(message: str) -> Markup:
    """A message for the terminal, with what stands in backticks as code. What it quotes is the user's, and stays."""
    parts = re.split(r"(?<!\w)('[^']*')|`([^`]+)`", message)
    return Markup().join(Markup("<code>%s</code>") % one if at % 3 == 2 else one for at, one in enumerate(parts) if one)


def _breakable(cell: object) -> Markup:
    """A long name such as `card_payment_not_recognised` may wrap between its words, and so need not within one."""
    if isinstance(cell, Markup) or len(str(cell)) < 16:
        return escape(cell)
    return Markup("<wbr>").join(re.split(r"(?<=[_/+,:])(?=[^\W\d])", str(cell)))
