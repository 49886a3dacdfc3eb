"""A warning about a study's data or result reaches the summary, the page, the terminal and Python."""

import html
import re
from pathlib import Path

import pytest

import gramtune
from gramtune.runtime.errors import GramtuneWarning
from tests.support import FEATURES, summary, table, write_study

pytestmark = pytest.mark.usefixtures("light_runs")
CONCERNS = ("1 of 80 texts are empty", "The intervals rest on only 12 test rows")


@pytest.fixture
def study():
    """Both of its variants meet one flaw of the data, and both of its results one of the test set."""
    train = table()
    train.loc[0, "text"] = ""
    keys = {"variants": ["svm", "nb-svm"], "trials": 1, "blend": True, "space": FEATURES}
    return write_study("svm", {"targets": ["kind"]}, train, table(12, seed=1), **keys)


def mentions(messages):
    return [sum(concern in message for message in messages) for concern in CONCERNS]


def on_the_page():
    page = Path("storage/demo/report.html").read_text(encoding="utf-8")
    return list(
        map(html.unescape, re.findall('<p class="warning"><b>Warning:</b> (.*?)</p>', re.sub("</?code>", "`", page)))
    )


def printed(outcome):
    assert "Warning" not in outcome.out
    return re.findall("^Warning: (.*)", outcome.err, re.MULTILINE)


def test_a_command_prints_each_once_also_when_the_outputs_are_current(study, command):
    said = printed(command("run", study, "--variant", "svm,nb-svm"))
    stored = [summary(name)["warnings"] for name in ("svm", "nb-svm", "blend")]
    assert list(map(mentions, stored)) == [[1, 1]] * 3
    assert sorted(said) == sorted(on_the_page()) == sorted(set().union(*stored))
    assert mentions(printed(command("report", study))) == mentions(on_the_page()) == [1, 1]


def test_in_python_they_are_warnings_of_the_callers_line(study, capsys):
    with pytest.warns(GramtuneWarning) as caught:
        stored = gramtune.run(study, workers=1)["blend"]["warnings"]
    assert mentions(stored) == [1, 1]
    assert [str(warning.message) for warning in caught] == stored == on_the_page()
    assert {warning.filename for warning in caught} == {__file__}
    assert mentions(capsys.readouterr()) == [0, 0]


def test_an_estimator_warns_and_keeps_the_warning():
    rows = table()
    with pytest.warns(GramtuneWarning, match=CONCERNS[0]) as caught:
        fitted = gramtune.TextRegressor(1, n_jobs=1, space=FEATURES).fit(["", *rows.text[1:]], rows.x)
    assert [str(warning.message) for warning in caught] == fitted.summary_["warnings"]
