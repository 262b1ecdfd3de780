"""The page's charts, drawn by Vega-Lite into SVG so that the page needs no script."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from markupsafe import Markup
from vl_convert import vegalite_to_svg

from nextitem.report.results import Results
from nextitem.report.slices import by_length
from nextitem.report.tables import Table

_PALETTE = (
    "#2563eb",
    "#ea580c",
    "#16a34a",
    "#9333ea",
    "#dc2626",
    "#0891b2",
    "#ca8a04",
    "#db2777",
    "#4d7c0f",
    "#78350f",
)
GREY = "#a8b0bd"
_STYLE = {
    "font": "sans-serif",
    "view": {"stroke": None},
    "axis": {"gridColor": "#eceff3", "domainColor": "#cbd2dc", "tickColor": "#cbd2dc", "titleFontWeight": "normal"}
    | {"labelColor": "#556070", "titleColor": "#556070", "labelFontSize": 11, "titleFontSize": 12, "tickCount": 5}
    | {"titlePadding": 10},
}
_LINES = {"type": "line", "point": {"size": 28, "opacity": 1}, "strokeWidth": 2}


class Chart(NamedTuple):
    title: str
    svg: Markup
    legend: Mapping[str, str]  # label -> colour


def colours(labels: Iterable[str]) -> dict[str, str]:
    """For the first few."""
    return dict(zip(labels, _PALETTE, strict=False))


def _draw(
    title: str, rows: list[dict[str, Any]], x: dict[str, Any], y: str, legend: Mapping[str, str], *layers: Any
) -> Chart | None:
    if not rows:
        return None
    encoding = {
        "x": {"field": "x", **x},
        "y": {"field": "y", "type": "quantitative", "title": f"{y}, %", "scale": {"zero": False}},
        "color": {"field": "colour", "type": "nominal", "scale": None},
    }
    spec = {
        "data": {"values": rows},
        "encoding": encoding,
        "layer": layers,
        "width": 290,
        "height": 200,
        "config": _STYLE,
    }
    return Chart(title, Markup(vegalite_to_svg(spec, allowed_base_urls=[])), legend)  # Vega escapes all text


def _steps(title: str) -> dict[str, Any]:
    return {"type": "ordinal", "title": title, "sort": None, "axis": {"labelAngle": 0}}


def against_time(results: Results) -> Chart | None:
    legend = colours(results.runs)
    rows = [
        {"x": max(run.seconds, 0.01), "y": 100 * run.metrics[results.metric], "colour": legend.get(name, GREY)}
        for name, run in reversed(results.runs.items())
        if run.seconds is not None
    ]
    x = {"type": "quantitative", "title": "seconds, with the refit", "scale": {"type": "log"}, "axis": {"grid": False}}
    legend |= {"others": GREY} if len(results.runs) > len(legend) else {}
    dots = {"mark": {"type": "circle", "size": 110, "opacity": 0.9}}
    return _draw("Accuracy against training time", rows, x, results.metric, legend, dots)


def learning_curves(table: Table) -> Chart | None:
    palette = colours(row.label for row in table.rows)
    curves = {row.label: row.run.curve for row in table.rows if len(row.run.curve) > 1 and row.label in palette}
    rows = [
        {"x": point["epoch"], "y": 100 * point["recall@20"], "colour": palette[label]}
        for label, curve in curves.items()
        for point in curve
    ]
    last = max(map(len, curves.values()), default=1)
    ticks = {"values": list(range(1, last + 1, -(-last // 6))), "format": "d"}
    x = {"type": "quantitative", "title": "epoch", "scale": {"zero": False, "nice": False}, "axis": ticks}
    legend = {label: palette[label] for label in curves}
    return _draw("Learning curves", rows, x, "validation recall@20", legend, {"mark": _LINES | {"point": False}})


def against_length(results: Results) -> Chart | None:
    slices, legend = by_length(results), colours(results.runs)
    rows = [
        {"x": label, "y": 100 * recall, "colour": colour}
        for name, colour in legend.items()
        for label, recall in zip(slices.labels, slices.recalls[name], strict=True)
    ]
    x = _steps("events in the history")
    return _draw("Accuracy by history length", rows, x, f"recall@{results.k}", legend, {"mark": _LINES})


def sweep(table: Table) -> Chart | None:
    rows = [
        {"x": row.label, "y": 100 * (row.cells[0].mean or 0), "colour": _PALETTE[0]}
        | {"low": 100 * row.interval[0], "high": 100 * row.interval[1]}
        for row in table.rows
    ]
    band = {"mark": {"type": "area", "opacity": 0.13}, "encoding": {"y": {"field": "low"}, "y2": {"field": "high"}}}
    title = table.title.partition(": ")[2]
    return _draw(f"{title}, with 95% intervals", rows, _steps(title), table.results.metric, {}, band, {"mark": _LINES})
