"""Draw the past, the forecast and its interval for a forecasting model's largest series."""

from typing import cast

import numpy as np
import pandas as pd

from keras_dnn.report.charts import Chart, LineStyle, chart_svg, new_chart
from keras_dnn.report.figures import BLUE, INK
from keras_dnn.tabular.forecasting.future import future_rows, other_columns, time_columns
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.metrics import COVERAGE
from keras_dnn.tabular.model_selection.scoring import Evaluation
from keras_dnn.tabular.prediction import intervals
from keras_dnn.tabular.preprocessing.history import SeriesHistory
from keras_dnn.tabular.preprocessing.inputs import to_inputs
from keras_dnn.tabular.training import Training
from scratch_ref.notation import Array

MAX_SERIES = 3  # Each gets a chart, and three charts fill one row of the page.
PAST_HORIZONS = 4  # The history that is drawn is this many times as long as the forecast.
MIN_PAST_PERIODS = 20
ACTUAL = LineStyle("Actual", INK)
FORECAST = LineStyle(f"Forecast, with its {COVERAGE:.0%} interval", BLUE)


def forecast_charts(result: Training | Evaluation) -> list[Chart]:
    """Draw the coming periods or, where those need values that we lack, the latest scored ones."""
    if isinstance(result, Evaluation):
        return _charts(result.model, result.frame, result.truth, "The scored rows.")
    model = result.estimator.model_
    if model.encoder.history and not other_columns(model):
        rows = future_rows(model, model.encoder.history.panel.horizon)
        return _charts(model, rows, np.full(len(rows), np.nan), "The coming periods.")
    if not result.folds:
        return []
    fold = result.folds[-1]
    return _charts(
        fold.model, fold.frame, fold.truth, "The latest scored periods, forecast from before them."
    )


def _charts(model: TableModel, rows: pd.DataFrame, actual: Array, caption: str) -> list[Chart]:
    """Draw the forecasts of these rows, after the history that the model holds."""
    history = model.encoder.history
    if history is None:
        return []
    inputs = to_inputs(rows, model.columns)
    series, period = (values[:, 0].astype(int) for values in model.encoder.locate(inputs))
    lower, upper = intervals(model, inputs, COVERAGE).T
    table = pd.DataFrame(
        {"actual": actual, "forecast": model.outputs(inputs)[:, 0], "lower": lower, "upper": upper}, period
    )
    sizes = table["forecast"].abs().groupby(series).mean()

    charts = []
    for s in sizes.nlargest(MAX_SERIES).index:
        ahead = table[series == s].groupby(level=0).mean()
        past = pd.Series(history.recent_targets[:, s], range(history.past)[-len(history.recent_targets) :])
        past = past[-max(PAST_HORIZONS * len(ahead), MIN_PAST_PERIODS) :]
        known = ahead["actual"].combine_first(past).dropna()

        figure, axes = new_chart("", "", width=7.0 if len(sizes) == 1 else 4.0)
        axes.plot(_times(model, known.index), known, color=ACTUAL.colour, lw=1.2)
        times = _times(model, ahead.index)
        axes.fill_between(times, ahead["lower"], ahead["upper"], color=FORECAST.colour, alpha=0.18, lw=0)
        axes.plot(times, ahead["forecast"], color=FORECAST.colour, lw=1.5, marker=".", ms=3)
        title = ", ".join(map(str, history.series[s].label)) or "Forecast"
        charts.append(Chart(title, chart_svg(figure), caption, [ACTUAL, FORECAST]))
    return charts


def _times(model: TableModel, periods: pd.Index) -> Array:
    """Place periods on a time axis. A year and its month become a decimal year."""
    panel = cast(SeriesHistory, model.encoder.history).panel
    first, *part = time_columns(panel, periods.to_numpy()).values()
    return np.asarray(first + (part[0] - 1) * panel.time_weights[1] if part else first)
