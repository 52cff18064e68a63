"""Build the network from stock Keras parts."""

from typing import Any

from keras_dnn.network.backend import keras
from keras_dnn.network.layer_specs import layer_specs
from scratch_ref.architecture import Architecture
from scratch_ref.checks import one_of
from scratch_ref.initializers import SUITED_TO


def build_model(arch: Architecture, dtype: str = "float32") -> keras.Model:
    """A functional model, rows in and ŷ out. Each layer is named after the tensor that it puts out."""
    one_of("dtype", dtype, ("float32", "float64"))
    X = keras.Input((arch.layer_sizes[0],), dtype=dtype, name="X")
    return keras.Model(X, connect(X, build_layers(arch, dtype)), name="network")


def connect(tensor: Any, layers: list[keras.Layer]) -> Any:
    for layer in layers:
        tensor = layer(tensor)
    return tensor


def build_layers(arch: Architecture, dtype: str, prefix: str = "") -> list[keras.Layer]:
    """Every layer needs the dtype: a single one left in float32 would round all that passes through it."""
    initializers = [SUITED_TO.get(activation, "he") for activation in arch.activations] + ["glorot"]
    layers = []
    for name, kind, options in layer_specs(arch):
        if kind == "Dense":
            options["kernel_initializer"] = f"{initializers.pop(0)}_normal"
            options["kernel_regularizer"] = keras.regularizers.L2(arch.l2) if arch.l2 else None
        layers.append(getattr(keras.layers, kind)(name=prefix + name, dtype=dtype, **options))
    return layers
