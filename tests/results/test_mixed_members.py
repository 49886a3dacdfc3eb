"""An ensemble whose members are of different variants."""

from pathlib import Path

import numpy as np
import pytest

import gramtune
from gramtune.model.ensemble import Ensemble, WeightedMember
from gramtune.model.file.archive import load_model, save_model
from gramtune.runtime.steps import OutputSteps
from gramtune.study.result_folder import model_info
from tests import oracle
from tests.support import FEATURES, plan_of, refit, table

SVM = FEATURES | {"C": 0.5, "class_weight": "none"}
LOGISTIC = {"word_ngrams": 1, "max_df": 0.9, "norm": "l2", "idf": True, "C": 30.0, "penalty": "l2"}
# No member outweighs the other two, so each of them can lose a vote.
MEMBERS = [("svm", SVM, 0.4), ("word-logistic", LOGISTIC, 0.35), ("svm", SVM | {"char_ngrams": 1, "C": 20.0}, 0.25)]
WEIGHTS = np.array([weight for *_, weight in MEMBERS])
TRAIN = table(60, words=3)
TEST = table(150, seed=1, words=3)


@pytest.fixture
def plan():
    data = {"targets": ["found"]}
    return plan_of("svm", TRAIN, data, TEST, variants=["svm", "word-logistic"], space={}, blend=True)


def build(plan, combiner):
    searches = {search.variant.name: search for search in plan.searches}
    members = []
    for name, params, weight in MEMBERS:
        ((member, _),) = refit(searches[name], params, np.ones(len(TRAIN), bool)).members
        members.append(WeightedMember(member, {"found": weight}))
    return Ensemble(searches["svm"].cv.task, members, OutputSteps(combiner))


def plain_scores():
    """(members, documents) scikit-learn's scores of the class Yes. A probability counts as half its logit."""
    labels = TRAIN.found == "Yes"
    scores = []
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
def test_a_saved_ensemble_predicts_the_same(plan, combiner):
    built = build(plan, combiner)
    search = plan.searches[0]
    save_model(Path("mixed.gramtune"), built, model_info(search, plan.settings.file.data, built))
    loaded, _ = load_model(Path("mixed.gramtune"))
    assert loaded.steps.combiner == combiner
    assert [(member.variant.name, member.params, weights["found"]) for member, weights in loaded.members] == MEMBERS

    before, after = (ensemble.predict(search.cv.data.dataset.test) for ensemble in (built, loaded))
    np.testing.assert_array_equal(after.values["found"], before.values["found"])
    np.testing.assert_array_equal(after.scores["found"], before.scores["found"])
    labels = np.array(built.task.class_labels("found"))[before.values["found"]]
    assert set(labels) == {"Yes", "No"}
    assert list(gramtune.load("mixed.gramtune").predict(TEST).predicted_found) == list(labels)


def test_the_combiners_weigh_scikit_learns_members(plan):
    test = plan.searches[0].cv.data.dataset.test
    scores = plain_scores()
    voting, summing = (build(plan, combiner) for combiner in ("vote", "sum"))
    yes = list(voting.task.class_labels("found")).index("Yes")
    np.testing.assert_allclose(summing.predict(test).scores["found"][:, yes], WEIGHTS @ scores, atol=2e-3)

    votes = scores > 0
    majority = WEIGHTS @ votes > 0.5
    assert (votes != majority).any(axis=1).all()
    np.testing.assert_array_equal(voting.predict(test).values["found"] == yes, majority)
