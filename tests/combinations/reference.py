"""What scikit-learn makes of a table of predictions."""

import numpy as np
from sklearn import metrics


def weights_of(rows):
    return rows.weight.to_numpy() if "weight" in rows else np.ones(len(rows))


def marks(cells, labels):
    """(rows, labels) whether each cell, which is a label or a set of labels, has the label."""
    return np.array([[label in cell.split(",") for label in labels] for cell in cells])


def probabilities(predictions, target, labels):
    return predictions[[f"probability_{target}_{label}" for label in labels]].to_numpy(float)


def gold_numbers(recipe, rows):
    if recipe.combination["target"] == "sum":
        return {"sum": rows[recipe.targets].sum(axis=1).to_numpy()}
    return {target: rows[target].to_numpy() for target in recipe.targets}


def scores(recipe, rows, predictions):
    """By target and then by metric, the scores of the `predictions` of these rows."""
    # scikit-learn would average over a class that only rows of no weight have. In gramtune such rows count for nothing.
    rows = rows[weights_of(rows) > 0]
    predictions = predictions.loc[rows.index]
    weights = weights_of(rows)
    by_target = {}
    if not recipe.classes:
        for target, gold in gold_numbers(recipe, rows).items():
            by_target[target] = _number_scores(gold, predictions[f"predicted_{target}"].to_numpy(float), weights)
        return by_target

    answers = {}
    for target, labels in recipe.classes.items():
        by_label = probabilities(predictions, target, labels)
        predicted = predictions[f"predicted_{target}"].to_numpy()
        if recipe.combination["target"] == "sets":
            by_target[target] = _set_scores(marks(rows[target], labels), marks(predicted, labels), by_label, weights)
            continue
        # A text that gets no answer counts by its likeliest class.
        answers[target] = np.where(predicted == "", np.array(labels)[by_label.argmax(axis=1)], predicted)
        gold = rows[target].to_numpy()
        by_target[target] = _class_scores(gold, answers[target], weights)
        by_target[target] |= _probability_scores(marks(gold, labels), by_label, weights)
        if len(labels) == 2:  # The rarer class is the positive one, and the recipes list it last.
            by_target[target] |= _positive_scores(gold == labels[1], answers[target] == labels[1], weights)
        if recipe.combination["target"] == "ordered":
            by_target[target]["qwk"] = metrics.cohen_kappa_score(
                gold, answers[target], labels=labels, weights="quadratic", sample_weight=weights
            )
    if len(answers) == 2:
        first, second = answers
        gold = (rows[first] + "+" + rows[second]).to_numpy()
        by_target[f"{first}+{second}"] = _class_scores(gold, answers[first] + "+" + answers[second], weights)
    return by_target


def required_score(outcome, rows, predictions):
    """The precision or recall that an entry of a summary's `require` is about."""
    gold = rows[outcome["target"]].to_numpy()
    predicted = predictions[f"predicted_{outcome['target']}"].to_numpy()
    weights = weights_of(rows)
    if outcome.get("label") is None:
        return np.average(gold == predicted, weights=weights * (predicted != ""))
    labels = [outcome["label"]]
    return _positive_scores(marks(gold, labels)[:, 0], marks(predicted, labels)[:, 0], weights)[outcome["metric"]]


def _number_scores(gold, predicted, weights):
    return {
        "rmse": metrics.root_mean_squared_error(gold, predicted, sample_weight=weights),
        "mae": metrics.mean_absolute_error(gold, predicted, sample_weight=weights),
        "r2": metrics.r2_score(gold, predicted, sample_weight=weights),
    }


def _class_scores(gold, predicted, weights):
    return {
        "macro-f1": metrics.f1_score(gold, predicted, average="macro", sample_weight=weights, zero_division=0),
        "accuracy": metrics.accuracy_score(gold, predicted, sample_weight=weights),
    }


def _positive_scores(gold, predicted, weights):
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        gold, predicted, average="binary", sample_weight=weights, zero_division=0
    )
    return {"precision": precision, "recall": recall, "f1": f1}


def _probability_scores(gold_marks, by_label, weights):
    return {"log-loss": metrics.log_loss(gold_marks, by_label, sample_weight=weights)}


def _set_scores(gold, predicted, by_label, weights):
    by_metric = {"roc-auc": metrics.roc_auc_score(gold, by_label, sample_weight=weights)}
    for average in ("macro", "micro", "samples"):
        by_metric[f"{average}-f1"] = metrics.f1_score(
            gold, predicted, average=average, sample_weight=weights, zero_division=0
        )
    return by_metric
