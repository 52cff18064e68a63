"""Partial dependence plots: how the prediction changes with each of the most important columns."""

import calendar
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator, MultipleLocator, PercentFormatter

from keras_dnn.report.charts import Chart, LineStyle, chart_svg, new_chart, unique_legend
from keras_dnn.report.figures import BLUE, COLOURS, MUTED, ORANGE
from keras_dnn.report.scores import baseline_title, rounding_like
from keras_dnn.tabular.inspection.partial_dependence import CYCLES, LEVELS, PartialDependence
from keras_dnn.tabular.labels import labels_of
from keras_dnn.tabular.model import TableModel
from scratch_ref.notation import Array

CLASSES = 4  # in one chart: with the baseline's lines, more would be hard to tell apart
HOUR = 3600
TICK_LABELS = {"month": list(calendar.month_abbr), "day_of_week": list(calendar.day_abbr)}
CAPTIONS = {
    "date": "Each point is a period of time.",
    "word": "The mean prediction for texts that contain each word. These common words move it most.",
}


class Line(NamedTuple):
    """One model's partial dependence for one output."""

    style: LineStyle
    values: Array


class Level(NamedTuple):
    """A row of a LevelChart: one level of a category, or one word."""

    name: str | None
    positions: list[tuple[LineStyle, float]]  # of its dots, from 0 to 1 along the scale
    value: str


class LevelChart(NamedTuple):
    """A dot plot for a category or text. The page draws it in HTML, since its labels are users' text."""

    title: str
    levels: list[Level]
    caption: str
    legend: Sequence[LineStyle]
    ends: tuple[str, str]


def partial_dependence_charts(
    model: TableModel, dependences: Sequence[PartialDependence]
) -> list[Chart | LevelChart]:
    """Plot each column's partial dependence, all to one scale."""
    if not dependences:
        return []
    all_lines = [_lines(model, dependence) for dependence in dependences]
    values = np.concatenate([line.values for lines in all_lines for line in lines])
    low, high = float(values.min()), float(values.max())
    if low == high:  # a constant prediction still needs a scale
        margin = abs(low) / 2 + 0.5
        low, high = low - margin, high + margin
    charts = []
    for dependence, lines in zip(dependences, all_lines, strict=True):
        draw = _level_chart if dependence.by in ("level", "word") else _line_chart
        charts.append(draw(model, dependence, lines, low, high))
    return charts


def _lines(model: TableModel, dependence: PartialDependence) -> list[Line]:
    """Return the network's lines, then the baseline's. Of many classes, take those that vary most."""
    is_multiclass = model.task == "multiclass"
    styles = {0: LineStyle("Network", BLUE)}  # by output
    if is_multiclass:
        classes = np.sort(np.argsort(-np.ptp(dependence.outputs, axis=0), kind="stable")[:CLASSES])
        styles = {k: LineStyle(labels_of(model)[k], COLOURS[i]) for i, k in enumerate(classes)}
    lines = [Line(style, dependence.outputs[:, k]) for k, style in styles.items()]
    if dependence.baseline is not None:
        name = baseline_title(model)
        for k, style in styles.items():
            colour = style.colour if is_multiclass else ORANGE
            lines.append(Line(LineStyle(name, colour, dashed=True), dependence.baseline[:, k]))
    return lines


def _line_chart(
    model: TableModel, dependence: PartialDependence, lines: Sequence[Line], low: float, high: float
) -> Chart:
    """Plot the partial dependence on a number or a date."""
    x = dependence.values
    column = dependence.column
    figure, axes = new_chart("", "Prediction" if model.classes is None else "Probability", height=2.6)
    for style, y in lines:
        if style.dashed:
            axes.plot(x, y, "--", color=style.colour, lw=1.1, zorder=2.5)
        else:
            axes.plot(x, y, ".-" if len(x) <= LEVELS else "-", color=style.colour, lw=1.8, zorder=3)
    margin = (high - low) / 15
    axes.set_ylim(low - margin, high + margin)

    caption = CAPTIONS.get(dependence.by, "")
    if dependence.by == "number":
        floor = np.full(len(dependence.deciles), 0.02)  # a rug of deciles, just above the axis
        axes.plot(dependence.deciles, floor, "|", color=MUTED, transform=axes.get_xaxis_transform())
        if column.unit:
            caption = f"In {column.unit}."
        elif column.format in ("minutes", "duration"):
            caption = f"{column.reason.capitalize()}."

    if dependence.by in TICK_LABELS:
        axes.set_xticks(x, [TICK_LABELS[dependence.by][k] for k in x], rotation=45 if len(x) > 7 else 0)
    elif column.format == "clock":
        axes.xaxis.set_major_locator(MultipleLocator(HOUR * np.ceil(np.ptp(x) / HOUR / 6)))
        axes.xaxis.set_major_formatter(lambda seconds, _: f"{seconds // HOUR:.0f}:00")
    elif column.unit == "%":  # 50% was read as 0.5
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    elif dependence.by != "date":
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=not (x % 1).any()))

    title = column.name
    if dependence.by in CYCLES:
        title += f", by {dependence.by.replace('_', ' ')}"
    return Chart(title, chart_svg(figure), caption, unique_legend(lines))


def _level_chart(
    model: TableModel, dependence: PartialDependence, lines: Sequence[Line], low: float, high: float
) -> LevelChart:
    """Lay out the partial dependence on a category's levels or a text's words, the highest first."""
    format_number = rounding_like(high - low)
    network = lines[0].values
    levels = []
    for k in np.argsort(-network, kind="stable"):
        positions = [(style, (values[k] - low) / (high - low)) for style, values in reversed(lines)]
        value = "" if model.task == "multiclass" else format_number(network[k])
        levels.append(Level(dependence.values[k], positions, value))
    caption = CAPTIONS.get(dependence.by, "")
    if not caption and len(levels) == LEVELS:
        caption = f"The {LEVELS} most common values."
    ends = format_number(low), format_number(high)
    return LevelChart(dependence.column.name, levels, caption, unique_legend(lines), ends)
