"""report.html: one file, with no script and nothing to fetch."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import compress
from operator import contains
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from gramtune.console import figure, printable
from gramtune.files import write_text
from gramtune.metrics.bootstrap import FEWEST_UNITS, Interval
from gramtune.metrics.registry import AVERAGED_METRICS
from gramtune.report import advice, figures, tuning
from gramtune.report.comparison import Comparison
from gramtune.report.data import ReportData
from gramtune.report.methods import methods
from gramtune.report.mistakes import quotes
from gramtune.studyfile.space import searched, show


def write_page(
    path: Path, name: str, comparisons: Sequence[Comparison], warnings: Sequence[str], folder_of: Callable[[str], Path]
) -> None:
    """`folder_of` gives a result's files by its name."""
    results = list({row.result.name: row.result for row in comparisons}.values())
    page = _template().render(
        name=name,
        results=results,
        headline=advice.headline(results),
        comparisons=comparisons,
        scales=_scales(results),
        table_one={split: rows for split in ("test", "dev") if (rows := list(_table_one(results, split)))},
        warnings=dict.fromkeys([*(one for result in results for one in result.summary.warnings), *warnings]),
        quotes={result.name: quotes(folder_of(result.name)) for result in results},
    )
    write_text(path, printable(page))


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("gramtune.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "show": show,
        "figure": figure,
        "count": "{:,}".format,
    }
    environment.filters["of"] = lambda key, table: table.get(key, "–")
    environment.tests["contains"] = contains
    environment.globals |= {"figures": figures, "tuning": tuning, "methods": methods, "searched": searched}
    environment.globals |= {"advice": advice, "only": _only, "FEWEST_UNITS": FEWEST_UNITS}
    environment.globals["AVERAGED_METRICS"] = AVERAGED_METRICS
    return environment.get_template("report.html")


def _only(wanted: Sequence[object], *cells: object) -> list[object]:
    return list(compress(cells, wanted))


def _scales(results: Sequence[ReportData]) -> dict[tuple[str, str], list[Interval]]:
    """The scores by metric and target. Those that a reader will compare are drawn on one scale."""
    scales = defaultdict[tuple[str, str], list[Interval]](list)
    for result in results:
        for baseline in result.summary.baselines:
            others = (result.score(split, baseline.target) for split in ("test-unadapted", "test-unseen"))
            scores = [baseline.score, baseline.result, *others]
            scales[result.metric, baseline.target] += filter(None, scores)
    return scales


def _table_one(results: Sequence[ReportData], split: str) -> Iterator[tuple[Any, ...]]:
    """The rows of Table 1 in Çöltekin (2020): a target's r is against itself, the rest against the overall rank."""
    for result in results:
        for target, scores in result.summary.scores.get(split, {}).items():
            if "pearson" in scores:
                overall = (scores.get(f"overall-{name}", scores[name]) for name in ("spearman", "rank-error-sd"))
                yield result.name, target, scores["pearson"], *overall
