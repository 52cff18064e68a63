"""Build the network from stock Keras parts."""

from typing import Any

import keras

from scratch_ref.architecture import NORM_EPSILON, NORM_MOMENTUM, Architecture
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
    layers = []

    def add(kind: type[keras.Layer], name: str, **options: Any) -> None:
        layers.append(kind(name=prefix + name, dtype=dtype, **options))

    for l, activation in enumerate([*arch.activations, arch.output_activation], start=1):
        initializer = SUITED_TO.get(activation, "he") if l < arch.L else "glorot"
        dense = {
            "units": arch.layer_sizes[l],
            "kernel_initializer": f"{initializer}_normal",
            "kernel_regularizer": keras.regularizers.L2(arch.l2) if arch.l2 else None,
        }
        if arch.normalises(l):
            add(keras.layers.Dense, f"U{l}", use_bias=False, **dense)
            add(keras.layers.BatchNormalization, f"Z{l}", epsilon=NORM_EPSILON, momentum=NORM_MOMENTUM)
        else:
            add(keras.layers.Dense, f"Z{l}", **dense)

        drops = arch.dropout and l < arch.L
        name = f"G{l}" if drops else f"A{l}"  # Al is the value after the mask
        if activation == "leaky_relu":
            add(keras.layers.LeakyReLU, name, negative_slope=arch.slope)
        else:
            add(keras.layers.Activation, name, activation=activation)
        if drops:
            add(keras.layers.Dropout, f"A{l}", rate=arch.dropout)
    return layers
