"""Recognise the rule by which a parameter moves, given its gradients, and know the usual slips in it."""

from collections.abc import Collection, Iterable
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.checker.verdict import Finding
from scratch_ref.notation import Array

PLAIN, SIGNS = "gradient descent", "descent by signs"
DESCENT = "W = W - learning_rate * dW"
MOMENTUM = "v = beta * v + (1 - beta) * dW\nW = W - learning_rate * v"
ADAM = (
    "v = beta1 * v + (1 - beta1) * dW\ns = beta2 * s + (1 - beta2) * dW ** 2\n"
    "W = W - learning_rate * (v / (1 - beta1 ** t)) / (np.sqrt(s / (1 - beta2 ** t)) + epsilon)"
)
CLIMBS = "the step goes up the gradient, not down, so the loss rises"
FORGETS = "the running average is not carried from one step to the next, or not used"
STRAYS = "a parameter is moved by something other than its own gradient"
STILL = "the parameter never moves: its update is not kept, or its gradient is always zero"
STRANDED = "the update is outside the training loop, so it is made only once: indent it"
ALIKE = "all weights of a layer start equal, so its units get the same gradient and stay alike"


class Rule(NamedTuple):
    name: str
    mistake: str = ""
    formula: str = ""

    def finding(self, **place: Any) -> Finding:
        return Finding("update", [self.mistake], "", self.formula, **place)


class UpdateHistory(NamedTuple):
    """One parameter over its first steps, each array flat."""

    values: list[Array]
    gradients: list[Array]
    descents: list[Array]  # the old value less the new

    def strays(self) -> bool:
        """Whatever the rule, a first step goes down each steep slope, unless a penalty pulls towards zero."""
        P, gradient, descent = self.values[0], self.gradients[0], self.descents[0]
        is_steep = np.abs(gradient) > 0.1 * np.abs(gradient).max()
        return bool(np.any(is_steep & (descent * gradient < 0) & (descent * P < 0)))


def rule_of(
    history: UpdateHistory, constants: Iterable[float], has_momentum: bool, counts: bool
) -> Rule | None:
    """`constants` are numbers in the code, among which the betas are sought.

    The code `has_momentum` if it takes such a setting, and `counts` if it may rightly stay at its first step.
    """
    if len(history.gradients) < 2 or not all(g.any() for g in history.gradients):
        return None
    rule = linear_rule(history) or adaptive_rule(history, constants, counts)
    if rule and rule.name in (PLAIN, SIGNS) and has_momentum:
        return Rule(rule.name, FORGETS, MOMENTUM if rule.name == PLAIN else ADAM)
    return rule


def fitted(columns: list[Array], target: Array) -> Array | None:
    """The weights with which the columns add up to the target, if there are any."""
    matrix = np.stack(columns, axis=1)
    if np.count_nonzero(target) <= len(columns) or not np.isfinite([*columns, target]).all():
        return None
    lengths = np.linalg.norm(matrix, axis=0) + 1e-300
    weights = np.linalg.lstsq(matrix / lengths, target)[0] / lengths
    return weights if np.linalg.norm(matrix @ weights - target) <= 1e-6 * np.linalg.norm(target) else None


def linear_rule(history: UpdateHistory) -> Rule | None:
    """Plain descent and every kind of momentum move by a weighted sum of the gradients so far."""
    values, gradients, descents = history
    fits = (fitted(gradients[:2] + decay, descents[1]) for decay in ([], values[:2]))
    weights = next((weights for weights in fits if weights is not None), None)
    if weights is None or weights[1] <= 0:
        return None
    memory = weights[0] / weights[1]
    if memory < -1e-4:
        return Rule("momentum", "the velocity has a flipped sign, so each step undoes the last", MOMENTUM)
    if abs(memory - 1) < 1e-4:
        return Rule("momentum", "the gradients add up from step to step, and never fade or reset", DESCENT)
    return Rule("momentum" if memory > 1e-4 else PLAIN)


def adaptive_rule(history: UpdateHistory, constants: Iterable[float], counts: bool) -> Rule | None:
    """Adagrad, RMSprop and Adam divide an average gradient by the root of an average square."""
    (g1, g2, *_), (first, second, *_) = history.gradients, history.descents
    betas = sorted({0.9, 0.99, 0.999} | {beta for beta in constants if 0.4 < beta < 1})
    for beta1, beta2, (power, root) in product([0, *betas], [0, *betas, 1], SECOND_MOMENTS):
        average, squares = beta1 * g1 + g2, beta2 * g1**power + g2**power  # each lacks its factor 1 - beta
        rates = rate(first, g1, g1**power, root), rate(second, average, squares, root)
        if rates[0] and rates[1] and min(rates[0], rates[1]) > 0:
            mistake = SECOND_MOMENTS[power, root] or adam_mistake(beta1, beta2, rates[1] / rates[0], counts)
            if not beta2:
                return Rule("Adam", FORGETS, ADAM) if beta1 else Rule(SIGNS)
            name = "Adam" if beta1 else "Adagrad" if beta2 == 1 else "RMSprop"
            return Rule(name, mistake, ADAM if beta1 else RMSPROP)
    return None


RMSPROP = "s = beta * s + (1 - beta) * dW ** 2\nW = W - learning_rate * dW / (np.sqrt(s) + epsilon)"
SECOND_MOMENTS = {  # by the power of the gradient in the average, and the root that is taken of that
    (2, 2): "",
    (2, 1): "the step is divided by the average of the squares, not by its square root",
    (1, 2): "the second average is of the gradient, not of its square",
}


def rate(descent: Array, average: Array, squares: Array, root: int) -> float | None:
    """The r of descent = r · average / ᴿ√squares, with any epsilon outside the root or inside it."""
    moved = (np.abs(average) > 1e-3 * np.abs(average).max()) & (squares > 0) & (descent != 0)
    divisor, squares = average[moved] / descent[moved], squares[moved]
    for power in {1, root}:
        weights = fitted([squares ** (power / root), np.ones_like(squares)], np.abs(divisor) ** power)
        if weights is not None and weights[0] * squares.max() ** (power / root) > abs(weights[1]):
            return float(np.sign(divisor[0]) * weights[0] ** (-1 / power))
    return None


def adam_mistake(beta1: float, beta2: float, change: float, counts: bool) -> str:
    """`change` is the second step's rate over the first's, which shows the bias corrections."""
    if beta1 > beta2:
        return "beta1 and beta2 are swapped"
    slips = {
        "the averages are not corrected for starting at zero, or t does not count the steps": 1.0,
        "only the first average is corrected for starting at zero": 1 / (1 + beta1),
        "only the second average is corrected for starting at zero": (1 + beta2) ** 0.5,
        "the second average is corrected with beta1": (1 + beta1) ** -0.5,
    }
    found = [cause for cause, value in slips.items() if abs(change / value - 1) < 1e-3]
    return found[0] if beta1 and found and not (counts and abs(change - 1) < 1e-3) else ""


def symmetry(weights: dict[str, Array], stuck: Collection[str] = ()) -> list[Finding]:
    """Units with the same weights coming in never differ, if those going out are alike or they are stuck."""
    for (name, incoming), (_, outgoing) in pairwise(weights.items()):
        if not np.ptp(incoming) and (name in stuck or not np.ptp(outgoing)) and outgoing.size > 1:
            difference = f"every element is {incoming.flat[0]:g}"
            formula = f"{name} = 0.1 * np.random.randn{incoming.shape}"
            return [Finding("initialisation", [ALIKE], difference, formula, variable=name)]
    return []
