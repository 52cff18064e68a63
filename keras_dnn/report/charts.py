"""The report's charts. None holds users' text: the page puts that in a legend, where it can wrap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, ScalarFormatter
from sklearn.metrics import precision_recall_curve, roc_curve

from keras_dnn.report.figures import COLOURS, MUTED, inline_svg, new_figure
from keras_dnn.tabular.inspection.partial_dependence import middles, periods
from scratch_ref import Architecture, History
from scratch_ref.notation import Array

BLUE, ORANGE = COLOURS[:2]
CURVE_POINTS, SCATTER_POINTS, CALIBRATION_BINS = 300, 1000, 10
TIME_POINTS = 40, 200  # fewest and most
LOSS_NAMES = {"cross_entropy": "Log loss", "squared": "Squared error", "absolute": "Absolute error"}


class Key(NamedTuple):
    """How a line is drawn, and its name in the legend. The baseline's is dashed."""

    name: str
    colour: str
    dashed: bool = False


class Chart(NamedTuple):
    title: str
    svg: Markup
    caption: str
    legend: Sequence[Key] = ()


class BinaryPredictions(NamedTuple):
    """The answers to one yes-or-no question, and the probabilities that a model gave to yes."""

    key: Key
    actual: Array
    probability: Array
    weight: Array
    chosen: Array | None = None  # where the model said yes, if it goes by a threshold


class Reliability(NamedTuple):
    """For each bin of the probabilities that holds a row."""

    predicted: Array
    came_true: Array
    share: Array  # of the rows
    error: float  # the mean gap between the first two
    by_chance: float  # the error to expect of true probabilities, on so few rows


def learning_curves(histories: Sequence[History], arch: Architecture) -> Chart:
    name = LOSS_NAMES.get(arch.loss, f"{arch.loss.capitalize()} loss")
    figure, axes = panel("Epoch", name + ", scaled" * (arch.task == "regression"))
    for history in histories:
        epochs = np.arange(1, len(history.loss) + 1)
        axes.plot(epochs, history.loss, ".-" if len(epochs) == 1 else "-", color=BLUE, lw=1, alpha=0.6)
        if checked := history.validation_loss:
            kept = history.kept_epoch
            axes.plot(epochs, checked, color=COLOURS[2], lw=1, alpha=0.6)
            axes.plot(kept, checked[kept - 1], "o", color=COLOURS[2], ms=4, zorder=3)
    losses = np.concatenate([history.loss + history.validation_loss for history in histories])
    if len(losses) > 50:  # the first epochs would otherwise flatten all the rest
        low, high = np.quantile(losses[np.isfinite(losses)], [0, 0.95])
        axes.set_ylim(
            top=min(axes.get_ylim()[1], high + (high - low) / 2 + 1e-9), bottom=low - (high - low) / 20
        )
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    caption, legend = "A line for each member of the saved model.", [Key("Training rows", BLUE)]
    if any(history.validation_loss for history in histories):
        caption += " A dot marks the epoch that was kept."
        legend.append(Key("Validation rows", COLOURS[2]))
    return Chart("Learning curves", inline_svg(figure), caption, legend)


def roc(guesses: Sequence[BinaryPredictions], note: str) -> Chart:
    figure, axes = _square("False positive rate", "True positive rate")
    axes.plot([0, 1], [0, 1], ":", color=MUTED, lw=1)
    for key, actual, probability, weight, chosen in guesses:
        _curve(axes, key, len(guesses), *roc_curve(actual, probability, sample_weight=weight)[:2])
        if chosen is not None:
            point = share(chosen, ~actual, weight), share(chosen, actual, weight)
            axes.plot(*np.array(point, float), "o", color=key.colour, zorder=4)
    return Chart(
        "ROC", inline_svg(figure), f"{note} The diagonal is chance.", legend_of([g.key for g in guesses])
    )


def precision_recall(guesses: Sequence[BinaryPredictions], note: str) -> Chart:
    figure, axes = _square("Recall", "Precision")
    for key, actual, probability, weight, chosen in guesses:
        precision, recall, _ = precision_recall_curve(actual, probability, sample_weight=weight)
        _curve(axes, key, len(guesses), recall, precision, drawstyle="steps-post")
        if chosen is not None:
            axes.axhline(float(np.average(actual, weights=weight)), ls=":", color=MUTED, lw=1)
            note += " The dotted line is chance."
            point = share(chosen, actual, weight), share(actual, chosen, weight)
            axes.plot(*np.array(point, float), "o", color=key.colour, zorder=4)
    return Chart("Precision and recall", inline_svg(figure), note, legend_of([g.key for g in guesses]))


def share(hits: Array, among: Array, weight: Array) -> float | None:
    return float(weight @ (hits & among) / (weight @ among)) if among.any() else None


def reliability(guess: BinaryPredictions) -> Reliability:
    _, actual, probability, weight, _ = guess
    edges = np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1]
    bins, weight = (
        np.unique(np.searchsorted(edges, probability), return_inverse=True)[1],
        weight / weight.sum(),
    )
    mass, expected, found, variance = (
        np.bincount(bins, weight * values)
        for values in (1, probability, actual, weight * probability * (1 - probability))
    )
    error, by_chance = np.abs(expected - found).sum(), np.sqrt(2 / np.pi * variance).sum()
    return Reliability(expected / mass, found / mass, mass, float(error), float(by_chance))


def calibration(guesses: Sequence[BinaryPredictions], note: str) -> Chart:
    figure, axes = _square("Predicted probability", "Share that came true")
    axes.plot([0, 1], [0, 1], ":", color=MUTED, lw=1)
    found = {guess.key: reliability(guess) for guess in guesses}
    for key, (predicted, came_true, mass, _, _) in reversed(found.items()):
        axes.plot(predicted, came_true, "--" if key.dashed else "-", color=key.colour, lw=1.2)
        axes.scatter(predicted, came_true, 6 + 130 * np.sqrt(mass), key.colour, lw=0, zorder=3)
    caption = (
        f"{note} The error is the mean distance from the diagonal. On these rows, chance alone would give "
        f"about {found[guesses[0].key].by_chance:.3f}. A larger dot holds more rows."
    )
    legend = [key._replace(name=f"{key.name}: error {one.error:.3f}") for key, one in found.items()]
    return Chart("Calibration", inline_svg(figure), caption, legend)


def residuals(truth: Array, predictions: dict[Key, Array], weight: Array, arch: Architecture) -> list[Chart]:
    """Predicted against actual, the residuals against the prediction, and their spread."""
    rows = np.random.default_rng(0).permutation(len(truth))[:SCATTER_POINTS]
    (fit, fits), (error, errors) = panel("Predicted", "Actual"), panel("Predicted", "Actual − predicted")
    spread, spreads = panel("Actual − predicted", "Share of the rows")
    ours = next(iter(predictions.values()))
    low, high = np.quantile([truth - predicted for predicted in predictions.values()], [0.005, 0.995])
    span, bins = (min(low, 0), max(high, 0)), int(np.clip(np.sqrt(len(truth)), 5, 50))
    for key, predicted in reversed(predictions.items()):
        residual, alpha = truth - predicted, 0.3 if key.dashed else 0.5
        for axes, y in ((fits, truth), (errors, residual)):
            axes.plot(predicted[rows], y[rows], ".", color=key.colour, alpha=alpha, mew=0, ms=6)
        heights, edges = np.histogram(residual.clip(*span), bins, span, weights=weight / weight.sum())
        spreads.stairs(heights, edges, color=key.colour, fill=not key.dashed, alpha=0.7, lw=1.3 * key.dashed)
    ends = ours[rows].min(), ours[rows].max()
    fits.plot(ends, ends, color=MUTED, lw=1)
    errors.axhline(0, color=MUTED, lw=1)
    spreads.axvline(0, color=MUTED, lw=1)

    dots = "A dot for each row." if len(rows) == len(truth) else f"A random {len(rows):,} rows."
    aim = "A perfect model stays on the line."
    if arch.loss == "quantile":
        aim = f"The model aims at a quantile, so {100 * arch.quantile:.3g}% should lie below the line."
    shapes = "A bend is a pattern that was missed. A fan is uneven noise."
    sides = "Right of the line, the model guessed too low. The outermost bars hold all that lies beyond."
    legend = [key._replace(dashed=False) for key in predictions]
    return [
        Chart("Actual against predicted", finish(fit), f"{dots} {aim}", legend),
        Chart("Residuals", finish(error), shapes, legend),
        Chart("Spread of the residuals", finish(spread), sides, legend),
    ]


def over_time(
    moments: Array, lines: dict[Key, Array], weight: Array, folds: Array, caption: str
) -> Chart | None:
    """`lines` hold a value for each row, and `folds` say which model predicted it."""
    groups = periods(moments, *TIME_POINTS)
    if len(groups) < 2:
        return None
    figure, axes = panel("", "", width=7.0)
    for key, values in lines.items():
        means = [np.average(values[rows], weights=weight[rows]) for rows in groups]
        style = ("--" if key.dashed else "-") + "." * (len(groups) < TIME_POINTS[0])
        axes.plot(middles(moments, groups), means, style, color=key.colour, lw=1.1 if key.dashed else 1.5)
    for fold in range(1, folds.max() + 1):
        axes.axvline(np.sort(moments[folds == fold])[0], ls=":", color=MUTED, lw=1)
    if (size := sum(map(len, groups)) / len(groups)) > 1:
        caption += f" A point is the mean of about {size:,.0f} rows."
    if folds.any():
        caption += " At each dotted line, a new model takes over, fitted on all that came before."
    return Chart("Over time", finish(figure), caption, list(lines))


def legend_of(keys: Sequence[Key]) -> list[Key]:
    """Each name once. Where the baseline has the colour of each class in turn, its entry is grey."""
    colours = {key.name: {other.colour for other in keys if other.name == key.name} for key in keys}
    return list(dict.fromkeys(k._replace(colour=MUTED) if len(colours[k.name]) > 1 else k for k in keys))


def panel(x: str, y: str, width: float = 4.0, height: float = 3.1) -> tuple[Figure, Axes]:
    figure, (axes,) = new_figure(size=(width, height))
    axes.set(xlabel=x, ylabel=y)
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    return figure, axes


def finish(figure: Figure) -> Markup:
    """With short ticks for the user's own units: 250k, since 250000 would run into its neighbour."""
    (axes,) = figure.axes
    for axis in (axes.xaxis, axes.yaxis):
        formatter, (low, high) = axis.get_major_formatter(), axis.get_view_interval()
        if isinstance(axis.get_major_locator(), AutoDateLocator):
            locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
            axes.set_xmargin(0)  # or it could reach past the calendar's end
        elif isinstance(formatter, ScalarFormatter):
            formatter.set_useOffset(False)
            if 1e15 > high - low > max(10_000, abs(high) / 100):
                axis.set_major_formatter(EngFormatter(sep=""))
    return inline_svg(figure)


def _square(x: str, y: str) -> tuple[Figure, Axes]:
    figure, axes = panel(x, y)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return figure, axes


def _curve(axes: Axes, key: Key, curves: int, x: Array, y: Array, drawstyle: str = "default") -> None:
    """Thinned evenly along its length, so that the page stays small however many rows there are."""
    length = np.cumsum(abs(np.diff(x, prepend=x[0])) + abs(np.diff(y, prepend=y[0])))
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], CURVE_POINTS)))
    width, alpha = (0.8, 0.4) if curves > 2 * len(COLOURS) else (1.1 if key.dashed else 1.6, 1)
    style, order = ("--", 2) if key.dashed else ("-", 3)
    axes.plot(x[kept], y[kept], style, c=key.colour, lw=width, alpha=alpha, drawstyle=drawstyle, zorder=order)
