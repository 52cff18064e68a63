"""An initializer is a function from a shape to starting values."""

from collections.abc import Callable
from functools import partial
from math import prod, sqrt
from typing import Any

import numpy as np

from scratch_ref.checks import one_of
from scratch_ref.notation import Array

from .config import generator, snake_case

Initializer = Callable[[tuple[int, ...]], Array]

TRUNCATED_DEVIATION = 0.87962566  # of a standard normal distribution that is cut off at ±2


def Constant(value: Any = 0.0) -> Initializer:
    """Return an initializer that fills a weight with `value`."""
    return lambda shape: np.full(shape, value)


def RandomUniform(minval: float = -0.05, maxval: float = 0.05, seed: int | None = None) -> Initializer:
    """Return an initializer that draws uniformly between `minval` and `maxval`."""
    return lambda shape: generator(seed).uniform(minval, maxval, shape)


def RandomNormal(mean: float = 0.0, stddev: float = 0.05, seed: int | None = None) -> Initializer:
    """Return an initializer that draws from a normal distribution."""
    return lambda shape: generator(seed).normal(mean, stddev, shape)


def variance_scaling(scale: float, mode: str, distribution: str, seed: int | None = None) -> Initializer:
    """Return an initializer with the variance scale / fan: fan-in, or the mean of fan-in and fan-out."""

    def draw(shape: tuple[int, ...]) -> Array:
        fans = [prod(shape[:-2]) * size for size in shape[-2:]] or [1]  # for a Dense kernel, just its shape
        fan = fans[0] if mode == "fan_in" else (fans[0] + fans[-1]) / 2
        deviation = sqrt(scale / fan)
        random = generator(seed)
        if distribution == "uniform":
            return random.uniform(-1, 1, shape) * sqrt(3) * deviation
        size = prod(shape)
        draws = random.normal(size=2 * size + 50)  # with plenty to spare, since the tails are dropped
        truncated = draws[abs(draws) < 2][:size].reshape(shape)
        return truncated * deviation / TRUNCATED_DEVIATION

    return draw


Zeros = partial(Constant, 0.0)
Ones = partial(Constant, 1.0)
GlorotNormal = partial(variance_scaling, 1, "fan_avg", "normal")
GlorotUniform = partial(variance_scaling, 1, "fan_avg", "uniform")
HeNormal = partial(variance_scaling, 2, "fan_in", "normal")
HeUniform = partial(variance_scaling, 2, "fan_in", "uniform")
LecunNormal = partial(variance_scaling, 1, "fan_in", "normal")
LecunUniform = partial(variance_scaling, 1, "fan_in", "uniform")

NAMED: dict[str, Callable[[], Initializer]] = {
    "zeros": Zeros,
    "ones": Ones,
    "uniform": RandomUniform,
    "normal": RandomNormal,
    "glorot_normal": GlorotNormal,
    "he_normal": HeNormal,
    "lecun_normal": LecunNormal,
    "glorot_uniform": GlorotUniform,
    "he_uniform": HeUniform,
    "lecun_uniform": LecunUniform,
}
globals().update(NAMED)  # Keras has these spellings too, as in `initializers.he_normal()`


def get(identifier: Any) -> Any:
    """Return the initializer for a name or a function."""
    if callable(identifier):
        return identifier
    name = snake_case(str(identifier)).removeprefix("random_")
    return NAMED[one_of("initializer", name, NAMED)]()
