from pathlib import Path

import numpy as np
import pytest
from scipy.stats import sem

from tests import simulations
from tests.support import read_tsv, summary, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")


@pytest.mark.slow
def test_adjusted_f1_is_centred_on_the_populations_and_plain_f1_is_not():
    truth, adjusted, plain, covered = simulations.biased_samples(rounds=60)
    assert abs(adjusted.mean() - truth) < 2.5 * sem(adjusted)
    assert plain.mean() - truth > 10 * sem(plain)
    assert covered.mean() >= 0.85


@pytest.mark.parametrize("group_size", [1, 4])
def test_intervals_cover(group_size):
    assert 0.89 <= simulations.null_coverage(100, group_size).mean() <= 0.99


@pytest.mark.slow
def test_on_shuffled_labels_the_nested_score_is_chance_and_the_best_is_above():
    best, nested = simulations.shuffled_studies(rounds=16, trials=20)
    assert abs(nested.mean()) < 2.5 * sem(nested)
    assert np.mean(best - nested) > 3 * sem(best - nested)


def test_test_labels_change_no_prediction(command):
    test = table(30, seed=1)
    written = []
    for version in (test, test.assign(kind="new", level=test.level[::-1].to_numpy()), test[["text"]]):
        command(
            "ensemble" if written else "run",
            write_study("svm-hierarchical", test=version, adapt=True, trials=1),
            "--workers",
            1,
        )
        written.append(Path("storage/demo/svm-hierarchical/predictions.tsv").read_text())
    assert len(set(written)) == 1
    assert summary("svm-hierarchical")["scores"] == {}


def test_dev_is_scored_by_members_fitted_on_train_alone(command):
    space = {"char_ngrams": 3, "word_ngrams": 1, "lowercase": "none", "alpha": 1.0}
    command("run", write_study(space=space, trials=1), "--workers", 1)
    alone = summary()
    command(
        "run",
        write_study(data={"dev": "test.csv"}, space=space, trials=1, name="both", metric="spearman"),
        "--workers",
        1,
    )
    both = summary(name="both")
    assert both["scores"]["dev"]["sum"]["rmse"] == pytest.approx(alone["scores"]["test"]["sum"]["rmse"])
    assert both["scores"]["test"]["sum"]["rmse"]["value"] < both["scores"]["dev"]["sum"]["rmse"]["value"]
    folds = read_tsv("storage/both/ridge/cv-predictions.tsv").astype(float).groupby("fold")
    scores = [fold.gold_sum.corr(fold.predicted_sum, "spearman") for _, fold in folds]
    np.testing.assert_allclose(scores, both["members"][0]["fold_scores"])
