"""Draw a lesson's panels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_dnn.report.figures import COLOURS, INK, MUTED, RULE, new_figure
from keras_dnn.teaching.lessons.results import Boundary, Curves, Dots, Lesson, Paths

BLUE, ORANGE = COLOURS[:2]


def lesson_plot(lesson: Lesson) -> Figure:
    count = len(lesson.panels)
    figure, all_axes = new_figure(count, size=(min(6.4, 11 / count), 3.7))
    for axes, panel in zip(all_axes, lesson.panels, strict=True):
        match panel:
            case Curves():
                draw_curves(axes, panel)
            case Dots():
                draw_dots(axes, panel)
            case Boundary():
                draw_boundary(axes, panel)
            case Paths():
                draw_paths(axes, panel)
        axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
        axes.set_title(panel.title, loc="left", fontsize=11, fontweight="bold", color=INK)
    return figure


def draw_curves(axes: Axes, panel: Curves) -> None:
    marker = "o" if np.size(panel.x) <= 12 else ""
    for i, (name, y) in enumerate(panel.lines.items()):
        dashed = i == 1 and len(panel.lines) == 2  # a pair may coincide
        axes.plot(
            panel.x, y, "--" if dashed else "-", label=name, linewidth=1.6, marker=marker, markersize=3.5
        )
    axes.set_yscale("log" if panel.log else "linear")
    if panel.top:
        axes.set_ylim(0, panel.top)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.legend(fontsize=9, edgecolor=RULE)


def draw_dots(axes: Axes, panel: Dots) -> None:
    for row, values in enumerate(panel.groups.values()):
        axes.scatter(values, np.full(np.size(values), row), s=55, color=BLUE, alpha=0.7, linewidths=0)
    axes.set_yticks(range(len(panel.groups)), list(panel.groups))
    axes.set(ylim=(len(panel.groups) - 0.5, -0.5), xscale="log" if panel.log else "linear")


def draw_boundary(axes: Axes, panel: Boundary) -> None:
    shades = LinearSegmentedColormap.from_list("classes", [BLUE, "white", ORANGE])
    axes.contourf(*panel.grid, panel.probability, np.linspace(0, 1, 12), cmap=shades, alpha=0.35)
    axes.contour(*panel.grid, panel.probability, [0.5], colors=INK, linewidths=1.4)
    axes.scatter(
        panel.X[0],
        panel.X[1],
        c=np.where(panel.Y[0], ORANGE, BLUE).tolist(),
        s=14,
        edgecolors="white",
        linewidths=0.4,
    )
    axes.set(xticks=[-2, 0, 2], yticks=[-2, 0, 2])
    axes.grid(False)


def draw_paths(axes: Axes, panel: Paths) -> None:
    axes.contour(*panel.grid, np.sqrt(panel.cost), 12, colors=MUTED, linewidths=0.5, alpha=0.4)
    for name, path in panel.paths.items():
        axes.plot(*path, label=name, linewidth=1.2, marker=".", markersize=3)
    axes.legend(fontsize=9, edgecolor=RULE, loc="upper right")
    axes.grid(False)
