"""The catalogue. A new mistake is one entry: its step, its cause in words, and its wrong formula.

Within a step, entries that rewrite the formula come before those that alter its `value`, so that one of
each can be replayed together.
"""

import numpy as np

from keras_dnn.checker.replay import Mistake, ReplayStep
from scratch_ref.activations import ACTIVATIONS, sigmoid, sigmoid_derivative
from scratch_ref.notation import Array
from scratch_ref.outputs import softmax

NONLINEAR = {name: g for name, g in ACTIVATIONS.items() if name != "linear"}
IN_TERMS_OF_A = {"sigmoid": lambda A: A * (1 - A), "tanh": lambda A: 1 - A**2}
WITH_A_PLUS = {"sigmoid": lambda A: A * (1 + A), "tanh": lambda A: 1 + A**2}


def wrong_activation(name: str) -> Mistake:
    return Mistake("A", f"the wrong activation: {name} is applied", lambda s: NONLINEAR[name].function(s.Z))


def wrong_derivative(name: str) -> Mistake:
    cause = f"the derivative belongs to another activation, {name}"
    return Mistake("dZ", cause, lambda s: s.dA * NONLINEAR[name].derivative(s.Z))


def wrong_derivative_of_A(name: str) -> Mistake:
    cause = f"the derivative belongs to another activation, {name}"
    return Mistake("dZ", cause, lambda s: s.dA * IN_TERMS_OF_A[name](s.A))


def if_yes(s: ReplayStep) -> Array:
    return np.asarray(s.Y * np.log(s.A))


def if_no(s: ReplayStep) -> Array:
    return np.asarray((1 - s.Y) * np.log(1 - s.A))


def all_pairs(s: ReplayStep) -> Array:
    """The loss of every prediction against every label: what a column and a row broadcast to."""
    return s.loss.terms(s.A.T, s.Y)


SOFTMAX_MISTAKES = [
    Mistake("A", "softmax is taken over the wrong axis, across examples", lambda s: softmax(s.Z.T).T),
    Mistake(
        "A", "softmax is taken over all axes, not per example", lambda s: np.exp(s.Z) / np.exp(s.Z).sum()
    ),
]

# fmt: off
MISTAKES = [
    Mistake("Z", "the bias is forgotten: b is never added", lambda s: s.W @ s.A_prev),
    Mistake("Z", "the bias has a flipped sign: b is subtracted", lambda s: s.W @ s.A_prev - s.b),

    *map(wrong_activation, NONLINEAR),
    Mistake("A", "the wrong activation: softmax is applied", lambda s: softmax(s.Z)),
    Mistake("A", "the wrong activation: none is applied", lambda s: s.Z),
    Mistake("A", "the wrong activation: minimum in place of maximum", lambda s: np.minimum(s.Z, 0)),
    Mistake("A", "the sigmoid has a flipped sign: exp(Z) in place of exp(-Z)", lambda s: sigmoid(-s.Z)),
    Mistake("A", "the sigmoid lacks a bracket: 1 / 1 + exp(-Z)", lambda s: 1 + np.exp(-s.Z)),
    *SOFTMAX_MISTAKES,
    Mistake("A", "the bias is added after the activation", lambda s: s.g(s.Z - s.b) + s.b),
    Mistake("A", "the activation is applied twice", lambda s: s.g(s.value)),

    Mistake("J", "a wrong bracket or sign in the cost: the minus covers only the Y * log(AL) term",
            lambda s: np.sum(-if_yes(s) + if_no(s)) / s.m),
    Mistake("J", "a wrong bracket or sign in the cost: the minus covers only the (1 - Y) term",
            lambda s: np.sum(if_yes(s) - if_no(s)) / s.m),
    Mistake("J", "a wrong bracket in the cost: -1/m covers only the first term",
            lambda s: -if_yes(s).sum() / s.m + if_no(s).sum()),
    Mistake("J", "a wrong bracket in the cost: 1/m covers only the first term",
            lambda s: -if_yes(s).sum() / s.m - if_no(s).sum()),
    Mistake("J", "a wrong bracket in the cost: 1/m covers only the second term",
            lambda s: -if_yes(s).sum() - if_no(s).sum() / s.m),
    Mistake("J", "a wrong bracket in the cost: 1 - Y * log(1 - AL) in place of (1 - Y) * log(1 - AL)",
            lambda s: -np.sum(if_yes(s) + 1 - s.Y * np.log(1 - s.A)) / s.m),
    Mistake("J", "a wrong bracket in the cost: 1 - log(AL) in place of log(1 - AL)",
            lambda s: -np.sum(if_yes(s) + (1 - s.Y) * (1 - np.log(s.A))) / s.m),
    Mistake("J", "a wrong bracket in the cost: log(1) - AL in place of log(1 - AL)",
            lambda s: -np.sum(if_yes(s) - (1 - s.Y) * s.A) / s.m),
    Mistake("J", "a wrong bracket in the cost: log(1) - AL in place of log(1 - AL)",
            lambda s: -np.sum(if_yes(s) - s.A) / s.m),
    Mistake("J", "a wrong bracket in the cost: log(1 - AL) multiplies both terms",
            lambda s: -np.sum((if_yes(s) + 1 - s.Y) * np.log(1 - s.A)) / s.m),
    Mistake("J", "a wrong bracket in the cost: the sum covers only the first term",
            lambda s: -if_yes(s).sum() / s.m + if_no(s)),
    Mistake("J", "a wrong bracket in the cost: the sum covers only the first term",
            lambda s: -(if_yes(s).sum() + if_no(s)) / s.m),
    Mistake("J", "the cost lacks its (1 - Y) * log(1 - AL) term", lambda s: -if_yes(s).sum() / s.m),
    Mistake("J", "a wrong bracket in the cost: Y multiplies both terms",
            lambda s: -np.sum(s.Y * (np.log(s.A) + if_no(s))) / s.m),
    Mistake("J", "the cost has log(AL) in place of log(1 - AL)", lambda s: -np.log(s.A).sum() / s.m),
    Mistake("J", "the cost has log(1 + AL) in place of log(1 - AL)",
            lambda s: -np.sum(if_yes(s) + (1 - s.Y) * np.log(1 + s.A)) / s.m),
    Mistake("J", "the cost swaps Y and 1 - Y", lambda s: s.loss.terms(s.A, 1 - s.Y).sum() / s.m),
    Mistake("J", "the cost is the binary cross-entropy", lambda s: -np.sum(if_yes(s) + if_no(s)) / s.m),
    Mistake("J", "the cost is broadcast to m × m, then summed", lambda s: all_pairs(s).sum() / s.m),
    Mistake("J", "the cost is broadcast to m × m, then averaged", lambda s: all_pairs(s).mean()),
    Mistake("J", "the cost is broadcast to m × m", lambda s: all_pairs(s) / s.m),
    Mistake("J", "the cost is broadcast to m × m", lambda s: all_pairs(s).T / s.m),
    Mistake("J", "the cost is broadcast to m × m by its first term",
            lambda s: -np.sum(s.Y.T * np.log(s.A) + if_no(s)) / s.m),
    Mistake("J", "the cost is broadcast to m × m by its second term",
            lambda s: -np.sum(if_yes(s) + (1 - s.Y.T) * np.log(1 - s.A)) / s.m),
    Mistake("J", "the cost is not summed over the examples", lambda s: s.loss.terms(s.A, s.Y).sum(0) / s.m),
    Mistake("J", "the cost has a flipped sign", lambda s: -s.value),
    Mistake("J", "the cost is missing the factor 1/m: a sum, not a mean", lambda s: s.value * s.m),
    Mistake("J", "the cost has an extra 1/m", lambda s: s.value / s.m),
    Mistake("J", "the cost is averaged over the output units too", lambda s: s.value / len(s.Y)),
    Mistake("J", "the cost takes logarithms to base 10", lambda s: s.value / np.log(10)),
    Mistake("J", "the cost takes logarithms to base 2", lambda s: s.value / np.log(2)),

    Mistake("dAL", "a wrong sign or bracket in dAL: its (1 - Y) term is flipped",
            lambda s: -s.Y / s.A - (1 - s.Y) / (1 - s.A)),
    Mistake("dAL", "a wrong sign or bracket in dAL: its Y / AL term is flipped",
            lambda s: s.Y / s.A + (1 - s.Y) / (1 - s.A)),
    Mistake("dAL", "dAL lacks its (1 - Y) / (1 - AL) term", lambda s: -s.Y / s.A),
    Mistake("dAL", "dAL is that of the binary cross-entropy", lambda s: -s.Y / s.A + (1 - s.Y) / (1 - s.A)),
    Mistake("dAL", "a flipped sign in the output's gradient, as in Y - AL", lambda s: -s.value),
    Mistake("dAL", "an extra 1/m: it is applied at the output, and again in dW and db",
            lambda s: s.value / s.m),
    Mistake("dAL", "the output's gradient is half that of the cost", lambda s: s.value / 2),
    Mistake("dAL", "the output's gradient is twice that of the cost", lambda s: s.value * 2),

    Mistake("dZ", "the activation's derivative is left out", lambda s: s.dA),
    Mistake("dZ", "the ReLU mask is A >= 0, which is true everywhere",
            lambda s: s.dA * (s.A >= 0) if s.activation == "relu" else s.value),
    Mistake("dZ", "the ReLU mask is A < 0, which is true nowhere",
            lambda s: s.dA * (s.A < 0) if s.activation == "relu" else s.value),
    Mistake("dZ", "the {activation}'s derivative has 1 + in place of 1 -",
            lambda s: s.dA * WITH_A_PLUS[s.activation](s.A) if s.activation in WITH_A_PLUS else s.value),
    Mistake("dZ", "the {activation}'s derivative is cut short to 1 - A",
            lambda s: s.dA * (1 - s.A) if s.activation in IN_TERMS_OF_A else s.value),
    Mistake("dZ", "the derivative is taken at A instead of Z", lambda s: s.dA * s.derivative(s.A)),
    Mistake("dZ", "the derivative's formula in terms of A is given Z instead of A",
            lambda s: s.dA * IN_TERMS_OF_A.get(s.activation, s.derivative)(s.Z)),
    *map(wrong_derivative, NONLINEAR),
    *map(wrong_derivative_of_A, IN_TERMS_OF_A),
    Mistake("dZ", "the activation itself is used in place of its derivative", lambda s: s.dA * s.A),
    Mistake("dZ", "the derivative is not multiplied by dA", lambda s: s.derivative(s.Z)),
    Mistake("dZ", "the derivative is taken at dA instead of Z", lambda s: s.dA * s.derivative(s.dA)),
    Mistake("dZ", "the ReLU mask is inverted", lambda s: s.dA * (s.Z <= 0)),
    Mistake("dZ", "softmax's derivative is taken element by element, without its Jacobian",
            lambda s: s.dA * s.derivative(s.Z)),
    Mistake("dZ", "the {activation}'s derivative is applied twice", lambda s: s.through_activation(s.value)),
    Mistake("dZ", "the output's derivative is applied twice: AL - Y is multiplied by AL * (1 - AL)",
            lambda s: s.value * s.derivative(s.Z) if s.activation == "softmax" else s.value),
    Mistake("dZ", "the output's derivative is applied twice: AL - Y goes through the sigmoid's derivative",
            lambda s: s.value * sigmoid_derivative(s.Z) if s.activation == "softmax" else s.value),
    Mistake("dZ", "dZ has a flipped sign", lambda s: -s.value if s.is_hidden else s.value),
    Mistake("dZ", "an extra 1/m in dZ, which compounds layer by layer", lambda s: s.value / s.m),

    Mistake("dW", "dW is computed from dA instead of dZ", lambda s: s.dA @ s.A_prev.T / s.m),
    Mistake("dW", "dW is computed from this layer's A instead of the previous", lambda s: s.dZ @ s.A.T / s.m),
    Mistake("dW", "the L2 term is in the cost but not in the gradient",
            lambda s: s.value - s.penalty_gradient),
    Mistake("dW", "the L2 term in the gradient is {amount:.3g} times what the cost implies",
            lambda s: s.value + (s.amount - 1) * s.penalty_gradient, has_amount=True),
    Mistake("dW", "the L2 term in the gradient is missing the factor 1/m",
            lambda s: s.value + (s.m - 1) * s.penalty_gradient),
    Mistake("dW", "dW is missing the factor 1/m", lambda s: s.value * s.m),
    Mistake("dW", "dW has an extra 1/m", lambda s: s.value / s.m),
    Mistake("dW", "dW is divided by the layer's inputs, not by m", lambda s: s.value * s.m / len(s.A_prev)),
    Mistake("dW", "dW is divided by the layer's units, not by m", lambda s: s.value * s.m / len(s.Z)),
    Mistake("dW", "dW has a flipped sign", lambda s: -s.value),
    Mistake("dW", "dW is transposed", lambda s: s.value.T),
    Mistake("dW", "dW is transposed, then reshaped to fit W", lambda s: s.value.T.reshape(s.W.shape)),

    Mistake("db", "db is summed over all axes", lambda s: s.dZ.sum() / s.m),
    Mistake("db", "db is averaged over all axes", lambda s: s.dZ.mean()),
    Mistake("db", "db is summed over the wrong axis", lambda s: s.dZ.sum(axis=0) / s.m),
    Mistake("db", "db is averaged over the wrong axis", lambda s: s.dZ.mean(axis=0)),
    Mistake("db", "db is not summed over the examples", lambda s: s.dZ / s.m),
    Mistake("db", "db is computed from dA instead of dZ", lambda s: s.dA.mean(axis=1)),
    Mistake("db", "db is missing the factor 1/m", lambda s: s.value * s.m),
    Mistake("db", "db has an extra 1/m", lambda s: s.value / s.m),
    Mistake("db", "db is divided by the layer's inputs, not by m", lambda s: s.value * s.m / len(s.A_prev)),
    Mistake("db", "db is divided by the layer's units, not by m", lambda s: s.value * s.m / len(s.Z)),
    Mistake("db", "db has a flipped sign", lambda s: -s.value),

    Mistake("dA_prev", "the previous layer's dA is computed from dA instead of dZ", lambda s: s.W.T @ s.dA),
    Mistake("dA_prev", "dA is computed from weights already updated (learning rate {amount:.3g})",
            lambda s: (s.W - s.amount * s.dW).T @ s.dZ, has_amount=True),
    Mistake("dA_prev", "W is not transposed on the way back", lambda s: s.W @ s.dZ),
    Mistake("dA_prev", "dA is computed from dW instead of W", lambda s: s.dW.T @ s.dZ),
    Mistake("dA_prev", "an extra 1/m in dA, which compounds layer by layer", lambda s: s.value / s.m),
    Mistake("dA_prev", "dA has a flipped sign", lambda s: -s.value),
]
# fmt: on
