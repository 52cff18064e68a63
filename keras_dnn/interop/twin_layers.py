"""Which of Keras' layers and ops have a twin in minikeras, and why any other has none."""

from collections.abc import Callable, Iterator
from typing import Any

from keras_dnn.errors import InputError
from keras_dnn.interop import extra_layers
from keras_dnn.keras_config import LayerConfig, LayerGraph, ObjectConfig, walk
from scratch_ref.minikeras import activations, layers, ops

# Nested models multiply their calls, so a small file could otherwise keep the twin busy for hours.
MAX_LAYER_CALLS = 1000

NOISE_LAYERS = ("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", "SpatialDropout1D")
ACTIVATIONS = (*activations.elementwise(), *activations.ALIASES, "softmax", "log_softmax")
FLOAT_DTYPES = ("float32", "float64")
INTEGER_DTYPES = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
UNSUPPORTED_OPTIONS = ("lora_rank", "quantization_config", "rms_scaling", "renorm", "sparse", "ragged")

# The ops that minikeras has with their default options only.
ONLY_DEFAULTS: dict[str, dict[str, float]] = {
    "Celu": {"alpha": 1},
    "Squareplus": {"b": 4},
    "SoftShrink": {"threshold": 0.5},
    "HardShrink": {"threshold": 0.5},
}

# For each class of layer: what builds its twin, and the options that bear on its output outside training.
LAYERS: dict[str, tuple[Callable[..., Any], str]] = {
    "Dense": (layers.Dense, "units activation use_bias"),
    "Embedding": (layers.Embedding, "input_dim output_dim"),
    "Flatten": (layers.Flatten, ""),
    "Reshape": (layers.Reshape, "target_shape"),
    "Rescaling": (layers.Rescaling, "scale offset"),
    "Normalization": (layers.Normalization, "axis mean variance invert"),
    "BatchNormalization": (layers.BatchNormalization, "axis epsilon center scale"),
    "LayerNormalization": (layers.LayerNormalization, "axis epsilon center scale"),
    "Activation": (layers.Activation, "activation"),
    "ReLU": (layers.ReLU, "max_value negative_slope threshold"),
    "LeakyReLU": (layers.LeakyReLU, "negative_slope alpha"),
    "PReLU": (layers.PReLU, "shared_axes"),
    "ELU": (layers.ELU, "alpha"),
    "Softmax": (layers.Softmax, "axis"),
    "Add": (layers.Add, ""),
    "Subtract": (layers.Subtract, ""),
    "Multiply": (layers.Multiply, ""),
    "Average": (layers.Average, ""),
    "Concatenate": (layers.Concatenate, "axis"),
    "Maximum": (extra_layers.Maximum, ""),
    "Minimum": (extra_layers.Minimum, ""),
    "Dot": (extra_layers.Dot, "axes normalize"),
    "Permute": (extra_layers.Permute, "dims"),
    "UnitNormalization": (extra_layers.UnitNormalization, "axis"),
    "GlobalAveragePooling1D": (extra_layers.GlobalAveragePooling, "keepdims"),
    "GlobalAveragePooling2D": (extra_layers.GlobalAveragePooling, "keepdims"),
    "GlobalMaxPooling1D": (extra_layers.GlobalMaxPooling, "keepdims"),
    "GlobalMaxPooling2D": (extra_layers.GlobalMaxPooling, "keepdims"),
    **dict.fromkeys([*NOISE_LAYERS, "Identity", "ActivityRegularization"], (extra_layers.Identity, "")),
}


def op_class_name(function_name: str) -> str:
    """Name the class behind a function of `keras.ops`: expand_dims gives ExpandDims."""
    return function_name.title().replace("_", "")


# The ops that minikeras has under the same name as `keras.ops`.
SHARED_OPS = (
    "add subtract multiply divide negative power square sqrt exp log abs clip matmul maximum minimum "
    "sum mean cast concatenate squeeze transpose expand_dims stop_gradient"
)

# The twin of what `x + y`, `x[:, 0]` or `keras.ops.exp(x)` leaves in a graph.
OPS: dict[str, Callable[..., Any]] = {
    **{op_class_name(name): getattr(ops, name) for name in SHARED_OPS.split()},
    **{op_class_name(name): getattr(activations, name) for name in ACTIVATIONS},
    "ReLU": activations.relu,
    "Gelu": extra_layers.gelu,
    "Max": extra_layers.reduce_max,
    "Min": extra_layers.reduce_min,
    "Stack": extra_layers.stack,
    "TrueDivide": ops.divide,
    "Absolute": ops.abs,
    "GetItem": extra_layers.get_item,
    "Reshape": extra_layers.reshape,
}


def activation_of(layer: ObjectConfig) -> Any:
    """Return the name of a layer's activation, or the config of a layer that serves as its activation."""
    activation = layer.options.get("activation", "linear")
    if isinstance(activation, ObjectConfig) and not activation.options:  # a function
        activation = activation.kind
    return "softmax" if activation == "softmax_v2" else activation  # the name of `tf.nn.softmax`


def check_graph(model: LayerConfig) -> LayerGraph:
    """Return the model's graph, or raise an error if it has none or too large a one."""
    if not model.graph:
        raise InputError(f"parity takes a Sequential or functional model; got the class {model.kind}")
    calls = _count_calls(model.graph)
    if calls > MAX_LAYER_CALLS:
        raise InputError(f"parity takes a model of at most {MAX_LAYER_CALLS:,} layers; got {calls:,}")
    return model.graph


def layers_without_twin(model: LayerConfig) -> dict[str, str]:
    """Say for the path of each layer that has no twin why not, as the rest of a sentence about it."""
    reasons = {path: next(_reasons_against(layer), None) for path, layer in walk(model) if not layer.graph}
    return {path: reason for path, reason in reasons.items() if reason}


def _count_calls(graph: LayerGraph) -> int:
    """Count the calls of layers in one forward pass, including those inside nested models."""
    total = 0
    for layer in graph.layers:
        calls_inside = _count_calls(layer.graph) if layer.graph else 1
        total += max(len(layer.calls), 1) * calls_inside
    return total


def _reasons_against(layer: ObjectConfig) -> Iterator[str]:
    """Yield each reason why this layer has no twin, as the rest of a sentence that starts with its name."""
    is_op = isinstance(layer, LayerConfig) and layer.is_op
    is_input = layer.kind == "InputLayer"
    if not layer.stock:
        yield f"is a custom {layer.kind}"
        return
    if not is_input and layer.kind not in (OPS if is_op else LAYERS):
        article = "an" if layer.kind[0] in "AEIO" else "a"
        yield f"is {article} {layer.kind}"
        return

    given = layer.options | (layer.calls[0][1] if isinstance(layer, LayerConfig) and layer.calls else {})
    for option, default in ONLY_DEFAULTS.get(layer.kind, {}).items():
        if given.get(option, default) != default:
            yield f"is a {layer.kind} with {option}={given[option]}"

    dtype = layer.options.get("dtype") or "float32"
    allowed = FLOAT_DTYPES + INTEGER_DTYPES if is_op else FLOAT_DTYPES
    if dtype not in allowed and not is_input:
        yield f"computes in {getattr(dtype, 'kind', dtype)}"
    for option, value in layer.options.items():
        if option in UNSUPPORTED_OPTIONS and value:
            yield f"is a {layer.kind} with {option}={getattr(value, 'kind', value)}"
    if layer.options.get("data_format") == "channels_first":
        yield f"is a {layer.kind} with data_format=channels_first"

    activation = activation_of(layer)
    if isinstance(activation, ObjectConfig):
        for reason in _reasons_against(activation):
            yield f"has an activation that {reason}"
    elif activation not in ACTIVATIONS:
        yield f"has the activation {activation}"
