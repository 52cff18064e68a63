"""Run a model, Keras' or its twin, and record every tensor. The model's own `__call__` does the running.

A tensor is named by a symbol and its layer: Z[hidden] is x @ W + b, S[out] a softmax, N[norm] a
normalisation, and A[…] anything else. dZ[hidden] is the gradient of a random weighting of the outputs, which
reaches every op even where a loss would be flat. dJ/dZ[hidden] is that of J, which training minimises.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from keras_dnn.interop.extra_layers import identity
from keras_dnn.interop.twin import Twin, activation_of
from keras_dnn.keras_config import Part
from scratch_ref.minikeras import GradientTape, Tensor, ops
from scratch_ref.minikeras.utils import flatten, map_nest
from scratch_ref.notation import Array, Trace

SYMBOLS = {"kernel": "W", "embeddings": "W", "bias": "b", "gamma": "gamma", "beta": "beta", "alpha": "alpha"}


@dataclass
class PassInputs:
    """What both sides are given."""

    twin: Twin
    x: Any
    directions: list[Array]  # the random weighting of each output
    y: Any = None  # None where the loss is not checked
    bare: set[str] = field(default_factory=set)  # where Keras kept no logits, as after `tf.nn.softmax`


class Minikeras:
    """What recording a pass needs from a framework. `network.foreign.TensorFlow` is the other one."""

    def taping(self) -> GradientTape:
        self.tape = GradientTape()
        return self.tape

    def tensor(self, array: Array) -> Tensor:
        return Tensor(array)

    def watched(self, weight: Tensor) -> Tensor:
        return weight

    def named(self, name: str, tensor: Tensor) -> Any:
        return identity(tensor)

    def total(self, tensor: Tensor) -> Any:
        return ops.cast(ops.sum(tensor), "float64")

    def loss(self, model: Any, x: Any, y: Any, outputs: Any) -> Any:
        return model.compute_loss(x, y, outputs)

    def gradients(self, prefix: str, target: Tensor, sources: dict[str, Any]) -> Trace:
        return {name: g.numpy() for name, g in self.tape.gradient(target, sources).items() if g is not None}


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute for a while, past Keras' bookkeeping of attributes."""
    before, is_method = getattr(owner, name), name == "call" and name not in vars(owner)
    object.__setattr__(owner, name, value)
    try:
        yield
    finally:
        object.__delattr__(owner, name) if is_method else object.__setattr__(owner, name, before)


def symbol_of(config: Part) -> str:
    function = activation_of(config)
    if "softmax" in (config.kind.lower(), getattr(function, "kind", function).lower()):
        return "S"
    if config.kind == "Dense" and function == "linear":
        return "Z"
    return "N" if config.kind.endswith("Normalization") else "A"


def learned(path: str, layer: Any) -> dict[str, Any]:
    return {f"{SYMBOLS[w.name]}[{path}]": w for w in getattr(layer, "weights", ()) if w.name in SYMBOLS}


class Recording:
    """One pass. `trace` has its tensors, and `objective` has J and its gradients."""

    def __init__(self, framework: Any, model: Any, layers: Mapping[str, Any], trial: PassInputs) -> None:
        self.framework, self.layers, self.calls = framework, layers, Counter[str]()
        self.weights = {path: learned(path, layer) for path, layer in layers.items()}
        self.bare = trial.bare
        self.values: Trace = {}
        self.sources: dict[str, Any] = {}  # what gradients are taken of, in the order of the forward pass
        with framework.taping(), ExitStack() as stack:
            for path, config in trial.twin.configs.items():
                self.listen(stack, path, config)
            x = map_nest(framework.tensor, trial.x)
            outputs = model(x, training=False)
            pairs = zip(flatten(outputs), trial.directions, strict=True)
            weighting = sum(framework.total(y * framework.tensor(direction)) for y, direction in pairs)
            penalties = dict(self.penalties())
            J: Any = sum(map(framework.total, penalties.values())) if penalties else None
            if trial.y is not None:
                targets = iter(trial.y)
                y = map_nest(lambda _: framework.tensor(next(targets)), outputs)
                J = framework.loss(model, x, y, outputs)

        self.trace = self.values | self.backward("d", weighting)
        self.trace |= {name: np.asarray(penalty.numpy()) for name, penalty in penalties.items()}
        self.objective = {} if J is None else {"J": np.asarray(J.numpy())} | self.backward("dJ/d", J)

    def listen(self, stack: ExitStack, path: str, config: Part) -> None:
        layer, symbol = self.layers[path], symbol_of(config)
        stack.enter_context(replaced(layer, "call", partial(self.call, path, symbol, layer.call)))
        if config.kind == "Dense" and symbol != "Z":  # Z never leaves such a layer
            stack.enter_context(replaced(layer, "activation", partial(self.activate, path, layer.activation)))

    def activate(self, path: str, activation: Any, Z: Any) -> Any:
        return activation(self.kept(f"Z[{self.label(path)}]", Z))

    def call(self, path: str, symbol: str, call: Any, *arguments: Any, **options: Any) -> Any:
        self.calls[path] += 1
        if self.calls[path] == 1:
            for name, weight in reversed(self.weights[path].items()):
                self.sources[name] = self.framework.watched(weight)
        options = {key: value for key, value in options.items() if key not in ("training", "mask")}
        return self.kept(f"{symbol}[{self.label(path)}]", call(*arguments, **options))

    def label(self, path: str) -> str:
        return f"{path}#{self.calls[path]}".removesuffix("#1")

    def kept(self, name: str, tensor: Any) -> Any:
        """Go on with a copy: a Dropout returns its very input, which has other gradients than its output."""
        copy, self.values[name] = self.framework.named(name, tensor), np.asarray(tensor.numpy())
        if hasattr(tensor, "_keras_logits") and name not in self.bare:
            copy._keras_logits = tensor._keras_logits
        else:
            self.bare.add(name)
        if self.values[name].dtype.kind == "f":
            self.sources[name] = copy
        return copy

    def penalties(self) -> Iterator[tuple[str, Any]]:
        for path, layer in self.layers.items():
            weights = [SYMBOLS[w.name] for w in getattr(layer, "trainable_weights", ()) if w.regularizer]
            found = getattr(layer, "losses", [])
            activity = [f"A[{path}#{call}]" for call in range(1, len(found) - len(weights) + 1)]
            names = [name.replace("#1]", "]") for name in activity] + [f"{w}[{path}]" for w in weights]
            yield from zip([f"R{name}" for name in names], found, strict=True)

    def backward(self, prefix: str, target: Any) -> Trace:
        found = self.framework.gradients(prefix, target, self.sources)
        return {prefix + name: found[name] for name in reversed(self.sources) if name in found}
