"""Build a model's twin: the same graph of layers in minikeras, made from its description alone."""

from collections.abc import Mapping
from functools import partial
from math import prod
from typing import Any

from keras_dnn.errors import InputError
from keras_dnn.interop.twin_layers import LAYERS, ONLY_DEFAULTS, OPS, activation_of, check_graph
from keras_dnn.keras_config import (
    Call,
    LayerConfig,
    LayerGraph,
    ObjectConfig,
    TensorRef,
    count_values,
    tensors_in,
    walk,
)
from keras_dnn.parity.networks import MAX_ACTIVATIONS
from scratch_ref import minikeras
from scratch_ref.architecture import MAX_PARAMETERS
from scratch_ref.checks import whole_number
from scratch_ref.minikeras.layers import Lambda
from scratch_ref.minikeras.utils import flatten, map_nest


class Twin:
    """A model rebuilt in minikeras, with weights of 0. Building it checks every size in the description.

    Parameters
    ----------
    description : LayerConfig
        The model. Its masks are removed, in place.
    first_paths : mapping of str to str, optional
        For each path to a layer, the first path to that same layer. They differ where a layer is shared.
    weight_bytes : int, optional
        The size of the file's weights. A model that claims more parameters than that is refused.
    stand_ins : mapping of str to minikeras.Layer, optional
        By path, what takes the place of each layer that has no twin. It is called with a list of tensors.

    Attributes
    ----------
    model : minikeras.Model
    layers, configs : dict
        Each minikeras layer by path, and the description of each that is no stand-in.
    masked : list of str
        The paths of the layers that were called with a mask.
    """

    def __init__(
        self,
        description: LayerConfig,
        first_paths: Mapping[str, str] | None = None,
        weight_bytes: int = MAX_PARAMETERS,
        stand_ins: Mapping[str, Any] | None = None,
    ) -> None:
        self.stand_ins = stand_ins or {}
        self.first_paths = first_paths or {}
        self.weight_bytes = weight_bytes
        self.parameter_count = 0
        self.layers: dict[str, Any] = {}
        self.configs: dict[str, LayerConfig] = {}
        self.masked = _remove_masks(description)
        self.model = self._build_model(check_graph(description))
        if not self.layers:
            raise InputError("the model is empty: give it at least one layer")

    def _build_model(self, graph: LayerGraph, prefix: str = "", outer_input: Any = None) -> minikeras.Model:
        """Replay a graph's calls on symbolic tensors. A nested model gets its path and what it is fed."""
        tensors = {
            TensorRef(layer.name): _build_input(layer, outer_input)
            for layer in graph.layers
            if layer.kind == "InputLayer"
        }
        nested_models: dict[str, minikeras.Model] = {}
        waiting = [(layer, number) for layer in graph.layers for number in range(len(layer.calls))]
        while waiting:
            layer, number = _pop_ready_call(waiting, tensors)
            path = prefix + layer.name
            takes_list = layer.is_op or path in self.stand_ins
            inputs = map_nest(tensors.__getitem__, _tensor_argument(layer.calls[number], takes_list))
            if layer.graph:
                if path not in nested_models:
                    nested_models[path] = self._build_model(layer.graph, f"{path}/", inputs)
                    nested_models[path].name = layer.name
                outputs = nested_models[path](inputs)
            else:
                outputs = self._call_layer(path, layer, inputs)
            for index, output in enumerate(flatten(outputs)):
                tensors[TensorRef(layer.name, number, index)] = _check_size(output)
        inputs, outputs = map_nest(tensors.__getitem__, (graph.inputs, graph.outputs))
        return minikeras.Model(inputs, outputs, name="twin")

    def _call_layer(self, path: str, config: LayerConfig, inputs: Any) -> Any:
        """Call the twin of a layer or op, and build it first if this is its first call."""
        path = self.first_paths.get(path, path)
        if path in self.stand_ins:
            self.layers[path] = self.stand_ins[path]
        if path in self.layers:
            return self.layers[path](inputs)
        try:
            layer = _build_op(config) if config.is_op else self._build_layer(config)
            outputs = layer(inputs)
            self._check_build_shape(config, layer)
        except InputError as error:
            raise error.with_prefix(f"in {path!r}, ") from error
        self.layers[path] = layer
        self.configs[path] = config
        return outputs

    def _build_layer(self, config: ObjectConfig) -> Any:
        """Make a layer's twin, whose weights will be counted before they are allocated."""
        build, option_names = LAYERS[config.kind]
        wanted = [*option_names.split(), "name", "dtype", "trainable"]
        options = {name: config.options[name] for name in wanted if name in config.options}
        if "activation" in options:
            activation = activation_of(config)
            is_layer = isinstance(activation, ObjectConfig)
            options["activation"] = self._build_layer(activation) if is_layer else activation
        layer = build(**options)
        layer.add_weight = partial(self._add_weight, layer)
        if config.kind in ("Identity", "LayerNormalization"):  # Keras does not cast the inputs of these
            layer.autocast = False
        return layer

    def _add_weight(self, layer: Any, shape: Any, initializer: Any = None, **options: Any) -> Any:
        """Stand in for a layer's `add_weight`: check the size so far, and then allocate zeros."""
        self.parameter_count += prod(shape)
        claim = f"it claims a size of {self.parameter_count:,} parameters"
        if self.parameter_count > MAX_PARAMETERS:
            raise InputError(f"{claim}, and the limit is {MAX_PARAMETERS:,}")
        if self.parameter_count > self.weight_bytes:
            raise InputError(f"{claim}, but holds only {self.weight_bytes:,} bytes")
        return minikeras.Layer.add_weight(layer, shape, "zeros", **options)

    def _check_build_shape(self, config: LayerConfig, layer: Any) -> None:
        """Check that the input shape which a file claims for a layer gives the same weights as its real one.

        Keras makes the weights for the claimed shape when it loads the file.
        """
        activation = config.options.get("activation")
        if isinstance(activation, LayerConfig):
            self._check_build_shape(activation, layer.all_layers()[1])
        allocates = layer.weights or config.kind == "Normalization"
        if not (config.build_shape and allocates):
            return
        count_so_far = self.parameter_count
        self.parameter_count = 0  # the probe is held to the limits on its own
        probe = self._build_layer(config)
        probe(_check_size(minikeras.Input(config.build_shape[1:], name="claimed")))
        self.parameter_count = count_so_far
        if [weight.shape for weight in probe.weights] != [weight.shape for weight in layer.weights]:
            raise InputError(f"the model is damaged: it claims inputs of shape {tuple(config.build_shape)}")


def _remove_masks(model: LayerConfig) -> list[str]:
    """Remove the `mask` argument from every call, and return the paths of the layers that had one."""
    masked = []
    for path, layer in walk(model):
        masks = [keywords.pop("mask", None) for _, keywords in layer.calls]
        if tensors_in(masks):
            masked.append(path)
    for _, layer in walk(model):
        if layer.graph:
            _remove_unused_ops(layer.graph)
    return masked


def _remove_unused_ops(graph: LayerGraph) -> None:
    """Remove the ops that lead to no layer and no output, such as those that computed a mask."""
    needed = {tensor.layer for tensor in tensors_in(graph.outputs)}
    needed |= {layer.name for layer in graph.layers if not layer.is_op}
    for layer in reversed(graph.layers):
        if layer.name in needed:
            needed.update(layer.inputs)
    graph.layers = [layer for layer in graph.layers if layer.name in needed]


def _pop_ready_call(
    waiting: list[tuple[LayerConfig, int]], tensors: Mapping[TensorRef, Any]
) -> tuple[LayerConfig, int]:
    """Take the first call whose inputs all exist. A shared layer's later calls may have to wait."""
    for position, (layer, number) in enumerate(waiting):
        if all(tensor in tensors for tensor in tensors_in(layer.calls[number])):
            return waiting.pop(position)
    stuck, _ = waiting[0]
    raise InputError(f"the model is damaged: {stuck.name!r} reads a tensor that no layer puts out")


def _tensor_argument(call: Call, takes_list: bool) -> Any:
    """Pick what a twin is called with: a layer's first argument, or a list of all the call's tensors."""
    if takes_list:
        return tensors_in(flatten(call))  # in the order in which `map_nest` will put them back
    arguments, keywords = call
    return [*arguments, *keywords.values()][0]


def _build_op(config: LayerConfig) -> minikeras.Layer:
    """Wrap an op's twin in a layer, which takes a list of tensors and supplies the op's other arguments."""
    options = {key: value for key, value in config.options.items() if key != "name"}

    def apply(tensors: list[Any]) -> Any:
        remaining = iter(tensors)

        def fill_in(argument: Any) -> Any:
            return next(remaining) if isinstance(argument, TensorRef) else argument

        arguments, keywords = map_nest(fill_in, config.calls[0])
        if config.kind in ONLY_DEFAULTS:
            return OPS[config.kind](arguments[0])
        return OPS[config.kind](*arguments, *keywords.values(), **options)

    layer = Lambda(apply, name=config.name)
    layer.autocast = False
    return layer


def _build_input(config: LayerConfig, outer_input: Any) -> Any:
    """Make a symbolic input. A nested Sequential without a shape takes that of what it is fed."""
    shape = config.options.get("batch_shape") or getattr(outer_input, "shape", None)
    if not shape:
        raise InputError(
            "the model is not built yet, so it has no weights: give it an Input, or call it once"
        )
    sizes = [whole_number(f"a size of {config.name!r}", size) if size else size for size in shape[1:]]
    dtype = config.options.get("dtype")
    return _check_size(minikeras.Input(sizes, dtype=object if dtype == "string" else dtype, name=config.name))


def _check_size(tensor: Any) -> Any:
    """Return a symbolic tensor, unless one example of it is too large."""
    if count_values(tensor.shape) > MAX_ACTIVATIONS:
        raise InputError(
            f"parity holds at most {MAX_ACTIVATIONS:,} activations; got the shape {tensor.shape}"
        )
    return tensor
