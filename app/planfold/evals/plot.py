"""A report as an SVG picture: a row for each strategy and model, and a panel for each measure."""

from collections.abc import Callable
from xml.etree.ElementTree import Element, SubElement, tostring

from planfold.evals.report import Report, Summary

_ROW, _TOP, _MARGIN, _LETTER = 30, 68, 16, 7.4
_INK, _FAINT, _TRACK = "#1f2933", "#616e7c", "#eef1f4"
_ACCURACY_WIDTH, _BAR_WIDTH, _FIGURE_WIDTH = 220, 90, 68
_COSTS: dict[str, tuple[Callable[[Summary], float], str]] = {
    "Model calls a run": (lambda summary: summary.model_calls, ".1f"),
    "Tokens a run": (lambda summary: summary.tokens, ",.0f"),
    "Seconds a run": (lambda summary: summary.seconds, ",.2f"),
}


def plot(report: Report, title: str) -> str:
    labels = [_short(label) for label in report.labels]
    left = 2 * _MARGIN + _LETTER * max(map(len, labels))
    costs_at = left + _ACCURACY_WIDTH + _FIGURE_WIDTH + _MARGIN
    width = costs_at + len(_COSTS) * (_BAR_WIDTH + _FIGURE_WIDTH)
    height = _TOP + _ROW * len(labels)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    _set(svg, viewBox=f"0 0 {width:g} {height}", width=width, height=height)
    _set(svg, font_family="system-ui, sans-serif", font_size=13, fill=_INK)
    SubElement(svg, "title").text = f"Accuracy and cost: {_short(title)}"
    _add(svg, "rect", width=width, height=height, fill="#fff")
    _add(svg, "text", _short(title), x=_MARGIN, y=24, font_weight=600)
    _add(svg, "text", "Accuracy, with its 95% interval", x=left, y=_TOP - 20, fill=_FAINT)
    middles = [_TOP + _ROW * row for row in range(len(labels))]
    for y, label, summary in zip(middles, labels, report.summaries, strict=True):
        _add(svg, "text", label, x=_MARGIN, y=y + 4)
        _accuracy(svg, summary, left, y)
    for number, (name, (measure, form)) in enumerate(_COSTS.items()):
        x = costs_at + number * (_BAR_WIDTH + _FIGURE_WIDTH)
        _add(svg, "text", name, x=x, y=_TOP - 20, fill=_FAINT)
        values = [measure(summary) for summary in report.summaries]
        for y, value in zip(middles, values, strict=True):
            length = _BAR_WIDTH * value / (max(values) or 1)
            _add(svg, "rect", x=x, y=y - 8, width=length, height=16, fill="#9aa5b1")
            _add(svg, "text", format(value, form), x=x + length + 6, y=y + 4)
    return tostring(svg, encoding="unicode") + "\n"


def _accuracy(svg: Element, summary: Summary, x: float, y: float) -> None:
    low, high = (x + _ACCURACY_WIDTH * end for end in summary.interval)
    for share, colour in ((1, _TRACK), (summary.accuracy, "#6aa8e8")):
        _add(svg, "rect", x=x, y=y - 8, width=_ACCURACY_WIDTH * share, height=16, fill=colour)
    whisker = f"M{low:.1f} {y - 4}v8m0 -4H{high:.1f}m0 -4v8"
    _add(svg, "path", d=whisker, stroke=_INK, stroke_width=1.5, fill="none")
    _add(svg, "text", f"{summary.accuracy:.1%}", x=x + _ACCURACY_WIDTH + 8, y=y + 4)


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: float | str) -> None:
    element = SubElement(parent, tag)
    element.text = text
    _set(element, **attributes)


def _set(element: Element, **attributes: float | str) -> None:
    for name, value in attributes.items():
        element.set(name.replace("_", "-"), value if isinstance(value, str) else f"{value:g}")


def _short(text: str) -> str:
    """XML has no way to write a control character."""
    line = "".join(filter(str.isprintable, text))
    return line if len(line) <= 60 else f"{line[:59]}…"
