"""Several trained networks as one functional model that averages them."""

from collections.abc import Sequence

import keras
import numpy as np

from keras_dnn.network.model import build_layers, connect
from keras_dnn.network.weights import set_parameters
from scratch_ref.architecture import Architecture
from scratch_ref.notation import Parameters

DTYPE = "float64"


def member_prefix(number: int) -> str:
    return f"member{number}_"


def build_ensemble(members: Sequence[tuple[Architecture, Parameters, float]]) -> keras.Model:
    """The chain of member k has the layers memberk_Z1, memberk_A1, …, and its weight unless that is 1."""
    X = keras.Input((members[0][0].layer_sizes[0],), dtype=DTYPE, name="X")
    outputs = []
    for number, (arch, _, weight) in enumerate(members, start=1):
        layers = build_layers(arch, DTYPE, member_prefix(number))
        if weight != 1:
            scale = np.array([weight])  # a Python float would pass through float32
            layers.append(keras.layers.Rescaling(scale, name=f"{member_prefix(number)}weight", dtype=DTYPE))
        outputs.append(connect(X, layers))

    average = keras.layers.Average(name="average", dtype=DTYPE)(outputs) if len(outputs) > 1 else outputs[0]
    model = keras.Model(X, average, name="ensemble")
    for number, (_, parameters, _) in enumerate(members, start=1):
        set_parameters(model, parameters, member_prefix(number))
    return model
