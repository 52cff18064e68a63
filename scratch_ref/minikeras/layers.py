"""The stock layers. None has a backward pass: each is written with ops, and the tape does the rest."""

from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from scratch_ref.checks import float32_value, whole_number
from scratch_ref.dropout import draw_mask

from . import activations, config, initializers, ops, regularizers
from .layer import Layer
from .symbols import Input, InputLayer
from .tape import Op, Tensor
from .utils import Shape, flatten

__all__ = ["Input", "InputLayer", "Layer"]


def weight_options(initializer: Any, regularizer: Any) -> dict[str, Any]:
    """Look up the options of `add_weight` now, so that a wrong name fails before the first call."""
    return {"initializer": initializers.get(initializer), "regularizer": regularizers.get(regularizer)}


class Dense(Layer):
    """A fully connected layer: activation(x @ kernel + bias)."""

    def __init__(
        self, units: int, activation: Any = None, use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform", bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None, bias_regularizer: Any = None, **common: Any,
    ) -> None:  # fmt: skip
        super().__init__(**common)
        self.units = whole_number("units", units)
        self.use_bias = use_bias
        self.activation = activations.get(activation)
        self.kernel_options = weight_options(kernel_initializer, kernel_regularizer)
        self.bias_options = weight_options(bias_initializer, bias_regularizer)

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight((input_shape[-1], self.units), name="kernel", **self.kernel_options)
        if self.use_bias:
            self.bias = self.add_weight((self.units,), name="bias", **self.bias_options)

    def call(self, x: Tensor) -> Any:
        z = x @ self.kernel
        if self.use_bias:
            z = z + self.bias
        return self.activation(z)


class Embedding(Layer):
    """A table with a learned vector for each integer id."""

    autocast = False

    def __init__(
        self, input_dim: int, output_dim: int, embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None, **common: Any,
    ) -> None:  # fmt: skip
        super().__init__(**common)
        self.size = whole_number("input_dim", input_dim), whole_number("output_dim", output_dim)
        self.table_options = weight_options(embeddings_initializer, embeddings_regularizer)

    def build(self, input_shape: Shape) -> None:
        self.embeddings = self.add_weight(self.size, name="embeddings", **self.table_options)

    def call(self, ids: Tensor) -> Any:
        return ops.lookup(self.embeddings, ids)


class Dropout(Layer):
    """In training, sets a random share of its inputs to 0, and scales the rest up to keep their mean."""

    def __init__(self, rate: float, *, seed: int | None = None, **common: Any) -> None:
        super().__init__(**common)
        float32_value("rate", rate, below=1)
        self.rate = rate
        random = config.generator(seed)
        # Drawing the mask is a stateful op. Otherwise a trace would replay its first mask for ever.
        self.mask = Op("mask", lambda x: draw_mask(self.rate, x.shape, random, x.dtype), stateful=True)

    def call(self, x: Tensor, training: bool = False) -> Any:
        return x * self.mask(x) if training and self.rate else x


class Standardizing(Layer):
    """The base of the normalisation layers: their statistics run along `axis`, and broadcast elsewhere."""

    def __init__(self, axis: Any, **common: Any) -> None:
        super().__init__(**common)
        self.axis = [] if axis is None else flatten(axis)

    def build(self, input_shape: Shape) -> None:
        rank = len(input_shape)
        self.axes = tuple(sorted(normalize_axis_tuple(self.axis, rank)))
        self.other_axes = tuple(axis for axis in range(rank) if axis not in self.axes)
        self.size = tuple(input_shape[axis] for axis in self.axes)

    def broadcastable(self, statistic: Any) -> Any:
        """Give a statistic axes of size 1, so that it broadcasts against the input."""
        return ops.expand_dims(statistic, axis=self.other_axes)


class Normalization(Standardizing):
    """Standardises with fixed statistics: those given, or those that `adapt` measures."""

    def __init__(
        self, axis: Any = -1, mean: Any = None, variance: Any = None, invert: bool = False, **common: Any
    ) -> None:
        super().__init__(axis, **common)
        self.given = None if mean is None else (config.rounded(mean), config.rounded(variance))
        self.invert = invert

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        if self.given is not None:
            self.mean, self.variance = (Tensor(np.broadcast_to(x, self.size), self.dtype) for x in self.given)
            return
        self.mean = self.add_weight(self.size, "zeros", name="mean", trainable=False)
        self.variance = self.add_weight(self.size, "ones", name="variance", trainable=False)
        self.add_weight((), "zeros", name="count", trainable=False)  # unused, but among Keras' weights

    def adapt(self, data: Any) -> None:
        """Measure the mean and variance of the data."""
        data = np.asarray(data)
        self(data[:0])  # builds the layer
        self.set_weights([data.mean(self.other_axes), data.var(self.other_axes), np.zeros(())])

    def call(self, x: Tensor) -> Any:
        mean = self.mean
        deviation = ops.maximum(ops.sqrt(self.variance), 1e-7)
        if self.axes:
            mean, deviation = self.broadcastable(mean), self.broadcastable(deviation)
        return mean + x * deviation if self.invert else (x - mean) / deviation


class LayerNormalization(Standardizing):
    """Standardises each example, then scales it by gamma and shifts it by beta."""

    def __init__(
        self, axis: Any = -1, epsilon: float = 1e-3, center: bool = True, scale: bool = True, **common: Any
    ) -> None:
        super().__init__(axis, **common)
        self.epsilon = epsilon
        self.center = center
        self.scale = scale

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.gamma = self.add_weight(self.size, "ones", name="gamma") if self.scale else None
        self.beta = self.add_weight(self.size, "zeros", name="beta") if self.center else None

    def call(self, x: Tensor) -> Any:
        return self.standardized(x, *moments(x, self.axes))

    def standardized(self, x: Tensor, mean: Tensor, variance: Tensor) -> Any:
        x = (x - mean) / ops.sqrt(variance + self.epsilon)
        if self.scale:
            x = x * self.broadcastable(self.gamma)
        if self.center:
            x = x + self.broadcastable(self.beta)
        return x


class BatchNormalization(LayerNormalization):
    """Standardises each unit over the batch. Outside training, moving averages stand in for a batch."""

    def __init__(self, axis: int = -1, momentum: float = 0.99, *rest: Any, **common: Any) -> None:
        super().__init__(axis, *rest, **common)
        self.momentum = momentum

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.moving_mean = self.add_weight(self.size, "zeros", name="moving_mean", trainable=False)
        self.moving_variance = self.add_weight(self.size, "ones", name="moving_variance", trainable=False)

    def call(self, x: Tensor, training: bool = False) -> Any:
        averages = self.moving_mean, self.moving_variance
        if not (training and self.trainable and x.value.size):
            return self.standardized(x, *map(self.broadcastable, averages))
        statistics = moments(x, self.other_axes)
        for average, latest in zip(averages, statistics, strict=True):
            average.assign(average * self.momentum + ops.reshape(latest, self.size) * (1 - self.momentum))
        return self.standardized(x, *statistics)


def moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance over the axes."""
    mean = ops.mean(x, axis=axes, keepdims=True)
    return mean, ops.mean(ops.square(x - mean), axis=axes, keepdims=True)


class PReLU(Layer):
    """A leaky ReLU that learns its slopes."""

    def __init__(self, alpha_initializer: Any = "zeros", *, shared_axes: Any = None, **common: Any) -> None:
        super().__init__(**common)
        self.alpha_initializer = alpha_initializer
        self.shared_axes = flatten(shared_axes)

    def build(self, input_shape: Shape) -> None:
        shape = tuple(1 if axis in self.shared_axes else n for axis, n in enumerate(input_shape))
        self.alpha = self.add_weight(shape[1:], self.alpha_initializer, name="alpha")

    def call(self, x: Tensor) -> Any:
        return activations.relu(x) - self.alpha * activations.relu(-x)


class Lambda(Layer):
    """Wraps a function as a layer with no weights. All the layers below are made this way."""

    def __init__(self, function: Any, *, kind: str = "Lambda", name: str = "", **common: Any) -> None:
        super().__init__(name=name or config.fresh_name(kind), **common)
        self.function = function

    def call(self, inputs: Any) -> Any:
        return self.function(inputs)


def Activation(activation: Any, **common: Any) -> Layer:
    """Return a layer that applies an activation, given as a name or a function."""
    return Lambda(activations.get(activation), kind="Activation", **common)


def Softmax(axis: Any = -1, **common: Any) -> Layer:
    """Return a layer that turns logits into probabilities along `axis`."""
    return Lambda(lambda x: activations.softmax(x, axis=tuple(flatten(axis))), kind="Softmax", **common)


def LeakyReLU(negative_slope: float = 0.3, *, alpha: float | None = None, **common: Any) -> Layer:
    """Return a layer that multiplies negative inputs by `negative_slope`."""
    slope = negative_slope if alpha is None else alpha  # its older name
    return Lambda(lambda x: activations.leaky_relu(x, slope), kind="LeakyReLU", **common)


def ReLU(max_value: Any = None, negative_slope: float = 0.0, threshold: float = 0.0, **common: Any) -> Layer:
    """Return a layer that applies `activations.relu`: max(x, 0) by default."""
    return Lambda(lambda x: activations.relu(x, negative_slope, max_value, threshold), kind="ReLU", **common)


def ELU(alpha: float = 1.0, **common: Any) -> Layer:
    """Return a layer that maps negative inputs to alpha · (exp(x) − 1)."""
    return Lambda(lambda x: activations.elu(x, alpha), kind="ELU", **common)


def Rescaling(scale: Any, offset: Any = 0.0, **common: Any) -> Layer:
    """Return a layer that computes x · scale + offset."""
    return Lambda(lambda x: x * config.rounded(scale) + config.rounded(offset), kind="Rescaling", **common)


def Reshape(target_shape: Shape, *, kind: str = "Reshape", **common: Any) -> Layer:
    """Return a layer that reshapes each example. One size may be −1, and is then inferred."""

    def reshape(x: Tensor) -> Any:
        rest = prod(x.shape[1:]) // max(abs(prod(target_shape)), 1)  # what a −1 stands for
        return ops.reshape(x, [x.shape[0], *(rest if n == -1 else n for n in target_shape)])

    return Lambda(reshape, kind=kind, **common)


def Flatten(**common: Any) -> Layer:
    """Return a layer that turns each example into a vector."""
    return Reshape((-1,), kind="Flatten", **common)


def Concatenate(axis: int = -1, **common: Any) -> Layer:
    """Return a layer that joins a list of tensors along `axis`."""
    return Lambda(lambda xs: ops.concatenate(xs, axis), kind="Concatenate", **common)


def expand_to_rank(x: Tensor, rank: int) -> Any:
    """Insert axes of size 1 just after the batch's, where NumPy's broadcasting would put them before it."""
    missing = rank - len(x.shape)
    return ops.expand_dims(x, axis=tuple(range(1, 1 + missing))) if missing else x


def merge_layer(kind: str, merge: Any) -> Any:
    """Return the constructor of a layer that merges a list of tensors element by element."""

    def merged(xs: list[Tensor]) -> Any:
        rank = max(len(x.shape) for x in xs)
        return merge([expand_to_rank(x, rank) for x in xs])

    return lambda **common: Lambda(merged, kind=kind, **common)


Add = merge_layer("Add", lambda xs: reduce(ops.add, xs))
Subtract = merge_layer("Subtract", lambda xs: ops.subtract(*xs))
Multiply = merge_layer("Multiply", lambda xs: reduce(ops.multiply, xs))
Average = merge_layer("Average", lambda xs: reduce(ops.add, xs) / len(xs))


def as_function(layer: Any) -> Any:
    """Turn a layer class into a function: `add([a, b])` is short for `Add()([a, b])`."""
    return lambda inputs, *arguments, **options: layer(*arguments, **options)(inputs)


add, subtract, multiply, average, concatenate = map(
    as_function, (Add, Subtract, Multiply, Average, Concatenate)
)
