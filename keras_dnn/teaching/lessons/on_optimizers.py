"""The optimizers' paths down a narrow valley, and where Keras' formulas differ from published ones."""

from math import sqrt

import numpy as np

from keras_dnn.tables.names import listed
from keras_dnn.teaching.lessons.lab import STARTS, Lab, column
from keras_dnn.teaching.lessons.results import Curves, Lesson, Paths, Table
from scratch_ref import Settings
from scratch_ref.notation import Array
from scratch_ref.optimizers import OPTIMIZERS
from scratch_ref.training.settings import EPSILON

NAMES = ("sgd", "momentum", "nesterov", "rmsprop", "adam")
RATES = (0.003, 0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2)
CURVATURE = np.array([[0.25], [25]])  # along the valley, and across it
STRAIGHT = np.eye(2)
TURNED = np.array([[1, -1], [1, 1]]) / sqrt(2)  # a rotation by 45°
PROBES = ((1, 1), (1e-6, 1), (1e-6, 20))  # the gradients and steps at which Keras meets the textbook
MAX_WEIGHT = 1e6  # a diverging path is clipped here, so that its cost stays finite


def valley(w: Array) -> Array:
    """Return the quadratic cost at the points w, whose first axis holds the two weights."""
    return np.tensordot(CURVATURE[:, 0], w**2, 1) / 2


def walk(name: str, rate: float, starts: Array, steps: int, turn: Array = STRAIGHT) -> Array:
    """Run an optimizer down the valley, and return its points: (2, steps + 1, starts).

    The points are in the valley's own axes. `turn` rotates the axes that the optimizer sees.
    """
    w = turn @ starts
    path = [starts]
    optimizer = OPTIMIZERS[name](Settings(optimizer=name), w)
    for _ in range(steps):
        optimizer.step(turn @ (CURVATURE * path[-1]), rate)
        path.append((turn.T @ w).clip(-MAX_WEIGHT, MAX_WEIGHT))
    return np.stack(path, axis=1)


def final_cost(path: Array) -> float:
    """Return the highest cost of the last ten steps, as a median over the starts.

    The last step alone would flatter an optimizer that oscillates through the minimum.
    """
    return float(np.median(valley(path[:, 1:][:, -10:]).max(axis=0)))


def published_step(settings: Settings, g: float, t: int) -> float:
    """Return the textbook's step t at a constant gradient g. A moving average of x is then (1 − βᵗ)·x."""
    directions = {
        "momentum": (1 - settings.momentum**t) * g,
        "rmsprop": g / (sqrt((1 - settings.rho**t) * g**2) + EPSILON),
        "adam": g / (sqrt(g**2) + EPSILON),  # the bias corrections remove both factors
    }
    return settings.learning_rate * directions[settings.optimizer]


def keras_over_textbook(name: str, g: float, t: int) -> float:
    """Divide Keras' step t by the textbook's, at a constant gradient g."""
    from keras_dnn.teaching.keras_internals import last_step

    settings = Settings(optimizer=name)
    return last_step(settings, g, t) / published_step(settings, g, t)


def against_sgd(costs: dict[str, float]) -> str:
    """Say which optimizers ended over ten times lower or higher than SGD."""
    groups = {
        "over ten times lower than SGD": [name for name in costs if 10 * costs[name] < costs["sgd"]],
        "over ten times higher": [name for name in costs if costs[name] > 10 * costs["sgd"]],
    }
    found = [f"{listed(names)} ended {how}" for how, names in groups.items() if names]
    return "; ".join(found) or "all ended within a factor of ten of SGD"


def valley_findings(rows: Table) -> list[str]:
    """Compare each optimizer's final cost with SGD's, in the straight valley and in the turned one."""
    straight = column(rows, "final_cost")
    turned = column(rows, "turned_by_45°")
    findings = [
        "SGD's rate is capped by the steep direction, which leaves it slow along the valley. "
        "Momentum gathers speed. RMSprop and Adam scale each weight's step by its own gradients.",
        f"Here {against_sgd(straight)}. With the valley turned by 45°, {against_sgd(turned)}.",
    ]
    if hurt := [name for name in NAMES if turned[name] > 10 * straight[name]]:
        findings[-1] += f" Turning it hurt {listed(hurt)}: scaling each weight suits a valley along an axis."
    return findings


def formula_findings(ratios: Table) -> list[str]:
    """Explain why Keras' first step differs from the textbook's."""
    momentum, rmsprop, adam = column(ratios, "g=1e-06, step 1").values()
    return [
        "Keras' momentum sums gradients, as the CS231n notes do. Andrew Ng's course averages them, so Keras' "
        f"steps are {momentum:.0f} times as long as his.",
        "Keras puts RMSprop's ε inside the root, as Dive into Deep Learning does and CS231n does not. It "
        "adds Adam's ε before the bias correction, where both add it after. Only tiny gradients feel this: "
        f"at 1e-6, Keras' first steps are {rmsprop:.1%} and {adam:.0%} of those others.",
    ]


def run(lab: Lab, learning_rate: float | None = None, epochs: int = 100) -> Lesson:
    """Race the optimizers down the valley, and compare Keras' steps with the textbook's.

    An epoch is one step here.
    """
    starts = np.array([[-8], [1]]) + np.random.default_rng(lab.seed).uniform(-0.2, 0.2, (2, STARTS))
    rates = [learning_rate] if learning_rate else RATES
    rows: Table = {}
    paths = {}
    for name in NAMES:
        walks = {rate: walk(name, rate, starts, epochs) for rate in rates}
        _, best = min((final_cost(path), rate) for rate, path in walks.items())
        turned = min(final_cost(walk(name, rate, starts, epochs, TURNED)) for rate in rates)
        rows[name] = {"rate": best, "final_cost": final_cost(walks[best]), "turned_by_45°": turned}
        paths[name] = walks[best][:, :, 0]

    ratios = {}
    for name in ("momentum", "rmsprop", "adam"):
        ratios[name] = {f"g={g:g}, step {t}": keras_over_textbook(name, g, t) for g, t in PROBES}

    plane = np.array(np.meshgrid(np.linspace(-9, 3, 120), np.linspace(-1.6, 1.6, 120)))
    costs = {name: valley(path) for name, path in paths.items()}
    which_rate = f"rate {learning_rate:g}" if learning_rate else "its best rate"
    return Lesson(
        f"Each optimizer takes {epochs} steps down a valley that curves 100 times more sharply across than "
        f"along, from {STARTS} starts, at {which_rate}. Then Keras' own optimizers get a constant "
        "gradient g, and their step is divided by a published form's.",
        {"optimizer": rows, "Keras / textbook": ratios},
        valley_findings(rows) + formula_findings(ratios),
        [
            Paths("Paths down the valley", "w₁", "w₂", plane, valley(plane), paths),
            Curves("Cost", "step", "J", range(epochs + 1), costs, log=True),
        ],
    )
