"""Copy anyone's compiled model with some layers changed, for `diagnose` to train. The model is only read."""

import random
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.attribute_copy import config_describes, copy_attributes
from keras_dnn.interop.describing import describe_loss, is_graph, is_stock, unique_layers
from keras_dnn.interop.loss_names import find_loss
from keras_dnn.interop.sides.base import name_of, one_line
from keras_dnn.keras_config import count_values
from keras_dnn.network.backend import keras

ACTIVATION_LAYERS = {"ReLU": "relu", "LeakyReLU": "leaky_relu", "ELU": "elu", "Softmax": "softmax"}

# The endings of a layer's options that may hold a user's own function or object.
CALLABLE_OPTIONS = ("activation", "initializer", "regularizer", "constraint")

# A schedule that warms up starts at 0, so its rate is taken to be the highest at these steps.
SCHEDULE_STEPS = (0, 3, 15, 63, 255, 1023, 4095, 16383)

# Rough costs of a training step on one core, in seconds. Higher ones buy `diagnose` fewer steps.
STEP_COST = 1e-4
LAYER_COST = 3e-5
UPDATE_COST = 3e-9  # for each weight
DENSE_PRODUCT_COST = 1e-10  # for each weight, example and position
OTHER_PRODUCT_COST = 3e-10  # the same in a convolution or a recurrent layer
TIME_STEP_COST = 2e-4  # of a recurrent layer

COPY_FAILED = "diagnose could not copy this model, which says nothing about the model's health"


class KerasError(InputError):
    """Keras itself refused this model, or this data for it."""


@contextmanager
def as_keras_error(what: str = "Keras cannot train this model on this data") -> Iterator[None]:
    """Turn any exception into a KerasError, since the user's layers and losses may raise anything."""
    try:
        yield
    except Exception as error:
        raise KerasError(f"{what}: {one_line(error, length=400)}") from error


@contextmanager
def preserve_global_state() -> Iterator[None]:
    """Silence warnings, and restore the random seeds and Keras' layer-name counters afterwards."""
    keras_state = keras.src.backend.common.global_state  # Keras has no public way to it
    python_seed = random.getstate()
    numpy_seed = np.random.get_state()
    saved = {}
    for key in ("global_seed_generator", "object_name_uids"):
        saved[key] = keras_state.get_global_attribute(key)
        keras_state.set_global_attribute(key, None)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        random.setstate(python_seed)
        np.random.set_state(numpy_seed)
        for key, value in saved.items():
            keras_state.set_global_attribute(key, value)


@dataclass(frozen=True)
class LayerPlan:
    """The settings of one layer. Change one, and a copy that is made from the plan has that change."""

    index: int  # among `ModelCloner.layers`
    name: str
    kind: str  # the name of its class
    activation: str | None
    units: int | None
    has_kernel: bool
    trainable: bool
    dropout: float
    penalised: bool  # whether its kernel or its output has a regularizer
    initializer: str | None = None  # to use in place of its own
    preceded_by: str | None = None  # a layer to insert before it: "Flatten" or "Dense"
    removed: bool = False


@dataclass(frozen=True)
class CompiledLoss:
    """The loss of one output of a model."""

    name: str
    family: str  # as in `loss_names.LOSSES`, or "custom" for a user's own, whatever its name
    from_logits: bool
    ignored_label: int | None
    function: Any

    @classmethod
    def of(cls, given: Any) -> "CompiledLoss":
        """Describe anything that `compile` takes as a loss: a name, a function or a keras.Loss."""
        function = keras.losses.get(given)
        config = describe_loss(function)
        return cls(
            name=getattr(function, "name", config.kind),
            family=find_loss(config.kind).family if config.stock else "custom",
            from_logits=config.options.get("from_logits", False),
            ignored_label=config.options.get("ignore_class"),
            function=function,
        )

    def per_row(self, y: Any, answers: Any) -> Any:
        """Compute the loss of each row. For a cross-entropy the answers are probabilities, never logits."""
        function = self.function
        if self.from_logits:
            function = type(function).from_config(function.get_config() | {"from_logits": False})
        unreduced = getattr(function, "call", function)
        with as_keras_error():
            y_true = keras.ops.convert_to_tensor(y, "float32")
            y_pred = keras.ops.convert_to_tensor(answers, "float32")
            losses = np.asarray(unreduced(y_true, y_pred), float)
        if losses.shape[:1] != (len(y),):  # a custom loss may average over the rows itself
            return np.full(len(y), losses.mean())
        return losses.reshape(len(y), -1).mean(axis=1)


class ModelCloner:
    """Reads a compiled Sequential or functional model, and makes copies of it.

    Attributes
    ----------
    layers : list of keras.Layer
        Each layer once, with nested models and TimeDistributed unwrapped. A layer's index is its place here.
    inputs : list of KerasTensor
        Empty for a Sequential that is not built yet.
    history : dict
        The metrics of the last `fit`.
    schedule : LearningRateSchedule or None
    rate : float
        The learning rate, or the highest rate of the schedule.
    """

    def __init__(self, model: Any) -> None:
        if not isinstance(model, keras.Model):
            raise InputError(f"diagnose takes a Keras model; got a {type(model).__name__}.")
        if not is_graph(model):
            raise InputError(
                "diagnose copies the model layer by layer, which takes a Sequential or functional model; "
                f"got the subclass {type(model).__name__}."
            )
        if getattr(model, "optimizer", None) is None or getattr(model, "loss", None) is None:
            raise InputError("The model has no loss or no optimizer. Call model.compile with both first.")
        self.model = model
        self.layers = unique_layers(model)
        if not self.layers:
            raise InputError("The model has no layers.")
        self.inputs = list(getattr(model, "inputs", None) or [])
        self.output_names = getattr(model, "output_names", None) or [model.layers[-1].name]
        last_fit = getattr(model, "history", None)
        self.history = getattr(last_fit, "history", {})

        self.optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)  # under loss scaling
        self.steps_taken = int(self.optimizer.iterations.numpy())
        rate = self.optimizer._learning_rate  # the public one is only the schedule's present value
        self.schedule = rate if isinstance(rate, keras.optimizers.schedules.LearningRateSchedule) else None
        with as_keras_error():
            if self.schedule:
                steps = [keras.ops.convert_to_tensor(step, "int64") for step in SCHEDULE_STEPS]
                self.rate = max(float(self.schedule(step)) for step in steps)
            else:
                self.rate = float(self.optimizer.learning_rate)

    def new_optimizer(self, rate: Callable[[], Any]) -> keras.Optimizer:
        """Make a fresh optimizer with the settings of the model's, but this learning rate."""
        # The config is taken from a stand-in without a rate, since a user's schedule may have no config.
        stand_in = object.__new__(type(self.optimizer))
        vars(stand_in).update(vars(self.optimizer), _learning_rate=None)
        return type(stand_in)(**stand_in.get_config() | {"learning_rate": rate})

    def per_input(self, given: Any) -> list[Any]:
        """Split X, in any form that `fit` takes, into one item for each input."""
        if isinstance(self.model, keras.Function) and isinstance(self.model.input, dict):
            names = sorted(self.model.input)
        else:
            names = [tensor.name for tensor in self.inputs]
        if len(names) > 1 and hasattr(given, "columns"):
            given = dict(given)
        return _in_order(given, names, "X")

    def per_output(self, given: Any, what: str) -> list[Any]:
        """Split the targets, losses or loss weights into one for each output. Errors call them `what`."""
        outputs = self.model.output if isinstance(self.model, keras.Function) else None
        if isinstance(outputs, dict) and isinstance(given, dict) and set(given) == set(outputs):
            return _in_order(given, sorted(outputs), what)
        return _in_order(given, self.output_names, what)

    def losses(self) -> list[tuple[CompiledLoss, float]]:
        """Return each output's loss with its weight."""
        count = len(self.output_names)
        if isinstance(self.model.loss, list | tuple | dict):
            losses = self.per_output(self.model.loss, "loss")
        else:
            losses = [self.model.loss] * count
        if None in losses:
            raise InputError("diagnose needs a loss for every output of the model.")
        given_weights = self.model.get_compile_config().get("loss_weights") if count > 1 else None
        weights = self.per_output(given_weights, "loss_weights") if given_weights else [1.0] * count
        with as_keras_error():
            compiled = [CompiledLoss.of(keras.tree.flatten(loss)[0]) for loss in losses]
        return list(zip(compiled, weights, strict=True))

    def metrics(self) -> Iterator[tuple[str, Any]]:
        """Yield each compiled metric's name, as the user wrote it, and the metric."""
        for given in keras.tree.flatten(self.model._compile_config.config["metrics"] or []):
            if isinstance(given, str):
                with as_keras_error():
                    metric = keras.metrics.get("accuracy" if given == "acc" else given)
                yield given, metric
            elif given:
                yield name_of(given), given

    def last_layers(self) -> list[int | None]:
        """Return the index of the layer that gives each output, or None where an op gives it."""
        by_name = {layer.name: layer for layer in self.model.layers}
        return [
            self.layers.index(unique_layers(by_name[name])[-1]) if name in by_name else None
            for name in self.output_names
        ]

    def copy(
        self, X: Sequence[Any], plans: Sequence[LayerPlan] = ()
    ) -> tuple[keras.Model, list[keras.Layer]]:
        """Build a functional copy with fresh weights, changed as the plans say.

        Returns the copy, and its counterpart of each of `layers`. X has an array for each input.
        """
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
            if not isinstance(layer, keras.Layer):  # an op, such as the + in `x + y`
                return type(layer).from_config(layer.get_config())

            plan = plan_for.get(layer)
            if layer not in copies:
                if layer in self.layers:
                    # Keras draws a new layer's seeds from here, so all copies start alike.
                    random.seed(self.layers.index(layer))
                copies[layer] = _copy_layer(layer, plan, clone)
            if not plan or not plan.preceded_by:
                return copies[layer]
            name = f"before_{layer.name}"
            if plan.preceded_by == "Dense":
                inserted = keras.layers.Dense(32, "relu", name=name)
            else:
                inserted = keras.layers.Flatten(name=name)
            return keras.Sequential([inserted, copies[layer]], name=layer.name)

        with as_keras_error(COPY_FAILED):
            model = clone(self.model)
        with as_keras_error(COPY_FAILED) if self.inputs else as_keras_error():  # it may never have run
            if isinstance(model, keras.Sequential):
                inputs = keras.Input(X[0].shape[1:], dtype=self.inputs[0].dtype if self.inputs else None)
                model = keras.Model(inputs, model(inputs))
            # A layer that serves as an activation is built only by a call on real values.
            if not all(layer.built for layer in model._flatten_layers()):
                keras.Model(model.inputs, model.outputs)([values[:1] for values in X])
        self.refuse_shared([*model._flatten_layers(), *model.variables])
        return model, [copies[layer] for layer in self.layers]

    def refuse_shared(self, parts: Iterable[Any]) -> None:
        """Raise if any of these layers or variables of a copy belongs to the user's model."""
        variables = self.model.variables
        # Unlike `flatten_layers`, Keras' own list also has the layers that a custom layer holds.
        originals = [*self.model._flatten_layers(), *variables, *(variable.value for variable in variables)]
        original_ids = set(map(id, originals))
        for part in parts:
            if id(part) in original_ids:
                raise InputError(
                    f"diagnose trains a copy of the model, but it would share {part.name!r} with yours. "
                    "Let each custom layer make its weights itself, or take whole layers through get_config."
                )


def weights_by_index(layers: Sequence[keras.Layer]) -> dict[int, list[Any]]:
    """Return the weights of each layer that has any, by its index."""
    return {index: layer.get_weights() for index, layer in enumerate(layers) if layer.weights}


def kernel_of(layer: keras.Layer) -> Any:
    """Return a layer's first kernel, or None if it has none."""
    return next((weight for weight in layer.weights if weight.name.endswith("kernel")), None)


def plan_of(index: int, layer: keras.Layer) -> LayerPlan:
    """Read a layer's present settings."""
    kind = type(layer).__name__
    function = getattr(layer, "activation", None)
    function_name = getattr(function, "__name__", "custom") if function else None
    regularizers = [getattr(layer, name, None) for name in ("kernel_regularizer", "activity_regularizer")]
    return LayerPlan(
        index,
        layer.name,
        kind,
        activation=ACTIVATION_LAYERS.get(kind, function_name),
        units=getattr(layer, "units", None),
        has_kernel=kernel_of(layer) is not None,
        trainable=layer.trainable,
        dropout=layer.rate if isinstance(layer, keras.layers.Dropout) else 0.0,
        penalised=any(regularizers),
    )


def seconds_per_step(layers: Sequence[keras.Layer], batch_size: int) -> float:
    """Estimate the time of one training step from the layers' sizes. A clock would differ from run to run."""
    seconds = STEP_COST
    for layer in layers:
        size = sum(prod(weight.shape) for weight in layer.weights)
        seconds += LAYER_COST + UPDATE_COST * size
        if kernel_of(layer) is None:
            continue
        is_recurrent = isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional)
        product_cost = DENSE_PRODUCT_COST if isinstance(layer, keras.layers.Dense) else OTHER_PRODUCT_COST
        position_cost = product_cost * size * batch_size
        if is_recurrent:
            position_cost += TIME_STEP_COST
        # The kernel is applied at each position: each time step of the input, or each pixel of the output.
        tensors = getattr(layer, "input" if is_recurrent else "output", None)
        positions = 1 if tensors is None else count_values(keras.tree.flatten(tensors)[0].shape[1:-1])
        seconds += positions * position_cost
    return seconds


def _in_order(given: Any, names: list[str], what: str) -> list[Any]:
    """Turn a dict, a list or a single item into a list with one item for each name."""
    if isinstance(given, dict):
        for name in names:
            if name not in given:
                raise InputError(f"{what} needs an entry for each of {names}; it lacks {name!r}.")
        return [given[name] for name in names]
    is_sequence = isinstance(given, list | tuple)
    if len(names) <= 1:  # a list is then a list of rows, unless it wraps one array
        wraps_one_array = is_sequence and len(given) == 1 and hasattr(given[0], "shape")
        return list(given) if wraps_one_array else [given]
    if not is_sequence or len(given) != len(names):
        raise InputError(f"{what} must be a list or a dict, with one entry for each of {names}.")
    return list(given)


def _copy_layer(
    layer: keras.Layer, plan: LayerPlan | None, clone: Callable[[keras.Layer], Any]
) -> keras.Layer:
    """Build a layer like this one, changed as `plan` says. `clone` copies any layer that its config holds."""

    def clone_if_layer(value: Any) -> Any:
        return clone(value) if isinstance(value, keras.Layer) else value

    def from_config(plan: LayerPlan | None = None) -> keras.Layer:
        config = dict(layer.get_config())
        for key in config:
            value = getattr(layer, key, None) if key.endswith(CALLABLE_OPTIONS) else None
            if callable(value) and not is_stock(value):  # Keras could not find it again by its name
                config[key] = value
        if plan:
            _apply_plan(config, plan, plan_of(plan.index, layer))
        return type(layer).from_config(keras.tree.map_structure(clone_if_layer, config))

    if plan and plan.removed:
        # Unlike Identity, a Lambda takes any `mask` and `training` of the recorded call.
        return keras.layers.Lambda(lambda x: x, mask=lambda x, mask: mask, name=layer.name)
    if plan and plan.kind in ACTIVATION_LAYERS and plan.activation != ACTIVATION_LAYERS[plan.kind]:
        return keras.layers.Activation(plan.activation, name=layer.name)
    if isinstance(layer, keras.layers.Lambda):  # its config holds bytecode without the globals
        function, arguments = keras.tree.map_structure(clone_if_layer, [layer.function, layer.arguments])
        return keras.layers.Lambda(function, layer._output_shape, layer.mask, arguments, name=layer.name)
    seed = random.getstate()
    if config_describes(layer, from_config):
        random.setstate(seed)  # the trial has drawn from it
        return from_config(plan)
    copy = copy_attributes(layer, clone)
    if plan and plan.trainable != layer.trainable:
        copy.trainable = plan.trainable
    return copy


def _apply_plan(config: dict[str, Any], plan: LayerPlan, original: LayerPlan) -> None:
    """Change a layer's config where the plan differs from the original, if the layer has that option."""
    changes: dict[str, Any] = {}
    for key in ("activation", "units", "trainable"):
        if getattr(plan, key) != getattr(original, key):
            changes[key] = getattr(plan, key)
    if plan.dropout != original.dropout:
        changes["rate"] = plan.dropout
    if plan.penalised != original.penalised:
        changes |= {key: None for key in config if key.endswith("regularizer")}
    if plan.initializer:
        changes |= {"kernel_initializer": plan.initializer, "bias_initializer": "zeros"}
    config |= {key: value for key, value in changes.items() if key in config}
