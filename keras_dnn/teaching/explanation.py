"""Follow one example through both networks: forward, backward, and one update."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import scratch_ref
from keras_dnn.display import NotebookDisplay
from keras_dnn.errors import InputError, Option
from keras_dnn.interop.file_checks import is_foreign
from keras_dnn.parity.comparison import Comparison, compare
from keras_dnn.tabular.prediction import as_model
from keras_dnn.teaching.captions import activation_name
from keras_dnn.teaching.datasets import mean_cost
from keras_dnn.teaching.examples import DEFAULT_NETWORK, Example, example_for
from keras_dnn.teaching.keras_example import keras_example
from keras_dnn.teaching.quoting import watching
from keras_dnn.teaching.steps import (
    ExplainStep,
    decision_step,
    input_step,
    model_answer,
    tensor_step,
    truth,
    update_step,
)
from keras_dnn.teaching.table_example import table_example
from scratch_ref import Architecture, Examples, Settings
from scratch_ref.checks import whole_number
from scratch_ref.notation import Array, Parameters, Trace, split
from scratch_ref.optimizers import SGD

LAYER_HEADERS = ("Layer", "n[l]", "Activation", "Shapes", "Parameters")


@dataclass(frozen=True)
class Explanation(NotebookDisplay):
    example: Example
    steps: list[ExplainStep] = field(repr=False)
    numpy: Trace = field(repr=False)
    keras: Trace = field(repr=False)
    comparison: Comparison = field(repr=False)

    @property
    def title(self) -> str:
        return f"One example through a {'-'.join(map(str, self.example.arch.layer_sizes))} network"

    @property
    def answer(self) -> str:
        """What the model says of this example, and what is true."""
        said = model_answer(self.example, self.numpy[f"A{self.example.arch.L}"])
        return f"The model answers {said}. {truth(self.example)}".rstrip()

    @property
    def notes(self) -> list[str]:
        arch, notes = self.example.arch, [self.example.origin]
        if arch.dropout:
            notes.append("Dropout is off, as it is in prediction.")
        if self.example.Y is None:
            notes.append(
                "This row has no answer that the model knows, so there is no cost and no way back. "
                "Give its true answer as the target to see them."
            )
        return notes

    @property
    def layers(self) -> list[tuple[str, ...]]:
        """A row under LAYER_HEADERS for each layer."""
        arch = self.example.arch
        rows: list[tuple[str, ...]] = [
            ("0", str(arch.layer_sizes[0]), "input", f"X {self.example.X.shape}", "")
        ]
        for l in range(1, arch.L + 1):
            shapes = {name: arch.shapes[name] for name in arch.trainable if split(name)[1] == l}
            listed = "  ".join(f"{name} {shape}" for name, shape in shapes.items())
            count = sum(units * inputs for units, inputs in shapes.values())
            rows.append((str(l), str(arch.layer_sizes[l]), activation_name(arch, l), listed, f"{count:,}"))
        return rows


def explain(
    model: Any = DEFAULT_NETWORK,
    data: Any = None,
    target: Any = None,
    *,
    row: int | None = None,
    member: int = 1,
    seed: int = 0,
    **reading: Any,
) -> Explanation:
    """`model` is an Architecture, a model that we trained, or your own Keras model; live, or its file.

    `data` is a DataFrame, an array or a file, which is read with the `reading` options of `read_table`.
    `target` names its column of true answers, or holds them. Rows and members count from 1.
    """
    row = None if row is None else whole_number("row", row)
    member, seed = whole_number("member", member), whole_number("seed", seed, least=0)
    if isinstance(model, Architecture):
        if data is not None or member != 1 or target is not None or reading:
            raise InputError("A table, a member and a target go with a trained model; give the model too.")
        return follow(example_for(model, row, seed))
    if is_foreign(Path(model)) if isinstance(model, str | PathLike) else hasattr(model, "layers"):
        if member != 1:
            raise InputError("This model is one network, so it takes no ", Option("member"), ".")
        return follow(keras_example(model, data, target, row, seed, reading))
    if data is None:
        raise InputError("Give the table to take the row from, after the model.")
    return follow(table_example(as_model(model), data, row or 1, member, target, reading))


def follow(example: Example) -> Explanation:
    from keras_dnn.network import tracing  # only now, so that bad input does not wait for TensorFlow
    from keras_dnn.teaching.keras_internals import run_graph

    arch, parameters, X = example.arch, example.parameters, example.X
    Y = scratch_ref.predict(arch, parameters, X) if example.Y is None else example.Y
    with watching() as visits:
        ours = scratch_ref.trace(arch, parameters, X, Y)
    theirs = tracing.trace(arch, parameters, X, Y)
    sgd = safe_settings(arch, parameters, ours, X, Y)
    inside = run_graph(arch, parameters, X, Y, sgd)

    names = list(ours)
    forward, backward = names[: names.index("J")], names[names.index("J") :]
    steps = [
        input_step(example),
        *(tensor_step(example, name, ours, theirs, visits, inside) for name in forward),
        decision_step(example, ours, theirs),
    ]
    if example.Y is None:  # the prediction only stood in for the answer
        ours, theirs = ({name: trace[name] for name in forward} for trace in (ours, theirs))
        return Explanation(example, steps, ours, theirs, compare(ours, theirs))

    updated = descend(arch, parameters, ours, sgd)
    ours |= {f"new {name}": updated[name] for name in arch.trainable}
    theirs |= {f"new {name}": inside.updated[name] for name in arch.trainable}
    steps += [tensor_step(example, name, ours, theirs, visits, inside) for name in backward]
    steps.append(update_step(example, updated, ours, sgd, inside))
    return Explanation(example, steps, ours, theirs, compare(ours, theirs))


def descend(arch: Architecture, parameters: Parameters, trace: Trace, sgd: Settings) -> Parameters:
    updated = {name: values.copy() for name, values in parameters.items()}
    for name in arch.trainable:
        SGD(sgd, updated[name]).step(trace[f"d{name}"], sgd.learning_rate)
    return updated


@np.errstate(over="ignore", invalid="ignore")
def safe_settings(arch: Architecture, parameters: Parameters, trace: Trace, X: Array, Y: Array) -> Settings:
    """The first of the rates 0.1, 0.01, … that does not overshoot. A target in dollars needs a tiny one."""
    for power in range(1, 31):
        sgd = Settings(optimizer="sgd", learning_rate=10.0**-power)
        if mean_cost(arch, descend(arch, parameters, trace, sgd), Examples(X, Y)) <= trace["J"]:
            break
    return sgd
