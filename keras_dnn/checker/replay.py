"""One pass through the network, step by step, with mistakes put in on purpose.

With no mistake it gives the reference's trace, and a test holds it to that.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.checker.design import LOSSES, PENALTY, Design, Penalty, Probe
from scratch_ref.notation import Array, Trace, split


class ReplayStep:
    """All that is known at one layer. A mistake's formula reads from it."""

    A_prev: Array
    Z: Array
    A: Array
    dA: Array
    dZ: Array
    dW: Array
    value: Any  # what this step gives without the mistake
    amount: float  # the mistake's own constant, if it has one

    def __init__(self, design: Design, probe: Probe, l: int) -> None:
        self.l = l
        self.m = probe.m
        self.Y = probe.Y
        self.loss = design.loss
        self.W = probe.parameters[f"W{l}"]
        self.b = probe.parameters[f"b{l}"]
        self.activation = design.activation_name(l, probe.L)
        self.is_hidden = l < probe.L
        self.g, self.derivative = design.activation(l, probe.L)
        self.penalty_gradient = design.penalty.gradient(self.W, self.m)

    def through_activation(self, dA: Array) -> Array:
        if self.activation == "softmax":
            return np.asarray(self.A * (dA - np.sum(dA * self.A, axis=0)))
        return np.asarray(dA * self.derivative(self.Z))


class Mistake(NamedTuple):
    """An entry of the catalogue."""

    step: str  # Z, A, J, dAL, dZ, dW, db or dA_prev
    cause: str
    formula: Callable[[ReplayStep], Any]
    has_amount: bool = False  # the formula is linear in `amount`, which is fitted to the learner's numbers


SCOPES: dict[str, Callable[[int, int], bool]] = {
    "": lambda l, L: True,
    "in the hidden layers": lambda l, L: l < L,
    "in the output layer": lambda l, L: l == L,
    "in the first layer": lambda l, L: l == 1,
    "in the last hidden layer": lambda l, L: l == L - 1,
    "below the last hidden layer": lambda l, L: l < L - 1,
    "in layer 2": lambda l, L: l == 2,
}


@dataclass(frozen=True)
class Suspect:
    """A mistake, made in some of the layers."""

    rank: int  # the mistake's place in the catalogue, and so its turn among mistakes in the same step
    mistake: Mistake
    scope: str = ""
    amount: float = 0.0


def steps(design: Design, probe: Probe, suspects: Sequence[Suspect] = ()) -> Iterator[tuple[str, Array]]:
    """Yield each tensor with its name, in the order of computation."""
    L = probe.L
    m = probe.m
    in_turn = sorted(suspects, key=lambda suspect: suspect.rank)

    def take(step: str, s: ReplayStep, value: Any) -> Array:
        for suspect in in_turn:
            if suspect.mistake.step == step and SCOPES[suspect.scope](s.l, L):
                s.value = value
                s.amount = suspect.amount
                value = suspect.mistake.formula(s)
        return np.asarray(value)

    layers = []
    A = probe.X
    for l in range(1, L + 1):
        s = ReplayStep(design, probe, l)
        layers.append(s)
        s.A_prev = A
        s.Z = take("Z", s, s.W @ A + s.b)
        yield f"Z{l}", s.Z
        A = s.A = take("A", s, s.g(s.Z))
        yield f"A{l}", A

    J = take("J", s, design.loss.terms(A, probe.Y).sum() / m)
    yield "J", J + design.penalty.cost(probe.parameters, m)

    dA = take("dAL", s, design.loss.gradient(A, probe.Y))
    for s in reversed(layers):
        s.dA = dA
        s.dZ = take("dZ", s, s.through_activation(dA))
        yield f"dZ{s.l}", s.dZ
        s.dW = take("dW", s, s.dZ @ s.A_prev.T / m + s.penalty_gradient)
        yield f"dW{s.l}", s.dW
        on_bias = design.penalty.gradient(s.b, m) if design.penalty.on_biases else 0
        yield f"db{s.l}", take("db", s, s.dZ.sum(axis=1, keepdims=True) / m + on_bias)
        if s.l > 1:
            dA = take("dA_prev", s, s.W.T @ s.dZ)
            yield f"dA{s.l - 1}", dA


def replay(design: Design, probe: Probe, suspects: Sequence[Suspect] = (), until: str = "") -> Trace:
    """Return the trace, as far as `until` or as far as the mistakes leave shapes that fit."""
    trace = {}
    try:
        for name, tensor in steps(design, probe, suspects):
            trace[name] = tensor
            if name == until:
                break
    except ValueError:
        if not suspects:
            raise
    return trace


# Each activation and its derivative, as a learner would type them.
WRITTEN = {
    "relu": ("np.maximum(0, {Z})", "({Z} > 0)"),
    "sigmoid": ("1 / (1 + np.exp(-{Z}))", "{A} * (1 - {A})"),
    "tanh": ("np.tanh({Z})", "(1 - {A} ** 2)"),
    "leaky_relu": ("np.where({Z} > 0, {Z}, {slope:.3g} * {Z})", "np.where({Z} > 0, 1, {slope:.3g})"),
    "elu": ("np.where({Z} > 0, {Z}, np.exp({Z}) - 1)", "np.where({Z} > 0, 1, {A} + 1)"),
    "selu": (
        "1.050701 * np.where({Z} > 0, {Z}, 1.673263 * (np.exp({Z}) - 1))",
        "np.where({Z} > 0, 1.050701, {A} + 1.758099)",
    ),
    "silu": ("{Z} / (1 + np.exp(-{Z}))", "({A} + (1 - {A}) / (1 + np.exp(-{Z})))"),
    "softplus": ("np.log(1 + np.exp({Z}))", "(1 - np.exp(-{A}))"),
    "softmax": ("np.exp({Z}) / np.sum(np.exp({Z}), axis={units}, keepdims=True)", ""),
    "linear": ("{Z}", "1"),
}


def formula(step: str, l: int, L: int, design: Design) -> str:
    """Write the right line for one step, as Python in the learner's layout."""
    name = design.activation_name(l, L)
    units = int(design.rows)  # the axis along which a layer's units lie
    Z, A, dZ = f"Z{l}", f"A{l}", f"dZ{l}"
    previous = f"A{l - 1}" if l > 1 else "X"
    W, W_T = (f"W{l}", f"W{l}.T") if design.rows == design.kernels else (f"W{l}.T", f"W{l}")
    written = WRITTEN.get(name, (name + "({Z})", name + "_derivative({Z})"))
    function, derivative = (text.format(Z=Z, A=A, slope=design.slope, units=units) for text in written)

    dA = f"({design.loss.gradient_formula.replace('AL', A)})" if l == L else f"dA{l}"
    if l == L and design.loss is LOSSES.get({"sigmoid": "binary", "softmax": "multiclass"}.get(name, "")):
        through = f"{A} - Y"
    elif name == "softmax":
        through = f"{A} * ({dA} - np.sum({dA} * {A}, axis={units}, keepdims=True))"
    else:
        through = f"{dA} * {derivative}"

    left, right = (previous, dZ) if design.kernels else (dZ, previous)
    if design.rows:
        forward = f"{previous} @ {W}"
        backward = f"{dZ} @ {W_T}"
        outer = f"{left}.T @ {right}"
    else:
        forward = f"{W} @ {previous}"
        backward = f"{W_T} @ {dZ}"
        outer = f"{left} @ {right}.T"
    on_bias = penalty_gradient(f"b{l}", design.penalty) * design.penalty.on_biases
    return {
        "Z": f"{Z} = {forward} + b{l}",
        "A": f"{A} = {function}",
        "J": f"J = {design.loss.formula.replace('AL', A)}{penalty_cost(L, design.penalty)}",
        "dAL": f"{dZ} = {through}",
        "dZ": f"{dZ} = {through}",
        "dW": f"dW{l} = {outer} / m{penalty_gradient(f'W{l}', design.penalty)}",
        "db": f"db{l} = np.sum({dZ}, axis={1 - units}, keepdims=True) / m{on_bias}",
        "dA_prev": f"dA{l - 1} = {backward}  # with W{l} as it was in the forward pass",
    }[step]


def lines_behind(tensor: str, seen: Collection[str], L: int, design: Design) -> str:
    """Write the lines that lead to a tensor from the last one that was seen. A mistake may lie in any."""
    kind, l = split(tensor)
    if kind in ("Z", "A"):
        path = [f"{step}{layer}" for layer in range(1, L + 1) for step in "ZA"]
    else:
        path = [f"dA{l}"] * (0 < l < L) + [f"dZ{l}"] * (l > 0) + [tensor]
    names = [tensor, *takewhile(lambda name: name not in seen, reversed(path[: path.index(tensor)]))]
    steps = [
        ("dA_prev", l + 1) if kind == "dA" else (kind, l or L) for kind, l in map(split, reversed(names))
    ]
    return "\n".join(formula(step, l, L, design) for step, l in steps)


def penalty_cost(L: int, penalty: Penalty) -> str:
    """Write a penalty's term in the cost."""
    if not (penalty.strength and penalty.in_cost):
        return ""
    names = [f"{kind}{l}" for l in range(1, L + 1) for kind in ("Wb" if penalty.on_biases else "W")]
    term = "np.sum({} ** 2)" if penalty.power == 2 else "np.sum(np.abs({}))"
    return f" + {coefficient(penalty, 1)} * ({' + '.join(map(term.format, names))})"


def penalty_gradient(name: str, penalty: Penalty) -> str:
    """Write a penalty's term in the gradient of a parameter."""
    if not penalty.strength:
        return ""
    return f" + {coefficient(penalty, penalty.power)} * {name if penalty.power == 2 else f'np.sign({name})'}"


def coefficient(penalty: Penalty, times: int) -> str:
    """Write a multiple of a penalty's strength, by the learner's name for it if there is one."""
    size = times * penalty.strength
    if penalty.argument:
        return f"{size / PENALTY:.5g} * {penalty.argument} / m".removeprefix("1 * ")
    return f"{size:.5g} / m"
