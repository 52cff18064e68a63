"""A model, its data and its training as plain values, so that a fix is a function from setup to setup."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from keras_dnn.errors import InputError

if TYPE_CHECKING:
    from keras_dnn.interop.cloning import CompiledLoss, LayerPlan, ModelCloner

Values = NDArray[Any]
FEWEST_TO_HOLD_OUT = 40
PASSIVE = ("Flatten", "Reshape", "Permute", "Identity", "Dropout")  # in prediction, they change no value


@dataclass(frozen=True, eq=False)
class Head:
    """One output of the model, with its targets and its loss."""

    number: int
    y: Values
    loss: "CompiledLoss"
    weight: float
    shape: tuple[int, ...]  # of one row's output
    last: int | None  # the layer that has the output's activation
    dense: int | None  # the layer that sets the output's width
    mean: Any = 0.0  # what was taken from the targets,
    scale: Any = 1.0  # and what they were then divided by


@dataclass(frozen=True, eq=False)
class Setup:
    X: tuple[Values, ...]
    heads: tuple[Head, ...]
    layers: tuple["LayerPlan", ...]
    weights: Mapping[int, list[Values]]  # to start from; the layers left out start anew
    rate: float
    train: Values  # the numbers of the rows
    held: Values
    steps: int
    early_stopping: bool = True

    def with_head(self, head: Head, **changes: Any) -> "Setup":
        return replace(
            self, heads=tuple(replace(h, **changes) if h.number == head.number else h for h in self.heads)
        )

    def with_layers(self, indices: Iterable[int | None], **changes: Any) -> "Setup":
        chosen = set(indices)
        layers = tuple(replace(l, **changes) if l.index in chosen else l for l in self.layers)
        kept = {i: w for i, w in self.weights.items() if i not in chosen or "initializer" not in changes}
        return replace(self, layers=layers, weights=kept)

    def activation(self, head: Head) -> str | None:
        """None if the output comes from code that we cannot read."""
        return None if head.last is None else self.layers[head.last].activation

    @property
    def rows(self) -> Values:
        """All that are in use, in their first order."""
        return np.flatnonzero(np.bincount(np.concatenate([self.train, self.held])))

    @property
    def holds_out(self) -> bool:
        return len(self.rows) > len(self.train)

    @property
    def sample(self) -> Values:
        """The rows on which layers are measured: as many as may go through the model at once."""
        return self.train[: 128 if sum(X[0].size for X in self.X) < 5000 else 16]

    @property
    def hidden(self) -> list["LayerPlan"]:
        outputs = {index for head in self.heads for index in (head.last, head.dense)}
        return [layer for layer in self.layers if layer.index not in outputs]


Change = Callable[[Setup], Setup]


class Fix(NamedTuple):
    line: str
    change: Change


class Suspicion(NamedTuple):
    seen: str
    fixes: Sequence[Fix]  # the mildest first
    certain: bool = False  # a mistake, whether or not a short training shows it
    slow: bool = False  # sound models have this too, and only need more steps
    control: Change | None = None  # how to bring the fault about, if our usual training avoids it


def arrays_of(cloner: "ModelCloner", X: Any, y: Any) -> tuple[list[Values], list[Values]]:
    """One array for each input and one for each output, with as many rows each."""
    given = cloner.per_input(X)
    inputs = [input_array(x, t) for x, t in zip(given, cloner.inputs or [None], strict=True)]
    targets = [numbers(values, "y", "float32") for values in cloner.per_output(y, "y")]
    counts = [len(values) for values in (*inputs, *targets)]
    if len(set(counts)) > 1:
        raise InputError(f"X and y must have the same number of rows; got {', '.join(map(str, counts))}.")
    if counts[0] < 2:
        raise InputError(f"A diagnosis needs at least 2 rows; got {counts[0]}.")
    return inputs, targets


def input_array(given: Any, tensor: Any) -> Values:
    dtype = "float32" if tensor is None else tensor.dtype
    X = np.asarray(given, object) if dtype == "string" else numbers(given, "X", np.result_type(dtype, "f4"))
    if tensor is None:
        return X[:, None] if X.ndim == 1 else X
    wanted = tuple(tensor.shape[1:])
    if X.ndim == len(wanted) and wanted[-1] == 1:  # Keras adds and drops a last axis of one
        X = X[..., None]
    elif X.ndim == len(wanted) + 2 and X.shape[-1] == 1:
        X = X[..., 0]
    if X.ndim != len(wanted) + 1 or any(n not in (None, m) for n, m in zip(wanted, X.shape[1:], strict=True)):
        raise InputError(f"The model takes rows of shape {wanted}, but those of X have shape {X.shape[1:]}.")
    return X


def numbers(given: Any, name: str, dtype: Any) -> Values:
    try:
        if isinstance(given, pd.DataFrame | pd.Series):
            given = pd.DataFrame(given).astype(dtype)  # as in Keras, a Series is a column; and NA is NaN
        values = np.asarray(given.toarray() if hasattr(given, "toarray") else given, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be an array, a list or a pandas object that holds numbers only: {error}"
        ) from error
    if values.ndim == 0 or (len(values) and not values.size):
        raise InputError(f"{name} must have a row of numbers for each example; got shape {values.shape}.")
    return values


def output_layers(layers: Sequence["LayerPlan"], index: int | None) -> tuple[int | None, int | None]:
    """Walk back from an output to the layer with its activation, and on to the Dense layer."""
    before = [] if index is None else [layer for layer in layers[index::-1] if layer.kind not in PASSIVE]
    if not before or before[0].activation is None:
        return None, None
    dense = next((layer for layer in before if layer.has_kernel), None)
    return before[0].index, dense.index if dense and dense.kind == "Dense" else None


def incomplete(arrays: Iterable[Values]) -> Values:
    """Which rows hold a NaN or an infinity."""
    found = [
        np.zeros(len(a), bool) if a.dtype == object else ~np.isfinite(a).reshape(len(a), -1).all(axis=1)
        for a in arrays
    ]
    return np.asarray(np.any(found, axis=0))


def deal_rows(X: Sequence[Values], y: Sequence[Values], most_held: int) -> tuple[Values, Values]:
    """The rows to train on, in the order of the first epoch, and the rows to score.

    A handful of rows, such as XOR's four, are all there is to learn, so they serve as both.
    """
    order = np.random.default_rng(0).permutation(len(y[0]))
    labelled = order[~incomplete(y)[order]]
    if len(labelled) < 2:
        raise InputError("y is NaN or infinite in nearly every row, so there is nothing to learn from.")
    if len(labelled) < FEWEST_TO_HOLD_OUT:
        return order, labelled
    held = labelled[-min(len(labelled) // 4, most_held) :]
    # A short training must meet a NaN as surely as a full epoch would.
    first = [row for arrays in (X, y) for row in np.flatnonzero(incomplete(arrays))[:1]]
    return np.concatenate([np.array(first, int), order[~np.isin(order, [*held, *first])]]), held
