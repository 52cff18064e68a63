"""Measure the slopes of the losses that a step might descend, and fit its gradients to them."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from keras_dnn.checker.design import LOSSES, squared_error
from keras_dnn.checker.search import LOOSE, ratio
from keras_dnn.checker.steps.step import CostCandidate, Outcome, TrainingStep
from scratch_ref.notation import Array

# The step is relative to the parameter. A larger one meets curvature and kinks, a smaller one rounding.
STEP_SIZE = 2e-7
TIGHT_SLOPES = 1e-4  # what finite differences can resolve. A fit that is worse may hide a small penalty.
BIAS_EDGES = (0, -1, (..., 0), (..., -1))  # where a matrix may hold its biases, which a penalty leaves out
SQUARED = "squared error"
BINARY = "binary cross-entropy"
CATEGORICAL = "cross-entropy"
# Not a loss. It is measured so that a number that merely follows the output is not taken for one.
OUTPUT = "output"
STANDARD: dict[str, Callable[[Array, Array], Array]] = {
    SQUARED: squared_error(0.5).terms,
    CATEGORICAL: LOSSES["multiclass"].terms,
    BINARY: LOSSES["binary"].terms,
    "absolute error": lambda A, Y: np.abs(A - Y),
    OUTPUT: lambda A, Y: A,
}


class StandardLoss(NamedTuple):
    """A standard loss of the output, summed over the examples."""

    name: str
    key: Hashable  # of the place where the output meets its target


Loss = StandardLoss | CostCandidate


class Fit(NamedTuple):
    """An array is `factor` times a loss's gradient, plus `decay` times the parameter or its sign."""

    factor: float
    decay: float = 0.0
    power: int = 2  # of the penalty that the decay belongs to


def loss_values(outcome: Outcome) -> dict[Loss, float]:
    """Evaluate every loss that suits the output, and add the code's own numbers."""
    values: dict[Loss, float] = {}
    for key, (output, target) in outcome.predictions.items():
        # Plain cross-entropy is for probabilities that add up to one, or for those of the true classes.
        is_distribution = np.isclose(output.sum(), target.sum()) or np.all(target == 1)
        for name, terms in STANDARD.items():
            if name != CATEGORICAL or is_distribution:
                values[StandardLoss(name, key)] = float(terms(output, target).sum())
    return values | dict(outcome.numbers.items())


class Slopes:
    """The directional derivatives of each candidate loss, by forward differences.

    At each of a step's points, every parameter is moved in one random direction.

    Attributes
    ----------
    of : dict
        `of[loss][name]` holds the loss's slope along the parameter's direction, one value for each point.
    theirs : dict
        The same slopes according to the code's gradients.
    """

    def __init__(self, step: TrainingStep) -> None:
        self.step = step
        self.outcomes = [step.run(point) for point in step.points]
        self.names = list(step.points[0])
        rng = np.random.default_rng(0)
        self.directions = [
            {name: rng.normal(size=P.shape) * (np.sqrt(np.mean(P**2)) + 0.01) for name, P in point.items()}
            for point in step.points
        ]
        self.theirs = {
            name: self.along(name, [outcome.gradients[name] for outcome in self.outcomes])
            for name in self.names
            if all(name in outcome.gradients for outcome in self.outcomes)
        }
        self.nudged = {
            name: [
                step.run(point | {name: point[name] + STEP_SIZE * direction[name]})
                for point, direction in zip(step.points, self.directions, strict=True)
            ]
            for name in self.names
        }
        before = list(map(loss_values, self.outcomes))
        after = {name: list(map(loss_values, outcomes)) for name, outcomes in self.nudged.items()}
        self.of: dict[Loss, dict[str, Array]] = {}
        for loss in before[0]:
            base = np.array([values.get(loss, np.nan) for values in before])
            self.of[loss] = {}
            for name in self.names:
                rises = np.array([values.get(loss, np.nan) for values in after[name]]) - base
                self.of[loss][name] = np.where(np.abs(rises) < 1e-14 * np.abs(base), 0, rises) / STEP_SIZE

    def along(self, name: str, arrays: list[Array]) -> Array:
        """Project each point's array onto the parameter's direction. A wrong size gives NaN."""
        directions = [direction[name] for direction in self.directions]
        pairs = zip(directions, arrays, strict=True)
        return np.array([d.ravel() @ array.ravel() if array.size == d.size else np.nan for d, array in pairs])

    def fit(self, name: str, measured: Array, loss: Loss, tolerance: float = LOOSE) -> Fit | None:
        """Explain measured slopes as a multiple of the loss's, if need be with an L2 or L1 penalty."""
        slopes = self.of[loss][name]
        if not (np.isfinite([slopes, measured]).all() and slopes.any()):
            return None
        if factor := ratio(measured, slopes, TIGHT_SLOPES):
            return Fit(factor)
        values = [point[name] for point in self.step.points]
        penalties = [(2, values), (1, list(map(np.sign, values)))]
        for edge in BIAS_EDGES if values[0].ndim == 2 else []:
            is_weight = np.ones(values[0].shape)
            is_weight[edge] = 0
            penalties.append((2, [value * is_weight for value in values]))
        for power, penalty in penalties:
            columns = np.stack([slopes, self.along(name, penalty)], axis=1)
            factor, decay = np.linalg.lstsq(columns, measured)[0]
            residual = np.linalg.norm(columns @ (factor, decay) - measured)
            if residual < min(
                TIGHT_SLOPES * np.linalg.norm(factor * slopes),
                0.01 * abs(decay) * np.linalg.norm(columns[:, 1]),
            ):
                return Fit(float(factor), float(decay), power)
        factor = ratio(measured, slopes, tolerance)
        return Fit(factor) if factor else None

    def gradient_fits(self, loss: Loss) -> dict[str, Fit]:
        """Fit each of the code's gradients to a loss, and return those that fit."""
        fits = {name: self.fit(name, measured, loss) for name, measured in self.theirs.items()}
        return {name: fit for name, fit in fits.items() if fit}

    def loss_fits(self, number: CostCandidate, loss: Loss) -> dict[str, Fit]:
        """Fit one of the code's numbers to a loss. Return nothing unless it is one multiple of that loss."""
        names = [name for name in self.names if self.of[loss][name].any()]
        fits = {name: fit for name in names if (fit := self.fit(name, self.of[number][name], loss, 0.01))}
        return fits if len(fits) == len(names) and have_same_factor(fits, 0.02) else {}


def have_same_factor(fits: dict[str, Fit], tolerance: float = 2 * LOOSE) -> bool:
    """Tell whether all fits have the same factor."""
    factors = [fit.factor for fit in fits.values()]
    return all(abs(factor / factors[0] - 1) <= tolerance for factor in factors)
