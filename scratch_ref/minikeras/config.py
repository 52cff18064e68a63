"""All the global state that there is: the default dtype, the random numbers, and the names given out."""

import re
from collections import Counter
from typing import Any

import numpy as np

from scratch_ref.checks import one_of

random = np.random.default_rng()
_floatx = "float32"
_names: Counter[str] = Counter()


def floatx() -> str:
    """Return the default dtype."""
    return _floatx


def set_floatx(value: str) -> None:
    """Set the default dtype to "float32" or "float64"."""
    global _floatx
    _floatx = float_dtype(value)


def float_dtype(dtype: str | None) -> str:
    """Return the dtype after checking it, or the default for None."""
    return one_of("dtype", dtype or _floatx, ("float32", "float64"))


def rounded(constant: Any) -> Any:
    """Round a constant to float32, as Keras does even in a float64 model. An array is left exact."""
    return constant if isinstance(constant, np.ndarray) else np.float32(constant).tolist()


def generator(seed: int | None) -> np.random.Generator:
    """Return a generator with this seed, or the shared one for None."""
    return random if seed is None else np.random.default_rng(seed)


def snake_case(name: str) -> str:
    """Turn LeakyReLU into leaky_re_lu, as Keras does for its default names."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def fresh_name(kind: str) -> str:
    """Return the next default name for a kind of layer: dense, dense_1, dense_2, …"""
    _names[kind] += 1
    return f"{snake_case(kind)}_{_names[kind] - 1}".removesuffix("_0")


def clear_session() -> None:
    """Start the default names afresh."""
    _names.clear()
