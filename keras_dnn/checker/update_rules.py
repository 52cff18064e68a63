"""Recognise the rule by which a parameter moves, given its gradients, and the usual mistakes in it."""

from collections.abc import Collection, Iterable
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from keras_dnn.checker.verdict import Finding
from scratch_ref.notation import Array

PLAIN = "gradient descent"
SIGNS = "descent by signs"
DESCENT = "W = W - learning_rate * dW"
MOMENTUM = "v = beta * v + (1 - beta) * dW\nW = W - learning_rate * v"
RMSPROP = "s = beta * s + (1 - beta) * dW ** 2\nW = W - learning_rate * dW / (np.sqrt(s) + epsilon)"
ADAM = (
    "v = beta1 * v + (1 - beta1) * dW\ns = beta2 * s + (1 - beta2) * dW ** 2\n"
    "W = W - learning_rate * (v / (1 - beta1 ** t)) / (np.sqrt(s / (1 - beta2 ** t)) + epsilon)"
)
CLIMBS = "the step goes up the gradient, not down, so the loss rises"
FORGETS = "the running average is not carried from one step to the next, or not used"
STRAYS = "a parameter is moved by something other than its own gradient"
STILL = "the parameter never moves: its update is not kept, or its gradient is always zero"
ALIKE = "all weights of a layer start equal, so its units get the same gradient and stay alike"


class Rule(NamedTuple):
    """An update rule, perhaps with a mistake in it and then with the right formula."""

    name: str
    mistake: str = ""
    formula: str = ""

    def finding(self) -> Finding:
        return Finding("update", [self.mistake], formula=self.formula)


class UpdateHistory(NamedTuple):
    """One parameter over its first steps, each array flat."""

    values: list[Array]
    gradients: list[Array]
    descents: list[Array]  # the old value less the new

    def add(self, value: Array, gradient: Array, descent: Array) -> None:
        self.values.append(value.ravel())
        self.gradients.append(gradient.ravel())
        self.descents.append(descent.ravel())

    def strays(self) -> bool:
        """Tell whether the first step climbs a steep slope, other than by a penalty's pull towards zero."""
        gradient = self.gradients[0]
        is_steep = np.abs(gradient) > 0.1 * np.abs(gradient).max()
        return bool(
            np.any(is_steep & (self.descents[0] * gradient < 0) & (self.descents[0] * self.values[0] < 0))
        )


def rule_of(history: UpdateHistory, constants: Iterable[float], counts_steps: bool) -> Rule | None:
    """Recognise the rule behind two steps, or return None.

    The betas are sought among the `constants`. Code that `counts_steps` raises a number to a power, so it
    does correct Adam's averages, although its counter may rightly stay at 1 through the first epoch.
    """
    if len(history.gradients) < 2 or not all(gradient.any() for gradient in history.gradients):
        return None
    return linear_rule(history) or adaptive_rule(history, constants, counts_steps)


def fitted(columns: list[Array], target: Array) -> Array | None:
    """Return the least-squares weights of the columns if they reproduce the target, and otherwise None."""
    matrix = np.stack(columns, axis=1)
    if np.count_nonzero(target) <= len(columns) or not np.isfinite([*columns, target]).all():
        return None
    lengths = np.linalg.norm(matrix, axis=0) + 1e-300
    weights = np.linalg.lstsq(matrix / lengths, target)[0] / lengths
    return weights if np.linalg.norm(matrix @ weights - target) <= 1e-6 * np.linalg.norm(target) else None


def linear_rule(history: UpdateHistory) -> Rule | None:
    """Recognise plain descent or momentum, which move by a weighted sum of the gradients so far."""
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


def adaptive_rule(history: UpdateHistory, constants: Iterable[float], counts_steps: bool) -> Rule | None:
    """Recognise Adagrad, RMSprop or Adam, which divide by the root of an average square."""
    g1, g2 = history.gradients
    first, second = history.descents
    betas = sorted({0.9, 0.99, 0.999} | {beta for beta in constants if 0.4 < beta < 1})
    for beta1, beta2, (power, root) in product([0, *betas], [0, *betas, 1], SECOND_MOMENTS):
        average = beta1 * g1 + g2  # both lack their factor 1 - beta, which the rate takes up
        squares = beta2 * g1**power + g2**power
        rates = rate(first, g1, g1**power, root), rate(second, average, squares, root)
        if rates[0] and rates[1] and min(rates[0], rates[1]) > 0:
            mistake = SECOND_MOMENTS[power, root] or adam_mistake(
                beta1, beta2, rates[1] / rates[0], counts_steps
            )
            if not beta2:
                return Rule("Adam", FORGETS, ADAM) if beta1 else Rule(SIGNS)
            name = "Adam" if beta1 else "Adagrad" if beta2 == 1 else "RMSprop"
            return Rule(name, mistake, ADAM if beta1 else RMSPROP)
    return None


SECOND_MOMENTS = {  # by the power of the gradient in the average, and the root that is taken of that
    (2, 2): "",
    (2, 1): "the step is divided by the average of the squares, not by its square root",
    (1, 2): "the second average is of the gradient, not of its square",
}


def rate(descent: Array, average: Array, squares: Array, root: int) -> float | None:
    """Return the r of descent = r · average / ᴿ√squares, with any epsilon outside the root or inside it."""
    moved = (np.abs(average) > 1e-3 * np.abs(average).max()) & (squares > 0) & (descent != 0)
    divisor = average[moved] / descent[moved]
    squares = squares[moved]
    for power in {1, root}:
        weights = fitted([squares ** (power / root), np.ones_like(squares)], np.abs(divisor) ** power)
        if weights is not None and weights[0] * squares.max() ** (power / root) > abs(weights[1]):
            return float(np.sign(divisor[0]) * weights[0] ** (-1 / power))
    return None


def adam_mistake(beta1: float, beta2: float, change: float, counts_steps: bool) -> str:
    """Name a slip in Adam, or return "". `change` is the second step's rate over the first's."""
    if beta1 > beta2:
        return "beta1 and beta2 are swapped"
    slips = {
        "the averages are not corrected for starting at zero, or t does not count the steps": 1.0,
        "only the first average is corrected for starting at zero": 1 / (1 + beta1),
        "only the second average is corrected for starting at zero": (1 + beta2) ** 0.5,
        "the second average is corrected with beta1": (1 + beta1) ** -0.5,
    }
    found = [cause for cause, value in slips.items() if abs(change / value - 1) < 1e-3]
    return found[0] if beta1 and found and not (counts_steps and abs(change - 1) < 1e-3) else ""


def symmetry_findings(weights: dict[str, Array], stuck: Collection[str] = ()) -> list[Finding]:
    """Report a layer whose units can never differ: their weights start equal, and so do those that follow.

    It is the same if the weights start equal and are `stuck`, as zeros are under a ReLU.
    """
    for (name, incoming), (_, outgoing) in pairwise(weights.items()):
        if not np.ptp(incoming) and (name in stuck or not np.ptp(outgoing)) and outgoing.size > 1:
            difference = f"every element is {incoming.flat[0]:g}"
            formula = f"{name} = 0.1 * np.random.randn{incoming.shape}"
            return [Finding("initialisation", [ALIKE], difference, formula, variable=name)]
    return []
