"""Results on standard output, as plain aligned text in which nothing is markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len

from gramtune.console import printable

if TYPE_CHECKING:
    from gramtune.report.findings import Findings
    from gramtune.variants.contract import Result

_Interval = Mapping[str, float]
_USUAL_METRICS = (
    "pearson", "spearman", "rank-error-sd", "macro-f1", "accuracy", "precision", "recall", "f1", "average-precision",
    "plain-precision", "plain-recall", "plain-f1", "plain-average-precision",
)  # fmt: skip
_MOST_METRICS_ACROSS = 4


def say(text: str = "") -> None:
    print(printable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [[printable(str(cell)).replace("\n", "↵").replace("\t", "⇥") for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        print(
            "".join(
                f"  {cell}{' ' * (width - cell_len(cell))}" for cell, width in zip(cells, widths, strict=True)
            ).rstrip()
        )


def interval(score: _Interval | None, sign: str = "") -> str:
    if not score:
        return "-"
    digits = 3 if abs(score["high"]) < 10 else 1
    return "{value:{form}} [{low:{form}}, {high:{form}}]".format(**score, form=f"{sign}.{digits}f")


def print_trials(results: Sequence["Result"], metric: str) -> None:
    from gramtune.studyfile.space import show

    rows = [(result.slot, f"{result.score:.4f}", *map(show, result.params.values())) for result in results]
    if rows:
        print_table(["slot", f"CV {metric}", *results[0].params], rows)


def print_scores(scores: Mapping[str, Mapping[str, _Interval]], metrics: Sequence[str]) -> None:
    """Targets down and metrics across, or the other way round if the metrics are many."""
    metrics = [name for name in dict.fromkeys(metrics) if any(name in own for own in scores.values())]
    if len(metrics) <= _MOST_METRICS_ACROSS or len(scores) > _MOST_METRICS_ACROSS:
        print_table(
            ["", *metrics], [(target, *(interval(own.get(name)) for name in metrics)) for target, own in scores.items()]
        )
    else:
        print_table(["", *scores], [(name, *(interval(own.get(name)) for own in scores.values())) for name in metrics])


def print_positives(positives: Mapping[str, str]) -> None:
    for target, label in positives.items():
        say(f"Precision, recall and f1 of {target} are those of the class {label}.")


def print_findings(variants: Sequence["Findings"]) -> None:
    from gramtune.ensemble.fitting import best_results
    from gramtune.report.findings import compare

    for found in variants:
        for search in found.searches:
            say(f"\n{search.name}: the best of {len(search.results):,} finished trials")
            print_trials(best_results(search.results, found.metric, 10), found.metric)
        cv = found.summary["cv"]
        nested = f"; nested CV {cv['nested']:.4f}" if "nested" in cv else ""
        say(f"\n{found.variant}: best CV {found.metric} {cv['best']:.4f} (optimistic){nested}")
        for split, scores in found.summary["scores"].items():
            remarks = ["without adaptation"] * split.endswith("unadapted")
            remarks += ["fitted on train alone; optimistic, as dev was tuned on"] * split.startswith("dev")
            remarks += ["bias-adjusted unless plain"] * bool(found.definition.get("selected_share"))
            say(f"{split.split('-')[0]} scores with 95% intervals" + (f" ({'; '.join(remarks)})" if remarks else ""))
            print_scores(scores, [*_USUAL_METRICS, found.metric])
        if found.summary["scores"]:
            print_positives(found.definition.get("positive", {}))

    if len(variants) > 1:
        say("\nThe variants side by side")
        print_table(
            ["variant", "target", "metric", "best CV (optimistic)", "test", "paired difference"],
            [
                (
                    row.findings.variant,
                    row.target,
                    row.findings.metric,
                    f"{row.findings.summary['cv']['best']:.4f}",
                    interval(row.test),
                    interval(row.difference, "+") + (f" from {row.reference}" if row.reference else ""),
                )
                for row in compare(variants)
            ],
        )
