"""No number or word of a report is cut off, broken or overlaid, on a phone, a desktop or paper."""

import re

import numpy as np
import pytest

import gramtune
from tests.conftest import missing
from tests.firefox import evaluate_in_firefox, find_firefox
from tests.support import SMALL_SPACE, rich_table, table

pytestmark = pytest.mark.slow
A4_BETWEEN_MARGINS = 703
MEASURE = """document => {
  const view = document.defaultView, walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const width = document.documentElement.clientWidth, clipped = [];
  let shown = 0;
  document.querySelectorAll("details").forEach(fold => fold.open = true);
  while (walker.nextNode()) {
    const node = walker.currentNode, cell = node.parentElement.closest("td");
    for (const number of node.data.matchAll(/(?<![\\w.])[-+]?\\d[\\d.,]*(?!\\w)|[a-z]{2,}/g)) {
      const range = document.createRange();
      range.setStart(node, number.index);
      range.setEnd(node, number.index + number[0].length);
      const boxes = [...range.getClientRects()].filter(box => box.width);
      if (!boxes.length) continue;
      shown += 1;
      const limits = [{left: 0, right: width}];
      for (let outer = node.parentElement; outer != document.body; outer = outer.parentElement)
        if (outer == cell || view.getComputedStyle(outer).overflowX != "visible")
          limits.push(outer.getBoundingClientRect());
      const outside = limits.some(limit => boxes[0].left < limit.left - 1 || boxes[0].right > limit.right + 1);
      const tiny = parseFloat(view.getComputedStyle(node.parentElement).fontSize) < 7;
      if (outside || tiny || (cell && boxes.length > 1)) clipped.push(node.data.trim().slice(0, 60));
    }
  }
  return {shown, clipped, overflow: document.documentElement.scrollWidth - width};
}"""


def many_classes(size, seed):
    frame = table(size, seed, kinds=77)
    return frame.assign(kind="a_rather_long_name_of_the_intent_" + frame.kind)


def many_labels(size, seed):
    frame = table(size, seed, kinds=14, levels=14)
    return frame.assign(tags="feeling_" + frame.kind + ",mood_" + frame.level)


def many_numbers(size, seed):
    frame = rich_table(size, seed)
    return frame.assign(vocabulary_control=frame.x * 12345, appropriateness=frame.y / 1000, coherence=np.exp(frame.y))


STUDIES = {
    "77 classes": (many_classes, ["svm"], {"targets": ["kind"], "audit": ["level"]}),
    "sets of labels": (many_labels, ["svm", "nb-svm"], {"targets": ["tags"], "multilabel": True}),
    "several numbers": (
        many_numbers,
        ["ridge-factored"],
        {"targets": ["x", "vocabulary_control", "appropriateness", "coherence"], "combine": "none", "audit": ["city"]},
    ),
    "several classes": (table, ["svm-hierarchical", "svm"], {"targets": ["kind", "level"], "audit": ["part"]}),
}


def assert_whole(measured):
    assert measured["shown"] > 300
    assert (measured["clipped"], measured["overflow"]) == ([], 0)


@pytest.mark.parametrize("study", STUDIES)
def test_nothing_is_clipped(study, page, tmp_path):
    rows, variants, data = STUDIES[study]
    keys = {
        "variants": variants,
        "trials": 3,
        "folds": 2,
        "ensemble": 2,
        "blend": True,
        "data": {"text": "text"} | data,
    }
    keys |= {"space": SMALL_SPACE | {"sublinear_tf": [True, False], "tokens": ["whitespace", "punctuation"]}}
    gramtune.run(keys, variant=variants, train=rows(400, 0), test=rows(300, 1), workers=1)
    report = tmp_path / "storage/study/report.html"

    page.goto(report.as_uri())
    assert 1 < len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 10
    for width, media in ((390, "screen"), (820, "screen"), (1280, "screen"), (A4_BETWEEN_MARGINS, "print")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert_whole(page.evaluate(f"({MEASURE})(document)"))
    if not find_firefox():
        missing("Firefox")
    for measured in evaluate_in_firefox(report, MEASURE, (390, 1280)):
        assert_whole(measured)


def test_the_measure_sees_a_table_that_scrolls(page):
    table = '<table><tr><td style="min-width: 30px">a</td><td>0.731</td></table>'
    page.set_content(f'<div style="width: 40px; overflow-x: auto">{table}</div>')
    assert page.evaluate(f"({MEASURE})(document)")["clipped"] == ["0.731"]
