"""How the prediction changes with each of the main columns. All are drawn to one scale."""

import calendar
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator, MultipleLocator, PercentFormatter

from keras_dnn.report.charts import BLUE, ORANGE, Chart, Key, finish, legend_of, panel
from keras_dnn.report.figures import COLOURS, MUTED
from keras_dnn.report.scores import rounding_like
from keras_dnn.tabular.inspection.partial_dependence import CYCLES, LEVELS, PartialDependence
from keras_dnn.tabular.labels import labels_of
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.scoring import baseline_name
from scratch_ref.notation import Array

CLASSES = 4  # in one chart
HOUR = 3600
NAMES = {"month": list(calendar.month_abbr), "day_of_week": list(calendar.day_abbr)}
CAPTIONS = {
    "date": "Each point is a stretch of time.",
    "word": "For texts that hold a word. Of the common words, these move the prediction most.",
}


class Line(NamedTuple):
    key: Key
    values: Array


class Level(NamedTuple):
    name: str | None
    places: list[tuple[Key, float]]  # from 0 to 1 along the scale
    value: str


class LevelChart(NamedTuple):
    """A chart that the page draws itself, as its labels are users' text."""

    title: str
    levels: list[Level]
    caption: str
    legend: Sequence[Key]
    ends: tuple[str, str]


def profile_charts(model: TableModel, profiles: Sequence[PartialDependence]) -> list[Chart | LevelChart]:
    lines = [_lines(model, profile) for profile in profiles]
    values = np.concatenate([line.values for some in lines for line in some] or [np.zeros(1)])
    low, high = float(values.min()), float(values.max())
    scale = (low, high) if low < high else (low - abs(low) / 2 - 0.5, high + abs(high) / 2 + 0.5)
    return [
        (_dots if profile.by in ("level", "word") else _curves)(model, profile, some, scale)
        for profile, some in zip(profiles, lines, strict=True)
    ]


def _lines(model: TableModel, profile: PartialDependence) -> list[Line]:
    """The network's come first. Of many classes, those that move most."""
    rival = baseline_name(model.task).capitalize()
    if model.task == "multiclass":
        moved = np.sort(np.argsort(-np.ptp(profile.outputs, axis=0), kind="stable")[:CLASSES])
        keys = {k: (Key(labels_of(model)[k], COLOURS[i]), COLOURS[i]) for i, k in enumerate(moved)}
    else:
        keys = {0: (Key("Network", BLUE), ORANGE)}
    lines = [Line(key, profile.outputs[:, k]) for k, (key, _) in keys.items()]
    if profile.baseline is not None:
        lines += [Line(Key(rival, colour, True), profile.baseline[:, k]) for k, (_, colour) in keys.items()]
    return lines


def _curves(
    model: TableModel, profile: PartialDependence, lines: Sequence[Line], scale: tuple[float, float]
) -> Chart:
    figure, axes = panel("", "Prediction" if model.classes is None else "Probability", height=2.6)
    x, column, caption = profile.values, profile.column, CAPTIONS.get(profile.by, "")
    for (_, colour, dashed), y in lines:
        style = "--" if dashed else ".-" if len(x) <= LEVELS else "-"
        axes.plot(x, y, style, color=colour, lw=1.1 if dashed else 1.8, zorder=3 - dashed / 2)
    margin = (scale[1] - scale[0]) / 15
    axes.set_ylim(scale[0] - margin, scale[1] + margin)
    if profile.by == "number":
        floor = np.full(len(profile.deciles), 0.02)
        axes.plot(profile.deciles, floor, "|", color=MUTED, transform=axes.get_xaxis_transform())
        reason = column.reason.capitalize() + "." if column.format in ("minutes", "duration") else ""
        caption = f"In {column.unit}." if column.unit else reason
    if profile.by in NAMES:
        axes.set_xticks(x, [NAMES[profile.by][k] for k in x], rotation=45 * (len(x) > 7))
    elif column.format == "clock":
        axes.xaxis.set_major_locator(MultipleLocator(HOUR * np.ceil(np.ptp(x) / HOUR / 6)))
        axes.xaxis.set_major_formatter(lambda seconds, _: f"{seconds // HOUR:.0f}:00")
    elif column.unit == "%":  # read as a share
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    elif profile.by != "date":
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=not (x % 1).any()))
    title = f"{column.name}, by {profile.by.replace('_', ' ')}" if profile.by in CYCLES else column.name
    return Chart(title, finish(figure), caption, legend_of([line.key for line in lines]))


def _dots(
    model: TableModel, profile: PartialDependence, lines: Sequence[Line], scale: tuple[float, float]
) -> LevelChart:
    (low, high), first = scale, lines[0].values
    write = rounding_like(high - low)
    levels = [
        Level(
            profile.values[k],
            [(key, (values[k] - low) / (high - low)) for key, values in reversed(lines)],
            "" if model.task == "multiclass" else write(first[k]),
        )
        for k in np.argsort(-first, kind="stable")
    ]
    caption = CAPTIONS.get(profile.by) or f"The {LEVELS} commonest values." * (len(levels) == LEVELS)
    return LevelChart(
        profile.column.name,
        levels,
        caption,
        legend_of([line.key for line in lines]),
        (write(low), write(high)),
    )
