import sys
from pathlib import Path

import numpy as np
import pytest
from jinja2 import DictLoader, Environment
from scipy.stats import binomtest

from gramtune.evaluation.reliability import reliability
from gramtune.metrics.scored_set import ScoredSet
from gramtune.report.page import _CompiledTemplates, _prose
from tests.support import read_tsv, summary, table, write_study

MARKUP = "<script>alert(1)</script>[/b]"


@pytest.fixture
def read_report(page):
    """Open the report on a narrow screen, and return its text. It must be silent and self-contained."""

    def read():
        troubles = []
        address = Path("storage/demo/report.html").resolve().as_uri()
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda request: request.url == address or troubles.append(request.url))
        page.set_viewport_size({"width": 380, "height": 800})
        page.goto(address)
        assert not troubles
        page.eval_on_selector_all("details", "folds => folds.forEach(fold => fold.open = true)")
        assert (
            page.locator("nav a").evaluate_all("links => links.filter(a => document.querySelector(a.hash)).length") == 6
        )
        assert page.evaluate("document.scripts.length") == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page.inner_text("body")

    return read


@pytest.mark.slow
def test_users_text_shows_as_typed(command, read_report):
    train, test = (
        frame.assign(text=frame.text + np.where(frame.kind == "k000", " <b>", ""), region=MARKUP + "\x1b[2J")
        .replace({"k000": MARKUP})
        .rename(columns={"kind": "<i>[red]"})
        for frame in (table(), table(30, seed=1))
    )
    outcome = command("run", write_study("svm", {"targets": ["<i>[red]"], "audit": ["region"]}, train, test))
    printed = command("check", "study.toml").out + command("explain", "storage/demo/svm/model.gramtune", "<b>").out
    assert "<i>[red]" in outcome.out
    assert f"<i>[red] = {MARKUP}" in printed
    text = read_report()
    assert all(part in text for part in (f"<i>[red] = {MARKUP}", "<b>", MARKUP + "\\x1b[2J", "gold ↓ predicted"))


@pytest.mark.slow
def test_one_trial_and_no_test_set(command, read_report, page):
    command("run", write_study(test=False, trials=1, data={"audit": ["kind"]}))
    text = read_report()
    assert all(part in text for part in ("There is no labelled test set", "out-of-fold", "We ran 1 trial,"))
    assert "nan" not in text.split()

    predictions = read_tsv("storage/demo/ridge/cv-predictions.tsv").astype(float)
    error = (predictions.predicted_sum - predictions.gold_sum)[table().kind == "k002"].mean()
    assert f"{error:+.3f}" in page.locator("tr", has_text="k002").inner_text()


@pytest.mark.slow
def test_variants_from_separate_runs_stand_side_by_side(command, read_report, page):
    command("run", write_study(trials=300), "--nested")
    command("worker", "study.toml", "--variant", "ridge-factored", "--trials", 1)
    assert command("report", "study.toml").out.strip() == "storage/demo/report.html"
    text = read_report()
    written = summary()
    test = written["scores"]["test"]["sum"]["rmse"]
    assert f"95% interval {test['low']:.3f} to {test['high']:.3f}" in text
    for part in (
        f"{written['cv']['nested']:.3f}",
        "from ridge",
        "its best trial alone",
        "always the mean",
        "rank-error-sd",
        "Importance of",
    ):
        assert part in text

    drawn = (
        "rows => rows.map(row => [parseFloat(row.cells[1].innerText), parseFloat(row.querySelector('b').style.left)])"
    )
    scores, places = np.array(page.eval_on_selector_all("tr:has(.track)", drawn)).T
    # All marks share one scale, so their places are a linear function of their scores.
    assert np.polyval(np.polyfit(scores, places, 1), scores) == pytest.approx(places, abs=0.2)


@pytest.mark.slow
def test_the_precision_recall_curve(command, read_report, page):
    printed = command("run", write_study("word-logistic")).out
    text = read_report()
    assert "plain-f1" in text
    assert all("are those of the class Yes." in shown for shown in (printed, text))
    assert page.get_by_alt_text("Precision against recall").count() == 1


def test_backticks_become_code_but_not_in_what_a_message_quotes():
    shown = _prose("The model's `a<b` isn't '`<i>`' or `c`.").unescape()
    assert shown == "The model's <code>a<b</code> isn't '`<i>`' or <code>c</code>."
    assert "<i>" not in _prose("<i> `<i>` '<i>'")


def test_each_confidence_cut_off_has_the_exact_interval_of_its_accuracy():
    random = np.random.RandomState(0)
    confidence = random.uniform(0.5, 1, 400)
    gold = (random.random_sample(400) > confidence).astype(int)
    probabilities = np.c_[confidence, 1 - confidence]
    scored = ScoredSet(gold, np.zeros(400, int), np.ones(400), probabilities=probabilities)
    alone, paired = (
        reliability(scored, scored, groups).coverage for groups in (np.arange(400), gold.argsort().argsort() // 2)
    )
    assert len(alone) == 11
    for limit, _, accuracy in alone:
        right = gold[confidence >= limit] == 0
        assert (accuracy.low, accuracy.high) == pytest.approx(binomtest(right.sum(), len(right)).proportion_ci())
    assert paired[0].accuracy.low < alone[0].accuracy.low


def test_damaged_or_unwritable_compiled_templates_are_compiled_again(tmp_path, monkeypatch):
    def render(folder):
        compiled = _CompiledTemplates()
        compiled.directory = str(folder)
        return (
            Environment(loader=DictLoader({"page": "{{ 1 + 1 }}"}), bytecode_cache=compiled)
            .get_template("page")
            .render()
        )

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    assert render(tmp_path / "cache") == "2"
    assert not (tmp_path / "cache").exists()
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    assert render(tmp_path / "cache") == "2"
    (stored,) = (tmp_path / "cache").iterdir()
    stored.write_bytes(stored.read_bytes()[:20])
    assert render(tmp_path / "cache") == "2"
    assert render(stored / "below a file") == "2"
