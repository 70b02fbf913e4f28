"""Drawing a chart with Matplotlib."""

import threading
import warnings
from datetime import datetime
from itertools import groupby
from math import isnan
from typing import IO, Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.ticker import MaxNLocator

from planfold.tools.artifacts.points import Points

_STYLE: dict[Any, Any] = {
    "font.size": 11,
    # Otherwise text between two dollar signs is a formula.
    "text.parse_math": False,
    # Text stays text, which a viewer draws with fonts of its own.
    "svg.fonttype": "none",
    # The same rows give the same file.
    "svg.hashsalt": "planfold",
    "date.converter": "concise",
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.12,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e3e6ea",
    "legend.frameon": False,
}
_OWN_FONT = "DejaVu Sans"
_WIDTH, _HEIGHT, _INCHES_A_BAR = 8, 4.8, 0.26
# How many characters fit side by side under the chart.
_ACROSS = 72
_LONGEST_LABEL, _LONGEST_TITLE = 44, 76
# Matplotlib's settings are global.
_turn = threading.Lock()


def draw(points: Points, title: str, suffix: str, file: IO[bytes], notes: list[str]) -> None:
    y_name = ", ".join(points.series)
    title = _shown(title or f"{y_name} by {points.x_name}", _LONGEST_TITLE)
    labels = [_shown(x, _LONGEST_LABEL) for x in points.x] if points.has_labels else []
    fonts, lacking = _fonts_for("".join([title, points.x_name, y_name, *labels]))
    if lacking and suffix == ".png":
        notes.append(f"No font here has {lacking[:10]}, which show as boxes. An .svg keeps them.")
    style = {**_STYLE, "font.family": [*fonts, "sans-serif"]}
    with _turn, matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((_WIDTH, _HEIGHT), dpi=150, layout="constrained")
        axes = figure.subplots()
        figure.suptitle(title, fontweight="bold")
        names = [_shown(name, _LONGEST_TITLE) for name in (points.x_name, y_name)]
        if points.kind == "pie":
            _pie(axes, points, labels, names)
        else:
            marks = (_bars if points.kind == "bar" else _dots)(axes, points, labels, names)
            if len(marks) > 1:
                shown = [_shown(name, _LONGEST_LABEL) for name in points.series]
                figure.legend(marks, shown, loc="outside lower center", ncols=min(len(marks), 3))
        metadata = {"Date": None, "Title": title} if suffix == ".svg" else {"Title": title}
        figure.savefig(file, format=suffix[1:], metadata=metadata)


def _bars(axes: Axes, points: Points, labels: list[str], names: list[str]) -> list[Any]:
    """They lie on their side where their labels would not fit under them."""
    count, room = len(points.series), 0.8 / len(points.series)
    figures = [[_figure(n) for n in values] for values in points.series.values()]
    is_upright = len(labels) * (max(map(len, labels)) + 1) <= _ACROSS
    longest = max(len(text) for texts in figures for text in texts)
    marks = []
    for at, (values, texts) in enumerate(zip(points.series.values(), figures, strict=True)):
        places = [place + (at - (count - 1) / 2) * room for place in range(len(labels))]
        marks.append((axes.bar if is_upright else axes.barh)(places, values, room))
        if not is_upright or len(labels) * count * (longest + 1) <= _ACROSS:
            axes.bar_label(marks[-1], texts, padding=3, fontsize=9)
    across, up = (axes.xaxis, axes.yaxis) if is_upright else (axes.yaxis, axes.xaxis)
    across.set_ticks(range(len(labels)), labels)
    across.set_label_text(names[0])
    _as_values(up, names[1], points)
    (axes.set_ymargin if is_upright else axes.set_xmargin)(0.12)
    if not is_upright:
        axes.set_ylim(len(labels) - 0.4, -0.6)
        up.set_major_locator(MaxNLocator(5, integer=_are_whole(points), steps=[1, 2, 5, 10]))
        height = 1.6 + _INCHES_A_BAR * len(labels) * (count + 1) / 2
        axes.figure.set_figheight(min(max(height, 3), 60))  # type: ignore[union-attr]
    return marks


def _dots(axes: Axes, points: Points, labels: list[str], names: list[str]) -> list[Any]:
    places: Any = points.x
    if labels:
        numbers = {x: at for at, x in enumerate(dict.fromkeys(points.x))}
        places, shown = [numbers[x] for x in points.x], dict(zip(points.x, labels, strict=True))
        step = -(-len(numbers) // 24)
        ticks = list(shown.values())[::step]
        is_crowded = len(ticks) * (max(map(len, ticks)) + 1) > _ACROSS
        slant: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(0, len(numbers), step), ticks, **(slant if is_crowded else {}))
    elif not isinstance(places[0], datetime):
        axes.ticklabel_format(axis="x", style="plain", useOffset=False)
        axes.locator_params("x", nbins=7, integer=all(type(x) is int for x in places))
    axes.set_xlabel(names[0])
    _as_values(axes.yaxis, names[1], points)
    line, size = ("-", 4 if len(places) <= 60 else 1) if points.kind == "line" else ("", 4)
    return [axes.plot(places, ys, f"o{line}", markersize=size)[0] for ys in points.series.values()]


def _pie(axes: Axes, points: Points, labels: list[str], names: list[str]) -> None:
    [values] = points.series.values()
    shades = matplotlib.colormaps["tab20"]
    colors = [shades(at) for at in (*range(0, 20, 2), *range(1, 20, 2))]
    wedges = axes.pie(values, colors=colors, startangle=90, counterclock=False)[0]
    shares = [
        f"{label}: {_figure(n)} ({n / sum(values):.0%})"
        for label, n in zip(labels, values, strict=True)
    ]
    axes.figure.legend(wedges, shares, title=names[0], loc="outside right center", fontsize=9)
    axes.set_xlabel(names[1])


def _as_values(axis: Any, name: str, points: Points) -> None:
    axis.set_label_text(name)
    axis.set_major_formatter(lambda value, _: f"{round(value, 12) + 0:,.15g}")
    axis.get_major_locator().set_params(integer=_are_whole(points))
    axis.grid(visible=True)


def _are_whole(points: Points) -> bool:
    return all(n.is_integer() or isnan(n) for values in points.series.values() for n in values)


def _figure(number: float) -> str:
    if isnan(number):
        return ""
    if number.is_integer():
        return f"{number:,.0f}"
    return f"{number:,.2f}" if abs(number) >= 1 else f"{number:.3g}"


def _shown(text: str, most: int) -> str:
    """One line. A long one loses its middle, since names often differ only at the end."""
    # Joiners are not printable, and Persian and Indic words need them.
    line = "".join(c if c.isprintable() or c in "\u200c\u200d" else " " for c in text)
    return line if len(line) <= most else f"{line[: most - 15]}…{line[-14:]}"


def _fonts_for(text: str) -> tuple[list[str], str]:
    """The installed families that cover the text, and the characters that none has."""
    lacking, chosen = set(map(ord, text)) - {0x200C, 0x200D}, []
    fonts = [font for font in fontManager.ttflist if not font.name.startswith("Last Resort")]
    fonts.sort(key=lambda f: (f.name != _OWN_FONT, "Sans" not in f.name, f.name, f.weight != 400))
    for name, faces in groupby(fonts, lambda font: font.name):
        if not lacking:
            break
        face = FT2Font(next(faces).fname)
        if covered := set(filter(face.get_char_index, lacking)):
            chosen.append(name)
            lacking -= covered
    return chosen, "".join(map(chr, sorted(lacking)))
