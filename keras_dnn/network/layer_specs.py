"""The network's layers as plain data, which needs no TensorFlow.

Keras builds its models from this, and a model file is written from it and checked against it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from scratch_ref.architecture import NORM_EPSILON, NORM_MOMENTUM, Architecture


class LayerSpec(NamedTuple):
    name: str  # of the tensor that the layer puts out
    kind: str  # a class in keras.layers
    options: dict[str, Any]  # those that bear on its output


def layer_specs(arch: Architecture) -> Iterator[LayerSpec]:
    for l, activation in enumerate([*arch.activations, arch.output_activation], start=1):
        normalises = arch.normalises(l)
        dense = {"units": arch.layer_sizes[l], "activation": "linear", "use_bias": not normalises}
        yield LayerSpec(f"U{l}" if normalises else f"Z{l}", "Dense", dense)
        if normalises:
            norm = {"epsilon": NORM_EPSILON, "momentum": NORM_MOMENTUM, "center": True, "scale": True}
            yield LayerSpec(f"Z{l}", "BatchNormalization", norm)

        drops = arch.dropout and l < arch.L
        name = f"G{l}" if drops else f"A{l}"  # Al is the value after the mask
        if activation == "leaky_relu":
            yield LayerSpec(name, "LeakyReLU", {"negative_slope": arch.slope})
        else:
            yield LayerSpec(name, "Activation", {"activation": activation})
        if drops:
            yield LayerSpec(f"A{l}", "Dropout", {"rate": arch.dropout})
