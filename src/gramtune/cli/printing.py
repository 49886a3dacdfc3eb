"""Results on standard output, as plain aligned text in which nothing is markup."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.filesize import decimal

from gramtune.console import aligned, counted, figure, printable

if TYPE_CHECKING:
    from gramtune.evaluation.scores import Intervals
    from gramtune.metrics.bootstrap import Interval
    from gramtune.report.comparison import Comparison
    from gramtune.report.data import ReportData
    from gramtune.study.export import ExportReport
    from gramtune.tasks.promises import Outcome
    from gramtune.variants.cross_validation import TrialResult

_USUAL_METRICS = (
    "pearson", "spearman", "rank-error-sd", "macro-f1", "micro-f1", "samples-f1", "accuracy", "precision", "recall",
    "f1", "average-precision", "plain-precision", "plain-recall", "plain-f1", "plain-average-precision",
)  # fmt: skip
_MOST_METRICS_ACROSS = 4
_VERDICTS = {"holds": "holds", "unclear": "is neither confirmed nor refuted", "fails": "does not hold"}
_REMARKS = {
    "dev": "fitted on train alone; optimistic, as dev was tuned on",
    "unadapted": "without adaptation",
    "unseen": "the test texts that are no copies of training texts",
}


def say(text: str = "") -> None:
    print(printable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(aligned([header, *rows]), end="")


def interval(score: "Interval | None", sign: str = "") -> str:
    return "{} [{}, {}]".format(*score.texts(sign)) if score else "-"


def print_trials(trials: Sequence["TrialResult"], metric: str, validation: str) -> None:
    from gramtune.studyfile.space import show

    names = list(dict.fromkeys(name for trial in trials for name in trial.params))
    rows = [
        (trial.slot, figure(trial.score, 4), *(show(trial.params.get(name, "-")) for name in names)) for trial in trials
    ]
    if rows:
        print_table(["slot", f"{validation} {metric}", *names], rows)


def print_scores(scores: "Intervals", metrics: Sequence[str]) -> None:
    """Targets down and metrics across, or the other way round if the metrics are many."""
    metrics = [name for name in dict.fromkeys(metrics) if any(name in by_metric for by_metric in scores.values())]
    cells = [[interval(by_metric.get(name)) for name in metrics] for by_metric in scores.values()]
    if len(metrics) <= _MOST_METRICS_ACROSS or len(scores) > _MOST_METRICS_ACROSS:
        print_table(["", *metrics], [(target, *row) for target, row in zip(scores, cells, strict=True)])
    else:
        print_table(["", *scores], list(zip(metrics, *cells, strict=True)))


def print_classes_scored(positives: Mapping[str, str], metric_labels: Sequence[str]) -> None:
    if metric_labels:
        say(f"The averages of F1 are over these classes alone: {', '.join(metric_labels)}.")
    for target, label in positives.items():
        say(f"Precision, recall and f1 of {target} are those of the class {label}.")


def print_outcomes(outcomes: Sequence["Outcome"], where: str) -> None:
    if len(outcomes) == 1:
        (one,) = outcomes
        say(f"The required {one.metric} of {one.level:g} for {one.subject} {_VERDICTS[one.verdict]} on {where},")
        say(f"at {interval(one.score)}: {one.cost}.")
    elif outcomes:
        say(f"The required {outcomes[0].metric} of {outcomes[0].level:g}, on {where}")
        rows = [(one.subject, interval(one.score), one.verdict, one.cost) for one in outcomes]
        print_table(["for", outcomes[0].metric, "verdict", "cost"], rows)
    if any(one.label is None for one in outcomes):
        say("The other scores count the texts with no answer by their likeliest class.")


def print_results(results: Sequence["ReportData"]) -> None:
    from gramtune.report.advice import distinct_searches
    from gramtune.study.reporting import side_by_side

    searched = [result for result in results if not result.setup.refitted]
    for search in distinct_searches(searched):
        pruned = f"; {search.pruned:,} pruned" if search.pruned else ""
        say(f"\n{search.name}: the best of {counted(len(search.trials), 'finished trial')}{pruned}")
        print_trials(search.best(10), search.metric, results[0].setup.validation)
    for result in results:
        _print_result(result)
    if len(results) > 1:
        _print_side_by_side(side_by_side(results))
    _print_baselines(results[-1:] if results[-1].is_blend else results)
    if refit := results[-1].summary.refit:
        say(f"\nThe refit\n{refit.changes}")
        for one in refit.scores:
            ours = ("this model", interval(one.result), "")
            theirs = (one.title, interval(one.score))
            header = [one.target, f"{one.split} {results[-1].metric}", "first row minus this"]
            print_table(header, [ours, (*theirs, interval(one.difference, "+"))])
    _print_advice(results)


def print_export(export: "ExportReport") -> None:
    size = decimal(export.path.stat().st_size)
    original = export.original
    rows = []
    what = f"a copy of the {original.name}'s model" if export.is_copy else "one linear model"
    say(f"Wrote {export.path}: {what}, of {size}, with no training text.")
    for one in export.scores:
        title = f"{one.target}, {one.split} {original.metric}"
        rows.append((title, interval(one.result), interval(one.score), interval(one.difference, "+")))
    if rows:
        print_table(["score", "export", original.name, "paired difference"], rows)
    if rows and not original.analysis.on_test:
        say("There is no labelled test set, so both scores are optimistic.")


def _print_result(result: "ReportData") -> None:
    summary = result.summary
    if result.is_blend:
        say(f"\n{summary.name}/{result.name}: {counted(len(summary.members), 'member')}")
        rows = []
        for member in summary.members:
            weights = ", ".join(f"{name} {weight:.2f}" for name, weight in (member.weights or {}).items())
            rows.append((member.study, member.slot, figure(member.score, 4), weights))
        print_table(["study", "slot", f"{result.setup.validation} score", "weight"], rows)

    nested = "" if summary.cv.nested is None else f"; nested CV {figure(summary.cv.nested, 4)}"
    mean = ", as the mean over the targets," if summary.cv.targets else ""
    say(f"\n{result.name}: {result.cv_title} {result.metric}{mean} {figure(summary.cv.best, 4)} (optimistic){nested}")
    if adaptation := summary.adaptation:
        scores = ", ".join(figure(score) for score in adaptation.scores or ())
        tried = f" The folds' scores before the first and after each: {scores}." if scores else ""
        say(f"Adaptation took {counted(adaptation.rounds, 'round')}.{tried}")
    for split, intervals in summary.scores.items():
        remarks = [_REMARKS[word] for word in split.split("-") if word in _REMARKS]
        if result.setup.bias_adjusted:
            remarks.append("bias-adjusted, except the plain-* metrics")
        title = split.removesuffix("-unadapted")
        say(f"{title} scores with 95% intervals" + (f" ({'; '.join(remarks)})" if remarks else ""))
        print_scores(intervals, [*_USUAL_METRICS, result.metric])
    if summary.scores:
        print_classes_scored(result.setup.positive_labels, result.setup.metric_labels)
    if summary.require:
        split = "test" if "test" in summary.require else result.setup.held_out
        print_outcomes(summary.require[split], f"the {split} rows")


def _print_advice(results: Sequence["ReportData"]) -> None:
    from gramtune.report import advice

    if choice := advice.which_to_publish(results):
        say(f"\n{choice}")
    say("\nWhat next")
    for rank, piece in enumerate(advice.ranked(advice.headline(results)), 1):
        say(f"  {rank}. {piece.action} {piece.evidence}")
        for line in piece.lines:
            say(f"       {line}")


def _print_side_by_side(comparisons: Sequence["Comparison"]) -> None:
    say("\nThe results side by side")
    rows = []
    for result, target, test, reference, difference in comparisons:
        gain = f"{interval(difference, '+')} from {reference.name}" if reference else "-"
        tuned = figure(result.summary.cv.of(target).best, 4)
        rows.append((result.name, target, result.metric, tuned, interval(test), gain))
    best = f"best {comparisons[0].result.setup.validation} (optimistic)"
    print_table(["result", "target", "metric", best, "test", "paired difference"], rows)


def _print_baselines(results: Sequence["ReportData"]) -> None:
    rows = []
    for result in results:
        for one in (baseline for baseline in result.summary.baselines if baseline.kind != "best-member"):
            ours = (result.name, f"{one.target}, {one.split} {result.metric_title}", figure(one.result.value))
            rows.append((*ours, one.title, figure(one.score.value), interval(one.difference, "+")))
    remark = "" if results[0].analysis.on_test else " (optimistic, since there is no labelled test set)"
    say(f"\nWhat tuning bought{remark}")
    print_table(["result", "score", "ours", "baseline", "its score", "paired difference"], rows)
