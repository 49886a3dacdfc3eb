"""What the page says beside its scores: the cost of a requirement, the periods, the learning curve and the words."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_score, recall_score

from gramtune.evaluation.audits import Audit, AuditRow
from gramtune.evaluation.examples import _is_readable
from gramtune.evaluation.whole_words import WholeWords
from gramtune.metrics.bootstrap import Interval
from gramtune.report import wording
from gramtune.report.comparison import Comparison
from gramtune.report.data import ReportData
from gramtune.report.methods import methods
from gramtune.report.page import write_page
from gramtune.report.subgroups import conclusions
from gramtune.runtime.features import Ngram
from tests.report.test_statements import page_text
from tests.support import ROOT, blend_of, job_of, read_tsv, topics

pytestmark = pytest.mark.usefixtures("light_runs")
SIZES = {"no": 220, "yes": 80}
FOLDER = Path("storage/demo/blend")


def dated(seed, year):
    frame = topics(SIZES, seed, signal=0.15)
    return frame.assign(day=pd.date_range(f"{year}-01-01", periods=len(frame)).astype(str))


def test_what_a_requirement_costs_stands_beside_the_score_and_in_each_period():
    train = dated(0, 2020)
    test = dated(1, 2021)
    usual = blend_of(train, ["label"], test, {"date": "day"})["scores"]["test"]["label"]
    written = blend_of(train, ["label"], test, {"date": "day"}, require={"recall": 0.8})
    score_card, require_card = page_text('"card">(.*?)</div>')
    assert f"Without the required recall of 0.8, this model would score {usual['macro-f1']['value']:.3f}" in score_card
    recall = usual["recall"]["value"]
    precision = usual["precision"]["value"]
    assert f"its recall would be {recall:.3f} and its precision {precision:.3f}" in require_card

    (whole,) = page_text()
    exact = Interval(**written["require"]["test"][0]["score"])
    bootstrap = Interval(**written["scores"]["test"]["label"]["recall"])
    assert exact.texts() != bootstrap.texts()
    assert "recall {} [{}, {}]".format(*exact.texts()) in whole
    assert "{} [{}, {}]".format(*bootstrap.texts()) not in whole
    assert "filters out almost nothing" not in whole

    result = ReportData.load(FOLDER)
    predicted = read_tsv(FOLDER / "predictions.tsv").predicted_label
    for row in result.analysis.audits[1].rows:
        in_period = test.day.between(*row.subgroup.split(" to "))
        assert row.required.value == pytest.approx(
            recall_score(test.label[in_period], predicted[in_period], pos_label="yes")
        )
    assert "The required recall of 0.8 is met in" in whole


def test_without_a_test_set_the_cost_and_the_learning_curve_are_of_the_out_of_fold_rows():
    train = topics(SIZES, signal=0.15)
    blend_of(train, ["label"])
    usual = read_tsv(FOLDER / "cv-predictions.tsv")
    macro_f1 = f1_score(usual.gold_label, usual.predicted_label, average="macro")
    blend_of(train, ["label"], require={"recall": 0.9})
    result = ReportData.load(FOLDER)
    assert result.alternatives[0].score.value == pytest.approx(macro_f1)
    assert result.curves["label"].tuned == pytest.approx(macro_f1)
    precision = precision_score(usual.gold_label, usual.predicted_label, pos_label="yes")
    assert result.outcomes_without_require[0].precision == pytest.approx(precision)


def test_a_recall_that_takes_nearly_every_text_is_warned_of():
    written = blend_of(topics(SIZES, signal=0), ["label"], require={"recall": 0.9})
    assert sum("filters out almost nothing" in warning for warning in written["warnings"]) == 1


@pytest.mark.parametrize(
    ("scores", "conclusion"),
    [
        ((0.70, 0.72, 0.69), "no clear difference between the periods"),
        ((0.8, 0.7, 0.5), "The latest period is clearly worse"),
        ((0.5, 0.8, 0.78), "a future one may be as bad as the worst"),
    ],
)
def test_the_conclusion_on_periods(scores, conclusion):
    result = ReportData.load(ROOT / "tests/fixtures/0.2/outputs/dated/blend")
    intervals = [Interval(score, score - 0.05, score + 0.05) for score in scores]
    rows = [AuditRow(str(place), 100, "kind", score, score) for place, score in enumerate(intervals)]
    (paragraph,) = conclusions(result, [Audit("", True, rows)])
    assert conclusion in paragraph


def test_pieces_become_their_word_unless_too_few_texts_have_it():
    texts = ["my refund, please", "a refund for the card", "no refund came", "Zebulon has the card", "card lost again"]
    corpus = job_of(
        "svm", pd.DataFrame({"text": texts, "kind": list("aaabb")}), {"targets": ["kind"]}, folds=2
    ).cv.corpus
    pieces = {"card": 3, "efun": 2, " ref": 1.5, "zebu": 1, "ebu": 0.9, "d f": 0.5}
    terms = [(Ngram("characters", piece), weight) for piece, weight in pieces.items()]
    assert [ngram.text for ngram in WholeWords(corpus, 3).joined(terms)] == ["refund", "card", "zebu", "d f"]
    assert WholeWords(corpus, 1).whole(Ngram("characters", "zebu")).text == "zebulon"


@pytest.mark.parametrize(
    ("kind", "piece", "is_shown"),
    [
        ("characters", "d luc", True),
        ("words", "luck !", True),
        ("characters", "运", True),
        ("words", "!", False),
        ("characters", "d l", False),
        ("characters", "e _nu", False),
    ],
)
def test_only_readable_pieces_are_said_to_mislead(kind, piece, is_shown):
    assert _is_readable(Ngram(kind, piece), "Good luck! 好运 Phone 3346837575") == is_shown


@pytest.mark.parametrize(("held_out_low", "is_chance"), [(0.8, True), (0.87, False)])
def test_a_miss_is_not_called_chance_after_a_clear_drop(held_out_low, is_chance):
    result = ReportData.load(ROOT / "tests/fixtures/0.2/outputs/recall/blend")
    missed = replace(result.outcomes[0], level=0.8, score=Interval(0.75, 0.68, 0.81), verdict="unclear")
    met = replace(missed, score=Interval(0.9, held_out_low, 0.94), verdict="holds")
    summary = replace(result.summary, require={"test": [missed], "out-of-fold": [met]})
    result = replace(result, summary=summary, analysis=replace(result.analysis, on_test=True))
    assert ("may be chance" in wording.on_miss(result)) == is_chance


def test_a_large_table_under_a_requirement_says_which_folds_served_what():
    result = ReportData.load(ROOT / "tests/fixtures/0.2/outputs/recall/blend")
    searches = [
        replace(search, trials=[trial._replace(fold_scores=trial.fold_scores[:1]) for trial in search.trials])
        for search in result.searches
    ]
    text = methods(replace(result, searches=searches, setup=replace(result.setup, folds=5)))
    assert "on only 1 of the folds" in text
    assert "out-of-fold predictions below are of 5 of the 5 folds" in text


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/fixtures/0.2/outputs/*/*/.report-data.json")), ids=lambda path: path.parts[-3]
)
def test_the_data_that_the_release_stored_is_rendered(path):
    result = ReportData.load(path.parent)
    Path("model.gramtune").touch()
    rows = [Comparison(result, target, result.score("test", target)) for target in result.setup.report_targets]
    write_page(Path("report.html"), "demo", rows, [], lambda _: Path(), lambda _: [])
    assert result.summary.baselines[0].result.texts()[0] in Path("report.html").read_text()
