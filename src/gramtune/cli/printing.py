"""Results on standard output, as plain aligned text in which nothing is markup.

Every command loads this module, so it imports the heavy modules only inside the functions that need them.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.filesize import decimal

from gramtune.console import aligned, counted, figure, printable

if TYPE_CHECKING:
    from gramtune.evaluation.scores import Intervals
    from gramtune.metrics.bootstrap import Interval
    from gramtune.report.data import ReportData
    from gramtune.report.step import Instructor
    from gramtune.study.export import ExportReport
    from gramtune.tasks.promises import Outcome
    from gramtune.variants.cross_validation import TrialResult

_USUAL_METRICS = (
    "pearson", "spearman", "rank-error-sd", "macro-f1", "micro-f1", "samples-f1", "accuracy", "precision", "recall",
    "f1", "average-precision", "plain-precision", "plain-recall", "plain-f1", "plain-average-precision",
)  # fmt: skip
_MOST_COLUMNS = 4


def say(text: str = "") -> None:
    print(printable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(aligned([header, *rows]), end="")


def interval(score: "Interval | None", sign: str = "") -> str:
    if score is None:
        return "-"
    value, low, high = score.texts(sign)
    return f"{value} [{low}, {high}]"


def print_trials(trials: Sequence["TrialResult"], metric: str, validation: str) -> None:
    from gramtune.studyfile.space import show

    if not trials:
        return
    names = list(dict.fromkeys(name for trial in trials for name in trial.params))
    rows = []
    for trial in trials:
        values = [show(trial.params.get(name, "-")) for name in names]
        rows.append([trial.slot, figure(trial.score, 4), *values])
    print_table(["trial", f"{validation} {metric}", *names], rows)


def print_scores(scores: "Intervals", wanted_metrics: Sequence[str]) -> None:
    """Print a row for each target, or a row for each metric if the metrics are many and the targets few."""
    available = {metric for by_metric in scores.values() for metric in by_metric}
    metrics = [metric for metric in dict.fromkeys(wanted_metrics) if metric in available]
    rows = []
    if len(metrics) > _MOST_COLUMNS and len(scores) <= _MOST_COLUMNS:
        for metric in metrics:
            rows.append([metric, *(interval(by_metric.get(metric)) for by_metric in scores.values())])
        print_table(["", *scores], rows)
    else:
        for target, by_metric in scores.items():
            rows.append([target, *(interval(by_metric.get(metric)) for metric in metrics)])
        print_table(["", *metrics], rows)


def print_classes_scored(positives: Mapping[str, str], metric_labels: Sequence[str]) -> None:
    if metric_labels:
        say(f"The averages of F1 are over these classes alone: {', '.join(metric_labels)}.")
    for target, label in positives.items():
        say(f"For {target}, precision, recall and f1 are those of the class {label}.")


def print_outcomes(outcomes: Sequence["Outcome"], where: str, remark: str = "") -> None:
    """Print whether `require` holds. All outcomes of one model are of the same metric and level."""
    from gramtune.report.wording import VERDICTS

    if not outcomes:
        return
    first = outcomes[0]
    requirement = f"required {first.metric} of {first.level:g}"
    if len(outcomes) == 1:
        say(f"On {where}, the {requirement} for {first.subject} {VERDICTS[first.verdict]}. {remark}".rstrip())
        say(f"It is {interval(first.score)}: {first.cost}.")
    else:
        say(f"The {requirement}, on {where}")
        rows = [(outcome.subject, interval(outcome.score), outcome.verdict, outcome.cost) for outcome in outcomes]
        print_table(["for", first.metric, "verdict", "what that means"], rows)
    if any(outcome.label is None for outcome in outcomes):
        say("All other scores still count every text, by its most probable class.")


def print_results(results: Sequence["ReportData"], instruct: "Instructor") -> None:
    """Print all that `run` says at its end. A blend is the last of the `results`."""
    _print_best_trials(results)
    for result in results:
        if result.is_blend:
            _print_members(result)
        _print_tuning_score(result)
        _print_split_scores(result)
    if len(results) > 1:
        _print_side_by_side(results)
    last = results[-1]
    _print_baselines([last] if last.is_blend else results)
    _print_refit(last)
    _print_advice(results, instruct)


def print_export(export: "ExportReport") -> None:
    original = export.original
    what = f"a copy of the {original.name}'s model" if export.is_copy else "one linear model"
    say(f"Wrote {export.path}: {what}, of {decimal(export.path.stat().st_size)}, with no whole training text.")
    say("It holds n-grams, so a name or a phrase can be read from it if `min_texts` unrelated texts have it.")
    if not export.scores:
        return
    rows = []
    for row in export.scores:
        title = f"{row.target}, {row.split} {original.metric}"
        rows.append((title, interval(row.result), interval(row.score), interval(row.difference, "+")))
    print_table(["score", "export", original.name, f"export minus {original.name}"], rows)
    if not original.analysis.on_test:
        say("There is no labelled test set. Both scores are optimistic, since these rows helped to choose the model.")


def _print_best_trials(results: Sequence["ReportData"]) -> None:
    """A refit's trials are left out, since their scores are of earlier rows."""
    from gramtune.report.comparison import distinct_searches
    from gramtune.report.wording import trial_score

    for search in distinct_searches([result for result in results if not result.setup.refitted]):
        pruned = f"; {search.pruned:,} pruned" if search.pruned else ""
        say(f"\n{search.name}: the best of {counted(len(search.trials), 'finished trial')}{pruned}")
        print_trials(search.best(10), search.metric, trial_score(results[0].setup))


def _print_members(blend: "ReportData") -> None:
    from gramtune.report.wording import on_trial_scores, trial_score

    trials = counted(len(blend.summary.members), "trial")
    say(f"\nThe {blend.name} is the weighted sum of the models of {trials}, saved as one model")
    rows = []
    for member in blend.summary.members:
        weights = []
        for target, weight in (member.weights or {}).items():
            weights.append(f"{weight:.2f} for {target}" if len(blend.analysis.mistakes) > 1 else f"{weight:.2f}")
        rows.append((member.study, member.slot, figure(member.score, 4), ", ".join(weights)))
    print_table(["search", "trial", f"{trial_score(blend.setup)} score", "weight"], rows)
    say(on_trial_scores(blend))


def _print_tuning_score(result: "ReportData") -> None:
    from gramtune.report.wording import on_optimism, on_skipped_folds

    cv = result.summary.cv
    mean = ", averaged over the targets," if cv.targets else ""
    say(f"\n{result.name}: the {result.metric} {result.cv_title}{mean} is {figure(cv.best, 4)}.")
    say(on_optimism(result))
    if result.setup.skipped_folds:
        say(on_skipped_folds(result.setup))
    if cv.nested is not None:
        say(
            f"In nested cross-validation, where no scored row helped to choose the model, it is {figure(cv.nested, 4)}."
        )
    adaptation = result.summary.adaptation
    if adaptation:
        sentence = f"Adaptation took {counted(adaptation.rounds, 'round')}."
        if adaptation.scores:
            scores = ", ".join(figure(score) for score in adaptation.scores)
            sentence += f" The cross-validated scores before the first round and after each round were {scores}."
        say(sentence)


def _print_split_scores(result: "ReportData") -> None:
    from gramtune.report.wording import on_miss, split_in_words

    summary = result.summary
    for split, intervals in result.scores.items():
        adjusted = ". They are bias-adjusted, except the plain-* metrics" if result.setup.bias_adjusted else ""
        say(f"\nScores with 95% intervals on {split_in_words(split)}{adjusted}")
        print_scores(intervals, [*_USUAL_METRICS, result.metric])
    if summary.scores:
        print_classes_scored(result.setup.positive_labels, result.setup.metric_labels)
    if summary.require:
        where = "the test rows" if result.analysis.on_test else f"the {result.setup.held_out} predictions"
        print_outcomes(result.outcomes, where, on_miss(result))
        if len(result.outcomes_without_require) == 1:
            say(f"Without the requirement, {result.outcomes_without_require[0].cost}.")


def _print_side_by_side(results: Sequence["ReportData"]) -> None:
    from gramtune.report.wording import trial_score
    from gramtune.study.reporting import side_by_side

    comparisons = side_by_side(results)
    rows = []
    for result, target, test, reference, difference in comparisons:
        tuning_score = figure(result.summary.cv.of(target).best, 4)
        gain = f"{interval(difference, '+')} from {reference.name}" if reference else "-"
        rows.append((result.name, target, result.metric, tuning_score, interval(test), gain))
    tuning_title = f"{trial_score(comparisons[0].result.setup)} (optimistic)"
    say("\nThe results side by side")
    print_table(["result", "target", "metric", tuning_title, "test", "difference"], rows)


def _print_baselines(results: Sequence["ReportData"]) -> None:
    from gramtune.report.wording import on_pooling, rival_in_words

    rows = []
    for result in results:
        for baseline in [*result.alternatives, *result.summary.baselines]:
            if baseline.kind == "best-member":
                continue
            title = f"{baseline.target}, {baseline.split} {result.metric_title}"
            ours = figure(baseline.result.value)
            theirs = figure(baseline.score.value)
            rows.append(
                (result.name, title, ours, rival_in_words(baseline), theirs, interval(baseline.difference, "+"))
            )
    remark = "" if results[0].analysis.on_test else " (optimistic, since there is no labelled test set)"
    say(f"\nCompared with other models on the same rows{remark}")
    print_table(["result", "metric", "score", "other model", "its score", "difference"], rows)
    pooling = on_pooling(results[0])
    if pooling:
        say(pooling)


def _print_refit(result: "ReportData") -> None:
    refit = result.summary.refit
    if not refit:
        return
    say(f"\nThe refit\n{refit.changes}")
    for previous in refit.scores:
        rows = [
            ("this model, on only the rows that are new to both", interval(previous.result), ""),
            (previous.title, interval(previous.score), interval(previous.difference, "+")),
        ]
        print_table(
            [previous.target, f"{previous.split} {result.metric}", "difference (this model minus previous)"], rows
        )


def _print_advice(results: Sequence["ReportData"], instruct: "Instructor") -> None:
    from gramtune.report.advice import ranked
    from gramtune.report.comparison import headline, which_to_publish

    recommendation = which_to_publish(results)
    if recommendation:
        say(f"\n{recommendation}")
    say("\nWhat next")
    for rank, advice in enumerate(ranked(headline(results)), 1):
        say(f"  {rank}. {advice.action} {advice.evidence}")
        for sentence, lines in instruct(advice.change) if advice.change else []:
            say(f"     {sentence}")
            for line in lines:
                say(f"       {line}")
