"""Describe each step of an explanation. The values come from the two traces, and are not computed again."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from keras_dnn.teaching.captions import formula, quotes
from keras_dnn.teaching.datasets import mean_cost
from keras_dnn.teaching.examples import Example
from keras_dnn.teaching.quoting import ExecutedLines, Quote, definition
from scratch_ref import Examples, Settings
from scratch_ref.notation import Array, Parameters, Trace, split
from scratch_ref.optimizers import SGD

if TYPE_CHECKING:
    from keras_dnn.teaching.keras_internals import GraphStep

SHOWN_IN_FULL = 10  # a layer of up to this many units is shown whole; more would not fit a screen
SHOWN_OF_MANY = 7  # the units shown of a wider layer
MOST_WEIGHTS = 12  # a matrix of up to this many weights is listed whole; more would bury the formula


class TensorEntry(NamedTuple):
    """One value of a tensor, as NumPy and Keras computed it."""

    label: str
    numpy: float
    keras: float


@dataclass(frozen=True)
class ExplainStep:
    """One step of an explanation: a formula, its values on both sides, and the code behind it."""

    name: str  # a tensor of the trace, or X, decision or update
    phase: str  # forward, cost, backward or update
    formula: str
    meaning: str
    shapes: dict[str, tuple[int, ...]]
    entries: list[TensorEntry]
    selection: str = ""  # which entries those are, if not all
    source: list[Quote] = field(default_factory=list)  # the reference's code
    keras: str = ""  # the Keras code
    ops: Counter[str] = field(default_factory=Counter)  # TensorFlow's operations


def largest(values: Array, count: int) -> list[int]:
    """Return the flat positions of the `count` largest magnitudes, in their original order."""
    return sorted(np.argsort(-np.abs(values), axis=None, kind="stable")[:count].tolist())


def entry_label(example: Example, name: str, position: int) -> str:
    """Label the value at a flat position of a tensor: by its unit, or a weight by the two it joins."""
    symbol, l = split(name)
    if symbol not in ("W", "dW"):
        return example.unit_name(l, position) if l else name
    unit, source = divmod(position, example.arch.layer_sizes[l - 1])
    return f"{example.unit_name(l, unit)} ← {example.unit_name(l - 1, source)}"


def shown_units(example: Example, trace: Trace, l: int) -> tuple[list[int], str]:
    """Choose the units of layer l that every step lists and the page draws. If not all, also say which.

    A wide layer gives its most active units and those with the largest gradient. The first alone would
    suggest that the gradient has vanished, since an active unit may be saturated.
    """
    size = example.arch.layer_sizes[l]
    if size <= SHOWN_IN_FULL:
        return list(range(size)), ""
    if l == 0 and example.leading_inputs:
        return example.leading_inputs[:SHOWN_OF_MANY], f"One input for each main column, of {size:,} inputs."
    activity = np.abs(trace[f"A{l}"] if l else example.X)
    if l == 0 or example.Y is None:
        return largest(activity, SHOWN_OF_MANY), f"The {SHOWN_OF_MANY} most active of {size:,} units."
    activity[largest(trace[f"dZ{l}"], SHOWN_OF_MANY // 2)] = np.inf
    selection = f"{SHOWN_OF_MANY} of {size:,} units: the most active, and those with the largest gradient."
    return largest(activity, SHOWN_OF_MANY), selection


def select_entries(example: Example, trace: Trace, name: str) -> tuple[list[int], str]:
    """Return the flat positions of a tensor to show, and a sentence that says so if they are not all."""
    symbol, l = split(name)
    values = trace[name]
    if symbol not in ("J", "dW"):
        return shown_units(example, trace, l)
    if values.size <= MOST_WEIGHTS:
        return list(range(values.size)), ""
    units, _ = shown_units(example, trace, l)
    sources, _ = shown_units(example, trace, l - 1)
    between = np.ravel_multi_index(np.ix_(units, sources), values.shape).ravel()
    shown = between[largest(values.flat[between], SHOWN_OF_MANY)].tolist()
    among = ", among the units shown" if len(between) < values.size else ""
    return shown, f"The {len(shown)} largest of {values.size:,} values{among}."


def input_step(example: Example) -> ExplainStep:
    """Describe the input X."""
    X = example.X
    shown, selection = shown_units(example, {}, 0)
    entries = [TensorEntry(example.inputs[i], X[i, 0], X[i, 0]) for i in shown]
    meaning = "The example is one column of X, so m = 1. Keras holds the same numbers as a row."
    if example.columns:
        meaning += (
            " A number is standardised, and may also be split into piecewise-linear bins: an input named "
            "“Age from 30 to 40” rises over that range, and is flat outside it. A category has an input for "
            "each level."
        )
    return ExplainStep("X", "forward", "A0 = X", meaning, {"X": X.shape}, entries, selection)


def tensor_step(
    example: Example, name: str, ours: Trace, theirs: Trace, executed: ExecutedLines, graph: "GraphStep"
) -> ExplainStep:
    """Describe one tensor of the trace."""
    arch = example.arch
    text, meaning = formula(arch, name)
    phase = "backward" if name.startswith("d") else "forward"
    if name == "J":
        phase = "cost"
    shapes = {"X": example.X.shape, "Y": (arch.layer_sizes[-1], 1), **arch.shapes}
    shapes |= {key: tensor.shape for key, tensor in ours.items()}
    symbols = re.findall(r"[A-Za-z]+\d*", text)
    shown, selection = select_entries(example, ours, name)
    return ExplainStep(
        name,
        phase,
        text,
        meaning,
        shapes={symbol: shapes[symbol] for symbol in symbols if shapes.get(symbol)},
        entries=[
            TensorEntry(entry_label(example, name, i), ours[name].flat[i], theirs[name].flat[i])
            for i in shown
        ],
        selection=selection,
        source=quotes(arch, name, executed),
        keras=graph.code[name],
        ops=graph.ops[name],
    )


def decision_step(example: Example, ours: Trace, theirs: Trace) -> ExplainStep:
    """Describe how the last layer's output becomes the prediction."""
    name = f"A{example.arch.L}"
    output = ours[name]
    match example.arch.task:
        case "binary":
            rule = f"class = 1 if {name} ≥ {example.threshold:g}, else 0"
            labels = [f"P({example.classes[1]})"]
        case "multiclass":
            rule = f"class = argmax({name})"
            labels = [f"P({label})" for label in example.classes]
        case _:
            rule = f"ŷ = {name}"
            labels = [f"output {k + 1}" for k in range(len(output))]

    meaning = f"This network answers {answer(example, output)}."
    if example.whole_model is not None:
        meaning += f" The whole model answers {model_answer(example, output)}."
    if example.own_output is not None:
        meaning += f" Your model itself, in its own precision, puts out {format_column(example.own_output)}."
    meaning = f"{meaning} {true_answer_sentence(example)}".rstrip()
    shown, selection = select_entries(example, ours, name)
    entries = [TensorEntry(labels[i], output[i, 0], theirs[name][i, 0]) for i in shown]
    return ExplainStep("decision", "forward", rule, meaning, {name: output.shape}, entries, selection)


def true_answer_sentence(example: Example) -> str:
    """State the true answer, or return "" if it is unknown."""
    Y = example.Y if example.truth is None else example.truth
    if Y is None:
        return ""
    if not example.classes:
        return f"The true answer is {format_column(Y)}."
    k = int(Y.argmax() if len(Y) > 1 else Y.item())
    return f"The true answer is “{example.classes[k]}”."


def model_answer(example: Example, own: Array) -> str:
    """Format the whole model's prediction. That is this network's `own` output, if it is the only one."""
    return answer(example, own if example.whole_model is None else example.whole_model, example.decision)


def answer(example: Example, output: Array, decision: str | None = None) -> str:
    """Format an output as a prediction: a class with its probability, or numbers."""
    if example.arch.task == "binary":
        positive = output.item() >= example.threshold
        relation = "≥" if positive else "<"
        reason = f"P({example.classes[1]}) = {output.item():.4g} {relation} {example.threshold:g}"
        return f"“{example.classes[positive]}” ({reason})"
    if example.arch.task == "multiclass":
        k = example.classes.index(decision) if decision else int(output.argmax())
        return f"“{example.classes[k]}” (probability {output[k, 0]:.4g})"
    return format_column(output)


def format_column(column: Array) -> str:
    """Format the first values of a column vector, separated by commas."""
    shown = ", ".join(f"{value:.7g}" for value in column[:SHOWN_IN_FULL, 0])
    return f"{shown}, …" if len(column) > SHOWN_IN_FULL else shown


def update_step(
    example: Example, updated: Parameters, ours: Trace, sgd: Settings, graph: "GraphStep"
) -> ExplainStep:
    """Describe one step of SGD, by the value that moved most in each parameter."""
    assert example.Y is not None
    entries = []
    for name in example.arch.trainable:
        (i,) = largest(ours[f"d{name}"], 1)
        old = example.parameters[name]
        label = f"{name}, {entry_label(example, name, i)}: was {old.flat[i]:.6g}"
        entries.append(TensorEntry(label, updated[name].flat[i], graph.updated[name].flat[i]))
    after = mean_cost(example.arch, updated, Examples(example.X, example.Y))
    return ExplainStep(
        "update",
        "update",
        f"W = W − {sgd.learning_rate:g}·dW,  b = b − {sgd.learning_rate:g}·db",
        f"Every parameter takes a small step against its gradient. The cost of this example goes from "
        f"{ours['J']:.6g} to {after:.6g}.",
        shapes={},
        entries=entries,
        selection="For each parameter, the value that moved most.",
        source=[definition(SGD.step), definition(SGD.descent)],
        keras=graph.code["update"],
        ops=graph.ops["update"],
    )
