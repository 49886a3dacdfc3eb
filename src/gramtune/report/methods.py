"""A paragraph for the methods section of a paper."""

from collections.abc import Iterator, Sequence

from gramtune.console import duration
from gramtune.metrics.bootstrap import RESAMPLES
from gramtune.report.data import ReportData, Search

_SAMPLERS = {"random": "random search", "qmc": "quasi-random (Sobol) search", "tpe": "TPE (Bergstra et al. 2011)"}
_OTHER_ORIGINS = {
    "enqueued": "Trials among them with parameters that we chose",
    "copied": "Further trials taken over from an earlier search of another space",
    "objective": "Further trials from a separate Optuna search",
}


def methods(result: ReportData) -> str:
    return " ".join(_sentences(result))


def _sentences(result: ReportData) -> Iterator[str]:
    summary, setup, analysis = result.summary, result.setup, result.analysis
    for variant in dict.fromkeys(search.variant for search in result.searches):
        searches = [search for search in result.searches if search.variant == variant]
        finished = min(len(search.trials) - search.added for search in searches)
        space = "; ".join(f"{name} {dimension}" for name, dimension in searches[0].space.items())
        yield (
            f"We tuned gramtune's {variant} model on {setup.documents:,} {'synthetic ' * summary.synthetic}documents "
            f"by {_samplers(searches)}, with {finished:,} finished trial{'s' * (finished != 1)}"
            f"{f' for each of {len(searches)} targets' * (len(searches) > 1)} (seed {setup.seed}) "
            f"over this space: {space}."
        )
        in_all = ", over all targets" * (len(searches) > 1)
        if any(search.raced for search in searches):
            yield "The trials were raced, by a Gaussian process that predicted their scores on the remaining folds."
        for origin, phrase in _OTHER_ORIGINS.items():
            if count := sum(search.origins.get(origin, 0) for search in searches):
                yield f"{phrase}{in_all}: {count:,}."
        if pruned := sum(search.pruned for search in searches):
            yield f"Further trials that were pruned as unpromising before their last fold{in_all}: {pruned:,}."
    metrics = " or ".join(dict.fromkeys(search.metric for search in result.searches))
    yield (
        f"A trial's score was its mean {'bias-adjusted ' * setup.bias_adjusted}{metrics} in {setup.folds}-fold "
        f"cross-validation, on folds {setup.folding}."
    )
    yield _final_model(result)
    if "test-unadapted" in summary.scores:
        yield "Each member was then refitted with the unlabelled test texts that it classified confidently."
    if summary.cv.nested is not None:
        model = "blend" if result.is_blend else "ensemble"
        apart = ", apart from the trials taken from elsewhere" * any(search.added for search in result.searches)
        yield f"The nested estimate repeats the whole search and {model} inside each fold{apart}."
    if "test" in summary.scores:
        unit = "groups" if analysis.groups < analysis.documents else "documents"
        apart = ", stratified by whether the filter selected them" * setup.bias_adjusted
        yield f"Intervals are 95% percentile intervals of {RESAMPLES:,} bootstrap resamples of the test {unit}{apart}."
    versions = ", ".join(f"{name} {number}" for name, number in summary.versions.items())
    yield f"The search took {duration(summary.search_seconds)} of worker time. Software: {versions}."


def _samplers(searches: Sequence[Search]) -> str:
    origins = dict.fromkeys(origin for search in searches for origin in search.origins if origin not in _OTHER_ORIGINS)
    return " and ".join(_SAMPLERS.get(origin, f"Optuna's {origin}") for origin in origins) or "a list of settings"


def _final_model(result: ReportData) -> str:
    if result.is_blend:
        loss = "squared error" if result.setup.numeric else "log loss"
        calibration = "a straight line" if result.setup.numeric else "logistic regression"
        rule = f" and given a decision rule for {result.metric}" * result.setup.has_decision_rule
        return (
            f"The final model is a weighted sum of {len(result.summary.members)} of those trials, refitted on all of "
            f"the documents. Its weights were chosen by greedy ensemble selection (Caruana et al. 2004) for the least "
            f"out-of-fold {loss}. It was calibrated by {calibration}{rule} on the same out-of-fold outputs."
        )
    if (members := len(result.summary.members) // len(result.searches)) == 1:
        return "The final model is the best trial, refitted on all of those documents."
    combination = "majority vote" if result.setup.combiner == "vote" else "mean"
    return f"The final model is the {combination} of the {members} best trials, refitted on all of those documents."
