"""For each tensor of a trace: its formula, its meaning, and where the reference computes it."""

import re
from typing import NamedTuple

from keras_dnn.teaching.quoting import ExecutedLines, Quote, assignments, definition
from scratch_ref import Architecture, backward, batch_norm, cost, forward
from scratch_ref.activations import activation
from scratch_ref.notation import split
from scratch_ref.outputs import output

# For each loss: the cost, and the output's dZ. {n} is the number of outputs.
LOSSES = {
    "binary": ("−Y·log({A}) − (1 − Y)·log(1 − {A})", "{A} − Y"),
    "multiclass": ("−Σ Y·log({A})", "{A} − Y"),
    "squared": ("mean(({A} − Y)²)", "2·({A} − Y) / {n}"),
    "absolute": ("mean(abs({A} − Y))", "sign({A} − Y) / {n}"),
    "huber": (
        "mean(where(abs({A} − Y) ≤ 1, ({A} − Y)² / 2, abs({A} − Y) − 0.5))",
        "clip({A} − Y, −1, 1) / {n}",
    ),
    "poisson": ("mean({A} − Y·{Z})", "({A} − Y) / {n}"),
    "quantile": (
        "mean(where({A} < Y, {q}, 1 − {q}) * abs({A} − Y))",
        "where({A} < Y, {q}, 1 − {q}) * sign({A} − Y) / {n}",
    ),
}
CANCELLING = ("cross_entropy", "poisson")  # losses that undo the exponential in their activation

# For each symbol: its formula and its meaning. NORMALISED overrides these in a layer with batch norm.
# In the formulas, {Z} is this layer's Z, {input} the previous layer's A, and {W_next} the next layer's W.
FORMULAS = {
    "Z": ("{W} @ {input} + {b}", "Each unit weighs its inputs, sums them and adds its bias."),
    "A": ("{g}({Z})", "The activation turns each sum into the unit's output."),
    "dZ": ("{dA} * {g}′({Z})", "The gradient passes back through the activation, scaled by its slope."),
    "dW": ("{dZ} @ {input}.T / m", "A weight's gradient is its unit's gradient times the input it weighs."),
    "db": ("sum({dZ}) / m", "A bias moves the sum one for one, so its gradient is the unit's."),
    "dA": ("{W_next}.T @ {dZ_next}", "The gradient flows back along the weights that carried the signal."),
}
NORMALISED = {
    "U": ("{W} @ {input}", "Each unit weighs its inputs and sums them. Centring would remove a bias."),
    "Z": (
        "{gamma} * ({U} − {mean}) / √({variance} + ε) + {beta}",
        "Batch norm standardises each sum by the running mean and variance, then scales and shifts it.",
    ),
    "dgamma": (
        "sum({dZ} * ({U} − {mean}) / √({variance} + ε)) / m",
        "The scale multiplies the standardised sum.",
    ),
    "dbeta": ("sum({dZ}) / m", "The shift plays the part of a bias."),
    "dU": (
        "{dZ} * {gamma} / √({variance} + ε)",
        "Running statistics are constants, so only the scale remains.",
    ),
    "dW": ("{dU} @ {input}.T / m", FORMULAS["dW"][1]),
}


class Formula(NamedTuple):
    """A tensor's formula, and a sentence that explains it."""

    text: str
    meaning: str


def activation_name(arch: Architecture, l: int) -> str:
    """Return the name of layer l's activation, whether it is hidden or the output."""
    return arch.activations[l - 1] if l < arch.L else arch.output_activation


def formula(arch: Architecture, name: str) -> Formula:
    """Write the formula of a tensor such as "dW2" for this network, and say what it means."""
    symbol, l = split(name)
    l = l or arch.L  # the cost J has no layer of its own
    cost_text, error_text = LOSSES[arch.loss if arch.task == "regression" else arch.task]
    if symbol == "J":
        text = cost_text
        if arch.l2:
            text += f" + {arch.l2:g}·ΣW²"
        loss = arch.loss.replace("_", "-")
        meaning = f"The cost, here the {loss} loss, says how far the output is from the true answer Y."
        if arch.loss in CANCELLING:
            meaning += f" Both sides compute it from Z{l}, which avoids log(0)."
    elif symbol == "dZ" and l == arch.L:
        text = error_text
        meaning = "Backpropagation starts from the slope of the loss."
        if arch.loss in CANCELLING:
            meaning = "The slopes of the loss and the activation cancel, and leave the error."
    elif arch.normalises(l) and symbol in NORMALISED:
        text, meaning = NORMALISED[symbol]
    else:
        text, meaning = FORMULAS[symbol]
    if symbol == "dW" and arch.l2:
        text += f" + 2·{arch.l2:g}·{{W}}"
    special = {
        "g": activation_name(arch, l),
        "n": str(arch.layer_sizes[-1]),
        "q": f"{arch.quantile:g}",
        "input": f"A{l - 1}" if l > 1 else "X",
        "W_next": f"W{l + 1}",
        "dZ_next": f"dU{l + 1}" if arch.normalises(l + 1) else f"dZ{l + 1}",
    }
    # Any other placeholder gets this layer's number: {Z} becomes Z2.
    text = re.sub(r"{(\w+)}", lambda match: special.get(match[1], f"{match[1]}{l}"), text)
    return Formula(f"{name} = {text}", meaning)


def quotes(arch: Architecture, name: str, executed: ExecutedLines) -> list[Quote]:
    """Quote the reference's statements that computed this tensor, then the function that they called."""
    symbol, l = split(name)
    last = output(arch)
    hidden = activation(arch.activations[l - 1], arch.slope) if 0 < l < arch.L else None
    match symbol:
        case "J":
            return [*assignments(executed, cost, "J"), definition(last.loss)]
        case "A":
            return [*assignments(executed, forward, "A", l), definition((hidden or last).function)]
        case "Z" if arch.normalises(l):
            return [*assignments(executed, forward, "Z", l), definition(batch_norm.forward)]
        case "U" | "Z":
            return assignments(executed, forward, symbol, l)
        case "dA":  # computed on leaving the layer above, as a hidden dZ is
            return assignments(executed, backward, "dA", l + 1)
        case "dZ" if hidden:
            return [*assignments(executed, backward, "dZ", l + 1), definition(hidden.derivative)]
        case "dZ":
            return [*assignments(executed, backward, "dZ"), definition(last.gradient)]
        case "dgamma" | "dbeta" | "dU":
            return [*assignments(executed, backward, "dgamma", l), definition(batch_norm.backward)]
        case _:
            return assignments(executed, backward, symbol, l)
