"""Take weights that were fine-tuned in Keras back into a model."""

import os
from copy import deepcopy
from dataclasses import replace
from typing import Any

from keras_dnn.errors import InputError
from keras_dnn.tabular.estimators import fitted_estimator
from keras_dnn.tabular.export.graph import record_graph
from keras_dnn.tabular.export.model_file import read_saved
from keras_dnn.tabular.export.model_file.archive import WEIGHTS, opened
from keras_dnn.tabular.export.model_file.hdf5 import check_finite, fill_by_name
from keras_dnn.tabular.prediction import as_model


def adopt(model: Any, tuned: Any) -> Any:
    """An estimator like `model`, with the weights of `tuned`: its Keras model, live or as Keras saved it."""
    if isinstance(model, str | os.PathLike):
        trained, parameters, named = read_saved(model)
    else:
        trained, parameters, named = as_model(model), model.get_params(), hasattr(model, "feature_names_in_")
    # The errors on held-out rows were those of the old weights.
    trained = replace(deepcopy(trained), conformal=None)
    members = [node for node in record_graph(trained, raw=False).nodes if node.weights and node.trainable]
    if isinstance(tuned, str | os.PathLike):
        try:
            with opened(tuned, ours=False) as archive:
                fill_by_name(archive.read(WEIGHTS), members)
        except InputError as error:
            raise error.after(f"cannot take this model's weights from {tuned}: ") from error
    elif not hasattr(tuned, "layers"):
        raise TypeError(f"Give a Keras model, or the path of a saved one; got {type(tuned).__name__}.")
    else:
        layers = {layer.name: layer for layer in tuned.layers}
        for node in members:
            values = layers[node.name].get_weights() if node.name in layers else []
            if [v.shape for v in values] != [weight.get().shape for weight in node.weights]:
                raise InputError(f"The Keras model has no layer {node.name} of this model's size.")
            for weight, array in zip(node.weights, values, strict=True):
                weight.set(array)
    for member in trained.members:
        check_finite(member.parameters)
    return fitted_estimator(trained, parameters, named)
