"""The steps of an explanation. They read the two traces, and compute nothing of the network again."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from keras_dnn.teaching.captions import formula, quotes
from keras_dnn.teaching.datasets import mean_cost
from keras_dnn.teaching.examples import Example
from keras_dnn.teaching.quoting import Quote, Visits, definition
from scratch_ref import Examples, Settings
from scratch_ref.notation import Array, Parameters, Trace, split
from scratch_ref.optimizers import SGD

if TYPE_CHECKING:
    from keras_dnn.teaching.keras_internals import GraphStep

SHOWN_IN_FULL, SHOWN_OF_MANY = 12, 6


class TensorEntry(NamedTuple):
    label: str
    numpy: float
    keras: float


@dataclass(frozen=True)
class ExplainStep:
    name: str  # a tensor of the trace, or X, decision or update
    phase: str  # forward, cost, backward or update
    formula: str
    meaning: str
    shapes: dict[str, tuple[int, ...]]
    entries: list[TensorEntry]
    selection: str = ""  # which entries those are, if not all
    source: list[Quote] = field(default_factory=list)
    keras: str = ""
    ops: Counter[str] = field(default_factory=Counter)


def largest(values: Array, count: int) -> list[int]:
    """The flat positions of the largest magnitudes, in their original order."""
    return sorted(np.argsort(-np.abs(values), axis=None, kind="stable")[:count].tolist())


def place(example: Example, name: str, position: int) -> str:
    """Whose value this is, in the tensor or parameter of that name."""
    symbol, l = split(name)
    if symbol not in ("W", "dW"):
        return example.unit_name(l, position) if l else name
    unit, source = divmod(position, example.arch.layer_sizes[l - 1])
    return f"{example.unit_name(l, unit)} ← {example.unit_name(l - 1, source)}"


def summary(values: Array) -> tuple[list[int], str]:
    if values.size <= SHOWN_IN_FULL:
        return list(range(values.size)), ""
    return largest(values, SHOWN_OF_MANY), f"The {SHOWN_OF_MANY} largest of {values.size:,} values."


def input_step(example: Example) -> ExplainStep:
    X = example.X
    shown, selection = summary(X)
    if selection and example.leading_inputs:
        shown, selection = example.leading_inputs, f"One input for each main column, of {len(X):,} inputs."
    entries = [TensorEntry(example.inputs[i], X[i, 0], X[i, 0]) for i in shown]
    meaning = "The example is one column of X, so m = 1. Keras holds the same numbers as a row."
    if example.columns:
        meaning += (
            " A number goes in standardised, and may also be cut into ramps: "
            "an input named “Age from 30 to 40” "
            "rises over that range, and is flat outside it. A category has an input for each level."
        )
    return ExplainStep("X", "forward", "A0 = X", meaning, {"X": X.shape}, entries, selection)


def tensor_step(
    example: Example, name: str, ours: Trace, theirs: Trace, visits: Visits, inside: "GraphStep"
) -> ExplainStep:
    arch = example.arch
    text, meaning = formula(arch, name)
    known = {"X": (arch.layer_sizes[0], 1), "Y": (arch.layer_sizes[-1], 1), **arch.shapes}
    known |= {key: tensor.shape for key, tensor in ours.items()}
    a, b = ours[name], theirs[name]
    shown, selection = summary(a)
    return ExplainStep(
        name,
        "cost" if name == "J" else "backward" if name.startswith("d") else "forward",
        text,
        meaning,
        {word: known[word] for word in re.findall(r"[A-Za-z]+\d*", text) if known.get(word)},
        [TensorEntry(place(example, name, i), a.flat[i], b.flat[i]) for i in shown],
        selection,
        quotes(arch, name, visits),
        inside.code[name],
        inside.ops[name],
    )


def decision_step(example: Example, ours: Trace, theirs: Trace) -> ExplainStep:
    name, classes = f"A{example.arch.L}", example.classes
    a, b = ours[name], theirs[name]
    shown, selection = summary(a)
    match example.arch.task:
        case "binary":
            rule, labels = f"class = 1 if {name} ≥ {example.threshold:g}, else 0", [f"P({classes[1]})"]
        case "multiclass":
            rule, labels = f"class = argmax({name})", [f"P({label})" for label in classes]
        case _:
            rule, labels = f"ŷ = {name}", [f"output {k}" for k in range(1, len(a) + 1)]

    meaning = f"This network answers {answer(example, a)}."
    if example.whole_model is not None:
        meaning += f" The whole model answers {model_answer(example, a)}."
    if example.own_output is not None:
        meaning += f" Your model itself, in its own precision, puts out {numbers(example.own_output)}."
    meaning = " ".join(filter(None, [meaning, truth(example)]))
    entries = [TensorEntry(labels[i], a[i, 0], b[i, 0]) for i in shown]
    return ExplainStep("decision", "forward", rule, meaning, {name: a.shape}, entries, selection)


def truth(example: Example) -> str:
    if (Y := example.Y) is None:
        return ""
    if not example.classes:
        return f"The true answer is {numbers(Y)}."
    return f"The true answer is “{example.classes[int(Y.argmax() if len(Y) > 1 else Y.item())]}”."


def model_answer(example: Example, own: Array) -> str:
    """That of the whole model, if this network, with its `own` output, is only a part."""
    return answer(example, own if example.whole_model is None else example.whole_model, example.decision)


def answer(example: Example, output: Array, decision: str | None = None) -> str:
    if example.arch.task == "binary":
        positive = output.item() >= example.threshold
        reason = (
            f"P({example.classes[1]}) = {output.item():.4g} {'≥' if positive else '<'} {example.threshold:g}"
        )
        return f"“{example.classes[positive]}” ({reason})"
    if example.arch.task == "multiclass":
        k = example.classes.index(decision) if decision else int(output.argmax())
        return f"“{example.classes[k]}” (probability {output[k, 0]:.4g})"
    return numbers(output)


def numbers(column: Array) -> str:
    shown = ", ".join(f"{value:.7g}" for value in column[:SHOWN_IN_FULL, 0])
    return f"{shown}, …" if len(column) > SHOWN_IN_FULL else shown


def update_step(
    example: Example, updated: Parameters, ours: Trace, sgd: Settings, inside: "GraphStep"
) -> ExplainStep:
    assert example.Y is not None
    entries = []
    for name in example.arch.trainable:
        (i,) = largest(ours[f"d{name}"], 1)
        old = example.parameters[name]
        label = f"{name}, {place(example, name, i)}: was {old.flat[i]:.6g}"
        entries.append(TensorEntry(label, updated[name].flat[i], inside.updated[name].flat[i]))
    after = mean_cost(example.arch, updated, Examples(example.X, example.Y))
    return ExplainStep(
        "update",
        "update",
        f"W = W − {sgd.learning_rate:g}·dW,  b = b − {sgd.learning_rate:g}·db",
        f"Every parameter takes a small step against its gradient. The cost of this example goes from "
        f"{ours['J']:.6g} to {after:.6g}.",
        {},
        entries,
        "Of each parameter, the value that moved most.",
        [definition(SGD.step), definition(SGD.descent)],
        inside.code["update"],
        inside.ops["update"],
    )
