"""Figures in one style, made without pyplot, so that the user's own plots and settings are left alone."""

import io
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import NullFormatter

from keras_dnn.errors import InputError
from keras_dnn.files import atomic_write

INK = "#1c2430"  # text
MUTED = "#5b6675"  # axes and reference lines
RULE = "#dde2e9"  # grid lines
COLOURS = ("#2563b8", "#d9620f", "#1a8a66", "#9350b3", "#c23552", "#6b7686", "#b08900")
BLUE, ORANGE, GREEN = COLOURS[:3]
FORMATS = (".png", ".svg", ".pdf")


def new_figure(columns: int = 1, *, size: tuple[float, float] = (4.4, 3.3)) -> tuple[Figure, list[Axes]]:
    """Create a figure with a row of panels. `size` is one panel's width and height, in inches."""
    figure = Figure(figsize=(columns * size[0], size[1]), layout="constrained")
    figure.subplots(ncols=columns)
    for axes in figure.axes:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(MUTED)
        axes.tick_params(which="both", color=MUTED, labelcolor=MUTED, labelsize=9)
        axes.grid(color=RULE, linewidth=0.6)
        axes.set_axisbelow(True)
    return figure, figure.axes


def inline_svg(figure: Figure) -> Markup:
    """Render the figure as an <svg> element. Its text stays text, so the browser chooses the fonts."""
    file = io.StringIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "-"}):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has more fonts
        _draw(figure, file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = file.getvalue()
    return Markup(svg[svg.index("<svg") :])


def png(figure: Figure) -> bytes:
    """Render the figure as a PNG image."""
    file = io.BytesIO()
    _draw(figure, file, format="png", dpi=130)
    return file.getvalue()


def figure_format(path: str | Path) -> str:
    """Return the image format that the file's extension names, or refuse an unknown one."""
    suffix = Path(path).suffix.lower()
    if suffix not in FORMATS:
        raise InputError(f"The name of a plot must end in one of {', '.join(FORMATS)}; got {str(path)!r}.")
    return suffix[1:]


def save_figure(figure: Figure, path: str | Path) -> None:
    """Write the figure to a file, atomically, in the format that its extension names."""
    kind = figure_format(path)
    with atomic_write(path) as temporary:
        _draw(figure, temporary, format=kind, dpi=130)


def _draw(figure: Figure, file: Any, **options: Any) -> None:
    """Save the figure with mathtext off, or a column named "$ in, $ out" would become a formula."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log":  # its usual labels are mathtext
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(NullFormatter())
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    figure.savefig(file, **options)
