"""Small helpers. A nest is one thing, or lists and dicts of things, as a model's inputs may be."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scratch_ref.checks import one_of
from scratch_ref.errors import InputError
from scratch_ref.notation import Array

from . import config

Shape = tuple[Any, ...]


def flatten(nest: Any) -> list[Any]:
    """List the leaves of a nest. As in Keras, a dict's come in the order of its sorted keys."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, list | tuple):
        return [leaf for part in nest for leaf in flatten(part)]
    return [nest]


def map_nest(function: Callable[[Any], Any], nest: Any) -> Any:
    """Apply the function to each leaf, in the order of `flatten`, and keep the nesting."""
    if isinstance(nest, dict):
        return nest | {key: map_nest(function, nest[key]) for key in sorted(nest)}
    if isinstance(nest, list | tuple):
        return type(nest)(map_nest(function, part) for part in nest)
    return function(nest)


def match_to_names(given: Any, names: Sequence[str]) -> list[Any]:
    """Return one item for each name: from a dict by name, from a list in order, or one item for all."""
    if isinstance(given, dict):
        for key in given:
            one_of("a key", key, names)
        return [given.get(name) for name in names]
    if not isinstance(given, list | tuple):
        return [given] * len(names)
    if len(given) != len(names):
        raise InputError(f"give one item for each of {', '.join(names)}; got {len(given)}")
    return list(given)


def sorted_by_key(items: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of the dict with its keys in alphabetical order."""
    return dict(sorted(items.items()))


def set_random_seed(seed: int) -> None:
    """Seed Python's, NumPy's and minikeras' random numbers."""
    random.seed(seed)
    np.random.seed(seed)
    config.random.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def to_categorical(x: Any, num_classes: int | None = None) -> Array:
    """One-hot encode integer labels."""
    labels = np.asarray(x, int)
    if labels.ndim > 1 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    return np.take(np.eye(num_classes or labels.max() + 1), labels, axis=0)
