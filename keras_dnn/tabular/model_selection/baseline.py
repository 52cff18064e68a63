"""The baseline for a network to beat: ridge or logistic regression on the same encoded rows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from keras_dnn.tabular.dataset import Dataset, mean_and_std, standardize
from keras_dnn.tabular.ensemble.averaging import Member, linear_member
from keras_dnn.tabular.ensemble.member_training import EncodedDataset
from keras_dnn.tabular.model_selection.metrics import log_losses
from keras_dnn.tabular.model_selection.splitting import FOLDS, assign_folds
from keras_dnn.tabular.preprocessing.trend import TrendWeights, trend_at
from keras_dnn.threads import one_blas_thread
from scratch_ref import Architecture
from scratch_ref.notation import Array

WORK = 2 * 10**7  # The rows are sampled to keep rows × weights below this, since more gain little.
SAMPLE_ROWS = (2_000, 100_000)  # the smallest and the largest sample
TUNING_ROWS = 3_000  # The penalty is chosen on this many rows. More would seldom change the choice.
SCORED_ROWS = 400  # While choosing it, folds are added until this many rows have been held out.
PENALTIES = 4.0 ** np.arange(4, -4, -1)  # the strongest first, since those fits are quick
PATIENCE = 1.01  # The search ends at a loss this many times the best. More costs fits, less may stop early.
TOLERANCE = 1e-4  # scikit-learn's default for logistic regression
SEARCH_TOLERANCE = 1e-3  # Rough fits are much quicker, and good enough to compare penalties.
# The bins were fitted on these same targets, so they must lower the loss by a share of BINS_MARGIN / √rows.
BINS_MARGIN = 1.5
ABSENT_LOGIT = -20.0  # the logit of a class that the training rows lack


@contextmanager
def ignoring_convergence_warnings() -> Iterator[None]:
    """Silence the warnings that scikit-learn gives while it fits the baseline.

    Threads may not put the filters back as they found them, so code that starts threads enters this too.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # near the optimum is near enough
        warnings.filterwarnings("ignore", "The number of unique classes")  # the task is settled
        yield


def fit_baseline(
    dataset: Dataset,
    encoded: EncodedDataset,
    trend: TrendWeights,
    arch: Architecture,
    random: np.random.Generator,
) -> Member:
    """Fit ridge or logistic regression, and return it as a network of one layer.

    Cross-validation chooses the L2 penalty, and whether to read the bins. The `trend` is subtracted from
    the target, since the baseline shares it with the network. `arch` is a member's, and gives the loss.
    """
    width = encoded.encoder.width
    rows = _sample_rows(dataset, width, random)
    dataset = dataset.take(rows)
    X = encoded.matrix(rows, "float64")
    y = dataset.y
    weight = encoded.weights(rows)
    if weight is None:
        weight = np.ones(len(rows))
    if dataset.classes is None:
        y = dataset.targets() - trend_at(trend, encoded.encoder, encoded.inputs.numbers[rows])
        shift, spread = mean_and_std(y)
        y = standardize(y)

    fold = assign_folds(dataset.take(np.arange(len(rows))[:TUNING_ROWS]), random)
    with one_blas_thread(), ignoring_convergence_warnings():
        inputs = X[:, : width - encoded.encoder.bins]  # the bins are the last columns
        loss, penalty = _choose_penalty(dataset, inputs, y, weight, fold)
        if encoded.encoder.bins:
            loss_with_bins, penalty_with_bins = _choose_penalty(dataset, X, y, weight, fold)
            if loss_with_bins < (1 - BINS_MARGIN / np.sqrt(len(rows))) * loss:
                inputs = X
                penalty = penalty_with_bins
        W, b = _fit_linear(dataset, inputs, y, weight, penalty, TOLERANCE)

    if dataset.task == "binary":  # from a logit for each class to the log-odds
        W = W[1:] - W[:1]
        b = b[1:] - b[:1]
    if arch.loss in ("absolute", "quantile"):  # or the baseline would lose only for aiming at the mean
        b = np.quantile(y - inputs @ W.T, arch.quantile, axis=0)
    member = linear_member(W, b, dataset.task).with_inputs(width)
    return member.rescaled(shift, spread) if dataset.classes is None else member


def _sample_rows(dataset: Dataset, width: int, random: np.random.Generator) -> Array:
    """Draw as many rows as the work allows, with at least one of every class."""
    size = np.clip(WORK // (width * dataset.n_outputs), *SAMPLE_ROWS)
    rows = random.permutation(dataset.rows)[:size]
    if dataset.classes is None:
        return rows
    first_of_each_class = np.unique(dataset.y, return_index=True)[1]
    return np.append(rows, np.setdiff1d(first_of_each_class, rows))


def _choose_penalty(dataset: Dataset, X: Array, y: Array, weight: Array, fold: Array) -> tuple[float, float]:
    """Weaken the penalty for as long as the cross-validated loss falls. Return the best loss and penalty."""
    best = (np.inf, 1.0)
    fold_count = min(fold.max() + 1, FOLDS * SCORED_ROWS // len(fold) + 1)
    if fold_count == 0:
        return best
    for penalty in PENALTIES:
        loss = 0.0
        for k in range(fold_count):
            fitted = np.flatnonzero(fold != k)
            scored = np.flatnonzero(fold == k)
            W, b = _fit_linear(dataset, X[fitted], y[fitted], weight[fitted], penalty, SEARCH_TOLERANCE)
            Z = X[scored] @ W.T + b
            if dataset.classes is None:
                loss += weight[scored] @ ((Z - y[scored]) ** 2).sum(axis=1)
            else:
                loss += weight[scored] @ log_losses(y[scored], softmax(Z, axis=1))
        if loss > PATIENCE * best[0]:
            break
        best = min(best, (loss, penalty))
    return best


def _fit_linear(
    dataset: Dataset, X: Array, y: Array, weight: Array, penalty: float, tolerance: float
) -> tuple[Array, Array]:
    """Fit one linear model with scikit-learn. Return W and b, with a row for each output or class."""
    if dataset.classes is None:
        ridge = Ridge(penalty).fit(X, y, weight)
        return np.atleast_2d(ridge.coef_), np.ravel(ridge.intercept_)
    present = np.unique(y)
    W = np.zeros((len(dataset.classes), X.shape[1]))
    b = np.full(len(dataset.classes), ABSENT_LOGIT)
    b[present] = 0
    if len(present) > 1:
        logistic = LogisticRegression(C=1 / penalty, tol=tolerance, max_iter=200).fit(X, y, weight)
        with_weights = present[-len(logistic.coef_) :]  # of two classes, only the second has weights
        W[with_weights] = logistic.coef_
        b[with_weights] = logistic.intercept_
    return W, b
