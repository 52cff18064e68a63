"""Check what a caller hands to either network, because NumPy would broadcast many a mistake away."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scratch_ref.architecture import Architecture
from scratch_ref.checks import whole_number
from scratch_ref.dropout import dropout_masks
from scratch_ref.errors import InputError
from scratch_ref.notation import Array, Masks, Parameters
from scratch_ref.training.batches import Examples, ExampleSource


def checked(name: str, values: ArrayLike, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """Convert values to an array, and check that it has this shape and is finite."""
    array = np.asarray(values, dtype)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, with a row per unit; got {array.shape}")
    if not np.isfinite([array.min(), array.max()]).all():  # these two show any NaN, with no copy
        raise InputError(f"{name} must be finite; got NaN or infinity")
    return array


def checked_parameters(arch: Architecture, parameters: Mapping[str, ArrayLike]) -> Parameters:
    """Check the names and shapes. Cast all to float32 if W1 is float32, and otherwise to float64."""
    if set(parameters) != set(arch.shapes):
        raise InputError(f"the parameters must be {', '.join(arch.shapes)}; got {', '.join(parameters)}")
    dtype = np.dtype(np.float32 if np.asarray(parameters["W1"]).dtype == np.float32 else np.float64)
    return {name: checked(name, parameters[name], shape, dtype) for name, shape in arch.shapes.items()}


def checked_X(arch: Architecture, X: ArrayLike, dtype: np.dtype) -> Array:
    """Check that X has a row per input and at least one column."""
    shape = np.shape(X)
    n0 = arch.layer_sizes[0]
    if len(shape) != 2 or shape[0] != n0 or shape[1] == 0:
        raise InputError(f"X must have shape ({n0}, m), with a column per example; got {shape}")
    return checked("X", X, shape, dtype)


def checked_examples(arch: Architecture, examples: Examples, dtype: np.dtype) -> Examples:
    """Check the shapes, and that the targets suit the network's task and loss."""
    X = checked_X(arch, examples.X, dtype)
    m = X.shape[1]
    Y = checked("Y", examples.Y, (arch.layer_sizes[-1], m), dtype)
    if arch.task != "regression" and (Y.min() < 0 or Y.max() > 1):
        raise InputError(f"for a {arch.task} task, Y must lie in [0, 1]; got {Y.min():g} to {Y.max():g}")
    if arch.loss == "poisson" and Y.min() < 0:
        raise InputError(f"for the poisson loss, Y must be 0 or more; got {Y.min():g}")
    if arch.task == "multiclass" and not np.allclose(Y.sum(axis=0), 1):
        raise InputError("for a multiclass task, Y must be one-hot; got a column that does not sum to 1")
    if examples.weight is None:
        return Examples(X, Y)
    return Examples(X, Y, checked("sample_weight", np.ravel(examples.weight), (m,), dtype))


class CheckedSource(NamedTuple):
    """Wraps an ExampleSource, and checks its examples as they are made."""

    arch: Architecture
    source: ExampleSource
    dtype: np.dtype

    @property
    def m(self) -> int:
        return whole_number("the number of examples", self.source.m)

    def take(self, columns: Array) -> Examples:
        examples = checked_examples(self.arch, self.source.take(columns), self.dtype)
        if examples.m != len(columns):
            raise InputError(f"take must return the {len(columns)} examples asked for; got {examples.m}")
        return examples


def checked_source(arch: Architecture, examples: ExampleSource, dtype: np.dtype) -> ExampleSource:
    """Check examples in memory now, and those that are made on request as they come."""
    if isinstance(examples, Examples):
        return checked_examples(arch, examples, dtype)
    return CheckedSource(arch, examples, dtype)


def checked_masks(arch: Architecture, masks: Masks | None, X: Array, training: bool) -> Masks:
    """Check the given masks. Training without any gets those of seed 0, so two traces still compare."""
    drawn = dropout_masks(arch, X.shape[1], dtype=X.dtype) if masks or training else {}
    if not masks:
        return drawn
    if set(masks) != set(drawn):
        raise InputError(f"this network takes the masks {list(drawn)}; got {list(masks)}")
    return {name: checked(name, masks[name], mask.shape, X.dtype) for name, mask in drawn.items()}
