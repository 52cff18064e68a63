"""Wrap each framework's loss and optimizer in one interface. The user's own optimizer is left as it was."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.sides.base import Side, one_line, patched
from keras_dnn.interop.training.update_rules import UpdateSettings, clipped
from scratch_ref.minikeras import Tensor
from scratch_ref.minikeras.utils import map_nest
from scratch_ref.notation import Array

# The options of Keras' optimizers that `UpdateSettings` has under the same name, and under another.
SAME_OPTIONS = (
    "momentum nesterov beta_2 epsilon amsgrad centered initial_accumulator_value weight_decay "
    "clipnorm global_clipnorm clipvalue dampening"
)
OPTION_NAMES = {name: name for name in SAME_OPTIONS.split()} | {
    "beta_1": "momentum",
    "rho": "beta_2",
    "alpha": "beta_2",
    "eps": "epsilon",
}
RULE_NAMES = {"adamw": "adam", "momentum": "sgd", "nesterov": "sgd"}


def settings_from(kind: type, options: dict[str, Any], learning_rate: Any, **fixed: Any) -> UpdateSettings:
    """Translate an optimizer's class and options."""
    stock = next(
        base for base in kind.__mro__ if base.__module__.startswith(("keras.", "torch.", "scratch_ref."))
    )
    name = stock.__name__.lower()
    known: dict[str, Any] = {
        OPTION_NAMES[key]: value if isinstance(value, bool) else float(value)
        for key, value in options.items()
        if key in OPTION_NAMES and isinstance(value, Real)
    }
    known.setdefault("nesterov", name == "nesterov")
    return UpdateSettings(RULE_NAMES.get(name, name), learning_rate=float(learning_rate), **known | fixed)


def make_trainer(side: Side, position: int, for_torch: dict[str, Any]) -> "CompiledTrainer | TorchTrainer":
    """Make a side's trainer. For two PyTorch models, an argument may be a pair with an item for each."""
    if side.framework == "PyTorch":
        arguments = {
            key: value[position % len(value)] if isinstance(value, tuple | list) else value
            for key, value in for_torch.items()
        }
        return TorchTrainer(side, **arguments)
    if not side.has_gradients:
        raise InputError(
            f"training is compared in Keras, PyTorch and minikeras; got a model of {side.framework}"
        )
    return CompiledTrainer(side)


class CompiledTrainer:
    """The loss and a copy of the optimizer that a Keras or minikeras model was compiled with."""

    def __init__(self, side: Any) -> None:
        if not getattr(side.model, "compiled", False) or side.model.optimizer is None:
            raise InputError(f"compile the model in {side.label} with a loss and an optimizer first")
        self.side = side
        is_custom = not side.model.train_step.__module__.startswith(("keras.", "scratch_ref."))
        self.unchecked = [f"the custom train_step in {side.label}"] if is_custom else []

    @contextmanager
    def fresh_optimizer_state(self) -> Iterator[None]:
        """Make a copy of the optimizer to work with."""
        self.optimizer = self.side.fresh_optimizer()
        yield

    def loss(self, outputs: Any, y: Any) -> Any:
        return self.side.loss(outputs, y)

    def penalties(self) -> list[Any]:
        return list(self.side.model.losses)

    def step(self, gradients: dict[int, Array]) -> dict[int, UpdateSettings]:
        """Apply the gradients, and return the settings used. Both are keyed by each variable's id."""
        optimizer = self.optimizer
        is_keras = self.side.framework == "Keras"
        trained = [w for w in self.side.model.trainable_weights if id(w) in gradients]
        kind = type(optimizer) if is_keras else optimizer.rule
        common = settings_from(
            kind, vars(optimizer if is_keras else optimizer.settings), optimizer.learning_rate
        )
        settings = {id(w): replace(common, trainable=False) for w in self.side.variables()}
        for w in trained:
            is_excluded = is_keras and not optimizer._use_weight_decay(w)
            settings[id(w)] = replace(common, weight_decay=0.0) if is_excluded else common
        convert = self.side.constant if is_keras else Tensor
        if trained:
            optimizer.apply_gradients([(convert(gradients[id(w)].astype(w.dtype)), w) for w in trained])
        return settings


class TorchTrainer:
    """The loss and the optimizer that the user gives for a PyTorch module."""

    def __init__(
        self, side: Any, loss: Any, optimizer: Any, after_backward: Callable[[Any], object] | None
    ) -> None:
        is_optimizer = hasattr(optimizer, "param_groups")
        if not callable(loss) or not (is_optimizer or callable(optimizer)):
            raise InputError(
                "a PyTorch model needs loss=, a function of its outputs and the targets, and optimizer=, "
                "a torch.optim optimizer or a function that makes one from the parameters"
            )
        self.side = side
        self.function = loss
        self.optimizer = optimizer if is_optimizer else optimizer(side.model.parameters())
        self.after_backward = after_backward
        self.unchecked: list[str] = []
        self.clipping: dict[str, float] = {}
        held = {id(p) for group in self.optimizer.param_groups for p in group["params"]}
        if not held & set(map(id, side.variables())):
            raise InputError(f"the optimizer holds none of the parameters of the model in {side.label}")

    @contextmanager
    def fresh_optimizer_state(self) -> Iterator[None]:
        """Give the optimizer an empty state, and then restore its own, its settings and all gradients."""
        with ExitStack() as undo:
            undo.enter_context(patched(self.optimizer, "state", defaultdict(dict)))
            for group in self.optimizer.param_groups:
                undo.callback(group.update, dict(group))
                for parameter in group["params"]:  # which may include those of another model
                    undo.callback(setattr, parameter, "grad", parameter.grad)
                    parameter.grad = None
            for parameter in self.side.variables():
                undo.callback(setattr, parameter, "grad", parameter.grad)
            yield

    def loss(self, outputs: Any, y: Any) -> Any:
        """Call the loss with the targets as they are or, if it refuses, as floats or as class numbers."""
        outputs = map_nest(lambda x: self.side.tensor(x) if isinstance(x, np.ndarray) else x, outputs)
        errors = []
        for convert in (np.asarray, lambda y: y.astype(float), lambda y: y.astype(int).squeeze()):
            try:
                J = self.function(outputs, map_nest(self.side.tensor, map_nest(convert, y)))
            except Exception as error:  # the user's loss may raise anything
                errors.append(error)
                continue
            if not self.side.is_tensor(J) or J.numel() != 1:
                raise InputError(f"the loss must return one number as a tensor; got {J!r:.100}")
            return J.squeeze()
        raise InputError(f"{self.side.label} cannot compute the loss: {one_line(errors[0])}")

    def penalties(self) -> list[Any]:
        return []

    def step(self, gradients: dict[int, Array]) -> dict[int, UpdateSettings]:
        """Apply the gradients, and return the settings used. Both are keyed by each variable's id."""
        variables = self.side.variables()
        trained = [p for p in variables if p.requires_grad and id(p) in gradients]
        for parameter in variables:
            parameter.grad = None
        for parameter in trained:
            parameter.grad = parameter.detach().clone()
            self.side.write(parameter.grad, gradients[id(parameter)])
        if self.after_backward:
            self.after_backward(self.side.model)
        groups = [dict(group) for group in self.optimizer.param_groups]
        try:
            self.optimizer.step()
        except (TypeError, RuntimeError) as error:  # such as LBFGS, which needs a closure
            raise InputError(f"the optimizer cannot take a plain step: {one_line(error)}") from error
        self._detect_clipping({str(id(p)): gradients[id(p)] for p in trained}, trained)

        settings: dict[int, UpdateSettings] = {}
        for group in groups:
            options = group | dict(zip(("beta_1", "beta_2"), group.get("betas", ()), strict=False))
            is_decoupled = group.get("decoupled_weight_decay") or type(self.optimizer).__name__ == "AdamW"
            fixed = {"keras_epsilon": False, "keras_momentum": False, "clips_l2": False, **self.clipping}
            if not is_decoupled:
                fixed["l2"] = float(options.pop("weight_decay", 0))
            common = settings_from(type(self.optimizer), options, group.get("lr", 1), **fixed)
            settings |= {id(p): common for p in group["params"] if p.grad is not None}
        return {id(p): replace(common, trainable=False) for p in variables} | settings

    def _detect_clipping(self, given: dict[str, Array], parameters: list[Any]) -> None:
        """Find out if the user's code has clipped the gradients, from what it has left of them."""
        left = [self.side.read(parameter.grad).astype(float) for parameter in parameters]
        if all(map(np.allclose, given.values(), left)):
            return
        norms = [np.linalg.norm(g) for g in left]
        limits = {
            "global_clipnorm": np.linalg.norm(norms),
            "clipnorm": max(norms),
            "clipvalue": max(abs(g).max() for g in left),
        }
        for key, limit in limits.items():
            clipping: dict[str, Any] = {key: float(f"{limit:.5g}")}
            expected = clipped(given, UpdateSettings("sgd", **clipping)).values()
            if all(np.allclose(a, b, 1e-3) for a, b in zip(expected, left, strict=True)):
                self.clipping = self.clipping or clipping
