"""Take a series' trend and yearly season out of the target, and leave them to the linear part.

Otherwise the day of the year absorbs the trend, since it too rises all year, and the forecast falls back
on every 1 January.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from keras_dnn.tabular.config import Config
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.preprocessing.encoder import Encoder, Ramp, number_features
from scratch_ref.notation import Array

NEARLY_A_YEAR = 330  # days, which twelve monthly rows span. A shorter series cannot show a yearly season.
HARMONICS, SEASON_PIECES = (1, 2, 3), 12  # a smooth season, in straight pieces. The members add the detail.
MOST_PIECES = 12  # of the trend. Each is a year long at least, so that it cannot follow the season.
SAMPLE_ROWS = 50_000

Slopes = dict[tuple[int, Ramp], Array]  # what ŷ gains along a ramp of a number, for each output


def with_trend(encoder: Encoder, numbers: Array, dataset: Dataset, config: Config) -> tuple[Encoder, Slopes]:
    """Fit a piecewise-linear trend in a series' time, and give the encoder the ramps that it is made of.

    The day of the year is muted where it could only stand for the trend.
    """
    kind, column, _ = dataset.split
    names = [feature.name for feature in number_features(encoder.columns)]
    is_date = f"{column}: time" in names
    name = f"{column}: time" if is_date else column
    if kind != "time" or name not in names or not encoder.bends:
        return encoder, {}
    j = names.index(name)
    clock = encoder.numbers[j]
    if not clock.scale:
        return encoder, {}

    rows = np.flatnonzero(~np.isnan(numbers[:, j]))[:: dataset.rows // SAMPLE_ROWS + 1]
    time = numbers[rows, j].astype(float)
    years = (clock.high - clock.low) / NEARLY_A_YEAR if is_date else 0
    knots = np.linspace(clock.low, clock.high, int(np.clip(years, 1, MOST_PIECES)) + 1)
    ramps = [Ramp(low, high, 0.5) for low, high in pairwise(knots.tolist())]
    has_season = years >= 1
    along_time = np.column_stack([ramp.at(time) for ramp in ramps])
    waves = _waves(numbers[rows, j + 1]) if has_season else np.empty((len(rows), 0))

    # Only a squared or absolute error lets a trend be subtracted from the target and added to ŷ.
    is_additive = dataset.classes is None and config.loss != "poisson"
    target = dataset.targets(rows) if is_additive else dataset.signal(1)[rows]
    weights = np.linalg.lstsq(np.column_stack([along_time, waves, np.ones(len(rows))]), target, rcond=1e-4)[0]
    trend, season = weights[: len(ramps)], weights[len(ramps) : -1]

    slopes: Slopes = {}
    if is_additive:
        slopes = {(j, ramp): weight for ramp, weight in zip(ramps, trend, strict=True)}
    elif (waves @ season).std() < (along_time @ trend).std() / 2:
        has_season = False
    if is_additive and has_season:
        days = np.linspace(0, 365, SEASON_PIECES + 1)
        steps = np.diff(_waves(days) @ season, axis=0)
        for (low, high), step in zip(pairwise(days.tolist()), steps, strict=True):
            slopes[j + 1, Ramp(low, high, 0.5)] = step / 2  # a ramp rises by 2

    fitted = list(encoder.numbers)
    if is_date and not has_season:
        fitted[j + 1] = fitted[j + 1].muted()  # the day of the year follows the time
    for k, ramp in slopes:
        fitted[k] = fitted[k]._replace(ramps=(*fitted[k].ramps, ramp))
    return replace(encoder, numbers=tuple(fitted)), slopes


def _waves(day_of_year: Array) -> Array:
    """Give the Fourier terms of the year. Whatever they add up to, it runs on smoothly at New Year."""
    angles = 2 * np.pi / 365 * day_of_year[:, None] * HARMONICS
    return np.hstack([np.sin(angles), np.cos(angles)])


def trend_at(slopes: Slopes, encoder: Encoder, numbers: Array) -> Array:
    """Add up the trend for each row, as (rows, outputs). Without any, it is a single 0."""
    total = np.zeros((1, 1))
    for (j, ramp), weight in slopes.items():
        values = np.nan_to_num(numbers[:, j].astype(float), nan=encoder.numbers[j].centre)
        total = total + ramp.at(values)[:, None] * weight
    return total
