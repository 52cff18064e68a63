"""The network's layers as plain data, which needs no TensorFlow.

Keras builds its models from this, and a model file is written from it and checked against it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from scratch_ref.architecture import NORM_EPSILON, NORM_MOMENTUM, Architecture


class LayerSpec(NamedTuple):
    """One Keras layer: its name, its class and its options."""

    name: str  # of the tensor that the layer puts out
    kind: str  # a class in keras.layers
    options: dict[str, Any]  # those that bear on its output


def layer_specs(arch: Architecture) -> Iterator[LayerSpec]:
    """Yield the Keras layers of the network, from input to output."""
    for l, activation in enumerate([*arch.activations, arch.output_activation], start=1):
        normalises = arch.normalises(l)
        dense = {"units": arch.layer_sizes[l], "activation": "linear", "use_bias": not normalises}
        yield LayerSpec(f"U{l}" if normalises else f"Z{l}", "Dense", dense)
        if normalises:
            norm = {"epsilon": NORM_EPSILON, "momentum": NORM_MOMENTUM, "center": True, "scale": True}
            yield LayerSpec(f"Z{l}", "BatchNormalization", norm)

        has_dropout = arch.dropout and l < arch.L
        name = f"G{l}" if has_dropout else f"A{l}"  # with dropout, Gl is before the mask and Al after it
        if activation == "leaky_relu":
            yield LayerSpec(name, "LeakyReLU", {"negative_slope": arch.slope})
        else:
            yield LayerSpec(name, "Activation", {"activation": activation})
        if has_dropout:
            yield LayerSpec(f"A{l}", "Dropout", {"rate": arch.dropout})
