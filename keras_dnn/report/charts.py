"""The report's charts. None holds users' text: the page puts that in a legend, where it can wrap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from keras_dnn.report.figures import COLOURS, MUTED, inline_svg, new_figure
from scratch_ref import History
from scratch_ref.notation import Array

BLUE, ORANGE = COLOURS[:2]
CURVE_POINTS, SCATTER_POINTS = 300, 1500
Legend = Sequence[tuple[str, str]]  # a name and its colour


class Chart(NamedTuple):
    title: str
    svg: Markup
    caption: str
    legend: Legend = ()


class Guess(NamedTuple):
    """The answers to one yes-or-no question, and the probabilities that a model gave to yes."""

    name: str  # empty for one of too many to tell apart
    colour: str
    actual: Array
    probability: Array
    threshold: float | None = None


def learning_curves(histories: Sequence[History], task: str) -> Chart:
    figure, axes = _panel("Epoch", "Squared error, standardised" if task == "regression" else "Log loss")
    for history in histories:
        epochs = np.arange(1, len(history.loss) + 1)
        axes.plot(epochs, history.loss, ".-" if len(epochs) == 1 else "-", color=BLUE, lw=1, alpha=0.6)
        if checked := history.validation_loss:
            axes.plot(epochs, checked, color=ORANGE, lw=1, alpha=0.6)
            axes.plot(history.kept_epoch, checked[history.kept_epoch - 1], "o", color=ORANGE, ms=4, zorder=3)
    losses = np.concatenate([history.loss + history.validation_loss for history in histories])
    if len(losses) > 50:  # the first epochs would otherwise flatten all the rest
        low, high = np.quantile(losses[np.isfinite(losses)], [0, 0.95])
        axes.set_ylim(
            top=min(axes.get_ylim()[1], high + (high - low) / 2 + 1e-9), bottom=low - (high - low) / 20
        )
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    caption, legend = "A line for each member of the saved model.", [("Training rows", BLUE)]
    if any(history.validation_loss for history in histories):
        caption += " A dot marks the epoch that was kept."
        legend.append(("Validation rows", ORANGE))
    return Chart("Learning curves", inline_svg(figure), caption, legend)


def roc(guesses: Sequence[Guess], note: str) -> Chart:
    figure, axes = _square("False positive rate", "True positive rate")
    axes.plot([0, 1], [0, 1], ":", color=MUTED, lw=1)
    for guess in guesses:
        _curve(axes, guess, *roc_curve(guess.actual, guess.probability)[:2])
        if guess.threshold is not None:
            found = guess.probability >= guess.threshold
            axes.plot(
                found[~guess.actual].mean(), found[guess.actual].mean(), "o", color=guess.colour, zorder=4
            )
    return Chart("ROC", inline_svg(figure), f"{note} The diagonal is chance.", _legend(guesses))


def precision_recall(guesses: Sequence[Guess], note: str) -> Chart:
    figure, axes = _square("Recall", "Precision")
    for guess in guesses:
        precision, recall, _ = precision_recall_curve(guess.actual, guess.probability)
        _curve(axes, guess, recall, precision, drawstyle="steps-post")
        if guess.threshold is not None:
            axes.axhline(guess.actual.mean(), ls=":", color=MUTED, lw=1)
            note += " The dotted line is chance."
            if (found := guess.probability >= guess.threshold).any():
                axes.plot(
                    found[guess.actual].mean(), guess.actual[found].mean(), "o", color=guess.colour, zorder=4
                )
    return Chart("Precision and recall", inline_svg(figure), note, _legend(guesses))


def calibration(guesses: Sequence[Guess], note: str) -> Chart:
    figure, axes = _square("Predicted probability", "Share that came true")
    axes.plot([0, 1], [0, 1], ":", color=MUTED, lw=1)
    for guess in reversed(guesses):
        true, predicted = calibration_curve(guess.actual, guess.probability, n_bins=10)
        inner_edges = np.linspace(0, 1, 11)[1:-1]
        rows = np.unique_counts(np.searchsorted(inner_edges, guess.probability)).counts
        axes.plot(predicted, true, color=guess.colour, lw=1.2)
        axes.scatter(predicted, true, 6 + 130 * np.sqrt(rows / rows.sum()), guess.colour, lw=0, zorder=3)
    caption = f"{note} On the diagonal, it can be taken at its word. A larger dot holds more rows."
    return Chart("Calibration", inline_svg(figure), caption, _legend(guesses))


def residuals(truth: Array, predicted: Array) -> list[Chart]:
    """Predicted against actual, the residuals against the prediction, and their spread."""
    rows, residual = np.random.default_rng(0).permutation(len(truth))[:SCATTER_POINTS], truth - predicted
    dots = "A dot for each row." if len(rows) == len(truth) else f"A random {len(rows):,} rows."
    fit, axes = _panel("Predicted", "Actual")
    axes.plot(predicted[rows], truth[rows], ".", color=BLUE, alpha=0.4, mew=0, ms=7)
    ends = predicted[rows].min(), predicted[rows].max()
    axes.plot(ends, ends, color=ORANGE, lw=1.2)
    errors, axes = _panel("Predicted", "Actual − predicted")
    axes.plot(predicted[rows], residual[rows], ".", color=BLUE, alpha=0.4, mew=0, ms=7)
    axes.axhline(0, color=ORANGE, lw=1.2)
    spread, axes = _panel("Actual − predicted", "Rows")
    bins, span = int(np.clip(np.sqrt(len(truth)), 5, 50)), (min(residual.min(), 0), max(residual.max(), 0))
    axes.hist(residual, bins, range=span, color=BLUE, histtype="stepfilled", alpha=0.8)
    axes.axvline(0, color=ORANGE, lw=1.2)
    for axes in (*fit.axes, *errors.axes, *spread.axes):
        _shorten_ticks(axes)
    return [
        Chart("Actual against predicted", inline_svg(fit), f"{dots} A perfect model stays on the line."),
        Chart("Residuals", inline_svg(errors), "A bend is a pattern that was missed. A fan is uneven noise."),
        Chart(
            "Spread of the residuals",
            inline_svg(spread),
            "All scored rows. Right of the line, the model guessed too low.",
        ),
    ]


def _panel(x: str, y: str) -> tuple[Figure, Axes]:
    figure, (axes,) = new_figure(size=(4.0, 3.1))
    axes.set(xlabel=x, ylabel=y)
    return figure, axes


def _square(x: str, y: str) -> tuple[Figure, Axes]:
    figure, axes = _panel(x, y)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return figure, axes


def _shorten_ticks(axes: Axes) -> None:
    """250k, since 250000 would run into its neighbour."""
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        low, high = axis.get_view_interval()
        if high - low > max(10_000, abs(high) / 100):
            axis.set_major_formatter(EngFormatter(sep=""))


def _curve(axes: Axes, guess: Guess, x: Array, y: Array, drawstyle: str = "default") -> None:
    """Thinned evenly along its length, so that the page stays small however many rows there are."""
    length = np.cumsum(abs(np.diff(x, prepend=x[0])) + abs(np.diff(y, prepend=y[0])))
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], CURVE_POINTS)))
    width, alpha = (1.6, 1) if guess.name else (1, 0.4)
    on_top = guess.threshold is not None
    axes.plot(
        x[kept], y[kept], color=guess.colour, lw=width, alpha=alpha, drawstyle=drawstyle, zorder=2 + on_top
    )


def _legend(guesses: Sequence[Guess]) -> Legend:
    return [(guess.name, guess.colour) for guess in guesses if guess.name]
