"""report.html: one file, with no script and nothing to fetch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gramtune.console import printable
from gramtune.ensemble.evaluation import Interval
from gramtune.ensemble.fitting import best_results
from gramtune.files import write_text
from gramtune.report import figures, tuning
from gramtune.report.findings import Findings, compare
from gramtune.report.methods import methods
from gramtune.studyfile.space import show


def write_page(path: Path, name: str, variants: Sequence[Findings], warnings: Sequence[str]) -> None:
    environment = Environment(
        loader=PackageLoader("gramtune.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["show"] = show
    environment.globals |= {"figures": figures, "tuning": tuning, "methods": methods, "best_results": best_results}
    page = environment.get_template("report.html").render(
        name=name,
        variants=variants,
        comparisons=compare(variants),
        scales=_scales(variants),
        table_one={split: rows for split in ("test", "dev") if (rows := list(_table_one(variants, split)))},
        warnings=warnings,
    )
    write_text(path, printable(page))


def _scales(variants: Sequence[Findings]) -> dict[tuple[str, str], list[Interval]]:
    """The test scores by metric and target: those that a reader will compare are drawn on one scale."""
    scales = defaultdict[tuple[str, str], list[Interval]](list)
    for found in variants:
        for target in found.headlines:
            rivals = [rival["score"] for rival in found.analysis.get("rivals", ()) if rival["target"] == target]
            own = [found.score("test", target), found.score("test-unadapted", target)]
            scales[found.metric, target] += filter(None, own + rivals)
    return scales


def _table_one(variants: Sequence[Findings], split: str) -> Iterator[tuple[Any, ...]]:
    """The rows of Table 1 in Çöltekin (2020): a target's r is against itself, the rest against the overall rank."""
    for found in variants:
        for target, scores in found.summary["scores"].get(split, {}).items():
            if "pearson" in scores:
                overall = (scores.get(f"overall-{name}", scores[name]) for name in ("spearman", "rank-error-sd"))
                yield found.variant, target, scores["pearson"], *overall
