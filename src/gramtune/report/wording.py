"""The report's explanations of its terms, which the page and the terminal share."""

from gramtune.console import counted, figure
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
VERDICTS = {"holds": "is met", "unclear": "is missed, but by no more than chance can explain", "fails": "is not met"}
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
            " It is distilled: a slower model with a pretrained encoder, its teacher, labelled "
            f"{counted(result.setup.distilled_on, 'further text')} for it to learn from. It needs no encoder itself."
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
        sentences.append(f"Because your table is large, this was done for only {setup.folds} of the folds.")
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
    sentences.append(
        f"On those predictions, {owner} {result.metric_title}{mean} is {figure(result.summary.cv.best)}. That "
        f"{setup.held_out} score tends to be optimistic, because the same {units} were used to choose the model."
    )
    if setup.require and result.is_blend:
        sentences.append("It includes what the requirement costs, which the scores of the single trials do not.")
    return " ".join(sentences)


def learning_curve_caption(result: ReportData, target: str) -> str:
    of_target = f" for {target}" if len(result.curves) > 1 else ""
    caption = f"How the untuned baseline's score{of_target} changes with more training rows, with 95% intervals."
    if result.curves[target].tuned is not None:
        tuned = "this model" if result.is_blend else "the best trial"
        without = " without the requirement" if result.setup.require else ""
        caption += f" The orange line is {tuned}{without}, scored on the same rows."
    return (
        f"{caption} These scores are of a pooled sample of the {result.setup.held_out} predictions, so compare them "
        "with each other, and not with the other scores on this page."
    )


def standing(difference: Interval, sign: int) -> str:
    """How a model stands against another, given its score minus the other's. It follows "this model is"."""
    if difference.is_clearly_above_zero(sign):
        return "clearly better"
    if difference.is_clearly_above_zero(-sign):
        return "clearly worse"
    return "not clearly better or worse"
