"""What shows in a short training: in each layer's weights, activations and gradients.

A symptom only earns a trial, so the limits here are generous. Whether it is a cause, the trial decides.
"""

from collections.abc import Iterable, Mapping
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_dnn.diagnosis.common_loss import STUCK
from keras_dnn.diagnosis.experiments import Attempt, finite, restart
from keras_dnn.diagnosis.results import LayerReport
from keras_dnn.diagnosis.setups import PASSIVE, Fix, Setup, Suspicion, Values

if TYPE_CHECKING:
    from keras_dnn.diagnosis.retraining import LayerStatistics
    from keras_dnn.interop.cloning import LayerPlan

RECURRENT = ("LSTM", "GRU", "SimpleRNN")
AFFINE = (*PASSIVE, "BatchNormalization", "Normalization", "Rescaling", "Add", "Concatenate")


def names(layers: Iterable["LayerPlan"]) -> str:
    first, *others = (repr(layer.name) for layer in layers)
    if len(others) > 2:
        return f"{first}, {others[0]} and {len(others) - 1} more layers"
    return " and ".join([", ".join([first, *others[:-1]]), *others[-1:]])


def edit(layers: list["LayerPlan"], line: str, **changes: Any) -> Fix:
    return Fix(f"{line} in {names(layers)}", lambda s: s.with_layers((l.index for l in layers), **changes))


def rms(values: Values, axis: Any = None) -> Any:
    return np.sqrt(np.mean(np.square(values, dtype=float), axis=axis))


def by_unit(values: Values) -> Values:
    return values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1)


def layer_reports(trial: Attempt) -> list[LayerReport]:
    moved = trial.run.moved if trial.run else {}
    return [
        LayerReport(
            layer.name,
            layer.activation,
            float(rms(trial.at_start[layer.index].output)),
            float(rms(trial.at_start[layer.index].gradient)),
            moved.get(layer.index),
        )
        for layer, _ in kernels(trial)
    ]


def frozen(trial: Attempt) -> Suspicion | None:
    weighted = [layer for layer in trial.setup.layers if layer.has_kernel or layer.kind == "Embedding"]
    layers = [layer for layer in weighted if not layer.trainable]
    if not layers:
        return None
    seen = f"The weights of {names(layers)} are frozen, so training never changes them."
    return Suspicion(seen, [edit(layers, "trainable=True", trainable=True)], certain=layers == weighted)


def kernels(trial: Attempt) -> list[tuple["LayerPlan", Values]]:
    return [(trial.setup.layers[i], r.kernel) for i, r in sorted(trial.at_start.items()) if r.kernel.size]


def amplification(kernel: Values) -> float:
    """By how much a layer multiplies the size of its inputs. The usual initializers keep this near 1."""
    return float(rms(kernel) * np.sqrt(prod(kernel.shape[:-1])))


def usual_start(layers: list["LayerPlan"]) -> Fix:
    return edit(layers, 'kernel_initializer="glorot_uniform"', initializer="glorot_uniform")


def equal_weights(trial: Attempt) -> Suspicion | None:
    found = [(layer, kernel) for layer, kernel in kernels(trial) if kernel.size > 1 and not np.ptp(kernel)]
    if not found or len(kernels(trial)) < 2:
        return None
    layers, value = [layer for layer, _ in found], found[0][1].flat[0]
    seen = (
        f"The weights of {names(layers)} all start at {f'{value:g}' if value else 'zero'}, so the units of a "
    )
    return Suspicion(seen + "layer get the same gradient, or none, and stay alike.", [usual_start(layers)])


def huge_weights(trial: Attempt) -> Suspicion | None:
    found = {layer: size for layer, kernel in kernels(trial) if (size := amplification(kernel)) > 3}
    if not found:
        return None
    seen = f"The starting weights of {names(found)} are too large: a layer makes its inputs up to "
    return Suspicion(seen + f"{max(found.values()):,.0f} times as big.", [usual_start(list(found))])


def tiny_weights(trial: Attempt) -> Suspicion | None:
    # Glorot's rule gives a size of 1.4 by this measure.
    found = [layer for layer, W in kernels(trial) if rms(W) * np.sqrt(sum(by_unit(W).shape)) < 0.3]
    if not found or len(kernels(trial)) < 2:
        return None
    seen = (
        f"The starting weights of {names(found)} are close to zero, so the signal and the gradients vanish "
    )
    return Suspicion(seen + "from layer to layer.", [usual_start(found)], slow=True)


def spoilt_weights(trial: Attempt) -> Suspicion | None:
    weights = trial.setup.weights
    if restart(trial.setup).weights.keys() == weights.keys():
        return None
    if finite(weights) and not trial.lab.cloner.steps_taken:
        return None
    if not finite(weights):
        state = "the weights NaN"
    elif dead := dead_shares(trial.setup, trial.at_start):
        state = f"up to {max(dead.values()):.0%} of the ReLU units of {names(dead)} dead"
    else:
        state = "the weights where more training does not mend them"
    seen = f"An earlier training, perhaps at a higher learning rate or on other data, has left {state}."
    return Suspicion(seen, [Fix("build the model again: compile and fit keep the old weights", restart)])


def no_nonlinearity(trial: Attempt) -> Suspicion | None:
    hidden = trial.setup.hidden
    layers = [layer for layer in hidden if layer.has_kernel]
    linear = all(l.activation == "linear" or l.kind in AFFINE or "Pooling" in l.kind for l in hidden)
    if not layers or not linear:
        return None
    seen = "There is no nonlinearity: with no activation between them, the layers act as one linear layer."
    return Suspicion(seen, [edit(layers, 'activation="relu"', activation="relu")])


def no_hidden_layer(trial: Attempt) -> Suspicion | None:
    setup, dense = trial.setup, trial.setup.heads[0].dense
    if dense is None or trial.gain > STUCK or any(layer.kind not in AFFINE for layer in setup.hidden):
        return None
    seen = "There is no nonlinearity: without a hidden layer, the model can only fit a linear function."
    line = f'Dense(32, activation="relu") before {setup.layers[dense].name!r}'
    return Suspicion(seen, [Fix(line, lambda setup: setup.with_layers([dense], preceded_by="Dense"))])


def squashing(setup: Setup) -> list["LayerPlan"]:
    """The hidden layers whose activation is flat at both ends. A recurrent layer needs its own."""
    flat = ("sigmoid", "hard_sigmoid", "tanh")
    return [layer for layer in setup.hidden if layer.activation in flat and layer.kind not in RECURRENT]


def vanishing_gradients(trial: Attempt) -> Suspicion | None:
    layers = [layer for layer, _ in kernels(trial)]
    if len(layers) < 3:
        return None
    first, last = (rms(trial.at_start[layer.index].gradient) for layer in (layers[0], layers[-1]))
    if not (flat := squashing(trial.setup)) or not first < last / 30:
        return None
    seen = (
        f"The gradients vanish on their way back: those of {layers[0].name!r} are {first / last:.1g} times "
    )
    seen += f"those of {layers[-1].name!r}."
    line = 'activation="relu", kernel_initializer="he_normal"'
    fix = edit(flat, line, activation="relu", initializer="he_normal")
    return Suspicion(seen, [fix], slow=first > last / 1000)


def dead_shares(setup: Setup, readings: Mapping[int, "LayerStatistics"]) -> dict["LayerPlan", float]:
    shares = {
        setup.layers[index]: float(np.mean(~by_unit(reading.output).any(axis=0)))
        for index, reading in readings.items()
        if setup.layers[index].activation == "relu"
    }
    return {layer: share for layer, share in shares.items() if share >= 0.5}


def dead_units(trial: Attempt) -> Suspicion | None:
    dead = dead_shares(trial.setup, trial.at_end)
    if not dead:
        return None
    seen = f"Up to {max(dead.values()):.0%} of the ReLU units of {names(dead)} are dead: they give zero for "
    seen += "every row, so no gradient passes them."
    fixes = [edit(list(dead), 'activation="leaky_relu"', activation="leaky_relu")]
    if born_dead := [layer for layer in dead_shares(trial.setup, trial.at_start) if layer.has_kernel]:
        line = 'kernel_initializer="he_normal", bias_initializer="zeros"'
        fixes.insert(0, edit(born_dead, line, initializer="he_normal"))
    return Suspicion(seen, fixes, slow=max(dead.values()) < 0.9)


def saturated_units(trial: Attempt) -> Suspicion | None:
    shares = {}
    for layer in squashing(trial.setup):
        if layer.index in trial.at_end:
            output = trial.at_end[layer.index].output
            shares[layer] = np.mean(np.abs(output if layer.activation == "tanh" else 2 * output - 1) > 0.98)
    layers = [layer for layer, share in shares.items() if share > 0.6]
    if not layers:
        return None
    seen = (
        f"The units of {names(layers)} are saturated: up to {max(shares.values()):.0%} of their values lie "
    )
    seen += "where the activation is flat, and passes no gradient."
    line = 'activation="relu", with the default initializers,'
    return Suspicion(seen, [edit(layers, line, activation="relu", initializer="glorot_uniform")])


def hidden_softmax(trial: Attempt) -> Suspicion | None:
    layers = [layer for layer in trial.setup.hidden if layer.activation == "softmax"]
    if not layers:
        return None
    seen = f"The softmax in {names(layers)} makes a hidden layer's values add up to 1, and mutes them."
    return Suspicion(seen, [edit(layers, 'activation="relu"', activation="relu")])


def two_activations(trial: Attempt) -> Suspicion | None:
    setup = trial.setup
    layers = [setup.layers[h.dense] for h in setup.heads if h.dense is not None and h.dense != h.last]
    layers = [layer for layer in layers if layer.activation != "linear"]
    if not layers:
        return None
    seen = f"The output has two activations: the {layers[0].activation} of {names(layers)}, and another."
    return Suspicion(seen, [edit(layers, "activation=None", activation="linear")])


def heavy_penalty(trial: Attempt) -> Suspicion | None:
    layers = [layer for layer in trial.setup.layers if layer.penalised]
    if not layers:
        return None
    seen = f"The regularization of {names(layers)} is so strong that it holds the weights near zero."
    return Suspicion(seen, [edit(layers, "no regularizer, or a far smaller one,", penalised=False)])


def heavy_dropout(trial: Attempt) -> Suspicion | None:
    layers = [layer for layer in trial.setup.layers if layer.dropout > 0.6]
    if not layers:
        return None
    seen = (
        f"The dropout in {names(layers)} drops {layers[0].dropout:.0%} of the units, and leaves too little."
    )
    return Suspicion(seen, [edit(layers, "rate=0.2", dropout=0.2)])
