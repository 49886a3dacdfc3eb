"""Few rows, stray labels and wild numbers leave the default model intact."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import gramtune
from gramtune import TextClassifier
from gramtune.study.checks import check_data
from gramtune.tasks.decisions import _f1_thresholds
from tests.support import FEATURES, blend_of, job_of, plan_of, read_tsv, table, topics

pytestmark = pytest.mark.usefixtures("light_runs")
QUICK = {"trials": 1, "n_jobs": 1, "space": FEATURES}
MODEL = "storage/demo/blend/model.gramtune"
ROWS = np.arange(200)


def script_accuracy(train, test):
    return make_pipeline(TfidfVectorizer(), LinearSVC()).fit(train.text, train.label).score(test.text, test.label)


@pytest.mark.parametrize(("labels", "seed"), [("ab", 1), ("abcde", 3)])
def test_few_rows_with_little_signal_give_no_constant_model(labels, seed):
    train, test = (topics(dict.fromkeys(labels, size), seed + size, signal=0.15) for size in (8, 100))
    predicted = TextClassifier(**QUICK).fit(train.text, train.label).predict(test.text)
    assert min((predicted == label).mean() for label in labels) > 0.3 / len(labels)
    assert (predicted == test.label).mean() > 1 / len(labels) + 0.1


def test_numbers_that_seem_to_run_against_their_scores_give_no_constant_model():
    rows = table(16).assign(x=np.random.RandomState(0).normal(size=16))
    assert np.ptp(gramtune.TextRegressor(**QUICK).fit(rows.text, rows.x).predict(table(20, 1).text)) > 0


def test_a_tiny_test_set_without_an_error_gets_an_interval():
    train, test = (topics({"a": size, "b": size}, size, signal=0.9) for size in (15, 2))
    scores = blend_of(train, ["label"], test)["scores"]["test"]["label"]
    assert scores["accuracy"] == pytest.approx({"value": 1, "low": 0.025 ** (1 / 4), "high": 1})
    assert all(entry["low"] < entry["high"] for entry in scores.values())


def test_a_typo_is_never_predicted():
    train, test = (topics(dict.fromkeys("abc", size), size, signal=0.15) for size in (40, 100))
    train.loc[0, "label"] = "z"
    predicted = TextClassifier(**QUICK).fit(train.text, train.label).predict(test.text)
    assert set(predicted) == set("abc")
    assert (predicted == test.label).mean() > script_accuracy(train, test) - 0.03


def test_a_few_typos_in_a_tiny_table_are_no_long_tail():
    train, test = (topics(dict.fromkeys("ab", size), size, signal=0.15) for size in (9, 100))
    train.loc[[0, 1, len(train) - 1], "label"] = ["typo", "misc", "misc"]
    predicted = TextClassifier(**QUICK).fit(train.text, train.label).predict(test.text)
    assert np.isin(predicted, ["a", "b"]).mean() > 0.95


def test_a_long_tail_of_small_classes_is_not_taken_for_typos():
    small = "defghijklmno"
    train = topics(dict.fromkeys("abc", 8) | dict.fromkeys(small, 1), 1, signal=0.9)
    test = topics(dict.fromkeys("abc" + small, 10), 2, signal=0.9)
    predicted = TextClassifier(min_texts=1, **QUICK).fit(train.text, train.label).predict(test.text)
    assert (predicted == test.label).mean() > script_accuracy(train, test) - 0.05


def test_classes_that_dev_lacks_are_predicted_like_the_others():
    train, dev, test = (topics(dict.fromkeys("abcdef", size), size) for size in (20, 15, 50))
    dev = dev[dev.label < "d"]
    fitted = TextClassifier(refit="train", **QUICK).fit(train.text, train.label, X_val=dev.text, y_val=dev.label)
    is_right = fitted.predict(test.text) == test.label
    assert is_right[test.label >= "d"].mean() > is_right[test.label < "d"].mean() - 0.08
    assert is_right.mean() > script_accuracy(train, test) - 0.03


@pytest.mark.parametrize("labels", ["ab", "abc"])
def test_a_dev_set_of_one_class_gives_no_constant_model(labels):
    train, test = (topics(dict.fromkeys(labels, size), size) for size in (20, 30))
    result = blend_of(train, ["label"], test, arguments={"dev": topics({"a": 10})}, validation="dev")
    assert result["scores"]["test"]["label"]["accuracy"]["value"] > script_accuracy(train, test) - 0.06


def tagged(size, seed):
    """One of four labels that the text tells, the last of them rare, and one that is pure noise."""
    rows = topics({"a": size, "b": size, "c": size, "rare": size // 4}, seed)
    is_urgent = np.random.RandomState(seed + 100).permutation(len(rows)) < 0.06 * len(rows)
    return rows.assign(tags=[[label, *["urgent"] * int(one)] for label, one in zip(rows.label, is_urgent, strict=True)])


def test_a_label_that_is_noise_is_seldom_predicted_and_an_ensemble_keeps_up_with_its_best_member():
    space = FEATURES | {"C": {"low": 0.1, "high": 10.0, "log": True}}
    data = {"text": "text", "targets": ["tags"], "multilabel": True}
    study = {"variants": ["svm"], "trials": 3, "ensemble": 3, "folds": 3, "blend": True, "space": space, "data": data}
    results = gramtune.run(study, variant="svm", workers=1, train=tagged(60, 0), test=tagged(150, 1))
    for name in ("blend", "svm"):
        predicted = read_tsv(f"storage/study/{name}/predictions.tsv").predicted_tags
        assert predicted.str.contains("urgent").mean() < 0.02
        assert results[name]["classes"]["test"]["tags"]["rare"]["f1"] > 0.5
    (best,) = (entry for entry in results["svm"]["baselines"] if entry["kind"] == "best-member")
    assert best["difference"]["value"] > -0.01


@pytest.mark.parametrize("share", [0.3, 0.7, 0.97])
def test_a_common_label_is_predicted_even_if_the_texts_do_not_tell_it(share):
    random = np.random.RandomState(0)
    gold = random.random_sample((1000, 2)) < [share, 0.05]
    probabilities = random.normal(gold.mean(axis=0), 0.005, gold.shape)
    is_predicted = probabilities > _f1_thresholds(probabilities, gold, np.ones(1000))
    assert is_predicted.mean(axis=0).tolist() == [1, 0]


def targets_of(train, **data):
    plan = plan_of("ridge", train, {"targets": ["x"]} | data)
    splits = plan.searches[0].cv.data.dataset.splits
    return {split: corpus.targets["x"] for split, corpus in splits.items()}, "\n".join(check_data(plan).messages)


def test_a_wild_target_is_named_and_costs_little():
    train = table(80)
    test = table(40, seed=1)
    clean = blend_of(train, ["x"], test, variant="ridge", name="clean")
    train.loc[5, "x"] = 99999
    result = blend_of(train, ["x"], test, variant="ridge")
    errors = [one["scores"]["test"]["x"]["rmse"]["value"] for one in (result, clean)]
    assert errors[0] < min(1.05 * errors[1], 0.9 * test.x.std())
    assert any("far outside" in warning and "(id '6')" in warning for warning in result["warnings"])


@pytest.mark.parametrize("wild", [9999, -12345])
def test_wild_targets_are_clipped_in_train_and_dev_but_not_in_test(wild):
    rows = table(120).assign(part=["train"] * 80 + ["dev"] * 20 + ["test"] * 20)
    usual = rows.x[:100].drop([3, 83])
    rows.loc[[3, 83, 103], "x"] = wild
    targets, _ = targets_of(rows, split="part")
    expected = rows.x.mask(rows.index.isin([3, 83]), usual.max() if wild > 0 else usual.min())
    assert np.concatenate(list(targets.values())).tolist() == expected.tolist()
    assert targets_of(rows, split="part", outliers="keep")[0]["train"][3] == wild


def test_a_code_for_missing_values_is_dropped_also_where_it_is_common():
    rows = table(60)
    targets, warnings = targets_of(rows.assign(x=rows.x.mask(rows.index < 5, -999)))
    assert targets["train"].tolist() == rows.x[5:].tolist()
    assert "code for a missing value" in warnings


@pytest.mark.parametrize(
    "values",
    [np.random.RandomState(0).lognormal(0, 2, 200), 1 / (ROWS + 1), ROWS // 199, ROWS // 190],
    ids=["prices", "a power law", "one 1 among zeros", "mostly zeros"],
)
def test_a_heavy_tail_is_left_alone(values):
    targets, warnings = targets_of(table(200).assign(x=values))
    assert targets["train"].tolist() == values.tolist()
    assert "clipped" not in warnings


def priced(size, seed):
    """The texts tell nothing, and the price tells the label but for some noise."""
    rows = topics({"a": size, "b": size}, seed, signal=0)
    random = np.random.RandomState(seed)
    return rows.assign(price=(900 + 300 * (rows.label == "b") + random.normal(0, 70, 2 * size)).round(2))


@pytest.mark.parametrize(
    ("spelling", "odd", "warning"),
    [("{}", ["9999999"], "far outside"), ("${:,.2f}", [], ""), ("{}", ["ask", "tbd"], "'ask', 'tbd' count as missing")],
    ids=["a wild cell", "amounts", "junk"],
)
def test_a_side_column_with_odd_cells_keeps_its_use(spelling, odd, warning):
    train, test = (rows.assign(price=rows.price.map(spelling.format)) for rows in (priced(30, 0), priced(20, 1)))
    train.loc[: len(odd) - 1, "price"] = odd
    test.loc[0, "price"] = "1e12"
    result = blend_of(train, ["label"], test, {"features": ["price"]}, variant="dense-svm", space={})
    assert result["scores"]["test"]["label"]["accuracy"]["value"] >= 0.9
    assert warning in " ".join(result["warnings"])
    stored = read_tsv("storage/demo/blend/predictions.tsv")
    loaded = gramtune.load(MODEL).predict(test, probabilities=True)
    assert loaded.probability_label_b.tolist() == pytest.approx(
        stored.probability_label_b.astype(float).tolist(), abs=1e-6
    )


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,200", "-$5", "12,50 €", "1.200,50 €", "40%", "7"], [1200, -5, 12.5, 1200.5, 40, 7]),
        ([f"{code:03}" for code in range(95, 125)], None),
        (["1", "2", "3", "4", "5", "6", "7", "8+"], None),
    ],
    ids=["amounts", "codes", "a scale with an open end"],
)
def test_amounts_are_numbers_and_codes_are_categories(cells, numbers):
    rows = topics({"a": 30, "b": 30}).assign(side=np.resize(cells, 60))
    search = job_of("dense-svm", rows, {"targets": ["label"], "features": ["side"]})
    inputs = search.variant.dense_inputs
    if numbers:
        assert inputs.raw(search.cv.corpus).columns[: len(numbers), 0].tolist() == numbers
    else:
        assert len(inputs.categories["side"]) == len(cells)


def test_stop_words_count_unless_they_are_named():
    rows = pd.DataFrame({"text": [f"{word} fine {number}" for number in range(10, 25) for word in ("not", "very")]})
    rows["label"] = ["No", "Yes"] * 15
    result = blend_of(rows, ["label"], variant="word-svm", space={}, metric="accuracy")
    assert result["cv"]["best"] == 1
    assert "not" in job_of("word-svm", table(), {"stop_words": "english"}).variant.stop_words
