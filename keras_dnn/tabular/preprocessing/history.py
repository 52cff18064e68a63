"""What a forecasting model knows of its series: each one's level in every period, past and future.

`forecasting/` fits it. Like the encoder, `locate`, `encode` and `to_target` run on arrays and on the symbols
of `export/graph.py`.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from keras_dnn.tabular.preprocessing.lookups import Lookup, digit_lookups, joint_codes, look_up, take_rows
from scratch_ref.notation import Array

HISTORY_INPUTS = ("level", "gain", "shift")  # the last columns of the encoded matrix
YEAR = 365.2425  # days
MONTH = YEAR / 12
TAIL = 5  # degrees of freedom of the errors' t distribution. Fewer give wider intervals at high coverage.
T_SCALE = 1.15  # its scale, over the backtest's mean error. Theory gives 1.05, but the future is harder.


def interpolation_shares(x: Any, knots: Any) -> Array:
    """Give the weight of each knot, along the last axis, with which a linear interpolation reaches `x`."""
    return np.stack([np.interp(x, knots, unit) for unit in np.eye(len(knots))], axis=-1)


class PanelLayout(NamedTuple):
    """The layout of a table with one row for each period and series."""

    time: tuple[str, ...]  # one column, or a year with its month or quarter
    time_weights: tuple[float, ...]  # their weighted sum is the time
    is_date: bool  # whether that is in days since 1970
    origin: float  # the time of period 0
    step: float  # from one period to the next
    season: int  # in periods; 1 if there is none
    horizon: int  # how many periods ahead the backtest predicts
    series: tuple[str, ...] = ()  # the columns that together name a series

    def periods(self, time_columns: list[Any]) -> Any:
        """Number each row's period. Rounding absorbs the unequal lengths of the months."""
        # A NumPy float as the weight lifts a float32 column to float64.
        weights = np.array(self.time_weights)
        first, *others = (column * weight for column, weight in zip(time_columns, weights, strict=True))
        return np.floor((sum(others, start=first) - self.origin) / self.step + 0.5)


class SeriesRecord(NamedTuple):
    """One series. It is modelled as log(target + shift), which the `level` and the `effects` add up to."""

    key: tuple[str | int, ...]  # its value in each of `PanelLayout.series`
    label: tuple[str | int, ...]  # the same, as the table spelled it
    shift: float  # 0 for a positive series. For any other it is so large that the logarithm is nearly linear.
    spread: float  # the unit of the members' output
    trust: float  # from 0 to 1: how much of that output is used
    naive_error: float  # the seasonal naive forecast's mean absolute error in training, which scales MASE
    errors: tuple[float, ...]  # the backtest's mean absolute error at each of `SeriesHistory.error_horizons`
    targets: tuple[float | None, ...]  # of the latest periods; None where there was no row
    effects: tuple[float, ...]  # the members' output for those periods


@dataclass(frozen=True)
class SeriesHistory:
    """The series of a forecasting model, with a table of their levels."""

    panel: PanelLayout
    series: tuple[SeriesRecord, ...]  # the first also stands in for an unknown series
    past: int  # the number of periods up to the last one of training
    future: int  # the number of periods after it that `table` covers. Later ones repeat the last season.
    error_horizons: tuple[int, ...]
    # One column, with the past and future periods of one series after another.
    table: Array = field(default_factory=lambda: np.empty(0), compare=False, repr=False)

    @property
    def size(self) -> int:
        """The number of levels in the table."""
        return len(self.series) * (self.past + self.future)

    def locate(self, time_columns: list[Any], key_cells: list[Any]) -> tuple[Any, Any]:
        """Give each row's position in `series`, and its period. A missing time means the next period."""
        period = self.panel.periods(time_columns)
        period = np.where(np.isnan(period), float(self.past), period)
        period = np.clip(period, 0.0, 1e9)
        if not key_cells:
            return period * 0, period
        return look_up(joint_codes(key_cells, self.digits), self._positions), period

    def encode(self, series: Any, period: Any) -> list[Any]:
        """Look up HISTORY_INPUTS for rows that `locate` has placed."""
        length = self.past + self.future
        season = self.panel.season
        seasons_beyond = np.maximum(np.floor((period - length + 0.5) / season) + 1, 0.0)
        level = take_rows(series * length + period - season * seasons_beyond, self.table)
        return [level, take_rows(series, self._gains_and_shifts)]

    @staticmethod
    def to_target(outputs: Any, level: Any, gain: Any, shift: Any) -> Any:
        """Turn the members' output into ŷ."""
        return np.exp(level + gain * outputs) - shift

    def intervals(self, series: Array, period: Array, outputs: Array, coverage: float) -> Array:
        """Compute intervals round ŷ, as (rows, 2), from the backtest's errors at each row's horizon."""
        series = series[:, 0].astype(int)
        ahead = (period[:, 0] - self.past + 1).clip(1)
        errors = np.array([record.errors for record in self.series])[series]
        error = (errors * interpolation_shares(ahead, self.error_horizons)).sum(axis=1)
        error *= np.sqrt((ahead / self.error_horizons[-1]).clip(1))  # beyond those, as in a random walk
        factors = np.exp(np.outer(error, [-1, 1]) * T_SCALE * stdtrit(TAIL, (1 + coverage) / 2))
        shift = self._gains_and_shifts[series, 1:]
        return np.asarray((outputs + shift) * factors - shift)

    def seasonal_naive(self) -> "SeriesHistory":
        """Return a copy that predicts each series' latest value at the same point of the season."""
        season = self.panel.season
        targets = self.recent_targets
        shifts = self._gains_and_shifts[:, 1]
        levels = self.table.reshape(len(self.series), -1).T.copy()
        start = self.past - len(targets)
        known = np.log((targets + shifts).clip(np.finfo(float).tiny))
        for t in range(start + season, len(levels)):
            earlier = levels[t - season]
            if t - season < self.past:
                value = known[t - season - start]
                earlier = np.where(np.isnan(value), earlier, value)
            levels[t] = earlier
        series = tuple(record._replace(trust=0.0) for record in self.series)
        return replace(self, series=series, table=levels.T.reshape(-1, 1))

    @cached_property
    def recent_targets(self) -> Array:
        """The targets of the latest periods, as (periods, series), with NaN where there was no row."""
        return np.array([record.targets for record in self.series], float).T

    @cached_property
    def _gains_and_shifts(self) -> Array:
        return np.array([(record.trust * record.spread, record.shift) for record in self.series])

    @cached_property
    def digits(self) -> list[Lookup]:
        """The tables that turn the key columns into one code."""
        columns = zip(*(record.key for record in self.series), strict=True)
        values: Any = [tuple(dict.fromkeys(cells)) for cells in columns]
        return digit_lookups(self.panel.series, values)

    @cached_property
    def _positions(self) -> Lookup:
        """The table from such a code to its position in `series`."""
        codes = [
            sum(int(one.table[one.rows[cell], 0]) for one, cell in zip(self.digits, record.key, strict=True))
            for record in self.series
        ]
        return Lookup("series", tuple(codes), ("position",), np.append(0.0, range(len(codes)))[:, None])
