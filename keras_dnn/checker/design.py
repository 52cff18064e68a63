"""The choices that a correct network is free to make, and the small networks on which code is tried."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from keras_dnn.errors import InputError
from scratch_ref import Architecture
from scratch_ref.activations import ACTIVATIONS, LEAKY_SLOPE, Activation, activation
from scratch_ref.checks import one_of
from scratch_ref.notation import Array, Parameters
from scratch_ref.outputs import softmax

OUTPUT_NAMES = {"binary": "sigmoid", "multiclass": "softmax", "regression": "linear"}
SLOPES = (LEAKY_SLOPE, 0.001, 0.005, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.5)
PENALTY = 0.7  # what a `lambd` argument is given
# Softmax has a Jacobian. Its diagonal is what gets mistaken for a derivative.
SOFTMAX = Activation(softmax, lambda Z: softmax(Z) * (1 - softmax(Z)))


class LossChoice(NamedTuple):
    """A loss, written in terms of AL as learners do. On unsaturated probes that equals the reference's."""

    name: str
    terms: Callable[[Array, Array], Array]  # AL, Y → what is summed
    gradient: Callable[[Array, Array], Array]  # AL, Y → dAL
    formula: str
    gradient_formula: str


def squared_error(factor: float) -> LossChoice:
    """Return `factor` times the squared error."""
    return LossChoice(
        "squared error",
        lambda A, Y: factor * (A - Y) ** 2,
        lambda A, Y: 2 * factor * (A - Y),
        f"{factor:g} * np.sum((AL - Y) ** 2) / m",
        "AL - Y" if factor == 0.5 else f"{2 * factor:g} * (AL - Y)",
    )


LOSSES = {
    "binary": LossChoice(
        "cross-entropy",
        lambda A, Y: -(Y * np.log(A) + (1 - Y) * np.log(1 - A)),
        lambda A, Y: -(Y / A - (1 - Y) / (1 - A)),
        "-np.sum(Y * np.log(AL) + (1 - Y) * np.log(1 - AL)) / m",
        "-(Y / AL - (1 - Y) / (1 - AL))",
    ),
    "multiclass": LossChoice(
        "cross-entropy",
        lambda A, Y: -Y * np.log(A),
        lambda A, Y: -Y / A,
        "-np.sum(Y * np.log(AL)) / m",
        "-Y / AL",
    ),
    "regression": squared_error(1),
}


@dataclass(frozen=True)
class Penalty:
    """An L1 or L2 penalty, which is `strength` · Σ|W|^power / m."""

    strength: float = 0.0
    power: int = 2
    on_biases: bool = False
    in_cost: bool = True  # False for weight decay that only the gradients show
    argument: str = ""  # the learner's name for the strength, if the check passed it as PENALTY

    def cost(self, parameters: dict[str, Array], m: int) -> float:
        if not (self.strength and self.in_cost):
            return 0.0
        penalised = [P for name, P in parameters.items() if self.on_biases or name.startswith("W")]
        return self.strength / m * float(sum(np.sum(np.abs(P) ** self.power) for P in penalised))

    def gradient(self, P: Array, m: int) -> Array | float:
        if not self.strength:
            return 0.0
        return np.asarray(self.strength / m * self.power * np.sign(P) * np.abs(P) ** (self.power - 1))


@dataclass(frozen=True)
class Design:
    """A dense network's activations, loss and penalty, at any depth."""

    hidden: tuple[str, ...] = ("relu",)  # one activation for all hidden layers, or one each
    task: str = "binary"
    slope: float = LEAKY_SLOPE
    own_loss: LossChoice | None = None
    penalty: Penalty = Penalty()
    output: str | None = None  # its activation, if that is not the task's own
    rows: bool = False  # how the code lays its arrays out, which only its formulas show
    kernels: bool = False

    @property
    def loss(self) -> LossChoice:
        return self.own_loss or LOSSES[self.task]

    def activation_name(self, l: int, L: int) -> str:
        return (self.output or OUTPUT_NAMES[self.task]) if l == L else self.hidden[(l - 1) % len(self.hidden)]

    def activation(self, l: int, L: int) -> Activation:
        name = self.activation_name(l, L)
        return activation(name, self.slope) if name in ACTIVATIONS else SOFTMAX

    def activations(self, L: int) -> str:
        """Name the activations of a network of L layers, such as "tanh, sigmoid"."""
        return ", ".join(self.activation_name(l, L) for l in range(1, L + 1))


MAX_PARAMETERS = 200_000


@dataclass(frozen=True)
class Options:
    """The parts of the design that the user fixes. The others are detected."""

    hidden: tuple[str, ...] = ()
    task: str | None = None
    sizes: tuple[int, ...] | None = None


def checked_options(
    activation: str | Sequence[str] | None, task: str | None, sizes: Sequence[int] | None
) -> Options:
    """Check the user's options, and raise InputError for a bad one."""
    names = [activation] if isinstance(activation, str) else activation or []
    hidden = tuple(one_of("activation", name, ACTIVATIONS) for name in names)
    if task is not None:
        one_of("task", task, OUTPUT_NAMES)
    if sizes is None:
        return Options(hidden, task)
    arch = Architecture(sizes, hidden if len(hidden) > 1 else "relu", task or "regression")
    if arch.size > MAX_PARAMETERS:
        raise InputError(f"check takes networks of up to {MAX_PARAMETERS:,} parameters; got {arch.size:,}")
    return Options(hidden, task, tuple(arch.layer_sizes))


CLASSES = 3
LARGEST_LOGIT = 1.5  # keeps AL between 0.18 and 0.82, where clipping and log(AL + 1e-8) change nothing
WIDTHS = (4, 6, 5, 8, 10, 12, 14, 15, 16, 17)  # unlike each other, CLASSES and m, so a shape names its layer


@dataclass(frozen=True, eq=False)
class Probe:
    """A network's parameters and one batch, with examples as columns."""

    sizes: tuple[int, ...]
    parameters: Parameters
    X: Array
    Y: Array

    @property
    def L(self) -> int:
        return len(self.sizes) - 1

    @property
    def m(self) -> int:
        return int(self.X.shape[1])

    @property
    def is_corner_case(self) -> bool:
        """Whether it lacks what sound code may assume: a hidden layer, several examples, several units."""
        return self.L == 1 or self.m == 1 or 1 in self.sizes[:-1]

    def __str__(self) -> str:
        return f"layers {'-'.join(map(str, self.sizes))} with m = {self.m}"


def sizes_at(depth: int, task: str) -> tuple[int, ...]:
    """Return the layer sizes of a probe with this many layers."""
    widths = [WIDTHS[l % len(WIDTHS)] for l in range(depth)]
    return (*widths, CLASSES if task == "multiclass" else 1)


def probes(design: Design, depth: int | None, sizes: tuple[int, ...] | None) -> list[Probe]:
    """Draw the networks on which code is tried.

    Some mistakes show only in a deep network, or only where a wrong shape happens to fit.
    """
    if sizes:
        return [draw(design, sizes, m) for m in (7, 11, 13)]
    n = sizes_at(1, design.task)[-1]
    if depth:
        shapes = [(sizes_at(depth, design.task), m) for m in (7, 11, 13)]
        return [draw(design, *shape) for shape in [*shapes, ((5,) * depth + (n,), 9)]]
    shapes = [(sizes_at(3, design.task), 7), ((6, 4, n), 11), (sizes_at(5, design.task), 13)]
    shapes += [((5, 5, 5, 5, n), 9), ((4, n), 6), ((2, 1, 4, n), 8), ((4, 6, 5, n), 1 if n == 1 else 70)]
    return [draw(design, *shape) for shape in shapes]


def draw(design: Design, sizes: tuple[int, ...], m: int) -> Probe:
    """Draw a probe in which no unit saturates, and each layer has units on both sides of ReLU's kink."""
    rng = np.random.default_rng([m, *sizes])
    L = len(sizes) - 1
    parameters = {}
    A = X = rng.normal(size=(sizes[0], m))
    for l, (inputs, units) in enumerate(pairwise(sizes), start=1):
        W = rng.normal(size=(units, inputs))
        W /= np.sqrt(np.mean((W @ A) ** 2))
        b = rng.uniform(0.2, 0.6, size=(units, 1)) * rng.choice([-1, 1], size=(units, 1))
        Z = W @ A + b
        scale = LARGEST_LOGIT / np.abs(Z).max() if l == L else np.sign(np.median(Z))
        parameters[f"W{l}"], parameters[f"b{l}"] = scale * W, scale * b
        A = design.activation(l, L).function(scale * Z)
    return Probe(sizes, parameters, X, labels(design.task, sizes[-1], m, rng))


def labels(task: str, units: int, m: int, rng: np.random.Generator) -> Array:
    """Draw targets that suit a task."""
    if task == "regression":
        return rng.normal(size=(units, m))
    if task == "multiclass":
        return np.eye(units).take(rng.permutation(m) % units, axis=1)
    return np.array([rng.permutation(m) % 3 == 0], dtype=float)
