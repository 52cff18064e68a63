"""Idea 2: a layer is a function with weights. It makes them on its first call, when it learns their shape.

A subclass writes `build` and `call`, as `Dense` does in layers.py. It needs no backward pass, since `call` is
made of ops. `LayerBase` does the bookkeeping: names, dtypes, and lists such as `weights` and `losses`.
"""

import inspect
from contextvars import ContextVar
from typing import Any

from scratch_ref.errors import InputError

from . import initializers, regularizers
from .compat.layer_base import LayerBase
from .tape import Tensor, Variable, recorder
from .utils import Shape, map_nest

# The `training` flag of the layer that is running now, or None outside any layer.
TRAINING: ContextVar[bool | None] = ContextVar("training", default=None)


class Layer(LayerBase):
    """A function from tensors to tensors, together with its weights."""

    def build(self, input_shape: Any) -> None:
        """Make the weights, with `add_weight`."""

    def call(self, *inputs: Any, **options: Any) -> Any:
        """Compute the outputs, with ops."""
        raise InputError(f"{self.name} needs a `call` method, or inputs and outputs; it has neither")

    def __call__(self, inputs: Any, training: bool | None = None) -> Any:
        """Build the layer if this is its first call, then run it."""
        if record := recorder(inputs):  # called on a symbol: see symbols.py
            outputs = record(self, inputs, training=training)
            self.remember_first_call(inputs, outputs)
            return outputs

        inputs = map_nest(self.to_tensor, inputs)
        if not self.built:
            self.build(map_nest(lambda x: x.shape, inputs))
            self.built = True

        if TRAINING.get() is None:  # the outermost call starts a new forward pass
            self.clear_losses()
        if training is None:  # inherit the flag from the layer around this one
            training = TRAINING.get()
        outputs = self.call_in_mode(inputs, bool(training))
        self.add_activity_penalty(outputs)
        return outputs

    def call_in_mode(self, inputs: Any, training: bool) -> Any:
        """Run `call`, with the training flag set for every layer inside. Dropout and batch norm read it."""
        token = TRAINING.set(training)
        try:
            if "training" in inspect.signature(self.call).parameters:
                return self.call(inputs, training=training)
            return self.call(inputs)
        finally:
            TRAINING.reset(token)

    def add_weight(
        self,
        shape: Shape = (),
        initializer: Any = "glorot_uniform",
        *,
        name: str = "variable",
        trainable: bool = True,
        regularizer: Any = None,
    ) -> Variable:
        """Make a variable that belongs to this layer."""
        initialize = initializers.get(initializer)
        weight = Variable(initialize(tuple(shape)), self.dtype, trainable, name)
        weight.regularizer = regularizers.get(regularizer)
        self.own_weights.append(weight)
        return weight

    def add_loss(self, loss: Tensor) -> None:
        """Add a penalty to the loss of the current forward pass."""
        self.own_losses.append(loss)
