"""From a trained model, or its file, back to a fitted estimator."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_dnn.files import AnyPath
from keras_dnn.tabular.estimators import DNNClassifier, DNNEstimator, DNNRegressor
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_file import read_saved


def load(path: AnyPath) -> DNNEstimator:
    """The fitted DNNClassifier or DNNRegressor in a model file. It predicts without TensorFlow."""
    return fitted_estimator(*read_saved(path))


def fitted_estimator(model: TableModel, parameters: Mapping[str, Any], named: bool) -> DNNEstimator:
    estimator = DNNRegressor() if model.classes is None else DNNClassifier()
    # A parameter that another version had plays no part in prediction, so it need not stand in the way.
    known = {name: parameters[name] for name in estimator.get_params() if name in parameters}
    estimator.set_params(**known | {"threshold": model.threshold})
    estimator.model_ = model
    estimator.n_features_in_ = len(model.columns)
    if named:
        estimator.feature_names_in_ = np.array([column.name for column in model.columns], object)
    return estimator
