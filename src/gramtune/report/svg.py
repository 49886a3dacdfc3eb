"""Small charts of lines and dots, written directly as SVG.

Importing matplotlib and drawing with it would add about a tenth to the run of a small study. This module has only
what the report's figures need: two axes, linear or logarithmic, with lines, bands and dots.
"""

import base64
import math
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

import numpy as np
from numpy.typing import ArrayLike

from gramtune.console import printable
from gramtune.runtime.arrays import Array

# All lengths are in pixels.
_WIDTH = 355
_LEFT = 72
_RIGHT = 19
_TOP = 24
_BOTTOM = 43
_LEGEND_ENTRY_WIDTH = 140

_PADDING = 0.05  # of an axis's span, at each end
_MOST_TICKS = 7


@dataclass(frozen=True)
class Axis:
    """An axis from `low` to `high`. `ticks` has the label of each value that is marked."""

    title: str
    low: float
    high: float
    ticks: Mapping[float, str]
    log: bool = False

    def shares(self, values: ArrayLike) -> Array:
        """How far along the axis each value lies, from 0 to 1."""
        numbers = np.asarray(values, float)
        if self.log:
            return np.asarray(np.log(numbers / self.low) / math.log(self.high / self.low))
        return np.asarray((numbers - self.low) / (self.high - self.low))


def linear_axis(title: str, values: ArrayLike, padded: bool = True, whole_numbers: bool = False) -> Axis:
    """An axis that covers the values, with ticks at round numbers."""
    low, high = _limits(values, _PADDING if padded else 0)
    step = _round_step(high - low)
    if whole_numbers:
        step = max(step, 1)
    ticks = [step * count for count in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]

    decimals = -math.floor(math.log10(step))
    largest = max(abs(low), abs(high))
    if largest >= 1e6 or largest < 1e-3:
        number_format = f".{max(math.floor(math.log10(largest)) + decimals, 0)}e"
    else:
        number_format = f".{max(decimals, 0)}f"
    return Axis(title, low, high, {tick: format(tick, number_format) for tick in ticks})


def log_axis(title: str, values: ArrayLike) -> Axis:
    """An axis that covers the positive values, with ticks at 1 and 3 times the powers of ten."""
    lowest_power, highest_power = _limits(np.log10(np.asarray(values, float)), _PADDING)
    low = 10**lowest_power
    high = 10**highest_power
    factors = (1, 3) if highest_power - lowest_power < 3 else (1,)
    powers = range(math.floor(lowest_power), math.ceil(highest_power) + 1)
    ticks = [factor * 10.0**power for power in powers for factor in factors if low <= factor * 10.0**power <= high]
    if len(ticks) < 2:  # So short an axis is nearly linear.
        return Axis(title, low, high, linear_axis(title, [low, high], padded=False).ticks, log=True)
    ticks = ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]
    return Axis(title, low, high, {tick: f"{tick:g}" for tick in ticks}, log=True)


def _limits(values: ArrayLike, padding: float) -> tuple[float, float]:
    """The ends of an axis for the finite values. Values that are all equal get some room on both sides."""
    numbers = np.asarray(values, float)
    numbers = numbers[np.isfinite(numbers)]
    if not numbers.size:
        return 0, 1
    low = float(numbers.min())
    high = float(numbers.max())
    room = padding * (high - low)
    if math.isclose(low, high):
        room = _PADDING * (abs(high) or 1)
    return low - room, high + room


def _round_step(span: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that divides the span into few enough steps."""
    least = span / (_MOST_TICKS - 1)
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


class Chart:
    """Marks on two axes. Later marks are drawn over earlier marks, and a point that is not finite is left out."""

    def __init__(self, x_axis: Axis, y_axis: Axis, height: int = 240) -> None:
        self._x_axis = x_axis
        self._y_axis = y_axis
        self._height = height
        self._legend_entries = 0
        self._elements: list[str] = []
        self._draw_axes()

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, width: float = 2) -> None:
        points = _listed(self._pixels(x, y))
        self._elements.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>')

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str) -> None:
        """Shade the area between two lines."""
        outline = _listed(np.vstack([self._pixels(x, low), self._pixels(x, high)[::-1]]))
        self._elements.append(f'<polygon points="{outline}" fill="{colour}" opacity="0.18"/>')

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str, size: float, diamonds: bool = False) -> None:
        """Dots of the diameter `size`. Dots that nearly coincide are drawn once, which keeps the page small."""
        pixels = self._pixels(x, y)
        _, distinct = np.unique(np.round(pixels / (size / 2)), axis=0, return_index=True)
        self._draw_dots(pixels[distinct], colour, size, diamonds)

    def legend_entry(self, label: str, colour: str, diamonds: bool = False) -> None:
        """Name one kind of dot, in a row above the chart."""
        left = _LEFT + _LEGEND_ENTRY_WIDTH * self._legend_entries
        self._legend_entries += 1
        self._draw_dots(np.array([[left, _TOP - 14]]), colour, 7, diamonds)
        self._draw_text(left + 9, _TOP - 10, label, 'text-anchor="start"')

    def url(self) -> str:
        """The chart as a data URL. Its white background keeps it legible on a dark page."""
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{self._height}" '
            f'viewBox="0 0 {_WIDTH} {self._height}" font-family="sans-serif" font-size="11" text-anchor="middle">'
            f'<rect width="100%" height="100%" fill="white"/>{"".join(self._elements)}</svg>'
        )
        return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()

    def _pixels(self, x: ArrayLike, y: ArrayLike) -> Array:
        """(points, 2) the places of the points in the picture, whose origin is at the top left."""
        across = _LEFT + self._x_axis.shares(x) * (_WIDTH - _LEFT - _RIGHT)
        down = _TOP + (1 - self._y_axis.shares(y)) * (self._height - _TOP - _BOTTOM)
        pixels = np.column_stack([across, down])
        return np.asarray(pixels[np.isfinite(pixels).all(axis=1)])

    def _draw_axes(self) -> None:
        bottom = self._height - _BOTTOM
        right = _WIDTH - _RIGHT
        path = f"M{_LEFT} {_TOP}V{bottom}H{right}"
        for value, label in self._x_axis.ticks.items():
            across = self._pixels([value], [self._y_axis.low])[0, 0]
            path += f"M{across:.1f} {bottom}v4"
            self._draw_text(across, bottom + 17, label)
        for value, label in self._y_axis.ticks.items():
            down = self._pixels([self._x_axis.low], [value])[0, 1]
            path += f"M{_LEFT} {down:.1f}h-4"
            self._draw_text(_LEFT - 7, down + 4, label, 'text-anchor="end"')
        self._elements.append(f'<path d="{path}" fill="none" stroke="black"/>')
        self._draw_text((_LEFT + right) / 2, bottom + 35, self._x_axis.title, 'font-size="12"')
        self._draw_text(-(_TOP + bottom) / 2, 16, self._y_axis.title, 'font-size="12" transform="rotate(-90)"')

    def _draw_dots(self, pixels: Array, colour: str, size: float, diamonds: bool) -> None:
        # Each dot is a line of almost no length, whose caps give it its shape. A slanted square cap is a diamond.
        path = "".join(f"M{across:.1f} {down:.1f}l.01 .01" for across, down in pixels.tolist())
        cap = "square" if diamonds else "round"
        self._elements.append(f'<path d="{path}" stroke="{colour}" stroke-width="{size:.1f}" stroke-linecap="{cap}"/>')

    def _draw_text(self, across: float, down: float, text: str, attributes: str = "") -> None:
        self._elements.append(f'<text x="{across:.1f}" y="{down:.1f}" {attributes}>{escape(printable(text))}</text>')


def _listed(pixels: Array) -> str:
    return " ".join(f"{across:.1f},{down:.1f}" for across, down in pixels.tolist())
