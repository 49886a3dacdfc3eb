import numpy as np
import pytest

from tests import oracle
from tests.support import FEATURES, evaluator_of, job_of, rich_table


@pytest.mark.parametrize(("target", "class_weight"), [("level", "none"), ("found", "balanced"), ("tags", "balanced")])
def test_naive_bayes_is_multinomial_nb_on_the_features_of_svm(target, class_weight):
    frame = rich_table(90).assign(fold=np.arange(90) % 3)
    search = job_of("naive-bayes", frame, {"targets": [target], "fold": "fold", "multilabel": target == "tags"})
    params = FEATURES | {"tokens": "whitespace", "smoothing": 0.05, "class_weight": class_weight}
    held = frame.fold == 0

    def log_likelihoods(labels):
        return oracle.naive_bayes(params, frame.text[~held], labels[~held], frame.text[held])

    if target == "tags":
        has_label = (frame.tags.map(lambda tags, label=label: label in tags) for label in ("low", "odd"))
        expected = np.hstack([np.diff(log_likelihoods(labels)) for labels in has_label])
    else:
        expected = log_likelihoods(frame[target])
        expected -= expected.mean(axis=1, keepdims=True)
    ours = evaluator_of(search).scores(search.cv.targets[0], params, 0)
    np.testing.assert_allclose(ours.values, expected, rtol=0, atol=1e-4)
