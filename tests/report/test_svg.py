"""The figures' pictures, read back as a viewer would read them."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from gramtune.report.svg import Axis, Chart, linear_axis, log_axis


def elements(chart, tag):
    root = ElementTree.fromstring(base64.b64decode(chart.url().partition(",")[2]))
    return root.findall(f"{{http://www.w3.org/2000/svg}}{tag}")


def dots(chart):
    """(dots, 2) the places of the last dots that were drawn."""
    return np.array(re.findall(r"M([\d.]+) ([\d.]+)", elements(chart, "path")[-1].get("d")), float)


def test_a_dot_lies_at_the_ticks_of_its_values():
    chart = Chart(log_axis("C", [0.01, 500]), linear_axis("score", [0.61, 0.79]))
    chart.dots([], [], "grey", size=4)
    chart.dots([10, np.nan], [0.75, 0.7], "blue", size=4)
    labels = {text.text: text for text in elements(chart, "text")}
    ((across, down),) = dots(chart)
    assert across == pytest.approx(float(labels["10"].get("x")), abs=0.1)
    assert down == pytest.approx(float(labels["0.75"].get("y")), abs=5)  # The label's baseline is below its tick.
    assert float(labels["0.75"].get("y")) < float(labels["0.65"].get("y"))
    places = [float(labels[power].get("x")) for power in ("0.1", "1", "10")]
    assert places[1] - places[0] == pytest.approx(places[2] - places[1], abs=0.2)


@pytest.mark.parametrize("make_axis", [linear_axis, log_axis])
@pytest.mark.parametrize(
    "values", [[1, 1], [0.3, 0.1 + 0.2], [0.71231, 0.71234], [4, 9], [3e-9, 8e-9], [1e-6, 1e12], [2e6, 2.1e6]]
)
def test_ticks_are_few_and_say_their_values(make_axis, values):
    axis = make_axis("title", values)
    assert axis.low < min(values) <= max(values) < axis.high
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 7
    assert [float(label) for label in axis.ticks.values()] == pytest.approx(list(axis.ticks), rel=1e-9, abs=0)


def test_a_label_is_text():
    chart = Chart(Axis("<b>&", -0.5, 0.5, {0: "</text>\x1b"}), linear_axis("score", [np.nan]))
    assert {"<b>&", "</text>\\x1b"} <= {text.text for text in elements(chart, "text")}


def test_very_many_dots_make_a_small_picture():
    x, y = np.random.RandomState(0).random_sample((2, 100_000))
    chart = Chart(linear_axis("x", x), linear_axis("y", y))
    chart.dots(x, y, "blue", size=4)
    assert 5000 < len(dots(chart)) < 12_000
