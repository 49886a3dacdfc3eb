"""What must hold for every combination of features. Each check takes a study that has been run on a clear signal."""

import json
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from gramtune import runtime
from tests.combinations import reference
from tests.combinations.features import recipe_of
from tests.combinations.studies import Study
from tests.runtime.agreement import assert_runtime_agrees

_STANDARD_ERRORS = 4
_SOLVER_TOLERANCE = 0.002  # of a final fit, as docs/models.md states it
_WEIGHT_FACTOR = 2.0**-12  # A power of two changes no rounding, and with this one the weights sum to under 1.


def check_rows_are_divided_rightly(study):
    """The test rows and the folds are apart, and respect `where`, `group`, `date`, picks and an earlier search."""
    recipe = study.recipe
    rows = study.rows
    if recipe.has("picked_by"):  # A picked row is neither a test row nor in a fold.
        rows = rows[rows.picked_by != "model"]
    folds = study.output("cv-predictions.tsv").fold
    assert {*study.test_ids, *folds.index} <= set(rows.id)
    assert not set(study.test_ids) & {*folds.index, *study.first_tuned_ids}

    test = rows.loc[study.test_ids]
    tuning = rows.drop(study.test_ids)
    assert 0.15 < len(test) / len(rows) < 0.35
    if recipe.combination["test"] != "holdout":
        assert set(test.id) == set(rows.id[rows.part == "test"])
    elif recipe.has("date"):
        assert tuning.day.drop(study.first_tuned_ids, errors="ignore").lt(test.day.min()).all()
    elif recipe.has("group"):
        assert not set(test.author) & set(tuning.author)

    if recipe.has("date"):
        days = rows.day[folds.index].groupby(folds.astype(int))
        assert (days.max().to_numpy()[:-1] < days.min().to_numpy()[1:]).all()
        return
    assert set(folds.index) == set(tuning.id)
    if recipe.has("group"):
        assert folds.groupby(tuning.author).nunique().max() == 1


def check_commands_agree(study):
    """`run`, `predict`, `evaluate`, `compare` and scikit-learn say the same of the test rows."""
    summary = study.summary
    test = study.rows.loc[study.test_ids]
    predictions = study.predict(test)
    stored = study.output("predictions.tsv").filter(regex="^predicted|^probability|^score")
    assert_same_predictions(predictions[stored.columns], stored, atol=1e-6)

    scores = summary["scores"]["test"]
    for target, by_metric in reference.scores(study.recipe, test, predictions).items():
        assert {metric: scores[target][metric]["value"] for metric in by_metric} == pytest.approx(by_metric, abs=1e-6)
    outcomes = summary.get("require", {}).get("test", [])
    assert bool(outcomes) == study.recipe.has("require")
    for outcome in outcomes:
        assert outcome["score"]["value"] == pytest.approx(reference.required_score(outcome, test, predictions))

    # `evaluate` also gets the rejected rows, which the model's `where` must leave out.
    table = study.recipe.table.set_index("id", drop=False)
    evaluated, evaluated_outcomes = study.evaluate(pd.concat([test, table.drop(study.rows.id)]))
    assert _flat(evaluated) == pytest.approx(_flat(scores), abs=1e-6)
    assert _flat(_by_subject(evaluated_outcomes)) == pytest.approx(_flat(_by_subject(outcomes)), abs=1e-6)

    entries = [f"folder={study.result}", "study=study.toml", f"model={study.model}", "file=predicted.tsv"]
    compared = json.loads(study.command("compare", *entries, "--format", "json").out)
    assert compared["documents"] == len(test)
    assert {entry["entry"] for entry in compared["entries"]} == {"folder", "study", "model", "file"}
    for entry in compared["entries"]:
        assert entry["score"] == pytest.approx(scores[entry["target"]][summary["metric"]], abs=1e-6), entry["entry"]


def check_runtime_agrees(study):
    """The runtime gives a blend's answers and probabilities, and knows its scores. It refuses an exact ensemble."""
    if study.recipe.has("exact"):
        with pytest.raises(runtime.GramtuneError, match="Install gramtune"):
            runtime.load(study.model)
        return
    assert_runtime_agrees(study.model, study.rows[study.recipe.inputs])
    assert runtime.load(study.model).info["scores"] == study.summary["scores"]["test"]


def check_a_batch_is_new_to_the_study(study):
    """`suggest` takes only texts that the study lacks, and picks four fifths of them unless it predicts numbers."""
    recipe = study.recipe
    new = recipe_of(recipe.combination, seed=0).table.head(60)
    pool = pd.concat([study.rows.head(60), new])[recipe.inputs]
    study.command("suggest", "study.toml", study.write("pool.csv", pool), "-n", 10, "-o", "batch.csv")
    batch = pd.read_csv(study.folder / "batch.csv")
    assert list(batch) == [*recipe.inputs, *recipe.targets, "picked_by"]
    assert batch.text.isin(new.text).sum() == 10
    assert (batch.picked_by == "model").sum() == (8 if recipe.classes else 0)


def check_signal_is_learnt(study):
    """The model follows the labels, clearly beats the best constant, and is not clearly below the untuned baseline."""
    test = study.rows.loc[study.test_ids]
    assert min(_correlations(study.recipe, test, study.predict(test)).values()) > 0.6

    summary = study.summary
    sign = -1 if summary["metric"] == "rmse" else 1
    differences = {(baseline["kind"], baseline["target"]): baseline["difference"] for baseline in summary["baselines"]}
    targets = {target for _, target in differences}
    assert targets
    # A requirement costs other scores. An exact model has one norm over all n-grams, much of which goes to the
    # characters of an author's pet word, while the baseline gives the words a norm of their own.
    recipe = study.recipe
    may_lose_to_untuned = recipe.has("require") or (recipe.has("exact") and recipe.has("group"))
    for target in targets:
        lead, standard_error = _lead(differences["constant", target], sign)
        assert lead > 2 * standard_error, target
        if not may_lose_to_untuned:
            lead, standard_error = _lead(differences["untuned", target], sign)
            assert lead >= -_STANDARD_ERRORS * standard_error, target


def _lead(difference, sign):
    """By how much the model beats a baseline, and the standard error of that lead."""
    return sign * difference["value"], (difference["high"] - difference["low"]) / 4


def check_noise_scores_at_chance(study, command, seed):
    """Where the inputs tell nothing, neither the test predictions nor the out-of-fold ones follow the labels."""
    combination = study.recipe.combination
    if combination["require"] == "precision":  # Noise can promise no precision, and the study would be refused.
        combination = combination | {"require": "no"}
    recipe = recipe_of(combination, seed, noise=True)
    noisy = Study(command, "noise", recipe).run("--force")  # On noise, a refit may be worse by chance.
    for name in ("predictions.tsv", "cv-predictions.tsv"):
        predictions = noisy.output(name)
        rows = noisy.rows.loc[predictions.index]
        independent_rows = rows.author.nunique() if recipe.has("group") else len(rows)
        assert max(_correlations(recipe, rows, predictions).values()) < _STANDARD_ERRORS / independent_rows**0.5, name


def check_what_must_not_matter(study, command, seed):
    """With scaled weights, renamed classes and other test rows, the trials and the model are the same.

    One twin has all three changes, which saves two runs. To see which change broke it, leave the others out.
    """
    recipe = deepcopy(study.recipe)
    changed_columns = _change_test_rows(recipe, study.test_ids, seed)
    new_names = _new_names(recipe)
    recipe.table = _in_other_terms(recipe.table, recipe, new_names)
    recipe.classes = {target: [new_names[label] for label in labels] for target, labels in recipe.classes.items()}
    recipe.flags = [new_names.get(flag, flag) for flag in recipe.flags]
    twin = Study(command, "twin", recipe).run("--force")  # The spoilt test rows may make a refit seem worse.

    assert twin.test_ids == study.test_ids
    np.testing.assert_allclose(twin.trial_scores(), study.trial_scores(), rtol=0, atol=1e-9)
    if recipe.combination["adapt"] == "test" and "text" in changed_columns:
        return  # The twin has rightly adapted to other texts.
    expected = _with_new_names(study.predict(study.rows), study.recipe.classes, new_names)
    assert_same_predictions(twin.predict(study.rows), expected, atol=_SOLVER_TOLERANCE)
    test = _in_other_terms(study.rows.loc[study.test_ids], recipe, new_names)
    scores, _ = twin.evaluate(test)
    assert _flat(scores) == pytest.approx(_flat(study.summary["scores"]["test"]), abs=_SOLVER_TOLERANCE)


def _change_test_rows(recipe, test_ids, seed):
    """Give the test rows other labels and weights, and return the names of the changed columns.

    A stratified holdout depends on the labels, so its rows get other inputs instead.
    """
    is_stratified = recipe.combination["test"] == "holdout" and recipe.classes and not recipe.has("date")
    columns = list(recipe.inputs if is_stratified else recipe.targets)
    if recipe.has("weight"):
        columns.append("weight")
    others = recipe_of(recipe.combination, seed, noise=True).table
    is_test = recipe.table.id.isin(test_ids)
    recipe.table.loc[is_test, columns] = others.loc[is_test, columns]
    return columns


def _in_other_terms(rows, recipe, new_names):
    """The rows with renamed classes and scaled weights."""
    columns = {target: _renamed(rows[target], new_names) for target in recipe.classes}
    if recipe.has("weight"):
        columns["weight"] = rows.weight * _WEIGHT_FACTOR
    return rows.assign(**columns)


def _with_new_names(predictions, classes, new_names):
    for target, labels in classes.items():
        predictions[f"predicted_{target}"] = _renamed(predictions[f"predicted_{target}"], new_names)
        columns = {f"probability_{target}_{label}": f"probability_{target}_{new_names[label]}" for label in labels}
        predictions = predictions.rename(columns=columns)
    return predictions


def assert_same_predictions(found, expected, atol):
    pd.testing.assert_frame_equal(_with_numbers(found), _with_numbers(expected), check_like=True, rtol=0, atol=atol)


def _with_numbers(table):
    numbers = table.apply(pd.to_numeric, errors="coerce")
    return table.assign(**numbers.dropna(axis=1))


def _flat(nested):
    """A dict of dicts as one dict, which `pytest.approx` can compare."""
    return pd.json_normalize(nested).to_dict("records")[0] if nested else {}


def _by_subject(outcomes):
    return {f"{outcome['target']} {outcome.get('label')}": outcome["score"] for outcome in outcomes}


def _new_names(recipe):
    """New labels. Stratified folds are dealt class by class, so there the labels keep their alphabetical order."""
    labels = sorted({label for labels in recipe.classes.values() for label in labels})
    has_fixed_folds = recipe.has("date") or recipe.has("fold")
    if has_fixed_folds and recipe.combination["target"] != "hierarchy":  # Its inner folds are stratified.
        labels.reverse()
    return {label: f"Class {place}ü" for place, label in enumerate(labels)}


def _renamed(cells, new_names):
    return [",".join(sorted(new_names[label] for label in cell.split(","))) if cell else "" for cell in cells]


def _correlations(recipe, rows, predictions):
    """By target, how well the predictions follow the gold values. Probabilities count where the table has them."""
    correlations = {}
    for target, labels in recipe.classes.items():
        if f"probability_{target}_{labels[0]}" in predictions:
            predicted = reference.probabilities(predictions, target, labels)
        else:
            predicted = reference.marks(predictions[f"predicted_{target}"], labels)
        correlations[target] = _correlation(reference.marks(rows[target], labels), predicted)
    if not recipe.classes:
        for target, gold in reference.gold_numbers(recipe, rows).items():
            correlations[target] = _correlation(gold, predictions[f"predicted_{target}"].to_numpy(float))
    return correlations


def _correlation(gold, predicted):
    """The correlation over all columns, each of which is centred. It is 0 for a constant prediction."""
    gold = gold - gold.mean(axis=0)
    predicted = predicted - predicted.mean(axis=0)
    norms = np.linalg.norm(gold) * np.linalg.norm(predicted)
    return (gold * predicted).sum() / norms if norms else 0
