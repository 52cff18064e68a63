"""Draw a lesson's panels."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_dnn.report.figures import BLUE, INK, MUTED, ORANGE, RULE, new_figure
from keras_dnn.teaching.lessons.results import Boundary, Curves, Dots, Flow, Lesson, Panel, Paths


def lesson_plot(lesson: Lesson) -> Figure:
    """Plot what a lesson measured.

    Parameters
    ----------
    lesson : Lesson
        What `keras_dnn.lesson` returned.

    Returns
    -------
    matplotlib.figure.Figure
        The lesson's panels, side by side. Save it with `savefig`.

    Examples
    --------
    >>> import keras_dnn
    >>> figure = keras_dnn.lesson_plot(keras_dnn.lesson("vectorization"))
    >>> len(figure.axes)
    1
    """
    return panels_plot(lesson.panels)


def panels_plot(panels: Sequence[Panel]) -> Figure:
    """Draw the panels side by side, in one figure."""
    count = max(len(panels), 1)  # there are none if every run blew up
    graphs = [graph_rows(panel) for panel in panels if isinstance(panel, Flow)]
    size = min(6.4, 11 / count), 3.7  # of one panel, in inches
    if graphs:  # make room for the widest and the tallest
        widest = max(len(row) for rows in graphs for row in rows)
        size = max(3.6, 1.1 * widest), 0.8 * max(map(len, graphs)) + 0.5
    figure, all_axes = new_figure(count, size=size)
    for axes, panel in zip(all_axes, panels, strict=False):
        DRAW_BY_TYPE[type(panel)](axes, panel)
        axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
        axes.set_title(panel.title, loc="left", fontsize=11, fontweight="bold", color=INK)
    return figure


def draw_curves(axes: Axes, panel: Curves) -> None:
    """Draw a line plot."""
    marker = "o" if np.size(panel.x) <= 12 else ""
    for i, (name, y) in enumerate(panel.lines.items()):
        dashed = i == 1 and len(panel.lines) == 2  # a pair may coincide
        axes.plot(
            panel.x, y, "--" if dashed else "-", label=name, linewidth=1.6, marker=marker, markersize=3.5
        )
    axes.set_yscale("log" if panel.log else "linear")
    if panel.top:
        axes.set_ylim(0, panel.top)
    if panel.log_x:
        axes.set(xscale="log", xticks=panel.x)
    else:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    if panel.lines:
        axes.legend(fontsize=9, edgecolor=RULE)


def draw_dots(axes: Axes, panel: Dots) -> None:
    """Draw a strip plot, with a row of dots for each group."""
    for row, values in enumerate(panel.groups.values()):
        axes.scatter(values, np.full(np.size(values), row), s=55, color=BLUE, alpha=0.7, linewidths=0)
    axes.set_yticks(range(len(panel.groups)), list(panel.groups))
    axes.set(ylim=(len(panel.groups) - 0.5, -0.5), xscale="log" if panel.log else "linear")


def draw_boundary(axes: Axes, panel: Boundary) -> None:
    """Draw a decision boundary in the plane, with the examples on top."""
    shades = LinearSegmentedColormap.from_list("classes", [BLUE, "white", ORANGE])
    axes.contourf(*panel.grid, panel.probability, np.linspace(0, 1, 12), cmap=shades, alpha=0.35)
    if panel.probability.min() < 0.5 < panel.probability.max():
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
    """Draw optimizers' paths over the contours of the cost."""
    axes.contour(*panel.grid, np.sqrt(panel.cost), 12, colors=MUTED, linewidths=0.5, alpha=0.4)
    for name, path in panel.paths.items():
        axes.plot(*path, label=name, linewidth=1.2, marker=".", markersize=3)
    axes.legend(fontsize=9, edgecolor=RULE, loc="upper right")
    axes.set(xlim=panel.grid[0, 0, [0, -1]], ylim=panel.grid[1, [0, -1], 0])  # a path may fly off
    axes.grid(False)


def graph_rows(panel: Flow) -> list[list[str]]:
    """Arrange a graph's ops in rows from top to bottom, each just above the first op that reads it."""
    height = dict.fromkeys(panel.ops, 0)
    for name in reversed(list(panel.ops)):
        for source in panel.ops[name][1]:
            height[source] = max(height[source], height[name] + 1)
    rows = [[name for name in height if height[name] == h] for h in range(max(height.values()) + 1)]
    for below, row in pairwise(rows):  # in their readers' order, so that few edges cross
        read = [source for name in below for source in panel.ops[name][1]]
        row.sort(key=read.index)
    return rows[::-1]


def draw_flow(axes: Axes, panel: Flow) -> None:
    """Draw a graph of operations as boxes and arrows."""
    rows = graph_rows(panel)
    boxes = {}
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    axes.set_axis_off()
    for y, row in enumerate(rows):
        for i, name in enumerate(row):
            label, inputs = panel.ops[name]
            is_fused = "\n" in label
            colour = ORANGE if is_fused else BLUE
            if not inputs:
                colour = MUTED
            box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": colour}
            x = (i + 0.5) / len(row)
            boxes[name] = axes.text(x, y, label, ha="center", va="center", fontsize=8.5, color=INK, bbox=box)
    for name, (_, inputs) in panel.ops.items():
        for source in inputs:
            start, end = boxes[source], boxes[name]
            skips_a_row = end.get_position()[1] - start.get_position()[1] > 1
            arrow = {
                "arrowstyle": "-|>",
                "color": MUTED,
                "patchA": start.get_bbox_patch(),
                "patchB": end.get_bbox_patch(),
                "connectionstyle": "arc3,rad=0.55" if skips_a_row else "arc3",  # round the ops in between
            }
            axes.annotate("", end.get_position(), start.get_position(), arrowprops=arrow)


DRAW_BY_TYPE: dict[type, Callable[[Axes, Any], None]] = {
    Curves: draw_curves,
    Dots: draw_dots,
    Boundary: draw_boundary,
    Paths: draw_paths,
    Flow: draw_flow,
}
