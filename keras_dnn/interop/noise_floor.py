"""The rounding floor of a foreign model's tensors, found by experiment. docs/parity.md has the reasons.

The twin runs again, with each step starting from Keras' own tensors, so that no difference is handed on.
Then it runs a few more times with the last bit of every op's result shaken, to see how far that moves each
tensor. An element is within the floor if the step, run that way, lands that close to Keras.
"""

from functools import cached_property
from typing import Any

import numpy as np

from keras_dnn.interop.recording import Minikeras, PassInputs, Recording
from scratch_ref.minikeras import GradientTape, Tensor, activations
from scratch_ref.minikeras.tape import Op, Step
from scratch_ref.notation import Array, Trace

RUNS, MARGIN = 6, 32


class Guided(Minikeras):
    """Each named tensor, and each of its gradients, is noted and then replaced by Keras'."""

    def __init__(self, theirs: Trace) -> None:
        self.theirs, self.prefix = theirs, ""

    def named(self, name: str, tensor: Tensor) -> Any:
        def theirs(key: str, ours: Array) -> Array:
            found = self.theirs.get(key, ours)
            return found if found.shape == ours.shape else ours

        return Op("named", lambda x: theirs(name, x), lambda g, y, x: theirs(self.prefix + name, g))(tensor)

    def gradients(self, prefix: str, target: Tensor, sources: dict[str, Any]) -> Trace:
        self.prefix = prefix
        return super().gradients(prefix, target, sources)


class Shaker(list[Step]):
    """Stands in for a tape's list of steps, and so is handed each result before anyone reads it."""

    def __init__(self, eps: float, seed: int) -> None:
        self.eps, self.random = eps, np.random.default_rng(seed)
        self.curved = {*activations.pairs(), "softmax", "log_softmax"}

    def append(self, step: Step) -> None:
        y, name = step.output.value, step.op.name
        if y.dtype.kind != "f":
            return
        size, noise = abs(y), self.random.normal(size=y.shape)
        if name in self.curved:  # left of 0, ELU's e^z − 1 cancels terms of size 1
            size = size + (y < 0)
        elif name.removesuffix("_grad") in self.curved:  # and a slope such as 1 − tanh² does anywhere
            size = size + abs(step.inputs[0].value)
        noise = np.where(y == np.round(y), abs(noise), noise)  # a whole number may be an id, and 2.999 is 2
        step.output.value = np.asarray(y + self.eps * size * noise, y.dtype)


class Floors:
    """Plays the part of `rounding.Rounding`. The experiment is only made if a tensor needs it."""

    def __init__(self, trial: PassInputs, theirs: Trace, dtype: str, tolerance: float) -> None:
        self.trial, self.theirs, self.limits, self.tolerance = trial, theirs, np.finfo(dtype), tolerance
        self.all_passed = True

    def guided(self) -> Trace:
        twin = self.trial.twin
        recording = Recording(Guided(self.theirs), twin.model, twin.layers, self.trial)
        return {name: as_columns(values) for name, values in (recording.trace | recording.objective).items()}

    @cached_property
    def experiment(self) -> tuple[Trace, Trace]:
        """Each tensor as its own step gives it, and the farthest that shaking moved it."""
        steady = self.guided()
        spread = {name: np.zeros(values.shape) for name, values in steady.items()}
        for seed in range(RUNS):
            with GradientTape() as tape:
                tape.steps = Shaker(float(self.limits.eps), seed)
                for name, values in self.guided().items():
                    spread[name] = np.fmax(spread[name], abs(values - steady[name]))
        return steady, spread

    def floor(self, name: str, ours: Array, theirs: Array) -> Array:
        tolerated = self.tolerance * abs(theirs).max()
        if not self.all_passed or abs(ours - theirs).max() <= tolerated:
            return np.zeros(ours.shape)
        steady, spread = (trace[name] for trace in self.experiment)
        underflow = float(self.limits.tiny / self.limits.eps)  # TensorFlow flushes the tiniest terms to 0
        own = np.maximum(tolerated, MARGIN * np.nan_to_num(spread, posinf=0) + underflow)
        return np.asarray(own + abs(ours - theirs) * (abs(steady - theirs) <= own))

    def accept(self, name: str, ours: Array, theirs: Array, *, passed: bool) -> None:
        """A fault excuses nothing after it."""
        self.all_passed &= passed


def as_columns(values: Array) -> Array:
    """Examples are columns in every comparison, and a bias is one too."""
    return np.asarray(values[:, None] if values.ndim == 1 else values.T, float)
