"""report.html: one file about one model, with no script and nothing to fetch."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import compress
from operator import contains
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined, Template
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from gramtune.console import counted, figure, printable
from gramtune.data.hashes import text_checksum
from gramtune.files import write_text
from gramtune.metrics.bootstrap import FEWEST_UNITS
from gramtune.metrics.registry import AVERAGED_METRICS
from gramtune.model.file.archive import MODEL_FILE
from gramtune.report import advice, comparison, figures, wording
from gramtune.report.comparison import Comparison
from gramtune.report.importances import reliable_importances
from gramtune.report.methods import methods
from gramtune.report.quotes import read_quotes
from gramtune.report.step import Instructor
from gramtune.report.subgroups import conclusions
from gramtune.studyfile.space import searched, show

_TEMPLATE_OPTIONS: dict[str, Any] = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}
_QUOTED_OR_CODE = re.compile(r"(?<!\w)'[^']*'|`(?P<code>[^`]+)`")
_BETWEEN_WORDS_OF_A_NAME = re.compile(r"(?<=[_/+,:])(?=[^\W\d])")
_SHORTEST_NAME_TO_WRAP = 16


def write_page(
    path: Path,
    name: str,
    comparisons: Sequence[Comparison],
    warnings: Sequence[str],
    folder_of: Callable[[str], Path],
    instruct: Instructor,
) -> None:
    """Write the page of the study `name`. `folder_of` gives the folder of a result's files by the result's name."""
    results = list({row.result.name: row.result for row in comparisons}.values())
    result = comparison.headline(results)
    own_warnings = [warning for shown in results for warning in shown.summary.warnings]
    page = _template().render(
        vars(result),
        name=name,
        instruct=instruct,
        result=result,
        results=results,
        comparisons=comparisons,
        warnings=dict.fromkeys([*own_warnings, *warnings]),
        quotes=read_quotes(folder_of(result.name)),
        model=folder_of(result.name) / MODEL_FILE,
    )
    write_text(path, printable(page))


class _CompiledTemplates(FileSystemBytecodeCache):
    """Keeps the compiled templates beside Python's own bytecode, since compiling takes longer than rendering.

    A folder that cannot be written, or a damaged file, only means that the templates are compiled again.
    """

    def __init__(self) -> None:
        # Jinja notices a changed template, but not changed options.
        options = text_checksum(repr(_TEMPLATE_OPTIONS))
        super().__init__(str(Path(__file__).with_name("__pycache__")), f"template-{options}-%s.cache")

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # The file holds a pickle, and a damaged pickle can raise any error.
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if sys.dont_write_bytecode:
            return
        with suppress(OSError):
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("gramtune.report"),
        undefined=StrictUndefined,
        bytecode_cache=_CompiledTemplates(),
        **_TEMPLATE_OPTIONS,
    )
    environment.filters.update(
        breakable=_breakable,
        count="{:,}".format,
        counted=counted,
        figure=figure,
        of=_value_or_dash,
        percent="{:.1%}".format,
        prose=_prose,
        show=show,
    )
    environment.tests["contains"] = contains
    environment.globals.update(
        AVERAGED_METRICS=AVERAGED_METRICS,
        FEWEST_UNITS=FEWEST_UNITS,
        advice=advice,
        comparison=comparison,
        conclusions=conclusions,
        figures=figures,
        wording=wording,
        methods=methods,
        only=_only,
        searched=searched,
        reliable_importances=reliable_importances,
    )
    return environment.get_template("report.html")


def _only(is_shown: Sequence[object], *cells: object) -> list[object]:
    """The cells of the columns that a table shows."""
    return list(compress(cells, is_shown))


def _value_or_dash(key: str, table: Mapping[str, object]) -> object:
    return table.get(key, "–")


def _prose(message: str) -> Markup:
    """A terminal message as HTML, with its backticks as code. Backticks inside quotes are the user's, and stay."""
    html = Markup()
    position = 0
    for match in _QUOTED_OR_CODE.finditer(message):
        if match["code"]:
            html += escape(message[position : match.start()]) + Markup("<code>%s</code>") % match["code"]
            position = match.end()
    return html + escape(message[position:])


def _breakable(cell: object) -> Markup:
    """Let a long name such as `card_payment_not_recognised` wrap between its words, and not inside a word."""
    if isinstance(cell, Markup) or len(str(cell)) < _SHORTEST_NAME_TO_WRAP:
        return escape(cell)
    return Markup("<wbr>").join(_BETWEEN_WORDS_OF_A_NAME.split(str(cell)))
