"""The report's explanations of its terms, which the page and the terminal share."""

from gramtune.console import counted, figure, listed
from gramtune.evaluation.scores import BaselineScore
from gramtune.metrics.bootstrap import Interval
from gramtune.report.data import ReportData
from gramtune.report.setup import Setup

METRIC_MEANINGS = {
    "accuracy": "the share of the texts that get the right class",
    "average-precision": "the area under the precision-recall curve, from 0 to 1",
    "balanced-accuracy": "the mean of the classes' recalls, from 0 to 1",
    "f1": "the harmonic mean of the positive class's precision and recall, from 0 to 1",
    "f2": "a mean of the positive class's precision and recall in which recall counts more, from 0 to 1",
    "log-loss": "the mean negative logarithm of the probability that the model gives the right class",
    "macro-f1": "the mean of the classes' F1 scores, from 0 to 1, so a rare class counts as much as a common one",
    "macro-pr-f1": "the harmonic mean of the classes' mean precision and their mean recall, from 0 to 1",
    "mae": "the mean absolute error, in the units of the target",
    "mcc": "Matthews' correlation of the predicted and the gold classes, where 0 is chance and 1 is perfect",
    "micro-f1": "the F1 score over all labels together, from 0 to 1",
    "pearson": "the correlation of the predicted and the gold values, where 0 is chance and 1 is perfect",
    "precision": "the share of the texts predicted as positive that really are positive",
    "qwk": "the quadratic weighted kappa, where 0 is chance and 1 is perfect; a far miss costs more than a near one",
    "r2": "the share of the target's variance that the model explains",
    "recall": "the share of the positive texts that the model finds",
    "rmse": "the root of the mean squared error, in the units of the target",
    "roc-auc": "the area under the ROC curve, where 0.5 is chance and 1 is perfect",
    "samples-f1": "the mean F1 score of each text's set of labels, from 0 to 1",
    "spearman": "the correlation of the predicted and the gold ranking, where 0 is chance and 1 is perfect",
    "weighted-f1": "the mean of the classes' F1 scores, weighted by their sizes, from 0 to 1",
}
VERDICTS = {"holds": "is met", "unclear": "is missed", "fails": "is clearly missed"}
FEW_TEST_ROWS = 200
_METRICS_IN_A_PAPER = {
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
_SPLITS = {
    "test": "the test rows",
    "test-unseen": "the test rows that share no text or group with the training rows",
    "test-unadapted": "the test rows, before the model adapted to the unlabelled texts",
    "test-teacher": "the test rows, by the teacher that the model was distilled from",
    "dev": "the dev rows, by a model of the training rows alone (optimistic, since dev helped to choose the model)",
    "dev-unadapted": "the dev rows, before the model adapted to the unlabelled texts (optimistic)",
    "dev-teacher": "the dev rows, by the teacher that the model was distilled from (optimistic)",
}


def metric_in_a_paper(name: str) -> str:
    return _METRICS_IN_A_PAPER.get(name, name.replace("f1", "F1"))


def split_in_words(split: str) -> str:
    """Which rows a key of the summary's `scores` stands for, as it follows "Scores on"."""
    return _SPLITS.get(split, f"the {split} rows")


def trial_score(setup: Setup) -> str:
    """What a trial's score is called, as it precedes the name of the metric."""
    return "dev" if setup.on_dev else "cross-validated"


def rival_in_words(rival: BaselineScore) -> str:
    """The name of a model that the result is compared with."""
    if rival.kind == "constant":
        return f"a constant prediction ({rival.title})"
    if rival.kind == "best-member":
        return "its best trial alone"
    if rival.kind == "untuned":
        return f"the untuned baseline ({rival.title.removeprefix('untuned ')})"
    return rival.title


def model_in_words(result: ReportData) -> str:
    """What a trial is, and how the final model is made of trials."""
    trials = counted(sum(len(search.trials) for search in result.searches), "trial")
    count = len(result.summary.members)
    search = f"gramtune ran {trials}. A trial is one kind of model with one setting of its hyperparameters."
    if result.is_blend and count > 1:
        model = f"This model is a blend: the weighted sum of {count} trials' models, saved as one model."
    elif result.is_blend:
        model = "This model is a blend (a weighted sum of trials' models) in which one trial got all the weight."
    elif count > len(result.searches):
        combination = "a majority vote" if result.setup.combiner == "vote" else "averaging"
        model = f"This model combines the models of the {count} best trials by {combination}."
    else:
        model = "This model is that of the best trial" + (" for each target." if count > 1 else ".")
    if result.setup.distilled_on:
        model += (
            f" It also learnt from {result.setup.distilled_on:,} of your unlabelled texts, which a teacher labelled "
            "for it (distillation). The teacher is a slower model that needs a pretrained transformer (the encoder). "
            "This model does not."
        )
    return f"{search} {model}"


def validation_in_words(result: ReportData) -> str:
    """How the model was chosen, the score that it has there, and why that score is not the one to report."""
    setup = result.setup
    units = f"{setup.unit}s"
    all_folds = setup.folds + setup.skipped_folds
    if setup.on_dev:
        sentences = [f"The model was chosen by its predictions of the dev {units}."]
    elif setup.date_column:
        sentences = [
            f"The model was chosen by cross-validation: the later half of the training {units} was divided into "
            f"{all_folds} periods, and each period was predicted by a model that was trained on the {units} before it. "
            "These are called the out-of-fold predictions."
        ]
    else:
        sentences = [
            f"The model was chosen by cross-validation: the training {units} were divided into {all_folds} folds, and "
            "each fold was predicted by a model that was trained on the other folds. These are called the out-of-fold "
            "predictions."
        ]
    if setup.skipped_folds:
        sentences.append(on_skipped_folds(setup))
    if setup.picked:
        sentences.append(
            f"The {counted(setup.picked, setup.unit)} that `gramtune suggest` picked are no random sample, so they "
            "were only trained on, and count in no score."
        )
    owner = "this model's" if result.is_blend else "the best trial's"
    parts = [] if setup.folds == 1 else ["the periods" if setup.date_column else "the folds"]
    if result.summary.cv.targets:
        parts.append("the targets")
    mean = f", averaged over {' and '.join(parts)}," if parts else ""
    sentences.append(f"On those predictions, {owner} {result.metric_title}{mean} is {figure(result.summary.cv.best)}.")
    sentences.append(on_optimism(result))
    return " ".join(sentences)


def on_skipped_folds(setup: Setup) -> str:
    all_folds = setup.folds + setup.skipped_folds
    return (
        f"Because your table is large, only {setup.folds} of the {all_folds} folds "
        f"{'was' if setup.folds == 1 else 'were'} predicted, so every out-of-fold figure covers only about "
        f"{setup.folds / all_folds:.0%} of the training {setup.unit}s."
    )


def on_optimism(result: ReportData) -> str:
    """How to read the score by which the model was chosen. It follows a sentence that gives that score."""
    setup = result.setup
    units = f"{setup.unit}s"
    gains = []
    for target in setup.report_targets:
        test = result.score("test", target)
        if test:
            gains.append(result.sign * (test.value - result.summary.cv.of(target).best))
    if not gains or min(gains) < 0:
        return f"That score tends to be optimistic, because the same {units} were used to choose the model."
    if setup.on_dev:
        return (
            f"A dev score tends to be optimistic, because the dev {units} were used to choose the model. Here the test "
            "score is better all the same."
        )
    return (
        f"The test score is no worse. That is common, because the final model learnt from more {units} than the models "
        "of the folds did, and both scores vary by chance."
    )


def on_pooling(result: ReportData) -> str:
    """Why a comparison shows another out-of-fold score than the model's own. It is empty where only one is shown."""
    setup = result.setup
    if result.analysis.on_test or setup.on_dev or setup.folds == 1:
        return ""
    part = "period" if setup.date_column else "fold"
    return (
        f"Comparisons score the out-of-fold predictions of all {part}s together. The cross-validated score is the mean "
        f"of each {part}'s own score, so the two can differ."
    )


def on_trial_scores(result: ReportData) -> str:
    """Why the scores of a blend's trials cannot be held against the blend's own score."""
    setup = result.setup
    steps = ["calibrated"]
    if setup.has_decision_rule or setup.require:
        steps.append("given its thresholds")
    if setup.distilled_on:
        steps.append("distilled")
    return (
        f"Do not compare the trials' scores with the blend's: only the blend was {listed(steps)}. The blend takes the "
        "trials that work best together, which need not be the best alone."
    )


def on_miss(result: ReportData) -> str:
    """Whether chance explains that the test rows miss the one requirement, though its level is in their interval."""
    if not result.analysis.on_test or [outcome.verdict for outcome in result.outcomes] != ["unclear"]:
        return ""
    (outcome,) = result.outcomes
    held_out = (result.summary.require or {}).get(result.setup.held_out, [])
    has_dropped = any(earlier.score.low > outcome.score.high for earlier in held_out)
    periods = [row for audit in result.analysis.audits if audit.on_test and not audit.column for row in audit.rows]
    if any(row.required and row.required.high < outcome.level for row in periods):
        evidence = "it is clearly missed in at least one test period"
    elif has_dropped:
        evidence = f"the test {outcome.metric} is clearly below that of the {result.setup.held_out} predictions"
    else:
        return f"That may be chance, since {outcome.level:g} lies within the 95% interval."
    return (
        f"That is probably more than chance: {evidence}. The test texts seem to differ from the training texts, so "
        "require a higher level than you need."
    )


def learning_curve_caption(result: ReportData, target: str) -> str:
    of_target = f" for {target}" if len(result.curves) > 1 else ""
    caption = f"How the untuned baseline's score{of_target} changes with more training rows, with 95% intervals."
    if result.curves[target].tuned is not None:
        tuned = "this model" if result.is_blend else "the best trial"
        without = " without the requirement" if result.setup.require else ""
        caption += f" The orange line is {tuned}{without}, scored on the same rows."
    return f"{caption} The figure uses its own sample of the rows, so compare its scores only with each other."


def standing(difference: Interval, sign: int) -> str:
    """How a model stands against another, given its score minus the other's. It follows "this model is"."""
    if difference.is_clearly_above_zero(sign):
        return "clearly better"
    if difference.is_clearly_above_zero(-sign):
        return "clearly worse"
    return "not clearly better or worse"
