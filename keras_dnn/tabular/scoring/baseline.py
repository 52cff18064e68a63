"""What a straight line makes of the same encoded rows: the score for a network to beat."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

from keras_dnn.tabular.model import Member, TableModel
from scratch_ref import Architecture
from scratch_ref.notation import Array

FEW_ROWS, MANY_ROWS = 2_000, 100_000
WORK = 2 * 10**7  # rows × weights. A linear model gains little from more, so it gets a sample.


def fit_baseline(
    model: TableModel, frame: pd.DataFrame, truth: Array, class_weight: Any, random: np.random.RandomState
) -> Member:
    """A network of one layer on `model`'s encoded matrix, whose weights scikit-learn has found."""
    arch = Architecture((model.encoder.width, model.members[0].arch.layer_sizes[-1]), task=model.task)
    rows = random.permutation(len(frame))[: np.clip(WORK // arch.size, FEW_ROWS, MANY_ROWS)]
    if model.classes is None:
        linear = Ridge()
    else:
        linear = LogisticRegression(class_weight=class_weight, max_iter=200)
        rows = np.union1d(rows, np.unique(truth, return_index=True)[1])  # no class may be missed
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)  # near the optimum is near enough
        linear.fit(model.encode(frame.iloc[rows]), truth[rows])
    parameters = {"W1": np.atleast_2d(linear.coef_), "b1": np.reshape(linear.intercept_, (-1, 1))}
    return Member(arch, parameters)
