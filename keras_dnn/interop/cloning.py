"""Read anyone's compiled model, and make copies of it with some layers changed. The model is only read."""

import random
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.loading import is_stock
from keras_dnn.network.backend import keras

ACTIVATION_LAYERS = {"ReLU": "relu", "LeakyReLU": "leaky_relu", "ELU": "elu", "Softmax": "softmax"}
LOSSES = {"BinaryCrossentropy": "binary", "BinaryFocalCrossentropy": "binary"}
LOSSES |= {"CategoricalCrossentropy": "categorical", "CategoricalFocalCrossentropy": "categorical"}
LOSSES |= {"SparseCategoricalCrossentropy": "sparse"}
PARTS = ("activation", "initializer", "regularizer", "constraint")  # of a layer, which a user may write


class KerasError(InputError):
    """Keras itself refused this model, or this data for it."""


@contextmanager
def blamed_on_model() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's layers and losses may raise anything
        reason = " ".join(str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").split())
        raise KerasError(f"Keras cannot train this model on this data: {reason[:400]}") from error


@contextmanager
def isolated() -> Iterator[None]:
    """Copies draw seeds and names, and Keras warns about them. None of that reaches the user's program."""
    from keras.src.backend.common import global_state  # Keras has no public way to its own

    python, numpy = random.getstate(), np.random.get_state()
    own = {
        key: global_state.get_global_attribute(key) for key in ("global_seed_generator", "object_name_uids")
    }
    try:
        for key in own:
            global_state.set_global_attribute(key, None)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        for key, value in own.items():
            global_state.set_global_attribute(key, value)


@dataclass(frozen=True)
class LayerPlan:
    """What a diagnosis knows about a layer. A copy of the model follows any change to it."""

    index: int
    name: str
    kind: str
    activation: str | None
    units: int | None
    has_kernel: bool
    trainable: bool
    dropout: float
    penalised: bool
    initializer: str | None = None  # in place of its own
    preceded_by: str | None = None  # "Flatten" or "Dense"


@dataclass(frozen=True)
class CompiledLoss:
    name: str
    family: str  # "binary", "categorical" or "sparse" cross-entropy, or else "stock" or "custom"
    from_logits: bool
    ignored_label: int | None
    function: Any

    @classmethod
    def of(cls, given: Any) -> "CompiledLoss":
        function = keras.losses.get(given)
        name = getattr(function, "__name__", type(function).__name__)
        family = LOSSES.get(name.title().replace("_", "")) or LOSSES.get(name)
        other = "stock" if is_stock(function) else "custom"
        config = function.get_config() if family and isinstance(function, keras.Loss) else {}
        from_logits, ignored = config.get("from_logits", False), config.get("ignore_class")
        return cls(getattr(function, "name", name), family or other, from_logits, ignored, function)

    def of_rows(self, y: Any, answers: Any) -> Any:
        """The loss of each row. For a cross-entropy the answers are probabilities, never logits."""
        function = self.function
        if self.from_logits:
            function = type(function).from_config(function.get_config() | {"from_logits": False})
        with blamed_on_model():
            tensors = (keras.ops.convert_to_tensor(values, "float32") for values in (y, answers))
            losses = np.asarray(getattr(function, "call", function)(*tensors), float)
        if losses.shape[:1] != (len(y),):  # a custom loss may average over the rows itself
            return np.full(len(y), losses.mean())
        return losses.reshape(len(y), -1).mean(axis=1)


class ModelCloner:
    def __init__(self, model: Any) -> None:
        if not isinstance(model, keras.Model):
            raise InputError(f"diagnose takes a Keras model; got a {type(model).__name__}.")
        if not isinstance(model, keras.Sequential | keras.Function):
            raise InputError(
                f"diagnose copies the model layer by layer, which takes a Sequential or functional model; "
                f"got the subclass {type(model).__name__}."
            )
        if getattr(model, "optimizer", None) is None or getattr(model, "loss", None) is None:
            raise InputError("The model has no loss or no optimizer. Call model.compile with both first.")
        self.model, self.layers = model, plain_layers(model)
        if not self.layers:
            raise InputError("The model has no layers.")
        self.optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
        self.steps_taken = int(self.optimizer.iterations.numpy())
        self.history = getattr(getattr(model, "history", None), "history", {})  # of the last fit
        self.inputs = list(getattr(model, "inputs", None) or [])  # none, if a Sequential is not built yet
        self.output_names = getattr(model, "output_names", None) or [model.layers[-1].name]

        rate = self.optimizer._learning_rate  # the public one is only the schedule's present value
        self.schedule = rate if isinstance(rate, keras.optimizers.schedules.LearningRateSchedule) else None
        with blamed_on_model():  # a schedule that warms up starts at zero, so it goes by its highest rate
            steps = [keras.ops.convert_to_tensor(4**k - 1, "int64") for k in range(8)]
            rates = map(self.schedule, steps) if self.schedule else [self.optimizer.learning_rate]
            self.rate = max(map(float, rates))

    def new_optimizer(self, rate: Callable[[], Any]) -> keras.Optimizer:
        twin = object.__new__(type(self.optimizer))  # without the rate: a user's schedule may have no config
        vars(twin).update(vars(self.optimizer), _learning_rate=None)
        return type(twin)(**twin.get_config() | {"learning_rate": rate})

    def per_input(self, given: Any) -> list[Any]:
        by_key = isinstance(self.model, keras.Function) and isinstance(self.model.input, dict)
        names = sorted(self.model.input) if by_key else [tensor.name for tensor in self.inputs]
        by_column = len(names) > 1 and hasattr(given, "columns")
        return in_order(dict(given) if by_column else given, names, "X")

    def per_output(self, given: Any, what: str) -> list[Any]:
        outputs = self.model.output if isinstance(self.model, keras.Function) else None
        by_key = isinstance(outputs, dict) and isinstance(given, dict) and set(given) == set(outputs)
        return in_order(given, sorted(outputs or ()) if by_key else self.output_names, what)

    def losses(self) -> list[tuple[CompiledLoss, float]]:
        """Each output's loss, and its weight."""
        count, given = len(self.output_names), self.model.loss
        shared = not isinstance(given, list | tuple | dict)
        losses = [given] * count if shared else self.per_output(given, "loss")
        if None in losses:
            raise InputError("diagnose needs a loss for every output of the model.")
        weights = self.model.get_compile_config().get("loss_weights") if count > 1 else None
        weights = self.per_output(weights, "loss_weights") if weights else [1.0] * count
        with blamed_on_model():
            return [
                (CompiledLoss.of(keras.tree.flatten(loss)[0]), w)
                for loss, w in zip(losses, weights, strict=True)
            ]

    def last_layers(self) -> list[int | None]:
        """For each output, the index of the layer that gives it; None if an operation does."""
        named = {layer.name: layer for layer in self.model.layers}
        return [
            self.layers.index(plain_layers(named[name])[-1]) if name in named else None
            for name in self.output_names
        ]

    def weights(self) -> dict[int, list[Any]]:
        return {index: layer.get_weights() for index, layer in enumerate(self.layers) if layer.weights}

    def copy(
        self, X: Sequence[Any], plans: Sequence[LayerPlan] = ()
    ) -> tuple[keras.Model, list[keras.Layer]]:
        """Return a model with new weights, and its counterpart of each of our layers."""
        copies: dict[keras.Layer, keras.Layer] = {}
        plan_for = dict(zip(self.layers, plans, strict=False))

        def clone(layer: keras.Layer) -> keras.Layer:
            if isinstance(layer, keras.Sequential):
                return keras.Sequential([clone(inner) for inner in layer.layers], name=layer.name)
            if isinstance(layer, keras.Function):
                uncompiled = keras.Model(layer.input, layer.output, name=layer.name)
                return keras.models.clone_model(uncompiled, clone_function=clone)
            if isinstance(layer, keras.layers.TimeDistributed):
                return keras.layers.TimeDistributed(clone(layer.layer), name=layer.name)
            if not isinstance(layer, keras.Layer):  # an operation, such as the + in `x + y`
                return type(layer).from_config(layer.get_config())
            plan = plan_for.get(layer)
            if layer not in copies:
                if layer in self.layers:  # Keras draws its seeds here, so every copy starts alike
                    random.seed(self.layers.index(layer))
                copies[layer] = copy_layer(layer, plan, clone)
            if plan and plan.preceded_by:
                options = {"units": 32, "activation": "relu"} if plan.preceded_by == "Dense" else {}
                added = getattr(keras.layers, plan.preceded_by)(name=f"before_{layer.name}", **options)
                return keras.Sequential([added, copies[layer]], name=layer.name)
            return copies[layer]

        with blamed_on_model():
            model = clone(self.model)
            if isinstance(model, keras.Sequential):
                start = keras.Input(X[0].shape[1:], dtype=self.inputs[0].dtype if self.inputs else None)
                model = keras.Model(start, model(start))
            if not all(layer.built for layer in model._flatten_layers()):  # one that serves as an activation
                keras.Model(model.inputs, model.outputs)([values[:1] for values in X])
        self.refuse_shared([*model._flatten_layers(), *model.variables])
        return model, [copies[layer] for layer in self.layers]

    def refuse_shared(self, parts: Iterable[Any]) -> None:
        """Raise if any of these layers or variables of a copy is the user's own."""
        variables = self.model.variables
        own = {
            id(part) for part in (*self.model._flatten_layers(), *variables, *(v.value for v in variables))
        }
        if shared := [part.name for part in parts if id(part) in own]:
            raise InputError(
                f"diagnose trains a copy of the model, but the copy would share {shared[0]!r} with yours. "
                "Let each custom layer make its weights itself, or take whole layers through get_config."
            )


def in_order(given: Any, names: list[str], what: str) -> list[Any]:
    if isinstance(given, dict):
        if missing := [name for name in names if name not in given]:
            raise InputError(f"{what} needs an entry for each of {names}; it lacks {missing[0]!r}.")
        return [given[name] for name in names]
    if len(names) <= 1:
        wrapped = isinstance(given, list | tuple) and len(given) == 1 and hasattr(given[0], "shape")
        return list(given) if wrapped else [given]
    if not isinstance(given, list | tuple) or len(given) != len(names):
        raise InputError(f"{what} must be a list or a dict, with one entry for each of {names}.")
    return list(given)


def plain_layers(layer: keras.Layer) -> list[keras.Layer]:
    if isinstance(layer, keras.layers.TimeDistributed):
        return plain_layers(layer.layer)
    if isinstance(layer, keras.Sequential | keras.Function):
        return list(dict.fromkeys(leaf for inner in layer.layers for leaf in plain_layers(inner)))
    return [] if isinstance(layer, keras.layers.InputLayer) else [layer]


def kernel_of(layer: keras.Layer) -> Any:
    return next((weight for weight in layer.weights if weight.name.endswith("kernel")), None)


def plan_of(index: int, layer: keras.Layer) -> LayerPlan:
    kind, function = type(layer).__name__, getattr(layer, "activation", None)
    return LayerPlan(
        index,
        layer.name,
        kind,
        activation=ACTIVATION_LAYERS.get(kind) or (function and getattr(function, "__name__", "custom")),
        units=getattr(layer, "units", None),
        has_kernel=kernel_of(layer) is not None,
        trainable=layer.trainable,
        dropout=layer.rate if isinstance(layer, keras.layers.Dropout) else 0.0,
        penalised=any(getattr(layer, f"{part}_regularizer", None) for part in ("kernel", "activity")),
    )


def copy_layer(
    layer: keras.Layer, plan: LayerPlan | None, clone: Callable[[keras.Layer], Any]
) -> keras.Layer:
    """Build a layer like this one, changed as `plan` says. `clone` copies any layer that its config holds."""

    def unshared(config: Any) -> Any:
        return keras.tree.map_structure(lambda v: clone(v) if isinstance(v, keras.Layer) else v, config)

    if isinstance(layer, keras.layers.Lambda):  # its config holds bytecode without the globals
        function, arguments = unshared([layer.function, layer.arguments])
        return keras.layers.Lambda(function, layer._output_shape, layer.mask, arguments, name=layer.name)
    config = layer.get_config()
    parts = {key: getattr(layer, key, None) for key in config if key.endswith(PARTS)}
    config |= {key: part for key, part in parts.items() if callable(part) and not is_stock(part)}
    if plan:
        own = plan_of(plan.index, layer)
        if plan.activation != own.activation and plan.kind in ACTIVATION_LAYERS:
            return keras.layers.Activation(plan.activation, name=layer.name)
        edits = {key: getattr(plan, key) for key in ("activation", "units", "trainable")}
        edits = {key: value for key, value in edits.items() if value != getattr(own, key)}
        if plan.dropout != own.dropout:
            edits["rate"] = plan.dropout
        if plan.penalised != own.penalised:
            edits |= {key: None for key in config if key.endswith("regularizer")}
        if plan.initializer:
            edits |= {"kernel_initializer": plan.initializer, "bias_initializer": "zeros"}
        config |= {key: value for key, value in edits.items() if key in config}
    twin = type(layer).from_config(unshared(config))
    if hasattr(layer, "get_vocabulary") and not config.get("vocabulary"):  # learnt by adapt
        twin.set_vocabulary(layer.get_vocabulary())
    return twin


def seconds_per_step(layers: Sequence[keras.Layer], batch_size: int) -> float:
    """A rough price of one training step on one core. No clock is read, so a diagnosis can be repeated."""
    seconds = 1e-4
    for layer in layers:
        size = sum(prod(weight.shape) for weight in layer.weights)
        seconds += 3e-5 + 3e-9 * size
        if kernel_of(layer) is not None:
            recurrent = isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional)
            tensor = getattr(layer, "input" if recurrent else "output", None)
            places = (
                prod(n or 1 for n in keras.tree.flatten(tensor)[0].shape[1:-1]) if tensor is not None else 1
            )
            per_weight = 1e-10 if isinstance(layer, keras.layers.Dense) else 3e-10
            seconds += places * (per_weight * size * batch_size + 2e-4 * recurrent)
    return seconds
