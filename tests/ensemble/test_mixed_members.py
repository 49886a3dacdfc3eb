"""An ensemble whose members are of different variants."""

from pathlib import Path

import numpy as np
import pytest

import gramtune
from gramtune.inference.inputs import open_model
from gramtune.model.ensemble import OutputSteps
from gramtune.model.file.archive import save_model
from gramtune.results.exact import Refitter
from gramtune.results.recipe import Recipe, RecipeMember
from gramtune.results.write import model_info
from gramtune.variants.cross_validation import TrialResult
from tests import oracle
from tests.support import FEATURES, open_study, table

SVM = FEATURES | {"C": 0.5, "class_weight": "none"}
LOGISTIC = {"word_ngrams": 1, "max_df": 0.9, "norm": "l2", "idf": True, "C": 30.0, "penalty": "l2"}
# No member outweighs the other two, so each of them can lose a vote.
MEMBERS = [("svm", SVM, 0.4), ("word-logistic", LOGISTIC, 0.35), ("svm", SVM | {"char_ngrams": 1, "C": 20.0}, 0.25)]
WEIGHTS = np.array([weight for *_, weight in MEMBERS])
TRAIN, TEST = table(60, words=3), table(150, seed=1, words=3)


@pytest.fixture
def experiment():
    data = {"targets": ["found"]}
    return open_study("svm", TRAIN, data, TEST, variants=["svm", "word-logistic"], space={}, blend=True)


def build(experiment, combiner):
    jobs = {variant.name: experiment.search(variant) for variant in experiment.variants}
    members = [
        RecipeMember(name, jobs[name].cv.targets[0], TrialResult(slot, params, 0, []), {"found": weight})
        for slot, (name, params, weight) in enumerate(MEMBERS)
    ]
    refitters = {name: Refitter(job.variant, job.cv) for name, job in jobs.items()}
    return Recipe(jobs["svm"].cv.task, members, OutputSteps(combiner)).fit(refitters, np.ones(len(TRAIN), bool))


def plain_scores():
    """(members, documents) scikit-learn's scores of the class Yes. A probability counts as half its logit."""
    labels, scores = TRAIN.found == "Yes", []
    for name, params, _ in MEMBERS:
        if name == "svm":
            train, new = oracle.rows(params, TRAIN.text, TEST.text)
            scores.append(oracle.linear_svc(params, **oracle.TIGHT).fit(train, labels).decision_function(new))
        else:
            vectorizer = oracle.word_vectorizer(params)
            model = oracle.word_classifier(name, params).fit(vectorizer.fit_transform(TRAIN.text), labels)
            no, yes = np.log(model.predict_proba(vectorizer.transform(TEST.text)) + 1e-3).T
            scores.append((yes - no) / 2)
    return np.array(scores)


@pytest.mark.parametrize("combiner", ["vote", "sum"])
def test_a_saved_ensemble_predicts_the_same(experiment, combiner):
    built, job = build(experiment, combiner), experiment.search(experiment.variants[0])
    save_model(Path("mixed.gramtune"), built, model_info(job, experiment.file.data, built.reads_side_inputs))
    loaded, _ = open_model(Path("mixed.gramtune"))
    assert loaded.steps.combiner == combiner
    assert [(member.variant.name, member.params, weights["found"]) for member, weights in loaded.members] == MEMBERS

    before, after = (ensemble.predict(job.cv.data.dataset.test) for ensemble in (built, loaded))
    np.testing.assert_array_equal(after.values["found"], before.values["found"])
    np.testing.assert_array_equal(after.scores["found"], before.scores["found"])
    labels = np.array(built.task.class_labels("found"))[before.values["found"]]
    assert set(labels) == {"Yes", "No"}
    assert list(gramtune.load("mixed.gramtune").predict(TEST).predicted_found) == list(labels)


def test_the_combiners_weigh_scikit_learns_members(experiment):
    test, scores = experiment.data(experiment.variants[0]).dataset.test, plain_scores()
    voting, summing = (build(experiment, combiner) for combiner in ("vote", "sum"))
    yes = list(voting.task.class_labels("found")).index("Yes")
    np.testing.assert_allclose(summing.predict(test).scores["found"][:, yes], WEIGHTS @ scores, atol=2e-3)

    votes = scores > 0
    majority = WEIGHTS @ votes > 0.5
    assert (votes != majority).any(axis=1).all()
    np.testing.assert_array_equal(voting.predict(test).values["found"] == yes, majority)
