import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from gramtune.evaluation import baselines
from tests.support import job_of, table


@pytest.mark.parametrize("kinds", [2, 4])
def test_the_untuned_model_is_linear_svc(kinds):
    train = table(300, kinds=kinds)
    test = table(50, seed=1, kinds=kinds)
    train.loc[:2, "text"] = "?"  # These rows have no features.
    vectorizer = TfidfVectorizer().fit(train.text)
    plain = LinearSVC().fit(vectorizer.transform(train.text), train.kind)
    expected = plain.decision_function(vectorizer.transform(test.text))

    cv = job_of("svm", train, {"targets": ["kind"]}, test=test).cv
    prediction = baselines.untuned_baseline(cv.data, cv.metric)
    margins = prediction.scores["kind"]
    np.testing.assert_allclose(margins[:, 1] if kinds == 2 else margins, expected, atol=2e-3)


def test_the_untuned_regressor_is_ridge():
    train = table(300)
    test = table(50, seed=1)
    train.loc[:2, "text"] = "?"
    plain = make_pipeline(TfidfVectorizer(), Ridge(tol=1e-8)).fit(train.text, train.x + 1e6)
    cv = job_of("ridge", train.assign(x=train.x + 1e6), {"targets": ["x"]}, test=test).cv
    prediction = baselines.untuned_baseline(cv.data, cv.metric)
    np.testing.assert_allclose(prediction.values["x"], plain.predict(test.text), rtol=0, atol=1e-3)
