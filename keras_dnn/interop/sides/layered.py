"""Record Keras and minikeras, which have the same layers, by standing in for each layer's `call`."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

from keras_dnn.interop.sides.base import Recording, Side, Weight, WeightGroup, name_of, patched
from keras_dnn.keras_config import walk
from keras_dnn.parity.comparison import TOLERANCES
from scratch_ref import minikeras
from scratch_ref.minikeras import GradientTape, Tensor, ops
from scratch_ref.minikeras.symbols import Symbol
from scratch_ref.minikeras.tape import Op
from scratch_ref.minikeras.utils import flatten, map_nest
from scratch_ref.notation import Array

DROPOUT_OPTIONS = ("rate", "dropout", "recurrent_dropout", "stddev")


class LayeredSide(Side):
    """What the Keras side and the minikeras side share."""

    has_gradients = True
    rounds_constants = True
    overrides: dict[str, Any] = {}  # noqa: RUF012  keywords to replace in each layer's call

    def children(self, layer: Any) -> list[Any]:
        """List the layers directly inside a layer."""
        raise NotImplementedError

    def family(self, layer: Any) -> list[Any]:
        return [] if layer is None else [part for _, part in walk(layer, self.children)]

    def is_stock(self, layer: Any) -> bool:
        return type(layer).__module__.startswith(("keras.", "scratch_ref."))

    def parts(self, layer: Any) -> list[Any]:
        """List the layers to record inside this one. A stock layer, such as an LSTM, is a single step."""
        is_whole = self.is_stock(layer) and not hasattr(layer, "layers")
        return [] if is_whole else self.children(layer)

    def layers(self) -> Iterator[tuple[str, Any]]:
        """Yield the model and each layer to record, once each, with its path."""
        first_paths: dict[int, tuple[str, Any]] = {}
        for path, layer in walk(self.model, self.parts):
            first_paths.setdefault(id(layer), (path or layer.name, layer))
        yield from first_paths.values()

    def variables(self) -> list[Any]:
        return [weight for weight in self.model.weights if weight.dtype in TOLERANCES]

    def state(self) -> list[Any]:
        return [variable for variable in self.variables() if not variable.trainable]

    def write(self, variable: Any, values: Array) -> None:
        variable.assign(values)

    def groups(self, path: str, layer: Any) -> list[WeightGroup]:
        """Group the weights of a layer and of those inside it, but for the ones that are recorded apart."""
        groups = []
        family = [("", layer)] if self.parts(layer) else walk(layer, self.children)
        for inner_path, part in family:
            inherited = {id(weight) for child in self.children(part) for weight in child.weights}
            own = [
                w for w in getattr(part, "weights", ()) if id(w) not in inherited and w.dtype in TOLERANCES
            ]
            weights = {variable.name: Weight(self, variable) for variable in own}
            if len(weights) < len(own):  # minikeras gives all unnamed variables one name
                weights = {f"variable_{i}": Weight(self, variable) for i, variable in enumerate(own)}
            if "recurrent_kernel" in weights and "bias" in weights and len(part.bias.shape) == 2:  # a GRU
                weights["recurrent_bias"] = weights["bias"].then(lambda both: both[1])
                weights["bias"] = weights["bias"].then(lambda both: both[0])
            if "depthwise_kernel" in weights:  # a separable convolution, which is two layers elsewhere
                groups.append(WeightGroup(f"{path}/depthwise", {"kernel": weights.pop("depthwise_kernel")}))
                weights["kernel"] = weights.pop("pointwise_kernel")
            if weights:
                learned = not set(weights) <= {"mean", "variance"}
                groups.append(WeightGroup(f"{path}/{inner_path}".rstrip("/"), weights, learned))
        return groups

    def pack(self, inputs: list[Any]) -> Any:
        """Nest a flat list of inputs as the model takes them."""
        return inputs[0] if len(inputs) == 1 else inputs

    def call(self, inputs: list[Any], training: bool) -> Any:
        return self.model(self.pack(inputs), training=training)

    def try_inputs(self) -> None:
        """Call the model without recording it, since its first call may create layers."""
        with self.tape():
            self.call([self.input_tensor(array, i) for i, array in enumerate(self.x.values())], False)

    def run(self, recording: Recording, inputs: list[Any]) -> Any:
        with ExitStack() as patches:
            for path, layer in self.layers():
                stand_in = partial(self._call, recording, path, layer, layer.call, self.groups(path, layer))
                patches.enter_context(patched(layer, "call", stand_in))
            if recording.training:
                self._switch_off_dropout(recording, patches)
            return self.call(inputs, recording.training)

    def _switch_off_dropout(self, recording: Recording, patches: ExitStack) -> None:
        for layer in {id(layer): layer for layer in self.family(self.model)}.values():
            for option in DROPOUT_OPTIONS:
                rate = vars(layer).get(option)
                if self.is_stock(layer) and isinstance(rate, float) and rate:
                    recording.dropout.append(rate)
                    patches.enter_context(patched(layer, option, 0.0))

    def _call(
        self,
        recording: Recording,
        path: str,
        layer: Any,
        call: Any,
        groups: list[WeightGroup],
        /,
        *arguments: Any,
        **options: Any,
    ) -> Any:
        """Stand in for a layer's `call`, and keep its output. A fused activation is a step of its own."""
        options |= {key: value for key, value in self.overrides.items() if key in options}
        options |= self.keywords.get(type(layer).__name__, {})
        name = recording.next_name(path)
        if self.parts(layer):
            outputs = map_nest(partial(recording.locate, name=f"end of {name}"), call(*arguments, **options))
            for step in recording.steps_of(outputs)[:1]:
                step.groups = [*step.groups, *groups]
            return outputs

        arguments = map_nest(partial(recording.locate, name=f"input of {name}"), arguments)
        parents = recording.steps_of([arguments, options])
        kind = type(layer).__name__
        activation: Any = getattr(layer, "activation", None)
        activation_name = name_of_activation(activation)
        has_kernel = self.is_stock(layer) and groups and "kernel" in groups[0].weights
        is_recurrent = hasattr(layer, "cell")  # and so applies its activation many times
        if kind == "Activation":
            kind = activation_name.replace("linear", "identity")
        if not (has_kernel and activation) or is_recurrent or activation_name == "linear":
            keep = partial(recording.keep, name=name, kind=kind, parents=parents, layer=layer, groups=groups)
            return map_nest(keep, call(*arguments, **options))

        linear = [group for group in groups if "kernel" in group.weights]

        def activate(Z: Any) -> Any:
            Z = recording.keep(Z, name, kind, parents, layer=layer, groups=linear, key=f"{name}:linear")
            own = [WeightGroup(path, group.weights) for group in groups[len(linear) :]]  # as a PReLU has
            return recording.keep(activation(Z), name, activation_name, recording.steps_of(Z), groups=own)

        with patched(layer, "activation", activate):
            return call(*arguments, **options)

    def differentiate(self, target: Any, inputs: list[Any]) -> dict[int, Array]:
        variables = self.variables()
        gradients = self.gradients(target, variables, inputs)
        return {id(w): self.read(g) for w, g in zip(variables, gradients, strict=False) if g is not None}

    def gradients(self, target: Any, variables: list[Any], inputs: list[Any]) -> list[Any]:
        """Return the gradients of the variables, followed by those of the inputs."""
        raise NotImplementedError


class MinikerasSide(LayeredSide):
    """A minikeras model."""

    framework = "minikeras"

    def children(self, layer: Any) -> list[Any]:
        return layer.owned(minikeras.Layer) if isinstance(layer, minikeras.Layer) else []

    def symbols(self) -> list[Symbol]:
        return list(getattr(self.model, "inputs", []))

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, Tensor)

    def input_tensor(self, array: Array, position: int) -> Any:
        return Tensor(array, self.symbols()[position].dtype if self.symbols() else None)

    def tape(self) -> AbstractContextManager[Any]:
        self.open_tape = GradientTape()
        return self.open_tape

    def intercept(self, tensor: Any, value: Array | None, hook: Callable[[Array], Array], key: str) -> Any:
        result = Op("intercept", lambda x: x if value is None else value, lambda g, y, x: hook(g))(tensor)
        # A sigmoid or a softmax attaches its logits to its output, where a cross-entropy looks for them.
        if hasattr(tensor, "_keras_logits"):
            result._keras_logits = tensor._keras_logits
        return result

    def gradients(self, target: Any, variables: list[Any], inputs: list[Any]) -> list[Any]:
        return list(self.open_tape.gradient(target, variables + inputs))

    def weighted_sum(self, tensor: Any, weights: Array) -> Any:
        return ops.sum(ops.cast(tensor, "float64") * weights)

    def loss(self, outputs: Any, y: Any) -> Any:
        """Compute the compiled loss, without the penalties."""
        total = self.model.compute_loss(None, y, map_nest(self.model.to_tensor, outputs))
        return total - sum(self.model.losses)

    def fresh_optimizer(self) -> Any:
        """Copy the compiled optimizer, without its moving averages."""
        optimizer = copy.copy(self.model.optimizer)
        optimizer.rules = {}
        return optimizer


def name_of_activation(activation: Any) -> str:
    """Name a function, an op or a layer that serves as an activation."""
    if isinstance(activation, partial):
        activation = flatten([activation.args, activation.func])[0]
    return activation.name if isinstance(activation, Op) else name_of(activation)
