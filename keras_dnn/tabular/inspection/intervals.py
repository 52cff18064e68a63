"""Fit prediction intervals by conformal prediction, from the errors on held-out rows.

Each error is divided by its row's likely error, so that an interval is wide where the model is unsure. Where
the targets pile up at a bound such as 0, errors near it are lopsided, so each band of ŷ gets quantiles.
"""

import numpy as np
from sklearn.linear_model import RidgeCV

from keras_dnn.tabular.ensemble.calibration import HeldOut
from keras_dnn.tabular.model import ConformalIntervals, TableModel
from scratch_ref.notation import Array

FEWEST_ERRORS = 20
KNOT_ROWS, MOST_KNOTS = 60, 12  # for the curve of the mean error against ŷ
GROUP_ROWS, MOST_GROUPS = (
    120,
    8,
)  # more groups follow the errors' shape better, but their quantiles are noisier
ROWS, CELLS = (1000, 20_000), 4_000_000  # are plenty to set an interval: the wider, the fewer rows
LEVELS = np.linspace(0, 1, 401)


def interval_step(rows: int, width: int) -> int:
    """Every so many of the held-out rows are enough."""
    return int(rows // np.clip(CELLS // width, *ROWS)) + 1


def fit_intervals(model: TableModel, held_out: HeldOut) -> ConformalIntervals | None:
    """Learn each row's likely error from its ŷ and its inputs, and the quantiles of the scaled errors."""
    if model.classes is not None or model.units > 1 or len(held_out.outputs) < FEWEST_ERRORS:
        return None
    rows = slice(None, None, interval_step(*held_out.matrix.shape))
    outputs = model.bounded(held_out.outputs[rows, 0])
    errors = held_out.targets[rows, 0] - outputs
    weight = np.ones(len(errors)) if held_out.weight is None else held_out.weight[rows] + 1e-12
    weight = weight / weight.mean()
    sizes = np.abs(errors) + max(1e-3 * np.average(np.abs(errors), weights=weight), np.finfo(float).tiny)

    parts = np.array_split(np.argsort(outputs), np.clip(len(errors) // KNOT_ROWS, 1, MOST_KNOTS))
    knots = [outputs[part].mean() for part in parts]
    mean_sizes = [np.average(sizes[part], weights=weight[part]) for part in parts]
    by_output = np.interp(outputs, knots, mean_sizes)

    # A row's own error must have no say in its likely error, so the ridge's leave-one-out values are used.
    ridge = RidgeCV(4.0 ** np.arange(1, 11), scoring="neg_mean_squared_error", store_cv_results=True)
    ridge.fit(held_out.matrix[rows].astype(float), np.log(sizes / by_output + 0.2), weight)
    tilt = ridge.cv_results_[:, list(ridge.alphas).index(ridge.alpha_)] - ridge.intercept_
    limits = np.quantile(tilt, [0.005, 0.995])
    scaled = errors / (by_output * np.exp(tilt.clip(*limits) - limits.mean()))

    cuts = _group_cuts(outputs, weight) if model.bounds else []
    group = np.searchsorted(cuts, outputs)
    quantiles = [_quantiles(scaled[group == k], weight[group == k]) for k in range(len(cuts) + 1)]
    fields = (knots, mean_sizes, ridge.coef_, limits, quantiles, cuts)
    return ConformalIntervals(*(tuple(np.ravel(field).tolist()) for field in fields))


def _group_cuts(outputs: Array, weight: Array) -> list[float]:
    """Choose the values of ŷ that part the rows into groups of about equal weight. Ties stay together."""
    effective_rows = weight.sum() ** 2 / (weight @ weight)
    groups = int(np.clip(effective_rows // GROUP_ROWS, 1, MOST_GROUPS))
    cuts: list[float] = []
    for cut in np.quantile(outputs, np.arange(1, groups) / groups, weights=weight, method="inverted_cdf"):
        below = (outputs <= cut) & (outputs > max(cuts, default=-np.inf))
        if min(below.sum(), (outputs > cut).sum()) >= GROUP_ROWS / 2:
            cuts.append(cut)
    return cuts


def _quantiles(values: Array, weight: Array) -> Array:
    """Give the weighted quantiles at LEVELS, with room for one more row, as conformal prediction asks."""
    order = np.argsort(values)
    reached = (weight[order].cumsum() - weight[order] / 2 + weight.mean() / 2) / (
        weight.sum() + weight.mean()
    )
    return np.asarray(np.interp(LEVELS, reached, values[order]))
