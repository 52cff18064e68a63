"""A layer's bookkeeping: its name and dtype, and Keras' lists of its weights and penalties."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from scratch_ref.errors import InputError
from scratch_ref.notation import Array

from .. import config, ops, regularizers
from ..tape import Tensor, Variable
from ..utils import Shape, flatten


def only_once(build: Callable[..., None]) -> Callable[..., None]:
    """Make `build` mark its layer as built, so that a script that calls it does not get the weights twice."""

    @wraps(build)
    def build_once(layer: "LayerBase", input_shape: Any) -> None:
        if not layer.built:
            build(layer, input_shape)
        layer.built = True

    return build_once


class LayerBase:
    """The options that every layer takes, and the variables and layers that it owns."""

    autocast = True  # whether inputs are cast to the layer's dtype
    build: Callable[..., None]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "build" in vars(cls):
            cls.build = only_once(cls.build)

    def __init__(
        self, *, name: str = "", dtype: Any = None, trainable: bool = True, activity_regularizer: Any = None,
        input_shape: Shape | None = None, input_dim: int | None = None,
    ) -> None:  # fmt: skip
        self.name = name or config.fresh_name(type(self).__name__)
        self.dtype = config.float_dtype(dtype)
        self.activity_regularizer = regularizers.get(activity_regularizer)
        self.declared_shape = (input_dim,) if input_dim else input_shape  # for the start of a Sequential
        self.built = False
        self._trainable = trainable
        self.own_weights: list[Variable] = []
        self.own_losses: list[Tensor] = []

    def to_tensor(self, x: Any) -> Any:
        """Convert an input to a tensor, in the layer's dtype unless `autocast` is off."""
        if not isinstance(x, Tensor):
            x = Tensor(x)
        return ops.cast(x, self.dtype) if self.autocast else x

    def remember_first_call(self, inputs: Any, outputs: Any) -> None:
        """Set `input` and `output`. For a shared layer, they stay the symbols of its first call."""
        if not hasattr(self, "output"):
            self.input = inputs
            self.output = outputs

    def owned(self, kind: type) -> list[Any]:
        """List the variables or layers in this layer's attributes. Assigning one is all that registers it."""
        # `flatten` would sort a dict by key, where Keras keeps the order of insertion.
        values = [list(value.values()) if isinstance(value, dict) else value for value in vars(self).values()]
        return list(dict.fromkeys(x for x in flatten(values) if isinstance(x, kind)))

    def all_layers(self) -> list[Any]:
        """List this layer and every layer inside it, once each."""
        layers = [self]
        for child in self.owned(LayerBase):
            layers += child.all_layers()
        return list(dict.fromkeys(layers))

    @property
    def trainable(self) -> bool:
        """Whether training changes the weights. Setting it sets it for the layers inside too."""
        return self._trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        for layer in self.all_layers():
            layer._trainable = value

    @property
    def weights(self) -> list[Variable]:
        """All weights in Keras' order: layer by layer, with each layer's trainable ones first."""
        weights = []
        for layer in self.all_layers():
            weights += sorted(layer.owned(Variable), key=lambda weight: not weight.trainable)
        return weights

    @property
    def trainable_weights(self) -> list[Variable]:
        """The weights that training changes: the trainable ones of the layers that are not frozen."""
        unfrozen = [layer for layer in self.all_layers() if self.trainable and layer.trainable]
        return [weight for layer in unfrozen for weight in layer.owned(Variable) if weight.trainable]

    trainable_variables = trainable_weights

    def get_weights(self) -> list[Array]:
        """Return a copy of each weight's value, in the order of `weights`."""
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, weights: list[Array]) -> None:
        """Assign one array to each weight, in the order of `weights`."""
        if len(weights) != len(self.weights):
            raise InputError(f"{self.name} has {len(self.weights)} weights; got {len(weights)}")
        for weight, value in zip(self.weights, weights, strict=True):
            weight.assign(value)

    def count_params(self) -> int:
        """Count the numbers in all weights, trainable or not."""
        return sum(weight.value.size for weight in self.weights)

    @property
    def losses(self) -> list[Tensor]:
        """The penalties: those that the last forward pass added, then those on the weights."""
        added = [loss for layer in self.all_layers() for loss in layer.own_losses]
        return added + [weight.regularizer(weight) for weight in self.trainable_weights if weight.regularizer]

    def clear_losses(self) -> None:
        """Forget the penalties that the last forward pass added."""
        for layer in self.all_layers():
            layer.own_losses = []

    def add_activity_penalty(self, outputs: Any) -> None:
        """Apply the activity regularizer, if any, and divide its penalty by the batch size."""
        if self.activity_regularizer:
            for y in flatten(outputs):
                self.own_losses.append(self.activity_regularizer(y) / max(y.shape[0], 1))
