"""The one example that `explain` follows, and the network that it goes through."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError
from keras_dnn.parity.networks import random_parameters, random_targets
from keras_dnn.teaching.datasets import MEASURES, diabetes, diabetes_table
from scratch_ref import Architecture, Examples, Settings, forward, initialize, train
from scratch_ref.notation import Array, Parameters

DEFAULT_NETWORK = Architecture((3, 5, 3, 1))
QUICK_TO_TRAIN = 20_000  # parameters; a larger network would take too long, so it gets random weights


class ReasonRow(NamedTuple):
    """A line in the sum that leads from the starting value to the model's answer."""

    label: str
    value: str
    number: float
    is_effect: bool = True  # or else one end of the sum


@dataclass(frozen=True)
class Example:
    """One example, the network that it goes through, and what is needed to describe both."""

    arch: Architecture
    parameters: Parameters = field(repr=False)
    X: Array  # (n0, 1)
    Y: Array | None  # (nL, 1), if the true answer is known
    inputs: Sequence[str]  # a name for each row of X
    classes: Sequence[str]  # none for regression
    origin: str  # where the example and the weights come from
    cells: dict[str, str] = field(default_factory=dict)  # the table's row, before it was encoded
    threshold: float = 0.5
    whole_model: Array | None = None  # ŷ of the average, where this network is one member of several
    own_output: Array | None = None  # of the Keras model that this network was read from
    reasons: dict[str, float] = field(default_factory=dict)  # each column's attribution to the answer
    reason_rows: Sequence[ReasonRow] = ()  # the same, between the starting value and the answer
    directions: tuple[str, str] = ("lower", "higher")  # where a negative and a positive effect push
    reasons_meaning: str = ""
    replaced: dict[str, str] = field(default_factory=dict)  # how missing or unseen values were filled in
    columns: Sequence[str] = ()  # the table's column behind each input, if the inputs were encoded
    decision: str | None = None  # the whole model's class, by its own rule
    target: str = ""  # the name of what is predicted
    truth: Array | None = None  # the true answer, where Y is in another unit

    @property
    def leading_inputs(self) -> list[int]:
        """The leading input of each column in `reasons`."""
        columns = np.array(self.columns, object)
        inputs = (np.flatnonzero(columns == name) for name in self.reasons if name in self.columns)
        return list(map(self.leading_input, inputs))

    def leading_input(self, inputs: Array) -> int:
        """Choose the input that stands for a column: its unbinned value unless 0, or else the largest."""
        x = self.X[:, 0]
        return int(max(inputs, key=lambda j: (self.inputs[j] == self.columns[j] and x[j] != 0, abs(x[j]))))

    def unit_name(self, l: int, i: int) -> str:
        """Name unit i, counted from 0, of layer l. Inputs and classes have names of their own."""
        if l == self.arch.L and self.arch.task == "multiclass":
            return f"class {self.classes[i]}"
        return f"unit {i + 1}" if l else self.inputs[i]


def example_for(arch: Architecture, row: int | None, seed: int) -> Example:
    """Choose an example: a row of the diabetes table if the network suits it, or else random numbers."""
    if arch.task == "binary" and arch.layer_sizes[0] <= len(MEASURES) and arch.size <= QUICK_TO_TRAIN:
        return diabetes_example(arch, row, seed)
    if row:
        raise InputError(
            f"This network gets a random example, which has no row. The diabetes table suits only binary "
            f"networks of up to {len(MEASURES)} inputs and {QUICK_TO_TRAIN:,} parameters."
        )
    random = np.random.default_rng(seed)
    n0 = arch.layer_sizes[0]
    return Example(
        arch,
        random_parameters(arch, random),
        X=random.normal(size=(n0, 1)),
        Y=random_targets(arch, 1, random),
        inputs=numbered_inputs(n0),
        classes=numbered_classes(arch),
        origin="The example, its answer and the weights are random.",
    )


def numbered_inputs(count: int) -> list[str]:
    """Name the inputs x1, x2 and so on."""
    return [f"x{i}" for i in range(1, count + 1)]


def numbered_classes(arch: Architecture) -> list[str]:
    """Name the classes "0", "1" and so on. One output unit means two classes, and regression has none."""
    return [] if arch.task == "regression" else [str(k) for k in range(max(arch.layer_sizes[-1], 2))]


def diabetes_example(arch: Architecture, row: int | None, seed: int) -> Example:
    """Train the network briefly on the diabetes table, and take one row as the example."""
    names = MEASURES[: arch.layer_sizes[0]]
    examples = diabetes(len(names))
    check_row(row or 1, examples.m)
    settings = Settings(learning_rate=0.01, epochs=5, batch_size=64)
    parameters, _ = train(arch, initialize(arch, seed), examples, settings, seed=seed)
    row = row or instructive_row(arch, parameters, examples)
    X, Y, _ = examples.part(row - 1, 1)
    origin = (
        f"Row {row} of the diabetes table, with each column in standard deviations from its mean. "
        f"The network has trained on the table for {settings.epochs} epochs."
    )
    cells = as_text(diabetes_table().loc[row - 1, [*names, "Outcome"]])
    return Example(arch, parameters, X, Y, names, ["no diabetes", "diabetes"], origin, cells)


def instructive_row(arch: Architecture, parameters: Parameters, examples: Examples) -> int:
    """Choose a complete row, counted from 1, that shows the network at work.

    It has units on both sides of 0 in each hidden layer, so that a ReLU's effect shows. Among such rows, the
    one with an error nearest 0.6 wins, so that the gradients are large.
    """
    cache = forward(arch, parameters, examples.X)
    error = np.abs(cache[f"A{arch.L}"] - examples.Y)[0]
    score = -np.abs(error - 0.6)
    for l in range(1, arch.L):
        active = cache[f"Z{l}"] > 0
        score += np.minimum(active.sum(axis=0), (~active).sum(axis=0)).clip(max=2)
    has_missing = (examples.X == 0).any(axis=0)
    score[has_missing] = -np.inf
    return int(score.argmax()) + 1


def check_row(row: int, rows: int) -> None:
    """Refuse a row number, counted from 1, that lies beyond the table."""
    if row > rows:
        raise InputError(f"The table has {rows:,} data rows, counted from 1; got row {row:,}.")


def as_text(row: pd.Series) -> dict[str, str]:
    """Format each cell of a row, by its column's name."""

    def cell_text(cell: object) -> str:
        if pd.isna(cell):
            return "missing"
        return f"{cell:.12g}" if isinstance(cell, float) else str(cell)

    return {str(name): cell_text(cell) for name, cell in row.items()}
