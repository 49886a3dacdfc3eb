"""The methods section of a paper, in a few paragraphs."""

from collections.abc import Iterator
from pathlib import Path

from gramtune.console import counted, duration, figure, listed
from gramtune.metrics.bootstrap import RESAMPLES
from gramtune.metrics.registry import AVERAGED_METRICS
from gramtune.report.data import ReportData
from gramtune.report.methods_models import features, members, variant_search
from gramtune.report.setup import Setup
from gramtune.report.wording import metric_in_a_paper
from gramtune.tasks.promises import RISKS

_SPLITS = {"train": "training", "dev": "dev", "test": "test"}


def methods(result: ReportData) -> str:
    """The paragraphs are on the data, the features, the search, the final model and the evaluation."""
    final_model = _final_blend(result) if result.is_blend else _final_ensemble(result)
    paragraphs = [
        [*result.setup.description, *_data(result)],
        [*_preparation(result.setup), *features(result)],
        [*_searches(result), *_scoring(result)],
        [*final_model, *_later_steps(result)],
        [*_estimates(result), _software(result)],
    ]
    return "\n\n".join(" ".join(sentences) for sentences in paragraphs if sentences)


def _data(result: ReportData) -> Iterator[str]:
    setup = result.setup
    units = f"{setup.unit}s"
    if setup.document_column:
        yield f"The texts of all rows with the same {setup.document_column} were joined by line breaks into a document."
    synthetic = "synthetic " if result.summary.synthetic else ""
    sizes = [f"{size:,} {synthetic}{_SPLITS[split]}" for split, size in setup.sizes.items()]
    yield f"There were {listed(sizes)} {units}."
    if "test" in setup.sizes and not result.analysis.on_test:
        yield f"The test {units} had no labels."
    if setup.holdout:
        share = f"{100 * setup.holdout:g}% of the data"
        if setup.date_column:
            share = f"the latest {share} by the column “{setup.date_column}”"
        else:
            share += f", {_drawn(setup)}"
        if setup.test_is_holdout:
            yield f"The test {units} were held out beforehand: they are {share}."
        else:
            yield f"The search left out {share}. The final model was also trained on those {units}."
    if setup.picked:
        yield (
            f"An earlier model had picked {setup.picked:,} of the training {units} for labelling. They are no random "
            "sample, so they were only trained on, and never used to score a model, calibrate it or set a threshold."
        )
    if setup.weight_column:
        yield f"In training and in scoring, the {units} were weighted by the column “{setup.weight_column}”."
    if "dev" in setup.sizes and not setup.on_dev:
        yield f"For the cross-validation, the dev {units} were added to the training {units}."


def _preparation(setup: Setup) -> Iterator[str]:
    if setup.normalizes:
        yield (
            "Texts were normalised to Unicode NFKC, and invisible characters were removed. Links, e-mail addresses, "
            "user handles and long numbers were replaced by placeholders."
        )
    if setup.collapses_whitespace:
        yield "Each run of white space was collapsed to one space."
    elif not setup.normalizes:
        yield "The texts were not normalised, and their white space was left as it was."
    if setup.stop_words:
        count, source = setup.stop_words
        list_name = "scikit-learn's English list" if source == "english" else Path(source).name
        stop_words = f"{count:,} stop words ({list_name})" if count else "no stop words"
        yield f"The word models left out {stop_words}."


def _searches(result: ReportData) -> Iterator[str]:
    for variant in dict.fromkeys(search.variant for search in result.searches):
        of_variant = [search for search in result.searches if search.variant == variant]
        yield from variant_search(of_variant, result.searches[0])


def _scoring(result: ReportData) -> Iterator[str]:
    setup = result.setup
    units = f"{setup.unit}s"
    metric = " or ".join(dict.fromkeys(metric_in_a_paper(search.metric) for search in result.searches))
    if setup.bias_adjusted:
        metric = f"bias-adjusted {metric}"
    if setup.metric_labels and result.metric in AVERAGED_METRICS:
        metric += f" over the classes {listed(setup.metric_labels)}"
    if setup.on_dev:
        yield f"Each trial was trained on the training {units}, and scored by its {metric} on the dev {units}."
        return
    if setup.date_column:
        yield (
            f"The later half of the training {units} was divided by date into {setup.folds} periods, which served as "
            f"folds. A trial's score was its mean {metric} over them, with models trained on the earlier {units}."
        )
        return

    how = f"given by the column “{setup.fold_column}”" if setup.fold_column else _drawn(setup)
    all_folds = setup.folds + setup.skipped_folds
    if result.folds_of_a_trial < all_folds:
        yield (
            f"The training {units} were divided into {all_folds} folds, {how}. Because there were so many {units}, "
            f"a trial was scored by its {metric} on only {result.folds_of_a_trial} of the folds, with a model that "
            "was trained on all other folds."
        )
    else:
        yield f"A trial's score was its mean {metric} in {all_folds}-fold cross-validation, on folds {how}."
    if setup.skipped_folds or result.folds_of_a_trial < all_folds:
        yield f"The out-of-fold predictions below are of {setup.folds} of the {all_folds} folds."


def _drawn(setup: Setup) -> str:
    """How the folds and the holdout were drawn."""
    how = "stratified by class" if setup.stratified else "drawn at random"
    if setup.stratified and setup.bias_adjusted:
        how += " and by the filter's choice"
    if setup.group_columns:
        how += f", keeping rows with {_shared_in_a_group(setup)} together"
    return how


def _shared_in_a_group(setup: Setup) -> str:
    """The setup lists "text" among the columns if copies of a text were kept together."""
    columns = setup.group_columns or ["text"]
    return " or ".join("nearly the same text" if column == "text" else f"the same {column}" for column in columns)


def _trained_on(setup: Setup) -> str:
    splits = "training and dev" if "dev" in setup.sizes and setup.refits_on_dev else "training"
    return f"trained on all {splits} {setup.unit}s"


def _final_blend(result: ReportData) -> Iterator[str]:
    setup = result.setup
    count = len(result.summary.members)
    predictions = f"the {setup.held_out} predictions"
    loss = "squared error" if setup.numeric else "log loss"
    if count == 1:
        yield (
            f"The final model is that of one trial, {_trained_on(setup)}. Greedy ensemble selection (Caruana et al. "
            f"2004) chose it for the lowest {loss} of {predictions}."
        )
    else:
        yield f"The final model is a weighted sum of the outputs of {count} trials' models, each {_trained_on(setup)}."
        if result.summary.adaptation and result.summary.adaptation.even_weights:
            yield "The weights were set so that each kind of model counts alike after calibration."
        else:
            yield (
                f"Greedy ensemble selection (Caruana et al. 2004) chose the weights for the lowest {loss} of "
                f"{predictions}."
            )
    yield from members(result)

    if setup.numeric:
        yield f"The output was rescaled by a straight line that was fitted to {predictions}."
    else:
        yield f"A logistic regression that was fitted to {predictions} turns the outputs into probabilities."
    if setup.has_decision_rule and not setup.require:
        rule = (
            "cut points between the levels" if setup.numeric else "thresholds that turn the probabilities into labels"
        )
        yield f"The {rule} were tuned for {metric_in_a_paper(result.metric)} on the same predictions."


def _final_ensemble(result: ReportData) -> Iterator[str]:
    setup = result.setup
    size = max(len(result.member_slots(search)) for search in result.searches)
    combination = "majority vote" if setup.combiner == "vote" else "mean"
    model = "that of the best trial," if size == 1 else f"the {combination} of the {size} best trials' models, each"
    has_several_searches = len(result.searches) > 1
    opening = "For each target, the" if has_several_searches else "The"

    yield f"{opening} final model is {model} {_trained_on(setup)}."
    yield from members(result)
    if setup.multilabel:
        yield f"Each label's threshold was tuned on the {setup.held_out} predictions."
    if has_several_searches and setup.numeric and len(setup.report_targets) == 1:
        yield "The targets' predictions are added up."
    if setup.numeric and setup.has_decision_rule:
        yield "Predictions are rounded to whole numbers."


def _later_steps(result: ReportData) -> Iterator[str]:
    """What was done to the final model: setting its thresholds, distilling it, adapting it, and refitting it."""
    summary = result.summary
    setup = result.setup
    for metric, level in setup.require.items():
        yield (
            f"The decision threshold was set so that the one-sided {1 - RISKS[metric]:.0%} lower confidence bound "
            f"(Clopper-Pearson) of the {metric} was at least {level:g} on the {setup.held_out} predictions."
        )
        if setup.date_column and not setup.on_dev:
            yield f"The {metric} also had to reach {level:g} in each of those predictions' periods."
        yield (
            "To keep that bound honest, the predictions were divided into parts, and the weights and calibration for "
            "each part were fitted to the other parts."
        )
    if setup.distilled_on:
        yield (
            "This model was distilled (Buciluă et al. 2006), so it never runs the encoder. Its teacher was a weighted "
            "sum that was chosen in the same way, but from all trials, including those on the encoder's embeddings. "
            "The teacher labelled "
            f"{counted(setup.distilled_on, 'unlabelled text')}, which were added to the training texts. For the "
            f"{setup.held_out} predictions, the whole procedure was repeated without the {setup.unit}s to be predicted."
        )
    if setup.adapted:
        yield (
            "Each model then labelled the unlabelled texts, and was trained again together with those that it "
            "classified confidently."
        )
    if summary.adaptation:
        chosen = ", a number that was chosen inside the folds" if summary.adaptation.scores else ""
        yield (
            f"The model was then self-trained on the unlabelled texts for {counted(summary.adaptation.rounds, 'round')}"
            f"{chosen}. Each round added a further fifth of each class's texts, the most confident first."
        )
    if setup.refitted:
        yield "The search ran on an earlier version of the data than the final model's training and evaluation."


def _estimates(result: ReportData) -> Iterator[str]:
    summary = result.summary
    setup = result.setup
    analysis = result.analysis
    if summary.cv.nested is not None:
        has_added_trials = any(search.added for search in result.searches)
        apart = ", apart from trials taken from elsewhere" if has_added_trials else ""
        yield f"For nested cross-validation, the search and the choice of model were repeated inside each fold{apart}."
    if "test" not in summary.scores:
        return

    metric = metric_in_a_paper(result.metric_title)
    for target in setup.report_targets:
        score = result.score("test", target)
        assert score
        value, low, high = score.texts()
        for_target = f" for {target}" if len(setup.report_targets) > 1 else ""
        yield f"On the test set, the final model's {metric}{for_target} was {value} (95% interval {low} to {high})."
        for baseline in summary.baselines:
            if (baseline.kind, baseline.target) == ("best-member", target):
                yield f"The best model alone reached {figure(baseline.score.value)}."
    units = counted(analysis.groups, "test group" if analysis.groups < analysis.documents else f"test {setup.unit}")
    strata = ", stratified by whether the filter selected them" if setup.bias_adjusted else ""
    yield f"Intervals are percentile intervals of {RESAMPLES:,} bootstrap resamples of the {units}{strata}."
    if analysis.groups < analysis.documents:
        yield f"A group consists of the {setup.unit}s that have {_shared_in_a_group(setup)}."
    if not setup.numeric:
        yield (
            "A mean over classes with few test rows each is biased. Where that bias was clear, the interval was "
            "extended to include the bias-corrected interval."
        )
    for metric in setup.require:
        yield f"The required {metric} has a Clopper-Pearson interval."


def _software(result: ReportData) -> str:
    summary = result.summary
    versions = listed([f"{name} {number}" for name, number in summary.versions.items()])
    seconds = duration(summary.search_seconds) if summary.search_seconds >= 1 else "under a second"
    return f"The search took {seconds} of computing time, with the random seed {result.setup.seed}. We used {versions}."
