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
_METRICS = {
    "spearman": "Spearman correlation",
    "pearson": "Pearson correlation",
    "qwk": "quadratic weighted kappa",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "mcc": "MCC",
    "f2": "F2",
    "roc-auc": "ROC AUC",
}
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
# The phrase around a parameter's values, and words for the values that a reader could not guess.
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
    yield from _task(result.setup)
    yield from _data(result)
    for variant in dict.fromkeys(search.variant for search in result.searches):
        yield from _search([search for search in result.searches if search.variant == variant], result.searches[0])
    yield _scoring(result)
    yield _final_blend(result) if result.is_blend else _final_ensemble(result)
    yield from _later_steps(result)
    yield from _estimates(result)
    yield _software(result)


def _later_steps(result: ReportData) -> Iterator[str]:
    """What was done to the final model: setting its thresholds, adapting it, and refitting it."""
    summary = result.summary
    setup = result.setup
    for metric, level in setup.require.items():
        yield (
            f"The decision thresholds were set for a {metric} of at least {level:g}, by its one-sided "
            f"{1 - RISKS[metric]:.0%} Clopper-Pearson bound at the effective sample size, on {setup.held_out} outputs "
            "that the weights and the calibration had not been fitted on."
        )
    if setup.distilled_on:
        yield (
            "The model was distilled (Buciluă et al. 2006), and does not use the embeddings itself. A teacher, the "
            f"blend of all variants, labelled {counted(setup.distilled_on, 'further text')}, on which the model was "
            f"also fitted. For the {setup.held_out} outputs, this was repeated without the rows that were predicted."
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


def _estimates(result: ReportData) -> Iterator[str]:
    summary = result.summary
    analysis = result.analysis
    if summary.cv.nested is not None:
        model = "blend" if result.is_blend else "ensemble"
        has_added_trials = any(search.added for search in result.searches)
        apart = ", apart from trials taken from elsewhere" if has_added_trials else ""
        yield f"The nested estimate repeats the whole search and {model} inside each fold{apart}."
    if "test" in summary.scores:
        unit = counted(analysis.groups, "test group" if analysis.groups < analysis.documents else "test document")
        strata = ", stratified by whether the filter selected them" if result.setup.bias_adjusted else ""
        yield f"Intervals are 95% percentile intervals of {RESAMPLES:,} bootstrap resamples of the {unit}{strata}."


def _software(result: ReportData) -> str:
    summary = result.summary
    versions = listed([f"{name} {number}" for name, number in summary.versions.items()])
    seconds = duration(summary.search_seconds) if summary.search_seconds >= 1 else "under a second"
    return f"The search took {seconds} of worker time, with the random seed {result.setup.seed}. We used {versions}."


def _task(setup: Setup) -> Iterator[str]:
    yield from setup.description
    if setup.document_column:
        yield f"Rows with the same {setup.document_column} formed one document."
    if setup.normalizes:
        yield (
            "Texts were normalised to NFKC without invisible characters, and n-grams were taken with placeholders for "
            "links, e-mail addresses, handles and long numbers."
        )
    if setup.collapses_whitespace:
        yield "Runs of white space were collapsed."
    if setup.stop_words:
        count, source = setup.stop_words
        list_name = "scikit-learn's English list" if source == "english" else Path(source).name
        stop_words = f"{count:,} stop words ({list_name})" if count else "no stop words"
        yield f"The word models left out {stop_words}."


def _data(result: ReportData) -> Iterator[str]:
    setup = result.setup
    synthetic = "synthetic " if result.summary.synthetic else ""
    sizes = [f"{size:,} {synthetic}{_SPLITS[split]}" for split, size in setup.sizes.items()]
    unlabelled = ", the last unlabelled" if "test" in setup.sizes and not result.analysis.on_test else ""
    yield f"There were {listed(sizes)} documents{unlabelled}."
    if setup.holdout:
        purpose = "as the test set" if setup.test_is_holdout else "of the search, though not of the final model"
        yield f"Beforehand, {100 * setup.holdout:g}% of the training data had been held out {purpose}."
        how = f"the latest by {setup.date_column}" if setup.date_column else _drawn(setup)
        yield f"That share was {how}."
    if setup.picked:
        yield (
            f"A model had picked {setup.picked:,} of the training documents for labelling. They were only trained on: "
            "the test set, the validation scores, the calibration and the thresholds used none of them."
        )
    if "dev" in setup.sizes and not setup.on_dev:
        yield "The dev documents were tuned on together with the training ones."


def _search(searches: Sequence[SearchRecord], first: SearchRecord) -> Iterator[str]:
    """The sentences on one variant's searches. What their space shares with the `first` search is not said again."""
    yield _tuned_model(searches)
    yield from _space(searches[0], first)
    if any(search.raced for search in searches):
        yield "The trials were raced, by a Gaussian process that predicted their scores on the remaining folds."
    for origin, sentence in _OTHER_ORIGINS.items():
        count = sum(search.origins.get(origin, 0) for search in searches)
        if count:
            yield sentence.format(counted(count, "trial"))
    pruned = sum(search.pruned for search in searches)
    if pruned:
        yield f"We pruned {counted(pruned, 'further trial')} as unpromising before the last fold."


def _tuned_model(searches: Sequence[SearchRecord]) -> str:
    variant = searches[0].variant
    family = BUILT_IN[variant].description if variant in BUILT_IN else None
    model = f"{family}, as gramtune's {variant} model," if family else f"our own {variant} model"
    if not searched(searches[0].space):
        return f"We ran {model} with no parameter searched."

    finished = [len(search.trials) - search.added for search in searches]
    trials = counted(max(finished), "finished trial")
    if min(finished) < max(finished):
        trials = f"{min(finished):,} to {trials}"
    if len(searches) > 1:
        trials += f" for each of {len(searches)} targets"
    return f"We tuned {model} by {_samplers(searches)}, with {trials}."


def _space(search: SearchRecord, first: SearchRecord) -> Iterator[str]:
    space = search.space
    extends_first = search.variant != first.variant and first.space.keys() <= space.keys()
    already_said = first.space if extends_first else {}
    for opening, names in (("The search covered", searched(space)), ("All trials used", fixed(space))):
        phrases = [_parameter(name, space[name]) for name in names if already_said.get(name) != space[name]]
        if len(phrases) > 2:
            yield f"{opening} {'; '.join(phrases[:-1])}; and {phrases[-1]}."
        elif phrases:
            yield f"{opening} {', and '.join(phrases)}."
    if extends_first:
        yield f"Its other settings were as for {first.variant}."


def _parameter(name: str, dimension: Dimension) -> str:
    """A parameter and its values, in words."""
    if name in _CHOICES:
        phrase, words = _CHOICES[name]
    else:
        phrase = _NUMBERS.get(name, f"{name} set to") + " {}"
        words = {}

    if isinstance(dimension, Choice):
        values = " or ".join(words.get(value) or show(value) for value in dimension.values)
    else:
        values = f"{dimension.low:g} to {dimension.high:g}"
        if dimension.log:
            values += " on a logarithmic scale"
        elif dimension.step:
            values += f" in steps of {dimension.step:g}"

    if name in _NGRAMS:  # Its value is the highest of the orders that are used.
        return f"no {_NGRAMS[name]}" if values == "0" else f"{_NGRAMS[name]} up to a length of {values}"
    return phrase.format(values)


def _samplers(searches: Sequence[SearchRecord]) -> str:
    origins = dict.fromkeys(origin for search in searches for origin in search.origins)
    samplers = [_SAMPLERS.get(origin, f"Optuna's {origin}") for origin in origins if origin not in _OTHER_ORIGINS]
    return " and ".join(samplers) or "a list of settings"


def _metric(name: str) -> str:
    return _METRICS.get(name, name.replace("f1", "F1"))


def _scoring(result: ReportData) -> str:
    setup = result.setup
    metric = " or ".join(dict.fromkeys(_metric(search.metric) for search in result.searches))
    if setup.bias_adjusted:
        metric = f"bias-adjusted {metric}"
    if setup.metric_labels and result.metric in AVERAGED_METRICS:
        metric += f" over the classes {listed(setup.metric_labels)}"
    if setup.on_dev:
        return f"Each trial was fitted on the training documents, and scored by its {metric} on the dev documents."
    if setup.date_column:
        folds = f"that divide the later half of the rows by {setup.date_column}, each with a model of earlier rows"
    elif setup.fold_column:
        folds = f"given by the column {setup.fold_column}"
    else:
        folds = _drawn(setup)
    if setup.skipped_folds:
        return (
            f"The documents were divided into {setup.folds + setup.skipped_folds} folds, {folds}. As the table is "
            f"large, a trial was scored by its {metric} on {setup.folds} of them, with a model of the other folds."
        )
    return f"A trial's score was its mean {metric} in {setup.folds}-fold cross-validation, on folds {folds}."


def _drawn(setup: Setup) -> str:
    """How the folds and the holdout were drawn."""
    how = "stratified by class" if setup.stratified else "drawn at random"
    if setup.stratified and setup.bias_adjusted:
        how += " and by the filter's choice"
    if setup.group_columns:
        how += f", keeping rows with the same {' or '.join(setup.group_columns)} together"
    return how


def _refitted(setup: Setup) -> str:
    splits = "training and dev" if "dev" in setup.sizes and setup.refits_on_dev else "training"
    return f"refitted on the {splits} documents"


def _final_blend(result: ReportData) -> str:
    setup = result.setup
    member_count = len(result.summary.members)
    model = f"a weighted sum of {member_count}" if member_count > 1 else "one"
    refitted = _refitted(setup)
    if setup.ngrams:
        refitted += f", the linear ones on {setup.ngrams:,} shared n-grams "
        refitted += f"that each occur in {counted(setup.min_texts, 'text')} or more"

    subject = "Its weights were" if member_count > 1 else "It was"
    if result.summary.adaptation and result.summary.adaptation.even_weights:
        how = "set so that each variant's calibrated scores count alike"
    else:
        loss = "squared error" if setup.numeric else "log loss"
        how = f"chosen by greedy ensemble selection (Caruana et al. 2004) for the least {setup.held_out} {loss}"

    calibration = "a straight line" if setup.numeric else "logistic regression"
    if setup.has_decision_rule and not setup.require:
        calibration += f" and given a decision rule for {_metric(result.metric)}"
    return (
        f"The final model is {model} of those trials, {refitted}. {subject} {how}. "
        f"It was calibrated by {calibration} on the same {setup.held_out} outputs."
    )


def _final_ensemble(result: ReportData) -> str:
    setup = result.setup
    size = max(len(result.member_slots(search)) for search in result.searches)
    combination = "majority vote" if setup.combiner == "vote" else "mean"
    model = "the best trial" if size == 1 else f"the {combination} of the {size} best trials"
    has_several_searches = len(result.searches) > 1
    opening = "For each target, the" if has_several_searches else "The"

    sentences = [f"{opening} final model is {model}, {_refitted(setup)}."]
    if setup.multilabel:
        sentences.append(f"Its thresholds were tuned on {setup.held_out} outputs.")
    if has_several_searches and setup.numeric and len(setup.report_targets) == 1:
        sentences.append("The targets' predictions are added up.")
    if setup.numeric and setup.has_decision_rule:
        sentences.append("Predictions are rounded to whole numbers.")
    return " ".join(sentences)
