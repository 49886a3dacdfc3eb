"""A paragraph for the methods section of a paper."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gramtune.console import counted, duration, listed
from gramtune.metrics.bootstrap import RESAMPLES
from gramtune.metrics.registry import AVERAGED_METRICS
from gramtune.report.data import ReportData
from gramtune.report.setup import Setup
from gramtune.search.record import SearchRecord
from gramtune.studyfile.space import Choice, Dimension, fixed, searched, show
from gramtune.tasks.promises import RISKS
from gramtune.variants.registry import BUILT_IN

_SAMPLERS = {
    "random": "random search",
    "qmc": "quasi-random (Sobol) search",
    "tpe": "TPE (Bergstra et al. 2011)",
    "portfolio": "a fixed portfolio of settings",
}
_SPLITS = {"train": "training", "dev": "dev", "test": "test"}
_OTHER_ORIGINS = {
    "enqueued": "We chose the settings of {} ourselves.",
    "copied": "We also took over {} from an earlier search of another space.",
    "objective": "We also took over {} from a separate Optuna search.",
}
_METRICS = {"spearman": "Spearman correlation", "pearson": "Pearson correlation", "qwk": "quadratic weighted kappa"}
_METRICS |= {"r2": "R²"} | {name: name.upper().replace("-", " ") for name in ("rmse", "mae", "mcc", "f2", "roc-auc")}
_NGRAMS = {"char_ngrams": "character n-grams", "word_ngrams": "word n-grams"}
_NUMBERS = {
    "C": "a regularisation parameter C of",
    "alpha": "an L2 penalty of",
    "nb_power": "naive Bayes weights to a power of",
    "smoothing": "additive smoothing of",
    "transfer_scale": "the first target's scores scaled by",
    "max_df": "a maximum document frequency of",
    "trees": "a number of trees of",
}
# The phrase around a parameter's values, and those values that a reader could not guess.
_CHOICES: dict[str, tuple[str, dict[object, str]]] = {
    "lowercase": ("lower-casing of {}", {"all": "all text", "words": "words only", "none": "nothing"}),
    "tokens": ("words split at {}", {"whitespace": "white space", "punctuation": "white space and punctuation"}),
    "sublinear_tf": ("{} term frequencies", {True: "logarithmic", False: "raw"}),
    "idf": ("{} weighting", {True: "tf-idf", False: "term frequency"}),
    "class_weight": ("{} class weights", {"none": "equal"}),
    "norm": ("{} normalisation", {"l1": "L1", "l2": "L2", "none": "no"}),
    "penalty": ("an {} penalty", {"l1": "L1", "l2": "L2"}),
    "max_features": ("the {} of the number of features at each split", {"sqrt": "root", "log2": "logarithm"}),
    "layers": ("{} of the encoder", {"all": "all layers", "inner": "the inner layers", "last": "the last layer"}),
}


def methods(result: ReportData) -> str:
    return " ".join(_sentences(result))


def _sentences(result: ReportData) -> Iterator[str]:
    summary = result.summary
    setup = result.setup
    analysis = result.analysis
    yield from _task(setup)
    yield from _data(result)
    for variant in dict.fromkeys(search.variant for search in result.searches):
        yield from _search([search for search in result.searches if search.variant == variant], result.searches[0])
    yield _scoring(result)
    yield _final_model(result)
    for metric, level in setup.require.items():
        yield (
            f"The decision thresholds were set for a {metric} of at least {level:g}, by its one-sided "
            f"{1 - RISKS[metric]:.0%} Clopper-Pearson bound at the effective sample size, on {setup.held_out} outputs "
            "that the weights and the calibration had not been fitted on."
        )
    if setup.adapted:
        yield "Each member was then refitted with the unlabelled texts that it classified confidently."
    if summary.adaptation:
        chosen = ", a number that was chosen inside the folds" if summary.adaptation.scores else ""
        yield (
            f"It was then self-trained on the unlabelled texts for {counted(summary.adaptation.rounds, 'round')}"
            f"{chosen}. Each round added a further fifth of each class's texts, the most confident first."
        )
    if setup.refitted:
        yield "The search ran on an earlier version of the rows; the final model's scores are of the present ones."
    if summary.cv.nested is not None:
        model = "blend" if result.is_blend else "ensemble"
        apart = ", apart from trials taken from elsewhere" if any(one.added for one in result.searches) else ""
        yield f"The nested estimate repeats the whole search and {model} inside each fold{apart}."
    if "test" in summary.scores:
        unit = counted(analysis.groups, "test group" if analysis.groups < analysis.documents else "test document")
        apart = ", stratified by whether the filter selected them" if setup.bias_adjusted else ""
        yield f"Intervals are 95% percentile intervals of {RESAMPLES:,} bootstrap resamples of the {unit}{apart}."
    versions = listed([f"{name} {number}" for name, number in summary.versions.items()])
    seconds = duration(summary.search_seconds) if summary.search_seconds >= 1 else "under a second"
    yield f"The search took {seconds} of worker time, with the random seed {setup.seed}. We used {versions}."


def _task(setup: Setup) -> Iterator[str]:
    yield from setup.description
    if setup.document_column:
        yield f"Rows with the same {setup.document_column} formed one document."
    if setup.collapses_whitespace:
        yield "Runs of white space were collapsed."
    if setup.stop_words:
        count, source = setup.stop_words
        which = "scikit-learn's English list" if source == "english" else Path(source).name
        yield f"The word models left out {f'{count:,} stop words ({which})' if count else 'no stop words'}."


def _data(result: ReportData) -> Iterator[str]:
    setup = result.setup
    synthetic = "synthetic " if result.summary.synthetic else ""
    sizes = [f"{size:,} {synthetic}{_SPLITS[split]}" for split, size in setup.sizes.items()]
    unlabelled = ", the last unlabelled" if "test" in setup.sizes and not result.analysis.on_test else ""
    yield f"There were {listed(sizes)} documents{unlabelled}."
    if setup.holdout:
        purpose = "as the test set" if setup.test_is_holdout else "of the search, though not of the final model"
        yield f"Beforehand, {100 * setup.holdout:g}% of the training data had been held out {purpose}."
        yield f"That share was {f'the latest by {setup.date_column}' if setup.date_column else _drawn(setup)}."
    if "dev" in setup.sizes and not setup.on_dev:
        yield "The dev documents were tuned on together with the training ones."


def _search(searches: Sequence[SearchRecord], first: SearchRecord) -> Iterator[str]:
    """What it shares with the `first` search is not said again."""
    variant = searches[0].variant
    space = searches[0].space
    finished = sorted(len(search.trials) - search.added for search in searches)
    trials = counted(finished[-1], "finished trial")
    trials = f"{finished[0]:,} to {trials}" if finished[0] < finished[-1] else trials
    trials += f" for each of {len(searches)} targets" if len(searches) > 1 else ""
    family = BUILT_IN[variant].description if variant in BUILT_IN else None
    model = f"{family}, as gramtune's {variant} model," if family else f"our own {variant} model"
    yield (
        f"We tuned {model} by {_samplers(searches)}, with {trials}."
        if searched(space)
        else f"We ran {model} with no parameter searched."
    )
    is_alike = variant != first.variant and first.space.keys() <= space.keys()
    for start, names in (("The search covered", searched(space)), ("All trials used", fixed(space))):
        own = [
            _parameter(name, space[name]) for name in names if not (is_alike and first.space.get(name) == space[name])
        ]
        if own:
            yield f"{start} {'; '.join([*own[:-1], 'and ' + own[-1]]) if own[2:] else ', and '.join(own)}."
    if is_alike:
        yield f"Its other settings were as for {first.variant}."
    if any(search.raced for search in searches):
        yield "The trials were raced, by a Gaussian process that predicted their scores on the remaining folds."
    for origin, sentence in _OTHER_ORIGINS.items():
        if count := sum(search.origins.get(origin, 0) for search in searches):
            yield sentence.format(counted(count, "trial"))
    if pruned := sum(search.pruned for search in searches):
        yield f"We pruned {counted(pruned, 'further trial')} as unpromising before the last fold."


def _parameter(name: str, dimension: Dimension) -> str:
    """An n-gram parameter is the highest of the orders that are used."""
    phrase, words = _CHOICES.get(name, (_NUMBERS.get(name, f"{name} set to") + " {}", {}))
    if isinstance(dimension, Choice):
        values = " or ".join(words.get(value) or show(value) for value in dimension.values)
    else:
        scale = (
            " on a logarithmic scale" if dimension.log else f" in steps of {dimension.step:g}" if dimension.step else ""
        )
        values = f"{dimension.low:g} to {dimension.high:g}{scale}"
    if name in _NGRAMS:
        return f"no {_NGRAMS[name]}" if values == "0" else f"{_NGRAMS[name]} up to a length of {values}"
    return phrase.format(values)


def _samplers(searches: Sequence[SearchRecord]) -> str:
    origins = dict.fromkeys(origin for search in searches for origin in search.origins if origin not in _OTHER_ORIGINS)
    return " and ".join(_SAMPLERS.get(origin, f"Optuna's {origin}") for origin in origins) or "a list of settings"


def _metric(name: str) -> str:
    return _METRICS.get(name, name.replace("f1", "F1"))


def _scoring(result: ReportData) -> str:
    setup = result.setup
    metric = " or ".join(dict.fromkeys(_metric(one.metric) for one in result.searches))
    metric = f"bias-adjusted {metric}" if setup.bias_adjusted else metric
    if setup.metric_labels and result.metric in AVERAGED_METRICS:
        metric += f" over the classes {listed(setup.metric_labels)}"
    if setup.on_dev:
        return f"Each trial was fitted on the training documents, and scored by its {metric} on the dev documents."
    folds = f"given by the column {setup.fold_column}" if setup.fold_column else _drawn(setup)
    if setup.date_column:
        folds = f"that divide the later half of the rows by {setup.date_column}, each with a model of earlier rows"
    return f"A trial's score was its mean {metric} in {setup.folds}-fold cross-validation, on folds {folds}."


def _drawn(setup: Setup) -> str:
    how = "stratified by class" if setup.stratified else "drawn at random"
    how += " and by the filter's choice" if setup.stratified and setup.bias_adjusted else ""
    groups = " or ".join(setup.group_columns)
    return f"{how}, keeping rows with the same {groups} together" if groups else how


def _final_model(result: ReportData) -> str:
    setup = result.setup
    members = result.summary.members
    rows = "training and dev" if "dev" in setup.sizes and setup.refits_on_dev else "training"
    refitted = f"refitted on the {rows} documents"
    if result.is_blend:
        loss = "squared error" if setup.numeric else "log loss"
        calibration = "a straight line" if setup.numeric else "logistic regression"
        is_tuned = setup.has_decision_rule and not setup.require
        rule = f" and given a decision rule for {_metric(result.metric)}" if is_tuned else ""
        model = f"a weighted sum of {len(members)}" if len(members) > 1 else "one"
        if setup.ngrams:
            refitted += f", the linear ones on {setup.ngrams:,} shared n-grams that each occur in {setup.min_texts} texts or more"
        chosen = "Its weights were" if len(members) > 1 else "It was"
        how = f"chosen by greedy ensemble selection (Caruana et al. 2004) for the least {setup.held_out} {loss}"
        if result.summary.adaptation and result.summary.adaptation.even_weights:
            how = "set so that each variant's calibrated scores count alike"
        return (
            f"The final model is {model} of those trials, {refitted}. {chosen} {how}. It was "
            f"calibrated by {calibration}{rule} on the same {setup.held_out} outputs."
        )
    size = max(len(result.member_slots(search)) for search in result.searches)
    several = len(result.searches) > 1
    combination = "majority vote" if setup.combiner == "vote" else "mean"
    model = "the best trial" if size == 1 else f"the {combination} of the {size} best trials"
    ending = f" Its thresholds were tuned on {setup.held_out} outputs." if setup.multilabel else ""
    if several and setup.numeric and len(setup.report_targets) == 1:
        ending += " The targets' predictions are added up."
    ending += " Predictions are rounded to whole numbers." if setup.numeric and setup.has_decision_rule else ""
    return f"{'For each target, the' if several else 'The'} final model is {model}, {refitted}.{ending}"
