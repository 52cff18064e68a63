"""Measure how far rounding alone can move each tensor of a foreign model. docs/parity.md has the reasons.

The twin runs again, with each step starting from Keras' own tensors, so that no difference is handed on.
Then it runs a few more times with noise in the last bit of every op's result, to see how far that moves each
tensor. An element is within the floor if its step, run from Keras' tensors, lands that close to Keras.
"""

from functools import cached_property
from typing import Any

import numpy as np

from keras_dnn.interop.recording import MinikerasFramework, PassInputs, Recording, in_columns
from keras_dnn.parity.comparison import TOLERANCES
from scratch_ref.minikeras import GradientTape, Tensor, activations
from scratch_ref.minikeras.tape import Op, Step
from scratch_ref.notation import Array, Trace

# More runs estimate each element's noise better, and each costs a forward and a backward pass.
NOISY_RUNS = 6
# The floor is this many times the measured noise. Less would fail correct models, and more would hide faults.
MARGIN = 32


class TeacherForcing(MinikerasFramework):
    """Runs the twin so that each tensor and gradient, once recorded, is replaced by Keras' own."""

    def __init__(self, theirs: Trace) -> None:
        self.theirs = theirs
        self.prefix = ""  # of the gradients that are being computed

    def watch_copy(self, name: str, tensor: Tensor) -> Any:
        def forward(x: Array) -> Array:
            return self._theirs_or(name, x)

        def vjp(g: Array, y: Array, x: Array) -> Array:
            return self._theirs_or(self.prefix + name, g)

        return Op("teacher_forcing", forward, vjp)(tensor)

    def gradients(self, prefix: str, target: Tensor, sources: dict[str, Any]) -> Trace:
        self.prefix = prefix
        return super().gradients(prefix, target, sources)

    def _theirs_or(self, name: str, ours: Array) -> Array:
        """Return Keras' tensor of this name, or ours if it has none of the same shape."""
        theirs = self.theirs.get(name, ours)
        return theirs if theirs.shape == ours.shape else ours


class NoiseInjector(list[Step]):
    """Adds noise of relative size `eps` to the result of every op.

    It takes the place of a tape's list of steps, so `append` gets each result before anything reads it.
    """

    def __init__(self, eps: float, seed: int) -> None:
        self.eps = eps
        self.random = np.random.default_rng(seed)
        self.activations = {*activations.elementwise(), "softmax", "log_softmax"}

    def append(self, step: Step) -> None:
        y = step.output.value
        if y.dtype.kind != "f":
            return
        # Where terms cancel, the rounding is as large as the terms, however small the result.
        magnitude = abs(y)
        if step.op.name in self.activations:  # left of 0, ELU's e^z − 1 cancels terms of size 1
            magnitude = np.where(y < 0, magnitude + 1, magnitude)
        elif step.op.name.removesuffix("_grad") in self.activations:
            # A slope such as 1 − tanh² can cancel anywhere.
            magnitude = magnitude + abs(step.inputs[0].value)
        noise = self.random.normal(size=y.shape)
        # A whole number may be an id. It is only moved up, since 2.999 would be truncated to 2.
        noise = np.where(y == np.round(y), abs(noise), noise)
        step.output.value = np.asarray(y + self.eps * magnitude * noise, y.dtype)


class MeasuredFloor:
    """The rounding floor of a foreign model. It is measured only once a tensor is outside the tolerance."""

    def __init__(self, inputs: PassInputs, theirs: Trace, dtype: str) -> None:
        self.inputs = inputs
        self.theirs = theirs
        self.limits = np.finfo(dtype)
        self.tolerance = TOLERANCES[dtype]
        self.all_passed = True

    def floor(self, name: str, ours: Array, theirs: Array) -> Array:
        """Return how far apart the two sides may be in each element of this tensor."""
        tolerated = self.tolerance * abs(theirs).max()
        difference = abs(ours - theirs)
        if not self.all_passed or difference.max() <= tolerated:
            return np.zeros(ours.shape)
        underflow = float(self.limits.tiny / self.limits.eps)  # TensorFlow flushes the tiniest terms to 0
        noise = np.nan_to_num(self.noise[name], posinf=0)
        step_floor = np.maximum(tolerated, MARGIN * noise + underflow)
        # Where the step itself agrees with Keras, the difference came from earlier tensors, which passed.
        step_agrees = abs(self.forced[name] - theirs) <= step_floor
        return np.asarray(np.where(step_agrees, step_floor + difference, step_floor))

    def accept(self, name: str, ours: Array, theirs: Array, *, passed: bool) -> None:
        """Note whether a tensor passed. After a failure there is no floor, so a fault excuses nothing."""
        self.all_passed &= passed

    @cached_property
    def forced(self) -> Trace:
        """Each tensor as the twin computes it in one step from Keras' tensors."""
        return self._run_forced()

    @cached_property
    def noise(self) -> Trace:
        """The farthest that noise in the last bits moved each element of `forced`."""
        farthest = {name: np.zeros(values.shape) for name, values in self.forced.items()}
        for seed in range(NOISY_RUNS):
            with GradientTape() as tape:
                tape.steps = NoiseInjector(float(self.limits.eps), seed)
                for name, values in self._run_forced().items():
                    farthest[name] = np.fmax(farthest[name], abs(values - self.forced[name]))
        return farthest

    def _run_forced(self) -> Trace:
        twin = self.inputs.twin
        recording = Recording(TeacherForcing(self.theirs), twin.model, twin.layers, self.inputs)
        return in_columns(recording.trace | recording.loss_trace)
