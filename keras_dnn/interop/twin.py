"""Rebuild a model's config in minikeras. Whatever else it holds is refused by name."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import prod
from typing import Any

from keras_dnn.errors import InputError
from keras_dnn.interop import extra_layers as rarities
from keras_dnn.keras_config import Layer, LayerGraph, Part, TensorRef, sources
from keras_dnn.parity.networks import MAX_ACTIVATIONS
from keras_dnn.tables import listing
from scratch_ref import minikeras
from scratch_ref.architecture import MAX_PARAMETERS
from scratch_ref.checks import whole_number
from scratch_ref.minikeras import activations, layers, ops
from scratch_ref.minikeras.utils import flatten, map_nest

MAX_LAYERS = 1000
NOISE = ("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", "SpatialDropout1D")
ACTIVATIONS = (*activations.pairs(), *activations.ALIASES, "softmax", "log_softmax")

# Each kind of layer, with the options that bear on its output outside training.
LAYERS: dict[str, tuple[Callable[..., minikeras.Layer], str]] = {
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
    "Maximum": (rarities.Maximum, ""),
    "Minimum": (rarities.Minimum, ""),
    "Dot": (rarities.Dot, "axes normalize"),
    "Permute": (rarities.Permute, "dims"),
    "UnitNormalization": (rarities.UnitNormalization, "axis"),
    **{f"GlobalAveragePooling{n}D": (partial(rarities.GlobalPooling, ops.mean), "keepdims") for n in "12"},
    **{
        f"GlobalMaxPooling{n}D": (partial(rarities.GlobalPooling, rarities.largest), "keepdims") for n in "12"
    },
} | dict.fromkeys([*NOISE, "Identity", "ActivityRegularization"], (rarities.Identity, ""))

# What `x + y`, `x[:, 0]` or `keras.ops.exp(x)` leaves in a graph.
SAME_NAME = "add subtract multiply divide negative power square sqrt exp log abs clip matmul maximum minimum"
SAME_NAME += " sum mean cast concatenate squeeze transpose expand_dims stop_gradient"
OPS: dict[str, Callable[..., Any]] = {
    **{name.title().replace("_", ""): getattr(ops, name) for name in SAME_NAME.split()},
    **{name.title().replace("_", ""): getattr(activations, name) for name in ACTIVATIONS},
    "ReLU": activations.relu,
    "Gelu": rarities.gelu,
    "Celu": rarities.only_with("celu", alpha=1),
    "Squareplus": rarities.only_with("squareplus", b=4),
    "SoftShrink": rarities.only_with("soft_shrink", threshold=0.5),
    "HardShrink": rarities.only_with("hard_shrink", threshold=0.5),
    "Max": rarities.largest,
    "Min": rarities.smallest,
    "Stack": rarities.stack,
    "TrueDivide": ops.divide,
    "Absolute": ops.abs,
    "GetItem": lambda x, key: x[tuple(key) if isinstance(key, list) else key],  # JSON has no tuples
    "Reshape": lambda x, newshape: ops.reshape(x, [n if x.value.size else max(n, 0) for n in newshape]),
}

WHOLE = ("bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
MUST_BE_OFF = ("lora_rank", "quantization_config", "rms_scaling", "renorm", "sparse", "ragged")


def objections(layer: Part) -> Iterator[str]:
    """Why there is no twin for this layer, if there is none."""
    is_op = isinstance(layer, Layer) and layer.is_op
    if not layer.stock or layer.kind not in (OPS if is_op else [*LAYERS, "InputLayer"]):
        kind = f"{'' if layer.stock else 'custom '}{layer.kind}"
        yield f"is {'an' if kind[0] in 'AEIO' else 'a'} {kind}"
        return
    dtype, floats = layer.options.get("dtype") or "float32", ("float32", "float64")
    if dtype not in floats and not ((is_op or layer.kind == "InputLayer") and dtype in WHOLE):
        yield f"computes in {getattr(dtype, 'kind', dtype)}"
    for option, value in layer.options.items():
        if (option in MUST_BE_OFF and value) or (option == "data_format" and value == "channels_first"):
            yield f"is a {layer.kind} with {option}={getattr(value, 'kind', value)}"
    function = activation_of(layer)
    if isinstance(function, Part):
        yield from (f"has an activation that {why}" for why in objections(function))
    elif function not in ACTIVATIONS:
        yield f"has the activation {function}"


def activation_of(layer: Part) -> Any:
    """A name, or a layer that serves as one. `tf.nn.softmax` calls itself softmax_v2."""
    function = layer.options.get("activation", "linear")
    function = function.kind if isinstance(function, Part) and not function.options else function
    return "softmax" if function == "softmax_v2" else function


def walk(graph: LayerGraph, prefix: str = "") -> Iterator[tuple[str, Layer]]:
    """Every layer and nested model, with its path."""
    for layer in graph.layers:
        yield prefix + layer.name, layer
        if layer.graph:
            yield from walk(layer.graph, f"{prefix}{layer.name}/")


def drop_masks(graph: LayerGraph, prefix: str = "") -> Iterator[str]:
    """Parity runs without masks. Take them out, with the ops that only served them, and say who had one."""
    for layer in graph.layers:
        if [mask for _, keywords in layer.calls if sources(mask := keywords.pop("mask", None))]:
            yield prefix + layer.name
        if layer.graph:
            yield from drop_masks(layer.graph, f"{prefix}{layer.name}/")
    read = {source.layer for source in sources(graph.outputs)}
    for layer in reversed(graph.layers):
        read |= set(layer.inputs if layer.name in read or not layer.is_op else ())
    graph.layers = [layer for layer in graph.layers if layer.name in read or not layer.is_op]


def count_calls(graph: LayerGraph) -> int:
    return sum(
        max(len(layer.calls), 1) * (count_calls(layer.graph) if layer.graph else 1) for layer in graph.layers
    )


def check_supported(model: Layer) -> LayerGraph:
    if not model.graph:
        raise InputError(f"parity takes a Sequential or functional model; got the class {model.kind}")
    parts = list(walk(model.graph))
    if (count := count_calls(model.graph)) > MAX_LAYERS:
        raise InputError(f"parity takes a model of at most {MAX_LAYERS:,} layers; got {count:,}")
    if refused := [f"{path!r} {why}" for path, part in parts if not part.graph for why in objections(part)]:
        shown = listing(refused, most=10)
        raise InputError(f"unsupported layer: {shown}. Parity takes any graph of {', '.join(LAYERS)} layers.")
    return model.graph


class Twin:
    """`model` is the minikeras model, with weights of 0. `layers` and `configs` have its layers by path.

    `first_paths` tells which paths lead to one shared layer. No more than `room` weights are made.
    """

    def __init__(
        self, model: Layer, first_paths: Mapping[str, str] | None = None, room: int = MAX_PARAMETERS
    ) -> None:
        self.first_paths, self.room, self.size = first_paths or {}, room, 0
        self.layers: dict[str, minikeras.Layer] = {}
        self.configs: dict[str, Layer] = {}
        self.masked = list(drop_masks(model.graph)) if model.graph else []
        self.model = self.rebuilt(check_supported(model), "", None)
        if not self.layers:
            raise InputError("the model is empty: give it at least one layer")

    def rebuilt(self, graph: LayerGraph, prefix: str, feed: Any) -> minikeras.Model:
        """Make each call once the tensors that it reads are there. A shared layer may have to wait."""
        made: dict[TensorRef, Any] = {}
        nested: dict[str, minikeras.Model] = {}
        for layer in graph.layers:
            if layer.kind == "InputLayer":
                made[TensorRef(layer.name)] = symbol_for(layer, feed)
        waiting = [(layer, number) for layer in graph.layers for number in range(len(layer.calls))]
        while waiting:
            ready = (i for i, (layer, n) in enumerate(waiting) if made.keys() >= {*sources(layer.calls[n])})
            if (i := next(ready, None)) is None:
                raise InputError(f"the model is damaged: {waiting[0][0].name!r} reads what is not there")
            layer, number = waiting.pop(i)
            inputs = self.inputs_of(layer, number, made)
            if not layer.graph:
                outputs = self.called(prefix + layer.name, layer, inputs)
            else:
                if layer.name not in nested:
                    nested[layer.name] = self.rebuilt(layer.graph, f"{prefix}{layer.name}/", inputs)
                    nested[layer.name].name = layer.name
                outputs = nested[layer.name](inputs)
            made |= {TensorRef(layer.name, number, i): checked(y) for i, y in enumerate(flatten(outputs))}
        return minikeras.Model(*map_nest(made.__getitem__, (graph.inputs, graph.outputs)), name="twin")

    def inputs_of(self, layer: Layer, number: int, made: dict[TensorRef, Any]) -> Any:
        """An op takes all its arguments as one list. A layer takes only its first."""
        arguments, keywords = layer.calls[number]
        if layer.is_op:
            return [
                made[source] for source in flatten([arguments, keywords]) if isinstance(source, TensorRef)
            ]
        first = [*arguments, *keywords.values()][0]
        return map_nest(made.__getitem__, first)

    def called(self, path: str, config: Layer, inputs: Any) -> Any:
        path = self.first_paths.get(path, path)
        if path in self.layers:
            return self.layers[path](inputs)
        self.configs[path] = config
        try:
            layer = self.layers[path] = op_twin(config) if config.is_op else self.layer_twin(config)
            outputs = layer(inputs)
            self.check_claim(config, layer)
        except InputError as error:
            raise error.after(f"in {path!r}, ") from error
        return outputs

    def layer_twin(self, config: Part) -> minikeras.Layer:
        make, wanted = LAYERS[config.kind]
        options = {key: config.options[key] for key in wanted.split() if key in config.options}
        if "activation" in options:
            function = activation_of(config)
            options["activation"] = self.layer_twin(function) if isinstance(function, Part) else function
        common = {key: config.options[key] for key in ("name", "dtype", "trainable") if key in config.options}
        layer = make(**options, **common)
        vars(layer)["add_weight"] = partial(self.add_weight, layer)
        layer.autocast &= config.kind not in ("Identity", "LayerNormalization")
        return layer

    def add_weight(self, layer: minikeras.Layer, shape: Any, initializer: Any = None, **options: Any) -> Any:
        self.size += prod(shape)
        if self.size > MAX_PARAMETERS:
            raise InputError(
                f"it claims a size of {self.size:,} parameters, and the limit is {MAX_PARAMETERS:,}"
            )
        if self.size > self.room:
            raise InputError(
                f"it claims a size of {self.size:,} parameters, but holds only {self.room:,} bytes"
            )
        return minikeras.Layer.add_weight(layer, shape, "zeros", **options)

    def check_claim(self, config: Layer, layer: minikeras.Layer) -> None:
        """Loading makes weights for the input shape that a file claims, and not for the one that comes."""
        if isinstance(inner := config.options.get("activation"), Layer):
            self.check_claim(inner, layer.family()[1])
        if config.built_for and (layer.weights or config.kind == "Normalization"):
            size, self.size, again = self.size, 0, self.layer_twin(config)
            again(checked(minikeras.Input(config.built_for[1:], name="claimed")))
            self.size = size
            if [w.shape for w in again.weights] != [w.shape for w in layer.weights]:
                raise InputError(f"the model is damaged: it claims inputs of shape {tuple(config.built_for)}")


def op_twin(config: Layer) -> minikeras.Layer:
    options = {key: value for key, value in config.options.items() if key != "name"}

    def apply(tensors: list[Any]) -> Any:
        supply = iter(tensors)
        arguments, keywords = map_nest(
            lambda x: next(supply) if isinstance(x, TensorRef) else x, config.calls[0]
        )
        return OPS[config.kind](*arguments, *keywords.values(), **options)

    layer = layers.Lambda(apply, name=config.name)
    layer.autocast = False
    return layer


def symbol_for(config: Layer, feed: Any) -> Any:
    """A nested Sequential may leave its input's shape to what it is fed."""
    if not (shape := config.options.get("batch_shape") or getattr(feed, "shape", None)):
        raise InputError(
            "the model is not built yet, so it has no weights: give it an Input, or call it once"
        )
    sizes = [n and whole_number(f"a size of {config.name!r}", n) for n in shape[1:]]
    return checked(minikeras.Input(sizes, dtype=config.dtype, name=config.name))


def width(symbol: Any) -> int:
    return prod(n or 1 for n in symbol.shape)


def checked(symbol: Any) -> Any:
    if width(symbol) > MAX_ACTIVATIONS:
        raise InputError(
            f"parity holds at most {MAX_ACTIVATIONS:,} activations; got the shape {symbol.shape}"
        )
    return symbol
