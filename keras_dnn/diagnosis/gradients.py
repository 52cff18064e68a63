"""Locate a broken gradient: the first layer that passes back NaN, zero or nothing, or else the loss.

A broken layer spoils the gradients of all layers before it, so the weights' gradients only show that there
is one. To find it, each layer is tested alone, by a vector-Jacobian product with a random vector.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.diagnosis.data import Values
from keras_dnn.diagnosis.experiments import TrainingExperiment
from keras_dnn.diagnosis.results import Cause
from keras_dnn.diagnosis.retraining import ModelCopy, to_tensors
from keras_dnn.diagnosis.setups import Fix, Setup, Symptom
from keras_dnn.interop.cloning import as_keras_error, kernel_of
from keras_dnn.network.backend import tf

# A gradient this much smaller than others is rounding error. Higher, and a weak gradient would count as none.
ROUNDING_ERROR = 1e-5
# Weights above this size have exploded, which explains a NaN. Lower, and a real singularity is missed.
EXPLODED_WEIGHT = 1e3
# On how many batches a gradient must be missing. With fewer, a ReLU that is off by chance is blamed.
N_BATCHES = 4


class GradientFlaw(NamedTuple):
    """What is wrong with a gradient, and where."""

    state: str  # "NaN", "zero" or "absent"
    part: Any = None  # the layer or op, or None for the loss
    in_forward_pass: bool = False  # its value is NaN already

    @property
    def place(self) -> str:
        return f"{self.part.name!r} ({type(self.part).__name__})" if self.part else "the loss"


def missing_gradient(experiment: TrainingExperiment) -> Symptom | None:
    """Detect a gradient that is zero or absent on several batches, both before and after training."""
    trainer = experiment.trainer
    for setup in (experiment.setup, experiment.trained_setup):
        copy = trainer.copy(setup)
        for rows in trainer.batches(setup)[:N_BATCHES]:
            flaw = inspect_batch(copy, setup, rows)
            if not flaw or flaw.state == "NaN":
                return None
    assert flaw

    seen = f"The gradient is {flaw.state} at {flaw.place}, so the weights up to there cannot learn."
    advice = f"replace that step in {flaw.place} by a smooth one, or take it only after training"
    if trainer.fit.batch_size == 1 and hasattr(flaw.part, "moving_mean"):
        seen += (
            " Batch normalization turns a batch of one row into a constant, so it needs a larger batch_size."
        )
        advice = "batch_size=32"
    else:
        seen += " Steps such as rounding, argmax and thresholds, and constant results, have no slope."
    fixes = []
    if flaw.part in copy.layers and kernel_of(flaw.part) is None:
        remove = partial(Setup.with_layers, indices=[copy.layers.index(flaw.part)], removed=True)
        fixes.append(Fix(f"train without {flaw.part.name!r}", remove))
    return Symptom(seen, fixes, certain=True, advice=advice)


def nan_gradient(experiment: TrainingExperiment) -> Cause | None:
    """Repeat a training that diverged one step at a time, and inspect the step that spoils the weights."""
    if not experiment.run or not experiment.run.diverged:
        return None
    setup = experiment.setup
    copy = experiment.trainer.copy(setup)
    for rows in experiment.trainer.batches(setup):
        state = [(variable, variable.numpy()) for variable in copy.model.variables]
        copy.train(setup.inputs(rows[None]), setup.targets(rows[None]))
        size = largest(copy.model.trainable_weights)
        if not np.isfinite(size):
            break
        if size > EXPLODED_WEIGHT:
            return None
    for variable, value in state:
        variable.assign(value)
    flaw = inspect_batch(copy, setup, rows)
    if not flaw or flaw.state != "NaN":
        return None

    name = "broken gradient"
    seen = f"The gradient is NaN or infinite at {flaw.place}, whose value is finite, as with the root of 0."
    if flaw.in_forward_pass:
        name = name if flaw.part else "loss not finite"
        seen = f"The value of {flaw.place} becomes NaN or infinite, and so does every gradient."
    change = "keep the arguments of its roots and logarithms, and its divisors, above 1e-7"
    return Cause(name, seen, change, confirmed=False)


def inspect_batch(copy: ModelCopy, setup: Setup, rows: Values) -> GradientFlaw | None:
    """Compute one batch's gradients, and return the first flaw in the order of the forward pass."""
    with as_keras_error():
        with copy.recording() as calls, tf.GradientTape(persistent=True) as tape:
            loss = copy.loss(to_tensors(setup.inputs(rows)), to_tensors(setup.targets(rows)))
        if not np.isfinite(loss):
            spoilt = (call.part for call in calls if call.output.dtype.is_floating and is_nan([call.output]))
            return GradientFlaw("NaN", next(spoilt, None), in_forward_pass=True)

        trained = [call for call in calls if getattr(call.part, "trainable_weights", None)]
        if not trained:
            return None
        weights = {id(call): call.part.trainable_weights for call in trained}
        outputs = {id(call): call.output for call in trained}
        weight_gradients, output_gradients = tape.gradient(loss, [weights, outputs])
        size = largest(tf.nest.flatten(weight_gradients))
        has_nan = not np.isfinite(size)
        noise = 0 if has_nan else ROUNDING_ERROR * size

        affected = set()  # the tensors that depend on a layer whose gradient is broken
        for call in calls:
            sources = [tensor for tensor in call.inputs if id(tensor) in affected]
            # Test only the first weight, since a bias may lack a gradient in a sound model and have one in
            # a broken model. Test the output too, since a regularizer gives any kernel a gradient.
            if not sources and id(call) in weights and np.any(call.inputs[0]):  # zeros are not its fault
                kernel_state = state_of(weight_gradients[id(call)][:1], noise)
                if kernel_state or state_of([output_gradients[id(call)]], 0):
                    sources = weights[id(call)][:1]
            if sources:
                affected.add(id(call.output))
                state = state_passed_back(tape, call.output, sources)
                if state and (state == "NaN") == has_nan:
                    return GradientFlaw(state, call.part)

    # Every layer passes its gradient on, so a flaw that shows in the last layer comes from the loss.
    state = "NaN" if has_nan else state_of(weight_gradients[id(trained[-1])], 0)
    return GradientFlaw(state) if state else None


def state_passed_back(tape: Any, output: Any, sources: list[Any]) -> str | None:
    """Send a random gradient back from one layer's output, and name what is wrong with what arrives."""
    if not output.dtype.is_floating:
        return "absent"
    vector = tf.constant(np.random.default_rng(0).normal(size=output.shape), output.dtype)
    return state_of(tape.gradient(output, sources, vector), ROUNDING_ERROR)


def state_of(gradients: list[Any], noise: float) -> str | None:
    """Name what is wrong with these gradients, taken together, or return None if they can be followed."""
    if all(gradient is None for gradient in gradients):
        return "absent"
    if is_nan(gradients):
        return "NaN"
    return "zero" if largest(gradients) <= noise else None


def is_nan(tensors: list[Any]) -> bool:
    """Tell whether any value is NaN or infinite."""
    return not np.isfinite(largest(tensors))


def largest(tensors: list[Any]) -> float:
    """Find the largest absolute value, which is NaN if any value is. An absent gradient counts as 0."""
    sizes = [np.abs(tf.convert_to_tensor(tensor)).max(initial=0) for tensor in tensors if tensor is not None]
    return float(np.max(sizes, initial=0))
