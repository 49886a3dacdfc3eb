"""For each kind of study, what the report says is held against the study's keys and its summary.json."""

import html
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gramtune.console import figure
from gramtune.metrics.bootstrap import Interval
from gramtune.report.data import ReportData
from gramtune.report.warnings import result_warnings
from tests.support import SMALL_SPACE, read_tsv, rich_table, run_study, summary, table, write_study

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("light_runs")]
TEST = rich_table(40, 1)
BIASED = {"targets": ["found"], "selected": "selected", "selected_share": 0.2}
NO_TEST = {"test": TEST[["text"]]}
KINDS = {
    "a sum, factored": (
        ["ridge-factored"],
        {"targets": ["x", "y"], "combine": "sum", "standardize": True, "group": ["level"]},
        {"space": {"char_ngrams": 3, "word_ngrams": {"low": 0, "high": 2}, "lowercase": ["words", "none"]}},
        [
            "the sum of “x” and “y” from the column “text”",
            "Each target was standardised",
            "120 training and 40 test rows.",
            "2 trials for each of 2 targets",
            "taken from gramtune's predefined list. Between them, they used",
            "Every trial used character n-grams with a maximum length of 3;",
            "on folds drawn at random, keeping rows with the same level together",
            "For each target, the final model is the mean of the 2 best trials",
            "resamples of the 4 test groups",
        ],
    ),
    "several numbers, no test labels": (
        ["ridge-factored"],
        {"targets": ["x", "y"], "combine": "none", "fold": "part"},
        NO_TEST | {"metric": "rmse", "ensemble": 1},
        [
            "each of “x” and “y”",
            "The test rows had no labels",
            "mean RMSE in 4-fold",
            "given by the column “part”",
            "is that of the best trial",
        ],
    ),
    "adapted to unlabelled texts, with dev": (
        ["svm"],
        {"targets": ["kind", "level"]},
        NO_TEST | {"adapt": True, "arguments": {"dev": rich_table(30, 2)}},
        [
            "the classes in “kind” and “level”",
            "dev rows were added to the training rows",
            "on folds stratified by class.",
            "majority vote of the 2 best trials' models, each trained on all training and dev rows",
            "then labelled the unlabelled texts",
        ],
    ),
    "biased": (
        ["word-logistic"],
        BIASED | {"holdout": 0.25, "stop_words": "english"},
        {"space": {}},
        [
            "The positive class in “found” was “Yes”.",
            "318 stop words (scikit-learn's English list)",
            "selects 20% of all texts",
            "The search left out 25% of the data, stratified by class and by the filter's choice",
            "The final model was also trained on those rows",
            "mean bias-adjusted F1",
        ],
    ),
    "a blend of sets": (
        ["svm", "dense-svm"],
        {"targets": ["tags"], "multilabel": True, "features": ["age"], "whitespace": "collapse"},
        {"blend": True, "space": SMALL_SPACE, "metric_labels": ["odd"]},
        [
            "a set of labels in “tags” from the column “text” and the column “age”",
            "collapsed",
            "over the classes odd",
            "weighted sum",
        ],
    ),
}


def page_text(pattern=r"<body>(.*)", name="demo"):
    parts = re.findall(pattern, Path(f"storage/{name}/report.html").read_text(encoding="utf-8"), re.DOTALL)
    return [" ".join(html.unescape(re.sub(r"<[^>]*>", " ", part.replace("<wbr>", ""))).split()) for part in parts]


@pytest.mark.parametrize("kind", KINDS)
def test_the_methods_and_the_cards(kind):
    variants, data, keys, phrases = KINDS[kind]
    *_, written = run_study(variants, data, **keys).values()
    methods, *_ = page_text("<blockquote>(.*?)</blockquote>")
    cards = page_text('"card">(.*?)</div>')
    (whole,) = page_text()
    assert [phrase for phrase in phrases if phrase not in methods] == [], methods
    assert not re.search(r"\w_\w|\.\.|[\[`]|\b(true|false)\b", methods)
    assert ("labelled the unlabelled" in methods, "stop words" in methods) == ("adapt" in keys, kind == "biased")

    tested = "test" in written["scores"]
    assert ("Report the test score" in whole, "Intervals are" in methods) == (tested, tested)
    assert len(cards) == len(written["cv"].get("targets", "1"))
    for card in cards:
        target = card.split()[1].strip("“”")
        (untuned,) = [one for one in written["baselines"] if (one["kind"], one["target"]) == ("untuned", target)]
        assert f"An untuned baseline scores {figure(untuned['score']['value'])}" in card
        if tested:
            value, low, high = written["scores"]["test"][target][written["metric"]].values()
            assert re.search(
                f"{value:.3f} .*{written['metric']} on the test rows.* 95% interval {low:.3f} to {high:.3f}", card
            )
        else:
            best = max(
                member["score"] for member in written["members"] if len(cards) == 1 or member["study"].endswith(target)
            )
            assert f"{best:.3f} {written['metric']} of the best trial in cross-validation" in card
    assert f"The model {written['variant']}/model.gramtune" in whole.partition("Every metric")[0]
    assert "`" not in whole
    assert ("rest on only 4 test groups" in whole) == ("group" in data)
    assert ("lower is better" in whole) == (written["metric"] == "rmse")


def test_a_study_on_dev_with_nothing_searched(command):
    table(30, seed=2).to_csv("dev.csv")
    space = {"char_ngrams": 1, "word_ngrams": 0, "lowercase": "none", "C": 1}
    study = Path(write_study("svm", {"targets": ["kind"], "dev": "dev.csv"}, test=False, space=space, trials=1))
    study.write_text(study.read_text().replace("folds = 3", 'validation = "dev"\nrefit = "train"'))
    command("run", study)
    (whole,) = page_text()
    assert f"{summary('svm')['cv']['best']:.3f} macro-f1 of the best trial on the dev set" in whole
    for phrase in (
        "None of its hyperparameters was searched",
        "maximum length of 1; no word n-grams",
        "on the dev rows",
        "trained on all training rows.",
    ):
        assert phrase in whole
    assert not re.search(r"cross-valid|\bfolds?\b", whole)


def test_only_results_with_the_same_metric_are_paired_and_an_absent_one_is_named(command):
    study = write_study("word-svm", variants=["word-svm", "svm", "word-logistic", "word-forest"], trials=1)
    printed = command("run", study, "--variant", "word-svm,svm,word-logistic").out
    ours, theirs = (summary(name)["scores"]["test"]["found"]["f1"]["value"] for name in ("word-logistic", "word-svm"))
    for shown in (printed, *page_text()):
        assert re.findall(r"([-+]\d\.\d+) \[[^\]]*\] from word-svm", shown) == [f"{ours - theirs:+z.3f}"]
    for shown in (command("report", study).err, *page_text()):
        assert "There is no result of word-forest, which has no finished trial yet." in shown


def test_which_result_to_publish_and_a_model_worse_than_its_best_member(command):
    space = SMALL_SPACE | {"ridge": {"alpha": 1e6}}
    printed = command("run", write_study(variants=["ridge", "ridge-factored"], space=space, trials=2)).out
    results = [ReportData.load(Path("storage/demo", name)) for name in ("ridge", "ridge-factored")]
    assert results[1].summary.cv.best < results[0].summary.cv.best
    assert all("Use ridge-factored:" in shown for shown in (printed, *page_text()))
    assert "export study.toml --variant ridge-factored" in printed

    def cautions(difference, kind="best-member"):
        baseline = replace(results[0].summary.baselines[0], difference=difference, kind=kind)
        changed = replace(results[0].summary, baselines=[baseline])
        return result_warnings(replace(results[0], summary=changed))

    assert "clearly worse than its best trial alone" in cautions(Interval(0.2, 0.1, 0.3))[0]
    assert cautions(Interval(0.2, -0.1, 0.3)) == cautions(Interval(-0.2, -0.3, -0.1)) == []
    assert "clearly worse than the untuned baseline" in cautions(Interval(0.2, 0.1, 0.3), "untuned")[0]
    (warning,) = [
        one for one in summary()["warnings"] if "ridge is clearly worse than the untuned baseline (Ridge" in one
    ]
    assert warning in page_text()[0]


def test_with_unlike_goals_the_first_listed_variant_counts(command):
    for variants in (["word-svm", "svm"], ["svm", "word-svm"]):
        printed = command("run", write_study("word-svm", variants=variants, trials=1)).out
        assert all(f"Use {variants[0]} if your goal is" in shown for shown in (printed, *page_text()))


def test_each_target_is_judged_by_its_own_standard_error(command):
    train = table().assign(y=lambda frame: 1000 * frame.y)
    data = {"combine": "none", "holdout": 0.3}
    command("run", write_study("ridge-factored", data, train=train, test=False, metric="rmse"))
    small, large = ReportData.load(Path("storage/demo/ridge-factored")).searches
    assert 100 < large.standard_error / small.standard_error < 10_000
    assert "The test rows were held out beforehand: they are 30% of the data" in page_text()[0]


def test_no_text_is_quoted_by_an_id_or_by_an_older_result(command):
    keys = {"data": {"targets": ["x"], "document": "text"}, "variants": ["ridge", "ridge-factored"], "trials": 1}
    command("run", write_study(**keys))
    texts = list(table(30, seed=1).text)
    assert any(text in page_text()[0] for text in texts)
    warnings = command("report", write_study(**keys, quote_texts=False), "--variant", "ridge").err
    assert "leaves them out: storage/demo/ridge-factored." in warnings
    shown = page_text()[0] + Path("storage/demo/ridge/errors.tsv").read_text(encoding="utf-8")
    assert not any(text in shown for text in texts)


def test_small_and_large_scores_keep_their_digits():
    assert list(map(figure, (0.7471, 0, 0.00042, 123.44, 3e-9))) == ["0.747", "0.000", "0.00042", "123.4", "3.00e-09"]
    assert figure(-1e-9, size=0.5) == "0.000"


def test_errors_are_listed_with_their_texts_and_ngrams():
    train, test = (frame.assign(text=frame.text + " cue" + frame.kind) for frame in (rich_table(), TEST))
    test.loc[5, ["text", "kind"]] = ["=cuek001 cuek001 <b>cuek001</b> cuek001", "k002"]
    run_study(["svm"], {"targets": ["kind"]}, train, test, space=SMALL_SPACE | {"char_ngrams": 0})
    predicted, errors = (read_tsv(f"storage/demo/svm/{name}.tsv") for name in ("predictions", "errors"))
    assert sorted(errors.id) == sorted(predicted.id[predicted.predicted_kind != test.kind])
    assert errors.confidence.astype(float).is_monotonic_decreasing
    assert list(errors.iloc[0, :4]) == ["6", "'" + test.text[5], "k002", "k001"]
    confidence = float(errors.confidence[0])
    assert (
        f"{test.text[5]} row 6 · gold k002 , predicted k001 with probability {confidence:.2f} · misled by cuek001"
        in page_text()[0]
    )

    run_study(["svm"], {"targets": ["kind"]}, train, test, space=SMALL_SPACE | {"char_ngrams": 0}, quote_texts=False)
    for path in ("report.html", "svm/errors.tsv", "svm/.report-data.json"):
        assert "=cuek001" not in Path("storage/demo", path).read_text(encoding="utf-8")


def test_the_largest_errors_of_numbers():
    run_study(["ridge"], {"targets": ["x"]})
    errors = pd.read_csv("storage/demo/ridge/errors.tsv", sep="\t")
    test = TEST.x
    expected = pd.read_csv("storage/demo/ridge/predictions.tsv", sep="\t").predicted_x - test
    np.testing.assert_allclose(errors.error, expected[np.argsort(-expected.abs())])
    assert f"these are often texts with extreme values. {errors.text[0]} row" in page_text()[0]


def test_of_many_classes_the_worst_come_first_and_the_rest_fold_away():
    train, test = (frame.assign(text="cue" + frame.kind) for frame in (table(120, kinds=30), table(90, 1, kinds=30)))
    test.loc[test.kind == "k029", "text"] = "cuek028"
    run_study(
        ["svm"], {"targets": ["kind"]}, train, test, space={"char_ngrams": 0, "word_ngrams": 1}, trials=1, folds=2
    )
    assert "k029 → k028 : 3 rows" in page_text()[0]
    shown, _ = page_text("class, worst first(.*?)</table>\\s*<details>")
    (folded,) = page_text("20 more rows(.*?)</details>.*What did it learn")
    assert re.findall(r"k\d+", shown)[:2] == ["k029", "k028"]
    assert len(set(re.findall(r"k\d+", folded)) - set(shown.split())) == 20
