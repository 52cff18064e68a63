"""The baseline for a network to beat: ridge or logistic regression on the same encoded rows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from keras_dnn.tabular.dataset import Dataset, location_and_spread
from keras_dnn.tabular.ensemble.averaging import Member, linear_member
from keras_dnn.tabular.ensemble.member_training import Encoded
from keras_dnn.tabular.model_selection.splitting import FOLDS, assign_folds
from keras_dnn.tabular.preprocessing.trend import Slopes, trend_at
from keras_dnn.threads import one_blas_thread
from scratch_ref import Architecture
from scratch_ref.notation import Array

FEW_ROWS, MANY_ROWS = 2_000, 100_000
WORK = 2 * 10**7  # rows × weights. A linear model gains little from more, so it gets a sample.
TUNING_ROWS, SCORED_ROWS = 3_000, 400  # are enough to choose a penalty: in all, and held out
PENALTIES = 4.0 ** np.arange(4, -4, -1)  # the strongest first, since those fits are quick
ABSENT = -20.0  # the logit of a class that these rows lack


@contextmanager
def ignoring_convergence_warnings() -> Iterator[None]:
    """Threads may not put the filters back as they found them, so whoever starts threads enters this too."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # near the optimum is near enough
        warnings.filterwarnings("ignore", "The number of unique classes")  # the task is settled
        yield


def fit_baseline(
    dataset: Dataset, encoded: Encoded, trend: Slopes, arch: Architecture, random: np.random.Generator
) -> Member:
    """Fit a linear model with scikit-learn, and return it as a network of one layer. `arch` is a member's.

    Cross-validation chooses its penalty, and whether it reads the bins. It leaves the `trend` aside, since
    it shares that with the network.
    """
    width = encoded.encoder.width
    size = np.clip(WORK // (width * dataset.outputs), FEW_ROWS, MANY_ROWS)
    rows = random.permutation(dataset.rows)[:size]
    if dataset.classes is not None:  # every class must be among them
        firsts = np.unique(dataset.truth, return_index=True)[1]
        rows = np.append(rows, np.setdiff1d(firsts, rows))
    dataset, X, weight = dataset.take(rows), encoded.matrix(rows, "float64"), encoded.weights(rows)
    weight = np.ones(len(rows)) if weight is None else weight
    if dataset.classes is None:
        dataset = dataset.less(trend_at(trend, encoded.encoder, encoded.inputs.numbers[rows]))
        shift, spread = location_and_spread(dataset.targets())
        y = (dataset.targets() - shift) / np.where(spread > 0, spread, 1)
    else:
        y = dataset.truth

    with one_blas_thread(), ignoring_convergence_warnings():
        fold = assign_folds(dataset.take(np.arange(min(len(rows), TUNING_ROWS))), random)
        inputs = width - encoded.encoder.bins
        loss, penalty = _best_penalty(dataset, X[:, :inputs], y, weight, fold)
        if inputs < width:
            loss_with_bins, penalty_with_bins = _best_penalty(dataset, X, y, weight, fold)
            # The bins were placed with these rows' answers, so they must gain more than chance would.
            if loss_with_bins < (1 - 1.5 / np.sqrt(len(rows))) * loss:
                inputs, penalty = width, penalty_with_bins
        W, b = _fit_line(dataset, X[:, :inputs], y, weight, penalty)

    if dataset.task == "binary":
        W, b = W[1:] - W[:1], b[1:] - b[:1]
    if arch.loss in ("absolute", "quantile"):  # or it would lose for aiming at the mean
        b = np.quantile(y - X[:, :inputs] @ W.T, arch.quantile, axis=0)
    member = linear_member(W, b, dataset.task).with_inputs(width)
    return member.rescaled(shift, spread) if dataset.classes is None else member


def _best_penalty(dataset: Dataset, X: Array, y: Array, weight: Array, fold: Array) -> tuple[float, float]:
    """Weaken the penalty for as long as the held-out loss falls. Return that loss and the penalty."""
    count = min(fold.max() + 1, FOLDS * SCORED_ROWS // len(fold) + 1)
    best = np.inf, 1.0
    for penalty in PENALTIES if count else ():
        loss = 0.0
        for k in range(count):
            fitted, scored = np.flatnonzero(fold != k), np.flatnonzero(fold == k)
            W, b = _fit_line(dataset, X[fitted], y[fitted], weight[fitted], penalty)
            loss += weight[scored] @ _row_losses(dataset, X[scored] @ W.T + b, y[scored])
        if loss > 1.01 * best[0]:
            break
        best = min(best, (loss, penalty))
    return best


def _row_losses(dataset: Dataset, Z: Array, y: Array) -> Array:
    if dataset.classes is None:
        return np.asarray(((Z - y) ** 2).sum(axis=1))
    return np.asarray(np.logaddexp.reduce(Z, axis=1) - Z[np.arange(len(y)), y])


def _fit_line(dataset: Dataset, X: Array, y: Array, weight: Array, penalty: float) -> tuple[Array, Array]:
    """Return W and b, with a row for each output or class."""
    line: Any
    if dataset.classes is None:
        line = Ridge(penalty).fit(X, y, weight)
        return np.atleast_2d(line.coef_), np.ravel(line.intercept_)
    present = np.unique(y)
    W, b = np.zeros((len(dataset.classes), X.shape[1])), np.full(len(dataset.classes), ABSENT)
    b[present] = 0
    if len(present) > 1:
        line = LogisticRegression(C=1 / penalty, max_iter=200).fit(X, y, weight)
        fitted = present[-len(line.coef_) :]  # of two classes, only the second has weights
        W[fitted], b[fitted] = line.coef_, line.intercept_
    return W, b
